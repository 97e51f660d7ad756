/* Asking servers, and finding out which there are. */
#ifndef RJ_CLI_QUESTION_H
#define RJ_CLI_QUESTION_H

#include "cli/admin.h"
#include "remoting/codes.h"
#include "remoting/command.h"

struct rj_question {
    const char *to; /* An address, or NULL for any name server. */
    int code;
    const char *const *fields; /* Keys and values in turn, from RJ_FIELDS; or NULL. */
    rj_str body;
    int64_t extra_ms; /* On top of --timeout, for work that takes long. */
};
#define RJ_FIELDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Any answer but success is an error, which `admin->reply_code` tells from others. `reply` may be
 * NULL; it is set whatever the answer's code. */
rj_status rj_ask(struct rj_admin *admin, struct rj_question question, struct rj_command **reply);
rj_status rj_ask_json(struct rj_admin *admin, struct rj_question question, json_t **body);
/* The answer's field `offset`. */
rj_status rj_ask_offset(struct rj_admin *admin, struct rj_question question, int64_t *offset);

/* Where `status` is the failure of a request of Ramjet's own, says if the broker lacks it. */
rj_status rj_needs_ramjet(struct rj_admin *admin, rj_status status, const char *broker,
                          const char *what);

/* Whether the last answer came from Apache 4.x. */
static inline bool rj_answered_by_4(const struct rj_admin *admin)
{
    return admin->reply_version < RJ_VERSION_5_0_0;
}

struct rj_route *rj_keep_route(struct rj_admin *admin, struct rj_route *route);

/* All brokers. Asked once. */
rj_status rj_find_brokers(struct rj_admin *admin, const struct rj_route **out);

/* Those of `all` that --broker and --cluster choose, of which there is at least one. The result has
 * no queues. */
extern const struct rj_cli_flag rj_cli_broker_flag, rj_cli_cluster_flag;
rj_status rj_choose_brokers(struct rj_admin *admin, const struct rj_route *all,
                            const struct rj_route **out);

/* Fails unless each broker has a master, so that a change is not begun that cannot be ended. */
rj_status rj_need_masters(struct rj_admin *admin, const struct rj_route *route);

/* Where to read: the master, or else a slave. */
static inline const char *rj_reading_address(const struct rj_route_broker *broker)
{
    return broker->nodes[0].address;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `broker` is a name. */
#define RJ_BROKERS_EACH(broker, route)                            \
    for (const struct rj_route_broker *broker = (route)->brokers; \
         broker && broker < (route)->brokers + (route)->broker_count; broker++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A broker's settings, as an object of strings. */
rj_status rj_find_settings(struct rj_admin *admin, const char *address, json_t **out);

/* Fails with "there is no KIND NAME", and with a key of `known` if one is spelt much the same. */
rj_status rj_fail_unknown(struct rj_admin *admin, const char *kind, const char *name,
                          json_t *known);

#endif
