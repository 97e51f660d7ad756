/* A bounded set of open files, so that descriptors do not grow with the store. A file in use is
 * never closed; the bound counts the others. Any thread. */
#ifndef RJ_COMMON_FILE_CACHE_H
#define RJ_COMMON_FILE_CACHE_H

#include <pthread.h>

#include "common/fs.h"
#include "common/hash.h"
#include "common/list.h"

struct rj_file_key {
    uint64_t owner; /* Files are forgotten by owner. */
    int64_t part;
    int64_t position;
};

typedef struct rj_cached_file {
    rj_file *file;
    struct rj_file_key key;
    int users;
    bool forgotten;
    rj_list idle_link;
    UT_hash_handle hh;
} rj_cached_file;

typedef struct rj_file_cache {
    rj_fs *fs;
    pthread_mutex_t lock;
    rj_cached_file *by_key;
    rj_list idle; /* Longest unused first. */
    size_t idle_count;
    size_t idle_max;
    _Atomic uint64_t forget_count;
} rj_file_cache;

void rj_file_cache_init(rj_file_cache *cache, rj_fs *fs, size_t idle_max);
void rj_file_cache_destroy(rj_file_cache *cache); /* No file may be in use. */

/* The file if it is open, or NULL. Never waits for the disk. */
rj_cached_file *rj_file_cache_find(rj_file_cache *cache, struct rj_file_key key);
rj_status rj_file_cache_open(rj_file_cache *cache, struct rj_file_key key, const char *path,
                             enum rj_open_mode mode, rj_cached_file **out, rj_error *err);
/* Ends a use that either call above began. Takes NULL. */
void rj_file_cache_release(rj_file_cache *cache, rj_cached_file *cached);

bool rj_file_cache_in_use(rj_file_cache *cache, uint64_t owner);

/* Closes an owner's files, each as soon as it is out of use. Call it after removing them, or a
 * reader could open one again in between. */
void rj_file_cache_forget(rj_file_cache *cache, uint64_t owner);

#endif
