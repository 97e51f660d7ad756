/* Reading the log in order, whatever state it is in. Where a scan stops at damage, a walk finds the
 * next sound record and goes on. It passes over segments that a broker deletes meanwhile. */
#ifndef RJ_STORAGE_WALK_H
#define RJ_STORAGE_WALK_H

#include "storage/tool.h"

/* Bytes between two sound things, within one segment, and on one side of the checkpoint. */
struct rj_damage {
    struct rj_log_range range;
    bool ends_log;    /* Past the checkpoint, with nothing after it. */
    bool torn;        /* It also stops short, as a write that was interrupted does. */
    const char *text; /* The file, the place, and what is wrong first. */
};

/* What a callback is given dies when it returns, and its failure ends the walk. */
struct rj_walk {
    rj_store *store;
    const struct rj_tool *tool; /* For progress; may be NULL. */
    struct rj_log_range range;  /* From a place where a record begins. */
    rj_status (*record)(void *context, const struct rj_record *record, rj_error *err);
    rj_status (*damage)(void *context, const struct rj_damage *damage, rj_error *err);
    /* Once for each segment whose file is flawed, those past the range too. */
    rj_status (*flaw)(void *context, int64_t segment_start, const char *text, rj_error *err);
    void *context;
};

/* Any callback may be NULL. Without `damage`, the walk ends at the first. */
rj_status rj_walk(const struct rj_walk *walk, rj_error *err);

/* The whole log, with what lies past the checkpoint: in a running store up to the last whole
 * record, and in any other up to the last byte that was written. */
rj_status rj_walk_find_range(rj_store *store, struct rj_log_range *range, rj_error *err);

#endif
