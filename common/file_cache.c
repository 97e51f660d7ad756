#include "common/file_cache.h"

#include <stdlib.h>

static rj_str key_bytes(const struct rj_file_key *key)
{
    return (rj_str){(const char *)key, sizeof *key};
}

/* Outside the lock: closing the last descriptor of a removed file waits for the disk. */
static void close_all(rj_list *doomed)
{
    RJ_LIST_EACH (rj_cached_file, cached, doomed, idle_link) {
        rj_file_close(cached->file);
        free(cached);
    }
}

static void evict(rj_file_cache *cache, rj_cached_file *cached, rj_list *doomed)
{
    RJ_ASSERT(cache->by_key);
    HASH_DEL(cache->by_key, cached);
    cached->forgotten = true;
    if (cached->users == 0) {
        rj_list_move(doomed, &cached->idle_link);
        cache->idle_count--;
    }
}

void rj_file_cache_init(rj_file_cache *cache, rj_fs *fs, size_t idle_max)
{
    *cache = (rj_file_cache){.fs = fs, .idle_max = idle_max};
    pthread_mutex_init(&cache->lock, NULL);
    rj_list_init(&cache->idle);
}

void rj_file_cache_destroy(rj_file_cache *cache)
{
    RJ_ASSERT(HASH_COUNT(cache->by_key) == cache->idle_count);
    HASH_CLEAR(hh, cache->by_key);
    close_all(&cache->idle);
    pthread_mutex_destroy(&cache->lock);
}

static rj_cached_file *use(rj_file_cache *cache, const struct rj_file_key *key)
{
    rj_cached_file *cached;
    RJ_HASH_FIND(cache->by_key, key_bytes(key), cached);
    if (cached && cached->users++ == 0) {
        rj_list_remove(&cached->idle_link);
        cache->idle_count--;
    }
    return cached;
}

rj_cached_file *rj_file_cache_find(rj_file_cache *cache, struct rj_file_key key)
{
    pthread_mutex_lock(&cache->lock);
    rj_cached_file *cached = use(cache, &key);
    pthread_mutex_unlock(&cache->lock);
    return cached;
}

/* Leaves `*out` NULL if files were forgotten meanwhile: the one just opened may be among them. */
static rj_status try_open(rj_file_cache *cache, struct rj_file_key key, const char *path,
                          enum rj_open_mode mode, rj_cached_file **out, rj_error *err)
{
    uint64_t forget_count = cache->forget_count;
    rj_file *file;
    RJ_TRY(rj_file_open(cache->fs, path, mode, &file, err));
    rj_cached_file *fresh = malloc(sizeof *fresh);
    if (!fresh) {
        rj_file_close(file);
        return rj_error_nomem(err);
    }
    *fresh = (rj_cached_file){.file = file, .key = key, .users = 1};
    rj_list_init(&fresh->idle_link);

    rj_list doomed;
    rj_list_init(&doomed);
    pthread_mutex_lock(&cache->lock);
    *out = use(cache, &key); /* Another thread may have been quicker. */
    bool outdated = forget_count != cache->forget_count;
    if (!*out && !outdated && RJ_HASH_ADD(cache->by_key, key_bytes(&fresh->key), fresh))
        *out = fresh;
    else
        rj_list_append(&doomed, &fresh->idle_link);
    while (cache->idle_count > cache->idle_max)
        evict(cache, RJ_CONTAINER(cache->idle.next, rj_cached_file, idle_link), &doomed);
    pthread_mutex_unlock(&cache->lock);
    close_all(&doomed);
    return *out || outdated ? RJ_OK : rj_error_nomem(err);
}

rj_status rj_file_cache_open(rj_file_cache *cache, struct rj_file_key key, const char *path,
                             enum rj_open_mode mode, rj_cached_file **out, rj_error *err)
{
    for (*out = rj_file_cache_find(cache, key); !*out;)
        RJ_TRY(try_open(cache, key, path, mode, out, err));
    return RJ_OK;
}

void rj_file_cache_release(rj_file_cache *cache, rj_cached_file *cached)
{
    if (!cached)
        return;
    rj_list doomed;
    rj_list_init(&doomed);
    pthread_mutex_lock(&cache->lock);
    if (--cached->users == 0) {
        rj_list_append(cached->forgotten ? &doomed : &cache->idle, &cached->idle_link);
        cache->idle_count += !cached->forgotten;
    }
    pthread_mutex_unlock(&cache->lock);
    close_all(&doomed);
}

bool rj_file_cache_in_use(rj_file_cache *cache, uint64_t owner)
{
    bool in_use = false;
    pthread_mutex_lock(&cache->lock);
    RJ_HASH_EACH (rj_cached_file, cached, cache->by_key)
        in_use |= cached->key.owner == owner && cached->users > 0;
    pthread_mutex_unlock(&cache->lock);
    return in_use;
}

void rj_file_cache_forget(rj_file_cache *cache, uint64_t owner)
{
    rj_list doomed;
    rj_list_init(&doomed);
    pthread_mutex_lock(&cache->lock);
    cache->forget_count++;
    RJ_HASH_EACH (rj_cached_file, cached, cache->by_key) {
        if (cached->key.owner == owner)
            evict(cache, cached, &doomed);
    }
    pthread_mutex_unlock(&cache->lock);
    close_all(&doomed);
}
