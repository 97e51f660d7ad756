/* An errand is a request to one client on behalf of another. It travels to the first one's lane,
 * waits there for room in the output and then for the answer, and travels home. No thread waits
 * for it, and it always comes home, at the latest when its time is up. */
#ifndef RJ_CORE_ERRANDS_H
#define RJ_CORE_ERRANDS_H

#include "frontends/core/letters.h"

enum {
    /* While this much waits for one client, or for all, further errands are refused. */
    RJ_ERRANDS_PER_CLIENT_MAX_BYTES = 32 << 20,
    RJ_ERRANDS_MAX_BYTES = 128 << 20,
    RJ_ERRAND_MIN_BYTES = 4096, /* What a smaller errand counts as. */
};

enum rj_errand_end {
    RJ_ERRAND_ANSWERED,
    RJ_ERRAND_DECLINED, /* The client has answered with an error. */
    RJ_ERRAND_TIMED_OUT,
    RJ_ERRAND_CLIENT_GONE,
    RJ_ERRAND_STOPPED, /* The broker is stopping. */
};

struct rj_errand;

struct rj_errand_kind {
    /* These two run on the client's loop. The first sends the request, and returns the number by
     * which it will be answered. The second is optional, and takes what it said. */
    int32_t (*push)(struct rj_errand *errand, rj_client *client);
    void (*hear)(struct rj_errand *errand, rj_str answer, rj_str remark);
    void (*come_home)(struct rj_errand *errand); /* On the home loop. May free it. */
};

/* Embed it in what it carries, and set the first three. */
struct rj_errand {
    const struct rj_errand_kind *kind;
    rj_lane *home;
    int timeout_ms;
    enum rj_errand_end end;

    struct rj_letter letter; /* Its task also carries the errand home. */
    rj_list lane_link, client_link;
    int64_t deadline_ms;
    int32_t number;
};

/* Under the groups lock, to a client that is not closed. `bytes` is the memory that it holds. */
rj_refusal rj_errand_post(struct rj_errand *errand, size_t bytes, rj_client *to, rj_error *err);

/* The client's answer to the push that returned `number`. Other numbers are ignored. */
void rj_errand_answer(rj_client *client, int32_t number, bool succeeded, rj_str answer,
                      rj_str remark);

/* Ends the lane's errands, and any that come later. Call it for every lane before winding up the
 * first, whose clients may be waiting for the last. */
void rj_errands_end(rj_lane *lane);

/* For the lane. */
void rj_errands_resume(rj_client *client);
void rj_errands_expire(rj_lane *lane, int64_t now_ms);
void rj_errands_cancel(rj_client *client);

#endif
