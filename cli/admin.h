/* One run of a command that talks to servers: its client, its error, and its memory.
 *
 * What the calls of this directory return through an `admin` is kept by it, so no path frees
 * anything. A loop over many topics or messages takes a mark, and forgets back to it. */
#ifndef RJ_CLI_ADMIN_H
#define RJ_CLI_ADMIN_H

#include "cli/command.h"
#include "cli/output.h"
#include "client/route.h"
#include "common/json.h"

struct rj_admin {
    const struct rj_cli_call *call;
    rj_client_conf *conf;
    rj_error *err;
    bool json;
    bool misused;         /* The error is one of usage. */
    bool troubled;        /* The exit status is 1, unless the command fails. */
    bool expects_silence; /* The command itself tells of servers that do not answer. */

    /* question.c's. */
    struct rj_client *client;
    const char *name_server; /* The one to ask; NULL for any. */
    struct rj_route *clusters;
    json_t *silent; /* Why each address that gave no answer did not. It is not asked again. */
    int reply_code; /* Of the last question; -1 if it had no answer. */
    int reply_version;

    json_t *warnings; /* Each is printed once. */
    rj_buf kept;
};

extern const struct rj_cli_flag *const rj_cli_cluster_flags[];
extern const struct rj_cli_flag rj_cli_namesrv_flag, rj_cli_yes_flag, rj_cli_names_flag;

enum rj_exit rj_admin_run(const struct rj_cli_call *call);

void *rj_keep(struct rj_admin *admin, void *object, void (*release)(void *object));
json_t *rj_keep_json(struct rj_admin *admin, json_t *value);
const char *rj_keep_text(struct rj_admin *admin, const char *format, ...) RJ_PRINTF(2, 3);
static inline size_t rj_mark(const struct rj_admin *admin)
{
    return admin->kept.size;
}
void rj_forget(struct rj_admin *admin, size_t mark);

#define rj_fail(admin, ...) rj_error_set((admin)->err, RJ_EINVAL, __VA_ARGS__)
#define rj_misuse(admin, ...) ((admin)->misused = true, rj_fail(admin, __VA_ARGS__))

/* A line on stderr. A warning makes the exit status 1. */
void rj_note(struct rj_admin *admin, const char *format, ...) RJ_PRINTF(2, 3);
void rj_warn(struct rj_admin *admin, const char *format, ...) RJ_PRINTF(2, 3);

/* For listings: a server that does not answer becomes a warning, and the rest goes on. */
rj_status rj_tolerate(struct rj_admin *admin, rj_status status);

/* RJ_OK after --yes, or a yes typed at a terminal. The question has no question mark. */
rj_status rj_confirm(struct rj_admin *admin, const char *format, ...) RJ_PRINTF(2, 3);

/* From now on a first SIGINT or SIGTERM is only noted, and a second ends the program. */
void rj_catch_interrupts(void);
int rj_interruption(void); /* That signal, or 0. */

static inline const char *rj_flag(const struct rj_admin *admin, const struct rj_cli_flag *flag)
{
    return rj_cli_value(admin->call, flag);
}

/* These leave `*out` alone if the flag was not given. */
rj_status rj_flag_number(struct rj_admin *admin, const struct rj_cli_flag *flag, int64_t min,
                         int64_t max, int64_t *out);
rj_status rj_flag_duration(struct rj_admin *admin, const struct rj_cli_flag *flag, int64_t *out);
/* `direction` is rj_parse_time's. Backwards, "first" and "last" are times too. */
#define RJ_TIME_FIRST INT64_C(0)
#define RJ_TIME_LAST INT64_MAX
rj_status rj_flag_time(struct rj_admin *admin, const struct rj_cli_flag *flag, int direction,
                       int64_t *out);
rj_status rj_flags_exclude(struct rj_admin *admin, const struct rj_cli_flag *one,
                           const struct rj_cli_flag *other);

/* Cuts KEY=VALUE in two. `what` opens the error. */
rj_status rj_split_pair(struct rj_admin *admin, const char *what, const char *pair,
                        const char **key, const char **value);

/* `kind` is "topic" or "group". */
rj_status rj_check_name(struct rj_admin *admin, const char *kind, const char *name);

#endif
