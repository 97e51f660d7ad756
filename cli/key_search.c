#include "cli/key_search.h"

#include <stdlib.h>

#include "cli/report.h"
#include "cli/units.h"

enum { PAGE_MAX = 64, FULL_PAGE_BYTES = 4 << 20 };

struct finds {
    const struct rj_key_search *search;
    rj_buf messages; /* Retained. */
    json_t *seen;    /* Offset ids. */
    size_t page_count, fresh_count;
    int64_t oldest_ms;
};

/* Apache's index holds only hashes, and its times are only to the second. */
static bool is_wanted(const struct rj_key_search *search, const rj_received *message)
{
    bool has_key = strcmp(rj_received_id(message), search->key) == 0;
    for (rj_str rest = rj_str_of(rj_received_keys(message)), key;
         !search->by_id && rj_str_split(&rest, RJ_STR(" "), &key);)
        has_key |= rj_str_equal(key, rj_str_of(search->key));
    return has_key && message->record.store_ms >= search->from_ms &&
           message->record.store_ms <= search->until_ms;
}

static rj_status collect(struct rj_admin *admin, void *context, const rj_received *message)
{
    (void)admin;
    struct finds *finds = context;
    finds->page_count++;
    finds->oldest_ms = RJ_MIN(finds->oldest_ms, message->record.store_ms);
    if (json_object_get(finds->seen, message->offset_id))
        return RJ_OK;
    json_object_set_new(finds->seen, message->offset_id, json_null());
    finds->fresh_count++;
    if (is_wanted(finds->search, message)) {
        rj_received_retain(message);
        *(const rj_received **)rj_must(RJ_BUF_PUSH(&finds->messages, const rj_received *)) =
            message;
    }
    return RJ_OK;
}

/* An answer holds the newest few, so each further one is asked to end at the oldest so far. */
static rj_status search_broker(struct rj_admin *admin, const struct rj_route_broker *broker,
                               const char *topic, struct finds *finds)
{
    const struct rj_key_search *search = finds->search;
    size_t mark = rj_mark(admin), earlier = RJ_BUF_COUNT(&finds->messages, rj_received *);
    struct rj_text begin = rj_int_text(RJ_MAX(search->from_ms - RJ_SECOND_MS, 0));
    int stalls = 0;
    for (finds->oldest_ms = search->until_ms;; rj_forget(admin, mark)) {
        struct rj_text end = rj_int_text(finds->oldest_ms), most = rj_int_text(PAGE_MAX);
        struct rj_question question = {.to = rj_reading_address(broker),
                                       .code = RJ_REQ_QUERY_MESSAGE,
                                       .fields = RJ_FIELDS("topic", topic, "key", search->key,
                                                           "maxNum", most.text, "beginTimestamp",
                                                           begin.text, "endTimestamp", end.text)};
        struct rj_command *reply;
        rj_status rc = rj_ask(admin, question, &reply);
        if (rc != RJ_OK)
            return admin->reply_code == RJ_REPLY_QUERY_NOT_FOUND ? RJ_OK : rc;
        finds->page_count = finds->fresh_count = 0;
        RJ_TRY(rj_visit_records(admin, broker, reply->body, collect, finds));
        if ((int64_t)(RJ_BUF_COUNT(&finds->messages, rj_received *) - earlier) > search->wanted ||
            (finds->page_count < PAGE_MAX && reply->body.size < FULL_PAGE_BYTES))
            return RJ_OK;
        if (finds->fresh_count > 0) {
            stalls = 0;
            continue;
        }
        if (finds->page_count >= PAGE_MAX)
            rj_warn(admin, "some may be missing: %s gives only %d that were stored at one time",
                    broker->name, PAGE_MAX);
        /* Steps past that time: Ramjet's millisecond, or else Apache's second. */
        if (stalls++ > 1 || finds->oldest_ms <= search->from_ms)
            return RJ_OK;
        finds->oldest_ms -= stalls == 1 ? 1 : RJ_SECOND_MS;
    }
}

static int newest_first(const void *a, const void *b)
{
    const struct rj_record *left = &(*(const rj_received *const *)a)->record;
    const struct rj_record *right = &(*(const rj_received *const *)b)->record;
    if (left->store_ms != right->store_ms)
        return left->store_ms < right->store_ms ? 1 : -1;
    return (left->log_offset < right->log_offset) - (left->log_offset > right->log_offset);
}

rj_status rj_search_key(struct rj_admin *admin, const struct rj_route *route,
                        const struct rj_key_search *search, rj_visit_fn *visit, void *context)
{
    struct finds finds = {.search = search, .seen = rj_keep_json(admin, json_object())};
    rj_status rc = RJ_OK;
    RJ_BROKERS_EACH(broker, route)
    {
        if (rc == RJ_OK)
            rc = rj_tolerate(admin, search_broker(admin, broker, route->topic, &finds));
    }
    const rj_received **messages = RJ_BUF_ITEMS(&finds.messages, const rj_received *);
    size_t count = RJ_BUF_COUNT(&finds.messages, rj_received *);
    if (count > 0)
        qsort(messages, count, sizeof(rj_received *), newest_first);
    for (size_t i = 0, mark = rj_mark(admin); i < count; i++, rj_forget(admin, mark)) {
        if (rc == RJ_OK)
            rc = visit(admin, context, messages[i]);
        rj_received_release(messages[i]);
    }
    rj_buf_free(&finds.messages);
    return rc == RJ_EAGAIN ? RJ_OK : rc;
}
