#include "remoting/frame.h"

#include "common/bytes.h"
#include "remoting/codes.h"

enum { FIXED_MAX_BYTES = 192 }; /* Bounds what a header holds besides its remark and fields. */

static void begin_binary(rj_buf *out, const struct rj_head *head, rj_str remark)
{
    char *at = rj_buf_reserve(out, FIXED_MAX_BYTES + remark.size);
    if (!at)
        return;
    at = rj_put_16(at + RJ_FRAME_PREFIX_BYTES, (uint16_t)head->code);
    *at++ = (char)head->language;
    at = rj_put_16(at, (uint16_t)head->version);
    at = rj_put_32(at, head->opaque);
    at = rj_put_32(at, head->flag);
    at = rj_put_str(rj_put_32(at, remark.size), remark);
    out->size = (size_t)(at + 4 - out->data); /* The fields' length follows when it is known. */
}

static void begin_json(rj_buf *out, const struct rj_head *head, rj_str remark)
{
    char *at = rj_buf_reserve(out, FIXED_MAX_BYTES);
    if (!at)
        return;
    at = rj_put_int(rj_put_str(at + RJ_FRAME_PREFIX_BYTES, RJ_STR("{\"code\":")), head->code);
    at = rj_put_int(rj_put_str(at, RJ_STR(",\"flag\":")), head->flag);
    at = rj_put_int(rj_put_str(at, RJ_STR(",\"opaque\":")), head->opaque);
    at = rj_put_int(rj_put_str(at, RJ_STR(",\"version\":")), head->version);
    at = stpcpy(rj_put_str(at, RJ_STR(",\"language\":\"")), rj_language_name(head->language));
    *at++ = '"';
    out->size = (size_t)(at - out->data);
    if (remark.size > 0) {
        rj_buf_add_str(out, RJ_STR(",\"remark\":"));
        rj_buf_add_quoted(out, remark);
    }
    rj_buf_add_str(out, RJ_STR(",\"extFields\":{"));
}

struct rj_frame rj_frame_begin(rj_buf *out, const struct rj_head *head, const char *remark)
{
    size_t start = out->size;
    if (head->form == RJ_FORM_BINARY)
        begin_binary(out, head, rj_str_of(remark));
    else
        begin_json(out, head, rj_str_of(remark));
    return (struct rj_frame){
        .out = out, .start = start, .fields_at = out->size, .form = head->form};
}

struct rj_frame rj_frame_reply(rj_buf *out, const struct rj_head *request, int code,
                               const char *remark)
{
    struct rj_head head = {.code = code,
                           .opaque = request->opaque,
                           .version = RJ_VERSION_OURS,
                           .flag = RJ_FLAG_REPLY,
                           .language = RJ_LANGUAGE_OTHER,
                           .form = request->form};
    struct rj_frame frame = rj_frame_begin(out, &head, remark);
    frame.unwanted = request->flag & RJ_FLAG_ONEWAY;
    return frame;
}

struct rj_frame rj_frame_request(rj_buf *out, int code, int32_t opaque, bool oneway)
{
    struct rj_head head = {.code = code,
                           .opaque = opaque,
                           .version = RJ_VERSION_OURS,
                           .flag = oneway ? RJ_FLAG_ONEWAY : 0,
                           .language = RJ_LANGUAGE_OTHER,
                           .form = RJ_FORM_JSON};
    return rj_frame_begin(out, &head, NULL);
}

void rj_frame_add_str(struct rj_frame *frame, rj_str key, rj_str value)
{
    char *at = rj_frame_open_field(frame, key, value.size);
    if (!at)
        return;
    if (frame->form == RJ_FORM_BINARY) {
        rj_frame_close_field(frame, at, rj_put_str(at, value));
        return;
    }
    frame->out->size = (size_t)(at - 1 - frame->out->data); /* The value brings its own quotes. */
    rj_buf_add_quoted(frame->out, value);
}

void rj_frame_end(struct rj_frame *frame, rj_str body)
{
    rj_buf *out = frame->out;
    if (frame->unwanted) {
        out->size = frame->start;
        return;
    }
    if (frame->form == RJ_FORM_JSON)
        rj_buf_add_str(out, RJ_STR("}}"));
    size_t header_end = out->size;
    rj_buf_add_str(out, body);
    if (out->failed)
        return;
    if (frame->form == RJ_FORM_BINARY)
        rj_put_32(out->data + frame->fields_at - 4, header_end - frame->fields_at);
    size_t header_size = header_end - frame->start - RJ_FRAME_PREFIX_BYTES;
    char *at = rj_put_32(out->data + frame->start, out->size - frame->start - 4);
    rj_put_32(at, (uint32_t)frame->form << 24 | header_size);
}

void rj_frame_join(rj_buf *out, const rj_buf *bodiless, rj_str body)
{
    out->failed |= bodiless->failed;
    if (bodiless->size == 0) /* It was unwanted. */
        return;
    uintptr_t body_at = (uintptr_t)body.data - (uintptr_t)out->data; /* The buffer may move. */
    bool is_inside = body_at < out->capacity;
    char *at = rj_buf_extend(out, bodiless->size + body.size);
    if (!at)
        return;
    const char *source = is_inside ? out->data + body_at : body.data;
    if (body.size > 0 && source != at + bodiless->size)
        memmove(at + bodiless->size, source, body.size);
    memcpy(at, bodiless->data, bodiless->size);
    rj_put_32(at, bodiless->size + body.size - 4);
}

void rj_reply_plain(rj_buf *out, const struct rj_head *request, int code, const char *remark)
{
    struct rj_frame frame = rj_frame_reply(out, request, code, remark);
    rj_frame_end(&frame, RJ_NO_STR);
}

bool rj_reply_fits(const rj_buf *body)
{
    return !body->failed && body->size <= RJ_FRAME_MAX_BYTES - FIXED_MAX_BYTES;
}

void rj_reply_body(rj_buf *out, const struct rj_head *request, const rj_buf *body)
{
    if (body->failed) {
        rj_reply_plain(out, request, RJ_REPLY_SYSTEM_ERROR, "out of memory");
    } else if (!rj_reply_fits(body)) {
        rj_reply_plain(out, request, RJ_REPLY_SYSTEM_ERROR,
                       "the reply would pass the 16 MiB that a frame can hold");
    } else {
        struct rj_frame frame = rj_frame_reply(out, request, RJ_REPLY_SUCCESS, NULL);
        rj_frame_end(&frame, rj_buf_str(body));
    }
}
