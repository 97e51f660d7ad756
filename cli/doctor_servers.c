/* The doctor's examination of name servers and brokers. */
#include "cli/connection.h"
#include "cli/doctor.h"
#include "cli/nodes.h"
#include "cli/report.h"
#include "client/request.h"
#include "remoting/address.h"

enum { FORCING_PERCENT = 85 };

/* `*brokers` is NULL unless it answers. */
static void examine_name_server(struct rj_doctor *doctor, const char *address,
                                struct rj_route **brokers)
{
    struct rj_admin *admin = doctor->admin;
    struct rj_command *reply;
    *brokers = NULL;
    rj_status rc = rj_ask(
        admin, (struct rj_question){.to = address, .code = RJ_REQ_GET_BROKER_CLUSTER_INFO}, &reply);
    if (rc == RJ_OK)
        rc = rj_route_parse_clusters(reply->body, brokers, admin->err);
    if (admin->reply_code == RJ_REPLY_REQUEST_CODE_NOT_SUPPORTED)
        rj_doctor_tell(
            doctor, RJ_ILL, "name-server",
            "Give clients the name server's address. Its port is 9876 unless it was changed.",
            "%s is no name server, but perhaps a broker. Clients that ask it say \"No route "
            "info\".",
            address);
    else if (rc != RJ_OK)
        rj_doctor_tell(
            doctor, RJ_ILL, "name-server",
            rj_keep_text(admin,
                         "See that the address is right; it comes from %s. Then start the name "
                         "server, or ramjet-broker, which has one inside. Both listen only on "
                         "loopback until bindAddress says otherwise.",
                         rj_connection_origin(admin)),
            "The name server does not answer: %s. Clients with no other say \"No route info\".",
            admin->err->text);
    else if (rj_keep_route(admin, *brokers)->broker_count == 0)
        rj_doctor_tell(
            doctor, RJ_ILL, "no-route",
            rj_keep_text(
                admin,
                "Start a broker with -n %s, or add that to namesrvAddr in its broker.conf. "
                "If it has that, its log says why it cannot register.",
                address),
            "No broker has registered with name server %s, so its clients say \"No route info\" of "
            "every topic.",
            address);
    else
        rj_doctor_tell(doctor, RJ_WELL, "name-server", NULL, "Name server %s knows %s.", address,
                       rj_counted(admin, (int64_t)(*brokers)->broker_count, "broker"));
}

static void compare(struct rj_doctor *doctor, const char *address, const struct rj_route *its,
                    const struct rj_route *others)
{
    RJ_BROKERS_EACH(broker, others)
    {
        if (!rj_route_broker(its, broker->name))
            rj_doctor_tell(doctor, RJ_ILL, "no-route",
                           "Name servers do not talk to each other. List all of them in each "
                           "broker's namesrvAddr, and restart it.",
                           "Name server %s does not know %s, so clients that ask it say \"No route "
                           "info\" of that broker's topics.",
                           address, broker->name);
    }
}

bool rj_examine_name_servers(struct rj_doctor *doctor)
{
    struct rj_admin *admin = doctor->admin;
    struct rj_route *fullest = NULL, *brokers;
    const char *fullest_address = NULL, *address;
    for (size_t i = 0; (address = rj_client_name_server(admin->client, i)); i++) {
        examine_name_server(doctor, address, &brokers);
        if (!brokers || brokers->broker_count == 0)
            continue;
        if (fullest) {
            compare(doctor, address, brokers, fullest);
            compare(doctor, fullest_address, fullest, brokers);
        }
        if (!fullest || brokers->broker_count > fullest->broker_count) {
            fullest = brokers;
            fullest_address = address;
        }
    }
    admin->name_server = fullest_address;
    return fullest != NULL;
}

static bool is_loopback(const char *text)
{
    rj_str host;
    int port;
    struct rj_address address;
    return rj_address_split(rj_str_of(text), &host, &port, NULL) == RJ_OK &&
           rj_address_resolve(host, port, &address, NULL) == RJ_OK &&
           rj_address_is_loopback(&address);
}

/* Whether it gives out a loopback address through a name server that has another. */
static bool is_stranded(const struct rj_doctor *doctor, const json_t *node)
{
    return is_loopback(rj_text_in(node, "address")) && !is_loopback(doctor->admin->name_server);
}

static void explain_address(struct rj_doctor *doctor, const json_t *node, const char *who)
{
    bool answers = rj_node_is(node, "ok");
    if (is_stranded(doctor, node))
        rj_doctor_tell(
            doctor, answers ? RJ_DOUBTFUL : RJ_ILL, "advertised-address",
            "Set brokerIP1 in its broker.conf to an address that clients can reach, and restart "
            "it.",
            "%s advertises a loopback address, which leads each client to its own machine%s%s.",
            who, answers ? "" : ": ", rj_text_in(node, "problem"));
    else if (!answers)
        rj_doctor_tell(
            doctor, RJ_ILL, "advertised-address",
            "Clients dial the address that a broker registers: brokerIP1 and listenPort in its "
            "broker.conf. In a container or behind NAT, set brokerIP1 to the outside address and "
            "advertisedPort to the outside port. Then look for a firewall, and see that the broker "
            "runs.",
            "%s advertises an address that does not answer from here: %s.", who,
            rj_text_in(node, "problem"));
}

/* Tells of what the settings do to a broker that is otherwise well. */
static rj_status examine_settings(struct rj_doctor *doctor, const json_t *node, const char *who)
{
    struct rj_admin *admin = doctor->admin;
    json_t *settings;
    RJ_TRY(rj_find_settings(admin, rj_text_in(node, "address"), &settings));
    int64_t used = rj_json_int(node, "diskUsedPercent", 0),
            floor_bytes = rj_json_int(settings, "diskMinFreeBytes", 0);
    int64_t permission =
        rj_json_int(settings, "brokerPermission", RJ_ROUTE_READABLE | RJ_ROUTE_WRITABLE);
    bool is_forcing =
        floor_bytes > 0
            ? rj_json_int(node, "diskFreeBytes", INT64_MAX) / 2 < floor_bytes
            : used > rj_json_int(settings, "diskSpaceCleanForciblyRatio", FORCING_PERCENT);
    if (is_forcing)
        rj_doctor_tell(
            doctor, RJ_DOUBTFUL, "disk", "Free space on that disk, or enlarge it.",
            "%s has nearly filled its disk, of which %d%% is used. It %s refuse sends soon.", who,
            (int)used,
            rj_json_bool(settings, "cleanFileForciblyEnable", true)
                ? "deletes messages before their time, and may"
                : "will");
    else if (rj_json_int(node, "id", 0) == 0 &&
             (~permission & (RJ_ROUTE_READABLE | RJ_ROUTE_WRITABLE)))
        rj_doctor_tell(
            doctor, RJ_DOUBTFUL, "permission",
            rj_keep_text(
                admin,
                "Unless that is meant, run \"ramjet config set brokerPermission=6 --broker %s\".",
                rj_text_in(node, "broker")),
            "%s has brokerPermission=%d, which closes it to %s.", who, (int)permission,
            permission & RJ_ROUTE_WRITABLE ? "consumers" : "producers");
    else
        rj_doctor_tell(doctor, RJ_WELL, "broker", NULL, "%s is well; its disk is %d%% used.", who,
                       (int)used);
    return RJ_OK;
}

static rj_status examine_node(struct rj_doctor *doctor, const json_t *node)
{
    struct rj_admin *admin = doctor->admin;
    const char *problem = rj_text_in(node, "problem");
    const char *who = rj_keep_text(admin, "%s %s at %s",
                                   rj_json_int(node, "id", 0) == 0 ? "Broker" : "The slave of",
                                   rj_text_in(node, "broker"), rj_text_in(node, "address"));
    doctor->has_apache |= strstr(rj_text_in(node, "version"), "Apache") != NULL;
    if (rj_node_is(node, "ok")) {
        explain_address(doctor, node, who);
        return examine_settings(doctor, node, who);
    }
    if (rj_node_is(node, "unreachable") || rj_node_is(node, "silent"))
        explain_address(doctor, node, who);
    else if (rj_node_is(node, "denied"))
        rj_doctor_tell(doctor, RJ_ILL, "credentials",
                       "Give those of an administrator, with --access-key and RAMJET_SECRET_KEY.",
                       "%s does not accept the credentials: %s.", who, problem);
    else if (rj_node_is(node, "full"))
        rj_doctor_tell(
            doctor, RJ_ILL, "disk",
            rj_keep_text(
                admin,
                "Free space on that disk, or keep messages for less long, as with "
                "\"ramjet config set fileReservedTime=24h\". %sSends resume by themselves.",
                strstr(problem, "Ratio") && strstr(rj_text_in(node, "version"), "Ramjet")
                    ? "On a large or shared disk, set diskMinFreeBytes, which replaces the "
                      "percentages. "
                    : ""),
            "%s refuses sends, since %s.", who, problem);
    else if (strstr(problem, "etcd does not answer"))
        rj_doctor_tell(doctor, RJ_ILL, "replication",
                       "See that etcd runs, and that the broker can reach its etcdEndpoints. Until "
                       "then no slave can take over.",
                       "%s: %s.", who, problem);
    else if (rj_node_is(node, "not copying") || rj_node_is(node, "alone") ||
             strstr(problem, "minInSyncReplicas"))
        rj_doctor_tell(
            doctor, RJ_ILL, "replication",
            "See that master and slave both run, and that the slave can reach the master's "
            "brokerIP2 and haListenPort, or haAdvertisedPort if that is set. The slave's log tells "
            "more.",
            "%s: %s.", who, problem);
    else
        rj_doctor_tell(doctor, RJ_ILL, "broker", "Its log tells more.", "%s reports: %s.", who,
                       problem);
    return RJ_OK;
}

rj_status rj_examine_brokers(struct rj_doctor *doctor)
{
    struct rj_admin *admin = doctor->admin;
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    RJ_BROKERS_EACH(broker, brokers)
    {
        json_t *nodes = rj_keep_json(admin, json_array()), *node;
        rj_survey_nodes(admin, broker, nodes);
        size_t i;
        json_array_foreach (nodes, i, node)
            RJ_TRY(examine_node(doctor, node));
        if (!broker->master)
            rj_doctor_tell(doctor, RJ_ILL, "no-master",
                           rj_keep_text(admin,
                                        "Start the master, or run \"ramjet cluster promote %s\".",
                                        broker->name),
                           "Broker %s has no master, so it takes no sends.", broker->name);
    }
    return RJ_OK;
}
