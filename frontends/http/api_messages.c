/* The routes that find messages, and tell what became of one. */
#include <stdlib.h>

#include "frontends/core/lag.h"
#include "frontends/core/search.h"
#include "frontends/core/trace.h"
#include "frontends/http/message_json.h"
#include "frontends/http/routes.h"

enum { LIMIT_DEFAULT = 50, LIMIT_MAX = 500, PAGE_MAX_BYTES = 4 << 20 };

struct page {
    struct rj_exchange *exchange;
    size_t room;
    int64_t last_log_offset;
    bool has_more;
};

static bool put_listed(void *context, const struct rj_record *record)
{
    struct page *page = context;
    rj_buf *out = &page->exchange->out;
    page->has_more = page->room == 0 || out->size > PAGE_MAX_BYTES;
    if (page->has_more)
        return false;
    rj_json_open_object(out, NULL);
    rj_message_put_members(page->exchange->core, record, false, out);
    rj_json_close_object(out);
    page->room--;
    page->last_log_offset = record->log_offset;
    return true;
}

typedef rj_refusal message_user(struct rj_exchange *exchange, const struct rj_record *record);

static rj_refusal with_message(struct rj_exchange *exchange, rj_str offset_id, message_user *use)
{
    rj_buf bytes = {0};
    struct rj_record record;
    rj_refusal refusal =
        rj_search_offset_id(exchange->core, offset_id, &bytes, &record, &exchange->err);
    if (!refusal)
        refusal = rj_access_subscribe(&exchange->caller, record.topic, RJ_NO_STR, &exchange->err);
    if (!refusal)
        refusal = use(exchange, &record);
    rj_buf_free(&bytes);
    return refusal;
}

static rj_refusal put_only_one(struct rj_exchange *exchange, const struct rj_record *record)
{
    put_listed(&(struct page){.exchange = exchange, .room = 1}, record);
    return RJ_ACCEPTED;
}

/* The two kinds of id look alike, so both are tried. */
static rj_refusal find(struct page *page, struct rj_search search, rj_str id)
{
    struct rj_exchange *exchange = page->exchange;
    if (id.data) {
        rj_refusal refusal = with_message(exchange, id, put_only_one);
        if (refusal != RJ_REFUSED_INVALID && refusal != RJ_REFUSED_NO_OFFSET)
            return refusal;
        search.key = id;
        search.unique_only = true;
    }
    if (!search.topic.data)
        return rj_refuse(&exchange->err, RJ_REFUSED_INVALID, "topic is missing%s",
                         id.data ? ", and id is no offset id of a message here" : "");
    RJ_REQUIRE(rj_access_subscribe(&exchange->caller, search.topic, RJ_NO_STR, &exchange->err));
    return rj_search(exchange->core, &search, put_listed, page, &exchange->err);
}

rj_refusal rj_api_messages(struct rj_exchange *exchange)
{
    struct page page = {
        .exchange = exchange,
        .room = (size_t)rj_optional_number(exchange, "limit", LIMIT_DEFAULT, 1, LIMIT_MAX)};
    struct rj_search search = {
        .topic = rj_optional_text(exchange, "topic"),
        .key = rj_optional_text(exchange, "key"),
        .begin_ms = rj_optional_number(exchange, "from", 0, 0, INT64_MAX),
        .end_ms = rj_optional_number(exchange, "to", INT64_MAX, 0, INT64_MAX),
        .below_log_offset = rj_optional_number(exchange, "next", INT64_MAX, 0, INT64_MAX),
        .max_count = page.room + 1};
    rj_str id = rj_str_trim(rj_optional_text(exchange, "id"));
    RJ_REQUIRE_PARAMETERS(exchange);
    if (id.data && search.key.data)
        return rj_refuse(&exchange->err, RJ_REFUSED_INVALID, "give id or key, not both");
    if (search.begin_ms > search.end_ms)
        return rj_refuse(&exchange->err, RJ_REFUSED_INVALID, "from is later than to");
    rj_buf *out = &exchange->out;
    rj_json_begin(out);
    rj_json_open_array(out, "messages");
    RJ_REQUIRE(find(&page, search, id));
    rj_json_close_array(out);
    if (page.has_more)
        rj_json_put_offset(out, "next", page.last_log_offset);
    rj_json_close_object(out);
    return RJ_ACCEPTED;
}

struct fate {
    struct rj_exchange *exchange;
    const struct rj_record *record;
};

static void put_consumer(void *context, const struct rj_lag *lag)
{
    const struct fate *fate = context;
    rj_buf *out = &fate->exchange->out;
    if (lag->queue_id != fate->record->queue_id ||
        rj_access_subscribe(&fate->exchange->caller, RJ_NO_STR, lag->group, NULL))
        return;
    rj_json_open_object(out, NULL);
    rj_json_put_str(out, "group", lag->group);
    rj_json_put_bool(out, "consumed", lag->committed_offset > fate->record->queue_offset);
    rj_json_close_object(out);
}

static rj_refusal put_whole(struct rj_exchange *exchange, const struct rj_record *record)
{
    rj_buf *out = &exchange->out;
    rj_json_begin(out);
    rj_message_put_members(exchange->core, record, true, out);
    rj_json_open_array(out, "consumers");
    rj_status rc = rj_lag_each(exchange->core, RJ_NO_STR, record->topic, put_consumer,
                               &(struct fate){exchange, record}, &exchange->err);
    rj_json_close_array(out);
    rj_json_close_object(out);
    return rj_refusal_of(rc);
}

rj_refusal rj_api_message(struct rj_exchange *exchange)
{
    rj_str offset_id = rj_required_text(exchange, "offsetId");
    RJ_REQUIRE_PARAMETERS(exchange);
    return with_message(exchange, offset_id, put_whole);
}

/* Events are written as they are found, and put in order afterwards. */
struct timeline {
    const struct rj_caller *caller;
    rj_buf texts, events;
};

struct placed_event {
    int64_t time_ms;
    int stage;
    size_t text_at, text_size;
};

static void note_event(void *context, const struct rj_trace_event *event)
{
    struct timeline *timeline = context;
    if (rj_str_starts_with(event->type, RJ_STR("Sub")) &&
        rj_access_subscribe(timeline->caller, RJ_NO_STR, event->group, NULL))
        return;
    rj_buf *out = &timeline->texts;
    struct placed_event placed = {event->time_ms, event->stage, out->size, 0};
    rj_json_begin(out);
    rj_json_put_str(out, "type", event->type);
    rj_json_put_int(out, "timeMs", event->time_ms);
    rj_json_put_given(out, "group", event->group);
    rj_json_put_host(out, "client", event->client_host);
    if (event->cost_ms >= 0)
        rj_json_put_int(out, "costMs", event->cost_ms);
    if (event->succeeded >= 0)
        rj_json_put_bool(out, "success", event->succeeded);
    if (event->retries >= 0)
        rj_json_put_int(out, "retries", event->retries);
    rj_json_put_given(out, "detail", event->detail);
    rj_json_close_object(out);
    placed.text_size = out->size - placed.text_at;
    rj_buf_add(&timeline->events, &placed, sizeof placed);
}

static int by_time(const void *a, const void *b)
{
    const struct placed_event *left = a, *right = b;
    if (left->time_ms != right->time_ms)
        return left->time_ms < right->time_ms ? -1 : 1;
    return left->stage - right->stage;
}

static rj_refusal put_trace(struct rj_exchange *exchange, const struct rj_record *record)
{
    rj_buf *out = &exchange->out;
    struct timeline timeline = {.caller = &exchange->caller};
    rj_refusal refusal = rj_trace_each(
        exchange->core, rj_properties_find(record->properties, RJ_PROPERTY_UNIQUE_KEY), note_event,
        &timeline, &exchange->err);
    out->failed |= timeline.texts.failed || timeline.events.failed;
    struct placed_event *events = RJ_BUF_ITEMS(&timeline.events, struct placed_event);
    size_t count = out->failed ? 0 : RJ_BUF_COUNT(&timeline.events, struct placed_event);
    if (count > 0)
        qsort(events, count, sizeof *events, by_time);
    rj_json_begin(out);
    rj_json_put_bool(out, "enabled", rj_trace_is_kept(exchange->core));
    rj_json_open_array(out, "events");
    for (size_t i = 0; i < count; i++)
        rj_json_put_raw(out, NULL,
                        (rj_str){timeline.texts.data + events[i].text_at, events[i].text_size});
    rj_json_close_array(out);
    rj_json_close_object(out);
    rj_buf_free(&timeline.texts);
    rj_buf_free(&timeline.events);
    return refusal;
}

rj_refusal rj_api_trace(struct rj_exchange *exchange)
{
    rj_str offset_id = rj_required_text(exchange, "offsetId");
    RJ_REQUIRE_PARAMETERS(exchange);
    return with_message(exchange, offset_id, put_trace);
}
