/* Lets tests/support/producers.py drive one producer. The arguments are its settings, KEY=VALUE.
 * Each line of input is a JSON request, and gets one line in reply. At the end of the input the
 * producer is closed, and the last line has the events that nobody has taken. */
#include <jansson.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/producer.h"
#include "client/received.h"

enum { LOAD_THREADS = 4 };

static struct {
    rj_producer *producer;
    rj_outgoing *half;
    _Atomic int verdict;
    atomic_bool gated; /* Each callback waits at the gate. */
    sem_t gate;
    pthread_mutex_t lock;
    json_t *events;

    pthread_t loaders[LOAD_THREADS];
    char *load_topic;
    atomic_bool loading;
    _Atomic json_int_t attempted, stored;
} driver = {.lock = PTHREAD_MUTEX_INITIALIZER};

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_int_t int_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void add_event(const char *kind, json_t *event)
{
    json_object_set_new(event, "event", json_string(kind));
    pthread_mutex_lock(&driver.lock);
    json_array_append_new(driver.events, event);
    pthread_mutex_unlock(&driver.lock);
}

static json_t *take_events(void)
{
    pthread_mutex_lock(&driver.lock);
    json_t *events = driver.events;
    driver.events = json_array();
    pthread_mutex_unlock(&driver.lock);
    return events;
}

/* A server's words need not be UTF-8. */
static json_t *any_text(const char *text)
{
    rj_buf quoted = {0};
    rj_buf_add_quoted(&quoted, rj_str_of(text));
    json_t *value = json_loadb(quoted.data, quoted.size, JSON_DECODE_ANY, NULL);
    rj_buf_free(&quoted);
    return value;
}

static json_t *outcome(rj_status status, const rj_receipt *receipt, const rj_error *err)
{
    if (status != RJ_OK)
        return json_pack("{si so}", "status", status, "error", any_text(err->text));
    if (!receipt)
        return json_pack("{si}", "status", status);
    return json_pack("{si si ss ss ss si sI}", "status", status, "send_status",
                     rj_receipt_status(receipt), "id", rj_receipt_id(receipt), "offset_id",
                     rj_receipt_offset_id(receipt), "broker", rj_receipt_broker_name(receipt),
                     "queue_id", rj_receipt_queue_id(receipt), "queue_offset",
                     (json_int_t)rj_receipt_queue_offset(receipt));
}

static json_t *describe(const rj_received *message)
{
    json_t *all = json_object(), *properties = json_object();
    const char *name, *value;
    for (size_t cursor = 0; rj_received_next_property(message, &cursor, &name, &value);)
        json_object_set_new(properties, name, json_string(value));
    json_object_set_new(all, "properties", properties);
    char host[RJ_HOST_TEXT_BYTES];
    size_t size;
    const char *body = rj_received_body(message, &size);
    RJ_ASSERT(!body || body[size] == '\0');
    json_object_set_new(all, "body", json_pack("s?", body));
    json_object_set_new(all, "born_host", json_string(rj_received_born_host(message, host)));
    json_object_set_new(all, "store_host", json_string(rj_received_store_host(message, host)));
#define TEXT(name) json_object_set_new(all, #name, json_pack("s?", rj_received_##name(message)))
#define NUMBER(name) \
    json_object_set_new(all, #name, json_integer((json_int_t)rj_received_##name(message)))
    TEXT(topic), TEXT(fault), TEXT(tag), TEXT(keys), TEXT(transaction_id), TEXT(id);
    TEXT(offset_id), TEXT(broker_name);
    NUMBER(queue_id), NUMBER(queue_offset), NUMBER(log_offset), NUMBER(prepared_log_offset);
    NUMBER(born_ms), NUMBER(store_ms), NUMBER(reconsume_times), NUMBER(flag), NUMBER(sys_flag);
    NUMBER(body_crc), NUMBER(store_size);
    return all;
}

static rj_transaction_state check_transaction(void *context, const rj_received *message)
{
    (void)context;
    rj_transaction_state verdict = driver.verdict;
    add_event("check", describe(message));
    return verdict;
}

static void log_line(void *context, rj_log_level level, const char *line)
{
    (void)context, (void)level;
    fprintf(stderr, "%s\n", line);
}

/* The index travels as the distance of the context from `driver`. */
static size_t select_queue(void *context, const rj_message_queue *queues, size_t count)
{
    json_t *offered = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(offered, json_pack("[ssi]", queues[i].topic, queues[i].broker_name,
                                                 queues[i].queue_id));
    add_event("select", json_pack("{so}", "queues", offered));
    return (size_t)((char *)context - (char *)&driver);
}

static rj_outgoing *build(const json_t *spec)
{
    rj_outgoing *message;
    RJ_ASSERT(rj_outgoing_new(&message, NULL) == RJ_OK);
    const char *body = text_of(spec, "body"), *key;
    rj_outgoing_begin(message, text_of(spec, "topic"), body, strlen(body));
    json_t *value;
    size_t index;
    json_array_foreach (json_object_get(spec, "keys"), index, value)
        rj_outgoing_add_key(message, json_string_value(value));
    json_object_foreach (json_object_get(spec, "properties"), key, value)
        rj_outgoing_set_property(message, key, json_string_value(value));
#define SET(name, read)               \
    if (json_object_get(spec, #name)) \
    rj_outgoing_set_##name(message, read(spec, #name))
    SET(tag, text_of);
    SET(id, text_of);
    SET(order_key, text_of);
    SET(flag, (int32_t)int_of);
    SET(timeout_ms, (int32_t)int_of);
    SET(delay_level, (int32_t)int_of);
    SET(delay_ms, int_of);
    SET(deliver_ms, int_of);
    if (json_object_get(spec, "select"))
        rj_outgoing_set_selector(message, select_queue, (char *)&driver + int_of(spec, "select"));
    return message;
}

static void on_sent(void *context, rj_status status, const rj_receipt *receipt, const rj_error *err)
{
    json_t *spec = context, *event = outcome(status, receipt, err);
    json_object_set_new(event, "body", json_string(text_of(spec, "body")));
    if (driver.gated)
        sem_wait(&driver.gate);
    if (json_object_get(spec, "then")) {
        rj_outgoing *next = build(json_object_get(spec, "then"));
        rj_error why;
        rj_status sent = rj_producer_send(driver.producer, next, &why);
        json_object_set_new(event, "then", outcome(sent, rj_outgoing_receipt(next), &why));
        json_object_set_new(event, "flush",
                            json_integer(rj_producer_flush(driver.producer, -1, NULL)));
        rj_outgoing_free(next);
    }
    json_decref(spec);
    add_event("sent", event);
}

static json_t *send_one(const char *mode, const json_t *spec)
{
    rj_outgoing *message = build(spec);
    rj_error err;
    rj_status status;
    if (strcmp(mode, "async") == 0) {
        json_t *copy = json_deep_copy(spec);
        status = rj_producer_send_async(driver.producer, message, on_sent, copy, &err);
        if (status != RJ_OK)
            json_decref(copy);
    } else if (strcmp(mode, "oneway") == 0) {
        status = rj_producer_send_oneway(driver.producer, message, &err);
    } else if (strcmp(mode, "half") == 0) {
        status = rj_producer_begin_transaction(driver.producer, message, &err);
    } else {
        status = rj_producer_send(driver.producer, message, &err);
    }
    json_t *result = outcome(status, rj_outgoing_receipt(message), &err);
    rj_outgoing_free(driver.half);
    driver.half = message;
    return result;
}

static json_t *send_all(const char *mode, const json_t *specs)
{
    json_t *results = json_array();
    size_t count = json_array_size(specs);
    if (strcmp(mode, "batch") != 0) {
        for (size_t i = 0; i < count; i++)
            json_array_append_new(results, send_one(mode, json_array_get(specs, i)));
        return results;
    }
    rj_outgoing **messages = calloc(count + 1, sizeof(rj_outgoing *));
    for (size_t i = 0; i < count; i++)
        messages[i] = build(json_array_get(specs, i));
    rj_error err;
    rj_status status = rj_producer_send_batch(driver.producer, messages, count, &err);
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(results, outcome(status, rj_outgoing_receipt(messages[i]), &err));
        rj_outgoing_free(messages[i]);
    }
    free(messages);
    return results;
}

static void count_sent(void *context, rj_status status, const rj_receipt *receipt,
                       const rj_error *err)
{
    (void)context;
    if (status == RJ_OK)
        driver.stored++;
    else
        add_event("failed", outcome(status, receipt, err));
}

/* Sends numbers without a pause: half of the threads wait for each, and half queue them. */
static void *load(void *waits)
{
    rj_outgoing *message;
    RJ_ASSERT(rj_outgoing_new(&message, NULL) == RJ_OK);
    while (driver.loading) {
        char body[RJ_INT_TEXT_MAX];
        size_t size = (size_t)(rj_put_int(body, driver.attempted++) - body);
        rj_outgoing_begin(message, driver.load_topic, body, size);
        rj_error err;
        rj_status status =
            waits ? rj_producer_send(driver.producer, message, &err)
                  : rj_producer_send_async(driver.producer, message, count_sent, NULL, &err);
        if (waits || status != RJ_OK)
            count_sent(NULL, status, NULL, &err);
    }
    rj_outgoing_free(message);
    return NULL;
}

static void set_load(const char *topic)
{
    bool was_loading = atomic_exchange(&driver.loading, false);
    for (int i = 0; was_loading && i < LOAD_THREADS; i++)
        pthread_join(driver.loaders[i], NULL);
    free(driver.load_topic);
    driver.load_topic = topic ? strdup(topic) : NULL;
    driver.loading = topic != NULL;
    for (int i = 0; topic && i < LOAD_THREADS; i++)
        RJ_ASSERT(pthread_create(&driver.loaders[i], NULL, load, i % 2 ? &driver : NULL) == 0);
}

/* Any request whose reply holds records, decoded as a consumer's are. */
static json_t *fetch(const json_t *order)
{
    struct rj_request request = {.code = (int)int_of(order, "code"),
                                 .address = text_of(order, "address"),
                                 .timeout_ms = 60000};
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(order, "fields"), key, value)
        rj_request_add_str(&request, rj_str_of(key), rj_str_of(json_string_value(value)));
    rj_client *client = driver.producer->client;
    struct rj_command *reply;
    struct rj_received_list list = {0};
    rj_error err;
    rj_status status = rj_client_call(client, &request, &reply, &err);
    if (status == RJ_OK && reply->head.code != RJ_REPLY_PULL_NOT_FOUND)
        status = rj_reply_status(reply, request.address, &err);
    if (status == RJ_OK)
        status = rj_received_decode(reply->body, "fetched",
                                    (size_t)client->conf->expanded_max_bytes, &list, &err);
    free(reply);
    json_t *result = outcome(status, NULL, &err), *messages = json_array();
    for (size_t i = 0; i < list.count; i++)
        json_array_append_new(messages, describe(&list.items[i]));
    json_object_set_new(result, "messages", messages);
    json_object_set_new(result, "cut_short", json_boolean(list.cut_short));
    rj_received_list_release(&list);
    return result;
}

/* Those of the connection and the producer, which the table begins with. */
static json_t *list_options(void)
{
#define ONE(...) 1,
    static const char ours[] = {RJ_CONNECTION_OPTIONS(ONE) RJ_PRODUCER_OPTIONS(ONE)};
    json_t *rows = json_array();
    for (size_t i = 0; i < sizeof ours; i++) {
        const struct rj_option *row = &rj_client_options.rows[i];
        json_array_append_new(rows, json_pack("[sss]", row->key, row->default_value, row->help));
    }
    return rows;
}

static json_t *serve(const json_t *order)
{
    const char *op = text_of(order, "op");
    rj_error err;
    rj_status status = RJ_OK;
    if (strcmp(op, "send") == 0)
        return send_all(text_of(order, "mode"), json_object_get(order, "messages"));
    if (strcmp(op, "fetch") == 0)
        return fetch(order);
    if (strcmp(op, "options") == 0)
        return list_options();
    if (strcmp(op, "events") == 0)
        return take_events();
    if (strcmp(op, "counts") == 0)
        return json_pack("{sI sI}", "attempted", driver.attempted, "stored", driver.stored);
    if (strcmp(op, "flush") == 0) {
        status = rj_producer_flush(driver.producer, (int32_t)int_of(order, "timeout_ms"), &err);
    } else if (strcmp(op, "connect") == 0) {
        status = rj_producer_connect(driver.producer, text_of(order, "topic"), &err);
    } else if (strcmp(op, "end") == 0) {
        status = rj_producer_end_transaction(driver.producer, driver.half,
                                             (rj_transaction_state)int_of(order, "state"), &err);
    } else if (strcmp(op, "verdict") == 0) {
        driver.verdict = (int)int_of(order, "state");
    } else if (strcmp(op, "gate") == 0) {
        driver.gated = json_is_true(json_object_get(order, "closed"));
        if (!driver.gated)
            sem_post(&driver.gate);
    } else {
        RJ_ASSERT(strcmp(op, "load") == 0);
        set_load(text_of(order, "topic"));
    }
    return outcome(status, NULL, &err);
}

static void answer(json_t *reply)
{
    RJ_ASSERT(json_dumpf(reply, stdout, JSON_COMPACT) == 0);
    putchar('\n');
    fflush(stdout);
    json_decref(reply);
}

static rj_status open_producer(char **settings, rj_error *err)
{
    rj_client_conf *conf;
    RJ_TRY(rj_client_conf_new(&conf, err));
    rj_client_conf_set_log(conf, log_line, NULL);
    rj_status status = RJ_OK;
    for (; *settings && status == RJ_OK; settings++) {
        char *value = *settings, *key = strsep(&value, "=");
        if (strcmp(key, "answersChecks") == 0)
            rj_client_conf_set_transaction_check(conf, check_transaction, NULL);
        else
            status = rj_client_conf_set(conf, key, value, err);
    }
    if (status == RJ_OK)
        status = rj_producer_new(conf, &driver.producer, err);
    rj_client_conf_free(conf);
    return status;
}

int main(int argc, char **argv)
{
    (void)argc;
    driver.events = json_array();
    json_decref(json_object()); /* Seeds Jansson's hash before there are threads. */
    sem_init(&driver.gate, 0, 0);
    rj_error err;
    answer(outcome(open_producer(argv + 1, &err), NULL, &err));
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        json_t *order = json_loads(line, 0, NULL);
        RJ_ASSERT(order);
        answer(serve(order));
        json_decref(order);
    }
    free(line);
    set_load(NULL);
    rj_producer_close(driver.producer);
    rj_outgoing_free(driver.half);
    answer(driver.events);
    return 0;
}
