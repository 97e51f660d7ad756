#include "frontends/core/idempotence.h"

#include <stdlib.h>

#include "common/clock.h"
#include "frontends/core/attributes.h"
#include "frontends/core/waiting.h"
#include "frontends/core/windows.h"
#include "storage/append.h"
#include "storage/flush.h"

rj_refusal rj_idempotence_applies(rj_core *core, struct rj_topic *topic, bool *applies,
                                  rj_error *err)
{
    bool is_wanted = rj_attributes_of(core->store, topic).idempotence_ms > 0;
    *applies = topic->window != NULL;
    if (is_wanted && !*applies)
        return rj_refuse(err, RJ_REFUSED_NO_TOPIC, "topic %s is being changed; try again",
                         topic->name.data);
    return RJ_ACCEPTED;
}

rj_refusal rj_suspects_add(rj_buf *suspects, struct rj_suspect suspect, rj_str key, rj_str body,
                           rj_error *err)
{
    suspect.memento = rj_memento_new(key, body);
    struct rj_suspect *slot = suspect.memento ? RJ_BUF_PUSH(suspects, struct rj_suspect) : NULL;
    if (!slot) {
        free(suspect.memento);
        suspects->failed = false;
        return rj_refuse_nomem(err);
    }
    *slot = suspect;
    return RJ_ACCEPTED;
}

void rj_suspects_keep(rj_buf *suspects, size_t count)
{
    struct rj_suspect *all = RJ_BUF_ITEMS(suspects, struct rj_suspect);
    size_t left = RJ_BUF_COUNT(suspects, struct rj_suspect);
    while (left > 0 && all[left - 1].item >= count)
        free(all[--left].memento);
    suspects->size = left * sizeof *all;
}

/* A transaction that was rolled back must not swallow the message's next try. Why a half message
 * has stopped waiting is not known here, so any reason counts. */
static bool may_have_been_withdrawn(rj_store *store, const struct rj_memento *first)
{
    return first->line == RJ_LINE_HALVES && first->item == RJ_MEMENTO_STORED &&
           !rj_pending_is_untouched(store, rj_pending_id_of(first->line, first->queue_offset));
}

void rj_idempotence_withdraw(rj_core *core, struct rj_topic *topic, struct rj_memento *message,
                             int64_t log_offset)
{
    pthread_mutex_lock(&core->windows->lock);
    message->window = topic->window;
    struct rj_memento *first = message->window ? rj_windows_find(core->windows, message) : NULL;
    if (first && first->log_offset == log_offset)
        rj_windows_forget(core->windows, first);
    pthread_mutex_unlock(&core->windows->lock);
}

/* Before the write: omits a resend, and enters a new message so that the rest of the batch sees
 * it. An item that is omitted with nothing kept has met a lack of memory. */
static void screen(rj_core *core, struct rj_suspect *suspect, struct rj_batch_item *item,
                   int64_t now_ms)
{
    struct rj_memento *memento = suspect->memento;
    memento->window = suspect->topic->window;
    if (!memento->window)
        return;
    struct rj_memento *first = rj_windows_find(core->windows, memento);
    /* A batch that holds one message twice is no resend. */
    if (first && first->item >= (int32_t)suspect->send_item)
        return;
    if (first && !rj_memento_has_expired(first, now_ms) &&
        !may_have_been_withdrawn(core->store, first)) {
        item->omitted = true;
        if (first->item != RJ_MEMENTO_STORED) {
            suspect->kept = first;
            return;
        }
        /* Copied now: a later suspect may find that it has been withdrawn since. */
        suspect->kept = memento;
        *memento = *first;
        return;
    }
    if (first)
        rj_windows_forget(core->windows, first);
    memento->stored_ms = now_ms;
    memento->queue_id = suspect->queue_id;
    memento->timer_ms = suspect->timer_ms;
    memento->item = (int32_t)suspect->item;
    memento->line = item->digest.waits ? rj_line_of(item->digest.waiting_id) : RJ_NO_WAIT;
    item->omitted = !rj_windows_add(core->windows, memento);
    if (!item->omitted) {
        suspect->kept = memento;
        suspect->memento = NULL;
    }
}

/* After the write: notes where a new message is, and tells a resend. A full disk does not change
 * the answer to a resend, but a store that has failed acknowledges nothing. */
static void conclude(struct rj_suspect *suspect, struct rj_batch_item *items, rj_status health)
{
    struct rj_batch_item *item = &items[suspect->item];
    struct rj_memento *kept = suspect->kept;
    if (!item->omitted) {
        kept->log_offset = item->digest.entry.log_offset;
        kept->queue_offset = item->queue_offset;
        return;
    }
    item->status = kept->item == RJ_MEMENTO_STORED ? health : items[kept->item].status;
    item->digest.entry.log_offset = kept->log_offset;
    item->queue_offset = kept->queue_offset;
    suspect->queue_id = kept->queue_id;
    suspect->timer_ms = kept->timer_ms;
}

rj_status rj_idempotence_write(rj_core *core, rj_batch *batch, rj_buf *suspects, rj_error *err)
{
    struct rj_suspect *all = RJ_BUF_ITEMS(suspects, struct rj_suspect);
    size_t count = RJ_BUF_COUNT(suspects, struct rj_suspect);
    struct rj_batch_item *items = rj_batch_items(batch);
    pthread_mutex_lock(&core->windows->lock);
    int64_t now_ms = rj_monotonic_ms();
    for (size_t i = 0; i < count; i++)
        screen(core, &all[i], &items[all[i].item], now_ms);

    rj_status rc = rj_store_write(core->store, batch, err);
    rj_status health = rj_store_health(core->store, err);
    for (size_t i = 0; i < count; i++) {
        if (all[i].kept)
            conclude(&all[i], items, health);
        else if (items[all[i].item].omitted)
            rc = items[all[i].item].status = rj_error_nomem(err);
    }
    for (size_t i = 0; i < count; i++) {
        if (all[i].memento)
            continue;
        if (items[all[i].item].status == RJ_OK)
            all[i].kept->item = RJ_MEMENTO_STORED;
        else
            rj_windows_forget(core->windows, all[i].kept);
    }
    rj_windows_trim(core->windows);
    pthread_mutex_unlock(&core->windows->lock);
    return rc;
}
