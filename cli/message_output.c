#include "cli/message_output.h"

#include <stdlib.h>

enum { LISTED_BY_DEFAULT = 50, ROW_BODY_BYTES = 256 };

const struct rj_cli_flag rj_cli_listed_count_flag = {"count", 'c', "N", "The most to show (50)"};

static json_t *hex_of(rj_str bytes)
{
    char *hex = rj_must(malloc(2 * bytes.size + 1));
    json_t *string =
        json_stringn_nocheck(hex, (size_t)(rj_put_hex(hex, bytes.data, bytes.size) - hex));
    free(hex);
    return string;
}

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, rj_json_text(text));
}

json_t *rj_message_json(const rj_received *message)
{
    const struct rj_record *record = &message->record;
    json_t *out = json_object(), *properties = json_object();
    char host[RJ_HOST_TEXT_BYTES];
    set_text(out, "id", rj_received_id(message));
    set_text(out, "offsetId", rj_received_offset_id(message));
    set_text(out, "topic", rj_received_topic(message));
    set_text(out, "broker", rj_received_broker_name(message));
    rj_json_set_int(out, "queueId", record->queue_id);
    rj_json_set_int(out, "queueOffset", record->queue_offset);
    rj_json_set_int(out, "logOffset", record->log_offset);
    set_text(out, "tag", rj_received_tag(message));
    set_text(out, "keys", rj_received_keys(message));
    rj_json_set_int(out, "storeSize", record->size_bytes);
    rj_json_set_int(out, "storeTimestamp", record->store_ms);
    set_text(out, "storeHost", rj_received_store_host(message, host));
    rj_json_set_int(out, "bornTimestamp", record->born_ms);
    set_text(out, "bornHost", rj_received_born_host(message, host));
    rj_json_set_int(out, "flag", record->flag);
    rj_json_set_int(out, "sysFlag", record->sys_flag);
    rj_json_set_int(out, "reconsumeTimes", record->reconsume_times);
    rj_json_set_int(out, "preparedTransactionOffset", record->prepared_log_offset);
    for (rj_str rest = record->properties, name, value; rj_properties_next(&rest, &name, &value);) {
        if (!rj_str_equal(name, RJ_PROPERTY_STAMP))
            rj_json_set(properties, name, value);
    }
    json_object_set_new(out, "properties", properties);
    if (message->fault)
        set_text(out, "fault", message->fault);
    else if (rj_is_utf8(message->body))
        json_object_set_new(out, "body", rj_json_bytes(message->body));
    else
        json_object_set_new(out, "bodyHex", hex_of(message->body));
    return out;
}

static void warn_of_fault(struct rj_admin *admin, const rj_received *message)
{
    if (message->fault)
        rj_warn(admin, "the body of message %s cannot be read: %s", message->offset_id,
                message->fault);
}

void rj_print_body(struct rj_admin *admin, const rj_received *message, bool escaped)
{
    warn_of_fault(admin, message);
    if (message->fault)
        return;
    if (escaped)
        rj_print_escaped(stdout, message->body);
    else
        fwrite_unlocked(message->body.data, 1, message->body.size, stdout);
    putchar_unlocked('\n');
}

/* Here a body's lines may stay lines. */
static void print_paragraph(rj_str body)
{
    if (body.size > 0 && body.data[body.size - 1] == '\n')
        body.size--;
    for (rj_str line; rj_str_split(&body, RJ_STR("\n"), &line);) {
        rj_print_escaped(stdout, line);
        putchar('\n');
    }
}

static void print_details(struct rj_admin *admin, const rj_received *message, json_t *json)
{
    json_t *rows = rj_keep_json(admin, json_array()), *value;
    const char *name;
    json_object_foreach (json_object_get(json, "properties"), name, value) {
        if (strcmp(name, "UNIQ_KEY") != 0 && strcmp(name, "TAGS") != 0 && strcmp(name, "KEYS") != 0)
            json_array_append_new(rows, json_pack("{ss,sO}", "name", name, "value", value));
    }
    rj_sort_rows(rows, RJ_BY("name"));
    rj_json_set_int(json, "bodySize", (int64_t)message->body.size);
    if (message->record.reconsume_times == 0)
        json_object_del(json, "reconsumeTimes");
    rj_print_fields(
        json, RJ_COLUMNS(RJ_COLUMN("Id", "id", TEXT), RJ_COLUMN("Offset id", "offsetId", TEXT),
                         RJ_COLUMN("Topic", "topic", TEXT), RJ_COLUMN("Broker", "broker", TEXT),
                         RJ_COLUMN("Queue", "queueId", NUMBER),
                         RJ_COLUMN("Offset", "queueOffset", NUMBER), RJ_COLUMN("Tag", "tag", TEXT),
                         RJ_COLUMN("Keys", "keys", TEXT), RJ_COLUMN("Sent", "bornTimestamp", TIME),
                         RJ_COLUMN("Sent from", "bornHost", TEXT),
                         RJ_COLUMN("Stored", "storeTimestamp", TIME),
                         RJ_COLUMN("Failures", "reconsumeTimes", NUMBER),
                         RJ_COLUMN("Size", "bodySize", SIZE)));
    rj_print_section(
        rows, RJ_COLUMNS(RJ_COLUMN("PROPERTY", "name", TEXT), RJ_COLUMN("VALUE", "value", TEXT)));
    putchar('\n');
    if (!message->fault)
        print_paragraph(message->body);
}

void rj_print_message(struct rj_admin *admin, const rj_received *message)
{
    json_t *json = rj_keep_json(admin, rj_message_json(message));
    if (admin->json)
        rj_print_json(json);
    else
        print_details(admin, message, json);
    warn_of_fault(admin, message);
}

rj_status rj_listing_begin(struct rj_admin *admin, struct rj_listing *listing)
{
    *listing = (struct rj_listing){.count_max = LISTED_BY_DEFAULT,
                                   .rows = rj_keep_json(admin, json_array())};
    return rj_flag_number(admin, &rj_cli_listed_count_flag, 1, INT64_MAX, &listing->count_max);
}

rj_status rj_listing_add(struct rj_admin *admin, void *context, const rj_received *message)
{
    struct rj_listing *listing = context;
    listing->has_more = listing->count == listing->count_max;
    if (listing->has_more || ferror(stdout))
        return RJ_EAGAIN;
    listing->count++;
    if (admin->json) {
        rj_print_message(admin, message);
        return RJ_OK;
    }
    warn_of_fault(admin, message);
    json_t *row = json_object();
    rj_json_set_int(row, "stored", message->record.store_ms);
    set_text(row, "id", rj_received_id(message));
    set_text(row, "tag", rj_received_tag(message));
    set_text(row, "keys", rj_received_keys(message));
    set_text(row, "origin",
             listing->shows_origin ? rj_received_property(message, "RETRY_TOPIC") : NULL);
    rj_str start = {message->body.data, RJ_MIN(message->body.size, ROW_BODY_BYTES)};
    if (!rj_is_utf8(message->body))
        start = rj_str_of(
            rj_keep_text(admin, "(binary, %s)", rj_size_text((int64_t)message->body.size).text));
    rj_json_set(row, RJ_STR("body"), start);
    json_array_append_new(listing->rows, row);
    return RJ_OK;
}

void rj_listing_end(struct rj_admin *admin, const struct rj_listing *listing)
{
    if (json_array_size(listing->rows) > 0)
        rj_print_rows(listing->rows,
                      RJ_COLUMNS(RJ_COLUMN("STORED", "stored", TIME), RJ_COLUMN("ID", "id", TEXT),
                                 RJ_COLUMN_IF(ANY, "TOPIC", "origin", TEXT),
                                 RJ_COLUMN_IF(ANY, "TAG", "tag", EXCERPT),
                                 RJ_COLUMN_IF(ANY, "KEYS", "keys", EXCERPT),
                                 RJ_COLUMN("BODY", "body", EXCERPT)));
    if (listing->has_more)
        rj_note(admin, "there are more than these %s; raise --count to see them",
                rj_int_text(listing->count).text);
}
