#include "common/revival.h"

static bool is_spent(rj_str name, bool to_original_topic)
{
    static const char *const prefixes[] = {"TIMER_", "REAL_", "TRAN_", "TRANSACTION_CHECK_"};
    static const char *const names[] = {"DELAY",  "RECONSUME_TIME", "MAX_RECONSUME_TIMES", "WAIT",
                                        "PGROUP", "__CRC32#",       "CONSUME_START_TIME"};
    bool spent = to_original_topic && rj_str_equal(name, RJ_STR("RETRY_TOPIC"));
    for (size_t i = 0; i < RJ_COUNT(prefixes); i++)
        spent |= rj_str_starts_with(name, rj_str_of(prefixes[i]));
    for (size_t i = 0; i < RJ_COUNT(names); i++)
        spent |= rj_str_equal(name, rj_str_of(names[i]));
    return spent;
}

void rj_properties_revive(rj_str properties, bool to_original_topic, rj_buf *out)
{
    for (rj_str name, value; rj_properties_next(&properties, &name, &value);) {
        if (!is_spent(name, to_original_topic))
            rj_properties_add(out, name, value);
    }
}
