#include <yaml.h>

#include "acl/format.h"
#include "common/fs.h"

static const char *const rights_words[] = {"DENY", "PUB", "SUB", "PUB|SUB"};

/* After a failure, the calls below do nothing. */
struct writer {
    yaml_emitter_t emitter;
    yaml_event_t event;
    bool failed;
};

static void emit(struct writer *writer, bool is_made)
{
    if (is_made && writer->failed)
        yaml_event_delete(&writer->event);
    writer->failed =
        writer->failed || !is_made || !yaml_emitter_emit(&writer->emitter, &writer->event);
}

static void put_scalar(struct writer *writer, rj_str text, yaml_scalar_style_t style)
{
    emit(writer,
         yaml_scalar_event_initialize(&writer->event, NULL, NULL, (const yaml_char_t *)text.data,
                                      (int)text.size, true, true, style));
}

static void put_word(struct writer *writer, const char *word)
{
    put_scalar(writer, rj_str_of(word), YAML_PLAIN_SCALAR_STYLE);
}

/* In quotes, or a secret such as 0123456 would be a number to Apache. */
static void put_text(struct writer *writer, const char *key, const char *text)
{
    if (key)
        put_word(writer, key);
    put_scalar(writer, rj_str_of(text), YAML_DOUBLE_QUOTED_SCALAR_STYLE);
}

static void open_list(struct writer *writer, const char *key)
{
    put_word(writer, key);
    emit(writer, yaml_sequence_start_event_initialize(&writer->event, NULL, NULL, true,
                                                      YAML_BLOCK_SEQUENCE_STYLE));
}

static void close_list(struct writer *writer)
{
    emit(writer, yaml_sequence_end_event_initialize(&writer->event));
}

static void open_mapping(struct writer *writer)
{
    emit(writer, yaml_mapping_start_event_initialize(&writer->event, NULL, NULL, true,
                                                     YAML_BLOCK_MAPPING_STYLE));
}

static void close_mapping(struct writer *writer)
{
    emit(writer, yaml_mapping_end_event_initialize(&writer->event));
}

static void put_scope(struct writer *writer, const struct rj_account *account, enum rj_scope scope)
{
    put_word(writer, scope == RJ_TOPIC_SCOPE ? "defaultTopicPerm" : "defaultGroupPerm");
    put_word(writer, rights_words[account->default_rights[scope]]);
    open_list(writer, scope == RJ_TOPIC_SCOPE ? "topicPerms" : "groupPerms");
    RJ_HASH_EACH (struct rj_permission, permission, account->permissions[scope]) {
        rj_path item;
        put_word(writer, rj_path_format(&item, "%.*s=%s", (int)permission->name.size,
                                        permission->name.data, rights_words[permission->rights]));
    }
    close_list(writer);
}

static void put_account(struct writer *writer, const struct rj_account *account)
{
    open_mapping(writer);
    put_text(writer, "accessKey", account->credentials.access_key);
    put_text(writer, "secretKey", account->credentials.secret);
    if (account->addresses.patterns.size > 0)
        put_text(writer, "whiteRemoteAddress", account->addresses.patterns.data);
    put_word(writer, "admin");
    put_word(writer, account->is_admin ? "true" : "false");
    put_scope(writer, account, RJ_TOPIC_SCOPE);
    put_scope(writer, account, RJ_GROUP_SCOPE);
    close_mapping(writer);
}

static int add_output(void *out, unsigned char *bytes, size_t size)
{
    rj_buf_add(out, bytes, size);
    return !((rj_buf *)out)->failed;
}

rj_status rj_rules_write(const struct rj_rules *rules, rj_buf *out, rj_error *err)
{
    struct writer writer = {0};
    if (!yaml_emitter_initialize(&writer.emitter))
        return rj_error_nomem(err);
    yaml_emitter_set_output(&writer.emitter, add_output, out);
    yaml_emitter_set_width(&writer.emitter, -1);
    emit(&writer, yaml_stream_start_event_initialize(&writer.event, YAML_UTF8_ENCODING));
    emit(&writer, yaml_document_start_event_initialize(&writer.event, NULL, NULL, NULL, true));
    open_mapping(&writer);
    open_list(&writer, "globalWhiteRemoteAddresses");
    RJ_NAMES_EACH (pattern, &rules->addresses.patterns)
        put_text(&writer, NULL, pattern);
    close_list(&writer);
    open_list(&writer, "accounts");
    RJ_HASH_EACH (struct rj_account, account, rules->accounts)
        put_account(&writer, account);
    close_list(&writer);
    close_mapping(&writer);
    emit(&writer, yaml_document_end_event_initialize(&writer.event, true));
    emit(&writer, yaml_stream_end_event_initialize(&writer.event));
    yaml_emitter_delete(&writer.emitter);
    return writer.failed ? rj_error_nomem(err) : RJ_OK;
}
