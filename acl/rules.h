/* Accounts and what they may do, as plain_acl.yml has them. Rules that have been shared between
 * threads do not change. No error quotes an argument, since a slip in the file can put a secret
 * anywhere. */
#ifndef RJ_ACL_RULES_H
#define RJ_ACL_RULES_H

#include <stdatomic.h>

#include "acl/addresses.h"
#include "acl/credentials.h"
#include "common/hash.h"

enum rj_scope { RJ_TOPIC_SCOPE, RJ_GROUP_SCOPE, RJ_SCOPE_COUNT };
enum { RJ_RIGHT_PUB = 1, RJ_RIGHT_SUB = 2 }; /* With neither, DENY. */

struct rj_permission {
    rj_str name;
    int rights;
    UT_hash_handle hh;
};

struct rj_account {
    struct rj_credentials credentials;
    bool is_admin;
    struct rj_allow_list addresses;
    int default_rights[RJ_SCOPE_COUNT];
    struct rj_permission *permissions[RJ_SCOPE_COUNT];
    size_t file_index;
    UT_hash_handle hh;
};

struct rj_rules {
    atomic_size_t holders;
    struct rj_account *accounts;
    struct rj_allow_list addresses;
    size_t entry_count; /* Of the accounts, permissions and addresses that have been read. */
};

/* NULL when memory runs out. */
struct rj_rules *rj_rules_new(void);
struct rj_rules *rj_rules_retain(struct rj_rules *rules);
void rj_rules_release(struct rj_rules *rules); /* Takes NULL. */

struct rj_account *rj_rules_account(const struct rj_rules *rules, rj_str access_key);
/* An account that may do nothing, and needs a secret next. */
rj_status rj_rules_add_account(struct rj_rules *rules, rj_str access_key, struct rj_account **out,
                               rj_error *err);
void rj_rules_remove_account(struct rj_rules *rules, struct rj_account *account);
bool rj_rules_have_admin(const struct rj_rules *rules);

rj_status rj_account_set_secret(struct rj_account *account, rj_str secret, rj_error *err);

/* NULL for a name that goes by the default. */
struct rj_permission *rj_account_permission(const struct rj_account *account, enum rj_scope scope,
                                            rj_str name);
rj_status rj_account_permit(struct rj_account *account, enum rj_scope scope, rj_str name,
                            int rights, rj_error *err);
void rj_account_forget(struct rj_account *account, enum rj_scope scope,
                       struct rj_permission *permission);
void rj_account_forget_all(struct rj_account *account); /* Its defaults too. */

#endif
