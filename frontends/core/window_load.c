#include "frontends/core/window_load.h"

#include <sched.h>
#include <stdlib.h>

#include "common/clock.h"
#include "frontends/core/attributes.h"
#include "frontends/core/role.h"
#include "frontends/core/waiting.h"
#include "frontends/core/windows.h"
#include "storage/fetch.h"
#include "storage/flush.h"

enum { FETCH_COUNT = 1024, FETCH_BYTES = 512 << 10, MEMENTOS_PER_LOCK = 1024 };

/* The end of a queue, which is to be read. */
struct stretch {
    struct rj_topic *topic;
    int32_t queue_id;
    struct rj_range range;
};

/* A topic that is to get a window. */
struct wish {
    struct rj_topic *topic;
    int64_t span_ms;
    rj_buf stretches;
    int64_t message_count; /* In those. */
    rj_buf mementos;       /* Pointers. */
};

struct load {
    rj_core *core;
    int64_t wall_ms, monotonic_ms; /* One moment, by both clocks. */
    rj_buf wishes;                 /* By name, while waiting messages are read. */
    rj_buf bytes;
};

static int by_name(const void *left, const void *right)
{
    rj_str a = ((const struct wish *)left)->topic->name;
    rj_str b = ((const struct wish *)right)->topic->name;
    return a.size != b.size ? (a.size < b.size ? -1 : 1) : memcmp(a.data, b.data, a.size);
}

static int by_message_count(const void *left, const void *right)
{
    const struct wish *a = left, *b = right;
    return (a->message_count > b->message_count) - (a->message_count < b->message_count);
}

static int by_log_offset(const void *left, const void *right)
{
    const struct rj_memento *a = *(struct rj_memento *const *)left;
    const struct rj_memento *b = *(struct rj_memento *const *)right;
    return (a->log_offset > b->log_offset) - (a->log_offset < b->log_offset);
}

static void add_name_if_it_has_attributes(void *names, const struct rj_topic_conf *conf)
{
    if (conf->attributes.size > 0) {
        rj_buf_add_str(names, conf->name);
        rj_buf_add_text(names, " ");
    }
}

static rj_status find_wishes(struct load *load, rj_error *err)
{
    rj_store *store = load->core->store;
    rj_store_each_topic(store, RJ_NO_STR, add_name_if_it_has_attributes, &load->bytes);
    for (rj_str rest = rj_buf_str(&load->bytes), name; rj_str_split(&rest, RJ_STR(" "), &name);) {
        struct rj_topic *topic = rj_store_topic(store, name);
        int64_t span_ms =
            topic && !topic->window ? rj_attributes_of(store, topic).idempotence_ms : 0;
        struct wish *wish = span_ms > 0 ? RJ_BUF_PUSH(&load->wishes, struct wish) : NULL;
        if (wish)
            *wish = (struct wish){.topic = topic, .span_ms = span_ms};
        else
            rj_topic_release(topic);
    }
    return load->bytes.failed || load->wishes.failed ? rj_error_nomem(err) : RJ_OK;
}

/* Adds what the topic's queues have gained within the span. */
static rj_status find_stretches(const struct load *load, struct rj_topic *topic, int64_t span_ms,
                                struct wish *out, rj_error *err)
{
    rj_store *store = load->core->store;
    int32_t queue_count = rj_store_queue_count(store, topic);
    for (int32_t id = 0; id < queue_count; id++) {
        struct stretch stretch = {topic, id, rj_store_range(store, topic, id)};
        /* If the search meets damage, the count still bounds what is read. */
        rj_status rc = rj_store_search_time(store, topic, id, load->wall_ms - span_ms,
                                            &stretch.range.min, err);
        if (rc != RJ_OK && rc != RJ_ECORRUPT)
            return rc;
        if (stretch.range.min >= stretch.range.max)
            continue;
        rj_buf_add(&out->stretches, &stretch, sizeof stretch);
        out->message_count += stretch.range.max - stretch.range.min;
    }
    return out->stretches.failed ? rj_error_nomem(err) : RJ_OK;
}

/* Counts the messages from a log offset on, and with `cuts` leaves only those. */
static rj_status count_from(rj_store *store, struct wish *wish, int64_t log_offset, bool cuts,
                            int64_t *count, rj_error *err)
{
    *count = 0;
    for (size_t i = 0; i < RJ_BUF_COUNT(&wish->stretches, struct stretch); i++) {
        struct stretch *stretch = &RJ_BUF_ITEMS(&wish->stretches, struct stretch)[i];
        int64_t from;
        RJ_TRY(rj_store_search_log_offset(store, stretch->topic, stretch->queue_id, log_offset,
                                          &from, err));
        from = RJ_MIN(RJ_MAX(from, stretch->range.min), stretch->range.max);
        *count += stretch->range.max - from;
        if (cuts)
            stretch->range.min = from;
    }
    return RJ_OK;
}

/* Cuts the stretches to their newest `quota` messages. That reads only queue entries. */
static rj_status cut_to(rj_store *store, struct wish *wish, int64_t quota, rj_error *err)
{
    if (wish->message_count <= quota)
        return RJ_OK;
    int64_t low = 0, high = rj_store_confirmed(store);
    while (low < high) {
        int64_t middle = low + (high - low) / 2, count;
        RJ_TRY(count_from(store, wish, middle, false, &count, err));
        if (count > quota)
            low = middle + 1;
        else
            high = middle;
    }
    return count_from(store, wish, low, true, &wish->message_count, err);
}

/* `wish` is NULL for a waiting message, which names its topic. */
static rj_status note(struct load *load, struct wish *wish, const struct rj_record *record,
                      rj_error *err)
{
    rj_str properties = record->properties;
    rj_str key = rj_properties_find(properties, RJ_PROPERTY_UNIQUE_KEY);
    rj_str destination = rj_properties_find(properties, RJ_PROPERTY_REAL_TOPIC);
    /* Deliveries and copies were never sent; the record that they come from was. */
    if (!key.data || rj_str_starts_with(properties, RJ_PROPERTY_SETTLES) ||
        (wish ? destination.data != NULL : !destination.data))
        return RJ_OK;
    int line = wish ? RJ_NO_WAIT : rj_first_line_of(record->topic) + record->queue_id;
    if (!wish)
        wish = bsearch(&(struct wish){.topic = &(struct rj_topic){.name = destination}},
                       load->wishes.data, RJ_BUF_COUNT(&load->wishes, struct wish), sizeof *wish,
                       by_name);
    if (!wish || record->log_offset < wish->topic->created_log_offset ||
        record->store_ms < load->wall_ms - wish->span_ms)
        return RJ_OK;
    struct rj_memento *memento = rj_memento_new(key, record->body);
    struct rj_memento **slot = memento ? RJ_BUF_PUSH(&wish->mementos, struct rj_memento *) : NULL;
    if (!slot) {
        free(memento);
        return rj_error_nomem(err);
    }
    *slot = memento;
    /* One from the future was stored before the clock was set back. */
    memento->stored_ms = load->monotonic_ms - RJ_MAX(load->wall_ms - record->store_ms, 0);
    memento->log_offset = record->log_offset;
    memento->queue_offset = record->queue_offset;
    memento->queue_id =
        (int32_t)rj_properties_int(properties, RJ_PROPERTY_REAL_QUEUE, record->queue_id);
    memento->line = line;
    if (line == RJ_LINE_TIMERS)
        memento->timer_ms = rj_wait_due_ms(load->core, line, record);
    return RJ_OK;
}

/* A timer that is still to come counts if it waits, as itself or as a copy, and not if it has been
 * recalled. */
static rj_status note_timer(struct load *load, const struct rj_record *record, rj_error *err)
{
    rj_store *store = load->core->store;
    rj_pending_id id = rj_pending_id_of(RJ_LINE_TIMERS, record->queue_offset);
    if (rj_wait_due_ms(load->core, RJ_LINE_TIMERS, record) <= load->wall_ms)
        return note(load, NULL, record, err);
    if (rj_pending_next(store, id) != id)
        return RJ_OK;
    if (rj_pending_origin(record) == record->log_offset)
        return note(load, NULL, record, err);
    rj_buf bytes = {0};
    struct rj_record first;
    rj_status rc = rj_store_fetch_at(store, rj_pending_origin(record), &bytes, &first, err);
    if (rc == RJ_OK && rj_str_equal(first.topic, record->topic))
        rc = note(load, NULL, &first, err);
    rj_buf_free(&bytes);
    return rc == RJ_ENOTFOUND || rc == RJ_ECORRUPT ? RJ_OK : rc;
}

static rj_status read_stretch(struct load *load, struct wish *wish, struct stretch stretch,
                              rj_error *err)
{
    rj_core *core = load->core;
    for (int64_t next = stretch.range.min; next < stretch.range.max;) {
        struct rj_fetch fetch = {.topic = stretch.topic,
                                 .queue_id = stretch.queue_id,
                                 .queue_offset = next,
                                 .max_count = FETCH_COUNT,
                                 .max_bytes = FETCH_BYTES,
                                 .max_examined = (size_t)(stretch.range.max - next),
                                 .may_wait = true};
        rj_buf_clear(&load->bytes);
        rj_status rc = rj_store_fetch(core->store, &fetch, &load->bytes, err);
        if (rc == RJ_ECORRUPT) /* No consumer can have it, so its resend is welcome. */
            rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_WARN,
                           "a resend would not be noticed: %s", err->text);
        else
            RJ_TRY(rc);
        next = RJ_MAX(RJ_MAX(fetch.next_offset, fetch.range.min), next + 1);
        struct rj_record record;
        for (rj_str rest = rj_buf_str(&load->bytes); rest.size > 0;
             rest = (rj_str){rest.data + record.size_bytes, rest.size - record.size_bytes}) {
            RJ_TRY(rj_record_decode(rest, &record, err));
            RJ_TRY(!wish && rj_first_line_of(record.topic) == RJ_LINE_TIMERS
                       ? note_timer(load, &record, err)
                       : note(load, wish, &record, err));
        }
    }
    return RJ_OK;
}

/* Reads the newest of a topic's messages, or with no topic the newest of the waiting ones. */
static rj_status read_newest(struct load *load, struct wish *from, int64_t quota, rj_error *err)
{
    RJ_TRY(cut_to(load->core->store, from, quota, err));
    for (size_t i = 0; i < RJ_BUF_COUNT(&from->stretches, struct stretch); i++)
        RJ_TRY(read_stretch(load, from->topic ? from : NULL,
                            RJ_BUF_ITEMS(&from->stretches, struct stretch)[i], err));
    return RJ_OK;
}

static rj_status read_waiting(struct load *load, int64_t span_ms, rj_error *err)
{
    struct rj_topic *topics[RJ_LINE_FIRST_DELAY + 1];
    struct wish lines = {0};
    rj_status rc = RJ_OK;
    for (int line = 0; line < (int)RJ_COUNT(topics); line++) {
        topics[line] = rj_store_topic(load->core->store, rj_topic_of_line(line));
        if (topics[line] && rc == RJ_OK)
            rc = find_stretches(load, topics[line], span_ms, &lines, err);
    }
    if (rc == RJ_OK)
        rc = read_newest(load, &lines, load->core->conf->idempotence_max_keys, err);
    for (size_t i = 0; i < RJ_COUNT(topics); i++)
        rj_topic_release(topics[i]);
    rj_buf_free(&lines.stretches);
    return rc;
}

/* Of two that are alike, the later was stored because the earlier had ceased to count. */
static bool enter(struct rj_windows *windows, struct rj_window *window, struct rj_memento **memento)
{
    (*memento)->window = window;
    struct rj_memento *earlier = rj_windows_find(windows, *memento);
    if (earlier)
        rj_windows_forget(windows, earlier);
    if (!rj_windows_add(windows, *memento))
        return false;
    *memento = NULL;
    rj_windows_trim(windows);
    return true;
}

static rj_status put_in_force(struct rj_windows *windows, struct wish *wish, rj_error *err)
{
    struct rj_memento **mementos = RJ_BUF_ITEMS(&wish->mementos, struct rj_memento *);
    size_t count = RJ_BUF_COUNT(&wish->mementos, struct rj_memento *);
    if (count > 0)
        qsort(mementos, count, sizeof(struct rj_memento *), by_log_offset);
    pthread_mutex_lock(&windows->lock);
    struct rj_window *window = rj_window_new(windows, wish->topic, wish->span_ms);
    bool has_memory = window != NULL;
    for (size_t i = 0; i < count && has_memory; i++) {
        has_memory = enter(windows, window, &mementos[i]);
        if ((i + 1) % MEMENTOS_PER_LOCK == 0) { /* Sends to other topics go on. */
            pthread_mutex_unlock(&windows->lock);
            sched_yield();
            pthread_mutex_lock(&windows->lock);
        }
    }
    if (has_memory)
        wish->topic->window = window;
    else if (window)
        rj_window_close(window);
    pthread_mutex_unlock(&windows->lock);
    return has_memory ? RJ_OK : rj_error_nomem(err);
}

static rj_status grant_wishes(struct load *load, rj_error *err)
{
    rj_core *core = load->core;
    struct wish *wishes = RJ_BUF_ITEMS(&load->wishes, struct wish);
    size_t count = RJ_BUF_COUNT(&load->wishes, struct wish);
    if (count == 0)
        return RJ_OK;
    RJ_TRY(rj_role_confirm(core, err));
    int64_t longest_ms = 0;
    for (size_t i = 0; i < count; i++) {
        RJ_TRY(find_stretches(load, wishes[i].topic, wishes[i].span_ms, &wishes[i], err));
        longest_ms = RJ_MAX(longest_ms, wishes[i].span_ms);
    }
    qsort(wishes, count, sizeof *wishes, by_name);
    RJ_TRY(read_waiting(load, longest_ms, err));
    /* What the quiet topics leave of their shares goes to the busy ones. */
    qsort(wishes, count, sizeof *wishes, by_message_count);
    int64_t room = core->conf->idempotence_max_keys;
    for (size_t i = 0; i < count; i++) {
        RJ_TRY(read_newest(load, &wishes[i], room / (int64_t)(count - i), err));
        RJ_TRY(put_in_force(core->windows, &wishes[i], err));
        room -= wishes[i].message_count;
    }
    return RJ_OK;
}

static void load_free(struct load *load)
{
    for (size_t i = 0; i < RJ_BUF_COUNT(&load->wishes, struct wish); i++) {
        struct wish *wish = &RJ_BUF_ITEMS(&load->wishes, struct wish)[i];
        for (size_t j = 0; j < RJ_BUF_COUNT(&wish->mementos, struct rj_memento *); j++)
            free(RJ_BUF_ITEMS(&wish->mementos, struct rj_memento *)[j]);
        rj_buf_free(&wish->mementos);
        rj_buf_free(&wish->stretches);
        rj_topic_release(wish->topic);
    }
    rj_buf_free(&load->wishes);
    rj_buf_free(&load->bytes);
}

rj_refusal rj_window_load(rj_core *core, struct rj_topic *topic, rj_error *err)
{
    if (rj_attributes_of(core->store, topic).idempotence_ms == 0)
        return RJ_ACCEPTED;
    pthread_mutex_lock(&core->change_lock);
    struct load load = {
        .core = core, .wall_ms = rj_store_now_ms(core->store), .monotonic_ms = rj_monotonic_ms()};
    rj_status rc = topic->window ? RJ_OK : find_wishes(&load, err);
    if (rc == RJ_OK)
        rc = grant_wishes(&load, err);
    pthread_mutex_unlock(&core->change_lock);
    load_free(&load);
    if (rc == RJ_OK || topic->window)
        return RJ_ACCEPTED;
    (void)rj_error_wrap(err, rc, "cannot tell resends to topic %s", topic->name.data);
    return RJ_REFUSED_UNAVAILABLE;
}
