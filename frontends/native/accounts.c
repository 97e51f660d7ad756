/* Requests 3001 to 3010, by which Apache 5's tools manage users and their policies. A user is an
 * account of plain_acl.yml, and what that file cannot say is refused. No reply has a password. */

#include "common/json.h"
#include "frontends/native/handlers.h"

enum { BODY_VALUES_MAX = 100000, ALL_RIGHTS = RJ_RIGHT_PUB | RJ_RIGHT_SUB };

#define SUBJECT_PREFIX "User:"
static const char *const resource_prefixes[RJ_SCOPE_COUNT] = {"Topic:", "Group:"};

static bool is_word(rj_str text, const char *word)
{
    return rj_str_equal_in_any_case(text, rj_str_of(word));
}

static bool take_prefix(rj_str *text, const char *prefix)
{
    size_t size = strlen(prefix);
    if (text->size < size || !is_word((rj_str){text->data, size}, prefix))
        return false;
    *text = (rj_str){text->data + size, text->size - size};
    return true;
}

static bool contains(rj_str text, rj_str part)
{
    return part.size == 0 || memmem(text.data, text.size, part.data, part.size);
}

static rj_refusal read_name(struct rj_call *call, rj_str *name)
{
    bool is_user = call->command->head.code <= RJ_REQ_AUTH_LIST_USER;
    *name = rj_need_str(&call->in, is_user ? "username" : "subject");
    RJ_REQUIRE_FIELDS(call);
    if (!is_user && !take_prefix(name, SUBJECT_PREFIX))
        return rj_refuse(call->err, RJ_REFUSED_INVALID, "a subject must be " SUBJECT_PREFIX "NAME");
    return rj_access_is_on(call->core) ? RJ_ACCEPTED
                                       : rj_refuse(call->err, RJ_REFUSED_INVALID,
                                                   "aclEnable is off, so there are no users");
}

static rj_status need_account(const struct rj_account *account, rj_error *err)
{
    return account ? RJ_OK : rj_error_set(err, RJ_EINVAL, "there is no such user");
}

struct change {
    const struct rj_command *command;
    rj_str name;
    json_t *body;
};

static rj_refusal edit(struct rj_call *call, const char *deed, rj_acl_change *make_change)
{
    struct change change = {.command = call->command};
    RJ_REQUIRE(read_name(call, &change.name));
    /* The parser's own error may quote the password. */
    if (call->command->body.size > 0 &&
        rj_json_parse_within(call->command->body, BODY_VALUES_MAX, &change.body, NULL) != RJ_OK)
        return rj_refuse(call->err, RJ_REFUSED_INVALID,
                         "the body must be a JSON object of at most %d values", BODY_VALUES_MAX);
    rj_status rc = rj_acl_edit(call->core->setup.acl, change.name, make_change, &change, call->err);
    json_decref(change.body);
    if (rc == RJ_OK) {
        rj_str admin = rj_caller_name(call->caller);
        rj_log(&call->core->setup.logger, RJ_LOG_INFO, "%.*s has %s the account %.*s",
               RJ_SHOW(admin.data ? admin : RJ_STR("an allow-listed address")), deed,
               RJ_SHOW(change.name));
    }
    return rj_reply_unless(call, rc == RJ_ENOTFOUND ? RJ_REFUSED_FAULT : rj_refusal_of(rc));
}

static rj_status update_user(struct rj_rules *rules, struct rj_account *account, void *context,
                             rj_error *err)
{
    (void)rules;
    const json_t *user = ((struct change *)context)->body;
    rj_str password = rj_json_str(user, "password"), type = rj_json_str(user, "userType"),
           status = rj_json_str(user, "userStatus");
    RJ_TRY(need_account(account, err));
    if (status.size > 0 && !is_word(status, "enable"))
        return rj_error_set(
            err, RJ_EINVAL,
            "plain_acl.yml has no disabled users; delete it, or change its password");
    if (type.size > 0 && !is_word(type, "Super") && !is_word(type, "Normal"))
        return rj_error_set(err, RJ_EINVAL, "userType must be Super or Normal");
    if (type.size > 0)
        account->is_admin = is_word(type, "Super");
    bool keeps_secret = password.size == 0 && *account->credentials.secret;
    return keeps_secret ? RJ_OK : rj_account_set_secret(account, password, err);
}

static rj_status create_user(struct rj_rules *rules, struct rj_account *account, void *context,
                             rj_error *err)
{
    RJ_TRY(rj_rules_add_account(rules, ((struct change *)context)->name, &account, err));
    return update_user(rules, account, context, err);
}

static rj_status delete_user(struct rj_rules *rules, struct rj_account *account, void *context,
                             rj_error *err)
{
    (void)context;
    RJ_TRY(need_account(account, err));
    rj_rules_remove_account(rules, account);
    return RJ_OK;
}

rj_refusal rj_handle_create_user(struct rj_call *call)
{
    return edit(call, "created", create_user);
}

rj_refusal rj_handle_update_user(struct rj_call *call)
{
    return edit(call, "changed", update_user);
}

rj_refusal rj_handle_delete_user(struct rj_call *call)
{
    return edit(call, "deleted", delete_user);
}

/* Leaves the name in `*resource`; an empty one stands for the default. */
static rj_status read_resource(rj_str *resource, enum rj_scope *scope, rj_error *err)
{
    for (*scope = 0; *scope < RJ_SCOPE_COUNT; ++*scope) {
        if (!take_prefix(resource, resource_prefixes[*scope]))
            continue;
        if (resource->size == 0)
            break;
        if (rj_str_equal(*resource, RJ_STR("*")))
            *resource = RJ_NO_STR;
        return RJ_OK;
    }
    return rj_error_set(err, RJ_EINVAL,
                        "a resource must be Topic:NAME, Group:NAME, Topic:* or Group:*");
}

static rj_status read_rights(const json_t *entry, int *rights, rj_error *err)
{
    *rights = 0;
    size_t i;
    const json_t *action;
    json_array_foreach (json_object_get(entry, "actions"), i, action) {
        rj_str word = rj_str_of(json_string_value(action));
        int right = is_word(word, "All")   ? ALL_RIGHTS
                    : is_word(word, "Pub") ? RJ_RIGHT_PUB
                    : is_word(word, "Sub") ? RJ_RIGHT_SUB
                                           : 0;
        if (!right)
            return rj_error_set(err, RJ_EINVAL,
                                "an action must be Pub, Sub or All; the others take a Super user");
        *rights |= right;
    }
    rj_str decision = rj_json_str(entry, "decision");
    if (is_word(decision, "Deny") && *rights == ALL_RIGHTS)
        *rights = 0;
    else if (!is_word(decision, "Allow") || !*rights)
        return rj_error_set(err, RJ_EINVAL, "an entry must Allow some actions, or Deny All");
    return RJ_OK;
}

static rj_status apply_entry(struct rj_account *account, const json_t *entry, rj_error *err)
{
    if (json_array_size(json_object_get(entry, "sourceIps")) > 0)
        return rj_error_set(err, RJ_EINVAL, "plain_acl.yml cannot limit an entry to sourceIps");
    rj_str name = rj_json_str(entry, "resource");
    enum rj_scope scope;
    int rights;
    RJ_TRY(read_resource(&name, &scope, err));
    RJ_TRY(read_rights(entry, &rights, err));
    if (name.data)
        return rj_account_permit(account, scope, name, rights, err);
    account->default_rights[scope] = rights;
    return RJ_OK;
}

static rj_status put_policies(struct rj_rules *rules, struct rj_account *account, void *context,
                              rj_error *err)
{
    (void)rules;
    RJ_TRY(need_account(account, err));
    size_t i, j, count = 0;
    const json_t *policy, *entry;
    json_array_foreach (json_object_get(((struct change *)context)->body, "policies"), i, policy) {
        json_array_foreach (json_object_get(policy, "entries"), j, entry) {
            RJ_TRY(apply_entry(account, entry, err));
            count++;
        }
    }
    return count > 0 ? RJ_OK : rj_error_set(err, RJ_EINVAL, "the policies have no entry");
}

static rj_status delete_policies(struct rj_rules *rules, struct rj_account *account, void *context,
                                 rj_error *err)
{
    (void)rules;
    RJ_TRY(need_account(account, err));
    rj_str name = rj_command_field(((struct change *)context)->command, "resource");
    enum rj_scope scope;
    if (name.size == 0) {
        rj_account_forget_all(account);
        return RJ_OK;
    }
    RJ_TRY(read_resource(&name, &scope, err));
    struct rj_permission *permission = rj_account_permission(account, scope, name);
    if (permission)
        rj_account_forget(account, scope, permission);
    else if (!name.data)
        account->default_rights[scope] = 0;
    else
        return rj_error_set(err, RJ_EINVAL, "the user has no entry for that resource");
    return RJ_OK;
}

rj_refusal rj_handle_put_policies(struct rj_call *call)
{
    return edit(call, "set permissions of", put_policies);
}

rj_refusal rj_handle_delete_policies(struct rj_call *call)
{
    return edit(call, "removed permissions of", delete_policies);
}

/* Adds an object, or nothing if the request's filters leave nothing. */
typedef void account_writer(rj_buf *out, const struct rj_account *account,
                            const struct rj_command *request);

static void write_user(rj_buf *out, const struct rj_account *account,
                       const struct rj_command *request)
{
    rj_str name = rj_str_of(account->credentials.access_key);
    if (!contains(name, rj_command_field(request, "filter")))
        return;
    rj_json_open_object(out, NULL);
    rj_json_put_str(out, "username", name);
    rj_json_put_str(out, "userStatus", RJ_STR("enable"));
    rj_json_put_str(out, "userType", account->is_admin ? RJ_STR("Super") : RJ_STR("Normal"));
    rj_json_close_object(out);
}

static bool write_entry(rj_buf *out, enum rj_scope scope, rj_str name, int rights, rj_str filter)
{
    static const char *const actions[] = {"[\"All\"]", "[\"Pub\"]", "[\"Sub\"]",
                                          "[\"Pub\",\"Sub\"]"};
    rj_path text;
    rj_str resource = rj_str_of(
        rj_path_format(&text, "%s%.*s", resource_prefixes[scope], (int)name.size, name.data));
    if (!contains(resource, filter))
        return false;
    rj_json_open_object(out, NULL);
    rj_json_put_raw(out, "actions", rj_str_of(actions[rights]));
    rj_json_put_str(out, "decision", rights ? RJ_STR("Allow") : RJ_STR("Deny"));
    rj_json_put_str(out, "resource", resource);
    rj_json_close_object(out);
    return true;
}

/* A default of DENY is what no entry means. */
static bool write_policy(rj_buf *out, const struct rj_account *account, bool of_defaults,
                         rj_str filter)
{
    size_t start = out->size;
    bool has_entry = false;
    rj_json_open_object(out, NULL);
    rj_json_put_str(out, "policyType", of_defaults ? RJ_STR("Default") : RJ_STR("Custom"));
    rj_json_open_array(out, "entries");
    for (enum rj_scope scope = 0; scope < RJ_SCOPE_COUNT; scope++) {
        if (of_defaults && account->default_rights[scope])
            has_entry |=
                write_entry(out, scope, RJ_STR("*"), account->default_rights[scope], filter);
        RJ_HASH_EACH (struct rj_permission, each, of_defaults ? NULL : account->permissions[scope])
            has_entry |= write_entry(out, scope, each->name, each->rights, filter);
    }
    rj_json_close_array(out);
    rj_json_close_object(out);
    out->size = has_entry ? out->size : start;
    return has_entry;
}

static void write_policies(rj_buf *out, const struct rj_account *account,
                           const struct rj_command *request)
{
    rj_path text;
    rj_str subject =
        rj_str_of(rj_path_format(&text, SUBJECT_PREFIX "%s", account->credentials.access_key));
    if (!contains(subject, rj_command_field(request, "subjectFilter")))
        return;
    rj_str filter = rj_command_field(request, "resourceFilter");
    size_t start = out->size;
    rj_json_open_object(out, NULL);
    rj_json_put_str(out, "subject", subject);
    rj_json_open_array(out, "policies");
    bool has_entry = write_policy(out, account, false, filter);
    has_entry |= write_policy(out, account, true, filter);
    rj_json_close_array(out);
    rj_json_close_object(out);
    if (!has_entry && request->head.code == RJ_REQ_AUTH_LIST_ACL)
        out->size = start;
}

static rj_refusal show_one(struct rj_call *call, account_writer *write_account)
{
    rj_str name;
    RJ_REQUIRE(read_name(call, &name));
    struct rj_rules *rules = rj_acl_rules(call->core->setup.acl);
    const struct rj_account *account = rj_rules_account(rules, name);
    rj_buf body = {0};
    if (account)
        write_account(&body, account, call->command);
    rj_refusal refusal = rj_refusal_of(need_account(account, call->err));
    rj_rules_release(rules);
    return rj_reply_body_unless(call, refusal, &body);
}

static rj_refusal show_all(struct rj_call *call, account_writer *write_account)
{
    struct rj_rules *rules =
        rj_access_is_on(call->core) ? rj_acl_rules(call->core->setup.acl) : NULL;
    rj_buf body = {0};
    rj_json_open_array(&body, NULL);
    RJ_HASH_EACH (struct rj_account, account, rules ? rules->accounts : NULL)
        write_account(&body, account, call->command);
    rj_json_close_array(&body);
    rj_rules_release(rules);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

rj_refusal rj_handle_user(struct rj_call *call)
{
    return show_one(call, write_user);
}

rj_refusal rj_handle_all_users(struct rj_call *call)
{
    return show_all(call, write_user);
}

rj_refusal rj_handle_policies(struct rj_call *call)
{
    return show_one(call, write_policies);
}

rj_refusal rj_handle_all_policies(struct rj_call *call)
{
    return show_all(call, write_policies);
}
