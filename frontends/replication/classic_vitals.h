/* What an Apache master is, and how far its log reaches. Its stream tells neither. */
#ifndef RJ_REPLICATION_CLASSIC_VITALS_H
#define RJ_REPLICATION_CLASSIC_VITALS_H

#include "frontends/replication/classic_link.h"
#include "frontends/replication/follow.h"

/* Puts them in `following->upstream`. RJ_EINVAL for a broker that this one must not follow. */
rj_status rj_classic_ask_vitals(struct rj_classic_link *link, struct rj_following *following,
                                rj_error *err);

#endif
