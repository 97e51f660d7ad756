#include "index/key_index.h"

#include <stdlib.h>

#include "common/bytes.h"

enum { PAGE_BYTES = 4096, ENTRIES_PER_CALL = 2048, PREFETCH_DISTANCE = 8 };

static size_t file_count(const struct rj_key_index *index)
{
    return RJ_BUF_COUNT(&index->names, int64_t);
}

static int64_t name_at(const struct rj_key_index *index, size_t position)
{
    return RJ_BUF_ITEMS(&index->names, int64_t)[position];
}

const char *rj_key_index_path(const struct rj_key_index *index, int64_t name, rj_path *path)
{
    return rj_path_format(path, "%s/%" PRId64, index->directory, name);
}

static rj_status open_by_name(const struct rj_key_index *index, int64_t name,
                              enum rj_open_mode mode, rj_file **out, rj_error *err)
{
    rj_path path;
    return rj_file_open(index->fs, rj_key_index_path(index, name, &path),
                        index->read_only ? RJ_OPEN_READ : mode, out, err);
}

static rj_status read_header(const struct rj_key_index *index, int64_t name,
                             struct rj_index_header *header, rj_error *err)
{
    rj_file *file;
    RJ_TRY(open_by_name(index, name, RJ_OPEN_READ, &file, err));
    rj_status rc = rj_index_header_read(file, index->state.geometry, header, err);
    rj_file_close(file);
    return rc;
}

static rj_status remove_file(const struct rj_key_index *index, int64_t name, rj_error *err)
{
    rj_path path;
    return index->read_only ? RJ_OK
                            : rj_fs_remove(index->fs, rj_key_index_path(index, name, &path), err);
}

static void drop_slots(struct rj_key_index *index)
{
    free(index->slots);
    index->slots = NULL;
}

static rj_status save(struct rj_key_index *index, rj_error *err)
{
    if (!index->read_only)
        RJ_TRY(index->save(index->context, &index->state, err));
    index->committed = index->state;
    return RJ_OK;
}

static rj_status roll_back_unless_ok(struct rj_key_index *index, rj_status rc)
{
    if (rc != RJ_OK) {
        index->state = index->committed;
        drop_slots(index);
    }
    return rc;
}

/* Keeps the names that the saved state knows, and removes the files that a crash left beside them.
 */
static rj_status list_files(struct rj_key_index *index, const struct rj_key_index_state *saved,
                            rj_error *err)
{
    rj_buf texts = {0};
    rj_status rc = rj_fs_list(index->fs, index->directory, &texts, err);
    if (rc == RJ_ENOTFOUND)
        rc = RJ_OK;
    RJ_NAMES_EACH (text, &texts) {
        int64_t name;
        if (rc != RJ_OK || !rj_index_name_parse(text, &name))
            continue;
        if (saved &&
            (saved->file_count == 0 || name < saved->oldest_name || name > saved->open_name))
            rc = remove_file(index, name, err);
        else
            rj_buf_add(&index->names, &name, sizeof name);
    }
    rj_buf_free(&texts);
    rj_buf_sort_i64(&index->names);
    return rc == RJ_OK && index->names.failed ? rj_error_nomem(err) : rc;
}

/* RJ_ECORRUPT says why the files cannot serve. */
static rj_status adopt_files(struct rj_key_index *index, const struct rj_key_index_state *saved,
                             rj_error *err)
{
    struct rj_key_index_state *state = &index->state;
    size_t count = file_count(index);
    if (saved && saved->file_count > 0 &&
        memcmp(&saved->geometry, &state->geometry, sizeof saved->geometry) != 0)
        return rj_error_set(err, RJ_ECORRUPT, "maxHashSlotNum or maxIndexNum has changed");
    if (saved && ((int64_t)count < saved->file_count ||
                  (count > 0 && name_at(index, count - 1) != saved->open_name)))
        return rj_error_set(err, RJ_ECORRUPT, "files are missing from %s", index->directory);
    for (size_t i = 0; i < count; i++) {
        rj_path path;
        struct rj_file_info info;
        RJ_TRY(
            rj_fs_stat(index->fs, rj_key_index_path(index, name_at(index, i), &path), &info, err));
        if (info.size_bytes != rj_index_file_bytes(state->geometry))
            return rj_error_set(err, RJ_ECORRUPT, "%s is not of the size that the settings give",
                                path.text);
        if (!saved)
            RJ_TRY(read_header(index, name_at(index, i), &state->header, err));
        /* That record's keys may not all have fitted; a key that is there twice does no harm. */
        state->indexed_log_offset =
            RJ_MAX(state->indexed_log_offset, state->header.last_log_offset);
    }
    state->slotted = saved ? saved->slotted : state->header.next_entry;
    if (saved) {
        state->header = saved->header;
        state->indexed_log_offset = saved->indexed_log_offset;
    }
    state->file_count = (int64_t)count;
    state->oldest_name = count > 0 ? name_at(index, 0) : 0;
    state->open_name = count > 0 ? name_at(index, count - 1) : 0;
    return count > 0 ? open_by_name(index, state->open_name, RJ_OPEN_WRITE, &index->open_file, err)
                     : RJ_OK;
}

rj_status rj_key_index_load(struct rj_key_index *index, struct rj_index_geometry geometry,
                            const struct rj_key_index_state *saved, const rj_logger *logger,
                            rj_error *err)
{
    const struct rj_key_index_state empty = {.geometry = geometry};
    index->state = empty;
    RJ_TRY(list_files(index, saved, err));
    rj_error why;
    rj_status rc = adopt_files(index, saved, &why);
    if (rc != RJ_OK && rc != RJ_ECORRUPT)
        return rj_error_set(err, rc, "%s", why.text);
    if (rc == RJ_ECORRUPT) {
        rj_log(logger, RJ_LOG_WARN, "the key index is to be rebuilt from the log: %s", why.text);
        index->state = empty;
    }
    if (!saved || memcmp(saved, &index->state, sizeof *saved) != 0)
        RJ_TRY(save(index, err));
    index->committed = index->state;
    for (; rc == RJ_ECORRUPT && file_count(index) > 0; index->names.size -= sizeof(int64_t))
        RJ_TRY(remove_file(index, name_at(index, file_count(index) - 1), err));
    /* An old file that came back could fall between the names of later ones. */
    return index->read_only ? RJ_OK : rj_fs_sync_directory(index->fs, index->directory, err);
}

void rj_key_index_free(struct rj_key_index *index)
{
    drop_slots(index);
    rj_file_close(index->open_file);
    rj_buf_free(&index->names);
}

static size_t table_bytes(const struct rj_key_index *index)
{
    return (size_t)index->state.geometry.slot_count * RJ_INDEX_SLOT_BYTES;
}

static size_t slot_position(const struct rj_key_index *index, int32_t hash)
{
    return (size_t)((uint32_t)hash % (uint32_t)index->state.geometry.slot_count) *
           RJ_INDEX_SLOT_BYTES;
}

/* Returns the entry that the slot held. */
static int32_t set_slot(struct rj_key_index *index, int32_t hash, int64_t number)
{
    size_t at = slot_position(index, hash);
    int32_t previous = rj_get_i32(index->slots + at);
    rj_put_32(index->slots + at, (uint32_t)number);
    index->slots[table_bytes(index) + at / PAGE_BYTES] = 1;
    return previous;
}

static rj_status read_slots(struct rj_key_index *index, rj_error *err)
{
    const struct rj_key_index_state *state = &index->state;
    char bytes[ENTRIES_PER_CALL * RJ_INDEX_ENTRY_BYTES];
    for (size_t at = 0; at < table_bytes(index) && state->slotted > 1; at += sizeof bytes) {
        size_t size = RJ_MIN(sizeof bytes, table_bytes(index) - at);
        RJ_TRY(
            rj_file_read(index->open_file, bytes, size, RJ_INDEX_HEADER_BYTES + (int64_t)at, err));
        /* Pages that hold nothing are left untouched, and so take no memory. */
        for (size_t page = 0; page < size; page += PAGE_BYTES) {
            size_t length = RJ_MIN(PAGE_BYTES, size - page);
            if (bytes[page] != 0 || memcmp(bytes + page, bytes + page + 1, length - 1) != 0)
                memcpy(index->slots + at + page, bytes + page, length);
        }
    }
    for (int64_t first = state->slotted; first < state->header.next_entry;
         first += ENTRIES_PER_CALL) {
        size_t count = (size_t)RJ_MIN(ENTRIES_PER_CALL, state->header.next_entry - first);
        RJ_TRY(rj_file_read(index->open_file, bytes, count * RJ_INDEX_ENTRY_BYTES,
                            rj_index_entry_position(state->geometry, first), err));
        for (size_t i = 0; i < count; i++)
            set_slot(index, rj_get_i32(bytes + i * RJ_INDEX_ENTRY_BYTES), first + (int64_t)i);
    }
    return RJ_OK;
}

static rj_status need_slots(struct rj_key_index *index, rj_error *err)
{
    if (index->slots)
        return RJ_OK;
    index->slots = calloc(1, table_bytes(index) + table_bytes(index) / PAGE_BYTES + 1);
    rj_status rc = index->slots ? read_slots(index, err) : rj_error_nomem(err);
    if (rc != RJ_OK)
        drop_slots(index);
    return rc;
}

static rj_status write_slots(struct rj_key_index *index, rj_error *err)
{
    RJ_TRY(need_slots(index, err));
    size_t size = table_bytes(index), pages = (size + PAGE_BYTES - 1) / PAGE_BYTES;
    char *dirty = index->slots + size;
    for (size_t first = 0, end; first < pages; first = end + 1) {
        for (end = first; end < pages && dirty[end]; end++)
            dirty[end] = 0;
        size_t from = first * PAGE_BYTES, to = RJ_MIN(end * PAGE_BYTES, size);
        if (to > from)
            RJ_TRY(rj_file_write(index->open_file, index->slots + from, to - from,
                                 RJ_INDEX_HEADER_BYTES + (int64_t)from, err));
    }
    RJ_TRY(rj_index_header_write(index->open_file, &index->state.header, err));
    RJ_TRY(rj_file_sync(index->open_file, err));
    index->state.slotted = index->state.header.next_entry;
    return save(index, err);
}

rj_status rj_key_index_complete(struct rj_key_index *index, bool and_rest, rj_error *err)
{
    RJ_ASSERT(index->state.header.next_entry == index->committed.header.next_entry);
    if (index->state.slotted < index->state.header.next_entry)
        RJ_TRY(roll_back_unless_ok(index, write_slots(index, err)));
    if (and_rest)
        drop_slots(index);
    return RJ_OK;
}

rj_status rj_key_index_commit(struct rj_key_index *index, int64_t log_offset, rj_error *err)
{
    bool added = index->state.header.next_entry != index->committed.header.next_entry;
    if (!added && log_offset == index->state.indexed_log_offset)
        return RJ_OK;
    index->state.indexed_log_offset = log_offset;
    rj_status rc = added ? rj_file_sync(index->open_file, err) : RJ_OK;
    return roll_back_unless_ok(index, rc == RJ_OK ? save(index, err) : rc);
}

static rj_status begin_file(struct rj_key_index *index, rj_error *err)
{
    struct rj_key_index_state *state = &index->state;
    /* Names ascend even if the clock goes back. */
    int64_t name = rj_index_name_of_time(rj_fs_now_ms(index->fs));
    name = RJ_MAX(name, state->open_name + 1);
    rj_file *file = NULL;
    rj_status rc = rj_buf_reserve(&index->names, sizeof name)
                       ? open_by_name(index, name, RJ_OPEN_CREATE, &file, err)
                       : rj_error_nomem(err);
    index->names.failed = false;
    if (rc == RJ_OK)
        rc = rj_file_resize(file, rj_index_file_bytes(state->geometry), err);
    if (rc == RJ_OK)
        rc = rj_file_sync(file, err);
    if (rc == RJ_OK)
        rc = rj_fs_sync_directory(index->fs, index->directory, err);
    state->oldest_name = state->file_count++ > 0 ? state->oldest_name : name;
    state->open_name = name;
    state->header = (struct rj_index_header){.next_entry = 1};
    state->slotted = 1;
    if (rc == RJ_OK)
        rc = save(index, err);
    if (rc != RJ_OK) {
        rj_file_close(file);
        (void)remove_file(index, name, NULL);
        return rc;
    }
    rj_file_close(index->open_file);
    index->open_file = file;
    rj_buf_add(&index->names, &name, sizeof name);
    return RJ_OK;
}

static rj_status append_entries(struct rj_key_index *index, const struct rj_new_key *keys,
                                size_t count, rj_error *err)
{
    RJ_TRY(need_slots(index, err));
    struct rj_index_header *header = &index->state.header;
    int64_t position = rj_index_entry_position(index->state.geometry, header->next_entry);
    if (header->next_entry == 1) {
        header->first_ms = keys[0].store_seconds * INT64_C(1000);
        header->first_log_offset = keys[0].log_offset;
    }
    char bytes[ENTRIES_PER_CALL * RJ_INDEX_ENTRY_BYTES], *at = bytes;
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(
                index->slots + slot_position(index, keys[i + PREFETCH_DISTANCE].hash), 1);
        int64_t store_ms = keys[i].store_seconds * INT64_C(1000);
        int64_t seconds = RJ_MAX(0, RJ_MIN((store_ms - header->first_ms) / 1000, INT32_MAX));
        int32_t previous = set_slot(index, keys[i].hash, header->next_entry++);
        at = rj_index_entry_put(at, (struct rj_index_entry){keys[i].hash, keys[i].log_offset,
                                                            (int32_t)seconds, previous});
        header->used_slots += previous == 0;
        header->last_ms = RJ_MAX(header->last_ms, store_ms + 999);
        header->last_log_offset = RJ_MAX(header->last_log_offset, keys[i].log_offset);
    }
    return rj_file_write(index->open_file, bytes, (size_t)(at - bytes), position, err);
}

static rj_status add(struct rj_key_index *index, const struct rj_new_key *keys, size_t count,
                     rj_error *err)
{
    const struct rj_key_index_state *state = &index->state;
    while (count > 0) {
        int64_t room =
            index->open_file ? state->geometry.entry_count - state->header.next_entry : 0;
        if (room == 0) {
            RJ_TRY(rj_key_index_commit(index, keys[0].log_offset, err));
            RJ_TRY(rj_key_index_complete(index, true, err));
            RJ_TRY(begin_file(index, err));
            continue;
        }
        size_t taken = RJ_MIN(count, (size_t)RJ_MIN(room, ENTRIES_PER_CALL));
        RJ_TRY(append_entries(index, keys, taken, err));
        keys += taken;
        count -= taken;
    }
    return RJ_OK;
}

rj_status rj_key_index_add(struct rj_key_index *index, const struct rj_new_key *keys, size_t count,
                           rj_error *err)
{
    return roll_back_unless_ok(index, add(index, keys, count, err));
}

rj_status rj_key_index_drop_below(struct rj_key_index *index, int64_t log_offset, rj_error *err)
{
    while (file_count(index) > 1) {
        int64_t oldest = name_at(index, 0);
        struct rj_index_header header;
        RJ_TRY(read_header(index, oldest, &header, err));
        if (header.last_log_offset >= log_offset)
            break;
        /* The state goes first, or a crash would leave an index that lacks a file. */
        index->state.oldest_name = name_at(index, 1);
        index->state.file_count--;
        RJ_TRY(roll_back_unless_ok(index, save(index, err)));
        rj_buf_drop(&index->names, sizeof oldest);
        RJ_TRY(remove_file(index, oldest, err));
    }
    return RJ_OK;
}

static bool may_match(const struct rj_key_search *search, const struct rj_index_header *header,
                      struct rj_index_entry entry)
{
    /* Both the header's time and the entry's are cut to seconds. Zero also stands for any time
     * before the first, which a clock that went back gives. */
    int64_t earliest_ms = header->first_ms + entry.seconds * INT64_C(1000);
    return entry.hash == search->hash && earliest_ms + 2000 > search->begin_ms &&
           (earliest_ms <= search->end_ms || entry.seconds == 0);
}

/* `slots` is the file's table, or NULL if the one on disk is whole. Leaves the search's number 0 at
 * the end of the chain. */
static rj_status follow_chain(const struct rj_key_index *index, rj_file *file,
                              const struct rj_index_header *header, const char *slots,
                              struct rj_key_search *search, rj_error *err)
{
    char bytes[RJ_INDEX_ENTRY_BYTES];
    size_t slot = slot_position(index, search->hash);
    if (search->number == 0 && header->last_ms >= search->begin_ms) {
        if (!slots)
            RJ_TRY(rj_file_read(file, bytes, RJ_INDEX_SLOT_BYTES,
                                RJ_INDEX_HEADER_BYTES + (int64_t)slot, err));
        search->number = rj_get_i32(slots ? slots + slot : bytes);
    }
    for (int64_t bound = header->next_entry, steps = 0; search->number != 0; steps++) {
        if (search->number < 0 || search->number >= bound)
            return rj_error_set(err, RJ_ECORRUPT,
                                "%s has a broken chain; remove %s and restart, to have it rebuilt",
                                file->path, index->directory);
        if (steps == RJ_SEARCH_STEP_ENTRIES || search->done)
            break;
        RJ_TRY(rj_file_read(file, bytes, sizeof bytes,
                            rj_index_entry_position(index->state.geometry, search->number), err));
        struct rj_index_entry entry = rj_index_entry_get(bytes);
        search->done = entry.log_offset < search->from_log_offset;
        if (!search->done && may_match(search, header, entry))
            search->log_offsets[search->count++] = entry.log_offset;
        bound = search->number;
        search->number = entry.previous;
    }
    return RJ_OK;
}

static rj_status search_sealed(const struct rj_key_index *index, struct rj_key_search *search,
                               rj_error *err)
{
    rj_file *file;
    struct rj_index_header header;
    RJ_TRY(open_by_name(index, search->name, RJ_OPEN_READ, &file, err));
    rj_status rc = rj_index_header_read(file, index->state.geometry, &header, err);
    if (rc == RJ_OK)
        rc = follow_chain(index, file, &header, NULL, search, err);
    rj_file_close(file);
    return rc;
}

static rj_status search_open(struct rj_key_index *index, struct rj_key_search *search,
                             rj_error *err)
{
    if (index->state.slotted < index->state.header.next_entry)
        RJ_TRY(need_slots(index, err));
    return follow_chain(index, index->open_file, &index->state.header, index->slots, search, err);
}

rj_status rj_key_index_search(struct rj_key_index *index, struct rj_key_search *search,
                              rj_error *err)
{
    search->count = 0;
    search->name = search->name > 0 ? search->name : index->state.open_name;
    size_t position = file_count(index);
    while (position > 0 && name_at(index, position - 1) != search->name)
        position--;
    search->done = position == 0; /* It has expired, and so have those before it. */
    if (search->done)
        return RJ_OK;
    RJ_TRY(position == file_count(index) ? search_open(index, search, err)
                                         : search_sealed(index, search, err));
    if (search->number == 0 && position > 1)
        search->name = name_at(index, position - 2);
    else if (search->number == 0)
        search->done = true;
    return RJ_OK;
}
