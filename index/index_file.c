#include "index/index_file.h"

#include <time.h>

#include "common/bytes.h"

bool rj_index_name_parse(const char *name, int64_t *number)
{
    return strspn(name, "0123456789") == 17 && name[0] != '0' && name[17] == '\0' &&
           rj_str_to_int(rj_str_of(name), number);
}

int64_t rj_index_name_of_time(int64_t wall_ms)
{
    time_t seconds = wall_ms / 1000;
    struct tm local;
    localtime_r(&seconds, &local);
    int64_t date = ((local.tm_year + INT64_C(1900)) * 100 + local.tm_mon + 1) * 100 + local.tm_mday;
    int64_t time_of_day = (local.tm_hour * 100 + local.tm_min) * 100 + local.tm_sec;
    return (date * 1000000 + time_of_day) * 1000 + wall_ms % 1000;
}

struct rj_index_entry rj_index_entry_get(const char *at)
{
    return (struct rj_index_entry){rj_get_i32(at), rj_get_i64(at + 4), rj_get_i32(at + 12),
                                   rj_get_i32(at + 16)};
}

char *rj_index_entry_put(char *at, struct rj_index_entry entry)
{
    at = rj_put_64(rj_put_32(at, entry.hash), entry.log_offset);
    return rj_put_32(rj_put_32(at, entry.seconds), entry.previous);
}

rj_status rj_index_header_read(rj_file *file, struct rj_index_geometry geometry,
                               struct rj_index_header *header, rj_error *err)
{
    char bytes[RJ_INDEX_HEADER_BYTES];
    RJ_TRY(rj_file_read(file, bytes, sizeof bytes, 0, err));
    *header = (struct rj_index_header){rj_get_i64(bytes),      rj_get_i64(bytes + 8),
                                       rj_get_i64(bytes + 16), rj_get_i64(bytes + 24),
                                       rj_get_i32(bytes + 32), rj_get_i32(bytes + 36)};
    header->next_entry += header->next_entry == 0; /* A file that was never written to. */
    if (header->next_entry < 1 || header->next_entry > geometry.entry_count ||
        header->first_ms < 0 || header->first_ms > INT64_MAX / 2 || header->last_log_offset < 0)
        return rj_error_set(err, RJ_ECORRUPT, "%s has an impossible header", file->path);
    return RJ_OK;
}

rj_status rj_index_header_write(rj_file *file, const struct rj_index_header *header, rj_error *err)
{
    char bytes[RJ_INDEX_HEADER_BYTES];
    char *at = rj_put_64(rj_put_64(bytes, header->first_ms), header->last_ms);
    at = rj_put_64(rj_put_64(at, header->first_log_offset), header->last_log_offset);
    rj_put_32(rj_put_32(at, header->used_slots), header->next_entry);
    return rj_file_write(file, bytes, sizeof bytes, 0, err);
}

int32_t rj_key_hash_of_topic(rj_str topic)
{
    return rj_java_hash(rj_java_hash(0, topic), RJ_STR("#"));
}

int32_t rj_key_hash(int32_t topic_hash, rj_str key)
{
    int32_t hash = rj_java_hash(topic_hash, key);
    return hash == INT32_MIN ? 0 : hash < 0 ? -hash : hash;
}

bool rj_keys_next(struct rj_keys *keys, rj_str *key)
{
    *key = keys->unique;
    keys->unique = RJ_NO_STR;
    while (key->size == 0 && keys->words.size > 0) {
        rj_str *words = &keys->words;
        const char *space = memchr(words->data, ' ', words->size);
        *key = (rj_str){words->data, space ? (size_t)(space - words->data) : words->size};
        *words = space ? (rj_str){space + 1, words->size - key->size - 1} : RJ_NO_STR;
    }
    return key->size > 0;
}

/* `start` is a name with its separator. As everywhere, a pair with no value does not count. */
static void take_value(rj_str pair, rj_str start, rj_str *value)
{
    if (pair.size > start.size && memcmp(pair.data, start.data, start.size) == 0)
        *value = (rj_str){pair.data + start.size, pair.size - start.size};
}

/* Not by rj_properties_next: this runs for every record, and need not find each name's end. */
void rj_properties_for_indexes(rj_str properties, rj_str *tag, struct rj_keys *keys)
{
    *tag = keys->unique = keys->words = RJ_NO_STR;
    for (size_t at = 0; at < properties.size;) {
        rj_str pair = {properties.data + at, properties.size - at};
        const char *end = memchr(pair.data, '\2', pair.size);
        pair.size = end ? (size_t)(end - pair.data) : pair.size;
        take_value(pair, RJ_STR("TAGS\1"), tag);
        take_value(pair, RJ_STR("KEYS\1"), &keys->words);
        take_value(pair, RJ_STR("UNIQ_KEY\1"), &keys->unique);
        at += pair.size + 1;
    }
}
