/* Gathering queued sends into batches: one for each queue that messages are pinned to, and one for
 * a topic's other messages. For the I/O thread. */
#ifndef RJ_CLIENT_AUTO_BATCH_H
#define RJ_CLIENT_AUTO_BATCH_H

#include "client/sender.h"

/* The send has its queue in the topic's present route. False if it must go alone; the batch that it
 * could not join has then gone ahead of it. */
bool rj_auto_batch_join(struct rj_send *send);

/* Sends the open batches of one topic, or if that is NULL of all. */
void rj_auto_batch_release(struct rj_sender *sender, const struct rj_sender_topic *topic);

#endif
