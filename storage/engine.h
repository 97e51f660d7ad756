/* The inside of the store, shared by storage/ and its tests. docs/architecture.md has the rules.
 *
 * Locks, in the order in which they are taken:
 *
 *   clean_lock       floors, and removing or compressing segments
 *   move_lock        moving waiting records, and looking for one that may have moved
 *   checkpoint_lock  the queue files and the journal; no topic goes away while it is held
 *   catalog_lock     changes to topics, groups and saved offsets
 *   append_lock      the log's end; held across the write
 *   index_lock       the key index's files
 *   sync_lock        whose turn it is to sync the log
 *   state_lock       topics, queues, cursors and watches in memory; never held across I/O
 *
 * Event loops take only the append lock and the state lock. */
#ifndef RJ_STORAGE_ENGINE_H
#define RJ_STORAGE_ENGINE_H

#include "common/kv.h"
#include "common/latencies.h"
#include "common/record.h"
#include "common/worker.h"
#include "index/key_index.h"
#include "index/pending_set.h"
#include "index/queue_files.h"
#include "storage/catalog.h"
#include "storage/commitlog.h"
#include "storage/store.h"

/* LMDB's tables. docs/store-format.md has their keys and values. */
enum rj_table {
    RJ_TABLE_META,
    RJ_TABLE_TOPICS,
    RJ_TABLE_DOOMED,
    RJ_TABLE_QUEUES,
    RJ_TABLE_JOURNAL,
    RJ_TABLE_GROUPS,
    RJ_TABLE_OFFSETS,
    RJ_TABLE_PENDING,
    RJ_TABLE_LEASES,
};

/* A group's place in one queue. */
struct rj_cursor {
    struct rj_cursor *next;
    struct rj_queue *queue;
    int64_t queue_offset;
    rj_list unsaved_link;
    bool is_local;   /* See mirror.h. */
    bool is_doubted; /* The listing under way has not named it. */
    uint8_t group_size;
    char group[];
};

struct rj_queue {
    struct rj_consume_queue entries;
    struct rj_topic *topic;
    int32_t id;
    bool row_stale;           /* Its origin or floor differs from LMDB's. */
    int64_t journal_position; /* If it has entries only there: they are in rows past this. */
    struct rj_cursor *cursors;
    rj_list watches;
    rj_list unfiled_link;
};

struct rj_log_range {
    int64_t from, to;
};

struct rj_checkpoint {
    int64_t applied; /* Derived state is on disk for the log below this. */
    int64_t durable; /* The log below this was synced: a bad record there is damage. */
};

/* Under the state lock. */
struct rj_pending {
    struct rj_pending_set set;
    _Atomic int64_t bytes;
    int64_t saved_log_offset;
    _Atomic int64_t settled_below; /* No record from here on settles one. */
    atomic_bool may_carry;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): fields follow their locks. */
struct rj_store {
    const rj_store_conf *conf;
    rj_store_conf *own_conf; /* NULL if `conf` is borrowed. */
    const rj_logger *logger;
    rj_fs real_fs, *fs;
    char *directory, *log_directory, *queue_directory, *index_directory;
    bool read_only;
    rj_file *lock_file;
    rj_kv *kv;
    struct rj_commitlog log;
    struct rj_queue_files queue_files;

    _Atomic int64_t written, synced, confirmed;
    _Atomic int64_t confirm_limit; /* How far the replicas allow; changed under the state lock. */
    atomic_bool is_replica;
    atomic_bool damaged;            /* A read has met a bad record, or one is missing. */
    bool was_torn;                  /* Recovery has dropped a bad record at the end. */
    _Atomic int64_t appended_count; /* Messages, since opening. */
    _Atomic int64_t sync_count;
    struct rj_latencies sync_latency;
    _Atomic int64_t write_began_ms, sync_began_ms; /* Of the log's, while one is under way; or 0. */

    pthread_mutex_t clean_lock;
    uint32_t clean_hours;        /* deleteWhen, a bit for each hour. */
    int64_t cold_log_offset;     /* The segments below are cold. */
    _Atomic int64_t queue_bytes; /* Of the entries above the floors, as last counted. */
    _Atomic int64_t room_bytes;  /* The size at which the log's disk would refuse sends. */
    _Atomic int64_t disk_used_bytes, disk_total_bytes; /* Of the log's disk, as last measured. */
    _Atomic int64_t deleted_segment_count, unconsumed_deleted_count;

    pthread_mutex_t move_lock;

    pthread_mutex_t checkpoint_lock;
    struct rj_checkpoint checkpoint;
    _Atomic int64_t checkpoint_offset; /* checkpoint.applied, for those without the lock. */
    atomic_bool checkpoint_may_lag;    /* It is failing, or filing every tail. */
    int64_t journal_end;               /* The last row's key, which counts the bytes of all rows. */
    size_t journaled_queue_count;

    pthread_mutex_t catalog_lock;
    uint64_t next_topic_id;

    pthread_mutex_t append_lock;
    int64_t checkpoint_kick_offset;

    pthread_mutex_t index_lock;
    struct rj_key_index key_index;
    int index_idle_checkpoints;

    pthread_mutex_t sync_lock;
    pthread_cond_t sync_ended;
    bool syncing;

    pthread_mutex_t state_lock;
    struct rj_topic *topics;
    struct rj_pending pending;
    rj_list unfiled;            /* Queues that have a tail or a stale row. */
    _Atomic int64_t tail_count; /* Entries in all tails. */
    rj_buf new_keys;            /* Ascending rj_new_key, which the index's files lack. */
    size_t reserved_keys;
    _Atomic int64_t new_key_count;
    int64_t indexed_log_offset; /* Records below this add no keys. */
    rj_list unsaved;            /* Cursors. */
    bool has_local_cursors;     /* Some may be. */
    rj_list feeds;
    rj_list ripening;             /* Watches that wait for `confirmed`. */
    rj_buf stamped;               /* Ascending rj_log_range: where each record has our checksum. */
    _Atomic int64_t stamped_from; /* Of the last range, while that is open; else INT64_MAX. */
    atomic_bool failed;           /* Nothing more is acknowledged. */
    rj_error failure;
    _Atomic rj_status prepare_status; /* Of the last attempt to make a segment. */
    rj_error prepare_failure;
    atomic_bool full; /* Appends are refused until there is room. */
    rj_error full_cause;

    struct rj_apache_echo *apache_echo;

    atomic_bool clean_asked; /* The next round takes all that has expired, whatever the hour. */
    rj_worker flusher, preparer, checkpointer, offset_saver, cleaner;
    rj_log_limit complaints, loss_reports;
};

/* A name in the store's directory. */
static inline const char *rj_store_path(const rj_store *store, const char *name, rj_path *path)
{
    return rj_path_format(path, "%s/%s", store->directory, name);
}

static inline void rj_state_lock(rj_store *store)
{
    pthread_mutex_lock(&store->state_lock);
}

static inline void rj_state_unlock(rj_store *store)
{
    pthread_mutex_unlock(&store->state_lock);
}

/* For what moves the log's end other than by appending: keeps out all that changes files. */
static inline void rj_store_lock_all(rj_store *store)
{
    pthread_mutex_lock(&store->clean_lock);
    pthread_mutex_lock(&store->checkpoint_lock);
    pthread_mutex_lock(&store->catalog_lock);
    pthread_mutex_lock(&store->append_lock);
}

static inline void rj_store_unlock_all(rj_store *store)
{
    pthread_mutex_unlock(&store->append_lock);
    pthread_mutex_unlock(&store->catalog_lock);
    pthread_mutex_unlock(&store->checkpoint_lock);
    pthread_mutex_unlock(&store->clean_lock);
}

/* The calls from here on need the state lock. */

static inline struct rj_queue *rj_queue_find(const struct rj_topic *topic, int32_t queue_id)
{
    if ((size_t)queue_id >= RJ_BUF_COUNT(&topic->queues, struct rj_queue *))
        return NULL;
    return RJ_BUF_ITEMS(&topic->queues, struct rj_queue *)[queue_id];
}

/* Makes the queue if need be. NULL when memory runs out. The topic must not be deleted. */
struct rj_queue *rj_queue_get(struct rj_topic *topic, int32_t queue_id);

struct rj_topic *rj_topic_find(rj_store *store, rj_str name);

/* Declares `queue` and visits those of a topic that have been made. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `queue` is a name. */
#define RJ_QUEUES_EACH(queue, topic)                              \
    for (struct rj_queue *queue = rj_queue_from(topic, 0); queue; \
         queue = rj_queue_from(topic, queue->id + 1))
/* NOLINTEND(bugprone-macro-parentheses) */
struct rj_queue *rj_queue_from(const struct rj_topic *topic, int32_t queue_id);

static inline struct rj_queue_name rj_queue_name_of(const struct rj_queue *queue)
{
    return (struct rj_queue_name){queue->topic->name.data, queue->topic->id, queue->id};
}

/* Has the next checkpoint look at the queue. */
static inline void rj_queue_mark_unfiled(rj_store *store, struct rj_queue *queue)
{
    if (rj_list_empty(&queue->unfiled_link))
        rj_list_append(&store->unfiled, &queue->unfiled_link);
}

#endif
