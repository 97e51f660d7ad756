#include "client/client.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/heartbeats.h"
#include "client/links.h"
#include "client/routes.h"
#include "common/clock.h"

/* The first IPv4 address that is not loopback. It only names the client, and is never dialled. */
static const char *own_address(char text[INET_ADDRSTRLEN])
{
    const char *found = NULL;
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return "127.0.0.1";
    for (const struct ifaddrs *one = all; one && !found; one = one->ifa_next) {
        if (one->ifa_addr && one->ifa_addr->sa_family == AF_INET && one->ifa_flags & IFF_UP &&
            !(one->ifa_flags & IFF_LOOPBACK))
            found = inet_ntop(AF_INET, &((struct sockaddr_in *)(void *)one->ifa_addr)->sin_addr,
                              text, INET_ADDRSTRLEN);
    }
    freeifaddrs(all);
    return found ? found : "127.0.0.1";
}

static rj_status make_id(rj_client *client, rj_error *err)
{
    const rj_client_conf *conf = client->conf;
    char address[INET_ADDRSTRLEN];
    rj_buf id = {0};
    rj_buf_printf(&id, "%s@", *conf->client_ip ? conf->client_ip : own_address(address));
    if (strcmp(conf->instance_name, "DEFAULT") == 0 && !client->hooks.keeps_default_name)
        rj_buf_printf(&id, "%d#%lld", (int)getpid(), (long long)rj_monotonic_ns());
    else
        rj_buf_add_text(&id, conf->instance_name);
    if (*conf->unit_name)
        rj_buf_printf(&id, "@%s", conf->unit_name);
    rj_buf_add(&id, "", 1);
    client->id = id.data;
    return id.failed ? rj_error_nomem(err) : RJ_OK;
}

static void end_turn(rj_loop *loop)
{
    rj_client *client = loop->owner;
    if (client->hooks.end_turn && !client->stopped)
        client->hooks.end_turn(client->owner);
}

static rj_status start(rj_client *client, const rj_client_conf *conf, rj_error *err)
{
    RJ_TRY(rj_client_conf_copy(conf, &client->conf, err));
    if (!*client->conf->access_key != !*client->conf->secret_key)
        return rj_error_set(err, RJ_EINVAL, "accessKey and secretKey must both be set, or neither");
    RJ_TRY(make_id(client, err));
    RJ_TRY(rj_links_new(client, err));
    RJ_TRY(rj_route_cache_new(client, err));
    RJ_TRY(rj_heartbeats_new(client, err));
    RJ_TRY(rj_loop_new(client->conf->logger, &client->loop, err));
    client->loop->owner = client;
    client->loop->end_turn = end_turn;
    rj_route_cache_start(client);
    rj_heartbeats_start(client);
    return rj_loop_start(client->loop, "rj-client", err);
}

rj_status rj_client_new(const rj_client_conf *conf, const struct rj_client_hooks *hooks,
                        void *owner, rj_client **out, rj_error *err)
{
    *out = NULL;
    rj_client *client = calloc(1, sizeof *client);
    if (!client)
        return rj_error_nomem(err);
    if (hooks)
        client->hooks = *hooks;
    client->owner = owner;
    rj_status rc = start(client, conf, err);
    if (rc == RJ_OK)
        *out = client;
    else
        rj_client_free(client);
    return rc;
}

static void stop_on_loop(void *context)
{
    rj_client *client = context;
    client->stopped = true;
    rj_heartbeats_stop(client);
    rj_links_stop(client);
    rj_route_cache_stop(client);
}

void rj_client_stop(rj_client *client)
{
    rj_loop_call(client->loop, stop_on_loop, client);
    rj_links_join(client);
}

void rj_client_free(rj_client *client)
{
    if (!client)
        return;
    if (client->loop)
        rj_client_stop(client);
    rj_loop_free(client->loop);
    rj_heartbeats_free(client);
    rj_route_cache_free(client);
    rj_links_free(client);
    rj_client_conf_free(client->conf);
    free(client->id);
    free(client);
}
