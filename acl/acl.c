#include "acl/acl.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "acl/files.h"
#include "acl/format.h"
#include "common/fs.h"
#include "common/rewrite.h"
#include "common/worker.h"

enum { LOOK_INTERVAL_MS = 500 };

#define OWN_HEADING "# Ramjet rewrites this file when an admin changes an account by request.\n"

/* What one look at the files has found. */
struct sight {
    struct rj_acl_files files;
    rj_error failure; /* Empty if they could be read. */
};

struct rj_acl {
    const char *path;
    rj_logger logger;
    struct rj_credentials own;
    rj_worker watcher;

    pthread_mutex_t files_lock; /* For the next two; held across I/O. */
    struct sight last;
    bool is_last_judged; /* It is in force, or has been complained of. */

    pthread_mutex_t rules_lock;
    struct rj_rules *rules;
};

struct rj_rules *rj_acl_rules(rj_acl *acl)
{
    pthread_mutex_lock(&acl->rules_lock);
    struct rj_rules *rules = rj_rules_retain(acl->rules);
    pthread_mutex_unlock(&acl->rules_lock);
    return rules;
}

static void put_in_force(rj_acl *acl, struct rj_rules *rules)
{
    pthread_mutex_lock(&acl->rules_lock);
    struct rj_rules *old = acl->rules;
    acl->rules = rj_rules_retain(rules);
    pthread_mutex_unlock(&acl->rules_lock);
    rj_log(&acl->logger, RJ_LOG_INFO,
           "access rules %s from %s: %u accounts, %zu allow-listed addresses and ranges",
           old ? "reloaded" : "loaded", acl->path, HASH_COUNT(rules->accounts),
           rj_allow_list_count(&rules->addresses));
    rj_rules_release(old);
}

static rj_status judge_last(rj_acl *acl, rj_error *err)
{
    acl->is_last_judged = true;
    if (*acl->last.failure.text)
        return rj_error_set(err, RJ_EIO, "%s", acl->last.failure.text);
    struct rj_rules *rules;
    rj_status rc = rj_acl_files_parse(&acl->last.files, &rules, err);
    if (rc == RJ_OK)
        put_in_force(acl, rules);
    rj_rules_release(rules);
    return rc;
}

/* Tells whether they differ from the last sight. */
static bool look(rj_acl *acl)
{
    struct sight sight = {0};
    rj_error why;
    if (rj_acl_files_load(&sight.files, acl->path, &why) != RJ_OK)
        sight.failure = why;
    bool differs = strcmp(sight.failure.text, acl->last.failure.text) != 0 ||
                   !rj_acl_files_equal(&sight.files, &acl->last.files);
    rj_acl_files_free(&acl->last.files);
    acl->last = sight;
    return differs;
}

/* A change counts once it has been seen twice: half of a file may be valid, and lack a DENY. */
static void watch(void *context)
{
    rj_acl *acl = context;
    rj_error why;
    pthread_mutex_lock(&acl->files_lock);
    if (look(acl))
        acl->is_last_judged = false;
    else if (!acl->is_last_judged && judge_last(acl, &why) != RJ_OK)
        rj_log(&acl->logger, RJ_LOG_ERROR, "keeping the old access rules: %s", why.text);
    pthread_mutex_unlock(&acl->files_lock);
}

static rj_status start(rj_acl *acl, rj_error *err)
{
    uint64_t random[3];
    if (getentropy(random, sizeof random) != 0)
        return rj_error_errno(err, errno, "draw a secret");
    snprintf(acl->own.access_key, sizeof acl->own.access_key, "ramjet-%" PRIx64, random[0]);
    snprintf(acl->own.secret, sizeof acl->own.secret, "%" PRIx64 "%" PRIx64, random[1], random[2]);
    look(acl);
    rj_status rc = judge_last(acl, err);
    if (rc != RJ_OK)
        return rj_error_wrap(err, rc, "aclEnable is true, but aclFile cannot be used");
    return rj_worker_start(&acl->watcher, "rj-acl", LOOK_INTERVAL_MS, watch, acl, err);
}

rj_status rj_acl_open(const struct rj_acl_conf *conf, const rj_logger *logger, rj_acl **out,
                      rj_error *err)
{
    *out = NULL;
    if (!conf->is_on)
        return RJ_OK;
    rj_acl *acl = calloc(1, sizeof *acl);
    if (!acl)
        return rj_error_nomem(err);
    acl->path = conf->path;
    acl->logger = *logger;
    pthread_mutex_init(&acl->files_lock, NULL);
    pthread_mutex_init(&acl->rules_lock, NULL);
    rj_status rc = start(acl, err);
    if (rc == RJ_OK)
        *out = acl;
    else
        rj_acl_close(acl);
    return rc;
}

void rj_acl_close(rj_acl *acl)
{
    if (!acl)
        return;
    rj_worker_stop(&acl->watcher);
    rj_acl_files_free(&acl->last.files);
    rj_rules_release(acl->rules);
    pthread_mutex_destroy(&acl->files_lock);
    pthread_mutex_destroy(&acl->rules_lock);
    free(acl);
}

const struct rj_credentials *rj_acl_own_credentials(const rj_acl *acl)
{
    return &acl->own;
}

rj_status rj_acl_identify(rj_acl *acl, const struct rj_host *peer, rj_str access_key,
                          rj_proof *proof, void *context, struct rj_caller *out, rj_error *err)
{
    *out = (struct rj_caller){.rules = rj_acl_rules(acl)};
    out->is_unrestricted = rj_allow_list_has(&out->rules->addresses, peer);
    if (out->is_unrestricted)
        return RJ_OK;
    if (access_key.size == 0)
        return rj_error_set(err, RJ_EDENIED, "access control is on, and no access key was given");
    const struct rj_account *account = rj_rules_account(out->rules, access_key);
    bool is_own = !account && rj_str_equal(access_key, rj_str_of(acl->own.access_key));
    bool is_at_home = account && rj_allow_list_has(&account->addresses, peer);
    const char *secret = account ? account->credentials.secret : acl->own.secret;
    if (!is_at_home && !(proof(context, rj_str_of(secret)) && (account || is_own)))
        return rj_error_set(err, RJ_EDENIED, "the access key is unknown, or its secret is wrong");
    out->account = account;
    out->is_unrestricted = is_own || is_at_home;
    return RJ_OK;
}

bool rj_acl_trusts(rj_acl *acl, const struct rj_host *peer)
{
    struct rj_rules *rules = rj_acl_rules(acl);
    bool is_listed = rj_allow_list_has(&rules->addresses, peer);
    rj_rules_release(rules);
    return is_listed;
}

/* It starts from the files and not from the rules in force, which may lack an operator's edit. */
struct edit {
    struct rj_acl_files files;
    struct rj_rules *before, *of_file, *after;
    rj_buf old_text;
};

/* An operator's own file has comments and a layout, which the rewriting loses. */
static rj_status save(const rj_acl *acl, const struct rj_acl_file *file, rj_str old_text,
                      rj_error *err)
{
    if (!rj_str_starts_with(old_text, RJ_STR(OWN_HEADING)))
        RJ_TRY(rj_rewrite(file->path, ".bak", old_text, &acl->logger, err));
    return rj_rewrite(file->path, "", rj_buf_str(&file->text), &acl->logger, err);
}

static rj_status run_edit(rj_acl *acl, struct edit *edit, rj_str access_key, rj_acl_change *change,
                          void *context, rj_error *err)
{
    RJ_TRY(rj_acl_files_load(&edit->files, acl->path, err));
    RJ_TRY(rj_acl_files_parse(&edit->files, &edit->before, err));
    const struct rj_account *account = rj_rules_account(edit->before, access_key);
    struct rj_acl_file *file = &edit->files.items[account ? account->file_index : 0];
    edit->old_text = file->text;
    file->text = (rj_buf){0};
    if (!(edit->of_file = rj_rules_new()))
        return rj_error_nomem(err);
    RJ_TRY(rj_rules_read(edit->of_file, rj_buf_str(&edit->old_text), 0, err));
    RJ_TRY(change(edit->of_file, rj_rules_account(edit->of_file, access_key), context, err));

    rj_buf_add_text(&file->text, OWN_HEADING);
    RJ_TRY(rj_rules_write(edit->of_file, &file->text, err));
    if (edit->files.size_bytes - edit->old_text.size + file->text.size > RJ_ACL_MAX_BYTES)
        return rj_error_set(err, RJ_ETOOBIG, "the rules would pass %d bytes", RJ_ACL_MAX_BYTES);
    RJ_TRY(rj_acl_files_parse(&edit->files, &edit->after, err));
    if (rj_rules_have_admin(edit->before) && !rj_rules_have_admin(edit->after))
        return rj_error_set(err, RJ_EINVAL, "that would leave no admin");
    rj_status rc = save(acl, file, rj_buf_str(&edit->old_text), err);
    if (rc != RJ_OK)
        return rj_error_wrap(err, RJ_EIO, "cannot save %s", file->path);
    put_in_force(acl, edit->after);
    rj_acl_files_free(&acl->last.files);
    acl->last = (struct sight){.files = edit->files};
    acl->is_last_judged = true;
    edit->files.count = 0;
    return RJ_OK;
}

rj_status rj_acl_edit(rj_acl *acl, rj_str access_key, rj_acl_change *change, void *context,
                      rj_error *err)
{
    struct edit edit = {0};
    pthread_mutex_lock(&acl->files_lock);
    rj_status rc = run_edit(acl, &edit, access_key, change, context, err);
    pthread_mutex_unlock(&acl->files_lock);
    rj_acl_files_free(&edit.files);
    rj_rules_release(edit.before);
    rj_rules_release(edit.of_file);
    rj_rules_release(edit.after);
    rj_buf_free(&edit.old_text);
    return rc;
}
