"""What producers send is what the broker stores and what consumers get."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from compat.clients import Message, Queue, bodies, numbered
from compat.drivers import CLIENTS, JAVA, ClientError
from compat.scene import each_client, each_java_client
from support.codes import Response
from support.records import log_offset_of
from support.wire import send_request

each_mode = pytest.mark.parametrize("mode", ["sync", "async", "oneway", "batch"])
BODY_LIMIT = 4 << 20
COMPRESSED = 1


def refusal(producer, *arguments):
    with pytest.raises(ClientError) as raised:
        producer.send(*arguments)
    return raised.value.code


def check_round_trip(scene, client, mode, **options):
    topic = scene.topic()
    given = numbered(40)
    sent = scene.producer(client, **options).send(topic, given, mode)

    records = scene.stored(topic, len(given))
    assert [record.queue_offset for record in records] == list(range(len(given)))
    assert sorted(bodies(records)) == given
    assert {record.store_host for record in records} == {("127.0.0.1", scene.broker.port)}
    assert {record.born_host[0] for record in records} == {"127.0.0.1"}
    if mode == "batch":
        assert bodies(records) == given
        assert [result.offset for result in sent] == [0]
        offset_ids = sent[0].offset_id.split(",")
        assert list(map(log_offset_of, offset_ids)) == [record.log_offset for record in records]
    elif mode != "oneway":
        for body, result in zip(given, sent, strict=True):
            record = records[result.offset]
            assert record.body == body
            assert record.log_offset == log_offset_of(result.offset_id)
            assert record.properties["UNIQ_KEY"] == result.id

    assert bodies(scene.subscriber(client, topic, **options).wait_for(given)) == bodies(records)


@each_client
@each_mode
def test_round_trip(scene, client, mode):
    check_round_trip(scene, client, mode)


@each_java_client
@each_mode
def test_round_trip_with_binary_headers(scene, client, mode):
    check_round_trip(scene, client, mode, binary=True)


@each_java_client
def test_round_trip_over_the_vip_channel(scene, client):
    topic = scene.topic()
    given = numbered(5)
    scene.producer(client, vip=True).send(topic, given)
    assert bodies(scene.subscriber(client, topic, vip=True).wait_for(given)) == given


def test_header_type_of_the_response(scene):
    send = send_request(scene.topic(), b"body")
    assert not scene.connect().call(send).ok().binary
    assert scene.connect(binary=True).call(send).ok().binary == scene.expected.mirrors_header_type


@each_client
def test_sends_spread_over_the_queues(scene, client):
    topic = scene.topic(queues=4)
    given = numbered(40)
    sent = scene.producer(client).send(topic, given, "async")
    assert {result.queue for result in sent} == {Queue(topic, number) for number in range(4)}

    received = scene.subscriber(client, topic).wait_for(given)
    assert {each.body: (each.queue, each.offset, each.id, each.offset_id) for each in received} == {
        body: (each.queue, each.offset, each.id, each.offset_id)
        for body, each in zip(given, sent, strict=True)
    }


@each_client
@pytest.mark.parametrize("mode", ["sync", "batch"])
def test_every_client_reads_tags_keys_properties_and_flag(scene, client, mode):
    topic = scene.topic()
    awkward = {
        "plain": "value",
        "订单": "已支付 😀",
        "quoted": 'a "b" \\ c/d\te\nf',
        "long": "x" * 9000,
    }
    given = [
        Message(bytes(range(256)), "TagA", ["order-1", "客户-2"], awkward, flag=7),
        Message(b"\0", "标签", ["k"], {"other": "1"}, flag=-2),
    ]
    scene.producer(client).send(topic, given, mode)
    scene.stored(topic, len(given))

    for reader in CLIENTS:
        received = scene.puller(reader, topic).pull(Queue(topic), 0).messages
        for message, got in zip(given, received, strict=True):
            assert (got.body, got.flag) == (message.body, message.flag), reader
            assert got.properties["TAGS"] == message.tag, reader
            assert got.properties["KEYS"].split() == message.keys, reader
            assert message.properties.items() <= got.properties.items(), reader


@each_client
def test_the_broker_names_its_cluster_in_each_message(scene, client):
    topic = scene.topic()
    scene.producer(client).send(topic, [b"body"])
    assert scene.stored(topic, 1)[0].properties["CLUSTER"] == "DefaultCluster"


@pytest.mark.parametrize(
    ("client", "codec"),
    [("go", "ZLIB"), *((java, codec) for java in JAVA for codec in ("ZLIB", "LZ4", "ZSTD"))],
)
def test_compressed_bodies_are_stored_as_sent(scene, client, codec):
    topic = scene.topic()
    body = b"squeeze me " * 10_000
    scene.producer(client, codec=codec).send(topic, [body])

    (record,) = scene.stored(topic, 1)
    assert record.sys_flag & COMPRESSED
    assert len(record.body) < len(body) / 10
    for reader in CLIENTS if codec == "ZLIB" else JAVA:
        assert bodies(scene.puller(reader, topic).pull(Queue(topic), 0).messages) == [body], reader


@each_client
@each_mode
@pytest.mark.parametrize("wait", [True, False], ids=["wait", "nowait"])
def test_sync_flush(scene, client, mode, wait):
    scene.share("strict")
    topic = scene.topic()
    given = numbered(20)
    scene.producer(client).send(topic, [Message(body, wait=wait) for body in given], mode)
    assert sorted(bodies(scene.stored(topic, len(given)))) == given


@each_client
def test_a_body_at_the_limit_passes_and_one_byte_more_does_not(scene, client):
    topic = scene.topic()
    producer = scene.producer(client)
    body = random.Random(0).randbytes(BODY_LIMIT)

    assert refusal(producer, topic, [body + b"!"]) == Response.MESSAGE_ILLEGAL
    assert producer.send(topic, [body])[0].offset == 0
    (received,) = scene.subscriber(client, topic).wait_for([body])
    assert received.offset == 0


@each_client
def test_a_batch_counts_as_one_body(scene, client):
    topic = scene.topic()
    producer = scene.producer(client)
    third = bytes(BODY_LIMIT // 3 + 1)

    assert refusal(producer, topic, [third] * 3, "batch") == scene.expected.oversized_batch
    assert producer.send(topic, [third] * 2, "batch")[0].offset == 0
    assert [len(record.body) for record in scene.stored(topic, 2)] == [len(third)] * 2


@each_client
def test_oversized_properties_are_refused(scene, client):
    topic = scene.topic()
    producer = scene.producer(client)
    oversized = Message(b"body", properties={"long": "x" * 32768})

    assert refusal(producer, topic, [oversized]) == Response.MESSAGE_ILLEGAL
    assert producer.send(topic, [b"next"])[0].offset == 0


def test_batches_and_singles_from_all_clients_share_a_queue(scene):
    topic = scene.topic()

    def produce(client):
        producer = scene.producer(client)
        runs = []
        for number in range(30):
            mode, count = ("batch", 7) if number % 2 else ("sync", 1)
            given = numbered(count, f"{client}-{number}")
            runs.append((producer.send(topic, given, mode)[0].offset, given))
        return runs

    with ThreadPoolExecutor() as pool:
        runs = [run for each in pool.map(produce, CLIENTS) for run in each]

    total = sum(len(given) for _, given in runs)
    stored = bodies(scene.stored(topic, total))
    assert len(stored) == total
    for offset, given in runs:
        assert stored[offset : offset + len(given)] == given
