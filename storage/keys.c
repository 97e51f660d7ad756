#include "storage/keys.h"

#include "storage/fetch.h"
#include "storage/meta.h"

enum {
    STATE_WORDS = sizeof(struct rj_key_index_state) / sizeof(int64_t),
    KEYS_PER_LOCK = 2048,
    EXAMINED_MAX = 2 << 20,    /* Entries, by one query. */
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

static void try_candidate(struct search *search, int64_t log_offset)
{
    struct rj_key_query *query = search->query;
    if (was_found(search, log_offset) ||
        (query->below_log_offset > 0 && log_offset >= query->below_log_offset))
        return;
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
}

/* A key that reaches the files meanwhile is found there afterwards. */
static void search_new_keys(struct search *search, const struct rj_key_search *wanted)
{
    rj_store *store = search->store;
    for (int64_t below = INT64_MAX; below > wanted->from_log_offset && !search->done;) {
        bool found = false;
        rj_state_lock(store);
        size_t position = count_below(store, below);
        for (size_t seen = 0; position > 0 && !found; position--, seen++) {
            const struct rj_new_key *key = &new_keys(store)[position - 1];
            if (seen >= 4 * KEYS_PER_LOCK && key->log_offset < below)
                break;
            below = key->log_offset;
            found = key->hash == wanted->hash && key->store_seconds >= wanted->begin_ms / 1000 &&
                    key->store_seconds <= wanted->end_ms / 1000;
        }
        rj_state_unlock(store);
        if (found)
            try_candidate(search, below);
        if (position == 0)
            return;
    }
}

/* The lock is held for a step at a time, since checkpoints need it, and so in the end sends. */
static rj_status search_files(struct search *search, struct rj_key_search *wanted, rj_error *err)
{
    rj_store *store = search->store;
    for (int examined = 0; !search->done && !wanted->done; examined += RJ_SEARCH_STEP_ENTRIES) {
        if (examined >= EXAMINED_MAX)
            return rj_error_set(err, RJ_ETOOBIG,
                                "over %d newer messages have that key; find them by time instead",
                                EXAMINED_MAX);
        pthread_mutex_lock(&store->index_lock);
        rj_status rc = rj_key_index_search(&store->key_index, wanted, err);
        pthread_mutex_unlock(&store->index_lock);
        RJ_TRY(rc);
        for (size_t i = 0; i < wanted->count && !search->done; i++)
            try_candidate(search, wanted->log_offsets[i]);
    }
    return search->status;
}

rj_status rj_store_query_keys(rj_store *store, struct rj_key_query *query, rj_buf *out,
                              rj_error *err)
{
    query->count = 0;
    query->indexed_log_offset = store->confirmed;
    if (!store->conf->index_enabled)
        return rj_error_set(err, RJ_EINVAL, "keys are not indexed (messageIndexEnable)");
    struct rj_key_search wanted = {.hash =
                                       rj_key_hash(rj_key_hash_of_topic(query->topic), query->key),
                                   .begin_ms = query->begin_ms,
                                   .end_ms = query->end_ms};
    rj_state_lock(store);
    const struct rj_topic *topic = rj_topic_find(store, query->topic);
    wanted.from_log_offset =
        RJ_MAX(topic ? topic->created_log_offset : INT64_MAX, store->log.start);
    rj_state_unlock(store);
    struct search search = {.store = store,
                            .query = query,
                            .out = out,
                            .size_before = out->size,
                            .lowest_found = INT64_MAX,
                            .err = err,
                            .done = query->max_count == 0};
    search_new_keys(&search, &wanted);
    rj_status rc = search_files(&search, &wanted, err);
    rj_buf_free(&search.found);
    return rc;
}
