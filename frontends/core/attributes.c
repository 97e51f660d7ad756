#include "frontends/core/attributes.h"

#include "common/json.h"
#include "frontends/core/topics.h"

#define IDEMPOTENCE "idempotence.seconds"
enum { IDEMPOTENCE_MAX_SECONDS = 86400 };

static const struct attribute {
    const char *key;
    const char *choices; /* Joined by '|'; NULL for a whole number. */
    int32_t min, max;
} attributes[] = {
    {"cleanup.policy", .choices = "DELETE"},
    {IDEMPOTENCE, .min = 0, .max = IDEMPOTENCE_MAX_SECONDS},
    {"message.type", .choices = "UNSPECIFIED|NORMAL|FIFO|DELAY|TRANSACTION"},
    {"queue.type", .choices = "SimpleCQ"},
    {"reserve.time", .min = -1, .max = INT32_MAX},
};

static rj_refusal check_value(const struct attribute *attribute, rj_str value, rj_error *err)
{
    int64_t number;
    if (!attribute->choices) {
        if (rj_str_to_int(value, &number) && number >= attribute->min && number <= attribute->max)
            return RJ_ACCEPTED;
        return rj_refuse(
            err, RJ_REFUSED_INVALID,
            "the attribute %s cannot be \"%.*s\"; it takes a whole number from %d to %d",
            attribute->key, RJ_SHOW(value), attribute->min, attribute->max);
    }
    for (rj_str rest = rj_str_of(attribute->choices), choice;
         rj_str_split(&rest, RJ_STR("|"), &choice);) {
        if (rj_str_equal(choice, value))
            return RJ_ACCEPTED;
    }
    return rj_refuse(err, RJ_REFUSED_INVALID, "the attribute %s cannot be \"%.*s\"; it takes %s",
                     attribute->key, RJ_SHOW(value), attribute->choices);
}

static rj_refusal apply_change(json_t *object, rj_str change, rj_error *err)
{
    rj_str value = {change.data + 1, change.size - 1}, key;
    rj_str_split(&value, RJ_STR("="), &key);
    if (change.data[0] == '-' && !value.data) {
        json_object_deln(object, key.data, key.size);
        return RJ_ACCEPTED;
    }
    if (change.data[0] != '+' || !value.data)
        return rj_refuse(err, RJ_REFUSED_INVALID, "\"%.*s\" is neither +key=value nor -key",
                         RJ_SHOW(change));
    for (size_t i = 0; i < RJ_COUNT(attributes); i++) {
        if (!rj_str_equal(key, rj_str_of(attributes[i].key)))
            continue;
        RJ_REQUIRE(check_value(&attributes[i], value, err));
        if (json_object_set_new(object, attributes[i].key, json_stringn(value.data, value.size)) !=
            0)
            return rj_refuse_nomem(err);
        return RJ_ACCEPTED;
    }
    return rj_refuse(err, RJ_REFUSED_INVALID, "a topic has no attribute \"%.*s\"", RJ_SHOW(key));
}

rj_refusal rj_attributes_change(rj_str current, rj_str changes, rj_buf *out, rj_error *err)
{
    json_t *object;
    if (rj_json_parse(current.size > 0 ? current : RJ_STR("{}"), &object, err) != RJ_OK)
        return RJ_REFUSED_FAULT;
    rj_refusal refusal = RJ_ACCEPTED;
    for (rj_str change; !refusal && rj_str_split(&changes, RJ_STR(","), &change);) {
        change = rj_str_trim(change);
        if (change.size > 0)
            refusal = apply_change(object, change, err);
    }
    if (json_object_size(object) > 0) {
        const char *key;
        json_t *value;
        rj_json_begin(out);
        json_object_foreach (object, key, value) {
            rj_json_key(out, rj_str_of(key));
            rj_json_put_str(out, NULL, rj_json_str(object, key));
        }
        rj_json_close_object(out);
    }
    json_decref(object);
    return refusal || !out->failed ? refusal : rj_refuse_nomem(err);
}

const char *rj_message_type_name(enum rj_message_type type)
{
    static const char *const names[] = {"UNSPECIFIED", "NORMAL", "FIFO", "DELAY", "TRANSACTION"};
    return names[type];
}

/* How the rules are packed into a topic. */
enum { RULES_KNOWN = 1, TYPE_SHIFT = 1, TYPE_MASK = 7, SECONDS_SHIFT = 4 };

static uint32_t idempotence_seconds_of(const struct rj_topic *topic, const json_t *object)
{
    int64_t seconds;
    /* Each retry of a message has its key and its body, and must be stored all the same. */
    if (rj_str_starts_with(topic->name, RJ_RETRY_PREFIX) ||
        !rj_str_to_int(rj_json_str(object, IDEMPOTENCE), &seconds))
        return 0;
    return (uint32_t)RJ_MIN(RJ_MAX(seconds, 0), IDEMPOTENCE_MAX_SECONDS);
}

/* Under the store's lock, so that no change comes between reading and caching. */
static void cache_rules(void *context, const struct rj_topic_conf *conf)
{
    struct rj_topic *topic = context;
    json_t *object = NULL;
    if (conf->attributes.size > 0 && rj_json_parse(conf->attributes, &object, NULL) == RJ_ENOMEM)
        return;
    uint32_t type = RJ_TYPE_TRANSACTION;
    while (type != RJ_TYPE_ANY && !rj_str_equal(rj_json_str(object, "message.type"),
                                                rj_str_of(rj_message_type_name(type))))
        type--;
    topic->rules =
        RULES_KNOWN | type << TYPE_SHIFT | idempotence_seconds_of(topic, object) << SECONDS_SHIFT;
    json_decref(object);
}

struct rj_topic_rules rj_attributes_of(rj_store *store, struct rj_topic *topic)
{
    uint32_t rules = topic->rules;
    for (int tries = 0; rules == 0 && tries < 3; tries++, rules = topic->rules)
        rj_store_each_topic(store, topic->name, cache_rules, topic);
    return (struct rj_topic_rules){rules >> TYPE_SHIFT & TYPE_MASK,
                                   (int64_t)(rules >> SECONDS_SHIFT) * 1000};
}
