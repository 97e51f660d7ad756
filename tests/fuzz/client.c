/* All that the client reads from a server's frames. The first byte of the input says what the rest
 * is: a route, the clusters, records, a compressed body, the header of the reply to a send, or a
 * table of offsets. */
#include <stdlib.h>

#include "client/avoidance.h"
#include "client/consumer/queue_json.h"
#include "client/received.h"
#include "client/send.h"
#include "common/bytes.h"
#include "common/codec.h"
#include "tests/fuzz/fuzz.h"

enum { EXPANDED_MAX_BYTES = 20000, QUEUES_MAX = 300 };

static void check_error(rj_status status, const rj_error *err)
{
    RJ_ASSERT(status != RJ_OK && err->text[0] && !strchr(err->text, '\n'));
}

static void check_route(const struct rj_route *route)
{
    RJ_ASSERT(rj_route_equal(route, route));
    for (size_t i = 0; i < route->broker_count; i++) {
        const struct rj_route_broker *broker = &route->brokers[i];
        RJ_ASSERT(rj_route_broker(route, broker->name) == broker);
        RJ_ASSERT(strlen(rj_route_node(broker, 0)->address) <= RJ_BROKER_TEXT_MAX_BYTES);
    }
    for (size_t i = 0; i < route->read_queue_count; i++)
        RJ_ASSERT(rj_route_broker(route, route->read_queues[i].broker_name));
    if (route->write_queue_count == 0)
        return;
    struct rj_avoidance avoidance = {0};
    const char *first = route->write_queues[0].broker_name;
    size_t turn = SIZE_MAX / 2;
    rj_avoid(&avoidance, first, 2);
    const rj_message_queue *queue = rj_next_queue(&avoidance, route, &turn, first, 1);
    RJ_ASSERT((size_t)(queue - route->write_queues) < route->write_queue_count);
    rj_avoidance_free(&avoidance);
}

static void read_route(rj_str input, bool clusters)
{
    struct rj_route *route;
    rj_error err = {""};
    rj_status rc = clusters ? rj_route_parse_clusters(input, &route, &err)
                            : rj_route_parse("t", input, QUEUES_MAX, &route, &err);
    if (rc == RJ_OK)
        check_route(route);
    else
        check_error(rc, &err);
    rj_route_release(route);
}

static void check_message(const rj_received *message)
{
    size_t size, cursor = 0;
    const char *body = rj_received_body(message, &size), *name, *value;
    RJ_ASSERT(!body == !!rj_received_fault(message));
    RJ_ASSERT(!body || (body[size] == '\0' && size <= EXPANDED_MAX_BYTES));
    while (rj_received_next_property(message, &cursor, &name, &value))
        RJ_ASSERT(*name && rj_received_property(message, name));
    RJ_ASSERT(cursor == message->texts.size);
    RJ_ASSERT(strlen(rj_received_topic(message)) <= message->record.topic.size);
    RJ_ASSERT(rj_received_id(message) && strlen(rj_received_offset_id(message)) >= 32);
    char host[RJ_HOST_TEXT_BYTES];
    RJ_ASSERT(strchr(rj_received_born_host(message, host), ':'));
    RJ_ASSERT(strchr(rj_received_store_host(message, host), ':'));
}

/* Gives the size of the first body, or -1. */
static int64_t read_records(rj_str input)
{
    struct rj_received_list list;
    rj_error err = {""};
    rj_status rc = rj_received_decode(input, "broker", EXPANDED_MAX_BYTES, &list, &err);
    if (rc != RJ_OK)
        check_error(rc, &err);
    int64_t size = list.count > 0 && list.items->body.data ? (int64_t)list.items->body.size : -1;
    for (size_t i = 0; i < list.count; i++) {
        check_message(&list.items[i]);
        rj_received_release(&list.items[i]);
    }
    return size;
}

/* A record is made round the body, as no fuzzer would find its checksum. */
static int64_t read_body(enum rj_codec codec, rj_str body)
{
    struct rj_record record = {.sys_flag = RJ_SYS_COMPRESSED | (int32_t)codec << RJ_SYS_CODEC_SHIFT,
                               .born_host = RJ_STR("\0\0\0\0\0\0\0\0"),
                               .store_host = RJ_STR("\0\0\0\0\0\0\0\0"),
                               .body = body};
    size_t size = rj_record_encoded_size(&record);
    char *bytes = calloc(1, size);
    rj_record_encode(bytes, &record);
    int64_t expanded = read_records((rj_str){bytes, size});
    free(bytes);
    return expanded;
}

/* As it is; compressed; and compressed and then damaged. */
static void read_compressed(enum rj_codec codec, rj_str input)
{
    read_body(codec, input);
    rj_buf packed = {0};
    if (rj_compress(codec, 1, input, &packed)) {
        RJ_ASSERT(read_body(codec, rj_buf_str(&packed)) == (int64_t)input.size);
        RJ_ASSERT(read_body(codec, (rj_str){packed.data, packed.size - 1}) == -1);
        uint32_t chance = rj_crc31(input.data, input.size);
        packed.data[chance % packed.size] = (char)(chance >> 16);
        read_body(codec, rj_buf_str(&packed));
    }
    rj_buf_free(&packed);
}

static void read_send_reply(enum rj_header_form form, rj_str header)
{
    size_t size = RJ_FRAME_PREFIX_BYTES + header.size;
    char *frame = malloc(size);
    rj_put_str(rj_put_32(rj_put_32(frame, size - 4), (uint32_t)form << 24 | header.size), header);
    struct rj_route route = {.references = 1};
    rj_message_queue queue = {"t", "broker", 0};
    struct rj_send first = {.topic = "t"}, second = first, *batch = rj_send_new_batch(&first);
    rj_send_join(batch, &first);
    rj_send_join(batch, &second);
    rj_send_set_queue(batch, &route, &queue);
    batch->request.address = "address";
    struct rj_command reply;
    if (rj_command_decode(frame, size, &reply, NULL) == RJ_OK) {
        rj_status rc = rj_send_read_reply(batch, &reply);
        RJ_ASSERT((rc == RJ_OK) == (second.receipt.route != NULL));
        if (rc == RJ_OK)
            RJ_ASSERT(strspn(second.receipt.offset_id, "0123456789ABCDEF") >= 32);
        else
            check_error(rc, &batch->why);
    }
    rj_send_free(batch);
    free(frame);
}

static rj_status check_offset_entry(void *context, const rj_message_queue *queue, int64_t offset,
                                    rj_error *err)
{
    (void)context, (void)offset, (void)err;
    RJ_ASSERT(strlen(queue->topic) + strlen(queue->broker_name) < RJ_FRAME_MAX_BYTES);
    return RJ_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    rj_str input = {(const char *)data + 1, size - 1};
    int kind = data[0] % 9;
    if (kind >= RJ_CODEC_LZ4 && kind <= RJ_CODEC_ZLIB)
        read_compressed((enum rj_codec)kind, input);
    else if (kind == 0)
        read_records(input);
    else if (kind <= 5)
        read_route(input, kind == 5);
    else if (kind == 8)
        (void)rj_offset_table_read(input, check_offset_entry, NULL, NULL);
    else
        read_send_reply(kind == 6 ? RJ_FORM_JSON : RJ_FORM_BINARY, input);
    return 0;
}
