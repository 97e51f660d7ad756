#include "frontends/replication/classic_poll.h"

#include <stdio.h>

#include "common/clock.h"
#include "frontends/replication/classic_tables.h"
#include "frontends/replication/classic_vitals.h"
#include "remoting/codes.h"
#include "storage/apache_files.h"
#include "storage/apache_trail.h"
#include "storage/offsets.h"
#include "storage/replica.h"

enum { POLL_INTERVAL_MS = 1000, AWAIT_INTERVAL_MS = 20, PUSHES_PER_POLL_MAX = 4096 };

static rj_status take_table(const struct rj_classic_poll *poll, enum rj_apache_file which,
                            json_t **table, rj_error *err)
{
    return rj_classic_table(&poll->link, rj_apache_files[which].member, table, err);
}

static rj_status poll_vitals(struct rj_classic_poll *poll, rj_error *err)
{
    struct rj_following *following = poll->following;
    RJ_TRY(rj_classic_ask_vitals(&poll->link, following, err));
    memcpy(following->upstream.address, poll->address, sizeof poll->address);
    rj_ha_set_upstream(following->ha, &following->upstream);
    int64_t start = following->upstream.start;
    pthread_mutex_lock(&poll->lock);
    poll->master_start = start;
    pthread_mutex_unlock(&poll->lock);
    struct rj_log_state log = rj_store_log_state(following->store);
    if (log.written >= start || log.written == log.start)
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL,
                        "it has deleted its log below %" PRId64
                        ", and this slave's ends at %" PRId64 "; start the slave on an empty store",
                        start, log.written);
}

static rj_status poll_topics(struct rj_classic_poll *poll, rj_error *err)
{
    struct rj_following *following = poll->following;
    RJ_TRY(rj_classic_ask(&poll->link, RJ_REQ_GET_ALL_TOPIC_CONFIG, err));
    int64_t print = rj_apache_fingerprint(poll->link.reply.body);
    pthread_mutex_lock(&poll->lock);
    bool is_news = print != poll->topics_print || poll->are_topics_unsettled;
    pthread_mutex_unlock(&poll->lock);
    if (!is_news)
        return RJ_OK;
    json_t *table;
    RJ_TRY(take_table(poll, RJ_APACHE_TOPICS, &table, err));
    bool is_settled = false;
    pthread_mutex_lock(&poll->lock);
    rj_status rc = rj_classic_mirror_topics(&following->mirror, table, following->upstream.end,
                                            &is_settled, err);
    poll->are_topics_unsettled = rc != RJ_OK || !is_settled;
    pthread_mutex_unlock(&poll->lock);
    json_decref(table);
    poll->topics_print = print;
    return rc;
}

static rj_status poll_groups(struct rj_classic_poll *poll, rj_error *err)
{
    RJ_TRY(rj_classic_ask(&poll->link, RJ_REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG, err));
    int64_t print = rj_apache_fingerprint(poll->link.reply.body);
    if (print == poll->groups_print)
        return RJ_OK;
    json_t *table;
    RJ_TRY(take_table(poll, RJ_APACHE_GROUPS, &table, err));
    pthread_mutex_lock(&poll->lock);
    rj_status rc = rj_classic_mirror_groups(&poll->following->mirror, table, err);
    pthread_mutex_unlock(&poll->lock);
    json_decref(table);
    poll->groups_print = rc == RJ_OK ? print : 0;
    return rc;
}

static rj_status poll_offsets(struct rj_classic_poll *poll, struct rj_apache_progress *progress,
                              rj_error *err)
{
    json_t *table;
    RJ_TRY(rj_classic_ask(&poll->link, RJ_REQ_GET_ALL_CONSUMER_OFFSET, err));
    RJ_TRY(take_table(poll, RJ_APACHE_OFFSETS, &table, err));
    progress->passed[RJ_LINE_HALVES] =
        rj_json_int(json_object_get(table, RJ_TOPIC_HALVES "@" RJ_CHECKING_GROUP_NAME), "0", 0);
    progress->passed_ops =
        rj_json_int(json_object_get(table, RJ_TOPIC_OPS "@" RJ_CHECKING_GROUP_NAME), "0", 0);
    rj_status rc = rj_classic_mirror_offsets(poll->following->store, table, err);
    json_decref(table);
    return rc;
}

static rj_status ask_of_offset(struct rj_classic_link *link, int code,
                               const struct rj_change *offset, rj_error *err)
{
    struct rj_frame frame = rj_classic_begin(link, code);
    rj_frame_str(&frame, "consumerGroup", offset->text);
    rj_frame_str(&frame, "topic", offset->name);
    rj_frame_int(&frame, "queueId", offset->numbers[0]);
    if (code == RJ_REQ_UPDATE_CONSUMER_OFFSET)
        rj_frame_int(&frame, "commitOffset", offset->numbers[1]);
    return rj_classic_finish(link, &frame, err);
}

/* Apache takes any offset, so it is asked for its own just before. */
static rj_status push_offset(struct rj_classic_poll *poll, struct rj_change offset, rj_error *err)
{
    const struct rj_command *reply = &poll->link.reply;
    RJ_TRY(ask_of_offset(&poll->link, RJ_REQ_QUERY_CONSUMER_OFFSET, &offset, err));
    int64_t theirs = -1;
    if (reply->head.code != RJ_REPLY_QUERY_NOT_FOUND &&
        !rj_str_to_int(rj_command_field(reply, "offset"), &theirs))
        return RJ_OK; /* The next poll tries again. */
    if (theirs < offset.numbers[1])
        RJ_TRY(ask_of_offset(&poll->link, RJ_REQ_UPDATE_CONSUMER_OFFSET, &offset, err));
    int code = reply->head.code;
    if (code != RJ_REPLY_SUCCESS && code != RJ_REPLY_TOPIC_NOT_EXIST &&
        code != RJ_REPLY_SUBSCRIPTION_GROUP_NOT_EXIST)
        return RJ_OK;
    offset.kind = RJ_CHANGE_OFFSET_TAKEN;
    return rj_offsets_follow(poll->following->store, &offset, err);
}

static rj_status push_offsets(struct rj_classic_poll *poll, rj_error *err)
{
    rj_buf changes = {0};
    rj_store_list_local_offsets(poll->following->store, &changes);
    rj_status rc = changes.failed ? rj_error_nomem(err) : RJ_OK;
    rj_str rest = rj_buf_str(&changes);
    struct rj_change offset;
    for (int count = 0; rc == RJ_OK && count < PUSHES_PER_POLL_MAX &&
                        rj_change_take(&rest, &offset, NULL) == RJ_OK;
         count++)
        rc = push_offset(poll, offset, err);
    rj_buf_free(&changes);
    return rc;
}

static rj_status poll_delays(struct rj_classic_poll *poll, struct rj_apache_progress *progress,
                             rj_error *err)
{
    json_t *table;
    RJ_TRY(rj_classic_ask(&poll->link, RJ_REQ_GET_ALL_DELAY_OFFSET, err));
    RJ_TRY(take_table(poll, RJ_APACHE_DELAYS, &table, err));
    for (int line = RJ_LINE_FIRST_DELAY; line < RJ_LINE_COUNT; line++)
        progress->passed[line] = rj_delay_progress_of(table, line);
    json_decref(table);
    return RJ_OK;
}

/* 4.9 has no timers, and neither has 5.x with timerWheelEnable=false. */
static rj_status poll_timers(struct rj_classic_poll *poll, struct rj_apache_progress *progress,
                             rj_error *err)
{
    struct rj_frame frame = rj_classic_begin(&poll->link, RJ_REQ_GET_TIMER_CHECK_POINT);
    RJ_TRY(rj_classic_finish(&poll->link, &frame, err));
    if (poll->link.reply.head.code != RJ_REPLY_SUCCESS)
        return RJ_OK;
    struct rj_timer_progress timers = rj_timer_progress_decode(poll->link.reply.body);
    progress->passed[RJ_LINE_TIMERS] = timers.queue_offset;
    progress->timer_slot_ms = timers.slot_ms;
    return RJ_OK;
}

/* The log's end comes last, since it has to cover the progress. */
static rj_status poll_all(struct rj_classic_poll *poll, rj_error *err)
{
    struct rj_apache_progress progress = {0};
    RJ_TRY(poll_topics(poll, err));
    RJ_TRY(poll_groups(poll, err));
    RJ_TRY(poll_offsets(poll, &progress, err));
    RJ_TRY(poll_delays(poll, &progress, err));
    RJ_TRY(poll_timers(poll, &progress, err));
    RJ_TRY(poll_vitals(poll, err));
    if (!poll->is_awaited) { /* Or a slave that is always a little behind would never take any. */
        poll->awaited = progress;
        poll->awaited_log_offset = poll->following->upstream.end;
        poll->is_awaited = true;
    }
    return push_offsets(poll, err);
}

static rj_status take_progress_if_reached(struct rj_classic_poll *poll, rj_error *err)
{
    struct rj_following *following = poll->following;
    if (!poll->is_awaited ||
        rj_store_log_state(following->store).written < poll->awaited_log_offset)
        return RJ_OK;
    poll->is_awaited = false;
    RJ_TRY(
        rj_apache_trail_advance(following->store, &poll->awaited, following->upstream.start, err));
    following->upstream.is_level = true;
    rj_ha_set_upstream(following->ha, &following->upstream);
    return RJ_OK;
}

static rj_status dial(struct rj_classic_poll *poll, struct rj_bell *bell, rj_error *err)
{
    rj_status rc = rj_channel_dial(&poll->link.channel, poll->address, bell, err);
    if (rc == RJ_OK && poll->following->tls_for_polls)
        rc = rj_channel_secure(&poll->link.channel, poll->following->tls_for_polls, poll->address,
                               err);
    return rc == RJ_OK ? rc : rj_error_wrap(err, RJ_EIO, "its client port %s", poll->address);
}

static rj_status poll_again(struct rj_classic_poll *poll, rj_error *err)
{
    poll->due_ms = rj_monotonic_ms() + POLL_INTERVAL_MS;
    if (poll->link.channel.fd < 0)
        RJ_TRY(dial(poll, &poll->bell, err));
    RJ_TRY(poll_all(poll, err));
    rj_ha_report(poll->following->ha, RJ_PROBLEM_MASTER, NULL);
    return RJ_OK;
}

/* A master that is slow to answer may still be waiting for the stream, so that goes on. */
static void step(void *context)
{
    struct rj_classic_poll *poll = context;
    rj_error why;
    rj_status rc = take_progress_if_reached(poll, &why);
    if (rc == RJ_OK && !poll->has_failed && rj_monotonic_ms() >= poll->due_ms)
        rc = poll_again(poll, &why);
    if (rc == RJ_EINVAL && !poll->has_failed) {
        poll->failure = why;
        poll->has_failed = true;
    } else if (rc != RJ_OK && !poll->bell.is_stopping) {
        rj_channel_close(&poll->link.channel);
        rj_error_prefix(&why, "cannot poll the master");
        rj_ha_report(poll->following->ha, RJ_PROBLEM_MASTER, why.text);
    }
    int64_t left_ms = poll->due_ms - rj_monotonic_ms();
    poll->worker.interval_ms =
        poll->is_awaited ? AWAIT_INTERVAL_MS : RJ_MAX(left_ms, AWAIT_INTERVAL_MS);
}

/* Apache's replication port is the one after its client port, unless 5.x is told otherwise. */
static rj_status find_address(struct rj_classic_poll *poll, rj_error *err)
{
    const struct rj_following *following = poll->following;
    if (*following->client_address) {
        memcpy(poll->address, following->client_address, sizeof poll->address);
        return RJ_OK;
    }
    rj_str host;
    int port;
    RJ_TRY(rj_address_split(rj_str_of(following->ha_address), &host, &port, err));
    snprintf(poll->address, sizeof poll->address, "%.*s:%d", (int)host.size, host.data, port - 1);
    return RJ_OK;
}

rj_status rj_classic_poll_open(struct rj_classic_poll *poll, struct rj_following *following,
                               rj_error *err)
{
    *poll = (struct rj_classic_poll){
        .following = following, .link = {.channel.fd = -1, .credentials = following->credentials}};
    pthread_mutex_init(&poll->lock, NULL);
    RJ_TRY(rj_bell_open(&poll->bell, err));
    RJ_TRY(find_address(poll, err));
    RJ_TRY(dial(poll, following->channel.bell, err));
    RJ_TRY(poll_vitals(poll, err));
    int64_t written = rj_store_log_state(following->store).written, end = following->upstream.end;
    if (written <= end)
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL,
                        "its log is shorter than this slave's, %" PRId64 " against %" PRId64
                        "; make the slave the master, or start it on an empty store",
                        end, written);
}

rj_status rj_classic_poll_start(struct rj_classic_poll *poll, rj_error *err)
{
    struct rj_following *following = poll->following;
    RJ_TRY(poll_all(poll, err));
    poll->due_ms = rj_monotonic_ms() + POLL_INTERVAL_MS;
    following->upstream.is_connected = true;
    rj_ha_set_upstream(following->ha, &following->upstream);
    rj_ha_report(following->ha, RJ_PROBLEM_MASTER, NULL);
    poll->link.channel.bell = &poll->bell;
    return rj_worker_start(&poll->worker, "rj-poll", 0, step, poll, err);
}

void rj_classic_poll_close(struct rj_classic_poll *poll)
{
    if (poll->worker.running) {
        rj_bell_stop(&poll->bell);
        rj_worker_stop(&poll->worker);
        (void)take_progress_if_reached(poll, NULL); /* Without it, messages are only repeated. */
    }
    rj_channel_close(&poll->link.channel);
    rj_bell_close(&poll->bell);
    pthread_mutex_destroy(&poll->lock);
}
