/* libramjet-client: a client for Ramjet and Apache RocketMQ. This header has the settings, the
 * messages and the producer.
 *
 * Unless a call says otherwise, it borrows its arguments only until it returns, it may block, any
 * number of threads may make it at once, and `err` may be NULL. Handles do not survive a fork. */
#ifndef RAMJET_CLIENT_H
#define RAMJET_CLIENT_H

#include <stddef.h>
#include <stdint.h>

#include <ramjet/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rj_client_conf rj_client_conf; /* For one thread at a time. */
typedef struct rj_outgoing rj_outgoing;       /* For one thread at a time. */
typedef struct rj_receipt rj_receipt;
typedef struct rj_received rj_received;
typedef struct rj_producer rj_producer;

/* One queue of a topic. */
typedef struct rj_message_queue {
    const char *topic;
    const char *broker_name;
    int32_t queue_id;
} rj_message_queue;

/* ---- Settings ---- */

/* Settings, at their defaults. The keys are the Java client's; docs/client.md lists them.
 * Errors: RJ_ENOTFOUND for an unknown key, RJ_EINVAL for a bad value. */
RJ_API rj_status rj_client_conf_new(rj_client_conf **out, rj_error *err);
RJ_API rj_status rj_client_conf_set(rj_client_conf *conf, const char *key, const char *value,
                                    rj_error *err);
/* Without this the library reports nothing. `log` may run under a handle's lock, so it must not
 * call this library. `context` must outlive the handles made from `conf`. */
RJ_API void rj_client_conf_set_log(rj_client_conf *conf, rj_log_fn *log, void *context);
RJ_API void rj_client_conf_free(rj_client_conf *conf); /* Takes NULL. */

/* ---- A received message ----
 *
 * It is read-only. Its strings are terminated, and live as long as it does. None of these blocks.
 */

enum { RJ_HOST_TEXT_BYTES = 64 };

RJ_API const char *rj_received_topic(const rj_received *message); /* Of a retry: the original. */
/* Decompressed, and followed by a NUL that `size` does not count. `size` may be NULL. The result is
 * NULL if the body is damaged or expands past maxExpandedBodySize; rj_received_fault says which. */
RJ_API const void *rj_received_body(const rj_received *message, size_t *size);
RJ_API const char *rj_received_fault(const rj_received *message); /* NULL if there is none. */
/* These four give NULL for what is absent. Keys are joined by blanks. */
RJ_API const char *rj_received_tag(const rj_received *message);
RJ_API const char *rj_received_keys(const rj_received *message);
RJ_API const char *rj_received_transaction_id(const rj_received *message);
RJ_API const char *rj_received_property(const rj_received *message, const char *name);
/* Steps through the properties. Start with `*cursor` at 0. The result is 0 after the last. */
RJ_API int rj_received_next_property(const rj_received *message, size_t *cursor, const char **name,
                                     const char **value);
/* The producer's id, which resends and retries keep; and the broker's, which names one record. */
RJ_API const char *rj_received_id(const rj_received *message);
RJ_API const char *rj_received_offset_id(const rj_received *message);
RJ_API const char *rj_received_broker_name(const rj_received *message);
RJ_API int32_t rj_received_queue_id(const rj_received *message);
RJ_API int64_t rj_received_queue_offset(const rj_received *message);
RJ_API int64_t rj_received_log_offset(const rj_received *message);
RJ_API int64_t rj_received_prepared_log_offset(const rj_received *message);
RJ_API int64_t rj_received_born_ms(const rj_received *message); /* Since the epoch. */
RJ_API int64_t rj_received_store_ms(const rj_received *message);
/* These write "address:port" to `text`, and return it. */
RJ_API const char *rj_received_born_host(const rj_received *message, char text[RJ_HOST_TEXT_BYTES]);
RJ_API const char *rj_received_store_host(const rj_received *message,
                                          char text[RJ_HOST_TEXT_BYTES]);
RJ_API int32_t rj_received_reconsume_times(const rj_received *message);
RJ_API int32_t rj_received_flag(const rj_received *message);
RJ_API int32_t rj_received_sys_flag(const rj_received *message);
RJ_API uint32_t rj_received_body_crc(const rj_received *message);
RJ_API size_t rj_received_store_size(const rj_received *message);

/* Keeps a message beyond the callback that it was given to, until a matching release. */
RJ_API void rj_received_retain(const rj_received *message);
RJ_API void rj_received_release(const rj_received *message); /* Takes NULL. */

/* ---- A message to send ----
 *
 * One handle serves for any number of messages in turn. The setters copy their arguments. If one
 * is given something that a message cannot hold, the send fails and names it. */

RJ_API rj_status rj_outgoing_new(rj_outgoing **out, rj_error *err);
RJ_API void rj_outgoing_free(rj_outgoing *message); /* Takes NULL. */

/* Forgets all that was set, and starts the next message. */
RJ_API void rj_outgoing_begin(rj_outgoing *message, const char *topic, const void *body,
                              size_t body_size);
RJ_API void rj_outgoing_set_tag(rj_outgoing *message, const char *tag);
RJ_API void rj_outgoing_add_key(rj_outgoing *message, const char *key); /* To find it by. */
RJ_API void rj_outgoing_set_property(rj_outgoing *message, const char *name, const char *value);
RJ_API void rj_outgoing_set_flag(rj_outgoing *message, int32_t flag);
/* Without this, the first send makes an id, which stays until rj_outgoing_begin. */
RJ_API void rj_outgoing_set_id(rj_outgoing *message, const char *id);
/* In place of sendMsgTimeout. It covers all attempts, but not the wait for a turn in a queue. */
RJ_API void rj_outgoing_set_timeout_ms(rj_outgoing *message, int32_t timeout_ms);

/* Delivery after one of the broker's delay levels, from 1; after a time; or at a time since the
 * epoch. Apache 4.x knows only levels, and delivers the other two kinds at once. */
RJ_API void rj_outgoing_set_delay_level(rj_outgoing *message, int32_t level);
RJ_API void rj_outgoing_set_delay_ms(rj_outgoing *message, int64_t delay_ms);
RJ_API void rj_outgoing_set_deliver_ms(rj_outgoing *message, int64_t deliver_ms);

/* Returns an index below `count`. Runs on one of the producer's threads or on the sender's, and
 * must neither block nor call the producer. */
typedef size_t rj_select_queue_fn(void *context, const rj_message_queue *queues, size_t count);

/* Messages take the topic's queues in turn, unless one of these two chooses. A message so placed
 * never moves to another queue, and waits for those queued before it for the same one. The first
 * picks as Java's SelectMessageQueueByHash does for a String. `context` must last until the send
 * has ended. */
RJ_API void rj_outgoing_set_order_key(rj_outgoing *message, const char *key);
RJ_API void rj_outgoing_set_selector(rj_outgoing *message, rj_select_queue_fn *select,
                                     void *context);

/* ---- Where a message was stored ---- */

/* Java's SendStatus. With each of them the master has stored the message. */
typedef enum rj_send_status {
    RJ_SEND_OK = 0,
    RJ_SEND_FLUSH_DISK_TIMEOUT = 1,
    RJ_SEND_FLUSH_SLAVE_TIMEOUT = 2,
    RJ_SEND_SLAVE_NOT_AVAILABLE = 3,
} rj_send_status;

/* Of the last send that waited for this message, or NULL if that failed. It lasts until the
 * message is begun, sent or freed. */
RJ_API const rj_receipt *rj_outgoing_receipt(const rj_outgoing *message);

RJ_API rj_send_status rj_receipt_status(const rj_receipt *receipt);
RJ_API const char *rj_receipt_id(const rj_receipt *receipt);
RJ_API const char *rj_receipt_offset_id(const rj_receipt *receipt);
RJ_API const char *rj_receipt_broker_name(const rj_receipt *receipt);
RJ_API int32_t rj_receipt_queue_id(const rj_receipt *receipt);
RJ_API int64_t rj_receipt_queue_offset(const rj_receipt *receipt);

/* ---- The producer ---- */

/* `conf` is copied, and may be NULL. Nothing is dialled before the first send. */
RJ_API rj_status rj_producer_new(const rj_client_conf *conf, rj_producer **out, rj_error *err);

/* Lets every queued send end, leaves the brokers and frees the producer. No other call may be under
 * way, and a callback must not make this one. Takes NULL. */
RJ_API void rj_producer_close(rj_producer *producer);

/* Sends, and waits until a broker has stored the message. An attempt whose answer is lost is made
 * again, so a message may be stored twice, under one id.
 * Errors: RJ_EINVAL, RJ_ETOOBIG, RJ_ENOTFOUND (no route), RJ_EDENIED, RJ_EREFUSED; and
 *         RJ_ETIMEDOUT, RJ_ENETWORK or RJ_EPROTO, after which it may have been stored. */
RJ_API rj_status rj_producer_send(rj_producer *producer, rj_outgoing *message, rj_error *err);

/* The same for messages of one topic, which are stored together in the queue that the first one
 * chooses. None may be delayed, and maxMessageSize bounds their sum. Each gets its own receipt. */
RJ_API rj_status rj_producer_send_batch(rj_producer *producer, rj_outgoing *const *messages,
                                        size_t count, rj_error *err);

/* On RJ_OK there is a `receipt`, and otherwise an `error`; both die when this returns. A producer's
 * callbacks run one at a time, on a thread of its own. They may send. */
typedef void rj_sent_fn(void *context, rj_status status, const rj_receipt *receipt,
                        const rj_error *error);

/* Queues a copy of the message. On RJ_OK, and only then, `sent` will be called once; it may be
 * NULL. When the queue is full this waits for room, for up to the message's timeout, and then
 * gives RJ_EAGAIN. From a callback it does not wait, and during the close it gives RJ_ECLOSED. */
RJ_API rj_status rj_producer_send_async(rj_producer *producer, rj_outgoing *message,
                                        rj_sent_fn *sent, void *context, rj_error *err);

/* Queues a copy in the same way, and asks the broker for no answer. It may be lost unnoticed. */
RJ_API rj_status rj_producer_send_oneway(rj_producer *producer, rj_outgoing *message,
                                         rj_error *err);

/* Sends what autoBatch holds back, and waits until the queue is empty and its callbacks have
 * returned. A negative timeout has no end. Errors: RJ_ETIMEDOUT; RJ_EINVAL from a callback. */
RJ_API rj_status rj_producer_flush(rj_producer *producer, int32_t timeout_ms, rj_error *err);

/* ---- Transactions ---- */

typedef enum rj_transaction_state {
    RJ_TRANSACTION_UNKNOWN = 0, /* The broker will ask again. */
    RJ_TRANSACTION_COMMIT = 1,
    RJ_TRANSACTION_ROLLBACK = 2,
} rj_transaction_state;

/* Answers a broker that has heard no verdict on a message of this producerGroup, which an earlier
 * process may have sent. Runs on a thread of the producer's, and may block. */
typedef rj_transaction_state rj_check_transaction_fn(void *context, const rj_received *message);

/* `context` must outlive the producers made from `conf`. */
RJ_API void rj_client_conf_set_transaction_check(rj_client_conf *conf,
                                                 rj_check_transaction_fn *check, void *context);

/* Like rj_producer_send, but consumers see the message only after a commit. The receipt's id is the
 * transaction's. Run the local transaction only on RJ_OK. Needs a check callback. */
RJ_API rj_status rj_producer_begin_transaction(rj_producer *producer, rj_outgoing *message,
                                               rj_error *err);

/* Gives the verdict on a message whose transaction was begun. Brokers do not confirm it; if it is
 * lost, they ask the check callback. */
RJ_API rj_status rj_producer_end_transaction(rj_producer *producer, rj_outgoing *message,
                                             rj_transaction_state state, rj_error *err);

/* Makes this producer known to a topic's brokers before it has sent to them, so that they can ask
 * about transactions left open; and shows early whether the topic has a route. */
RJ_API rj_status rj_producer_connect(rj_producer *producer, const char *topic, rj_error *err);

#ifdef __cplusplus
}
#endif

#endif
