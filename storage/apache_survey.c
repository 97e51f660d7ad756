#include "storage/apache_survey.h"

#include <stdlib.h>

#include "storage/apache_log.h"
#include "storage/apache_queues.h"

/* Apache's checkpoint can be ahead of its queue files, but the kernel writes them back sooner. */
enum { CHECKPOINT_MARGIN_MS = 10 * 60 * 1000 };

struct rj_found_topic *rj_found_topic_get(struct rj_apache_survey *survey, rj_str name)
{
    struct rj_found_topic *topic;
    RJ_HASH_FIND(survey->topics, name, topic);
    if (topic || !(topic = calloc(1, sizeof *topic + name.size + 1)))
        return topic;
    topic->name = (rj_str){memcpy(topic + 1, name.data, name.size), name.size};
    if (RJ_HASH_ADD(survey->topics, topic->name, topic))
        return topic;
    free(topic);
    return NULL;
}

struct rj_found_queue *rj_found_queue_get(struct rj_found_topic *topic, int32_t queue_id)
{
    while (rj_found_queue_count(topic) <= queue_id) {
        struct rj_found_queue *added = RJ_BUF_PUSH(&topic->queues, struct rj_found_queue);
        if (!added)
            return NULL;
        *added = (struct rj_found_queue){0};
    }
    return rj_found_queue_at(topic, queue_id);
}

void rj_apache_survey_free(struct rj_apache_survey *survey)
{
    struct rj_found_topic *topic = survey->topics;
    HASH_CLEAR(hh, survey->topics);
    for (struct rj_found_topic *next; topic; topic = next) {
        next = topic->hh.next;
        rj_buf_free(&topic->queues);
        free(topic);
    }
}

static bool has_entries(const struct rj_found_queue *queue)
{
    return queue->filed > queue->origin;
}

/* The end of the last record that any queue has; 0 if none has any. */
static int64_t queued_end(const struct rj_apache_survey *survey)
{
    int64_t end = 0;
    RJ_HASH_EACH (struct rj_found_topic, topic, survey->topics) {
        for (int32_t id = 0; id < rj_found_queue_count(topic); id++)
            end = RJ_MAX(end, rj_entry_end(rj_found_queue_at(topic, id)->last));
    }
    return end;
}

/* Deleting a topic leaves its records in the log, and no trace of the deletion. Those of its
 * present life are the ones from its first entry on, and perhaps some before that. */
struct life {
    int64_t earliest, first_entry;
};

static struct life life_of(const struct rj_apache_survey *survey,
                           const struct rj_found_topic *topic)
{
    struct life life = {0, INT64_MAX};
    for (int32_t id = 0; id < rj_found_queue_count(topic); id++) {
        const struct rj_found_queue *queue = rj_found_queue_at(topic, id);
        if (has_entries(queue))
            life.first_entry = RJ_MIN(life.first_entry, queue->first.log_offset);
    }
    const struct rj_topic *known = rj_topic_find(survey->known, topic->name);
    if (known && survey->is_intact && known->created_log_offset <= life.first_entry)
        life.earliest = known->created_log_offset;
    for (int32_t id = 0; id < rj_found_queue_count(topic); id++) {
        int64_t restart = rj_found_queue_at(topic, id)->run.restarted_after;
        if (restart <= life.first_entry)
            life.earliest = RJ_MAX(life.earliest, restart);
    }
    return life;
}

struct plan {
    struct rj_apache_survey *survey;
    int64_t queued_end;
    bool is_whole; /* The scan began at the log's start. */
};

/* In doubt, a deleted topic's messages come back, as they do in Apache's own recovery. */
static bool lacks_entries(const struct plan *plan, const struct rj_found_topic *topic,
                          const struct rj_found_queue *queue, struct life life)
{
    struct rj_log_range run = queue->run.log;
    if (run.to <= rj_entry_end(queue->last))
        return false;
    if (has_entries(queue) || run.from >= life.first_entry)
        return queue->run.next > queue->filed || !has_entries(queue);
    if (run.from < life.earliest)
        return false;
    const struct rj_apache_survey *survey = plan->survey;
    return !survey->is_clean || plan->queued_end == 0 || queue->has_files ||
           (topic->is_listed && (survey->follows_kill || run.to > plan->queued_end));
}

/* When Apache's recovery does not go back far enough, it begins a queue late, or files the later
 * entries right behind the earlier ones. The log can put that right, until Apache has given the
 * numbers that it skipped to new messages. */
static void check_numbering(const struct plan *plan, const struct rj_found_topic *topic,
                            int32_t queue_id)
{
    rj_store *known = plan->survey->known;
    struct rj_found_queue *queue = rj_found_queue_at(topic, queue_id);
    const struct rj_found_run *run = &queue->run;
    if (!has_entries(queue) || run->log.to < rj_entry_end(queue->last))
        return;
    if (run->restarted_after > queue->first.log_offset) {
        plan->survey->has_misfiled |= plan->survey->follows_kill;
        rj_log_limited(known->logger, &known->complaints, RJ_LOG_WARN,
                       "Apache's broker has used the offsets of queue %d of %s twice from %" PRId64
                       " on; the queue lacks some of the earlier messages",
                       queue_id, topic->name.data, run->first);
        return;
    }
    const struct rj_topic *known_topic = rj_topic_find(known, topic->name);
    const struct rj_queue *was = known_topic ? rj_queue_find(known_topic, queue_id) : NULL;
    bool begins_late = RJ_MAX(run->first, was ? was->entries.floor : 0) < queue->origin;
    bool has_skipped = run->log.to == rj_entry_end(queue->last) && run->next > queue->filed;
    if (plan->is_whole && !run->follows_gap && (begins_late || has_skipped)) {
        queue->filed = queue->origin;
        queue->last = (struct rj_entry){0};
    }
}

/* RJ_EAGAIN asks for the whole log to be read. */
static rj_status plan_replay(const struct plan *plan, const struct rj_found_topic *topic,
                             int32_t queue_id, rj_error *err)
{
    struct rj_apache_survey *survey = plan->survey;
    struct rj_found_queue *queue = rj_found_queue_at(topic, queue_id);
    const struct rj_found_run *run = &queue->run;
    if (!has_entries(queue) || run->first > queue->filed) {
        if (run->first > 0 && !plan->is_whole)
            return RJ_EAGAIN;
        if (run->follows_gap || rj_entry_end(queue->last) > survey->known->log.start)
            return rj_error_set(err, RJ_ECORRUPT,
                                "queue %d of %s lacks the messages before number %" PRId64
                                "; start and stop Apache's broker, which renumbers the rest",
                                queue_id, topic->name.data, run->first);
        /* What lies between has expired. */
        queue->origin = queue->filed = run->first;
        queue->last = (struct rj_entry){0};
    }
    queue->has_litter |= queue->has_files;
    queue->next = run->next;
    survey->applied = RJ_MIN(survey->applied, RJ_MAX(run->log.from, rj_entry_end(queue->last)));
    return RJ_OK;
}

static rj_status plan_topic(const struct plan *plan, struct rj_found_topic *topic, rj_error *err)
{
    struct life life = life_of(plan->survey, topic);
    topic->created_log_offset = RJ_MIN(life.first_entry, plan->survey->log_end);
    for (int32_t id = 0; id < rj_found_queue_count(topic); id++) {
        struct rj_found_queue *queue = rj_found_queue_at(topic, id);
        /* A clean stop leaves no hole, so this one may be anywhere. */
        if (queue->has_litter && plan->survey->is_clean && !plan->is_whole &&
            rj_entry_end(queue->last) < plan->survey->scan_from)
            return RJ_EAGAIN;
        bool had_entries = has_entries(queue);
        check_numbering(plan, topic, id);
        if (!has_entries(queue))
            queue->origin = queue->filed = 0;
        queue->next = queue->filed;
        if (had_entries == has_entries(queue) && !lacks_entries(plan, topic, queue, life))
            continue;
        RJ_TRY(plan_replay(plan, topic, id, err));
        topic->created_log_offset = RJ_MIN(topic->created_log_offset, queue->run.log.from);
    }
    return RJ_OK;
}

static rj_status read_log_and_plan(struct rj_apache_survey *survey, rj_error *err)
{
    const struct rj_commitlog *log = &survey->known->log;
    if (log->allocated == 0 && queued_end(survey) > 0)
        return rj_error_set(err, RJ_ECORRUPT,
                            "it has queues, but %s has no log; is storePathCommitLog right?",
                            log->directory);
    survey->scan_from = RJ_MAX(RJ_MIN(survey->scan_from, survey->scan_max), log->start);
    RJ_TRY(rj_apache_survey_log(survey, err));
    survey->applied = survey->log_end;
    struct plan plan = {survey, queued_end(survey), survey->scan_from == log->start};
    RJ_HASH_EACH (struct rj_found_topic, topic, survey->topics)
        RJ_TRY(plan_topic(&plan, topic, err));
    return RJ_OK;
}

static rj_status survey_the_end(struct rj_apache_survey *survey, rj_error *err)
{
    int64_t safe_ms = survey->queued_ms - CHECKPOINT_MARGIN_MS;
    RJ_TRY(rj_apache_survey_segment_at(survey, survey->is_clean ? INT64_MAX : safe_ms,
                                       &survey->scan_from, err));
    int64_t believed = survey->is_clean ? INT64_MAX : survey->scan_from;
    RJ_TRY(rj_apache_survey_queue_files(survey, RJ_MIN(believed, survey->scan_max), err));
    survey->scan_from =
        RJ_MIN(survey->scan_from, rj_segment_start(&survey->known->log, queued_end(survey)));
    return read_log_and_plan(survey, err);
}

rj_status rj_apache_survey_take(struct rj_apache_survey *survey, rj_error *err)
{
    if (survey->follows_kill)
        survey->scan_max = 0;
    rj_status rc = survey_the_end(survey, err);
    if (rc != RJ_EAGAIN)
        return rc;
    rj_log(survey->known->logger, RJ_LOG_WARN,
           "Apache's queue files lack older entries too; reading the whole log");
    RJ_HASH_EACH (struct rj_found_topic, topic, survey->topics)
        rj_buf_clear(&topic->queues);
    survey->scan_from = survey->known->log.start;
    RJ_TRY(rj_apache_survey_queue_files(survey, survey->scan_from, err));
    return read_log_and_plan(survey, err);
}
