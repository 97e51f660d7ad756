/* The client's settings: one table for producers and consumers, under the Java client's names. */
#ifndef RJ_CLIENT_CONF_H
#define RJ_CLIENT_CONF_H

#include <ramjet/client.h>

#include "client/consumer_options.h"
#include "common/log.h"
#include "common/options.h"

/* clang-format off */
#define RJ_CONNECTION_OPTIONS(X)                                                                   \
    X(TEXT, name_servers, "namesrvAddr", "",                                                       \
      "Name servers, as host:port joined by semicolons. If empty, NAMESRV_ADDR from the "          \
      "environment, or else 127.0.0.1:9876")                                                       \
    X(TEXT, instance_name, "instanceName", "DEFAULT",                                              \
      "The second part of the client id. DEFAULT becomes unique, except for a broadcasting "       \
      "consumer")                                                                                  \
    X(TEXT, client_ip, "clientIP", "",                                                             \
      "The first part of the client id. If empty, an address of this machine")                     \
    X(TEXT, unit_name, "unitName", "", "An optional third part of the client id")                  \
    X(INT, route_interval_ms, "pollNameServerInterval", "30000",                                   \
      "Milliseconds between refreshes of the routes", .min = 10, .max = INT32_MAX)                 \
    X(INT, heartbeat_interval_ms, "heartbeatBrokerInterval", "30000",                              \
      "Milliseconds between heartbeats", .min = 10, .max = INT32_MAX)                              \
    X(INT, request_timeout_ms, "mqClientApiTimeout", "3000",                                       \
      "Milliseconds to wait for a request other than a send or a pull", .min = 1,                  \
      .max = INT32_MAX)                                                                            \
    X(INT, connect_timeout_ms, "connectTimeoutMillis", "3000",                                     \
      "Milliseconds to wait for a connection", .min = 1, .max = INT32_MAX)                         \
    X(INT, expanded_max_bytes, "maxExpandedBodySize", "67108864",                                  \
      "Most bytes that a received body may decompress to", .min = 1, .max = 1 << 30)               \
    X(TEXT, access_key, "accessKey", "", "The ACL user. If empty, requests are not signed")        \
    X(TEXT, secret_key, "secretKey", "", "That user's secret")                                     \
    X(TEXT, security_token, "securityToken", "", "The token of temporary credentials")             \
    X(BOOL, use_tls, "useTLS", "false", "Use TLS to name servers and brokers")                     \
    X(BOOL, tls_verify, "tls.client.authServer", "true",                                           \
      "Verify each server's certificate and name")                                                 \
    X(TEXT, tls_ca_path, "tls.client.trustCertPath", "",                                           \
      "A PEM file of the authorities to trust. If empty, the system's")                            \
    X(TEXT, tls_server_name, "tls.client.serverName", "",                                          \
      "The name that certificates must bear. If empty, the host that was dialled")                 \
    X(TEXT, tls_certificate_path, "tls.client.certPath", "",                                       \
      "A PEM file of this client's certificate chain, for servers that ask for one")               \
    X(TEXT, tls_key_path, "tls.client.keyPath", "", "A PEM file of its private key")

#define RJ_PRODUCER_OPTIONS(X)                                                                     \
    X(TEXT, producer_group, "producerGroup", "DEFAULT_PRODUCER",                                   \
      "The group whose members answer for each other's transactions")                              \
    X(INT, send_timeout_ms, "sendMsgTimeout", "3000",                                              \
      "Milliseconds that a send may take, over all its attempts", .min = 1, .max = INT32_MAX)      \
    X(INT, attempt_timeout_ms, "sendMsgMaxTimeoutPerRequest", "-1",                                \
      "Most milliseconds for an attempt that is not the last. If -1, two thirds of the time left " \
      "when there is another broker to try", .min = -1, .max = INT32_MAX)                          \
    X(INT, send_retries, "retryTimesWhenSendFailed", "2",                                          \
      "Further attempts of a send that waits", .min = 0, .max = 100)                               \
    X(INT, async_retries, "retryTimesWhenSendAsyncFailed", "2",                                    \
      "Further attempts of a queued send", .min = 0, .max = 100)                                   \
    X(BOOL, retry_unless_ok, "retryAnotherBrokerWhenNotStoreOK", "false",                          \
      "Also try again after a flush or a slave has timed out")                                     \
    X(BOOL, avoid_slow_brokers, "sendLatencyFaultEnable", "false",                                 \
      "Avoid a broker for a while after it was slow")                                              \
    X(INT, lines_max, "directConnections", "8",                                                    \
      "Most extra connections on which threads that wait for a send make it themselves",           \
      .min = 0, .max = 256)                                                                        \
    X(INT, message_max_bytes, "maxMessageSize", "4194304", "Largest body, or batch, in bytes",     \
      .min = 1, .max = 1 << 30)                                                                    \
    X(INT, compress_from_bytes, "compressMsgBodyOverHowmuch", "4096",                              \
      "Bodies of this many bytes or more are compressed", .min = 1, .max = INT32_MAX)              \
    X(ENUM, codec, "compressType", "ZLIB",                                                         \
      "Or LZ4 or ZSTD, which the Go and C++ clients cannot read", .choices = "LZ4|ZSTD|ZLIB")      \
    X(INT, compress_level, "compressLevel", "5", "For ZLIB and ZSTD; ZLIB goes up to 9",           \
      .min = 0, .max = 22)                                                                         \
    X(TEXT, template_topic, "createTopicKey", "TBW102",                                            \
      "The topic whose brokers may create an unknown topic")                                       \
    X(INT, new_topic_queues, "defaultTopicQueueNums", "4", "Queues of a topic created that way",   \
      .min = 1, .max = 1024)                                                                       \
    X(BOOL, auto_batch, "autoBatch", "false", "Gather queued sends into batches")                  \
    X(INT, batch_delay_ms, "batchMaxDelayMs", "10",                                                \
      "Milliseconds that a batch waits to fill", .min = 1, .max = 30000)                           \
    X(INT, batch_max_bytes, "batchMaxBytes", "32768", "A batch of this many bytes is full",        \
      .min = 1, .max = 2 << 20)                                                                    \
    X(INT, batch_max_count, "batchMaxCount", "1000", "A batch of this many messages is full",      \
      .min = 1, .max = 10000)                                                                      \
    X(INT, queue_max_count, "backPressureForAsyncSendNum", "1024",                                 \
      "Most messages in the send queue", .min = 1, .max = INT32_MAX)                               \
    X(INT, queue_max_bytes, "backPressureForAsyncSendSize", "104857600",                           \
      "Most bytes in the send queue", .min = 1, .max = INT64_MAX)                                  \
    X(INT, check_threads, "checkThreadPoolMaxSize", "1",                                           \
      "Threads that run the transaction check callback", .min = 1, .max = 1000)                    \
    X(INT, checks_max, "checkRequestHoldMax", "2000",                                              \
      "Most checks that wait for those threads; a broker repeats the others", .min = 1,            \
      .max = INT32_MAX)
/* clang-format on */

#define RJ_CLIENT_OPTIONS(X) RJ_CONNECTION_OPTIONS(X) RJ_PRODUCER_OPTIONS(X) RJ_CONSUMER_OPTIONS(X)

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is the manual's. */
struct rj_client_conf {
    RJ_CLIENT_OPTIONS(RJ_OPTION_FIELD)
    rj_logger logger;
    rj_check_transaction_fn *check_transaction;
    void *check_context;
};

extern const struct rj_option_table rj_client_options;

/* `from` may be NULL, for the defaults. */
rj_status rj_client_conf_copy(const rj_client_conf *from, rj_client_conf **out, rj_error *err);

#endif
