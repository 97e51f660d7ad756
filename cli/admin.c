#include "cli/admin.h"

#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/connection.h"
#include "cli/units.h"
#include "client/client.h"
#include "common/clock.h"

const struct rj_cli_flag rj_cli_yes_flag = {"yes", 'y', NULL, "Do not ask first"};
const struct rj_cli_flag rj_cli_names_flag = {"names", 0, NULL, "Print only the names"};

struct kept {
    void *object;
    void (*release)(void *object);
};

void *rj_keep(struct rj_admin *admin, void *object, void (*release)(void *object))
{
    struct kept *kept = rj_must(RJ_BUF_PUSH(&admin->kept, struct kept));
    *kept = (struct kept){rj_must(object), release};
    return object;
}

void rj_forget(struct rj_admin *admin, size_t mark)
{
    while (admin->kept.size > mark) {
        admin->kept.size -= sizeof(struct kept);
        struct kept kept =
            RJ_BUF_ITEMS(&admin->kept, struct kept)[RJ_BUF_COUNT(&admin->kept, struct kept)];
        kept.release(kept.object);
    }
}

static void release_json(void *value)
{
    json_decref(value);
}

json_t *rj_keep_json(struct rj_admin *admin, json_t *value)
{
    return rj_keep(admin, value, release_json);
}

/* The text of the calling function's `format` and the arguments after it. */
#define FORMATTED(admin, format)                                \
    __extension__({                                             \
        va_list args_;                                          \
        va_start(args_, format);                                \
        char *text_;                                            \
        int size_ = vasprintf(&text_, format, args_);           \
        va_end(args_);                                          \
        (char *)rj_keep(admin, size_ < 0 ? NULL : text_, free); \
    })

const char *rj_keep_text(struct rj_admin *admin, const char *format, ...)
{
    return FORMATTED(admin, format);
}

void rj_note(struct rj_admin *admin, const char *format, ...)
{
    rj_print_line(stderr, admin->call->name, FORMATTED(admin, format));
}

void rj_warn(struct rj_admin *admin, const char *format, ...)
{
    const char *text = FORMATTED(admin, format);
    if (!json_object_get(admin->warnings, text))
        rj_print_line(stderr, admin->call->name, text);
    json_object_set_new_nocheck(admin->warnings, text, json_null());
    admin->troubled = true;
}

static bool is_silence(rj_status status)
{
    return status == RJ_ENETWORK || status == RJ_ETIMEDOUT;
}

rj_status rj_tolerate(struct rj_admin *admin, rj_status status)
{
    if (!is_silence(status))
        return status;
    if (!admin->expects_silence)
        rj_warn(admin, "a broker is left out: %s", admin->err->text);
    return RJ_OK;
}

rj_status rj_confirm(struct rj_admin *admin, const char *format, ...)
{
    if (rj_flag(admin, &rj_cli_yes_flag))
        return RJ_OK;
    const char *question = FORMATTED(admin, format);
    if (!isatty(STDIN_FILENO))
        return rj_misuse(admin, "%s? There is no terminal to ask at, so add --yes", question);
    fflush(stdout);
    rj_print_escaped(stderr, rj_str_of(question));
    fputs("? [y/N] ", stderr);
    char line[256];
    if (!fgets(line, sizeof line, stdin)) {
        fputc('\n', stderr);
        line[0] = '\0';
    }
    line[strcspn(line, " \r\n")] = '\0';
    if (strcasecmp(line, "y") == 0 || strcasecmp(line, "yes") == 0)
        return RJ_OK;
    return rj_fail(admin, "cancelled");
}

/* Signals have nowhere else to go. */
static volatile sig_atomic_t caught_signal;

static void catch_signal(int signal)
{
    caught_signal = signal;
}

void rj_catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = catch_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

int rj_interruption(void)
{
    return caught_signal;
}

static rj_status misuse_unless(struct rj_admin *admin, rj_status status)
{
    admin->misused |= status != RJ_OK;
    return status;
}

static rj_status misuse_of(struct rj_admin *admin, const struct rj_cli_flag *flag, rj_status status)
{
    if (status != RJ_OK)
        rj_error_prefix(admin->err, "--%s", flag->name);
    return misuse_unless(admin, status);
}

rj_status rj_flag_number(struct rj_admin *admin, const struct rj_cli_flag *flag, int64_t min,
                         int64_t max, int64_t *out)
{
    return misuse_unless(admin, rj_cli_number(admin->call, flag, min, max, out, admin->err));
}

rj_status rj_flag_duration(struct rj_admin *admin, const struct rj_cli_flag *flag, int64_t *out)
{
    const char *text = rj_flag(admin, flag);
    return text ? misuse_of(admin, flag, rj_parse_duration(text, out, admin->err)) : RJ_OK;
}

rj_status rj_flag_time(struct rj_admin *admin, const struct rj_cli_flag *flag, int direction,
                       int64_t *out)
{
    const char *text = rj_flag(admin, flag);
    if (!text)
        return RJ_OK;
    if (direction < 0 && (strcasecmp(text, "first") == 0 || strcasecmp(text, "earliest") == 0))
        *out = RJ_TIME_FIRST;
    else if (direction < 0 && (strcasecmp(text, "last") == 0 || strcasecmp(text, "latest") == 0))
        *out = RJ_TIME_LAST;
    else
        return misuse_of(admin, flag,
                         rj_parse_time(text, rj_wall_ms(), direction, out, admin->err));
    return RJ_OK;
}

rj_status rj_flags_exclude(struct rj_admin *admin, const struct rj_cli_flag *one,
                           const struct rj_cli_flag *other)
{
    if (rj_flag(admin, one) && rj_flag(admin, other))
        return rj_misuse(admin, "give --%s or --%s, not both", one->name, other->name);
    return RJ_OK;
}

rj_status rj_split_pair(struct rj_admin *admin, const char *what, const char *pair,
                        const char **key, const char **value)
{
    const char *sign = strchr(pair, '=');
    if (!sign || sign == pair)
        return rj_misuse(admin, "%s is \"%.80s\", but must have the form KEY=VALUE", what, pair);
    *key = rj_keep_text(admin, "%.*s", (int)(sign - pair), pair);
    *value = sign + 1;
    return RJ_OK;
}

rj_status rj_check_name(struct rj_admin *admin, const char *kind, const char *name)
{
    bool is_short = strcmp(kind, "topic") == 0 && name[0] != '%';
    size_t max_bytes = is_short ? RJ_TOPIC_MAX_BYTES : RJ_LONG_TOPIC_MAX_BYTES;
    return misuse_unless(admin, rj_name_check(kind, rj_str_of(name), max_bytes, admin->err));
}

static void *allocate(size_t size)
{
    return rj_must(malloc(size));
}

enum rj_exit rj_admin_run(const struct rj_cli_call *call)
{
    json_set_alloc_funcs(allocate, free);
    rj_error err;
    struct rj_admin admin = {.call = call,
                             .err = &err,
                             .json = rj_cli_value(call, &rj_cli_json_flag),
                             .silent = json_object(),
                             .warnings = json_object()};
    rj_status rc = rj_client_conf_new(&admin.conf, &err);
    if (rc == RJ_OK)
        rc = misuse_unless(&admin, rj_connection_configure(&admin));
    if (rc == RJ_OK)
        rc = rj_client_new(admin.conf, NULL, NULL, &admin.client, &err);
    if (rc == RJ_OK)
        rc = call->command->ask(&admin);
    enum rj_exit status = admin.troubled ? RJ_EXIT_TROUBLE : RJ_EXIT_OK;
    if (rc != RJ_OK && admin.misused) {
        status = rj_cli_misuse(call, "%s", err.text);
    } else if (rc != RJ_OK) {
        rj_note(&admin, "%s%s", err.text, is_silence(rc) ? "; \"ramjet doctor\" may tell why" : "");
        status = RJ_EXIT_FAILED;
    }
    rj_forget(&admin, 0);
    rj_buf_free(&admin.kept);
    json_decref(admin.silent);
    json_decref(admin.warnings);
    rj_route_release(admin.clusters);
    rj_client_free(admin.client);
    rj_client_conf_free(admin.conf);
    return status;
}
