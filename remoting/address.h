/* Socket addresses, from and to the text that RocketMQ's settings and routes hold. */
#ifndef RJ_REMOTING_ADDRESS_H
#define RJ_REMOTING_ADDRESS_H

#include <netinet/in.h>

#include "common/record.h"

struct rj_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
};

struct rj_address_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

/* Splits "host:port", "[v6]:port", or "v6:port" at its last colon, as Java does. */
rj_status rj_address_split(rj_str text, rj_str *host, int *port, rj_error *err);

/* `host` is a name or a literal, with or without brackets. A name that has addresses of both
 * families gives the IPv4 one, as in Java. May block on DNS. */
rj_status rj_address_resolve(rj_str host, int port, struct rj_address *out, rj_error *err);

socklen_t rj_address_size(const struct rj_address *address);
int rj_address_port(const struct rj_address *address);
void rj_address_set_port(struct rj_address *address, int port);
bool rj_address_is_loopback(const struct rj_address *address);
bool rj_address_is_wildcard(const struct rj_address *address);

/* "1.2.3.4:5" or "[::1]:5". Here and in a host, an IPv4-mapped address counts as IPv4. */
const char *rj_address_format(const struct rj_address *address, struct rj_address_text *out);
struct rj_host rj_address_host(const struct rj_address *address);

#endif
