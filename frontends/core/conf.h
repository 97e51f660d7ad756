/* The settings of the broker's rules. */
#ifndef RJ_CORE_CONF_H
#define RJ_CORE_CONF_H

#include "common/options.h"

/* clang-format off */
#define RJ_CORE_OPTIONS(X) \
    X(TEXT, cluster_name, "brokerClusterName", "DefaultCluster", "The cluster that this broker is in") \
    X(TEXT, broker_name, "brokerName", "", "The name in routes; empty for the host name") \
    X(INT, permission, "brokerPermission", "6", \
      "6 to read and write, 4 to read only, 2 to write only, 0 for neither", .min = 0, .max = 7, \
      .live = true) \
    X(BOOL, auto_create_topics, "autoCreateTopicEnable", "true", \
      "Create a topic when it is first sent to", .live = true) \
    X(INT, default_queue_count, "defaultTopicQueueNums", "8", \
      "The most queues that an automatically created topic gets", .min = 1, .max = 65536, \
      .live = true) \
    X(BOOL, auto_create_groups, "autoCreateSubscriptionGroup", "true", \
      "Create a consumer group when it is first used", .live = true) \
    X(BOOL, has_trace_topic, "traceTopicEnable", "false", \
      "Make the topic to which clients send their message traces") \
    X(TEXT, trace_topic, "msgTraceTopicName", "RMQ_SYS_TRACE_TOPIC", "The name of that topic") \
    X(BOOL, stores_replies, "storeReplyMessageEnable", "true", \
      "Store each reply to a request, besides passing it on", .live = true) \
    X(BOOL, filters_by_sql, "enablePropertyFilter", "true", "Serve subscriptions by SQL92", \
      .live = true) \
    X(BOOL, refuses_conflicts, "refuseConflictingConsumers", "false", \
      "Give no queues to a consumer that subscribes unlike its group, or has another's client id", \
      .live = true) \
    X(INT, conflict_grace_ms, "consumerConflictGraceMs", "120000", \
      "How long such a conflict may last, as in a rolling change, before it is logged", .min = 0, \
      .max = 86400000, .live = true) \
    X(INT, lock_lease_ms, "lockMaxLiveTime", "60000", \
      "Milliseconds that a queue lock lasts after its last renewal; clients rely on 30000", \
      .min = 100, .max = 3600000) \
    X(INT, sync_timeout_ms, "syncFlushTimeout", "5000", \
      "Milliseconds that a send waits for the disk before it gets FLUSH_DISK_TIMEOUT", .min = 1, \
      .max = 3600000, .live = true) \
    X(INT, idempotence_max_keys, "idempotenceMaxKeys", "250000", \
      "The most messages that all topics with idempotence.seconds remember together", .min = 1, \
      .max = 100000000) \
    X(INT, pull_max_count, "maxTransferCountOnMessageInMemory", "32", \
      "The most messages in one pull", .min = 1, .max = 1024, .live = true) \
    X(INT, pull_max_bytes, "maxTransferBytesOnMessageInMemory", "262144", \
      "The most bytes in one pull; the first message always fits", .min = 1, .max = 15 << 20, \
      .live = true) \
    X(TEXT, delay_levels, "messageDelayLevel", "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h", \
      "The delays of levels 1, 2 and so on; retries use them from the third on") \
    X(INT, timer_max_seconds, "timerMaxDelaySec", "3456000", \
      "How far ahead a message may be timed, in seconds", .min = 0, .max = 366 * 86400, .live = true) \
    X(BOOL, allows_recall, "recallMessageEnable", "true", "Let producers recall timed messages", \
      .live = true) \
    X(BOOL, rejects_transactions, "rejectTransactionMessage", "false", "Refuse half messages", \
      .live = true) \
    X(INT, check_after_ms, "transactionTimeOut", "6000", \
      "Milliseconds before a half message's first check", .min = 0, .max = INT32_MAX, .live = true) \
    X(INT, check_interval_ms, "transactionCheckInterval", "30000", \
      "Milliseconds between a half message's checks", .min = 1, .max = INT32_MAX, .live = true) \
    X(INT, check_max, "transactionCheckMax", "15", \
      "Checks without a verdict after which a half message is parked", .min = 0, .max = INT32_MAX, \
      .live = true) \
    X(INT, young_memory_percent, "accessMessageInMemoryMaxRatio", "40", \
      "A new group reads a queue from its start if that lies within this percentage of RAM from the log's end", \
      .min = 0, .max = 100, .live = true)
/* clang-format on */

struct rj_core_conf {
    RJ_CORE_OPTIONS(RJ_OPTION_FIELD)
};

extern const struct rj_option_table rj_core_options;

#endif
