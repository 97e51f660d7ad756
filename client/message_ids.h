/* Message ids in the Java client's layout, from which Apache's tools read a message's rough time:
 * ten bytes for the producer, the milliseconds since the month began, and a counter. */
#ifndef RJ_CLIENT_MESSAGE_IDS_H
#define RJ_CLIENT_MESSAGE_IDS_H

#include <stdatomic.h>
#include <stdint.h>

#include "common/error.h"

enum { RJ_MESSAGE_ID_BYTES = 32 };

struct rj_message_ids {
    char prefix[20];
    _Atomic uint32_t counter;
    _Atomic int64_t month_ms, month_checked_ms;
};

rj_status rj_message_ids_init(struct rj_message_ids *ids, rj_error *err);

/* Any thread. Writes the id and a NUL. */
void rj_message_ids_next(struct rj_message_ids *ids, int64_t now_ms, char *out);

#endif
