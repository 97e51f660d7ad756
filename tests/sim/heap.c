#include "tests/sim/heap.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "common/error.h"

/* The names that the linker's --wrap gives both sides. */
void *real_realloc(void *block, size_t size) __asm__("__real_realloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void real_free(void *block) __asm__("__real_free");
void *wrap_malloc(size_t size) __asm__("__wrap_malloc");
void *wrap_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *wrap_realloc(void *block, size_t size) __asm__("__wrap_realloc");
void wrap_free(void *block) __asm__("__wrap_free");

struct sim_heap sim_heap;

static bool refuses(void)
{
    if (++sim_heap.calls != sim_heap.fail_at)
        return false;
    sim_heap.failures++;
    errno = ENOMEM;
    return true;
}

void *wrap_realloc(void *block, size_t size)
{
    if (refuses())
        return NULL;
    sim_heap.live_blocks += block == NULL;
    return real_realloc(block, size);
}

void *wrap_malloc(size_t size)
{
    return wrap_realloc(NULL, size);
}

void *wrap_calloc(size_t count, size_t size)
{
    if (refuses())
        return NULL;
    sim_heap.live_blocks++;
    return real_calloc(count, size);
}

void wrap_free(void *block)
{
    sim_heap.live_blocks -= block != NULL;
    real_free(block);
}

void *sim_resize(void *block, size_t old_size, size_t size)
{
    char *resized = real_realloc(block, size);
    RJ_ASSERT(resized && size >= old_size);
    memset(resized + old_size, 0, size - old_size);
    return resized;
}

void sim_free(void *block)
{
    real_free(block);
}

void *sim_make_room(void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    *capacity = 2 * count + 4;
    return sim_resize(items, count * item_size, *capacity * item_size);
}
