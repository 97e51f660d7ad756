/* A lane is the core's share of one event loop, and a client its view of one connection. Only
 * that loop's thread uses them, unless a call says otherwise, and answers come back on it. */
#ifndef RJ_CORE_LANE_H
#define RJ_CORE_LANE_H

#include "frontends/core/core.h"
#include "storage/watch.h"

typedef struct rj_client rj_client;
struct rj_answers;
struct rj_inquiry;
struct rj_receipt;
struct rj_pulled;
struct rj_reset_notice;

/* The frontend's note of which request to answer. The core only keeps it. */
typedef struct rj_ticket {
    uint64_t words[2];
} rj_ticket;

/* What the core asks of a frontend. Only `free_client` is called for a closed client. */
struct rj_lane_handler {
    void (*on_stored)(rj_client *client, rj_ticket ticket, const struct rj_receipt *receipt);
    void (*on_pulled)(rj_client *client, rj_ticket ticket, const struct rj_pulled *pulled);
    /* Where a pull's records should be read to: `*gap_bytes` past the end of this buffer, whose
     * size stays. If the reply's header fills that gap, they need no second copy. */
    rj_buf *(*room_for_records)(rj_client *client, size_t *gap_bytes);
    void (*on_rebalance)(rj_client *client, rj_str group);
    void (*on_reset)(rj_client *client, const struct rj_reset_notice *notice);
    /* Asks a producer what became of the transaction of this encoded record. */
    void (*on_check)(rj_client *client, rj_str record);
    /* Passes on a reply, and returns the number by which the client will acknowledge it. */
    int32_t (*on_reply)(rj_client *client, rj_str producer_group, const struct rj_record *message);
    /* `failure` is NULL if the requester has taken the reply. */
    void (*on_relayed)(rj_client *client, rj_ticket ticket, int32_t queue_id, const char *failure);
    /* Asks a consumer, and returns the number by which it will answer. */
    int32_t (*on_inquiry)(rj_client *client, const struct rj_inquiry *inquiry);
    void (*on_answers)(rj_client *client, rj_ticket ticket, const struct rj_answers *answers);
    /* While this holds, the client is sent little; rj_client_resume ends that. */
    bool (*is_congested)(const rj_client *client);
    void (*free_client)(rj_client *client);
};

enum { RJ_LANE_TICK_MS = 50 };

typedef struct rj_lane {
    rj_core *core;
    rj_mailbox *mailbox;
    const struct rj_lane_handler *handler;
    rj_list clients;
    int64_t next_upkeep_ms;

    /* Sends. */
    struct rj_parcel *filling;
    rj_list unconfirmed; /* Parcels that wait for the disk or the slaves, oldest first. */
    size_t unconfirmed_bytes;
    struct rj_parcel *spare;
    struct rj_watch confirmation;
    bool awaits_confirmation;
    rj_buf properties;
    uint64_t key_prefix, key_counter; /* For messages that come with no unique key. */
    uint32_t queue_turn;

    /* Pulls. */
    rj_list parked;
    size_t pull_count; /* The sum of its clients'. */
    int64_t first_deadline_ms;
    rj_buf records;

    /* Those that wait for its clients, by deadline. */
    rj_list errands;
    bool errands_ended;
} rj_lane;

/* A frontend embeds this in its connection. */
struct rj_client {
    rj_lane *lane;
    struct rj_host host;
    int references;
    bool closed; /* Set under the groups lock too. */
    rj_list link;

    rj_list pulls; /* All that are unanswered. */
    size_t pull_count;
    rj_list stalled_pulls; /* Those that wait for room in the output, or for a reader. */
    int reads_in_flight;
    rj_list stalled_errands, pushed_errands; /* Before and after they are sent. */

    /* Under the groups lock. */
    rj_list memberships;
    size_t membership_bytes;
    rj_task notice;
    bool notice_posted;
    rj_list producers;
    size_t producer_count;
    size_t letter_bytes; /* On their way to it. */
    size_t errand_bytes;
    bool was_congested; /* After the last letter, and still. */
};

void rj_lane_init(rj_lane *lane, rj_core *core, rj_mailbox *mailbox,
                  const struct rj_lane_handler *handler);

/* Call it every RJ_LANE_TICK_MS: timeouts are counted here. */
void rj_lane_tick(rj_lane *lane);

/* Gives up on sends that wait for the disk. True once every client has been freed and no task is
 * on its way, so that the lane may be freed; until then, run the mailbox and ask again. */
bool rj_lane_wind_up(rj_lane *lane);
void rj_lane_free(rj_lane *lane);

void rj_client_init(rj_client *client, rj_lane *lane, struct rj_host host);

/* The client is no longer congested. */
void rj_client_resume(rj_client *client);

/* The connection is gone: ends the client's pulls and memberships, and releases it. */
void rj_client_close(rj_client *client);

static inline void rj_client_retain(rj_client *client)
{
    client->references++;
}

static inline void rj_client_release(rj_client *client)
{
    if (--client->references > 0)
        return;
    rj_list_remove(&client->link);
    client->lane->handler->free_client(client);
}

#endif
