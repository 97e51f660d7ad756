#include "tests/unit/apache_double.h"

#include <stdio.h>

#include "storage/offsets.h"

struct apache_double apache;

static void make_file(const char *name, int64_t size_bytes)
{
    rj_path directory;
    rj_file *file;
    EXPECT_OK(
        rj_fs_make_directories(&real_fs, rj_path_parent(&directory, path_of(name)), false, &err));
    EXPECT_OK(rj_file_open(&real_fs, path_of(name), RJ_OPEN_CREATE, &file, &err));
    EXPECT_OK(rj_file_resize(file, size_bytes, &err));
    rj_file_close(file);
}

const char *segment_name(int64_t log_offset)
{
    static rj_path name;
    return rj_path_format(&name, "commitlog/" RJ_POSITION_NAME,
                          log_offset - log_offset % SEGMENT_BYTES);
}

const char *queue_file_name(const char *topic, int32_t queue_id, int64_t queue_offset)
{
    static rj_path name;
    return rj_path_format(&name, "consumequeue/%s/%d/" RJ_POSITION_NAME, topic, queue_id,
                          (queue_offset - queue_offset % ENTRIES_PER_FILE) * RJ_ENTRY_BYTES);
}

void apache_start(int64_t log_end)
{
    apache = (struct apache_double){.log_end = log_end,
                                    .now_ms = RJ_MAX(apache.now_ms, rj_fs_now_ms(&real_fs))};
    make_file("checkpoint", 4096);
    write_file("lock", 0, RJ_STR("lock"));
    make_file("abort", 0);
}

void apache_flush(void)
{
    char times[16];
    rj_put_64(rj_put_64(times, apache.now_ms), apache.now_ms);
    write_file("checkpoint", 0, (rj_str){times, sizeof times});
}

void apache_stop(void)
{
    apache_flush();
    remove_file("abort");
}

static void put_entry(const char *topic, int32_t queue_id, int64_t queue_offset,
                      struct rj_entry entry)
{
    const char *name = queue_file_name(topic, queue_id, queue_offset);
    int64_t position = queue_offset % ENTRIES_PER_FILE;
    int64_t first = file_exists(name) ? position : 0;
    make_file(name, ENTRIES_PER_FILE * RJ_ENTRY_BYTES);
    for (int64_t at = first; at <= position; at++) {
        char bytes[RJ_ENTRY_BYTES];
        rj_entry_put(bytes, at == position ? entry : RJ_BLANK_ENTRY);
        write_file(name, at * RJ_ENTRY_BYTES, (rj_str){bytes, sizeof bytes});
    }
}

static void make_room(size_t size)
{
    int64_t left = SEGMENT_BYTES - apache.log_end % SEGMENT_BYTES;
    if ((int64_t)size + RJ_RECORD_PREFIX_BYTES > left) {
        char marker[RJ_RECORD_PREFIX_BYTES];
        rj_put_32(rj_put_32(marker, left), RJ_SEGMENT_END_MAGIC);
        write_file(segment_name(apache.log_end), SEGMENT_BYTES - left,
                   (rj_str){marker, sizeof marker});
        apache.log_end += left;
    }
    make_file(segment_name(apache.log_end), SEGMENT_BYTES);
    make_file(segment_name(apache.log_end + SEGMENT_BYTES), SEGMENT_BYTES);
}

int64_t apache_put_record(struct rj_record record, const char *const *pairs, int64_t tag_code)
{
    static const char host[RJ_HOST_V4_BYTES];
    char bytes[SEGMENT_BYTES];
    rj_buf properties = {0};
    for (; pairs[0] && pairs[1]; pairs += 2)
        rj_properties_add(&properties, rj_str_of(pairs[0]), rj_str_of(pairs[1]));
    record.born_host = record.store_host = (rj_str){host, sizeof host};
    record.properties = rj_buf_str(&properties);
    size_t size = rj_record_encoded_size(&record);
    make_room(size);
    int64_t log_offset = apache.log_end;
    apache.now_ms += 1000;
    apache.log_end += (int64_t)size;
    rj_record_encode(bytes, &record);
    rj_record_stamp(bytes, record.queue_offset, log_offset, apache.now_ms);
    bytes[size - 2] = '9';
    write_file(segment_name(log_offset), log_offset % SEGMENT_BYTES, (rj_str){bytes, size});
    if (!apache.is_lagging)
        put_entry(record.topic.data, record.queue_id, record.queue_offset,
                  (struct rj_entry){log_offset, (int32_t)size, tag_code});
    rj_buf_free(&properties);
    return log_offset;
}

static int64_t put_one(const char *topic, int32_t queue_id, int64_t queue_offset)
{
    char body[NUMBERED_BODY_BYTES + 1];
    snprintf(body, sizeof body, "%44d%44" PRId64, queue_id, queue_offset);
    struct rj_record record = {.queue_id = queue_id,
                               .queue_offset = queue_offset,
                               .body = rj_str_of(body),
                               .topic = rj_str_of(topic)};
    return apache_put_record(record, (const char *[]){"KEYS", apache.keys, NULL}, 0);
}

int64_t apache_put(const char *topic, int32_t queue_id, int64_t first, int64_t end)
{
    int64_t log_offset = -1;
    for (int64_t queue_offset = first; queue_offset < end; queue_offset++)
        log_offset = put_one(topic, queue_id, queue_offset);
    return log_offset;
}

void apache_save(const char *name, const char *json)
{
    rj_path path;
    make_file(rj_path_format(&path, "config/%s", name), 0);
    rj_buf text = {0};
    for (; *json; json++)
        rj_buf_add(&text, *json == '\'' ? "\"" : json, 1);
    write_file(path.text, 0, rj_buf_str(&text));
    rj_buf_free(&text);
}

void apache_save_topics(const char *letters)
{
    rj_buf json = {0};
    rj_buf_add_text(&json, "{\n\t'topicConfigTable':{");
    for (; *letters; letters++)
        rj_buf_printf(&json, "'%c':{'perm':6,'readQueueNums':2,'writeQueueNums':2}%s", *letters,
                      letters[1] ? "," : "");
    rj_buf_add(&json, "}\n}", sizeof "}\n}");
    apache_save("topics.json", json.data);
    rj_buf_free(&json);
}

int64_t group_offset(const char *topic, int32_t queue_id)
{
    struct rj_topic *found = rj_store_topic(store, rj_str_of(topic));
    ck_assert(found);
    int64_t offset = rj_store_committed_offset(store, RJ_STR("G"), found, queue_id);
    rj_topic_release(found);
    return offset;
}

struct rj_entry filed_entry(const char *topic, int32_t queue_id, int64_t queue_offset)
{
    char bytes[RJ_ENTRY_BYTES] = {0};
    const char *name = queue_file_name(topic, queue_id, queue_offset);
    if (file_exists(name))
        read_file(name, queue_offset % ENTRIES_PER_FILE * RJ_ENTRY_BYTES, bytes, sizeof bytes);
    return rj_entry_get(bytes);
}

void zero_entries(const char *topic, int32_t queue_id, int64_t first, int64_t end)
{
    for (; first < end; first++)
        zero_file(queue_file_name(topic, queue_id, first),
                  first % ENTRIES_PER_FILE * RJ_ENTRY_BYTES, RJ_ENTRY_BYTES);
}

void zero_log(int64_t log_offset, size_t size)
{
    zero_file(segment_name(log_offset), log_offset % SEGMENT_BYTES, size);
}

void begin_apache(const char *topics)
{
    apache_start(0);
    apache_save_topics(topics);
}

void hand_over(void (*end)(void))
{
    int64_t log_end = store->written;
    end();
    apache_start(log_end);
}
