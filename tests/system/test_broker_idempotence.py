"""Topics with idempotence.seconds: a resend gets the first reply and is not stored again."""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest

from support.codes import Request, Response
from support.records import encode_properties, log_offset_of
from support.waiters import (
    COMMIT,
    ROLLBACK,
    arrived,
    bodies_after_a_timer,
    half_request,
    now_ms,
    recall_request,
    verdict_request,
)
from support.waiting import DEADLINE_S, wait_until
from support.wire import batch_request, create_topic_request, request, send_request

QUEUES = 4
HOUR_S = 3600
LOOPS = {"eventLoops": 4}
each_ending = pytest.mark.parametrize("ending", ["none", "stop", "kill"])


def set_window(connection, topic="t", seconds=HOUR_S):
    change = "-idempotence.seconds" if seconds is None else f"+idempotence.seconds={seconds}"
    connection.call(create_topic_request(topic, QUEUES, attributes=change)).ok()


def with_window(broker):
    with broker.connect() as connection:
        set_window(connection)
    return broker


def restarted(broker, ending="kill"):
    if ending != "none":
        getattr(broker, ending)()
        broker.start()
    return broker.connect()


def message(key, queue_id=0, topic="t", **properties):
    """Its body is its key."""
    return send_request(topic, key.encode(), queue_id, {"UNIQ_KEY": key} | properties)


def batch(keys, queue_id=0):
    return batch_request("t", [(key.encode(), {"UNIQ_KEY": key}) for key in keys], queue_id)


def told(connection, send):
    return connection.call(send).ok().fields


def records(connection, topic="t"):
    return [record for queue in range(QUEUES) for record in connection.pull_all(topic, queue)]


def stored(connection, topic="t"):
    return sorted(record.body.decode() for record in records(connection, topic))


@each_ending
def test_a_resend_to_any_queue_gets_the_first_reply(broker, ending):
    with with_window(broker).connect() as connection:
        told(connection, message("other", 1))
        first = told(connection, message("a", 1))
    with restarted(broker, ending) as connection:
        for queue_id in 1, 2, -1:
            assert told(connection, message("a", queue_id, note="longer than the first")) == first
        assert (first["queueId"], first["queueOffset"]) == ("1", "1")
        assert stored(connection) == ["a", "other"]


@each_ending
def test_what_is_no_resend_is_stored(broker, ending):
    long = "k" * 1000
    others = [
        send_request("t", b"another body", 0, {"UNIQ_KEY": "a"}),
        send_request("t", b"a", 0, {"UNIQ_KEY": "another key"}),
        send_request("t", b"a", 0, {"UNIQ_KEY": long + "2"}),
        send_request("t", b"a"),
        message("a", topic="u"),
        message("a", topic="plain"),
        message("a", topic="%RETRY%g"),
    ]
    with with_window(broker).connect() as connection:
        set_window(connection, "u")
        set_window(connection, "%RETRY%g")
        firsts = [message("a"), send_request("t", b"a", 0, {"UNIQ_KEY": long + "1"})]
        ids = [told(connection, send)["msgId"] for send in [*firsts, others[3], *others[-2:]]]
    with restarted(broker, ending) as connection:
        ids += [told(connection, send)["msgId"] for send in others]
        assert len(set(ids)) == len(ids)
        assert [told(connection, send)["msgId"] for send in firsts] == ids[:2]


def test_resends_within_one_write(client):
    set_window(client)
    sends = [message("a"), message("a", 1), batch("bc", 2), message("c"), batch("bc"), message("d")]
    client.write(b"".join(replace(send, opaque=at).encode() for at, send in enumerate(sends)))
    a, a_again, bc, c, bc_again, _ = (client.response(at).ok().fields for at in range(len(sends)))
    assert (a_again, bc_again) == (a, bc)
    assert (c["msgId"], c["queueId"], c["queueOffset"]) == (bc["msgId"].split(",")[1], "2", "1")
    assert stored(client) == ["a", "b", "c", "d"]


@each_ending
def test_batches_count_by_their_messages(broker, ending):
    def with_header_key(send, key):
        return replace(send, fields=send.fields | {"i": encode_properties({"UNIQ_KEY": key})})

    twins = with_header_key(batch_request("t", [(b"twin", {})] * 2), "only in the header")
    with with_window(broker).connect() as connection:
        first = told(connection, with_header_key(batch("abc", 1), "header 1"))
        told(connection, twins)
    with restarted(broker, ending) as connection:
        assert told(connection, with_header_key(batch("abc", 2), "header 2")) == first
        told(connection, twins)
        mixed = told(connection, batch("xbycz", 3))
        places = {record.body.decode(): record.log_offset for record in records(connection)}
        assert list(map(log_offset_of, mixed["msgId"].split(","))) == [places[k] for k in "xbycz"]
        assert stored(connection) == ["a", "b", "c", "twin", "twin", "x", "y", "z"]


def test_a_refused_send_leaves_no_trace(client):
    set_window(client)
    entries = [(b"a", {"UNIQ_KEY": "a"}), (b"b", {"UNIQ_KEY": "b", "DELAY": "soon"})]
    assert client.call(batch_request("t", entries)).code == Response.MESSAGE_ILLEGAL
    told(client, message("a"))
    assert stored(client) == ["a"]


@each_ending
def test_delayed_and_timed_messages(ramjet, faults, ending):
    broker = with_window(faults.broker(ramjet))
    waiters = {
        "level": {"DELAY": "5"},
        "delay": {"TIMER_DELAY_SEC": "60"},
        "time": {"TIMER_DELIVER_MS": str(now_ms() + 60_000)},
    }

    def send_all(connection, queue_id):
        return [told(connection, message(key, queue_id, **wait)) for key, wait in waiters.items()]

    with broker.connect() as connection:
        first = send_all(connection, 0)
        assert ["recallHandle" in fields for fields in first] == [False, True, True]
        bodies_after_a_timer(connection, "t")  # So that a clean stop moves those that wait.
    faults.set_clock_ahead(10)
    with restarted(broker, ending) as connection:
        assert send_all(connection, 1) == first
        faults.set_clock_ahead(100)
        arrived(connection, "t", len(waiters))
    with restarted(broker, ending) as connection:
        assert send_all(connection, 2) == first
        faults.set_clock_ahead(200)
        bodies_after_a_timer(connection, "t")
        assert stored(connection) == sorted(waiters)


@each_ending
def test_a_half_message_is_one_transaction(ramjet, ending):
    broker = with_window(ramjet.broker(transactionTimeOut=600_000))
    with broker.connect() as connection:
        first = connection.call(half_request("t", "a")).ok()
    with restarted(broker, ending) as connection:
        again = connection.call(half_request("t", "a")).ok()
        assert again.fields == first.fields
        connection.call(verdict_request(again, COMMIT)).ok()
        assert connection.call(verdict_request(first, COMMIT)).code != Response.SUCCESS
        assert stored(connection) == ["a"]


@each_ending
def test_what_was_rolled_back_or_recalled_can_be_sent_anew(ramjet, ending):
    broker = with_window(ramjet.broker(transactionTimeOut=600_000))
    with broker.connect() as connection:
        half = connection.call(half_request("t", "half")).ok()
        connection.call(verdict_request(half, ROLLBACK)).ok()
        timer = connection.call(message("timer", TIMER_DELAY_SEC="600")).ok()
        connection.call(recall_request("t", timer)).ok()
    with restarted(broker, ending) as connection:
        half = connection.call(half_request("t", "half")).ok()
        # The rollback and the next try share a write.
        both = [verdict_request(half, ROLLBACK), half_request("t", "half")]
        connection.write(
            b"".join(replace(each, opaque=-at).encode() for at, each in enumerate(both))
        )
        connection.call(verdict_request(connection.response(-1).ok(), COMMIT)).ok()
        told(connection, message("timer", TIMER_DELAY_MS="1"))
        assert bodies_after_a_timer(connection, "t") == [b"half", b"timer"]


@pytest.mark.parametrize("sync_fails", [False, True])
def test_a_resend_waits_for_the_sync_of_the_first(ramjet, faults, sync_fails):
    settings = {"flushDiskType": "SYNC_FLUSH", "syncFlushTimeout": 50}
    broker = with_window(faults.broker(ramjet, **settings | LOOPS))
    with broker.connect() as one, broker.connect() as other:
        told(one, message("synced"))
        faults.on("syncs_hang")
        first, again = one.call(message("a")), other.call(message("a", 1))
        assert first.code == again.code == Response.FLUSH_DISK_TIMEOUT
        told(other, message("synced"))

        one.call(request(Request.UPDATE_BROKER_CONFIG, b"syncFlushTimeout=600000")).ok()
        waiting = other.submit(message("a", 2))
        assert other.max_offset("t") == 1
        assert waiting not in other.responses
        if sync_fails:
            faults.on("syncs_fail")
        faults.off("syncs_hang")
        if sync_fails:
            assert other.response(waiting).code == Response.SERVICE_NOT_AVAILABLE
            assert other.call(message("a", WAIT="false")).code == Response.SERVICE_NOT_AVAILABLE
            broker.kill()
        else:
            assert other.response(waiting).ok().fields == first.fields
            assert stored(other) == ["a", "synced"]


def test_a_resend_is_stored_if_the_first_write_failed(ramjet, faults):
    with with_window(faults.broker(ramjet)).connect() as connection:
        before = told(connection, message("before"))
        faults.on("log_writes_fail")
        sends = [message("a"), message("a"), message("before"), batch(["b", "before"])]
        connection.write(b"".join(replace(s, opaque=-at).encode() for at, s in enumerate(sends)))
        replies = [connection.response(-at) for at in range(len(sends))]
        faults.off("log_writes_fail")
        assert replies.pop(2).ok().fields == before
        assert {reply.code for reply in replies} == {Response.SERVICE_NOT_AVAILABLE}
        for send in sends:
            told(connection, send)
        assert stored(connection) == ["a", "b", "before"]


def test_what_a_power_cut_took_back_is_no_first(ramjet, faults):
    broker = with_window(faults.broker(ramjet))
    with broker.connect() as connection:
        kept = told(connection, message("kept"))
        faults.on("syncs_hang")
        ids = told(connection, batch("abc"))["msgId"].split(",")
    broker.kill()
    faults.off("syncs_hang")
    with (broker.store / "commitlog" / f"{0:020}").open("r+b") as segment:
        segment.seek(log_offset_of(ids[1]) + 50)
        segment.write(bytes(1000))
    with broker.start().connect() as connection:
        assert told(connection, message("kept")) == kept
        assert told(connection, batch("abc"))["msgId"].startswith(ids[0])
        assert stored(connection) == ["a", "b", "c", "kept"]


def test_damage_costs_only_the_damaged_message(broker):
    with with_window(broker).connect() as connection:
        firsts = [told(connection, message(key)) for key in "abc"]
    broker.stop()
    with (broker.store / "commitlog" / f"{0:020}").open("r+b") as segment:
        os.pwrite(segment.fileno(), b"?", log_offset_of(firsts[0]["msgId"]) + 88)
    with broker.start().connect() as connection:
        agains = [told(connection, message(key)) for key in "abc"]
    assert (agains[0]["queueOffset"], agains[1:]) == ("3", firsts[1:])
    assert "a resend would not be noticed" in broker.log()


@each_ending
def test_a_new_topic_of_the_same_name_remembers_nothing(broker, ending):
    sends = [message("a"), message("timer", TIMER_DELAY_SEC="600")]
    with with_window(broker).connect() as connection:
        before = {told(connection, send)["msgId"] for send in sends}
        connection.call(request(Request.DELETE_TOPIC_IN_BROKER, topic="t")).ok()
    with restarted(with_window(broker), ending) as connection:
        assert not before & {told(connection, send)["msgId"] for send in sends}
        assert stored(connection) == ["a"]


@pytest.mark.parametrize("off", [None, 0])
def test_turning_it_off_and_on(client, off):
    first = told(client, message("a"))
    set_window(client)
    assert told(client, message("a")) == first
    set_window(client, seconds=off)
    told(client, message("a"))
    meanwhile = told(client, message("b", 3))
    set_window(client)
    client.create_topic("t", 2)  # That keeps the attribute, and hides the queue.
    assert told(client, message("b")) == meanwhile
    client.create_topic("t", QUEUES)
    assert stored(client) == ["a", "a", "b"]


@pytest.mark.parametrize("value", ["-1", "86401", "soon"])
def test_a_bad_window_is_refused(client, value):
    reply = client.call(create_topic_request("t", attributes=f"+idempotence.seconds={value}"))
    assert (reply.code, "from 0 to 86400" in reply.remark) == (Response.INVALID_PARAMETER, True)


def test_the_window_ends_though_resends_go_on(client):
    set_window(client)
    first = told(client, message("a"))
    set_window(client, seconds=1)
    wait_until("a second copy", lambda: told(client, message("a")) != first)
    assert stored(client) == ["a", "a"]


def test_the_wall_clock_counts_only_at_a_start(ramjet, faults):
    broker = with_window(faults.broker(ramjet))
    with broker.connect() as connection:
        old = told(connection, message("old"))
        faults.set_clock_ahead(2 * HOUR_S)
        assert told(connection, message("old")) == old
        new = told(connection, message("new"))
    with restarted(broker) as connection:
        assert told(connection, message("new")) == new
        assert told(connection, message("old")) != old
    faults.set_clock_ahead(0)
    with restarted(broker) as connection:
        assert told(connection, message("new")) == new


@each_ending
def test_a_busy_topic_does_not_push_out_a_quiet_one(ramjet, ending):
    broker = with_window(ramjet.broker(idempotenceMaxKeys=100))
    quiet = [message(f"q{number}", topic="quiet") for number in range(10)]
    busy = [message(f"b{number}", number % QUEUES) for number in range(300)]
    with broker.connect() as connection:
        set_window(connection, "quiet")
        firsts = [reply.ok().fields for reply in connection.pipeline(quiet + busy)]
    with restarted(broker, ending) as connection:
        agains = [reply.ok().fields for reply in connection.pipeline(quiet + busy[-90:])]
        assert agains == firsts[:10] + firsts[-90:]
        assert told(connection, busy[-91]) != firsts[-91]


def test_a_long_key_counts_as_several(ramjet):
    with with_window(ramjet.broker(idempotenceMaxKeys=10)).connect() as connection:
        first = told(connection, message("a"))
        told(connection, message("k" * 9 * 64))
        assert told(connection, message("a")) == first
        told(connection, message("b"))
        assert told(connection, message("a")) != first


class Crowd:
    """Several connections that all send the same messages, each to queues of its own choice."""

    CONNECTIONS = 4

    def __init__(self):
        self.groups = []
        self.places = {}  # By key: the log offset of the first acknowledgement.

    def add(self, count):
        for _ in range(count):
            number = len(self.groups)
            self.groups.append([f"{number}.{part}" for part in range(3 if number % 5 == 0 else 1)])

    def frames(self, seed):
        chance = random.Random(seed)
        sends = [
            (batch(keys, queue_id) if len(keys) > 1 else message(keys[0], queue_id))
            for keys in self.groups
            for queue_id in [chance.randrange(QUEUES)]
        ]
        return b"".join(replace(send, opaque=at).encode() for at, send in enumerate(sends))

    def send_all(self, broker, kill_at=None):
        """With `kill_at`, the broker is killed once that group has been acknowledged."""
        reached = threading.Event()

        def write(connection, frames):
            with suppress(ConnectionError):
                connection.write(frames)

        def read(connection):
            replies = []
            with suppress(ConnectionError):
                while len(replies) < len(self.groups):
                    replies.append(connection.read())
                    if replies[-1].opaque == kill_at:
                        reached.set()
            return replies

        frames = [self.frames(seed) for seed in range(self.CONNECTIONS)]
        with ExitStack() as stack:
            connections = [stack.enter_context(broker.connect()) for _ in frames]
            pool = stack.enter_context(ThreadPoolExecutor(2 * len(connections)))
            answers = pool.map(read, connections)
            writes = pool.map(write, connections, frames)
            if kill_at is not None:
                assert reached.wait(DEADLINE_S)
                broker.kill()
            list(writes)
            replies = [reply for each in answers for reply in each]
        assert kill_at is not None or len(replies) == len(frames) * len(self.groups)
        for reply in replies:
            ids = reply.ok().fields["msgId"].split(",")
            for key, place in zip(self.groups[reply.opaque], map(log_offset_of, ids), strict=True):
                assert self.places.setdefault(key, place) == place

    def check(self, broker):
        with broker.connect() as connection:
            found = [(record.body.decode(), record.log_offset) for record in records(connection)]
        assert sorted(found) == sorted(self.places.items())
        assert set(self.places) == {key for keys in self.groups for key in keys}


@pytest.mark.parametrize("mode", ["ASYNC_FLUSH", "SYNC_FLUSH"])
@pytest.mark.parametrize("kills", [0, 3])
def test_each_key_once_though_all_loops_send_it(ramjet, mode, kills):
    settings = {"flushDiskType": mode, "syncFlushTimeout": 60_000} | LOOPS
    broker = with_window(ramjet.broker(mappedFileSizeCommitLog=128 << 10, **settings))
    crowd = Crowd()
    for _ in range(kills):
        crowd.add(400)
        crowd.send_all(broker, kill_at=len(crowd.groups) - 390)
        broker.start()
    crowd.add(400 if kills else 1500)
    crowd.send_all(broker)
    crowd.check(broker)
