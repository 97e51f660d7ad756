#include "ha/register.h"

#include <openssl/evp.h>
#include <stdio.h>

#include "common/json.h"

#define STATE_KEY "state"
#define MASTER_KEY "master"

rj_status rj_register_open(struct rj_register *etcd, const struct rj_ha_conf *conf,
                           const char *group, rj_error *err)
{
    rj_path_format(&etcd->prefix, "/ramjet/%s/", group);
    etcd->lease_seconds = conf->lease_seconds;
    return rj_gateway_open(conf, &etcd->gateway, err);
}

void rj_register_close(struct rj_register *etcd)
{
    rj_gateway_close(etcd->gateway);
}

/* The gateway wants keys and values in Base64. NULL when memory runs out. */
static json_t *encoded(rj_str bytes)
{
    rj_buf text = {0};
    unsigned char *at = (unsigned char *)rj_buf_reserve(&text, bytes.size / 3 * 4 + 5);
    if (at)
        EVP_EncodeBlock(at, (const unsigned char *)bytes.data, (int)bytes.size);
    json_t *json = json_string(text.data);
    rj_buf_free(&text);
    return json;
}

static json_t *key_of(const struct rj_register *etcd, const char *name)
{
    rj_path key;
    return encoded(rj_str_of(rj_path_format(&key, "%s%s", etcd->prefix.text, name)));
}

static void put_member(rj_buf *out, const char *key, const struct rj_replica *member)
{
    rj_json_open_object(out, key);
    rj_json_put_str(out, "address", rj_str_of(member->address));
    rj_json_put_int(out, "token", member->token);
    rj_json_close_object(out);
}

static json_t *value_of(const struct rj_group_state *state)
{
    rj_buf text = {0};
    rj_json_begin(&text);
    rj_json_put_int(&text, "epoch", state->term);
    put_member(&text, "master", &state->master);
    rj_json_put_str(&text, "haAddress", rj_str_of(state->ha_address));
    rj_json_put_int(&text, "run", state->run);
    rj_json_open_array(&text, "inSync");
    for (size_t i = 0; i < state->in_sync.count; i++)
        put_member(&text, NULL, &state->in_sync.members[i]);
    rj_json_close_array(&text);
    rj_json_close_object(&text);
    json_t *value = text.failed ? NULL : encoded(rj_buf_str(&text));
    rj_buf_free(&text);
    return value;
}

static bool get_address(const json_t *object, const char *key, char out[RJ_ADDRESS_MAX_BYTES])
{
    rj_str address = rj_json_str(object, key);
    if (address.size == 0 || address.size >= RJ_ADDRESS_MAX_BYTES)
        return false;
    *(char *)mempcpy(out, address.data, address.size) = '\0';
    return true;
}

static bool get_member(const json_t *object, struct rj_replica *member)
{
    member->token = rj_json_int(object, "token", 0);
    return get_address(object, "address", member->address);
}

static bool get_state(const json_t *json, struct rj_group_state *state)
{
    const json_t *members = json_object_get(json, "inSync");
    state->term = rj_json_int(json, "epoch", -1);
    state->run = rj_json_int(json, "run", 0);
    state->in_sync.count = json_array_size(members);
    bool is_whole = state->term >= 0 && state->term < INT32_MAX &&
                    state->in_sync.count <= RJ_REPLICAS_MAX &&
                    get_member(json_object_get(json, "master"), &state->master) &&
                    get_address(json, "haAddress", state->ha_address);
    for (size_t i = 0; is_whole && i < state->in_sync.count; i++)
        is_whole = get_member(json_array_get(members, i), &state->in_sync.members[i]);
    return is_whole && rj_set_has(&state->in_sync, &state->master);
}

static bool decode_state(rj_str value, struct rj_group_state *state)
{
    rj_buf text = {0};
    unsigned char *at = (unsigned char *)rj_buf_reserve(&text, value.size + 1);
    int size = at ? EVP_DecodeBlock(at, (const unsigned char *)value.data, (int)value.size) : -1;
    json_t *json = NULL;
    /* The parser passes over the NULs that the padding leaves. */
    bool is_whole = size > 0 &&
                    rj_json_parse((rj_str){text.data, (size_t)size}, &json, NULL) == RJ_OK &&
                    get_state(json, state);
    json_decref(json);
    rj_buf_free(&text);
    return is_whole;
}

/* The key that a transaction's read has found, or NULL. */
static const json_t *found_by(const json_t *reply, size_t position)
{
    const json_t *response = json_array_get(json_object_get(reply, "responses"), position);
    return json_array_get(json_object_get(json_object_get(response, "response_range"), "kvs"), 0);
}

rj_status rj_register_read(struct rj_register *etcd, struct rj_group_view *view, rj_error *err)
{
    json_t *reply;
    RJ_TRY(rj_gateway_call(etcd->gateway, "/v3/kv/txn",
                           json_pack("{s[{s{so}}{s{so}}]}", "success", "request_range", "key",
                                     key_of(etcd, STATE_KEY), "request_range", "key",
                                     key_of(etcd, MASTER_KEY)),
                           &reply, err));
    const json_t *state = found_by(reply, 0);
    *view = (struct rj_group_view){.revision = rj_json_int(state, "mod_revision", 0),
                                   .master_lease = rj_json_int(found_by(reply, 1), "lease", 0)};
    bool is_whole = rj_json_bool(reply, "succeeded", false) &&
                    (!state || decode_state(rj_json_str(state, "value"), &view->state));
    json_decref(reply);
    return is_whole
               ? RJ_OK
               : rj_error_set(err, RJ_ECORRUPT, "etcd's %s" STATE_KEY " is not a group's state",
                              etcd->prefix.text);
}

static rj_status need_lease(struct rj_register *etcd, rj_error *err)
{
    if (etcd->lease)
        return RJ_OK;
    json_t *reply;
    RJ_TRY(rj_gateway_call(etcd->gateway, "/v3/lease/grant",
                           json_pack("{sI}", "TTL", (json_int_t)etcd->lease_seconds), &reply, err));
    etcd->lease = rj_json_int(reply, "ID", 0);
    json_decref(reply);
    return etcd->lease ? RJ_OK : rj_error_set(err, RJ_EIO, "etcd has granted no lease");
}

/* A key that is absent has revision 0. */
static json_t *unchanged(const struct rj_register *etcd, const char *name, int64_t revision)
{
    return json_pack("{sosssssI}", "key", key_of(etcd, name), "target", "MOD", "result", "EQUAL",
                     "mod_revision", (json_int_t)revision);
}

rj_status rj_register_write(struct rj_register *etcd, struct rj_group_view *view,
                            const struct rj_group_state *state, bool needs_vacancy, rj_error *err)
{
    RJ_TRY(need_lease(etcd, err));
    json_t *reply;
    json_t *request = json_pack(
        "{s[oo]s[{s{soso}}{s{sososI}}]}", "compare", unchanged(etcd, STATE_KEY, view->revision),
        needs_vacancy ? unchanged(etcd, MASTER_KEY, 0) : unchanged(etcd, STATE_KEY, view->revision),
        "success", "request_put", "key", key_of(etcd, STATE_KEY), "value", value_of(state),
        "request_put", "key", key_of(etcd, MASTER_KEY), "value",
        encoded(rj_str_of(state->master.address)), "lease", (json_int_t)etcd->lease);
    RJ_TRY(rj_gateway_call(etcd->gateway, "/v3/kv/txn", request, &reply, err));
    bool is_written = rj_json_bool(reply, "succeeded", false);
    if (is_written)
        *view = (struct rj_group_view){rj_json_int(json_object_get(reply, "header"), "revision", 0),
                                       *state, etcd->lease};
    json_decref(reply);
    return is_written ? RJ_OK : rj_error_set(err, RJ_EBUSY, "another replica came first");
}

static json_t *naming_lease(const struct rj_register *etcd)
{
    return json_pack("{sI}", "ID", (json_int_t)etcd->lease);
}

rj_status rj_register_renew(struct rj_register *etcd, rj_error *err)
{
    json_t *reply;
    if (!etcd->lease)
        return RJ_OK;
    RJ_TRY(rj_gateway_call(etcd->gateway, "/v3/lease/keepalive", naming_lease(etcd), &reply, err));
    const json_t *result = json_object_get(reply, "result");
    if (result && rj_json_int(result, "TTL", 0) <= 0) /* Renewing one that has expired succeeds. */
        etcd->lease = 0;
    json_decref(reply);
    return RJ_OK;
}

void rj_register_release(struct rj_register *etcd)
{
    json_t *reply = NULL;
    if (etcd->lease) /* Failing this, it expires. */
        (void)rj_gateway_call(etcd->gateway, "/v3/lease/revoke", naming_lease(etcd), &reply, NULL);
    json_decref(reply);
    etcd->lease = 0;
}
