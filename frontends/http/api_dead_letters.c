/* The routes that list and resend dead letters. */
#include "common/clock.h"
#include "frontends/core/dead_letters.h"
#include "frontends/core/groups.h"
#include "frontends/core/retries.h"
#include "frontends/core/search.h"
#include "frontends/core/topics.h"
#include "frontends/http/listing.h"
#include "frontends/http/routes.h"

enum { RESENT_MAX = 1000 };

static void offer(void *context, const struct rj_topic_conf *topic)
{
    struct rj_api_listing *listing = context;
    rj_str group = rj_str_after(topic->name, RJ_DEAD_LETTER_PREFIX);
    if (group.data &&
        !rj_access_subscribe(&listing->exchange->caller, topic->name, RJ_NO_STR, NULL))
        rj_api_listing_offer(listing, group, false);
}

static bool put_last_time(void *out, const struct rj_record *record)
{
    rj_json_put_int(out, "lastMs", record->store_ms);
    return false;
}

static void put_row(void *context, rj_str group)
{
    struct rj_exchange *exchange = context;
    rj_buf *out = &exchange->out;
    struct rj_topic_name name;
    struct rj_search newest = {.topic = rj_group_topic(RJ_DEAD_LETTER_PREFIX, group, &name),
                               .end_ms = INT64_MAX,
                               .below_log_offset = INT64_MAX,
                               .max_count = 1};
    struct rj_dead_letter_count count = rj_dead_letters_count(exchange->core, group);
    rj_json_put_str(out, "topic", newest.topic);
    rj_json_put_int(out, "waiting", count.waiting);
    rj_json_put_int(out, "resent", count.resent);
    (void)rj_search(exchange->core, &newest, put_last_time, out, NULL);
}

rj_refusal rj_api_dead_letters(struct rj_exchange *exchange)
{
    struct rj_api_listing listing;
    RJ_REQUIRE(rj_api_listing_begin(exchange, (const char *[]){NULL}, &listing));
    rj_store_each_topic(exchange->core->store, RJ_NO_STR, offer, &listing);
    rj_api_listing_end(&listing, "groups", NULL, put_row, exchange);
    return RJ_ACCEPTED;
}

static rj_refusal resend_one(struct rj_exchange *exchange, rj_str group, const json_t *id)
{
    rj_buf bytes = {0};
    struct rj_record letter;
    rj_refusal refusal =
        rj_search_offset_id(exchange->core, (rj_str){json_string_value(id), json_string_length(id)},
                            &bytes, &letter, &exchange->err);
    if (!refusal)
        refusal =
            rj_dead_letter_resend(exchange->core, exchange->peer, group, &letter, &exchange->err);
    rj_buf_free(&bytes);
    return refusal;
}

static rj_refusal resend_named(struct rj_exchange *exchange, rj_str group, const json_t *ids,
                               int64_t *count)
{
    if (json_array_size(ids) > RESENT_MAX)
        return rj_refuse(&exchange->err, RJ_REFUSED_INVALID, "offsetIds has over %d ids",
                         RESENT_MAX);
    int64_t deadline_ms = rj_monotonic_ms() + RJ_RESEND_ROUND_MAX_MS;
    for (; (size_t)*count < json_array_size(ids); ++*count) {
        if (rj_monotonic_ms() >= deadline_ms)
            return rj_refuse(&exchange->err, RJ_REFUSED_UNAVAILABLE,
                             "a request may take %d ms; ask again for the rest",
                             RJ_RESEND_ROUND_MAX_MS);
        RJ_REQUIRE(resend_one(exchange, group, json_array_get(ids, (size_t)*count)));
    }
    return RJ_ACCEPTED;
}

rj_refusal rj_api_resend(struct rj_exchange *exchange)
{
    rj_core *core = exchange->core;
    rj_str group = rj_required_text(exchange, "group");
    const json_t *ids = rj_optional_json(exchange, "offsetIds", JSON_ARRAY);
    RJ_REQUIRE_PARAMETERS(exchange);
    RJ_REQUIRE(rj_dead_letters_permit_resend(&exchange->caller, group, &exchange->err));
    RJ_REQUIRE(rj_groups_find(core, group, NULL, &exchange->err));
    int64_t count = 0;
    rj_refusal refusal = ids ? resend_named(exchange, group, ids, &count)
                             : rj_dead_letters_resend_waiting(core, exchange->peer, group,
                                                              RESENT_MAX, &count, &exchange->err);
    if (refusal && count > 0)
        (void)rj_error_wrap(&exchange->err, RJ_EINVAL, "stopped after resending %" PRId64, count);
    rj_buf *out = &exchange->out;
    rj_json_begin(out);
    rj_json_put_int(out, "resent", count);
    rj_json_put_int(out, "waiting", rj_dead_letters_count(core, group).waiting);
    rj_json_close_object(out);
    return refusal;
}
