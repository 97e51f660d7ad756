#include "frontends/core/producers.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "frontends/core/letters.h"
#include "frontends/core/members.h"
#include "storage/offsets.h"

/* The producers that share a group, in the order of their turns; or that share a client id, in the
 * order in which they were heard. It lives for as long as it has any. */
struct rj_roster {
    rj_str name; /* Its bytes follow. */
    rj_list producers;
    UT_hash_handle hh;
};

struct producer {
    rj_client *client;
    struct rj_roster *group, *id;
    rj_list group_link, id_link, client_link;
    int language, version;
    int64_t heard_ms;
    struct rj_caller caller; /* Of its last heartbeat. */
};

static struct rj_roster *roster_find(struct rj_roster *table, rj_str name)
{
    struct rj_roster *roster = NULL;
    if (name.size > 0)
        RJ_HASH_FIND(table, name, roster);
    return roster;
}

/* NULL when memory runs out. */
static struct rj_roster *roster_enter(struct rj_roster **table, rj_str name, rj_list *link)
{
    struct rj_roster *roster = roster_find(*table, name);
    if (!roster) {
        if (!(roster = calloc(1, sizeof *roster + name.size)))
            return NULL;
        rj_put_str((char *)(roster + 1), name);
        roster->name = (rj_str){(char *)(roster + 1), name.size};
        rj_list_init(&roster->producers);
        if (!RJ_HASH_ADD(*table, roster->name, roster)) {
            free(roster);
            return NULL;
        }
    }
    rj_list_append(&roster->producers, link);
    return roster;
}

static void roster_leave(struct rj_roster **table, struct rj_roster *roster, rj_list *link)
{
    if (!roster)
        return;
    rj_list_remove(link);
    if (!rj_list_empty(&roster->producers))
        return;
    RJ_ASSERT(*table);
    HASH_DEL(*table, roster);
    free(roster);
}

static void remove_producer(struct producer *producer)
{
    rj_core *core = producer->client->lane->core;
    roster_leave(&core->producer_groups, producer->group, &producer->group_link);
    roster_leave(&core->producer_ids, producer->id, &producer->id_link);
    rj_list_remove(&producer->client_link);
    producer->client->producer_count--;
    core->producer_count--;
    rj_caller_release(&producer->caller);
    free(producer);
}

static rj_refusal add_producer(rj_client *client, const struct rj_producer_info *info,
                               struct producer **out, rj_error *err)
{
    rj_core *core = client->lane->core;
    if (client->producer_count >= RJ_PRODUCERS_PER_CLIENT_MAX)
        return rj_refuse(err, RJ_REFUSED_INVALID,
                         "this connection has its limit of %d producer groups",
                         RJ_PRODUCERS_PER_CLIENT_MAX);
    if (core->producer_count >= RJ_PRODUCERS_MAX)
        return rj_refuse(err, RJ_REFUSED_FAULT, "this broker has its limit of %d producers",
                         RJ_PRODUCERS_MAX);
    struct producer *producer = calloc(1, sizeof *producer);
    if (!producer)
        return rj_refuse_nomem(err);
    producer->client = client;
    rj_list_append(&client->producers, &producer->client_link);
    client->producer_count++;
    core->producer_count++;
    producer->group = roster_enter(&core->producer_groups, info->group, &producer->group_link);
    producer->id = roster_enter(&core->producer_ids, info->client_id, &producer->id_link);
    if (!producer->group || !producer->id) {
        remove_producer(producer);
        return rj_refuse_nomem(err);
    }
    *out = producer;
    return RJ_ACCEPTED;
}

static struct producer *producer_of(const rj_client *client, rj_str group_name)
{
    const struct rj_roster *group = roster_find(client->lane->core->producer_groups, group_name);
    if (!group)
        return NULL;
    RJ_LIST_EACH (struct producer, producer, &client->producers, client_link) {
        if (producer->group == group)
            return producer;
    }
    return NULL;
}

static rj_refusal refresh(rj_client *client, const struct rj_producer_info *info,
                          const struct rj_caller *caller, rj_error *err)
{
    struct producer *producer = producer_of(client, info->group);
    if (producer && !rj_str_equal(producer->id->name, info->client_id)) {
        remove_producer(producer);
        producer = NULL;
    }
    if (!producer)
        RJ_REQUIRE(add_producer(client, info, &producer, err));
    rj_caller_release(&producer->caller);
    producer->caller = rj_caller_copy(caller);
    producer->language = info->language;
    producer->version = info->version;
    producer->heard_ms = rj_monotonic_ms();
    rj_list_move(&producer->id->producers, &producer->id_link);
    /* Heartbeats list their groups in a steady order, so the next one is now found first. */
    rj_list_move(&client->producers, &producer->client_link);
    return RJ_ACCEPTED;
}

rj_refusal rj_producers_join(rj_client *client, const struct rj_producer_info *info,
                             const struct rj_caller *caller, rj_error *err)
{
    rj_core *core = client->lane->core;
    if (info->client_id.size == 0 || info->client_id.size > RJ_CLIENT_ID_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_INVALID, "a client id must have 1 to %d bytes",
                         RJ_CLIENT_ID_MAX_BYTES);
    if (info->group.size == 0 || info->group.size > RJ_GROUP_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_INVALID, "a producer group must have 1 to %d bytes",
                         RJ_GROUP_MAX_BYTES);
    pthread_mutex_lock(&core->groups_lock);
    rj_refusal refusal = client->closed ? RJ_ACCEPTED : refresh(client, info, caller, err);
    pthread_mutex_unlock(&core->groups_lock);
    return refusal;
}

void rj_producers_leave(rj_client *client, rj_str group)
{
    rj_core *core = client->lane->core;
    pthread_mutex_lock(&core->groups_lock);
    struct producer *producer = producer_of(client, group);
    if (producer)
        remove_producer(producer);
    pthread_mutex_unlock(&core->groups_lock);
}

void rj_producers_expire(rj_client *client, int64_t now_ms)
{
    rj_core *core = client->lane->core;
    pthread_mutex_lock(&core->groups_lock);
    RJ_LIST_EACH (struct producer, producer, &client->producers, client_link) {
        if (now_ms - producer->heard_ms > RJ_MEMBER_TIMEOUT_MS)
            remove_producer(producer);
    }
    pthread_mutex_unlock(&core->groups_lock);
}

struct check {
    struct rj_letter letter;
    rj_str group, topic, record; /* Their bytes follow. */
};

static bool has_room(const rj_client *client, size_t promised_bytes)
{
    return !client->closed && !client->was_congested &&
           client->letter_bytes + promised_bytes < RJ_CHECKS_PER_CLIENT_MAX_BYTES;
}

enum rj_readiness rj_producers_readiness(rj_core *core, rj_str group, rj_str topic,
                                         size_t promised_bytes)
{
    pthread_mutex_lock(&core->groups_lock);
    const struct rj_roster *roster = group.data ? roster_find(core->producer_groups, group) : NULL;
    enum rj_readiness readiness = RJ_PRODUCERS_ABSENT;
    bool has_budget = core->letter_bytes + promised_bytes < RJ_CHECKS_MAX_BYTES;
    if (roster) {
        RJ_LIST_EACH (struct producer, producer, &roster->producers, group_link) {
            if (readiness != RJ_PRODUCERS_READY &&
                !rj_access_publish(&producer->caller, topic, NULL))
                readiness = has_budget && has_room(producer->client, promised_bytes)
                                ? RJ_PRODUCERS_READY
                                : RJ_PRODUCERS_BUSY;
        }
    }
    pthread_mutex_unlock(&core->groups_lock);
    return readiness;
}

/* Takes the check, whether or not it can be sent. */
static void post_check(rj_core *core, struct check *check)
{
    struct producer *chosen = NULL;
    pthread_mutex_lock(&core->groups_lock);
    struct rj_roster *group = roster_find(core->producer_groups, check->group);
    if (group) {
        RJ_LIST_EACH (struct producer, producer, &group->producers, group_link) {
            if (rj_access_publish(&producer->caller, check->topic, NULL))
                continue;
            if (!producer->client->closed)
                chosen = producer;
            if (has_room(producer->client, 0))
                break;
        }
    }
    if (chosen) {
        rj_list_move(&group->producers, &chosen->group_link);
        rj_letter_post(&check->letter, chosen->client);
    } else {
        free(check);
    }
    pthread_mutex_unlock(&core->groups_lock);
}

static void check_arrives(struct rj_letter *letter)
{
    struct check *check = RJ_CONTAINER(letter, struct check, letter);
    rj_client *client = letter->to;
    if (client->closed) {
        post_check(client->lane->core, check);
        return;
    }
    client->lane->handler->on_check(client, check->record);
    free(check);
}

void rj_producers_check(rj_core *core, rj_str group, rj_str topic, rj_str record)
{
    size_t bytes = sizeof(struct check) + group.size + topic.size + record.size;
    struct check *check = malloc(bytes);
    if (!check)
        return;
    char *text = (char *)(check + 1);
    *check = (struct check){.letter = {.bytes = bytes, .arrive = check_arrives}};
    check->group = rj_keep_str(&text, group);
    check->topic = rj_keep_str(&text, topic);
    check->record = rj_keep_str(&text, record);
    post_check(core, check);
}

rj_client *rj_producers_find(const rj_core *core, rj_str client_id)
{
    const struct rj_roster *id = roster_find(core->producer_ids, client_id);
    rj_client *client =
        id ? RJ_CONTAINER(id->producers.prev, struct producer, id_link)->client : NULL;
    return client && !client->closed ? client : NULL;
}

static void visit_group(const struct rj_roster *group, rj_producer_visitor *visit, void *context)
{
    int64_t now_ms = rj_monotonic_ms();
    RJ_LIST_EACH (struct producer, producer, &group->producers, group_link) {
        struct rj_producer_info info = {group->name, producer->id->name, producer->language,
                                        producer->version};
        visit(context, producer->client, &info, now_ms - producer->heard_ms);
    }
}

bool rj_producers_each(rj_core *core, rj_str name, rj_producer_visitor *visit, void *context)
{
    pthread_mutex_lock(&core->groups_lock);
    const struct rj_roster *first =
        name.data ? roster_find(core->producer_groups, name) : core->producer_groups;
    for (const struct rj_roster *group = first; group; group = name.data ? NULL : group->hh.next)
        visit_group(group, visit, context);
    pthread_mutex_unlock(&core->groups_lock);
    return first != NULL;
}
