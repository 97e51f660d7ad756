#include "client/name_servers.h"

#include <stdlib.h>

#include "remoting/address.h"

static rj_status parse(rj_buf *addresses, const char *setting, rj_error *err)
{
    rj_str rest = rj_str_of(*setting ? setting : getenv("NAMESRV_ADDR")), address, host;
    if (rj_str_trim(rest).size == 0)
        rest = RJ_STR("127.0.0.1:9876");
    while (rj_str_split(&rest, RJ_STR(";"), &address)) {
        address = rj_str_trim(address);
        int port;
        if (address.size == 0)
            continue;
        if (memchr(address.data, ',', address.size))
            return rj_error_set(err, RJ_EINVAL, "join \"%.*s\" by semicolons", RJ_SHOW(address));
        RJ_TRY(rj_address_split(address, &host, &port, err));
        char *copy = rj_str_copy(address);
        rj_buf_add(addresses, &copy, sizeof copy);
        if (!copy || addresses->failed) {
            free(copy);
            return rj_error_nomem(err);
        }
    }
    return addresses->size > 0 ? RJ_OK : rj_error_set(err, RJ_EINVAL, "it has no address");
}

rj_status rj_name_servers_parse(const char *setting, rj_buf *addresses, rj_error *err)
{
    rj_status rc = parse(addresses, setting, err);
    if (rc != RJ_OK)
        rj_error_prefix(err, "%s", *setting ? "namesrvAddr" : "NAMESRV_ADDR");
    return rc;
}

void rj_name_servers_free(rj_buf *addresses)
{
    for (size_t i = 0; i < RJ_BUF_COUNT(addresses, char *); i++)
        free(RJ_BUF_ITEMS(addresses, char *)[i]);
    rj_buf_free(addresses);
}
