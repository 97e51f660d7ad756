/* A daemon's settings: option tables filled from the command line,
 *
 *     [-c FILE] [-n NAMESRV] [-p] [--KEY=VALUE] [-h|--help] [--version]
 *
 * from RAMJET_ variables, and from the .properties file that it names, in this order of rank. */
#ifndef RJ_COMMON_SETTINGS_H
#define RJ_COMMON_SETTINGS_H

#include "common/log.h"
#include "common/options.h"

enum { RJ_SETTINGS_MAX_BYTES = 1 << 20 }; /* Of the file, and of an update. */

#define RJ_HIDDEN_VALUE "******" /* Printed in place of a secret. */

typedef struct rj_settings rj_settings;

struct rj_settings_section {
    const struct rj_option_table *table;
    void *conf; /* The table's struct, which must outlive the settings. */
};

/* What to do about a key that is in no table. */
enum rj_key_verdict {
    RJ_KEY_UNKNOWN,    /* Warn, or fail if it is a flag; suggest the nearest key. */
    RJ_KEY_IRRELEVANT, /* Means nothing here; all of these share one line of the log. */
    RJ_KEY_IGNORED,    /* Warn that it has no effect, with the reason. */
    RJ_KEY_REFUSED,    /* Fail, with the reason. */
};

struct rj_settings_spec {
    const char *program;
    const char *summary; /* One sentence for --help. */
    const struct rj_settings_section *sections;
    size_t section_count;
    /* Optional. Judges a key that is in no table, by its last value, trimmed. */
    enum rj_key_verdict (*judge)(rj_str key, rj_str value, const char **reason);
    /* Optional. The keys that `judge` knows, for suggestions: one for each index, then NULL. */
    const char *(*judged_key)(size_t index);
    /* Optional. The key of a text that names a further file, which ranks last. The file that is
     * its default need not be there. */
    const char *second_file_key;
    /* Optional. Runs once all is read and before -p prints: checks, and computed defaults. */
    rj_status (*finish)(const rj_settings *settings, void *context, rj_error *err);
    void *context;
};

/* Gives the sections their defaults, then reads the arguments and the file. -n is taken if a table
 * has namesrvAddr. After serving -p, --help or --version on stdout it sets `*run` to false.
 * Nothing of `spec` or `argv` is kept. On failure `*out` is NULL and there is nothing to free. */
rj_status rj_settings_load(const struct rj_settings_spec *spec, int argc, char **argv,
                           const rj_logger *logger, rj_settings **out, bool *run, rj_error *err);
/* Frees the sections' texts too. Takes NULL. */
void rj_settings_free(rj_settings *settings);

/* The -c file, or NULL. */
const char *rj_settings_path(const rj_settings *settings);

/* For `finish`: whether a line, variable or flag has set `key`. */
bool rj_settings_is_given(const rj_settings *settings, const char *key);

/* For `finish`: prefixes `err` with the line, variable or flag that set `key`, if one did. */
void rj_settings_blame(const rj_settings *settings, const char *key, rj_error *err);

/* Adds the settings in force as key=value lines. Any thread. */
void rj_settings_print(rj_settings *settings, rj_buf *out);

/* Applies a .properties text, all or nothing. A key that is not `live` is refused by name with
 * RJ_ENOTFOUND, and a bad value with RJ_EINVAL. The lines of those keys in the -c file, if there
 * is one, are replaced first; if that fails, with RJ_EIO, nothing changes. Any thread; waits for
 * the disk. */
rj_status rj_settings_update(rj_settings *settings, rj_str properties, rj_error *err);

/* The same for the program's own changes, to any key that is no text. */
rj_status rj_settings_impose(rj_settings *settings, rj_str properties, rj_error *err);

#endif
