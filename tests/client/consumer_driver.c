/* One consumer, operated by tests/support/consumers.py through the public interface.
 *
 * It reads one JSON request a line, and answers {"result"} or {"status", "error"}. In between, each
 * call of the listener prints {"delivered"}. A message's properties tell the listener what to do:
 * `failures` and `retry_level` as in tests/compat; `never`; `sleep_ms`; `quick`, which is not even
 * printed; `close` and `unsubscribe`; and `block`, which holds its first attempt until the
 * operation "release". */
#include <ramjet/consumer.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/conf.h"
#include "client/consumer/allocation.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/task.h"

enum { POLL_MAX_COUNT = 1024 };

struct driver {
    rj_consumer *consumer;
    rj_buf polled; /* Of const rj_received *, kept for commits. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool released;
    int calls_under_way;
    pthread_t pollers[4];
    size_t poller_count;
};

static void print(json_t *line)
{
    char *text = json_dumps(line, JSON_COMPACT);
    RJ_ASSERT(text);
    flockfile(stdout);
    RJ_ASSERT(puts(text) >= 0 && fflush(stdout) == 0);
    funlockfile(stdout);
    free(text);
    json_decref(line);
}

static const char *text_of(const json_t *request, const char *key)
{
    return rj_json_str(request, key).data;
}

/* Any bytes, each as the character of that number. */
static json_t *bytes_to_json(const char *bytes, size_t size)
{
    if (!bytes)
        return json_null();
    rj_buf text = {0};
    char *end = rj_buf_reserve(&text, 2 * size + 1);
    RJ_ASSERT(end);
    for (size_t i = 0; i < size; i++)
        end = rj_put_char(end, (unsigned char)bytes[i]);
    json_t *result = json_stringn(text.data, (size_t)(end - text.data));
    rj_buf_free(&text);
    return result;
}

static json_t *text_to_json(const char *text)
{
    return bytes_to_json(text, text ? strlen(text) : 0);
}

static json_t *queue_to_json(rj_message_queue queue)
{
    return json_pack("[o,i,o]", text_to_json(queue.topic), queue.queue_id,
                     text_to_json(queue.broker_name));
}

static rj_message_queue queue_from_json(const json_t *triple)
{
    return (rj_message_queue){json_string_value(json_array_get(triple, 0)),
                              json_string_value(json_array_get(triple, 2)),
                              (int32_t)json_integer_value(json_array_get(triple, 1))};
}

static json_t *queues_to_json(const rj_message_queue *queues, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, queue_to_json(queues[i]));
    return list;
}

static json_t *messages_to_json(const rj_received *const *messages, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        const rj_received *message = messages[i];
        json_t *properties = json_array();
        const char *name, *value;
        for (size_t cursor = 0; rj_received_next_property(message, &cursor, &name, &value);)
            json_array_append_new(properties,
                                  json_pack("[o,o]", text_to_json(name), text_to_json(value)));
        size_t size;
        const char *body = rj_received_body(message, &size);
        char born_host[RJ_HOST_TEXT_BYTES], store_host[RJ_HOST_TEXT_BYTES];
        rj_message_queue queue = {rj_received_topic(message), rj_received_broker_name(message),
                                  rj_received_queue_id(message)};
        json_t *fields = json_pack("{s:o,s:o,s:o}", "queue", queue_to_json(queue), "body",
                                   bytes_to_json(body, size), "properties", properties);
#define PUT(key, value) json_object_set_new(fields, key, value)
        PUT("offset", json_integer(rj_received_queue_offset(message)));
        PUT("log_offset", json_integer(rj_received_log_offset(message)));
        PUT("id", text_to_json(rj_received_id(message)));
        PUT("offset_id", text_to_json(rj_received_offset_id(message)));
        PUT("fault", text_to_json(rj_received_fault(message)));
        PUT("flag", json_integer(rj_received_flag(message)));
        PUT("reconsume_times", json_integer(rj_received_reconsume_times(message)));
        PUT("born_ms", json_integer(rj_received_born_ms(message)));
        PUT("store_ms", json_integer(rj_received_store_ms(message)));
        PUT("born_host", text_to_json(rj_received_born_host(message, born_host)));
        PUT("store_host", text_to_json(rj_received_store_host(message, store_host)));
        PUT("seen_ms", json_integer(rj_wall_ms()));
        json_array_append_new(list, fields);
    }
    return list;
}

static int32_t number_in(const rj_received *message, const char *property)
{
    int64_t number;
    return rj_str_to_int(rj_str_of(rj_received_property(message, property)), &number)
               ? (int32_t)number
               : 0;
}

static rj_consume_result judge(struct driver *driver, const rj_received *message)
{
    int32_t attempt = rj_received_reconsume_times(message);
    pthread_mutex_lock(&driver->lock);
    while (number_in(message, "block") && attempt == 0 && !driver->released)
        pthread_cond_wait(&driver->changed, &driver->lock);
    pthread_mutex_unlock(&driver->lock);
    if (number_in(message, "sleep_ms") > 0)
        usleep((useconds_t)number_in(message, "sleep_ms") * 1000);
    if (number_in(message, "never"))
        return RJ_CONSUME_NEVER;
    return attempt < number_in(message, "failures") ? RJ_CONSUME_LATER : RJ_CONSUMED;
}

static int count_call(struct driver *driver, int change)
{
    pthread_mutex_lock(&driver->lock);
    int count = driver->calls_under_way += change;
    pthread_mutex_unlock(&driver->lock);
    return count;
}

static rj_consume_result listen_to(void *context, const rj_received *const *messages, size_t count,
                                   rj_delivery *delivery)
{
    struct driver *driver = context;
    if (number_in(messages[0], "quick"))
        return RJ_CONSUMED;
    print(json_pack("{s:o,s:i}", "delivered", messages_to_json(messages, count), "calls",
                    count_call(driver, 1)));
    if (number_in(messages[0], "close"))
        RJ_ASSERT(rj_consumer_close(driver->consumer, NULL) == RJ_EINVAL);
    if (number_in(messages[0], "unsubscribe"))
        RJ_ASSERT(rj_consumer_unsubscribe(driver->consumer, rj_received_topic(messages[0]), NULL) ==
                  RJ_OK);
    rj_consume_result result = RJ_CONSUMED;
    for (size_t i = 0; i < count && result == RJ_CONSUMED; i++) {
        rj_delivery_set_consumed(delivery, i);
        rj_delivery_set_delay_level(delivery, number_in(messages[i], "retry_level"));
        result = judge(driver, messages[i]);
    }
    count_call(driver, -1);
    return result;
}

static void release(struct driver *driver)
{
    pthread_mutex_lock(&driver->lock);
    driver->released = true;
    pthread_cond_broadcast(&driver->changed);
    pthread_mutex_unlock(&driver->lock);
    while (driver->poller_count > 0)
        pthread_join(driver->pollers[--driver->poller_count], NULL);
}

static rj_status create(struct driver *driver, json_t *settings, rj_error *err)
{
    rj_client_conf *conf;
    RJ_TRY(rj_client_conf_new(&conf, err));
    rj_client_conf_set_log(conf, rj_log_to_stderr, NULL);
    rj_status rc = RJ_OK;
    const char *key;
    const json_t *value;
    json_object_foreach (settings, key, value) {
        if (rc == RJ_OK)
            rc = rj_client_conf_set(conf, key, json_string_value(value), err);
    }
    if (rc == RJ_OK)
        rc = rj_consumer_new(conf, &driver->consumer, err);
    rj_client_conf_free(conf);
    return rc;
}

static rj_status poll_once(struct driver *driver, const json_t *request, json_t **result,
                           rj_error *err)
{
    const rj_received *messages[POLL_MAX_COUNT];
    size_t count, capacity = (size_t)rj_json_int(request, "capacity", 0);
    RJ_TRY(rj_consumer_poll(driver->consumer, (int32_t)rj_json_int(request, "timeout_ms", 0),
                            messages, RJ_MIN(capacity, POLL_MAX_COUNT), &count, err));
    rj_buf_add(&driver->polled, messages, count * sizeof(const rj_received *));
    *result = messages_to_json(messages, count);
    return RJ_OK;
}

/* Delivers as the listener does, until the operation "release". */
static void *poll_and_commit(void *context)
{
    struct driver *driver = context;
    while (!driver->released) {
        const rj_received *messages[4];
        size_t count;
        if (rj_consumer_poll(driver->consumer, 10, messages, RJ_COUNT(messages), &count, NULL) !=
                RJ_OK ||
            count == 0)
            continue;
        print(json_pack("{s:o,s:i}", "delivered", messages_to_json(messages, count), "calls", 1));
        (void)rj_consumer_commit(driver->consumer, messages[count - 1], NULL);
        for (size_t i = 0; i < count; i++)
            rj_received_release(messages[i]);
    }
    return NULL;
}

static rj_status start_pollers(struct driver *driver, rj_error *err)
{
    RJ_TRY(rj_consumer_start_polling(driver->consumer, err));
    for (; driver->poller_count < RJ_COUNT(driver->pollers); driver->poller_count++)
        RJ_TRY(rj_thread_start(&driver->pollers[driver->poller_count], "poller", poll_and_commit,
                               driver, err));
    return RJ_OK;
}

/* Internal, to be compared with the Java client's. */
static json_t *allocate(const json_t *request)
{
    const json_t *members = json_object_get(request, "members");
    const json_t *queues = json_object_get(request, "queues");
    rj_str *ids = calloc(json_array_size(members) + 1, sizeof *ids);
    rj_message_queue *share = calloc(json_array_size(queues) + 1, sizeof *share);
    RJ_ASSERT(ids && share);
    for (size_t i = 0; i < json_array_size(members); i++)
        ids[i] = rj_str_of(json_string_value(json_array_get(members, i)));
    for (size_t i = 0; i < json_array_size(queues); i++)
        share[i] = queue_from_json(json_array_get(queues, i));
    size_t count = rj_allocate(rj_json_bool(request, "circle", false), rj_json_str(request, "me"),
                               ids, json_array_size(members), share, json_array_size(queues));
    json_t *result = queues_to_json(share, count);
    free(ids);
    free(share);
    return result;
}

/* Internal, to be compared with the manual. */
static json_t *list_options(void)
{
#define RJ_OPTION_OWNER struct rj_client_conf
    static const struct rj_option rows[] = {RJ_CONSUMER_OPTIONS(RJ_OPTION_ROW)};
    json_t *list = json_array();
    for (const struct rj_option *row = rows; row < rows + RJ_COUNT(rows); row++)
        json_array_append_new(list, json_pack("[s,s?,s,s?,s]", row->key, row->alias,
                                              row->default_value, row->choices, row->help));
    return list;
}

#define IS(name) (strcmp(text_of(request, "op"), name) == 0)

static rj_status ask_about_queues(rj_consumer *consumer, const json_t *request, json_t **result,
                                  rj_error *err)
{
    rj_message_queue queue = queue_from_json(json_object_get(request, "queue")), *queues;
    int64_t number = rj_json_int(request, "number", 0), first, end;
    size_t count;
    if (IS("seek"))
        return rj_consumer_seek(consumer, &queue, number, err);
    if (IS("queue_range")) {
        RJ_TRY(rj_consumer_queue_range(consumer, &queue, &first, &end, err));
        *result = json_pack("[I,I]", (json_int_t)first, (json_int_t)end);
    } else if (IS("offset_at")) {
        RJ_TRY(rj_consumer_offset_at(consumer, &queue, number, &first, err));
        *result = json_integer(first);
    } else {
        RJ_ASSERT(IS("assignment") || IS("list_queues"));
        RJ_TRY(IS("assignment") ? rj_consumer_assignment(consumer, &queues, &count, err)
                                : rj_consumer_list_queues(consumer, text_of(request, "topic"),
                                                          &queues, &count, err));
        *result = queues_to_json(queues, count);
        free(queues);
    }
    return RJ_OK;
}

static rj_status perform(struct driver *driver, const json_t *request, json_t **result,
                         rj_error *err)
{
    rj_consumer *consumer = driver->consumer;
    const char *topic = text_of(request, "topic");
    if (IS("new"))
        return create(driver, json_object_get(request, "settings"), err);
    if (IS("subscribe"))
        return rj_consumer_subscribe(consumer, topic, text_of(request, "expression"), err);
    if (IS("subscribe_sql"))
        return rj_consumer_subscribe_sql(consumer, topic, text_of(request, "expression"), err);
    if (IS("unsubscribe"))
        return rj_consumer_unsubscribe(consumer, topic, err);
    if (IS("start_concurrent"))
        return rj_consumer_start_concurrent(consumer, listen_to, driver, err);
    if (IS("start_orderly"))
        return rj_consumer_start_orderly(consumer, listen_to, driver, err);
    if (IS("start_polling"))
        return rj_consumer_start_polling(consumer, err);
    if (IS("start_pollers"))
        return start_pollers(driver, err);
    if (IS("poll"))
        return poll_once(driver, request, result, err);
    if (IS("commit")) {
        int64_t index = rj_json_int(request, "through", -1);
        const rj_received **polled = RJ_BUF_ITEMS(&driver->polled, const rj_received *);
        return rj_consumer_commit(consumer, index < 0 || !polled ? NULL : polled[index], err);
    }
    if (IS("close")) {
        rj_status rc = rj_consumer_close(consumer, err);
        driver->consumer = NULL;
        return rc;
    }
    if (IS("release"))
        release(driver);
    else if (IS("allocate"))
        *result = allocate(request);
    else if (IS("options"))
        *result = list_options();
    else
        return ask_about_queues(consumer, request, result, err);
    return RJ_OK;
}

int main(void)
{
    struct driver driver = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        json_t *request = json_loads(line, 0, NULL), *result = NULL;
        RJ_ASSERT(request);
        rj_error err;
        rj_status rc = perform(&driver, request, &result, &err);
        print(rc == RJ_OK ? json_pack("{s:o?}", "result", result)
                          : json_pack("{s:i,s:o}", "status", rc, "error", text_to_json(err.text)));
        json_decref(request);
    }
    free(line);
    release(&driver);
    (void)rj_consumer_close(driver.consumer, NULL);
    /* Messages outlive their consumer. */
    for (size_t i = 0; i < RJ_BUF_COUNT(&driver.polled, const rj_received *); i++)
        rj_received_release(RJ_BUF_ITEMS(&driver.polled, const rj_received *)[i]);
    rj_buf_free(&driver.polled);
    return 0;
}
