"""The C client's consumer, against the servers that --server names."""

import json
import os
import random
import time
import zlib
from contextlib import suppress
from itertools import pairwise

import pytest

from support.codes import Request
from support.consumer_scene import ConsumerScene, numbered, start_broker, unique
from support.consumers import Failed, Queue
from support.records import log_offset_of
from support.servers import Servers
from support.waiting import wait_until
from support.wire import batch_request, dump_json, request, send_request

each_style = pytest.mark.parametrize("style", ["concurrent", "orderly", "polling"])
SEED = int(os.environ.get("RAMJET_SEED") or 1)
NEVER_MS = 3_600_000


@pytest.fixture(scope="module")
def shared_broker(kind, tmp_path_factory):
    with Servers(kind, tmp_path_factory.mktemp("servers")) as servers:
        yield start_broker(servers)


@pytest.fixture
def scene(shared_broker, tmp_path):
    with ConsumerScene(shared_broker, tmp_path) as scene:
        yield scene


def now_ms():
    return time.time_ns() // 1_000_000


def bodies(messages):
    return [message.body for message in messages]


def attempts(consumer, body):
    return [message for message in list(consumer.received) if message.body == body]


def next_millisecond():
    start = now_ms()
    wait_until("the clock to move", lambda: now_ms() > start + 1)
    return now_ms()


# Receiving


@each_style
def test_every_message_comes_once_and_a_close_commits(scene, style):
    scene.create(3)
    sent = [numbered(70, f"q{queue_id}-") for queue_id in range(3)]
    for queue_id, batch in enumerate(sent):
        scene.send(batch[:50], queue_id)
    consumer = scene.started(style, persistConsumerOffsetInterval=NEVER_MS)
    for queue_id, batch in enumerate(sent):
        scene.send(batch[50:], queue_id)
    consumer.wait_for(sum(sent, []))
    consumer.close()

    for queue_id, batch in enumerate(sent):
        got = bodies(each for each in consumer.received if each.queue.id == queue_id)
        assert (sorted(got) if style == "concurrent" else got) == batch
        assert scene.committed(queue_id) == len(batch)
    members = request(Request.GET_CONSUMER_LIST_BY_GROUP, consumerGroup=scene.group)
    assert scene.connect().call(members).code != 0

    scene.send([b"later"])
    assert scene.started(style).wait_for([b"later"]) == [b"later"]


def test_a_message_shows_what_the_broker_stored(scene):
    scene.create(2)
    body = bytes(range(256)) * 40
    properties = {"UNIQ_KEY": "ID-1", "TAGS": "t", "KEYS": "k1 k2", "名": "值"}
    broker = scene.connect()
    compressed = send_request(scene.topic, zlib.compress(body), 1, properties, f=1, g=1234, h=-7)
    offset_id = broker.call(compressed).ok().fields["msgId"]
    consumer = scene.started("concurrent")
    consumer.wait_for([body])

    (got,), (stored,) = consumer.received, broker.pull_all(scene.topic, 1)
    assert (got.queue, got.offset) == (Queue(scene.topic, 1), 0)
    assert (got.id, got.offset_id, got.log_offset) == ("ID-1", offset_id, log_offset_of(offset_id))
    assert (got.flag, got.born_ms, got.store_ms) == (-7, 1234, stored.store_ms)
    assert got.born_host == "{}:{}".format(*broker.socket.getsockname())
    assert got.store_host == scene.broker.address
    assert properties.items() <= got.properties.items()


def test_a_body_that_cannot_be_expanded_comes_with_its_fault_and_blocks_nothing(scene):
    scene.create()
    scene.connect().call(send_request(scene.topic, b"not zlib", f=1)).ok()
    scene.send([b"next"])
    consumer = scene.started("orderly")
    assert consumer.wait_for([b"next"]) == [None, b"next"]
    assert consumer.received[0].fault


def test_bodies_that_expand_past_the_limit_together_come_in_several_pulls(scene):
    scene.create()
    sent = [body * 1000 for body in numbered(9)]
    for body in sent:
        scene.connect().call(send_request(scene.topic, zlib.compress(body), f=1)).ok()
    assert scene.started("orderly", maxExpandedBodySize=12_000).wait_for(sent) == sent


@pytest.mark.parametrize("style", ["concurrent", "orderly"])
def test_a_call_gets_a_batch_from_one_queue(scene, style):
    scene.create(2)
    scene.send(numbered(25, "a"), 0)
    scene.send(numbered(25, "b"), 1)
    consumer = scene.started(style, consumeMessageBatchMaxSize=10)
    consumer.wait_for(numbered(25, "a") + numbered(25, "b"))
    assert sorted(map(len, consumer.calls)) == [5, 5, 10, 10, 10, 10]
    assert all(len({each.queue for each in call}) == 1 for call in consumer.calls)


@pytest.mark.parametrize(("settings", "threads"), [({}, 20), ({"consumeThreadMax": 3}, 3)])
def test_listeners_that_block_get_every_thread_and_no_more(scene, settings, threads):
    scene.create()
    consumer = scene.started("concurrent", **settings)
    scene.send(numbered(100), quick=1)  # After these, one thread is thought to be enough.
    scene.wait_committed(100)
    blocking = [(body, {"block": "1"}) for body in numbered(30)]
    scene.connect().call(batch_request(scene.topic, blocking)).ok()
    wait_until("all threads to be busy", lambda: len(consumer.received) >= threads)
    consumer.call("release")
    consumer.wait_for(numbered(30))
    assert consumer.most_calls_at_once == threads


def test_threads_that_poll_together_share_the_messages(scene):
    scene.create(2)
    consumer = scene.started("pollers", autoCommit=False)
    for queue_id in (0, 1):
        scene.send(numbered(400)[queue_id::2], queue_id)
    assert sorted(consumer.wait_for(numbered(400))) == numbered(400)


@pytest.mark.parametrize("style", ["concurrent", "orderly", "pollers"])
def test_nothing_is_skipped_while_all_else_changes(scene, style):
    print(f"RAMJET_SEED={SEED}")
    rng = random.Random(SEED)
    scene.create(4)
    members, everyone, sent = [], [], []

    def join():
        settings = {"rocketmq.client.rebalance.lockInterval": 20, "pullBatchSize": 5}
        members.append(scene.started(style, pullThresholdForQueue=5, **settings))
        everyone.append(members[-1])

    def leave(member):
        member.call("release")
        rng.choice([member.close, member.close if style == "orderly" else member.kill])()
        members.remove(member)
        join()

    def subscribe_anew(member):
        member.call("unsubscribe", topic=scene.topic)
        member.subscribe(scene.topic)

    def rewind(member):
        with suppress(Failed):  # The queue may be the other's.
            member.call("seek", queue=Queue(scene.topic, rng.randrange(4)), number=0)

    join()
    join()
    for step in range(16):
        batch = numbered(30, f"{step}-")
        scene.send(batch, rng.randrange(4), sleep_ms=rng.choice([0, 2]))
        sent += batch
        rng.choice([leave, subscribe_anew, rewind, rewind])(rng.choice(members))
    wait_until("all", lambda: {body for each in everyone for body in each.bodies()} == set(sent))


def test_a_thousand_queues_are_all_read_and_committed(scene):
    scene.create(1000)
    consumer = scene.started("orderly", persistConsumerOffsetInterval=NEVER_MS)
    assert len(consumer.assigned(scene.topic)) == 1000
    for queue_id in range(0, 1000, 111):
        scene.send([b"%d" % queue_id], queue_id)
    consumer.wait_for(b"%d" % queue_id for queue_id in range(0, 1000, 111))
    consumer.close()
    assert scene.committed(999) == 1


# Selecting


@each_style
def test_tags_are_compared_as_text_and_the_offset_passes_the_others(scene, style):
    scene.create()
    for tag in ("Aa", "BB", "中", "other", "Aa", "BB"):  # Aa and BB have one hash.
        scene.send([tag.encode()], TAGS=tag)
    scene.send([b"untagged"])
    consumer = scene.consumer().subscribe(scene.topic, " Aa || 中 ").start(style)
    wait_until("three", lambda: len(consumer.wait_for([b"Aa"])) == 3)
    if style == "polling":
        consumer.poll()
    scene.wait_committed(7)
    assert sorted(consumer.bodies()) == [b"Aa", b"Aa", "中".encode()]


@pytest.mark.parametrize("group", [{}, {"consumerGroup": ""}], ids=["group", "alone"])
def test_sql_selects_and_a_bad_condition_is_refused(scene, group):
    scene.create()
    for number, body in enumerate(numbered(6)):
        scene.send([body], n=number)
    consumer = scene.consumer(**group).subscribe(scene.topic, sql="n = 1 OR n > 3")
    wanted = [b"m0001", b"m0004", b"m0005"]
    assert consumer.start("polling").wait_for(wanted) == wanted

    with pytest.raises(Failed, match="EREFUSED: SQL condition on"):
        consumer.subscribe(scene.topic, sql="n >")
    scene.send([b"low"], n=0)
    scene.send([b"high"], n=9)
    assert consumer.wait_for([b"high"]) == [*wanted, b"high"]
    with pytest.raises(Failed, match="EREFUSED: SQL condition on"):
        scene.consumer(**group).subscribe(scene.topic, sql="n >").start("concurrent")


def test_subscriptions_change_while_it_runs(scene):
    first, second = scene.create(), scene.create(topic=unique("second"))
    consumer = scene.consumer().subscribe(first, "a").start("orderly")
    consumer.subscribe(first, "b").subscribe(second)
    scene.send([b"a"], TAGS="a")
    scene.send([b"b"], TAGS="b")
    assert consumer.wait_for([b"b"]) == [b"b"]

    consumer.call("unsubscribe", topic=first)
    assert consumer.assigned(first) == set()
    scene.send([b"while away"], TAGS="b")
    scene.send([b"second"], topic=second)
    assert consumer.wait_for([b"second"]) == [b"b", b"second"]
    with pytest.raises(Failed, match="ENOTFOUND: there is no subscription"):
        consumer.call("unsubscribe", topic=first)
    assert consumer.subscribe(first).wait_for([b"while away"]) == [b"b", b"second", b"while away"]


def test_a_listener_may_unsubscribe_but_not_close(scene):
    scene.create()
    scene.send([b"last"], unsubscribe=1, close=1)
    scene.send([b"behind"])
    consumer = scene.started("orderly")
    scene.wait_committed(1)
    consumer.close()
    assert consumer.bodies() == [b"last"]


# Where it starts


def test_without_a_group_it_starts_first_last_or_at_a_time_and_joins_nothing(scene):
    scene.create()
    scene.send([b"old"])
    next_millisecond()
    scene.send([b"recent"])
    recent_ms = scene.connect().pull_all(scene.topic)[1].store_ms
    tomorrow = time.strftime("%Y%m%d%H%M%S", time.localtime(time.time() + 86400))
    starts = [
        ("FIRST_OFFSET", "", [b"old", b"recent", b"new"]),
        ("LAST_OFFSET", "", [b"new"]),
        ("TIMESTAMP", f"@{recent_ms}", [b"recent", b"new"]),
        ("TIMESTAMP", "", [b"old", b"recent", b"new"]),
        # Apache 4 answers with the nearest message.
        ("TIMESTAMP", tomorrow, [b"recent"] * (scene.broker.kind == "apache4") + [b"new"]),
    ]
    consumers = [
        scene.started(
            "polling", consumerGroup="", consumeFromWhere=f"CONSUME_FROM_{w}", consumeTimestamp=when
        )
        for w, when, _ in starts
    ]
    scene.send([b"new"])
    assert [each.wait_for([b"new"]) for each in consumers] == [wanted for *_, wanted in starts]

    members = request(Request.GET_CONSUMER_LIST_BY_GROUP, consumerGroup="TOOLS_CONSUMER")
    assert scene.connect().call(members).code != 0
    with pytest.raises(Failed, match="EINVAL: a commit needs a consumerGroup"):
        consumers[0].commit()


def test_a_stored_offset_comes_before_a_time(scene):
    scene.create(2)
    for queue_id in (0, 1):
        scene.send(numbered(2, f"old{queue_id}-"), queue_id)
    since_ms = next_millisecond()
    for queue_id in (0, 1):
        scene.send([b"new%d" % queue_id], queue_id)
    broker = scene.connect()
    broker.call(request(200, dump_json({"groupName": scene.group}))).ok()
    broker.commit_offset(scene.group, scene.topic, 0, 1)
    consumer = scene.started(
        "orderly", consumeFromWhere="CONSUME_FROM_TIMESTAMP", consumeTimestamp=f"@{since_ms}"
    )
    # Apache 4 always claims that a young queue has the offset 0.
    replayed = numbered(2, "old1-") * (scene.broker.kind == "apache4")
    got = consumer.wait_for([b"new0", b"new1"])
    assert sorted(got) == [b"new0", b"new1", b"old0-0001", *replayed]


def test_topics_and_queues_that_come_later_are_read_from_their_start(scene):
    settings = {"consumeFromWhere": "CONSUME_FROM_LAST_OFFSET", "pollNameServerInterval": 300}
    consumer = scene.started("concurrent", consumerGroup="", **settings)
    assert "waiting for topic" in consumer.log()
    scene.create(1)
    scene.send([b"first"])
    consumer.wait_for([b"first"])
    scene.create(2)
    scene.send([b"second"], 1)
    assert consumer.wait_for([b"second"]) == [b"first", b"second"]


@each_style
def test_it_follows_a_reset_by_an_operator(scene, style):
    scene.create()
    scene.send(numbered(3))
    consumer = scene.started(style, brokerSuspendMaxTimeMillis=100)
    consumer.wait_for(numbered(3))
    if style == "polling":
        consumer.commit()
    scene.wait_committed(3)
    fields = {"group": scene.group, "topic": scene.topic, "timestamp": 0, "isForce": True}
    scene.connect().call(request(Request.INVOKE_BROKER_TO_RESET_OFFSET, **fields)).ok()
    wait_until("a second pass", lambda: len(consumer.wait_for(numbered(3))) >= 6)
    consumer.close()
    assert sorted(consumer.bodies()) == sorted(numbered(3) * 2)
    assert scene.committed() == 3


# Polling


def test_without_auto_commit_only_a_commit_moves_the_offset(scene):
    scene.create()
    scene.send(numbered(10))
    consumer = scene.started("polling", autoCommit=False)
    polled = consumer.poll_exactly(6)
    consumer.commit(through=polled[1])
    assert scene.committed() == 2
    consumer.commit()
    assert scene.committed() == 6
    consumer.poll_exactly(4)
    assert consumer.poll() == []
    consumer.close()
    assert scene.committed() == 6


def test_auto_commit_waits_for_the_next_poll(scene):
    scene.create()
    scene.send(numbered(10))
    consumer = scene.started("polling")
    consumer.poll_exactly(3)
    consumer.poll_exactly(4)
    scene.wait_committed(3)
    consumer.kill()
    assert scene.started("polling").wait_for([b"m0009"]) == numbered(10)[3:]


def test_queues_are_listed_and_sought(scene):
    scene.create(2)
    scene.send(numbered(3))
    next_millisecond()
    scene.send(numbered(2, "late"))
    consumer = scene.consumer()
    full, empty = consumer.queues(scene.topic)
    assert (full, empty) == (Queue(scene.topic, 0), Queue(scene.topic, 1))
    assert consumer.call("queue_range", queue=full) == [0, 5]
    assert consumer.call("queue_range", queue=empty) == [0, 0]
    with pytest.raises(Failed, match="ENOTFOUND: queue 0 of .* is not this consumer's"):
        consumer.call("seek", queue=full, number=0)

    consumer.subscribe(scene.topic).start("polling")
    assert consumer.assigned(scene.topic) == {full, empty}
    consumer.poll_exactly(1)
    consumer.call("seek", queue=full, number=3)  # What was fetched ahead goes.
    late = consumer.poll_exactly(2)
    assert bodies(late) == numbered(2, "late")
    consumer.call("seek", queue=full, number=1)  # The broker holds a pull by now.
    assert [each.offset for each in consumer.poll_exactly(4)] == [1, 2, 3, 4]
    assert consumer.call("offset_at", queue=full, number=consumer.received[0].store_ms) == 0

    with pytest.raises(Failed, match="EINVAL: offset 6 is outside the queue, .* from 0 to 5"):
        consumer.call("seek", queue=full, number=6)
    with pytest.raises(Failed, match="ENOTFOUND: .* has no queue 2 on broker-a"):
        consumer.call("seek", queue=Queue(scene.topic, 2), number=0)
    with pytest.raises(Failed, match="ENOTFOUND: No route info"):
        consumer.queues("absent")


def test_a_poll_tells_why_nothing_comes_and_goes_on_afterwards(scene):
    scene.create()
    scene.send([b"waiting"])
    broker = scene.connect()
    broker.call(request(200, dump_json({"groupName": scene.group, "consumeEnable": False}))).ok()
    consumer = scene.started("polling")
    with pytest.raises(Failed, match=f"EDENIED: read queue 0 of {scene.topic} on broker-a"):
        consumer.poll(timeout_ms=-1)
    broker.call(request(200, dump_json({"groupName": scene.group}))).ok()
    assert consumer.wait_for([b"waiting"]) == [b"waiting"]


# Failing


def test_a_failed_message_comes_again_and_then_becomes_a_dead_letter(scene):
    scene.create()
    scene.send([b"flaky"], failures=1, UNIQ_KEY="FLAKY")
    scene.send([b"poison"], failures=99, retry_level=1)
    scene.send([b"hopeless"], never=1)
    scene.send([b"much later"], failures=1, retry_level=6)
    scene.send([b"fine"])
    consumer = scene.started("concurrent", maxReconsumeTimes=2)
    assert bodies(scene.dead_letters(2)) == [b"hopeless", b"poison"]
    scene.wait_committed(5)

    times = {
        body: [each.reconsume_times for each in attempts(consumer, body)]
        for body in consumer.bodies()
    }
    once = {body: [0] for body in (b"hopeless", b"much later", b"fine")}
    assert times == {b"flaky": [0, 1], b"poison": [0, 1, 2]} | once
    assert {each.queue.topic for each in consumer.received} == {scene.topic}
    assert [each.id for each in attempts(consumer, b"flaky")] == ["FLAKY"] * 2


def test_the_sixteenth_retry_is_the_last(scene):
    scene.create()
    for times in (15, 16):
        sent = send_request(scene.topic, b"%d" % times, 0, {"failures": "99"}, j=times)
        scene.connect().call(sent).ok()
    scene.started("concurrent")
    scene.wait_committed(2)
    assert bodies(scene.dead_letters(1)) == [b"16"]


def test_only_the_failed_end_of_a_batch_comes_again(scene):
    scene.create()
    scene.send([b"before"])
    scene.send([b"flaky"], failures=1)
    scene.send([b"after"])
    consumer = scene.started("concurrent", consumeMessageBatchMaxSize=3)
    scene.wait_committed(2, topic=f"%RETRY%{scene.group}")
    assert sorted(consumer.bodies()) == [b"after", b"after", b"before", b"flaky", b"flaky"]


def test_an_orderly_failure_is_retried_in_place_and_holds_up_only_its_queue(scene):
    scene.create(2)
    scene.send([b"flaky"], failures=2)
    scene.send([b"poison"], failures=10**6)
    scene.send([b"behind"])
    consumer = scene.started("orderly", suspendCurrentQueueTimeMillis=20)
    wait_until("more than 16 retries", lambda: len(attempts(consumer, b"poison")) > 18)
    scene.send([b"elsewhere"], 1)
    consumer.wait_for([b"elsewhere"])
    consumer.close()

    held = [each for each in consumer.received if each.queue.id == 0]
    assert bodies(held) == [b"flaky"] * 3 + [b"poison"] * (len(held) - 3)
    assert [each.reconsume_times for each in held] == [0, 1, 2, *range(len(held) - 3)]
    assert all(later.seen_ms - earlier.seen_ms >= 20 for earlier, later in pairwise(held[3:]))
    assert scene.committed() == 1


def test_an_orderly_limit_makes_a_dead_letter_and_frees_the_queue(scene):
    scene.create()
    scene.send([b"poison"], failures=99)
    scene.send([b"behind"])
    consumer = scene.started("orderly", maxReconsumeTimes=2, suspendCurrentQueueTimeMillis=10)
    assert consumer.wait_for([b"behind"]) == [b"poison"] * 3 + [b"behind"]
    assert bodies(scene.dead_letters(1)) == [b"poison"]


def test_a_call_past_the_consume_timeout_counts_as_failed(scene):
    scene.create()
    scene.send([b"stuck"], block=1)
    consumer = scene.started("concurrent", consumeTimeoutMillis=300)
    wait_until("a second attempt", lambda: len(consumer.received) >= 2)
    scene.wait_committed(1)
    consumer.call("release")
    consumer.close()
    assert [each.reconsume_times for each in consumer.received[:2]] == [0, 1]
    assert "longer than consumeTimeout" in consumer.log()


def test_the_offset_waits_for_the_oldest_message(scene):
    scene.create()
    scene.send(numbered(2, "before"))
    scene.send([b"stuck"], block=1)
    scene.send(numbered(5, "after"))
    consumer = scene.started("concurrent")
    consumer.wait_for(numbered(5, "after"))
    scene.wait_committed(2)
    consumer.kill()
    heir = scene.started("polling")
    assert heir.wait_for([b"after0004"]) == [b"stuck", *numbered(5, "after")]


def test_a_close_waits_for_the_call_under_way_and_starts_no_other(scene):
    scene.create()
    scene.send(numbered(40), sleep_ms=300)
    consumer = scene.started("orderly", persistConsumerOffsetInterval=NEVER_MS)
    consumer.wait_for([b"m0000"])
    consumer.close()
    assert scene.committed() == len(consumer.received) < 40


# Groups


@pytest.mark.parametrize(
    ("strategy", "shares"),
    [("AVG", [{0, 1}, {2, 3}, {4}]), ("AVG_BY_CIRCLE", [{0, 3}, {1, 4}, {2}])],
)
def test_members_share_the_queues_and_take_over_from_the_dead(scene, strategy, shares):
    scene.create(5)
    members = [
        scene.started("concurrent", instanceName=name, allocateMessageQueueStrategy=strategy)
        for name in "abc"
    ]

    def assigned(members):
        return [{queue.id for queue in each.assigned(scene.topic)} for each in members]

    wait_until("the shares", lambda: assigned(members) == shares)
    for queue_id in range(5):
        scene.send([b"%d" % queue_id], queue_id)
        scene.wait_committed(1, queue_id)
    for member, share in zip(members, shares, strict=True):
        assert sorted(member.wait_for(b"%d" % each for each in share)) == [
            b"%d" % each for each in sorted(share)
        ]
    members[0].kill()
    members[1].close()
    for queue_id in range(5):
        scene.send([b"next%d" % queue_id], queue_id)
    assert len(members[2].wait_for(b"next%d" % each for each in range(5))) == 6


def test_an_orderly_queue_changes_hands_only_after_the_call_under_way(scene):
    scene.create()
    scene.send([b"stuck"], block=1)
    scene.send([b"behind"])
    renewals = {"rocketmq.client.rebalance.lockInterval": 20}
    first = scene.started("orderly", instanceName="b", **renewals)
    first.wait_for([b"stuck"])
    second = scene.started("orderly", instanceName="a", **renewals)
    wait_until("the first to give the queue up", lambda: not first.assigned(scene.topic))
    assert (second.assigned(scene.topic), second.bodies()) == (set(), [])
    first.call("release")
    assert second.wait_for([b"behind"]) == [b"behind"]
    assert first.bodies() == [b"stuck"]


def test_a_commit_for_a_queue_that_has_gone_is_refused(scene):
    scene.create()
    scene.send([b"mine"])
    first = scene.started("polling", instanceName="b", autoCommit=False)
    (message,) = first.poll_exactly(1)
    second = scene.started("polling", instanceName="a")
    wait_until("the first to give the queue up", lambda: not first.assigned(scene.topic))
    with pytest.raises(Failed, match="ENOTFOUND: .* is not this consumer's"):
        first.commit(through=message)
    assert second.wait_for([b"mine"]) == [b"mine"]


# Broadcasting


def offsets_file(scene, name):
    return scene.directory / "offsets" / f"127.0.0.1@{name}" / scene.group / "offsets.json"


@each_style
def test_broadcasting_members_each_get_all_and_keep_their_own_offsets(scene, style):
    scene.create(2)
    scene.send(numbered(3), 0)
    scene.send([b"other"], 1)
    members = [scene.started(style, messageModel="BROADCASTING", instanceName=n) for n in "ab"]
    for member in members:
        assert len(member.wait_for([*numbered(3), b"other"])) == 4
    members[0].close()
    scene.send([b"later"])
    again = scene.started(style, messageModel="BROADCASTING", instanceName="a")
    assert again.wait_for([b"later"]) == [b"later"]
    assert scene.committed() == 0


def test_broadcasting_drops_a_failed_message_and_saves_while_it_runs(scene):
    scene.create()
    scene.send([b"poison"], failures=99)
    consumer = scene.started("concurrent", messageModel="BROADCASTING")
    consumer.wait_logged("dropped the failed message at 0")
    path = offsets_file(scene, "DEFAULT")
    wait_until("the file", lambda: path.exists() and "}:1\n" in path.read_text())
    assert consumer.bodies() == [b"poison"]
    with pytest.raises(Failed, match="EBUSY: another consumer has .*offsets.json"):
        scene.started("concurrent", messageModel="BROADCASTING")


@pytest.mark.parametrize("suffix", ["", ".bak"])
def test_offsets_in_javas_form_are_read_and_those_of_other_topics_kept(scene, suffix):
    scene.create()
    scene.send(numbered(3))
    keys = [json.dumps(Queue(t)._asdict(), indent="\t") for t in (scene.topic, "other")]
    keys = [key.replace('"id"', '"queueId"').replace('"broker"', '"brokerName"') for key in keys]
    path = offsets_file(scene, "DEFAULT")
    path.parent.mkdir(parents=True)
    text = f'\ufeff{{\r\n\t"offsetTable":{{{keys[0]}:2,{keys[1]}:77\r\n\t}}\r\n}}'
    path.with_name(path.name + suffix).write_text(text)
    consumer = scene.started("polling", messageModel="BROADCASTING", autoCommit=False)
    assert consumer.wait_for([b"m0002"]) == [b"m0002"]
    consumer.commit()
    assert f'"{scene.topic}"}}:3' in path.read_text() and '"other"}:77' in path.read_text()


@pytest.mark.parametrize("text", ["{", "{}", '{"offsetTable":{{"topic":"t"}:1}}'])
def test_a_damaged_file_of_offsets_is_named_and_left_alone(scene, text):
    path = offsets_file(scene, "DEFAULT")
    path.parent.mkdir(parents=True)
    path.write_text(text)
    consumer = scene.consumer(messageModel="BROADCASTING")
    with pytest.raises(Failed, match="ECORRUPT: .*offsets.json is damaged"):
        consumer.start("polling")
    consumer.close()
    assert path.read_text() == text


# Misuse


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"consumerGroup": "../up"}, "group"),
        ({"consumerGroup": "g" * 249}, "group"),
        ({"consumeTimestamp": "2026-01-01"}, "consumeTimestamp"),
        ({"consumeTimestamp": "20260230000000"}, "consumeTimestamp"),
        ({"rocketmq.client.rebalance.lockInterval": 30_000}, "lockInterval must be below"),
        ({"messageModel": "BROADCASTING", "instanceName": "../up"}, "no slash"),
    ],
)
def test_bad_settings_are_named(scene, settings, error):
    with pytest.raises(Failed, match=f"EINVAL: .*{error}"):
        scene.started("polling", **settings)
    assert "offsets" not in os.listdir(scene.directory)


def test_bad_calls_are_refused(scene):
    consumer = scene.consumer()
    for call, error in [
        (lambda: consumer.subscribe("no topic"), "EINVAL: .*topic"),
        (lambda: consumer.subscribe("t", "||"), "EINVAL: .* names no tag"),
        (lambda: consumer.subscribe("t", sql=" "), "EINVAL: the SQL condition is empty"),
        (lambda: consumer.subscribe("t", "x" * 65537), "ETOOBIG"),
        (consumer.poll, "EINVAL: the consumer was not started for polling"),
        (lambda: consumer.start("orderly").commit(), "EINVAL: .* not started for polling"),
        (lambda: consumer.start("polling"), "EINVAL: a consumer can be started only once"),
    ]:
        with pytest.raises(Failed, match=error):
            call()
