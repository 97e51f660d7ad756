/* The message record: the same bytes in the CommitLog and in a pull's reply.
 * docs/store-format.md has the layout. */
#ifndef RJ_COMMON_RECORD_H
#define RJ_COMMON_RECORD_H

#include "common/buf.h"

#define RJ_RECORD_MAGIC 0xDAA320A7U
#define RJ_RECORD_MAGIC_LONG_TOPIC 0xDAA320ABU
#define RJ_SEGMENT_END_MAGIC 0xCBD43194U

enum {
    RJ_RECORD_PREFIX_BYTES = 8, /* Size and magic; an end-of-segment marker is only this. */
    RJ_RECORD_MIN_BYTES = 91,
    RJ_TOPIC_MAX_BYTES = 127,
    RJ_LONG_TOPIC_MAX_BYTES = 255,
    RJ_PROPERTIES_MAX_BYTES = 32767,
    RJ_STAMP_BYTES = 20, /* The __CRC32# property that ends each record we write. */
    RJ_OFFSET_ID_MAX_BYTES = 56,
};

enum rj_sys_flag {
    RJ_SYS_TRANSACTION_MASK = 0xC,
    RJ_SYS_TRANSACTION_PREPARED = 0x4,
    RJ_SYS_TRANSACTION_COMMIT = 0x8,
    RJ_SYS_TRANSACTION_ROLLBACK = 0xC,
    RJ_SYS_BORN_HOST_V6 = 0x10,
    RJ_SYS_STORE_HOST_V6 = 0x20,
    RJ_SYS_INNER_BATCH_MASK = 0xC0,
    RJ_SYS_VOID = 0x40000000, /* Ours: a repair put it in place of a lost record. Never served. */
};

/* An address and port as a record holds them: 4 or 16 address bytes, then an i32. */
enum { RJ_HOST_V4_BYTES = 8, RJ_HOST_V6_BYTES = 20 };
struct rj_host {
    char bytes[RJ_HOST_V6_BYTES];
    uint8_t size;
};

static inline rj_str rj_host_str(const struct rj_host *host)
{
    return (rj_str){host->bytes, host->size};
}

/* A record's fields. The strings borrow from the bytes it was decoded from. */
struct rj_record {
    uint32_t size_bytes;
    uint32_t body_crc;
    int32_t queue_id;
    int32_t flag;
    int64_t queue_offset;
    int64_t log_offset;
    int32_t sys_flag;
    int32_t reconsume_times;
    int64_t born_ms;
    int64_t store_ms;
    int64_t prepared_log_offset;
    rj_str born_host, store_host;
    rj_str body, topic, properties;
};

/* Decodes the record at the start of `bytes` and checks that its lengths add up.
 * RJ_ECORRUPT names what is wrong. */
rj_status rj_record_decode(rj_str bytes, struct rj_record *record, rj_error *err);

/* Checks a decoded record's whole-record checksum if `stamped`, and otherwise its body's. */
rj_status rj_record_verify(const char *bytes, const struct rj_record *record, bool stamped,
                           rj_error *err);

/* What rj_record_encode will write, stamp included. */
size_t rj_record_encoded_size(const struct rj_record *record);

/* Writes all but the offsets, the store time and the stamp's digits, which only the log knows.
 * The size, the body's CRC and the address-family flags are computed, not read from `record`.
 * The caller has checked the lengths. */
void rj_record_encode(char *out, const struct rj_record *record);

/* Completes an encoded record. */
void rj_record_stamp(char *bytes, int64_t queue_offset, int64_t log_offset, int64_t store_ms);

/* Steps through properties: name 0x01 value 0x02. Pairs with an empty half are skipped. */
bool rj_properties_next(rj_str *rest, rj_str *name, rj_str *value);
/* The last value of that name, or RJ_NO_STR. */
rj_str rj_properties_find(rj_str properties, rj_str name);
/* `otherwise` if it is absent or no whole number. */
int64_t rj_properties_int(rj_str properties, rj_str name, int64_t otherwise);
void rj_properties_add(rj_buf *out, rj_str name, rj_str value);
void rj_properties_add_int(rj_buf *out, rj_str name, int64_t value);

#define RJ_PROPERTY_STAMP RJ_STR("__CRC32#")
#define RJ_PROPERTY_TAGS RJ_STR("TAGS")
#define RJ_PROPERTY_KEYS RJ_STR("KEYS")
#define RJ_PROPERTY_UNIQUE_KEY RJ_STR("UNIQ_KEY")

/* Writes two digits for each byte, and returns the end. */
char *rj_put_hex(char *out, const char *bytes, size_t size);

/* As "1.2.3.4:5" or "[::1]:5". Returns `text`. */
enum { RJ_HOST_TEXT_MAX = 64 };
const char *rj_host_format(rj_str host, char text[RJ_HOST_TEXT_MAX]);

/* Writes the offset message id, which is the store host and the log offset in hex, and returns
 * the end. */
char *rj_put_offset_id(char *out, rj_str store_host, int64_t log_offset);
/* False unless the text has the form of one. A client's own id may have that form too. */
bool rj_offset_id_parse(rj_str id, int64_t *log_offset);

/* Whether `name` has 1 to `max_bytes` characters, all from A-Z a-z 0-9 _ - % |. Such a name is
 * safe as a file name. `kind` ("topic", "group") opens the error. */
rj_status rj_name_check(const char *kind, rj_str name, size_t max_bytes, rj_error *err);

#endif
