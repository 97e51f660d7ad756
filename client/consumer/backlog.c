#include "client/consumer/backlog.h"

#include <stdlib.h>

static struct rj_slot *slot_of(const struct rj_backlog *backlog, uint64_t number)
{
    return &backlog->slots[number & (backlog->capacity - 1)];
}

bool rj_backlog_reserve(struct rj_backlog *backlog, size_t more)
{
    size_t needed = backlog->tail - backlog->head + more;
    if (needed <= backlog->capacity)
        return true;
    size_t capacity = RJ_MAX(backlog->capacity, 4);
    while (capacity < needed)
        capacity *= 2;
    struct rj_slot *slots = malloc(capacity * sizeof *slots);
    if (!slots)
        return false;
    for (uint64_t number = backlog->head; number < backlog->tail; number++)
        slots[number & (capacity - 1)] = *slot_of(backlog, number);
    free(backlog->slots);
    backlog->slots = slots;
    backlog->capacity = capacity;
    return true;
}

void rj_backlog_add(struct rj_backlog *backlog, rj_received *message)
{
    const struct rj_record *record = &message->record;
    struct rj_slot *slot = slot_of(backlog, backlog->tail++);
    *slot = (struct rj_slot){
        .message = message,
        .queue_offset = record->queue_offset,
        .log_offset = record->log_offset,
        .size_bytes = (uint32_t)RJ_MAX(record->size_bytes, message->body.size),
    };
    backlog->fresh_count++;
    backlog->open_count++;
    backlog->open_bytes += slot->size_bytes;
}

size_t rj_backlog_take(struct rj_backlog *backlog, size_t max, int64_t now_ms,
                       rj_received **messages, uint64_t *first)
{
    uint64_t number = RJ_MAX(backlog->cursor, backlog->head);
    while (number < backlog->tail && slot_of(backlog, number)->state != RJ_SLOT_FRESH)
        number++;
    *first = number;
    size_t count = 0;
    for (; count < max && number < backlog->tail; number++) {
        struct rj_slot *slot = slot_of(backlog, number);
        if (slot->state != RJ_SLOT_FRESH)
            break;
        messages[count++] = slot->message;
        slot->message = NULL;
        slot->state = RJ_SLOT_RUNNING;
        slot->taken_ms = now_ms;
    }
    backlog->cursor = number;
    backlog->fresh_count -= count;
    return count;
}

void rj_backlog_finish(struct rj_backlog *backlog, uint64_t number)
{
    struct rj_slot *slot = slot_of(backlog, number);
    rj_received_release(slot->message);
    slot->message = NULL;
    slot->state = RJ_SLOT_DONE;
    backlog->open_count--;
    backlog->open_bytes -= slot->size_bytes;
    while (backlog->head < backlog->tail && slot_of(backlog, backlog->head)->state == RJ_SLOT_DONE)
        backlog->head++;
}

void rj_backlog_refresh(struct rj_backlog *backlog, uint64_t number)
{
    slot_of(backlog, number)->state = RJ_SLOT_FRESH;
    backlog->fresh_count++;
    backlog->cursor = RJ_MIN(backlog->cursor, number);
}

void rj_backlog_clear(struct rj_backlog *backlog)
{
    for (uint64_t number = backlog->head; number < backlog->tail; number++)
        rj_received_release(slot_of(backlog, number)->message);
    free(backlog->slots);
    *backlog = (struct rj_backlog){.head = backlog->tail, .tail = backlog->tail};
}
