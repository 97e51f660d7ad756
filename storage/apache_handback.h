/* Handing the delayed, timed and half messages back to Apache's broker, at a clean stop.
 *
 * Apache goes on from one offset in each line, and takes every record from there for pending. So
 * settled records must not lie among the waiters: those before them are carried to the line's end,
 * or, for halves, ops name the settled ones. Where that would take more than handBackMaxBytes, or
 * the store may write nothing of its own, Apache is left to repeat them, and a warning says so. */
#ifndef RJ_STORAGE_APACHE_HANDBACK_H
#define RJ_STORAGE_APACHE_HANDBACK_H

#include "storage/apache_pending.h"

struct rj_handback {
    struct rj_tallies tallies; /* To be saved after the files. */
    bool has_timer_progress;
    struct rj_timer_progress timer_progress;
};

/* Appends records and commits offsets, so it comes before the last checkpoint. No other thread uses
 * the store. */
rj_status rj_handback_prepare(rj_store *store, struct rj_handback *handback, rj_error *err);

/* After that checkpoint. */
rj_status rj_handback_save_files(rj_store *store, const struct rj_handback *handback,
                                 rj_error *err);

#endif
