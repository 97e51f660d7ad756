#include "remoting/command.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "remoting/json_header.h"

static const char *const language_names[] = {"JAVA",   "CPP",  "DOTNET", "PYTHON", "DELPHI",
                                             "ERLANG", "RUBY", "OTHER",  "HTTP",   "GO",
                                             "PHP",    "OMS",  "RUST",   "NODE_JS"};

const char *rj_language_name(int language)
{
    bool known = language >= 0 && (size_t)language < RJ_COUNT(language_names);
    return language_names[known ? language : RJ_LANGUAGE_OTHER];
}

int rj_language_of(rj_str name)
{
    for (size_t i = 0; i < RJ_COUNT(language_names); i++) {
        if (rj_str_equal(name, rj_str_of(language_names[i])))
            return (int)i;
    }
    return RJ_LANGUAGE_OTHER;
}

/* Takes a length of 2 or 4 bytes and that many bytes from `*rest`. */
static bool take_counted(rj_str *rest, size_t length_bytes, rj_str *out)
{
    if (rest->size < length_bytes)
        return false;
    size_t size = length_bytes == 2 ? rj_get_u16(rest->data) : rj_get_u32(rest->data);
    if (size > rest->size - length_bytes)
        return false;
    *out = (rj_str){rest->data + length_bytes, size};
    *rest = (rj_str){out->data + size, rest->size - length_bytes - size};
    return true;
}

static rj_status decode_binary_header(rj_str header, struct rj_command *command, rj_error *err)
{
    enum { FIXED_BYTES = 13 };
    if (header.size < FIXED_BYTES)
        return rj_error_set(err, RJ_EINVAL, "a binary header of %zu bytes is too short",
                            header.size);
    command->head.code = rj_get_i16(header.data);
    command->head.language = (uint8_t)header.data[2];
    command->head.version = rj_get_i16(header.data + 3);
    command->head.opaque = rj_get_i32(header.data + 5);
    command->head.flag = (uint8_t)rj_get_u32(header.data + 9);
    rj_str rest = {header.data + FIXED_BYTES, header.size - FIXED_BYTES}, map;
    if (!take_counted(&rest, 4, &command->remark))
        return rj_error_set(err, RJ_EINVAL, "the remark's length overruns the header");
    if (!take_counted(&rest, 4, &map))
        return rj_error_set(err, RJ_EINVAL, "the length of extFields overruns the header");
    while (map.size > 0) {
        if (command->field_count == RJ_FIELDS_MAX)
            return rj_error_set(err, RJ_ETOOBIG, "more than %d extFields", RJ_FIELDS_MAX);
        struct rj_field *field = &command->fields[command->field_count++];
        if (!take_counted(&map, 2, &field->key) || !take_counted(&map, 4, &field->value))
            return rj_error_set(err, RJ_EINVAL, "a field's length overruns extFields");
    }
    return RJ_OK;
}

rj_status rj_command_decode(char *frame, size_t size, struct rj_command *command, rj_error *err)
{
    command->head = (struct rj_head){.language = RJ_LANGUAGE_OTHER};
    command->remark = command->body = RJ_NO_STR;
    command->field_count = 0;
    if (size < RJ_FRAME_PREFIX_BYTES)
        return rj_error_set(err, RJ_EINVAL, "a frame of %zu bytes is too short", size);
    unsigned form = (uint8_t)frame[4];
    size_t header_size = rj_get_u32(frame + 4) & 0xFFFFFF;
    size_t room = size - RJ_FRAME_PREFIX_BYTES;
    if (form > RJ_FORM_BINARY)
        return rj_error_set(err, RJ_EINVAL, "unknown header type %u", form);
    if (header_size > room)
        return rj_error_set(err, RJ_EINVAL, "a header length of %zu overruns the frame's %zu bytes",
                            header_size, room);
    char *header = frame + RJ_FRAME_PREFIX_BYTES;
    command->head.form = (uint8_t)form;
    command->body = (rj_str){header + header_size, room - header_size};
    if (form == RJ_FORM_JSON)
        return rj_json_header_scan(header, header_size, command, err);
    return decode_binary_header((rj_str){header, header_size}, command, err);
}

static char *move_str(char *at, rj_str *str)
{
    char *end = rj_put_str(at, *str);
    if (str->data)
        str->data = at;
    return end;
}

struct rj_command *rj_command_copy(const struct rj_command *command)
{
    size_t size = sizeof *command + command->remark.size + command->body.size;
    for (size_t i = 0; i < command->field_count; i++)
        size += command->fields[i].key.size + command->fields[i].value.size;
    struct rj_command *copy = malloc(size);
    if (!copy)
        return NULL;
    *copy = *command;
    char *at = move_str(move_str((char *)(copy + 1), &copy->remark), &copy->body);
    for (size_t i = 0; i < copy->field_count; i++)
        at = move_str(move_str(at, &copy->fields[i].key), &copy->fields[i].value);
    return copy;
}

rj_str rj_read_required(struct rj_reader *in, const char *key, rj_str value)
{
    if (value.size == 0 && !in->failed) {
        in->failed = true;
        rj_error_format(in->err, "the header field %s is missing", key);
    }
    return value;
}

void rj_read_fail_on_number(struct rj_reader *in, const char *key, rj_str value)
{
    int64_t number;
    rj_read_required(in, key, value);
    if (!in->failed) {
        in->failed = true;
        rj_error_format(in->err, "the header field %s is %s: \"%.*s\"", key,
                        rj_str_to_int(value, &number) ? "out of range" : "not a whole number",
                        RJ_SHOW(value));
    }
}
