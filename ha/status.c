#include "ha/status.h"

#include "common/json.h"
#include "ha/acks.h"
#include "storage/replica.h"

static void describe_followers(const rj_ha *ha, int64_t written, rj_offset_writer *put_offset,
                               rj_buf *out)
{
    rj_json_open_array(out, "replicas");
    RJ_LIST_EACH (struct rj_follower, follower, &ha->followers, link) {
        rj_json_open_object(out, NULL);
        rj_json_put_str(out, "address", rj_str_of(follower->member.address));
        rj_json_put_str(out, "protocol", rj_str_of(follower->is_classic ? "classic" : "ramjet"));
        put_offset(out, "logOffset", follower->reported);
        rj_json_put_int(out, "lagBytes", RJ_MAX(0, written - follower->reported));
        rj_json_put_bool(out, "inSync", rj_acks_is_in_sync(ha, follower));
        rj_json_close_object(out);
    }
    rj_json_close_array(out);
}

static void describe_upstream(const struct rj_upstream *upstream, int64_t written, rj_buf *out)
{
    if (*upstream->address)
        rj_json_put_str(out, "master", rj_str_of(upstream->address));
    rj_json_put_bool(out, "connected", upstream->is_connected);
    if (upstream->is_known)
        rj_json_put_int(out, "lagBytes", RJ_MAX(0, upstream->end - written));
}

void rj_ha_describe(rj_ha *ha, rj_offset_writer *put_offset, rj_buf *out)
{
    struct rj_log_state log = rj_store_log_state(ha->store);
    enum rj_role role = ha->role;
    rj_error refusal = {""};
    rj_json_begin(out);
    rj_json_put_str(out, "role", rj_str_of(rj_role_name(role)));
    rj_json_put_int(out, "brokerId", rj_ha_broker_id(ha));
    rj_json_put_int(out, "epoch", ha->term);
    rj_json_put_bool(out, "failover", ha->fails_over);
    rj_json_put_bool(out, "writable", rj_ha_admit(ha, &refusal) == RJ_OK);
    put_offset(out, "minLogOffset", log.start);
    put_offset(out, "maxLogOffset", log.written);
    put_offset(out, "confirmedLogOffset", log.confirmed);
    pthread_mutex_lock(&ha->lock);
    if (role == RJ_SLAVE)
        describe_upstream(&ha->upstream, log.written, out);
    else
        describe_followers(ha, log.written, put_offset, out);
    const char *problem = role == RJ_SLAVE ? "" : refusal.text;
    for (size_t i = 0; i < RJ_COUNT(ha->problems); i++)
        problem = *ha->problems[i].text ? ha->problems[i].text : problem;
    if (*problem)
        rj_json_put_str(out, "problem", rj_str_of(problem));
    pthread_mutex_unlock(&ha->lock);
    rj_json_close_object(out);
}

void rj_ha_each_slave(rj_ha *ha, rj_slave_visitor *visit, void *context)
{
    int64_t written = rj_store_log_state(ha->store).written;
    pthread_mutex_lock(&ha->lock);
    RJ_LIST_EACH (struct rj_follower, follower, &ha->followers, link)
        visit(context, follower->member.address, RJ_MAX(0, written - follower->reported),
              rj_acks_is_in_sync(ha, follower));
    pthread_mutex_unlock(&ha->lock);
}

rj_status rj_ha_check_following(rj_ha *ha, int64_t lag_max_bytes, rj_error *err)
{
    pthread_mutex_lock(&ha->lock);
    struct rj_upstream master = ha->upstream;
    rj_error problem =
        ha->problems[*ha->problems[RJ_PROBLEM_MASTER].text ? RJ_PROBLEM_MASTER : RJ_PROBLEM_ETCD];
    pthread_mutex_unlock(&ha->lock);
    if (!master.is_connected || !master.is_known)
        return rj_error_set(err, RJ_EAGAIN, "this slave is not copying a master%s%s",
                            *problem.text ? ": " : "", problem.text);
    int64_t lag_bytes = master.end - rj_store_log_state(ha->store).written;
    if (lag_bytes > lag_max_bytes)
        return rj_error_set(err, RJ_EAGAIN, "this slave is %" PRId64 " bytes behind its master",
                            lag_bytes);
    return master.is_level
               ? RJ_OK
               : rj_error_set(err, RJ_EAGAIN, "this slave is behind in topics, groups or offsets");
}

bool rj_ha_lacks_history(rj_ha *ha)
{
    struct rj_upstream master = rj_ha_upstream(ha);
    return master.is_known && rj_store_log_state(ha->store).start > master.start;
}

rj_status rj_ha_check_complete(rj_ha *ha, rj_error *err)
{
    struct rj_upstream master = rj_ha_upstream(ha);
    struct rj_log_state log = rj_store_log_state(ha->store);
    if (!master.is_known)
        return rj_error_set(err, RJ_EINVAL,
                            "it has not heard from a master since it started, so it may be behind");
    if (log.start > master.start)
        return rj_error_set(err, RJ_EINVAL,
                            "it lacks history: its log begins at %" PRId64
                            ", and the master's at %" PRId64,
                            log.start, master.start);
    if (ha->fails_over) /* The in-sync set tells the rest. */
        return RJ_OK;
    if (log.written < master.end)
        return rj_error_set(err, RJ_EINVAL, "it is %" PRId64 " or more bytes behind its master",
                            master.end - log.written);
    return master.is_level ? RJ_OK
                           : rj_error_set(err, RJ_EINVAL,
                                          "it is behind its master in topics, groups or offsets");
}
