/* What the main() of each daemon does with its process. */
#ifndef RJ_COMMON_DAEMON_H
#define RJ_COMMON_DAEMON_H

#include <stdbool.h>
#include <stdint.h>

/* Blocks SIGTERM and SIGINT, turns SIGPIPE and SIGXFSZ into failed calls, raises the soft limit
 * on descriptors to the hard one, and has large blocks go back to the kernel when they are freed.
 * Call it before any thread starts. */
void rj_daemon_prepare(void);

/* True if SIGTERM or SIGINT came, which this uses up. A negative timeout waits for ever. */
bool rj_daemon_wait_for_stop(int64_t timeout_ms);

#endif
