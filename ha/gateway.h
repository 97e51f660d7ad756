/* Calls to etcd's JSON gateway. One thread at a time. */
#ifndef RJ_HA_GATEWAY_H
#define RJ_HA_GATEWAY_H

#include <jansson.h>

#include "ha/conf.h"

typedef struct rj_gateway rj_gateway;

/* Fails on a malformed list of endpoints, but not on one that is down. `conf` is borrowed. */
rj_status rj_gateway_open(const struct rj_ha_conf *conf, rj_gateway **out, rj_error *err);
void rj_gateway_close(rj_gateway *gateway); /* Takes NULL. */

/* Posts `request`, which it releases and which may be NULL for lack of memory, and waits at most a
 * second. After a failure the call may have taken effect, and the next goes to the next endpoint.
 */
rj_status rj_gateway_call(rj_gateway *gateway, const char *path, json_t *request, json_t **reply,
                          rj_error *err);

#endif
