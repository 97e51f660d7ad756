/* Reading the remoting protocol: a frame becomes a command, in place and with no allocation. */
#ifndef RJ_REMOTING_COMMAND_H
#define RJ_REMOTING_COMMAND_H

#include "common/error.h"
#include "common/str.h"

enum {
    RJ_FRAME_MAX_BYTES = 16 << 20, /* Java's limit, the length word included. */
    RJ_FRAME_PREFIX_BYTES = 8,     /* The frame's length, the header's form and its length. */
    RJ_FIELDS_MAX = 64,
    RJ_FLAG_REPLY = 1,
    RJ_FLAG_ONEWAY = 2,
};

enum rj_header_form { RJ_FORM_JSON = 0, RJ_FORM_BINARY = 1 };

enum rj_language {
    RJ_LANGUAGE_JAVA = 0,
    RJ_LANGUAGE_CPP = 1,
    RJ_LANGUAGE_OTHER = 7,
    RJ_LANGUAGE_GO = 9
};
/* Apache's name for a language's number; "OTHER" for one that it does not know. */
const char *rj_language_name(int language);
int rj_language_of(rj_str name);

/* All that is needed to answer a request later. */
struct rj_head {
    int32_t code;
    int32_t opaque;
    int32_t version;
    uint8_t flag;
    uint8_t language;
    uint8_t form;
};

struct rj_field {
    rj_str key, value;
};

/* The strings point into the frame. */
struct rj_command {
    struct rj_head head;
    rj_str remark;
    rj_str body;
    size_t field_count;
    struct rj_field fields[RJ_FIELDS_MAX];
};

/* Decodes a whole frame, length word included, and overwrites its escapes as it goes. After a
 * failure, `head` holds as much as could be read, for the error reply. */
rj_status rj_command_decode(char *frame, size_t size, struct rj_command *command, rj_error *err);

/* A copy that owns its strings, in one block for free(). NULL when memory runs out. */
struct rj_command *rj_command_copy(const struct rj_command *command);

/* The last field of that name, or RJ_NO_STR. */
static inline rj_str rj_command_field(const struct rj_command *command, const char *key)
{
    rj_str wanted = {key, strlen(key)};
    for (size_t i = command->field_count; i-- > 0;) {
        if (rj_str_equal(command->fields[i].key, wanted))
            return command->fields[i].value;
    }
    return RJ_NO_STR;
}

/* Reads fields one after another and keeps the first complaint, so a handler checks once:
 *
 *     struct rj_reader in = {.command = command, .err = &err};
 *     rj_str topic = rj_need_str(&in, "topic");
 *     int32_t queue_id = rj_need_i32(&in, "queueId");
 *     if (in.failed) ...
 *
 * An empty value counts as absent. */
struct rj_reader {
    const struct rj_command *command;
    rj_error *err;
    bool failed;
};

void rj_read_fail_on_number(struct rj_reader *in, const char *key, rj_str value);

/* The general form: `value` was sent as `key`, and must lie within the limits. */
static inline int64_t rj_read_number(struct rj_reader *in, const char *key, rj_str value,
                                     int64_t min, int64_t max)
{
    int64_t number;
    if (rj_str_to_int(value, &number) && number >= min && number <= max)
        return number;
    rj_read_fail_on_number(in, key, value);
    return 0;
}

rj_str rj_read_required(struct rj_reader *in, const char *key, rj_str value);

static inline rj_str rj_need_str(struct rj_reader *in, const char *key)
{
    return rj_read_required(in, key, rj_command_field(in->command, key));
}

static inline int64_t rj_need_i64(struct rj_reader *in, const char *key)
{
    return rj_read_number(in, key, rj_command_field(in->command, key), INT64_MIN, INT64_MAX);
}

static inline int32_t rj_need_i32(struct rj_reader *in, const char *key)
{
    return (int32_t)rj_read_number(in, key, rj_command_field(in->command, key), INT32_MIN,
                                   INT32_MAX);
}

static inline int64_t rj_optional_i64(struct rj_reader *in, const char *key, int64_t otherwise)
{
    rj_str value = rj_command_field(in->command, key);
    return value.size > 0 ? rj_read_number(in, key, value, INT64_MIN, INT64_MAX) : otherwise;
}

static inline int32_t rj_optional_i32(struct rj_reader *in, const char *key, int32_t otherwise)
{
    rj_str value = rj_command_field(in->command, key);
    return value.size > 0 ? (int32_t)rj_read_number(in, key, value, INT32_MIN, INT32_MAX)
                          : otherwise;
}

/* Older C++ clients write true as "1". */
static inline bool rj_value_is_true(rj_str value)
{
    return rj_str_equal(value, RJ_STR("1")) || rj_str_is_true(value);
}

static inline bool rj_optional_bool(struct rj_reader *in, const char *key, bool otherwise)
{
    rj_str value = rj_command_field(in->command, key);
    return value.size > 0 ? rj_value_is_true(value) : otherwise;
}

#endif
