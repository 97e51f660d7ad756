#include "frontends/core/queue_locks.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "frontends/core/members.h"
#include "storage/offsets.h"

struct rj_queue_lock {
    rj_str key, owner; /* Their bytes follow. */
    int64_t renewed_ms;
    UT_hash_handle hh;
};

struct key {
    char bytes[4 + RJ_GROUP_MAX_BYTES + 1 + RJ_LONG_TOPIC_MAX_BYTES];
};

/* Absent for names that no queue can have. */
static rj_str key_of(struct rj_place place, struct key *key)
{
    if (rj_name_check("group", place.group, RJ_GROUP_MAX_BYTES, NULL) != RJ_OK ||
        rj_name_check("topic", place.topic, RJ_LONG_TOPIC_MAX_BYTES, NULL) != RJ_OK)
        return RJ_NO_STR;
    char *end = rj_put_str(rj_put_32(key->bytes, place.queue_id), place.group);
    end = rj_put_str(rj_put_str(end, RJ_STR("@")), place.topic);
    return (rj_str){key->bytes, (size_t)(end - key->bytes)};
}

static void remove_lock(rj_core *core, struct rj_queue_lock *lock)
{
    RJ_ASSERT(core->queue_locks);
    HASH_DEL(core->queue_locks, lock);
    core->queue_lock_bytes -= sizeof *lock + lock->key.size + lock->owner.size;
    free(lock);
}

static bool has_lapsed(const struct rj_queue_lock *lock, int64_t now_ms)
{
    return now_ms - lock->renewed_ms > RJ_QUEUE_LEASE_MS;
}

static void sweep(rj_core *core, int64_t now_ms)
{
    if (now_ms - core->queue_locks_swept_ms < RJ_QUEUE_LEASE_MS)
        return;
    core->queue_locks_swept_ms = now_ms;
    RJ_HASH_EACH (struct rj_queue_lock, lock, core->queue_locks) {
        if (has_lapsed(lock, now_ms))
            remove_lock(core, lock);
    }
}

static struct rj_queue_lock *add_lock(rj_core *core, rj_str key, rj_str owner)
{
    size_t size = sizeof(struct rj_queue_lock) + key.size + owner.size;
    if (core->queue_lock_bytes + size > RJ_QUEUE_LOCKS_MAX_BYTES) {
        rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_WARN,
                       "refusing new queue locks: they have reached the limit of %d bytes",
                       RJ_QUEUE_LOCKS_MAX_BYTES);
        return NULL;
    }
    struct rj_queue_lock *lock = calloc(1, size);
    if (!lock)
        return NULL;
    char *bytes = (char *)(lock + 1);
    rj_put_str(rj_put_str(bytes, key), owner);
    lock->key = (rj_str){bytes, key.size};
    lock->owner = (rj_str){bytes + key.size, owner.size};
    if (!RJ_HASH_ADD(core->queue_locks, lock->key, lock)) {
        free(lock);
        return NULL;
    }
    core->queue_lock_bytes += size;
    return lock;
}

bool rj_queue_lock(rj_core *core, struct rj_place place, rj_str client_id, int64_t now_ms)
{
    struct key bytes;
    rj_str key = key_of(place, &bytes);
    if (!key.data || client_id.size == 0 || client_id.size > RJ_CLIENT_ID_MAX_BYTES)
        return false;
    struct rj_queue_lock *lock;
    pthread_mutex_lock(&core->groups_lock);
    sweep(core, now_ms);
    RJ_HASH_FIND(core->queue_locks, key, lock);
    if (lock && has_lapsed(lock, now_ms)) {
        remove_lock(core, lock);
        lock = NULL;
    }
    if (!lock)
        lock = add_lock(core, key, client_id);
    bool granted = lock && rj_str_equal(lock->owner, client_id);
    if (granted)
        lock->renewed_ms = now_ms;
    pthread_mutex_unlock(&core->groups_lock);
    return granted;
}

void rj_queue_unlock(rj_core *core, struct rj_place place, rj_str client_id)
{
    struct key bytes;
    rj_str key = key_of(place, &bytes);
    struct rj_queue_lock *lock = NULL;
    pthread_mutex_lock(&core->groups_lock);
    if (key.data)
        RJ_HASH_FIND(core->queue_locks, key, lock);
    if (lock && rj_str_equal(lock->owner, client_id))
        remove_lock(core, lock);
    pthread_mutex_unlock(&core->groups_lock);
}

void rj_queue_locks_free(rj_core *core)
{
    while (core->queue_locks)
        remove_lock(core, core->queue_locks);
}
