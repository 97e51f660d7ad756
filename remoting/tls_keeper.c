#include "remoting/tls_keeper.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/worker.h"
#include "remoting/tls.h"

enum { LOOK_INTERVAL_MS = 1000, FILES_PER_SIDE = 3 };

/* What tells that a file was rewritten, replaced, or made readable. Zeros while it is missing. */
struct file_mark {
    ino_t inode;
    off_t size;
    struct timespec changed;
};

struct side {
    const char *name; /* As in the keys. */
    struct rj_tls_conf conf;
    rj_tls *tls; /* Under the lock. With no files, it is made at its first use. */
    struct file_mark marks[FILES_PER_SIDE];
};

struct rj_tls_keeper {
    const struct rj_tls_server_conf *server;
    const struct rj_tls_client_conf *client;
    rj_logger logger;
    struct rj_layer_source accepting, dialling, dialling_self;
    pthread_mutex_t lock;
    struct side serving, calling;
    rj_worker watcher;
    atomic_bool has_dialled;
};

static bool has_files(const struct side *side)
{
    return side->name && (*side->conf.certificate_path || *side->conf.authority_path);
}

/* By path and not by inotify, since Kubernetes swaps a link higher up. */
static bool notice_changes(struct side *side)
{
    const char *paths[FILES_PER_SIDE] = {side->conf.certificate_path, side->conf.key_path,
                                         side->conf.authority_path};
    bool has_changed = false;
    for (size_t i = 0; i < FILES_PER_SIDE; i++) {
        struct stat file;
        struct file_mark now = {0}, *was = &side->marks[i];
        if (*paths[i] && stat(paths[i], &file) == 0)
            now = (struct file_mark){file.st_ino, file.st_size, file.st_ctim};
        has_changed |= now.inode != was->inode || now.size != was->size ||
                       now.changed.tv_sec != was->changed.tv_sec ||
                       now.changed.tv_nsec != was->changed.tv_nsec;
        *was = now;
    }
    return has_changed;
}

static rj_status load(rj_tls_keeper *keeper, struct side *side, bool is_first, rj_error *err)
{
    rj_tls *tls;
    RJ_TRY(rj_tls_new(&side->conf, &tls, err));
    if (rj_tls_check_expiry(tls, side->conf.certificate_path, err) != RJ_OK) {
        if (!is_first) {
            rj_tls_free(tls);
            return RJ_EINVAL;
        }
        /* Peers that do not verify it are still served. */
        rj_log(&keeper->logger, RJ_LOG_WARN, "%s", err->text);
    }
    pthread_mutex_lock(&keeper->lock);
    rj_tls *old = side->tls;
    side->tls = tls;
    pthread_mutex_unlock(&keeper->lock);
    rj_tls_free(old);
    return RJ_OK;
}

/* The marks are taken first, so a write that a load overtakes is seen at the next look. */
static void reload_if_changed(rj_tls_keeper *keeper, struct side *side)
{
    rj_error why;
    if (!has_files(side) || !notice_changes(side))
        return;
    if (load(keeper, side, false, &why) == RJ_OK)
        rj_log(&keeper->logger, RJ_LOG_INFO, "reloaded the files of tls.%s.*", side->name);
    else
        rj_log(&keeper->logger, RJ_LOG_WARN,
               "the files of tls.%s.* have changed, but the old ones stay in use: %s", side->name,
               why.text);
}

static void look_at_files(void *context)
{
    rj_tls_keeper *keeper = context;
    reload_if_changed(keeper, &keeper->serving);
    reload_if_changed(keeper, &keeper->calling);
}

static rj_status make_layer(rj_tls_keeper *keeper, struct side *side, struct rj_tls_peer peer,
                            struct rj_layer **out, rj_error *err)
{
    pthread_mutex_lock(&keeper->lock);
    rj_status rc = side->tls ? RJ_OK : rj_tls_new(&side->conf, &side->tls, err);
    if (rc == RJ_OK)
        rc = rj_tls_layer(side->tls, peer, out, err);
    pthread_mutex_unlock(&keeper->lock);
    return rc;
}

static rj_status accept_peer(struct rj_layer_source *source, int fd, rj_str host,
                             struct rj_layer **out, rj_error *err)
{
    (void)host;
    rj_tls_keeper *keeper = RJ_CONTAINER(source, rj_tls_keeper, accepting);
    if (!keeper->serving.name)
        return rj_error_set(err, RJ_EINVAL, "it speaks TLS, but %s",
                            keeper->server->mode == RJ_TLS_DISABLED
                                ? "tls.server.mode is disabled"
                                : "tls.server.certPath is not set");
    return make_layer(keeper, &keeper->serving, (struct rj_tls_peer){.fd = fd}, out, err);
}

static rj_status dial_peer(struct rj_layer_source *source, int fd, rj_str host,
                           struct rj_layer **out, rj_error *err)
{
    rj_tls_keeper *keeper = RJ_CONTAINER(source, rj_tls_keeper, dialling);
    if (!atomic_exchange(&keeper->has_dialled, true) && !keeper->client->verifies)
        rj_log(&keeper->logger, RJ_LOG_WARN,
               "this broker does not verify the servers that it dials; set "
               "tls.client.authServer=true");
    char *name =
        *keeper->client->server_name ? strdup(keeper->client->server_name) : rj_str_copy(host);
    if (!name)
        return rj_error_nomem(err);
    rj_status rc = make_layer(keeper, &keeper->calling,
                              (struct rj_tls_peer){.fd = fd, .server_name = name}, out, err);
    free(name);
    return rc;
}

static rj_status dial_self(struct rj_layer_source *source, int fd, rj_str host,
                           struct rj_layer **out, rj_error *err)
{
    (void)host;
    rj_tls_keeper *keeper = RJ_CONTAINER(source, rj_tls_keeper, dialling_self);
    return make_layer(keeper, &keeper->serving, (struct rj_tls_peer){.fd = fd, .is_self = true},
                      out, err);
}

struct rj_layer_source *rj_tls_keeper_source(rj_tls_keeper *keeper, enum rj_tls_use use)
{
    bool enforces = keeper->server->mode == RJ_TLS_ENFORCING;
    if (use == RJ_TLS_TO_ACCEPT)
        return &keeper->accepting;
    if (use == RJ_TLS_TO_DIAL_SELF)
        return enforces ? &keeper->dialling_self : NULL;
    bool is_wanted = keeper->client->is_enabled || (enforces && use == RJ_TLS_TO_DIAL_MASTER);
    return is_wanted ? &keeper->dialling : NULL;
}

static void set_up_serving(rj_tls_keeper *keeper)
{
    const struct rj_tls_server_conf *conf = keeper->server;
    if (conf->mode == RJ_TLS_DISABLED || !(*conf->certificate_path || conf->signs_itself))
        return;
    bool is_needed = conf->demand == RJ_TLS_NEEDS_CERTIFICATE;
    bool verifies =
        conf->demand != RJ_TLS_NO_CERTIFICATE && conf->verifies && *conf->authority_path;
    keeper->serving = (struct side){.name = "server",
                                    .conf = {.is_server = true,
                                             .verifies = verifies,
                                             .needs_certificate = is_needed,
                                             .authority_path = verifies ? conf->authority_path : "",
                                             .certificate_path = conf->certificate_path,
                                             .key_path = conf->key_path,
                                             .key_password = conf->key_password}};
}

static void set_up_calling(rj_tls_keeper *keeper)
{
    const struct rj_tls_client_conf *conf = keeper->client;
    if (!conf || !rj_tls_keeper_source(keeper, RJ_TLS_TO_DIAL_MASTER))
        return;
    keeper->calling =
        (struct side){.name = "client",
                      .conf = {.verifies = conf->verifies,
                               .authority_path = conf->verifies ? conf->authority_path : "",
                               .certificate_path = conf->certificate_path,
                               .key_path = conf->key_path,
                               .key_password = conf->key_password}};
}

static void tell_of_gaps(const rj_tls_keeper *keeper)
{
    const struct rj_tls_server_conf *server = keeper->server;
    bool enforces = server->mode == RJ_TLS_ENFORCING;
    bool is_needed = server->demand == RJ_TLS_NEEDS_CERTIFICATE;
    const struct {
        bool is_open;
        const char *text;
    } gaps[] = {
        {enforces && !*server->certificate_path,
         "TLS uses a self-signed certificate, which no client can verify; set tls.server.certPath"},
        {is_needed && !enforces,
         "clients in plain text get in without a certificate; set tls.server.mode=enforcing"},
        {is_needed && !server->verifies,
         "any client certificate is taken, whoever signed it; set tls.server.authClient=true"},
    };
    for (size_t i = 0; i < RJ_COUNT(gaps); i++) {
        if (gaps[i].is_open)
            rj_log(&keeper->logger, RJ_LOG_WARN, "%s", gaps[i].text);
    }
}

static rj_status start(rj_tls_keeper *keeper, rj_error *err)
{
    set_up_serving(keeper);
    set_up_calling(keeper);
    struct side *sides[] = {&keeper->serving, &keeper->calling};
    for (size_t i = 0; i < RJ_COUNT(sides); i++) {
        if (!has_files(sides[i]))
            continue;
        notice_changes(sides[i]);
        if (load(keeper, sides[i], true, err) != RJ_OK)
            return rj_error_wrap(err, RJ_EINVAL, "tls.%s.*", sides[i]->name);
    }
    tell_of_gaps(keeper);
    if (!has_files(&keeper->serving) && !has_files(&keeper->calling))
        return RJ_OK;
    return rj_worker_start(&keeper->watcher, "rj-tls", LOOK_INTERVAL_MS, look_at_files, keeper,
                           err);
}

rj_status rj_tls_keeper_start(const struct rj_tls_server_conf *server,
                              const struct rj_tls_client_conf *client, rj_logger logger,
                              rj_tls_keeper **out, rj_error *err)
{
    *out = NULL;
    rj_tls_keeper *keeper = malloc(sizeof *keeper);
    if (!keeper)
        return rj_error_nomem(err);
    *keeper = (rj_tls_keeper){
        .server = server,
        .client = client,
        .logger = logger,
        .accepting = {.make = accept_peer, .is_required = server->mode == RJ_TLS_ENFORCING},
        .dialling.make = dial_peer,
        .dialling_self.make = dial_self,
        .lock = PTHREAD_MUTEX_INITIALIZER};
    rj_status rc = start(keeper, err);
    if (rc == RJ_OK)
        *out = keeper;
    else
        rj_tls_keeper_stop(keeper);
    return rc;
}

void rj_tls_keeper_stop(rj_tls_keeper *keeper)
{
    if (!keeper)
        return;
    rj_worker_stop(&keeper->watcher);
    rj_tls_free(keeper->serving.tls);
    rj_tls_free(keeper->calling.tls);
    free(keeper);
}
