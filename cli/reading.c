#include "cli/reading.h"

#include <stdlib.h>

#include "cli/groups.h"
#include "cli/report.h"
#include "client/conf.h"

enum { BATCH_MAX = 32, HELD_MESSAGES_MAX = 32768 };
#define PULL_BRINGS_SUBSCRIPTION "4"

struct rj_stretch rj_stretch_of(const struct rj_route *route, const json_t *queue)
{
    return (struct rj_stretch){.broker = rj_route_broker(route, rj_text_in(queue, "broker")),
                               .topic = route->topic,
                               .queue_id = (int32_t)rj_json_int(queue, "queueId", 0),
                               .next = rj_json_int(queue, "minOffset", 0),
                               .end = rj_json_int(queue, "maxOffset", 0)};
}

struct rj_stretch *rj_stretches_of(struct rj_admin *admin, const struct rj_route *route,
                                   const json_t *queues)
{
    size_t count = json_array_size(queues);
    struct rj_stretch *stretches = rj_keep(admin, calloc(count + 1, sizeof *stretches), free);
    for (size_t i = 0; i < count; i++)
        stretches[i] = rj_stretch_of(route, json_array_get(queues, i));
    return stretches;
}

static rj_status decode(struct rj_admin *admin, const struct rj_route_broker *broker,
                        rj_str records, struct rj_received_list *list)
{
    return rj_received_decode(records, broker->name, (size_t)admin->conf->expanded_max_bytes, list,
                              admin->err);
}

static void drop_batch(struct rj_stretch *stretch)
{
    rj_received_list_release(&stretch->batch);
    stretch->batch = (struct rj_received_list){0};
    stretch->taken = 0;
}

static rj_status pull(struct rj_admin *admin, struct rj_stretch *stretch, int64_t most)
{
    struct rj_text queue_id = rj_int_text(stretch->queue_id), offset = rj_int_text(stretch->next);
    struct rj_text count = rj_int_text(RJ_MIN(most, stretch->end - stretch->next));
    const char *filter = stretch->sql ? stretch->sql : stretch->tags ? stretch->tags : "*";
    struct rj_question question = {
        .to = rj_reading_address(stretch->broker),
        .code = RJ_REQ_PULL_MESSAGE,
        .fields = RJ_FIELDS("consumerGroup", RJ_TOOLS_GROUP, "topic", stretch->topic, "queueId",
                            queue_id.text, "queueOffset", offset.text, "maxMsgNums", count.text,
                            "sysFlag", PULL_BRINGS_SUBSCRIPTION, "commitOffset", "0",
                            "suspendTimeoutMillis", "0", "subscription", filter, "subVersion", "0",
                            "expressionType", stretch->sql ? "SQL92" : "TAG")};
    struct rj_command *reply = NULL;
    rj_status rc = rj_ask(admin, question, &reply);
    int code = admin->reply_code;
    if (!reply ||
        (rc != RJ_OK && (code < RJ_REPLY_PULL_NOT_FOUND || code > RJ_REPLY_PULL_OFFSET_MOVED)))
        return rc;
    int64_t next = 0;
    rj_str_to_int(rj_command_field(reply, "nextBeginOffset"), &next);
    if (rc == RJ_OK)
        RJ_TRY(decode(admin, stretch->broker, reply->body, &stretch->batch));
    if (stretch->batch.cut_short)
        next = RJ_MIN(stretch->batch.items[stretch->batch.count - 1].record.queue_offset,
                      stretch->end - 1) +
               1;
    stretch->next = next > stretch->next ? next : stretch->end;
    return RJ_OK;
}

/* The stretch's next message, or NULL at its end. */
static const rj_received *head_of(const struct rj_stretch *stretch)
{
    if (stretch->taken == stretch->batch.count)
        return NULL;
    const rj_received *head = &stretch->batch.items[stretch->taken];
    return head->record.queue_offset < stretch->end ? head : NULL;
}

static rj_status refill(struct rj_admin *admin, struct rj_stretch *stretch, int64_t most)
{
    for (size_t mark = rj_mark(admin);
         stretch->taken == stretch->batch.count && stretch->next < stretch->end;
         rj_forget(admin, mark)) {
        drop_batch(stretch);
        RJ_TRY(pull(admin, stretch, most));
    }
    return RJ_OK;
}

/* One that has ended comes after all others. */
static bool comes_before(const struct rj_stretch *a, const struct rj_stretch *b)
{
    const rj_received *left = head_of(a), *right = head_of(b);
    if (!left || !right)
        return left != NULL;
    if (left->record.store_ms != right->record.store_ms)
        return left->record.store_ms < right->record.store_ms;
    return left->record.log_offset < right->record.log_offset;
}

static void sift_down(struct rj_stretch **heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], heap[at]))
            return;
        struct rj_stretch *parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static rj_status merge(struct rj_admin *admin, struct rj_stretch *stretches, size_t count,
                       rj_visit_fn *visit, void *context)
{
    int64_t most = RJ_MAX(RJ_MIN(HELD_MESSAGES_MAX / ((int64_t)count + 1), BATCH_MAX), 1);
    struct rj_stretch **heap = rj_keep(admin, calloc(count + 1, sizeof(struct rj_stretch *)), free);
    for (size_t i = count; i-- > 0;) {
        heap[i] = &stretches[i];
        RJ_TRY(refill(admin, heap[i], most));
        sift_down(heap, count, i);
    }
    for (size_t mark = rj_mark(admin); count > 0 && head_of(heap[0]); rj_forget(admin, mark)) {
        RJ_TRY(visit(admin, context, head_of(heap[0])));
        heap[0]->taken++;
        RJ_TRY(refill(admin, heap[0], most));
        sift_down(heap, count, 0);
    }
    return RJ_OK;
}

rj_status rj_read_stretches(struct rj_admin *admin, struct rj_stretch *stretches, size_t count,
                            rj_visit_fn *visit, void *context)
{
    rj_status rc = merge(admin, stretches, count, visit, context);
    for (size_t i = 0; i < count; i++)
        drop_batch(&stretches[i]);
    return rc == RJ_EAGAIN ? RJ_OK : rc;
}

rj_status rj_visit_records(struct rj_admin *admin, const struct rj_route_broker *broker,
                           rj_str records, rj_visit_fn *visit, void *context)
{
    rj_status rc = RJ_OK;
    for (bool more = records.size > 0; more && rc == RJ_OK;) {
        struct rj_received_list list;
        RJ_TRY(decode(admin, broker, records, &list));
        for (size_t i = 0, mark = rj_mark(admin); i < list.count && rc == RJ_OK; i++) {
            rc = visit(admin, context, &list.items[i]);
            rj_forget(admin, mark);
            records.data += list.items[i].record.size_bytes;
            records.size -= list.items[i].record.size_bytes;
        }
        more = list.cut_short;
        rj_received_list_release(&list);
    }
    return rc == RJ_EAGAIN ? RJ_OK : rc;
}

static rj_status take_time(struct rj_admin *admin, void *store_ms, const rj_received *message)
{
    (void)admin;
    *(int64_t *)store_ms = message->record.store_ms;
    return RJ_EAGAIN;
}

/* Apache 4.x finds a message near the time, which may be before it, or not the first of its
 * millisecond. */
static rj_status bisect(struct rj_admin *admin, const struct rj_stretch *stretch, int64_t time_ms,
                        int64_t *offset)
{
    int64_t low = stretch->next, high = stretch->end;
    while (low < high) {
        struct rj_stretch probe = *stretch;
        int64_t middle = low + (high - low) / 2, store_ms = 0;
        probe.next = middle;
        probe.end = middle + 1;
        RJ_TRY(rj_read_stretches(admin, &probe, 1, take_time, &store_ms));
        if (store_ms < time_ms)
            low = middle + 1;
        else
            high = middle;
    }
    *offset = low;
    return RJ_OK;
}

rj_status rj_offset_at_time(struct rj_admin *admin, const struct rj_stretch *stretch,
                            int64_t time_ms, int64_t *offset)
{
    *offset = time_ms == RJ_TIME_LAST ? stretch->end : stretch->next;
    if (time_ms == RJ_TIME_FIRST || *offset == stretch->end)
        return RJ_OK;
    struct rj_text queue_id = rj_int_text(stretch->queue_id), time = rj_int_text(time_ms);
    struct rj_question question = {.to = rj_reading_address(stretch->broker),
                                   .code = RJ_REQ_SEARCH_OFFSET_BY_TIMESTAMP,
                                   .fields = RJ_FIELDS("topic", stretch->topic, "queueId",
                                                       queue_id.text, "timestamp", time.text)};
    RJ_TRY(rj_ask_offset(admin, question, offset));
    *offset = RJ_MAX(RJ_MIN(*offset, stretch->end), stretch->next);
    return rj_answered_by_4(admin) ? bisect(admin, stretch, time_ms, offset) : RJ_OK;
}

rj_status rj_stretches_between(struct rj_admin *admin, const struct rj_route *route,
                               int64_t from_ms, int64_t until_ms, struct rj_stretch **out,
                               size_t *count)
{
    json_t *queues;
    RJ_TRY(rj_find_queues(admin, route, true, &queues));
    *out = rj_stretches_of(admin, route, queues);
    *count = json_array_size(queues);
    for (struct rj_stretch *stretch = *out; stretch < *out + *count; stretch++) {
        int64_t next, end;
        if (stretch->queue_id >= stretch->broker->read_queue_count) /* Only producers have it. */
            stretch->next = stretch->end;
        RJ_TRY(rj_offset_at_time(admin, stretch, from_ms, &next));
        RJ_TRY(rj_offset_at_time(admin, stretch, until_ms + (until_ms != RJ_TIME_LAST), &end));
        stretch->next = next;
        stretch->end = end;
    }
    return RJ_OK;
}

rj_status rj_log_offset_in_id(struct rj_admin *admin, rj_str id, int64_t *log_offset)
{
    if (rj_offset_id_parse(id, log_offset))
        return RJ_OK;
    return rj_error_set(admin->err, RJ_EPROTO, "\"%.*s\" is no offset id", RJ_SHOW(id));
}

rj_status rj_ask_by_offset_id(struct rj_admin *admin, const struct rj_route_broker *broker,
                              rj_str id, struct rj_command **reply)
{
    int64_t log_offset = 0;
    RJ_TRY(rj_log_offset_in_id(admin, id, &log_offset));
    struct rj_text offset = rj_int_text(log_offset);
    struct rj_question question = {.to = rj_reading_address(broker),
                                   .code = RJ_REQ_VIEW_MESSAGE_BY_ID,
                                   .fields = RJ_FIELDS("offset", offset.text)};
    return rj_ask(admin, question, reply);
}

rj_status rj_commit_offset(struct rj_admin *admin, const struct rj_route_broker *broker,
                           const char *group, const char *topic, int64_t queue_id, int64_t offset)
{
    struct rj_text queue = rj_int_text(queue_id), place = rj_int_text(offset);
    struct rj_question question = {.to = broker->master,
                                   .code = RJ_REQ_UPDATE_CONSUMER_OFFSET,
                                   .fields =
                                       RJ_FIELDS("consumerGroup", group, "topic", topic, "queueId",
                                                 queue.text, "commitOffset", place.text)};
    return rj_ask(admin, question, NULL);
}
