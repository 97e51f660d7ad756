#include "frontends/core/relay.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "frontends/core/errands.h"
#include "frontends/core/producers.h"
#include "frontends/core/topics.h"

#define PROPERTY_REQUESTER RJ_STR("REPLY_TO_CLIENT")
#define PROPERTY_PUSH_TIME RJ_STR("PUSH_REPLY_TIME")

struct relay {
    struct rj_errand errand;
    rj_client *responder; /* Retained. */
    rj_ticket ticket;
    size_t bytes;
    rj_buf properties;
    rj_str producer_group;
    struct rj_record message; /* The bytes of its topic and body, and of the group, follow. */
};

static void relay_free(struct relay *relay)
{
    rj_buf_free(&relay->properties);
    free(relay);
}

static int32_t push(struct rj_errand *errand, rj_client *requester)
{
    const struct relay *relay = RJ_CONTAINER(errand, struct relay, errand);
    return requester->lane->handler->on_reply(requester, relay->producer_group, &relay->message);
}

static void come_home(struct rj_errand *errand)
{
    static const char *const failures[] = {
        [RJ_ERRAND_ANSWERED] = NULL,
        [RJ_ERRAND_DECLINED] = "the requester has refused the reply",
        [RJ_ERRAND_TIMED_OUT] = "the requester did not acknowledge the reply in time",
        [RJ_ERRAND_CLIENT_GONE] = "the requester has disconnected",
        [RJ_ERRAND_STOPPED] = "the broker is stopping",
    };
    struct relay *relay = RJ_CONTAINER(errand, struct relay, errand);
    rj_client *responder = relay->responder;
    if (!responder->closed)
        responder->lane->handler->on_relayed(responder, relay->ticket, relay->message.queue_id,
                                             failures[errand->end]);
    relay_free(relay);
    rj_client_release(responder);
}

static const struct rj_errand_kind relay_kind = {.push = push, .come_home = come_home};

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
    *relay = (struct relay){
        .errand = {.kind = &relay_kind, .home = responder->lane, .timeout_ms = RJ_RELAY_TIMEOUT_MS},
        .responder = responder,
        .message = *message};
    char *at = (char *)(relay + 1);
    relay->producer_group = rj_keep_str(&at, group);
    struct rj_record *kept = &relay->message;
    kept->topic = rj_keep_str(&at, message->topic);
    kept->body = rj_keep_str(&at, message->body);
    kept->queue_id = RJ_MAX(message->queue_id, 0);
    kept->born_host = rj_host_str(&responder->host);
    kept->store_host = rj_host_str(&responder->lane->core->setup.store_host);
    kept->store_ms = rj_wall_ms();
    add_push_time(&relay->properties, message->properties, kept->store_ms);
    kept->properties = rj_buf_str(&relay->properties);
    relay->bytes = bytes + relay->properties.capacity;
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
    return rj_errand_post(&relay->errand, relay->bytes, requester, err);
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
