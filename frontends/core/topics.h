/* The rules for topics: the built-in ones, who may make or change one, and what routes show. */
#ifndef RJ_CORE_TOPICS_H
#define RJ_CORE_TOPICS_H

#include "frontends/core/core.h"
#include "storage/catalog.h"

enum { RJ_TOPICS_MAX = 500000 };

#define RJ_TEMPLATE_TOPIC "TBW102"
#define RJ_RETRY_PREFIX RJ_STR("%RETRY%")
#define RJ_DEAD_LETTER_PREFIX RJ_STR("%DLQ%")
#define RJ_REPLIES_SUFFIX "_REPLY_TOPIC" /* After the cluster's name. */

/* Checks a name and finds its topic, which the caller releases. */
rj_refusal rj_topics_find(rj_core *core, rj_str name, struct rj_topic **out, rj_error *err);

/* Why a topic that could not be found is refused: for its name, or for being absent. */
rj_refusal rj_topics_refuse_absent(rj_str name, rj_error *err);

/* Whether the name is one that only the broker writes to. */
bool rj_topics_is_closed(rj_str name);

/* Whether the broker makes it by itself: a built-in topic, or a group's. */
bool rj_topics_is_system(const rj_core *core, rj_str name);
bool rj_topics_is_built_in(const rj_core *core, rj_str name);
bool rj_topics_is_for_replies(const rj_core *core, rj_str name);

/* Checks that both the broker and the topic have a permission, RJ_PERM_READ or RJ_PERM_WRITE. */
rj_refusal rj_topics_permit(const rj_core *core, const struct rj_topic *topic, int permission,
                            rj_error *err);

/* Visits topics as name servers should see them; see rj_store_each_topic. The context is the core.
 */
void rj_topics_each_route(void *context, rj_str only, rj_topic_visitor *visit, void *visit_context);

/* The calls below may block. A change is on disk and announced when they return. */

rj_status rj_topics_make_built_in(rj_core *core, rj_error *err);

/* Creates or changes a topic at an operator's request. `conf->attributes` holds changes, as
 * "+key=value,-key". */
rj_refusal rj_topics_put(rj_core *core, const struct rj_topic_conf *conf, rj_error *err);
rj_refusal rj_topics_delete(rj_core *core, rj_str name, rj_error *err);

/* Deletes the queues that Apache had left without a topic. */
rj_refusal rj_topics_delete_unlisted(rj_core *core, rj_error *err);

/* Creates the topic that a send named, after the template that it named, if that is allowed. */
rj_refusal rj_topics_auto_create(rj_core *core, rj_str name, rj_str template_name,
                                 int32_t queue_count, rj_error *err);

/* Creates a group's retry topic unless it exists. */
rj_refusal rj_topics_ensure_retry(rj_core *core, rj_str group, int32_t queue_count, rj_error *err);

rj_refusal rj_topics_ensure_dead_letters(rj_core *core, rj_str name, rj_error *err);

/* After a change to brokerPermission, autoCreateTopicEnable or defaultTopicQueueNums: renews the
 * template, and tells name servers again of every topic. */
rj_refusal rj_topics_follow_settings(rj_core *core, rj_error *err);

#endif
