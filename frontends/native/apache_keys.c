#include "frontends/native/apache_keys.h"

static const char other_access_control[] =
    "Ramjet keeps its accounts in plain_acl.yml; remove the line, and set aclEnable=true";
static const char no_such_guard[] =
    "Ramjet would serve the requests that this forbids; remove the line to accept that";
static const char own_failover[] =
    "Ramjet fails over through etcd instead; remove the line, and set etcdEndpoints";
static const char other_store[] =
    "Ramjet reads only the default kind of store; remove the line and use a new storePathRootDir";

/* A key whose value matters. No value at all is harmless too. */
static const struct rule {
    const char *key;
    const char *harmless; /* Values joined by '|'. */
    enum rj_key_verdict otherwise;
    const char *reason;
} rules[] = {
    {"authenticationEnabled", "false", RJ_KEY_REFUSED, other_access_control},
    {"authorizationEnabled", "false", RJ_KEY_REFUSED, other_access_control},
    {"rejectPullConsumerEnable", "false", RJ_KEY_REFUSED, no_such_guard},
    {"allAckInSyncStateSet", "false", RJ_KEY_REFUSED, own_failover},
    {"enableControllerMode", "false", RJ_KEY_REFUSED, own_failover},
    {"duplicationEnable", "false", RJ_KEY_REFUSED, other_store},
    {"enableDLegerCommitLog", "false", RJ_KEY_REFUSED, other_store},
    {"storeType", "default", RJ_KEY_REFUSED, other_store},
    {"messageStorePlugIn", "", RJ_KEY_REFUSED, other_store},
    {"readOnlyCommitLogStorePaths", "", RJ_KEY_REFUSED, other_store},
    {"enableLmq", "false", RJ_KEY_REFUSED, other_store},
    {"enableMultiDispatch", "false", RJ_KEY_REFUSED, other_store},
    {"configManagerVersion", "v1", RJ_KEY_REFUSED, other_store},
    {"rocksdbCQDoubleWriteEnable", "false", RJ_KEY_REFUSED, other_store},
    {"timerRocksDBEnable", "false", RJ_KEY_REFUSED, other_store},
    {"transRocksDBEnable", "false", RJ_KEY_REFUSED, other_store},
    {"indexRocksDBEnable", "false", RJ_KEY_REFUSED, other_store},
    {"popConsumerKVServiceEnable", "false", RJ_KEY_REFUSED, other_store},

    {"enableSlaveActingMaster", "false", RJ_KEY_IGNORED,
     "a slave does a master's work only once it is one; see etcdEndpoints"},
    {"enableRemoteEscape", "false", RJ_KEY_IGNORED, "a slave passes no message to other brokers"},
    {"enableAutoInSyncReplicas", "false", RJ_KEY_IGNORED,
     "inSyncReplicas is never lowered; see etcdEndpoints"},
    {"asyncLearner", "false", RJ_KEY_IGNORED, "every slave counts"},
    {"filterSupportRetry", "false", RJ_KEY_IGNORED, "Ramjet does not filter a retry again"},
    {"filterServerNums", "0", RJ_KEY_IGNORED, "Ramjet has no filter servers"},
    {"enableConsumeQueueExt", "false", RJ_KEY_IGNORED, "Ramjet has no extended queue entries"},
    {"enableCalcFilterBitMap", "false", RJ_KEY_IGNORED, "Ramjet has no extended queue entries"},
    {"timerWheelEnable", "true", RJ_KEY_IGNORED,
     "Ramjet has no switch for timers; see timerMaxDelaySec"},
    {"defaultMessageRequestMode", "PULL", RJ_KEY_IGNORED, "Ramjet has no POP consumption"},
    {"metricsExporterType", "DISABLE", RJ_KEY_IGNORED,
     "Prometheus finds the metrics at /metrics on httpListenPort"},
    {"fetchNamesrvAddrByAddressServer", "false", RJ_KEY_IGNORED,
     "Ramjet has no discovery of name servers; list them in namesrvAddr"},
    {"fetchNameSrvAddrByDnsLookup", "false", RJ_KEY_IGNORED,
     "Ramjet has no discovery of name servers; list them in namesrvAddr"},
    {"disableConsumeIfConsumerReadSlowly", "false", RJ_KEY_IGNORED,
     "Ramjet has no throttling of consumers"},
    {"coldDataFlowControlEnable", "false", RJ_KEY_IGNORED, "Ramjet has no throttling of consumers"},
    {"enableNetWorkFlowControl", "false", RJ_KEY_IGNORED, "Ramjet has no throttling of consumers"},
    {"startAcceptSendRequestTimeStamp", "0", RJ_KEY_IGNORED, "Ramjet has no delayed opening"},
    {"longPollingEnable", "true", RJ_KEY_IGNORED, "Ramjet has no short polling"},
    {"socksProxyConfig", "{}", RJ_KEY_IGNORED, "Ramjet has no SOCKS proxy"},
    {"configBlackList", "configBlackList;brokerConfigPath", RJ_KEY_IGNORED,
     "Ramjet has no list of protected keys; only live settings can change remotely"},
};

/* The rest of what Apache's brokers read, from 4.2 to 5.5: thread pools, JVM and Netty tuning, and
 * the details of features that a rule above covers. A few store paths are read by none, but are in
 * many files. */
/* clang-format off */
static const char *const irrelevant[] = {
    "abortFile", "accessMessageInMemoryHotRatio", "accessMessageInMemoryMaxRatio",
    "accountStatsEnable", "accountStatsPrintZeroValues", "ackMessageThreadPoolNums",
    "ackThreadPoolQueueCapacity", "aclCacheExpiredSecond", "aclCacheMaxNum",
    "aclCacheRefreshSecond", "adminBrokerThreadPoolNums", "adminBrokerThreadPoolQueueCapacity",
    "allowRecallWhenBrokerNotWriteable", "appendAckAsync", "appendCkAsync",
    "appendTopicForTimerDeleteKey", "asyncSendEnable", "authConfigPath",
    "authenticationMetadataProvider", "authenticationProvider", "authenticationStrategy",
    "authenticationWhitelist", "authorizationMetadataProvider", "authorizationProvider",
    "authorizationStrategy", "authorizationWhitelist", "autoDeleteUnusedStats",
    "autoMessageVersionOnTopicLen", "batchDispatchRequestThreadPoolNums", "batchWriteKvCqSize",
    "bitMapLengthConsumeQueueExt", "bottomMostCompressionTypeForConsumeQueueStore",
    "broadcastOffsetExpireMaxSecond", "broadcastOffsetExpireSecond", "brokerConfigPath",
    "brokerElectionPriority", "brokerFastFailureEnable", "brokerHeartbeatInterval",
    "brokerNotActiveTimeoutMillis", "brokerTopicEnable", "cgColdReadThreshold",
    "channelExpiredTimeout", "channelNotActiveInterval", "checkCommitLogOffsetOnRecover",
    "checkCRCOnRecover", "checkSyncStateSetPeriod",
    "cleanOfflineBrokerInterval", "cleanRocksDBDirtyCQIntervalMin",
    "cleanSwapedMapInterval", "clearRetryTopicWhenDeleteTopic", "clientAsyncSemaphoreValue",
    "clientCallbackExecutorThreads", "clientChannelMaxIdleTimeSeconds",
    "clientCloseSocketIfTimeout", "clientManagerThreadPoolQueueCapacity",
    "clientManageThreadPoolNums", "clientOnewaySemaphoreValue",
    "clientPooledByteBufAllocatorEnable", "clientSocketRcvBufSize", "clientSocketSndBufSize",
    "clientWorkerThreads", "clusterName", "clusterTopicEnable", "coldCtrStrategyEnable",
    "coldDataScanEnable", "combineAssignOffsetCQType", "combineCQEnableCheckSelf",
    "combineCQLoadingCQTypes", "combineCQMaxExtraSearchCommitLogFiles", "combineCQPreferCQType",
    "combineCQUseRocksdbForLmq", "commercialBaseCount", "commercialBigCount", "commercialEnable",
    "commercialSizePerMsg", "commercialTimerCount", "commercialTransCount",
    "commitCommitLogLeastPages", "commitCommitLogThoroughInterval", "commitIntervalCommitLog",
    "commitLogForceSwapMapInterval", "commitLogRecoverMaxNum", "commitLogSwapMapInterval",
    "commitLogSwapMapReserveFileNum", "compactionCqMappedFileSize", "compactionMappedFileSize",
    "compactionScheduleInternal", "compactionThreadNum", "compatibleWithOldNameSrv",
    "compressedRegister", "configName", "connectTimeoutMillis", "consumerFallbehindThreshold",
    "consumerManagerThreadPoolQueueCapacity", "consumerManageThreadPoolNums",
    "consumerOffsetUpdateVersionStep", "controllerAddr", "controllerHeartBeatTimeoutMills",
    "correctLogicMinOffsetForceInterval", "correctLogicMinOffsetSleepInterval",
    "dataReadAheadEnable", "debugLockEnable", "defaultPopShareQueueNum", "defaultQueryMaxNum",
    "delayOffsetUpdateVersionStep",
    "deleteConsumeQueueFilesInterval",
    "disableCallbackExecutor", "disableNettyWorkerGroup", "disappearTimeAfterStart",
    "diskFallRecorded", "dispatchCqCacheNum", "dispatchCqThreads", "dispatchFromSenderThread",
    "dLegerGroup", "dLegerPeers", "dLegerSelfId", "enableAcceleratedRecovery", "enableAsyncReput",
    "enableBatchPush", "enableBroadcastOffsetStore", "enableBuildConsumeQueueConcurrently",
    "enableCleanExpiredOffset", "enableCompaction", "enableConnectionMetrics",
    "enableCreateSysGroup", "enabledAppendPropCRC", "enableDetailStat",
    "enableFastChannelEventProcess", "enableLagAndDlqMetrics", "enableLiteEventMode",
    "enableLitePopLog", "enableLmqQuota", "enableLmqStats",
    "enableLogConsumeQueueRepeatedlyBuildWhenRecover", "enableMessageStoreMetrics",
    "enableMixedMessageType", "enableNotifyAfterPopOrderLockRelease",
    "enableNotifyBeforePopCalculateLag", "enablePopBatchAck", "enablePopBufferMerge",
    "enablePopLog", "enablePopMessageThreshold", "enablePopMetrics", "enableReconnectForGoAway",
    "enableRegisterProducer", "enableRemotingMetrics", "enableRequestMetrics", "enableRetryTopicV2",
    "enableRocksDBLog", "enableRunningFlagsInFlush", "enableScheduleAsyncDeliver",
    "enableScheduleMessageStats", "enableShutdownGracefully", "enableSingleTopicRegister",
    "enableSkipLongAwaitingAck", "enableSplitMetadata", "enableSplitRegistration",
    "enableStatsMetrics", "enableTransactionMetrics", "enableTransparentRetry",
    "endTransactionPoolQueueCapacity", "endTransactionThreadPoolNums", "estimateAccumulation",
    "expectConsumerNumUseFilter", "fastFailIfNoBufferInStorePool", "fetchControllerAddrByDnsLookup",
    "fetchNamesrvAddrInterval", "filterDataCleanTimeSpan", "flushCommitLogLeastPages",
    "flushCommitLogThoroughInterval", "flushCommitLogTimed", "flushConsumeQueueLeastPages",
    "flushConsumeQueueThoroughInterval", "flushConsumerOffsetHistoryInterval",
    "flushConsumerOffsetInterval", "flushDelayOffsetInterval", "flushIntervalConsumeQueue",
    "flushLeastPagesWhenWarmMapedFile", "forceRegister", "forceVerifyPropCRC", "forwardTimeout",
    "globalColdReadThreshold", "haFlowControlEnable", "haHousekeepingInterval",
    "haMaxGapNotInSync", "haSendHeartbeatInterval",
    "haSlaveFallbehindMax", "haTransferBatchSize", "heartbeatThreadPoolNums",
    "heartbeatThreadPoolQueueCapacity", "highSpeedMode", "inBrokerContainer", "indexFileReadEnable",
    "indexFileWriteEnable", "initAuthenticationUser", "initPopOffsetByCheckMsgInMem",
    "isBrokerContainer", "isEnableBatchPush",
    "isInBrokerContainer", "isolateLogEnable", "isScanAvailableNameSrv",
    "iteratorWhenUseRocksdbConsumeQueue", "liteEventCheckInterval",
    "liteEventFullDispatchDelayTime", "liteEventFullDispatchDelayTimeForWildcardGroup",
    "liteLagCountMetricsEnable", "liteLagLatencyCollectEnable", "liteLagLatencyMetricsEnable",
    "liteLagLatencyTopK", "litePullMessageEnable", "litePullMessageThreadPoolNums",
    "litePullThreadPoolQueueCapacity", "liteSubscriptionCheckInterval",
    "liteSubscriptionCheckTimeoutMills", "liteTtlCheckInterval",
    "loadBalancePollNameServerInterval", "loadBalanceProcessorThreadPoolNums",
    "loadBalanceThreadPoolQueueCapacity", "lockInStrictMode",
    "logicalDiskSpaceCleanForciblyThreshold", "logicQueueForceSwapMapInterval",
    "logicQueueSwapMapInterval", "logicQueueSwapMapReserveFileNum", "mappedFileSizeConsumeQueueExt",
    "mappedFileSizeTimerLog", "mappedFileSwapEnable", "mapperFileSizeBatchConsumeQueue",
    "maxAsyncPutMessageRequests", "maxBatchDeleteFilesNum", "maxChecksumRange",
    "maxClientEventCount", "maxConsumeQueueScan", "maxDelayTime", "maxErrorRateOfBloomFilter",
    "maxFilterMessageSize", "maxHaTransferByteInSecond",
    "maxLiteSubscriptionCount", "maxLmqConsumeQueueNum", "maxMessageFilterNumForNotification",
    "maxMsgsNumBatch", "maxOffsetMapSize", "maxPopPollingSize", "maxReconnectIntervalTimeSeconds",
    "maxRecoveryCommitlogFiles", "maxRocksDBIndexQueryDays", "maxSlaveResendLength",
    "maxStatsIdleTimeInMinutes", "maxTopicLength", "maxTransferBytesOnMessageInDisk",
    "maxTransferCountOnMessageInDisk", "memTableFlushInterval", "memTableFlushIntervalMs",
    "messageIndexSafe", "metricGrpcExporterIntervalInMills", "metricGrpcExporterTimeOutInMills",
    "metricLoggingExporterIntervalInMills", "metricsExportBatchMaxDataPoints",
    "metricsGrpcExporterHeader", "metricsGrpcExporterTarget", "metricsInDelta", "metricsLabel",
    "metricsOtelCardinalityLimit", "metricsPromExporterHost", "metricsPromExporterPort",
    "migrateAuthFromV1Enabled", "minLiteTTl", "notifyConsumerIdsChangedEnable",
    "offsetCheckInSlave", "osPageCacheBusyTimeOutMills", "persistConsumerOffsetIncrementally",
    "popCkMaxBufferSize", "popCkOffsetMaxQueueSize", "popCkStayBufferTime",
    "popCkStayBufferTimeOut", "popConsumerFSServiceInit", "popConsumerKVServiceInit",
    "popConsumerKVServiceLog", "popFromRetryProbability", "popFromRetryProbabilityForPriority",
    "popInflightMessageThreshold", "popLongPollingForceNotifyInterval",
    "popPollingMapExpireTimeSeconds", "popPollingMapSize", "popPollingSize",
    "popResponseReturnActualRetryTopic", "popReviveConcurrency", "popReviveMaxAttemptTimes",
    "popReviveMaxReturnSizePerRead", "popReviveSkipIfGroupAbsent", "preferredLeaderId",
    "printChannelGroups", "printChannelGroupsMinNum", "priorityOrderAsc",
    "processReplyMessageThreadPoolNums", "pullBatchMaxMessageCount", "pullMessageThreadPoolNums",
    "pullThreadPoolQueueCapacity", "putConsumeQueueDataByFileChannel",
    "putMessageFutureThreadPoolNums", "putMessageTimeout", "putMsgIndexHightWater",
    "putThreadPoolQueueCapacity", "queryMessageThreadPoolNums", "queryThreadPoolQueueCapacity",
    "readUnCommitted", "realTimeNotifyConsumerChange", "realTimePersistRocksDBConfig",
    "recheckReputOffsetFromCq", "recoverConcurrently", "recoverThreadPoolNums",
    "redeleteHangedFileInterval", "regionId", "registerBrokerTimeoutMills",
    "replicasPerDiskPartition", "replyThreadPoolQueueCapacity",
    "retrieveMessageFromPopRetryTopicV1", "reviveAckWaitMs", "reviveInterval", "reviveMaxSlow",
    "reviveQueueNum", "reviveScanTime", "rmqAddressServerDomain", "rmqAddressServerSubGroup",
    "rocketmqHome", "rocksdbCompressionType", "rocksdbFlushWalFrequency",
    "rocksdbWalFileRollingThreshold", "sampleCountThreshold", "sampleSteps", "scanAvailableNameSrv",
    "scheduleAsyncDeliverMaxPendingLimit", "scheduleAsyncDeliverMaxResendNum2Blocked",
    "searchBcqByCacheEnable", "sendHeartbeatTimeoutMillis", "sendMessageThreadPoolNums",
    "sendThreadPoolQueueCapacity", "serverAsyncSemaphoreValue", "serverCallbackExecutorThreads",
    "serverLoadBalancerEnable", "serverLoadBalancerEnabled", "serverNettyWorkerGroupEnable",
    "serverOnewaySemaphoreValue", "serverPooledByteBufAllocatorEnable", "serverSelectorThreads",
    "serverSocketBacklog", "serverSocketRcvBufSize", "serverSocketSndBufSize",
    "serverWorkerThreads", "sharedByteBufferNum", "shortPollingTimeMills",
    "shutdownWaitTimeSeconds", "skipPreOnline", "skipWhenCKRePutReachMaxTimes",
    "spinLockCollisionRetreatOptimalDegree", "splitMetadataSize", "splitRegistrationSize",
    "statefulAuthenticationCacheExpiredSecond", "statefulAuthenticationCacheMaxNum",
    "statefulAuthorizationCacheExpiredSecond", "statefulAuthorizationCacheMaxNum",
    "statRocksDBCQIntervalSec", "storeCheckpoint", "storePathBrokerIdentity",
    "storePathConsumeQueue", "storePathDLedgerCommitLog", "storePathEpochFile", "storePathIndex",
    "subscriptionExpiredTimeout", "syncBrokerMemberGroupPeriod",
    "syncBrokerMetadataPeriod", "syncControllerMetadataPeriod", "syncFromLastFile",
    "syncMasterFlushOffsetWhenStartup", "timerCheckMetricsWhen", "timerColdDataCheckIntervalMs",
    "timerCongestNumEachSlot", "timerEnableCheckMetrics", "timerEnableDisruptor",
    "timerEnableRetryUntilSuccess", "timerFlushIntervalMs", "timerGetMessageThreadNum",
    "timerInterceptDelayLevel", "timerMetricSmallThreshold", "timerPrecisionMs",
    "timerProgressLogIntervalMs", "timerPutMessageThreadNum", "timerRecallToTimelineEnable",
    "timerRecallToTimeWheelEnable", "timerReputServiceCorePoolSize", "timerReputServiceMaxPoolSize",
    "timerReputServiceQueueCapacity", "timerRocksDBPrecisionMs", "timerRocksDBRollIntervalHours",
    "timerRocksDBRollMaxTps", "timerRocksDBRollRangeHours", "timerRocksDBStopScan",
    "timerRocksDBTimeExpiredMaxTps", "timerRollWindowSlot", "timerSkipUnknownError",
    "timerStopDequeue", "timerStopEnqueue", "timerWarmEnable", "timerWheelSnapshotFlush",
    "timerWheelSnapshotIntervalMs", "topicQueueLockNum", "totalReplicas", "traceOn",
    "transactionCheckRocksdbCoreThreads", "transactionCheckRocksdbMaxThreads",
    "transactionCheckRocksdbQueueCapacity", "transactionMetricFlushInterval",
    "transactionOpBatchInterval", "transactionOpMsgMaxSize", "transferMetadataJsonToRocksdb",
    "transferMsgByHeap", "transferOffsetJsonToRocksdb", "transientStorePoolEnable",
    "transientStorePoolSize", "transWriteOriginTransHalfEnable", "travelCqFileNumWhenGetMessage",
    "updateNameServerAddrPeriod", "useABSLock", "useEpollNativeSelector",
    "useMessageFilterForNotification", "usePIDColdCtrStrategy", "userCacheExpiredSecond",
    "userCacheMaxNum", "userCacheRefreshSecond", "useReentrantLockWhenPutMessage",
    "useSeparateRetryQueue", "useSeparateStorePathForRocksdbCQ", "useServerSideResetOffset",
    "useSingleRocksDBForAllConfigs", "useStaticSubscription", "validateSystemTopicWhenUpdateTopic",
    "waitTimeMillsInAckQueue", "waitTimeMillsInAdminBrokerQueue", "waitTimeMillsInHeartbeatQueue",
    "waitTimeMillsInLitePullQueue", "waitTimeMillsInPullQueue", "waitTimeMillsInSendQueue",
    "waitTimeMillsInTransactionQueue", "wakeCommitWhenPutMessage", "wakeFlushWhenPutMessage",
    "warmMapedFileEnable", "writeBufferHighWaterMark", "writeBufferLowWaterMark",
    "writeWithoutMmap",
};
/* clang-format on */

static bool is_harmless(const struct rule *rule, rj_str value)
{
    for (rj_str rest = rj_str_of(rule->harmless), one; rj_str_split(&rest, RJ_STR("|"), &one);) {
        if (rj_str_equal_in_any_case(one, value))
            return true;
    }
    return value.size == 0;
}

const char *rj_apache_key(size_t index)
{
    if (index < RJ_COUNT(rules))
        return rules[index].key;
    index -= RJ_COUNT(rules);
    return index < RJ_COUNT(irrelevant) ? irrelevant[index] : NULL;
}

enum rj_key_verdict rj_apache_key_judge(rj_str key, rj_str value, const char **reason)
{
    for (size_t i = 0; rj_apache_key(i); i++) {
        if (!rj_str_equal(key, rj_str_of(rj_apache_key(i))))
            continue;
        if (i >= RJ_COUNT(rules) || is_harmless(&rules[i], value))
            return RJ_KEY_IRRELEVANT;
        *reason = rules[i].reason;
        return rules[i].otherwise;
    }
    return RJ_KEY_UNKNOWN;
}
