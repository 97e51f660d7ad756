#include "client/consumer/allocation.h"

#include <stdlib.h>

#include "common/error.h"

/* Java compares UTF-16 code units, in which the characters past U+FFFF come before U+E000. */
static uint32_t rank_in_utf16(uint32_t character)
{
    return character >= 0xE000 && character <= 0xFFFF ? character + 0x110000 : character;
}

static int compare_as_java(rj_str a, rj_str b)
{
    size_t in_a = 0, in_b = 0;
    while (in_a < a.size && in_b < b.size) {
        uint32_t left = rank_in_utf16(rj_str_next_char(a, &in_a));
        uint32_t right = rank_in_utf16(rj_str_next_char(b, &in_b));
        if (left != right)
            return left < right ? -1 : 1;
    }
    return (in_a < a.size) - (in_b < b.size);
}

static int compare_queues(const void *a, const void *b)
{
    const rj_message_queue *left = a, *right = b;
    int by_broker = compare_as_java(rj_str_of(left->broker_name), rj_str_of(right->broker_name));
    if (by_broker != 0)
        return by_broker;
    return (left->queue_id > right->queue_id) - (left->queue_id < right->queue_id);
}

size_t rj_allocate(enum rj_allocation strategy, rj_str self, const rj_str *members,
                   size_t member_count, rj_message_queue *queues, size_t queue_count)
{
    size_t rank = 0;
    bool is_member = false;
    for (size_t i = 0; i < member_count; i++) {
        int order = compare_as_java(members[i], self);
        rank += order < 0;
        is_member |= order == 0;
    }
    if (!is_member || queue_count == 0)
        return 0;
    qsort(queues, queue_count, sizeof *queues, compare_queues);

    /* Both strategies give the first members one more, if the queues do not divide evenly. */
    size_t each = queue_count / member_count, spare = queue_count % member_count;
    size_t count = each + (rank < spare);
    size_t first = strategy == RJ_ALLOCATE_CIRCLE ? rank : rank * each + RJ_MIN(rank, spare);
    size_t stride = strategy == RJ_ALLOCATE_CIRCLE ? member_count : 1;
    for (size_t i = 0; i < count; i++)
        queues[i] = queues[first + i * stride];
    return count;
}
