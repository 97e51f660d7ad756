/* The engine's settings. */
#ifndef RJ_STORAGE_CONF_H
#define RJ_STORAGE_CONF_H

#include "common/fs.h"
#include "common/log.h"
#include "common/options.h"

enum rj_flush_mode { RJ_FLUSH_ASYNC, RJ_FLUSH_SYNC };
enum rj_apache_release { RJ_APACHE_5, RJ_APACHE_4_9 };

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
      "Hours that a CommitLog segment is kept", .min = 0, .max = INT32_MAX, .live = true) \
    X(TEXT, clean_hours, "deleteWhen", "04", \
      "The local hours in which expired segments are deleted, separated by ';'") \
    X(INT, clean_interval_ms, "cleanResourceInterval", "10000", \
      "Milliseconds between rounds of cleaning", .min = 1, .max = INT32_MAX) \
    X(INT, clean_batch_max, "deleteFileBatchMax", "10", \
      "The most expired segments that one round deletes", .min = 1, .max = INT32_MAX, .live = true) \
    X(INT, clean_pause_ms, "deleteCommitLogFilesInterval", "100", \
      "Milliseconds between two deletions of segments", .min = 0, .max = INT32_MAX, \
      .alias = "deletePhysicFileInterval", .live = true) \
    X(INT, reader_patience_ms, "destroyMapedFileIntervalForcibly", "120000", \
      "Milliseconds that a deletion waits for reads of its segment", .min = 0, .max = INT32_MAX, \
      .live = true) \
    X(INT, crowded_percent, "diskMaxUsedSpaceRatio", "75", \
      "Above this percentage of the disk, expired segments are deleted at any hour", .min = 0, \
      .max = 100, .live = true) \
    X(INT, forcing_percent, "diskSpaceCleanForciblyRatio", "85", \
      "Above this percentage of the disk, the oldest segments are deleted whatever their age", \
      .min = 0, .max = 100, .live = true) \
    X(INT, full_percent, "diskSpaceWarningLevelRatio", "90", \
      "Above this percentage of the disk, sends are refused", .min = 0, .max = 100, .live = true) \
    X(BOOL, may_force, "cleanFileForciblyEnable", "true", \
      "Allow deleting segments that have not expired, to make room", .live = true) \
    X(INT, min_free_bytes, "diskMinFreeBytes", "0", \
      "In place of the three percentages: refuse sends with fewer bytes free; 0 for off", .min = 0, \
      .max = INT64_MAX, .live = true) \
    X(INT, max_bytes, "storeMaxBytes", "0", \
      "Delete the oldest segments to keep the log and its queue entries within this size; 0 for no cap", .min = 0, \
      .max = INT64_MAX) \
    X(INT, pending_max_bytes, "pendingMaxBytes", "0", \
      "The most that delayed, timed and half messages may take; 0 for a quarter of what the store can grow to", \
      .min = 0, .max = INT64_MAX, .live = true) \
    X(INT, cold_age_seconds, "coldSegmentAgeSeconds", "-1", \
      "Compress full segments of this age with LZ4; -1 for never", .min = -1, .max = INT32_MAX, \
      .live = true) \
    X(BOOL, index_enabled, "messageIndexEnable", "true", "Index messages by their keys") \
    X(INT, index_slot_count, "maxHashSlotNum", "5000000", "Slots in a file of the key index", \
      .min = 1, .max = 500000000) \
    X(INT, index_entry_count, "maxIndexNum", "20000000", "Entries in a file of the key index", \
      .min = 2, .max = 100000000) \
    X(INT, hand_back_max_bytes, "handBackMaxBytes", "67108864", \
      "The most that a clean stop copies so that Apache would find just the pending messages; -1 for no limit", \
      .min = -1, .max = INT64_MAX, .live = true) \
    X(ENUM, apache_compatibility, "apacheCompatibility", "5", \
      "The oldest Apache release that must be able to read what is stored", .choices = "5|4.9")
/* clang-format on */

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): fields follow the table. */
struct rj_store_conf {
    RJ_STORE_OPTIONS(RJ_OPTION_FIELD)
    rj_logger logger;
    bool is_replica;      /* It opens as one: its log grows by raw appends only. */
    bool awaits_replicas; /* It opens with nothing confirmed past its checkpoint. */
    /* For tests. */
    rj_fs *fs;                  /* NULL for the real file system. */
    bool no_threads;            /* The caller runs the background steps itself. */
    int64_t journal_span_bytes; /* Unless 0, in place of what the number of queues gives. */
};

extern const struct rj_option_table rj_store_options;

#endif
