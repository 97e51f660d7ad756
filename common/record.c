#include "common/record.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/bytes.h"

enum {
    AT_MAGIC = 4,
    AT_BODY_CRC = 8,
    AT_QUEUE_ID = 12,
    AT_FLAG = 16,
    AT_QUEUE_OFFSET = 20,
    AT_LOG_OFFSET = 28,
    AT_SYS_FLAG = 36,
    AT_BORN_TIME = 40,
    AT_BORN_HOST = 48,
    STAMP_DIGITS = 10,
    NAME_END = 1,
    PAIR_END = 2,
};

#define STAMP_PREFIX RJ_STR("__CRC32#\1")

static size_t host_size(int32_t sys_flag, enum rj_sys_flag v6_bit)
{
    return sys_flag & v6_bit ? RJ_HOST_V6_BYTES : RJ_HOST_V4_BYTES;
}

static rj_str take(const char **at, size_t size)
{
    rj_str taken = {*at, size};
    *at += size;
    return taken;
}

rj_status rj_record_decode(rj_str bytes, struct rj_record *record, rj_error *err)
{
    if (bytes.size < RJ_RECORD_MIN_BYTES)
        return rj_error_set(err, RJ_ECORRUPT, "%zu bytes are too few for a record", bytes.size);
    const char *start = bytes.data;
    uint32_t magic = rj_get_u32(start + AT_MAGIC);
    if (magic != RJ_RECORD_MAGIC && magic != RJ_RECORD_MAGIC_LONG_TOPIC)
        return rj_error_set(err, RJ_ECORRUPT, "0x%08X is not a record's magic number", magic);
    record->size_bytes = rj_get_u32(start);
    record->sys_flag = rj_get_i32(start + AT_SYS_FLAG);
    size_t born_host_size = host_size(record->sys_flag, RJ_SYS_BORN_HOST_V6);
    size_t store_host_size = host_size(record->sys_flag, RJ_SYS_STORE_HOST_V6);
    bool long_topic = magic == RJ_RECORD_MAGIC_LONG_TOPIC;
    size_t fixed =
        RJ_RECORD_MIN_BYTES + born_host_size + store_host_size - 2 * RJ_HOST_V4_BYTES + long_topic;
    if (record->size_bytes < fixed || record->size_bytes > bytes.size)
        return rj_error_set(err, RJ_ECORRUPT, "a record cannot have %u bytes here",
                            record->size_bytes);

    record->body_crc = rj_get_u32(start + AT_BODY_CRC);
    record->queue_id = rj_get_i32(start + AT_QUEUE_ID);
    record->flag = rj_get_i32(start + AT_FLAG);
    record->queue_offset = rj_get_i64(start + AT_QUEUE_OFFSET);
    record->log_offset = rj_get_i64(start + AT_LOG_OFFSET);
    record->born_ms = rj_get_i64(start + AT_BORN_TIME);
    const char *at = start + AT_BORN_HOST;
    record->born_host = take(&at, born_host_size);
    record->store_ms = rj_get_i64(take(&at, 8).data);
    record->store_host = take(&at, store_host_size);
    record->reconsume_times = rj_get_i32(take(&at, 4).data);
    record->prepared_log_offset = rj_get_i64(take(&at, 8).data);

    size_t left = record->size_bytes - fixed;
    size_t size = rj_get_u32(take(&at, 4).data);
    if (size > left)
        return rj_error_set(err, RJ_ECORRUPT, "the body's length overruns the record");
    record->body = take(&at, size);
    left -= size;
    size = long_topic ? rj_get_u16(take(&at, 2).data) : (uint8_t)*at++;
    if (size > left)
        return rj_error_set(err, RJ_ECORRUPT, "the topic's length overruns the record");
    record->topic = take(&at, size);
    left -= size;
    if (rj_get_u16(take(&at, 2).data) != left)
        return rj_error_set(err, RJ_ECORRUPT, "the record's lengths do not add up");
    record->properties = take(&at, left);
    return RJ_OK;
}

/* Apache writes the least significant digit first. */
static void put_stamp_digits(char *out, const char *record, size_t size_bytes)
{
    uint32_t crc = rj_crc31(record, size_bytes - RJ_STAMP_BYTES);
#pragma GCC unroll 10
    for (int i = 0; i < STAMP_DIGITS; i++, crc /= 10)
        out[i] = (char)('0' + crc % 10);
}

/* Negative if it is no stamp. */
static int64_t read_stamp(const char *stamp)
{
    bool sound = memcmp(stamp, STAMP_PREFIX.data, STAMP_PREFIX.size) == 0 &&
                 stamp[RJ_STAMP_BYTES - 1] == PAIR_END;
    int64_t crc = 0;
#pragma GCC unroll 10
    for (int i = STAMP_DIGITS; i-- > 0;) {
        unsigned digit = (unsigned char)stamp[STAMP_PREFIX.size + i] - (unsigned)'0';
        sound &= digit <= 9;
        crc = crc * 10 + (uint8_t)digit;
    }
    return sound ? crc : -1;
}

rj_status rj_record_verify(const char *bytes, const struct rj_record *record, bool stamped,
                           rj_error *err)
{
    if (!stamped) {
        if (rj_crc31(record->body.data, record->body.size) != record->body_crc)
            return rj_error_set(err, RJ_ECORRUPT, "the body's checksum does not match");
        return RJ_OK;
    }
    size_t checked_bytes = record->size_bytes - RJ_STAMP_BYTES;
    if (read_stamp(bytes + checked_bytes) != rj_crc31(bytes, checked_bytes))
        return rj_error_set(err, RJ_ECORRUPT, "the record's checksum does not match");
    return RJ_OK;
}

static bool lacks_pair_end(rj_str properties)
{
    return properties.size > 0 && properties.data[properties.size - 1] != PAIR_END;
}

size_t rj_record_encoded_size(const struct rj_record *record)
{
    return RJ_RECORD_MIN_BYTES + record->born_host.size + record->store_host.size -
           2 * RJ_HOST_V4_BYTES + record->body.size + record->topic.size +
           (record->topic.size > RJ_TOPIC_MAX_BYTES) + record->properties.size +
           lacks_pair_end(record->properties) + RJ_STAMP_BYTES;
}

static char *put_host(char *at, rj_str host)
{
    /* Two fixed sizes spare a call to memcpy. */
    if (host.size == RJ_HOST_V4_BYTES)
        return mempcpy(at, host.data, RJ_HOST_V4_BYTES);
    return mempcpy(at, host.data, RJ_HOST_V6_BYTES);
}

void rj_record_encode(char *out, const struct rj_record *record)
{
    bool long_topic = record->topic.size > RJ_TOPIC_MAX_BYTES;
    int32_t sys_flag = record->sys_flag & ~(RJ_SYS_BORN_HOST_V6 | RJ_SYS_STORE_HOST_V6);
    if (record->born_host.size == RJ_HOST_V6_BYTES)
        sys_flag |= RJ_SYS_BORN_HOST_V6;
    if (record->store_host.size == RJ_HOST_V6_BYTES)
        sys_flag |= RJ_SYS_STORE_HOST_V6;

    rj_put_32(out, rj_record_encoded_size(record));
    rj_put_32(out + AT_MAGIC, long_topic ? RJ_RECORD_MAGIC_LONG_TOPIC : RJ_RECORD_MAGIC);
    rj_put_32(out + AT_BODY_CRC, rj_crc31(record->body.data, record->body.size));
    rj_put_32(out + AT_QUEUE_ID, record->queue_id);
    rj_put_32(out + AT_FLAG, record->flag);
    rj_put_32(out + AT_SYS_FLAG, sys_flag);
    rj_put_64(out + AT_BORN_TIME, record->born_ms);
    char *at = put_host(out + AT_BORN_HOST, record->born_host) + sizeof record->store_ms;
    at = put_host(at, record->store_host);
    at = rj_put_32(at, record->reconsume_times);
    at = rj_put_64(at, record->prepared_log_offset);
    at = rj_put_str(rj_put_32(at, record->body.size), record->body);
    if (long_topic)
        at = rj_put_16(at, record->topic.size);
    else
        *at++ = (char)record->topic.size;
    at = rj_put_str(at, record->topic);

    bool needs_end = lacks_pair_end(record->properties);
    at = rj_put_16(at, record->properties.size + needs_end + RJ_STAMP_BYTES);
    at = rj_put_str(at, record->properties);
    if (needs_end)
        *at++ = PAIR_END;
    rj_put_str(at, STAMP_PREFIX)[STAMP_DIGITS] = PAIR_END;
}

void rj_record_stamp(char *bytes, int64_t queue_offset, int64_t log_offset, int64_t store_ms)
{
    size_t born_host_size = host_size(rj_get_i32(bytes + AT_SYS_FLAG), RJ_SYS_BORN_HOST_V6);
    rj_put_64(bytes + AT_QUEUE_OFFSET, queue_offset);
    rj_put_64(bytes + AT_LOG_OFFSET, log_offset);
    rj_put_64(bytes + AT_BORN_HOST + born_host_size, store_ms);
    size_t size_bytes = rj_get_u32(bytes);
    put_stamp_digits(bytes + size_bytes - STAMP_DIGITS - 1, bytes, size_bytes);
}

bool rj_properties_next(rj_str *rest, rj_str *name, rj_str *value)
{
    while (rest->size > 0) {
        const char *pair = rest->data;
        const char *end = memchr(pair, PAIR_END, rest->size);
        size_t size = end ? (size_t)(end - pair) : rest->size;
        size_t taken = size + (end != NULL);
        *rest = (rj_str){pair + taken, rest->size - taken};
        const char *split = memchr(pair, NAME_END, size);
        if (split && split > pair && split + 1 < pair + size) {
            *name = (rj_str){pair, (size_t)(split - pair)};
            *value = (rj_str){split + 1, size - name->size - 1};
            return true;
        }
    }
    return false;
}

rj_str rj_properties_find(rj_str properties, rj_str name)
{
    rj_str found = RJ_NO_STR;
    for (rj_str each, value; rj_properties_next(&properties, &each, &value);) {
        if (rj_str_equal(each, name))
            found = value;
    }
    return found;
}

int64_t rj_properties_int(rj_str properties, rj_str name, int64_t otherwise)
{
    int64_t value;
    return rj_str_to_int(rj_properties_find(properties, name), &value) ? value : otherwise;
}

void rj_properties_add_int(rj_buf *out, rj_str name, int64_t value)
{
    char text[RJ_INT_TEXT_MAX];
    rj_properties_add(out, name, (rj_str){text, (size_t)(rj_put_int(text, value) - text)});
}

void rj_properties_add(rj_buf *out, rj_str name, rj_str value)
{
    char *at = rj_buf_extend(out, name.size + value.size + 2);
    if (!at)
        return;
    at = rj_put_str(at, name);
    *at++ = NAME_END;
    *rj_put_str(at, value) = PAIR_END;
}

/* Four bytes at once: each digit is spread to a byte, and those above 9 are raised to letters. */
static char *put_hex_word(char *out, uint64_t word)
{
    const uint64_t ones = 0x0101010101010101;
    word = (word | word << 16) & 0x0000FFFF0000FFFF;
    word = (word | word << 8) & 0x00FF00FF00FF00FF;
    word = (word | word << 4) & ones * 15;
    uint64_t letters = (word + ones * 6) >> 4 & ones;
    return rj_put_64(out, word + ones * '0' + letters * ('A' - '9' - 1));
}

char *rj_put_hex(char *out, const char *bytes, size_t size)
{
    size_t i = 0;
    for (; size - i >= 4; i += 4)
        out = put_hex_word(out, rj_get_u32(bytes + i));
    for (; i < size; i++) {
        *out++ = "0123456789ABCDEF"[(uint8_t)bytes[i] >> 4];
        *out++ = "0123456789ABCDEF"[bytes[i] & 15];
    }
    return out;
}

const char *rj_host_format(rj_str host, char text[RJ_HOST_TEXT_MAX])
{
    bool v4 = host.size == RJ_HOST_V4_BYTES;
    struct in6_addr aligned;
    memcpy(&aligned, host.data, host.size - 4);
    char address[INET6_ADDRSTRLEN];
    inet_ntop(v4 ? AF_INET : AF_INET6, &aligned, address, sizeof address);
    snprintf(text, RJ_HOST_TEXT_MAX, v4 ? "%s:%d" : "[%s]:%d", address,
             rj_get_i32(host.data + host.size - 4));
    return text;
}

char *rj_put_offset_id(char *out, rj_str store_host, int64_t log_offset)
{
    char offset[8];
    rj_put_64(offset, log_offset);
    return rj_put_hex(rj_put_hex(out, store_host.data, store_host.size), offset, sizeof offset);
}

bool rj_offset_id_parse(rj_str id, int64_t *log_offset)
{
    enum { OFFSET_DIGITS = 2 * sizeof(int64_t) };
    char text[RJ_OFFSET_ID_MAX_BYTES + 1] = "";
    if (id.size != 2 * RJ_HOST_V4_BYTES + OFFSET_DIGITS && id.size != RJ_OFFSET_ID_MAX_BYTES)
        return false;
    memcpy(text, id.data, id.size);
    *log_offset = (int64_t)strtoull(text + id.size - OFFSET_DIGITS, NULL, 16);
    return strspn(text, "0123456789ABCDEFabcdef") == id.size && *log_offset >= 0;
}

rj_status rj_name_check(const char *kind, rj_str name, size_t max_bytes, rj_error *err)
{
    if (name.size == 0)
        return rj_error_set(err, RJ_EINVAL, "the %s name is empty", kind);
    if (name.size > max_bytes)
        return rj_error_set(err, RJ_EINVAL, "the %s name has %zu characters; the limit is %zu",
                            kind, name.size, max_bytes);
    for (size_t i = 0; i < name.size; i++) {
        char c = name.data[i];
        bool letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
        if (!letter && !(c >= '0' && c <= '9') && c != '_' && c != '-' && c != '%' && c != '|')
            return rj_error_set(err, RJ_EINVAL,
                                "the %s name \"%.*s\" has illegal characters; use only "
                                "A-Z a-z 0-9 _ - %% |",
                                kind, RJ_SHOW(name));
    }
    return RJ_OK;
}
