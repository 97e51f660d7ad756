/* Why the broker turns a request down, in no protocol. A frontend maps these to its own codes. */
#ifndef RJ_CORE_REFUSAL_H
#define RJ_CORE_REFUSAL_H

#include "common/error.h"

typedef enum rj_refusal {
    RJ_ACCEPTED = 0,
    RJ_REFUSED_FAULT,       /* Ours: memory, the disk, damage. */
    RJ_REFUSED_INVALID,     /* A name or a number in the request. */
    RJ_REFUSED_MESSAGE,     /* No broker would take this message. */
    RJ_REFUSED_UNAVAILABLE, /* Another broker may take it. */
    RJ_REFUSED_PERMISSION,
    RJ_REFUSED_NO_TOPIC,
    RJ_REFUSED_NO_GROUP,
    RJ_REFUSED_NO_SUBSCRIPTION,
    RJ_REFUSED_OLD_SUBSCRIPTION,
    RJ_REFUSED_EXPRESSION,
    RJ_REFUSED_NO_OFFSET,
    RJ_REFUSED_OFFLINE,
    RJ_REFUSED_NO_ANSWER,   /* From a client that was asked. */
    RJ_REFUSED_IMPOSSIBLE,  /* The message cannot be settled, or not any more. */
    RJ_REFUSED_WOULD_BLOCK, /* Never shown to a client: a worker thread can do it. */
} rj_refusal;

#define rj_refuse(err, refusal, ...) (rj_error_format(err, __VA_ARGS__), (refusal))
#define rj_refuse_nomem(err) rj_refuse(err, RJ_REFUSED_FAULT, "out of memory")

/* For a call to the store about a topic, which has filled in the error. */
static inline rj_refusal rj_refusal_of(rj_status status)
{
    switch (status) {
    case RJ_OK:
        return RJ_ACCEPTED;
    case RJ_EINVAL:
    case RJ_ETOOBIG:
        return RJ_REFUSED_INVALID;
    case RJ_ENOTFOUND:
        return RJ_REFUSED_NO_TOPIC;
    case RJ_EDENIED:
        return RJ_REFUSED_PERMISSION;
    default:
        return RJ_REFUSED_FAULT;
    }
}

/* Returns from the calling function unless `call` gives RJ_ACCEPTED. */
#define RJ_REQUIRE(call)               \
    do {                               \
        rj_refusal required_ = (call); \
        if (required_ != RJ_ACCEPTED)  \
            return required_;          \
    } while (0)

#endif
