/* The consumer from inside. It has subscriptions, and each has a claim on every queue of its share.
 *
 * All talk with brokers is asynchronous and on the I/O thread, so a broker that hangs delays only
 * its own queues. Listeners and pollers take messages from the claims that are `ready`. One mutex
 * guards it all: every function in this directory needs it, unless it is public or says so. */
#ifndef RJ_CONSUMER_CONSUMER_H
#define RJ_CONSUMER_CONSUMER_H

#include <ramjet/consumer.h>

#include "client/request.h"
#include "client/routes.h"

/* Brokers always have this group. A consumer without one pulls under it, and joins nothing. */
#define RJ_NO_GROUP_NAME "TOOLS_CONSUMER"

enum rj_consumer_style { RJ_STYLE_NONE, RJ_STYLE_CONCURRENT, RJ_STYLE_ORDERLY, RJ_STYLE_POLLING };

struct rj_fault {
    rj_status status;
    rj_error error;
};

struct rj_consumer {
    /* These are set by the time of the start, and then only read. */
    rj_client *client;
    const rj_client_conf *conf;
    const char *group;
    char retry_topic[RJ_LONG_TOPIC_MAX_BYTES + 1];
    bool has_group;
    bool shares; /* It divides the queues with others, and brokers keep its offsets. */
    int64_t born_ms;
    int64_t from_ms; /* consumeTimestamp */
    enum rj_consumer_style style;
    struct rj_local_offsets *local_offsets; /* Only when broadcasting. */
    struct rj_listeners *listeners;         /* Unless polling. */

    pthread_mutex_t changing; /* Held through a start or a change of subscription. Taken first. */
    pthread_mutex_t lock;
    pthread_cond_t progressed; /* A claim has settled, committed or gone. */
    pthread_cond_t offered;    /* For listeners' threads and pollers. */
    bool running;
    bool closing; /* No more messages are pulled or delivered. */
    bool parting; /* Its subscriptions have ended too, which the group must not hear. */
    rj_list subscriptions;
    rj_list ready;   /* Claims with a message that may be taken now. */
    rj_list nudged;  /* Claims to be advanced by `attention`. */
    rj_list starved; /* Claims that wait for pullThresholdForAll. */
    rj_task attention;
    bool attention_posted;
    bool wants_locks;
    size_t offered_count; /* Messages that came in this turn of the loop. */
    size_t open_count;    /* In all backlogs. */
    uint64_t poll_number;
    struct rj_fault fault; /* For the next poll. */
    bool poll_failed;
    size_t pending_commits;
    uint64_t failed_commits;
    struct rj_fault commit_fault;
    ev_timer commit_timer, timeout_timer;
    rj_log_limit complaints;
};

static inline bool rj_consumer_locks_queues(const rj_consumer *consumer)
{
    return consumer->style == RJ_STYLE_ORDERLY && consumer->shares;
}

static inline bool rj_consumer_commits_itself(const rj_consumer *consumer)
{
    return consumer->style != RJ_STYLE_POLLING || consumer->conf->auto_commit;
}

/* Makes the I/O thread look at the nudged claims and the unbalanced subscriptions. Any thread. */
void rj_consumer_alert(rj_consumer *consumer);

/* Logs a fault that keeps messages from coming, and keeps it for the next poll. */
void rj_consumer_report(rj_consumer *consumer, rj_status status, const rj_error *error);

/* The last failure of a commit, if `failed_commits` has risen past `failed_before`. */
rj_status rj_consumer_check_commits(const rj_consumer *consumer, uint64_t failed_before,
                                    rj_error *err);

#define rj_consumer_warn(consumer, ...) \
    rj_log_limited(&(consumer)->conf->logger, &(consumer)->complaints, RJ_LOG_WARN, __VA_ARGS__)

/* Starts or restarts a timer, for once. On the I/O thread. */
void rj_consumer_set_timer(rj_consumer *consumer, ev_timer *timer, int64_t after_ms);

#endif
