/* The survey's comparison of queues with the log. A queue's records come in the order of their
 * numbers, so each sound record is held against its entry, and each entry that the records skip
 * belongs to a message that has expired or is lost. */
#include <stdlib.h>

#include "storage/meta.h"
#include "storage/pending.h"
#include "storage/scan.h"
#include "storage/survey.h"

enum { READ_AHEAD_BYTES = 32 << 20, READ_AHEAD_MIN_ENTRIES = 8, READ_AHEAD_MAX_ENTRIES = 2048 };

static bool lacks_files(rj_store *store, const struct rj_queue *queue)
{
    if (queue->entries.filed == queue->entries.origin)
        return false;
    rj_path path;
    rj_buf names = {0};
    rj_status rc =
        rj_fs_list(store->fs, rj_tool_queue_directory(store, queue, &path), &names, NULL);
    bool none = rc == RJ_ENOTFOUND || (rc == RJ_OK && names.size == 0);
    rj_buf_free(&names);
    return none;
}

static rj_str key_of(struct rj_queue *const *queue)
{
    return (rj_str){(const char *)queue, sizeof(void *)};
}

/* Made on first use. NULL when memory runs out. */
static struct rj_queue_survey *state_of(struct rj_survey *survey, struct rj_queue *queue)
{
    struct rj_queue_survey *state;
    RJ_HASH_FIND(survey->queues, key_of(&queue), state);
    if (state || !(state = malloc(sizeof *state)))
        return state;
    *state = (struct rj_queue_survey){.queue = queue,
                                      .expected = queue->entries.floor,
                                      .last_bad = -2,
                                      .absent = lacks_files(survey->store, queue)};
    if (RJ_HASH_ADD(survey->queues, key_of(&state->queue), state))
        return state;
    free(state);
    return NULL;
}

rj_status rj_survey_queues_begin(struct rj_survey *survey, rj_error *err)
{
    rj_store *store = survey->store;
    size_t absent_count = 0;
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        RJ_QUEUES_EACH (queue, topic) {
            const struct rj_queue_survey *state = state_of(survey, queue);
            if (!state)
                return rj_error_nomem(err);
            absent_count += state->absent && rj_tool_floor(store, queue) != RJ_TOPIC_GONE;
        }
    }
    if (absent_count > 0)
        rj_survey_tell(survey, RJ_NOTICE,
                       "the next start rebuilds the queues that have no files in %s (%zu)",
                       store->queue_directory, absent_count);
    return RJ_OK;
}

static void blame_entry(struct rj_survey *survey, struct rj_queue_survey *state,
                        int64_t queue_offset, const char *why)
{
    rj_store *store = survey->store;
    const struct rj_queue *queue = state->queue;
    bool continues = queue_offset == state->last_bad + 1;
    if (!continues && rj_tool_floor(store, queue) > queue_offset)
        return;
    state->last_bad = queue_offset;
    if (continues)
        return;
    rj_path path;
    if (queue_offset < queue->entries.filed)
        rj_queue_files_path(&store->queue_files, rj_queue_name_of(queue), queue_offset, &path);
    else
        rj_store_path(store, "ramjet/state.mdb", &path);
    /* A rebuild replays the journal's entries too, but only the lack of files brings one on. */
    state->damaged = queue->entries.filed > queue->entries.origin;
    rj_survey_tell(survey, state->damaged ? RJ_FAULT : RJ_LASTING_FAULT,
                   "%s: entry %" PRId64 " of %s queue %d %s", path.text, queue_offset,
                   queue->topic->name.data, queue->id, why);
}

/* Records that are sound, but whose numbers cannot be. */
static void blame_numbering(struct rj_survey *survey, struct rj_queue_survey *state,
                            int64_t queue_offset, int64_t log_offset, const char *why)
{
    const struct rj_queue *queue = state->queue;
    if (state->has_gap || rj_tool_floor(survey->store, queue) > queue_offset)
        return;
    state->has_gap = true;
    rj_error text;
    rj_error_format(&text, "message %" PRId64 " of %s queue %d %s", queue_offset,
                    queue->topic->name.data, queue->id, why);
    rj_scan_locate(&survey->store->log, log_offset, &text);
    rj_survey_tell(survey, RJ_LASTING_FAULT, "%s", text.text);
}

/* `*known` is false if there is no entry to judge, and then `*trouble` may say why. */
static rj_status read_entry(struct rj_survey *survey, struct rj_queue_survey *state,
                            int64_t queue_offset, struct rj_entry *entry, bool *known,
                            const char **trouble, rj_error *err)
{
    const struct rj_consume_queue *entries = &state->queue->entries;
    *known = false;
    *trouble = NULL;
    if (queue_offset >= entries->next || (state->absent && queue_offset < entries->filed))
        return RJ_OK;
    size_t at = (size_t)(queue_offset - state->entries_first) * RJ_ENTRY_BYTES;
    if (at >= state->entries.size && queue_offset >= state->unreadable_until) {
        size_t count = READ_AHEAD_BYTES / RJ_ENTRY_BYTES / (HASH_COUNT(survey->queues) + 1);
        count = RJ_MAX(RJ_MIN(count, READ_AHEAD_MAX_ENTRIES), READ_AHEAD_MIN_ENTRIES);
        rj_buf_clear(&state->entries);
        char *out = rj_buf_reserve(&state->entries, count * RJ_ENTRY_BYTES);
        if (!out)
            return rj_error_nomem(err);
        rj_status rc = rj_tool_entries(survey->store, state->queue, queue_offset, &count, out, err);
        if (rc != RJ_OK && rc != RJ_ENOTFOUND && rc != RJ_ECORRUPT)
            return rc;
        state->entries_first = queue_offset;
        state->entries.size = rc == RJ_OK ? count * RJ_ENTRY_BYTES : 0;
        state->unreadable_until = rc == RJ_OK ? 0 : queue_offset + (int64_t)count;
        at = 0;
    }
    *known = at < state->entries.size;
    if (*known)
        *entry = rj_entry_get(state->entries.data + at);
    else
        *trouble = "cannot be read: the file is missing or cut short";
    survey->check->entry_count += *known;
    return RJ_OK;
}

static bool lies_in_damage(const struct rj_survey *survey, struct rj_entry entry,
                           struct rj_log_range within)
{
    const struct rj_wound *wound = rj_survey_wound_after(survey, entry.log_offset);
    return wound && entry.size_bytes >= RJ_RECORD_MIN_BYTES &&
           entry.log_offset >= RJ_MAX(wound->range.from, within.from) &&
           entry.log_offset + entry.size_bytes <= RJ_MIN(wound->range.to, within.to);
}

static void tell_loss(struct rj_survey *survey, const struct rj_queue *queue, int64_t end,
                      int64_t count)
{
    survey->check->lost_count += count;
    if (count == 1)
        rj_survey_tell(survey, RJ_LOSS, "message %" PRId64 " of %s queue %d", end - 1,
                       queue->topic->name.data, queue->id);
    else if (count > 1)
        rj_survey_tell(survey, RJ_LOSS, "messages %" PRId64 " to %" PRId64 " of %s queue %d",
                       end - count, end - 1, queue->topic->name.data, queue->id);
}

/* Accounts for the numbers below `end` that no sound record before `log_offset` has. */
static rj_status settle_skipped(struct rj_survey *survey, struct rj_queue_survey *state,
                                int64_t end, int64_t log_offset, rj_error *err)
{
    int64_t log_start = survey->store->log.start, lost_count = 0;
    struct rj_log_range within = {state->last_end, log_offset};
    const struct rj_wound *wound = rj_survey_wound_after(survey, within.from);
    bool after_damage = wound && wound->range.from < within.to;
    bool may_have_expired = log_start > 0 && state->last_end <= log_start;
    for (; state->expected < end; state->expected++) {
        struct rj_entry entry;
        bool known;
        const char *trouble;
        RJ_TRY(read_entry(survey, state, state->expected, &entry, &known, &trouble, err));
        bool set = known && rj_entry_is_set(entry);
        bool placed = set && lies_in_damage(survey, entry, within);
        if (may_have_expired && !placed && (!set || entry.log_offset < log_start))
            continue;
        if (!after_damage && !may_have_expired) {
            blame_numbering(survey, state, state->expected, log_offset, "is nowhere before here");
            continue;
        }
        if (!placed && (known || trouble))
            blame_entry(survey, state, state->expected,
                        trouble ? trouble : "does not point at its message");
        if (!placed && may_have_expired)
            continue;
        may_have_expired = false;
        lost_count++;
        if (state->expected >= state->queue->entries.next) /* Where a start will replay it. */
            within.from = RJ_MAX(within.from, survey->store->checkpoint.applied);
        struct rj_casualty casualty = {state->queue, state->expected, {0, 0}, within};
        if (placed) {
            casualty.extent = (struct rj_extent){entry.log_offset, (size_t)entry.size_bytes};
            within.from = entry.log_offset + entry.size_bytes;
        }
        if (survey->for_repair)
            rj_buf_add(&survey->casualties, &casualty, sizeof casualty);
    }
    tell_loss(survey, state->queue, end, lost_count);
    return survey->casualties.failed ? rj_error_nomem(err) : RJ_OK;
}

/* A waiter's is its due time. Where Apache has made the entry, it is the tag's hash after all, or
 * for a delay a time that only Apache's levels explain. */
static bool fits(int64_t tag_code, const struct rj_topic *topic, const struct rj_record *record)
{
    rj_str properties = record->properties;
    int64_t hash = rj_java_hash(0, rj_properties_find(properties, RJ_PROPERTY_TAGS));
    return tag_code == hash || topic->first_line == RJ_LINE_FIRST_DELAY ||
           (topic->first_line >= 0 &&
            tag_code == rj_properties_int(properties, RJ_PROPERTY_DUE, hash));
}

static rj_status compare_entry(struct rj_survey *survey, struct rj_queue_survey *state,
                               const struct rj_record *record, bool stamped, rj_error *err)
{
    struct rj_entry entry;
    bool known;
    const char *trouble;
    RJ_TRY(read_entry(survey, state, record->queue_offset, &entry, &known, &trouble, err));
    /* Apache keeps other things in a tag code, and a void record has lost its tag. */
    bool has_tag_code = stamped && !(record->sys_flag & RJ_SYS_VOID);
    if (known &&
        (entry.log_offset != record->log_offset || entry.size_bytes != (int32_t)record->size_bytes))
        trouble = "does not point at its message";
    else if (known && has_tag_code && !fits(entry.tag_code, state->queue->topic, record))
        trouble = "has the wrong tag code";
    if (trouble)
        blame_entry(survey, state, record->queue_offset, trouble);
    return RJ_OK;
}

rj_status rj_survey_queues_see(struct rj_survey *survey, struct rj_topic *topic,
                               const struct rj_record *record, rj_error *err)
{
    rj_store *store = survey->store;
    struct rj_queue *queue = rj_queue_get(topic, record->queue_id);
    struct rj_queue_survey *state = queue ? state_of(survey, queue) : NULL;
    if (!state)
        return rj_error_nomem(err);
    const struct rj_consume_queue *entries = &queue->entries;
    bool applied = record->log_offset < store->checkpoint.applied;
    bool stamped = rj_stamps_cover(store, record->log_offset);
    if (record->queue_offset < state->expected ||
        (applied && record->queue_offset >= entries->next)) {
        /* Apache leaves records that no entry names, such as those of a topic's earlier life. */
        if (applied && stamped && record->queue_offset >= entries->floor)
            blame_numbering(survey, state, record->queue_offset, record->log_offset,
                            "has no place in its queue");
        return RJ_OK;
    }
    /* Past its entries, a queue cannot have lost more messages than the log has room for. */
    int64_t room = (record->log_offset - state->last_end) / RJ_RECORD_MIN_BYTES;
    if (record->queue_offset - room > RJ_MAX(state->expected, entries->next))
        return RJ_OK;
    if (record->queue_offset > state->expected)
        RJ_TRY(settle_skipped(survey, state, record->queue_offset, record->log_offset, err));
    state->expected = record->queue_offset + 1;
    state->last_end = record->log_offset + record->size_bytes;
    return compare_entry(survey, state, record, stamped, err);
}

rj_status rj_survey_queues_finish(struct rj_survey *survey, rj_error *err)
{
    RJ_HASH_EACH (struct rj_queue_survey, state, survey->queues)
        RJ_TRY(settle_skipped(survey, state, state->queue->entries.next,
                              survey->store->checkpoint.durable, err));
    return RJ_OK;
}

void rj_survey_queues_free(struct rj_survey *survey)
{
    struct rj_queue_survey *first = survey->queues;
    HASH_CLEAR(hh, survey->queues);
    RJ_HASH_EACH (struct rj_queue_survey, state, first) {
        rj_buf_free(&state->entries);
        free(state);
    }
}
