/* What the files that implement settings.h share. */
#ifndef RJ_COMMON_SETTINGS_INTERNAL_H
#define RJ_COMMON_SETTINGS_INTERNAL_H

#include <pthread.h>

#include "common/settings.h"

enum { RJ_FROM_DEFAULT = 0, RJ_FROM_FLAG = -1, RJ_FROM_ENVIRONMENT = -2 };
enum { RJ_KEY_MAX_BYTES = 80 };

struct rj_origin {
    int line;    /* Of a file, or one of the above. */
    rj_str name; /* The file's or the variable's. */
};

struct rj_setting {
    const struct rj_option *option;
    void *conf;
    struct rj_origin origin;
};

struct rj_settings {
    pthread_mutex_t mutex; /* Makes an update one step for other updates and for printing. */
    rj_logger logger;
    char *path; /* The -c file, or NULL. */
    struct rj_settings_section *sections;
    size_t section_count;
    size_t count;
    struct rj_setting items[]; /* The rows of all the sections. */
};

/* A key and value from a file, a variable or a flag. */
struct rj_assignment {
    rj_str key, value;
    struct rj_origin origin;
};

/* The setting with this key or alias, or NULL. */
struct rj_setting *rj_settings_find(rj_settings *settings, rj_str key);

/* The settings' keys, then those that the spec judges, then NULL. */
const char *rj_settings_key_at(const rj_settings *settings, const struct rj_settings_spec *spec,
                               size_t index);

/* Levenshtein's, blind to letter case; `bound` if it is that or more. */
size_t rj_key_distance(rj_str typed, const char *key, size_t bound);

/* Adds what the RAMJET_ variables assign to `all`, of struct rj_assignment. */
rj_status rj_settings_read_environment(const rj_settings *settings,
                                       const struct rj_settings_spec *spec, rj_buf *all,
                                       rj_error *err);

/* Of two assignments to one key, only the later counts. */
rj_status rj_settings_assign(rj_settings *settings, const struct rj_settings_spec *spec,
                             const struct rj_assignment *all, size_t count, rj_error *err);

/* Fills the empty `out` with the whole of a file, which may be a pipe. */
rj_status rj_settings_read_file(const char *path, rj_buf *out, rj_error *err);

#endif
