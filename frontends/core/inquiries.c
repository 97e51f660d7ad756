#include "frontends/core/inquiries.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "frontends/core/members.h"
#include "storage/offsets.h"

/* It belongs to the asker's loop. The members' loops only read `inquiry`. */
struct round {
    struct rj_letter letter; /* Brings it to the asker's loop. */
    rj_ticket ticket;
    struct rj_inquiry inquiry; /* Its bytes follow. */
    rj_list questions;
    size_t open_count;
    rj_refusal refusal; /* Why the last member that could not be asked was not. */
    rj_error why;
};

struct question {
    struct rj_errand errand;
    struct round *round;
    rj_list link;
    rj_str client_id; /* Its bytes follow. */
    char *said;
    size_t said_size;
    bool has_answer;
    bool is_lost; /* There was no room for what was said. */
};

static int32_t push(struct rj_errand *errand, rj_client *client)
{
    const struct question *question = RJ_CONTAINER(errand, struct question, errand);
    struct rj_inquiry inquiry = question->round->inquiry;
    inquiry.client_id = question->client_id;
    return client->lane->handler->on_inquiry(client, &inquiry);
}

static void hear(struct rj_errand *errand, rj_str answer, rj_str remark)
{
    struct question *question = RJ_CONTAINER(errand, struct question, errand);
    /* The Go client reports success, and a remark, when it cannot encode its answer. */
    question->has_answer = answer.size > 0;
    rj_str text = question->has_answer ? answer : remark;
    rj_core *core = errand->home->core;
    if (atomic_fetch_add(&core->answer_bytes, text.size) < RJ_ANSWERS_MAX_BYTES)
        question->said = rj_str_copy(text);
    question->is_lost = !question->said;
    if (question->is_lost)
        core->answer_bytes -= text.size;
    else
        question->said_size = text.size;
}

static struct rj_answer answer_of(const struct question *question)
{
    rj_str id = question->client_id, said = {question->said, question->said_size};
    if (question->is_lost)
        return (struct rj_answer){id, RJ_REFUSED_FAULT,
                                  RJ_STR("the broker has no room for its answer")};
    if (question->has_answer)
        return (struct rj_answer){id, RJ_ACCEPTED, said};
    switch (question->errand.end) {
    case RJ_ERRAND_ANSWERED:
    case RJ_ERRAND_DECLINED:
        return (struct rj_answer){id, RJ_REFUSED_FAULT, said.size ? said : RJ_STR("it declines")};
    case RJ_ERRAND_TIMED_OUT:
        return (struct rj_answer){id, RJ_REFUSED_NO_ANSWER, RJ_STR("it did not answer in time")};
    case RJ_ERRAND_CLIENT_GONE:
        return (struct rj_answer){id, RJ_REFUSED_FAULT, RJ_STR("it has disconnected")};
    default:
        return (struct rj_answer){id, RJ_REFUSED_FAULT, RJ_STR("the broker is stopping")};
    }
}

static void report(struct round *round, rj_client *asker)
{
    rj_buf items = {0};
    RJ_LIST_EACH (struct question, question, &round->questions, link) {
        struct rj_answer answer = answer_of(question);
        rj_buf_add(&items, &answer, sizeof answer);
    }
    if (items.failed)
        round->refusal = rj_refuse_nomem(&round->why);
    struct rj_answers answers = {.kind = round->inquiry.kind,
                                 .refusal =
                                     items.failed || items.size == 0 ? round->refusal : RJ_ACCEPTED,
                                 .why = round->why.text,
                                 .items = RJ_BUF_ITEMS(&items, struct rj_answer),
                                 .count = RJ_BUF_COUNT(&items, struct rj_answer)};
    asker->lane->handler->on_answers(asker, round->ticket, &answers);
    rj_buf_free(&items);
}

static void finish(struct round *round)
{
    rj_client *asker = round->letter.to;
    if (!asker->closed)
        report(round, asker);
    RJ_LIST_EACH (struct question, question, &round->questions, link) {
        asker->lane->core->answer_bytes -= question->said_size;
        free(question->said);
        free(question);
    }
    free(round);
    rj_client_release(asker);
}

static void come_home(struct rj_errand *errand)
{
    struct round *round = RJ_CONTAINER(errand, struct question, errand)->round;
    if (--round->open_count == 0)
        finish(round);
}

static const struct rj_errand_kind question_kind = {push, hear, come_home};

static void ask_member(void *context, const struct rj_member *member)
{
    struct round *round = context;
    const struct rj_inquiry *inquiry = &round->inquiry;
    /* Of two connections with one id, only one is asked: a message must not be consumed twice. */
    if (inquiry->client_id.size > 0 &&
        (round->open_count > 0 || !rj_str_equal(member->client_id, inquiry->client_id)))
        return;
    struct question *question = malloc(sizeof *question + member->client_id.size);
    if (!question) {
        round->refusal = rj_refuse_nomem(&round->why);
        return;
    }
    char *at = (char *)(question + 1);
    *question = (struct question){.errand = {.kind = &question_kind,
                                             .home = round->letter.to->lane,
                                             .timeout_ms = inquiry->kind == RJ_INQUIRE_OFFSETS
                                                               ? RJ_OFFSETS_INQUIRY_TIMEOUT_MS
                                                               : RJ_INQUIRY_TIMEOUT_MS},
                                  .round = round,
                                  .client_id = rj_keep_str(&at, member->client_id)};
    rj_refusal refusal =
        rj_errand_post(&question->errand, round->letter.bytes, member->client, &round->why);
    if (refusal) {
        round->refusal = refusal;
        free(question);
        return;
    }
    rj_list_append(&round->questions, &question->link);
    round->open_count++;
}

static void begin(struct rj_letter *letter)
{
    struct round *round = RJ_CONTAINER(letter, struct round, letter);
    const struct rj_inquiry *inquiry = &round->inquiry;
    rj_client_retain(letter->to);
    round->refusal =
        inquiry->client_id.size > 0
            ? rj_refuse(&round->why, RJ_REFUSED_FAULT, "consumer %.*s of group %.*s is not online",
                        RJ_SHOW(inquiry->client_id), RJ_SHOW(inquiry->group))
            : rj_refuse(&round->why, RJ_REFUSED_FAULT, "group %.*s has no consumer online",
                        RJ_SHOW(inquiry->group));
    (void)rj_members_each_with_barred(letter->to->lane->core, inquiry->group, ask_member, round,
                                      NULL);
    if (round->open_count == 0)
        finish(round);
}

rj_refusal rj_inquire(rj_client *asker, const struct rj_inquiry *inquiry, rj_ticket ticket,
                      rj_error *err)
{
    rj_core *core = asker->lane->core;
    RJ_REQUIRE(rj_refusal_of(rj_name_check("group", inquiry->group, RJ_GROUP_MAX_BYTES, err)));
    if (inquiry->topic.size > 0)
        RJ_REQUIRE(
            rj_refusal_of(rj_name_check("topic", inquiry->topic, RJ_LONG_TOPIC_MAX_BYTES, err)));
    size_t bytes = sizeof(struct round) + inquiry->group.size + inquiry->client_id.size +
                   inquiry->topic.size + inquiry->record.size;
    struct round *round = malloc(bytes);
    if (!round)
        return rj_refuse_nomem(err);
    *round = (struct round){
        .letter = {.bytes = bytes, .arrive = begin}, .ticket = ticket, .inquiry = *inquiry};
    rj_list_init(&round->questions);
    char *at = (char *)(round + 1);
    round->inquiry.group = rj_keep_str(&at, inquiry->group);
    round->inquiry.client_id = rj_keep_str(&at, inquiry->client_id);
    round->inquiry.topic = rj_keep_str(&at, inquiry->topic);
    round->inquiry.record = rj_keep_str(&at, inquiry->record);
    pthread_mutex_lock(&core->groups_lock);
    bool is_wanted = !asker->closed;
    if (is_wanted)
        rj_letter_post(&round->letter, asker);
    pthread_mutex_unlock(&core->groups_lock);
    if (!is_wanted)
        free(round);
    return RJ_ACCEPTED;
}
