/* Checking a store, and repairing it. docs/store-commands.md has the rules. */
#ifndef RJ_STORAGE_CHECK_H
#define RJ_STORAGE_CHECK_H

#include "storage/tool.h"

enum rj_finding {
    RJ_FAULT,         /* One that a repair removes. */
    RJ_LASTING_FAULT, /* Nothing is left to repair it from. */
    RJ_LOSS,          /* Names the messages that a fault has hit. */
    RJ_NOTICE,        /* The next start takes care of it. */
};

struct rj_check {
    /* The caller's. The text may hold any bytes, and dies when this returns. */
    void (*found)(void *context, enum rj_finding kind, const char *text);
    void *context;

    /* Results. */
    struct rj_log_range checked;
    int64_t record_count, void_count, entry_count, key_count;
    int64_t fault_count, lasting_count; /* The first includes the second. */
    int64_t damaged_bytes, lost_count;

    /* What a repair has done, or would do. */
    int64_t rewritten_segment_count, rebuilt_queue_count;
    bool rebuilds_index;
    rj_path saved_in; /* Empty unless it has set bytes aside. */
};

/* Changes nothing, and works on a running store. Faults are no error: they are counted. */
rj_status rj_store_check(const struct rj_tool *tool, struct rj_check *check, rj_error *err);

/* Takes the store's lock, checks and plans. With `act`, it durably saves what it will destroy, and
 * then repairs. If it is interrupted, another call finishes the work. */
rj_status rj_store_repair(const struct rj_tool *tool, bool act, struct rj_check *check,
                          rj_error *err);

#endif
