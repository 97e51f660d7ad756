/* libramjet-client: the consumer. The rules at the top of <ramjet/client.h> hold here too, and
 * docs/client-consumer.md explains the settings and the guarantees.
 *
 * Make one, subscribe, start it in one of three ways, and close it. Delivery is at least once. */
#ifndef RAMJET_CONSUMER_H
#define RAMJET_CONSUMER_H

#include <ramjet/client.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rj_consumer rj_consumer;
typedef struct rj_delivery rj_delivery; /* One call of a listener. */

/* `conf` is copied, and may be NULL. Nothing is dialled yet. Without a consumerGroup the consumer
 * reads every queue, joins nothing and stores no offsets. */
RJ_API rj_status rj_consumer_new(const rj_client_conf *conf, rj_consumer **out, rj_error *err);

/* Waits for the listener calls under way, commits, unlocks, leaves the group and frees the
 * consumer. An error says that an offset could not be stored. No other call may be under way, but
 * for those that listeners make, and a listener must not make this one. Takes NULL. */
RJ_API rj_status rj_consumer_close(rj_consumer *consumer, rj_error *err);

/* ---- Subscriptions ----
 *
 * They may change at any time. A topic has one, which the next replaces. A topic that does not
 * exist yet is waited for. */

/* `tags` is NULL or "*" for all messages, or else tags joined by "||". */
RJ_API rj_status rj_consumer_subscribe(rj_consumer *consumer, const char *topic, const char *tags,
                                       rj_error *err);
/* `condition` is SQL92 over the properties. If a broker refuses it, this call or the start fails
 * with RJ_EREFUSED. */
RJ_API rj_status rj_consumer_subscribe_sql(rj_consumer *consumer, const char *topic,
                                           const char *condition, rj_error *err);
/* Listener calls that are under way go on. Errors: RJ_ENOTFOUND. */
RJ_API rj_status rj_consumer_unsubscribe(rj_consumer *consumer, const char *topic, rj_error *err);

/* ---- Starting ----
 *
 * A start joins the group, and returns once the consumer knows where it stands in its queues. It
 * fails if no name server answers or no broker accepts the consumer, which can then only be closed.
 * After a start, servers that fail are tried again without end. */

typedef enum rj_consume_result {
    RJ_CONSUMED = 0,
    RJ_CONSUME_LATER = 1, /* Deliver again; after maxReconsumeTimes, make dead letters. */
    RJ_CONSUME_NEVER = 2, /* Make dead letters at once. */
} rj_consume_result;

/* Gets 1 to consumeMessageBatchMaxSize messages of one queue. They and `delivery` die when it
 * returns. It runs on one of the consumer's threads, perhaps before the start has returned, and may
 * block. */
typedef rj_consume_result rj_listener_fn(void *context, const rj_received *const *messages,
                                         size_t count, rj_delivery *delivery);

/* The first `count` messages are consumed, and the listener's result is about the others. */
RJ_API void rj_delivery_set_consumed(rj_delivery *delivery, size_t count);
/* The broker's delay level, from 1, after which RJ_CONSUME_LATER delivers again. Without this the
 * delay grows with each attempt. It means nothing to an orderly consumer. */
RJ_API void rj_delivery_set_delay_level(rj_delivery *delivery, int32_t level);

/* Calls the listener from many threads at once, in no order. */
RJ_API rj_status rj_consumer_start_concurrent(rj_consumer *consumer, rj_listener_fn *listener,
                                              void *context, rj_error *err);
/* Makes one call at a time for each queue, in its order, and only while it has the group's lock on
 * that queue. A message that fails holds up its queue. */
RJ_API rj_status rj_consumer_start_orderly(rj_consumer *consumer, rj_listener_fn *listener,
                                           void *context, rj_error *err);
/* Fetches messages ahead, for rj_consumer_poll. */
RJ_API rj_status rj_consumer_start_polling(rj_consumer *consumer, rj_error *err);

/* ---- Polling ---- */

/* Gives up to `capacity` messages, each for rj_received_release, as soon as there is one. Those of
 * one queue are in order. After the timeout, which has no end if negative, `*count` is 0. With
 * autoCommit, this call and the close say that all messages polled earlier are consumed.
 * An error tells, once, why a queue cannot be read for now. The caller may poll on. */
RJ_API rj_status rj_consumer_poll(rj_consumer *consumer, int32_t timeout_ms,
                                  const rj_received **messages, size_t capacity, size_t *count,
                                  rj_error *err);

/* Says that a message and those before it in its queue are consumed; or, if `through` is NULL, all
 * that were polled. Waits until that is stored.
 * Errors: RJ_ENOTFOUND if the message's queue has gone to another member. */
RJ_API rj_status rj_consumer_commit(rj_consumer *consumer, const rj_received *through,
                                    rj_error *err);

/* ---- Queues ---- */

/* All queues of a topic that can be read; and those that this consumer reads now. `*queues` is one
 * block, strings included, for free(). The first needs no start, and gives RJ_ENOTFOUND for an
 * unknown topic. */
RJ_API rj_status rj_consumer_list_queues(rj_consumer *consumer, const char *topic,
                                         rj_message_queue **queues, size_t *count, rj_error *err);
RJ_API rj_status rj_consumer_assignment(rj_consumer *consumer, rj_message_queue **queues,
                                        size_t *count, rj_error *err);

/* The offset of a queue's first message, and that which its next will get. Needs no start. */
RJ_API rj_status rj_consumer_queue_range(rj_consumer *consumer, const rj_message_queue *queue,
                                         int64_t *first, int64_t *end, rj_error *err);
/* That of the first message stored at or after a time since the epoch. Needs no start. */
RJ_API rj_status rj_consumer_offset_at(rj_consumer *consumer, const rj_message_queue *queue,
                                       int64_t time_ms, int64_t *offset, rj_error *err);

/* Drops what was fetched ahead of a queue, and goes on from `offset`.
 * Errors: RJ_ENOTFOUND if the queue is not assigned; RJ_EINVAL outside its range. */
RJ_API rj_status rj_consumer_seek(rj_consumer *consumer, const rj_message_queue *queue,
                                  int64_t offset, rj_error *err);

#ifdef __cplusplus
}
#endif

#endif
