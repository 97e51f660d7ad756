/* The rules in force, kept in step with their files by a thread of their own. Files that are bad or
 * gone leave the rules as they are, and a line in the log.
 *
 * Any thread. Only opening, closing and editing wait for the disk. */
#ifndef RJ_ACL_ACL_H
#define RJ_ACL_ACL_H

#include "acl/caller.h"
#include "acl/conf.h"

typedef struct rj_acl rj_acl;

/* `*out` is NULL with access control off. `conf` is borrowed until the close. */
rj_status rj_acl_open(const struct rj_acl_conf *conf, const rj_logger *logger, rj_acl **out,
                      rj_error *err);
void rj_acl_close(rj_acl *acl); /* Takes NULL. */

/* For the caller to release. */
struct rj_rules *rj_acl_rules(rj_acl *acl);

/* Random ones that may do everything, for a broker's requests to the name server inside it. */
const struct rj_credentials *rj_acl_own_credentials(const rj_acl *acl);

/* Tells in constant time whether the peer has shown that it knows `secret`. */
typedef bool rj_proof(void *context, rj_str secret);

/* RJ_EDENIED is the same, and takes as long, for an unknown key as for a failed proof. Release
 * `*out` whatever it returns. */
rj_status rj_acl_identify(rj_acl *acl, const struct rj_host *peer, rj_str access_key,
                          rj_proof *proof, void *context, struct rj_caller *out, rj_error *err);

/* Whether it is in globalWhiteRemoteAddresses. */
bool rj_acl_trusts(rj_acl *acl, const struct rj_host *peer);

/* Changes the rules of the file that has the account, or else of the first; `account` is NULL then.
 * When it returns RJ_OK, the file is on disk and in force; otherwise nothing has changed. */
typedef rj_status rj_acl_change(struct rj_rules *rules, struct rj_account *account, void *context,
                                rj_error *err);
rj_status rj_acl_edit(rj_acl *acl, rj_str access_key, rj_acl_change *change, void *context,
                      rj_error *err);

#endif
