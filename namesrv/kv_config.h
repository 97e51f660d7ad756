/* The name server's KV config: text values by namespace and key, kept in Apache's kvConfig.json.
 * Readers see a change only once it is on disk, and never wait for the disk themselves. */
#ifndef RJ_NAMESRV_KV_CONFIG_H
#define RJ_NAMESRV_KV_CONFIG_H

#include "common/fs.h"

typedef struct rj_kv_config rj_kv_config;

/* A missing file is an empty table; one that cannot be read is an error. `fs` is kept. */
rj_status rj_kv_config_open(rj_fs *fs, const char *path, rj_kv_config **out, rj_error *err);
void rj_kv_config_close(rj_kv_config *config); /* Takes NULL. */

/* Any thread. Each adds to `out`, or returns false if there is no such entry or namespace. */
bool rj_kv_config_get(rj_kv_config *config, rj_str space, rj_str key, rj_buf *out);
bool rj_kv_config_put_table(rj_kv_config *config, rj_str space, rj_buf *out); /* {"table":{}} */

/* Whether an entry is within the limits. */
rj_status rj_kv_config_check(rj_str space, rj_str key, rj_str value, rj_error *err);

/* Sets a checked entry, or deletes it if `value` is absent. One thread at a time; it blocks. */
rj_status rj_kv_config_set(rj_kv_config *config, rj_str space, rj_str key, rj_str value,
                           rj_error *err);

#endif
