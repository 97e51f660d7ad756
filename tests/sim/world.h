/* One simulated store with its disk and its model.
 *
 * To add an operation, write a step in steps.c and list it in the table there. A step calls the
 * store, hands the status to sim_succeeded, and changes the model if that says so. A death is only
 * a disk that fails every call from then on, so a step needs no code for it. What must hold after
 * a restart is in model.c. */
#ifndef RJ_TESTS_SIM_WORLD_H
#define RJ_TESTS_SIM_WORLD_H

#include "storage/engine.h"
#include "tests/sim/sim.h"
#include "tests/unit/unit.h"

enum { SIM_TOPICS = 3, SIM_QUEUES_MAX = 96, SIM_GROUPS = 2, SIM_BODY_MAX_BYTES = 900 };

/* Its bytes follow from its id and body size. */
struct sim_message {
    int64_t id;
    int topic, generation, queue_id;
    size_t body_bytes;
    int64_t queue_offset, log_offset, log_end;
    bool expendable; /* The store has had a reason to delete it. */
    bool purged;     /* It has promised to. */
};

struct sim_content {
    char body[SIM_BODY_MAX_BYTES];
    char properties[64];
    struct rj_record record;
};

struct sim_queue {
    SIM_ARRAY(size_t) messages;                       /* Places in the model's log. */
    int64_t committed[SIM_GROUPS], saved[SIM_GROUPS]; /* -1 for none. */
};

struct sim_topic {
    char name[4];
    bool exists;
    int generation; /* Tells it from earlier topics of its name. */
    int queue_count;
    struct sim_queue queues[SIM_QUEUES_MAX];
};

struct sim_world {
    const struct sim_plan *plan;
    struct sim_outcome *outcome;
    uint64_t random;
    int calm; /* Steps between faults. Stormy runs combine faults; calm ones build up state. */
    struct sim_disk disk;
    rj_path directory;
    rj_store_conf *conf;
    rj_store *store;          /* NULL once a step has closed it. */
    struct sim_world *master; /* While this is a replica. */

    const char *step;
    rj_error err;
    int64_t faults_before;      /* As the step began. */
    int64_t sync_faults_before; /* As the store opened. */
    bool must_restart;

    /* The model. */
    struct sim_topic topics[SIM_TOPICS];
    SIM_ARRAY(struct sim_message) log;      /* The acknowledged, in order. */
    SIM_ARRAY(struct sim_message) doubtful; /* Failed, but perhaps still behind the log's end. */
    int64_t next_id;
    int64_t synced;        /* The log below this survives a power cut. */
    int64_t written;       /* The log below this survives a kill. */
    bool perhaps_saved;    /* The committed offsets may be on disk. */
    bool is_indeterminate; /* A truncation failed: how much it dropped shows after a restart. */
};

static inline int sim_pick(struct sim_world *world, int64_t bound)
{
    return (int)unit_random(&world->random, (uint64_t)bound);
}

static inline bool sim_one_in(struct sim_world *world, int times)
{
    return sim_pick(world, times) == 0;
}

static inline rj_str sim_group(int group)
{
    return group == 0 ? RJ_STR("readers") : RJ_STR("auditors");
}

/* Notes a broken promise and leaves the calling function. */
#define SIM_REQUIRE(world, condition, ...) \
    do {                                   \
        if (!(condition)) {                \
            sim_fail(world, __VA_ARGS__);  \
            return;                        \
        }                                  \
    } while (0)

/* run.c */
void sim_fail(struct sim_world *world, const char *format, ...) RJ_PRINTF(2, 3);
void sim_begin(struct sim_world *world, const char *step);
/* The calls and allocations that have been made to fail in this step. */
int64_t sim_faults(const struct sim_world *world);
/* Whether a sync has failed since the store opened, so that unsynced bytes may be gone. */
bool sim_lost_writes(const struct sim_world *world);
/* Whether `rc` is RJ_OK. An error needs a cause, and a text in `err`. */
bool sim_succeeded(struct sim_world *world, rj_status rc);

/* steps.c */
/* -1 if there is none. */
int sim_pick_topic(struct sim_world *world);
void sim_take_random_step(struct sim_world *world);
/* The tour takes each kind of step once, with an append before each. False past its end. */
bool sim_take_tour_step(struct sim_world *world, size_t number);
void sim_create_topic(struct sim_world *world, int topic, int queue_count);

/* retention.c: steps too. */
void sim_let_an_hour_pass(struct sim_world *world);
void sim_clean(struct sim_world *world);
void sim_purge(struct sim_world *world);
void sim_expand(struct sim_world *world);

/* keys.c */
/* Looks up the key that most of a topic's messages share, and one message's own. */
void sim_check_keys(struct sim_world *world, int topic);

/* model.c */
static inline bool sim_has_keys(const struct sim_message *message)
{
    return message->id % 4 != 0;
}
void sim_content_of(const struct sim_world *world, const struct sim_message *message,
                    struct sim_content *content);
void sim_model_add(struct sim_world *world, struct sim_message message);
/* Forgets the messages from `log_offset` on, and clamps the consumer offsets. */
void sim_model_cut(struct sim_world *world, int64_t log_offset);
void sim_model_empty_topic(struct sim_topic *topic);
void sim_model_save_offsets(struct sim_world *world);
void sim_model_free(struct sim_world *world);
/* Reads a queue from an offset, or from its floor, to its end, and compares. */
void sim_check_queue(struct sim_world *world, int topic, int queue_id, int64_t from);
/* Compares a store that has just opened, and brings the model in line with what survived. */
void sim_check_recovery(struct sim_world *world);
/* After a clean close, the queues' files must be right without the log's help. */
void sim_check_closed(struct sim_world *world);

#endif
