/* What stands between a connection and its socket, such as TLS. No call may block. */
#ifndef RJ_REMOTING_LAYER_H
#define RJ_REMOTING_LAYER_H

#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"
#include "common/str.h"

enum { RJ_TLS_FIRST_BYTE = 0x16 }; /* No frame is so long that it would begin with this. */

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

/* Makes layers for connected sockets, on any thread. */
struct rj_layer_source {
    /* `host` is the one that was dialled, if any. On failure `*out` is NULL. */
    rj_status (*make)(struct rj_layer_source *source, int fd, rj_str host, struct rj_layer **out,
                      rj_error *err);
    bool is_required; /* Of peers that are accepted. */
};

#endif
