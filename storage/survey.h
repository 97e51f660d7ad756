/* One pass over the log, which compares the queues and the key index with each record as it goes
 * by. Both list records in the log's order, so a cursor into each is all the memory it takes. */
#ifndef RJ_STORAGE_SURVEY_H
#define RJ_STORAGE_SURVEY_H

#include "storage/check.h"

/* A damaged part of the log. */
struct rj_wound {
    struct rj_log_range range;
    int64_t store_ms; /* Of the last sound record before it. */
    bool ends_log;
};

struct rj_queue_survey {
    struct rj_queue *queue; /* The key. */
    int64_t expected;       /* The queue offset of its next record. */
    int64_t last_end;       /* In the log, of its last sound record. */
    rj_buf entries;         /* Read ahead. */
    int64_t entries_first;
    int64_t unreadable_until; /* Entries below this are in a file that cannot be read. */
    int64_t last_bad;         /* A run of bad entries is one fault. */
    bool absent;              /* It has no files at all, so the next start rebuilds it. */
    bool damaged;
    bool has_gap; /* Its records skip a number, so it cannot be rebuilt. */
    UT_hash_handle hh;
};

/* A message that needs a void record. Those of one queue are listed in their order. */
struct rj_casualty {
    const struct rj_queue *queue;
    int64_t queue_offset;
    struct rj_extent extent;    /* From its entry; the size is 0 if that is lost too. */
    struct rj_log_range within; /* Between its queue's sound records. */
};

struct rj_survey {
    const struct rj_tool *tool;
    rj_store *store;
    struct rj_check *check;
    bool for_repair;

    int64_t store_ms; /* Of the last sound record. */
    rj_buf wounds;    /* Ascending. */
    rj_buf segments;  /* Ascending int64_t: the starts of those that are flawed or wounded. */
    struct rj_queue_survey *queues;
    rj_buf casualties; /* Only for a repair. */
    struct rj_key_survey *keys;
    bool index_damaged;
};

rj_status rj_survey_run(struct rj_survey *survey, rj_error *err);
/* With its store. */
void rj_survey_free(struct rj_survey *survey);

/* For the survey's parts. */

void rj_survey_tell(struct rj_survey *survey, enum rj_finding kind, const char *format, ...)
    RJ_PRINTF(3, 4);
/* The first wound that ends after `log_offset`, or NULL. */
const struct rj_wound *rj_survey_wound_after(const struct rj_survey *survey, int64_t log_offset);

rj_status rj_survey_queues_begin(struct rj_survey *survey, rj_error *err);
rj_status rj_survey_queues_see(struct rj_survey *survey, struct rj_topic *topic,
                               const struct rj_record *record, rj_error *err);
rj_status rj_survey_queues_finish(struct rj_survey *survey, rj_error *err);
void rj_survey_queues_free(struct rj_survey *survey);

rj_status rj_survey_keys_begin(struct rj_survey *survey, rj_error *err);
rj_status rj_survey_keys_see(struct rj_survey *survey, const struct rj_topic *topic,
                             const struct rj_record *record, rj_error *err);
void rj_survey_keys_free(struct rj_survey *survey);

#endif
