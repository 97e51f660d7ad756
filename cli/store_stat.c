/* `ramjet store stat`: what a store holds. */
#include "cli/output.h"
#include "cli/store.h"
#include "common/json.h"
#include "storage/apache_pending.h"
#include "storage/pending_state.h"
#include "storage/segments.h"
#include "storage/store.h"
#include "storage/walk.h"

struct figures {
    rj_store *store;
    const char *state;
    struct rj_log_range log;
    int64_t segment_count, cold_count, log_disk_bytes;
    int64_t delayed_count, timed_count, half_count;
};

/* The checkpoint's queues lack the newest messages. Only the counts are brought up to date. */
static rj_status count_record(void *store, const struct rj_record *record, rj_error *err)
{
    struct rj_topic *topic = rj_apply_topic_of(store, record);
    struct rj_digest digest = {.entry.log_offset = record->log_offset};
    rj_pending_digest(topic, record, &digest);
    if (!rj_pending_reserve(store, &digest, record->queue_offset))
        return rj_error_nomem(err);
    rj_pending_apply(store, &digest);
    if (!topic)
        return RJ_OK;
    struct rj_queue *queue = rj_queue_get(topic, record->queue_id);
    if (!queue)
        return rj_error_nomem(err);
    queue->entries.next = RJ_MAX(queue->entries.next, record->queue_offset + 1);
    return RJ_OK;
}

static rj_status gather(struct figures *figures, rj_error *err)
{
    rj_store *store = figures->store;
    const struct rj_commitlog *log = &store->log;
    RJ_TRY(rj_walk_find_range(store, &figures->log, err));
    struct rj_walk tail = {
        .store = store,
        .range = {RJ_MAX(store->checkpoint.applied, log->start), figures->log.to},
        .record = count_record,
        .context = store};
    RJ_TRY(rj_walk(&tail, err));
    const struct rj_pending_set *pending = &store->pending.set;
    figures->timed_count = rj_line_waiter_count(pending, RJ_LINE_TIMERS);
    figures->half_count = rj_line_waiter_count(pending, RJ_LINE_HALVES);
    figures->delayed_count = pending->count - figures->timed_count - figures->half_count;
    for (int64_t at = log->start; at < log->allocated; at += log->segment_bytes) {
        struct rj_segment_info info;
        if (rj_commitlog_segment_info(log, at, &info, NULL) != RJ_OK)
            continue;
        figures->segment_count++;
        figures->cold_count += info.is_cold;
        figures->log_disk_bytes += info.disk_bytes;
    }
    rj_path path;
    struct rj_file_info info;
    bool clean = rj_fs_stat(store->fs, rj_store_path(store, "abort", &path), &info, NULL) != RJ_OK;
    figures->state = rj_tool_is_running(store) ? "running" : clean ? "stopped" : "interrupted";
    return RJ_OK;
}

static int64_t message_count(const struct rj_queue *queue)
{
    return queue->entries.next - queue->entries.floor;
}

/* Of the group that is furthest behind; negative if none reads the queue. */
static int64_t greatest_lag(const struct rj_queue *queue)
{
    int64_t lag = -1;
    for (const struct rj_cursor *cursor = queue->cursors; cursor; cursor = cursor->next)
        lag = RJ_MAX(lag, RJ_MAX(queue->entries.next - cursor->queue_offset, 0));
    return RJ_MIN(lag, message_count(queue));
}

static void add_topic_line(rj_buf *lines, const struct rj_topic *topic)
{
    int64_t messages = 0, unconsumed = -1;
    RJ_QUEUES_EACH (queue, topic) {
        messages += message_count(queue);
        if (queue->cursors)
            unconsumed = RJ_MAX(unconsumed, 0) + greatest_lag(queue);
    }
    rj_buf_printf(lines, "%s\t%d\t%" PRId64 "\t", topic->name.data, topic->read_queue_count,
                  messages);
    if (unconsumed < 0)
        rj_buf_add_text(lines, "-\n");
    else
        rj_buf_printf(lines, "%" PRId64 "\n", unconsumed);
}

static rj_status print_text(const struct figures *figures, rj_buf *lines, rj_error *err)
{
    const rj_store *store = figures->store;
    printf("State:       %s\n", figures->state);
    printf("Log:         %s, from offset %" PRId64 " to %" PRId64 "\n",
           rj_size_text(figures->log.to - figures->log.from).text, figures->log.from,
           figures->log.to);
    printf("Checkpoint:  offset %" PRId64 "\n", store->checkpoint.applied);
    printf("Segments:    %" PRId64 " of %s, %" PRId64 " compressed; %s in all\n",
           figures->segment_count, rj_size_text(store->log.segment_bytes).text, figures->cold_count,
           rj_size_text(figures->log_disk_bytes).text);
    printf("Pending:     %" PRId64 " delayed, %" PRId64 " timed, %" PRId64 " half\n",
           figures->delayed_count, figures->timed_count, figures->half_count);
    printf("Key index:   %" PRId64 " file%s\n\n", store->key_index.state.file_count,
           rj_plural(store->key_index.state.file_count));
    rj_buf_add_text(lines, "TOPIC\tQUEUES\tMESSAGES\tUNCONSUMED\n");
    RJ_HASH_EACH (struct rj_topic, topic, store->topics)
        add_topic_line(lines, topic);
    return rj_print_table(lines, "lrrr", err);
}

static void put_queue(rj_buf *json, const struct rj_queue *queue)
{
    rj_json_open_object(json, NULL);
    rj_json_put_int(json, "queueId", queue->id);
    rj_json_put_int(json, "minOffset", queue->entries.floor);
    rj_json_put_int(json, "maxOffset", queue->entries.next);
    rj_json_open_object(json, "consumerOffsets");
    for (const struct rj_cursor *cursor = queue->cursors; cursor; cursor = cursor->next) {
        rj_json_key(json, (rj_str){cursor->group, cursor->group_size});
        rj_json_put_int(json, NULL, cursor->queue_offset);
    }
    rj_json_close_object(json);
    rj_json_close_object(json);
}

static rj_status print_json(const struct figures *figures, rj_buf *json, rj_error *err)
{
    const rj_store *store = figures->store;
    rj_json_begin(json);
    rj_json_put_str(json, "state", rj_str_of(figures->state));
    rj_json_put_int(json, "logStart", figures->log.from);
    rj_json_put_int(json, "logEnd", figures->log.to);
    rj_json_put_int(json, "checkpoint", store->checkpoint.applied);
    rj_json_put_int(json, "segmentBytes", store->log.segment_bytes);
    rj_json_put_int(json, "segments", figures->segment_count);
    rj_json_put_int(json, "coldSegments", figures->cold_count);
    rj_json_put_int(json, "logFileBytes", figures->log_disk_bytes);
    rj_json_put_int(json, "indexFiles", store->key_index.state.file_count);
    rj_json_open_object(json, "pending");
    rj_json_put_int(json, "delayed", figures->delayed_count);
    rj_json_put_int(json, "timed", figures->timed_count);
    rj_json_put_int(json, "half", figures->half_count);
    rj_json_close_object(json);
    rj_json_open_object(json, "topics");
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        rj_json_key(json, topic->name);
        rj_json_open_array(json, NULL);
        RJ_QUEUES_EACH (queue, topic)
            put_queue(json, queue);
        rj_json_close_array(json);
    }
    rj_json_close_object(json);
    rj_json_close_object(json);
    return rj_print_json_line(json, err);
}

static enum rj_exit describe_store(const struct rj_cli_call *call, const struct rj_tool *tool)
{
    rj_error err;
    struct figures figures = {0};
    if (rj_tool_open(tool, RJ_TOOL_LOOK, &figures.store, &err) != RJ_OK)
        return rj_cli_fail(call, &err);
    rj_buf out = {0};
    rj_status rc = gather(&figures, &err);
    if (rc == RJ_OK)
        rc =
            (rj_cli_value(call, &rj_cli_json_flag) ? print_json : print_text)(&figures, &out, &err);
    rj_buf_free(&out);
    rj_store_abandon(figures.store);
    return rc == RJ_OK ? RJ_EXIT_OK : rj_cli_fail(call, &err);
}

static enum rj_exit run(const struct rj_cli_call *call)
{
    return rj_cli_with_store(call, 0, describe_store);
}

const struct rj_cli_command rj_cli_store_stat = {
    .name = "stat",
    .summary = "Show the log's size and each topic's messages",
    .run = run,
    .flags = (const struct rj_cli_flag *const[]){&rj_cli_config_flag, &rj_cli_json_flag, NULL},
    .operands = "STORE",
    .operands_max = 1,
    .description =
        "UNCONSUMED counts, in each queue, from the group that is furthest behind. JSON\n"
        "has every queue's and group's offsets. The broker may be running.\n",
};
