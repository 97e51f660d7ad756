/* Changes that come over the network. Only `live` rows, which are never texts, can be reached, so
 * a peer cannot name a path or put words of its own in the file. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/properties.h"
#include "common/rewrite.h"
#include "common/settings_internal.h"

/* Fills in `values`, which has a place for each setting. */
static rj_status check(rj_settings *settings, const struct rj_properties *request, bool is_own,
                       rj_str *values, rj_error *err)
{
    for (size_t i = 0; i < request->count; i++) {
        const struct rj_property *entry = &request->items[i];
        const struct rj_setting *setting = rj_settings_find(settings, entry->key);
        if (!setting || !(is_own || setting->option->live))
            return rj_error_set(
                err, RJ_ENOTFOUND, "%.*s cannot be changed remotely: %s", RJ_SHOW(entry->key),
                setting ? "edit the settings file and restart" : "there is no such setting here");
        RJ_TRY(rj_option_check(setting->option, entry->value, err));
        values[setting - settings->items] = rj_str_trim(entry->value);
    }
    return RJ_OK;
}

static rj_status edit(const rj_settings *settings, const rj_str *values, rj_buf *text,
                      rj_error *err)
{
    for (size_t i = 0; i < settings->count; i++) {
        if (!values[i].data)
            continue;
        const struct rj_option *option = settings->items[i].option;
        rj_buf edited = {0};
        rj_status rc = rj_properties_edit(rj_buf_str(text), rj_str_of(option->key),
                                          rj_str_of(option->alias), values[i], &edited, err);
        rj_buf_free(text);
        *text = edited;
        RJ_TRY(rc);
    }
    if (text->size > RJ_SETTINGS_MAX_BYTES)
        return rj_error_set(err, RJ_ETOOBIG, "it would pass %d bytes", RJ_SETTINGS_MAX_BYTES);
    return RJ_OK;
}

/* The file is read again, since the operator may have edited it for the next start. */
static rj_status save(const rj_settings *settings, const rj_str *values, rj_error *err)
{
    struct stat info;
    if (stat(settings->path, &info) != 0)
        return rj_error_errno(err, errno, "open it for writing");
    if (!S_ISREG(info.st_mode))
        return rj_error_set(err, RJ_EIO, "it is not a regular file");
    rj_buf text = {0};
    rj_status rc = rj_settings_read_file(settings->path, &text, err);
    if (rc == RJ_OK)
        rc = edit(settings, values, &text, err);
    if (rc == RJ_OK)
        rc = rj_rewrite(settings->path, "", rj_buf_str(&text), &settings->logger, err);
    rj_buf_free(&text);
    return rc;
}

static void log_change(const rj_settings *settings, const struct rj_setting *setting, rj_str value)
{
    struct rj_origin origin = setting->origin;
    rj_error caveat = {0};
    if (!settings->path)
        rj_error_format(&caveat, ", until a restart: there is no -c file to keep it in");
    else if (origin.line < RJ_FROM_DEFAULT)
        rj_error_format(
            &caveat, ", until a restart: %.*s overrides the file",
            RJ_SHOW(origin.line == RJ_FROM_FLAG ? RJ_STR("the command line") : origin.name));
    rj_log(&settings->logger, *caveat.text ? RJ_LOG_WARN : RJ_LOG_INFO, "%s is now %.*s%s",
           setting->option->key, RJ_SHOW(value), caveat.text);
}

static rj_status commit(rj_settings *settings, const rj_str *values, rj_error *err)
{
    if (settings->path && save(settings, values, err) != RJ_OK)
        return rj_error_wrap(err, RJ_EIO, "nothing was changed, as %s cannot be saved",
                             settings->path);
    for (size_t i = 0; i < settings->count; i++) {
        const struct rj_setting *setting = &settings->items[i];
        if (!values[i].data)
            continue;
        rj_status rc = rj_option_set(setting->option, setting->conf, values[i], NULL);
        RJ_ASSERT(rc == RJ_OK);
        log_change(settings, setting, values[i]);
    }
    return RJ_OK;
}

static rj_status update(rj_settings *settings, rj_str properties, bool is_own, rj_error *err)
{
    if (properties.size > RJ_SETTINGS_MAX_BYTES)
        return rj_error_set(err, RJ_ETOOBIG, "the update has %zu bytes; the limit is %d",
                            properties.size, RJ_SETTINGS_MAX_BYTES);
    struct rj_properties request;
    RJ_TRY(rj_properties_parse(properties, &request, err));
    rj_str *values = calloc(settings->count, sizeof *values);
    rj_status rc = values ? check(settings, &request, is_own, values, err) : rj_error_nomem(err);
    if (rc == RJ_OK && request.count > 0) {
        pthread_mutex_lock(&settings->mutex);
        rc = commit(settings, values, err);
        pthread_mutex_unlock(&settings->mutex);
    }
    free(values);
    rj_properties_free(&request);
    return rc;
}

rj_status rj_settings_update(rj_settings *settings, rj_str properties, rj_error *err)
{
    return update(settings, properties, false, err);
}

rj_status rj_settings_impose(rj_settings *settings, rj_str properties, rj_error *err)
{
    return update(settings, properties, true, err);
}
