#include "frontends/core/trace.h"

#include "common/codec.h"
#include "frontends/core/search.h"
#include "storage/catalog.h"

enum { RECORDS_MAX = 256, EVENTS_MAX = 1000, BODY_MAX_BYTES = 4 << 20, FIELDS_MAX = 16 };

/* A body is events that end in 0x02, whose fields 0x01 separates. The first field is the type; here
 * are the places of the others, with 0 for none. */
static const struct layout {
    const char *type;
    uint8_t id, time, group, cost, success, retries, detail;
} layouts[] = {
    {"Pub", .id = 5, .time = 1, .group = 3, .cost = 10, .success = 13},
    {"EndTransaction", .id = 5, .time = 1, .group = 3, .detail = 11},
    {"Recall", .id = 5, .time = 1, .group = 3, .success = 6},
    {"SubBefore", .id = 5, .time = 1, .group = 3, .retries = 6},
    {"SubAfter", .id = 2, .time = 7, .group = 8, .cost = 3, .success = 4, .detail = 6},
};

struct reading {
    rj_str unique_key;
    rj_trace_visitor *visit;
    void *context;
    size_t count;
};

static int64_t number_of(rj_str field, int64_t otherwise)
{
    int64_t value;
    return rj_str_to_int(field, &value) && value >= 0 ? value : otherwise;
}

/* A consumer gives its outcome as an ordinal; a transaction's is a name already. */
static rj_str detail_of(rj_str field)
{
    static const char *const outcomes[] = {"SUCCESS", "TIME_OUT", "EXCEPTION", "RETURNNULL",
                                           "FAILED"};
    int64_t ordinal = number_of(field, INT64_MAX);
    return ordinal < (int64_t)RJ_COUNT(outcomes) ? rj_str_of(outcomes[ordinal]) : field;
}

static void read_event(struct reading *reading, const struct rj_record *record, rj_str text)
{
    rj_str type = RJ_NO_STR, fields[FIELDS_MAX] = {{0}};
    rj_str_split(&text, RJ_STR("\1"), &type);
    for (size_t i = 1; i < FIELDS_MAX && rj_str_split(&text, RJ_STR("\1"), &fields[i]);)
        i++;
    for (const struct layout *at = layouts; at < layouts + RJ_COUNT(layouts); at++) {
        if (!rj_str_equal(type, rj_str_of(at->type)) ||
            !rj_str_equal(fields[at->id], reading->unique_key))
            continue;
        rj_str success = fields[at->success];
        struct rj_trace_event event = {.type = type,
                                       .group = fields[at->group],
                                       .detail = detail_of(fields[at->detail]),
                                       .stage = (int)(at - layouts),
                                       .client_host = record->born_host,
                                       .time_ms = number_of(fields[at->time], record->born_ms),
                                       .cost_ms = number_of(fields[at->cost], -1),
                                       .retries = number_of(fields[at->retries], -1),
                                       .succeeded =
                                           success.size > 0 ? rj_str_is_true(success) : -1};
        reading->visit(reading->context, &event);
        reading->count++;
    }
}

static bool read_record(void *context, const struct rj_record *record)
{
    struct reading *reading = context;
    rj_buf expanded = {0};
    rj_str rest = record->body, text;
    if (record->sys_flag & RJ_SYS_COMPRESSED)
        rest = rj_decompress(record->sys_flag, rest, BODY_MAX_BYTES, &expanded) == RJ_OK
                   ? rj_buf_str(&expanded)
                   : RJ_NO_STR;
    while (reading->count < EVENTS_MAX && rj_str_split(&rest, RJ_STR("\2"), &text))
        read_event(reading, record, text);
    rj_buf_free(&expanded);
    return reading->count < EVENTS_MAX;
}

bool rj_trace_is_kept(rj_core *core)
{
    struct rj_topic *topic = rj_store_topic(core->store, rj_str_of(core->conf->trace_topic));
    bool exists = topic;
    rj_topic_release(topic);
    return exists;
}

rj_refusal rj_trace_each(rj_core *core, rj_str unique_key, rj_trace_visitor *visit, void *context,
                         rj_error *err)
{
    if (unique_key.size == 0 || !rj_trace_is_kept(core))
        return RJ_ACCEPTED;
    struct rj_search search = {.topic = rj_str_of(core->conf->trace_topic),
                               .key = unique_key,
                               .end_ms = INT64_MAX,
                               .below_log_offset = INT64_MAX,
                               .max_count = RECORDS_MAX};
    struct reading reading = {.unique_key = unique_key, .visit = visit, .context = context};
    return rj_search(core, &search, read_record, &reading, err);
}
