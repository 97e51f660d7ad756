"""Bad input costs its own request or connection, is told why, and takes bounded memory."""

import struct
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest

from support.codes import Request, Response
from support.records import encode_batch
from support.waiting import wait_until
from support.wire import (
    create_topic_request,
    dump_json,
    frame,
    heartbeat_request,
    pull_request,
    request,
    send_request,
)

MIB = 1 << 20
HOUR_MS = 3_600_000
DEEP = b'{"a":' * 100_000
BATCH = encode_batch([(b"first", {}), (b"second", {})])
ILLEGAL, INVALID = Response.MESSAGE_ILLEGAL, Response.INVALID_PARAMETER


def assert_unharmed(client):
    """The topic "t" is still empty, and works."""
    assert client.send("t", b"fine") == 0
    assert [record.body for record in client.pull_all("t")] == [b"fine"]


BAD_FRAMES = {
    "over the limit": b"\x7f\xff\xff\xff",
    "a frame of 16777217 bytes": struct.pack(">i", 16 * MIB - 3),
    "too short": b"\0\0\0\0",
    "overruns the frame": b"\0\0\0\x04\0\xff\xff\xff",
    "unknown header type": frame(b"{}", header_type=7),
    "the remark's length overruns": frame(bytes(13) + b"\x7f\xff\xff\xff" * 2, header_type=1),
    "extFields overruns": frame(bytes(17) + b"\x7f\xff\xff\xff", header_type=1),
    "a field's length": frame(bytes(17) + b"\0\0\0\x07\0\x01k\x7f\xff\xff\xff", header_type=1),
    "bad JSON header": frame(b'{"code":10,'),
    "nested": frame(DEEP),
}


def test_a_bad_frame_costs_only_its_connection(broker, client):
    for cause, data in BAD_FRAMES.items():
        with broker.connect() as other:
            other.write(data)
            assert cause in other.read().remark
            other.wait_closed()
    assert_unharmed(client)


def batch(body):
    return send_request("t", body, m=True)


BAD_REQUESTS = [
    (batch(BATCH[:-1]), ILLEGAL, "message 2 overrun"),
    (batch(BATCH[:16] + b"\xff\xff\xff\xff" + BATCH[20:]), ILLEGAL, "message 1 overrun"),
    (batch(b""), ILLEGAL, "no message"),
    (batch(encode_batch([(b"", {})] * 150_000)), ILLEGAL, "fewer messages"),
    (batch(encode_batch([(b"a", {}), (b"b", {"k": "v" * 32760})])), ILLEGAL, "properties"),
    (send_request("t", bytes(4 * MIB + 1)), ILLEGAL, "maxMessageSize"),
    (send_request("t", b"m", 4), INVALID, "no queue 4"),
    (send_request("t", b"m", e="x"), INVALID, "queueId"),
    (send_request("t", b"m", b=None), INVALID, "topic is missing"),
    (send_request("SCHEDULE_TOPIC_XXXX", b"m"), Response.NO_PERMISSION, "only the broker"),
    (pull_request("t", -1), INVALID, "no queue -1"),
    (pull_request("t", offset=1 << 70), INVALID, "queueOffset"),
    (pull_request("t", tags="||"), Response.SUBSCRIPTION_PARSE_FAILED, "names no tag"),
    (pull_request("t", tags="a" * 70_000), Response.SUBSCRIPTION_PARSE_FAILED, "over the limit"),
    (create_topic_request("u", queues=1 << 30), INVALID, "65536"),
    (create_topic_request("u", perm=9), INVALID, "perm"),
    (request(Request.HEART_BEAT, DEEP), INVALID, "nested deeper"),
    (request(Request.HEART_BEAT, b'{"a":[' + b"0," * 600_000 + b"0]}"), INVALID, "values"),
    (request(Request.LOCK_BATCH_MQ, DEEP), INVALID, "nested deeper"),
    (request(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, DEEP[:500]), INVALID, "nested deeper"),
    (heartbeat_request("c" * 2000, "g", {}), INVALID, "client id"),
    (request(Request.VIEW_MESSAGE_BY_ID, offset=-1), Response.SYSTEM_ERROR, "no message"),
    (request(9999), Response.REQUEST_CODE_NOT_SUPPORTED, "9999"),
]


def test_a_bad_request_costs_only_itself(client):
    for command, code, cause in BAD_REQUESTS:
        refused = client.call(command)
        assert (refused.code, cause in refused.remark) == (code, True), (cause, refused)
    assert_unharmed(client)


def test_a_queue_that_cannot_exist_reads_as_empty(client):
    for queue_id in (-(1 << 31), -1, (1 << 31) - 1):
        assert client.max_offset("t", queue_id) == 0
        assert client.consumer_offset("g", "t", queue_id) in (0, None)
        by_time = request(
            Request.SEARCH_OFFSET_BY_TIMESTAMP, topic="t", queueId=queue_id, timestamp=1
        )
        assert client.call(by_time).ok().fields["offset"] == "0"


def test_odd_properties_and_flags_halt_nothing(broker, client):
    odd = [None, "", "\x01", "\x02\x02", "name", "\x01value\x02", "TAGS\x01", "__CRC32#\x011\x02"]
    for topic in ("%RETRY%g", "u"):
        for text in odd:
            client.call(send_request(topic, b"m", i=text, f=0x30)).ok()
    assert_unharmed(client)
    broker.kill()
    with broker.start().connect() as connection:
        for topic in ("%RETRY%g", "u"):
            records = connection.pull_all(topic)
            assert [record.born_host[0] for record in records] == ["127.0.0.1"] * len(odd)


def test_names_that_are_paths_are_refused(tmp_path, broker, client):
    names = ["../escape", "../../escape", f"{tmp_path}/escape", "a\\escape", "escape\0", ".."]
    queue = {"topic": "t", "queueId": 0, "commitOffset": 0}
    for name in names:
        for command in (
            send_request(name, b"m"),
            send_request(f"%RETRY%{name}", b"m"),
            create_topic_request(name),
            request(Request.DELETE_TOPIC_IN_BROKER, topic=name),
            pull_request(name),
            pull_request("t", group=name),
            heartbeat_request("c", name, {"t": "*"}),
            request(Request.UPDATE_CONSUMER_OFFSET, consumerGroup=name, **queue),
            request(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, dump_json({"groupName": name})),
        ):
            refused = client.call(command)
            assert (refused.code, " name" in refused.remark) == (INVALID, True), (command, refused)
        light = client.call(send_request("t", b"m", 0, {"INNER_MULTI_DISPATCH": f"%LMQ%{name}"}))
        assert (light.code, "INNER_MULTI_DISPATCH" in light.remark) == (ILLEGAL, True)
    broker.restart()
    assert list(tmp_path.rglob("*escape*")) == []
    with broker.connect() as connection:
        assert_unharmed(connection)


@pytest.fixture
def measured(ramjet):
    """A broker with one event loop, whose freed memory a sanitizer does not hoard."""
    broker = ramjet.broker(start=False, eventLoops=1)
    broker.environment["ASAN_OPTIONS"] = "quarantine_size_mb=4"
    return broker.start()


def test_frames_that_only_claim_to_be_large_take_no_memory(measured):
    before = measured.memory_bytes()
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(measured.connect()).write(struct.pack(">i", 15 * MIB) + bytes(99))
        assert_unharmed(stack.enter_context(measured.connect()))
        assert measured.memory_bytes() - before < 100 * MIB


@pytest.mark.parametrize("pulls", ["ready", "parked"])
def test_a_client_that_never_reads_takes_little_memory_and_can_catch_up(measured, pulls):
    count, body = 2000, bytes(MIB // 4)
    with measured.connect() as client, measured.connect() as deaf:
        client.create_topic("t")
        client.create_topic("large")
        pull = pull_request("large", hold_ms=HOUR_MS)
        before = measured.memory_bytes()
        if pulls == "parked":
            opaques = [deaf.submit(pull) for _ in range(count)]
            assert deaf.max_offset("large") == 0
            client.send("large", body)
        else:
            client.send("large", body)
            deaf.call(pull).ok()
            opaques = range(count)
            deaf.socket.settimeout(0.5)
            with suppress(TimeoutError):  # The broker stops reading, so the write may not end.
                deaf.write(b"".join(replace(pull, opaque=each).encode() for each in opaques))
            deaf.socket.settimeout(60)
            opaques = opaques[:100]
        assert_unharmed(client)
        for _ in range(100):
            assert client.max_offset("t") == 1
        assert measured.memory_bytes() - before < count * len(body) / 5

        answered = set()
        for _ in opaques:
            response = deaf.read().ok()
            assert len(response.body) > len(body)
            answered.add(response.opaque)
        assert answered == set(opaques)


def test_a_client_that_never_reads_is_closed_in_the_end(ramjet):
    broker = ramjet.broker(serverChannelMaxIdleTimeSeconds=1)
    with broker.connect() as deaf:
        deaf.send("t", bytes(MIB))
        for _ in range(100):
            deaf.submit(pull_request("t"))
        broker.wait_logged("it does not read its replies")


def test_waiting_pulls_are_limited_by_connection_and_in_all(measured):
    """The filter makes each pull count as more than a hundred."""
    tags = "||".join(f"{number:x}" for number in range(9000))
    pull = pull_request("t", tags=None, hold_ms=HOUR_MS)

    def park_many(connection):
        connection.call(heartbeat_request("c", "wire", {"t": tags})).ok()
        for _ in range(400):
            connection.submit(pull)
        assert connection.max_offset("t") == 0
        return [response.remark for response in connection.responses.values()]

    with ExitStack() as stack:
        client, *greedy = (stack.enter_context(measured.connect()) for _ in range(4))
        client.create_topic("t")
        refusals = [park_many(connection) for connection in greedy]
        assert "too many pulls waiting; the limit is 131072" in refusals[0][0]
        assert len(refusals[0]) < 200
        assert "while others have many" in refusals[2][-1]
        assert len(refusals[2]) > 390
        held = client.submit(pull_request("t", hold_ms=HOUR_MS))
        client.send("t", b"served")
        assert client.response(held).ok().records()[0].body == b"served"


def test_connections_cannot_take_the_descriptors_that_the_store_needs(ramjet):
    broker = ramjet.broker(start=False, mappedFileSizeCommitLog=16 << 10, eventLoops=2)
    broker.wrapper = ["prlimit", "--nofile=320"]
    with ExitStack() as stack:
        client = stack.enter_context(broker.start().connect())
        crowd = [stack.enter_context(broker.connect()) for _ in range(330)]
        assert "too many connections" in crowd[-1].read().remark
        assert "ulimit -n" in broker.log()

        client.create_topic("t", 1)
        sends = [send_request("t", bytes(1000))] * 5000
        assert {reply.code for reply in client.pipeline(sends)} == {Response.SUCCESS}
        assert len(list((broker.store / "commitlog").iterdir())) > 320
        assert len(client.pull_all("t")) == len(sends)
        wait_until("a checkpoint", lambda: list(broker.store.glob("consumequeue/t/0/*")))
        assert "Too many open files" not in broker.log()

    def admitted():
        with suppress(ConnectionError), broker.connect() as connection:
            return connection.max_offset("t") == len(sends)

    wait_until("room for a connection", admitted)
