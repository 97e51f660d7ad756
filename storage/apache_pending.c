#include "storage/apache_pending.h"

#include "storage/apache_files.h"
#include "storage/meta.h"
#include "storage/offsets.h"

#define TIMER_PROGRESS_FILE "config/timercheck"
#define META_TALLIES "apache_tallies"

/* The file has the next slot to fire, a position in the wheel's log, and how far this broker and
 * its master have read the queue. */
enum { SLOT_AT = 0, OWN_OFFSET_AT = 16, MASTER_OFFSET_AT = 24, TIMER_FILE_BYTES = 4096 };

enum { SMALL_FILE_MAX_BYTES = 1 << 20 };

int64_t rj_apache_due_ms(const struct rj_record *record)
{
    static const int64_t level_seconds[] = {1,   5,   10,  30,  60,  120,  180,  240,  300,
                                            360, 420, 480, 540, 600, 1200, 1800, 3600, 7200};
    size_t level = RJ_MIN((size_t)record->queue_id, RJ_COUNT(level_seconds) - 1);
    return RJ_MIN(record->store_ms, INT64_MAX / 2) + 1000 * level_seconds[level];
}

static bool has_messages(const struct rj_topic *topic)
{
    RJ_QUEUES_EACH (queue, topic) {
        if (queue->entries.next > queue->entries.floor)
            return true;
    }
    return false;
}

void rj_apache_warn_of_incompatible(rj_store *store)
{
    if (store->conf->apache_compatibility != RJ_APACHE_4_9)
        return;
    int64_t timer_count = rj_line_waiter_count(&store->pending.set, RJ_LINE_TIMERS);
    if (timer_count > 0)
        rj_log(store->logger, RJ_LOG_WARN,
               "despite apacheCompatibility, Apache 4.9 cannot deliver the %" PRId64
               " timed messages that are already pending",
               timer_count);
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        if (topic->name.size > RJ_TOPIC_MAX_BYTES && has_messages(topic))
            rj_log_limited(store->logger, &store->complaints, RJ_LOG_WARN,
                           "despite apacheCompatibility, Apache 4.9 cannot read the messages that "
                           "are already in %s",
                           topic->name.data);
    }
}

struct rj_range rj_apache_range(rj_store *store, rj_str topic, int32_t queue_id)
{
    const struct rj_topic *found = rj_topic_find(store, topic);
    const struct rj_queue *queue = found ? rj_queue_find(found, queue_id) : NULL;
    return queue ? (struct rj_range){queue->entries.floor, queue->entries.next}
                 : (struct rj_range){0, 0};
}

int64_t rj_apache_checked_offset(rj_store *store, rj_str topic)
{
    struct rj_topic *found = rj_topic_find(store, topic);
    return found ? rj_store_committed_offset(store, RJ_CHECKING_GROUP, found, 0) : -1;
}

void rj_timer_progress_encode(char out[RJ_TIMER_PROGRESS_BYTES], struct rj_timer_progress progress)
{
    memset(out, 0, RJ_TIMER_PROGRESS_BYTES);
    rj_put_64(out + SLOT_AT, progress.slot_ms);
    rj_put_64(out + OWN_OFFSET_AT, progress.queue_offset);
    rj_put_64(out + MASTER_OFFSET_AT, progress.queue_offset);
}

struct rj_timer_progress rj_timer_progress_decode(rj_str bytes)
{
    if (bytes.size < MASTER_OFFSET_AT + sizeof(int64_t))
        return (struct rj_timer_progress){0};
    return (struct rj_timer_progress){
        RJ_MIN(rj_get_i64(bytes.data + OWN_OFFSET_AT), rj_get_i64(bytes.data + MASTER_OFFSET_AT)),
        rj_get_i64(bytes.data + SLOT_AT)};
}

rj_status rj_timer_progress_load(rj_store *store, struct rj_timer_progress *progress, rj_error *err)
{
    rj_path path;
    rj_buf bytes = {0};
    rj_status rc = rj_fs_load(store->fs, rj_store_path(store, TIMER_PROGRESS_FILE, &path),
                              SMALL_FILE_MAX_BYTES, &bytes, err);
    *progress = rj_timer_progress_decode(rc == RJ_OK ? rj_buf_str(&bytes) : RJ_NO_STR);
    rj_buf_free(&bytes);
    return rc == RJ_ENOTFOUND ? RJ_OK : rc;
}

rj_status rj_timer_progress_save(rj_store *store, struct rj_timer_progress progress, rj_error *err)
{
    static const char *const wheel[] = {"timerlog", "timerwheel", "config/timermetrics",
                                        "config/timermetrics.bak"};
    char bytes[TIMER_FILE_BYTES] = {0};
    rj_timer_progress_encode(bytes, progress);
    /* In this order a crash can only repeat timers: the old progress relies on the wheel. */
    rj_path path;
    RJ_TRY(rj_fs_save(store->fs, rj_store_path(store, TIMER_PROGRESS_FILE, &path),
                      (rj_str){bytes, sizeof bytes}, err));
    for (size_t i = 0; i < RJ_COUNT(wheel); i++)
        RJ_TRY(rj_fs_remove_tree(store->fs, rj_store_path(store, wheel[i], &path), err));
    return rj_fs_sync_directory(store->fs, store->directory, err);
}

/* Most stops have nothing new to say here, and are spared the syncs. */
static rj_status save_if_changed(rj_fs *fs, const char *path, rj_str text, bool may_be_absent,
                                 rj_error *err)
{
    rj_buf old = {0};
    rj_status rc = rj_fs_load(fs, path, SMALL_FILE_MAX_BYTES, &old, NULL);
    bool is_current =
        rc == RJ_OK ? rj_str_equal(rj_buf_str(&old), text) : rc == RJ_ENOTFOUND && may_be_absent;
    rj_buf_free(&old);
    return is_current ? RJ_OK : rj_fs_save(fs, path, text, err);
}

void rj_delay_progress_put(rj_buf *out, const int64_t passed[RJ_LINE_COUNT])
{
    rj_json_open_object(out, rj_apache_files[RJ_APACHE_DELAYS].member);
    for (int line = RJ_LINE_FIRST_DELAY; line < RJ_LINE_COUNT; line++) {
        if (passed[line] == 0)
            continue;
        rj_json_bare_key(out, rj_queue_of_line(line) + 1);
        rj_json_put_int(out, NULL, passed[line]);
    }
    rj_json_close_object(out);
}

int64_t rj_delay_progress_of(const json_t *table, int line)
{
    char level[RJ_INT_TEXT_MAX + 1];
    *rj_put_int(level, rj_queue_of_line(line) + 1) = '\0';
    return rj_json_int(table, level, 0);
}

rj_status rj_delay_progress_save(rj_store *store, rj_error *err)
{
    const struct rj_apache_file_names *file = &rj_apache_files[RJ_APACHE_DELAYS];
    int64_t fronts[RJ_LINE_COUNT] = {0};
    bool is_empty = true;
    for (int line = RJ_LINE_FIRST_DELAY; line < RJ_LINE_COUNT; line++) {
        fronts[line] = rj_line_front(store, line);
        is_empty &= fronts[line] == 0;
    }
    rj_buf text = {0};
    rj_json_begin(&text);
    rj_delay_progress_put(&text, fronts);
    rj_json_close_object(&text);
    rj_path path;
    rj_status rc = text.failed ? rj_error_nomem(err) : RJ_OK;
    if (rc == RJ_OK && !is_empty)
        rc = rj_fs_make_directories(store->fs, rj_store_path(store, "config", &path), true, err);
    const char *const suffixes[] = {".bak", ""};
    for (size_t i = 0; i < RJ_COUNT(suffixes) && rc == RJ_OK; i++) {
        rj_path_format(&path, "%s/%s%s", store->directory, file->path, suffixes[i]);
        rc = save_if_changed(store->fs, path.text, rj_buf_str(&text), is_empty, err);
    }
    rj_buf_free(&text);
    return rc;
}

int64_t rj_line_front(rj_store *store, int line)
{
    rj_pending_id first = rj_pending_next(store, rj_pending_id_of(line, 0));
    return rj_line_of(first) == line ? rj_place_of(first) : rj_line_range(store, line).max;
}

int64_t rj_line_waiter_count(const struct rj_pending_set *set, int line)
{
    int64_t count = 0;
    for (size_t i = 0; i < rj_pending_page_count(set); i++) {
        const struct rj_pending_page *page = rj_pending_page_at(set, i);
        count += rj_line_of(page->first) == line ? page->count : 0;
    }
    return count;
}

int64_t rj_line_tally(rj_store *store, int line)
{
    return rj_line_range(store, line).max - rj_line_waiter_count(&store->pending.set, line);
}

rj_status rj_tallies_get(rj_store *store, struct rj_tallies *tallies, rj_error *err)
{
    *tallies = (struct rj_tallies){{0}};
    rj_txn txn = rj_txn_read(store->kv);
    rj_status rc = rj_meta_get(&txn, META_TALLIES, tallies->of_line, RJ_TALLIED_LINES, err);
    rj_txn_abort(&txn);
    return rc;
}

void rj_tallies_put(rj_txn *txn, const struct rj_tallies *tallies)
{
    rj_meta_put(txn, META_TALLIES, tallies->of_line, RJ_TALLIED_LINES);
}
