/* A run: setting a world up, planting faults, and restarting after each death. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "tests/sim/world.h"

enum { STEPS_AFTER_FAULT = 5 };

static rj_fs real_fs = {&rj_posix_fs_ops};

static bool is_broken(const struct sim_world *world)
{
    return world->outcome->failure[0] != '\0';
}

void sim_fail(struct sim_world *world, const char *format, ...)
{
    if (is_broken(world))
        return;
    char text[768];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    snprintf(world->outcome->failure, sizeof world->outcome->failure, "step \"%s\": %s",
             world->step, text);
}

int64_t sim_faults(const struct sim_world *world)
{
    return world->disk.faults + sim_heap.failures - world->faults_before;
}

bool sim_lost_writes(const struct sim_world *world)
{
    return world->disk.sync_faults > world->sync_faults_before;
}

void sim_begin(struct sim_world *world, const char *step)
{
    world->step = step;
    world->faults_before += sim_faults(world);
    world->err.text[0] = '\0';
    if (world->plan->trace)
        fprintf(stderr, "call %" PRId64 ", log %" PRId64 ": %s\n", world->disk.calls,
                world->store ? world->store->written : -1, step);
}

bool sim_succeeded(struct sim_world *world, rj_status rc)
{
    if (rc == RJ_OK)
        return true;
    world->outcome->failed_steps++;
    if (world->plan->trace)
        fprintf(stderr, "    status %d: %s\n", rc, world->err.text);
    bool refuses = world->store && world->store->failed;
    if (refuses && !sim_lost_writes(world) && !world->disk.halted && !world->is_indeterminate &&
        strcmp(world->step, "truncate") != 0)
        sim_fail(world, "the store gave up, though no sync failed: %s", world->err.text);
    bool is_full = rc == RJ_ENOSPC && world->store && world->store->full;
    if ((sim_faults(world) == 0 && !refuses && !is_full) || rc == RJ_ECORRUPT || rc == RJ_EINVAL)
        sim_fail(world, "status %d with no such cause: %s", rc, world->err.text);
    if (!world->err.text[0])
        sim_fail(world, "status %d came with no text", rc);
    return false;
}

/* Mostly in the next few calls, but also deep inside a long step. */
static int64_t pick_call(struct sim_world *world)
{
    return world->disk.calls + 1 + sim_pick(world, 2 << sim_pick(world, 8));
}

static void plant_faults(struct sim_world *world, int rarity)
{
    struct sim_disk *disk = &world->disk;
    if (!world->plan->random_faults)
        return;
    if (!disk->halt_at && sim_one_in(world, rarity))
        disk->halt_at = pick_call(world);
    if (disk->calls >= disk->fail_from + disk->fail_count && sim_one_in(world, rarity)) {
        disk->fail_from = pick_call(world);
        disk->fail_count = 1 + sim_pick(world, 4);
        disk->fail_errno = sim_one_in(world, 2) ? EIO : ENOSPC;
    }
    if (disk->capacity_bytes > 0 && sim_one_in(world, 6))
        disk->capacity_bytes = 0;
    else if (sim_one_in(world, 6 * rarity))
        disk->capacity_bytes = sim_disk_used_bytes(disk) + 1 + (size_t)sim_pick(world, 2000);
}

static void crash(struct sim_world *world)
{
    if (world->store)
        rj_store_abandon(world->store);
    world->store = NULL;
    SIM_REQUIRE(world, world->disk.open_files == 0, "%d files were left open",
                world->disk.open_files);
    bool cuts_power = !sim_one_in(world, 3);
    if (cuts_power || sim_lost_writes(world))
        world->written = world->synced;
    if (world->plan->trace)
        fprintf(stderr, "call %" PRId64 ": %s\n", world->disk.calls, cuts_power ? "cut" : "kill");
    (cuts_power ? sim_disk_cut_power : sim_disk_kill)(&world->disk);
    ++*(cuts_power ? &world->outcome->power_cuts : &world->outcome->kills);
}

/* For what is not under test: it meets no faults and takes no call's number. */
static void without_faults(struct sim_world *world, const char *step,
                           void (*take)(struct sim_world *world))
{
    struct sim_disk *disk = &world->disk;
    const struct sim_disk disk_before = *disk;
    const struct sim_heap heap_before = sim_heap;
    disk->fail_count = disk->halt_at = sim_heap.fail_at = 0;
    sim_begin(world, step);
    take(world);
    disk->calls = disk_before.calls;
    disk->fail_count = disk_before.fail_count;
    disk->halt_at = disk_before.halt_at;
    sim_heap.calls = heap_before.calls;
    sim_heap.fail_at = heap_before.fail_at;
}

/* As an operator may, while the store is stopped. */
static void remove_queue_files(struct sim_world *world)
{
    rj_path queues, topic;
    rj_path_format(&queues, "%s/consumequeue", world->directory.text);
    rj_path_format(&topic, "%s/%s", queues.text, world->topics[sim_pick(world, SIM_TOPICS)].name);
    if (!sim_disk_peek(&world->disk, topic.text))
        return;
    if (sim_succeeded(world, rj_fs_remove_tree(&world->disk.fs, topic.text, &world->err)))
        sim_succeeded(world, rj_fs_sync_directory(&world->disk.fs, queues.text, &world->err));
}

static void remove_key_index(struct sim_world *world)
{
    rj_path path;
    rj_path_format(&path, "%s/index", world->directory.text);
    if (sim_disk_peek(&world->disk, path.text) &&
        sim_succeeded(world, rj_fs_remove_tree(&world->disk.fs, path.text, &world->err)))
        sim_succeeded(world,
                      rj_fs_sync_directory(&world->disk.fs, world->directory.text, &world->err));
}

static void open_store(struct sim_world *world)
{
    while (!is_broken(world)) {
        plant_faults(world, world->calm / 2);
        sim_begin(world, "open");
        rj_status rc =
            rj_store_open(world->directory.text, world->conf, &world->store, &world->err);
        if (sim_succeeded(world, rc) && !world->disk.halted) {
            world->sync_faults_before = world->disk.sync_faults;
            world->must_restart = false;
            without_faults(world, "compare after recovery", sim_check_recovery);
            return;
        }
        crash(world);
    }
}

static void trace_line(void *context, rj_log_level level, const char *line)
{
    (void)context;
    (void)level;
    fprintf(stderr, "    log: %s\n", line);
}

static struct sim_world *world_new(const struct sim_plan *plan, struct sim_outcome *outcome,
                                   const char *name)
{
    struct sim_world *world = sim_new(sizeof *world);
    world->plan = plan;
    world->outcome = outcome;
    world->random = plan->seed;
    world->calm = 6 << sim_pick(world, 3);
    for (int topic = 0; topic < SIM_TOPICS; topic++) {
        snprintf(world->topics[topic].name, sizeof world->topics[topic].name, "T%d", topic);
        sim_model_empty_topic(&world->topics[topic]);
    }
    rj_path path;
    rj_path_format(&world->directory, "%s/%s", plan->directory, name);
    rj_path_format(&path, "%s/ramjet", world->directory.text);
    RJ_ASSERT(rj_fs_make_directories(&real_fs, path.text, false, NULL) == RJ_OK);
    sim_disk_init(&world->disk, unit_random(&world->random, UINT64_MAX), plan->directory);

    RJ_ASSERT(rj_store_conf_new(&world->conf, NULL) == RJ_OK);
    world->conf->fs = &world->disk.fs;
    world->conf->no_threads = true;
    world->conf->journal_span_bytes = (int64_t)(plan->seed / 2 % 4) * 300;
    world->conf->flush_mode = plan->seed % 2 ? RJ_FLUSH_SYNC : RJ_FLUSH_ASYNC;
    world->conf->segment_bytes = 4096 + sim_pick(world, 3) * 1500;
    world->conf->queue_file_bytes = RJ_ENTRY_BYTES * (2 + sim_pick(world, 40));
    world->conf->index_slot_count = 1 + sim_pick(world, 40);
    world->conf->index_entry_count = 20 + sim_pick(world, 300);
    world->conf->retention_hours = 1;
    world->conf->clean_pause_ms = 0;
    world->conf->may_force = sim_one_in(world, 2);
    world->conf->cold_age_seconds = plan->seed % 3 ? 0 : -1;
    RJ_ASSERT(rj_store_conf_set(world->conf, "deleteWhen", SIM_EVERY_HOUR, NULL) == RJ_OK);
    if (plan->trace)
        rj_store_conf_set_log(world->conf, trace_line, NULL);
    return world;
}

static void world_free(struct sim_world *world)
{
    if (!world)
        return;
    if (world->store)
        rj_store_abandon(world->store);
    rj_store_conf_free(world->conf);
    RJ_ASSERT(rj_fs_remove_tree(&real_fs, world->directory.text, NULL) == RJ_OK);
    sim_disk_destroy(&world->disk);
    sim_model_free(world);
    sim_free(world);
}

static void restart_if_needed(struct sim_world *world)
{
    if (!world->must_restart && !world->disk.halted &&
        !(world->store->failed && sim_one_in(world, 3)))
        return;
    crash(world);
    if (sim_one_in(world, 10))
        without_faults(world, "remove a topic's queue files", remove_queue_files);
    if (sim_one_in(world, 20))
        without_faults(world, "remove the key index", remove_key_index);
    open_store(world);
}

/* A replica has its master's topics before it has any of its bytes. */
static void create_topics(struct sim_world *world, const int *queue_counts)
{
    open_store(world);
    for (int topic = 0; topic < SIM_TOPICS; topic++) {
        while (!is_broken(world) && !world->topics[topic].exists) {
            sim_begin(world, "create the first topics");
            sim_create_topic(world, topic, queue_counts[topic]);
            restart_if_needed(world);
        }
    }
}

static void wander(struct sim_world *world)
{
    for (size_t step = 0; step < world->plan->step_count && !is_broken(world); step++) {
        plant_faults(world, world->calm);
        sim_take_random_step(world);
        restart_if_needed(world);
    }
}

/* Ends a few steps after a fault, which is enough to show that the store goes on. */
static void tour(struct sim_world *world)
{
    int steps_left = STEPS_AFTER_FAULT;
    for (size_t step = 0; steps_left > 0 && !is_broken(world) && sim_take_tour_step(world, step);
         step++) {
        restart_if_needed(world);
        steps_left -= world->disk.faults + sim_heap.failures > 0;
    }
}

static void live(struct sim_world *world, struct sim_world *master)
{
    const struct sim_plan *plan = world->plan;
    bool wide = plan->wide || (plan->random_faults && sim_one_in(world, 6));
    int queue_counts[SIM_TOPICS] = {1, 3, wide ? 70 : 2};
    if (master)
        create_topics(master, queue_counts);
    world->master = master;
    create_topics(world, queue_counts);
    (plan->step_count > 0 ? wander : tour)(world);
    if (!is_broken(world)) {
        crash(world);
        open_store(world);
    }
}

struct sim_outcome sim_run(const struct sim_plan *plan)
{
    struct sim_outcome outcome = {0};
    const struct sim_plan master_plan = {.seed = plan->seed, .directory = plan->directory};
    int64_t live_blocks = sim_heap.live_blocks;
    struct sim_world *world = world_new(plan, &outcome, "store");
    struct sim_world *master =
        plan->seed % 5 == 4 ? world_new(&master_plan, &outcome, "master") : NULL;
    world->disk.ignored_sync = plan->ignored_sync;
    world->disk.fail_from = plan->fail_call;
    world->disk.fail_count = plan->fail_call > 0;
    world->disk.fail_errno = plan->fail_errno;
    sim_heap.calls = sim_heap.failures = 0;
    sim_heap.fail_at = plan->fail_allocation;

    live(world, master);

    outcome.calls = world->disk.calls;
    outcome.allocations = sim_heap.calls;
    sim_heap.fail_at = 0;
    world_free(master);
    world_free(world);
    if (!outcome.failure[0] && sim_heap.live_blocks != live_blocks)
        snprintf(outcome.failure, sizeof outcome.failure, "%" PRId64 " blocks of memory leaked",
                 sim_heap.live_blocks - live_blocks);
    return outcome;
}
