/* How a group divides a topic's queues. Every member works out its own share from the same two
 * lists, so this must agree with the Java client in every case, the order of names included. */
#ifndef RJ_CONSUMER_ALLOCATION_H
#define RJ_CONSUMER_ALLOCATION_H

#include <ramjet/client.h>

#include "common/str.h"

enum rj_allocation { RJ_ALLOCATE_AVERAGE, RJ_ALLOCATE_CIRCLE };

/* Moves the share of `self` to the front of `queues`, which are of one topic, and returns its size.
 * One who is not among the members has no share. */
size_t rj_allocate(enum rj_allocation strategy, rj_str self, const rj_str *members,
                   size_t member_count, rj_message_queue *queues, size_t queue_count);

#endif
