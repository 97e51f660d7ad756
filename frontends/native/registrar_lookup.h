/* Resolves a host name for a loop. DNS cannot be interrupted, so each lookup has a thread of its
 * own, which nobody waits for. Only the loop's thread calls these. */
#ifndef RJ_NATIVE_REGISTRAR_LOOKUP_H
#define RJ_NATIVE_REGISTRAR_LOOKUP_H

#include "remoting/address.h"
#include "remoting/loop.h"

typedef struct rj_lookup rj_lookup;

/* `address` is NULL if the lookup failed. The rj_lookup is gone once this is called. */
typedef void rj_lookup_done(void *context, const struct rj_address *address, const rj_error *why);

rj_status rj_lookup_start(rj_loop *loop, rj_str host, int port, rj_lookup_done *done, void *context,
                          rj_lookup **out, rj_error *err);

/* `done` will not be called, and the loop may be freed. Takes NULL. */
void rj_lookup_abandon(rj_lookup *lookup);

#endif
