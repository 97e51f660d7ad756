"""The C producer with bad input, and against mock servers that are slow, broken or malformed."""

import json
import random
import re
import socket
import ssl
import struct
import threading
import time
import zlib
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest

from support.certificates import make_certificate
from support.codes import Request, Response
from support.mock import SENDS, Mock, reply_to, route, stored
from support.producers import COMMIT, Failed, Producer, Status, ok
from support.records import MAGIC, decode_properties
from support.servers import SOURCE_DIR
from support.waiting import wait_until
from support.wire import FLAG_ONEWAY, Command, frame, pull_request, request


class World(ExitStack):
    """A name server, and the brokers a and b with one queue each. At first only a is routed."""

    def __init__(self, direct):
        super().__init__()
        self.direct = direct
        self.namesrv, self.a, self.b = (self.enter_context(Mock()) for _ in range(3))
        self.namesrv.serve_route(route({"a": self.a.address}))

    def producer(self, both=False, **settings):
        if both:
            self.namesrv.serve_route(route({"b": self.b.address, "a": self.a.address}))
        usual = {"namesrvAddr": self.namesrv.address, "directConnections": 8 * self.direct}
        producer = self.enter_context(Producer(usual | settings))
        if self.direct:  # Only a send whose route is known takes a direct connection.
            ok(producer.call("connect", topic="t"))
        return producer


@pytest.fixture
def world(request):
    with World(direct=getattr(request, "param", "shared") == "direct") as made:
        yield made


either_way = pytest.mark.parametrize("world", ["shared", "direct"], indirect=True)


def messages(count, **more):
    return [{"topic": "t", "body": str(n), **more} for n in range(count)]


def hang_up(_):
    raise ConnectionError


def record(body=b"body", sys_flag=0, properties=b"", crc=None):
    crc = zlib.crc32(body) & 0x7FFFFFFF if crc is None else crc
    rest = struct.pack(">II24xi44xI", MAGIC, crc, sys_flag, len(body)) + body
    rest += b"\x01t" + struct.pack(">H", len(properties)) + properties
    return struct.pack(">I", len(rest) + 4) + rest


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"sendTimeout": 1}, 'ENOTFOUND.*no setting "sendTimeout"'),
        ({"sendMsgTimeout": "3s"}, 'sendMsgTimeout is "3s", but must be a whole number'),
        ({"namesrvAddr": "localhost"}, 'namesrvAddr: "localhost" is not of the form host:port'),
        ({"namesrvAddr": "localhost:1,localhost:2"}, "by semicolons"),
        ({"producerGroup": "a b"}, "producerGroup"),
        ({"accessKey": "user"}, "accessKey and secretKey must both be set"),
        ({"secretKey": "hid\x01den"}, "secretKey has a control character$"),
        ({"answersChecks": True}, "need a producerGroup of their own"),
        ({"useTLS": True, "tls.client.trustCertPath": "/none.pem"}, "/none.pem: No such file"),
    ],
)
def test_a_bad_setting_is_named(world, settings, complaint):
    with pytest.raises(Failed, match=complaint):
        world.producer(**settings)


def test_the_manual_has_the_settings_of_the_code(world):
    rows = world.producer().call("options")
    table = "".join(
        f"| `{key}` | {usual and f'`{usual}`'} | {about} |\n" for key, usual, about in rows
    )
    manual = (SOURCE_DIR / "docs" / "client.md").read_text()
    assert f"|---|\n{table}\n" in manual, f"docs/client.md should have:\n{table}"


def test_a_bad_message_is_refused_before_anything_is_dialled(world):
    producer = world.producer(maxMessageSize=100, answersChecks=True, producerGroup="g")
    for mode, batch, complaint in [
        ("sync", messages(1, topic="a/b"), "EINVAL.*topic"),
        ("sync", messages(1, body=""), "EINVAL.*body is empty"),
        ("async", messages(1, body="x" * 101), "ETOOBIG.*101 bytes is over maxMessageSize"),
        ("sync", messages(1, tag="a\x02DELAY\x013"), "EINVAL.*a tag must be"),
        ("sync", messages(1, properties={"p": "v" * 32767}), "ETOOBIG.*properties"),
        ("sync", messages(1, properties={"TRAN_MSG": "true"}), "EINVAL.*TRAN_MSG"),
        ("oneway", messages(1, delay_ms=-1), "EINVAL.*cannot be negative"),
        ("half", messages(1, delay_level=1), "EINVAL.*transaction cannot be delayed"),
        ("batch", messages(1, delay_ms=5), "EINVAL.*batch cannot be delayed"),
        ("batch", messages(1) + messages(1, topic="u"), "EINVAL.*message 2 .* its topic is u"),
        ("batch", messages(2), "ETOOBIG.*message 2 .* over maxMessageSize"),
    ]:
        with pytest.raises(Failed, match=complaint):
            producer.send_all(batch, mode)
    assert (producer.flush(), world.namesrv.peers) == ([], [])


def test_a_later_setter_replaces_an_earlier_one(world):
    world.producer().send(
        "t", properties={"TAGS": "old", "p": "v"}, tag="new", delay_level=3, delay_ms=5
    )
    sent = world.a.got(*SENDS)[0].fields["i"]
    assert sent.partition("UNIQ_KEY")[0] == "p\x01v\x02TAGS\x01new\x02TIMER_DELAY_MS\x015\x02"


@pytest.mark.parametrize("code", [1, 2, 14, 16, 17, 1500, "hang up", "garble"])
@pytest.mark.parametrize("mode", ["sync", "async"])
@either_way
def test_a_failed_attempt_is_made_again_on_another_broker(world, mode, code):
    odd = {"hang up": hang_up, "garble": lambda _: frame(b"{]")}
    world.a.on_send(odd.get(code, lambda _: Command(code)))
    producer = world.producer(both=True)
    outcomes = producer.send_all(messages(4), mode)
    if mode == "async":
        outcomes = producer.flush()
    assert [ok(outcome)["broker"] for outcome in outcomes] == ["b"] * 4
    tried = decode_properties(world.a.got(*SENDS)[0].fields["i"])["UNIQ_KEY"]
    assert tried in [outcome["id"] for outcome in outcomes]


@pytest.mark.parametrize(
    ("code", "settings", "attempts"),
    [(14, {}, 3), (14, {"retryTimesWhenSendFailed": 0}, 1), (Response.MESSAGE_ILLEGAL, {}, 1)],
)
@either_way
def test_attempts_are_counted_and_the_last_refusal_is_told(world, code, settings, attempts):
    world.a.on_send(lambda _: Command(code, remark="no\n\x1b[2Jroom"))
    with pytest.raises(Failed, match=rf"EREFUSED.*{world.a.address} .* code {code}: no  \[2Jroom$"):
        world.producer(**settings).send("t")
    assert len(world.a.got(*SENDS)) == attempts


@either_way
def test_a_message_with_an_order_key_never_leaves_its_queue(world):
    world.a.on_send(hang_up)
    producer = world.producer(both=True)
    with pytest.raises(Failed, match="ENETWORK.*attempt 3"):
        producer.send("t", order_key="b")  # 98, so the first queue.
    assert world.b.got(*SENDS) == []


@pytest.mark.parametrize("settings", [{}, {"autoBatch": True, "batchMaxCount": 3}])
def test_queued_sends_with_an_order_key_keep_their_order_through_retries(world, settings):
    chance, refused, kept = random.Random(6), set(), []

    def refuse_some_once(asked):
        if asked.body not in refused and chance.random() < 0.4:
            refused.add(asked.body)
            return Command(Response.SYSTEM_BUSY)
        kept.extend(int(number) for number in re.findall(rb"<(\d+)>", asked.body))
        return stored(asked)

    world.a.on_send(refuse_some_once)
    producer = world.producer(**settings)
    *queued, last = ({"topic": "t", "body": f"<{n}>", "order_key": "k"} for n in range(60))
    producer.send_all(queued, "async")
    producer.send_all([last])
    assert [ok(event)["body"] for event in producer.flush()] == [m["body"] for m in queued]
    assert refused and kept == list(range(60))


def test_sends_that_wait_their_turn_time_out_only_if_their_queue_is_stuck(world):
    world.a.on_send(lambda _: None)
    world.b.on_send(lambda asked: time.sleep(0.05) or stored(asked))
    producer = world.producer(both=True)
    ok(producer.call("connect", topic="t"))
    stuck, slow = (messages(n, order_key=k, timeout_ms=1500) for n, k in [(900, "b"), (35, "a")])
    producer.send_all(stuck + slow, "async")
    statuses = Counter(event["status"] for event in producer.flush())
    assert statuses == {Status.ETIMEDOUT: 900, Status.OK: 35}
    assert len(world.a.got(*SENDS)) < 10


@either_way
def test_retries_wait_for_the_route_to_name_a_new_master(world):
    def step_down(_):
        world.namesrv.serve_route(route({"a": world.b.address}))
        return Command(Response.SERVICE_NOT_AVAILABLE)

    world.a.on_send(step_down)
    world.producer(retryTimesWhenSendFailed=12).send("t", order_key="k")
    assert len(world.b.got(*SENDS)) == 1


@either_way
def test_an_ordered_topic_keeps_its_queues_while_a_broker_is_away(world):
    world.namesrv.serve_route(route({"a": world.a.address}, 2, orderTopicConf="gone:1;a:2"))
    producer = world.producer()
    assert [producer.send("t", order_key=key)["queue_id"] for key in "ab"] == [0, 1]
    with pytest.raises(Failed, match="broker gone has no master"):
        producer.send("t", order_key="c")
    assert {receipt["broker"] for receipt in producer.send_all(messages(3))} == {"a"}


@either_way
def test_a_silent_broker_leaves_time_for_another_and_is_then_avoided(world):
    world.a.on_send(lambda _: None)
    producer = world.producer(both=True, sendMsgTimeout=4500, sendLatencyFaultEnable=True)
    assert {receipt["broker"] for receipt in producer.send_all(messages(6))} == {"b"}
    assert len(world.a.got(*SENDS)) == 1
    wait_until("the silent connection to close", lambda: any(p.fileno() < 0 for p in world.a.peers))


@either_way
def test_a_send_times_out_and_its_late_answer_is_ignored(world):
    producer = world.producer()
    producer.send("t")
    world.a.on_send(lambda _: None)
    with pytest.raises(Failed, match=r"ETIMEDOUT.*no answer within \d+ ms"):
        producer.send("t", timeout_ms=300)
    late = wait_until("the send", lambda: world.a.got(*SENDS)[1:])[0]
    world.a.on_send(stored)
    with suppress(OSError):
        world.a.peers[-1].sendall(reply_to(late, Command(Response.MESSAGE_ILLEGAL)))
    producer.send("t")


@pytest.mark.parametrize("world", ["direct"], indirect=True)
def test_a_direct_connection_is_reused_until_the_broker_closes_it(world):
    producer = world.producer(retryTimesWhenSendFailed=0, compressMsgBodyOverHowmuch=1 << 30)
    producer.send_all(messages(3) + messages(1, body="x" * 4_000_000))
    assert len(world.a.peers) == 2
    world.a.peers[1].shutdown(socket.SHUT_RDWR)
    time.sleep(0.01)  # A connection is checked only after it has been idle.
    producer.send("t")
    assert (len(world.a.peers), len(world.a.got(*SENDS))) == (3, 5)


@pytest.mark.parametrize("world", ["direct"], indirect=True)
def test_a_send_that_waits_does_not_overtake_queued_ones(world):
    producer = world.producer(autoBatch=True, batchMaxDelayMs=30_000)
    producer.send_all(messages(2), "async")
    producer.send("t")
    assert batch_sizes(world.a) == [2, "alone"]


def test_a_silent_name_server_is_passed_over(world):
    world.b.handlers[Request.GET_ROUTEINFO_BY_TOPIC] = lambda _: None
    both = f"{world.b.address};{world.namesrv.address}"
    producer = world.producer(namesrvAddr=both, mqClientApiTimeout=2000)
    with pytest.raises(Failed, match="ETIMEDOUT.*no name server answered within 50 ms"):
        producer.send("t", timeout_ms=50)
    producer.send("t")
    producer.send("u")
    assert len(world.b.requests) == 1


@pytest.mark.parametrize(("enabled", "slow_sends"), [(True, 1), (False, 2)])
def test_a_slow_broker_is_avoided_if_asked(world, enabled, slow_sends):
    world.a.on_send(lambda asked: time.sleep(0.6) or stored(asked))
    world.producer(both=True, sendLatencyFaultEnable=enabled).send_all(messages(4))
    assert len(world.a.got(*SENDS)) == slow_sends


@either_way
def test_a_message_that_is_stored_but_not_flushed_says_so(world):
    world.a.on_send(lambda asked: stored(asked, Response.FLUSH_SLAVE_TIMEOUT))
    transactor = world.producer(answersChecks=True, producerGroup="g")
    assert transactor.send("t")["send_status"] == 2
    with pytest.raises(Failed, match="EREFUSED.*rolled back"):
        transactor.send("t", mode="half")
    [verdict] = wait_until("the verdict", lambda: world.a.got(Request.END_TRANSACTION))
    assert verdict.fields["commitOrRollback"] == "12"

    choosy = world.producer(both=True, retryAnotherBrokerWhenNotStoreOK=True)
    assert [r["send_status"] for r in choosy.send_all(messages(2))] == [0, 0]
    world.b.on_send(lambda _: Command(Response.MESSAGE_ILLEGAL))
    outcomes = choosy.attempt(messages(2))
    assert ("a", 2) in [(o.get("broker"), o.get("send_status")) for o in outcomes]


@pytest.mark.parametrize(
    "limit", [{"backPressureForAsyncSendNum": 3}, {"backPressureForAsyncSendSize": 3500}]
)
def test_a_full_queue_pushes_back(world, limit):
    go_on = threading.Event()
    world.a.on_send(lambda asked: go_on.wait(60) and stored(asked))
    producer = world.producer(**limit)
    producer.send_all(messages(3, body="x" * 1000), "async")
    with pytest.raises(Failed, match="EAGAIN.*the send queue is full, with 3 messages"):
        producer.send("t", "x" * 1000, "oneway", timeout_ms=50)
    assert producer.call("flush", timeout_ms=10)["status"] == Status.ETIMEDOUT
    threading.Timer(0.1, go_on.set).start()
    producer.send("t", "x" * 1000, "async")
    assert go_on.is_set()
    assert len([ok(event) for event in producer.flush()]) == 4


def test_a_slow_callback_holds_its_room_but_not_the_connection(world):
    producer = world.producer(backPressureForAsyncSendNum=1)
    producer.call("gate", closed=True)
    producer.send("t", mode="async", then={"topic": "t", "body": "next"})
    producer.send("t")
    with pytest.raises(Failed, match="EAGAIN"):
        producer.send("t", mode="async", timeout_ms=50)
    producer.call("gate", closed=False)
    [event] = producer.flush()
    assert (event["then"]["status"], event["flush"]) == (Status.OK, Status.EINVAL)


def batch_sizes(broker):
    def count(sent):
        return sent.body.count(b"UNIQ_KEY") if sent.code == Request.SEND_BATCH_MESSAGE else "alone"

    return [count(sent) for sent in broker.got(*SENDS)]


@pytest.mark.parametrize(
    ("limit", "sizes"), [({"batchMaxCount": 4}, [4, 4, 2]), ({"batchMaxBytes": 200}, [3, 3, 3, 1])]
)
def test_an_automatic_batch_goes_when_it_is_full_or_flushed(world, limit, sizes):
    producer = world.producer(autoBatch=True, batchMaxDelayMs=30_000, **limit)
    producer.send("t")
    producer.send_all(messages(10), "async")
    wait_until("the full batches", lambda: batch_sizes(world.a)[1:] == sizes[:-1])
    assert len([ok(event) for event in producer.flush()]) == 10
    assert batch_sizes(world.a)[1:] == sizes


def test_an_automatic_batch_goes_after_its_delay_and_fails_as_one(world):
    world.a.on_send(lambda _: Command(Response.MESSAGE_ILLEGAL, remark="never"))
    producer = world.producer(autoBatch=True, batchMaxDelayMs=200)
    producer.send_all(messages(2), "async")
    wait_until("a batch", lambda: batch_sizes(world.a))
    assert [event["error"].endswith("never") for event in producer.flush()] == [True, True]


def test_a_message_that_cannot_join_a_batch_does_not_overtake_it(world):
    producer = world.producer(autoBatch=True, batchMaxDelayMs=30_000)
    producer.send("t")
    producer.send_all(
        messages(2, order_key="k") + messages(1, order_key="k", delay_level=1), "async"
    )
    wait_until("both", lambda: batch_sizes(world.a) == ["alone", 2, "alone"])


@pytest.mark.parametrize(
    "garble",
    [
        lambda _: b"\x7f\xff\xff\xff",
        lambda _: bytes(4),
        lambda _: frame(b"\x00", header_type=1),
        lambda _: frame(b"{}", header_type=9),
        lambda _: Command(0),
        lambda asked: Command(0, {**stored(asked).fields, "queueOffset": "many"}),
        lambda asked: Command(0, {**stored(asked).fields, "msgId": "F" * 5000}),
        lambda asked: Command(0, {**stored(asked).fields, "msgId": ",".join(["0" * 32] * 2)}),
    ],
)
@either_way
def test_a_malformed_answer_to_a_send_is_an_error(world, garble):
    world.a.on_send(garble)
    producer = world.producer()
    with pytest.raises(Failed, match=f"EPROTO.*{world.a.address}"):
        producer.send("t")
    world.a.on_send(stored)
    producer.send("t")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda body: body[:-9], "EPROTO.*name server's answer"),
        (lambda body: b"[" * 100_000, "EPROTO"),
        (lambda body: body.replace(b"queueDatas", b"q"), "EPROTO.*queues are missing"),
        (lambda body: body.replace(b'Nums":1', b'Nums":-1'), "EPROTO.*count"),
        (lambda body: body.replace(b'Nums":1', b'Nums":2000000000'), "EPROTO.*more than"),
        (lambda body: body.replace(b'"a"', b'"a\\u001b"'), "EPROTO.*proper name"),
        (lambda body: body.replace(b"127.0.0.1:", b""), "ENETWORK.*host:port"),
    ],
)
def test_a_malformed_route_is_an_error(world, change, complaint):
    good = route({"a": world.a.address})
    world.namesrv.serve_route(replace(good, body=change(good.body)))
    with pytest.raises(Failed, match=complaint):
        world.producer().send("t")


@either_way
def test_seeded_damage_to_every_answer_ends_each_send(world):
    chance = random.Random(6)

    def damaged(asked):
        reply = replace(stored(asked), binary=chance.random() < 0.5)
        data = bytearray(reply_to(asked, reply))
        data[chance.randrange(4, len(data))] = chance.choice(b'\0\x01\x7f\xff"{,0\\')
        return bytes(data)

    world.a.on_send(damaged)
    producer = world.producer(retryTimesWhenSendFailed=0)
    ok(producer.call("connect", topic="t"))
    statuses = {outcome["status"] for outcome in producer.attempt(messages(150, timeout_ms=50))}
    assert Status.EPROTO in statuses


def test_a_connection_that_stalls_in_a_frame_is_replaced_even_under_short_timeouts(world):
    producer = world.producer()
    producer.send("t")
    world.a.peers[0].sendall(b"\0\x10\0\0")
    wait_until("a send", lambda: producer.attempt(messages(1, timeout_ms=300))[0]["status"] == 0)
    assert len(world.a.peers) > 1


def test_a_bad_body_is_its_messages_fault_and_a_bad_record_the_replys(world):
    producer = world.producer(maxExpandedBodySize=10_000)

    def fetch(*records):
        world.a.handlers[Request.PULL_MESSAGE] = lambda _: Command(0, body=b"".join(records))
        return producer.fetch(world.a.address, pull_request("t"))

    full = zlib.compress(b"x" * 10_000)
    found = fetch(
        record(crc=1), record(b"junk", 0x1), record(full[:8], 0x301), record(full, 0x501), record()
    )["messages"]
    assert [m["body"] for m in found] == [None] * 4 + ["body"]
    assert ["checksum" in m["fault"] for m in found[:4]] == [True, False, False, False]

    [bomb] = fetch(record(zlib.compress(b"x" * 10_001), 0x1))["messages"]
    assert "maxExpandedBodySize" in bomb["fault"]
    many = fetch(*[record(full, 0x1)] * 3)
    assert ([len(m["body"]) for m in many["messages"]], many["cut_short"]) == ([10_000], True)

    [odd] = fetch(record(properties=b"a\x01x\0TAGS\0y\x02b\0\x01c\x02a\x01last"))["messages"]
    assert (odd["properties"], odd["tag"], odd["id"]) == ({"a": "last"}, None, "0" * 32)
    with pytest.raises(Failed, match="EPROTO.*record 2"):
        fetch(record(), record()[:-1])


def test_only_a_sound_check_of_the_producers_own_group_is_answered(world):
    producer = world.producer(answersChecks=True, producerGroup="g")
    producer.call("verdict", state=COMMIT)
    ok(producer.call("connect", topic="t"))
    ours, theirs = (record(properties=b"PGROUP\x01" + group) for group in (b"g", b"h"))
    for offset, body in enumerate([b"", b"junk", theirs, ours + ours, ours]):
        check = request(39, body, tranStateTableOffset=offset, commitLogOffset=7)
        world.a.peers[0].sendall(replace(check, flag=FLAG_ONEWAY).encode())
    world.a.peers[0].sendall(Command(9999, opaque=5).encode())
    [verdict] = wait_until("the verdict", lambda: world.a.got(Request.END_TRANSACTION))
    assert verdict.fields["tranStateTableOffset"] == "4"
    [refusal] = wait_until("the refusal", lambda: world.a.got(Response.REQUEST_CODE_NOT_SUPPORTED))
    assert refusal.opaque == 5


def test_heartbeats_come_at_their_interval(world):
    world.producer(heartbeatBrokerInterval=20, producerGroup="g", unitName="u").send("t")
    beats = wait_until("heartbeats", lambda: world.a.got(Request.HEART_BEAT)[5:])
    body = json.loads(beats[0].body)
    assert body["producerDataSet"] == [{"groupName": "g"}]
    assert body["clientID"].endswith("@u")


def test_tls_verifies_the_server_unless_told_not_to(world, tmp_path):
    authority = make_certificate(tmp_path, "authority")
    server = make_certificate(tmp_path, "server", authority, "IP:127.0.0.1,DNS:mq.test")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server.path, server.key_path)
    mock = world.enter_context(Mock(context))
    mock.serve_route(route({"a": mock.address}))
    trusting = {"tls.client.trustCertPath": authority.path}

    def send(address, settings, body="body"):
        usual = {"useTLS": True, "namesrvAddr": address, "compressMsgBodyOverHowmuch": 1 << 30}
        with Producer(usual | settings) as producer:
            producer.send("t", body)
        assert mock.got(*SENDS)[-1].body == body.encode()

    send(mock.address, trusting, "x" * 4_000_000)
    send(f"localhost:{mock.port}", trusting | {"tls.client.serverName": "mq.test"})
    send(mock.address, {"tls.client.authServer": False})
    with pytest.raises(Failed, match="ENETWORK.*certificate is not trusted"):
        send(mock.address, {})
    with pytest.raises(Failed, match="not trusted: hostname mismatch"):
        send(f"localhost:{mock.port}", trusting)
    with pytest.raises(Failed, match="ENETWORK.*TLS handshake"):
        send(world.namesrv.address, trusting)
