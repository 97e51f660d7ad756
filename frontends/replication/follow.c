/* A slave's side of Ramjet's own protocol. */
#include "frontends/replication/follow.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "frontends/replication/frames.h"
#include "frontends/replication/handshake.h"
#include "storage/flush.h"
#include "storage/offsets.h"
#include "storage/recovery.h"
#include "storage/replica.h"
#include "storage/set_aside.h"

enum { OFFSETS_INTERVAL_MS = 500, DIGEST_MAX_BYTES = 1 << 20 };

struct session {
    struct rj_following *following;
    struct rj_nonces nonces;
    struct rj_introduction own, master;
    struct rj_inflow inflow;
    rj_buf scratch;
    int64_t acked, acked_ms, offered_ms;
    bool is_acked_level;
};

static rj_status introduce(struct session *session, rj_error *err)
{
    struct rj_following *following = session->following;
    struct rj_channel *channel = &following->channel;
    const char *secret = following->ha->conf->secret;
    RJ_TRY(rj_channel_need(channel, RJ_GREETING_BYTES, err));
    RJ_TRY(rj_greeting_take(rj_channel_input(channel), &session->nonces, err));
    rj_channel_consume(channel, RJ_GREETING_BYTES);
    /* Not sooner: Apache's master would take a handshake for an acknowledgement. */
    if (following->tls)
        RJ_TRY(rj_channel_secure(channel, following->tls, following->ha_address, err));
    rj_introduction_of(following->ha, following->group, &session->own);
    size_t start = rj_frames_begin(&channel->out);
    rj_introduction_put(&channel->out, &session->own, secret, &session->nonces);
    rj_frames_end(&channel->out, start, RJ_FRAME_HELLO, 0, NULL);

    struct rj_replica_frame frame;
    RJ_TRY(rj_frames_take(channel, true, &session->scratch, &frame, err));
    if (frame.kind != RJ_FRAME_WELCOME)
        return rj_frames_unexpected(&frame, err);
    RJ_TRY(rj_introduction_take(frame.payload, &session->own, secret, &session->nonces,
                                &session->master, err));
    int64_t theirs = rj_epochs_term(&session->master.epochs);
    int64_t ours =
        RJ_MAX(following->term, rj_epochs_term_below(&session->own.epochs, session->own.end));
    if (theirs >= ours)
        return RJ_OK;
    rj_error_format(
        err, "the master of epoch %" PRId64 " has been replaced: the slave knows of epoch %" PRId64,
        theirs, ours);
    return rj_frames_refuse(channel, RJ_EINVAL, err);
}

/* A member of the in-sync set has all that was confirmed, so a master that has less has lost some
 * without knowing: to a bad sector, say, or a restored disk. */
static rj_status check_master(const struct session *session, rj_error *err)
{
    const struct rj_following *following = session->following;
    struct rj_log_state log = rj_store_log_state(following->store);
    if (!following->ha->fails_over ||
        log.confirmed <= RJ_MAX(session->master.common_end, log.start))
        return RJ_OK;
    if (rj_epochs_term(&session->master.epochs) != following->term)
        return rj_error_set(err, RJ_EAGAIN,
                            "etcd has not told this slave of that master's epoch yet");
    if (!following->is_seated)
        return RJ_OK;
    rj_ha_distrust(following->ha, following->term);
    return rj_error_set(err, RJ_EINVAL,
                        "it lacks confirmed messages from log offset %" PRId64 " on",
                        session->master.common_end);
}

static rj_status await_verdict(struct session *session, rj_error *err)
{
    struct rj_following *following = session->following;
    const struct rj_introduction *master = &session->master;
    uint32_t crc = 0;
    rj_status rc = master->common_end - master->digest_from > DIGEST_MAX_BYTES
                       ? rj_error_set(err, RJ_EINVAL, "it asks for too long a checksum")
                       : rj_store_checksum(following->store, master->digest_from,
                                           master->common_end, &crc, err);
    following->must_start_over = rc == RJ_ECORRUPT;
    RJ_TRY(rc);
    rj_frames_put_number(&following->channel.out, RJ_FRAME_DIGEST, 0, crc);
    struct rj_replica_frame frame;
    RJ_TRY(rj_frames_take(&following->channel, true, &session->scratch, &frame, err));
    following->must_start_over = frame.kind == RJ_FRAME_START_OVER;
    if (following->must_start_over)
        return rj_error_set(err, RJ_ECORRUPT, "it says of this slave that %.*s",
                            RJ_SHOW(frame.payload));
    return frame.kind == RJ_FRAME_GO ? RJ_OK : rj_frames_unexpected(&frame, err);
}

static rj_status cut_back(struct rj_following *following, int64_t from, int64_t end, rj_error *err)
{
    /* Some of it may have been acknowledged, even under failover if a promotion was forced. */
    rj_path kept;
    rj_status rc = rj_store_copy_tail(following->store, from, &kept, err);
    if (rc == RJ_OK)
        rc = rj_store_truncate(following->store, from, err);
    following->must_start_over = rc == RJ_ECORRUPT || rc == RJ_EINVAL;
    if (rc == RJ_OK)
        rj_log(&following->ha->setup.logger, RJ_LOG_WARN,
               "cut off the %" PRId64 " bytes from log offset %" PRId64
               " on, which the master lacks; a copy is in %s",
               end - from, from, kept.text);
    return rc;
}

/* The epochs come last: until the cut is on disk, the old ones are what describes this log. */
static rj_status align(struct session *session, rj_error *err)
{
    struct rj_following *following = session->following;
    const struct rj_introduction *own = &session->own, *master = &session->master;
    if (own->start == own->end)
        RJ_TRY(rj_store_begin_at(following->store, master->common_end, err));
    else if (master->common_end < own->end)
        RJ_TRY(cut_back(following, master->common_end, own->end, err));
    session->inflow = (struct rj_inflow){.store = following->store,
                                         .received = rj_store_log_state(following->store).written};
    struct rj_upstream *upstream = &following->upstream;
    *upstream = (struct rj_upstream){.is_connected = true,
                                     .is_known = true,
                                     .role = master->role,
                                     .start = master->start,
                                     .end = master->end};
    snprintf(upstream->address, sizeof upstream->address, "%s", master->member.address);
    rj_ha_set_upstream(following->ha, upstream);
    RJ_TRY(rj_ha_adopt_epochs(following->ha, &master->epochs, err));
    rj_ha_report(following->ha, RJ_PROBLEM_MASTER, NULL);
    rj_log(&following->ha->setup.logger, RJ_LOG_INFO,
           "copying the master at %s from log offset %" PRId64 ", %" PRId64 " bytes behind",
           upstream->address, master->common_end, master->end - master->common_end);
    return RJ_OK;
}

static rj_status take_piece(struct session *session, const struct rj_replica_frame *frame,
                            rj_error *err)
{
    struct rj_following *following = session->following;
    const char *head = frame->payload.data;
    rj_str bytes = {head + RJ_LOG_HEAD_BYTES, frame->payload.size - RJ_LOG_HEAD_BYTES};
    following->upstream.end = rj_get_i64(head + 8);
    following->upstream.start = rj_get_i64(head + 16);
    rj_status rc = rj_inflow_add(&session->inflow, rj_get_i64(head), bytes,
                                 frame->flags & RJ_FLAG_STAMPED, err);
    if (rc != RJ_OK) {
        rj_error_prefix(err, "at log offset %" PRId64,
                        rj_store_log_state(following->store).written);
        /* The frame was sound, so the master's log is not. */
        return rc == RJ_ECORRUPT ? rj_frames_refuse(&following->channel, rc, err) : rc;
    }
    if (following->ha->fails_over)
        rj_store_limit_confirmed(following->store, following->upstream.end);
    return RJ_OK;
}

static rj_status take_frames(struct session *session, rj_error *err)
{
    struct rj_following *following = session->following;
    for (struct rj_replica_frame frame;;) {
        RJ_TRY(rj_frames_take(&following->channel, false, &session->scratch, &frame, err));
        if (frame.kind == RJ_FRAME_LOG && frame.payload.size >= RJ_LOG_HEAD_BYTES)
            RJ_TRY(take_piece(session, &frame, err));
        else if (frame.kind == RJ_FRAME_CHANGES)
            RJ_TRY(rj_mirror_apply(&following->mirror, frame.payload, err));
        else
            return frame.kind ? rj_frames_unexpected(&frame, err) : RJ_OK;
    }
}

static void offer_offsets(struct session *session, int64_t now_ms)
{
    if (now_ms - session->offered_ms < OFFSETS_INTERVAL_MS)
        return;
    session->offered_ms = now_ms;
    rj_buf changes = {0};
    rj_store_list_local_offsets(session->following->store, &changes);
    rj_frames_put_changes(&session->following->channel.out, rj_buf_str(&changes), NULL);
    rj_buf_free(&changes);
}

static void on_level(const struct rj_following *following)
{
    const struct rj_ha_setup *setup = &following->ha->setup;
    rj_error why;
    rj_log(&setup->logger, RJ_LOG_INFO, "caught up with the master");
    if (rj_store_drop_aside(following->store, &why) != RJ_OK)
        rj_log(&setup->logger, RJ_LOG_WARN, "%s", why.text);
}

static rj_status acknowledge(struct session *session, rj_error *err)
{
    struct rj_following *following = session->following;
    if (following->ha->setup.store_conf->flush_mode == RJ_FLUSH_SYNC)
        RJ_TRY(rj_flush(following->store, err));
    RJ_TRY(rj_store_health(following->store, err));
    struct rj_log_state log = rj_store_log_state(following->store);
    if (log.is_damaged)
        return rj_error_set(err, RJ_ECORRUPT, "a read has found this slave's log damaged");
    int64_t now_ms = rj_monotonic_ms();
    bool is_level = following->upstream.is_level = following->mirror.is_level;
    if (is_level) /* Until then, a topic here may be an earlier one of the same name. */
        offer_offsets(session, now_ms);
    if (is_level && !session->is_acked_level) /* It may take long, so before anyone waits. */
        on_level(following);
    rj_ha_set_upstream(following->ha, &following->upstream);
    if (log.kept == session->acked && is_level == session->is_acked_level &&
        now_ms - session->acked_ms < RJ_BEAT_MS)
        return RJ_OK;
    rj_frames_put_number(&following->channel.out, RJ_FRAME_ACK, is_level ? RJ_FLAG_LEVEL : 0,
                         log.kept);
    RJ_TRY(rj_channel_send(&following->channel, err));
    session->acked = log.kept;
    session->acked_ms = now_ms;
    session->is_acked_level = is_level;
    return RJ_OK;
}

static rj_status run(struct session *session, rj_error *err)
{
    RJ_TRY(introduce(session, err));
    RJ_TRY(check_master(session, err));
    RJ_TRY(await_verdict(session, err));
    if ((session->following->must_start_over = session->following->ha->was_repaired))
        return rj_error_set(err, RJ_ECORRUPT, "this slave's log has the holes of a repair");
    RJ_TRY(align(session, err));
    for (;;) {
        RJ_TRY(take_frames(session, err));
        RJ_TRY(acknowledge(session, err));
        RJ_TRY(rj_channel_turn(&session->following->channel, RJ_BEAT_MS, err));
    }
}

rj_status rj_follow_ramjet(struct rj_following *following, rj_error *err)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return rj_error_nomem(err);
    session->following = following;
    rj_status rc = run(session, err);
    following->must_start_over |=
        following->upstream.is_connected && rj_store_log_state(following->store).is_damaged;
    /* The master had more. A SYNC_MASTER had promised nobody that it was here. */
    struct rj_upstream *upstream = &following->upstream;
    size_t torn_bytes = rj_channel_input(&following->channel).size + session->inflow.partial.size;
    if (upstream->is_connected && upstream->role == RJ_ASYNC_MASTER &&
        torn_bytes > RJ_FRAME_HEAD_BYTES + RJ_LOG_HEAD_BYTES)
        upstream->end = RJ_MAX(upstream->end, session->inflow.received + 1);
    rj_inflow_free(&session->inflow);
    rj_buf_free(&session->scratch);
    free(session);
    return rc;
}
