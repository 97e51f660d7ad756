/* What the files that implement conn.h share. */
#ifndef RJ_REMOTING_CONN_INTERNAL_H
#define RJ_REMOTING_CONN_INTERNAL_H

#include "remoting/conn.h"

/* Unless the call that failed is just to be tried again. */
void rj_conn_close_on_errno(rj_conn *conn, int errnum);
void rj_conn_close_on_fault(rj_conn *conn, rj_status status, const char *reason);
/* Tells the peer why, in case it listens, and closes. */
void rj_conn_reject(rj_conn *conn, struct rj_head head, const rj_error *why);

/* For a connection that is `connecting`, when its socket is ready. */
void rj_opening_go_on(rj_conn *conn);
/* Each second, for the same. */
void rj_opening_count_second(rj_conn *conn);
/* It has opened or is being torn down. */
void rj_opening_end(rj_conn *conn);

#endif
