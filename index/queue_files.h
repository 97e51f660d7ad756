/* The files of all ConsumeQueues, in Apache's layout: <directory>/<topic>/<queue id>/<position>.
 * Reads may come from any thread; changes to one queue come from one at a time. */
#ifndef RJ_INDEX_QUEUE_FILES_H
#define RJ_INDEX_QUEUE_FILES_H

#include "common/file_cache.h"
#include "common/log.h"
#include "index/consume_queue.h"

struct rj_queue_files {
    rj_fs *fs;
    const char *directory; /* Borrowed. */
    int64_t entries_per_file;
    rj_file_cache readers;
};

struct rj_queue_name {
    const char *topic;
    uint64_t topic_id; /* Tells a topic from an earlier one of the same name. */
    int32_t queue_id;
};

void rj_queue_files_init(struct rj_queue_files *files, rj_fs *fs, const char *directory);
void rj_queue_files_destroy(struct rj_queue_files *files);

/* The path of the file that holds an entry. */
const char *rj_queue_files_path(const struct rj_queue_files *files, struct rj_queue_name name,
                                int64_t queue_offset, rj_path *path);

/* Reads up to `*count` entries, stopping at the end of a file, and says how many. Unless
 * `may_wait`, RJ_EAGAIN stands for anything that needs the disk. */
rj_status rj_queue_files_read(struct rj_queue_files *files, struct rj_queue_name name,
                              int64_t first, size_t *count, bool may_wait, char *out,
                              rj_error *err);

/* Writes entries from number `first` on, making files as needed. `origin` is the queue's. Without
 * `durable`, the caller syncs the file system afterwards. Safe to repeat after a failure. */
rj_status rj_queue_files_write(struct rj_queue_files *files, struct rj_queue_name name,
                               int64_t origin, int64_t first, rj_str entries, bool durable,
                               rj_error *err);

/* Lowers `*end` to where the files stop holding the entries from `first` on without a gap. Warns of
 * stray files, and removes the empty ones past `*end`, at which Apache would not start. */
rj_status rj_queue_files_review(struct rj_queue_files *files, struct rj_queue_name name,
                                int64_t first, int64_t *end, const rj_logger *logger,
                                rj_error *err);

/* Durably erases the entries from `end` on; a negative `end` removes all files. */
rj_status rj_queue_files_cut(struct rj_queue_files *files, struct rj_queue_name name, int64_t end,
                             rj_error *err);

/* Durably removes the file that holds an entry. */
rj_status rj_queue_files_remove_one(struct rj_queue_files *files, struct rj_queue_name name,
                                    int64_t queue_offset, rj_error *err);

/* Durably removes a topic's directory. */
rj_status rj_queue_files_remove_topic(struct rj_queue_files *files, const char *topic,
                                      rj_error *err);

#endif
