/* The doctor's examination of what clients use: a topic's route, and the members of groups. */
#include "cli/doctor.h"
#include "cli/groups.h"
#include "cli/report.h"
#include "cli/spelling.h"

static const char *spelling_hint(struct rj_admin *admin, const char *name, json_t *known)
{
    struct rj_guess guess = {.typed = name};
    const char *key;
    json_t *unused;
    json_object_foreach (known, key, unused)
        rj_guess_consider(&guess, key);
    return guess.best
               ? rj_keep_text(admin, "If %s is meant, correct the name. Otherwise run", guess.best)
               : "Run";
}

static rj_status explain_absence(struct rj_doctor *doctor, const char *topic)
{
    struct rj_admin *admin = doctor->admin;
    const struct rj_route *brokers, *template;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    RJ_BROKERS_EACH(broker, brokers)
    {
        json_t *config;
        RJ_TRY(rj_tolerate(
            admin, rj_find_topic_config(admin, rj_reading_address(broker), topic, &config)));
        if (!config)
            continue;
        rj_doctor_tell(doctor, RJ_ILL, "no-route",
                       "Its route was deleted from the name server alone. Restart the broker, so "
                       "that it registers all its topics.",
                       "Broker %s has topic %s, but the name server does not know that, so clients "
                       "say \"No route info\".",
                       broker->name, topic);
        return RJ_OK;
    }
    json_t *names;
    RJ_TRY(rj_find_topic_names(admin, false, &names));
    RJ_TRY(rj_look_for_topic(admin, "TBW102", &template));
    const char *remedy = rj_keep_text(admin, "%s \"ramjet topic create %s\".",
                                      spelling_hint(admin, topic, names), topic);
    if (template && template->write_queue_count > 0)
        rj_doctor_tell(doctor, RJ_ILL, "no-route", remedy,
                       "Topic %s does not exist. The first send will create it; until then its "
                       "consumers say \"No route info\" and get nothing.",
                       topic);
    else
        rj_doctor_tell(doctor, RJ_ILL, "no-route", remedy,
                       "Topic %s does not exist, and no broker creates topics on demand "
                       "(autoCreateTopicEnable), so clients say \"No route info\".",
                       topic);
    return RJ_OK;
}

/* Why a broker in a topic's route gives producers no queue. */
static rj_status explain_closure(struct rj_doctor *doctor, const struct rj_route_broker *broker,
                                 const char *topic)
{
    struct rj_admin *admin = doctor->admin;
    json_t *config = NULL, *settings = NULL;
    if (broker->master) {
        RJ_TRY(rj_tolerate(admin, rj_find_topic_config(admin, broker->master, topic, &config)));
        RJ_TRY(rj_tolerate(admin, rj_find_settings(admin, broker->master, &settings)));
    }
    const char *cause = "its write permission was wiped on the name server";
    const char *remedy =
        rj_keep_text(admin, "Run mqadmin addWritePerm -b %s, or restart the broker.", broker->name);
    if (!broker->master) {
        cause = "it has no master";
        remedy = rj_keep_text(admin, "Start the master, or run \"ramjet cluster promote %s\".",
                              broker->name);
    } else if (!(rj_json_int(settings, "brokerPermission", RJ_ROUTE_WRITABLE) &
                 RJ_ROUTE_WRITABLE)) {
        cause = "brokerPermission forbids writing";
        remedy = rj_keep_text(admin, "Run \"ramjet config set brokerPermission=6 --broker %s\".",
                              broker->name);
    } else if (broker->write_queue_count == 0) {
        cause = "the topic has no write queues";
        remedy = rj_keep_text(admin, "Run \"ramjet topic update %s --write-queues %d\".", topic,
                              RJ_MAX(broker->read_queue_count, 1));
    } else if (!(rj_json_int(config, "perm", 0) & RJ_ROUTE_WRITABLE)) {
        cause = "the topic's permission forbids writing";
        remedy =
            rj_keep_text(admin, "Run \"ramjet topic update %s --permission read-write\".", topic);
    }
    rj_doctor_tell(
        doctor, RJ_ILL, "no-route", remedy,
        "Topic %s has no queue to send to, so producers say \"No route info\". On %s, %s.", topic,
        broker->name, cause);
    return RJ_OK;
}

rj_status rj_examine_topic(struct rj_doctor *doctor, const char *topic)
{
    struct rj_admin *admin = doctor->admin;
    const struct rj_route *route;
    RJ_TRY(rj_look_for_topic(admin, topic, &route));
    if (!route)
        return explain_absence(doctor, topic);
    int before = doctor->problem_count;
    RJ_BROKERS_EACH(broker, route)
    {
        if (route->write_queue_count == 0)
            RJ_TRY(explain_closure(doctor, broker, topic));
        else if (!(broker->permission & RJ_ROUTE_WRITABLE))
            continue;
        else if (!(broker->permission & RJ_ROUTE_READABLE) ||
                 broker->read_queue_count < broker->write_queue_count)
            rj_doctor_tell(
                doctor, RJ_ILL, "unread-queues",
                rj_keep_text(admin,
                             "Run \"ramjet topic update %s --queues %d --permission read-write\".",
                             topic, RJ_MAX(broker->read_queue_count, broker->write_queue_count)),
                "On %s, topic %s has queues that producers write and consumers may not read.",
                broker->name, topic);
    }
    if (doctor->problem_count == before)
        rj_doctor_tell(
            doctor, RJ_WELL, "topic", NULL, "Topic %s has %s to send to, and %zu to read.", topic,
            rj_counted(admin, (int64_t)route->write_queue_count, "queue"), route->read_queue_count);
    return RJ_OK;
}

static void tell_of_subscriptions(struct rj_doctor *doctor, const char *group, const char *how)
{
    rj_doctor_tell(
        doctor, RJ_ILL, "subscriptions",
        "Give all members of a group the same topics and filters, and another group to an "
        "application that wants other messages. In a rolling change this passes by itself.",
        "The members of group %s subscribe differently, so each skips messages that another wants: "
        "%s.",
        group, how);
}

/* Whether the member shares its id, which is told once for all that do. */
static bool examine_id(struct rj_doctor *doctor, const char *group, const json_t *members,
                       const json_t *member)
{
    struct rj_admin *admin = doctor->admin;
    json_t *addresses = rj_keep_json(admin, json_array()), *other;
    size_t i;
    json_array_foreach (members, i, other) {
        if (json_equal(json_object_get(member, "clientId"), json_object_get(other, "clientId")))
            json_array_append(addresses, json_object_get(other, "address"));
    }
    if (json_array_size(addresses) < 2)
        return false;
    rj_doctor_tell(
        doctor, RJ_ILL, "client-id",
        "Give each consumer its own instanceName. Containers on the host's network, or with one "
        "process id, often get the same. Just after a client has reconnected, this passes by "
        "itself.",
        "In group %s, the members at %s share the client id %.200s. They take the same queues, so "
        "messages come twice and other queues may go unread.",
        group, rj_listed(admin, addresses), rj_text_in(member, "clientId"));
    return true;
}

/* Apache keeps one set of subscriptions for a group, so each member must be asked for its own.
 * The result is such as: orders "paid" and refunds "*". NULL if it does not say. */
static const char *subscriptions_of(struct rj_admin *admin, const char *group,
                                    const char *client_id)
{
    json_t *info = NULL, *each, *texts = rj_keep_json(admin, json_array());
    RJ_BROKERS_EACH(broker, admin->clusters)
    {
        struct rj_question question = {.to = rj_reading_address(broker),
                                       .code = RJ_REQ_GET_CONSUMER_RUNNING_INFO,
                                       .fields = RJ_FIELDS("consumerGroup", group, "clientId",
                                                           client_id, "jstackEnable", "false"),
                                       .extra_ms = 1000};
        if (rj_ask_json(admin, question, &info) == RJ_OK)
            break;
    }
    size_t i;
    json_array_foreach (json_object_get(info, "subscriptionSet"), i, each) {
        json_t *tags = json_object_get(each, "tagsSet");
        rj_sort_rows(tags, NULL);
        const char *filter = json_array_size(tags) > 0 ? "" : rj_text_in(each, "subString");
        for (size_t at = 0; at < json_array_size(tags); at++)
            filter = rj_keep_text(admin, "%s%s%s", filter, at > 0 ? " || " : "",
                                  json_string_value(json_array_get(tags, at)) ?: "");
        if (!rj_has_prefix(rj_text_in(each, "topic"), RJ_RETRY_TOPIC))
            json_array_append_new(texts, rj_json_text(rj_keep_text(admin, "\"%s\" of topic %s",
                                                                   *filter ? filter : "*",
                                                                   rj_text_in(each, "topic"))));
    }
    rj_sort_rows(texts, NULL);
    const char *all = NULL;
    json_array_foreach (texts, i, each)
        all = rj_keep_text(admin, "%s%s%s", all ? all : "", all ? " and " : "",
                           json_string_value(each));
    return all;
}

static void compare_subscriptions(struct rj_doctor *doctor, const char *group,
                                  const json_t *members)
{
    struct rj_admin *admin = doctor->admin;
    const char *first = NULL, *first_id = NULL;
    size_t i;
    json_t *member;
    json_array_foreach (members, i, member) {
        const char *id = rj_text_in(member, "clientId"), *its = subscriptions_of(admin, group, id);
        if (!its) {
            rj_doctor_tell(doctor, RJ_DOUBTFUL, "subscriptions",
                           "Compare its subscriptions with the others' by hand.",
                           "Member %s of group %s does not tell what it subscribes to.", id, group);
        } else if (!first) {
            first = its;
            first_id = id;
        } else if (strcmp(first, its) != 0) {
            tell_of_subscriptions(doctor, group,
                                  rj_keep_text(admin, "%.80s takes %.300s, but %.80s takes %.300s",
                                               first_id, first, id, its));
            return;
        }
    }
}

static rj_status examine_group(struct rj_doctor *doctor, const char *group, bool *is_online)
{
    json_t *survey, *member;
    RJ_TRY(rj_find_members(doctor->admin, group, &survey));
    const json_t *members = json_object_get(survey, "members");
    bool broadcasts = strcmp(rj_text_in(survey, "model"), "broadcasting") == 0, told = false;
    *is_online = json_array_size(members) > 0;
    size_t i;
    json_array_foreach (members, i, member) {
        const char *conflict = rj_text_in(member, "conflict");
        if ((!broadcasts || *conflict) && examine_id(doctor, group, members, member))
            continue;
        if (*conflict && !told)
            tell_of_subscriptions(doctor, group, conflict);
        told |= *conflict != '\0';
    }
    if (!told && !broadcasts && json_array_size(members) > 1 && doctor->has_apache)
        compare_subscriptions(doctor, group, members);
    return RJ_OK;
}

rj_status rj_examine_groups(struct rj_doctor *doctor, const char *only)
{
    struct rj_admin *admin = doctor->admin;
    json_t *groups, *config;
    RJ_TRY(rj_find_groups(admin, only != NULL, &groups));
    int64_t online_count = 0;
    size_t earlier = json_array_size(doctor->findings), mark = rj_mark(admin);
    const char *group;
    json_object_foreach (groups, group, config) {
        bool is_online = false;
        if (only && strcmp(group, only) != 0)
            continue;
        RJ_TRY(examine_group(doctor, group, &is_online));
        if (!rj_json_bool(config, "consumeEnable", true) && (is_online || only))
            rj_doctor_tell(doctor, RJ_ILL, "group", "Run mqadmin updateSubGroup with -s true.",
                           "Group %s may not consume: it has consumeEnable=false.", group);
        online_count += is_online;
        rj_forget(admin, mark);
    }
    if (only && online_count == 0)
        rj_doctor_tell(
            doctor, RJ_ILL, "group",
            "See that its consumers run, with this name for their group and these name servers. "
            "A consumer joins only once one of its topics exists.",
            "Group %s has no member online%s.", only,
            json_object_get(groups, only) ? "" : ", and has never had one");
    else if (online_count > 0 && json_array_size(doctor->findings) == earlier)
        rj_doctor_tell(doctor, RJ_WELL, "group", NULL, "Members agree in %s online.",
                       rj_counted(admin, online_count, "group"));
    return RJ_OK;
}
