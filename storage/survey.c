#include "storage/survey.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/json.h"
#include "storage/apply.h"
#include "storage/offsets.h"
#include "storage/walk.h"

void rj_survey_tell(struct rj_survey *survey, enum rj_finding kind, const char *format, ...)
{
    char text[PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    struct rj_check *check = survey->check;
    check->fault_count += kind == RJ_FAULT || kind == RJ_LASTING_FAULT;
    check->lasting_count += kind == RJ_LASTING_FAULT;
    check->found(check->context, kind, text);
}

const struct rj_wound *rj_survey_wound_after(const struct rj_survey *survey, int64_t log_offset)
{
    const struct rj_wound *wounds = RJ_BUF_ITEMS(&survey->wounds, struct rj_wound);
    size_t count = RJ_BUF_COUNT(&survey->wounds, struct rj_wound), low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (wounds[middle].range.to <= log_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? &wounds[low] : NULL;
}

static rj_status note_segment(struct rj_survey *survey, int64_t start, rj_error *err)
{
    size_t count = RJ_BUF_COUNT(&survey->segments, int64_t);
    if (count == 0 || RJ_BUF_ITEMS(&survey->segments, int64_t)[count - 1] != start)
        rj_buf_add(&survey->segments, &start, sizeof start);
    return survey->segments.failed ? rj_error_nomem(err) : RJ_OK;
}

static rj_status see_flaw(void *survey, int64_t segment_start, const char *text, rj_error *err)
{
    rj_survey_tell(survey, RJ_FAULT, "%s", text);
    return note_segment(survey, segment_start, err);
}

static rj_status see_damage(void *context, const struct rj_damage *damage, rj_error *err)
{
    struct rj_survey *survey = context;
    struct rj_log_range range = damage->range;
    if (damage->torn) {
        rj_survey_tell(survey, RJ_NOTICE, "%s; the next start drops this unfinished write",
                       damage->text);
        return RJ_OK;
    }
    bool past_checkpoint = range.from >= survey->store->checkpoint.durable;
    rj_survey_tell(survey, RJ_FAULT,
                   "%s; %" PRId64 " bytes from log offset %" PRId64 " are damaged%s", damage->text,
                   range.to - range.from, range.from,
                   past_checkpoint ? ", and a start would end the log there" : "");
    survey->check->damaged_bytes += range.to - range.from;
    struct rj_wound wound = {range, survey->store_ms, damage->ends_log};
    rj_buf_add(&survey->wounds, &wound, sizeof wound);
    if (survey->wounds.failed)
        return rj_error_nomem(err);
    return note_segment(survey, rj_segment_start(&survey->store->log, range.from), err);
}

static rj_status see_record(void *context, const struct rj_record *record, rj_error *err)
{
    struct rj_survey *survey = context;
    survey->check->record_count++;
    survey->store_ms = record->store_ms;
    struct rj_topic *topic = rj_apply_topic_of(survey->store, record);
    if (!topic)
        return RJ_OK;
    survey->check->void_count += (record->sys_flag & RJ_SYS_VOID) != 0;
    RJ_TRY(rj_survey_queues_see(survey, topic, record, err));
    return rj_survey_keys_see(survey, topic, record, err);
}

static rj_status see_group(void *context, rj_str name, rj_str settings, rj_error *err)
{
    struct rj_survey *survey = context;
    rj_error why;
    json_t *parsed = NULL;
    rj_status rc = rj_name_check("group", name, RJ_GROUP_MAX_BYTES, &why);
    if (rc == RJ_OK)
        rc = rj_json_parse(settings, &parsed, &why);
    json_decref(parsed);
    if (rc == RJ_ENOMEM)
        return rj_error_nomem(err);
    if (rc != RJ_OK)
        rj_survey_tell(survey, RJ_LASTING_FAULT, "%s/ramjet/state.mdb: the row of group %.*s: %s",
                       survey->store->directory, RJ_SHOW(name), why.text);
    return RJ_OK;
}

rj_status rj_survey_run(struct rj_survey *survey, rj_error *err)
{
    struct rj_walk walk = {.store = survey->store,
                           .tool = survey->tool,
                           .record = see_record,
                           .damage = see_damage,
                           .flaw = see_flaw,
                           .context = survey};
    RJ_TRY(rj_walk_find_range(survey->store, &walk.range, err));
    survey->check->checked = walk.range;
    /* Loading has refused malformed rows in the other tables. */
    RJ_TRY(rj_store_each_group(survey->store, RJ_NO_STR, see_group, survey, err));
    RJ_TRY(rj_survey_queues_begin(survey, err));
    RJ_TRY(rj_survey_keys_begin(survey, err));
    RJ_TRY(rj_walk(&walk, err));
    return rj_survey_queues_finish(survey, err);
}

void rj_survey_free(struct rj_survey *survey)
{
    rj_survey_queues_free(survey);
    rj_survey_keys_free(survey);
    rj_buf_free(&survey->wounds);
    rj_buf_free(&survey->segments);
    rj_buf_free(&survey->casualties);
    rj_store_abandon(survey->store);
}

rj_status rj_store_check(const struct rj_tool *tool, struct rj_check *check, rj_error *err)
{
    struct rj_survey survey = {.tool = tool, .check = check};
    RJ_TRY(rj_tool_open(tool, RJ_TOOL_LOOK, &survey.store, err));
    rj_status rc = rj_survey_run(&survey, err);
    rj_survey_free(&survey);
    return rc;
}
