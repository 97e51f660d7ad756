/* Frames and both forms of header. The input is tried as a frame, and as a header of each form. */
#include <jansson.h>
#include <stdlib.h>

#include "common/bytes.h"
#include "common/record.h"
#include "remoting/frame.h"
#include "tests/fuzz/fuzz.h"

/* The writer takes only keys that need no escaping. */
static bool is_writable(const struct rj_command *command)
{
    for (size_t i = 0; i < command->field_count; i++) {
        if (rj_name_check("key", command->fields[i].key, UINT16_MAX, NULL) != RJ_OK)
            return false;
    }
    return true;
}

static void check_round_trip(const struct rj_command *command, enum rj_header_form form)
{
    struct rj_head head = command->head;
    head.form = form;
    char *remark = rj_str_copy(command->remark);
    rj_buf out = {0};
    struct rj_frame frame = rj_frame_begin(&out, &head, remark);
    for (size_t i = 0; i < command->field_count; i++)
        rj_frame_add_str(&frame, command->fields[i].key, command->fields[i].value);
    rj_frame_end(&frame, command->body);
    RJ_ASSERT(rj_get_u32(out.data) == out.size - 4);

    bool binary = form == RJ_FORM_BINARY;
    if (!binary) {
        json_t *standard = json_loadb(out.data + RJ_FRAME_PREFIX_BYTES, rj_get_u32(out.data + 4),
                                      JSON_ALLOW_NUL, NULL);
        RJ_ASSERT(standard);
        json_decref(standard);
    }
    struct rj_command again;
    RJ_ASSERT(rj_command_decode(out.data, out.size, &again, NULL) == RJ_OK);
    RJ_ASSERT(again.head.form == form && again.head.opaque == head.opaque);
    RJ_ASSERT(again.head.flag == head.flag);
    RJ_ASSERT(again.head.code == (binary ? (int16_t)head.code : head.code));
    RJ_ASSERT(again.head.version == (binary ? (int16_t)head.version : head.version));
    RJ_ASSERT(rj_language_name(again.head.language) == rj_language_name(head.language));
    RJ_ASSERT(rj_str_equal(again.body, command->body));
    RJ_ASSERT(again.field_count == command->field_count);
    bool (*same)(rj_str, rj_str) = binary ? rj_str_equal : fuzz_same_characters;
    RJ_ASSERT(same(rj_str_of(remark), again.remark));
    for (size_t i = 0; i < command->field_count; i++) {
        RJ_ASSERT(rj_str_equal(command->fields[i].key, again.fields[i].key));
        RJ_ASSERT(same(command->fields[i].value, again.fields[i].value));
    }
    rj_buf_free(&out);
    free(remark);
}

/* Where Jansson and the scanner both take a header, they must read the same strings. */
static void check_against_jansson(rj_str header, const struct rj_command *command)
{
    json_t *standard = json_loadb(header.data, header.size, JSON_REJECT_DUPLICATES, NULL), *value;
    const char *key;
    json_t *fields = json_object_get(standard, "extFields");
    json_object_foreach (fields, key, value) {
        if (json_is_string(value))
            RJ_ASSERT(
                rj_str_equal(rj_command_field(command, key), rj_str_of(json_string_value(value))));
    }
    value = json_object_get(standard, "opaque");
    RJ_ASSERT(!json_is_integer(value) || json_integer_value(value) == command->head.opaque);
    json_decref(standard);
}

static void check_frame(rj_str bytes)
{
    /* Of the exact size, so that a read past the end is seen. */
    char *frame = malloc(RJ_MAX(bytes.size, 1));
    rj_put_str(frame, bytes);
    struct rj_command command;
    rj_error err = {""};
    if (rj_command_decode(frame, bytes.size, &command, &err) != RJ_OK) {
        RJ_ASSERT(err.text[0]);
        free(frame);
        return;
    }
    size_t header_size = rj_get_u32(bytes.data + 4) & 0xFFFFFF;
    rj_str header = {frame + RJ_FRAME_PREFIX_BYTES, header_size};
    size_t body_at = RJ_FRAME_PREFIX_BYTES + header_size;
    RJ_ASSERT(rj_str_equal(command.body, (rj_str){bytes.data + body_at, bytes.size - body_at}));
    RJ_ASSERT(command.field_count <= RJ_FIELDS_MAX && fuzz_within(command.remark, header));
    for (size_t i = 0; i < command.field_count; i++)
        RJ_ASSERT(fuzz_within(command.fields[i].key, header) &&
                  fuzz_within(command.fields[i].value, header));
    struct rj_command *copy = rj_command_copy(&command);
    free(frame);
    if (copy->head.form == RJ_FORM_JSON)
        check_against_jansson((rj_str){bytes.data + RJ_FRAME_PREFIX_BYTES, header_size}, copy);
    if (is_writable(copy)) {
        check_round_trip(copy, RJ_FORM_JSON);
        check_round_trip(copy, RJ_FORM_BINARY);
    }
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rj_str input = {(const char *)data, size};
    check_frame(input);
    char *frame = malloc(RJ_FRAME_PREFIX_BYTES + size);
    for (uint32_t form = RJ_FORM_JSON; form <= RJ_FORM_BINARY; form++) {
        rj_put_str(rj_put_32(rj_put_32(frame, size + 4), form << 24 | size), input);
        check_frame((rj_str){frame, RJ_FRAME_PREFIX_BYTES + size});
    }
    free(frame);
    return 0;
}
