/* A broadcasting consumer's offsets, in the file and the form that the Java client uses. A thread
 * saves them at an interval. All of this is for any thread, and needs no consumer's mutex. */
#ifndef RJ_CONSUMER_LOCAL_OFFSETS_H
#define RJ_CONSUMER_LOCAL_OFFSETS_H

#include "client/conf.h"

enum { RJ_LOCAL_OFFSETS_MAX_BYTES = 64 << 20 };

struct rj_local_offsets;

/* `conf` is kept. Errors: RJ_EBUSY if another consumer has the file; RJ_ECORRUPT names it. */
rj_status rj_local_offsets_open(const rj_client_conf *conf, const char *client_id,
                                struct rj_local_offsets **out, rj_error *err);
/* Saves, and frees even on failure. Takes NULL. */
rj_status rj_local_offsets_close(struct rj_local_offsets *offsets, rj_error *err);

/* These two never wait for the disk. */
bool rj_local_offsets_get(struct rj_local_offsets *offsets, const rj_message_queue *queue,
                          int64_t *offset);
rj_status rj_local_offsets_set(struct rj_local_offsets *offsets, const rj_message_queue *queue,
                               int64_t offset, rj_error *err);

/* On RJ_OK, all that was set before is on disk. */
rj_status rj_local_offsets_save(struct rj_local_offsets *offsets, rj_error *err);

#endif
