#include "frontends/core/relay.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "frontends/core/letters.h"
#include "frontends/core/producers.h"
#include "frontends/core/topics.h"

#define PROPERTY_REQUESTER RJ_STR("REPLY_TO_CLIENT")
#define PROPERTY_PUSH_TIME RJ_STR("PUSH_REPLY_TIME")

struct relay {
    struct rj_letter letter; /* Its task also carries the relay back. */
    rj_client *responder;    /* Retained. */
    rj_ticket ticket;
    rj_list lane_link, client_link;
    int64_t deadline_ms;
    int32_t number;
    const char *failure;

    rj_buf properties;
    rj_str producer_group;
    struct rj_record message; /* The bytes of its topic and body, and of the group, follow. */
};

static void relay_free(struct relay *relay)
{
    rj_buf_free(&relay->properties);
    free(relay);
}

/* On the responder's loop. */
static void come_back(rj_task *task)
{
    struct relay *relay = RJ_CONTAINER(task, struct relay, letter.task);
    rj_client *responder = relay->responder;
    if (!responder->closed)
        responder->lane->handler->on_relayed(responder, relay->ticket, relay->message.queue_id,
                                             relay->failure);
    relay_free(relay);
    rj_client_release(responder);
}

static void settle(struct relay *relay, const char *failure)
{
    rj_client *requester = relay->letter.to;
    rj_core *core = requester->lane->core;
    rj_list_remove(&relay->lane_link);
    rj_list_remove(&relay->client_link);
    pthread_mutex_lock(&core->groups_lock);
    requester->relay_bytes -= relay->letter.bytes;
    core->relay_bytes -= relay->letter.bytes;
    pthread_mutex_unlock(&core->groups_lock);
    relay->failure = failure;
    relay->letter.task.run = come_back;
    rj_mailbox_post(relay->responder->lane->mailbox, &relay->letter.task);
}

void rj_relays_resume(rj_client *client)
{
    const struct rj_lane_handler *handler = client->lane->handler;
    RJ_LIST_EACH (struct relay, relay, &client->stalled_relays, client_link) {
        if (handler->is_congested(client))
            break;
        relay->number = handler->on_reply(client, relay->producer_group, &relay->message);
        rj_list_move(&client->pushed_relays, &relay->client_link);
    }
}

static const char gone[] = "the requester has disconnected";
static const char stopping[] = "the broker is stopping";

static void arrive(struct rj_letter *letter)
{
    struct relay *relay = RJ_CONTAINER(letter, struct relay, letter);
    rj_client *requester = letter->to;
    rj_lane *lane = requester->lane;
    if (requester->closed || lane->relays_ended) {
        settle(relay, requester->closed ? gone : stopping);
        return;
    }
    relay->deadline_ms = rj_monotonic_ms() + RJ_RELAY_TIMEOUT_MS;
    rj_list_append(&lane->relays, &relay->lane_link);
    rj_list_append(&requester->stalled_relays, &relay->client_link);
    rj_relays_resume(requester);
}

void rj_relay_acknowledge(rj_client *requester, int32_t number, bool taken)
{
    RJ_LIST_EACH (struct relay, relay, &requester->pushed_relays, client_link) {
        if (relay->number == number) {
            settle(relay, taken ? NULL : "the requester has refused the reply");
            return;
        }
    }
}

void rj_relays_expire(rj_lane *lane, int64_t now_ms)
{
    RJ_LIST_EACH (struct relay, relay, &lane->relays, lane_link) {
        if (relay->deadline_ms > now_ms)
            break;
        settle(relay, "the requester did not acknowledge the reply in time");
    }
}

void rj_relays_cancel(rj_client *client)
{
    rj_list_take_all(&client->pushed_relays, &client->stalled_relays);
    RJ_LIST_EACH (struct relay, relay, &client->pushed_relays, client_link)
        settle(relay, gone);
}

void rj_relays_end(rj_lane *lane)
{
    lane->relays_ended = true;
    RJ_LIST_EACH (struct relay, relay, &lane->relays, lane_link)
        settle(relay, stopping);
}

/* A reply need not be stored, but is held to the rules of a send all the same. */
static rj_refusal check_reply(rj_core *core, const struct rj_record *message, rj_error *err)
{
    int64_t max_bytes = core->setup.store_conf->body_max_bytes;
    if (message->body.size > (size_t)max_bytes)
        return rj_refuse(err, RJ_REFUSED_MESSAGE,
                         "%zu bytes are over maxMessageSize, which is %" PRId64, message->body.size,
                         max_bytes);
    if (message->properties.size > RJ_PROPERTIES_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_MESSAGE, "the properties are over the limit of %d bytes",
                         RJ_PROPERTIES_MAX_BYTES);
    struct rj_topic *topic;
    RJ_REQUIRE(rj_topics_find(core, message->topic, &topic, err));
    rj_refusal refusal = rj_topics_permit(core, topic, RJ_PERM_WRITE, err);
    rj_topic_release(topic);
    return refusal;
}

static rj_str keep(char **at, rj_str str)
{
    rj_str kept = {*at, str.size};
    *at = rj_put_str(*at, str);
    return kept;
}

static void add_push_time(rj_buf *out, rj_str properties, int64_t now_ms)
{
    for (rj_str name, value; rj_properties_next(&properties, &name, &value);)
        rj_properties_add(out, name, value);
    char digits[RJ_INT_TEXT_MAX];
    rj_str time = {digits, (size_t)(rj_put_int(digits, now_ms) - digits)};
    rj_properties_add(out, PROPERTY_PUSH_TIME, time);
}

/* NULL when memory runs out. */
static struct relay *relay_new(rj_client *responder, rj_str group, const struct rj_record *message)
{
    size_t bytes = sizeof(struct relay) + group.size + message->topic.size + message->body.size;
    struct relay *relay = malloc(bytes);
    if (!relay)
        return NULL;
    *relay = (struct relay){.letter.arrive = arrive, .responder = responder, .message = *message};
    rj_list_init(&relay->lane_link);
    rj_list_init(&relay->client_link);
    char *at = (char *)(relay + 1);
    relay->producer_group = keep(&at, group);
    struct rj_record *kept = &relay->message;
    kept->topic = keep(&at, message->topic);
    kept->body = keep(&at, message->body);
    kept->queue_id = RJ_MAX(message->queue_id, 0);
    kept->born_host = rj_host_str(&responder->host);
    kept->store_host = rj_host_str(&responder->lane->core->setup.store_host);
    kept->store_ms = rj_wall_ms();
    add_push_time(&relay->properties, message->properties, kept->store_ms);
    kept->properties = rj_buf_str(&relay->properties);
    relay->letter.bytes = RJ_MAX(bytes + relay->properties.capacity, (size_t)RJ_RELAY_MIN_BYTES);
    if (!relay->properties.failed)
        return relay;
    relay_free(relay);
    return NULL;
}

/* Under the groups lock. */
static rj_refusal post(rj_core *core, struct relay *relay, rj_str client_id, rj_error *err)
{
    rj_client *requester = rj_producers_find(core, client_id);
    if (!requester)
        return rj_refuse(err, RJ_REFUSED_FAULT, "requester %.*s is not online", RJ_SHOW(client_id));
    if (requester->relay_bytes >= RJ_RELAYS_PER_CLIENT_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_FAULT,
                         "the replies that wait for %.*s have reached the limit of %d bytes",
                         RJ_SHOW(client_id), RJ_RELAYS_PER_CLIENT_MAX_BYTES);
    if (core->relay_bytes >= RJ_RELAYS_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_FAULT,
                         "the replies that wait on this broker have reached the limit of %d bytes",
                         RJ_RELAYS_MAX_BYTES);
    requester->relay_bytes += relay->letter.bytes;
    core->relay_bytes += relay->letter.bytes;
    rj_letter_post(&relay->letter, requester);
    return RJ_ACCEPTED;
}

rj_refusal rj_relay_reply(rj_client *responder, rj_str producer_group,
                          const struct rj_record *message, rj_ticket ticket, rj_error *err)
{
    rj_core *core = responder->lane->core;
    RJ_REQUIRE(check_reply(core, message, err));
    rj_str client_id = rj_properties_find(message->properties, PROPERTY_REQUESTER);
    if (!client_id.data)
        return rj_refuse(err, RJ_REFUSED_FAULT, "a reply needs the property REPLY_TO_CLIENT");
    struct relay *relay = relay_new(responder, producer_group, message);
    if (!relay)
        return rj_refuse_nomem(err);
    relay->ticket = ticket;
    pthread_mutex_lock(&core->groups_lock);
    rj_refusal refusal = post(core, relay, client_id, err);
    pthread_mutex_unlock(&core->groups_lock);
    if (refusal)
        relay_free(relay);
    else
        rj_client_retain(responder);
    return refusal;
}
