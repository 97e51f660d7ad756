/* haListenPort: accepts slaves, and gives each a thread. */
#ifndef RJ_REPLICATION_PORT_H
#define RJ_REPLICATION_PORT_H

#include "frontends/core/core.h"
#include "remoting/address.h"
#include "remoting/layer.h"

typedef struct rj_port rj_port;

/* `group` is borrowed. Whatever it returns, close the port. */
rj_status rj_port_open(rj_core *core, const char *group, const struct rj_address *address,
                       struct rj_layer_source *tls, rj_port **out, rj_error *err);
void rj_port_close(rj_port *port); /* Takes NULL. */

#endif
