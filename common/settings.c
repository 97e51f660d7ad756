/* The life of the settings: the command line, the files, and printing. */
#include "common/settings_internal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/properties.h"

#define NAME_SERVERS RJ_STR("namesrvAddr")

enum action { RUN, PRINT, HELP, SHOW_VERSION };

struct command_line {
    enum action action;
    const char *path;
    rj_buf flags; /* Of struct rj_assignment. */
};

struct rj_setting *rj_settings_find(rj_settings *settings, rj_str key)
{
    for (size_t i = 0; i < settings->count; i++) {
        if (rj_options_find(&(struct rj_option_table){settings->items[i].option, 1}, key))
            return &settings->items[i];
    }
    return NULL;
}

static rj_status create(const struct rj_settings_spec *spec, const rj_logger *logger,
                        rj_settings **out, rj_error *err)
{
    RJ_ASSERT(spec->section_count > 0);
    size_t count = 0;
    for (size_t i = 0; i < spec->section_count; i++)
        count += spec->sections[i].table->count;
    rj_settings *settings = calloc(1, sizeof *settings + count * sizeof settings->items[0]);
    if (!settings)
        return rj_error_nomem(err);
    *out = settings;
    pthread_mutex_init(&settings->mutex, NULL);
    settings->logger = *logger;
    settings->sections = calloc(spec->section_count, sizeof *settings->sections);
    if (!settings->sections)
        return rj_error_nomem(err);
    for (size_t i = 0; i < spec->section_count; i++) {
        struct rj_settings_section section = spec->sections[i];
        settings->sections[settings->section_count++] = section;
        RJ_TRY(rj_options_init(section.table, section.conf, err));
        for (size_t row = 0; row < section.table->count; row++) {
            const struct rj_option *option = &section.table->rows[row];
            RJ_ASSERT(!rj_settings_find(settings, rj_str_of(option->key)));
            settings->items[settings->count++] =
                (struct rj_setting){option, section.conf, {.line = RJ_FROM_DEFAULT}};
        }
    }
    return RJ_OK;
}

const char *rj_settings_path(const rj_settings *settings)
{
    return settings->path;
}

void rj_settings_free(rj_settings *settings)
{
    if (!settings)
        return;
    for (size_t i = 0; i < settings->section_count; i++)
        rj_options_free(settings->sections[i].table, settings->sections[i].conf);
    pthread_mutex_destroy(&settings->mutex);
    free(settings->sections);
    free(settings->path);
    free(settings);
}

static void add_assignment(rj_buf *to, rj_str key, rj_str value, struct rj_origin origin)
{
    rj_buf_add(to, &(struct rj_assignment){key, value, origin}, sizeof(struct rj_assignment));
}

static rj_status read_arguments(rj_settings *settings, int argc, char **argv,
                                struct command_line *line, rj_error *err)
{
    const struct rj_origin flag = {.line = RJ_FROM_FLAG};
    for (int i = 1; i < argc && line->action <= PRINT; i++) {
        const char *word = argv[i], *equals = strchr(word, '=');
        bool is_file = strcmp(word, "-c") == 0;
        if (is_file || (strcmp(word, "-n") == 0 && rj_settings_find(settings, NAME_SERVERS))) {
            if (++i == argc)
                return rj_error_set(err, RJ_EINVAL, "%s needs a value", word);
            if (is_file && line->path)
                return rj_error_set(err, RJ_EINVAL, "-c is given twice, but only one file is read");
            if (is_file)
                line->path = argv[i];
            else
                add_assignment(&line->flags, NAME_SERVERS, rj_str_of(argv[i]), flag);
        } else if (strcmp(word, "-p") == 0) {
            line->action = PRINT;
        } else if (strcmp(word, "-h") == 0 || strcmp(word, "--help") == 0) {
            line->action = HELP;
        } else if (strcmp(word, "--version") == 0) {
            line->action = SHOW_VERSION;
        } else if (strncmp(word, "--", 2) == 0 && equals) {
            add_assignment(&line->flags, (rj_str){word + 2, (size_t)(equals - word - 2)},
                           rj_str_of(equals + 1), flag);
        } else {
            /* A value may be a secret, as in Java's -Dtls.server.keyPassword=. */
            rj_str shown = {word, equals ? (size_t)(equals + 1 - word) : strlen(word)};
            return rj_error_set(err, RJ_EINVAL,
                                "unknown argument \"%.*s\"; a file is given as -c FILE and a "
                                "setting as --KEY=VALUE",
                                RJ_SHOW(shown));
        }
    }
    return RJ_OK;
}

rj_status rj_settings_read_file(const char *path, rj_buf *out, rj_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return rj_error_errno(err, errno, "cannot open the settings file %s", path);
    char block[4096];
    while (!feof(file) && !ferror(file) && !out->failed && out->size <= RJ_SETTINGS_MAX_BYTES)
        rj_buf_add(out, block, fread(block, 1, sizeof block, file));
    int errnum = ferror(file) ? errno : 0;
    fclose(file);
    if (errnum != 0)
        return rj_error_errno(err, errnum, "cannot read the settings file %s", path);
    if (out->size > RJ_SETTINGS_MAX_BYTES)
        return rj_error_set(err, RJ_ETOOBIG, "%s has more than the %d bytes that settings may have",
                            path, RJ_SETTINGS_MAX_BYTES);
    return out->failed ? rj_error_nomem(err) : RJ_OK;
}

static rj_status parse_file(const char *path, struct rj_properties *out, rj_error *err)
{
    rj_buf text = {0};
    rj_status rc = rj_settings_read_file(path, &text, err);
    if (rc == RJ_OK) {
        rc = rj_properties_parse(rj_buf_str(&text), out, err);
        if (rc != RJ_OK)
            rj_error_prefix(err, "%s", path);
    }
    rj_buf_free(&text);
    return rc;
}

static rj_status assign(rj_settings *settings, const struct rj_settings_spec *spec, rj_buf *all,
                        rj_error *err)
{
    return all->failed ? rj_error_nomem(err)
                       : rj_settings_assign(settings, spec, RJ_BUF_ITEMS(all, struct rj_assignment),
                                            RJ_BUF_COUNT(all, struct rj_assignment), err);
}

/* It gives only what nothing else has set. */
static rj_status apply_second_file(rj_settings *settings, const struct rj_settings_spec *spec,
                                   rj_error *err)
{
    const struct rj_setting *naming = rj_settings_find(settings, rj_str_of(spec->second_file_key));
    const char *path = *(char **)((char *)naming->conf + naming->option->offset);
    if (!*path || (strcmp(path, naming->option->default_value) == 0 && access(path, R_OK) != 0))
        return RJ_OK;
    struct rj_properties file = {0};
    rj_status rc = parse_file(path, &file, err);
    if (rc != RJ_OK) {
        rj_error_prefix(err, "%s", spec->second_file_key);
        rj_settings_blame(settings, spec->second_file_key, err);
        return rc;
    }
    rj_buf all = {0};
    for (size_t i = 0; i < file.count; i++) {
        const struct rj_property *entry = &file.items[i];
        const struct rj_setting *setting = rj_settings_find(settings, entry->key);
        if (!setting || setting->origin.line == RJ_FROM_DEFAULT)
            add_assignment(&all, entry->key, entry->value,
                           (struct rj_origin){entry->line, rj_str_of(path)});
    }
    rc = assign(settings, spec, &all, err);
    rj_buf_free(&all);
    rj_properties_free(&file);
    return rc;
}

static rj_status apply(rj_settings *settings, const struct rj_settings_spec *spec,
                       const struct command_line *line, rj_error *err)
{
    struct rj_properties file = {0};
    if (line->path) {
        settings->path = strdup(line->path);
        if (!settings->path)
            return rj_error_nomem(err);
        RJ_TRY(parse_file(line->path, &file, err));
    }
    rj_buf all = {0};
    for (size_t i = 0; i < file.count; i++)
        add_assignment(&all, file.items[i].key, file.items[i].value,
                       (struct rj_origin){file.items[i].line, rj_str_of(settings->path)});
    rj_status rc = rj_settings_read_environment(settings, spec, &all, err);
    rj_buf_add_str(&all, rj_buf_str(&line->flags));
    all.failed |= line->flags.failed;
    if (rc == RJ_OK)
        rc = assign(settings, spec, &all, err);
    rj_buf_free(&all);
    rj_properties_free(&file);
    if (rc == RJ_OK && spec->second_file_key)
        rc = apply_second_file(settings, spec, err);
    return rc == RJ_OK && spec->finish ? spec->finish(settings, spec->context, err) : rc;
}

static void print(rj_settings *settings, bool names_variables, rj_buf *out)
{
    rj_buf value = {0};
    pthread_mutex_lock(&settings->mutex);
    for (size_t i = 0; i < settings->count; i++) {
        const struct rj_setting *setting = &settings->items[i];
        rj_buf_clear(&value);
        rj_option_print(setting->option, setting->conf, &value);
        out->failed |= value.failed;
        if (names_variables && setting->origin.line == RJ_FROM_ENVIRONMENT)
            rj_buf_printf(out, "# From %.*s\n", RJ_SHOW(setting->origin.name));
        rj_buf_printf(out, "%s=", setting->option->key);
        bool is_hidden = setting->option->is_secret && value.size > 0;
        rj_properties_add_value(out, is_hidden ? RJ_STR(RJ_HIDDEN_VALUE) : rj_buf_str(&value));
        rj_buf_add_text(out, "\n");
    }
    pthread_mutex_unlock(&settings->mutex);
    rj_buf_free(&value);
}

void rj_settings_print(rj_settings *settings, rj_buf *out)
{
    print(settings, false, out);
}

static void describe_option(const struct rj_option *option, rj_buf *out)
{
    rj_buf_printf(out, "  --%s=%s  (", option->key, option->default_value);
    if (option->type == RJ_OPTION_INT)
        rj_buf_printf(out, "%" PRId64 " to %" PRId64, option->min, option->max);
    else if (option->type == RJ_OPTION_ENUM)
        rj_buf_add_text(out, option->choices);
    else
        rj_buf_add_text(out, option->type == RJ_OPTION_BOOL ? "true|false" : "text");
    rj_buf_printf(out, "%s)\n      %s.", option->live ? "; live" : "", option->help);
    if (option->alias)
        rj_buf_printf(out, " Also spelt %s.", option->alias);
    rj_buf_add_text(out, "\n");
}

static void describe(rj_settings *settings, const struct rj_settings_spec *spec, rj_buf *out)
{
    bool takes_n = rj_settings_find(settings, NAME_SERVERS) != NULL;
    rj_buf_printf(out,
                  "Usage: %s [-c FILE]%s [-p] [--KEY=VALUE]...\n%s\n\n"
                  "  -c FILE      read settings from a .properties file\n%s"
                  "  -p           print the settings in force, and exit\n"
                  "  --KEY=VALUE  set one setting, whatever else sets it\n"
                  "  -h, --help   print this, and exit\n"
                  "  --version    print the version, and exit\n\n"
                  "A variable such as RAMJET_LISTEN_PORT sets its key, whatever the file says.\n\n"
                  "Settings and their defaults; a live one can be changed while running:\n",
                  spec->program, takes_n ? " [-n NAMESRV]" : "", spec->summary,
                  takes_n ? "  -n NAMESRV   the same as --namesrvAddr=NAMESRV\n" : "");
    for (size_t i = 0; i < settings->count; i++)
        describe_option(settings->items[i].option, out);
}

static rj_status serve(rj_settings *settings, const struct rj_settings_spec *spec,
                       enum action action, rj_error *err)
{
    rj_buf out = {0};
    if (action == PRINT)
        print(settings, true, &out);
    else if (action == HELP)
        describe(settings, spec, &out);
    else
        rj_buf_printf(&out, "%s %s\n", spec->program, PACKAGE_VERSION);
    rj_status rc = RJ_OK;
    if (out.failed)
        rc = rj_error_nomem(err);
    else if (fwrite(out.data, 1, out.size, stdout) < out.size || fflush(stdout) != 0)
        rc = rj_error_errno(err, errno, "write to standard output");
    rj_buf_free(&out);
    return rc;
}

rj_status rj_settings_load(const struct rj_settings_spec *spec, int argc, char **argv,
                           const rj_logger *logger, rj_settings **out, bool *run, rj_error *err)
{
    rj_settings *settings = NULL;
    struct command_line line = {.action = RUN};
    rj_status rc = create(spec, logger, &settings, err);
    if (rc == RJ_OK) {
        rc = read_arguments(settings, argc, argv, &line, err);
        if (rc != RJ_OK && err) {
            rj_error cause = *err;
            rj_error_format(err, "%s; see %s --help", cause.text, spec->program);
        }
    }
    if (rc == RJ_OK && line.action <= PRINT)
        rc = apply(settings, spec, &line, err);
    if (rc == RJ_OK && line.action != RUN)
        rc = serve(settings, spec, line.action, err);
    rj_buf_free(&line.flags);
    if (rc != RJ_OK) {
        rj_settings_free(settings);
        settings = NULL;
    }
    *out = settings;
    *run = rc == RJ_OK && line.action == RUN;
    return rc;
}
