/* Waiting without a thread: a watch posts its task to a mailbox when a queue gains a readable
 * message, or when the log is confirmed up to an offset. It may also fire because the topic was
 * deleted or the store has failed, so its owner looks again. */
#ifndef RJ_STORAGE_WATCH_H
#define RJ_STORAGE_WATCH_H

#include "common/task.h"
#include "storage/catalog.h"

struct rj_watch {
    rj_task task;
    rj_mailbox *mailbox;
    rj_list link;
    int64_t ripe_at; /* The value of `confirmed` that it waits for. */
};

void rj_watch_init(struct rj_watch *watch, rj_mailbox *mailbox, void (*run)(rj_task *));

/* Each fires once, at once if there is nothing to wait for. Watching a queue can fail only for
 * lack of memory. */
bool rj_store_watch_queue(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                          int64_t queue_offset, struct rj_watch *watch);
void rj_store_watch_log(rj_store *store, int64_t log_offset, struct rj_watch *watch);

/* False if it has fired already: its task will still run. */
bool rj_store_unwatch(rj_store *store, struct rj_watch *watch);

/* For the engine, under the state lock. */
void rj_watches_fire(rj_list *watches);
/* Has the watches wait until the log is confirmed up to `log_offset`. */
void rj_watches_ripen_at(rj_store *store, rj_list *watches, int64_t log_offset);
void rj_watches_fire_ripe(rj_store *store);

#endif
