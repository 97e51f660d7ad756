/* The broker's delays, timers and transactions on the simulated disk. Whatever fails, dies or is
 * truncated, each message that is still in the log comes exactly once and never early, unless its
 * recall or rollback is there too. RAMJET_SEED and RAMJET_CUTS are as for crash_test. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "frontends/core/admission.h"
#include "frontends/core/courier.h"
#include "frontends/core/verdicts.h"
#include "frontends/core/waiting.h"
#include "storage/append.h"
#include "storage/checkpoint.h"
#include "storage/clean.h"
#include "storage/flush.h"
#include "storage/recovery.h"
#include "tests/sim/disk.h"
#include "tests/unit/unit.h"

enum { DEFAULT_CUTS = 1000, RUN_STEPS = 400, HOUR_MS = 3600000, KEY_BYTES = 16 };
enum kind { DELAYED, TIMED, HALF, KIND_COUNT };

struct message {
    enum kind kind;
    char key[KEY_BYTES];
    int64_t due_ms, timer_ms, log_offset, queue_offset;
    int64_t end, cancel_end; /* In the log; 0 for a record that is not there. */
    bool was_committed;      /* Or perhaps. */
    bool is_doubtful;        /* A write for it failed, and may be in the log all the same. */
    int arrivals;
};

static struct {
    uint64_t seed, random;
    struct sim_disk disk;
    rj_store_conf *store_conf;
    struct rj_core_conf conf;
    rj_store *store;
    rj_core *core;
    struct message messages[RUN_STEPS];
    int count;
    int arrived[2 * RUN_STEPS]; /* The messages of the destination queue. */
    int64_t arrived_count;
    int64_t synced, cleaned; /* Log offsets. */
} run;

static rj_error err;
static char directory[] = "/dev/shm/ramjet-sim-XXXXXX";
static struct {
    int64_t cuts, arrivals, segments_deleted;
} total;

#define REQUIRE(condition, what)                                                          \
    do {                                                                                  \
        if (!(condition))                                                                 \
            ck_abort_msg("%s (%s); replay with RAMJET_CUTS=1 RAMJET_SEED=%" PRIu64, what, \
                         err.text, run.seed);                                             \
    } while (0)

static int pick(int64_t bound)
{
    return (int)unit_random(&run.random, (uint64_t)bound);
}

static rj_status open_core(void)
{
    struct rj_core_setup setup = {.conf = &run.conf,
                                  .store_conf = run.store_conf,
                                  .store = run.store,
                                  .store_host.size = RJ_HOST_V4_BYTES};
    RJ_TRY(rj_store_create_topic(run.store, "T", 1, &err));
    return rj_core_open(&setup, &run.core, &err);
}

static int note_arrival(void *context, const rj_message *record)
{
    (void)context;
    struct message *message = &run.messages[record->born_ms];
    REQUIRE(++message->arrivals == 1, "a message came twice");
    REQUIRE(record->store_ms >= message->due_ms, "a message came early");
    REQUIRE(message->kind != HALF || message->was_committed, "a half message came unasked");
    run.arrived[run.arrived_count++] = (int)record->born_ms;
    return 0;
}

static bool read_arrivals(void)
{
    return rj_store_read(run.store, "T", 0, run.arrived_count, SIZE_MAX, note_arrival, NULL,
                         &err) == RJ_OK;
}

/* Brings the model in line with a log that may have lost its end. */
static void accept_end(void)
{
    int64_t end = run.synced = run.store->written, min, max;
    for (struct message *message = run.messages; message < run.messages + run.count; message++) {
        message->end *= message->end <= end;
        message->cancel_end *= message->cancel_end <= end;
    }
    REQUIRE(rj_store_queue_offsets(run.store, "T", 0, &min, &max, &err) == RJ_OK, "no queue");
    while (run.arrived_count > max)
        run.messages[run.arrived[--run.arrived_count]].arrivals--;
}

static void close_all(void)
{
    rj_core_close(run.core);
    if (run.store) {
        total.segments_deleted += run.store->deleted_segment_count;
        rj_store_abandon(run.store);
    }
    run.core = NULL;
    run.store = NULL;
}

static void restart(void)
{
    for (;;) {
        close_all();
        bool cuts_power = pick(3) > 0;
        (cuts_power ? sim_disk_cut_power : sim_disk_kill)(&run.disk);
        total.cuts += cuts_power;
        run.disk.fail_count = 0;
        run.disk.halt_at = pick(4) == 0 ? run.disk.calls + 1 + pick(100) : 0;
        rj_status rc = rj_store_open(directory, run.store_conf, &run.store, &err);
        if (rc == RJ_OK && open_core() == RJ_OK && !run.disk.halted)
            break;
        REQUIRE(run.disk.halted, "the store did not open");
    }
    REQUIRE(run.store->written >= run.synced, "synced records were lost");
    accept_end();
}

static void send_one(void)
{
    struct message *message = &run.messages[run.count];
    *message = (struct message){.kind = pick(KIND_COUNT), .due_ms = run.disk.now_ms};
    snprintf(message->key, sizeof message->key, "%d", run.count);
    int level = 1 + pick(2), delay_ms = 1 + pick(6 * HOUR_MS);
    char properties[128];
    if (message->kind == DELAYED)
        snprintf(properties, sizeof properties, "UNIQ_KEY\1%s\2DELAY\1%d", message->key, level);
    else if (message->kind == TIMED)
        snprintf(properties, sizeof properties, "UNIQ_KEY\1%s\2TIMER_DELAY_MS\1%d", message->key,
                 delay_ms);
    else
        snprintf(properties, sizeof properties, "UNIQ_KEY\1%s\2TRAN_MSG\1true\2PGROUP\1p",
                 message->key);
    message->due_ms += (int[]){level * level * HOUR_MS, delay_ms, 0}[message->kind];
    struct rj_send send = {.topic = RJ_STR("T"),
                           .born_ms = run.count++,
                           .parts = &(struct rj_send_part){.properties = rj_str_of(properties)},
                           .part_count = 1};
    rj_lane lane = {.core = run.core};
    rj_batch *batch;
    struct rj_admitted admitted;
    EXPECT_OK(rj_batch_new(run.store, &batch, &err));
    REQUIRE(rj_admit(&(rj_client){.lane = &lane, .host.size = RJ_HOST_V4_BYTES}, &send, batch,
                     &(rj_buf){0}, &admitted, &err) == RJ_ACCEPTED,
            "a send was refused");
    message->is_doubtful = rj_store_write(run.store, batch, &err) != RJ_OK;
    message->timer_ms = admitted.timer_ms;
    message->log_offset = rj_batch_log_offset(batch, 0);
    message->queue_offset = rj_batch_queue_offset(batch, 0);
    message->end = message->is_doubtful ? 0 : run.store->written;
    rj_batch_free(batch);
    rj_buf_free(&lane.properties);
}

static void settle(struct message *message, bool commits)
{
    struct rj_verdict verdict = {
        RJ_STR("p"), rj_str_of(message->key), message->log_offset, message->queue_offset, commits,
        false,       &rj_unrestricted_caller};
    int64_t faults = run.disk.faults, count = run.store->appended_count;
    bool surely_waits = message->end && !message->cancel_end && !message->was_committed &&
                        !message->is_doubtful &&
                        (message->kind == HALF || run.disk.now_ms < message->due_ms);
    message->was_committed |= commits;
    rj_refusal refusal = message->kind == HALF
                             ? rj_verdict_apply(run.core, &verdict, &err)
                             : rj_timer_recall(run.core, RJ_STR("T"), verdict.unique_key,
                                               rj_timer_slot_ms(message->timer_ms), &err);
    REQUIRE(!surely_waits || run.disk.faults > faults || run.store->appended_count > count,
            "a verdict or a recall did nothing");
    if (!commits && run.store->appended_count > count) {
        REQUIRE(message->cancel_end == 0 && message->arrivals == 0, "a second verdict was taken");
        message->cancel_end = run.store->written;
    }
    message->is_doubtful |= !commits && refusal && run.disk.faults > faults + 1;
}

static void settle_one(void)
{
    struct message *message = &run.messages[pick(run.count + 1)];
    if (message < run.messages + run.count && message->kind != DELAYED)
        settle(message, message->kind == HALF && pick(3) > 0);
}

static bool flush(void)
{
    bool done = rj_flush(run.store, &err) == RJ_OK;
    run.synced = done ? run.store->written : run.synced;
    return done;
}

static void write_ballast(void)
{
    static const char zeros[1500];
    rj_batch *batch;
    EXPECT_OK(rj_batch_new(run.store, &batch, &err));
    EXPECT_OK(rj_batch_add(batch, "BenchmarkTest", 0, zeros, sizeof zeros, NULL, &err));
    (void)rj_store_write(run.store, batch, &err);
    rj_batch_free(batch);
}

static void clean(void)
{
    if (!flush() || !read_arrivals())
        return;
    (void)rj_clean(run.store, &err);
    run.cleaned = run.store->written;
}

/* As a replica does, which has not cleaned past what may be truncated. */
static void truncate_log(void)
{
    int back = pick(8);
    const struct message *message = &run.messages[RJ_MAX(run.count - 1 - back, 0)];
    if (run.count == 0 || message->end == 0 || message->log_offset < run.cleaned)
        return;
    rj_core_close(run.core);
    run.core = NULL;
    run.synced = RJ_MIN(run.synced, message->log_offset);
    if (rj_store_truncate(run.store, message->log_offset, &err) != RJ_OK)
        return;
    accept_end();
    (void)open_core();
}

static void take_step(void)
{
    struct sim_disk *disk = &run.disk;
    if (!disk->halt_at && pick(25) == 0)
        disk->halt_at = disk->calls + 1 + pick(2 << pick(6));
    if (pick(30) == 0) {
        disk->fail_from = disk->calls + 1 + pick(2 << pick(5));
        disk->fail_count = 1 + pick(2);
        disk->fail_errno = pick(2) ? EIO : ENOSPC;
    }
    int lot = pick(100);
    if (lot < 25)
        send_one();
    else if (lot < 40)
        settle_one();
    else if (lot < 60)
        rj_couriers_step(run.core);
    else if (lot < 68)
        disk->now_ms += pick(HOUR_MS);
    else if (lot < 80)
        write_ballast();
    else if (lot < 88)
        clean();
    else if (lot < 92)
        flush();
    else if (lot < 96)
        (void)rj_checkpoint(run.store, pick(2) ? RJ_FILE_LONG_TAILS : RJ_FILE_ALL_TAILS, &err);
    else if (lot < 99)
        read_arrivals();
    else
        truncate_log();
}

static void drain_and_compare(void)
{
    run.disk.halt_at = 0;
    for (int i = 0; i < run.count; i++) {
        if (run.messages[i].kind == HALF)
            settle(&run.messages[i], true);
    }
    run.disk.now_ms += 7 * HOUR_MS;
    while (flush() && rj_couriers_step(run.core))
        continue;
    REQUIRE(flush() && read_arrivals(), "the queue cannot be read");
    for (const struct message *message = run.messages; message < run.messages + run.count;
         message++)
        REQUIRE(message->is_doubtful || message->arrivals == (message->end && !message->cancel_end),
                message->arrivals ? "a message came that should not" : "a message never came");
    REQUIRE(rj_pending_next(run.store, rj_pending_id_of(RJ_LINE_TIMERS, 0)) == RJ_PENDING_END,
            "a message still waits");
    total.arrivals += run.arrived_count;
}

static void live(uint64_t seed)
{
    rj_fs real_fs = {&rj_posix_fs_ops};
    rj_path state;
    memset(&run, 0, sizeof run);
    run.seed = run.random = seed;
    rj_path_format(&state, "%s/ramjet", directory);
    EXPECT_OK(rj_fs_make_directories(&real_fs, state.text, false, &err));
    sim_disk_init(&run.disk, seed, directory);
    EXPECT_OK(rj_options_init(&rj_core_options, &run.conf, &err));
    free(run.conf.delay_levels);
    run.conf.delay_levels = rj_str_copy(RJ_STR("1h 4h"));
    run.conf.check_interval_ms = 2 * HOUR_MS;
    EXPECT_OK(rj_store_conf_new(&run.store_conf, &err));
    EXPECT_OK(rj_store_conf_set(run.store_conf, "deleteWhen", SIM_EVERY_HOUR, &err));
    rj_store_conf *conf = run.store_conf;
    conf->fs = &run.disk.fs;
    conf->no_threads = true;
    conf->journal_span_bytes = 400;
    conf->flush_mode = seed % 2 ? RJ_FLUSH_SYNC : RJ_FLUSH_ASYNC;
    conf->index_enabled = seed % 3 > 0;
    conf->cold_age_seconds = seed % 5 ? -1 : 0;
    conf->segment_bytes = 4096;
    conf->queue_file_bytes = 10 * RJ_ENTRY_BYTES;
    conf->index_slot_count = 16;
    conf->index_entry_count = 100;
    conf->retention_hours = 1;
    conf->clean_pause_ms = 0;

    restart();
    for (int step = 0; step < RUN_STEPS; step++) {
        take_step();
        if (run.disk.halted || run.store->failed || !run.core)
            restart();
    }
    restart();
    drain_and_compare();

    close_all();
    rj_options_free(&rj_core_options, &run.conf);
    rj_store_conf_free(run.store_conf);
    sim_disk_destroy(&run.disk);
    EXPECT_OK(rj_fs_remove_tree(&real_fs, directory, &err));
}

START_TEST(each_surviving_message_comes_exactly_once)
{
    const char *text = getenv("RAMJET_CUTS");
    int64_t cuts = text ? strtoll(text, NULL, 10) : DEFAULT_CUTS;
    ck_assert_ptr_nonnull(mkdtemp(directory));
    for (uint64_t seed = unit_seed(); total.cuts < cuts; seed++)
        live(seed);
    printf("%" PRId64 " power cuts, %" PRId64 " messages delivered, %" PRId64 " segments deleted\n",
           total.cuts, total.arrivals, total.segments_deleted);
    ck_assert(total.arrivals > 0 && total.segments_deleted > 0);
}
END_TEST

void unit_suite(TCase *tests)
{
    tcase_add_test(tests, each_surviving_message_comes_exactly_once);
    if (getenv("RAMJET_CUTS"))
        tcase_set_timeout(tests, 0);
}
