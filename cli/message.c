/* `ramjet message get` and `ramjet message find`. */
#include <unistd.h>

#include "cli/commands.h"
#include "cli/key_search.h"
#include "cli/message_output.h"
#include "cli/topics.h"
#include "remoting/address.h"

static const struct rj_cli_flag topic_flag = {"topic", 't', "TOPIC", "Look only in this topic"};
static const struct rj_cli_flag queue_flag = {"queue", 'q', "N",
                                              "With --topic and --offset, in place of ID"};
static const struct rj_cli_flag offset_flag = {"offset", 'o', "N", "The offset in that queue"};
static const struct rj_cli_flag body_flag = {"body", 0, NULL, "Print the body alone, as it is"};
static const struct rj_cli_flag key_flag = {"key", 'k', "KEY", "Only messages with this key"};
static const struct rj_cli_flag from_flag = {"from", 'f', "TIME",
                                             "Only those stored at or after it"};
static const struct rj_cli_flag until_flag = {"until", 'u', "TIME",
                                              "Only those stored at or before it"};

static rj_status show(struct rj_admin *admin, void *found, const rj_received *message)
{
    *(bool *)found = true;
    if (!rj_flag(admin, &body_flag))
        rj_print_message(admin, message);
    else if (isatty(STDOUT_FILENO) || message->fault)
        rj_print_body(admin, message, true);
    else
        fwrite(message->body.data, 1, message->body.size, stdout);
    return RJ_EAGAIN;
}

/* Whether an offset id begins with this address. */
static bool begins_with_address(const char *id, const char *text)
{
    rj_str name;
    int port;
    struct rj_address address;
    if (rj_address_split(rj_str_of(text), &name, &port, NULL) != RJ_OK ||
        rj_address_resolve(name, port, &address, NULL) != RJ_OK)
        return false;
    struct rj_host host = rj_address_host(&address);
    char hex[RJ_OFFSET_ID_MAX_BYTES];
    size_t size = (size_t)(rj_put_offset_id(hex, rj_host_str(&host), 0) - hex);
    return strlen(id) == size && strncasecmp(id, hex, 2 * (size_t)host.size) == 0;
}

/* Both kinds of id are hex of one length. An offset id is one that begins with a broker's address;
 * no other address in an id is dialled. */
static rj_status get_by_offset_id(struct rj_admin *admin, const char *id, bool *found)
{
    if (id[strspn(id, "0123456789ABCDEFabcdef")] != '\0')
        return RJ_OK;
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    RJ_BROKERS_EACH(broker, brokers)
    {
        for (size_t i = 0; i < broker->node_count; i++) {
            if (!begins_with_address(id, broker->nodes[i].address))
                continue;
            struct rj_command *reply;
            rj_status rc = rj_ask_by_offset_id(admin, broker, rj_str_of(id), &reply);
            if (rc != RJ_OK)
                return admin->reply_code == RJ_REPLY_SYSTEM_ERROR ? RJ_OK : rc;
            return rj_visit_records(admin, broker, reply->body, show, found);
        }
    }
    return RJ_OK;
}

/* Retries and dead letters keep the id, so the topics that users made come first. */
static rj_status get_from_any_topic(struct rj_admin *admin, const struct rj_key_search *search,
                                    bool *found)
{
    json_t *own, *all, *name;
    RJ_TRY(rj_find_topic_names(admin, false, &own));
    RJ_TRY(rj_find_topic_names(admin, true, &all));
    json_t *names = rj_keep_json(admin, rj_keys_of(own));
    json_t *others = rj_keep_json(admin, rj_keys_of(all));
    size_t i;
    json_array_foreach (others, i, name) {
        if (json_string_value(name)[0] == '%')
            json_array_append(names, name);
    }
    for (size_t at = 0, mark = rj_mark(admin); at < json_array_size(names) && !*found; at++) {
        const struct rj_route *route;
        RJ_TRY(rj_look_for_topic(admin, json_string_value(json_array_get(names, at)), &route));
        if (route)
            RJ_TRY(rj_search_key(admin, route, search, show, found));
        rj_forget(admin, mark);
    }
    return RJ_OK;
}

static rj_status get_by_id(struct rj_admin *admin, const char *id, bool *found)
{
    if (!*id)
        return rj_misuse(admin, "the id is empty");
    RJ_TRY(get_by_offset_id(admin, id, found));
    if (*found)
        return RJ_OK;
    struct rj_key_search search = {.key = id, .by_id = true, .until_ms = RJ_TIME_LAST};
    if (!rj_flag(admin, &topic_flag))
        return get_from_any_topic(admin, &search, found);
    const struct rj_route *route;
    RJ_TRY(rj_find_topic(admin, rj_flag(admin, &topic_flag), &route));
    return rj_search_key(admin, route, &search, show, found);
}

static rj_status get_by_place(struct rj_admin *admin, bool *found)
{
    int64_t queue_id = -1, offset = -1;
    RJ_TRY(rj_flag_number(admin, &queue_flag, 0, INT32_MAX, &queue_id));
    RJ_TRY(rj_flag_number(admin, &offset_flag, 0, INT64_MAX - 1, &offset));
    if (admin->call->operand_count > 0 || !rj_flag(admin, &topic_flag) || queue_id < 0 ||
        offset < 0)
        return rj_misuse(admin, "it takes an ID, or else --topic, --queue and --offset");
    const struct rj_route *route;
    RJ_TRY(rj_find_topic(admin, rj_flag(admin, &topic_flag), &route));
    RJ_TRY(rj_choose_brokers(admin, route, &route));
    if (route->broker_count > 1)
        return rj_misuse(admin, "topic %s is on several brokers, so --queue needs --broker",
                         route->topic);
    struct rj_stretch stretch = {.broker = route->brokers,
                                 .topic = route->topic,
                                 .queue_id = (int32_t)queue_id,
                                 .next = offset,
                                 .end = offset + 1};
    return rj_read_stretches(admin, &stretch, 1, show, found);
}

static rj_status get(struct rj_admin *admin)
{
    bool found = false;
    RJ_TRY(rj_flags_exclude(admin, &body_flag, &rj_cli_json_flag));
    if (admin->call->operand_count == 0 || rj_flag(admin, &queue_flag) ||
        rj_flag(admin, &offset_flag))
        RJ_TRY(get_by_place(admin, &found));
    else
        RJ_TRY(get_by_id(admin, admin->call->operands[0], &found));
    if (!found)
        rj_warn(admin,
                "there is no such message; it may have expired, or still be waiting for its time");
    return RJ_OK;
}

static rj_status find(struct rj_admin *admin)
{
    struct rj_key_search search = {.key = rj_flag(admin, &key_flag), .until_ms = RJ_TIME_LAST};
    struct rj_listing listing;
    RJ_TRY(rj_flag_time(admin, &from_flag, -1, &search.from_ms));
    RJ_TRY(rj_flag_time(admin, &until_flag, -1, &search.until_ms));
    RJ_TRY(rj_listing_begin(admin, &listing));
    if (search.from_ms > search.until_ms)
        return rj_misuse(admin, "--from is later than --until");
    if (search.key && (!*search.key || strchr(search.key, ' ')))
        return rj_misuse(admin, "--key must be one word");
    const struct rj_route *route;
    RJ_TRY(rj_find_topic(admin, admin->call->operands[0], &route));
    if (search.key) {
        search.wanted = listing.count_max;
        RJ_TRY(rj_search_key(admin, route, &search, rj_listing_add, &listing));
    } else {
        struct rj_stretch *stretches;
        size_t count;
        RJ_TRY(rj_stretches_between(admin, route, search.from_ms, search.until_ms, &stretches,
                                    &count));
        RJ_TRY(rj_read_stretches(admin, stretches, count, rj_listing_add, &listing));
    }
    rj_listing_end(admin, &listing);
    if (listing.count == 0)
        rj_warn(admin, "no message matches");
    return RJ_OK;
}

const struct rj_cli_command rj_cli_message_get = {
    .name = "get",
    .summary = "Show one message in full",
    .ask = get,
    .flags = RJ_CLI_FLAGS(&topic_flag, &queue_flag, &offset_flag, &rj_cli_broker_flag, &body_flag),
    .operands = "[ID]",
    .operands_max = 1,
    .description = "ID is the id that the producer gave it, or the broker's offset id. The first\n"
                   "kind is looked for in every topic, unless you name one. Exits with 1 if there\n"
                   "is no such message.\n",
    .examples = "  ramjet message get 7F0000011A2B18B4AAC2876543210000\n"
                "  ramjet message get --topic orders --queue 3 --offset 1200 --body > order.bin\n",
};

const struct rj_cli_command rj_cli_message_find = {
    .name = "find",
    .summary = "List a topic's messages by key or by time",
    .ask = find,
    .flags = RJ_CLI_FLAGS(&key_flag, &from_flag, &until_flag, &rj_cli_listed_count_flag),
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .description = "By key the newest come first, and otherwise the oldest. JSON has a line for\n"
                   "each message, in full. Exits with 1 if none matches.\n",
    .examples = "  ramjet message find orders --key order-1042\n"
                "  ramjet message find orders --from 14:00 --until 14:05\n",
};
