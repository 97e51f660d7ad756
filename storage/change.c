#include "storage/change.h"

#include "common/bytes.h"
#include "common/record.h"
#include "storage/offsets.h"

enum { HEAD_BYTES = 6, ORDERED = 1, MULTI_TAG = 2 };

/* Leaves room to count on from any offset. */
#define NUMBER_MAX (INT64_C(1) << 56)

static const struct {
    size_t number_count;
    bool is_named, names_queue;
} kinds[RJ_CHANGE_KINDS] = {
    [RJ_CHANGE_TOPIC] = {6, true, false},  [RJ_CHANGE_TOPIC_GONE] = {0, true, false},
    [RJ_CHANGE_GROUP] = {0, true, false},  [RJ_CHANGE_GROUP_GONE] = {1, true, false},
    [RJ_CHANGE_OFFSET] = {2, true, true},  [RJ_CHANGE_OFFSET_TAKEN] = {2, true, true},
    [RJ_CHANGE_LEASE] = {2, false, false}, [RJ_CHANGE_FLOOR] = {4, true, true},
    [RJ_CHANGE_LEVEL] = {2, false, false},
};

void rj_change_put(rj_buf *out, const struct rj_change *change)
{
    size_t count = kinds[change->kind].number_count;
    char *at = rj_buf_extend(out, HEAD_BYTES + change->name.size + change->text.size + 8 * count);
    if (!at)
        return;
    *at++ = (char)change->kind;
    *at++ = (char)change->name.size;
    at = rj_put_32(at, (uint32_t)change->text.size);
    at = rj_put_str(rj_put_str(at, change->name), change->text);
    for (size_t i = 0; i < count; i++) /* A client may commit any offset. */
        at = rj_put_64(at, RJ_MAX(0, RJ_MIN(change->numbers[i], NUMBER_MAX)));
}

size_t rj_change_size(const char *at)
{
    return HEAD_BYTES + (size_t)(uint8_t)at[1] + rj_get_u32(at + 2) +
           8 * kinds[(uint8_t)at[0]].number_count;
}

static bool is_possible(const struct rj_change *change)
{
    bool names_group = change->kind == RJ_CHANGE_OFFSET || change->kind == RJ_CHANGE_OFFSET_TAKEN;
    for (size_t i = 0; i < RJ_CHANGE_NUMBERS_MAX; i++) {
        if (change->numbers[i] < 0 || change->numbers[i] > NUMBER_MAX)
            return false;
    }
    return (!kinds[change->kind].is_named ||
            rj_name_check("", change->name, RJ_LONG_TOPIC_MAX_BYTES, NULL) == RJ_OK) &&
           (!kinds[change->kind].names_queue || change->numbers[0] < RJ_QUEUES_MAX) &&
           (!names_group || rj_name_check("", change->text, RJ_GROUP_MAX_BYTES, NULL) == RJ_OK);
}

rj_status rj_change_take(rj_str *rest, struct rj_change *change, rj_error *err)
{
    if (rest->size < HEAD_BYTES || (uint8_t)rest->data[0] >= RJ_CHANGE_KINDS)
        return rj_error_set(err, RJ_ECORRUPT, "a change is of no known kind");
    const char *at = rest->data;
    *change = (struct rj_change){.kind = (uint8_t)at[0]};
    size_t name_size = (uint8_t)at[1], text_size = rj_get_u32(at + 2);
    size_t count = kinds[change->kind].number_count;
    size_t size = rj_change_size(at);
    if (size > rest->size)
        return rj_error_set(err, RJ_ECORRUPT, "a change is cut short");
    change->name = (rj_str){at + HEAD_BYTES, name_size};
    change->text = (rj_str){at + HEAD_BYTES + name_size, text_size};
    for (size_t i = 0; i < count; i++)
        change->numbers[i] = rj_get_i64(at + size - 8 * (count - i));
    if (!is_possible(change))
        return rj_error_set(err, RJ_ECORRUPT, "a change to \"%.*s\" is impossible",
                            RJ_SHOW(change->name));
    *rest = (rj_str){at + size, rest->size - size};
    return RJ_OK;
}

struct rj_change rj_change_of_topic(const struct rj_topic_conf *topic)
{
    return (struct rj_change){
        RJ_CHANGE_TOPIC,
        topic->name,
        topic->attributes,
        {topic->created_log_offset, topic->read_queue_count, topic->write_queue_count,
         (uint32_t)topic->permission, (uint32_t)topic->sys_flag,
         (topic->ordered ? ORDERED : 0) | (topic->multi_tag ? MULTI_TAG : 0)}};
}

struct rj_topic_conf rj_change_topic(const struct rj_change *change)
{
    const int64_t *numbers = change->numbers;
    return (struct rj_topic_conf){.name = change->name,
                                  .read_queue_count = (int32_t)numbers[1],
                                  .write_queue_count = (int32_t)numbers[2],
                                  .permission = (int32_t)numbers[3],
                                  .sys_flag = (int32_t)numbers[4],
                                  .ordered = numbers[5] & ORDERED,
                                  .multi_tag = numbers[5] & MULTI_TAG,
                                  .attributes = change->text,
                                  .has_created = true,
                                  .created_log_offset = numbers[0]};
}
