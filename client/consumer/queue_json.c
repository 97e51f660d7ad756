#include "client/consumer/queue_json.h"

void rj_json_put_queue(rj_buf *json, rj_message_queue queue)
{
    rj_json_open_object(json, NULL);
    rj_json_put_str(json, "brokerName", rj_str_of(queue.broker_name));
    rj_json_put_int(json, "queueId", queue.queue_id);
    rj_json_put_str(json, "topic", rj_str_of(queue.topic));
    rj_json_close_object(json);
}

static rj_status read_entry(const char *key, int64_t offset, rj_offset_entry_fn *visit,
                            void *context, rj_error *err)
{
    json_t *object;
    RJ_TRY(rj_json_parse(rj_str_of(key), &object, err));
    int64_t queue_id = rj_json_int(object, "queueId", -1);
    rj_message_queue queue = {rj_json_str(object, "topic").data,
                              rj_json_str(object, "brokerName").data, (int32_t)queue_id};
    bool is_whole = queue.topic && queue.broker_name && queue_id >= 0 && queue_id <= INT32_MAX;
    rj_status rc = is_whole && offset >= 0
                       ? visit(context, &queue, offset, err)
                       : rj_error_set(err, RJ_EINVAL, "%.*s is not a queue with an offset",
                                      RJ_SHOW(rj_str_of(key)));
    json_decref(object);
    return rc;
}

rj_status rj_offset_table_read(rj_str text, rj_offset_entry_fn *visit, void *context, rj_error *err)
{
    json_t *body;
    RJ_TRY(rj_json_parse(text, &body, err));
    json_t *table = json_object_get(body, "offsetTable");
    rj_status rc =
        json_is_object(table) ? RJ_OK : rj_error_set(err, RJ_EINVAL, "there is no offsetTable");
    for (void *at = json_object_iter(table); at && rc == RJ_OK;
         at = json_object_iter_next(table, at)) {
        const char *key = json_object_iter_key(at);
        rc = read_entry(key, rj_json_int(table, key, -1), visit, context, err);
    }
    json_decref(body);
    return rc;
}
