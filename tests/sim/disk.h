/* The file seam in memory, with a disk that keeps only what it was made to promise. All of its
 * choices follow from a seed. One thread only.
 *
 * LMDB does its own I/O on a real path; a commit that passes before_commit is atomic and durable.
 *
 * To add a seam call, write it in disk.c, beginning with `begin_call`, which counts it and may
 * fail it. A change that needs a sync goes through node.h. */
#ifndef RJ_TESTS_SIM_DISK_H
#define RJ_TESTS_SIM_DISK_H

#include "common/fs.h"
#include "tests/sim/node.h"

/* For deleteWhen. */
#define SIM_EVERY_HOUR "0;1;2;3;4;5;6;7;8;9;10;11;12;13;14;15;16;17;18;19;20;21;22;23"

enum sim_sync {
    SIM_SYNC_NONE,
    SIM_SYNC_LOG,
    SIM_SYNC_QUEUE_FILE,
    SIM_SYNC_DIRECTORY,
    SIM_SYNC_FILE_SYSTEM,
    SIM_SYNC_INDEX_FILE,
    SIM_SYNC_SEGMENT_DRAFT,
    SIM_SYNC_KIND_COUNT,
    SIM_SYNC_OTHER_FILE,
};

struct sim_disk {
    rj_fs fs;

    /* What to do wrong. Calls are numbered from 1, so 0 means never. */
    int64_t fail_from, fail_count; /* These calls give `fail_errno`. */
    int fail_errno;
    int64_t halt_at;            /* The process dies in this call: it and all later ones fail. */
    size_t capacity_bytes;      /* 0 for no limit. */
    enum sim_sync ignored_sync; /* Succeeds and does nothing. */

    /* What has happened. */
    int64_t calls;
    int64_t faults;      /* Calls that were made to fail, or found the disk full. */
    int64_t sync_faults; /* Those of them that were syncs of files. */
    int open_files;
    bool halted;

    int64_t now_ms; /* Moves only when it is told to. */
    uint64_t random;
    size_t sector_bytes;
    struct sim_node *root, *newest;
};

/* `directory` and its parents exist from the start, durably. */
void sim_disk_init(struct sim_disk *disk, uint64_t seed, const char *directory);
void sim_disk_destroy(struct sim_disk *disk);

/* Both need all files closed. After a kill all is still there, and as unsynced as it was. */
void sim_disk_kill(struct sim_disk *disk);
void sim_disk_cut_power(struct sim_disk *disk);

size_t sim_disk_used_bytes(const struct sim_disk *disk);

/* Looks at a file without making a call. NULL if there is none. */
const struct sim_node *sim_disk_peek(const struct sim_disk *disk, const char *path);

#endif
