/* Request-reply. A request is an ordinary message; its reply is relayed to the connection of the
 * producer that it names, and the responder is answered once that producer has taken it.
 * It travels as an errand (errands.h). */
#ifndef RJ_CORE_RELAY_H
#define RJ_CORE_RELAY_H

#include "frontends/core/lane.h"

enum { RJ_RELAY_TIMEOUT_MS = 10000 };

/* Of `message`, the offsets, sizes and checksum are unused. The core sets the hosts and the store
 * time. Unless it refuses, on_relayed follows, never from inside this call.
 * RJ_REFUSED_NO_TOPIC may be mended by rj_topics_auto_create. */
rj_refusal rj_relay_reply(rj_client *responder, rj_str producer_group,
                          const struct rj_record *message, rj_ticket ticket, rj_error *err);

#endif
