/* `ramjet consume`. A group's offsets are committed only for what has been written out. */
#include <ramjet/consumer.h>
#include <signal.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/groups.h"
#include "cli/message_output.h"
#include "cli/reading.h"
#include "common/clock.h"

enum { POLL_MAX = 1024, POLL_MS = 100, HINT_AFTER_MS = 1000 };

static const struct rj_cli_flag group_flag = {"group", 'g', "GROUP",
                                              "Join this group, and commit its offsets"};
static const struct rj_cli_flag from_flag = {"from", 'f', "first|last|TIME",
                                             "Where to start (first)"};
static const struct rj_cli_flag until_flag = {"until", 'u', "now|TIME",
                                              "Stop with what was stored by then"};
static const struct rj_cli_flag count_flag = {"count", 'c', "N", "Stop after this many messages"};
static const struct rj_cli_flag idle_flag = {"idle", 0, "DURATION",
                                             "Stop once none has come for this long"};
static const struct rj_cli_flag tag_flag = {"tag", 't', "TAG",
                                            "Only messages with this tag; may be repeated"};
static const struct rj_cli_flag sql_flag = {"sql", 0, "CONDITION",
                                            "Only those whose properties fit this SQL92"};

struct reader {
    const struct rj_route *route;
    const char *group, *tags, *sql; /* Each may be NULL. */
    int64_t from_ms, until_ms, idle_ms;
    int64_t left; /* Messages. */
    bool escapes;
    struct rj_stretch *passed; /* The consumer is to go on from the end of each. */
    size_t passed_count;
};

static rj_status read_flags(struct rj_admin *admin, struct reader *reader)
{
    RJ_TRY(rj_flags_exclude(admin, &tag_flag, &sql_flag));
    RJ_TRY(rj_flags_exclude(admin, &group_flag, &until_flag));
    RJ_TRY(rj_flag_time(admin, &from_flag, -1, &reader->from_ms));
    RJ_TRY(rj_flag_time(admin, &until_flag, -1, &reader->until_ms));
    RJ_TRY(rj_flag_number(admin, &count_flag, 1, INT64_MAX, &reader->left));
    RJ_TRY(rj_flag_duration(admin, &idle_flag, &reader->idle_ms));
    if (reader->until_ms != RJ_TIME_LAST && reader->until_ms > rj_wall_ms())
        return rj_misuse(admin, "--until is %s, which is yet to come",
                         rj_local_time_text(reader->until_ms).text);
    if (rj_flag(admin, &until_flag) && strcasecmp(rj_flag(admin, &until_flag), "now") == 0)
        reader->until_ms = RJ_TIME_LAST; /* Whatever the brokers' clocks say. */
    if (reader->from_ms > reader->until_ms)
        return rj_misuse(admin, "--from is later than --until");
    int at = 0;
    for (const char *tag; (tag = rj_cli_next_value(admin->call, &tag_flag, &at));)
        reader->tags = reader->tags ? rj_keep_text(admin, "%s || %s", reader->tags, tag) : tag;
    if ((reader->tags && !*reader->tags) || (reader->sql && !*reader->sql))
        return rj_misuse(admin, "the filter is empty");
    return reader->group ? rj_check_name(admin, "group", reader->group) : RJ_OK;
}

static void print(struct rj_admin *admin, struct reader *reader, const rj_received *message)
{
    if (admin->json)
        rj_print_message(admin, message);
    else
        rj_print_body(admin, message, reader->escapes);
    reader->left--;
}

static rj_status flush_output(struct rj_admin *admin)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return RJ_OK;
    return rj_error_set(admin->err, RJ_EIO, "the output could not be written");
}

/* Apache's broker compares only the tags' hashes. */
static bool has_tag(const char *tags, const rj_received *message)
{
    bool found = !tags || strcmp(tags, "*") == 0;
    for (rj_str rest = rj_str_of(tags), tag; rj_str_split(&rest, RJ_STR("||"), &tag);)
        found |= rj_str_equal(rj_str_trim(tag), rj_str_of(rj_received_tag(message)));
    return found;
}

static rj_status print_stored(struct rj_admin *admin, void *context, const rj_received *message)
{
    struct reader *reader = context;
    if (has_tag(reader->tags, message))
        print(admin, reader, message);
    return reader->left == 0 || ferror(stdout) ? RJ_EAGAIN : RJ_OK;
}

/* What is stored already can be merged by time, which a consumer does not do. */
static rj_status read_stored(struct rj_admin *admin, struct reader *reader)
{
    RJ_TRY(rj_stretches_between(admin, reader->route, reader->from_ms, reader->until_ms,
                                &reader->passed, &reader->passed_count));
    for (size_t i = 0; i < reader->passed_count; i++) {
        reader->passed[i].tags = reader->tags;
        reader->passed[i].sql = reader->sql;
    }
    RJ_TRY(rj_read_stretches(admin, reader->passed, reader->passed_count, print_stored, reader));
    return flush_output(admin);
}

static bool same_but_for_blanks(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

/* Joining an application's group with another subscription would make both skip messages. */
static rj_status check_group(struct rj_admin *admin, const struct reader *reader)
{
    const char *topic = reader->route->topic, *filter = reader->sql    ? reader->sql
                                                        : reader->tags ? reader->tags
                                                                       : "*";
    json_t *connections, *theirs;
    const struct rj_route_broker *broker = reader->route->brokers;
    /* A broker that does not say leaves the question to the consumer's start. */
    if (!broker || rj_find_connections(admin, rj_reading_address(broker), reader->group,
                                       &connections) != RJ_OK)
        return RJ_OK;
    const char *name;
    json_object_foreach (json_object_get(connections, "subscriptionTable"), name, theirs) {
        const char *expression =
            *rj_text_in(theirs, "subString") ? rj_text_in(theirs, "subString") : "*";
        if (strcmp(name, topic) == 0 ? !same_but_for_blanks(expression, filter)
                                     : !rj_has_prefix(name, RJ_RETRY_TOPIC))
            return rj_fail(
                admin,
                "group %s has members online that take \"%.80s\" of topic %s; with another "
                "subscription in it, messages would be skipped, so use another group, or none",
                reader->group, expression, name);
    }
    return RJ_OK;
}

/* Brokers start a new group at the beginning of a young queue, whatever its consumers ask for. */
static rj_status place_group(struct rj_admin *admin, struct reader *reader)
{
    json_t *rows = rj_keep_json(admin, json_array()), *row;
    RJ_BROKERS_EACH(broker, reader->route)
    {
        if (rj_add_progress(admin, broker, reader->group, NULL, rows) != RJ_OK)
            return RJ_OK;
    }
    size_t i;
    json_array_foreach (rows, i, row) {
        if (strcmp(rj_text_in(row, "topic"), reader->route->topic) == 0) {
            rj_note(admin,
                    "group %s goes on from its offsets, whatever --from says; \"ramjet group "
                    "reset\" moves them",
                    reader->group);
            return RJ_OK;
        }
    }
    return rj_stretches_between(admin, reader->route, RJ_TIME_FIRST,
                                reader->from_ms - (reader->from_ms != RJ_TIME_LAST),
                                &reader->passed, &reader->passed_count);
}

static rj_status skip_passed(struct rj_admin *admin, const struct reader *reader,
                             rj_consumer *consumer)
{
    for (size_t i = 0; i < reader->passed_count; i++) {
        const struct rj_stretch *stretch = &reader->passed[i];
        rj_message_queue queue = {stretch->topic, stretch->broker->name, stretch->queue_id};
        rj_status rc = rj_consumer_seek(consumer, &queue, stretch->end, admin->err);
        /* The queue is another member's, or the offset has expired meanwhile. */
        RJ_TRY(rc == RJ_ENOTFOUND || rc == RJ_EINVAL ? RJ_OK : rc);
    }
    return reader->group ? rj_consumer_commit(consumer, NULL, admin->err) : RJ_OK;
}

static rj_status configure(struct rj_admin *admin, const struct reader *reader)
{
    const char *const *settings =
        RJ_FIELDS("consumerGroup", reader->group ? reader->group : "", "autoCommit", "false",
                  "consumeFromWhere",
                  reader->from_ms == RJ_TIME_FIRST  ? "CONSUME_FROM_FIRST_OFFSET"
                  : reader->from_ms == RJ_TIME_LAST ? "CONSUME_FROM_LAST_OFFSET"
                                                    : "CONSUME_FROM_TIMESTAMP",
                  "consumeTimestamp",
                  reader->from_ms == RJ_TIME_LAST
                      ? ""
                      : rj_keep_text(admin, "@%s", rj_int_text(reader->from_ms).text));
    for (; *settings; settings += 2)
        RJ_TRY(rj_client_conf_set(admin->conf, settings[0], settings[1], admin->err));
    return RJ_OK;
}

static rj_status print_polled(struct rj_admin *admin, struct reader *reader, rj_consumer *consumer,
                              size_t *count)
{
    const rj_received *messages[POLL_MAX];
    *count = 0;
    if (rj_consumer_poll(consumer, POLL_MS, messages, (size_t)RJ_MIN(reader->left, POLL_MAX), count,
                         admin->err) != RJ_OK)
        rj_warn(admin, "%s; trying again", admin->err->text);
    for (size_t i = 0, mark = rj_mark(admin); i < *count; i++, rj_forget(admin, mark)) {
        print(admin, reader, messages[i]);
        rj_received_release(messages[i]);
    }
    RJ_TRY(flush_output(admin));
    if (reader->group && *count > 0 && rj_consumer_commit(consumer, NULL, admin->err) != RJ_OK)
        rj_warn(admin, "some messages may come again: %s", admin->err->text);
    return RJ_OK;
}

static rj_status follow(struct rj_admin *admin, struct reader *reader, rj_consumer *consumer)
{
    const char *topic = reader->route->topic;
    RJ_TRY(reader->sql ? rj_consumer_subscribe_sql(consumer, topic, reader->sql, admin->err)
                       : rj_consumer_subscribe(consumer, topic, reader->tags, admin->err));
    RJ_TRY(rj_consumer_start_polling(consumer, admin->err));
    RJ_TRY(skip_passed(admin, reader, consumer));
    rj_catch_interrupts();
    bool owes_hint = reader->escapes && isatty(STDERR_FILENO) && !rj_flag(admin, &idle_flag);
    size_t mark = rj_mark(admin), count;
    for (int64_t heard_ms = rj_monotonic_ms(); reader->left > 0 && !rj_interruption();
         rj_forget(admin, mark)) {
        RJ_TRY(print_polled(admin, reader, consumer, &count));
        if (count > 0)
            heard_ms = rj_monotonic_ms();
        else if (rj_monotonic_ms() - heard_ms >= reader->idle_ms)
            break;
        if (owes_hint && rj_monotonic_ms() - heard_ms >= HINT_AFTER_MS) {
            fputs("Waiting for new messages. Ctrl-C ends.\n", stderr);
            owes_hint = false;
        }
    }
    if (rj_interruption() == SIGINT && reader->escapes)
        putchar('\n'); /* After the terminal's ^C. */
    return RJ_OK;
}

static rj_status consume(struct rj_admin *admin)
{
    struct reader reader = {.group = rj_flag(admin, &group_flag),
                            .sql = rj_flag(admin, &sql_flag),
                            .from_ms = RJ_TIME_FIRST,
                            .until_ms = RJ_TIME_LAST,
                            .idle_ms = INT64_MAX,
                            .left = INT64_MAX,
                            .escapes = isatty(STDOUT_FILENO)};
    RJ_TRY(read_flags(admin, &reader));
    RJ_TRY(rj_find_topic(admin, admin->call->operands[0], &reader.route));
    if (reader.route->read_queue_count == 0)
        return rj_fail(admin, "topic %s has no queue that may be read", reader.route->topic);
    RJ_TRY(reader.group ? check_group(admin, &reader) : read_stored(admin, &reader));
    if (rj_flag(admin, &until_flag) || reader.left == 0)
        return RJ_OK;
    if (reader.group && rj_flag(admin, &from_flag))
        RJ_TRY(place_group(admin, &reader));
    RJ_TRY(configure(admin, &reader));
    rj_consumer *consumer;
    RJ_TRY(rj_consumer_new(admin->conf, &consumer, admin->err));
    rj_status rc = follow(admin, &reader, consumer);
    rj_status closing = rj_consumer_close(consumer, rc == RJ_OK ? admin->err : NULL);
    return rc == RJ_OK ? closing : rc;
}

const struct rj_cli_command rj_cli_consume = {
    .name = "consume",
    .summary = "Print a topic's messages, and wait for more",
    .ask = consume,
    .flags = RJ_CLI_FLAGS(&group_flag, &from_flag, &until_flag, &count_flag, &idle_flag, &tag_flag,
                          &sql_flag),
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .description =
        "It prints one body a line: as it is, or with control bytes escaped on a\n"
        "terminal. JSON has a line for each message, in full.\n"
        "\n"
        "Without --group it takes nothing from anyone, and what is stored already comes\n"
        "in the order of time. With it, it shares the queues with the group's other\n"
        "members, and goes on where the group left off; --from places a new group.\n",
    .examples = "  ramjet consume orders\n"
                "  ramjet consume orders --from '10m ago' --until now --tag paid | wc -l\n"
                "  ramjet consume orders --from last --sql \"region = 'eu'\" --json\n"
                "  ramjet consume orders --group billing --count 100\n",
};
