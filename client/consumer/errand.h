/* A request of the consumer's, which owns all that it points to. Requests cannot be taken back, so
 * an owner that loses interest abandons its errand, which then ends unseen. */
#ifndef RJ_CONSUMER_ERRAND_H
#define RJ_CONSUMER_ERRAND_H

#include "client/consumer/consumer.h"

struct rj_errand;

/* Runs on the I/O thread, with the mutex. There is a `reply`, or else a `fault`, which the handler
 * may also fill in. The errand is freed afterwards. */
typedef void rj_errand_fn(struct rj_errand *errand, const struct rj_command *reply,
                          struct rj_fault *fault);

struct rj_errand {
    struct rj_request request;
    rj_consumer *consumer;
    rj_errand_fn *handle;
    void *owner;     /* NULL once it is abandoned. */
    int64_t subject; /* For the owner: an offset, or a slot. */
    int64_t sent_ms;
    bool to_slave;
    rj_buf body;
    char address[];
};

/* NULL if memory runs out. */
struct rj_errand *rj_errand_new(rj_consumer *consumer, int code, const struct rj_route_node *node,
                                rj_errand_fn *handle, void *owner);
/* Any thread. */
void rj_errand_send(struct rj_errand *errand);
/* Takes a pointer to NULL, and leaves one. */
void rj_errand_abandon(struct rj_errand **errand);

/* Whether the reply is a success. If not, `fault` says why. */
bool rj_errand_succeeded(const struct rj_errand *errand, const struct rj_command *reply,
                         struct rj_fault *fault);

/* The array `key` of a successful reply's body, for json_decref; or NULL, and then `fault` says
 * why. */
struct json_t *rj_errand_read_list(const struct rj_errand *errand, const struct rj_command *reply,
                                   const char *key, struct rj_fault *fault);

/* The field `key`, which must be an offset. Errors: RJ_EPROTO. Needs no mutex. */
rj_status rj_reply_offset(const struct rj_command *reply, const char *address, const char *key,
                          int64_t *offset, rj_error *err);

#endif
