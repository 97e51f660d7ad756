/* The producer's parts. */
#ifndef RJ_CLIENT_PRODUCER_H
#define RJ_CLIENT_PRODUCER_H

#include "client/sender.h"

struct rj_producer {
    rj_client *client;
    rj_send_queue *queue;
    struct rj_sender sender;
    struct rj_message_ids ids;
    rj_pool *checkers; /* For the I/O thread. NULL if checks are not answered. */
    _Atomic int64_t checks;
    atomic_bool closing;
};

/* Sends, waits, and leaves the receipt with the message. */
rj_status rj_producer_send_as(rj_producer *producer, rj_outgoing *message, enum rj_send_form form,
                              rj_error *err);

#endif
