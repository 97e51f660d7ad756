/* Keeping the client known to its brokers. All but new and free are for the I/O thread. */
#ifndef RJ_CLIENT_HEARTBEATS_H
#define RJ_CLIENT_HEARTBEATS_H

#include "client/client.h"

rj_status rj_heartbeats_new(rj_client *client, rj_error *err);
void rj_heartbeats_start(rj_client *client);
void rj_heartbeats_stop(rj_client *client);
void rj_heartbeats_free(rj_client *client);

void rj_heartbeats_greet(rj_client *client, const char *address); /* A link is being made. */
void rj_heartbeats_note_loss(rj_client *client);                  /* A broker's has ended. */

#endif
