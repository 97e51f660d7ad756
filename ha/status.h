/* What an operator is told of a replica. Any thread. */
#ifndef RJ_HA_STATUS_H
#define RJ_HA_STATUS_H

#include "ha/ha.h"

/* Adds a JSON object, whose log offsets `put_offset` writes; docs/replication.md has its members.
 */
typedef void rj_offset_writer(rj_buf *out, const char *key, int64_t log_offset);
void rj_ha_describe(rj_ha *ha, rj_offset_writer *put_offset, rj_buf *out);

/* Whether this slave's log is known to begin later than its master's. */
bool rj_ha_lacks_history(rj_ha *ha);

/* RJ_EINVAL, with the reason, unless this slave is known to have all that its master had. */
rj_status rj_ha_check_complete(rj_ha *ha, rj_error *err);

#endif
