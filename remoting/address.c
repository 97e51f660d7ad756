#include "remoting/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#include "common/bytes.h"

rj_status rj_address_split(rj_str text, rj_str *host, int *port, rj_error *err)
{
    const char *colon = text.size > 0 ? memrchr(text.data, ':', text.size) : NULL;
    int64_t number = 0;
    if (colon) {
        *host = (rj_str){text.data, (size_t)(colon - text.data)};
        (void)rj_str_to_int((rj_str){colon + 1, text.size - host->size - 1}, &number);
    }
    if (!colon || host->size == 0 || number < 1 || number > UINT16_MAX)
        return rj_error_set(err, RJ_EINVAL, "\"%.*s\" is not of the form host:port", RJ_SHOW(text));
    *port = (int)number;
    return RJ_OK;
}

rj_status rj_address_resolve(rj_str host, int port, struct rj_address *out, rj_error *err)
{
    if (host.size >= 2 && host.data[0] == '[' && host.data[host.size - 1] == ']')
        host = (rj_str){host.data + 1, host.size - 2};
    char name[NI_MAXHOST];
    if (host.size == 0 || host.size >= sizeof name || memchr(host.data, '\0', host.size))
        return rj_error_set(err, RJ_EINVAL, "\"%.*s\" is not a host name", RJ_SHOW(host));
    *rj_put_str(name, host) = '\0';

    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *results;
    int failure = getaddrinfo(name, NULL, &hints, &results);
    if (failure != 0)
        return rj_error_set(err, RJ_ENOTFOUND, "cannot resolve \"%.*s\": %s", RJ_SHOW(host),
                            gai_strerror(failure));
    const struct addrinfo *chosen = results;
    while (chosen && chosen->ai_family != AF_INET)
        chosen = chosen->ai_next;
    chosen = chosen ? chosen : results;
    RJ_ASSERT(chosen && chosen->ai_addrlen <= sizeof *out);
    memset(out, 0, sizeof *out);
    memcpy(out, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(results);
    rj_address_set_port(out, port);
    return RJ_OK;
}

static bool is_v6(const struct rj_address *address)
{
    return address->any.sa_family == AF_INET6;
}

socklen_t rj_address_size(const struct rj_address *address)
{
    return is_v6(address) ? sizeof address->v6 : sizeof address->v4;
}

int rj_address_port(const struct rj_address *address)
{
    return ntohs(is_v6(address) ? address->v6.sin6_port : address->v4.sin_port);
}

void rj_address_set_port(struct rj_address *address, int port)
{
    *(is_v6(address) ? &address->v6.sin6_port : &address->v4.sin_port) = htons((uint16_t)port);
}

/* The 4 or 16 bytes of the address proper. */
static rj_str address_bytes(const struct rj_address *address)
{
    if (!is_v6(address))
        return (rj_str){(const char *)&address->v4.sin_addr, 4};
    const char *bytes = (const char *)&address->v6.sin6_addr;
    return IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr) ? (rj_str){bytes + 12, 4}
                                                        : (rj_str){bytes, 16};
}

bool rj_address_is_loopback(const struct rj_address *address)
{
    rj_str bytes = address_bytes(address);
    return bytes.size == 4 ? bytes.data[0] == 127 : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool rj_address_is_wildcard(const struct rj_address *address)
{
    rj_str bytes = address_bytes(address);
    return memcmp(bytes.data, &in6addr_any, bytes.size) == 0;
}

const char *rj_address_format(const struct rj_address *address, struct rj_address_text *out)
{
    rj_str bytes = address_bytes(address);
    bool v4 = bytes.size == 4;
    char host[INET6_ADDRSTRLEN];
    inet_ntop(v4 ? AF_INET : AF_INET6, bytes.data, host, sizeof host);
    snprintf(out->text, sizeof out->text, v4 ? "%s:%hu" : "[%s]:%hu", host,
             (uint16_t)rj_address_port(address));
    return out->text;
}

struct rj_host rj_address_host(const struct rj_address *address)
{
    struct rj_host host = {.size = 0};
    char *end = rj_put_32(rj_put_str(host.bytes, address_bytes(address)), rj_address_port(address));
    host.size = (uint8_t)(end - host.bytes);
    return host;
}
