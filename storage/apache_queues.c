#include "storage/apache_queues.h"

#define REBUILD "; restore it, or move consumequeue away to have all queues rebuilt"

enum { CHUNK_ENTRIES = 512 }; /* More than two pages, so as to see past a lost one. */

struct walk {
    struct rj_apache_survey *survey;
    struct rj_queue_files *files;
    struct rj_queue_name name;
    struct rj_found_queue *queue;
    int64_t begin, end; /* The entries that the files have room for. */
};

static rj_status read_entry(const struct walk *walk, int64_t queue_offset, struct rj_entry *entry,
                            rj_error *err)
{
    char bytes[RJ_ENTRY_BYTES];
    size_t count = 1;
    RJ_TRY(rj_queue_files_read(walk->files, walk->name, queue_offset, &count, true, bytes, err));
    *entry = rj_entry_get(bytes);
    return RJ_OK;
}

static rj_status add_file(struct walk *walk, const char *path, int64_t position, bool is_last,
                          rj_error *err)
{
    struct rj_file_info info;
    RJ_TRY(rj_fs_stat(walk->files->fs, path, &info, err));
    if (info.size_bytes == 0 && is_last) { /* Its making was interrupted. */
        walk->queue->has_litter = true;
        return RJ_OK;
    }
    if (walk->survey->entries_per_file == 0)
        walk->survey->entries_per_file = info.size_bytes / RJ_ENTRY_BYTES;
    int64_t per_file = walk->files->entries_per_file = walk->survey->entries_per_file;
    if (per_file <= 0 || info.size_bytes != per_file * RJ_ENTRY_BYTES ||
        position % RJ_ENTRY_BYTES != 0 || position / RJ_ENTRY_BYTES % per_file != 0 ||
        position > INT64_MAX / 2)
        return rj_error_set(err, RJ_ECORRUPT,
                            "%s has %" PRId64 " bytes, which does not fit its name or the other "
                            "queue files" REBUILD,
                            path, info.size_bytes);
    rj_path missing;
    if (!walk->queue->has_files)
        walk->begin = walk->end = position / RJ_ENTRY_BYTES;
    if (position != walk->end * RJ_ENTRY_BYTES)
        return rj_error_set(err, RJ_ECORRUPT, "%s is missing" REBUILD,
                            rj_queue_files_path(walk->files, walk->name, walk->end, &missing));
    walk->queue->has_files = true;
    walk->end += per_file;
    return RJ_OK;
}

static rj_status list_files(struct walk *walk, const char *directory, rj_error *err)
{
    rj_buf names = {0}, positions = {0};
    rj_status rc = rj_fs_list(walk->files->fs, directory, &names, err);
    RJ_NAMES_EACH (name, &names) {
        int64_t position;
        if (rj_position_of_name(name, &position))
            rj_buf_add(&positions, &position, sizeof position);
    }
    if (rc == RJ_OK && positions.failed)
        rc = rj_error_nomem(err);
    rj_buf_sort_i64(&positions);
    size_t count = RJ_BUF_COUNT(&positions, int64_t);
    for (size_t i = 0; i < count && rc == RJ_OK; i++) {
        rj_path path;
        int64_t position = RJ_BUF_ITEMS(&positions, int64_t)[i];
        rj_path_format(&path, "%s/" RJ_POSITION_NAME, directory, position);
        rc = add_file(walk, path.text, position, i + 1 == count, err);
    }
    rj_buf_free(&positions);
    rj_buf_free(&names);
    return rc;
}

static bool is_usable(struct rj_entry entry)
{
    return rj_entry_is_set(entry) && entry.log_offset < INT64_MAX / 2;
}

enum { BLANKS = -1 };

/* Moves `*at` past the entries that point below `bound`, or past BLANKS. Its steps double and then
 * halve, so that it stays out of the empty part of a file. */
static rj_status skip(const struct walk *walk, int64_t bound, int64_t *at, rj_error *err)
{
    bool is_growing = true;
    for (int64_t step = 1; step > 0; step = is_growing ? step * 2 : step / 2) {
        struct rj_entry entry = {0};
        if (*at + step <= walk->end)
            RJ_TRY(read_entry(walk, *at + step - 1, &entry, err));
        if (bound == BLANKS ? entry.size_bytes == RJ_BLANK_ENTRY.size_bytes
                            : is_usable(entry) && entry.log_offset < bound)
            *at += step;
        else
            is_growing = false;
    }
    return RJ_OK;
}

/* Takes entries for as long as they ascend, and looks for litter just behind them. */
static rj_status read_on(const struct walk *walk, rj_error *err)
{
    struct rj_found_queue *queue = walk->queue;
    for (int64_t at = queue->filed; at < walk->end && at - queue->filed < CHUNK_ENTRIES;) {
        char bytes[CHUNK_ENTRIES * RJ_ENTRY_BYTES];
        size_t count = CHUNK_ENTRIES;
        RJ_TRY(rj_queue_files_read(walk->files, walk->name, at, &count, true, bytes, err));
        for (size_t i = 0; i < count; i++, at++) {
            struct rj_entry entry = rj_entry_get(bytes + i * RJ_ENTRY_BYTES);
            if (at == queue->filed && is_usable(entry) &&
                entry.log_offset >= rj_entry_end(queue->last)) {
                queue->last = entry;
                queue->filed++;
            } else if (entry.log_offset != 0 || entry.size_bytes != 0 || entry.tag_code != 0) {
                queue->has_litter = true;
                return RJ_OK;
            }
        }
    }
    return RJ_OK;
}

static rj_status survey_queue(struct walk *walk, const char *directory, int64_t believed,
                              rj_error *err)
{
    struct rj_found_queue *queue = walk->queue;
    RJ_TRY(list_files(walk, directory, err));
    if (!queue->has_files)
        return RJ_OK;
    queue->origin = walk->begin;
    RJ_TRY(skip(walk, BLANKS, &queue->origin, err));
    queue->filed = queue->origin;
    RJ_TRY(skip(walk, believed, &queue->filed, err));
    if (queue->filed > queue->origin)
        RJ_TRY(read_entry(walk, queue->filed - 1, &queue->last, err));
    RJ_TRY(read_on(walk, err));
    /* Apache makes a file only to write to it. */
    queue->has_litter |=
        queue->filed == queue->origin || walk->end - queue->filed >= walk->files->entries_per_file;
    return queue->filed > queue->origin ? read_entry(walk, queue->origin, &queue->first, err)
                                        : RJ_OK;
}

static rj_status survey_topic(struct rj_apache_survey *survey, const char *name, int64_t believed,
                              rj_error *err)
{
    rj_store *known = survey->known;
    rj_path directory, path;
    struct rj_file_info info;
    rj_path_format(&directory, "%s/%s", known->queue_directory, name);
    RJ_TRY(rj_fs_stat(known->fs, directory.text, &info, err));
    if (!info.is_directory ||
        rj_name_check("topic", rj_str_of(name), RJ_LONG_TOPIC_MAX_BYTES, NULL) != RJ_OK) {
        rj_log(known->logger, RJ_LOG_WARN, "ignoring %s, which is not a topic's directory",
               directory.text);
        return RJ_OK;
    }
    struct rj_found_topic *topic = rj_found_topic_get(survey, rj_str_of(name));
    rj_buf ids = {0};
    rj_status rc = topic ? rj_fs_list(known->fs, directory.text, &ids, err) : rj_error_nomem(err);
    RJ_NAMES_EACH (text, &ids) {
        int64_t id;
        if (rc != RJ_OK || !rj_str_to_int(rj_str_of(text), &id) || id < 0 || id >= RJ_QUEUES_MAX)
            continue;
        struct walk walk = {.survey = survey,
                            .files = &known->queue_files,
                            .name = rj_found_queue_name(topic, (int32_t)id),
                            .queue = rj_found_queue_get(topic, (int32_t)id)};
        rj_path_format(&path, "%s/%s", directory.text, text);
        rc = walk.queue ? survey_queue(&walk, path.text, believed, err) : rj_error_nomem(err);
    }
    rj_buf_free(&ids);
    return rc;
}

rj_status rj_apache_survey_queue_files(struct rj_apache_survey *survey, int64_t believed,
                                       rj_error *err)
{
    rj_buf names = {0};
    rj_status rc = rj_fs_list(survey->known->fs, survey->known->queue_directory, &names, err);
    RJ_NAMES_EACH (name, &names) {
        if (rc == RJ_OK)
            rc = survey_topic(survey, name, believed, err);
    }
    rj_buf_free(&names);
    return rc;
}

rj_status rj_apache_survey_drop_last(struct rj_apache_survey *survey, struct rj_found_topic *topic,
                                     int32_t queue_id, rj_error *err)
{
    struct walk walk = {.files = &survey->known->queue_files,
                        .name = rj_found_queue_name(topic, queue_id)};
    struct rj_found_queue *queue = rj_found_queue_at(topic, queue_id);
    queue->has_litter = true;
    queue->last = (struct rj_entry){0};
    queue->filed--;
    return queue->filed > queue->origin ? read_entry(&walk, queue->filed - 1, &queue->last, err)
                                        : RJ_OK;
}
