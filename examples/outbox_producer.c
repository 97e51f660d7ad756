/* The outbox pattern. An order and the message about it are written in one database transaction.
 * A relay then sends what the outbox holds, and deletes each message once it is stored. Whatever
 * fails, a later run sends the rest. A message may thus be sent twice, but under one id, by which
 * a consumer, or a topic with idempotence.seconds, drops the second.
 *
 *     cc outbox_producer.c $(pkg-config --cflags --libs ramjet-client) -llmdb -o outbox_producer
 *     NAMESRV_ADDR=127.0.0.1:9876 ./outbox_producer one two
 */
#include <lmdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ramjet/client.h>

struct database {
    MDB_env *env;
    MDB_dbi orders, outbox;
};

static void must(int outcome)
{
    if (outcome != MDB_SUCCESS) {
        fprintf(stderr, "outbox_producer: orders.db: %s\n", mdb_strerror(outcome));
        exit(EXIT_FAILURE);
    }
}

static void open_database(struct database *db)
{
    MDB_txn *txn;
    must(mdb_env_create(&db->env));
    must(mdb_env_set_maxdbs(db->env, 2));
    must(mdb_env_open(db->env, "orders.db", MDB_NOSUBDIR, 0600));
    must(mdb_txn_begin(db->env, NULL, 0, &txn));
    must(mdb_dbi_open(txn, "orders", MDB_CREATE, &db->orders));
    must(mdb_dbi_open(txn, "outbox", MDB_CREATE, &db->outbox));
    must(mdb_txn_commit(txn));
}

static void place_order(struct database *db, const char *item)
{
    MDB_txn *txn;
    MDB_stat orders;
    must(mdb_txn_begin(db->env, NULL, 0, &txn));
    must(mdb_stat(txn, db->orders, &orders));
    char id[32];
    int length = snprintf(id, sizeof id, "order-%012zu", orders.ms_entries + 1);
    MDB_val key = {(size_t)length + 1, id}, value = {strlen(item), (void *)item};
    must(mdb_put(txn, db->orders, &key, &value, 0));
    must(mdb_put(txn, db->outbox, &key, &value, 0));
    must(mdb_txn_commit(txn));
}

/* Sends the oldest message, if there is one. */
static rj_status relay_one(struct database *db, rj_producer *producer, rj_outgoing *message,
                           int *found, rj_error *err)
{
    MDB_txn *txn;
    MDB_cursor *cursor;
    MDB_val key, value;
    must(mdb_txn_begin(db->env, NULL, 0, &txn));
    must(mdb_cursor_open(txn, db->outbox, &cursor));
    int outcome = mdb_cursor_get(cursor, &key, &value, MDB_FIRST);
    rj_status status = RJ_OK;
    *found = outcome != MDB_NOTFOUND;
    if (*found) {
        must(outcome);
        rj_outgoing_begin(message, "greetings", value.mv_data, value.mv_size);
        rj_outgoing_set_id(message, key.mv_data);
        rj_outgoing_set_order_key(message, key.mv_data); /* A resend meets the same broker. */
        status = rj_producer_send(producer, message, err);
        if (status == RJ_OK)
            must(mdb_cursor_del(cursor, 0));
    }
    must(mdb_txn_commit(txn));
    return status;
}

int main(int argc, char **argv)
{
    struct database db;
    open_database(&db);
    for (int i = 1; i < argc; i++) {
        if (*argv[i])
            place_order(&db, argv[i]);
    }

    rj_error err;
    rj_producer *producer = NULL;
    rj_outgoing *message = NULL;
    rj_status status = rj_producer_new(NULL, &producer, &err);
    if (status == RJ_OK)
        status = rj_outgoing_new(&message, &err);
    for (int found = 1; found && status == RJ_OK;)
        status = relay_one(&db, producer, message, &found, &err);

    rj_outgoing_free(message);
    rj_producer_close(producer);
    mdb_env_close(db.env);
    if (status != RJ_OK)
        fprintf(stderr, "outbox_producer: %s\n", err.text);
    return status != RJ_OK;
}
