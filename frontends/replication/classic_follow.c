/* A slave's side of Apache's stream: frames of log come in, and the log's end goes out.
 *
 * Apache takes every report for an acknowledgement, and begins to send at the first. So that one
 * waits until the master is known to have this log, and lies a little before its end: what comes
 * twice is the only check that the two logs are the same. */
#include "common/bytes.h"
#include "common/clock.h"
#include "frontends/replication/classic_poll.h"
#include "frontends/replication/classic_tables.h"
#include "storage/apache_trail.h"
#include "storage/flush.h"
#include "storage/replica.h"
#include "storage/scan.h"

enum {
    FRAME_HEAD_BYTES = 12,
    FRAME_MAX_BYTES = 4 << 20, /* As for Apache's slaves. */
    OVERLAP_BYTES = 32 << 10,
    REPORT_INTERVAL_MS = 1000,
    TURN_MS = 100,
    SILENCE_MAX_MS = 20000, /* An idle master speaks every five seconds. */
};

struct stream {
    struct rj_following *following;
    struct rj_channel *channel;
    rj_store *store;
    struct rj_classic_poll poll;
    struct rj_inflow inflow;
    int64_t reported, reported_ms;
};

static rj_status report(struct stream *stream, int64_t log_offset, rj_error *err)
{
    char bytes[sizeof log_offset];
    rj_put_64(bytes, log_offset);
    rj_buf_add(&stream->channel->out, bytes, sizeof bytes);
    stream->reported = log_offset;
    stream->reported_ms = rj_monotonic_ms();
    return rj_channel_flush(stream->channel, err);
}

/* The frame at the front of the input, which stays there. RJ_EAGAIN until it is whole. */
static rj_status peek_frame(const struct stream *stream, int64_t log_offset, rj_str *bytes,
                            rj_error *err)
{
    rj_str input = rj_channel_input(stream->channel);
    if (input.size < FRAME_HEAD_BYTES)
        return RJ_EAGAIN;
    int32_t size = rj_get_i32(input.data + 8);
    if (size < 0 || size > FRAME_MAX_BYTES)
        return rj_error_set(err, RJ_ECORRUPT, "a frame cannot have %d bytes", size);
    if (rj_get_i64(input.data) != log_offset)
        return rj_error_set(err, RJ_ECORRUPT, "log offset %" PRId64 " came in place of %" PRId64,
                            rj_get_i64(input.data), log_offset);
    *bytes = (rj_str){input.data + FRAME_HEAD_BYTES, (size_t)size};
    return input.size >= FRAME_HEAD_BYTES + bytes->size ? RJ_OK : RJ_EAGAIN;
}

static void drop_frame(struct stream *stream, rj_str bytes)
{
    rj_channel_consume(stream->channel, FRAME_HEAD_BYTES + bytes.size);
}

/* Gathers the stream from `from` on, at least up to `end`. */
static rj_status gather(struct stream *stream, int64_t from, int64_t end, rj_buf *out,
                        rj_error *err)
{
    int64_t deadline_ms = rj_monotonic_ms() + SILENCE_MAX_MS;
    while (from + (int64_t)out->size < end) {
        rj_str bytes;
        rj_status rc = peek_frame(stream, from + (int64_t)out->size, &bytes, err);
        if (rc == RJ_OK) {
            rj_buf_add_str(out, bytes);
            drop_frame(stream, bytes);
        }
        RJ_TRY(rc == RJ_EAGAIN ? rj_channel_turn(stream->channel, TURN_MS, err) : rc);
        if (out->failed)
            return rj_error_nomem(err);
        if (rj_monotonic_ms() > deadline_ms)
            return rj_error_set(err, RJ_EIO, "it does not send its log from %" PRId64, from);
    }
    return RJ_OK;
}

/* Leaves in `ahead` what has come from the log's end on. */
static rj_status compare_ends(struct stream *stream, int64_t from, int64_t end, rj_buf *ahead,
                              rj_error *err)
{
    uint32_t ours;
    RJ_TRY(rj_store_checksum(stream->store, from, end, &ours, err));
    RJ_TRY(gather(stream, from, end, ahead, err));
    if (rj_crc32(0, ahead->data, (size_t)(end - from)) != ours)
        return rj_error_set(err, RJ_EINVAL,
                            "its log differs from this slave's below %" PRId64
                            "; start the slave on an empty store",
                            end);
    rj_buf_drop(ahead, (size_t)(end - from));
    return RJ_OK;
}

/* To a report of 0, Apache answers with its last segment only. */
static rj_status ask_for_log(struct stream *stream, rj_buf *ahead, rj_error *err)
{
    const struct rj_upstream *master = &stream->following->upstream;
    struct rj_log_state log = rj_store_log_state(stream->store);
    if (log.written == log.start && log.written < master->start)
        RJ_TRY(rj_store_begin_at(stream->store, master->start, err));
    int64_t end = stream->inflow.received = rj_store_log_state(stream->store).written;
    if (end == 0 && master->end > 0) {
        rj_buf_add(ahead, "", 1); /* The first byte of a size below 16 MiB. */
        return ahead->failed ? rj_error_nomem(err) : report(stream, 1, err);
    }
    /* What fills the end of a segment may differ. */
    int64_t from = RJ_MAX(end - OVERLAP_BYTES, end - end % log.segment_bytes);
    from = RJ_MIN(RJ_MAX(from, 1), end);
    RJ_TRY(report(stream, from, err));
    return from < end ? compare_ends(stream, from, end, ahead, err) : RJ_OK;
}

/* Offers the log the records up to the first that it is not ready for, or readies it for that. */
static rj_status vet(void *context, rj_str bytes, size_t *size, rj_error *err)
{
    struct stream *stream = context;
    rj_store *store = stream->store;
    struct rj_record record;
    for (size_t at = 0; at + RJ_RECORD_PREFIX_BYTES <= bytes.size; at += record.size_bytes) {
        rj_str rest = {bytes.data + at, bytes.size - at};
        if (rj_get_u32(rest.data + 4) == RJ_SEGMENT_END_MAGIC) {
            *size = at + RJ_RECORD_PREFIX_BYTES;
            break;
        }
        if (rj_record_decode(rest, &record, NULL) != RJ_OK) /* The log knows cut from damaged. */
            break;
        if (!rj_classic_is_unforeseen(store, &record))
            continue;
        if (at > 0) {
            *size = at;
            break;
        }
        RJ_TRY(rj_scan_check(store->written, rest, false, &record, err));
        RJ_TRY(rj_classic_provide(&stream->following->mirror, &record, stream->poll.master_start,
                                  &stream->poll.are_topics_unsettled, err));
    }
    return RJ_OK;
}

static rj_status take(struct stream *stream, rj_str bytes, rj_error *err)
{
    pthread_mutex_lock(&stream->poll.lock);
    rj_status rc = rj_inflow_add(&stream->inflow, stream->inflow.received, bytes, false, err);
    pthread_mutex_unlock(&stream->poll.lock);
    if (rc == RJ_ECORRUPT)
        rj_error_prefix(err, "its record at %" PRId64, (int64_t)stream->store->written);
    return rc;
}

static rj_status take_frames(struct stream *stream, rj_error *err)
{
    rj_str bytes;
    rj_status rc;
    while ((rc = peek_frame(stream, stream->inflow.received, &bytes, err)) == RJ_OK) {
        RJ_TRY(take(stream, bytes, err));
        drop_frame(stream, bytes);
    }
    return rc == RJ_EAGAIN ? RJ_OK : rc;
}

static rj_status acknowledge(struct stream *stream, rj_error *err)
{
    struct rj_log_state log = rj_store_log_state(stream->store);
    if (log.kept < log.written)
        RJ_TRY(rj_flush(stream->store, err));
    /* After an end-of-segment marker, the log is ahead of the stream. */
    int64_t kept = RJ_MIN(log.written, stream->inflow.received);
    bool is_due =
        kept > stream->reported || rj_monotonic_ms() - stream->reported_ms >= REPORT_INTERVAL_MS;
    /* Apache heeds only the last report that it finds, so none may go back. */
    return is_due ? report(stream, RJ_MAX(kept, stream->reported), err) : RJ_OK;
}

static rj_status begin(struct stream *stream, rj_buf *ahead, rj_error *err)
{
    struct rj_following *following = stream->following;
    RJ_TRY(rj_classic_poll_open(&stream->poll, following, err));
    RJ_TRY(ask_for_log(stream, ahead, err));
    RJ_TRY(rj_ha_adopt_epochs(following->ha, NULL, err));
    RJ_TRY(rj_apache_trail_begin(stream->store, err));
    RJ_TRY(rj_classic_poll_start(&stream->poll, err));
    rj_log(stream->store->logger, RJ_LOG_INFO,
           "following the master at %s in Apache's protocol, from log offset %" PRId64,
           following->ha_address, stream->inflow.received);
    return take(stream, rj_buf_str(ahead), err);
}

static rj_status copy(struct stream *stream, rj_error *err)
{
    while (!stream->poll.has_failed) {
        RJ_TRY(take_frames(stream, err));
        RJ_TRY(acknowledge(stream, err));
        /* Sending may have read some, too. */
        rj_str bytes;
        bool has_frame = peek_frame(stream, stream->inflow.received, &bytes, NULL) != RJ_EAGAIN;
        if (!has_frame)
            RJ_TRY(rj_channel_turn(stream->channel, TURN_MS, err));
    }
    return rj_error_set(err, RJ_EINVAL, "%s", stream->poll.failure.text);
}

rj_status rj_follow_classic(struct rj_following *following, rj_error *err)
{
    struct stream stream = {.following = following,
                            .channel = &following->channel,
                            .store = following->store,
                            .inflow = {.store = following->store, .vet = vet, .context = &stream}};
    following->channel.silence_max_ms = SILENCE_MAX_MS;
    rj_buf ahead = {0};
    rj_status rc = begin(&stream, &ahead, err);
    rj_buf_free(&ahead);
    if (rc == RJ_OK)
        rc = copy(&stream, err);
    rj_classic_poll_close(&stream.poll);
    rj_inflow_free(&stream.inflow);
    return rc;
}
