/* Writing the ops by which Apache's broker knows that half messages are settled. */
#ifndef RJ_STORAGE_APACHE_OPS_H
#define RJ_STORAGE_APACHE_OPS_H

#include "storage/apache_pending.h"

enum { RJ_OP_BYTES = 160 }; /* About. */

/* `places` has the halves' queue offsets as i64. RJ_ENOMEM if it has failed. */
rj_status rj_apache_write_ops(rj_store *store, const rj_buf *places, rj_error *err);

#endif
