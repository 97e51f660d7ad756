/* Two or three stores, each on a simulated disk of its own, that take turns as master. */
#ifndef RJ_TESTS_SIM_REPLICAS_H
#define RJ_TESTS_SIM_REPLICAS_H

#include "ha/epochs.h"
#include "storage/engine.h"
#include "storage/feed.h"
#include "storage/mirror.h"
#include "storage/replica.h"
#include "tests/sim/disk.h"

enum {
    MEMBERS_MAX = 3,
    USER_TOPICS = 3,
    TIMERS = USER_TOPICS, /* The broker's own topics follow the users'. */
    TOPICS = USER_TOPICS + 2,
    QUEUES = 3,
    GROUPS = 2,
    KEYS = 4,
};

extern const char *const topic_names[TOPICS], *const group_names[GROUPS], *const key_names[KEYS];

struct frame {
    bool is_log, stamped;
    int64_t log_offset, confirmed;
    rj_buf bytes;
};

/* Both ends of a slave's connection, and what is on its way. */
struct connection {
    bool is_open;
    struct rj_feed feed;
    rj_buf early, late;
    int64_t sent, late_at;
    SIM_ARRAY(struct frame) frames;
    size_t delivered;
    struct rj_inflow inflow;
    struct rj_mirror mirror;
};

struct member {
    rj_path directory;
    struct sim_disk disk;
    rj_store_conf *conf;
    rj_store *store;
    struct rj_epochs epochs;
    struct connection connection;
    int64_t limit;        /* It has been allowed to show the log up to here. */
    int64_t known_faults; /* The disk's count when the step began. */
    bool was_level;       /* On its last connection, so it may be promoted. */
};

struct group {
    uint64_t seed, random;
    bool fails_over, is_traced;
    struct member members[MEMBERS_MAX], *master;
    int count;
    int64_t next_id;           /* Of messages and of epochs. A record has it as its birth time. */
    int64_t purged_id[TOPICS]; /* Messages below may have been purged. */
    int64_t expired;           /* The log below may have expired on some master. */
    int64_t most_confirmed;    /* By any master. */
    bool has_cut_confirmed;    /* After that a slave may lack a message that waits again. */
};

struct tally {
    int64_t cuts, promotions, truncations, late_beginnings, fresh_starts, comparisons, records;
};

extern struct group group;
extern struct tally tally;
extern rj_error err;

/* replica_test.c */
int pick(int64_t bound);
void trace(const struct member *member, const char *format, ...) RJ_PRINTF(2, 3);
_Noreturn void give_up(const struct member *member, const char *format, ...) RJ_PRINTF(2, 3);
#define REQUIRE(member, condition, ...) ((condition) ? (void)0 : give_up(member, __VA_ARGS__))
/* A call may fail only in a step in which its disk has. */
bool succeeded(const struct member *member, rj_status rc);
bool save_epochs(struct member *member);
void limit_confirmed(struct member *member, int64_t log_offset);
void start_over(struct member *slave);

/* replica_link.c: each takes a slave. */
void connect_slave(struct member *slave);
void disconnect(struct member *slave);
void send_some(struct member *slave);
void receive_some(struct member *slave);
void offer_offsets(struct member *slave);
/* With no faults: until the slave has all that the master has. */
void catch_up(struct member *slave);

/* replica_work.c */
void work_as_master(struct member *master);
void work_as_any(struct member *member);

/* replica_checks.c: these need disks that do not fail. */
/* Its queues, keys and waiting records are what its own log says, as far as that is confirmed. */
void check_against_log(struct member *member);
void check_against_master(struct member *slave);
int64_t queue_end(const struct member *member, int topic, int queue_id); /* -1 with no topic. */

#endif
