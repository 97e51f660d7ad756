/* The key index: a run of index files, of which the newest is open and the others are sealed.
 *
 * Entries are appended and synced, and then the state is saved, which is what commits them. The
 * open file's slots live in memory, since each batch would dirty every page of them. They reach
 * the disk now and then, and only for committed entries, so the slots on disk and the entries from
 * `slotted` on always give the true table.
 *
 * One thread at a time. */
#ifndef RJ_INDEX_KEY_INDEX_H
#define RJ_INDEX_KEY_INDEX_H

#include "common/log.h"
#include "index/index_file.h"

/* A key on its way in. */
struct rj_new_key {
    int64_t log_offset;
    int32_t hash;
    uint32_t store_seconds;
};

/* Only i64, so that it can be saved as a list of them. */
struct rj_key_index_state {
    struct rj_index_geometry geometry;
    int64_t indexed_log_offset; /* The keys of all records below this are in the files. */
    int64_t oldest_name, open_name, file_count;
    struct rj_index_header header; /* The open file's. */
    int64_t slotted;               /* The slots on disk cover its entries below this. */
};

struct rj_key_index {
    /* The owner sets these. */
    rj_fs *fs;
    const char *directory;
    bool read_only;
    rj_status (*save)(void *context, const struct rj_key_index_state *state, rj_error *err);
    void *context;

    struct rj_key_index_state state, committed;
    rj_buf names; /* Of the files, as ascending i64. */
    rj_file *open_file;
    char *slots; /* As on disk, followed by a dirty mark for each page. NULL until needed. */
};

/* `saved` is the last state that was saved, or NULL to take the files at their headers' word. An
 * index that lacks a file, or has another geometry, is emptied, to be rebuilt. */
rj_status rj_key_index_load(struct rj_key_index *index, struct rj_index_geometry geometry,
                            const struct rj_key_index_state *saved, const rj_logger *logger,
                            rj_error *err);
void rj_key_index_free(struct rj_key_index *index);

const char *rj_key_index_path(const struct rj_key_index *index, int64_t name, rj_path *path);

/* Adds keys in the log's order. A failure here or in the next call goes back to the last commit. */
rj_status rj_key_index_add(struct rj_key_index *index, const struct rj_new_key *keys, size_t count,
                           rj_error *err);
/* Commits them, and says that they are all there are below `log_offset`. */
rj_status rj_key_index_commit(struct rj_key_index *index, int64_t log_offset, rj_error *err);

/* After a commit: completes the open file on disk. With `and_rest`, lets go of its slots. */
rj_status rj_key_index_complete(struct rj_key_index *index, bool and_rest, rj_error *err);

/* Removes the sealed files that point only below `log_offset`. */
rj_status rj_key_index_drop_below(struct rj_key_index *index, int64_t log_offset, rj_error *err);

/* A search goes from the newest entry to the oldest in short steps, between which the index may
 * change. It yields the log offsets of the entries that have the hash and may lie in the range. */
enum { RJ_SEARCH_STEP_ENTRIES = 128 };
struct rj_key_search {
    int32_t hash;
    int64_t begin_ms, end_ms;
    int64_t from_log_offset;

    int64_t name, number; /* The next entry; 0 for a file's slot, and for the newest file. */
    bool done;
    size_t count; /* Of the last step's yield. */
    int64_t log_offsets[RJ_SEARCH_STEP_ENTRIES];
};
rj_status rj_key_index_search(struct rj_key_index *index, struct rj_key_search *search,
                              rj_error *err);

#endif
