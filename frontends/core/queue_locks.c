#include "frontends/core/queue_locks.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "frontends/core/members.h"
#include "frontends/core/role.h"
#include "storage/leases.h"
#include "storage/offsets.h"

/* A lock is saved as good for this many leases, so that most renewals need no write. */
enum { LEASES_SAVED = 2, KEY_SIZE_BYTES = 2 };

struct lock {
    uint64_t id;
    rj_str note; /* As it is saved: the key's size, the key and the owner. Its bytes follow. */
    rj_str key, owner;
    int64_t until_ms, saved_until_ms;
    UT_hash_handle hh;
};

struct rj_queue_locks {
    rj_core *core;
    pthread_mutex_t saving; /* Held across I/O, so that changes are saved in order. */

    pthread_mutex_t mutex; /* For all that follows. */
    struct lock *table;
    size_t bytes;
    uint64_t last_id, last_saved_id;
    int64_t next_sweep_ms;
    rj_buf unsaved;
    rj_task saver;
    bool saver_posted;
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

static struct lock *find_lock(const struct rj_queue_locks *locks, rj_str key)
{
    struct lock *lock;
    RJ_HASH_FIND(locks->table, key, lock);
    return lock;
}

static void free_lock(struct rj_queue_locks *locks, struct lock *lock)
{
    RJ_ASSERT(locks->table);
    HASH_DEL(locks->table, lock);
    locks->bytes -= sizeof *lock + lock->note.size;
    free(lock);
}

static void end_lock(struct rj_queue_locks *locks, struct lock *lock)
{
    rj_leases_add_change(&locks->unsaved, &(struct rj_lease){.id = lock->id});
    free_lock(locks, lock);
}

static struct lock *add_lock(struct rj_queue_locks *locks, uint64_t id, rj_str key, rj_str owner)
{
    size_t note_size = KEY_SIZE_BYTES + key.size + owner.size;
    size_t size = sizeof(struct lock) + note_size;
    if (locks->bytes + size > RJ_QUEUE_LOCKS_MAX_BYTES) {
        rj_log_limited(&locks->core->setup.logger, &locks->core->complaints, RJ_LOG_WARN,
                       "refusing new queue locks: they have reached the limit of %d bytes",
                       RJ_QUEUE_LOCKS_MAX_BYTES);
        return NULL;
    }
    struct lock *lock = malloc(size);
    if (!lock)
        return NULL;
    char *note = (char *)(lock + 1), *key_at = rj_put_16(note, (uint16_t)key.size);
    rj_put_str(rj_put_str(key_at, key), owner);
    *lock = (struct lock){.id = id,
                          .note = {note, note_size},
                          .key = {key_at, key.size},
                          .owner = {key_at + key.size, owner.size}};
    if (!RJ_HASH_ADD(locks->table, lock->key, lock)) {
        free(lock);
        return NULL;
    }
    locks->bytes += size;
    return lock;
}

static void sweep(struct rj_queue_locks *locks, int64_t now_ms)
{
    if (now_ms < locks->next_sweep_ms)
        return;
    locks->next_sweep_ms = now_ms + locks->core->conf->lock_lease_ms;
    RJ_HASH_EACH (struct lock, lock, locks->table) {
        if (lock->until_ms < now_ms)
            end_lock(locks, lock);
    }
}

static void save_soon(struct rj_queue_locks *locks)
{
    if (!locks->saver_posted)
        rj_pool_post(locks->core->readers, &locks->saver);
    locks->saver_posted = true;
}

static void renew(struct rj_queue_locks *locks, struct lock *lock, int64_t now_ms)
{
    int64_t lease_ms = locks->core->conf->lock_lease_ms;
    lock->until_ms = now_ms + lease_ms;
    if (lock->until_ms <= lock->saved_until_ms)
        return;
    lock->saved_until_ms = now_ms + LEASES_SAVED * lease_ms;
    struct rj_lease lease = {lock->id, rj_wall_ms() + LEASES_SAVED * lease_ms, lock->note};
    rj_leases_add_change(&locks->unsaved, &lease);
}

bool rj_queue_lock(rj_core *core, struct rj_place place, rj_str client_id, bool *must_save)
{
    if (!rj_role_is_master(core))
        return false;
    int64_t now_ms = rj_monotonic_ms();
    struct rj_queue_locks *locks = core->queue_locks;
    struct key bytes;
    rj_str key = key_of(place, &bytes);
    if (!key.data || client_id.size == 0 || client_id.size > RJ_CLIENT_ID_MAX_BYTES)
        return false;
    pthread_mutex_lock(&locks->mutex);
    sweep(locks, now_ms);
    struct lock *lock = find_lock(locks, key);
    if (lock && lock->until_ms < now_ms) {
        end_lock(locks, lock);
        lock = NULL;
    }
    if (!lock)
        lock = add_lock(locks, ++locks->last_id, key, client_id);
    bool granted = lock && rj_str_equal(lock->owner, client_id);
    if (granted)
        renew(locks, lock, now_ms);
    if (granted && lock->id > locks->last_saved_id)
        *must_save = true;
    else if (locks->unsaved.size > 0 && !*must_save)
        save_soon(locks);
    pthread_mutex_unlock(&locks->mutex);
    return granted;
}

void rj_queue_locks_save(rj_core *core)
{
    struct rj_queue_locks *locks = core->queue_locks;
    pthread_mutex_lock(&locks->saving);
    pthread_mutex_lock(&locks->mutex);
    rj_buf changes = locks->unsaved;
    locks->unsaved = (rj_buf){0};
    uint64_t last_id = locks->last_id;
    pthread_mutex_unlock(&locks->mutex);
    rj_error why;
    if (rj_store_change_leases(core->store, &changes, &why) != RJ_OK)
        rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_WARN,
                       "queue locks are not saved: %s", why.text);
    pthread_mutex_lock(&locks->mutex);
    locks->last_saved_id = last_id;
    pthread_mutex_unlock(&locks->mutex);
    pthread_mutex_unlock(&locks->saving);
    rj_buf_free(&changes);
}

static void save_in_background(rj_task *task)
{
    struct rj_queue_locks *locks = RJ_CONTAINER(task, struct rj_queue_locks, saver);
    pthread_mutex_lock(&locks->mutex);
    locks->saver_posted = false;
    pthread_mutex_unlock(&locks->mutex);
    rj_queue_locks_save(locks->core);
}

void rj_queue_unlock(rj_core *core, struct rj_place place, rj_str client_id)
{
    if (!rj_role_is_master(core))
        return;
    struct rj_queue_locks *locks = core->queue_locks;
    struct key bytes;
    rj_str key = key_of(place, &bytes);
    pthread_mutex_lock(&locks->mutex);
    struct lock *lock = key.data ? find_lock(locks, key) : NULL;
    if (lock && rj_str_equal(lock->owner, client_id)) {
        end_lock(locks, lock);
        save_soon(locks);
    }
    pthread_mutex_unlock(&locks->mutex);
}

static bool parse_note(rj_str note, rj_str *key, rj_str *owner)
{
    size_t key_size = note.size > KEY_SIZE_BYTES ? rj_get_u16(note.data) : 0;
    if (key_size == 0 || KEY_SIZE_BYTES + key_size >= note.size)
        return false;
    *key = (rj_str){note.data + KEY_SIZE_BYTES, key_size};
    *owner = (rj_str){key->data + key_size, note.size - KEY_SIZE_BYTES - key_size};
    return true;
}

/* No lock gets more than one lease, whatever the wall clock has done meanwhile. */
static void load_lock(void *context, const struct rj_lease *lease)
{
    struct rj_queue_locks *locks = context;
    int64_t wall_ms = rj_wall_ms();
    locks->last_id = lease->id;
    rj_str key, owner;
    struct lock *lock = NULL;
    if (lease->until_ms > wall_ms && parse_note(lease->note, &key, &owner)) {
        struct lock *earlier = find_lock(locks, key); /* Its end was not saved. */
        if (earlier)
            end_lock(locks, earlier);
        lock = add_lock(locks, lease->id, key, owner);
    }
    if (lock)
        lock->until_ms =
            rj_monotonic_ms() + RJ_MIN(lease->until_ms - wall_ms, locks->core->conf->lock_lease_ms);
    else
        rj_leases_add_change(&locks->unsaved, &(struct rj_lease){.id = lease->id});
}

rj_status rj_queue_locks_open(rj_core *core, rj_error *err)
{
    struct rj_queue_locks *locks = core->queue_locks = malloc(sizeof *locks);
    if (!locks)
        return rj_error_nomem(err);
    *locks = (struct rj_queue_locks){.core = core, .saver.run = save_in_background};
    pthread_mutex_init(&locks->saving, NULL);
    pthread_mutex_init(&locks->mutex, NULL);
    RJ_TRY(rj_store_each_lease(core->store, load_lock, locks, err));
    rj_queue_locks_save(core);
    return RJ_OK;
}

void rj_queue_locks_close(rj_core *core)
{
    struct rj_queue_locks *locks = core->queue_locks;
    if (!locks)
        return;
    while (locks->table) {
        RJ_ASSERT(!locks->table->hh.prev);
        free_lock(locks, locks->table);
    }
    rj_buf_free(&locks->unsaved);
    pthread_mutex_destroy(&locks->saving);
    pthread_mutex_destroy(&locks->mutex);
    free(locks);
}
