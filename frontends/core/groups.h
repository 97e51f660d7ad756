/* Consumer groups and their settings. The store keeps each as Apache's SubscriptionGroupConfig,
 * with any members that we do not read. */
#ifndef RJ_CORE_GROUPS_H
#define RJ_CORE_GROUPS_H

#include "common/hash.h"
#include "frontends/core/core.h"

enum { RJ_RETRY_MAX_DEFAULT = 16 };
enum { RJ_GROUPS_MAX = 100000, RJ_GROUP_JSON_MAX_BYTES = 64 << 10 };

struct rj_group_conf {
    bool may_consume;
    bool may_broadcast;
    bool notifies; /* Members hear when they should rebalance. */
    int32_t retry_queue_count, retry_max;
    int64_t broker_id, cold_broker_id; /* Whom it pulls from under slaveReadEnable. */
};

/* Under the groups lock. A deleted group stays in the table for as long as it has members. */
struct rj_group {
    rj_str name;
    bool exists;
    struct rj_group_conf conf;
    rj_list members, barred;
    int64_t conflicts_quiet_until_ms[2][2]; /* For the log, by kind and by whether it refuses. */
    UT_hash_handle hh;
};

/* These two need the groups lock. The first also gives a deleted group. */
struct rj_group *rj_group_entry(const rj_core *core, rj_str name);
void rj_group_prune(rj_core *core, struct rj_group *group);

/* Apache's tools consume as these, so they come into being even when other groups may not. */
bool rj_groups_is_built_in(rj_str name);

/* RJ_REFUSED_NO_GROUP unless it exists. `conf` may be NULL. */
rj_refusal rj_groups_find(rj_core *core, rj_str name, struct rj_group_conf *conf, rj_error *err);
rj_refusal rj_groups_refuse_absent(rj_str name, rj_error *err);

/* Visits the names that the groups had when it began, under no lock. */
typedef void rj_name_visitor(void *context, rj_str name);
rj_status rj_groups_each(rj_core *core, rj_name_visitor *visit, void *context, rj_error *err);

/* The calls below may block. A change is on disk when they return. */

/* Like rj_groups_find, but creates the group if autoCreateSubscriptionGroup allows. */
rj_refusal rj_groups_ensure(rj_core *core, rj_str name, struct rj_group_conf *conf, rj_error *err);
rj_refusal rj_groups_put(rj_core *core, rj_str text, rj_error *err);
rj_refusal rj_groups_delete(rj_core *core, rj_str name, bool with_offsets, rj_error *err);

rj_status rj_groups_load(rj_core *core, rj_error *err);
/* On a slave, after the store's row has changed or gone. */
rj_status rj_groups_reload(rj_core *core, rj_str name, rj_error *err);
void rj_groups_free(rj_core *core);

#endif
