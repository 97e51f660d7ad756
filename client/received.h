/* Records from a broker become received messages. Those of one reply share one allocation, which
 * is freed when the last of them is released. */
#ifndef RJ_CLIENT_RECEIVED_H
#define RJ_CLIENT_RECEIVED_H

#include <ramjet/client.h>

#include "common/record.h"

struct rj_received {
    /* As stored: its topic may be a retry topic, and its body compressed. Whoever has the message
     * to itself may raise `reconsume_times`. */
    struct rj_record record;
    rj_str body;       /* Decompressed, or RJ_NO_STR after a fault. */
    const char *topic; /* The stored topic. A consumer points it at RETRY_TOPIC's value. */
    const char *broker_name;
    const char *fault;

    /* The rest belongs to client/received.c. */
    struct rj_received_block *block;
    rj_str texts; /* The properties, with a NUL after each name and each value. */
    char offset_id[RJ_OFFSET_ID_MAX_BYTES + 1];
};

struct rj_received_list {
    rj_received *items; /* An array. Each holds one reference, for rj_received_release. */
    size_t count;
    /* The bodies have expanded to `expanded_max_bytes` in all, so the later records were left out.
     * There is at least one item; go on from the queue offset after the last. */
    bool cut_short;
};

/* Copies what it needs of `records` and `broker_name`. A body that fails its checksum or cannot be
 * decompressed is that message's fault, not an error. Errors: RJ_EPROTO, RJ_ENOMEM. */
rj_status rj_received_decode(rj_str records, const char *broker_name, size_t expanded_max_bytes,
                             struct rj_received_list *out, rj_error *err);

/* Releases each item once. */
void rj_received_list_release(struct rj_received_list *list);

#endif
