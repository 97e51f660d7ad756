/* The metrics of producers and consumer groups. */
#include <ctype.h>
#include <stdio.h>

#include "frontends/core/dead_letters.h"
#include "frontends/core/members.h"
#include "frontends/core/producers.h"
#include "frontends/http/metrics.h"

/* By Apache's ordinals. */
static const char *const consume_modes[] = {"pull", "push", "pop"};

struct clients {
    struct rj_scrape *scrape;
    struct rj_family producers, consumers, dead_letters;
    int64_t group_count;
};

struct word {
    char text[32];
};

static struct rj_label language_label(const struct clients *clients, int language,
                                      struct word *word)
{
    const char *name = clients->scrape->exchange->setup->language_name(language);
    size_t size = strnlen(name, sizeof word->text);
    for (size_t i = 0; i < size; i++)
        word->text[i] = (char)tolower((unsigned char)name[i]);
    return (struct rj_label){"language", {word->text, size}};
}

/* From 4.0.0 to 5.9.9, Apache numbers a snapshot and a release for each three digits. */
static struct rj_label version_label(int version, struct word *word)
{
    enum { V4_0_0_SNAPSHOT = 212, HIGHER_VERSION = 612 };
    if (version < V4_0_0_SNAPSHOT || version >= HIGHER_VERSION)
        return (struct rj_label){"version",
                                 rj_str_of(version < V4_0_0_SNAPSHOT ? "v3" : "higher_version")};
    int digits = 400 + (version - V4_0_0_SNAPSHOT) / 2;
    snprintf(word->text, sizeof word->text, "v%d_%d_%d%s", digits / 100, digits / 10 % 10,
             digits % 10, version % 2 == 0 ? "_snapshot" : "");
    return (struct rj_label){"version", rj_str_of(word->text)};
}

static void note_producer(void *context, const rj_client *client,
                          const struct rj_producer_info *info, int64_t silent_ms)
{
    (void)client, (void)silent_ms;
    struct clients *clients = context;
    struct word language, version;
    rj_family_add(&clients->producers, 1,
                  RJ_LABELS(language_label(clients, info->language, &language),
                            {"protocol_type", RJ_STR("remoting")},
                            version_label(info->version, &version)));
}

static void note_member(void *context, const struct rj_member *member)
{
    struct clients *clients = context;
    rj_str group = member->group->name;
    struct word language, version;
    rj_family_add(&clients->consumers, 1,
                  RJ_LABELS({"consume_mode", rj_str_of(consume_modes[member->consume_type])},
                            {"consumer_group", group},
                            rj_flag_label("is_system", rj_groups_is_built_in(group)),
                            language_label(clients, member->language, &language),
                            {"protocol_type", RJ_STR("remoting")},
                            version_label(member->version, &version)));
}

static void note_group(void *context, rj_str group)
{
    struct clients *clients = context;
    rj_core *core = clients->scrape->core;
    clients->group_count++;
    if (rj_access_subscribe(&clients->scrape->exchange->caller, RJ_NO_STR, group, NULL))
        return;
    (void)rj_members_each(core, group, note_member, clients, NULL);
    struct rj_dead_letter_count letters = rj_dead_letters_count(core, group);
    if (letters.waiting + letters.resent > 0)
        rj_family_add(&clients->dead_letters, (double)letters.waiting,
                      RJ_LABELS({"consumer_group", group}));
}

rj_status rj_expose_clients(struct rj_scrape *scrape, rj_error *err)
{
    struct rj_exposition *page = &scrape->page;
    const struct rj_http_setup *setup = scrape->exchange->setup;
    rj_expose(page, "ramjet_connections", *setup->client_count, "Clients' open connections.");
    rj_expose(page, "ramjet_connections_max", setup->clients_max,
              "The most that the limit on open files allows.");
    struct rj_family empty = {.page = page};
    struct clients clients = {scrape, empty, empty, empty, 0};
    rj_producers_each(scrape->core, RJ_NO_STR, note_producer, &clients);
    rj_status rc = rj_groups_each(scrape->core, note_group, &clients, err);
    rj_expose(page, "rocketmq_consumer_group_number", (double)clients.group_count,
              "Consumer groups.");
    rj_expose_family(&clients.producers, "rocketmq_producer_connections",
                     "Producers, each being one group on one connection.");
    rj_expose_family(&clients.consumers, "rocketmq_consumer_connections", "A group's members.");
    rj_expose_family(&clients.dead_letters, "ramjet_dead_letters_waiting",
                     "A group's dead letters that have not been resent.");
    return rc;
}
