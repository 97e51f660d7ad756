/* Repairing a store. The damaged bytes are saved first. Each segment is then rewritten beside
 * itself and renamed, so a crash leaves it either damaged or repaired. Damaged queues and a damaged
 * key index are only removed: the next start rebuilds them from the log. */
#include "storage/replica.h"
#include "storage/segment_reader.h"
#include "storage/segments.h"
#include "storage/voids.h"

struct repair {
    struct rj_survey survey;
    rj_buf voids;
    size_t next_void;
};

/* The segment's wounds follow one another from the first; NULL after the last. */
static const struct rj_wound *wound_from(const struct rj_survey *survey, int64_t log_offset,
                                         const struct rj_segment_reader *reader)
{
    const struct rj_wound *wound = rj_survey_wound_after(survey, log_offset);
    return wound && wound->range.from < reader->span.start + reader->span.size_bytes ? wound : NULL;
}

/* A new one for each repair, so that none overwrites what an earlier one saved. */
static rj_status make_saving_place(rj_store *store, rj_path *place, rj_error *err)
{
    struct rj_file_info info;
    for (int number = 1;; number++) {
        rj_path_format(place, "%s/ramjet/damaged/%d", store->directory, number);
        rj_status rc = rj_fs_stat(store->fs, place->text, &info, err);
        if (rc == RJ_ENOTFOUND)
            return rj_fs_make_directories(store->fs, place->text, true, err);
        RJ_TRY(rc);
    }
}

static rj_status save_wound(struct rj_survey *survey, struct rj_segment_reader *reader,
                            struct rj_log_range range, rj_error *err)
{
    rj_path path;
    rj_file *file;
    rj_path_format(&path, "%s/" RJ_POSITION_NAME ".bytes", survey->check->saved_in.text,
                   range.from);
    RJ_TRY(rj_file_open(survey->store->fs, path.text, RJ_OPEN_CREATE, &file, err));
    rj_status rc = rj_file_resize(file, range.to - range.from, err);
    if (rc == RJ_OK)
        rc = rj_segment_copy_range(reader, range, file, 0, err);
    if (rc == RJ_OK)
        rc = rj_file_sync(file, err);
    rj_file_close(file);
    return rc;
}

/* In a cold file, or one of the wrong size, the damage lies elsewhere than in the wounds. */
static rj_status set_aside(struct rj_survey *survey, struct rj_segment_reader *reader,
                           rj_error *err)
{
    rj_path path, *place = &survey->check->saved_in;
    if (!reader->file)
        return RJ_OK;
    if (!*place->text)
        RJ_TRY(make_saving_place(survey->store, place, err));
    if (reader->cold || reader->flawed) {
        rj_path_format(&path, "%s/" RJ_POSITION_NAME "%s", place->text, reader->span.start,
                       reader->cold ? RJ_COLD_SUFFIX : "");
        RJ_TRY(rj_segment_copy_file(reader, path.text, err));
    } else {
        for (const struct rj_wound *wound = wound_from(survey, reader->span.start, reader); wound;
             wound = wound_from(survey, wound->range.to, reader))
            RJ_TRY(save_wound(survey, reader, wound->range, err));
    }
    return rj_fs_sync_directory(survey->store->fs, place->text, err);
}

static rj_status write_draft(struct repair *repair, struct rj_segment_reader *reader,
                             rj_file *draft, rj_error *err)
{
    const struct rj_survey *survey = &repair->survey;
    int64_t start = reader->span.start, end = start + reader->span.size_bytes;
    RJ_TRY(rj_file_reserve(draft, reader->span.size_bytes, err));
    for (int64_t at = start; at < end;) {
        const struct rj_wound *wound = wound_from(survey, at, reader);
        struct rj_log_range sound = {at, wound ? wound->range.from : end};
        RJ_TRY(rj_segment_copy_range(reader, sound, draft, at - start, err));
        at = wound ? wound->range.to : end;
    }
    const struct rj_void *voids = RJ_BUF_ITEMS(&repair->voids, struct rj_void);
    size_t *next = &repair->next_void, count = RJ_BUF_COUNT(&repair->voids, struct rj_void);
    for (; *next < count && voids[*next].extent.offset < end; ++*next)
        RJ_TRY(rj_void_write(survey->store, &voids[*next], draft, err));
    /* Retention goes by a segment's age. */
    if (reader->file)
        RJ_TRY(rj_file_set_modified(draft, reader->info.modified_ms, err));
    return rj_file_sync(draft, err);
}

static rj_status replace_segment(struct repair *repair, struct rj_segment_reader *reader,
                                 rj_error *err)
{
    rj_store *store = repair->survey.store;
    rj_path plain, other;
    rj_path_format(&other, "%s" RJ_DRAFT_SUFFIX,
                   rj_segment_path(&store->log, reader->span.start, &plain));
    rj_file *draft;
    RJ_TRY(rj_fs_remove(store->fs, other.text, err));
    RJ_TRY(rj_file_open(store->fs, other.text, RJ_OPEN_CREATE, &draft, err));
    rj_status rc = write_draft(repair, reader, draft, err);
    rj_file_close(draft);
    if (rc == RJ_OK)
        rc = rj_fs_rename(store->fs, other.text, plain.text, err);
    if (rc != RJ_OK) {
        (void)rj_fs_remove(store->fs, other.text, NULL);
        return rc;
    }
    RJ_TRY(rj_fs_sync_directory(store->fs, store->log_directory, err));
    return rj_fs_remove(store->fs, rj_path_format(&other, "%s" RJ_COLD_SUFFIX, plain.text), err);
}

static rj_status repair_segment(struct repair *repair, int64_t start, rj_error *err)
{
    struct rj_segment_reader reader;
    rj_status rc = rj_segment_reader_open(&reader, repair->survey.store, start, err);
    if (rc == RJ_OK)
        rc = set_aside(&repair->survey, &reader, err);
    if (rc == RJ_OK)
        rc = replace_segment(repair, &reader, err);
    rj_segment_reader_close(&reader);
    return rc;
}

static bool needs_rebuild(const struct rj_queue_survey *state)
{
    return state->damaged && !state->has_gap;
}

static rj_status remove_derived(const struct rj_survey *survey, rj_error *err)
{
    rj_store *store = survey->store;
    RJ_HASH_EACH (struct rj_queue_survey, state, survey->queues) {
        if (needs_rebuild(state))
            RJ_TRY(
                rj_queue_files_cut(&store->queue_files, rj_queue_name_of(state->queue), -1, err));
    }
    if (!survey->index_damaged)
        return RJ_OK;
    const rj_buf *names = &store->key_index.names;
    for (size_t i = 0; i < RJ_BUF_COUNT(names, int64_t); i++) {
        rj_path path;
        rj_key_index_path(&store->key_index, RJ_BUF_ITEMS(names, int64_t)[i], &path);
        RJ_TRY(rj_fs_remove(store->fs, path.text, err));
    }
    return rj_fs_sync_directory(store->fs, store->index_directory, err);
}

static rj_status mark_repaired(rj_store *store, rj_error *err)
{
    rj_path path;
    RJ_TRY(rj_fs_remove(store->fs, rj_store_path(store, RJ_MEMBER_FILE, &path), err));
    return rj_fs_save(store->fs, rj_store_path(store, RJ_REPAIRED_FILE, &path), RJ_STR(""), err);
}

static rj_status run(struct repair *repair, bool act, rj_error *err)
{
    struct rj_survey *survey = &repair->survey;
    struct rj_check *check = survey->check;
    RJ_TRY(rj_survey_run(survey, err));
    RJ_TRY(rj_voids_plan(survey, &repair->voids, err));
    check->rewritten_segment_count = (int64_t)RJ_BUF_COUNT(&survey->segments, int64_t);
    check->rebuilds_index = survey->index_damaged;
    RJ_HASH_EACH (struct rj_queue_survey, state, survey->queues)
        check->rebuilt_queue_count += needs_rebuild(state);
    if (!act)
        return RJ_OK;
    if (check->rewritten_segment_count > 0)
        RJ_TRY(mark_repaired(survey->store, err));
    int64_t segment_bytes = survey->store->log.segment_bytes;
    for (int64_t i = 0; i < check->rewritten_segment_count; i++) {
        rj_tool_progress(survey->tool, i * segment_bytes,
                         check->rewritten_segment_count * segment_bytes);
        RJ_TRY(repair_segment(repair, RJ_BUF_ITEMS(&survey->segments, int64_t)[i], err));
    }
    return remove_derived(survey, err);
}

rj_status rj_store_repair(const struct rj_tool *tool, bool act, struct rj_check *check,
                          rj_error *err)
{
    struct repair repair = {.survey = {.tool = tool, .check = check, .for_repair = true}};
    RJ_TRY(rj_tool_open(tool, RJ_TOOL_CHANGE, &repair.survey.store, err));
    rj_status rc = run(&repair, act, err);
    rj_buf_free(&repair.voids);
    rj_survey_free(&repair.survey);
    return rc;
}
