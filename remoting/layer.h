/* What stands between a connection and its socket, such as TLS. No call may block. */
#ifndef RJ_REMOTING_LAYER_H
#define RJ_REMOTING_LAYER_H

#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"

enum rj_handshake {
    RJ_HANDSHAKE_DONE,
    RJ_HANDSHAKE_READS,  /* To be continued when the socket is readable, */
    RJ_HANDSHAKE_WRITES, /* or writable. */
    RJ_HANDSHAKE_FAILED,
};

struct rj_layer {
    enum rj_handshake (*shake_hands)(struct rj_layer *layer);
    /* Like recv and send. The errno EPROTO stands for `failure`. */
    ssize_t (*receive)(struct rj_layer *layer, char *into, size_t room);
    ssize_t (*send)(struct rj_layer *layer, const char *data, size_t size);
    bool (*holds_input)(struct rj_layer *layer); /* That it has taken from the socket. */
    void (*free)(struct rj_layer *layer);        /* The socket is still open. */
    rj_error failure;
};

#endif
