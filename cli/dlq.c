/* `ramjet dlq list` and `ramjet dlq resend`. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/groups.h"
#include "cli/message_output.h"
#include "cli/reading.h"

enum { COMPRESSION_BITS = 0x701 };

static const struct rj_cli_flag all_flag = {"all", 'a', NULL, "Also those that have been resent"};
static const struct rj_cli_flag to_topic_flag = {
    "to-topic", 0, NULL, "Send to the original topic, for every group to see"};

static rj_status list_groups(struct rj_admin *admin)
{
    json_t *topics, *unused, *queues, *queue, *rows = rj_keep_json(admin, json_array());
    RJ_TRY(rj_find_topic_names(admin, true, &topics));
    size_t i, mark = rj_mark(admin);
    const char *topic;
    json_object_foreach (topics, topic, unused) {
        if (!rj_has_prefix(topic, RJ_DEAD_LETTER_TOPIC))
            continue;
        const char *group = topic + strlen(RJ_DEAD_LETTER_TOPIC);
        const struct rj_route *route;
        RJ_TRY(rj_find_dead_letters(admin, group, &route, &queues));
        json_int_t waiting = rj_sum(queues, "waiting"), last_ms = 0;
        json_array_foreach (queues, i, queue)
            last_ms = RJ_MAX(last_ms, rj_json_int(queue, "lastTimestamp", 0));
        if (waiting > 0 || rj_flag(admin, &all_flag))
            json_array_append_new(
                rows, json_pack("{ss,sI,sI,so*}", "group", group, "waiting", waiting, "resent",
                                (json_int_t)rj_sum(queues, "messages") - waiting, "lastTimestamp",
                                last_ms > 0 ? json_integer(last_ms) : NULL));
        rj_forget(admin, mark);
    }
    rj_sort_rows(rows, RJ_BY("group"));
    rj_report_rows(admin, rows,
                   RJ_COLUMNS(RJ_COLUMN("GROUP", "group", TEXT),
                              RJ_COLUMN("WAITING", "waiting", NUMBER),
                              RJ_COLUMN("RESENT", "resent", NUMBER),
                              RJ_COLUMN("NEWEST", "lastTimestamp", TIME)),
                   "No dead letters are waiting.");
    return RJ_OK;
}

struct letters {
    const char *group;
    json_t *queues;
    struct rj_stretch *stretches;
    size_t stretch_count;
};

static rj_status find_letters(struct rj_admin *admin, bool with_resent, struct letters *letters)
{
    *letters = (struct letters){.group = admin->call->operands[0]};
    const struct rj_route *route;
    RJ_TRY(rj_check_name(admin, "group", letters->group));
    RJ_TRY(rj_find_dead_letters(admin, letters->group, &route, &letters->queues));
    if (!route)
        return rj_find_group(admin, letters->group, NULL);
    letters->stretches = rj_stretches_of(admin, route, letters->queues);
    letters->stretch_count = json_array_size(letters->queues);
    for (size_t i = 0; i < letters->stretch_count && !with_resent; i++)
        letters->stretches[i].next = rj_json_int(json_array_get(letters->queues, i), "offset", 0);
    return RJ_OK;
}

static rj_status list(struct rj_admin *admin)
{
    struct rj_listing listing;
    RJ_TRY(rj_listing_begin(admin, &listing));
    if (admin->call->operand_count == 0)
        return list_groups(admin);
    struct letters letters;
    RJ_TRY(find_letters(admin, rj_flag(admin, &all_flag), &letters));
    listing.shows_origin = true;
    RJ_TRY(rj_read_stretches(admin, letters.stretches, letters.stretch_count, rj_listing_add,
                             &listing));
    rj_listing_end(admin, &listing);
    if (listing.count == 0 && !admin->json)
        fputs("No dead letters are waiting.\n", stderr);
    return RJ_OK;
}

struct resending {
    const char *group;
    const struct rj_route_broker *broker;
    json_t *ids;  /* Those still to find; NULL for all. */
    int64_t next; /* In the queue that is being read: after the last that was resent. */
    int64_t count;
};

static const char *fresh_properties(struct rj_admin *admin, const rj_received *message,
                                    bool to_topic)
{
    rj_buf kept = {0};
    rj_properties_revive(message->record.properties, to_topic, &kept);
    rj_buf_add(&kept, "", 1);
    return rj_keep(admin, kept.failed ? NULL : kept.data, free);
}

static rj_status refuse_dead_letter(struct rj_admin *admin, void *unused,
                                    const rj_received *message)
{
    (void)unused;
    if (!rj_has_prefix(message->topic, RJ_DEAD_LETTER_TOPIC))
        return RJ_OK;
    return rj_fail(admin,
                   "%s has made it a dead letter again, as Apache 5.x does while an orderly group "
                   "holds its locks; stop the group for a minute, or use --to-topic",
                   message->broker_name);
}

/* A broker may divert a retry and still answer with success. */
static rj_status check_arrival(struct rj_admin *admin, const struct rj_route_broker *broker,
                               const struct rj_command *receipt)
{
    struct rj_command *reply;
    rj_status rc = rj_ask_by_offset_id(admin, broker, rj_command_field(receipt, "msgId"), &reply);
    return rc == RJ_OK ? rj_visit_records(admin, broker, reply->body, refuse_dead_letter, NULL)
                       : RJ_OK;
}

/* An idempotent topic answers with the receipt of the original, and stores nothing. */
static rj_status check_stored_anew(struct rj_admin *admin, const rj_received *letter,
                                   const char *topic, const struct rj_command *receipt)
{
    int64_t log_offset = 0;
    if (rj_log_offset_in_id(admin, rj_command_field(receipt, "msgId"), &log_offset) != RJ_OK ||
        log_offset > letter->record.log_offset)
        return RJ_OK;
    return rj_fail(admin,
                   "topic %s is idempotent, and does not take message %s again until its window "
                   "has passed; wait, or leave out --to-topic",
                   topic, rj_received_id(letter));
}

/* The body goes as it is stored, and the message keeps its id. */
static rj_status resend_one(struct rj_admin *admin, struct resending *resending,
                            const rj_received *message)
{
    bool to_topic = rj_flag(admin, &to_topic_flag);
    const char *topic = to_topic ? rj_received_property(message, "RETRY_TOPIC")
                                 : rj_keep_text(admin, "%s%s", RJ_RETRY_TOPIC, resending->group);
    if (!topic)
        return rj_fail(admin, "message %s does not name its original topic",
                       rj_received_id(message));
    const struct rj_record *record = &message->record;
    struct rj_text sys_flag = rj_int_text(record->sys_flag & COMPRESSION_BITS);
    struct rj_text born = rj_int_text(record->born_ms), flag = rj_int_text(record->flag);
    struct rj_question question = {
        .to = resending->broker->master,
        .code = RJ_REQ_SEND_MESSAGE,
        .fields = RJ_FIELDS("producerGroup", "ramjet", "topic", topic, "defaultTopic", "TBW102",
                            "defaultTopicQueueNums", "1", "queueId", "-1", "sysFlag", sys_flag.text,
                            "bornTimestamp", born.text, "flag", flag.text, "properties",
                            fresh_properties(admin, message, to_topic), "reconsumeTimes", "0",
                            "maxReconsumeTimes", "16"),
        .body = record->body};
    struct rj_command *reply;
    rj_status rc = rj_ask(admin, question, &reply);
    if (admin->reply_code >= RJ_REPLY_FLUSH_DISK_TIMEOUT &&
        admin->reply_code <= RJ_REPLY_FLUSH_SLAVE_TIMEOUT)
        rj_warn(admin, "%s has stored messages that are not yet on its disk or its slave",
                resending->broker->name);
    else if (rc != RJ_OK)
        return rc;
    RJ_TRY(to_topic ? check_stored_anew(admin, message, topic, reply) : RJ_OK);
    resending->next = record->queue_offset + 1; /* If it was diverted, its copy waits instead. */
    return to_topic ? RJ_OK : check_arrival(admin, resending->broker, reply);
}

static rj_status resend_if_chosen(struct rj_admin *admin, void *context, const rj_received *message)
{
    struct resending *resending = context;
    if (rj_interruption())
        return rj_fail(admin, "interrupted");
    if (resending->ids && json_object_del(resending->ids, rj_received_id(message)) != 0 &&
        json_object_del(resending->ids, message->offset_id) != 0)
        return RJ_OK;
    RJ_TRY(resend_one(admin, resending, message));
    resending->count++;
    return resending->ids && json_object_size(resending->ids) == 0 ? RJ_EAGAIN : RJ_OK;
}

/* The mark is left after a failure too, so that a second run goes on from there. */
static rj_status resend_queue(struct rj_admin *admin, struct resending *resending,
                              struct rj_stretch *stretch)
{
    int64_t first = resending->next = stretch->next;
    resending->broker = stretch->broker;
    if (!stretch->broker->master)
        return rj_fail(admin, "%s has no master", stretch->broker->name);
    rj_status rc = rj_read_stretches(admin, stretch, 1, resend_if_chosen, resending);
    int64_t mark = rc == RJ_OK ? stretch->end : resending->next;
    if (resending->ids || mark == first)
        return rc;
    rj_error cause = *admin->err;
    if (rj_commit_offset(admin, stretch->broker, RJ_TOOLS_GROUP, stretch->topic, stretch->queue_id,
                         mark) != RJ_OK)
        rj_warn(admin, "they are not marked as resent, so another run would repeat them: %s",
                admin->err->text);
    *admin->err = cause;
    return rc;
}

static rj_status resend(struct rj_admin *admin)
{
    const struct rj_cli_call *call = admin->call;
    struct resending resending = {.group = call->operands[0]};
    if (call->operand_count > 1)
        resending.ids = rj_keep_json(admin, json_object());
    for (int i = 1; i < call->operand_count; i++)
        rj_json_set(resending.ids, rj_str_of(call->operands[i]), RJ_STR(""));
    struct letters letters;
    RJ_TRY(find_letters(admin, resending.ids, &letters));
    int64_t waiting = rj_sum(letters.queues, "waiting");
    const char *target = rj_flag(admin, &to_topic_flag)
                             ? "the original topics"
                             : rj_keep_text(admin, "group %s", resending.group);
    if (!resending.ids && waiting > 0)
        RJ_TRY(rj_confirm(admin, "Resend %s to %s", rj_counted(admin, waiting, "dead letter"),
                          target));
    rj_catch_interrupts();
    for (size_t i = 0; i < letters.stretch_count; i++) {
        rj_status rc = resend_queue(admin, &resending, &letters.stretches[i]);
        if (rc != RJ_OK)
            return rj_error_wrap(admin->err, rc, "stopped after %s",
                                 rj_counted(admin, resending.count, "message"));
    }
    rj_report_done(
        admin,
        json_pack("{ss,sI}", "group", resending.group, "resent", (json_int_t)resending.count),
        rj_keep_text(admin, "Resent %s to %s.", rj_counted(admin, resending.count, "dead letter"),
                     target));
    if (json_object_size(resending.ids) > 0)
        rj_warn(admin, "no dead letter has the id %s",
                rj_listed(admin, rj_keep_json(admin, rj_keys_of(resending.ids))));
    return RJ_OK;
}

const struct rj_cli_command rj_cli_dlq_list = {
    .name = "list",
    .alias = "ls",
    .summary = "List the groups that have dead letters, or one group's letters",
    .ask = list,
    .flags = RJ_CLI_FLAGS(&all_flag, &rj_cli_listed_count_flag),
    .operands = "[GROUP]",
    .operands_max = 1,
    .examples = "  ramjet dlq list\n"
                "  ramjet dlq list billing --json | jq -r .body\n",
};

const struct rj_cli_command rj_cli_dlq_resend = {
    .name = "resend",
    .summary = "Deliver dead letters to their group again",
    .ask = resend,
    .flags = RJ_CLI_FLAGS(&to_topic_flag, &rj_cli_yes_flag),
    .operands = "GROUP [ID...]",
    .operands_min = 1,
    .operands_max = RJ_CLI_MANY,
    .description =
        "They go through the group's retry topic, so no other group sees them, with\n"
        "their ids kept and their failures forgotten. With no ID it asks, resends all\n"
        "that are waiting, and marks them as resent. Those named by ID are not marked.\n",
    .examples = "  ramjet dlq resend billing\n"
                "  ramjet dlq resend billing 7F0000011A2B18B4AAC2876543210000\n",
};
