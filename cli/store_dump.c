/* `ramjet store dump`: the log's records, one to a line. */

#include "cli/output.h"
#include "cli/store.h"
#include "common/json.h"
#include "storage/store.h"
#include "storage/walk.h"

static const struct rj_cli_flag topic_flag = {"topic", 't', "NAME", "Only this topic's records"};
static const struct rj_cli_flag from_flag = {"from", 0, "LOG_OFFSET",
                                             "Only records at or after this offset in the log"};

struct dump {
    const struct rj_cli_call *call;
    rj_str topic; /* Absent for all. */
    int64_t from;
    bool as_json, damaged;
    rj_buf json, scratch;
};

/* The stamp is the store's, not the sender's. */
static bool next_property(rj_str *rest, rj_str *name, rj_str *value)
{
    while (rj_properties_next(rest, name, value)) {
        if (!rj_str_equal(*name, RJ_PROPERTY_STAMP))
            return true;
    }
    return false;
}

/* Tabs part the fields, since no field can hold one. */
static void print_text(const struct rj_record *record)
{
    printf("%" PRId64 "\t%s\t", record->log_offset, rj_time_text(record->store_ms).text);
    rj_print_escaped(stdout, record->topic);
    printf("\t%d\t%" PRId64 "\t", record->queue_id, record->queue_offset);
    const char *separator = "";
    for (rj_str rest = record->properties, name, value; next_property(&rest, &name, &value);) {
        fputs(separator, stdout);
        rj_print_escaped(stdout, name);
        putchar('=');
        rj_print_escaped(stdout, value);
        separator = ";";
    }
    putchar('\t');
    rj_print_escaped(stdout, record->body);
    putchar('\n');
}

static void put_host(rj_buf *json, const char *key, rj_str host)
{
    char text[RJ_HOST_TEXT_MAX];
    rj_json_put_str(json, key, rj_str_of(rj_host_format(host, text)));
}

static void put_body(struct dump *dump, rj_str body)
{
    if (rj_is_utf8(body)) {
        rj_json_put_str(&dump->json, "body", body);
        return;
    }
    rj_buf_clear(&dump->scratch);
    char *hex = rj_buf_extend(&dump->scratch, 2 * body.size);
    if (hex)
        rj_put_hex(hex, body.data, body.size);
    dump->json.failed |= !hex;
    rj_json_put_str(&dump->json, "bodyHex", rj_buf_str(&dump->scratch));
}

static rj_status print_json(struct dump *dump, const struct rj_record *record, rj_error *err)
{
    rj_buf *json = &dump->json;
    rj_json_begin(json);
    rj_json_put_int(json, "logOffset", record->log_offset);
    rj_json_put_str(json, "topic", record->topic);
    rj_json_put_int(json, "queueId", record->queue_id);
    rj_json_put_int(json, "queueOffset", record->queue_offset);
    rj_json_put_int(json, "storeSize", record->size_bytes);
    rj_json_put_int(json, "storeTimestamp", record->store_ms);
    put_host(json, "storeHost", record->store_host);
    rj_json_put_int(json, "bornTimestamp", record->born_ms);
    put_host(json, "bornHost", record->born_host);
    rj_json_put_int(json, "flag", record->flag);
    rj_json_put_int(json, "sysFlag", record->sys_flag);
    rj_json_put_int(json, "reconsumeTimes", record->reconsume_times);
    rj_json_put_int(json, "preparedTransactionOffset", record->prepared_log_offset);
    rj_json_open_object(json, "properties");
    for (rj_str rest = record->properties, name, value; next_property(&rest, &name, &value);) {
        rj_json_key(json, name);
        rj_json_put_str(json, NULL, value);
    }
    rj_json_close_object(json);
    put_body(dump, record->body);
    rj_json_close_object(json);
    return rj_print_json_line(json, err);
}

static rj_status print_record(void *context, const struct rj_record *record, rj_error *err)
{
    struct dump *dump = context;
    if (record->log_offset < dump->from || record->sys_flag & RJ_SYS_VOID ||
        (dump->topic.data && !rj_str_equal(record->topic, dump->topic)))
        return RJ_OK;
    if (dump->as_json)
        RJ_TRY(print_json(dump, record, err));
    else
        print_text(record);
    return ferror(stdout) ? rj_error_set(err, RJ_EIO, "the output could not be written") : RJ_OK;
}

static rj_status print_damage(void *context, const struct rj_damage *damage, rj_error *err)
{
    (void)err;
    struct dump *dump = context;
    if (damage->torn || damage->range.to <= dump->from)
        return RJ_OK;
    dump->damaged = true;
    rj_error why;
    rj_error_format(&why, "skipping %" PRId64 " damaged bytes: %s",
                    damage->range.to - damage->range.from, damage->text);
    rj_print_line(stderr, dump->call->name, why.text);
    return RJ_OK;
}

static rj_status print_log(struct dump *dump, rj_store *store, rj_error *err)
{
    struct rj_walk walk = {
        .store = store, .record = print_record, .damage = print_damage, .context = dump};
    RJ_TRY(rj_walk_find_range(store, &walk.range, err));
    /* Only a segment's start is sure to be a record's. */
    walk.range.from = RJ_MAX(walk.range.from, rj_segment_start(&store->log, dump->from));
    return rj_walk(&walk, err);
}

static enum rj_exit dump_store(const struct rj_cli_call *call, const struct rj_tool *tool)
{
    rj_error err;
    struct dump dump = {.call = call,
                        .topic = rj_str_of(rj_cli_value(call, &topic_flag)),
                        .as_json = rj_cli_value(call, &rj_cli_json_flag)};
    if (rj_cli_number(call, &from_flag, 0, INT64_MAX, &dump.from, &err) != RJ_OK)
        return rj_cli_misuse(call, "%s", err.text);
    rj_store *store;
    if (rj_tool_open(tool, RJ_TOOL_LOOK, &store, &err) != RJ_OK)
        return rj_cli_fail(call, &err);
    rj_status rc = print_log(&dump, store, &err);
    rj_store_abandon(store);
    rj_buf_free(&dump.json);
    rj_buf_free(&dump.scratch);
    if (rc != RJ_OK)
        return rj_cli_fail(call, &err);
    return dump.damaged ? RJ_EXIT_TROUBLE : RJ_EXIT_OK;
}

static enum rj_exit run(const struct rj_cli_call *call)
{
    return rj_cli_with_store(call, 0, dump_store);
}

const struct rj_cli_command rj_cli_store_dump = {
    .name = "dump",
    .summary = "Print the log's records, as text or JSON lines",
    .run = run,
    .flags = (const struct rj_cli_flag *const[]){&rj_cli_config_flag, &topic_flag, &from_flag,
                                                 &rj_cli_json_flag, NULL},
    .operands = "STORE",
    .operands_max = 1,
    .description = "A line of text has, parted by tabs: log offset, store time, topic, queue,\n"
                   "queue offset, properties and body. Control bytes are escaped. In JSON, a body\n"
                   "that is not UTF-8 comes as bodyHex. Damage is reported and skipped, and makes\n"
                   "the exit status 1. The broker may be running.\n",
    .examples = "  ramjet store dump --topic orders ~/store | head\n"
                "  ramjet store dump --json ~/store | jq .properties.KEYS\n",
};
