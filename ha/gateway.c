#include "ha/gateway.h"

#include <curl/curl.h>
#include <stdlib.h>

#include "common/json.h"

enum { ENDPOINTS_MAX = 16, TIMEOUT_MS = 1000, REPLY_MAX_BYTES = 1 << 20, HTTP_OK = 200 };

struct rj_gateway {
    CURL *curl;
    rj_str endpoints[ENDPOINTS_MAX];
    size_t count, current;
    rj_buf url, reply;
};

static size_t take_reply(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    rj_buf *reply = context;
    rj_buf_add(reply, data, size);
    return reply->failed || reply->size > REPLY_MAX_BYTES ? 0 : size;
}

static rj_status list_endpoints(rj_gateway *gateway, rj_str rest, rj_error *err)
{
    for (rj_str url; rj_str_split(&rest, RJ_STR(";"), &url);) {
        url = rj_str_trim(url);
        if (url.size == 0)
            continue;
        url.size -= url.data[url.size - 1] == '/';
        bool is_url = (rj_str_starts_with(url, RJ_STR("http://")) ||
                       rj_str_starts_with(url, RJ_STR("https://"))) &&
                      !memchr(url.data, ',', url.size) && !memchr(url.data, ' ', url.size);
        if (!is_url || gateway->count == ENDPOINTS_MAX)
            return rj_error_set(err, RJ_EINVAL,
                                "etcdEndpoints has \"%.*s\"; write up to %d as http://host:port or "
                                "https://host:port, with ';' between them",
                                RJ_SHOW(url), ENDPOINTS_MAX);
        gateway->endpoints[gateway->count++] = url;
    }
    return gateway->count > 0 ? RJ_OK : rj_error_set(err, RJ_EINVAL, "etcdEndpoints lists none");
}

rj_status rj_gateway_open(const struct rj_ha_conf *conf, rj_gateway **out, rj_error *err)
{
    rj_gateway *gateway = *out = calloc(1, sizeof *gateway);
    if (!gateway || !(gateway->curl = curl_easy_init()))
        return rj_error_nomem(err);
    CURL *curl = gateway->curl;
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &gateway->reply);
    if (*conf->etcd_ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, conf->etcd_ca_file);
    if (*conf->etcd_cert_file)
        curl_easy_setopt(curl, CURLOPT_SSLCERT, conf->etcd_cert_file);
    if (*conf->etcd_key_file)
        curl_easy_setopt(curl, CURLOPT_SSLKEY, conf->etcd_key_file);
    return list_endpoints(gateway, rj_str_of(conf->etcd_endpoints), err);
}

void rj_gateway_close(rj_gateway *gateway)
{
    if (!gateway)
        return;
    curl_easy_cleanup(gateway->curl);
    rj_buf_free(&gateway->url);
    rj_buf_free(&gateway->reply);
    free(gateway);
}

static rj_status post(rj_gateway *gateway, const char *body, json_t **reply, rj_error *err)
{
    if (!body || gateway->url.failed)
        return rj_error_nomem(err);
    rj_buf_clear(&gateway->reply);
    curl_easy_setopt(gateway->curl, CURLOPT_URL, gateway->url.data);
    curl_easy_setopt(gateway->curl, CURLOPT_POSTFIELDS, body);
    CURLcode code = curl_easy_perform(gateway->curl);
    if (code != CURLE_OK)
        return rj_error_set(err, RJ_EIO, "%s", curl_easy_strerror(code));
    long status = 0;
    curl_easy_getinfo(gateway->curl, CURLINFO_RESPONSE_CODE, &status);
    rj_str text = rj_buf_str(&gateway->reply);
    if (status != HTTP_OK)
        return rj_error_set(err, RJ_EIO, "status %ld: %.*s", status, RJ_SHOW(text));
    return rj_json_parse(text, reply, err);
}

rj_status rj_gateway_call(rj_gateway *gateway, const char *path, json_t *request, json_t **reply,
                          rj_error *err)
{
    *reply = NULL;
    rj_buf_clear(&gateway->url);
    rj_buf_add_str(&gateway->url, gateway->endpoints[gateway->current]);
    rj_buf_add(&gateway->url, path, strlen(path) + 1);
    char *body = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    rj_status rc = post(gateway, body, reply, err);
    free(body);
    if (rc == RJ_OK)
        return RJ_OK;
    gateway->current = (gateway->current + 1) % gateway->count;
    return rj_error_wrap(err, rc, "etcd does not answer");
}
