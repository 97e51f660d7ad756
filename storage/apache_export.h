/* The files that only Apache's broker reads: config/ and the checkpoint. A clean stop writes them,
 * so that Apache can open the store. */
#ifndef RJ_STORAGE_APACHE_EXPORT_H
#define RJ_STORAGE_APACHE_EXPORT_H

#include <ramjet/store.h>

#include "common/buf.h"

/* Every tail has been filed, and no other thread uses the store. */
rj_status rj_apache_export(rj_store *store, rj_error *err);

/* The members that Apache's tables share with their files, added to an open JSON object. */
void rj_put_data_version(rj_buf *out);
rj_status rj_put_group_table(rj_store *store, rj_buf *out, rj_error *err);

#endif
