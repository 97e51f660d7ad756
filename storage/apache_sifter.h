/* Dropping the waiters that other records of Apache's have done away with. Those do not name a
 * waiter's place, only what it looks like; so each leaves a note, and the line's waiters are read
 * and held against the notes. When there are too many to hold, that is done several times.
 *
 * For a store that no other thread uses. */
#ifndef RJ_STORAGE_APACHE_SIFTER_H
#define RJ_STORAGE_APACHE_SIFTER_H

#include "storage/apache_pending.h"

struct rj_likeness {
    uint64_t hash;
    int64_t time_ms;
};

struct rj_likeness rj_likeness_at(int64_t time_ms);
struct rj_likeness rj_likeness_with(struct rj_likeness likeness, rj_str text);

struct rj_sifter {
    rj_store *store;
    int line;
    size_t notes_max;
    /* Tries each of a waiter's likenesses with rj_sifter_strikes. */
    bool (*is_struck)(struct rj_sifter *sifter, const struct rj_record *waiter);
    rj_buf notes;
};

/* The note of a copy strikes one waiter below the copy's place. */
#define RJ_STRIKES_ALL INT64_MAX
rj_status rj_sifter_note(struct rj_sifter *sifter, struct rj_likeness likeness, int64_t place,
                         rj_error *err);
bool rj_sifter_strikes(struct rj_sifter *sifter, struct rj_likeness likeness, int64_t place);

/* Acts on the notes so far, and forgets them. */
rj_status rj_sifter_sift(struct rj_sifter *sifter, rj_error *err);
void rj_sifter_drop(struct rj_sifter *sifter, int64_t place);
void rj_sifter_free(struct rj_sifter *sifter);

/* A record's queue offset is that of its entry. Damaged and void ones are passed over. */
typedef rj_status rj_record_visitor(void *context, const struct rj_record *record, rj_error *err);
rj_status rj_each_in_queue(rj_store *store, rj_str topic, int64_t from, rj_record_visitor *visit,
                           void *context, rj_error *err);
/* For the halves or the timers. The visitor may drop any waiter. */
rj_status rj_each_waiter(rj_store *store, int line, int64_t from, rj_record_visitor *visit,
                         void *context, rj_error *err);

#endif
