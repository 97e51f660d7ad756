/* A simulated file or directory. Each has two states: the cached one, which calls see, and the
 * stored one, which a power cut leaves. Between them lies a list of pending changes, any of which
 * may or may not have reached the disk. */
#ifndef RJ_TESTS_SIM_NODE_H
#define RJ_TESTS_SIM_NODE_H

#include <stdbool.h>

#include "common/str.h"
#include "tests/sim/heap.h"

enum { SIM_NAME_BYTES = 48, SIM_SECTOR_MAX_BYTES = 512 };

struct sim_link {
    char name[SIM_NAME_BYTES];
    struct sim_node *node; /* In a change, NULL removes the name. */
};

struct sim_state {
    char *bytes; /* Zeros from `size` on. */
    size_t size;
    SIM_ARRAY(struct sim_link) links;
};

struct sim_change {
    enum { SIM_SECTOR, SIM_SIZE, SIM_NAMES } kind;
    size_t at; /* The sector's offset, or the new size. */
    union {
        char sector[SIM_SECTOR_MAX_BYTES];
        struct sim_link links[2]; /* A rename changes two names at once. */
    };
};

struct sim_node {
    struct sim_node *older; /* The disk lists all that it ever made. */
    bool is_directory;
    size_t sector_bytes;
    size_t capacity; /* Of both states' bytes. */
    struct sim_state cached, stored;
    SIM_ARRAY(struct sim_change) pending;

    /* The disk's. */
    size_t allocated_bytes;
    int64_t modified_ms;
    int link_count, open_count;
    int64_t write_errors; /* Each descriptor reports those that came after it was opened. */
    bool locked;
};

/* Decides which pending changes reach the disk. */
struct sim_odds {
    uint64_t *random;
    uint64_t percent;
};

void sim_node_free(struct sim_node *node);

/* Writes within the file's size; NULL writes zeros. */
void sim_node_write(struct sim_node *file, const char *data, size_t size, size_t offset);
void sim_node_resize(struct sim_node *file, size_t size);

struct sim_node *sim_node_find(const struct sim_node *directory, rj_str name);
/* Points `name` at `node`, or removes it. `old_name`, unless NULL, goes in the same step. */
void sim_node_link(struct sim_node *directory, const char *name, struct sim_node *node,
                   const char *old_name);

void sim_node_sync(struct sim_node *node);
/* As Linux does after a write error, counts every sector as clean, stored or not. With `evict` the
 * cache forgets them too; otherwise reads go on showing what the disk lacks. */
void sim_node_fail_sync(struct sim_node *node, struct sim_odds odds, bool evict);
void sim_node_cut_power(struct sim_node *node, struct sim_odds odds);

#endif
