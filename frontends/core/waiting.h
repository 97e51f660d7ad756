/* Which messages wait, and until when: delay levels, timers and half messages. One that waits is
 * stored in a system topic, in Apache's form, with its destination among its properties. */
#ifndef RJ_CORE_WAITING_H
#define RJ_CORE_WAITING_H

#include "frontends/core/properties.h"
#include "storage/pending.h"

#define RJ_PROPERTY_DELAY RJ_STR("DELAY")
#define RJ_PROPERTY_REAL_TOPIC RJ_STR("REAL_TOPIC")
#define RJ_PROPERTY_REAL_QUEUE RJ_STR("REAL_QID")
#define RJ_PROPERTY_TIMER_SLOT RJ_STR("TIMER_OUT_MS")
#define RJ_PROPERTY_PRODUCER_GROUP RJ_STR("PGROUP")

enum { RJ_NO_WAIT = -1 };

struct rj_wait {
    int line; /* Or RJ_NO_WAIT. */
    int64_t due_ms;
};

/* A level above the highest counts as that; one below 1 is no wait. */
struct rj_wait rj_wait_of_level(const rj_core *core, int64_t level);

/* The wait that a message's properties ask for. */
rj_refusal rj_wait_decide(const rj_core *core, const struct rj_property_facts *facts,
                          rj_str properties, struct rj_wait *wait, rj_error *err);

/* A half message may be delayed or timed too. It has passed the limits once already. */
struct rj_wait rj_wait_after_commit(const rj_core *core, rj_str properties);

/* Readdresses a record to its line, and adds to its properties what will bring it back. */
void rj_wait_divert(struct rj_wait wait, struct rj_record *record, rj_buf *properties);

/* When a stored waiter is due, whichever broker wrote it. */
int64_t rj_wait_due_ms(const rj_core *core, int line, const struct rj_record *record);

/* The second in which Apache would keep a timer. */
static inline int64_t rj_timer_slot_ms(int64_t due_ms)
{
    return (due_ms - 1) / 1000 * 1000;
}

/* Readdresses a waiter to its destination. RJ_ENOTFOUND if that has been deleted. */
rj_status rj_wait_restore(const rj_core *core, rj_batch *batch, struct rj_record *record,
                          rj_error *err);

#endif
