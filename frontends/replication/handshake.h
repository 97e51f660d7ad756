/* How two Ramjets introduce themselves, and prove that they know haSecret without showing it. */
#ifndef RJ_REPLICATION_HANDSHAKE_H
#define RJ_REPLICATION_HANDSHAKE_H

#include <stdio.h>

#include "ha/ha.h"
#include "storage/replica.h"

#define RJ_GREETING_MAGIC RJ_STR("RJREPLIC")

enum {
    RJ_PROTOCOL_VERSION = 1,
    RJ_NONCE_BYTES = 16,
    RJ_GREETING_BYTES = 12 + RJ_NONCE_BYTES,
    RJ_GROUP_NAME_MAX_BYTES = 256,
};

/* Both sides' challenges. */
struct rj_nonces {
    char master[RJ_NONCE_BYTES], slave[RJ_NONCE_BYTES];
};

/* The slave's hello, or the master's welcome. */
struct rj_introduction {
    char group[RJ_GROUP_NAME_MAX_BYTES];
    struct rj_replica member;
    enum rj_role role;
    bool compresses;
    int64_t segment_bytes, start, end;
    struct rj_epochs epochs;
    int64_t digest_from, common_end; /* The master's: the end of what they have in common. */
};

static inline void rj_introduction_of(rj_ha *ha, const char *group, struct rj_introduction *out)
{
    struct rj_log_state log = rj_store_log_state(ha->store);
    snprintf(out->group, sizeof out->group, "%s", group);
    out->member = ha->self;
    out->role = ha->role;
    out->compresses = ha->conf->compresses;
    out->segment_bytes = log.segment_bytes;
    out->start = log.start;
    out->end = log.written;
    out->digest_from = out->common_end = 0;
    rj_ha_copy_epochs(ha, &out->epochs);
}

/* Each draws the nonce of its side. */
void rj_greeting_put(rj_buf *out, struct rj_nonces *nonces);
rj_status rj_greeting_take(rj_str greeting, struct rj_nonces *nonces, rj_error *err);

void rj_introduction_put(rj_buf *out, const struct rj_introduction *own, const char *secret,
                         const struct rj_nonces *nonces);

/* Reads the other side's, and checks that the two belong together. */
rj_status rj_introduction_take(rj_str payload, const struct rj_introduction *own,
                               const char *secret, struct rj_nonces *nonces,
                               struct rj_introduction *out, rj_error *err);

#endif
