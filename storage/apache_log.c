#include "storage/apache_log.h"

#include "storage/apache_queues.h"
#include "storage/apply.h"
#include "storage/scan.h"

static bool ends_scan(rj_status rc)
{
    return rc == RJ_ENOTFOUND || rc == RJ_ECORRUPT;
}

/* Where the stamped records that begin at `from` end. */
static rj_status end_of_stamps(rj_store *known, struct rj_log_range range, int64_t *end,
                               rj_error *err)
{
    struct rj_scan scan = {.store = known, .log_offset = range.from};
    struct rj_record record;
    rj_status rc;
    while ((rc = rj_scan_next(&scan, range.to, &record, err)) == RJ_OK)
        continue;
    *end = RJ_MIN(scan.log_offset, range.to);
    rj_scan_free(&scan);
    return ends_scan(rc) ? RJ_OK : rc;
}

/* A cut of Apache's deletes all later segments. So the newest segment that begins with a stamped
 * record has the last of them, and nothing before it was overwritten. */
rj_status rj_apache_survey_stamps(struct rj_apache_survey *survey, rj_error *err)
{
    rj_store *known = survey->known;
    const struct rj_commitlog *log = &known->log;
    survey->is_intact = true;
    survey->scan_max = INT64_MAX;
    for (size_t count; (count = RJ_BUF_COUNT(&known->stamped, struct rj_log_range)) > 0;) {
        struct rj_log_range *range = &RJ_BUF_ITEMS(&known->stamped, struct rj_log_range)[count - 1];
        int64_t lowest = RJ_MAX(range->from, log->start), end = lowest;
        int64_t expected = RJ_MIN(range->to, known->checkpoint.applied);
        int64_t from = RJ_MAX(RJ_MIN(expected, log->allocated), lowest + 1);
        while (from > lowest && end <= from && range->to > lowest) {
            from = RJ_MAX(rj_segment_start(log, from - 1), lowest);
            RJ_TRY(end_of_stamps(known, (struct rj_log_range){from, range->to}, &end, err));
        }
        if (end < expected) {
            survey->is_intact = false;
            survey->scan_max = rj_segment_start(log, end);
        }
        known->stamped_from = INT64_MAX;
        range->to = end;
        if (end > lowest)
            break;
        known->stamped.size -= sizeof *range;
    }
    return RJ_OK;
}

rj_status rj_apache_survey_time_at(const struct rj_apache_survey *survey, int64_t log_offset,
                                   int64_t *store_ms, rj_error *err)
{
    struct rj_scan scan = {.store = survey->known, .log_offset = log_offset};
    struct rj_record record;
    rj_status rc = rj_scan_next(&scan, log_offset + 1, &record, err);
    *store_ms = rc == RJ_OK ? record.store_ms : -1;
    rj_scan_free(&scan);
    return ends_scan(rc) ? RJ_OK : rc;
}

rj_status rj_apache_survey_segment_at(const struct rj_apache_survey *survey, int64_t store_ms,
                                      int64_t *log_offset, rj_error *err)
{
    const struct rj_commitlog *log = &survey->known->log;
    for (*log_offset = log->allocated; *log_offset > log->start;) {
        int64_t first_ms;
        *log_offset -= log->segment_bytes;
        RJ_TRY(rj_apache_survey_time_at(survey, *log_offset, &first_ms, err));
        if (first_ms >= 0 && first_ms <= store_ms)
            break;
    }
    return RJ_OK;
}

struct ending {
    struct rj_apache_survey *survey;
    rj_status status; /* Of the read at the end. */
    rj_error why;
    int64_t last_ms; /* Of the last record. */
    rj_buf bytes;

    /* What the queues say about the log from its end on. */
    bool has_entry_at, has_entry_past;
    bool continues; /* With a sound record that is not an older one which Apache had cut off. */
};

static rj_status note_record(struct rj_apache_survey *survey, const struct rj_record *record,
                             rj_error *err)
{
    if (!rj_belongs_in_a_queue(record) || record->queue_offset < 0 ||
        rj_name_check("topic", record->topic, RJ_LONG_TOPIC_MAX_BYTES, NULL) != RJ_OK)
        return RJ_OK;
    struct rj_found_topic *topic = rj_found_topic_get(survey, record->topic);
    struct rj_found_queue *queue = topic ? rj_found_queue_get(topic, record->queue_id) : NULL;
    if (!queue)
        return rj_error_nomem(err);
    rj_str tag, key;
    struct rj_keys keys;
    rj_properties_for_indexes(record->properties, &tag, &keys);
    if (rj_keys_next(&keys, &key))
        survey->last_keyed = record->log_offset;
    struct rj_found_run *run = &queue->run;
    if (run->log.to == 0 || record->queue_offset != run->next)
        *run = (struct rj_found_run){
            .log.from = record->log_offset,
            .first = record->queue_offset,
            .restarted_after = record->queue_offset < run->next ? run->log.to : 0,
            .follows_gap = run->log.to > 0 && record->queue_offset > run->next};
    run->log.to = record->log_offset + record->size_bytes;
    run->next = record->queue_offset + 1;
    return RJ_OK;
}

/* Apache's checksum covers only the body. A last record whose properties end in a zero byte, with
 * nothing after it, has lost its last page. */
static rj_status has_lost_its_end(const struct rj_apache_survey *survey,
                                  const struct rj_record *record, bool *lost, rj_error *err)
{
    rj_str properties = record->properties;
    *lost = false;
    if (survey->is_clean || record->store_ms < survey->flushed_ms || properties.size == 0 ||
        properties.data[properties.size - 1] != '\0')
        return RJ_OK;
    char next[RJ_RECORD_PREFIX_BYTES];
    struct rj_extent extent = {record->log_offset + record->size_bytes, sizeof next};
    RJ_TRY(rj_commitlog_gather(&survey->known->log, next, &extent, 1, true, err));
    *lost = rj_get_u64(next) == 0;
    return RJ_OK;
}

static rj_status read_to_end(struct ending *ending, struct rj_scan *scan, rj_error *err)
{
    struct rj_apache_survey *survey = ending->survey;
    struct rj_record record;
    survey->is_end_torn = false;
    while ((ending->status = rj_scan_next(scan, INT64_MAX, &record, &ending->why)) == RJ_OK) {
        RJ_TRY(has_lost_its_end(survey, &record, &survey->is_end_torn, err));
        if (survey->is_end_torn) {
            survey->log_end = record.log_offset;
            rj_error_format(&ending->why, "the record's properties end in zeros");
            return RJ_OK;
        }
        RJ_TRY(note_record(survey, &record, err));
        ending->last_ms = record.store_ms;
    }
    survey->log_end = scan->log_offset;
    return ends_scan(ending->status) ? RJ_OK
                                     : rj_error_set(err, ending->status, "%s", ending->why.text);
}

/* RJ_ENOTFOUND unless the entry points at a sound record of its size. */
static rj_status read_record(struct ending *ending, struct rj_entry entry, struct rj_record *record,
                             rj_error *err)
{
    struct rj_commitlog *log = &ending->survey->known->log;
    if (!rj_entry_is_set(entry) || entry.log_offset < log->start ||
        entry.log_offset >= log->allocated ||
        entry.size_bytes > rj_segment_end(log, entry.log_offset) - entry.log_offset)
        return RJ_ENOTFOUND;
    struct rj_extent extent = {entry.log_offset, (size_t)entry.size_bytes};
    char *bytes = rj_buf_reserve(&ending->bytes, extent.size);
    if (!bytes)
        return rj_error_nomem(err);
    RJ_TRY(rj_commitlog_gather(log, bytes, &extent, 1, true, err));
    rj_status rc = rj_scan_check(extent.offset, (rj_str){bytes, extent.size}, false, record, NULL);
    return rc == RJ_OK && record->size_bytes == extent.size ? RJ_OK : RJ_ENOTFOUND;
}

/* An entry that straddles two pages can lose the end of its tag code alone. */
static bool has_lost_its_tag(struct rj_entry entry, const struct rj_record *record)
{
    return (int32_t)entry.tag_code == 0 &&
           rj_java_hash(0, rj_properties_find(record->properties, RJ_PROPERTY_TAGS)) != 0;
}

static rj_status drop_stale_entries(struct ending *ending, struct rj_found_topic *topic,
                                    int32_t queue_id, rj_error *err)
{
    struct rj_apache_survey *survey = ending->survey;
    const struct rj_found_queue *queue = rj_found_queue_at(topic, queue_id);
    while (queue->filed > queue->origin) {
        struct rj_entry last = queue->last;
        if (rj_entry_is_set(last) && last.log_offset < survey->scan_from)
            break;
        struct rj_record record;
        rj_status rc = read_record(ending, last, &record, err);
        if (rc != RJ_OK && rc != RJ_ENOTFOUND)
            return rc;
        bool is_past = last.log_offset >= survey->log_end;
        if (rc == RJ_OK && !is_past && record.queue_id == queue_id &&
            rj_str_equal(record.topic, topic->name) && !has_lost_its_tag(last, &record))
            break;
        ending->has_entry_at |= rj_entry_is_set(last) && last.log_offset == survey->log_end;
        ending->has_entry_past |= rj_entry_is_set(last) && is_past;
        ending->continues |=
            rc == RJ_OK && last.log_offset > survey->log_end && record.store_ms >= ending->last_ms;
        RJ_TRY(rj_apache_survey_drop_last(survey, topic, queue_id, err));
    }
    return RJ_OK;
}

/* A crash tears only what was not on disk yet. */
static rj_status judge_end(struct ending *ending, rj_error *err)
{
    const struct rj_apache_survey *survey = ending->survey;
    rj_store *known = survey->known;
    const struct rj_commitlog *log = &known->log;
    int64_t end = survey->log_end, third_ms = -1;
    int64_t third = rj_segment_end(log, end) + log->segment_bytes;
    RJ_TRY(rj_apache_survey_time_at(survey, third, &third_ms, err));
    bool was_flushed = ending->has_entry_past && survey->flushed_ms > ending->last_ms;
    bool was_synced = survey->is_clean || end < known->checkpoint.durable;
    bool is_unreadable = ending->status == RJ_ECORRUPT || end >= log->allocated;
    bool is_damage = was_flushed || third_ms >= 0 || (was_synced && ending->continues) ||
                     (survey->is_clean && is_unreadable && ending->has_entry_at);
    if (!is_damage)
        return RJ_OK;
    rj_path path;
    if (end >= log->allocated)
        return rj_error_set(err, RJ_ECORRUPT,
                            "%s is missing, though queues point into it; is storePathCommitLog "
                            "right?",
                            rj_segment_path(log, end, &path));
    rj_scan_locate(log, end, &ending->why);
    return rj_error_set(err, RJ_ECORRUPT,
                        "the log is damaged: %s; restore that file, or cut the log there as "
                        "docs/migrating.md shows",
                        ending->why.text);
}

rj_status rj_apache_survey_log(struct rj_apache_survey *survey, rj_error *err)
{
    struct ending ending = {.survey = survey};
    struct rj_scan scan = {.store = survey->known, .log_offset = survey->scan_from};
    rj_status rc = read_to_end(&ending, &scan, err);
    rj_scan_free(&scan);
    RJ_HASH_EACH (struct rj_found_topic, topic, survey->topics) {
        for (int32_t id = 0; id < rj_found_queue_count(topic) && rc == RJ_OK; id++)
            rc = drop_stale_entries(&ending, topic, id, err);
    }
    rj_buf_free(&ending.bytes);
    return rc == RJ_OK ? judge_end(&ending, err) : rc;
}
