#include "storage/agenda.h"

#include <stdlib.h>

#include "storage/fetch.h"

enum { LISTS_PER_SLICE = 16, SAMPLES = 31 };

static const struct rj_due before_all = {INT64_MIN, 0}, after_all = {INT64_MAX, RJ_PENDING_END};

static bool is_before(struct rj_due a, struct rj_due b)
{
    return a.due_ms < b.due_ms || (a.due_ms == b.due_ms && a.id < b.id);
}

static int compare(const void *a, const void *b)
{
    const struct rj_due *left = a, *right = b;
    return is_before(*right, *left) - is_before(*left, *right);
}

static struct rj_due *items_of(const struct rj_due_span *span)
{
    return RJ_BUF_ITEMS(&span->items, struct rj_due);
}

static size_t count_of(const struct rj_due_span *span)
{
    return RJ_BUF_COUNT(&span->items, struct rj_due);
}

static void push(struct rj_due_span *heap, struct rj_due due)
{
    size_t at = count_of(heap);
    if (!RJ_BUF_PUSH(&heap->items, struct rj_due))
        return;
    struct rj_due *items = items_of(heap);
    for (; at > 0 && is_before(due, items[(at - 1) / 2]); at = (at - 1) / 2)
        items[at] = items[(at - 1) / 2];
    items[at] = due;
}

static int64_t first_ms_of(const struct rj_due_span *heap)
{
    return count_of(heap) > 0 ? items_of(heap)[0].due_ms : INT64_MAX;
}

struct rj_due rj_agenda_take(struct rj_agenda *agenda)
{
    bool is_near = first_ms_of(&agenda->near) <= first_ms_of(&agenda->put_off);
    struct rj_due_span *heap = is_near ? &agenda->near : &agenda->put_off;
    struct rj_due *items = items_of(heap), first = items[0];
    heap->items.size -= sizeof first;
    size_t count = count_of(heap), at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(items[child + 1], items[child]);
        if (!is_before(items[child], items[count]))
            break;
        items[at] = items[child];
    }
    items[at] = items[count];
    return first;
}

void rj_agenda_put_back(struct rj_agenda *agenda, struct rj_due due)
{
    push(&agenda->near, due);
}

void rj_agenda_put_off(struct rj_agenda *agenda, struct rj_due due)
{
    push(&agenda->put_off, due);
}

int64_t rj_agenda_first_ms(const struct rj_agenda *agenda)
{
    return RJ_MIN(first_ms_of(&agenda->near), first_ms_of(&agenda->put_off));
}

/* Keeps about the earlier half, as a heap. Sorting them all would make timers late. */
static void halve(struct rj_due_span *span)
{
    struct rj_due samples[SAMPLES], *items = items_of(span);
    size_t count = count_of(span);
    for (size_t i = 0; i < SAMPLES; i++)
        samples[i] = items[i * count / SAMPLES];
    qsort(samples, SAMPLES, sizeof *samples, compare);
    span->limit = samples[SAMPLES / 2];
    span->items.size = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_before(span->limit, items[i]))
            push(span, items[i]);
    }
}

static void end_pass(struct rj_agenda *agenda)
{
    rj_buf_free(&agenda->gathered.items);
    agenda->gathered.limit = before_all;
    agenda->pass_at = RJ_PENDING_END;
}

static void offer(struct rj_agenda *agenda, const struct rj_waiter *waiter, bool is_new)
{
    struct rj_due due = {waiter->entry.tag_code, waiter->id};
    if (is_before(agenda->near.limit, due)) {
        if (is_before(agenda->gathered.limit, due))
            return;
        rj_buf_add(&agenda->gathered.items, &due, sizeof due);
        if (count_of(&agenda->gathered) >= agenda->held_max)
            halve(&agenda->gathered);
    } else if (is_new) {
        push(&agenda->near, due);
        if (count_of(&agenda->near) >= 2 * agenda->held_max) {
            halve(&agenda->near);
            end_pass(agenda); /* It has passed over those that were just let go. */
        }
    }
}

static void start_afresh(struct rj_agenda *agenda)
{
    rj_agenda_free(agenda);
    agenda->near.limit = before_all;
}

void rj_agenda_init(struct rj_agenda *agenda, rj_store *store, int first_line, int end_line,
                    size_t held_max)
{
    RJ_ASSERT(held_max > SAMPLES);
    *agenda = (struct rj_agenda){
        .store = store, .first_line = first_line, .end_line = end_line, .held_max = held_max};
    start_afresh(agenda);
    for (int line = first_line; line < end_line; line++) {
        struct rj_topic *topic = rj_store_topic(store, rj_topic_of_line(line));
        agenda->seen[line] = topic ? rj_store_range(store, topic, rj_queue_of_line(line)).max : 0;
        rj_topic_release(topic);
    }
}

void rj_agenda_free(struct rj_agenda *agenda)
{
    rj_buf_free(&agenda->near.items);
    rj_buf_free(&agenda->put_off.items);
    end_pass(agenda);
}

static rj_status take_in_new(struct rj_agenda *agenda, enum rj_agenda_state *state, rj_error *err)
{
    for (int line = agenda->first_line, lists = 0; line < agenda->end_line;) {
        rj_pending_id from =
            rj_pending_next(agenda->store, rj_pending_id_of(line, agenda->seen[line]));
        if (rj_line_of(from) != line) {
            line = rj_line_of(from);
            continue;
        }
        struct rj_waiter waiters[RJ_WAITERS_PER_LIST];
        size_t count;
        RJ_TRY(rj_pending_list(agenda->store, &from, waiters, &count, err));
        for (size_t i = 0; i < count; i++)
            offer(agenda, &waiters[i], true);
        agenda->seen[line] = rj_place_of(from);
        /* Past its share, each line still gets one turn. */
        if (count == 0 || ++lists >= LISTS_PER_SLICE) {
            *state = RJ_MAX(*state, count == 0 ? RJ_AGENDA_UNCONFIRMED : RJ_AGENDA_BEHIND);
            line++;
        }
    }
    return RJ_OK;
}

static rj_status go_on_with_pass(struct rj_agenda *agenda, rj_error *err)
{
    for (int lists = 0; lists < LISTS_PER_SLICE; lists++) {
        agenda->pass_at = rj_pending_next(agenda->store, agenda->pass_at);
        int line = rj_line_of(agenda->pass_at);
        if (line >= agenda->end_line)
            break;
        struct rj_waiter waiters[RJ_WAITERS_PER_LIST];
        size_t count;
        RJ_TRY(rj_pending_list(agenda->store, &agenda->pass_at, waiters, &count, err));
        for (size_t i = 0; i < count && rj_place_of(waiters[i].id) < agenda->seen[line]; i++)
            offer(agenda, &waiters[i], false);
        if (count == 0 || rj_place_of(agenda->pass_at) >= agenda->seen[line])
            agenda->pass_at = rj_pending_id_of(line + 1, 0);
    }
    if (rj_line_of(agenda->pass_at) < agenda->end_line || agenda->gathered.items.failed)
        return RJ_OK;
    for (size_t i = 0; i < count_of(&agenda->gathered); i++)
        push(&agenda->near, items_of(&agenda->gathered)[i]);
    agenda->near.limit = agenda->gathered.limit;
    end_pass(agenda);
    return RJ_OK;
}

static bool needs_pass(const struct rj_agenda *agenda)
{
    return is_before(agenda->near.limit, after_all) &&
           count_of(&agenda->near) <= agenda->held_max / 4;
}

rj_status rj_agenda_advance(struct rj_agenda *agenda, enum rj_agenda_state *state, rj_error *err)
{
    *state = RJ_AGENDA_CURRENT;
    rj_status rc = take_in_new(agenda, state, err);
    if (agenda->pass_at == RJ_PENDING_END && needs_pass(agenda)) {
        agenda->pass_at = rj_pending_id_of(agenda->first_line, 0);
        agenda->gathered.limit = after_all;
    }
    if (rc == RJ_OK && agenda->pass_at != RJ_PENDING_END)
        rc = go_on_with_pass(agenda, err);
    if (rc == RJ_OK && (agenda->near.items.failed || agenda->gathered.items.failed ||
                        agenda->put_off.items.failed))
        rc = rj_error_nomem(err);
    if (rc != RJ_OK)
        start_afresh(agenda);
    if (agenda->pass_at != RJ_PENDING_END || needs_pass(agenda))
        *state = RJ_AGENDA_BEHIND;
    return rc;
}
