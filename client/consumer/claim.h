/* A queue of this consumer's share. Its life: lock it, if orderly; find where to start; pull; and
 * on leaving, commit and unlock.
 *
 * Whatever happens only changes its fields. rj_claim_advance then sends the requests that are due,
 * and sets the timer for those that will be. */
#ifndef RJ_CONSUMER_CLAIM_H
#define RJ_CONSUMER_CLAIM_H

#include "client/consumer/backlog.h"
#include "client/consumer/subscription.h"
#include "common/hash.h"

enum {
    RJ_NO_OFFSET = -1,
    RJ_LEAVE_GRACE_MS = 100, /* How long a concurrent listener may delay the last commit. */
};

struct rj_claim {
    rj_consumer *consumer;
    struct rj_subscription *subscription; /* NULL once it has gone, while listeners still run. */
    UT_hash_handle hh;
    rj_list ready_link, nudged_link, starved_link;
    ev_timer timer;
    int64_t now_ms, wake_ms; /* Of the advance under way. */
    bool in_share;
    bool settled; /* It knows where it stands, or has tried to learn that. */
    bool leaving, committed_last;
    int64_t leave_by_ms;

    struct rj_backlog backlog;
    size_t running;        /* Listener calls. */
    size_t returning;      /* Messages on their way back to the broker. */
    int64_t rest_until_ms; /* For the resting slots; 0 if there are none. */
    uint64_t poll_number;  /* Of the last poll that took from here... */
    int64_t polled_offset; /* ...and the first message that it took. */

    /* Finding the start, and pulling. */
    int64_t next_offset; /* RJ_NO_OFFSET until the start is known. */
    struct rj_errand *fetch;
    int64_t pause_until_ms;
    bool throttled;
    int64_t suggested_node;
    size_t detours; /* How many nodes past that one to go. */
    int64_t detour_until_ms;

    /* Committing. */
    int64_t commit_offset; /* The last that was asked for. */
    int64_t stored_offset; /* The last that the master is known to have. */
    bool commit_pending;
    struct rj_errand *commit;
    size_t commit_detours;
    int64_t committed_ms;

    /* Locking. */
    struct rj_errand *locking; /* Shared with other claims; or the unlock. */
    bool wants_lock, may_have_lock;
    int64_t lock_due_ms, locked_until_ms;

    /* These two are its key. */
    int32_t queue_id;
    char broker_name[];
};

/* On the I/O thread. NULL if memory runs out. */
struct rj_claim *rj_claim_new(struct rj_subscription *subscription, rj_str broker_name,
                              int32_t queue_id, int64_t pause_ms);
struct rj_claim *rj_claim_find(struct rj_subscription *subscription, rj_str broker_name,
                               int32_t queue_id);
/* The same, but only one that is being read. Errors: RJ_ENOTFOUND. */
rj_status rj_claim_find_held(rj_consumer *consumer, rj_str topic, rj_str broker_name,
                             int32_t queue_id, struct rj_claim **out, rj_error *err);

/* On the I/O thread. May free the claim. */
void rj_claim_advance(struct rj_claim *claim);
/* Within an advance: whether a time has come. If not, there will be another advance then. */
bool rj_claim_reached(struct rj_claim *claim, int64_t when_ms);

/* The rest are for any thread. */

void rj_claim_nudge(struct rj_claim *claim); /* Has it advanced soon. */
void rj_claim_leave(struct rj_claim *claim);
/* It is in the share, and locked if it must be. */
bool rj_claim_is_held(const struct rj_claim *claim, int64_t now_ms);
/* Drops the backlog and goes on from `offset`; with RJ_NO_OFFSET, from the stored one. */
void rj_claim_move(struct rj_claim *claim, int64_t offset);
/* Of the first message that is not consumed. */
int64_t rj_claim_position(const struct rj_claim *claim);

/* Puts it last among the ready, or takes it out, as its messages allow. */
void rj_claim_offer(struct rj_claim *claim, int64_t now_ms);
void rj_claim_finish_slot(struct rj_claim *claim, uint64_t number);
/* Ends a listener's call. May free the claim. */
void rj_claim_stop_running(struct rj_claim *claim, int64_t now_ms);

/* Of its broker; 0 if that has left the route. */
size_t rj_claim_node_count(const struct rj_claim *claim);
bool rj_claim_has_master(const struct rj_claim *claim); /* In the route, alive or not. */
/* An errand to the node `detours` past the one with `node_id`, or past the lowest. After NULL,
 * `fault` says why. */
struct rj_errand *rj_claim_errand(struct rj_claim *claim, int code, int64_t node_id, size_t detours,
                                  rj_errand_fn *handle, struct rj_fault *fault);
/* Adds the fields that name the group and the queue. */
void rj_claim_name_in(const struct rj_claim *claim, struct rj_request *request);
rj_message_queue rj_claim_queue(const struct rj_claim *claim);
/* Prefixes the fault with `action` and the queue. */
void rj_claim_blame(const struct rj_claim *claim, const char *action, struct rj_fault *fault);

/* pulling.c */

void rj_pulling_advance(struct rj_claim *claim);
bool rj_pulling_has_room(const struct rj_claim *claim);
/* The next fetch goes to another node, or waits. `unreachable` if the node gave no answer. */
void rj_pulling_fail(struct rj_claim *claim, bool unreachable, struct rj_fault *fault);

/* offsets.c */

/* The offset in a successful reply to a question for one. Needs no mutex. */
rj_status rj_offsets_read_answer(const struct rj_request *request, const struct rj_command *reply,
                                 int64_t *offset, rj_error *err);
void rj_offsets_find_start(struct rj_claim *claim);
void rj_offsets_commit(struct rj_claim *claim, int64_t offset);
/* Commits what may be committed unasked, if that is not stored yet. */
void rj_offsets_catch_up(struct rj_claim *claim);
void rj_offsets_advance(struct rj_claim *claim);

/* locks.c */

void rj_locks_advance(struct rj_claim *claim);
/* Sends the requests that the advances of this turn have asked for, one to a topic and broker. */
void rj_locks_flush(rj_consumer *consumer);
void rj_locks_release(struct rj_claim *claim);

/* retries.c */

enum { RJ_DELAY_GROWING = 0, RJ_DELAY_FOREVER = -1 }; /* Beside the brokers' levels. */

/* A listener has failed the message in a running slot, and put it back there. Any thread. */
void rj_retries_fail(struct rj_claim *claim, uint64_t number, int32_t delay_level);
void rj_retries_advance(struct rj_claim *claim);
/* Fails the messages that listeners took before a time. */
void rj_retries_expire(struct rj_claim *claim, int64_t before_ms);

#endif
