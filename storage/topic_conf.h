/* A topic's settings, and their form as Apache's TopicConfig. */
#ifndef RJ_STORAGE_TOPIC_CONF_H
#define RJ_STORAGE_TOPIC_CONF_H

#include "common/buf.h"

enum { RJ_PERM_INHERIT = 1, RJ_PERM_WRITE = 2, RJ_PERM_READ = 4 };
/* As the whole permission: Apache left queues of this name, but no topic. Only the engine sees it,
 * until a topic of that name is created and inherits them. */
enum { RJ_PERM_UNLISTED = 1 << 30 };
enum { RJ_QUEUES_MAX = 65536 }; /* In one topic. */

#define RJ_ATTRIBUTE_RETENTION "reserve.time" /* Hours; -1 or absent for the store's. */

struct rj_topic_conf {
    rj_str name;
    int32_t read_queue_count;
    int32_t write_queue_count;
    int32_t permission;
    int32_t sys_flag;
    bool ordered;
    bool multi_tag;
    bool has_created;  /* A replica's topic begins where its master's does, not at the log's end. */
    rj_str attributes; /* A JSON object of strings, or empty. */
    int64_t created_log_offset;
};

/* The strings die when it returns. */
typedef void rj_topic_visitor(void *context, const struct rj_topic_conf *topic);

/* Adds the members of a TopicConfig to an open JSON object. */
void rj_topic_conf_put_members(rj_buf *out, const struct rj_topic_conf *topic);

/* A visitor whose context is an rj_buf with an open JSON object: adds "name":{TopicConfig}. */
void rj_topic_conf_put_entry(void *out, const struct rj_topic_conf *topic);

#endif
