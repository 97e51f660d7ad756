/* Sends. All that a lane takes in during one turn of its loop is encoded into one parcel, which is
 * written with one lock and one call. Each send is answered once it is confirmed, or
 * has waited too long for that. */
#ifndef RJ_CORE_INTAKE_H
#define RJ_CORE_INTAKE_H

#include "frontends/core/lane.h"
#include "frontends/core/role.h"
#include "storage/batch.h"

struct rj_send_part {
    int32_t flag;
    rj_str body, properties;
};

/* One message, or a batch whose messages are stored together in one queue. */
struct rj_send {
    rj_str topic;
    int32_t queue_id; /* Negative lets the broker choose. */
    int32_t sys_flag;
    int32_t reconsume_times;
    int32_t reconsume_max; /* For a send to a retry topic; negative for the group's. */
    bool counts_short;     /* Its client leaves the try that has just failed out of the count. */
    int64_t born_ms;
    rj_str shared_properties; /* For every message of a batch; its own take precedence. */
    const struct rj_send_part *parts;
    size_t part_count;
    size_t payload_bytes; /* As it came; maxMessageSize limits it. */
};

struct rj_receipt {
    rj_refusal refusal;
    const char *why;
    enum rj_shortfall shortfall;
    const struct rj_batch_item *items; /* Of a resend, only the offsets count. */
    size_t item_count;
    rj_str unique_key;
    int32_t queue_id; /* Where it is bound; the items say where it waits. */
    int64_t timer_ms; /* When a timed message is due; otherwise 0. */
    rj_str topic;     /* Only of a timed message. */
};

/* Unless it refuses, on_stored follows, never from inside this call for this send.
 * RJ_REFUSED_NO_TOPIC may be mended by rj_admit_topic. */
rj_refusal rj_intake_add(rj_client *client, const struct rj_send *send, rj_ticket ticket,
                         rj_error *err);

/* The same for records that the core makes itself. `fill` adds at least one, or refuses. */
typedef rj_refusal rj_filler(rj_client *client, const void *context, rj_batch *batch,
                             rj_error *err);
rj_refusal rj_intake_add_records(rj_client *client, rj_filler *fill, const void *context,
                                 rj_ticket ticket, rj_error *err);

/* Writes what has been taken in. Call it at the end of each turn. */
void rj_intake_commit(rj_lane *lane);

/* While this holds the disk is behind, and the frontend should read no more sends. */
bool rj_intake_is_full(const rj_lane *lane);

/* For the lane. */
void rj_intake_init(rj_lane *lane);
void rj_intake_expire(rj_lane *lane, int64_t now_ms);
void rj_intake_shed_buffers(rj_lane *lane);
bool rj_intake_wind_up(rj_lane *lane);

#endif
