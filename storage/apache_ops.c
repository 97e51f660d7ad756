#include "storage/apache_ops.h"

#include "storage/append.h"

enum { OPS_PER_BATCH = 4096 };

/* One to a record, since 4.9 ignores a list. */
static rj_status add_op(rj_batch *batch, int64_t place, rj_error *err)
{
    char body[RJ_INT_TEXT_MAX];
    struct rj_record op = {.born_ms = rj_store_now_ms(batch->store),
                           .born_host = RJ_NO_HOST,
                           .store_host = RJ_NO_HOST,
                           .body = {body, (size_t)(rj_put_int(body, place) - body)},
                           .topic = RJ_STR(RJ_TOPIC_OPS)};
    rj_buf_clear(&batch->properties);
    rj_properties_add(&batch->properties, RJ_PROPERTY_TAGS, RJ_OP_TAG);
    rj_properties_add_int(&batch->properties, RJ_PROPERTY_OWN_OP, 1);
    return rj_batch_add_addressed(batch, op, &batch->properties, err);
}

static rj_status write_in_batches(rj_batch *batch, const rj_buf *places, rj_error *err)
{
    size_t count = RJ_BUF_COUNT(places, int64_t);
    for (size_t i = 0; i < count; i++) {
        RJ_TRY(add_op(batch, RJ_BUF_ITEMS(places, int64_t)[i], err));
        if (rj_batch_count(batch) == OPS_PER_BATCH || i + 1 == count) {
            RJ_TRY(rj_store_write(batch->store, batch, err));
            rj_batch_clear(batch);
        }
    }
    return RJ_OK;
}

static rj_status need_topic(rj_store *store, rj_error *err)
{
    const struct rj_topic_conf conf = {.name = RJ_STR(RJ_TOPIC_OPS),
                                       .read_queue_count = 1,
                                       .write_queue_count = 1,
                                       .permission = RJ_PERM_READ | RJ_PERM_WRITE};
    struct rj_topic *topic = rj_store_topic(store, conf.name);
    rj_status rc = topic ? RJ_OK : rj_store_put_topics(store, &conf, 1, err);
    rj_topic_release(topic);
    return rc;
}

rj_status rj_apache_write_ops(rj_store *store, const rj_buf *places, rj_error *err)
{
    if (places->failed)
        return rj_error_nomem(err);
    if (places->size == 0)
        return RJ_OK;
    RJ_TRY(need_topic(store, err));
    rj_batch *batch;
    RJ_TRY(rj_batch_new(store, &batch, err));
    batch->ignores_watermarks = true;
    rj_status rc = write_in_batches(batch, places, err);
    rj_batch_free(batch);
    return rc;
}
