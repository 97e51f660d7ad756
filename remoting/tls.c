/* What the sessions of one side share: certificates, and the rules for the peer's. */
#include "remoting/tls.h"

#include <openssl/err.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <openssl/ssl.h>
#include <stdlib.h>

const char *rj_tls_take_reason(void)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerrordesc_np(ERR_GET_REASON(code))
                                                : ERR_reason_error_string(code);
    return reason ? reason : "no cause is known";
}

enum { DAY_SECONDS = 86400, SELF_SIGNED_DAYS = 3650 };

static bool sign_itself(SSL_CTX *tls)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = key ? X509_new() : NULL;
    X509_NAME *name = certificate ? X509_get_subject_name(certificate) : NULL;
    bool is_done =
        name && X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1 + (long)(arc4random() >> 2)) &&
        X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)"localhost", -1,
                                   -1, 0) &&
        X509_set_issuer_name(certificate, name) &&
        X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_SECONDS) &&
        X509_time_adj_ex(X509_getm_notAfter(certificate), SELF_SIGNED_DAYS, 0, NULL) &&
        X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256()) &&
        SSL_CTX_use_certificate(tls, certificate) && SSL_CTX_use_PrivateKey(tls, key);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return is_done;
}

/* Apache's guide has keys encrypted with RC4, which OpenSSL 3 keeps in its legacy provider. That is
 * loaded apart, so that it serves nothing else. */
static EVP_PKEY *read_key_with_old_cipher(BIO *file, const char *password)
{
    X509_SIG *sealed = BIO_reset(file) == 0 ? PEM_read_bio_PKCS8(file, NULL, NULL, "") : NULL;
    OSSL_LIB_CTX *library = sealed ? OSSL_LIB_CTX_new() : NULL;
    if (!library) {
        X509_SIG_free(sealed);
        return NULL;
    }
    OSSL_PROVIDER *providers[] = {OSSL_PROVIDER_load(library, "default"),
                                  OSSL_PROVIDER_load(library, "legacy")};
    PKCS8_PRIV_KEY_INFO *opened =
        PKCS8_decrypt_ex(sealed, password, (int)strlen(password), library, NULL);
    EVP_PKEY *key = opened ? EVP_PKCS82PKEY(opened) : NULL;
    PKCS8_PRIV_KEY_INFO_free(opened);
    X509_SIG_free(sealed);
    for (size_t i = 0; i < RJ_COUNT(providers); i++) {
        if (providers[i])
            OSSL_PROVIDER_unload(providers[i]);
    }
    OSSL_LIB_CTX_free(library);
    return key;
}

static rj_status load_key(SSL_CTX *tls, const struct rj_tls_conf *conf, rj_error *err)
{
    BIO *file = BIO_new_file(conf->key_path, "re");
    if (!file)
        return rj_error_set(err, RJ_EINVAL, "read the TLS key %s: %s", conf->key_path,
                            rj_tls_take_reason());
    /* An empty password at least, or OpenSSL would ask for one on the terminal. */
    const char *password = conf->key_password ? conf->key_password : "";
    EVP_PKEY *key = PEM_read_bio_PrivateKey(file, NULL, NULL, (char *)password);
    if (!key)
        key = read_key_with_old_cipher(file, password);
    BIO_free(file);
    const char *fault = NULL;
    if (!key)
        fault = "it holds no whole PEM key, or the password is wrong";
    else if (!X509_check_private_key(SSL_CTX_get0_certificate(tls), key))
        fault = "it is not the certificate's key";
    else if (!SSL_CTX_use_PrivateKey(tls, key))
        fault = rj_tls_take_reason();
    EVP_PKEY_free(key);
    ERR_clear_error();
    return fault ? rj_error_set(err, RJ_EINVAL, "read the TLS key %s: %s", conf->key_path, fault)
                 : RJ_OK;
}

/* OpenSSL's words for a file of another format are "no start line". */
static const char *take_reason_for_certificate(void)
{
    if (ERR_GET_LIB(ERR_peek_error()) != ERR_LIB_PEM)
        return rj_tls_take_reason();
    ERR_clear_error();
    return "it holds no whole PEM certificate";
}

static rj_status load_files(SSL_CTX *tls, const struct rj_tls_conf *conf, rj_error *err)
{
    if (*conf->authority_path && !SSL_CTX_load_verify_file(tls, conf->authority_path))
        return rj_error_set(err, RJ_EINVAL, "read the TLS authorities in %s: %s",
                            conf->authority_path, rj_tls_take_reason());
    if (!*conf->authority_path && conf->verifies && !SSL_CTX_set_default_verify_paths(tls))
        return rj_error_set(err, RJ_EINVAL, "read the system's TLS authorities: %s",
                            rj_tls_take_reason());
    if (!*conf->certificate_path != !*conf->key_path)
        return rj_error_set(err, RJ_EINVAL, "a TLS certificate and its key must both be given");
    if (!*conf->certificate_path && conf->is_server && !sign_itself(tls))
        return rj_error_set(err, RJ_EIO, "make a self-signed certificate: %s",
                            rj_tls_take_reason());
    if (!*conf->certificate_path)
        return RJ_OK;
    if (!SSL_CTX_use_certificate_chain_file(tls, conf->certificate_path))
        return rj_error_set(err, RJ_EINVAL, "read the TLS certificate %s: %s",
                            conf->certificate_path, take_reason_for_certificate());
    return load_key(tls, conf, err);
}

/* A client that has this server's own key is this server, such as a broker that registers with the
 * name server inside it. */
static int verify_client(X509_STORE_CTX *chain, void *unused)
{
    (void)unused;
    const SSL *ssl = X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx());
    return X509_cmp(X509_STORE_CTX_get0_cert(chain), SSL_get_certificate(ssl)) == 0 ||
           X509_verify_cert(chain) > 0;
}

static int take_any_client(X509_STORE_CTX *chain, void *unused)
{
    (void)chain, (void)unused;
    return 1;
}

static void set_up_server(SSL_CTX *tls, const struct rj_tls_conf *conf)
{
    /* No session is resumed, so each client is judged by the files as they are now. */
    SSL_CTX_set_options(tls, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(tls, 0);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    /* An idle connection holds no buffer; the chain is the file's, not built for each client. */
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    if (conf->needs_certificate)
        SSL_CTX_set_verify(tls, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(tls, conf->verifies ? verify_client : take_any_client, NULL);
}

rj_status rj_tls_new(const struct rj_tls_conf *conf, rj_tls **out, rj_error *err)
{
    *out = NULL;
    ERR_clear_error();
    SSL_CTX *tls = SSL_CTX_new(TLS_method());
    if (!tls)
        return rj_error_set(err, RJ_EIO, "set up TLS: %s", rj_tls_take_reason());
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    /* With no renegotiation, a write never has to wait for a read. Frames carry their length, so a
     * cut stream is noticed without TLS's help. */
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_verify(tls, conf->verifies ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    SSL_CTX_set_read_ahead(tls, 1);
    if (conf->is_server)
        set_up_server(tls, conf);
    rj_status rc = load_files(tls, conf, err);
    if (rc == RJ_OK)
        *out = tls;
    else
        SSL_CTX_free(tls);
    return rc;
}

rj_status rj_tls_check_expiry(rj_tls *tls, const char *path, rj_error *err)
{
    const X509 *certificate = SSL_CTX_get0_certificate(tls);
    if (certificate && X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0)
        return rj_error_set(err, RJ_EINVAL, "the TLS certificate %s has expired", path);
    return RJ_OK;
}

void rj_tls_free(rj_tls *tls)
{
    SSL_CTX_free(tls);
}
