#include "storage/apache_sifter.h"

#include <stdlib.h>

enum { READ_COUNT = 256, READ_BYTES = 1 << 20 };

/* 64-bit FNV-1a. Only records of the same millisecond or slot could collide. */
struct rj_likeness rj_likeness_at(int64_t time_ms)
{
    return (struct rj_likeness){UINT64_C(0xCBF29CE484222325), time_ms};
}

struct rj_likeness rj_likeness_with(struct rj_likeness likeness, rj_str text)
{
    for (size_t i = 0; i < text.size; i++)
        likeness.hash = (likeness.hash ^ (unsigned char)text.data[i]) * UINT64_C(0x100000001B3);
    return likeness;
}

struct reader {
    rj_store *store;
    struct rj_topic *topic;
    int line; /* Negative if records that do not wait are wanted too. */
    rj_record_visitor *visit;
    void *context;
    rj_buf bytes;
};

static int64_t next_wanted(const struct reader *reader, int64_t place)
{
    if (reader->line < 0)
        return place;
    rj_pending_id id = rj_pending_next(reader->store, rj_pending_id_of(reader->line, place));
    return rj_line_of(id) == reader->line ? rj_place_of(id) : INT64_MAX;
}

static rj_status read_some(struct reader *reader, int64_t *place, rj_error *err)
{
    struct rj_fetch fetch = {.topic = reader->topic,
                             .queue_offset = *place,
                             .max_count = READ_COUNT,
                             .max_examined = READ_COUNT,
                             .max_bytes = READ_BYTES,
                             .with_void = true,
                             .may_wait = true};
    rj_buf_clear(&reader->bytes);
    rj_status rc = rj_store_fetch(reader->store, &fetch, &reader->bytes, err);
    if (rc != RJ_OK && rc != RJ_ECORRUPT)
        return rc;
    *place += fetch.count == 0;
    struct rj_record record;
    for (rj_str rest = rj_buf_str(&reader->bytes); rest.size > 0; ++*place) {
        RJ_TRY(rj_record_decode(rest, &record, err));
        record.queue_offset = *place;
        if (!(record.sys_flag & RJ_SYS_VOID) && next_wanted(reader, *place) == *place)
            RJ_TRY(reader->visit(reader->context, &record, err));
        rest = (rj_str){rest.data + record.size_bytes, rest.size - record.size_bytes};
    }
    return RJ_OK;
}

static rj_status read_all(struct reader reader, rj_str topic, int64_t from, rj_error *err)
{
    struct rj_range range = rj_apache_range(reader.store, topic, 0);
    reader.topic = rj_topic_find(reader.store, topic);
    rj_status rc = RJ_OK;
    for (int64_t place = RJ_MAX(from, range.min);
         rc == RJ_OK && (place = next_wanted(&reader, place)) < range.max;)
        rc = read_some(&reader, &place, err);
    rj_buf_free(&reader.bytes);
    return rc;
}

rj_status rj_each_in_queue(rj_store *store, rj_str topic, int64_t from, rj_record_visitor *visit,
                           void *context, rj_error *err)
{
    return read_all((struct reader){.store = store, .line = -1, .visit = visit, .context = context},
                    topic, from, err);
}

rj_status rj_each_waiter(rj_store *store, int line, int64_t from, rj_record_visitor *visit,
                         void *context, rj_error *err)
{
    RJ_ASSERT(rj_queue_of_line(line) == 0);
    return read_all(
        (struct reader){.store = store, .line = line, .visit = visit, .context = context},
        rj_topic_of_line(line), from, err);
}

struct note {
    struct rj_likeness likeness;
    int64_t place;
    bool is_spent;
};

static int compare_likenesses(struct rj_likeness a, struct rj_likeness b)
{
    if (a.time_ms != b.time_ms)
        return a.time_ms < b.time_ms ? -1 : 1;
    return (a.hash > b.hash) - (a.hash < b.hash);
}

static int compare_notes(const void *a, const void *b)
{
    const struct note *left = a, *right = b;
    int order = compare_likenesses(left->likeness, right->likeness);
    return order != 0 ? order : (left->place > right->place) - (left->place < right->place);
}

rj_status rj_sifter_note(struct rj_sifter *sifter, struct rj_likeness likeness, int64_t place,
                         rj_error *err)
{
    rj_buf_add(&sifter->notes, &(struct note){likeness, place, false}, sizeof(struct note));
    if (sifter->notes.failed)
        return rj_error_nomem(err);
    bool is_full = RJ_BUF_COUNT(&sifter->notes, struct note) >= sifter->notes_max;
    return is_full ? rj_sifter_sift(sifter, err) : RJ_OK;
}

bool rj_sifter_strikes(struct rj_sifter *sifter, struct rj_likeness likeness, int64_t place)
{
    struct note *notes = RJ_BUF_ITEMS(&sifter->notes, struct note);
    const struct note own = {likeness, place, false};
    size_t count = RJ_BUF_COUNT(&sifter->notes, struct note), low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_notes(&notes[middle], &own) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < count && compare_likenesses(notes[low].likeness, likeness) == 0; low++) {
        if (!notes[low].is_spent) {
            notes[low].is_spent = notes[low].place != RJ_STRIKES_ALL;
            return true;
        }
    }
    return false;
}

void rj_sifter_drop(struct rj_sifter *sifter, int64_t place)
{
    rj_pending_set_put(&sifter->store->pending.set, rj_pending_id_of(sifter->line, place), false,
                       -1);
}

static rj_status drop_if_struck(void *context, const struct rj_record *waiter, rj_error *err)
{
    (void)err;
    struct rj_sifter *sifter = context;
    if (sifter->is_struck(sifter, waiter))
        rj_sifter_drop(sifter, waiter->queue_offset);
    return RJ_OK;
}

rj_status rj_sifter_sift(struct rj_sifter *sifter, rj_error *err)
{
    if (sifter->notes.size == 0)
        return RJ_OK;
    qsort(sifter->notes.data, RJ_BUF_COUNT(&sifter->notes, struct note), sizeof(struct note),
          compare_notes);
    rj_status rc = rj_each_waiter(sifter->store, sifter->line, 0, drop_if_struck, sifter, err);
    rj_buf_clear(&sifter->notes);
    return rc;
}

void rj_sifter_free(struct rj_sifter *sifter)
{
    rj_buf_free(&sifter->notes);
}
