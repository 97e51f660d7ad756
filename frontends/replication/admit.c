/* A master's side of the handshake. No slave counts for anything until its log is known to be a
 * prefix of the master's. */
#include <stdlib.h>

#include "acl/acl.h"
#include "common/bytes.h"
#include "frontends/replication/frames.h"
#include "frontends/replication/handshake.h"
#include "frontends/replication/serve.h"
#include "storage/replica.h"

enum {
    DIGEST_BYTES = 64 << 10,
    CLASSIC_SILENCE_MAX_MS = 20000, /* Apache's slave speaks every five seconds. */
};

struct meeting {
    struct rj_nonces nonces;
    struct rj_introduction own, slave;
    rj_buf scratch;
    bool must_start_over;
};

/* A slave reads every topic, so under access control it has to show a secret or an address. */
static bool is_stranger(const struct rj_serving *serving)
{
    rj_acl *acl = serving->core->setup.acl;
    return acl && !rj_acl_trusts(acl, &serving->peer);
}

static rj_status admit_classic(struct rj_serving *serving, int64_t end, rj_error *err)
{
    const struct rj_ha_conf *conf = serving->ha->conf;
    struct rj_log_state log = rj_store_log_state(serving->store);
    if (serving->ha->fails_over)
        return rj_error_set(err, RJ_EINVAL, "it speaks Apache's protocol, which has no failover");
    if (*conf->secret && !conf->allows_classic)
        return rj_error_set(
            err, RJ_EINVAL,
            "it speaks Apache's protocol, which has no haSecret; see haAllowClassic");
    if (is_stranger(serving))
        return rj_error_set(err, RJ_EDENIED,
                            "it speaks Apache's protocol, which has no credentials; with "
                            "aclEnable, its address must be in globalWhiteRemoteAddresses");
    if (serving->tls->is_required && !conf->allows_classic)
        return rj_error_set(err, RJ_EINVAL,
                            "it speaks Apache's protocol, which has no TLS; see haAllowClassic");
    if (!rj_ha_is_master(serving->ha))
        return rj_error_set(err, RJ_EINVAL, "this broker is no master");
    if (end < 0 || end > log.written)
        return rj_error_set(err, RJ_EINVAL,
                            "it claims a log up to %" PRId64 ", but this one ends at %" PRId64
                            "; if it is a slave of this master, empty its store",
                            end, log.written);
    if (end > 0 && end < log.start)
        return rj_error_set(err, RJ_EINVAL,
                            "its log ends at %" PRId64 ", and all below %" PRId64
                            " has expired here; empty its store",
                            end, log.start);
    serving->follower.is_classic = true;
    serving->sent = RJ_MAX(end, log.start);
    return RJ_OK;
}

/* Decides from the two introductions where the copy goes on, and which bytes are to show that. */
static rj_status find_common_end(struct meeting *meeting, rj_error *err)
{
    struct rj_introduction *own = &meeting->own;
    const struct rj_introduction *slave = &meeting->slave;
    bool share_epoch;
    int64_t end =
        rj_epochs_common_end(&own->epochs, own->end, &slave->epochs, slave->end, &share_epoch);
    int64_t start = RJ_MAX(own->start, slave->start);
    own->digest_from = own->common_end = own->start;
    if (slave->start == slave->end && slave->start <= own->start)
        return RJ_OK;
    if (end > start || (end == start && share_epoch)) {
        int64_t last_segment =
            end > start ? (end - 1) / own->segment_bytes * own->segment_bytes : end;
        own->digest_from = RJ_MAX(last_segment, end - DIGEST_BYTES);
        own->common_end = end;
        return RJ_OK;
    }
    meeting->must_start_over =
        slave->start == slave->end || slave->end <= (share_epoch ? own->end : own->start);
    if (meeting->must_start_over)
        return rj_error_set(err, RJ_ENOTFOUND,
                            "its log, from %" PRId64 " to %" PRId64
                            ", does not join on to the master's, which begins at %" PRId64,
                            slave->start, slave->end, own->start);
    /* The master may be the one that has been emptied, or put back from a backup. */
    return rj_error_set(err, RJ_EINVAL,
                        "the slave's log has nothing in common with the master's; promote the "
                        "slave if its messages are the ones to keep, or else empty its store");
}

static rj_status compare_bytes(struct rj_serving *serving, struct meeting *meeting, rj_error *err)
{
    const struct rj_introduction *own = &meeting->own;
    struct rj_replica_frame frame;
    uint32_t crc;
    RJ_TRY(rj_frames_take(&serving->channel, true, &meeting->scratch, &frame, err));
    if (frame.kind != RJ_FRAME_DIGEST || frame.payload.size != sizeof(int64_t))
        return rj_frames_unexpected(&frame, err);
    RJ_TRY(rj_store_checksum(serving->store, own->digest_from, own->common_end, &crc, err));
    if (rj_get_i64(frame.payload.data) == crc)
        return RJ_OK;
    rj_status rc = rj_store_verify(serving->store, own->digest_from, own->common_end, err);
    if (rc != RJ_OK)
        return rj_error_wrap(err, rc, "the logs differ, and the master's is not sound");
    meeting->must_start_over = true;
    return rj_error_set(err, RJ_ECORRUPT, "its log differs from the master's before %" PRId64,
                        own->common_end);
}

static rj_status secure_if_asked(struct rj_serving *serving, rj_error *err)
{
    bool is_tls;
    RJ_TRY(rj_channel_await_tls(&serving->channel, &is_tls, err));
    return is_tls ? rj_channel_secure(&serving->channel, serving->tls, NULL, err) : RJ_OK;
}

static rj_status meet(struct rj_serving *serving, struct meeting *meeting, rj_error *err)
{
    struct rj_channel *channel = &serving->channel;
    const char *secret = serving->ha->conf->secret;
    struct rj_replica_frame frame;
    rj_greeting_put(&channel->out, &meeting->nonces);
    RJ_TRY(secure_if_asked(serving, err));
    RJ_TRY(rj_frames_take(channel, true, &meeting->scratch, &frame, err));
    if (serving->tls->is_required && !channel->layer)
        return rj_error_set(err, RJ_EINVAL,
                            "the slave speaks plain text, but the master's tls.server.mode is "
                            "enforcing; set useTLS=true on the slave");
    if (frame.kind != RJ_FRAME_HELLO)
        return rj_frames_unexpected(&frame, err);
    if (!*secret && is_stranger(serving))
        return rj_error_set(err, RJ_EDENIED,
                            "the master has aclEnable; give both an haSecret, or put the slave's "
                            "address in globalWhiteRemoteAddresses");
    rj_introduction_of(serving->ha, serving->group, &meeting->own);
    if (meeting->own.role == RJ_SLAVE)
        return rj_error_set(err, RJ_EAGAIN, "this broker is no master");
    RJ_TRY(rj_introduction_take(frame.payload, &meeting->own, secret, &meeting->nonces,
                                &meeting->slave, err));
    serving->follower.member = meeting->slave.member;
    if (serving->ha->fails_over != (meeting->slave.member.token != 0))
        return rj_error_set(err, RJ_EINVAL, "only one of master and slave has etcdEndpoints");
    /* The slave must know who tells it to start over, so it is welcomed either way. */
    rj_status rc = find_common_end(meeting, err);
    size_t start = rj_frames_begin(&channel->out);
    rj_introduction_put(&channel->out, &meeting->own, secret, &meeting->nonces);
    rj_frames_end(&channel->out, start, RJ_FRAME_WELCOME, 0, NULL);
    if (rc == RJ_OK)
        return compare_bytes(serving, meeting, err);
    (void)rj_frames_take(channel, true, &meeting->scratch, &frame, NULL);
    return rc;
}

static rj_status admit_ramjet(struct rj_serving *serving, rj_error *err)
{
    struct meeting *meeting = calloc(1, sizeof *meeting);
    if (!meeting)
        return rj_error_nomem(err);
    struct rj_channel *channel = &serving->channel;
    rj_status rc = meet(serving, meeting, err);
    if (rc == RJ_OK) {
        rj_frames_put(&channel->out, RJ_FRAME_GO, 0, RJ_NO_STR);
        serving->sent = meeting->own.common_end;
        serving->compresses = meeting->own.compresses || meeting->slave.compresses;
    } else if (meeting->must_start_over) {
        rj_frames_put(&channel->out, RJ_FRAME_START_OVER, 0, rj_str_of(err->text));
        (void)rj_channel_flush(channel, NULL);
    } else {
        (void)rj_frames_refuse(channel, rc, err);
    }
    rj_buf_free(&meeting->scratch);
    free(meeting);
    return rc;
}

rj_status rj_serving_admit(struct rj_serving *serving, rj_error *err)
{
    struct rj_channel *channel = &serving->channel;
    int64_t own_silence_max_ms = channel->silence_max_ms;
    channel->silence_max_ms = CLASSIC_SILENCE_MAX_MS;
    RJ_TRY(rj_channel_need(channel, sizeof(int64_t), err));
    int64_t first = rj_get_i64(rj_channel_input(channel).data);
    if (first != RJ_PROBE)
        return admit_classic(serving, first, err); /* That is its first report too. */
    rj_channel_consume(channel, sizeof first);
    channel->silence_max_ms = own_silence_max_ms;
    return admit_ramjet(serving, err);
}
