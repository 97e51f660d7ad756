#include "frontends/http/message_json.h"

#include <openssl/evp.h>

#include "common/codec.h"
#include "frontends/core/dead_letters.h"
#include "frontends/core/topics.h"
#include "frontends/http/exchange.h"

enum { SHORT_BODY_BYTES = 256, WHOLE_BODY_BYTES = 1 << 20 };
enum { EXPANDED_MAX_BYTES = 4 << 20 }; /* Every connection may hold this much at once. */

void rj_json_put_offset_id(rj_buf *out, rj_str store_host, int64_t log_offset)
{
    char id[RJ_OFFSET_ID_MAX_BYTES];
    char *end = rj_put_offset_id(id, store_host, log_offset);
    rj_json_put_str(out, "offsetId", (rj_str){id, (size_t)(end - id)});
}

/* How many of the first `max_bytes` are whole characters; -1 if they are not UTF-8. */
static int64_t text_bytes(rj_str body, size_t max_bytes)
{
    size_t at = 0;
    while (at < RJ_MIN(body.size, max_bytes)) {
        size_t start = at;
        bool is_replaced = rj_str_next_char(body, &at) == 0xFFFD;
        if (is_replaced && at - start != strlen("\xEF\xBF\xBD"))
            return -1;
        if (at > max_bytes)
            return (int64_t)start;
    }
    return (int64_t)at;
}

static void put_base64(rj_buf *out, const char *key, rj_str bytes)
{
    rj_buf text = {0};
    unsigned char *into = (unsigned char *)rj_buf_reserve(&text, (bytes.size + 2) / 3 * 4 + 1);
    if (into)
        text.size =
            (size_t)EVP_EncodeBlock(into, (const unsigned char *)bytes.data, (int)bytes.size);
    out->failed |= text.failed;
    rj_json_put_str(out, key, rj_buf_str(&text));
    rj_buf_free(&text);
}

static void put_start_of_body(rj_buf *out, rj_str body, size_t max_bytes)
{
    int64_t size = text_bytes(body, max_bytes);
    if (size >= 0)
        rj_json_put_str(out, "body", (rj_str){body.data, (size_t)size});
    else
        put_base64(out, "bodyBase64", (rj_str){body.data, RJ_MIN(body.size, max_bytes)});
    if (body.size > max_bytes)
        rj_json_put_bool(out, "bodyCut", true);
}

static void put_body(const struct rj_record *record, bool is_whole, rj_buf *out)
{
    static const char *const codecs[] = {
        "zlib", [RJ_CODEC_LZ4] = "lz4", [RJ_CODEC_ZSTD] = "zstd", [RJ_CODEC_ZLIB] = "zlib"};
    size_t max_bytes = is_whole ? WHOLE_BODY_BYTES : SHORT_BODY_BYTES;
    rj_buf expanded = {0};
    rj_str body = record->body;
    rj_status rc = RJ_OK;
    if (record->sys_flag & RJ_SYS_COMPRESSED) {
        size_t codec = (size_t)(record->sys_flag & RJ_SYS_CODEC_MASK) >> RJ_SYS_CODEC_SHIFT;
        rj_json_put_str(out, "compression",
                        rj_str_of(codec < RJ_COUNT(codecs) ? codecs[codec] : "unknown"));
        /* A list expands only what it shows, and the rest of the last character. */
        rc = rj_decompress(record->sys_flag, body, is_whole ? EXPANDED_MAX_BYTES : max_bytes + 4,
                           &expanded);
        body = rc == RJ_OK || rc == RJ_ETOOBIG ? rj_buf_str(&expanded) : body;
    }
    out->failed |= rc == RJ_ENOMEM;
    if (rc == RJ_OK)
        rj_json_put_int(out, "bodyBytes", (int64_t)body.size);
    else if (rc == RJ_ECORRUPT)
        rj_json_put_str(out, "bodyError",
                        RJ_STR("it is marked as compressed, but does not expand; this is what is "
                               "stored"));
    put_start_of_body(out, body, max_bytes);
    rj_buf_free(&expanded);
}

void rj_message_put_members(rj_core *core, const struct rj_record *record, bool is_whole,
                            rj_buf *out)
{
    rj_json_put_given(out, "id", rj_properties_find(record->properties, RJ_PROPERTY_UNIQUE_KEY));
    rj_json_put_offset_id(out, record->store_host, record->log_offset);
    rj_json_put_str(out, "topic", record->topic);
    rj_json_put_int(out, "queueId", record->queue_id);
    rj_json_put_offset(out, "queueOffset", record->queue_offset);
    rj_json_put_given(out, "tag", rj_properties_find(record->properties, RJ_PROPERTY_TAGS));
    rj_json_put_given(out, "keys", rj_properties_find(record->properties, RJ_PROPERTY_KEYS));
    rj_json_put_int(out, "bornMs", record->born_ms);
    rj_json_put_int(out, "storeMs", record->store_ms);
    rj_json_put_host(out, "bornHost", record->born_host);
    rj_json_put_int(out, "retries", record->reconsume_times);
    rj_json_put_int(out, "storedBytes", (int64_t)record->body.size);
    if (rj_str_starts_with(record->topic, RJ_DEAD_LETTER_PREFIX))
        rj_json_put_bool(out, "resent", rj_dead_letter_is_resent(core, record));
    rj_json_open_object(out, "properties");
    for (rj_str rest = record->properties, name, value; rj_properties_next(&rest, &name, &value);) {
        if (rj_str_equal(name, RJ_PROPERTY_STAMP))
            continue;
        rj_json_key(out, name);
        rj_json_put_str(out, NULL, value);
    }
    rj_json_close_object(out);
    put_body(record, is_whole, out);
}
