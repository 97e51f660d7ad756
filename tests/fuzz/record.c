/* The record decoder, and the properties of a message. */
#include <stdlib.h>

#include "common/bytes.h"
#include "common/record.h"
#include "tests/fuzz/fuzz.h"

static void check_properties(rj_str properties)
{
    rj_buf written = {0};
    rj_str rest = properties, name, value, last_name = RJ_NO_STR, last_value = RJ_NO_STR;
    while (rj_properties_next(&rest, &name, &value)) {
        RJ_ASSERT(name.size > 0 && fuzz_within(name, properties));
        RJ_ASSERT(value.size > 0 && fuzz_within(value, properties));
        rj_buf_clear(&written);
        rj_properties_add(&written, name, value);
        RJ_ASSERT(rj_str_equal(rj_properties_find(rj_buf_str(&written), name), value));
        last_name = name;
        last_value = value;
    }
    RJ_ASSERT(rj_properties_find(properties, last_name).data == last_value.data);
    rj_buf_free(&written);
}

static void check_same(const struct rj_record *a, const struct rj_record *b)
{
    RJ_ASSERT(a->queue_id == b->queue_id && a->flag == b->flag && a->sys_flag == b->sys_flag);
    RJ_ASSERT(a->queue_offset == b->queue_offset && a->log_offset == b->log_offset);
    RJ_ASSERT(a->born_ms == b->born_ms && a->store_ms == b->store_ms);
    RJ_ASSERT(a->reconsume_times == b->reconsume_times);
    RJ_ASSERT(a->prepared_log_offset == b->prepared_log_offset);
    RJ_ASSERT(rj_str_equal(a->born_host, b->born_host));
    RJ_ASSERT(rj_str_equal(a->store_host, b->store_host));
    RJ_ASSERT(rj_str_equal(a->body, b->body) && rj_str_equal(a->topic, b->topic));
    RJ_ASSERT(rj_str_starts_with(b->properties, a->properties));
}

static void check_round_trip(const struct rj_record *record, size_t bit)
{
    size_t size = rj_record_encoded_size(record);
    char *bytes = malloc(size);
    rj_record_encode(bytes, record);
    rj_record_stamp(bytes, record->queue_offset, record->log_offset, record->store_ms);
    struct rj_record again;
    RJ_ASSERT(rj_record_decode((rj_str){bytes, size}, &again, NULL) == RJ_OK);
    RJ_ASSERT(again.size_bytes == size);
    check_same(record, &again);
    RJ_ASSERT(rj_record_verify(bytes, &again, true, NULL) == RJ_OK);
    RJ_ASSERT(rj_record_verify(bytes, &again, false, NULL) == RJ_OK);
    RJ_ASSERT(rj_properties_find(again.properties, RJ_PROPERTY_STAMP).size == 10);
    RJ_ASSERT(rj_record_decode((rj_str){bytes, size - 1}, &again, NULL) == RJ_ECORRUPT);

    bytes[bit / 8 % size] = (char)(bytes[bit / 8 % size] ^ 1 << bit % 8);
    RJ_ASSERT(rj_record_decode((rj_str){bytes, size}, &again, NULL) == RJ_ECORRUPT ||
              rj_record_verify(bytes, &again, true, NULL) == RJ_ECORRUPT);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rj_str input = {(const char *)data, size};
    check_properties(input);
    struct rj_record record;
    rj_error err = {""};
    if (rj_record_decode(input, &record, &err) != RJ_OK) {
        RJ_ASSERT(err.text[0]);
        return 0;
    }
    rj_str whole = {input.data, record.size_bytes};
    RJ_ASSERT(record.size_bytes <= size);
    RJ_ASSERT(fuzz_within(record.body, whole) && fuzz_within(record.topic, whole));
    RJ_ASSERT(record.properties.data + record.properties.size == whole.data + whole.size);
    RJ_ASSERT(rj_record_verify(input.data, &record, true, NULL) != RJ_OK ||
              memmem(whole.data, whole.size, "__CRC32#", 8));
    if (record.topic.size <= RJ_LONG_TOPIC_MAX_BYTES &&
        record.properties.size < RJ_PROPERTIES_MAX_BYTES - RJ_STAMP_BYTES)
        check_round_trip(&record, rj_crc31(input.data, size));
    return 0;
}
