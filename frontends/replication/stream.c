/* A master's side of the stream: changes and log go out, acknowledgements come in. */
#include "common/bytes.h"
#include "common/clock.h"
#include "frontends/core/progress.h"
#include "frontends/replication/frames.h"
#include "frontends/replication/serve.h"
#include "storage/feed.h"
#include "storage/offsets.h"
#include "storage/replica.h"

enum {
    OUTPUT_HIGH_BYTES = 512 << 10,
    MARKS_MAX = 256,
    CLASSIC_HEAD_BYTES = 12,
    CLASSIC_BEAT_MS = 1000,
    IDLE_MS = 100,
    CONFIRMING_MS = 5, /* Another slave's acknowledgement rings no bell here. */
};

struct stream {
    struct rj_serving *serving;
    struct rj_channel *channel;
    struct rj_feed feed;
    rj_buf early, late, scratch;
    int64_t late_at; /* The late changes go when the log has been sent up to here. */
    int64_t written, told_confirmed, told_ms;

    /* Places where the log has ended, oldest first. A slave's report may lie inside a record, or be
     * made up, so it counts only up to the last of these. */
    int64_t marks[MARKS_MAX];
    size_t first_mark, mark_count;
    int64_t acked;
};

static void wake(struct rj_feed *feed)
{
    rj_bell_ring(RJ_CONTAINER(feed, struct stream, feed)->channel->bell);
}

static void mark_end(struct stream *stream)
{
    size_t last = (stream->first_mark + stream->mark_count + MARKS_MAX - 1) % MARKS_MAX;
    if (stream->mark_count > 0 ? stream->marks[last] == stream->written
                               : stream->acked == stream->written)
        return;
    if (stream->mark_count < MARKS_MAX)
        last = (stream->first_mark + stream->mark_count++) % MARKS_MAX;
    stream->marks[last] = stream->written;
}

static rj_buf *scratch_of(struct stream *stream)
{
    return stream->serving->compresses ? &stream->scratch : NULL;
}

/* With `end` where the last piece ended, that is a heartbeat. */
static rj_status put_piece(struct stream *stream, int64_t end, rj_error *err)
{
    struct rj_serving *serving = stream->serving;
    struct rj_log_state log = rj_store_log_state(serving->store);
    rj_buf *out = &stream->channel->out;
    bool is_classic = serving->follower.is_classic, stamped = false;
    size_t start = is_classic ? out->size : rj_frames_begin(out), head_at = out->size;
    if (!rj_buf_extend(out, is_classic ? CLASSIC_HEAD_BYTES : RJ_LOG_HEAD_BYTES))
        return rj_error_nomem(err);
    if (serving->sent < log.start)
        return rj_error_set(err, RJ_ENOTFOUND, "what it lacks has expired meanwhile");
    size_t bytes_at = out->size;
    if (end > serving->sent)
        RJ_TRY(rj_store_read_raw(serving->store, serving->sent,
                                 RJ_MIN(end, serving->sent + RJ_PIECE_BYTES), out, &stamped, err));
    size_t size = out->size - bytes_at;
    char *at = rj_put_64(out->data + head_at, serving->sent);
    if (is_classic) {
        rj_put_32(at, (uint32_t)size);
    } else {
        rj_put_64(rj_put_64(at, log.confirmed), log.start);
        rj_frames_end(out, start, RJ_FRAME_LOG, stamped ? RJ_FLAG_STAMPED : 0, scratch_of(stream));
    }
    serving->sent += (int64_t)size;
    stream->told_confirmed = log.confirmed;
    stream->told_ms = rj_monotonic_ms();
    return RJ_OK;
}

static rj_status put_changes(struct stream *stream, rj_buf *changes, rj_error *err)
{
    rj_frames_put_changes(&stream->channel->out, rj_buf_str(changes), scratch_of(stream));
    rj_status rc = changes->failed ? rj_error_nomem(err) : RJ_OK;
    rj_buf_free(changes);
    return rc;
}

static bool has_room(const struct stream *stream)
{
    return rj_channel_unsent(stream->channel) < OUTPUT_HIGH_BYTES;
}

/* Only under failover does a slave hold its readers back. */
static bool owes_confirmed(const struct stream *stream, int64_t up_to)
{
    return stream->serving->ha->fails_over && stream->told_confirmed < up_to;
}

static rj_status fill(struct stream *stream, rj_error *err)
{
    struct rj_serving *serving = stream->serving;
    bool holds_late = stream->late.size > 0;
    RJ_TRY(rj_feed_take(serving->store, &stream->feed, &stream->early,
                        holds_late ? NULL : &stream->late, &stream->written, err));
    if (!holds_late)
        stream->late_at = stream->written;
    mark_end(stream);
    if (stream->early.size > 0)
        RJ_TRY(put_changes(stream, &stream->early, err));
    while (serving->sent < stream->late_at && has_room(stream))
        RJ_TRY(put_piece(stream, stream->late_at, err));
    if (serving->sent == stream->late_at && stream->late.size > 0)
        RJ_TRY(put_changes(stream, &stream->late, err));
    int64_t beat_ms = serving->follower.is_classic ? CLASSIC_BEAT_MS : RJ_BEAT_MS;
    if (rj_monotonic_ms() - stream->told_ms >= beat_ms ||
        owes_confirmed(stream, rj_store_log_state(serving->store).confirmed))
        RJ_TRY(put_piece(stream, serving->sent, err));
    return RJ_OK;
}

static rj_status take_report(struct stream *stream, int64_t reported, bool counts, rj_error *err)
{
    struct rj_serving *serving = stream->serving;
    int64_t segment_bytes = rj_store_log_state(serving->store).segment_bytes;
    /* A Ramjet is done with a segment at its end marker, before the filling has been sent. */
    bool has_skipped = !serving->follower.is_classic && reported % segment_bytes == 0 &&
                       reported <= stream->written && reported < serving->sent + segment_bytes;
    if (reported < 0 || (reported > serving->sent && !has_skipped))
        return rj_error_set(err, RJ_ECORRUPT,
                            "it claims a log up to %" PRId64 ", but has been sent only %" PRId64,
                            reported, serving->sent);
    for (; stream->mark_count > 0 && stream->marks[stream->first_mark] <= reported;
         stream->mark_count--) {
        stream->acked = stream->marks[stream->first_mark];
        stream->first_mark = (stream->first_mark + 1) % MARKS_MAX;
    }
    rj_acks_note(serving->ha, &serving->follower, reported, counts ? stream->acked : -1);
    return RJ_OK;
}

/* Those that consumers have committed on the slave. It hears back only once they are saved. */
static rj_status take_offsets(struct stream *stream, rj_str changes, rj_error *err)
{
    struct rj_serving *serving = stream->serving;
    rj_buf *answers = &stream->early;
    while (changes.size > 0) {
        struct rj_change change;
        RJ_TRY(rj_change_take(&changes, &change, err));
        if (change.kind != RJ_CHANGE_OFFSET)
            return rj_error_set(err, RJ_ECORRUPT, "it has sent a change that only a master may");
        struct rj_place place = {change.text, change.name, (int32_t)change.numbers[0]};
        int64_t merged = rj_progress_merge(serving->core, place, change.numbers[1]);
        change.kind = RJ_CHANGE_OFFSET_TAKEN;
        rj_change_put(answers, &change);
        change = rj_change_of_offset(place.topic, place.group, place.queue_id, merged);
        if (merged >= 0)
            rj_change_put(answers, &change);
    }
    return rj_store_save_offsets(serving->store, err);
}

static rj_status take_frames(struct stream *stream, rj_error *err)
{
    for (struct rj_replica_frame frame;;) {
        RJ_TRY(rj_frames_take(stream->channel, false, &stream->scratch, &frame, err));
        if (frame.kind == RJ_FRAME_ACK && frame.payload.size == sizeof(int64_t))
            RJ_TRY(take_report(stream, rj_get_i64(frame.payload.data), frame.flags & RJ_FLAG_LEVEL,
                               err));
        else if (frame.kind == RJ_FRAME_CHANGES)
            RJ_TRY(take_offsets(stream, frame.payload, err));
        else
            return frame.kind ? rj_frames_unexpected(&frame, err) : RJ_OK;
    }
}

static rj_status take_classic_reports(struct stream *stream, rj_error *err)
{
    for (rj_str input; (input = rj_channel_input(stream->channel)).size >= sizeof(int64_t);) {
        rj_channel_consume(stream->channel, sizeof(int64_t));
        RJ_TRY(take_report(stream, rj_get_i64(input.data), true, err));
    }
    return RJ_OK;
}

static rj_status run(struct stream *stream, rj_error *err)
{
    struct rj_serving *serving = stream->serving;
    RJ_TRY(rj_feed_open(serving->store, &stream->feed, &stream->early, &stream->late,
                        &stream->written, err));
    stream->late_at = stream->written;
    mark_end(stream);
    for (int64_t reviewed_ms = 0;;) {
        RJ_TRY(serving->follower.is_classic ? take_classic_reports(stream, err)
                                            : take_frames(stream, err));
        if (has_room(stream))
            RJ_TRY(fill(stream, err));
        RJ_TRY(rj_channel_send(stream->channel, err));
        int64_t timeout_ms = owes_confirmed(stream, stream->written) ? CONFIRMING_MS : IDLE_MS;
        if (serving->sent == stream->written && has_room(stream))
            rj_feed_arm(serving->store, &stream->feed, stream->written);
        else if (has_room(stream))
            timeout_ms = 0;
        RJ_TRY(rj_channel_turn(stream->channel, timeout_ms, err));
        if (rj_monotonic_ms() - reviewed_ms >= IDLE_MS) {
            reviewed_ms = rj_monotonic_ms();
            rj_acks_review(serving->ha);
        }
    }
}

static void check_own_log(const struct rj_serving *serving)
{
    struct rj_log_state log = rj_store_log_state(serving->store);
    rj_error why;
    int64_t from = RJ_MAX(serving->follower.reported, log.start);
    if (!log.is_damaged && rj_store_verify(serving->store, from, serving->sent, &why) != RJ_OK)
        rj_log(&serving->ha->setup.logger, RJ_LOG_ERROR, "the log cannot be copied: %s", why.text);
}

rj_status rj_serving_stream(struct rj_serving *serving, rj_error *err)
{
    struct stream stream = {.serving = serving,
                            .channel = &serving->channel,
                            .feed = {.wake = wake, .is_log_only = serving->follower.is_classic},
                            .acked = -1};
    rj_acks_attach(serving->ha, &serving->follower, serving->sent);
    rj_status rc = run(&stream, err);
    rj_acks_detach(serving->ha, &serving->follower);
    if (rc == RJ_EINVAL) /* The slave's refusal. */
        check_own_log(serving);
    rj_feed_close(serving->store, &stream.feed);
    rj_buf_free(&stream.early);
    rj_buf_free(&stream.late);
    rj_buf_free(&stream.scratch);
    return rc;
}
