#include "storage/walk.h"

#include "storage/apply.h"
#include "storage/meta.h"
#include "storage/scan.h"
#include "storage/segment_reader.h"

enum {
    AT_LOG_OFFSET = 28,
    AT_SYS_FLAG = 36,
    AT_BODY_LENGTH = 84, /* With two IPv4 hosts. */
    HEAD_BYTES = AT_BODY_LENGTH + 2 * (RJ_HOST_V6_BYTES - RJ_HOST_V4_BYTES) + 4,
    BESIDE_BODY_MAX_BYTES = HEAD_BYTES + 4 + RJ_LONG_TOPIC_MAX_BYTES + UINT16_MAX,
    UNUSED_AFTER_ZERO_BYTES = 16 << 20, /* Spares reading the rest of an empty segment. */
};

/* The walk of one segment. */
struct pass {
    const struct rj_walk *walk;
    rj_store *store;
    struct rj_segment_reader reader;
    int64_t log_offset, end;
    rj_buf window;
    int64_t loaded; /* Where the window ends. */
    bool told_flaw;
};

static rj_status begin_pass(struct pass *pass, const struct rj_walk *walk, int64_t from,
                            rj_error *err)
{
    const struct rj_commitlog *log = &walk->store->log;
    *pass = (struct pass){.walk = walk,
                          .store = walk->store,
                          .log_offset = from,
                          .end = rj_segment_end(log, from),
                          .loaded = from};
    return rj_segment_reader_open(&pass->reader, walk->store, rj_segment_start(log, from), err);
}

static void end_pass(struct pass *pass)
{
    rj_segment_reader_close(&pass->reader);
    rj_buf_free(&pass->window);
}

/* Gives the bytes from `at` on: at least `size`, unless the segment ends first. `at` never goes
 * back, and no byte is passed over unread. */
static rj_status look(struct pass *pass, int64_t at, size_t size, rj_str *bytes, rj_error *err)
{
    rj_buf *window = &pass->window;
    const struct rj_log_range *range = &pass->walk->range;
    while (pass->loaded < RJ_MIN(at + (int64_t)size, pass->end)) {
        rj_tool_progress(pass->walk->tool, pass->loaded - range->from, range->to - range->from);
        rj_buf_drop(window, window->size - (size_t)RJ_MAX(pass->loaded - at, 0));
        size_t more = (size_t)RJ_MIN(pass->end - pass->loaded, RJ_READ_CHUNK_BYTES);
        char *out = rj_buf_extend(window, more);
        if (!out)
            return rj_error_nomem(err);
        RJ_TRY(rj_segment_read(&pass->reader, pass->loaded, more, out, err));
        pass->loaded += (int64_t)more;
    }
    size_t held = (size_t)(pass->loaded - at);
    *bytes = (rj_str){held > 0 ? window->data + window->size - held : "", held};
    return RJ_OK;
}

/* So that a damaged size cannot make us hold a whole segment. */
static bool size_fits_body(const char *head, size_t size)
{
    int32_t sys_flag = rj_get_i32(head + AT_SYS_FLAG);
    int wide_hosts = !!(sys_flag & RJ_SYS_BORN_HOST_V6) + !!(sys_flag & RJ_SYS_STORE_HOST_V6);
    size_t body =
        rj_get_u32(head + AT_BODY_LENGTH + wide_hosts * (RJ_HOST_V6_BYTES - RJ_HOST_V4_BYTES));
    return size <= body + BESIDE_BODY_MAX_BYTES;
}

/* Judges what lies at `at`. On RJ_OK `*size` is the record's, or 0 for the end marker. On
 * RJ_ECORRUPT it is the record's if its lengths agree with each other, and otherwise 0. */
static rj_status judge(struct pass *pass, int64_t at, struct rj_record *record, size_t *size,
                       rj_error *err)
{
    rj_str bytes;
    size_t claimed;
    *size = 0;
    RJ_TRY(look(pass, at, HEAD_BYTES, &bytes, err));
    if (bytes.size < RJ_RECORD_PREFIX_BYTES)
        return rj_error_set(err, RJ_ECORRUPT, "no record can begin here");
    RJ_TRY(rj_scan_measure(&pass->store->log, at, bytes.data, &claimed, err));
    if (claimed == 0)
        return RJ_OK;
    if (claimed > HEAD_BYTES && !size_fits_body(bytes.data, claimed))
        return rj_error_set(err, RJ_ECORRUPT, "the record's lengths do not add up");
    RJ_TRY(look(pass, at, claimed, &bytes, err));
    bytes.size = claimed;
    rj_status rc = rj_scan_check(at, bytes, rj_stamps_cover(pass->store, at), record, err);
    if (rc == RJ_OK || rj_record_decode(bytes, record, NULL) == RJ_OK)
        *size = claimed;
    return rc;
}

/* A sender can put a record's likeness inside a body, where a search would come upon it. No queue
 * entry points there. */
static bool is_disowned(rj_store *store, const struct rj_record *record)
{
    const struct rj_topic *topic = rj_apply_topic_of(store, record);
    if (!topic || record->log_offset >= store->checkpoint.applied ||
        !rj_stamps_cover(store, record->log_offset))
        return false;
    const struct rj_queue *queue = rj_queue_find(topic, record->queue_id);
    if (!queue || record->queue_offset >= queue->entries.next)
        return true;
    char bytes[RJ_ENTRY_BYTES];
    size_t count = 1;
    return record->queue_offset >= queue->entries.floor &&
           rj_tool_entries(store, queue, record->queue_offset, &count, bytes, NULL) == RJ_OK &&
           rj_entry_is_set(rj_entry_get(bytes)) &&
           rj_entry_get(bytes).log_offset != record->log_offset;
}

/* Moves `*at` on to the next place that has a record's magic number and names its own offset, or
 * to the limit. */
static rj_status search(struct pass *pass, int64_t *at, int64_t limit, rj_error *err)
{
    while (*at + RJ_RECORD_MIN_BYTES <= limit) {
        rj_str bytes;
        RJ_TRY(look(pass, *at, RJ_RECORD_MIN_BYTES, &bytes, err));
        size_t places = bytes.size - RJ_RECORD_MIN_BYTES + 1;
        const char *magic = memchr(bytes.data + 4, RJ_RECORD_MAGIC >> 24, places);
        *at += magic ? magic - 4 - bytes.data : (int64_t)places;
        if (magic && rj_get_i64(magic - 4 + AT_LOG_OFFSET) == *at && *at < limit)
            return RJ_OK;
        *at += magic != NULL;
    }
    *at = limit;
    return RJ_OK;
}

/* From a damaged record of `size` bytes, or of unknown size, to the next thing that is sound. */
static rj_status pass_damage(struct pass *pass, size_t size, int64_t limit, rj_error *err)
{
    for (bool searched = false;;) {
        /* Only a place that the records themselves led to may be believed about its size. */
        searched |= size == 0;
        pass->log_offset += searched ? 1 : (int64_t)size;
        if (searched)
            RJ_TRY(search(pass, &pass->log_offset, limit, err));
        if (pass->log_offset >= limit) {
            pass->log_offset = limit;
            return RJ_OK;
        }
        struct rj_record record;
        rj_status rc = judge(pass, pass->log_offset, &record, &size, err);
        bool likeness = rc == RJ_OK && searched && size > 0 && is_disowned(pass->store, &record);
        if (rc != RJ_ECORRUPT && !likeness)
            return rc;
    }
}

/* A flipped bit can spoil a whole record's size or its stamp, but not both. */
static rj_status stops_short(struct pass *pass, struct rj_log_range range, bool *torn,
                             rj_error *err)
{
    char size[4], stamp[RJ_STAMP_BYTES];
    *torn = range.to - range.from < RJ_RECORD_MIN_BYTES;
    if (*torn)
        return RJ_OK;
    RJ_TRY(rj_segment_read(&pass->reader, range.from, sizeof size, size, err));
    RJ_TRY(rj_segment_read(&pass->reader, range.to - RJ_STAMP_BYTES, sizeof stamp, stamp, err));
    *torn = range.to - range.from + 1 < rj_get_u32(size) &&
            !rj_str_starts_with((rj_str){stamp, sizeof stamp}, RJ_PROPERTY_STAMP);
    return RJ_OK;
}

static rj_status tell_flaw(struct pass *pass, rj_error *err)
{
    const struct rj_walk *walk = pass->walk;
    if (!pass->reader.flawed || pass->told_flaw || !walk->flaw)
        return RJ_OK;
    pass->told_flaw = true;
    return walk->flaw(walk->context, pass->reader.span.start, pass->reader.flaw.text, err);
}

static rj_status tell_damage(struct pass *pass, size_t size, rj_error *why, rj_error *err)
{
    const struct rj_walk *walk = pass->walk;
    int64_t from = pass->log_offset, limit = RJ_MIN(pass->end, walk->range.to);
    int64_t applied = pass->store->checkpoint.applied, durable = pass->store->checkpoint.durable;
    if (from < durable) /* A record begins at each. */
        limit = RJ_MIN(limit, from < applied ? applied : durable);
    RJ_TRY(pass_damage(pass, size, limit, err));
    struct rj_damage damage = {.range = {from, pass->log_offset},
                               .ends_log = from >= durable && pass->log_offset == walk->range.to,
                               .text = why->text};
    if (damage.ends_log)
        RJ_TRY(stops_short(pass, damage.range, &damage.torn, err));
    rj_scan_locate(&pass->store->log, from, why);
    RJ_TRY(tell_flaw(pass, err));
    return walk->damage(walk->context, &damage, err);
}

/* Returns with `log_offset` still inside the range only at damage that nobody wants to be told. */
static rj_status run_pass(struct pass *pass, rj_error *err)
{
    const struct rj_walk *walk = pass->walk;
    if (!pass->reader.file && rj_tool_has_expired(pass->store, pass->log_offset)) {
        pass->log_offset = pass->end;
        return RJ_OK;
    }
    while (pass->log_offset < RJ_MIN(pass->end, walk->range.to)) {
        struct rj_record record;
        size_t size;
        rj_error why;
        rj_status rc = judge(pass, pass->log_offset, &record, &size, &why);
        if (rc == RJ_ECORRUPT && !walk->damage)
            return RJ_OK;
        if (rc == RJ_ECORRUPT) {
            RJ_TRY(tell_damage(pass, size, &why, err));
            continue;
        }
        if (rc != RJ_OK)
            return rj_error_set(err, rc, "%s", why.text);
        pass->log_offset = size > 0 ? pass->log_offset + (int64_t)size : pass->end;
        if (size > 0 && walk->record)
            RJ_TRY(walk->record(walk->context, &record, err));
    }
    /* Expanding needs every block, even one that holds no record. */
    for (rj_str unused; pass->reader.cold && walk->flaw && pass->loaded < pass->end;)
        RJ_TRY(look(pass, pass->loaded, 1, &unused, err));
    return tell_flaw(pass, err);
}

/* `*reached` is how far the log was walked. */
static rj_status walk_segments(const struct rj_walk *walk, int64_t *reached, rj_error *err)
{
    int64_t last = RJ_MAX(walk->range.to, walk->store->log.allocated);
    *reached = walk->range.from;
    for (int64_t at = walk->range.from; at < last;) {
        struct pass pass;
        rj_status rc = begin_pass(&pass, walk, at, err);
        if (rc == RJ_OK)
            rc = run_pass(&pass, err);
        end_pass(&pass);
        *reached = RJ_MIN(pass.log_offset, walk->range.to);
        if (rc != RJ_OK || *reached < RJ_MIN(pass.end, walk->range.to))
            return rc;
        at = pass.end;
    }
    return RJ_OK;
}

rj_status rj_walk(const struct rj_walk *walk, rj_error *err)
{
    int64_t reached;
    return walk_segments(walk, &reached, err);
}

/* Raises `*end` to just after the segment's last byte that is not zero. */
static rj_status find_last_byte(struct pass *pass, int64_t *end, rj_error *err)
{
    rj_str bytes = RJ_NO_STR;
    for (int64_t at = pass->log_offset, zeros_from = at;
         at < RJ_MIN(pass->end, zeros_from + UNUSED_AFTER_ZERO_BYTES); at += (int64_t)bytes.size) {
        RJ_TRY(look(pass, at, 1, &bytes, err));
        size_t used = bytes.size;
        while (used > 0 && bytes.data[used - 1] == 0)
            used--;
        if (used > 0)
            *end = zeros_from = at + (int64_t)used;
    }
    return RJ_OK;
}

rj_status rj_walk_find_range(rj_store *store, struct rj_log_range *range, rj_error *err)
{
    const struct rj_commitlog *log = &store->log;
    int64_t durable = RJ_MAX(store->checkpoint.durable, log->start);
    struct rj_walk tail = {.store = store, .range = {durable, RJ_MAX(durable, log->allocated)}};
    range->from = log->start;
    RJ_TRY(walk_segments(&tail, &range->to, err));
    if (rj_tool_is_running(store))
        return RJ_OK;
    rj_status rc = RJ_OK;
    for (int64_t at = range->to; at < log->allocated && rc == RJ_OK; at = rj_segment_end(log, at)) {
        struct pass pass;
        rc = begin_pass(&pass, &tail, at, err);
        if (rc == RJ_OK)
            rc = find_last_byte(&pass, &range->to, err);
        end_pass(&pass);
    }
    return rc;
}
