/* The engine's settings. */
#ifndef RJ_STORAGE_CONF_H
#define RJ_STORAGE_CONF_H

#include "common/fs.h"
#include "common/log.h"
#include "common/options.h"

enum rj_flush_mode { RJ_FLUSH_ASYNC, RJ_FLUSH_SYNC };

/* clang-format off */
#define RJ_STORE_OPTIONS(X) \
    X(TEXT, log_directory, "storePathCommitLog", "", \
      "Where the CommitLog is; empty for commitlog/ in the store") \
    X(ENUM, flush_mode, "flushDiskType", "ASYNC_FLUSH", \
      "SYNC_FLUSH acknowledges and shows a message only once it is on disk", \
      .choices = "ASYNC_FLUSH|SYNC_FLUSH") \
    X(INT, flush_interval_ms, "flushIntervalCommitLog", "500", \
      "Milliseconds between syncs of the log under ASYNC_FLUSH", .min = 1, .max = 3600000) \
    X(INT, segment_bytes, "mappedFileSizeCommitLog", "1073741824", \
      "Bytes in a CommitLog segment; fixed once the store exists", .min = 4096, .max = INT32_MAX, \
      .alias = "mapedFileSizeCommitLog") \
    X(INT, queue_file_bytes, "mappedFileSizeConsumeQueue", "6000000", \
      "Bytes in a ConsumeQueue file, rounded up to a multiple of 20; fixed once the store exists", \
      .min = 20, .max = 2000000000, .alias = "mapedFileSizeConsumeQueue") \
    X(INT, body_max_bytes, "maxMessageSize", "4194304", \
      "Largest message body, or batch, in bytes", .min = 1, .max = 1 << 28) \
    X(INT, retention_hours, "fileReservedTime", "72", \
      "Hours that a CommitLog segment is kept", .min = 0, .max = INT32_MAX, .live = true)
/* clang-format on */

struct rj_store_conf {
    RJ_STORE_OPTIONS(RJ_OPTION_FIELD)
    rj_logger logger;
    /* For tests. */
    rj_fs *fs;       /* NULL for the real file system. */
    bool no_threads; /* The caller runs the background steps itself. */
};

extern const struct rj_option_table rj_store_options;

#endif
