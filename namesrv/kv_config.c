#include "namesrv/kv_config.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/json.h"

enum { NAME_MAX_BYTES = 255, VALUE_MAX_BYTES = 64 << 10, FILE_MAX_BYTES = 4 << 20 };

struct rj_kv_config {
    rj_fs *fs;
    pthread_mutex_t lock;
    json_t *spaces; /* Never changed, only replaced under the lock. */
    char path[];
};

static bool holds_only_tables_of_text(json_t *spaces)
{
    const char *name, *key;
    json_t *table, *value;
    json_object_foreach (spaces, name, table) {
        if (!json_is_object(table))
            return false;
        json_object_foreach (table, key, value) {
            if (!json_is_string(value))
                return false;
        }
    }
    return json_is_object(spaces);
}

static rj_status parse(rj_str text, json_t **spaces, rj_error *err)
{
    json_t *root;
    RJ_TRY(rj_json_parse(text, &root, err));
    *spaces = json_incref(json_object_get(root, "configTable"));
    json_decref(root);
    if (!holds_only_tables_of_text(*spaces))
        return rj_error_set(err, RJ_ECORRUPT, "configTable is not a table of tables of text");
    return RJ_OK;
}

static rj_status load(rj_kv_config *config, rj_error *err)
{
    rj_buf text = {0};
    rj_status rc = rj_fs_load(config->fs, config->path, FILE_MAX_BYTES, &text, err);
    if (rc == RJ_ENOTFOUND)
        rc = (config->spaces = json_object()) ? RJ_OK : rj_error_nomem(err);
    else if (rc == RJ_OK && parse(rj_buf_str(&text), &config->spaces, err) != RJ_OK)
        rc = rj_error_wrap(err, RJ_ECORRUPT,
                           "%s is damaged; restore it, or remove it to start with no KV config",
                           config->path);
    rj_buf_free(&text);
    return rc;
}

rj_status rj_kv_config_open(rj_fs *fs, const char *path, rj_kv_config **out, rj_error *err)
{
    *out = NULL;
    size_t path_size = strlen(path) + 1;
    rj_kv_config *config = calloc(1, sizeof *config + path_size);
    if (!config)
        return rj_error_nomem(err);
    config->fs = fs;
    memcpy(config->path, path, path_size);
    pthread_mutex_init(&config->lock, NULL);
    rj_status rc = load(config, err);
    if (rc != RJ_OK) {
        rj_kv_config_close(config);
        return rc;
    }
    *out = config;
    return RJ_OK;
}

void rj_kv_config_close(rj_kv_config *config)
{
    if (!config)
        return;
    json_decref(config->spaces);
    pthread_mutex_destroy(&config->lock);
    free(config);
}

static json_t *member(const json_t *object, rj_str key)
{
    return json_object_getn(object, key.data, key.size);
}

static rj_str text_of(const json_t *value)
{
    return (rj_str){json_string_value(value), json_string_length(value)};
}

static void put_entries(rj_buf *out, const char *name, json_t *table)
{
    const char *key;
    json_t *value;
    rj_json_open_object(out, name);
    json_object_foreach (table, key, value) {
        rj_json_key(out, rj_str_of(key));
        rj_json_put_str(out, NULL, text_of(value));
    }
    rj_json_close_object(out);
}

bool rj_kv_config_get(rj_kv_config *config, rj_str space, rj_str key, rj_buf *out)
{
    pthread_mutex_lock(&config->lock);
    const json_t *value = member(member(config->spaces, space), key);
    if (value)
        rj_buf_add_str(out, text_of(value));
    pthread_mutex_unlock(&config->lock);
    return value != NULL;
}

bool rj_kv_config_put_table(rj_kv_config *config, rj_str space, rj_buf *out)
{
    pthread_mutex_lock(&config->lock);
    json_t *table = member(config->spaces, space);
    if (table) {
        rj_json_begin(out);
        put_entries(out, "table", table);
        rj_json_close_object(out);
    }
    pthread_mutex_unlock(&config->lock);
    return table != NULL;
}

/* Whatever passes can be read back from the file. */
static rj_status check_text(const char *what, rj_str text, size_t max_bytes, rj_error *err)
{
    if (text.size > max_bytes)
        return rj_error_set(err, RJ_ETOOBIG, "the %s has %zu bytes; the limit is %zu", what,
                            text.size, max_bytes);
    if (text.size == 0)
        return RJ_OK;
    json_t *string = memchr(text.data, '\0', text.size) ? NULL : json_stringn(text.data, text.size);
    if (!string)
        return rj_error_set(err, RJ_EINVAL, "the %s has a zero byte or is not UTF-8", what);
    json_decref(string);
    return RJ_OK;
}

rj_status rj_kv_config_check(rj_str space, rj_str key, rj_str value, rj_error *err)
{
    RJ_TRY(check_text("namespace", space, NAME_MAX_BYTES, err));
    RJ_TRY(check_text("key", key, NAME_MAX_BYTES, err));
    return check_text("value", value, VALUE_MAX_BYTES, err);
}

/* A copy of `spaces` with the one change, or NULL. It shares all that is unchanged. */
static json_t *changed_copy(json_t *spaces, rj_str space, rj_str key, rj_str value)
{
    json_t *copy = json_copy(spaces), *old = member(spaces, space);
    json_t *table = old ? json_copy(old) : json_object();
    bool failed = json_object_setn_new(copy, space.data, space.size, table) != 0;
    if (!failed && value.data)
        failed = json_object_setn_new(table, key.data, key.size,
                                      json_stringn(value.data, value.size)) != 0;
    else if (!failed)
        json_object_deln(table, key.data, key.size);
    if (!failed)
        return copy;
    json_decref(copy);
    return NULL;
}

static rj_status save(rj_kv_config *config, json_t *spaces, rj_buf *text, rj_error *err)
{
    const char *name;
    json_t *table;
    rj_json_begin(text);
    rj_json_open_object(text, "configTable");
    json_object_foreach (spaces, name, table) {
        rj_json_key(text, rj_str_of(name));
        put_entries(text, NULL, table);
    }
    rj_json_close_object(text);
    rj_json_close_object(text);
    if (text->failed)
        return rj_error_nomem(err);
    if (text->size > FILE_MAX_BYTES)
        return rj_error_set(err, RJ_ETOOBIG, "the KV config would pass its limit of %d MiB",
                            FILE_MAX_BYTES >> 20);
    /* The parser has limits of its own, and the next start must not meet them. */
    json_t *read_back = NULL;
    rj_status rc = parse(rj_buf_str(text), &read_back, err);
    json_decref(read_back);
    if (rc != RJ_OK)
        return rj_error_wrap(err, rc, "the KV config could not be loaded again");
    rj_path directory;
    RJ_TRY(rj_fs_make_directories(config->fs, rj_path_parent(&directory, config->path), true, err));
    return rj_fs_save(config->fs, config->path, rj_buf_str(text), err);
}

rj_status rj_kv_config_set(rj_kv_config *config, rj_str space, rj_str key, rj_str value,
                           rj_error *err)
{
    if (!value.data && !member(member(config->spaces, space), key))
        return RJ_OK;
    json_t *spaces = changed_copy(config->spaces, space, key, value);
    if (!spaces)
        return rj_error_nomem(err);
    rj_buf text = {0};
    rj_status rc = save(config, spaces, &text, err);
    rj_buf_free(&text);
    if (rc == RJ_OK) {
        pthread_mutex_lock(&config->lock);
        json_t *old = config->spaces;
        config->spaces = spaces;
        pthread_mutex_unlock(&config->lock);
        spaces = old;
    }
    json_decref(spaces);
    return rc;
}
