/* What an operator is told of a replica. Any thread. */
#ifndef RJ_HA_STATUS_H
#define RJ_HA_STATUS_H

#include "ha/ha.h"

/* Adds a JSON object, whose log offsets `put_offset` writes; docs/replication.md has its members.
 */
typedef void rj_offset_writer(rj_buf *out, const char *key, int64_t log_offset);
void rj_ha_describe(rj_ha *ha, rj_offset_writer *put_offset, rj_buf *out);

/* Visits the slaves that are connected, under the lock. */
typedef void rj_slave_visitor(void *context, const char *address, int64_t lag_bytes,
                              bool is_in_sync);
void rj_ha_each_slave(rj_ha *ha, rj_slave_visitor *visit, void *context);

/* RJ_EAGAIN, with the reason, unless this slave is copying its master and has all but caught up. */
rj_status rj_ha_check_following(rj_ha *ha, int64_t lag_max_bytes, rj_error *err);

/* Whether this slave's log is known to begin later than its master's. */
bool rj_ha_lacks_history(rj_ha *ha);

/* RJ_EINVAL, with the reason, unless this slave is known to have all that its master had. */
rj_status rj_ha_check_complete(rj_ha *ha, rj_error *err);

#endif
