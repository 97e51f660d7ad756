#include "frontends/core/windows.h"

#include <isa-l/crc64.h>
#include <malloc.h>
#include <stdlib.h>

#include "frontends/core/attributes.h"

enum {
    KEY_BYTES_PER_WEIGHT = 64, /* A long key counts as several, so the count bounds the memory. */
    UPKEEP_STEPS = 4096,
    RELEASE_AFTER_COUNT = 16384,
    RELEASE_INTERVAL_MS = 5000,
};

struct rj_memento *rj_memento_new(rj_str key, rj_str body)
{
    struct rj_memento *memento = malloc(sizeof *memento + key.size);
    if (!memento)
        return NULL;
    *memento = (struct rj_memento){
        .item = RJ_MEMENTO_STORED,
        .key_size = (uint32_t)key.size,
        .body_crc = crc64_ecma_refl(0, (const unsigned char *)body.data, body.size),
    };
    memcpy(memento->key, key.data, key.size);
    return memento;
}

static rj_str identity_of(const struct rj_memento *memento)
{
    size_t from = offsetof(struct rj_memento, window), to = offsetof(struct rj_memento, key);
    return (rj_str){(const char *)memento + from, to - from + memento->key_size};
}

static int64_t weight_of(const struct rj_memento *memento)
{
    return (memento->key_size + KEY_BYTES_PER_WEIGHT - 1) / KEY_BYTES_PER_WEIGHT;
}

struct rj_memento *rj_windows_find(struct rj_windows *windows, const struct rj_memento *like)
{
    rj_str identity = identity_of(like);
    struct rj_memento *found;
    RJ_HASH_FIND(windows->table, identity, found);
    return found;
}

bool rj_windows_add(struct rj_windows *windows, struct rj_memento *memento)
{
    rj_str identity = identity_of(memento);
    if (!RJ_HASH_ADD(windows->table, identity, memento))
        return false;
    rj_list_append(&memento->window->mementos, &memento->link);
    memento->window->weight += weight_of(memento);
    windows->weight += weight_of(memento);
    return true;
}

void rj_windows_forget(struct rj_windows *windows, struct rj_memento *memento)
{
    RJ_ASSERT(windows->table);
    HASH_DEL(windows->table, memento);
    rj_list_remove(&memento->link);
    memento->window->weight -= weight_of(memento);
    windows->weight -= weight_of(memento);
    windows->forgotten_count++;
    free(memento);
}

static struct rj_memento *oldest_of(struct rj_window *window)
{
    return RJ_LIST_FIRST(struct rj_memento, &window->mementos, link);
}

/* Too much in all means that some window is over its share, so this ends. */
void rj_windows_trim(struct rj_windows *windows)
{
    int64_t max = windows->conf->idempotence_max_keys;
    while (windows->weight > max) {
        struct rj_window *window = RJ_LIST_FIRST(struct rj_window, &windows->list, link);
        if (window->weight > (window->span_ms > 0 ? max / windows->count : 0))
            rj_windows_forget(windows, oldest_of(window));
        else
            rj_list_move(&windows->list, &window->link);
    }
}

struct rj_window *rj_window_new(struct rj_windows *windows, struct rj_topic *topic, int64_t span_ms)
{
    struct rj_window *window = malloc(sizeof *window);
    if (!window)
        return NULL;
    *window = (struct rj_window){.topic = rj_topic_retain(topic), .span_ms = span_ms};
    rj_list_init(&window->mementos);
    rj_list_append(&windows->list, &window->link);
    windows->count++;
    return window;
}

/* Emptying a large one at once would hold up the event loops. */
void rj_window_close(struct rj_window *window)
{
    if (window->topic->window == window)
        window->topic->window = NULL;
    window->span_ms = 0;
}

static void window_free(struct rj_windows *windows, struct rj_window *window)
{
    rj_window_close(window);
    RJ_LIST_EACH (struct rj_memento, memento, &window->mementos, link)
        rj_windows_forget(windows, memento);
    rj_list_remove(&window->link);
    windows->count--;
    rj_topic_release(window->topic);
    free(window);
}

/* Each thread allocates from an arena of its own. Without this, what one has loaded or taken in
 * would stay resident beside the mementos that have replaced it in another. */
static void release_memory(rj_task *task)
{
    malloc_trim(0);
    RJ_CONTAINER(task, struct rj_windows, release)->is_releasing = false;
}

static void release_memory_if_due(rj_core *core, int64_t now_ms)
{
    struct rj_windows *windows = core->windows;
    if (windows->forgotten_count < RELEASE_AFTER_COUNT || windows->is_releasing ||
        (now_ms < windows->next_release_ms && windows->count > 0))
        return;
    windows->forgotten_count = 0;
    windows->next_release_ms = now_ms + RELEASE_INTERVAL_MS;
    windows->is_releasing = true;
    windows->release.run = release_memory;
    rj_pool_post(core->readers, &windows->release);
}

void rj_windows_upkeep(rj_core *core, int64_t now_ms)
{
    struct rj_windows *windows = core->windows;
    if (windows->count == 0 || pthread_mutex_trylock(&windows->lock) != 0)
        return;
    int64_t unvisited = windows->count;
    for (int step = 0; step < UPKEEP_STEPS && unvisited > 0; step++) {
        struct rj_window *window = RJ_LIST_FIRST(struct rj_window, &windows->list, link);
        if (window->topic->deleted)
            rj_window_close(window);
        struct rj_memento *oldest = oldest_of(window);
        if (oldest && rj_memento_has_expired(oldest, now_ms)) {
            rj_windows_forget(windows, oldest);
            continue;
        }
        if (window->span_ms == 0)
            window_free(windows, window);
        else
            rj_list_move(&windows->list, &window->link);
        unvisited--;
    }
    release_memory_if_due(core, now_ms);
    pthread_mutex_unlock(&windows->lock);
}

void rj_windows_review(rj_core *core, rj_str name)
{
    struct rj_topic *topic = rj_store_topic(core->store, name);
    if (topic && topic->window) {
        int64_t span_ms = rj_attributes_of(core->store, topic).idempotence_ms;
        pthread_mutex_lock(&core->windows->lock);
        if (span_ms > 0)
            topic->window->span_ms = span_ms;
        else
            rj_window_close(topic->window);
        pthread_mutex_unlock(&core->windows->lock);
    }
    rj_topic_release(topic);
}

rj_status rj_windows_open(rj_core *core, rj_error *err)
{
    struct rj_windows *windows = core->windows = calloc(1, sizeof *windows);
    if (!windows)
        return rj_error_nomem(err);
    windows->conf = core->conf;
    pthread_mutex_init(&windows->lock, NULL);
    rj_list_init(&windows->list);
    return RJ_OK;
}

void rj_windows_close(rj_core *core)
{
    struct rj_windows *windows = core->windows;
    if (!windows)
        return;
    RJ_LIST_EACH (struct rj_window, window, &windows->list, link)
        window_free(windows, window);
    pthread_mutex_destroy(&windows->lock);
    free(windows);
}
