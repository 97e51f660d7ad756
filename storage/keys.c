#include "storage/keys.h"

#include "storage/fetch.h"
#include "storage/meta.h"

enum {
    STATE_WORDS = sizeof(struct rj_key_index_state) / sizeof(int64_t),
    KEYS_PER_LOCK = 2048,
    UNSLOTTED_MAX = 2 << 20,   /* Entries that the first use after a crash has to read. */
    IDLE_CHECKPOINTS_MAX = 10, /* Then the slots' memory is given back. */
};

static rj_status save_state(void *context, const struct rj_key_index_state *state, rj_error *err)
{
    rj_store *store = context;
    int64_t words[STATE_WORDS];
    memcpy(words, state, sizeof words);
    rj_txn txn = rj_txn_write(store->kv);
    rj_meta_put(&txn, RJ_META_INDEX, words, STATE_WORDS);
    return rj_txn_commit(&txn, err);
}

static const struct rj_new_key *new_keys(const rj_store *store)
{
    return RJ_BUF_ITEMS(&store->new_keys, struct rj_new_key);
}

/* How many of the new keys belong to records below `log_offset`. Under the state lock. */
static size_t count_below(const rj_store *store, int64_t log_offset)
{
    size_t low = 0, high = RJ_BUF_COUNT(&store->new_keys, struct rj_new_key);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (new_keys(store)[middle].log_offset < log_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Lets go of the new keys that the files now have. */
static void settle(rj_store *store)
{
    int64_t indexed = store->key_index.committed.indexed_log_offset;
    rj_state_lock(store);
    rj_buf_drop(&store->new_keys, count_below(store, indexed) * sizeof(struct rj_new_key));
    if (store->new_keys.size == 0 && store->reserved_keys == 0)
        rj_buf_free(&store->new_keys);
    store->new_key_count = (int64_t)RJ_BUF_COUNT(&store->new_keys, struct rj_new_key);
    store->indexed_log_offset = indexed;
    store->index_bytes = rj_key_index_bytes(&store->key_index);
    rj_state_unlock(store);
}

rj_status rj_keys_load(rj_store *store, rj_error *err)
{
    int64_t words[STATE_WORDS] = {0};
    rj_txn txn = rj_txn_read(store->kv);
    rj_status rc = rj_meta_get(&txn, RJ_META_INDEX, words, STATE_WORDS, err);
    rj_txn_abort(&txn);
    RJ_TRY(rc);
    struct rj_key_index_state saved;
    memcpy(&saved, words, sizeof saved);
    bool is_saved = saved.geometry.slot_count > 0;
    struct rj_index_geometry geometry = {store->conf->index_slot_count,
                                         store->conf->index_entry_count};
    store->key_index = (struct rj_key_index){.fs = store->fs,
                                             .directory = store->index_directory,
                                             .read_only = store->read_only,
                                             .save = save_state,
                                             .context = store};
    /* A tool that only looks is not told the settings that the index was made with. */
    RJ_TRY(rj_key_index_load(&store->key_index,
                             store->read_only && is_saved ? saved.geometry : geometry,
                             is_saved ? &saved : NULL, store->logger, err));
    settle(store);
    return RJ_OK;
}

static rj_status add_new_keys(rj_store *store, int64_t log_offset, size_t *added, rj_error *err)
{
    for (*added = 0;;) {
        struct rj_new_key keys[KEYS_PER_LOCK];
        rj_state_lock(store);
        size_t count = count_below(store, log_offset) - *added;
        count = RJ_MIN(count, KEYS_PER_LOCK);
        if (count > 0)
            memcpy(keys, new_keys(store) + *added, count * sizeof *keys);
        rj_state_unlock(store);
        if (count == 0)
            return RJ_OK;
        RJ_TRY(rj_key_index_add(&store->key_index, keys, count, err));
        *added += count;
    }
}

static rj_status checkpoint(rj_store *store, int64_t log_offset, bool complete, rj_error *err)
{
    struct rj_key_index *index = &store->key_index;
    size_t added = 0;
    if (store->conf->index_enabled && log_offset > index->state.indexed_log_offset) {
        RJ_TRY(add_new_keys(store, log_offset, &added, err));
        RJ_TRY(rj_key_index_commit(index, log_offset, err));
    }
    store->index_idle_checkpoints =
        added > 0 ? 0 : RJ_MIN(store->index_idle_checkpoints + 1, IDLE_CHECKPOINTS_MAX);
    bool idle = store->index_idle_checkpoints == IDLE_CHECKPOINTS_MAX;
    if (complete || idle || index->state.header.next_entry - index->state.slotted >= UNSLOTTED_MAX)
        return rj_key_index_complete(index, idle, err);
    return RJ_OK;
}

rj_status rj_keys_checkpoint(rj_store *store, int64_t log_offset, bool complete, rj_error *err)
{
    pthread_mutex_lock(&store->index_lock);
    rj_status rc = checkpoint(store, log_offset, complete, err);
    settle(store);
    pthread_mutex_unlock(&store->index_lock);
    return rc;
}

/* Entries past the offset stay in the files; they lead to no record with their key, or to one that
 * is found anyway. */
rj_status rj_keys_rewind(rj_store *store, int64_t log_offset, rj_error *err)
{
    pthread_mutex_lock(&store->index_lock);
    rj_state_lock(store);
    store->new_keys.size = count_below(store, log_offset) * sizeof(struct rj_new_key);
    rj_state_unlock(store);
    rj_status rc = RJ_OK;
    if (log_offset < store->key_index.state.indexed_log_offset)
        rc = rj_key_index_commit(&store->key_index, log_offset, err);
    settle(store);
    pthread_mutex_unlock(&store->index_lock);
    return rc;
}

rj_status rj_keys_drop_expired(rj_store *store, rj_error *err)
{
    pthread_mutex_lock(&store->index_lock);
    rj_status rc = rj_key_index_drop_below(&store->key_index, store->log.start, err);
    settle(store);
    pthread_mutex_unlock(&store->index_lock);
    return rc;
}

struct search {
    rj_store *store;
    struct rj_key_query *query;
    rj_buf *out;
    size_t size_before;
    rj_buf found; /* Log offsets. */
    int64_t lowest_found;
    rj_status status;
    rj_error *err;
    bool done;
};

static bool matches(const struct rj_key_query *query, const struct rj_record *record)
{
    if (!rj_str_equal(record->topic, query->topic) || record->store_ms < query->begin_ms ||
        record->store_ms > query->end_ms)
        return false;
    rj_str tag;
    struct rj_keys keys;
    rj_properties_for_indexes(record->properties, &tag, &keys);
    if (query->unique_only)
        keys.words = RJ_NO_STR;
    for (rj_str key; rj_keys_next(&keys, &key);) {
        if (rj_str_equal(key, query->key))
            return true;
    }
    return false;
}

static bool was_found(const struct search *search, int64_t log_offset)
{
    /* Offsets nearly always descend, which settles it. */
    for (size_t i = search->query->count; log_offset >= search->lowest_found && i-- > 0;) {
        if (RJ_BUF_ITEMS(&search->found, int64_t)[i] == log_offset)
            return true;
    }
    return false;
}

static bool try_candidate(void *context, int64_t log_offset)
{
    struct search *search = context;
    struct rj_key_query *query = search->query;
    if (was_found(search, log_offset))
        return true;
    struct rj_record record;
    size_t size = search->out->size;
    rj_status rc = rj_store_fetch_at(search->store, log_offset, search->out, &record, search->err);
    bool wanted = rc == RJ_OK && matches(query, &record);
    bool fits = query->count == 0 || search->out->size - search->size_before <= query->max_bytes;
    if (wanted && fits) {
        rj_buf_add(&search->found, &log_offset, sizeof log_offset);
        rc = search->found.failed ? rj_error_nomem(search->err) : RJ_OK;
        search->lowest_found = RJ_MIN(search->lowest_found, log_offset);
        query->count += rc == RJ_OK;
    } else {
        search->out->size = size;
    }
    search->status = rc == RJ_ENOTFOUND ? RJ_OK : rc;
    search->done = search->status != RJ_OK || (wanted && !fits) || query->count >= query->max_count;
    return !search->done;
}

/* With the index lock held, keys are only added at the end. */
static void search_new_keys(struct search *search, int32_t hash)
{
    rj_store *store = search->store;
    for (size_t position = (size_t)store->new_key_count; position > 0 && !search->done;) {
        int64_t candidate = -1;
        rj_state_lock(store);
        for (size_t left = 4 * KEYS_PER_LOCK; left > 0 && position > 0 && candidate < 0; left--) {
            if (new_keys(store)[--position].hash == hash)
                candidate = new_keys(store)[position].log_offset;
        }
        rj_state_unlock(store);
        if (candidate >= 0)
            try_candidate(search, candidate);
    }
}

rj_status rj_store_query_keys(rj_store *store, struct rj_key_query *query, rj_buf *out,
                              rj_error *err)
{
    query->count = 0;
    query->indexed_log_offset = store->confirmed;
    if (!store->conf->index_enabled)
        return rj_error_set(err, RJ_EINVAL, "keys are not indexed (messageIndexEnable)");
    struct search search = {.store = store,
                            .query = query,
                            .out = out,
                            .size_before = out->size,
                            .lowest_found = INT64_MAX,
                            .err = err,
                            .done = query->max_count == 0};
    int32_t hash = rj_key_hash(rj_key_hash_of_topic(query->topic), query->key);
    rj_status rc = RJ_OK;
    pthread_mutex_lock(&store->index_lock);
    search_new_keys(&search, hash);
    if (!search.done)
        rc = rj_key_index_find(&store->key_index, hash, query->begin_ms, query->end_ms,
                               try_candidate, &search, err);
    pthread_mutex_unlock(&store->index_lock);
    rj_buf_free(&search.found);
    return rc == RJ_OK ? search.status : rc;
}
