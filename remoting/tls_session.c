/* One connection's TLS, as a layer. */
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

#include "remoting/tls.h"

struct session {
    struct rj_layer layer;
    SSL *ssl;
    int end; /* How the input ended, behind bytes that were still to be delivered: an SSL_ERROR. */
    int end_errnum;
    bool awaits_socket; /* What has been read ahead, if anything, is part of a record. */
};

static struct session *session_of(struct rj_layer *layer)
{
    return RJ_CONTAINER(layer, struct session, layer);
}

static enum rj_handshake shake_hands(struct rj_layer *layer)
{
    SSL *ssl = session_of(layer)->ssl;
    ERR_clear_error();
    int outcome = SSL_get_error(ssl, SSL_do_handshake(ssl));
    if (outcome == SSL_ERROR_NONE && !SSL_has_pending(ssl))
        SSL_free_buffers(ssl); /* The peer may stay silent for long. */
    if (outcome == SSL_ERROR_NONE)
        return RJ_HANDSHAKE_DONE;
    if (outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE)
        return outcome == SSL_ERROR_WANT_READ ? RJ_HANDSHAKE_READS : RJ_HANDSHAKE_WRITES;
    const char *reason = rj_tls_take_reason();
    long verdict = SSL_get_verify_result(ssl);
    if (SSL_get_verify_mode(ssl) != SSL_VERIFY_NONE && verdict != X509_V_OK)
        rj_error_format(&layer->failure, "its TLS certificate is not trusted: %s",
                        X509_verify_cert_error_string(verdict));
    else if (outcome == SSL_ERROR_SSL)
        rj_error_format(&layer->failure, "the TLS handshake failed: %s", reason);
    else
        rj_error_format(&layer->failure, "it hung up in the TLS handshake; %s",
                        SSL_is_server(ssl) ? "does it trust this server's certificate?"
                                           : "does it speak TLS?");
    return RJ_HANDSHAKE_FAILED;
}

/* The errno for a read or write that has failed. */
static int explain(struct session *session, int outcome)
{
    int errnum = errno;
    if (outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE)
        return EAGAIN;
    rj_error_format(&session->layer.failure, "TLS failed: %s", rj_tls_take_reason());
    if (outcome == SSL_ERROR_SSL)
        return EPROTO;
    return outcome == SSL_ERROR_SYSCALL && errnum != 0 && errnum != EAGAIN ? errnum : EPIPE;
}

static ssize_t receive(struct rj_layer *layer, char *into, size_t room)
{
    struct session *session = session_of(layer);
    size_t total = 0, got;
    session->awaits_socket = false;
    while (total < room && session->end == SSL_ERROR_NONE) {
        if (SSL_read_ex(session->ssl, into + total, room - total, &got)) {
            total += got;
            /* After a short record with nothing behind it, another read would most likely fail. */
            if (got < SSL3_RT_MAX_PLAIN_LENGTH && !SSL_has_pending(session->ssl))
                break;
            continue;
        }
        int outcome = SSL_get_error(session->ssl, 0);
        session->end_errnum = explain(session, outcome);
        session->awaits_socket = session->end_errnum == EAGAIN;
        if (session->awaits_socket)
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
    return session->end != SSL_ERROR_NONE ||
           (!session->awaits_socket && SSL_has_pending(session->ssl));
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

rj_status rj_tls_layer(rj_tls *tls, struct rj_tls_peer peer, struct rj_layer **out, rj_error *err)
{
    *out = NULL;
    struct session *session = malloc(sizeof *session);
    SSL *ssl = session ? SSL_new(tls) : NULL;
    if (!ssl || !SSL_set_fd(ssl, peer.fd) ||
        (peer.server_name && !expect_name(ssl, peer.server_name))) {
        SSL_free(ssl);
        free(session);
        return rj_error_set(err, RJ_ENETWORK, "begin TLS with \"%s\": %s",
                            peer.server_name ? peer.server_name : "a client", rj_tls_take_reason());
    }
    ERR_clear_error();
    if (peer.is_self)
        SSL_set_verify(ssl, SSL_VERIFY_NONE, NULL);
    if (peer.server_name || peer.is_self)
        SSL_set_connect_state(ssl);
    else
        SSL_set_accept_state(ssl);
    *session = (struct session){.layer = {.shake_hands = shake_hands,
                                          .receive = receive,
                                          .send = transmit,
                                          .holds_input = holds_input,
                                          .free = free_session},
                                .ssl = ssl};
    *out = &session->layer;
    return RJ_OK;
}

rj_status rj_tls_connect(rj_tls *tls, rj_conn *conn, const char *server_name, rj_error *err)
{
    struct rj_layer *layer;
    RJ_TRY(rj_tls_layer(tls,
                        (struct rj_tls_peer){.fd = conn->readable.fd, .server_name = server_name},
                        &layer, err));
    rj_conn_wrap(conn, layer);
    return RJ_OK;
}
