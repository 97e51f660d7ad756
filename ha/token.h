/* A member's token vouches that its store has lost nothing since the in-sync set named it. It gets
 * a new one whenever it may have, and with that is a stranger to the set until it has caught up.
 *
 * The token stands both in the store's state and in the file ramjet/member, so it does not survive
 * a wipe or a repair. The file has the brokerId too, so that a store which is copied to seed
 * another replica gets its own. While the log is acknowledged unsynced, it also has the kernel's
 * boot id: another one at the next start means that the page cache is gone. */
#ifndef RJ_HA_TOKEN_H
#define RJ_HA_TOKEN_H

#include "ha/ha.h"

/* Random and positive. */
int64_t rj_token_new(void);

/* At the start: keeps `*token`, or replaces it. The caller then saves it in the state. */
rj_status rj_token_check_in(const struct rj_ha_setup *setup, int64_t *token, rj_error *err);

/* At the stop. It holds if the log can be synced. */
void rj_token_check_out(const struct rj_ha_setup *setup, int64_t token);

/* At once, for a store that has failed: what it acknowledged unsynced may be gone. */
void rj_token_revoke(const struct rj_ha_setup *setup);

#endif
