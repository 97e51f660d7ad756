/* The consumer's rows of the table in client/conf.h. */
#ifndef RJ_CLIENT_CONSUMER_OPTIONS_H
#define RJ_CLIENT_CONSUMER_OPTIONS_H

enum { RJ_DELIVERY_MAX_COUNT = 1024 };
enum rj_message_model { RJ_CLUSTERING, RJ_BROADCASTING };
enum rj_consume_from { RJ_FROM_LAST, RJ_FROM_FIRST, RJ_FROM_TIME };

/* clang-format off */
#define RJ_CONSUMER_OPTIONS(X)                                                                     \
    X(TEXT, consumer_group, "consumerGroup", "",                                                   \
      "The group to join. If empty, the consumer reads every queue and stores no offsets")         \
    X(ENUM, message_model, "messageModel", "CLUSTERING",                                           \
      "Whether the members share the queues, or each reads them all",                              \
      .choices = "CLUSTERING|BROADCASTING")                                                        \
    X(ENUM, allocation, "allocateMessageQueueStrategy", "AVG",                                     \
      "How the members share the queues. All must agree", .choices = "AVG|AVG_BY_CIRCLE")          \
    X(ENUM, consume_from, "consumeFromWhere", "CONSUME_FROM_LAST_OFFSET",                          \
      "Where to start in a queue that has no stored offset",                                       \
      .choices = "CONSUME_FROM_LAST_OFFSET|CONSUME_FROM_FIRST_OFFSET|CONSUME_FROM_TIMESTAMP")      \
    X(TEXT, consume_timestamp, "consumeTimestamp", "",                                             \
      "Local time as yyyyMMddHHmmss, or @ and milliseconds since the epoch. If empty, half an "    \
      "hour ago")                                                                                  \
    X(INT, consume_threads, "consumeThreadMin", "20", "Threads that call the listener", .min = 1,  \
      .max = 1000, .alias = "consumeThreadMax")                                                    \
    X(INT, delivery_max_count, "consumeMessageBatchMaxSize", "1",                                  \
      "Most messages in one call of the listener", .min = 1, .max = RJ_DELIVERY_MAX_COUNT)         \
    X(INT, reconsume_max, "maxReconsumeTimes", "-1",                                               \
      "Retries before a message becomes a dead letter. If -1, 16, or no limit when orderly",       \
      .min = -1, .max = INT32_MAX)                                                                 \
    X(INT, suspend_ms, "suspendCurrentQueueTimeMillis", "1000",                                    \
      "Milliseconds between the retries of an orderly consumer", .min = 10, .max = 30000)          \
    X(INT, consume_timeout_minutes, "consumeTimeout", "15",                                        \
      "Minutes after which a concurrent listener's call counts as failed", .min = 1,               \
      .max = INT32_MAX)                                                                            \
    X(INT, consume_timeout_ms, "consumeTimeoutMillis", "0",                                        \
      "The same in milliseconds, unless it is 0", .min = 0, .max = INT32_MAX)                      \
    X(BOOL, auto_commit, "autoCommit", "true",                                                     \
      "Each poll, and the close, count what was polled before as consumed")                        \
    X(INT, commit_interval_ms, "persistConsumerOffsetInterval", "5000",                            \
      "Most milliseconds between commits", .min = 10, .max = INT32_MAX,                            \
      .alias = "autoCommitIntervalMillis")                                                         \
    X(TEXT, offsets_directory, "rocketmq.client.localOffsetStoreDir", "",                          \
      "Where a broadcasting consumer keeps its offsets. If empty, .rocketmq_offsets in HOME")      \
    X(INT, pull_max_count, "pullBatchSize", "32", "Most messages in one pull", .min = 1,           \
      .max = 1024)                                                                                 \
    X(INT, pull_max_bytes, "pullBatchSizeInBytes", "262144",                                       \
      "Most bytes in one pull, which has at least one message", .min = 1, .max = 8 << 20)          \
    X(INT, pull_interval_ms, "pullInterval", "0",                                                  \
      "Milliseconds to pause after a pull that found messages", .min = 0, .max = 65535)            \
    X(INT, pull_hold_ms, "brokerSuspendMaxTimeMillis", "15000",                                    \
      "Milliseconds for which a broker may hold a pull that finds nothing", .min = 1,              \
      .max = 100000)                                                                               \
    X(INT, failure_pause_ms, "pullTimeDelayMillsWhenException", "3000",                            \
      "Milliseconds to pause after a queue could not be read", .min = 1, .max = INT32_MAX)         \
    X(INT, ahead_max_count, "pullThresholdForQueue", "1000",                                       \
      "A queue is not pulled while more messages than this wait in memory", .min = 1,              \
      .max = 65535)                                                                                \
    X(INT, ahead_max_mib, "pullThresholdSizeForQueue", "100", "The same in MiB", .min = 1,         \
      .max = 1024)                                                                                 \
    X(INT, topic_ahead_max_count, "pullThresholdForTopic", "-1",                                   \
      "If positive, it is divided among a topic's queues, in place of pullThresholdForQueue",      \
      .min = -1, .max = 6553500)                                                                   \
    X(INT, topic_ahead_max_mib, "pullThresholdSizeForTopic", "-1", "The same in MiB", .min = -1,   \
      .max = 102400)                                                                               \
    X(INT, all_ahead_max_count, "pullThresholdForAll", "10000",                                    \
      "A polling consumer does not pull while more messages than this wait in memory", .min = 1,   \
      .max = INT32_MAX)                                                                            \
    X(INT, span_max, "consumeConcurrentlyMaxSpan", "2000",                                         \
      "Most messages by which a concurrent consumer pulls past a queue's oldest unconsumed one",   \
      .min = 1, .max = 65535)                                                                      \
    X(INT, rebalance_interval_ms, "rocketmq.client.rebalance.waitInterval", "20000",               \
      "Milliseconds between checks of the share, beside those that brokers ask for", .min = 10,    \
      .max = INT32_MAX)                                                                            \
    X(INT, lock_interval_ms, "rocketmq.client.rebalance.lockInterval", "20000",                    \
      "Milliseconds between renewals of an orderly consumer's locks", .min = 10, .max = INT32_MAX) \
    X(INT, lock_trust_ms, "rocketmq.client.rebalance.lockMaxLiveTime", "30000",                    \
      "Milliseconds for which a lock is relied on. Brokers keep one for 60 seconds", .min = 20,    \
      .max = INT32_MAX)
/* clang-format on */

#endif
