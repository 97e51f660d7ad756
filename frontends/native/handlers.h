/* The handler of each request, by the file that has it. requests.c says where each one runs. */
#ifndef RJ_NATIVE_HANDLERS_H
#define RJ_NATIVE_HANDLERS_H

#include "frontends/native/replies.h"

/* send.c */
rj_handler rj_handle_send, rj_provide_topic;
/* Reads no more from it while the disk is behind. */
void rj_session_throttle(struct rj_session *session);
void rj_on_stored(rj_client *client, rj_ticket ticket, const struct rj_receipt *receipt);

/* settling.c */
rj_handler rj_handle_send_back, rj_handle_verdict, rj_handle_verdict_slowly, rj_handle_recall;
void rj_add_recall_handle(struct rj_frame *frame, const rj_core *core, rj_str topic, int64_t due_ms,
                          rj_str unique_key);

/* pull.c */
rj_handler rj_handle_pull, rj_provide_group, rj_handle_view_message, rj_handle_query_message;
rj_buf *rj_room_for_records(rj_client *client, size_t *gap_bytes);
void rj_on_pulled(rj_client *client, rj_ticket ticket, const struct rj_pulled *pulled);

/* offsets.c */
rj_handler rj_handle_query_offset, rj_handle_commit_offset, rj_handle_min_offset,
    rj_handle_max_offset, rj_handle_offset_by_time, rj_handle_earliest_time;

/* clients.c */
rj_handler rj_handle_heartbeat, rj_handle_unregister, rj_handle_member_ids, rj_handle_connections,
    rj_handle_check_filter, rj_handle_lock_queues, rj_handle_unlock_queues;
void rj_on_rebalance(rj_client *client, rj_str group);

/* producers.c */
rj_handler rj_handle_producer_connections, rj_handle_all_producers;
void rj_on_check(rj_client *client, rj_str bytes);

/* resets.c */
rj_handler rj_handle_reset, rj_handle_clone_offsets;
void rj_on_reset(rj_client *client, const struct rj_reset_notice *notice);

/* relay.c */
rj_handler rj_handle_reply, rj_provide_reply_topic;
int32_t rj_on_reply(rj_client *client, rj_str producer_group, const struct rj_record *message);
void rj_on_relayed(rj_client *client, rj_ticket ticket, int32_t queue_id, const char *failure);

/* inquiries.c */
rj_handler rj_handle_running_info, rj_handle_client_offsets, rj_handle_consume_directly;
int32_t rj_on_inquiry(rj_client *client, const struct rj_inquiry *inquiry);
void rj_on_answers(rj_client *client, rj_ticket ticket, const struct rj_answers *answers);

/* admin.c */
rj_handler rj_handle_put_topic, rj_handle_delete_topic, rj_handle_topic, rj_handle_all_topics,
    rj_handle_put_group, rj_handle_delete_group, rj_handle_group, rj_handle_all_groups,
    rj_handle_put_topics, rj_handle_put_groups, rj_handle_system_topics;

/* remote_settings.c */
rj_handler rj_handle_get_settings, rj_handle_update_settings;

/* cleanups.c */
rj_handler rj_handle_clean_queues, rj_handle_clean_log, rj_handle_clean_topics;

/* accounts.c */
rj_handler rj_handle_create_user, rj_handle_update_user, rj_handle_delete_user, rj_handle_user,
    rj_handle_all_users, rj_handle_put_policies, rj_handle_delete_policies, rj_handle_policies,
    rj_handle_all_policies;

/* replicas.c */
rj_handler rj_handle_replica_status, rj_handle_promote;

/* stats.c */
rj_handler rj_handle_topic_stats, rj_handle_consume_stats, rj_handle_all_consume_stats,
    rj_handle_time_spans, rj_handle_group_topics, rj_handle_queue_entries;

/* figures.c */
rj_handler rj_handle_runtime_info, rj_handle_traffic;

/* operations.c */
rj_handler rj_handle_topic_readers, rj_handle_purge_topic;

#endif
