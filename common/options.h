/* Option tables. A setting is declared once, as a row of an X macro:
 *
 *     #define MY_OPTIONS(X)                                                            \
 *         X(INT, interval_ms, "flushInterval", "500", "Time between syncs", .min = 1,  \
 *           .max = 60000)                                                              \
 *         X(ENUM, mode, "flushDiskType", "ASYNC_FLUSH", "When a send is acknowledged", \
 *           .choices = "ASYNC_FLUSH|SYNC_FLUSH")
 *
 *     struct my_conf { MY_OPTIONS(RJ_OPTION_FIELD) };
 *
 *     #define RJ_OPTION_OWNER struct my_conf
 *     static const struct rj_option rows[] = {MY_OPTIONS(RJ_OPTION_ROW)};
 *
 * Parsing, range checks, printing and the manual all read the rows. */
#ifndef RJ_COMMON_OPTIONS_H
#define RJ_COMMON_OPTIONS_H

#include "common/buf.h"

enum rj_option_type { RJ_OPTION_INT, RJ_OPTION_BOOL, RJ_OPTION_ENUM, RJ_OPTION_TEXT };

struct rj_option {
    size_t offset;
    const char *key;
    const char *default_value; /* As a user would write it. */
    const char *help;
    int64_t min, max;    /* INT */
    const char *choices; /* ENUM: names joined by '|'; the field holds the position. */
    const char *alias;   /* Another key for the same setting, or NULL. */
    enum rj_option_type type;
    bool live;      /* Safe to change remotely while running. Never a TEXT. */
    bool is_secret; /* The settings in force are shown without its value. */
};

struct rj_option_table {
    const struct rj_option *rows;
    size_t count;
};

/* Atomic, so that a live setting can change under its readers. */
#define RJ_OPTION_C_INT _Atomic int64_t
#define RJ_OPTION_C_BOOL _Atomic bool
#define RJ_OPTION_C_ENUM _Atomic int
#define RJ_OPTION_C_TEXT char * /* Owned by the struct, never NULL. */
#define RJ_OPTION_FIELD(kind, field, ...) RJ_OPTION_C_##kind field;
#define RJ_OPTION_ROW(kind, field, name, default_text, ...) \
    {.type = RJ_OPTION_##kind,                              \
     .offset = offsetof(RJ_OPTION_OWNER, field),            \
     .key = name,                                           \
     .default_value = default_text,                         \
     .help = __VA_ARGS__},

/* Gives every field its default. Whatever it returns, `conf` may be passed to rj_options_free. */
rj_status rj_options_init(const struct rj_option_table *table, void *conf, rj_error *err);
void rj_options_free(const struct rj_option_table *table, void *conf);
/* Like rj_options_init, with the values of `from`. */
rj_status rj_options_copy(const struct rj_option_table *table, void *conf, const void *from,
                          rj_error *err);

/* The row with this key or alias, or NULL. */
const struct rj_option *rj_options_find(const struct rj_option_table *table, rj_str key);

/* Blanks around the value are ignored, and so is letter case in booleans and choices. On
 * RJ_EINVAL the field is unchanged and the error names the key, the value and what is allowed. */
rj_status rj_option_set(const struct rj_option *option, void *conf, rj_str value, rj_error *err);
/* Says what rj_option_set would say, and sets nothing. */
rj_status rj_option_check(const struct rj_option *option, rj_str value, rj_error *err);

/* Adds the value in the form that rj_option_set reads. */
void rj_option_print(const struct rj_option *option, const void *conf, rj_buf *out);

#endif
