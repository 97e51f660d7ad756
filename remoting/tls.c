#include "remoting/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

struct session {
    struct rj_layer layer;
    SSL *ssl;
    int end; /* How the input ended, behind bytes that were still to be delivered: an SSL_ERROR. */
    int end_errnum;
};

/* Also empties this thread's queue of errors, which would confuse the next call. */
static const char *take_reason(void)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerrordesc_np(ERR_GET_REASON(code))
                                                : ERR_reason_error_string(code);
    return reason ? reason : "no cause is known";
}

static rj_status load_files(SSL_CTX *tls, const struct rj_tls_conf *conf, rj_error *err)
{
    if (*conf->authority_path && !SSL_CTX_load_verify_file(tls, conf->authority_path))
        return rj_error_set(err, RJ_EINVAL, "read the TLS authorities in %s: %s",
                            conf->authority_path, take_reason());
    if (!*conf->authority_path && conf->verifies && !SSL_CTX_set_default_verify_paths(tls))
        return rj_error_set(err, RJ_EINVAL, "read the system's TLS authorities: %s", take_reason());
    if (!*conf->certificate_path != !*conf->key_path)
        return rj_error_set(err, RJ_EINVAL, "a TLS certificate and its key must both be given");
    if (!*conf->certificate_path)
        return RJ_OK;
    if (!SSL_CTX_use_certificate_chain_file(tls, conf->certificate_path))
        return rj_error_set(err, RJ_EINVAL, "read the TLS certificate %s: %s",
                            conf->certificate_path, take_reason());
    if (!SSL_CTX_use_PrivateKey_file(tls, conf->key_path, SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(tls))
        return rj_error_set(err, RJ_EINVAL, "read the TLS key %s: %s", conf->key_path,
                            take_reason());
    return RJ_OK;
}

rj_status rj_tls_new(const struct rj_tls_conf *conf, rj_tls **out, rj_error *err)
{
    *out = NULL;
    ERR_clear_error();
    SSL_CTX *tls = SSL_CTX_new(TLS_method());
    if (!tls)
        return rj_error_set(err, RJ_EIO, "set up TLS: %s", take_reason());
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    /* With no renegotiation, a write never has to wait for a read. Frames carry their length, so a
     * cut stream is noticed without TLS's help. */
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_verify(tls, conf->verifies ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    /* An empty pass phrase, or OpenSSL would ask for one on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(tls, "");
    rj_status rc = load_files(tls, conf, err);
    if (rc == RJ_OK)
        *out = tls;
    else
        SSL_CTX_free(tls);
    return rc;
}

void rj_tls_free(rj_tls *tls)
{
    SSL_CTX_free(tls);
}

static struct session *session_of(struct rj_layer *layer)
{
    return RJ_CONTAINER(layer, struct session, layer);
}

static enum rj_handshake shake_hands(struct rj_layer *layer)
{
    SSL *ssl = session_of(layer)->ssl;
    int outcome = SSL_get_error(ssl, SSL_do_handshake(ssl));
    if (outcome == SSL_ERROR_NONE)
        return RJ_HANDSHAKE_DONE;
    if (outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE)
        return outcome == SSL_ERROR_WANT_READ ? RJ_HANDSHAKE_READS : RJ_HANDSHAKE_WRITES;
    const char *reason = take_reason();
    long verdict = SSL_get_verify_result(ssl);
    if (SSL_get_verify_mode(ssl) != SSL_VERIFY_NONE && verdict != X509_V_OK)
        rj_error_format(&layer->failure, "its TLS certificate is not trusted: %s",
                        X509_verify_cert_error_string(verdict));
    else if (outcome == SSL_ERROR_SSL)
        rj_error_format(&layer->failure, "the TLS handshake failed: %s", reason);
    else
        rj_error_format(&layer->failure, "it hung up in the TLS handshake; does it speak TLS?");
    return RJ_HANDSHAKE_FAILED;
}

/* The errno for a read or write that has failed. */
static int explain(struct session *session, int outcome)
{
    int errnum = errno;
    if (outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE)
        return EAGAIN;
    rj_error_format(&session->layer.failure, "TLS failed: %s", take_reason());
    if (outcome == SSL_ERROR_SSL)
        return EPROTO;
    return outcome == SSL_ERROR_SYSCALL && errnum != 0 && errnum != EAGAIN ? errnum : EPIPE;
}

static ssize_t receive(struct rj_layer *layer, char *into, size_t room)
{
    struct session *session = session_of(layer);
    size_t total = 0, got;
    while (total < room && session->end == SSL_ERROR_NONE) {
        if (SSL_read_ex(session->ssl, into + total, room - total, &got)) {
            total += got;
            continue;
        }
        int outcome = SSL_get_error(session->ssl, 0);
        session->end_errnum = explain(session, outcome);
        if (session->end_errnum == EAGAIN)
            break;
        session->end = outcome;
    }
    if (total > 0 || session->end == SSL_ERROR_ZERO_RETURN)
        return (ssize_t)total;
    errno = session->end_errnum;
    return -1;
}

static ssize_t transmit(struct rj_layer *layer, const char *data, size_t size)
{
    struct session *session = session_of(layer);
    size_t total = 0, sent;
    while (total < size && SSL_write_ex(session->ssl, data + total, size - total, &sent))
        total += sent;
    if (total < size)
        errno = explain(session, SSL_get_error(session->ssl, 0));
    return total < size && (total == 0 || errno != EAGAIN) ? -1 : (ssize_t)total;
}

static bool holds_input(struct rj_layer *layer)
{
    struct session *session = session_of(layer);
    return session->end != SSL_ERROR_NONE || SSL_pending(session->ssl) > 0;
}

static void free_session(struct rj_layer *layer)
{
    struct session *session = session_of(layer);
    if (session->end == SSL_ERROR_NONE && !*layer->failure.text &&
        SSL_is_init_finished(session->ssl))
        SSL_shutdown(session->ssl);
    ERR_clear_error();
    SSL_free(session->ssl);
    free(session);
}

static bool expect_name(SSL *ssl, const char *name)
{
    /* An address is checked as one, and is not announced. */
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name))
        return true;
    return *name && SSL_set1_host(ssl, name) && SSL_set_tlsext_host_name(ssl, name);
}

rj_status rj_tls_connect(rj_tls *tls, rj_conn *conn, const char *server_name, rj_error *err)
{
    struct session *session = malloc(sizeof *session);
    SSL *ssl = session ? SSL_new(tls) : NULL;
    if (!ssl || !SSL_set_fd(ssl, conn->readable.fd) || !expect_name(ssl, server_name)) {
        SSL_free(ssl);
        free(session);
        return rj_error_set(err, RJ_ENETWORK, "begin TLS with \"%s\": %s", server_name,
                            take_reason());
    }
    ERR_clear_error();
    SSL_set_connect_state(ssl);
    *session = (struct session){.layer = {.shake_hands = shake_hands,
                                          .receive = receive,
                                          .send = transmit,
                                          .holds_input = holds_input,
                                          .free = free_session},
                                .ssl = ssl};
    rj_conn_wrap(conn, &session->layer);
    return RJ_OK;
}
