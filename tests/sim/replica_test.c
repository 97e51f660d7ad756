/* Replication on simulated disks. Whatever fails, dies or changes its role, a slave that catches up
 * equals its master, a store shows nothing past its limit, and a new master numbers on.
 *
 * RAMJET_SEED and RAMJET_CUTS are as for crash_test. RAMJET_TRACE=1 prints what happens. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "storage/carry.h"
#include "storage/offsets.h"
#include "storage/set_aside.h"
#include "tests/sim/replicas.h"
#include "tests/unit/unit.h"

enum { DEFAULT_CUTS = 3000, RUN_STEPS = 600, HOUR_MS = 3600000 };

struct group group;
struct tally tally;
rj_error err;

static char directory[] = "/dev/shm/ramjet-sim-XXXXXX";
static rj_fs real_fs = {&rj_posix_fs_ops};

int pick(int64_t bound)
{
    return (int)unit_random(&group.random, (uint64_t)bound);
}

void trace(const struct member *member, const char *format, ...)
{
    if (!group.is_traced)
        return;
    struct rj_log_state log =
        member->store ? rj_store_log_state(member->store) : (struct rj_log_state){0};
    printf("%s %td [%" PRId64 " %" PRId64 " %" PRId64 "] ",
           member == group.master ? "master" : "slave ", member - group.members, log.start,
           log.confirmed, log.written);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

void give_up(const struct member *member, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)rj_fs_remove_tree(&real_fs, directory, NULL);
    ck_abort_msg("%s %td: %s; replay with RAMJET_CUTS=1 RAMJET_SEED=%" PRIu64,
                 member == group.master ? "master" : "slave", member - group.members, text,
                 group.seed);
    abort();
}

bool succeeded(const struct member *member, rj_status rc)
{
    if (rc == RJ_OK)
        return true;
    REQUIRE(member, member->disk.faults > member->known_faults, "for no reason, %s", err.text);
    trace(member, "fails: %s", err.text);
    return false;
}

void limit_confirmed(struct member *member, int64_t log_offset)
{
    member->limit = RJ_MAX(member->limit, log_offset);
    group.most_confirmed = RJ_MAX(group.most_confirmed, log_offset);
    rj_store_limit_confirmed(member->store, log_offset);
}

bool save_epochs(struct member *member)
{
    rj_buf list = {0};
    rj_buf_add(&list, member->epochs.items, member->epochs.count * sizeof(struct rj_epoch));
    rj_status rc = rj_store_save_history(member->store, &list, &err);
    rj_buf_free(&list);
    return succeeded(member, rc);
}

static bool load_epochs(struct member *member)
{
    rj_buf list = {0};
    rj_status rc = rj_store_load_history(member->store, &list, &err);
    REQUIRE(
        member,
        rj_epochs_set(&member->epochs, RJ_BUF_ITEMS(&list, int64_t), RJ_BUF_COUNT(&list, int64_t)),
        "its epochs are out of order");
    rj_buf_free(&list);
    return succeeded(member, rc);
}

static bool lead(struct member *master)
{
    rj_store *store = master->store;
    trace(master, "leads");
    group.has_cut_confirmed |= store->written < group.most_confirmed;
    if (master->conf->is_replica && !succeeded(master, rj_store_lead(store, &err)))
        return false;
    rj_epochs_open(&master->epochs, (struct rj_epoch){rj_epochs_term(&master->epochs) + 1,
                                                      group.next_id++, store->written});
    bool leads = save_epochs(master);
    for (int topic = TIMERS; topic < TOPICS && leads; topic++)
        leads = succeeded(master, rj_store_create_topic(store, topic_names[topic], 1, &err));
    rj_store_allow_carrying(store);
    return leads;
}

static void spare(struct member *member)
{
    member->disk.halt_at = member->disk.fail_count = 0;
    member->known_faults = member->disk.faults;
}

static void doom(struct member *member, int calls_max)
{
    struct sim_disk *disk = &member->disk;
    int64_t call = disk->calls + 1 + pick(calls_max);
    if (pick(2)) {
        disk->halt_at = call;
        return;
    }
    disk->fail_from = call;
    disk->fail_count = pick(3) ? 1 : 1 + pick(5);
    disk->fail_errno = pick(2) ? EIO : ENOSPC;
}

static void drop_connections(struct member *member)
{
    for (struct member *slave = group.members; slave < group.members + group.count; slave++) {
        if (member == slave || member == group.master)
            disconnect(slave);
    }
}

static void stop(struct member *member, bool is_clean)
{
    drop_connections(member);
    if (!member->store)
        return;
    trace(member, is_clean ? "closes" : "dies");
    if (group.fails_over)
        rj_store_resign(member->store);
    if (is_clean)
        succeeded(member, rj_store_close(member->store, &err));
    else
        rj_store_abandon(member->store);
    member->store = NULL;
}

static bool is_broken(const struct member *member)
{
    /* A failed sync may have lost bytes before the store hears of it. */
    return member->disk.halted || member->disk.sync_faults > 0 || member->store->failed;
}

static void restart(struct member *member)
{
    struct sim_disk *disk = &member->disk;
    rj_store_conf *conf = member->conf;
    conf->is_replica = group.fails_over || member != group.master;
    do {
        stop(member, false);
        bool cuts_power = pick(2);
        (cuts_power ? sim_disk_cut_power : sim_disk_kill)(disk);
        trace(member, cuts_power ? "opens after a power cut" : "opens");
        tally.cuts += cuts_power;
        disk->sync_faults = 0;
        spare(member);
        if (pick(5) == 0)
            doom(member, 100);
    } while (
        !succeeded(member, rj_store_open(member->directory.text, conf, &member->store, &err)) ||
        !load_epochs(member) || (member == group.master && !lead(member)) || is_broken(member));
    spare(member);
    int64_t confirmed = member->store->confirmed;
    REQUIRE(member, confirmed <= member->limit, "it shows %" PRId64 ", past its limit of %" PRId64,
            confirmed, member->limit);
    check_against_log(member);
}

/* LMDB's file is on the real disk. */
static void empty_real_directory(const struct member *member)
{
    rj_path state;
    rj_path_format(&state, "%s/ramjet", member->directory.text);
    EXPECT_OK(rj_fs_remove_tree(&real_fs, state.text, &err));
    EXPECT_OK(rj_fs_make_directories(&real_fs, state.text, false, &err));
}

/* A store that was being set aside either does not open, or has all of its log or none. */
static void check_interrupted(struct member *slave, struct rj_log_state before)
{
    (pick(2) ? sim_disk_cut_power : sim_disk_kill)(&slave->disk);
    spare(slave);
    rj_status rc = rj_store_open(slave->directory.text, slave->conf, &slave->store, &err);
    REQUIRE(slave, rc == RJ_OK || rc == RJ_ECORRUPT, "%s", err.text);
    if (rc == RJ_OK && slave->store->written > 0) {
        REQUIRE(slave, slave->store->log.start <= before.start, "it opens with a part of its log");
        check_against_log(slave);
    }
    stop(slave, false);
}

void start_over(struct member *slave)
{
    trace(slave, "starts over");
    struct rj_log_state before = rj_store_log_state(slave->store);
    stop(slave, false);
    sim_disk_kill(&slave->disk);
    for (;;) {
        spare(slave);
        slave->disk.now_ms++;
        if (pick(2))
            doom(slave, 100);
        if (succeeded(slave, rj_store_set_aside(slave->directory.text, slave->conf, &err)))
            break;
        check_interrupted(slave, before);
    }
    empty_real_directory(slave);
    slave->limit = group.fails_over ? 0 : INT64_MAX;
    slave->was_level = false;
    restart(slave);
    REQUIRE(slave, slave->store->written == 0, "it is not empty");
    tally.fresh_starts++;
}

static void promote(struct member *slave)
{
    struct member *deposed = group.master;
    stop(deposed, pick(3) == 0);
    group.master = slave;
    deposed->was_level = true;
    if (!lead(slave) || is_broken(slave))
        restart(slave);
    restart(deposed);
    tally.promotions++;
}

static void compare(struct member *slave)
{
    spare(slave);
    spare(group.master);
    catch_up(slave);
    trace(slave, "has caught up");
    check_against_master(slave);
    check_against_log(slave);
    check_against_log(group.master);
    rj_status rc = rj_store_drop_aside(slave->store, &err);
    REQUIRE(slave, rc == RJ_OK || rc == RJ_EBUSY, "%s", err.text);
}

/* A slave that has everything numbers on as its master would have, even if it has just died. */
static void hand_over(struct member *slave)
{
    compare(slave);
    int64_t ends[TOPICS * QUEUES], written = slave->store->written;
    for (int i = 0; i < TOPICS * QUEUES; i++)
        ends[i] = queue_end(group.master, i / QUEUES, i % QUEUES);
    if (pick(2))
        restart(slave);
    promote(slave);
    for (int i = 0; i < TOPICS * QUEUES && slave->store->written == written; i++) {
        int64_t end = queue_end(slave, i / QUEUES, i % QUEUES);
        REQUIRE(slave, end == ends[i], "it numbers %s %d from %" PRId64 ", not from %" PRId64,
                topic_names[i / QUEUES], i % QUEUES, end, ends[i]);
    }
}

/* What a consumer commits on a slave that is cut off reaches the master afterwards. */
static void consume_while_cut_off(struct member *slave)
{
    compare(slave);
    disconnect(slave);
    int topic = pick(USER_TOPICS), queue_id = pick(QUEUES);
    const char *name = topic_names[topic], *consumers = group_names[pick(GROUPS)];
    int64_t end = queue_end(slave, topic, queue_id), written = slave->store->written, offset = -1;
    if (end < 0)
        return;
    EXPECT_OK(rj_store_set_group_offset(slave->store, consumers, name, queue_id, end, &err));
    EXPECT_OK(rj_store_sync(slave->store, &err));
    if (pick(2))
        restart(slave);
    REQUIRE(slave, slave->store->written == written, "synced records were lost");
    connect_slave(slave);
    for (int i = pick(4); i > 0; i--) {
        send_some(slave);
        receive_some(slave);
    }
    compare(slave);
    (void)rj_store_get_group_offset(group.master->store, consumers, name, queue_id, &offset, &err);
    REQUIRE(slave, offset >= end, "its offset in %s %d was lost", name, queue_id);
}

static void take_rare_step(struct member *member, struct member *slave)
{
    int lot = pick(100);
    if (lot < 30) {
        doom(member, pick(2) ? 10 : 100);
    } else if (lot < 42) {
        stop(member, pick(3) == 0);
        restart(member);
    } else if (lot < 52) {
        disconnect(slave);
    } else if (lot < 66) {
        for (struct member *each = group.members; each < group.members + group.count; each++)
            each->disk.now_ms += HOUR_MS;
    } else if (lot < 68) {
        start_over(slave);
    } else if (lot < 80) {
        if (slave->was_level)
            promote(slave);
    } else if (lot < 85) {
        hand_over(slave);
    } else if (lot < 88) {
        consume_while_cut_off(slave);
    } else {
        compare(slave);
    }
}

static void take_step(void)
{
    struct member *member = &group.members[pick(group.count)], *slave;
    do
        slave = &group.members[pick(group.count)];
    while (slave == group.master);
    int lot = pick(100);
    if (lot < 28)
        work_as_master(group.master);
    else if (lot < 50)
        work_as_any(member);
    else if (lot < 55)
        connect_slave(slave);
    else if (lot < 70)
        send_some(slave);
    else if (lot < 86)
        receive_some(slave);
    else if (lot < 88)
        offer_offsets(slave);
    else
        take_rare_step(member, slave);
    for (struct member *each = group.members; each < group.members + group.count; each++) {
        if (is_broken(each))
            restart(each);
        each->known_faults = each->disk.faults;
    }
}

static void set_up(struct member *member)
{
    rj_path_format(&member->directory, "%s/%td", directory, member - group.members);
    empty_real_directory(member);
    sim_disk_init(&member->disk, unit_random(&group.random, UINT64_MAX), member->directory.text);
    member->limit = group.fails_over ? 0 : INT64_MAX;
    EXPECT_OK(rj_store_conf_new(&member->conf, &err));
    rj_store_conf *conf = member->conf;
    EXPECT_OK(rj_store_conf_set(conf, "deleteWhen", SIM_EVERY_HOUR, &err));
    conf->fs = &member->disk.fs;
    conf->no_threads = true;
    conf->journal_span_bytes = 400;
    conf->awaits_replicas = group.fails_over;
    conf->flush_mode = pick(2) ? RJ_FLUSH_SYNC : RJ_FLUSH_ASYNC;
    conf->index_enabled = pick(4) > 0;
    conf->cold_age_seconds = pick(3) ? -1 : 0;
    conf->retention_hours = 1 + pick(3);
    conf->segment_bytes = 4096;
    conf->queue_file_bytes = 10 * RJ_ENTRY_BYTES;
    conf->index_slot_count = 16;
    conf->index_entry_count = 100;
    conf->clean_pause_ms = 0;
    restart(member);
}

static void live(uint64_t seed)
{
    memset(&group, 0, sizeof group);
    group.seed = group.random = seed;
    group.is_traced = getenv("RAMJET_TRACE");
    group.fails_over = seed % 2;
    group.most_confirmed = group.fails_over ? 0 : INT64_MAX;
    group.count = 2 + pick(2);
    group.master = group.members;
    for (struct member *member = group.members; member < group.members + group.count; member++)
        set_up(member);
    for (int step = 0; step < RUN_STEPS; step++)
        take_step();
    for (struct member *member = group.members; member < group.members + group.count; member++) {
        if (member != group.master)
            compare(member);
    }
    for (struct member *member = group.members; member < group.members + group.count; member++) {
        stop(member, false);
        rj_store_conf_free(member->conf);
        sim_disk_destroy(&member->disk);
    }
}

START_TEST(replicas_agree_whatever_happens)
{
    const char *text = getenv("RAMJET_CUTS");
    int64_t cuts = text ? strtoll(text, NULL, 10) : DEFAULT_CUTS;
    ck_assert_ptr_nonnull(mkdtemp(directory));
    for (uint64_t seed = unit_seed(); tally.cuts < cuts; seed++)
        live(seed);
    EXPECT_OK(rj_fs_remove_tree(&real_fs, directory, &err));
    printf("%" PRId64 " power cuts, %" PRId64 " promotions, %" PRId64 " truncations, %" PRId64
           " fresh starts, %" PRId64 " at a later segment, %" PRId64 " comparisons, %" PRId64
           " records checked\n",
           tally.cuts, tally.promotions, tally.truncations, tally.fresh_starts,
           tally.late_beginnings, tally.comparisons, tally.records);
    ck_assert(text || (tally.truncations > 0 && tally.late_beginnings > 0 && tally.records > 0));
}
END_TEST

void unit_suite(TCase *tests)
{
    tcase_add_test(tests, replicas_agree_whatever_happens);
    if (getenv("RAMJET_CUTS"))
        tcase_set_timeout(tests, 0);
}
