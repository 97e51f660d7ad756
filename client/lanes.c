#include "client/lanes.h"

#include <stdlib.h>

#include "client/attempts.h"
#include "common/bytes.h"
#include "common/clock.h"

/* It exists while one of its sends is under way. */
struct rj_lane {
    UT_hash_handle hh;
    rj_list waiting;
    int64_t stored_ms; /* When its last send was stored. */
    char key[];
};

void rj_lanes_enter(struct rj_send *send)
{
    if (!rj_send_is_pinned(send)) {
        rj_attempt(send);
        return;
    }
    char bytes[sizeof(int32_t) + RJ_BROKER_TEXT_MAX_BYTES];
    char *end = rj_put_str(rj_put_32(bytes, (uint32_t)send->queue->queue_id),
                           rj_str_of(send->queue->broker_name));
    rj_str key = {bytes, (size_t)(end - bytes)};
    RJ_HASH_FIND(send->place->lanes, key, send->lane);
    if (send->lane) {
        rj_list_append(&send->lane->waiting, &send->task.link);
        return;
    }
    if (send->waiter) { /* Its thread sends nothing meanwhile. */
        rj_attempt(send);
        return;
    }
    struct rj_lane *lane = calloc(1, sizeof *lane + key.size);
    if (lane)
        key.data = memcpy(lane->key, bytes, key.size);
    if (!lane || !RJ_HASH_ADD(send->place->lanes, key, lane)) {
        free(lane);
        rj_send_finish(send, rj_error_nomem(&send->why));
        return;
    }
    rj_list_init(&lane->waiting);
    send->lane = lane;
    rj_attempt(send);
}

static void take_turn(rj_task *task)
{
    rj_attempt(RJ_CONTAINER(task, struct rj_send, task));
}

void rj_lanes_leave(struct rj_send *send)
{
    struct rj_lane *lane = send->lane;
    if (!lane)
        return;
    struct rj_send *next = RJ_LIST_FIRST(struct rj_send, &lane->waiting, task.link);
    if (!next) {
        HASH_DELETE(hh, send->place->lanes, lane);
        free(lane);
        return;
    }
    /* A long lane that moves does not time out; one that is stuck does so as a whole. A send that
     * goes at all gets its full time: on scraps of it, a busy lane would never recover. */
    int64_t now_ms = rj_monotonic_ms();
    if (send->status == RJ_OK)
        lane->stored_ms = now_ms;
    if (now_ms < RJ_MAX(next->deadline_ms, lane->stored_ms + next->timeout_ms))
        next->deadline_ms = now_ms + next->timeout_ms;
    /* It may end at once too, so a call from here could recurse through the whole lane. */
    rj_list_remove(&next->task.link);
    next->task.run = take_turn;
    rj_mailbox_post(&send->sender->client->loop->mailbox, &next->task);
}
