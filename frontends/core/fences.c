#include "frontends/core/fences.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "storage/offsets.h"

enum stage { NONE, UNTOLD, TOLD, FOLLOWED };

struct fence {
    int64_t offset;
    int64_t pulled_offset;
    enum stage stage;
    int redirects;
};

struct key {
    char bytes[sizeof(uintptr_t) + RJ_GROUP_MAX_BYTES];
};

/* The fences of one course. */
struct row {
    struct key key;
    struct rj_course course; /* The topic is retained, so no other has its address. */
    struct fence *fences;    /* By queue id. */
    size_t size, standing;
    int64_t raised_ms;
    bool awaits_pulls;
    UT_hash_handle hh;
};

struct rj_fences {
    pthread_mutex_t lock;
    struct row *rows;
    _Atomic size_t size; /* Of all rows. Pulls read it without the lock. */
};

static rj_str key_of(struct rj_course course, struct key *key)
{
    RJ_ASSERT(course.group.size <= RJ_GROUP_MAX_BYTES);
    uintptr_t address = (uintptr_t)course.topic;
    memcpy(key->bytes, &address, sizeof address);
    rj_put_str(key->bytes + sizeof address, course.group);
    return (rj_str){key->bytes, sizeof address + course.group.size};
}

static struct row *find_row(const struct rj_fences *all, struct rj_course course)
{
    if (!all->rows)
        return NULL;
    struct key bytes;
    rj_str key = key_of(course, &bytes);
    struct row *row;
    RJ_HASH_FIND(all->rows, key, row);
    return row;
}

static struct row *add_row(struct rj_fences *all, struct rj_course course)
{
    struct row *row = calloc(1, sizeof *row);
    if (!row)
        return NULL;
    rj_str key = key_of(course, &row->key);
    if (!RJ_HASH_ADD(all->rows, key, row)) {
        free(row);
        return NULL;
    }
    row->course = (struct rj_course){{key.data + sizeof(uintptr_t), course.group.size},
                                     rj_topic_retain(course.topic)};
    return row;
}

static void remove_row(struct rj_fences *all, struct row *row)
{
    RJ_ASSERT(all->rows);
    HASH_DEL(all->rows, row);
    all->size -= row->size;
    rj_topic_release(row->course.topic);
    free(row->fences);
    free(row);
}

static rj_refusal widen(struct rj_fences *all, struct row *row, size_t size, rj_error *err)
{
    if (size <= row->size)
        return RJ_ACCEPTED;
    if (all->size - row->size + size > RJ_FENCES_MAX)
        return rj_refuse(err, RJ_REFUSED_FAULT,
                         "too many resets wait for their consumers; the limit is %d queues",
                         RJ_FENCES_MAX);
    struct fence *fences = realloc(row->fences, size * sizeof *fences);
    if (!fences)
        return rj_refuse_nomem(err);
    memset(fences + row->size, 0, (size - row->size) * sizeof *fences);
    all->size += size - row->size;
    row->fences = fences;
    row->size = size;
    return RJ_ACCEPTED;
}

static struct fence *fence_in(const struct row *row, int32_t queue_id)
{
    bool stands = row && (size_t)queue_id < row->size && row->fences[queue_id].stage != NONE;
    return stands ? &row->fences[queue_id] : NULL;
}

static void end_fence(struct rj_fences *all, struct row *row, struct fence *fence)
{
    fence->stage = NONE;
    if (--row->standing == 0)
        remove_row(all, row);
}

static rj_refusal commit(rj_core *core, struct rj_course course, struct rj_position position,
                         rj_error *err)
{
    return rj_refusal_of(rj_store_commit_offset(core->store, course.group, course.topic,
                                                position.queue_id, position.queue_offset, err));
}

static rj_refusal raise_in(rj_core *core, struct row *row, const struct rj_position *positions,
                           size_t count, enum stage stage, rj_error *err)
{
    size_t size = RJ_FENCES_MIN_PER_TOPIC;
    for (size_t i = 0; i < count; i++)
        size = RJ_MAX(size, (size_t)positions[i].queue_id + 1);
    RJ_REQUIRE(widen(core->fences, row, size, err));
    row->raised_ms = rj_monotonic_ms();
    row->awaits_pulls = true;
    for (size_t i = 0; i < count; i++) {
        RJ_REQUIRE(commit(core, row->course, positions[i], err));
        struct fence *fence = &row->fences[positions[i].queue_id];
        int64_t offset = positions[i].queue_offset;
        row->standing += fence->stage == NONE;
        *fence = (struct fence){.offset = offset, .pulled_offset = offset, .stage = stage};
    }
    return RJ_ACCEPTED;
}

rj_refusal rj_fences_raise(rj_core *core, struct rj_course course,
                           const struct rj_position *positions, size_t count, bool told,
                           rj_error *err)
{
    struct rj_fences *all = core->fences;
    pthread_mutex_lock(&all->lock);
    struct row *row = find_row(all, course);
    if (!row)
        row = add_row(all, course);
    rj_refusal refusal = row ? raise_in(core, row, positions, count, told ? TOLD : UNTOLD, err)
                             : rj_refuse_nomem(err);
    if (row && row->standing == 0)
        remove_row(all, row);
    pthread_mutex_unlock(&all->lock);
    return refusal;
}

static bool is_on_course(const struct fence *fence, int64_t offset)
{
    return fence->stage == FOLLOWED && offset >= fence->offset && offset <= fence->pulled_offset;
}

rj_refusal rj_fences_commit(rj_core *core, struct rj_course course, struct rj_position position,
                            rj_error *err)
{
    struct rj_fences *all = core->fences;
    rj_refusal refusal = RJ_ACCEPTED;
    /* Held across the commit even with no fence in sight, or one could be raised in between. */
    pthread_mutex_lock(&all->lock);
    struct row *row = find_row(all, course);
    struct fence *fence = fence_in(row, position.queue_id);
    if (!fence || is_on_course(fence, position.queue_offset)) {
        refusal = commit(core, course, position, err);
        if (fence && position.queue_offset > fence->offset)
            end_fence(all, row, fence);
    }
    pthread_mutex_unlock(&all->lock);
    return refusal;
}

static int64_t redirect(struct rj_fences *all, struct row *row, struct fence *fence, int64_t asked)
{
    if (fence->stage == TOLD && asked == fence->offset)
        fence->stage = FOLLOWED;
    if (is_on_course(fence, asked))
        return -1;
    if (fence->stage == FOLLOWED || fence->redirects == RJ_FENCE_REDIRECTS_MAX) {
        end_fence(all, row, fence);
        return -1;
    }
    fence->stage = TOLD;
    fence->redirects++;
    return fence->offset;
}

int64_t rj_fences_redirect(rj_core *core, struct rj_course course, struct rj_position asked)
{
    struct rj_fences *all = core->fences;
    if (all->size == 0)
        return -1;
    pthread_mutex_lock(&all->lock);
    struct row *row = find_row(all, course);
    struct fence *fence = fence_in(row, asked.queue_id);
    int64_t offset = fence ? redirect(all, row, fence, asked.queue_offset) : -1;
    pthread_mutex_unlock(&all->lock);
    return offset;
}

void rj_fences_note_pulled(rj_core *core, struct rj_course course, struct rj_position next)
{
    struct rj_fences *all = core->fences;
    if (all->size == 0)
        return;
    pthread_mutex_lock(&all->lock);
    struct fence *fence = fence_in(find_row(all, course), next.queue_id);
    if (fence && fence->stage == FOLLOWED)
        fence->pulled_offset = RJ_MAX(fence->pulled_offset, next.queue_offset);
    pthread_mutex_unlock(&all->lock);
}

static void tell_untold(rj_core *core, const struct rj_fence_keeper *keeper, struct row *row)
{
    rj_buf untold = {0};
    for (size_t i = 0; i < row->size; i++) {
        struct rj_position position = {(int32_t)i, row->fences[i].offset};
        if (row->fences[i].stage == UNTOLD)
            rj_buf_add(&untold, &position, sizeof position);
    }
    const struct rj_position *positions = RJ_BUF_ITEMS(&untold, struct rj_position);
    size_t count = RJ_BUF_COUNT(&untold, struct rj_position);
    row->awaits_pulls = untold.failed;
    if (!untold.failed && count > 0 && keeper->tell(core, row->course, positions, count)) {
        for (size_t i = 0; i < count; i++)
            row->fences[positions[i].queue_id].stage = TOLD;
    }
    rj_buf_free(&untold);
}

void rj_fences_sweep(rj_core *core, const struct rj_fence_keeper *keeper, int64_t now_ms)
{
    struct rj_fences *all = core->fences;
    pthread_mutex_lock(&all->lock);
    RJ_HASH_EACH (struct row, row, all->rows) {
        int64_t age_ms = now_ms - row->raised_ms;
        if (row->course.topic->deleted ||
            (age_ms > RJ_FENCE_OFFLINE_MS && !keeper->is_followed(core, row->course.group)))
            remove_row(all, row);
        else if (row->awaits_pulls && age_ms > RJ_FENCE_UNTOLD_MS)
            tell_untold(core, keeper, row);
    }
    pthread_mutex_unlock(&all->lock);
}

rj_status rj_fences_open(rj_core *core, rj_error *err)
{
    if (!(core->fences = calloc(1, sizeof *core->fences)))
        return rj_error_nomem(err);
    pthread_mutex_init(&core->fences->lock, NULL);
    return RJ_OK;
}

void rj_fences_close(rj_core *core)
{
    struct rj_fences *all = core->fences;
    if (!all)
        return;
    while (all->rows) {
        RJ_ASSERT(!all->rows->hh.prev);
        remove_row(all, all->rows);
    }
    pthread_mutex_destroy(&all->lock);
    free(all);
}
