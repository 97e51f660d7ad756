/* What the store's tools share. They look at a store through rj_store_inspect, so a broker may be
 * running on it: files can vanish under them, and they ask here whether that is why. The store that
 * they get is theirs alone, and needs no locking. */
#ifndef RJ_STORAGE_TOOL_H
#define RJ_STORAGE_TOOL_H

#include "storage/engine.h"

struct rj_tool {
    const char *directory;
    const rj_store_conf *conf;
    void (*progress)(void *context, int64_t done_bytes, int64_t total_bytes); /* May be NULL. */
    void *context;
};

enum rj_tool_access { RJ_TOOL_LOOK, RJ_TOOL_CHANGE };

/* Inspects the store, and says in plain words why a directory is none. With RJ_TOOL_CHANGE no
 * broker can open it until rj_store_abandon. */
rj_status rj_tool_open(const struct rj_tool *tool, enum rj_tool_access access, rj_store **out,
                       rj_error *err);

static inline void rj_tool_progress(const struct rj_tool *tool, int64_t done, int64_t total)
{
    if (tool && tool->progress)
        tool->progress(tool->context, done, total);
}

/* Whether someone else has the store open by now. */
bool rj_tool_is_running(rj_store *store);

/* Whether a broker has deleted that part of the log by now. Brings the log's start up to date. */
bool rj_tool_has_expired(rj_store *store, int64_t log_offset);

/* The queue's floor by now; RJ_TOPIC_GONE if its topic has been deleted. */
int64_t rj_tool_floor(rj_store *store, const struct rj_queue *queue);
#define RJ_TOPIC_GONE INT64_MAX

/* Reads up to `*count` entries from `first`, which is below the queue's end, and says how many. */
rj_status rj_tool_entries(rj_store *store, const struct rj_queue *queue, int64_t first,
                          size_t *count, char *out, rj_error *err);

const char *rj_tool_queue_directory(const rj_store *store, const struct rj_queue *queue,
                                    rj_path *path);

/* RJ_ENOSPC, with both figures, unless the file system of `path` has that much free. */
rj_status rj_tool_need_space(rj_fs *fs, const char *path, int64_t bytes, rj_error *err);

#endif
