/* The bound on sends that nobody waits for, and the thread that runs their callbacks. A send holds
 * its room until its callback has returned, so slow callbacks push back as a slow broker does. */
#ifndef RJ_CLIENT_SEND_QUEUE_H
#define RJ_CLIENT_SEND_QUEUE_H

#include "client/send.h"

typedef struct rj_send_queue rj_send_queue;

/* `conf` must outlive it. */
rj_status rj_send_queue_new(const rj_client_conf *conf, rj_send_queue **out, rj_error *err);
void rj_send_queue_free(rj_send_queue *queue); /* It is empty. Takes NULL. */

/* Takes room for the send, waiting for up to `wait_ms`. Errors: RJ_EAGAIN, RJ_ECLOSED. */
rj_status rj_send_queue_admit(rj_send_queue *queue, const struct rj_send *send, int64_t wait_ms,
                              rj_error *err);

/* Takes all of the list's sends, which have ended, to call back and free. */
void rj_send_queue_finish(rj_send_queue *queue, rj_list *sends);

bool rj_send_queue_is_empty(rj_send_queue *queue);
void rj_send_queue_refuse_more(rj_send_queue *queue);

/* A negative timeout has no end. Errors: RJ_ETIMEDOUT, RJ_EINVAL. */
rj_status rj_send_queue_await_empty(rj_send_queue *queue, int64_t timeout_ms, rj_error *err);

#endif
