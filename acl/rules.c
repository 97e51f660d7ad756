#include "acl/rules.h"

#include <stdlib.h>

#include "common/bytes.h"

enum { SECRET_MIN_BYTES = 7, NAME_MAX_BYTES = 512 }; /* The first is Apache's. */

struct rj_rules *rj_rules_new(void)
{
    struct rj_rules *rules = calloc(1, sizeof *rules);
    return rules ? rj_rules_retain(rules) : NULL;
}

struct rj_rules *rj_rules_retain(struct rj_rules *rules)
{
    rules->holders++;
    return rules;
}

void rj_rules_release(struct rj_rules *rules)
{
    if (!rules || --rules->holders > 0)
        return;
    RJ_HASH_EACH (struct rj_account, account, rules->accounts)
        rj_rules_remove_account(rules, account);
    rj_allow_list_free(&rules->addresses);
    free(rules);
}

struct rj_account *rj_rules_account(const struct rj_rules *rules, rj_str access_key)
{
    struct rj_account *account = NULL;
    if (access_key.size > 0)
        RJ_HASH_FIND(rules->accounts, access_key, account);
    return account;
}

static rj_status check_text(const char *what, rj_str text, size_t min_bytes, size_t max_bytes,
                            rj_error *err)
{
    if (text.size < min_bytes || text.size > max_bytes)
        return rj_error_set(err, RJ_EINVAL, "%s must have %zu to %zu bytes", what, min_bytes,
                            max_bytes);
    for (size_t i = 0; i < text.size; i++) {
        if ((unsigned char)text.data[i] < ' ')
            return rj_error_set(err, RJ_EINVAL, "%s has a control character", what);
    }
    return RJ_OK;
}

rj_status rj_rules_add_account(struct rj_rules *rules, rj_str access_key, struct rj_account **out,
                               rj_error *err)
{
    RJ_TRY(check_text("accessKey", access_key, 1, RJ_ACCESS_KEY_MAX_BYTES, err));
    if (rj_rules_account(rules, access_key))
        return rj_error_set(err, RJ_EINVAL, "another account has this accessKey");
    struct rj_account *account = calloc(1, sizeof *account);
    if (!account)
        return rj_error_nomem(err);
    rj_put_str(account->credentials.access_key, access_key);
    access_key.data = account->credentials.access_key;
    if (!RJ_HASH_ADD(rules->accounts, access_key, account)) {
        free(account);
        return rj_error_nomem(err);
    }
    *out = account;
    return RJ_OK;
}

void rj_rules_remove_account(struct rj_rules *rules, struct rj_account *account)
{
    rj_account_forget_all(account);
    rj_allow_list_free(&account->addresses);
    RJ_ASSERT(rules->accounts);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the table's head has no predecessor. */
    HASH_DEL(rules->accounts, account);
    free(account);
}

bool rj_rules_have_admin(const struct rj_rules *rules)
{
    RJ_HASH_EACH (struct rj_account, account, rules->accounts) {
        if (account->is_admin)
            return true;
    }
    return false;
}

rj_status rj_account_set_secret(struct rj_account *account, rj_str secret, rj_error *err)
{
    RJ_TRY(check_text("secretKey", secret, SECRET_MIN_BYTES, RJ_SECRET_MAX_BYTES, err));
    *rj_put_str(account->credentials.secret, secret) = '\0';
    return RJ_OK;
}

struct rj_permission *rj_account_permission(const struct rj_account *account, enum rj_scope scope,
                                            rj_str name)
{
    struct rj_permission *permission = NULL;
    if (name.size > 0)
        RJ_HASH_FIND(account->permissions[scope], name, permission);
    return permission;
}

/* One that could never match would leave its topic to the default, and nobody would know. */
static rj_status check_name(rj_str name, rj_error *err)
{
    RJ_TRY(check_text("the name of a topic or group", name, 1, NAME_MAX_BYTES, err));
    for (size_t i = 0; i < name.size; i++) {
        if ((unsigned char)name.data[i] > '~' || strchr(" *=,", name.data[i]))
            return rj_error_set(err, RJ_EINVAL,
                                "write one whole name of a topic or group, in ASCII and with no "
                                "blank or wildcard");
    }
    return RJ_OK;
}

rj_status rj_account_permit(struct rj_account *account, enum rj_scope scope, rj_str name,
                            int rights, rj_error *err)
{
    RJ_TRY(check_name(name, err));
    struct rj_permission *permission = rj_account_permission(account, scope, name);
    if (!permission) {
        if (!(permission = calloc(1, sizeof *permission + name.size)))
            return rj_error_nomem(err);
        rj_put_str((char *)(permission + 1), name);
        permission->name = (rj_str){(char *)(permission + 1), name.size};
        if (!RJ_HASH_ADD(account->permissions[scope], permission->name, permission)) {
            free(permission);
            return rj_error_nomem(err);
        }
    }
    permission->rights = rights;
    return RJ_OK;
}

void rj_account_forget(struct rj_account *account, enum rj_scope scope,
                       struct rj_permission *permission)
{
    RJ_ASSERT(account->permissions[scope]);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the table's head has no predecessor. */
    HASH_DEL(account->permissions[scope], permission);
    free(permission);
}

void rj_account_forget_all(struct rj_account *account)
{
    for (enum rj_scope scope = 0; scope < RJ_SCOPE_COUNT; scope++) {
        account->default_rights[scope] = 0;
        RJ_HASH_EACH (struct rj_permission, permission, account->permissions[scope])
            rj_account_forget(account, scope, permission);
    }
}
