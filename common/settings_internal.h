/* What the files that implement settings.h share. */
#ifndef RJ_COMMON_SETTINGS_INTERNAL_H
#define RJ_COMMON_SETTINGS_INTERNAL_H

#include <pthread.h>

#include "common/settings.h"

enum { RJ_FROM_DEFAULT = 0, RJ_FROM_FLAG = -1 };

struct rj_setting {
    const struct rj_option *option;
    void *conf;
    int origin; /* A line of the file, or one of the above. */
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

/* A key and value from the file or from a flag. */
struct rj_assignment {
    rj_str key, value;
    int origin;
};

/* The setting with this key or alias, or NULL. */
struct rj_setting *rj_settings_find(rj_settings *settings, rj_str key);

/* Of two assignments to one key, only the later counts. */
rj_status rj_settings_assign(rj_settings *settings, const struct rj_settings_spec *spec,
                             const struct rj_assignment *all, size_t count, rj_error *err);

/* Fills the empty `out` with the whole of a file, which may be a pipe. */
rj_status rj_settings_read_file(const char *path, rj_buf *out, rj_error *err);

#endif
