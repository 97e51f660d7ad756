#include "frontends/core/properties.h"

enum meaning { PLAIN, OURS, UNIQUE_KEY, WAIT, DELAY, TIMER, TRANSACTION, LIGHT_QUEUE };

static enum meaning meaning_of(rj_str name)
{
#define IS(text) rj_str_equal(name, RJ_STR(text))
    switch (name.data[0]) {
    case 'C':
        return IS("CLUSTER") ? OURS : PLAIN;
    case 'D':
        return IS("DELAY") ? DELAY : PLAIN;
    case 'I':
        return IS("INNER_MULTI_DISPATCH")       ? LIGHT_QUEUE
               : IS("INNER_MULTI_QUEUE_OFFSET") ? OURS
                                                : PLAIN;
    case 'M':
        return IS("MSG_REGION") ? OURS : PLAIN;
    case 'P':
        return IS("POP_CK") ? OURS : PLAIN;
    case 'T':
        if (IS("TIMER_DELAY_SEC") || IS("TIMER_DELAY_MS") || IS("TIMER_DELIVER_MS"))
            return TIMER;
        return IS("TRAN_MSG") ? TRANSACTION : IS("TRACE_ON") ? OURS : PLAIN;
    case 'U':
        return IS("UNIQ_KEY") ? UNIQUE_KEY : PLAIN;
    case 'W':
        return IS("WAIT") ? WAIT : PLAIN;
    case '_':
        return rj_str_equal(name, RJ_PROPERTY_STAMP) ? OURS : PLAIN;
    default:
        return PLAIN;
    }
#undef IS
}

/* The kind of message that a property asks for and we lack, or NULL. */
static const char *lacking(enum meaning meaning, rj_str value)
{
    int64_t level;
    switch (meaning) {
    case DELAY:
        return rj_str_to_int(value, &level) && level <= 0 ? NULL : "delayed messages";
    case TIMER:
        return "timed messages";
    case TRANSACTION:
        return rj_str_is_true(value) ? "transactional messages" : NULL;
    case LIGHT_QUEUE:
        return "light message queues";
    default:
        return NULL;
    }
}

rj_refusal rj_properties_admit(rj_str sent, rj_buf *out, struct rj_property_facts *facts,
                               rj_error *err)
{
    for (rj_str name, value; rj_properties_next(&sent, &name, &value);) {
        enum meaning meaning = meaning_of(name);
        const char *kind = lacking(meaning, value);
        if (kind)
            return rj_refuse(err, RJ_REFUSED_MESSAGE,
                             "this broker does not support %s (property %.*s)", kind,
                             RJ_SHOW(name));
        if (meaning == UNIQUE_KEY)
            facts->unique_key = value;
        if (meaning == WAIT)
            facts->waits = rj_str_is_true(value);
        else if (meaning != OURS)
            rj_properties_add(out, name, value);
    }
    return RJ_ACCEPTED;
}

void rj_properties_of_broker(const struct rj_core_conf *conf, rj_buf *out)
{
    rj_properties_add(out, RJ_STR("CLUSTER"), rj_str_of(conf->cluster_name));
    rj_properties_add(out, RJ_STR("MSG_REGION"), RJ_STR(RJ_REGION));
    rj_properties_add(out, RJ_STR("TRACE_ON"), RJ_STR("true"));
}
