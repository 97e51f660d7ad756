/* What the broker has counted since it was opened: in all, for each topic, and for each group in
 * each topic. history.h has the last quarter of an hour, for charts. Any thread; nothing blocks.
 *
 * A message counts as *in* under the topic in which it is stored. One that waits so counts under a
 * waiting topic when it is sent, and under its own when it is delivered or committed; the broker's
 * total has it once. It counts as *out* each time that a pull is given it. */
#ifndef RJ_CORE_METERS_H
#define RJ_CORE_METERS_H

#include "common/latencies.h"
#include "frontends/core/fences.h"
#include "frontends/core/tally.h"
#include "storage/batch.h"

/* The broker's running counts. */
enum rj_count {
    RJ_COUNT_MESSAGES_IN,
    RJ_COUNT_BYTES_IN,
    RJ_COUNT_MESSAGES_OUT,
    RJ_COUNT_BYTES_OUT,
    RJ_COUNT_PULLS_FOUND,
    RJ_COUNT_PULLS_EMPTY,
    RJ_COUNT_FAILED_WRITES, /* Messages that the store could not take. */
    RJ_COUNT_SENDS_UNSAFE,  /* Stored, but not confirmed by the disk or the slaves in time. */
    RJ_COUNT_RETRIES,       /* Messages that have reached a retry topic. */
    RJ_COUNT_DEAD_LETTERS,
    RJ_COUNT_ROLLBACKS,
    RJ_COUNT_TIMERS_SET,       /* Timed messages, */
    RJ_COUNT_TIMERS_DELIVERED, /* and those that fell due. */
    RJ_COUNT_KINDS,
};

int64_t rj_meters_count(const rj_core *core, enum rj_count which);
int64_t rj_meters_started_ms(const rj_core *core); /* By the wall clock. */

/* From when a lane has taken a send in until it is answered. */
struct rj_durations_seen rj_meters_send_latency(const rj_core *core);
/* Of each sync of the log. */
struct rj_durations_seen rj_meters_flush_latency(const rj_core *core);

struct rj_in_out {
    struct rj_traffic in, out;
};

struct rj_in_out rj_meters_of_broker(rj_core *core);
/* `name` is a topic's, whose `out` is of all groups. Zeros for what is unknown or has been idle. */
struct rj_in_out rj_meters_of_topic(rj_core *core, rj_str name);
struct rj_traffic rj_meters_of_group(rj_core *core, rj_str group, rj_str name);
/* The offset after the group's last pull that found messages or its last reset, or 0. */
int64_t rj_meters_pulled_offset(rj_str group, const struct rj_topic *topic, int32_t queue_id);

/* How a message came to be in its topic. */
enum rj_arrival { RJ_ARRIVED_AT_ONCE, RJ_ARRIVED_DELAYED, RJ_ARRIVED_COMMITTED, RJ_ARRIVAL_KINDS };

/* Visits each topic that has had traffic, and after it each group that has pulled from it. Either
 * function may be NULL. They run under the topic's lock, so they are quick and call nothing here.
 */
struct rj_meters_visitor {
    void (*topic)(void *context, rj_str topic, const struct rj_in_out *traffic,
                  const struct rj_flow arrivals[RJ_ARRIVAL_KINDS]);
    void (*group)(void *context, rj_str group, rj_str topic, const struct rj_traffic *out);
};
rj_status rj_meters_each(rj_core *core, struct rj_meters_visitor visit, void *context,
                         rj_error *err);

/* For the core. */
rj_status rj_meters_open(rj_core *core, rj_error *err);
void rj_meters_close(rj_core *core);
void rj_meters_tick(rj_core *core, int64_t now_ms);
void rj_meters_add(rj_core *core, enum rj_count which, int64_t amount);
void rj_meters_note_written(rj_core *core, const rj_batch *batch);
void rj_meters_note_answered(rj_core *core, int64_t taken_ns, size_t send_count);
void rj_meters_note_pulled(rj_core *core, rj_str group, struct rj_topic *topic,
                           struct rj_position next, struct rj_flow flow);
void rj_meters_note_reset(struct rj_course course, const struct rj_position *moves, size_t count);
void rj_meters_forget_group(rj_core *core, rj_str group);

#endif
