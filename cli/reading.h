/* Reading stored messages without joining a group. */
#ifndef RJ_CLI_READING_H
#define RJ_CLI_READING_H

#include "cli/question.h"
#include "client/received.h"

/* Part of one queue: from `next` up to, but not at, `end`. */
struct rj_stretch {
    const struct rj_route_broker *broker;
    const char *topic;
    int32_t queue_id;
    int64_t next, end;
    const char *tags, *sql;        /* A filter for the broker to apply; both may be NULL. */
    struct rj_received_list batch; /* For reading.c. */
    size_t taken;
};

/* All of the queue in a row of rj_add_queues. */
struct rj_stretch rj_stretch_of(const struct rj_route *route, const json_t *queue);
/* One for each such row. */
struct rj_stretch *rj_stretches_of(struct rj_admin *admin, const struct rj_route *route,
                                   const json_t *queues);

/* The first message of a stretch that was stored at or after a time, or else its end. */
rj_status rj_offset_at_time(struct rj_admin *admin, const struct rj_stretch *stretch,
                            int64_t time_ms, int64_t *offset);

/* One for each queue of a topic, with the messages stored from `from_ms` up to `until_ms`. */
rj_status rj_stretches_between(struct rj_admin *admin, const struct rj_route *route,
                               int64_t from_ms, int64_t until_ms, struct rj_stretch **out,
                               size_t *count);

/* RJ_EAGAIN ends the visits with no error. What it keeps in `admin` is forgotten after it. */
typedef rj_status rj_visit_fn(struct rj_admin *admin, void *context, const rj_received *message);

/* Visits the messages of all stretches, oldest first. */
rj_status rj_read_stretches(struct rj_admin *admin, struct rj_stretch *stretches, size_t count,
                            rj_visit_fn *visit, void *context);

/* Visits the records of a broker's answer. */
rj_status rj_visit_records(struct rj_admin *admin, const struct rj_route_broker *broker,
                           rj_str records, rj_visit_fn *visit, void *context);

/* Asks for the record at the log offset with which the id ends. */
rj_status rj_ask_by_offset_id(struct rj_admin *admin, const struct rj_route_broker *broker,
                              rj_str id, struct rj_command **reply);

rj_status rj_commit_offset(struct rj_admin *admin, const struct rj_route_broker *broker,
                           const char *group, const char *topic, int64_t queue_id, int64_t offset);

/* The log offset that an offset id ends in. */
rj_status rj_log_offset_in_id(struct rj_admin *admin, rj_str id, int64_t *log_offset);

#endif
