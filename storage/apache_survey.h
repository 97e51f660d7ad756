/* Finding out what Apache has left in the log and the queue files. A survey changes nothing.
 *
 * Entries that point below `scan_from` are believed. The log is read from there: from its last
 * segment after a clean stop, from well before Apache's checkpoint after a crash, and from its
 * start if that turns out not to be enough. */
#ifndef RJ_STORAGE_APACHE_SURVEY_H
#define RJ_STORAGE_APACHE_SURVEY_H

#include "storage/engine.h"

/* A queue's newest records in the part of the log that was read, as far back as they count up. */
struct rj_found_run {
    struct rj_log_range log; /* Empty if there are none. */
    int64_t first, next;     /* Queue offsets. */
    int64_t restarted_after; /* The end of the record before, if the numbering went back there. */
    bool follows_gap;
};

struct rj_found_queue {
    int64_t origin, filed; /* The files' good entries. */
    struct rj_entry first, last;
    bool has_files;
    bool has_litter; /* The files hold more than that. */
    struct rj_found_run run;
    int64_t next; /* Once the log has been replayed. */
};

struct rj_found_topic {
    rj_str name;    /* Terminated too. */
    bool is_listed; /* It has settings. */
    uint64_t id;    /* In LMDB, once it has a row. */
    int64_t created_log_offset;
    rj_buf queues; /* By id; all zeros for one of which nothing was found. */
    UT_hash_handle hh;
};

struct rj_apache_survey {
    /* The caller sets these. */
    rj_store *known;    /* A twin, with what Ramjet knew before and with the log loaded. */
    bool is_clean;      /* Apache stopped with every record in its queue. */
    bool follows_kill;  /* Of Ramjet, whose newest entries were in no file. */
    int64_t flushed_ms; /* The store time of a record that was on disk, or 0. */
    int64_t queued_ms;  /* A store time up to which the entries were too, or 0. */

    /* From the stamped ranges. */
    bool is_intact;   /* The log that Ramjet knew is still there. */
    int64_t scan_max; /* The highest `scan_from` that will do. */

    /* Results. */
    struct rj_found_topic *topics;
    int64_t entries_per_file; /* 0 if there is no queue file. */
    int64_t scan_from, log_end;
    int64_t last_keyed; /* The log offset of the last record read that has a key, or 0. */
    bool is_end_torn;
    bool has_misfiled; /* An entry may stand under another number than its record has. */
    int64_t applied;   /* The queue files are complete for the log below this. */
};

static inline int32_t rj_found_queue_count(const struct rj_found_topic *topic)
{
    return (int32_t)RJ_BUF_COUNT(&topic->queues, struct rj_found_queue);
}

static inline struct rj_found_queue *rj_found_queue_at(const struct rj_found_topic *topic,
                                                       int32_t queue_id)
{
    return &RJ_BUF_ITEMS(&topic->queues, struct rj_found_queue)[queue_id];
}

static inline int64_t rj_entry_end(struct rj_entry entry)
{
    return entry.log_offset + entry.size_bytes;
}

/* Each makes what it lacks. NULL when memory runs out. */
struct rj_found_topic *rj_found_topic_get(struct rj_apache_survey *survey, rj_str name);
struct rj_found_queue *rj_found_queue_get(struct rj_found_topic *topic, int32_t queue_id);

static inline struct rj_queue_name rj_found_queue_name(const struct rj_found_topic *topic,
                                                       int32_t queue_id)
{
    /* The address serves as the id that tells topics apart in the cache of files. */
    return (struct rj_queue_name){topic->name.data, (uintptr_t)topic, queue_id};
}

/* The listed topics are there already. RJ_ECORRUPT if going on would lose messages. */
rj_status rj_apache_survey_take(struct rj_apache_survey *survey, rj_error *err);
void rj_apache_survey_free(struct rj_apache_survey *survey);

#endif
