#include "tests/unit/store_fixture.h"

#include <stdio.h>
#include <time.h>

rj_store_conf *conf;
rj_store *store;
rj_error err;
rj_fs real_fs = {&rj_posix_fs_ops};

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static rj_buf log_text;

static void keep_line(void *context, rj_log_level level, const char *line)
{
    (void)context;
    (void)level;
    pthread_mutex_lock(&log_lock);
    rj_buf_add(&log_text, line, strlen(line) + 1);
    pthread_mutex_unlock(&log_lock);
}

bool was_logged(const char *words)
{
    pthread_mutex_lock(&log_lock);
    bool found = log_text.size > 0 && memmem(log_text.data, log_text.size, words, strlen(words));
    pthread_mutex_unlock(&log_lock);
    return found;
}

static void set_up(void)
{
    EXPECT_OK(rj_store_conf_new(&conf, &err));
    conf->segment_bytes = SEGMENT_BYTES;
    conf->queue_file_bytes = ENTRIES_PER_FILE * RJ_ENTRY_BYTES;
    conf->index_slot_count = INDEX_SLOTS;
    conf->index_entry_count = INDEX_ENTRIES;
    conf->min_free_bytes = 1; /* However full this machine's disk is. */
    conf->no_threads = true;
    rj_store_conf_set_log(conf, keep_line, NULL);
}

static void tear_down(void)
{
    if (store)
        kill_store();
    rj_store_conf_free(conf);
    rj_buf_free(&log_text);
}

void use_store_fixture(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
}

_Atomic int64_t disk_used_bytes, clock_ms;

static int scripted_space(rj_fs *fs, const char *path, struct rj_space *space)
{
    (void)fs, (void)path;
    *space = (struct rj_space){disk_used_bytes, 1000000 - disk_used_bytes};
    return 0;
}

static int64_t scripted_now_ms(rj_fs *fs)
{
    (void)fs;
    return clock_ms;
}

static int dated_write(rj_fs *fs, void *file, const char *data, size_t size, int64_t offset)
{
    int errnum = rj_posix_fs_ops.write(fs, file, data, size, offset);
    return errnum ? errnum : rj_posix_fs_ops.set_modified(fs, file, clock_ms);
}

void use_scripted_machine(void)
{
    static struct rj_fs_ops ops;
    static rj_fs fs = {&ops};
    ops = rj_posix_fs_ops;
    ops.space = scripted_space;
    ops.now_ms = scripted_now_ms;
    ops.write = dated_write;
    conf->fs = &fs;
    conf->min_free_bytes = 0;
    conf->clean_pause_ms = 0;
    disk_used_bytes = 0;
    clock_ms = mktime(&(struct tm){.tm_year = 120, .tm_mday = 1, .tm_hour = 12}) * INT64_C(1000);
}

rj_status try_open(void)
{
    return rj_store_open(unit_directory(), conf, &store, &err);
}

void open_store(void)
{
    EXPECT_OK(try_open());
}

void open_with_topic(int32_t queue_count)
{
    open_store();
    EXPECT_OK(rj_store_create_topic(store, "T", queue_count, &err));
}

void close_store(void)
{
    EXPECT_OK(rj_store_close(store, &err));
    store = NULL;
}

void kill_store(void)
{
    rj_store_abandon(store);
    store = NULL;
}

static rj_status append_one(const char *topic, int32_t queue_id, const char *body,
                            const char *const *properties, int64_t *log_offset)
{
    rj_batch *batch;
    RJ_TRY(rj_batch_new(store, &batch, &err));
    rj_status rc = rj_batch_add(batch, topic, queue_id, body, strlen(body), properties, &err);
    if (rc == RJ_OK)
        rc = rj_store_append(store, batch, &err);
    *log_offset = rj_batch_log_offset(batch, 0);
    rj_batch_free(batch);
    return rc;
}

int64_t put(const char *topic, int32_t queue_id, const char *body, const char *const *properties)
{
    int64_t log_offset = -1;
    EXPECT_OK(append_one(topic, queue_id, body, properties, &log_offset));
    return log_offset;
}

rj_status try_put(const char *topic, int32_t queue_id, const char *body)
{
    int64_t log_offset;
    return append_one(topic, queue_id, body, NULL, &log_offset);
}

struct body {
    char text[NUMBERED_BODY_BYTES + 1];
};

static const char *numbered_body(struct body *body, int32_t queue_id, int64_t queue_offset)
{
    snprintf(body->text, sizeof body->text, "%44d%44" PRId64, queue_id, queue_offset);
    return body->text;
}

void put_numbered(const char *topic, int32_t queue_id, int count)
{
    int64_t min, max;
    EXPECT_OK(rj_store_queue_offsets(store, topic, queue_id, &min, &max, &err));
    for (int i = 0; i < count; i++) {
        struct body body;
        put(topic, queue_id, numbered_body(&body, queue_id, max + i), NULL);
    }
}

static int expect_next(void *context, const rj_message *message)
{
    int64_t *next = context;
    struct body body;
    ck_assert_int_eq(rj_message_queue_offset(message), *next);
    EXPECT_STR(message->body, numbered_body(&body, rj_message_queue_id(message), (*next)++));
    return 0;
}

void expect_numbered(const char *topic, int32_t queue_id, int64_t min, int64_t max)
{
    int64_t found_min, found_max, next = min;
    EXPECT_OK(rj_store_queue_offsets(store, topic, queue_id, &found_min, &found_max, &err));
    ck_assert_int_eq(found_min, min);
    ck_assert_int_eq(found_max, max);
    EXPECT_OK(rj_store_read(store, topic, queue_id, min, SIZE_MAX, expect_next, &next, &err));
    ck_assert_int_eq(next, max);
}

int64_t figure(const char *name)
{
    int64_t value;
    EXPECT_OK(rj_store_stat(store, name, &value, &err));
    return value;
}

const char *path_of(const char *name)
{
    static rj_path path;
    return rj_path_format(&path, "%s/%s", unit_directory(), name);
}

bool file_exists(const char *name)
{
    struct rj_file_info info;
    return rj_fs_stat(&real_fs, path_of(name), &info, NULL) == RJ_OK;
}

void read_file(const char *name, int64_t offset, char *out, size_t size)
{
    rj_file *file;
    EXPECT_OK(rj_file_open(&real_fs, path_of(name), RJ_OPEN_READ, &file, &err));
    EXPECT_OK(rj_file_read(file, out, size, offset, &err));
    rj_file_close(file);
}

void write_file(const char *name, int64_t offset, rj_str bytes)
{
    rj_file *file;
    EXPECT_OK(rj_file_open(&real_fs, path_of(name), RJ_OPEN_CREATE, &file, &err));
    EXPECT_OK(rj_file_write(file, bytes.data, bytes.size, offset, &err));
    rj_file_close(file);
}

void zero_file(const char *name, int64_t offset, size_t size)
{
    static const char zeros[SEGMENT_BYTES];
    ck_assert(file_exists(name) && size <= sizeof zeros);
    write_file(name, offset, (rj_str){zeros, size});
}

void remove_file(const char *name)
{
    ck_assert(file_exists(name));
    EXPECT_OK(rj_fs_remove_tree(&real_fs, path_of(name), &err));
}
