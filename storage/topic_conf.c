#include "storage/topic_conf.h"

#include "common/json.h"

void rj_topic_conf_put_members(rj_buf *out, const struct rj_topic_conf *topic)
{
    rj_json_put_raw(out, "attributes", topic->attributes.size ? topic->attributes : RJ_STR("{}"));
    rj_json_put_bool(out, "order", topic->ordered);
    rj_json_put_int(out, "perm", topic->permission);
    rj_json_put_int(out, "readQueueNums", topic->read_queue_count);
    rj_json_put_str(out, "topicFilterType",
                    topic->multi_tag ? RJ_STR("MULTI_TAG") : RJ_STR("SINGLE_TAG"));
    rj_json_put_str(out, "topicName", topic->name);
    rj_json_put_int(out, "topicSysFlag", topic->sys_flag);
    rj_json_put_int(out, "writeQueueNums", topic->write_queue_count);
}

void rj_topic_conf_put_entry(void *out, const struct rj_topic_conf *topic)
{
    rj_json_key(out, topic->name);
    rj_json_open_object(out, NULL);
    rj_topic_conf_put_members(out, topic);
    rj_json_close_object(out);
}
