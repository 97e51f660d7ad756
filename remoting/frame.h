/* Writing the remoting protocol, straight into a buffer:
 *
 *     struct rj_frame frame = rj_frame_reply(out, &request->head, RJ_REPLY_SUCCESS, NULL);
 *     rj_frame_int(&frame, "offset", offset);
 *     rj_frame_end(&frame, body);
 *
 * Nothing else may write to the buffer until the frame has ended. */
#ifndef RJ_REMOTING_FRAME_H
#define RJ_REMOTING_FRAME_H

#include "common/buf.h"
#include "common/bytes.h"
#include "remoting/command.h"

struct rj_frame {
    rj_buf *out;
    size_t start;     /* Of the length word. */
    size_t fields_at; /* Of the first field. */
    uint8_t form;
    bool unwanted; /* A reply to a oneway request: rj_frame_end takes it back. */
};

/* `remark` may be NULL. */
struct rj_frame rj_frame_begin(rj_buf *out, const struct rj_head *head, const char *remark);

/* A reply in the form that the request came in. */
struct rj_frame rj_frame_reply(rj_buf *out, const struct rj_head *request, int code,
                               const char *remark);

/* A request of ours. It has a JSON header, which every peer reads. */
struct rj_frame rj_frame_request(rj_buf *out, int code, int32_t opaque, bool oneway);

/* Adds a field of at most `value_max` bytes, none of which JSON would escape. The caller writes
 * the value at the pointer returned, unless that is NULL, and passes its end to
 * rj_frame_close_field. These are inline so that a literal key is copied without a call. */
static inline char *rj_frame_open_field(struct rj_frame *frame, rj_str key, size_t value_max)
{
    char *at = rj_buf_reserve(frame->out, key.size + value_max + 6);
    if (!at)
        return NULL;
    if (frame->form == RJ_FORM_BINARY)
        return rj_put_str(rj_put_16(at, key.size), key) + 4;
    if (frame->out->size > frame->fields_at)
        *at++ = ',';
    *at++ = '"';
    return rj_put_str(rj_put_str(at, key), RJ_STR("\":\""));
}

static inline void rj_frame_close_field(struct rj_frame *frame, char *value, char *value_end)
{
    if (frame->form == RJ_FORM_BINARY)
        rj_put_32(value - 4, (uint32_t)(value_end - value));
    else
        *value_end++ = '"';
    frame->out->size = (size_t)(value_end - frame->out->data);
}

static inline void rj_frame_add_plain(struct rj_frame *frame, rj_str key, rj_str value)
{
    char *at = rj_frame_open_field(frame, key, value.size);
    if (at)
        rj_frame_close_field(frame, at, rj_put_str(at, value));
}

static inline void rj_frame_add_int(struct rj_frame *frame, rj_str key, int64_t value)
{
    char *at = rj_frame_open_field(frame, key, RJ_INT_TEXT_MAX);
    if (at)
        rj_frame_close_field(frame, at, rj_put_int(at, value));
}

void rj_frame_add_str(struct rj_frame *frame, rj_str key, rj_str value);

#define rj_frame_literal(frame, key, value) rj_frame_add_plain(frame, RJ_STR(key), RJ_STR(value))
#define rj_frame_str(frame, key_literal, value) rj_frame_add_str(frame, RJ_STR(key_literal), value)
#define rj_frame_int(frame, key_literal, value) rj_frame_add_int(frame, RJ_STR(key_literal), value)

/* `body` may be RJ_NO_STR. */
void rj_frame_end(struct rj_frame *frame, rj_str body);

/* Adds a frame that has ended with no body, and gives it one. That may lie in the spare room of
 * `out`, and is not copied if it is in its place already. */
void rj_frame_join(rj_buf *out, const rj_buf *bodiless, rj_str body);

/* A whole reply with no fields and no body. */
void rj_reply_plain(rj_buf *out, const struct rj_head *request, int code, const char *remark);

/* Whether a body is whole, and leaves room in a frame for a small header. */
bool rj_reply_fits(const rj_buf *body);

/* A whole successful reply with no fields. It becomes an error that says so if `body` has run out
 * of memory or would pass the size of frame that clients accept. */
void rj_reply_body(rj_buf *out, const struct rj_head *request, const rj_buf *body);

#endif
