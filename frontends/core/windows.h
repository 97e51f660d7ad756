/* The messages that idempotent topics remember: a window for each topic, and one table over all.
 *
 * It is all in memory, and all of it follows from the log (window_load.h). Ages go by the monotonic
 * clock. When the table is full, a topic with more than an equal share gives up its oldest. */
#ifndef RJ_CORE_WINDOWS_H
#define RJ_CORE_WINDOWS_H

#include "frontends/core/core.h"
#include "storage/catalog.h"

struct rj_window {
    struct rj_topic *topic; /* A reference. The topic points back while the window is in force. */
    int64_t span_ms;        /* 0 once it is closed, and only waits to be emptied. */
    rj_list mementos;       /* Oldest first. */
    int64_t weight;
    rj_list link;
};

enum { RJ_MEMENTO_STORED = -1 };

/* What a message is known by, and what its sender was told. */
struct rj_memento {
    UT_hash_handle hh;
    rj_list link;
    int64_t stored_ms; /* Monotonic. */
    int64_t log_offset, queue_offset;
    int64_t timer_ms;
    int32_t queue_id;
    int32_t item; /* Its place in the batch that is being written, or RJ_MEMENTO_STORED. */
    int32_t line; /* Where it was put to wait, or RJ_NO_WAIT. */
    uint32_t key_size;

    /* These three are compared, as one run of bytes. */
    struct rj_window *window;
    uint64_t body_crc;
    char key[];
};

struct rj_windows {
    const struct rj_core_conf *conf;
    pthread_mutex_t lock; /* For all of it. Taken before any lock of the store. */
    struct rj_memento *table;
    rj_list list;
    _Atomic int64_t count; /* Of windows. */
    int64_t weight;

    int64_t forgotten_count, next_release_ms; /* Since memory was last given back. */
    rj_task release;
    atomic_bool is_releasing;
};

rj_status rj_windows_open(rj_core *core, rj_error *err);
void rj_windows_close(rj_core *core);

/* Follows a change to a topic's attributes. Under the change lock. */
void rj_windows_review(rj_core *core, rj_str name);

/* Frees some of what has expired. Never waits. */
void rj_windows_upkeep(rj_core *core, int64_t now_ms);

/* For `free`. NULL when memory runs out. */
struct rj_memento *rj_memento_new(rj_str key, rj_str body);

/* The calls below need the lock. */

/* A window that is not in force yet, or NULL when memory runs out. */
struct rj_window *rj_window_new(struct rj_windows *windows, struct rj_topic *topic,
                                int64_t span_ms);
void rj_window_close(struct rj_window *window);

/* The one in `like->window` that has the same key and body, however old it is; or NULL. */
struct rj_memento *rj_windows_find(struct rj_windows *windows, const struct rj_memento *like);

/* Takes over a memento that has no like, unless memory runs out. */
bool rj_windows_add(struct rj_windows *windows, struct rj_memento *memento);
void rj_windows_forget(struct rj_windows *windows, struct rj_memento *memento);

/* Brings the table within idempotenceMaxKeys. */
void rj_windows_trim(struct rj_windows *windows);

static inline bool rj_memento_has_expired(const struct rj_memento *memento, int64_t now_ms)
{
    return memento->window->span_ms == 0 || now_ms - memento->stored_ms > memento->window->span_ms;
}

#endif
