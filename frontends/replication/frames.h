/* The frames of Ramjet's own protocol. docs/replication-protocol.md has the bytes and the order. */
#ifndef RJ_REPLICATION_FRAMES_H
#define RJ_REPLICATION_FRAMES_H

#include "frontends/replication/channel.h"

/* A slave's first word. To Apache's master it means that nothing has been asked for yet. */
#define RJ_PROBE INT64_C(-1)

enum {
    RJ_FRAME_HEAD_BYTES = 12,
    RJ_PAYLOAD_MAX_BYTES = 4 << 20,
    RJ_PIECE_BYTES = 256 << 10, /* Of log in one frame; changes are cut at about the same. */
    RJ_BEAT_MS = 250,
};

enum rj_frame_kind {
    RJ_FRAME_HELLO = 1,
    RJ_FRAME_WELCOME,
    RJ_FRAME_DIGEST,
    RJ_FRAME_GO,
    RJ_FRAME_START_OVER,
    RJ_FRAME_REFUSAL,
    RJ_FRAME_LOG,
    RJ_FRAME_CHANGES,
    RJ_FRAME_ACK,
};

enum {
    RJ_FLAG_LZ4 = 1,
    RJ_FLAG_STAMPED = 2, /* On a piece of log. */
    RJ_FLAG_LEVEL = 4,   /* On an acknowledgement. */
};

/* A piece of log follows its offset, the master's confirmed position, and its log's start. */
enum { RJ_LOG_HEAD_BYTES = 24 };

struct rj_replica_frame {
    enum rj_frame_kind kind;
    int flags;
    rj_str payload;
};

/* Add the payload to `out` in between. With `scratch`, it is compressed if that helps. */
size_t rj_frames_begin(rj_buf *out);
void rj_frames_end(rj_buf *out, size_t start, enum rj_frame_kind kind, int flags, rj_buf *scratch);

void rj_frames_put(rj_buf *out, enum rj_frame_kind kind, int flags, rj_str payload);
void rj_frames_put_number(rj_buf *out, enum rj_frame_kind kind, int flags, int64_t number);
/* In as many frames as it takes. */
void rj_frames_put_changes(rj_buf *out, rj_str changes, rj_buf *scratch);

/* Decodes the frame at the front of `input`, and tells its size; or 0 if it is not whole yet. The
 * payload points into the input or into `scratch`. */
rj_status rj_frames_decode(rj_str input, rj_buf *scratch, struct rj_replica_frame *frame,
                           size_t *size, rj_error *err);

/* The same for a channel. Unless `waits`, the kind is 0 if no frame is whole. A refusal is
 * RJ_EINVAL, with the peer's reason. */
rj_status rj_frames_take(struct rj_channel *channel, bool waits, rj_buf *scratch,
                         struct rj_replica_frame *frame, rj_error *err);

/* Tells the peer why this end gives up, and returns `rc`. */
rj_status rj_frames_refuse(struct rj_channel *channel, rj_status rc, const rj_error *why);

static inline rj_status rj_frames_unexpected(const struct rj_replica_frame *frame, rj_error *err)
{
    return rj_error_set(err, RJ_ECORRUPT,
                        "it has sent a frame of kind %d and %zu bytes out of turn", frame->kind,
                        frame->payload.size);
}

#endif
