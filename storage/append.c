#include "storage/append.h"

#include "common/clock.h"
#include "storage/checkpoint.h"
#include "storage/feed.h"
#include "storage/flush.h"
#include "storage/meta.h"
#include "storage/scan.h"
#include "storage/space.h"

enum { RAW_RUN_RECORDS = 256 };

/* Takes the append lock whatever it returns. */
static rj_status begin(rj_store *store, bool stamped, bool ignores_watermarks, rj_error *err)
{
    rj_status rc = ignores_watermarks ? RJ_OK : rj_space_admit(store, err);
    if (rc == RJ_OK)
        rc = rj_checkpoint_if_overdue(store, err);
    pthread_mutex_lock(&store->append_lock);
    if (rc == RJ_OK)
        rc = rj_store_health(store, err);
    if (rc == RJ_OK && stamped != (store->stamped_from != INT64_MAX))
        rc = rj_stamps_set_from(store, store->written, stamped, err);
    return rc;
}

static void end(rj_store *store, int64_t written_before)
{
    int64_t written = store->written, half = store->log.segment_bytes / 2;
    bool checkpoint_due = written >= store->checkpoint_kick_offset;
    if (checkpoint_due)
        store->checkpoint_kick_offset = written + RJ_CHECKPOINT_LOG_BYTES;
    pthread_mutex_unlock(&store->append_lock);
    if (store->conf->flush_mode == RJ_FLUSH_SYNC && written > written_before)
        rj_worker_kick(&store->flusher);
    if (written + half >= store->log.allocated && store->prepare_status == RJ_OK)
        rj_worker_kick(&store->preparer);
    if (checkpoint_due)
        rj_worker_kick(&store->checkpointer);
}

static rj_status write_at_end(rj_store *store, rj_str bytes, rj_error *err)
{
    int64_t at = store->written;
    atomic_store_explicit(&store->write_began_ms, rj_monotonic_ms(), memory_order_relaxed);
    rj_status rc = rj_need_segment(store, at, err);
    if (rc == RJ_OK && rj_commitlog_needs_sync(&store->log, at))
        rc = rj_flush(store, err);
    if (rc == RJ_OK)
        rc = rj_commitlog_write(&store->log, at, bytes, err);
    atomic_store_explicit(&store->write_began_ms, 0, memory_order_relaxed);
    return rc;
}

/* Under the state lock. */
static void publish(rj_store *store, int64_t written, size_t message_count)
{
    store->written = written;
    store->appended_count += (int64_t)message_count;
    rj_advance_confirmed(store);
    rj_feeds_wake(store);
}

/* Ends the segment. Its successor is made first, so that a full disk leaves the segment open for
 * smaller messages. */
static rj_status roll(rj_store *store, rj_error *err)
{
    int64_t next = rj_segment_end(&store->log, store->written);
    RJ_TRY(rj_need_segment(store, next, err));
    char marker[RJ_RECORD_PREFIX_BYTES];
    rj_put_32(rj_put_32(marker, (uint32_t)(next - store->written)), RJ_SEGMENT_END_MAGIC);
    RJ_TRY(write_at_end(store, (rj_str){marker, sizeof marker}, err));
    rj_commitlog_seal(&store->log);
    rj_state_lock(store);
    publish(store, next, 0);
    rj_state_unlock(store);
    return RJ_OK;
}

/* How many of the items go into this segment with one write. */
static size_t run_length(const rj_store *store, const struct rj_batch_item *items, size_t count)
{
    int64_t written = store->written;
    int64_t room = rj_segment_end(&store->log, written) - written - RJ_RECORD_PREFIX_BYTES;
    size_t length = 0;
    for (; length < count; length++) {
        if (items[length].omitted)
            return length;
        room -= items[length].digest.entry.size_bytes;
        if (room < 0 || items[length].topic->deleted)
            break;
    }
    while (length > 0 && length < count && items[length].joined)
        length--;
    return length;
}

static rj_status write_run(rj_store *store, struct rj_batch_item *items, size_t count, char *bytes,
                           const rj_buf *hashes, rj_error *err)
{
    rj_status rc = RJ_OK;
    rj_state_lock(store);
    for (size_t i = 0; i < count && rc == RJ_OK; i++) {
        items[i].queue_offset =
            rj_apply_reserve(store, items[i].topic, items[i].queue_id, &items[i].digest);
        if (items[i].queue_offset < 0)
            rc = rj_error_nomem(err);
    }
    rj_state_unlock(store);

    int64_t start = store->written, now_ms = rj_fs_now_ms(store->fs);
    size_t size = 0;
    for (size_t i = 0; i < count && rc == RJ_OK; i++) {
        struct rj_entry *entry = &items[i].digest.entry;
        entry->log_offset = start + (int64_t)size;
        rj_record_stamp(bytes + size, items[i].queue_offset, entry->log_offset, now_ms);
        size += (size_t)entry->size_bytes;
    }
    if (rc == RJ_OK)
        rc = write_at_end(store, (rj_str){bytes, size}, err);

    rj_state_lock(store);
    for (size_t i = 0; i < count; i++) {
        if (rc == RJ_OK)
            rj_apply(store, &items[i].digest, hashes, now_ms);
        else
            rj_apply_cancel(store, &items[i].digest);
    }
    if (rc == RJ_OK)
        publish(store, start + (int64_t)size, count);
    rj_state_unlock(store);
    return rc;
}

rj_status rj_store_write(rj_store *store, rj_batch *batch, rj_error *err)
{
    struct rj_batch_item *items = rj_batch_items(batch);
    size_t count = rj_batch_count(batch), done = 0;
    char *bytes = batch->bytes.data;
    RJ_ASSERT(!store->is_replica);
    rj_status rc = begin(store, true, batch->ignores_watermarks, err);
    int64_t written_before = store->written;
    while (done < count && rc == RJ_OK) {
        bool passed = items[done].omitted || items[done].topic->deleted;
        size_t length = passed ? 1 : run_length(store, items + done, count - done);
        if (length == 0)
            rc = roll(store, err);
        else if (!passed)
            rc = write_run(store, items + done, length, bytes, &batch->hashes, err);
        for (; length > 0 && rc == RJ_OK; length--, done++) {
            items[done].status = passed ? RJ_ENOTFOUND : RJ_OK;
            bytes += items[done].digest.entry.size_bytes;
        }
    }
    end(store, written_before);
    /* A file that has vanished must not pass for a deleted topic. */
    rc = rc == RJ_ENOTFOUND ? RJ_EIO : rc;
    for (; done < count; done++)
        items[done].status = rc;
    return rc;
}

struct raw_run {
    struct rj_digest digests[RAW_RUN_RECORDS];
    int64_t store_ms[RAW_RUN_RECORDS];
    size_t count, size;
    rj_buf hashes;
};

/* Admits the whole records at the start of `bytes`, up to a marker. A fault after the first record
 * is left for the next run to report. */
static rj_status admit_raw_run(rj_store *store, rj_str bytes, bool stamped, struct raw_run *run,
                               rj_error *err)
{
    rj_status rc = RJ_OK;
    for (; run->count < RAW_RUN_RECORDS; run->count++) {
        rj_str rest = {bytes.data + run->size, bytes.size - run->size};
        int64_t at = store->written + (int64_t)run->size;
        size_t record_size;
        struct rj_record record;
        if (rest.size < RJ_RECORD_PREFIX_BYTES)
            break;
        rc = rj_scan_measure(&store->log, at, rest.data, &record_size, err);
        if (rc != RJ_OK || record_size == 0 || record_size > rest.size)
            break;
        rc = rj_scan_check(at, rest, stamped, &record, err);
        rj_state_lock(store);
        if (rc == RJ_OK)
            rc = rj_apply_admit(store, &record, &run->digests[run->count], &run->hashes, err);
        rj_state_unlock(store);
        if (rc != RJ_OK)
            break;
        run->store_ms[run->count] = record.store_ms;
        run->size += record_size;
    }
    return run->count > 0 ? RJ_OK : rc;
}

static rj_status write_raw_run(rj_store *store, rj_str bytes, bool stamped, rj_error *err)
{
    struct raw_run run = {.count = 0};
    rj_status rc = admit_raw_run(store, bytes, stamped, &run, err);
    if (rc == RJ_OK && run.count > 0)
        rc = write_at_end(store, (rj_str){bytes.data, run.size}, err);
    else if (rc == RJ_OK && rj_get_u32(bytes.data + 4) == RJ_SEGMENT_END_MAGIC)
        rc = roll(store, err);
    rj_state_lock(store);
    for (size_t i = 0; i < run.count; i++) {
        if (rc == RJ_OK)
            rj_apply(store, &run.digests[i], &run.hashes, run.store_ms[i]);
        else
            rj_apply_cancel(store, &run.digests[i]);
    }
    if (rc == RJ_OK)
        publish(store, store->written + (int64_t)run.size, run.count);
    rj_state_unlock(store);
    rj_buf_free(&run.hashes);
    return rc;
}

rj_status rj_store_write_raw(rj_store *store, int64_t log_offset, rj_str bytes, bool stamped,
                             int64_t *taken, rj_error *err)
{
    rj_status rc = begin(store, stamped, false, err);
    int64_t written_before = store->written;
    if (rc == RJ_OK && log_offset != written_before)
        rc = rj_error_set(err, RJ_EINVAL, "the log ends at %" PRId64 ", not at %" PRId64,
                          written_before, log_offset);
    *taken = 0;
    while (rc == RJ_OK && *taken + RJ_RECORD_PREFIX_BYTES <= (int64_t)bytes.size) {
        rj_str rest = {bytes.data + *taken, bytes.size - (size_t)*taken};
        rc = write_raw_run(store, rest, stamped, err);
        if (store->written == log_offset + *taken)
            break;
        *taken = store->written - log_offset;
    }
    end(store, written_before);
    return rc;
}
