/* The flags that say how to reach the servers become the client's settings. */
#ifndef RJ_CLI_CONNECTION_H
#define RJ_CLI_CONNECTION_H

#include "cli/admin.h"

rj_status rj_connection_configure(struct rj_admin *admin);

/* Where the name servers' addresses came from, to follow "it comes from". */
const char *rj_connection_origin(const struct rj_admin *admin);

#endif
