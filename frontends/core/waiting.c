#include "frontends/core/waiting.h"

_Static_assert((int)RJ_DURATIONS_MAX <= (int)RJ_DELAY_LEVELS_MAX, "each level has a line");

static int64_t delay_ms_of(const rj_core *core, int64_t level)
{
    return core->delay_levels.ms[RJ_MIN(level, core->delay_levels.count) - 1];
}

/* The clock is cut to milliseconds, so a wait begins at the next one. */
static int64_t start_ms(const rj_core *core)
{
    return rj_store_now_ms(core->store) + 1;
}

struct rj_wait rj_wait_of_level(const rj_core *core, int64_t level)
{
    if (level < 1)
        return (struct rj_wait){RJ_NO_WAIT, 0};
    level = RJ_MIN(level, core->delay_levels.count);
    return (struct rj_wait){RJ_LINE_FIRST_DELAY + (int)level - 1,
                            start_ms(core) + delay_ms_of(core, level)};
}

/* The first of them that a message has sets its time. */
static const struct {
    const char *name;
    int64_t unit_ms; /* 0 for a time since the epoch. */
} timer_forms[] = {{"TIMER_DELAY_SEC", 1000}, {"TIMER_DELAY_MS", 1}, {"TIMER_DELIVER_MS", 0}};

static size_t timer_form_of(rj_str properties, rj_str *text)
{
    size_t form = 0;
    while (!(*text = rj_properties_find(properties, rj_str_of(timer_forms[form].name))).data &&
           form + 1 < RJ_COUNT(timer_forms))
        form++;
    return form;
}

/* A time that has passed, or is no number, is no wait. */
static struct rj_wait wait_of_timer(rj_str properties, int64_t from_ms)
{
    rj_str text;
    int64_t number, unit_ms = timer_forms[timer_form_of(properties, &text)].unit_ms;
    if (!rj_str_to_int(text, &number) || number < (unit_ms == 0 ? from_ms : 1))
        return (struct rj_wait){RJ_NO_WAIT, 0};
    number = RJ_MIN(number, INT64_MAX / 2000);
    return (struct rj_wait){RJ_LINE_TIMERS, unit_ms == 0 ? number : from_ms + number * unit_ms};
}

static rj_refusal decide_timer(const rj_core *core, rj_str properties, struct rj_wait *wait,
                               rj_error *err)
{
    if (core->setup.store_conf->apache_compatibility == RJ_APACHE_4_9)
        return rj_refuse(err, RJ_REFUSED_MESSAGE,
                         "Apache 4.9 could not deliver a timed message (apacheCompatibility)");
    rj_str text;
    const char *name = timer_forms[timer_form_of(properties, &text)].name;
    if (!rj_str_to_int(text, &(int64_t){0}))
        return rj_refuse(err, RJ_REFUSED_MESSAGE, "%s is not a whole number: \"%.*s\"", name,
                         RJ_SHOW(text));
    int64_t from_ms = start_ms(core), max_seconds = core->conf->timer_max_seconds;
    *wait = wait_of_timer(properties, from_ms);
    if (wait->due_ms > from_ms + max_seconds * 1000)
        return rj_refuse(err, RJ_REFUSED_MESSAGE,
                         "%s is more than %" PRId64 " seconds ahead (timerMaxDelaySec)", name,
                         max_seconds);
    return RJ_ACCEPTED;
}

struct rj_wait rj_wait_after_commit(const rj_core *core, rj_str properties)
{
    struct rj_property_facts facts = rj_properties_facts(properties);
    if (facts.delay_level <= 0 && facts.is_timed && !facts.was_timed)
        return wait_of_timer(properties, start_ms(core));
    return rj_wait_of_level(core, facts.delay_level);
}

static int64_t first_check_after_ms(const rj_core *core, rj_str properties)
{
    int64_t seconds = rj_properties_int(properties, RJ_STR("CHECK_IMMUNITY_TIME_IN_SECONDS"), -1);
    return seconds < 0 ? core->conf->check_after_ms
                       : RJ_MIN(seconds, RJ_DURATION_MAX_DAYS * RJ_DAY_MS / 1000) * 1000;
}

rj_refusal rj_wait_decide(const rj_core *core, const struct rj_property_facts *facts,
                          rj_str properties, struct rj_wait *wait, rj_error *err)
{
    *wait = rj_wait_of_level(core, facts->delay_level);
    /* A half message is timed once it is committed, but a bad time is refused now. */
    if (wait->line == RJ_NO_WAIT && facts->is_timed && !facts->was_timed)
        RJ_REQUIRE(decide_timer(core, properties, wait, err));
    if (!facts->is_half)
        return RJ_ACCEPTED;
    if (core->conf->rejects_transactions)
        return rj_refuse(err, RJ_REFUSED_PERMISSION,
                         "this broker takes no transactions (rejectTransactionMessage)");
    if (!rj_properties_find(properties, RJ_PROPERTY_PRODUCER_GROUP).data)
        return rj_refuse(err, RJ_REFUSED_MESSAGE, "a half message must name its group in PGROUP");
    *wait =
        (struct rj_wait){RJ_LINE_HALVES, start_ms(core) + first_check_after_ms(core, properties)};
    return RJ_ACCEPTED;
}

void rj_wait_divert(struct rj_wait wait, struct rj_record *record, rj_buf *properties)
{
    if (wait.line == RJ_NO_WAIT)
        return;
    rj_properties_add(properties, RJ_PROPERTY_REAL_TOPIC, record->topic);
    rj_properties_add_int(properties, RJ_PROPERTY_REAL_QUEUE, record->queue_id);
    if (wait.line == RJ_LINE_TIMERS)
        rj_properties_add_int(properties, RJ_PROPERTY_TIMER_SLOT, rj_timer_slot_ms(wait.due_ms));
    rj_properties_add_int(properties, RJ_PROPERTY_DUE, wait.due_ms);
    record->topic = rj_topic_of_line(wait.line);
    record->queue_id = rj_queue_of_line(wait.line);
}

int64_t rj_wait_due_ms(const rj_core *core, int line, const struct rj_record *record)
{
    rj_str properties = record->properties, text;
    int64_t stored_ms = RJ_MIN(record->store_ms, INT64_MAX / 2), due_ms;
    if (line == RJ_LINE_HALVES)
        return stored_ms + first_check_after_ms(core, properties);
    if (line != RJ_LINE_TIMERS)
        return stored_ms + delay_ms_of(core, rj_queue_of_line(line) + 1);
    int64_t slot_ms = rj_properties_int(properties, RJ_PROPERTY_TIMER_SLOT, 0);
    due_ms = rj_properties_int(properties, RJ_PROPERTY_DUE, 0);
    if (due_ms > 0 && rj_timer_slot_ms(due_ms) == slot_ms) /* Or Apache copied an earlier one. */
        return due_ms;
    size_t form = timer_form_of(properties, &text);
    if (timer_forms[form].unit_ms != 0 || !rj_str_to_int(text, &due_ms))
        due_ms = RJ_MIN(slot_ms, INT64_MAX / 2) + 1000;
    return due_ms;
}

rj_status rj_wait_restore(const rj_core *core, rj_batch *batch, struct rj_record *record,
                          rj_error *err)
{
    struct rj_topic *topic;
    rj_str name = rj_properties_find(record->properties, RJ_PROPERTY_REAL_TOPIC);
    if (!name.data || record->sys_flag & RJ_SYS_VOID || rj_first_line_of(name) >= 0)
        return rj_error_set(err, RJ_ENOTFOUND, "it has no destination");
    RJ_TRY(rj_batch_topic(batch, name, &topic, err));
    int64_t queue_id = rj_properties_int(record->properties, RJ_PROPERTY_REAL_QUEUE, 0);
    /* Its queue may have been taken away since. */
    int32_t read_count = topic->read_queue_count, write_count = topic->write_queue_count;
    if (queue_id < 0 || queue_id >= RJ_MAX(read_count, write_count))
        queue_id = RJ_MAX(queue_id, 0) % RJ_MAX(RJ_MIN(read_count, write_count), 1);
    record->topic = topic->name;
    record->queue_id = (int32_t)queue_id;
    record->store_host = rj_host_str(&core->setup.store_host);
    return RJ_OK;
}
