/* The survey's check of the key index, in two passes over its entries. The first follows each
 * file's chains. The second keeps step with the log, and finds an entry for each key of each
 * record.
 *
 * Entries that lead nowhere are no fault: a deleted topic leaves some, and so does a cut of the
 * log. After a cut the entries' log offsets step back, which the first pass notes for the second.
 */
#include <stdlib.h>

#include "storage/survey.h"

enum { ENTRIES_PER_READ = 4096 };

struct index_part {
    int64_t name;
    struct rj_index_header header;
};

/* Entries are numbered through all files. From `position` on they begin anew at `log_offset`. */
struct step_back {
    int64_t position, log_offset;
};

struct indexed_key {
    int32_t hash;
    int64_t earliest_ms, latest_ms; /* The store times for which a query finds it. */
};

struct rj_key_survey {
    rj_buf parts, steps_back;
    int64_t last_log_offset;

    /* The cursor. */
    size_t part, step;
    int64_t number, position;
    rj_file *file;
    int64_t held_first, held_end;
    char held[ENTRIES_PER_READ * RJ_INDEX_ENTRY_BYTES];

    rj_buf keys; /* Of the record at hand. */
};

static const struct index_part *part_at(const struct rj_key_survey *keys, size_t position)
{
    return &RJ_BUF_ITEMS(&keys->parts, struct index_part)[position];
}

static rj_status open_part(struct rj_survey *survey, int64_t name, rj_error *err)
{
    struct rj_key_survey *keys = survey->keys;
    rj_path path;
    rj_file_close(keys->file);
    keys->held_end = 0;
    return rj_file_open(survey->store->fs,
                        rj_key_index_path(&survey->store->key_index, name, &path), RJ_OPEN_READ,
                        &keys->file, err);
}

/* From the part that was opened last. `number` never goes back. */
static rj_status read_entry(struct rj_survey *survey, const struct index_part *part, int64_t number,
                            struct rj_index_entry *entry, rj_error *err)
{
    struct rj_key_survey *keys = survey->keys;
    if (number >= keys->held_end) {
        keys->held_first = number;
        keys->held_end = RJ_MIN(part->header.next_entry, number + ENTRIES_PER_READ);
        RJ_TRY(rj_file_read(
            keys->file, keys->held, (size_t)(keys->held_end - number) * RJ_INDEX_ENTRY_BYTES,
            rj_index_entry_position(survey->store->key_index.state.geometry, number), err));
    }
    *entry = rj_index_entry_get(keys->held + (number - keys->held_first) * RJ_INDEX_ENTRY_BYTES);
    return RJ_OK;
}

/* `slots` is the table as of entry `slotted`. The one on disk may be ahead, up to entry `bound`. */
static rj_status check_slots(struct rj_survey *survey, const int32_t *slots, int64_t slotted,
                             int64_t bound, rj_error *err)
{
    rj_file *file = survey->keys->file;
    int64_t slot_count = survey->store->key_index.state.geometry.slot_count;
    char bytes[ENTRIES_PER_READ * RJ_INDEX_SLOT_BYTES];
    for (int64_t first = 0; first < slot_count; first += ENTRIES_PER_READ) {
        int64_t count = RJ_MIN(slot_count - first, ENTRIES_PER_READ);
        RJ_TRY(rj_file_read(file, bytes, (size_t)count * RJ_INDEX_SLOT_BYTES,
                            RJ_INDEX_HEADER_BYTES + first * RJ_INDEX_SLOT_BYTES, err));
        for (int64_t i = 0; i < count; i++) {
            int32_t found = rj_get_i32(bytes + i * RJ_INDEX_SLOT_BYTES);
            if (found != slots[first + i] && (found < slotted || found >= bound))
                return rj_error_set(err, RJ_ECORRUPT, "%s: slot %" PRId64 " is wrong", file->path,
                                    first + i);
        }
    }
    return RJ_OK;
}

static rj_status check_chains(struct rj_survey *survey, const struct index_part *part,
                              int32_t *slots, rj_error *err)
{
    struct rj_key_survey *keys = survey->keys;
    const struct rj_key_index_state *state = &survey->store->key_index.state;
    bool is_open = part->name == state->open_name;
    int64_t end = part->header.next_entry, slotted = is_open ? state->slotted : end;
    for (int64_t number = 1; number < end; number++, keys->position++) {
        struct rj_index_entry entry;
        RJ_TRY(read_entry(survey, part, number, &entry, err));
        int32_t *slot = &slots[(uint32_t)entry.hash % (uint32_t)state->geometry.slot_count];
        if (entry.previous != *slot || entry.log_offset > part->header.last_log_offset)
            return rj_error_set(err, RJ_ECORRUPT, "%s: entry %" PRId64 " is wrong",
                                keys->file->path, number);
        *slot = (int32_t)number;
        if (entry.log_offset < keys->last_log_offset)
            rj_buf_add(&keys->steps_back, &(struct step_back){keys->position, entry.log_offset},
                       sizeof(struct step_back));
        keys->last_log_offset = entry.log_offset;
        if (number + 1 == slotted) {
            bool growing = is_open && rj_tool_is_running(survey->store);
            RJ_TRY(check_slots(survey, slots, slotted, growing ? INT64_MAX : end, err));
        }
    }
    return RJ_OK;
}

static rj_status check_part(struct rj_survey *survey, int64_t name, rj_error *err)
{
    struct rj_key_survey *keys = survey->keys;
    const struct rj_key_index_state *state = &survey->store->key_index.state;
    struct index_part part = {name, state->header};
    rj_status rc = open_part(survey, name, err);
    if (rc != RJ_OK)
        return rc == RJ_ENOTFOUND ? RJ_OK : rc; /* Expired just now. */
    if (name != state->open_name)
        RJ_TRY(rj_index_header_read(keys->file, state->geometry, &part.header, err));
    rj_buf_add(&keys->parts, &part, sizeof part);
    int32_t *slots = calloc((size_t)state->geometry.slot_count, sizeof *slots);
    rc = slots ? check_chains(survey, &part, slots, err) : rj_error_nomem(err);
    free(slots);
    return keys->parts.failed || keys->steps_back.failed ? rj_error_nomem(err) : rc;
}

/* One fault is enough: the remedy is to rebuild it all. */
static rj_status judge(struct rj_survey *survey, rj_status rc, const rj_error *why, rj_error *err)
{
    if (rc != RJ_ECORRUPT)
        return rc == RJ_OK ? RJ_OK : rj_error_set(err, rc, "%s", why->text);
    survey->index_damaged = true;
    rj_survey_tell(survey, RJ_FAULT, "the key index is damaged: %s", why->text);
    return RJ_OK;
}

rj_status rj_survey_keys_begin(struct rj_survey *survey, rj_error *err)
{
    const struct rj_key_index *index = &survey->store->key_index;
    if (index->state.indexed_log_offset == 0 && survey->store->checkpoint.applied > 0)
        rj_survey_tell(survey, RJ_NOTICE,
                       "%s holds no usable key index; a start with messageIndexEnable builds one",
                       index->directory);
    struct rj_key_survey *keys = survey->keys = calloc(1, sizeof *keys);
    if (!keys)
        return rj_error_nomem(err);
    rj_error why;
    rj_status rc = RJ_OK;
    for (size_t i = 0; i < RJ_BUF_COUNT(&index->names, int64_t) && rc == RJ_OK; i++)
        rc = check_part(survey, RJ_BUF_ITEMS(&index->names, int64_t)[i], &why);
    /* A cut voids all before it that lies higher, even across earlier cuts. */
    struct step_back *steps = RJ_BUF_ITEMS(&keys->steps_back, struct step_back);
    for (size_t i = RJ_BUF_COUNT(&keys->steps_back, struct step_back); i-- > 1;)
        steps[i - 1].log_offset = RJ_MIN(steps[i - 1].log_offset, steps[i].log_offset);
    keys->position = 0;
    keys->number = 1;
    return judge(survey, rc, &why, err);
}

static bool was_cut(struct rj_key_survey *keys, int64_t log_offset)
{
    const struct step_back *steps = RJ_BUF_ITEMS(&keys->steps_back, struct step_back);
    size_t count = RJ_BUF_COUNT(&keys->steps_back, struct step_back);
    while (keys->step < count && steps[keys->step].position <= keys->position)
        keys->step++;
    return keys->step < count && log_offset > steps[keys->step].log_offset;
}

/* Takes the part's entries up to those of the record. `*done` once a later record's is next. */
static rj_status gather_from_part(struct rj_survey *survey, int64_t log_offset, bool *done,
                                  rj_error *err)
{
    struct rj_key_survey *keys = survey->keys;
    const struct index_part *part = part_at(keys, keys->part);
    for (; keys->number < part->header.next_entry; keys->number++, keys->position++) {
        struct rj_index_entry entry;
        if (keys->number == 1)
            RJ_TRY(open_part(survey, part->name, err));
        RJ_TRY(read_entry(survey, part, keys->number, &entry, err));
        if (entry.log_offset > log_offset && !was_cut(keys, entry.log_offset)) {
            *done = true;
            return RJ_OK;
        }
        int64_t ms = part->header.first_ms + entry.seconds * INT64_C(1000);
        struct indexed_key key = {entry.hash, entry.seconds == 0 ? INT64_MIN : ms,
                                  RJ_MIN(ms + 1999, part->header.last_ms)};
        if (entry.log_offset == log_offset)
            rj_buf_add(&keys->keys, &key, sizeof key);
    }
    return RJ_OK;
}

static rj_status gather(struct rj_survey *survey, int64_t log_offset, rj_error *err)
{
    struct rj_key_survey *keys = survey->keys;
    rj_buf_clear(&keys->keys);
    for (bool done = false; keys->part < RJ_BUF_COUNT(&keys->parts, struct index_part);) {
        rj_status rc = gather_from_part(survey, log_offset, &done, err);
        if (rc != RJ_OK && rc != RJ_ENOTFOUND) /* A file that is gone has expired. */
            return rc;
        if (done)
            break;
        keys->position += part_at(keys, keys->part++)->header.next_entry - keys->number;
        keys->number = 1;
    }
    return keys->keys.failed ? rj_error_nomem(err) : RJ_OK;
}

/* A record can have thousands of keys, so the search begins where its nth is likely to be. */
static bool is_indexed(const struct rj_key_survey *keys, size_t nth, int32_t hash, int64_t store_ms)
{
    size_t count = RJ_BUF_COUNT(&keys->keys, struct indexed_key);
    for (size_t i = nth; i < nth + count; i++) {
        struct indexed_key key = RJ_BUF_ITEMS(&keys->keys, struct indexed_key)[i % count];
        if (key.hash == hash && key.earliest_ms <= store_ms && store_ms <= key.latest_ms)
            return true;
    }
    return false;
}

static rj_status find_keys(struct rj_survey *survey, const struct rj_topic *topic,
                           const struct rj_record *record, rj_error *err)
{
    rj_str tag;
    struct rj_keys wanted;
    rj_properties_for_indexes(record->properties, &tag, &wanted);
    if (wanted.unique.size > 0 || wanted.words.size > 0)
        RJ_TRY(gather(survey, record->log_offset, err));
    size_t nth = 0;
    for (rj_str key; rj_keys_next(&wanted, &key); survey->check->key_count++) {
        if (!is_indexed(survey->keys, nth++, rj_key_hash(topic->key_hash, key), record->store_ms) &&
            !rj_tool_has_expired(survey->store, record->log_offset))
            return rj_error_set(err, RJ_ECORRUPT,
                                "%s lacks the key \"%.*s\" of the record at log offset %" PRId64,
                                survey->store->index_directory, RJ_SHOW(key), record->log_offset);
    }
    return RJ_OK;
}

rj_status rj_survey_keys_see(struct rj_survey *survey, const struct rj_topic *topic,
                             const struct rj_record *record, rj_error *err)
{
    if (survey->index_damaged ||
        record->log_offset >= survey->store->key_index.state.indexed_log_offset)
        return RJ_OK;
    rj_error why;
    return judge(survey, find_keys(survey, topic, record, &why), &why, err);
}

void rj_survey_keys_free(struct rj_survey *survey)
{
    struct rj_key_survey *keys = survey->keys;
    if (!keys)
        return;
    rj_file_close(keys->file);
    rj_buf_free(&keys->parts);
    rj_buf_free(&keys->steps_back);
    rj_buf_free(&keys->keys);
    free(keys);
}
