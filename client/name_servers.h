/* The list of name servers: from namesrvAddr, or else NAMESRV_ADDR, or else the local one. */
#ifndef RJ_CLIENT_NAME_SERVERS_H
#define RJ_CLIENT_NAME_SERVERS_H

#include "common/buf.h"

/* Fills an empty buffer with one `char *` or more. It must be freed after a failure too. */
rj_status rj_name_servers_parse(const char *setting, rj_buf *addresses, rj_error *err);
void rj_name_servers_free(rj_buf *addresses);

#endif
