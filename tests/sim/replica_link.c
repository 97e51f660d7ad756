/* What frontends/replication does with two stores, with a list of frames for a socket. */
#include "storage/fetch.h"
#include "storage/flush.h"
#include "storage/offsets.h"
#include "storage/recovery.h"
#include "tests/sim/replicas.h"

enum { PIECE_MAX_BYTES = 3000, CATCH_UP_ROUNDS_MAX = 10000, NOWHERE = -1 };

void disconnect(struct member *slave)
{
    struct connection *connection = &slave->connection;
    if (!connection->is_open)
        return;
    trace(slave, "disconnects");
    rj_feed_close(group.master->store, &connection->feed);
    rj_buf_free(&connection->early);
    rj_buf_free(&connection->late);
    for (size_t i = 0; i < connection->frames.count; i++)
        rj_buf_free(&connection->frames.items[i].bytes);
    sim_free(connection->frames.items);
    rj_inflow_free(&connection->inflow);
    rj_mirror_free(&connection->mirror);
    *connection = (struct connection){0};
}

static int64_t find_common_end(const struct member *slave)
{
    struct rj_log_state ours = rj_store_log_state(slave->store);
    struct rj_log_state theirs = rj_store_log_state(group.master->store);
    bool share_epoch;
    int64_t end = rj_epochs_common_end(&group.master->epochs, theirs.written, &slave->epochs,
                                       ours.written, &share_epoch);
    int64_t start = RJ_MAX(ours.start, theirs.start);
    if (ours.start == ours.written && ours.start <= theirs.start)
        return theirs.start;
    return end > start || (end == start && share_epoch) ? end : NOWHERE;
}

/* No disk here changes a byte, so the epochs alone must be right about what is common. */
static bool compare_bytes(const struct member *slave, int64_t end)
{
    const struct member *master = group.master;
    int64_t from = RJ_MAX(slave->store->log.start, master->store->log.start);
    uint32_t ours, theirs;
    if (!succeeded(slave, rj_store_checksum(slave->store, from, end, &ours, &err)) ||
        !succeeded(master, rj_store_checksum(master->store, from, end, &theirs, &err)))
        return false;
    REQUIRE(slave, ours == theirs, "the logs differ before %" PRId64, end);
    return true;
}

static bool align(struct member *slave, int64_t end)
{
    rj_store *store = slave->store;
    if (store->log.start == store->written) {
        tally.late_beginnings += end > store->written;
        slave->limit = RJ_MAX(slave->limit, end);
        if (!succeeded(slave, rj_store_begin_at(store, end, &err)))
            return false;
    } else if (end < store->written) {
        tally.truncations++;
        group.has_cut_confirmed |= end < group.most_confirmed;
        if (!succeeded(slave, rj_store_truncate(store, end, &err)))
            return false;
        slave->limit = group.fails_over ? RJ_MIN(slave->limit, end) : slave->limit;
    }
    slave->epochs = group.master->epochs;
    return save_epochs(slave);
}

void connect_slave(struct member *slave)
{
    struct connection *connection = &slave->connection;
    if (connection->is_open)
        return;
    if (find_common_end(slave) == NOWHERE || slave->store->damaged)
        start_over(slave);
    int64_t end = find_common_end(slave);
    trace(slave, "connects at %" PRId64, end);
    slave->was_level = false;
    if (!compare_bytes(slave, end) || !align(slave, end))
        return;
    *connection = (struct connection){.is_open = true,
                                      .sent = end,
                                      .inflow = {.store = slave->store, .received = end},
                                      .mirror.store = slave->store};
    if (!succeeded(group.master,
                   rj_feed_open(group.master->store, &connection->feed, &connection->early,
                                &connection->late, &connection->late_at, &err)))
        disconnect(slave);
}

static void send_changes(struct connection *connection, rj_buf *changes)
{
    for (size_t at = 0; at < changes->size;) {
        struct frame frame = {0};
        size_t end = at;
        do
            end += rj_change_size(changes->data + end);
        while (end < changes->size && pick(6) > 0);
        rj_buf_add(&frame.bytes, changes->data + at, end - at);
        SIM_PUSH(&connection->frames, frame);
        at = end;
    }
    rj_buf_free(changes);
}

/* An empty piece still tells what is confirmed. */
static bool send_piece(struct connection *connection)
{
    rj_store *store = group.master->store;
    struct frame frame = {
        .is_log = true, .log_offset = connection->sent, .confirmed = store->confirmed};
    int64_t end = connection->sent + 1 + pick(pick(4) > 0 ? PIECE_MAX_BYTES : 20);
    end = RJ_MIN(end, connection->late_at);
    bool is_read = connection->sent >= store->log.start &&
                   (end == connection->sent ||
                    succeeded(group.master, rj_store_read_raw(store, connection->sent, end,
                                                              &frame.bytes, &frame.stamped, &err)));
    connection->sent += (int64_t)frame.bytes.size;
    SIM_PUSH(&connection->frames, frame);
    return is_read;
}

void send_some(struct member *slave)
{
    struct connection *connection = &slave->connection;
    if (!connection->is_open)
        return;
    bool holds_late = connection->late.size > 0;
    int64_t written;
    succeeded(group.master, rj_feed_take(group.master->store, &connection->feed, &connection->early,
                                         holds_late ? NULL : &connection->late, &written, &err));
    if (!holds_late)
        connection->late_at = written;
    send_changes(connection, &connection->early);
    do {
        if (!send_piece(connection)) {
            disconnect(slave);
            return;
        }
    } while (connection->sent < connection->late_at && pick(3) > 0);
    if (connection->sent == connection->late_at)
        send_changes(connection, &connection->late);
}

static void trace_changes(const struct member *slave, rj_str changes)
{
    for (struct rj_change change; rj_change_take(&changes, &change, NULL) == RJ_OK;)
        trace(slave, "is told change %d of \"%.*s\": %" PRId64 " %" PRId64 " %" PRId64, change.kind,
              RJ_SHOW(change.name), change.numbers[0], change.numbers[1], change.numbers[2]);
}

static bool receive(struct member *slave, const struct frame *frame)
{
    struct connection *connection = &slave->connection;
    rj_str bytes = rj_buf_str(&frame->bytes);
    if (!frame->is_log) {
        trace_changes(slave, bytes);
        rj_status rc = rj_mirror_apply(&connection->mirror, bytes, &err);
        REQUIRE(slave, !slave->store->damaged || group.has_cut_confirmed, "%s", err.text);
        return !slave->store->damaged && succeeded(slave, rc);
    }
    if (!succeeded(slave, rj_inflow_add(&connection->inflow, frame->log_offset, bytes,
                                        frame->stamped, &err)))
        return false;
    if (group.fails_over)
        limit_confirmed(slave, frame->confirmed);
    trace(slave, "has taken a piece");
    return true;
}

void receive_some(struct member *slave)
{
    struct connection *connection = &slave->connection;
    bool is_sound = connection->is_open;
    while (is_sound && connection->delivered < connection->frames.count && pick(10) > 0)
        is_sound = receive(slave, &connection->frames.items[connection->delivered++]);
    if (is_sound && slave->conf->flush_mode == RJ_FLUSH_SYNC)
        is_sound = succeeded(slave, rj_flush(slave->store, &err));
    if (!is_sound) {
        disconnect(slave);
        return;
    }
    slave->was_level = connection->mirror.is_level;
    if (group.fails_over && slave->was_level && pick(2))
        limit_confirmed(group.master, rj_store_kept(slave->store));
}

static void merge_offset(struct rj_change change, rj_buf *answers)
{
    rj_store *store = group.master->store;
    int32_t queue_id = (int32_t)change.numbers[0];
    change.kind = RJ_CHANGE_OFFSET_TAKEN;
    rj_change_put(answers, &change);
    struct rj_topic *topic = rj_store_topic(store, change.name);
    if (!topic)
        return;
    int64_t ours = rj_store_committed_offset(store, change.text, topic, queue_id);
    int64_t theirs = RJ_MIN(change.numbers[1], rj_store_queue_end(store, topic, queue_id));
    change = rj_change_of_offset(change.name, change.text, queue_id, RJ_MAX(ours, theirs));
    succeeded(group.master,
              rj_store_commit_offset(store, change.text, topic, queue_id, change.numbers[1], &err));
    rj_change_put(answers, &change);
    rj_topic_release(topic);
}

void offer_offsets(struct member *slave)
{
    if (!slave->connection.is_open)
        return;
    rj_buf offers = {0};
    rj_store_list_local_offsets(slave->store, &offers);
    struct rj_change change;
    for (rj_str rest = rj_buf_str(&offers); rj_change_take(&rest, &change, NULL) == RJ_OK;)
        merge_offset(change, &slave->connection.early);
    rj_buf_free(&offers);
    if (!succeeded(group.master, rj_store_save_offsets(group.master->store, &err)))
        disconnect(slave);
}

static bool is_idle(const struct connection *connection)
{
    return connection->is_open && connection->delivered == connection->frames.count &&
           connection->sent == group.master->store->written &&
           connection->feed.early.size + connection->feed.late.size == 0;
}

void catch_up(struct member *slave)
{
    struct connection *connection = &slave->connection;
    succeeded(group.master, rj_flush(group.master->store, &err));
    if (group.fails_over)
        limit_confirmed(group.master, group.master->store->written);
    /* The second time round has the answers to the offers. */
    for (int round = 0, idle_count = 0; idle_count < 2; round++) {
        REQUIRE(slave, round < CATCH_UP_ROUNDS_MAX, "it never catches up");
        connect_slave(slave);
        offer_offsets(slave);
        send_some(slave);
        while (connection->delivered < connection->frames.count)
            receive_some(slave);
        idle_count = is_idle(connection) ? idle_count + 1 : 0;
    }
    REQUIRE(slave, connection->mirror.is_level, "it has all, and is not level");
}
