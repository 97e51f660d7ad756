#include "frontends/core/properties.h"

#include "storage/pending.h"

enum meaning {
    PLAIN,
    OURS,
    UNSUPPORTED,
    UNIQUE_KEY,
    WAIT,
    DELAY,
    TIMER,
    TIMER_SLOT,
    TRANSACTION,
    SHARDING_KEY,
    RETRY,
};

static enum meaning meaning_of(rj_str name)
{
#define IS(text) rj_str_equal(name, RJ_STR(text))
    switch (name.data[0]) {
    case 'C':
        return IS("CLUSTER") ? OURS : PLAIN;
    case 'D':
        return IS("DELAY") ? DELAY : PLAIN;
    case 'I':
        return IS("INNER_MULTI_DISPATCH")       ? UNSUPPORTED
               : IS("INNER_MULTI_QUEUE_OFFSET") ? OURS
                                                : PLAIN;
    case 'M':
        return IS("MSG_REGION") ? OURS : PLAIN;
    case 'P':
        return IS("POP_CK") ? OURS : PLAIN;
    case 'R':
        return IS("RETRY_TOPIC") ? RETRY : IS("REAL_TOPIC") || IS("REAL_QID") ? OURS : PLAIN;
    case 'T':
        if (IS("TIMER_DELAY_SEC") || IS("TIMER_DELAY_MS") || IS("TIMER_DELIVER_MS"))
            return TIMER;
        if (IS("TRACE_ON") || IS("TRANSACTION_CHECK_TIMES") || IS("TRAN_PREPARED_QUEUE_OFFSET"))
            return OURS;
        return IS("TRAN_MSG")            ? TRANSACTION
               : IS("TIMER_OUT_MS")      ? TIMER_SLOT
               : IS("TIMER_DEL_UNIQKEY") ? UNSUPPORTED
                                         : PLAIN;
    case 'U':
        return IS("UNIQ_KEY") ? UNIQUE_KEY : PLAIN;
    case 'W':
        return IS("WAIT") ? WAIT : PLAIN;
    case '_':
        if (rj_property_is_the_engines(name))
            return OURS;
        return IS("__SHARDINGKEY") ? SHARDING_KEY : PLAIN;
    default:
        return PLAIN;
    }
#undef IS
}

/* False if the value makes no sense. */
static bool learn(enum meaning meaning, rj_str value, struct rj_property_facts *facts)
{
    switch (meaning) {
    case UNIQUE_KEY:
        facts->unique_key = value;
        break;
    case WAIT:
        facts->waits = rj_str_is_true(value);
        break;
    case DELAY:
        return rj_str_to_int(value, &facts->delay_level);
    case TIMER:
        facts->is_timed = true;
        break;
    case TIMER_SLOT:
        facts->was_timed = true;
        break;
    case TRANSACTION:
        facts->is_half = rj_str_is_true(value);
        break;
    case SHARDING_KEY:
        facts->is_sharded = true;
        break;
    case RETRY:
        facts->is_retry = true;
        break;
    default:
        break;
    }
    return true;
}

rj_refusal rj_properties_admit(rj_str sent, rj_buf *out, struct rj_property_facts *facts,
                               rj_error *err)
{
    for (rj_str name, value; rj_properties_next(&sent, &name, &value);) {
        enum meaning meaning = meaning_of(name);
        if (meaning == UNSUPPORTED)
            return rj_refuse(err, RJ_REFUSED_MESSAGE,
                             "this broker does not support the property %.*s", RJ_SHOW(name));
        if (!learn(meaning, value, facts))
            return rj_refuse(err, RJ_REFUSED_MESSAGE, "%.*s is not a whole number: \"%.*s\"",
                             RJ_SHOW(name), RJ_SHOW(value));
        if (meaning != OURS && meaning != WAIT)
            rj_properties_add(out, name, value);
    }
    return RJ_ACCEPTED;
}

struct rj_property_facts rj_properties_facts(rj_str stored)
{
    struct rj_property_facts facts = {.waits = true};
    for (rj_str name, value; rj_properties_next(&stored, &name, &value);)
        learn(meaning_of(name), value, &facts);
    return facts;
}

void rj_properties_of_broker(const struct rj_core_conf *conf, rj_buf *out)
{
    rj_properties_add(out, RJ_STR("CLUSTER"), rj_str_of(conf->cluster_name));
    rj_properties_add(out, RJ_STR("MSG_REGION"), RJ_STR(RJ_REGION));
    rj_properties_add(out, RJ_STR("TRACE_ON"), RJ_STR("true"));
}
