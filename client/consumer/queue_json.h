/* Java's MessageQueue in JSON, and the tables of offsets that have it for a key. */
#ifndef RJ_CONSUMER_QUEUE_JSON_H
#define RJ_CONSUMER_QUEUE_JSON_H

#include <ramjet/client.h>

#include "common/json.h"

/* As an element of an array, or before rj_json_object_is_key. */
void rj_json_put_queue(rj_buf *json, rj_message_queue queue);

typedef rj_status rj_offset_entry_fn(void *context, const rj_message_queue *queue, int64_t offset,
                                     rj_error *err);

/* Visits the entries of {"offsetTable":{QUEUE:OFFSET,...}}, up to the first error. */
rj_status rj_offset_table_read(rj_str text, rj_offset_entry_fn *visit, void *context,
                               rj_error *err);

#endif
