/* The allocator as the code under test sees it. A program that uses this is linked with --wrap for
 * malloc, calloc, realloc and free. One thread only. */
#ifndef RJ_TESTS_SIM_HEAP_H
#define RJ_TESTS_SIM_HEAP_H

#include <stddef.h>
#include <stdint.h>

struct sim_heap {
    int64_t calls;
    int64_t fail_at; /* The value of `calls` that fails; 0 for none. */
    int64_t failures;
    int64_t live_blocks;
};

extern struct sim_heap sim_heap;

/* The simulator's own memory, which is not counted and never fails. New bytes are zeros. */
void *sim_resize(void *block, size_t old_size, size_t size);
void sim_free(void *block);

static inline void *sim_new(size_t size)
{
    return sim_resize(NULL, 0, size);
}

/* A growing array; all zeros is an empty one. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a name. */
#define SIM_ARRAY(type)         \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

void *sim_make_room(void *items, size_t count, size_t *capacity, size_t item_size);

#define SIM_PUSH(array, ...)                                                               \
    do {                                                                                   \
        (array)->items = sim_make_room((array)->items, (array)->count, &(array)->capacity, \
                                       sizeof *(array)->items);                            \
        (array)->items[(array)->count++] = (__VA_ARGS__);                                  \
    } while (0)

#endif
