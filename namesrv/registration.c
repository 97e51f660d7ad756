#include "namesrv/registration.h"

#define ZLIB_CONST
#include <zlib.h>

#include "common/bytes.h"
#include "remoting/address.h"

enum {
    NAME_MAX_BYTES = 255,
    TOPIC_MAX_BYTES = 512, /* Apache's longest joins a group's name and a topic's. */
    INFLATED_MAX_BYTES = 32 << 20,
    INFLATE_STEP_BYTES = 256 << 10,
    ZLIB_FIRST_BYTE = 0x78,
    VERSION_MAX_BYTES = 1024,
    DEFAULT_TIMEOUT_MS = 120000,
};

static rj_status check_size(const char *what, rj_str name, size_t max_bytes, rj_error *err)
{
    if (name.size == 0 || name.size > max_bytes)
        return rj_error_set(err, RJ_EINVAL, "%s \"%.*s\" must have 1 to %zu bytes", what,
                            RJ_SHOW(name), max_bytes);
    return RJ_OK;
}

/* Go clients cut addresses out of a route by hand, so one odd address would break all of it. */
static rj_status check_address(rj_str address, rj_error *err)
{
    RJ_TRY(check_size("brokerAddr", address, NAME_MAX_BYTES, err));
    for (size_t i = 0; i < address.size; i++) {
        char c = address.data[i];
        if (c <= ' ' || c > '~' || strchr("\"\\,{}", c))
            return rj_error_set(err, RJ_EINVAL,
                                "brokerAddr \"%.*s\" has a character that no "
                                "address has",
                                RJ_SHOW(address));
    }
    rj_str host;
    int port;
    rj_status rc = rj_address_split(address, &host, &port, err);
    return rc == RJ_OK ? RJ_OK : rj_error_wrap(err, rc, "brokerAddr");
}

static rj_status read_header(const struct rj_command *command, struct rj_registration *out,
                             rj_error *err)
{
    struct rj_reader in = {.command = command, .err = err};
    out->cluster = rj_need_str(&in, "clusterName");
    out->name = rj_need_str(&in, "brokerName");
    out->address = rj_need_str(&in, "brokerAddr");
    out->ha_address = rj_command_field(command, "haServerAddr");
    out->id = rj_read_number(&in, "brokerId", rj_command_field(command, "brokerId"), 0, INT64_MAX);
    rj_str timeout = rj_command_field(command, "heartbeatTimeoutMillis");
    out->timeout_ms = timeout.size == 0
                          ? DEFAULT_TIMEOUT_MS
                          : rj_read_number(&in, "heartbeatTimeoutMillis", timeout, 1, INT64_MAX);
    out->first_part = rj_optional_bool(&in, "firstPart", false);
    out->last_part = rj_optional_bool(&in, "lastPart", false);
    uint32_t crc = (uint32_t)rj_optional_i32(&in, "bodyCrc32", 0);
    if (in.failed)
        return RJ_EINVAL;
    RJ_TRY(check_size("clusterName", out->cluster, NAME_MAX_BYTES, err));
    RJ_TRY(check_size("brokerName", out->name, NAME_MAX_BYTES, err));
    RJ_TRY(check_address(out->address, err));
    if (out->ha_address.size > 0)
        RJ_TRY(check_size("haServerAddr", out->ha_address, NAME_MAX_BYTES, err));
    if (crc != 0 && crc != rj_crc31(command->body.data, command->body.size))
        return rj_error_set(err, RJ_EINVAL, "bodyCrc32 does not match the body");
    return RJ_OK;
}

static struct rj_data_version version_of(const json_t *object)
{
    return (struct rj_data_version){.counter = rj_json_int(object, "counter", 0),
                                    .timestamp = rj_json_int(object, "timestamp", 0),
                                    .state_version = rj_json_int(object, "stateVersion", 0)};
}

rj_status rj_data_version_parse(rj_str text, struct rj_data_version *out, rj_error *err)
{
    if (text.size > VERSION_MAX_BYTES)
        return rj_error_set(err, RJ_ETOOBIG, "dataVersion has more than %d bytes",
                            VERSION_MAX_BYTES);
    json_t *object;
    rj_status rc = rj_json_parse(text, &object, err);
    if (rc != RJ_OK)
        return rj_error_wrap(err, rc, "dataVersion");
    *out = version_of(object);
    json_decref(object);
    return RJ_OK;
}

enum { READ_QUEUES, WRITE_QUEUES, PERMISSION, SYS_FLAG, NUMBER_COUNT };
static const char *const number_keys[] = {"readQueueNums", "writeQueueNums", "perm",
                                          "topicSysFlag"};

/* A number that is missing is INT64_MAX. */
static rj_status add_topic(rj_buf *topics, rj_str name, const int64_t *numbers, rj_error *err)
{
    RJ_TRY(check_size("the topic", name, TOPIC_MAX_BYTES, err));
    for (int i = 0; i < NUMBER_COUNT; i++) {
        if (numbers[i] < INT32_MIN || numbers[i] > INT32_MAX)
            return rj_error_set(err, RJ_EINVAL, "%s of the topic \"%.*s\" is not a 32-bit number",
                                number_keys[i], RJ_SHOW(name));
    }
    struct rj_listed_topic *topic = RJ_BUF_PUSH(topics, struct rj_listed_topic);
    if (!topic)
        return rj_error_nomem(err);
    *topic = (struct rj_listed_topic){name,
                                      {.read_queue_count = (int32_t)numbers[READ_QUEUES],
                                       .write_queue_count = (int32_t)numbers[WRITE_QUEUES],
                                       .permission = (int32_t)numbers[PERMISSION],
                                       .sys_flag = (int32_t)numbers[SYS_FLAG]}};
    return RJ_OK;
}

static rj_status read_json(rj_str body, struct rj_decoded_registration *out, rj_error *err)
{
    RJ_TRY(rj_json_parse(body, &out->json, err));
    const json_t *wrapper = json_object_get(out->json, "topicConfigSerializeWrapper");
    json_t *table = json_object_get(wrapper, "topicConfigTable");
    if (!json_is_object(table))
        return rj_error_set(err, RJ_EINVAL, "topicConfigTable is missing or not an object");
    out->registration.version = version_of(json_object_get(wrapper, "dataVersion"));
    const char *key;
    json_t *value;
    json_object_foreach (table, key, value) {
        int64_t numbers[NUMBER_COUNT];
        for (int i = 0; i < NUMBER_COUNT; i++)
            numbers[i] = rj_json_int(value, number_keys[i], i == SYS_FLAG ? 0 : INT64_MAX);
        RJ_TRY(add_topic(&out->topics, rj_str_of(key), numbers, err));
    }
    size_t index;
    json_array_foreach (json_object_get(out->json, "removedTopics"), index, value) {
        rj_str name = {json_string_value(value), json_string_length(value)};
        RJ_TRY(check_size("the removed topic", name, TOPIC_MAX_BYTES, err));
        rj_buf_add(&out->removed, &name, sizeof name);
    }
    return out->removed.failed ? rj_error_nomem(err) : RJ_OK;
}

static rj_status inflate_all(rj_str deflated, rj_buf *out, rj_error *err)
{
    z_stream stream = {.next_in = (const Bytef *)deflated.data, .avail_in = (uInt)deflated.size};
    int result = inflateInit(&stream);
    while (result == Z_OK && out->size <= INFLATED_MAX_BYTES) {
        stream.next_out = (Bytef *)rj_buf_reserve(out, INFLATE_STEP_BYTES);
        stream.avail_out = INFLATE_STEP_BYTES;
        result = stream.next_out ? inflate(&stream, Z_NO_FLUSH) : Z_MEM_ERROR;
        out->size += INFLATE_STEP_BYTES - stream.avail_out;
    }
    const char *cause = stream.msg ? stream.msg : "it is cut short";
    inflateEnd(&stream);
    if (out->size > INFLATED_MAX_BYTES)
        return rj_error_set(err, RJ_ETOOBIG, "it inflates to more than %d MiB",
                            INFLATED_MAX_BYTES >> 20);
    if (result == Z_MEM_ERROR)
        return rj_error_nomem(err);
    return result == Z_STREAM_END ? RJ_OK : rj_error_set(err, RJ_EINVAL, "inflate: %s", cause);
}

static rj_status take(rj_str *rest, size_t size, rj_str *out, rj_error *err)
{
    if (size > rest->size)
        return rj_error_set(err, RJ_EINVAL, "a length or count overruns the inflated data");
    *out = (rj_str){rest->data, size};
    *rest = (rj_str){rest->data + size, rest->size - size};
    return RJ_OK;
}

static rj_status take_counted(rj_str *rest, rj_str *out, rj_error *err)
{
    RJ_TRY(take(rest, 4, out, err));
    return take(rest, rj_get_u32(out->data), out, err);
}

/* The DataVersion, a count, and that many lines "name read write perm ...". What follows them,
 * filter servers and static topics, is not used. */
static rj_status read_deflated(rj_str body, struct rj_decoded_registration *out, rj_error *err)
{
    RJ_TRY(inflate_all(body, &out->inflated, err));
    rj_str rest = rj_buf_str(&out->inflated), piece;
    RJ_TRY(take_counted(&rest, &piece, err));
    RJ_TRY(rj_data_version_parse(piece, &out->registration.version, err));
    RJ_TRY(take(&rest, 4, &piece, err));
    for (uint32_t left = rj_get_u32(piece.data); left > 0; left--) {
        rj_str line, name = RJ_NO_STR;
        RJ_TRY(take_counted(&rest, &line, err));
        rj_str_split(&line, RJ_STR(" "), &name);
        int64_t numbers[NUMBER_COUNT] = {0};
        for (int i = 0; i < SYS_FLAG; i++) {
            if (!rj_str_split(&line, RJ_STR(" "), &piece) || !rj_str_to_int(piece, &numbers[i]))
                numbers[i] = INT64_MAX;
        }
        RJ_TRY(add_topic(&out->topics, name, numbers, err));
    }
    return RJ_OK;
}

rj_status rj_registration_decode(const struct rj_command *command,
                                 struct rj_decoded_registration *out, rj_error *err)
{
    *out = (struct rj_decoded_registration){.json = NULL};
    RJ_TRY(read_header(command, &out->registration, err));
    if (command->body.size == 0)
        return RJ_OK;
    /* A 5.x broker says compressed=false even of a body that it has compressed. */
    bool deflated = command->body.data[0] == ZLIB_FIRST_BYTE ||
                    rj_value_is_true(rj_command_field(command, "compressed"));
    rj_status rc =
        deflated ? read_deflated(command->body, out, err) : read_json(command->body, out, err);
    if (rc != RJ_OK)
        return rj_error_wrap(err, rc, "the body");
    out->registration.topics = RJ_BUF_ITEMS(&out->topics, struct rj_listed_topic);
    out->registration.topic_count = RJ_BUF_COUNT(&out->topics, struct rj_listed_topic);
    out->registration.removed = RJ_BUF_ITEMS(&out->removed, rj_str);
    out->registration.removed_count = RJ_BUF_COUNT(&out->removed, rj_str);
    return RJ_OK;
}

void rj_registration_release(struct rj_decoded_registration *decoded)
{
    json_decref(decoded->json);
    rj_buf_free(&decoded->inflated);
    rj_buf_free(&decoded->topics);
    rj_buf_free(&decoded->removed);
}
