#include "cli/question.h"

#include <stdlib.h>

#include "cli/report.h"
#include "cli/spelling.h"
#include "client/request.h"
#include "common/properties.h"

const struct rj_cli_flag rj_cli_broker_flag = {"broker", 'b', "BROKER",
                                               "Only the broker of this name"};
const struct rj_cli_flag rj_cli_cluster_flag = {"cluster", 0, "NAME",
                                                "Only this cluster's brokers"};

static const char *server_of(const struct rj_question *question)
{
    return question->to ? question->to : "the name server";
}

/* Apache's remarks go on with a link or a stack trace. */
static rj_status refusal(struct rj_admin *admin, const struct rj_question *question,
                         const struct rj_command *reply)
{
    rj_str rest = reply->remark, line = RJ_NO_STR;
    if (rest.size > 0)
        rj_str_split(&rest, RJ_STR("\n"), &line);
    if (line.size == 0)
        return rj_error_set(admin->err, RJ_EREFUSED, "%s answers with code %d", server_of(question),
                            reply->head.code);
    bool names_itself = rj_str_starts_with(line, rj_str_of(server_of(question)));
    return rj_error_set(admin->err, RJ_EREFUSED, "%s%s%.*s",
                        names_itself ? "" : server_of(question),
                        names_itself ? "" : " answers: ", (int)line.size, line.data);
}

rj_status rj_ask(struct rj_admin *admin, struct rj_question question, struct rj_command **reply)
{
    admin->reply_code = -1;
    if (!question.to)
        question.to = admin->name_server;
    const json_t *silence = question.to ? json_object_get(admin->silent, question.to) : NULL;
    if (silence)
        return rj_error_set(admin->err, RJ_ENETWORK, "%s", json_string_value(silence));
    struct rj_request request = {.code = question.code,
                                 .address = question.to,
                                 .body = question.body,
                                 .timeout_ms = admin->conf->request_timeout_ms + question.extra_ms};
    for (const char *const *field = question.fields; field && *field; field += 2)
        rj_request_add_str(&request, rj_str_of(field[0]), rj_str_of(field[1]));
    struct rj_command *answer;
    rj_status rc = rj_client_call(admin->client, &request, &answer, admin->err);
    if (question.to && (rc == RJ_ENETWORK || rc == RJ_ETIMEDOUT))
        json_object_set_new(admin->silent, question.to, rj_json_text(admin->err->text));
    RJ_TRY(rc);
    rj_keep(admin, answer, free);
    if (reply)
        *reply = answer;
    admin->reply_code = answer->head.code;
    admin->reply_version = answer->head.version;
    return answer->head.code == RJ_REPLY_SUCCESS ? RJ_OK : refusal(admin, &question, answer);
}

static rj_status malformed(struct rj_admin *admin, const struct rj_question *question)
{
    return rj_error_wrap(admin->err, RJ_EPROTO, "the answer of %s to request %d",
                         server_of(question), question->code);
}

rj_status rj_ask_json(struct rj_admin *admin, struct rj_question question, json_t **body)
{
    struct rj_command *reply;
    RJ_TRY(rj_ask(admin, question, &reply));
    if (rj_json_parse(reply->body, body, admin->err) != RJ_OK)
        return malformed(admin, &question);
    rj_keep_json(admin, *body);
    return RJ_OK;
}

rj_status rj_ask_offset(struct rj_admin *admin, struct rj_question question, int64_t *offset)
{
    struct rj_command *reply;
    RJ_TRY(rj_ask(admin, question, &reply));
    struct rj_reader in = {.command = reply, .err = admin->err};
    *offset = rj_need_i64(&in, "offset");
    return in.failed ? malformed(admin, &question) : RJ_OK;
}

rj_status rj_needs_ramjet(struct rj_admin *admin, rj_status status, const char *broker,
                          const char *what)
{
    if (status == RJ_OK || admin->reply_code != RJ_REPLY_REQUEST_CODE_NOT_SUPPORTED)
        return status;
    return rj_error_set(
        admin->err, status,
        "%s cannot %s: that needs Ramjet's broker, and Apache's has no such request", broker, what);
}

static void release_route(void *route)
{
    rj_route_release(route);
}

struct rj_route *rj_keep_route(struct rj_admin *admin, struct rj_route *route)
{
    return rj_keep(admin, route, release_route);
}

rj_status rj_find_brokers(struct rj_admin *admin, const struct rj_route **out)
{
    if (!admin->clusters) {
        struct rj_command *reply;
        RJ_TRY(rj_ask(admin, (struct rj_question){.code = RJ_REQ_GET_BROKER_CLUSTER_INFO}, &reply));
        RJ_TRY(rj_route_parse_clusters(reply->body, &admin->clusters, admin->err));
    }
    *out = admin->clusters;
    if (admin->clusters->broker_count == 0)
        return rj_error_set(admin->err, RJ_ENETWORK,
                            "no broker is registered with the name server");
    return RJ_OK;
}

rj_status rj_choose_brokers(struct rj_admin *admin, const struct rj_route *all,
                            const struct rj_route **out)
{
    const char *name = rj_flag(admin, &rj_cli_broker_flag);
    const char *cluster = rj_flag(admin, &rj_cli_cluster_flag);
    struct rj_route *chosen = rj_keep(admin, calloc(1, sizeof *chosen), free);
    chosen->topic = all->topic;
    chosen->brokers = rj_keep(admin, calloc(all->broker_count + 1, sizeof *all->brokers), free);
    RJ_BROKERS_EACH(broker, all)
    {
        if ((!name || strcmp(name, broker->name) == 0) &&
            (!cluster || strcmp(cluster, broker->cluster) == 0))
            chosen->brokers[chosen->broker_count++] = *broker;
    }
    *out = chosen;
    if (chosen->broker_count > 0)
        return RJ_OK;
    return rj_fail(admin, "there is no broker%s%s%s%s%s%s; \"ramjet cluster status\" lists them",
                   name ? " " : "", name ? name : "", cluster ? " in cluster " : "",
                   cluster ? cluster : "", *all->topic ? " with topic " : "", all->topic);
}

rj_status rj_need_masters(struct rj_admin *admin, const struct rj_route *route)
{
    RJ_BROKERS_EACH(broker, route)
    {
        if (!broker->master)
            return rj_fail(admin, "%s has no master, and its slaves take no changes", broker->name);
    }
    return RJ_OK;
}

rj_status rj_find_settings(struct rj_admin *admin, const char *address, json_t **out)
{
    struct rj_question question = {.to = address, .code = RJ_REQ_GET_BROKER_CONFIG};
    struct rj_command *reply;
    RJ_TRY(rj_ask(admin, question, &reply));
    struct rj_properties properties;
    if (rj_properties_parse(reply->body, &properties, admin->err) != RJ_OK)
        return malformed(admin, &question);
    *out = rj_keep_json(admin, json_object());
    for (size_t i = 0; i < properties.count; i++)
        rj_json_set(*out, properties.items[i].key, properties.items[i].value);
    rj_properties_free(&properties);
    return RJ_OK;
}

rj_status rj_fail_unknown(struct rj_admin *admin, const char *kind, const char *name, json_t *known)
{
    struct rj_guess guess = {.typed = name};
    const char *key;
    json_t *unused;
    json_object_foreach (known, key, unused)
        rj_guess_consider(&guess, key);
    if (guess.best)
        return rj_error_set(admin->err, RJ_ENOTFOUND, "there is no %s \"%s\", but there is \"%s\"",
                            kind, name, guess.best);
    return rj_error_set(admin->err, RJ_ENOTFOUND, "there is no %s \"%s\"", kind, name);
}
