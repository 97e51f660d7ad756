#include "index/consume_queue.h"

int64_t rj_consume_queue_end_below(const struct rj_consume_queue *queue, int64_t log_offset)
{
    int64_t low = queue->filed, high = queue->next;
    if (low == high || rj_get_i64(rj_consume_queue_at(queue, high - 1)) < log_offset)
        return high;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (rj_get_i64(rj_consume_queue_at(queue, middle)) < log_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void rj_consume_queue_set_filed(struct rj_consume_queue *queue, int64_t filed)
{
    RJ_ASSERT(filed >= queue->filed && filed <= queue->next);
    rj_buf_drop(&queue->tail, (size_t)(filed - queue->filed) * RJ_ENTRY_BYTES);
    queue->filed = filed;
    queue->journaled = RJ_MAX(queue->journaled, filed);

    /* A smaller buffer, so that a burst's memory does not stay with the queue. */
    rj_buf smaller = {0};
    size_t needed = queue->tail.size + (size_t)queue->reserved * RJ_ENTRY_BYTES;
    if (needed > queue->tail.capacity / 4 || (needed > 0 && !rj_buf_reserve(&smaller, needed)))
        return;
    if (queue->tail.size > 0)
        rj_buf_add_str(&smaller, rj_buf_str(&queue->tail));
    rj_buf_free(&queue->tail);
    queue->tail = smaller;
}

void rj_consume_queue_rewind(struct rj_consume_queue *queue, int64_t filed)
{
    RJ_ASSERT(queue->reserved == 0 && filed >= queue->origin);
    rj_buf_free(&queue->tail);
    queue->filed = queue->journaled = queue->next = filed;
    queue->floor = RJ_MIN(queue->floor, filed);
    queue->floor_log_offset = 0;
}

void rj_consume_queue_restart(struct rj_consume_queue *queue, int64_t origin)
{
    queue->origin = queue->floor = origin;
    rj_consume_queue_rewind(queue, origin);
}
