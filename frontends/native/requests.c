#include "frontends/native/requests.h"

#include "frontends/native/handlers.h"
#include "frontends/native/slave_sync.h"

/* clang-format off */
#define ADMIN {RJ_TO_ADMIN, NULL, NULL}
#define ANY_ACCOUNT {RJ_TO_ANY_ACCOUNT, NULL, NULL}
#define BY_HANDLER ANY_ACCOUNT /* It finds the topics and groups in the body, or in the store. */
#define PUBLISHER(topic_field) {RJ_TO_PUBLISHER, topic_field, NULL}
#define RESPONDER(topic_field) {RJ_TO_RESPONDER, topic_field, NULL}
#define SUBSCRIBER(topic_field, group_field) {RJ_TO_SUBSCRIBER, topic_field, group_field}
#define TOPIC_USER(topic_field) {RJ_TO_TOPIC_USER, topic_field, NULL}

#define ROW(code, grant, venue, handle) {RJ_REQ_##code, RJ_##venue, handle, grant, RJ_ACCEPTED, NULL}
#define MENDED(code, grant, handle, lack, provide) {RJ_REQ_##code, RJ_ON_LOOP, handle, grant, lack, provide}
/* clang-format on */

static const struct rj_request_row rows[] = {
    /* The busiest come first. */
    MENDED(SEND_MESSAGE_V2, PUBLISHER("b"), rj_handle_send, RJ_REFUSED_NO_TOPIC, rj_provide_topic),
    MENDED(PULL_MESSAGE, SUBSCRIBER("topic", "consumerGroup"), rj_handle_pull, RJ_REFUSED_NO_GROUP,
           rj_provide_group),
    MENDED(SEND_MESSAGE, PUBLISHER("topic"), rj_handle_send, RJ_REFUSED_NO_TOPIC, rj_provide_topic),
    MENDED(SEND_BATCH_MESSAGE, PUBLISHER("b"), rj_handle_send, RJ_REFUSED_NO_TOPIC,
           rj_provide_topic),
    MENDED(LITE_PULL_MESSAGE, SUBSCRIBER("topic", "consumerGroup"), rj_handle_pull,
           RJ_REFUSED_NO_GROUP, rj_provide_group),
    MENDED(UPDATE_CONSUMER_OFFSET, SUBSCRIBER("topic", "consumerGroup"), rj_handle_commit_offset,
           RJ_REFUSED_NO_GROUP, rj_provide_group),
    MENDED(SEND_REPLY_MESSAGE_V2, RESPONDER("b"), rj_handle_reply, RJ_REFUSED_NO_TOPIC,
           rj_provide_reply_topic),
    MENDED(SEND_REPLY_MESSAGE, RESPONDER("topic"), rj_handle_reply, RJ_REFUSED_NO_TOPIC,
           rj_provide_reply_topic),
    MENDED(END_TRANSACTION, BY_HANDLER, rj_handle_verdict, RJ_REFUSED_WOULD_BLOCK,
           rj_handle_verdict_slowly),
    ROW(CONSUMER_SEND_MSG_BACK, SUBSCRIBER(NULL, "group"), ON_WORKER, rj_handle_send_back),
    ROW(RECALL_MESSAGE, PUBLISHER("topic"), ON_WORKER, rj_handle_recall),
    ROW(QUERY_CONSUMER_OFFSET, SUBSCRIBER("topic", "consumerGroup"), ON_WORKER,
        rj_handle_query_offset),
    ROW(GET_MAX_OFFSET, TOPIC_USER("topic"), ON_LOOP, rj_handle_max_offset),
    ROW(GET_MIN_OFFSET, TOPIC_USER("topic"), ON_LOOP, rj_handle_min_offset),
    ROW(SEARCH_OFFSET_BY_TIMESTAMP, TOPIC_USER("topic"), ON_WORKER, rj_handle_offset_by_time),
    ROW(GET_EARLIEST_MSG_STORETIME, TOPIC_USER("topic"), ON_WORKER, rj_handle_earliest_time),
    ROW(INVOKE_BROKER_TO_RESET_OFFSET, SUBSCRIBER("topic", "group"), ON_WORKER, rj_handle_reset),
    ROW(VIEW_MESSAGE_BY_ID, BY_HANDLER, ON_WORKER, rj_handle_view_message),
    ROW(QUERY_MESSAGE, SUBSCRIBER("topic", NULL), ON_WORKER, rj_handle_query_message),
    ROW(HEART_BEAT, BY_HANDLER, ON_WORKER, rj_handle_heartbeat),
    ROW(UNREGISTER_CLIENT, ANY_ACCOUNT, ON_LOOP, rj_handle_unregister),
    ROW(GET_CONSUMER_LIST_BY_GROUP, SUBSCRIBER(NULL, "consumerGroup"), ON_LOOP,
        rj_handle_member_ids),
    ROW(GET_CONSUMER_CONNECTION_LIST, SUBSCRIBER(NULL, "consumerGroup"), ON_WORKER,
        rj_handle_connections),
    ROW(GET_PRODUCER_CONNECTION_LIST, ADMIN, ON_WORKER, rj_handle_producer_connections),
    ROW(GET_ALL_PRODUCER_INFO, ADMIN, ON_WORKER, rj_handle_all_producers),
    ROW(CHECK_CLIENT_CONFIG, ANY_ACCOUNT, ON_WORKER, rj_handle_check_filter),
    ROW(LOCK_BATCH_MQ, BY_HANDLER, ON_WORKER, rj_handle_lock_queues),
    ROW(UNLOCK_BATCH_MQ, BY_HANDLER, ON_WORKER_IN_TURN, rj_handle_unlock_queues),
    ROW(UPDATE_AND_CREATE_TOPIC, ADMIN, ON_WORKER, rj_handle_put_topic),
    ROW(DELETE_TOPIC_IN_BROKER, ADMIN, ON_WORKER, rj_handle_delete_topic),
    ROW(GET_TOPIC_CONFIG, TOPIC_USER("topic"), ON_LOOP, rj_handle_topic),
    ROW(GET_ALL_TOPIC_CONFIG, ADMIN, ON_WORKER, rj_handle_all_topics),
    ROW(UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, ADMIN, ON_WORKER, rj_handle_put_group),
    ROW(DELETE_SUBSCRIPTIONGROUP, ADMIN, ON_WORKER, rj_handle_delete_group),
    ROW(GET_SUBSCRIPTIONGROUP_CONFIG, SUBSCRIBER(NULL, "group"), ON_WORKER, rj_handle_group),
    ROW(GET_ALL_SUBSCRIPTIONGROUP_CONFIG, ADMIN, ON_WORKER, rj_handle_all_groups),
    ROW(GET_BROKER_CONFIG, ADMIN, ON_WORKER, rj_handle_get_settings),
    ROW(UPDATE_BROKER_CONFIG, ADMIN, ON_WORKER, rj_handle_update_settings),
    ROW(GET_TOPIC_STATS_INFO, TOPIC_USER("topic"), ON_WORKER, rj_handle_topic_stats),
    ROW(GET_CONSUME_STATS, SUBSCRIBER(NULL, "consumerGroup"), ON_WORKER, rj_handle_consume_stats),
    ROW(GET_BROKER_RUNTIME_INFO, ADMIN, ON_WORKER, rj_handle_runtime_info),
    ROW(VIEW_BROKER_STATS_DATA, ADMIN, ON_WORKER, rj_handle_traffic),
    ROW(QUERY_TOPIC_CONSUME_BY_WHO, TOPIC_USER("topic"), ON_WORKER, rj_handle_topic_readers),
    ROW(AUTH_CREATE_USER, ADMIN, ON_WORKER, rj_handle_create_user),
    ROW(AUTH_UPDATE_USER, ADMIN, ON_WORKER, rj_handle_update_user),
    ROW(AUTH_DELETE_USER, ADMIN, ON_WORKER, rj_handle_delete_user),
    ROW(AUTH_GET_USER, ADMIN, ON_WORKER, rj_handle_user),
    ROW(AUTH_LIST_USER, ADMIN, ON_WORKER, rj_handle_all_users),
    ROW(AUTH_CREATE_ACL, ADMIN, ON_WORKER, rj_handle_put_policies),
    ROW(AUTH_UPDATE_ACL, ADMIN, ON_WORKER, rj_handle_put_policies),
    ROW(AUTH_DELETE_ACL, ADMIN, ON_WORKER, rj_handle_delete_policies),
    ROW(AUTH_GET_ACL, ADMIN, ON_WORKER, rj_handle_policies),
    ROW(AUTH_LIST_ACL, ADMIN, ON_WORKER, rj_handle_all_policies),
    ROW(GET_CONSUMER_RUNNING_INFO, SUBSCRIBER(NULL, "consumerGroup"), ON_LOOP,
        rj_handle_running_info),
    ROW(INVOKE_BROKER_TO_GET_CONSUMER_STATUS, SUBSCRIBER("topic", "group"), ON_LOOP,
        rj_handle_client_offsets),
    ROW(CONSUME_MESSAGE_DIRECTLY, ADMIN, ON_WORKER, rj_handle_consume_directly),
    ROW(GET_BROKER_CONSUME_STATS, ADMIN, ON_WORKER, rj_handle_all_consume_stats),
    ROW(QUERY_CONSUME_TIME_SPAN, SUBSCRIBER("topic", "group"), ON_WORKER, rj_handle_time_spans),
    ROW(QUERY_TOPICS_BY_CONSUMER, SUBSCRIBER(NULL, "group"), ON_WORKER, rj_handle_group_topics),
    ROW(QUERY_CONSUME_QUEUE, SUBSCRIBER("topic", NULL), ON_WORKER, rj_handle_queue_entries),
    ROW(GET_SYSTEM_TOPIC_LIST_FROM_BROKER, ANY_ACCOUNT, ON_WORKER, rj_handle_system_topics),
    ROW(CLONE_GROUP_OFFSET, ADMIN, ON_WORKER, rj_handle_clone_offsets),
    ROW(UPDATE_AND_CREATE_TOPIC_LIST, ADMIN, ON_WORKER, rj_handle_put_topics),
    ROW(UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST, ADMIN, ON_WORKER, rj_handle_put_groups),
    ROW(CLEAN_EXPIRED_CONSUMEQUEUE, ADMIN, ON_LOOP, rj_handle_clean_queues),
    ROW(DELETE_EXPIRED_COMMITLOG, ADMIN, ON_LOOP, rj_handle_clean_log),
    ROW(CLEAN_UNUSED_TOPIC, ADMIN, ON_WORKER, rj_handle_clean_topics),
    ROW(PURGE_TOPIC, ADMIN, ON_WORKER, rj_handle_purge_topic),
    ROW(GET_REPLICA_STATUS, ADMIN, ON_LOOP, rj_handle_replica_status),
    ROW(PROMOTE, ADMIN, ON_WORKER, rj_handle_promote),
    ROW(GET_ALL_CONSUMER_OFFSET, ADMIN, ON_WORKER, rj_handle_all_offsets),
    ROW(GET_ALL_DELAY_OFFSET, ADMIN, ON_WORKER, rj_handle_delay_offsets),
    ROW(GET_TIMER_CHECK_POINT, ADMIN, ON_WORKER, rj_handle_timer_progress),
    ROW(GET_TIMER_METRICS, ADMIN, ON_LOOP, rj_handle_timer_metrics),
    ROW(GET_ALL_MESSAGE_REQUEST_MODE, ADMIN, ON_LOOP, rj_handle_request_modes),
};

const struct rj_request_row *rj_request_row(int code)
{
    for (size_t i = 0; i < RJ_COUNT(rows); i++) {
        if (rows[i].code == code)
            return &rows[i];
    }
    return NULL;
}
