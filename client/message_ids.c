#include "client/message_ids.h"

#include <errno.h>
#include <sys/random.h>
#include <time.h>

#include "common/bytes.h"
#include "common/record.h"

enum { MINUTE_MS = 60000 };

rj_status rj_message_ids_init(struct rj_message_ids *ids, rj_error *err)
{
    /* Java has an address and a process id here, which containers share. */
    char random[sizeof ids->prefix / 2];
    if (getentropy(random, sizeof random) != 0)
        return rj_error_errno(err, errno, "get random bytes");
    random[4] |= 0x40; /* No port, so that no tool takes the id for an offset id and dials it. */
    rj_put_hex(ids->prefix, random, sizeof random);
    return RJ_OK;
}

static int64_t month_began_ms(int64_t now_ms)
{
    time_t now = now_ms / 1000;
    struct tm local;
    localtime_r(&now, &local);
    struct tm first = {
        .tm_year = local.tm_year, .tm_mon = local.tm_mon, .tm_mday = 1, .tm_isdst = -1};
    return (int64_t)mktime(&first) * 1000;
}

void rj_message_ids_next(struct rj_message_ids *ids, int64_t now_ms, char *out)
{
    if (now_ms / MINUTE_MS != ids->month_checked_ms / MINUTE_MS) {
        ids->month_ms = month_began_ms(now_ms);
        ids->month_checked_ms = now_ms;
    }
    char tail[6];
    rj_put_16(rj_put_32(tail, (uint32_t)(now_ms - ids->month_ms)), (uint16_t)ids->counter++);
    *rj_put_hex(mempcpy(out, ids->prefix, sizeof ids->prefix), tail, sizeof tail) = '\0';
}
