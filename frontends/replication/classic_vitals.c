#include "frontends/replication/classic_vitals.h"

#include "common/properties.h"
#include "remoting/codes.h"
#include "storage/replica.h"

static rj_str setting(const struct rj_properties *settings, const char *key)
{
    for (size_t i = settings->count; i-- > 0;) {
        if (rj_str_equal(settings->items[i].key, rj_str_of(key)))
            return settings->items[i].value;
    }
    return RJ_STR("");
}

static rj_status check_settings(const struct rj_properties *settings,
                                const struct rj_following *following, rj_error *err)
{
    static const char *const other_protocols[] = {"enableControllerMode", "enableDLegerCommitLog"};
    rj_str name = setting(settings, "brokerName");
    if (!rj_str_equal(name, rj_str_of(following->core->conf->broker_name)))
        return rj_error_set(err, RJ_EINVAL, "it has brokerName=%.*s, and this slave %s",
                            RJ_SHOW(name), following->core->conf->broker_name);
    if (rj_str_equal(setting(settings, "brokerRole"), RJ_STR("SLAVE")))
        return rj_error_set(err, RJ_EINVAL, "it is a slave itself");
    for (size_t i = 0; i < RJ_COUNT(other_protocols); i++) {
        if (rj_str_is_true(setting(settings, other_protocols[i])))
            return rj_error_set(err, RJ_EINVAL, "it has %s, whose protocol Ramjet does not speak",
                                other_protocols[i]);
    }
    rj_str size = setting(settings, "mappedFileSizeCommitLog");
    int64_t theirs, ours = rj_store_log_state(following->store).segment_bytes;
    if (!rj_str_to_int(size, &theirs) || theirs != ours)
        return rj_error_set(err, RJ_EINVAL,
                            "it has mappedFileSizeCommitLog=%.*s, and this slave's store %" PRId64
                            "; start the slave with the master's, on an empty store",
                            RJ_SHOW(size), ours);
    return RJ_OK;
}

static rj_status ask_role(struct rj_classic_link *link, const struct rj_following *following,
                          enum rj_role *role, rj_error *err)
{
    struct rj_properties settings;
    RJ_TRY(rj_classic_ask(link, RJ_REQ_GET_BROKER_CONFIG, err));
    if (rj_properties_parse(link->reply.body, &settings, err) != RJ_OK)
        return rj_error_wrap(err, RJ_EIO, "its settings");
    bool is_sync = rj_str_equal(setting(&settings, "brokerRole"), RJ_STR("SYNC_MASTER"));
    *role = is_sync ? RJ_SYNC_MASTER : RJ_ASYNC_MASTER;
    rj_status rc = check_settings(&settings, following, err);
    rj_properties_free(&settings);
    return rc;
}

rj_status rj_classic_ask_vitals(struct rj_classic_link *link, struct rj_following *following,
                                rj_error *err)
{
    enum rj_role role;
    json_t *table;
    RJ_TRY(rj_classic_ask(link, RJ_REQ_GET_BROKER_RUNTIME_INFO, err));
    RJ_TRY(rj_classic_table(link, "table", &table, err));
    /* The least offset of a log with no file is -1. */
    int64_t start = RJ_MAX(0, rj_json_int(table, "commitLogMinOffset", INT64_MAX)),
            end = rj_json_int(table, "commitLogMaxOffset", -1);
    bool is_ramjet = json_object_get(table, "ramjetVersion");
    json_decref(table);
    if (is_ramjet)
        return rj_error_set(err, RJ_EIO, "it is Ramjet's, and has been slow to greet");
    if (start > end || end > INT64_MAX / 4)
        return rj_error_set(err, RJ_EIO,
                            "its commitLogMinOffset and commitLogMaxOffset are impossible");
    RJ_TRY(ask_role(link, following, &role, err));
    struct rj_upstream *upstream = &following->upstream;
    upstream->is_known = true;
    upstream->role = role;
    upstream->start = start;
    upstream->end = end;
    return RJ_OK;
}
