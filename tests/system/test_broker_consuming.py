"""Pulls, filters, members and queue locks, in the cases that the official clients hide."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from support.codes import Request, Response
from support.load import Load
from support.waiting import wait_until
from support.wire import (
    Connection,
    batch_request,
    dump_json,
    heartbeat_request,
    pull_request,
    request,
    send_request,
    tag_hash,
)

HOUR_MS = 3_600_000


def bodies(records):
    return [record.body for record in records]


def park(connection, *arguments, **options):
    """Submit a long poll, and return its opaque once the broker holds it."""
    opaque = connection.submit(pull_request("t", *arguments, **{"hold_ms": HOUR_MS} | options))
    connection.max_offset("t")
    assert opaque not in connection.responses
    return opaque


def test_a_pull_for_no_messages_gets_one(client):
    """That is what the Go pull consumer asks for by default."""
    client.pipeline([send_request("t", b"m")] * 2)
    assert len(client.call(pull_request("t", count=0)).ok().records()) == 1


@pytest.mark.parametrize("flush", ["ASYNC_FLUSH", "SYNC_FLUSH"])
def test_a_long_poll_wakes_only_for_a_message_that_passes_its_filter(ramjet, flush):
    broker = ramjet.broker(flushDiskType=flush, eventLoops=2)
    with broker.connect() as sender, broker.connect() as waiter:
        sender.create_topic("t")
        choosy, easy = park(waiter, tags="Aa"), park(waiter)
        for tag in ("other", "BB"):
            sender.send("t", tag.encode(), 0, {"TAGS": tag})
        sender.send("t", b"elsewhere", 1, {"TAGS": "Aa"})
        assert bodies(waiter.response(easy).ok().records())[0] == b"other"
        sender.send("t", b"wanted", 0, {"TAGS": "Aa"})
        woken = waiter.response(choosy).ok()
        assert (bodies(woken.records()), woken.fields["nextBeginOffset"]) == ([b"wanted"], "3")


def test_a_long_poll_that_expires_tells_what_it_passed_over(client):
    endless = park(client, 1)
    empty = client.submit(pull_request("t", 1, hold_ms=100))
    passed = client.submit(pull_request("t", tags="wanted", hold_ms=500))
    client.send("t", b"m", 0, {"TAGS": "other"})
    outcomes = [client.response(opaque) for opaque in (empty, passed)]
    assert [(each.code, each.fields["nextBeginOffset"]) for each in outcomes] == [
        (Response.PULL_NOT_FOUND, "0"),
        (Response.PULL_RETRY_IMMEDIATELY, "1"),
    ]
    assert endless not in client.responses


@pytest.mark.parametrize("flush", ["ASYNC_FLUSH", "SYNC_FLUSH"])
def test_no_wake_up_is_lost_when_a_send_races_with_the_poll(ramjet, flush):
    broker = ramjet.broker(flushDiskType=flush, eventLoops=2)
    with broker.connect() as sender, broker.connect() as waiter:
        sender.create_topic("t")
        for offset in range(300):
            sent = sender.submit(send_request("t", b"m"))
            woken = waiter.call(pull_request("t", 0, offset, hold_ms=HOUR_MS)).ok()
            assert woken.records()[0].queue_offset == offset
            sender.response(sent).ok()


def test_tags_are_compared_as_text_after_a_kill_too(broker, client):
    tags = ["Aa", "polygenelubricants", "中文", "😀"] + ["BB"] * 5000
    assert tag_hash("Aa") == tag_hash("BB")
    client.call(batch_request("t", [(tag.encode(), {"TAGS": tag}) for tag in tags])).ok()
    broker.kill()
    with broker.start().connect() as connection:
        for tag in tags[:4]:
            assert bodies(connection.pull_all("t", tags=tag)) == [tag.encode()]


def evict(store):
    for path in [*store.glob("commitlog/*"), *store.glob("consumequeue/*/*/*")]:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def reader_wake_ups(broker):
    total = 0
    for task in os.scandir(f"/proc/{broker.pid}/task"):
        with open(f"{task.path}/status") as file:
            status = dict(line.split(":", 1) for line in file)
        if status["Name"].strip() == "rj-read":
            total += int(status["voluntary_ctxt_switches"])
    return total


def test_cold_messages_are_read_off_the_event_loop(ramjet):
    load = Load("t", queues=4, connections=2, count=1000)
    broker = ramjet.broker(mappedFileSizeCommitLog=256 << 10)
    with broker.connect() as connection:
        connection.create_topic("t")
    assert load.play(broker) == load.sends_per_round
    broker.restart()
    places = [(queue, offset) for queue in range(4) for offset in range(0, 600, 20)]
    pulls = [pull_request("t", queue, offset) for queue, offset in places]
    with broker.connect() as connection:
        connection.commit_offset("wire", "t", 0, 0)
        idle = reader_wake_ups(broker)
        evict(broker.store)
        for (queue, offset), pulled in zip(places, connection.pipeline(pulls), strict=True):
            assert pulled.ok().records()[0].body == load.promised[queue][offset][0]
        assert reader_wake_ups(broker) > idle
        load.check(connection)

    # Neither a closed connection nor a stop leaves the readers with a dangling pull.
    for end in (Connection.close, lambda _: broker.stop()):
        broker.restart()
        evict(broker.store)
        with broker.connect() as connection:
            connection.write(b"".join(pull.encode() for pull in pulls))
            connection.read().ok()
            end(connection)


def test_deleting_a_topic_ends_its_long_polls(client):
    held = park(client)
    client.call(request(Request.DELETE_TOPIC_IN_BROKER, topic="t")).ok()
    assert client.response(held).code == Response.TOPIC_NOT_EXIST


@pytest.mark.parametrize("flush", ["ASYNC_FLUSH", "SYNC_FLUSH"])
def test_a_busy_topic_is_deleted_and_made_again(ramjet, flush):
    broker = ramjet.broker(
        flushDiskType=flush,
        autoCreateTopicEnable=False,
        eventLoops=3,
        mappedFileSizeCommitLog=1 << 20,
    )
    done = threading.Event()
    gone = Response.TOPIC_NOT_EXIST

    def send():
        count = 0
        with broker.connect() as connection:
            while not done.is_set():
                pair = [send_request("busy", b"busy"), send_request("calm", b"calm")]
                replies = connection.pipeline(pair * 20)
                assert {reply.code for reply in replies[::2]} <= {Response.SUCCESS, gone}
                count += len([reply.ok() for reply in replies[1::2]])
        return count

    def pull():
        with broker.connect() as connection:
            while not done.is_set():
                pulls = [pull_request("busy", 0, at, hold_ms=20, commit=at) for at in (0, 20, 40)]
                for reply in connection.pipeline(pulls):
                    assert reply.code in (0, gone, 19, 21), reply
                    assert set(bodies(reply.records())) <= {b"busy"}

    with broker.connect() as admin, ThreadPoolExecutor() as pool:
        admin.create_topic("calm", 1)
        sending, pulling = pool.submit(send), pool.submit(pull)
        try:
            for _ in range(30):
                admin.create_topic("busy", 1)
                wait_until("a send", lambda: sending.done() or admin.max_offset("busy"))
                admin.call(request(Request.DELETE_TOPIC_IN_BROKER, topic="busy")).ok()
        finally:
            done.set()
        pulling.result()
        count = sending.result()
        admin.create_topic("busy", 1)
        assert admin.send("busy", b"afresh") == 0

    broker.kill()
    with broker.start().connect() as connection:
        assert bodies(connection.pull_all("busy")) == [b"afresh"]
        assert bodies(connection.pull_all("calm")) == [b"calm"] * count
        assert connection.consumer_offset("wire", "busy") == 0


def test_sends_keep_their_order_while_their_topic_is_created(client):
    given = [b"%d" % number for number in range(50)]
    client.pipeline(send_request("new", body) for body in given)
    assert bodies(client.pull_all("new")) == given


def test_a_queue_lock_has_one_owner_and_outlives_its_connection(broker, client):
    def ask(connection, code, owner, queue_ids, group="g"):
        queues = [{"brokerName": broker.name, "queueId": each, "topic": "t"} for each in queue_ids]
        body = dump_json({"consumerGroup": group, "clientId": owner, "mqSet": queues})
        return connection.call(request(code, body)).ok()

    def lock(connection, *arguments):
        granted = ask(connection, Request.LOCK_BATCH_MQ, *arguments).json()["lockOKMQSet"]
        return [queue["queueId"] for queue in granted]

    with broker.connect() as first:
        assert lock(first, "a", [0, 1]) == [0, 1]
    assert lock(client, "b", [0, 1, 2]) == [2]
    assert lock(client, "a", [1, 2]) == [1]
    assert lock(client, "b", [0], "other-group") == [0]
    ask(client, Request.UNLOCK_BATCH_MQ, "b", [0])
    ask(client, Request.UNLOCK_BATCH_MQ, "a", [1])
    assert lock(client, "b", [0, 1]) == [1]


def test_members_come_and_go_on_all_loops_at_once(ramjet):
    broker = ramjet.broker(eventLoops=4)

    def churn(name):
        for number in range(40):
            with broker.connect() as connection:
                joining = connection.submit(heartbeat_request(name, "g", {"t": "a||b"}))
                connection.submit(pull_request("t", group="g", tags=None, hold_ms=HOUR_MS))
                if number % 2:
                    connection.response(joining).ok()

    with broker.connect() as stayer, ThreadPoolExecutor() as pool:
        stayer.create_topic("t")
        stayer.call(heartbeat_request("stayer", "g", {"t": "*"})).ok()
        list(pool.map(churn, "abcd"))
        members = request(Request.GET_CONSUMER_LIST_BY_GROUP, consumerGroup="g")
        alone = {"consumerIdList": ["stayer"]}
        wait_until("the others to leave", lambda: stayer.call(members).json() == alone)
        assert stayer.next_request().code == Request.NOTIFY_CONSUMER_IDS_CHANGED


def test_a_start_from_a_time_holds_on_the_vip_port_too(broker, client):
    beat = heartbeat_request("c", "g", {"t": "*"})
    client.call(replace(beat, body=beat.body.replace(b"FIRST_OFFSET", b"TIMESTAMP"))).ok()
    with Connection(broker.port - 2) as vip:
        assert vip.consumer_offset("g", "t") is client.consumer_offset("g", "t") is None
        assert vip.consumer_offset("other", "t") == 0


def test_a_heartbeat_without_subscriptions_is_asked_for_them(client):
    short = heartbeat_request("c", "g", {})
    short = replace(short, body=dump_json(short.json() | {"withoutSub": True}))
    client.call(heartbeat_request("c", "g", {"t": "*"})).ok()
    assert client.call(short).ok().fields == {"IS_SUB_CHANGE": "true"}
    assert client.call(pull_request("t", group="g", tags=None)).code == Response.PULL_NOT_FOUND


@pytest.mark.parametrize("name", ["INNER_MULTI_DISPATCH", "TIMER_DEL_UNIQKEY"])
def test_what_is_not_supported_is_refused_rather_than_done_wrongly(client, name):
    refused = client.call(send_request("t", b"m", 0, {name: "x"}))
    assert (refused.code, name in refused.remark) == (Response.MESSAGE_ILLEGAL, True)
    assert client.max_offset("t") == 0


def test_a_pull_reads_only_so_much_that_its_filter_rejects(client):
    for _ in range(12):
        client.send("t", bytes(1 << 20), properties={"TAGS": "BB"})  # The hash of Aa.
    reply = client.call(pull_request("t", tags="Aa"))
    assert (reply.code, reply.fields["nextBeginOffset"]) == (Response.PULL_RETRY_IMMEDIATELY, "4")
