/* The client's connections, one for each address, and the requests that wait on them. A link is
 * made by the first request to its address, and ends with its connection: it is never redialled,
 * so a request is written at most once to each server. */
#ifndef RJ_CLIENT_LINKS_H
#define RJ_CLIENT_LINKS_H

#include "client/request.h"

/* Reads the name servers and the TLS files from the client's settings. */
rj_status rj_links_new(rj_client *client, rj_error *err);
/* Waits for name lookups under way. After rj_links_stop, while the loop still runs. */
void rj_links_join(rj_client *client);
void rj_links_free(rj_client *client);

/* The rest are for the I/O thread. */

void rj_links_stop(rj_client *client);

/* Like rj_client_submit, but at once: the request may be done before this returns. */
void rj_links_dispatch(rj_client *client, struct rj_request *request);

/* Visits the brokers that are connected. */
void rj_links_each_broker(rj_client *client, void (*visit)(void *context, const char *address),
                          void *context);

/* What was dialled to get this connection. */
const char *rj_links_address_of(const rj_conn *conn);

#endif
