/* `ramjet send`. One request is under way at a time, with all the lines that were ready for it. So
 * order holds, and after a failure it is known which lines were sent. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/lines.h"
#include "cli/report.h"
#include "cli/topics.h"
#include "cli/units.h"
#include "client/conf.h"
#include "common/clock.h"

enum {
    BATCH_MAX = 256,
    BATCH_MAX_BYTES = 256 << 10,
    OVERHEAD_BYTES = 128,
    FILE_READ_BYTES = 64 << 10
};

static const struct rj_cli_flag tag_flag = {"tag", 't', "TAG", "The tag that consumers filter by"};
static const struct rj_cli_flag key_flag = {"key", 'k', "KEY",
                                            "A key to find it by; may be repeated"};
static const struct rj_cli_flag property_flag = {"property", 'p', "KEY=VALUE",
                                                 "A property; may be repeated"};
static const struct rj_cli_flag order_flag = {"order-key", 'o', "KEY",
                                              "Keep in order with all others of this key"};
static const struct rj_cli_flag delay_flag = {"delay", 'd', "DURATION", "Deliver after this long"};
static const struct rj_cli_flag at_flag = {"at", 0, "TIME", "Deliver at this time"};
static const struct rj_cli_flag file_flag = {"file", 'f', "FILE",
                                             "Send all of it as one message; - is stdin"};

struct sender {
    struct rj_admin *admin;
    const char *topic;
    int64_t delay_ms, delay_level, deliver_ms; /* 0 for none. */
    json_t *properties;
    size_t overhead_bytes; /* At most this is added to each body. */
    rj_producer *producer;
    rj_outgoing *batch[BATCH_MAX];
    int64_t lines[BATCH_MAX]; /* Their numbers; 0 if the input has no lines. */
    size_t count, bytes;
    int64_t sent_count;
    json_t *last; /* Receipt. */
};

static rj_status read_flags(struct sender *sender)
{
    struct rj_admin *admin = sender->admin;
    RJ_TRY(rj_check_name(admin, "topic", sender->topic));
    RJ_TRY(rj_flags_exclude(admin, &delay_flag, &at_flag));
    RJ_TRY(rj_flag_duration(admin, &delay_flag, &sender->delay_ms));
    RJ_TRY(rj_flag_time(admin, &at_flag, 1, &sender->deliver_ms));
    if (rj_flag(admin, &at_flag) && sender->deliver_ms < rj_wall_ms() - RJ_SECOND_MS)
        return rj_misuse(admin, "--at is %s, which has passed",
                         rj_local_time_text(sender->deliver_ms).text);
    if (rj_flag(admin, &file_flag) && admin->call->operand_count > 1)
        return rj_misuse(admin, "give --file or a BODY, not both");
    for (int i = 1; i < admin->call->operand_count; i++) {
        if (!*admin->call->operands[i])
            return rj_misuse(admin, "a body cannot be empty");
    }
    for (int i = 0; i < admin->call->given_count; i++) {
        const struct rj_cli_given *given = &admin->call->given[i];
        const char *key, *value;
        sender->overhead_bytes += strlen(given->value) + sizeof "=;";
        if (given->flag != &property_flag)
            continue;
        RJ_TRY(rj_split_pair(admin, "--property", given->value, &key, &value));
        if (json_object_set_new(sender->properties, key, json_string(value)) != 0)
            return rj_misuse(admin, "--property must be UTF-8");
    }
    return RJ_OK;
}

/* Apache 4.x would deliver a timed message at once, but one of its levels may be as long. */
static rj_status fit_delay_to(struct sender *sender, const struct rj_route_broker *broker)
{
    struct rj_admin *admin = sender->admin;
    json_t *settings;
    if (!broker->master || rj_find_settings(admin, broker->master, &settings) != RJ_OK ||
        !rj_answered_by_4(admin))
        return RJ_OK;
    int64_t level = 0, ms;
    for (rj_str rest = rj_json_str(settings, "messageDelayLevel"), each;
         rj_str_split(&rest, RJ_STR(" "), &each);) {
        level++;
        if (rj_parse_duration(rj_keep_text(admin, "%.*s", RJ_SHOW(each)), &ms, NULL) == RJ_OK &&
            ms == sender->delay_ms) {
            sender->delay_level = level;
            return RJ_OK;
        }
    }
    return rj_fail(admin, "%s runs Apache 4.x, which has no timers; --delay must be one of %s",
                   broker->name, rj_text_in(settings, "messageDelayLevel"));
}

/* Finds what is wrong before the user has typed a line. */
static rj_status prepare(struct sender *sender)
{
    struct rj_admin *admin = sender->admin;
    const struct rj_route *route;
    RJ_TRY(rj_look_for_topic(admin, sender->topic, &route));
    if (!route)
        RJ_TRY(rj_look_for_topic(admin, admin->conf->template_topic, &route));
    if (!route)
        RJ_TRY(rj_find_topic(admin, sender->topic, &route));
    if (route->write_queue_count == 0)
        return rj_fail(admin,
                       "topic %s has no queue to send to; \"ramjet doctor --topic %s\" tells why",
                       sender->topic, sender->topic);
    RJ_BROKERS_EACH(broker, route)
    {
        if (sender->delay_ms > 0 || sender->deliver_ms > 0)
            RJ_TRY(fit_delay_to(sender, broker));
    }
    return rj_producer_new(admin->conf, &sender->producer, admin->err);
}

static void take_receipt(struct sender *sender, const rj_receipt *receipt)
{
    static const char *const statuses[] = {"SEND_OK", "FLUSH_DISK_TIMEOUT", "FLUSH_SLAVE_TIMEOUT",
                                           "SLAVE_NOT_AVAILABLE"};
    rj_send_status status = rj_receipt_status(receipt);
    if (status != RJ_SEND_OK)
        rj_warn(sender->admin, "%s has stored messages that are not yet on its %s (%s)",
                rj_receipt_broker_name(receipt),
                status == RJ_SEND_FLUSH_DISK_TIMEOUT ? "disk" : "slave", statuses[status]);
    if (++sender->sent_count > 1 && !sender->admin->json)
        return;
    json_decref(sender->last);
    sender->last = json_pack("{so,so,ss,ss,si,ss}", "id", rj_json_text(rj_receipt_id(receipt)),
                             "offsetId", rj_json_text(rj_receipt_offset_id(receipt)), "topic",
                             sender->topic, "broker", rj_receipt_broker_name(receipt), "queueId",
                             rj_receipt_queue_id(receipt), "status", statuses[status]);
    if (sender->delay_ms == 0 &&
        sender->deliver_ms == 0) /* One that waits has no place in its queue yet. */
        rj_json_set_int(sender->last, "queueOffset", rj_receipt_queue_offset(receipt));
    if (sender->admin->json)
        rj_print_json(sender->last);
}

/* A broker with a low limit may take in halves what it refuses whole. But after code 14 a master
 * may deliver the batch all the same, and each half would repeat it. */
static bool may_fit_in_halves(rj_status status, const rj_error *err)
{
    return status == RJ_ETOOBIG ||
           (status == RJ_EREFUSED && !strstr(err->text, "answered with code 14"));
}

static rj_status send_part(struct sender *sender, size_t first, size_t count)
{
    rj_error *err = sender->admin->err;
    rj_outgoing **messages = sender->batch + first;
    rj_status rc = count == 1 ? rj_producer_send(sender->producer, messages[0], err)
                              : rj_producer_send_batch(sender->producer, messages, count, err);
    if (count > 1 && may_fit_in_halves(rc, err)) {
        RJ_TRY(send_part(sender, first, count / 2));
        return send_part(sender, first + count / 2, count - count / 2);
    }
    if (rc != RJ_OK && sender->lines[first] > 0)
        rj_error_prefix(err, "at line %s", rj_int_text(sender->lines[first]).text);
    for (size_t i = 0; i < count && rc == RJ_OK; i++)
        take_receipt(sender, rj_outgoing_receipt(messages[i]));
    return rc;
}

static rj_status flush(struct sender *sender)
{
    size_t count = sender->count, mark = rj_mark(sender->admin);
    sender->count = sender->bytes = 0;
    rj_status rc = count > 0 ? send_part(sender, 0, count) : RJ_OK;
    rj_forget(sender->admin, mark);
    fflush(stdout);
    return rc;
}

static void fill(const struct sender *sender, rj_outgoing *message, rj_str body)
{
    const struct rj_admin *admin = sender->admin;
    rj_outgoing_begin(message, sender->topic, body.data, body.size);
    const char *key;
    json_t *value;
    json_object_foreach (sender->properties, key, value)
        rj_outgoing_set_property(message, key, json_string_value(value));
    for (int at = 0; (key = rj_cli_next_value(admin->call, &key_flag, &at));)
        rj_outgoing_add_key(message, key);
    if (rj_flag(admin, &tag_flag))
        rj_outgoing_set_tag(message, rj_flag(admin, &tag_flag));
    if (rj_flag(admin, &order_flag))
        rj_outgoing_set_order_key(message, rj_flag(admin, &order_flag));
    if (sender->delay_level > 0)
        rj_outgoing_set_delay_level(message, (int32_t)sender->delay_level);
    else if (sender->delay_ms > 0)
        rj_outgoing_set_delay_ms(message, sender->delay_ms);
    else if (sender->deliver_ms > 0)
        rj_outgoing_set_deliver_ms(message, sender->deliver_ms);
}

static rj_status add(struct sender *sender, rj_str body, int64_t line)
{
    const rj_client_conf *conf = sender->admin->conf;
    size_t bytes = body.size + sender->overhead_bytes;
    /* A batch is not compressed, cannot wait, and cannot go to a retry topic. */
    bool alone = (int64_t)body.size >= conf->compress_from_bytes || sender->delay_ms > 0 ||
                 sender->deliver_ms > 0 || rj_has_prefix(sender->topic, RJ_RETRY_TOPIC);
    if (alone ||
        (int64_t)(sender->bytes + bytes) > RJ_MIN(BATCH_MAX_BYTES, conf->message_max_bytes))
        RJ_TRY(flush(sender));
    rj_outgoing **message = &sender->batch[sender->count];
    if (!*message)
        RJ_TRY(rj_outgoing_new(message, sender->admin->err));
    fill(sender, *message, body);
    sender->lines[sender->count++] = line;
    sender->bytes += bytes;
    return alone || sender->count == BATCH_MAX ? flush(sender) : RJ_OK;
}

static rj_status send_lines(struct sender *sender, struct rj_lines *lines)
{
    struct rj_admin *admin = sender->admin;
    if (isatty(STDIN_FILENO))
        fputs("Each line is a message. Ctrl-D ends.\n", stderr);
    int64_t empty_count = 0;
    for (;;) {
        rj_str line;
        rj_error why;
        rj_status rc = rj_lines_next(lines, sender->count == 0, &line, &why);
        if (rc == RJ_OK && line.size == 0)
            empty_count++;
        else
            RJ_TRY(rc == RJ_OK ? add(sender, line, lines->number) : flush(sender));
        if (rc == RJ_ENOTFOUND)
            break;
        if (rc != RJ_OK && rc != RJ_EAGAIN)
            return rj_error_set(admin->err, rc, "%s", why.text);
    }
    if (empty_count > 0)
        rj_note(admin, "passed over %s, since a message cannot be empty",
                rj_counted(admin, empty_count, "empty line"));
    return RJ_OK;
}

static rj_status send_file(struct sender *sender, const char *path, rj_buf *body)
{
    struct rj_admin *admin = sender->admin;
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!file)
        return rj_error_errno(admin->err, errno, "%s", path);
    while ((int64_t)body->size <= admin->conf->message_max_bytes && !feof(file) && !ferror(file)) {
        char *room = rj_must(rj_buf_reserve(body, FILE_READ_BYTES));
        body->size += fread(room, 1, FILE_READ_BYTES, file);
    }
    rj_status rc = ferror(file) ? rj_error_errno(admin->err, errno, "%s", path) : RJ_OK;
    fclose(file);
    RJ_TRY(rc);
    if ((int64_t)body->size > admin->conf->message_max_bytes)
        return rj_fail(admin, "%s is longer than a message may be, %s (maxMessageSize)", path,
                       rj_size_text(admin->conf->message_max_bytes).text);
    return body->size > 0 ? add(sender, rj_buf_str(body), 0)
                          : rj_fail(admin, "%s is empty, and a message cannot be", path);
}

static rj_status send_all(struct sender *sender)
{
    const struct rj_cli_call *call = sender->admin->call;
    struct rj_lines lines = {.fd = STDIN_FILENO,
                             .line_max_bytes = (size_t)sender->admin->conf->message_max_bytes};
    const char *path = rj_cli_value(call, &file_flag);
    rj_status rc = path                       ? send_file(sender, path, &lines.buffer)
                   : call->operand_count == 1 ? send_lines(sender, &lines)
                                              : RJ_OK;
    rj_buf_free(&lines.buffer);
    for (int i = 1; i < call->operand_count && rc == RJ_OK; i++)
        rc = add(sender, rj_str_of(call->operands[i]), 0);
    return rc == RJ_OK ? flush(sender) : rc;
}

static void report(const struct sender *sender)
{
    struct rj_admin *admin = sender->admin;
    printf("Sent %s to %s", rj_counted(admin, sender->sent_count, "message"), sender->topic);
    if (sender->deliver_ms > 0)
        printf(", due at %s", rj_local_time_text(sender->deliver_ms).text);
    else if (sender->delay_ms > 0)
        printf(", due in %s", rj_duration_text(sender->delay_ms).text);
    if (sender->sent_count == 1)
        printf(", with id %s", rj_text_in(sender->last, "id"));
    puts(".");
}

static rj_status send_messages(struct rj_admin *admin)
{
    struct sender sender = {.admin = admin,
                            .topic = admin->call->operands[0],
                            .properties = rj_keep_json(admin, json_object()),
                            .overhead_bytes = OVERHEAD_BYTES};
    RJ_TRY(read_flags(&sender));
    RJ_TRY(prepare(&sender));
    rj_status rc = send_all(&sender);
    if (!admin->json && (rc == RJ_OK || sender.sent_count > 0))
        report(&sender);
    rj_producer_close(sender.producer);
    for (size_t i = 0; i < BATCH_MAX; i++)
        rj_outgoing_free(sender.batch[i]);
    json_decref(sender.last);
    return rc;
}

const struct rj_cli_command rj_cli_send = {
    .name = "send",
    .alias = "produce",
    .summary = "Send messages to a topic",
    .ask = send_messages,
    .flags = RJ_CLI_FLAGS(&tag_flag, &key_flag, &property_flag, &order_flag, &delay_flag, &at_flag,
                          &file_flag),
    .operands = "TOPIC [BODY...]",
    .operands_min = 1,
    .operands_max = RJ_CLI_MANY,
    .description = "Each BODY is a message. With none, each line of standard input is one, and\n"
                   "empty lines are passed over. Messages are spread over the topic's queues in\n"
                   "batches; with --order-key they all go to one, and keep their order.\n"
                   "\n"
                   "It stops at the first failure, and names the line. JSON has a line for each\n"
                   "message that was stored.\n",
    .examples = "  ramjet send orders 'first order' 'second order'\n"
                "  ramjet send orders --tag paid --key order-1042 -p region=eu < orders.jsonl\n"
                "  ramjet send reminders --delay 15m 'call back'\n"
                "  ramjet send images --file cat.png\n",
};
