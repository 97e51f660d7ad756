/* Topics: their settings, their queues in memory, and their rows in LMDB. */
#ifndef RJ_STORAGE_CATALOG_H
#define RJ_STORAGE_CATALOG_H

#include <ramjet/store.h>
#include <stdatomic.h>

#include "common/hash.h"
#include "common/kv.h"
#include "storage/topic_conf.h"

/* What the layer above hangs on a topic, to be freed with it. */
struct rj_topic_annex {
    void (*free)(struct rj_topic_annex *annex);
};

/* Whoever holds a reference may read the first fields at any time. */
struct rj_topic {
    rj_str name; /* Terminated too. */
    _Atomic int32_t read_queue_count;
    _Atomic int32_t write_queue_count;
    _Atomic int32_t permission;
    atomic_bool deleted;
    _Atomic uint32_t
        rules; /* For the layer above to cache the attributes in; a change clears it. */
    struct rj_window *_Atomic window;     /* The layer above's too: the sends that it remembers. */
    struct rj_topic_annex *_Atomic meter; /* And what it has counted. */

    /* The store's own. */
    _Atomic int references;
    uint64_t id;                /* Never reused, so rows of a deleted topic match no other. */
    int64_t created_log_offset; /* Earlier records of this name belong to a deleted topic. */
    int32_t key_hash;           /* The part that its keys' hashes share. */
    int first_line;             /* See rj_first_line_of. */
    int32_t sys_flag;
    bool ordered, multi_tag;
    char *attributes;
    rj_buf queues; /* Pointers by queue id; NULL until first used. */
    UT_hash_handle hh;
};

/* A new reference, or NULL. Never blocks. */
struct rj_topic *rj_store_topic(rj_store *store, rj_str name);

static inline struct rj_topic *rj_topic_retain(struct rj_topic *topic)
{
    atomic_fetch_add_explicit(&topic->references, 1, memory_order_relaxed);
    return topic;
}

void rj_topic_release(struct rj_topic *topic); /* Takes NULL. */

/* Visits every topic, or just `only` unless that is absent, under the state lock. */
void rj_store_each_topic(rj_store *store, rj_str only, rj_topic_visitor *visit, void *context);
size_t rj_store_topic_count(rj_store *store);

/* Fills an empty buffer with references to the topics that pass a test, which runs under the state
 * lock. The second call releases them, and frees the buffer. */
typedef bool rj_topic_test(void *context, const struct rj_topic *topic);
rj_status rj_store_pick_topics(rj_store *store, rj_topic_test *passes, void *context, rj_buf *out,
                               rj_error *err);
void rj_topic_list_release(rj_buf *topics);

/* Creates or changes topics, whose names differ, all or none. On RJ_OK that is on disk. Lowering a
 * queue count hides queues and deletes nothing. */
rj_status rj_store_put_topics(rj_store *store, const struct rj_topic_conf *confs, size_t count,
                              rj_error *err);

/* Deletes a topic with its queues and consumer offsets, durably. An unknown one is no error. */
rj_status rj_store_delete_topic(rj_store *store, rj_str name, rj_error *err);

/* For opening and closing. Loading also finishes deletions that a crash interrupted. */
rj_status rj_catalog_load(rj_store *store, rj_error *err);
void rj_catalog_free(rj_store *store);

/* Under the state lock or the catalog lock. */
struct rj_topic_conf rj_topic_conf_of(const struct rj_topic *topic);

void rj_catalog_put_row(rj_txn *txn, const struct rj_topic *topic, int64_t created_log_offset,
                        const struct rj_topic_conf *conf);

/* Durably lowers every topic's creation offset to the log's end, where it lies past that. */
rj_status rj_catalog_clamp(rj_store *store, int64_t log_end, rj_error *err);

/* While loading: the topics by id, in an array for the caller to free. */
rj_status rj_catalog_by_id(rj_store *store, rj_buf *topics, rj_error *err);

/* LMDB names a queue by its topic's id and its own. */
enum { RJ_QUEUE_KEY_BYTES = 12 };
struct rj_queue;
char *rj_put_queue_key(char *out, const struct rj_queue *queue);
/* The queue that a key begins with, made if need be; NULL if its topic has been deleted. */
rj_status rj_queue_of_key(const rj_buf *topics_by_id, rj_str key, struct rj_queue **out,
                          rj_error *err);

#endif
