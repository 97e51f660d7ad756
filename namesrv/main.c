/* ramjet-namesrv: the name server as a process of its own. */
#include <stdlib.h>

#include "common/daemon.h"
#include "common/service.h"
#include "common/settings.h"
#include "namesrv/server.h"
#include "remoting/tls_keeper.h"

/* clang-format off */
#define NAMESRV_OPTIONS(X)                                                                        \
    X(TEXT, bind_address, "bindAddress", "127.0.0.1",                                             \
      "The address to listen on; 0.0.0.0 or :: for all")                                          \
    X(INT, listen_port, "listenPort", "9876", "The port to listen on", .min = 1, .max = 65535)    \
    X(TEXT, kv_path, "kvConfigPath", "",                                                          \
      "The file of the KV config; if empty, ~/namesrv/kvConfig.json")                             \
    X(BOOL, order_message_enable, "orderMessageEnable", "false",                                  \
      "Whether a route carries its topic's entry of ORDER_TOPIC_CONFIG", .live = true)            \
    X(INT, idle_seconds, "serverChannelMaxIdleTimeSeconds", "120",                                \
      "A connection is closed after this long with no traffic; 0 for never", .min = 0,            \
      .max = INT32_MAX)
/* clang-format on */

struct conf {
    NAMESRV_OPTIONS(RJ_OPTION_FIELD)
    struct rj_acl_conf acl;
    struct rj_tls_server_conf tls;
    struct rj_address address;
};

#define RJ_OPTION_OWNER struct conf
static const struct rj_option rows[] = {NAMESRV_OPTIONS(RJ_OPTION_ROW)};
static const struct rj_option_table table = {rows, RJ_COUNT(rows)};

/* Apache's keys for its JVM, its threads and Netty, and for requests that are not served. */
static const char *const irrelevant_keys[] = {"clientRequestThreadPoolNums",
                                              "clientRequestThreadPoolQueueCapacity",
                                              "configBlackList",
                                              "configStorePath",
                                              "defaultThreadPoolNums",
                                              "defaultThreadPoolQueueCapacity",
                                              "enableShutdownGracefully",
                                              "productEnvName",
                                              "rocketmqHome",
                                              "scanNotActiveBrokerInterval",
                                              "serverAsyncSemaphoreValue",
                                              "serverCallbackExecutorThreads",
                                              "serverNettyWorkerGroupEnable",
                                              "serverOnewaySemaphoreValue",
                                              "serverPooledByteBufAllocatorEnable",
                                              "serverSelectorThreads",
                                              "serverSocketBacklog",
                                              "serverSocketRcvBufSize",
                                              "serverSocketSndBufSize",
                                              "serverWorkerThreads",
                                              "shutdownWaitTimeSeconds",
                                              "unRegisterBrokerQueueCapacity",
                                              "useEpollNativeSelector",
                                              "waitSecondsForService",
                                              "writeBufferHighWaterMark",
                                              "writeBufferLowWaterMark"};

/* Apache's switches that have only one position here. */
static const struct {
    const char *key;
    bool position;
    enum rj_key_verdict otherwise;
    const char *reason;
} fixed_switches[] = {
    {"enableAllTopicList", true, RJ_KEY_REFUSED, "the list of topics cannot be hidden"},
    {"enableTopicList", true, RJ_KEY_REFUSED, "the list of topics cannot be hidden"},
    {"enableControllerInNamesrv", false, RJ_KEY_REFUSED, "this name server has no controller"},
    {"supportActingMaster", false, RJ_KEY_IGNORED, "routes never show a slave as the master"},
    {"notifyMinBrokerIdChanged", false, RJ_KEY_IGNORED, "the name server does not call brokers"},
    {"clusterTest", false, RJ_KEY_IGNORED, "the name server asks no other for routes"},
    {"needWaitForService", false, RJ_KEY_IGNORED, "routes are served from the start"},
    {"returnOrderTopicConfigToBroker", true, RJ_KEY_IGNORED, "brokers always get that table"},
    {"deleteTopicWithBrokerRegistration", false, RJ_KEY_IGNORED,
     "Ramjet's brokers withdraw their deleted topics anyway, and Apache's need deleteTopic"},
};

static enum rj_key_verdict judge(rj_str key, rj_str value, const char **reason)
{
    if (rj_options_find(&rj_tls_client_options, key)) /* One tls.properties serves both programs. */
        return RJ_KEY_IRRELEVANT;
    for (size_t i = 0; i < RJ_COUNT(irrelevant_keys); i++) {
        if (rj_str_equal(key, rj_str_of(irrelevant_keys[i])))
            return RJ_KEY_IRRELEVANT;
    }
    for (size_t i = 0; i < RJ_COUNT(fixed_switches); i++) {
        if (!rj_str_equal(key, rj_str_of(fixed_switches[i].key)))
            continue;
        *reason = fixed_switches[i].reason;
        return rj_str_is_true(value) == fixed_switches[i].position ? RJ_KEY_IRRELEVANT
                                                                   : fixed_switches[i].otherwise;
    }
    return RJ_KEY_UNKNOWN;
}

static const char *judged_key(size_t index)
{
    if (index < RJ_COUNT(irrelevant_keys))
        return irrelevant_keys[index];
    index -= RJ_COUNT(irrelevant_keys);
    return index < RJ_COUNT(fixed_switches) ? fixed_switches[index].key : NULL;
}

static rj_status resolve_address(const rj_settings *settings, void *context, rj_error *err)
{
    struct conf *conf = context;
    rj_status rc = rj_address_resolve(rj_str_of(conf->bind_address), (int)conf->listen_port,
                                      &conf->address, err);
    if (rc != RJ_OK) {
        rj_error_prefix(err, "bindAddress");
        rj_settings_blame(settings, "bindAddress", err);
    }
    return rc;
}

static rj_status finish(const rj_settings *settings, void *context, rj_error *err)
{
    struct conf *conf = context;
    RJ_TRY(resolve_address(settings, conf, err));
    RJ_TRY(rj_acl_conf_finish(&conf->acl, settings, err));
    return rj_tls_conf_finish(&conf->tls, NULL, settings, err);
}

static rj_status serve(const struct conf *conf, rj_settings *settings, rj_acl *acl,
                       rj_tls_keeper *tls, const rj_logger *logger, rj_error *err)
{
    struct rj_namesrv_setup setup = {
        .address = conf->address,
        .kv_path = conf->kv_path,
        .logger = *logger,
        .acl = acl,
        .tls = rj_tls_keeper_source(tls, RJ_TLS_TO_ACCEPT),
        .idle_seconds = conf->idle_seconds > 0 ? (int)conf->idle_seconds : -1,
        .settings = settings,
        .order_message_enable = &conf->order_message_enable,
    };
    rj_namesrv *server;
    rj_status rc = rj_namesrv_start(&setup, &server, err);
    if (rc == RJ_EBUSY)
        return rj_error_wrap(err, rc, "stop what holds the port, or change listenPort");
    RJ_TRY(rc);
    rj_log(logger, RJ_LOG_INFO, "ramjet-namesrv ready");
    rj_service_ready("Serving");
    rj_daemon_wait_for_stop(-1);
    rj_service_stopping();
    rj_namesrv_stop(server);
    rj_log(logger, RJ_LOG_INFO, "ramjet-namesrv stopped");
    return RJ_OK;
}

int main(int argc, char **argv)
{
    rj_daemon_prepare();
    rj_logger logger = {.write = rj_log_to_stderr};
    struct conf conf;
    const struct rj_settings_section sections[] = {
        {&table, &conf}, {&rj_acl_options, &conf.acl}, {&rj_tls_server_options, &conf.tls}};
    struct rj_settings_spec spec = {
        .program = "ramjet-namesrv",
        .summary = "Tells RocketMQ clients which brokers have which topics.",
        .sections = sections,
        .section_count = RJ_COUNT(sections),
        .judge = judge,
        .judged_key = judged_key,
        .second_file_key = RJ_TLS_FILE_KEY,
        .finish = finish,
        .context = &conf,
    };
    rj_settings *settings;
    bool run;
    rj_error err;
    rj_status rc = rj_settings_load(&spec, argc, argv, &logger, &settings, &run, &err);
    rj_acl *acl = NULL;
    rj_tls_keeper *tls = NULL;
    if (rc == RJ_OK && run)
        rc = rj_acl_open(&conf.acl, &logger, &acl, &err);
    if (rc == RJ_OK && run)
        rc = rj_tls_keeper_start(&conf.tls, NULL, logger, &tls, &err);
    if (rc == RJ_OK && run)
        rc = serve(&conf, settings, acl, tls, &logger, &err);
    rj_tls_keeper_stop(tls);
    rj_acl_close(acl);
    if (rc != RJ_OK)
        rj_log(&logger, RJ_LOG_ERROR, "%s", err.text);
    rj_settings_free(settings);
    return rc == RJ_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
