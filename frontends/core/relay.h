/* Request-reply. A request is an ordinary message; its reply is relayed to the connection of the
 * producer that it names, and the responder is answered once that producer has taken it.
 *
 * A relay travels to the requester's lane, waits there for room in the output and then for the
 * acknowledgement, and travels back. No thread waits for it. */
#ifndef RJ_CORE_RELAY_H
#define RJ_CORE_RELAY_H

#include "frontends/core/lane.h"

enum {
    RJ_RELAY_TIMEOUT_MS = 10000,
    /* While this much waits for one requester, or for all, further replies are refused. */
    RJ_RELAYS_PER_CLIENT_MAX_BYTES = 32 << 20,
    RJ_RELAYS_MAX_BYTES = 128 << 20,
    RJ_RELAY_MIN_BYTES = 4096, /* What a smaller reply counts as. */
};

/* Of `message`, the offsets, sizes and checksum are unused. The core sets the hosts and the store
 * time. Unless it refuses, on_relayed follows, never from inside this call.
 * RJ_REFUSED_NO_TOPIC may be mended by rj_topics_auto_create. */
rj_refusal rj_relay_reply(rj_client *responder, rj_str producer_group,
                          const struct rj_record *message, rj_ticket ticket, rj_error *err);

/* The requester's answer to the on_reply that returned `number`. Other numbers are ignored. */
void rj_relay_acknowledge(rj_client *requester, int32_t number, bool taken);

/* Fails the lane's relays, and any that come later. Call it for every lane before winding up the
 * first, whose clients may be waiting for the last. */
void rj_relays_end(rj_lane *lane);

/* For the lane. */
void rj_relays_resume(rj_client *client);
void rj_relays_expire(rj_lane *lane, int64_t now_ms);
void rj_relays_cancel(rj_client *client);

#endif
