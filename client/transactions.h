/* Transactions: the half message, its verdict, and the answers to brokers that have heard none. */
#ifndef RJ_CLIENT_TRANSACTIONS_H
#define RJ_CLIENT_TRANSACTIONS_H

#include "client/producer.h"

rj_status rj_transactions_start(rj_producer *producer, rj_error *err);
/* Waits for the check callbacks that are running. */
void rj_transactions_stop(rj_producer *producer);

/* On the I/O thread. A check that cannot be answered is dropped, and the broker repeats it. */
void rj_transactions_check(rj_producer *producer, rj_conn *conn, const struct rj_command *request);

#endif
