"""The C client's consumer against a stand-in: what it asks, and what it makes of bad replies."""

import os
import random
import time
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest

from support.codes import Request, Response
from support.consumer_scene import CONSUMER_SETTINGS, numbered, unique
from support.consumers import Consumer, Failed
from support.stand_in import TOPIC, StandIn, encode_record
from support.waiting import wait_until
from support.wire import FLAG_ONEWAY, dump_json, request

SEED = int(os.environ.get("RAMJET_SEED") or 1)
CLIENT_OFFSETS, RUNNING_INFO = 221, 307
PULL, COMMIT = Request.PULL_MESSAGE, Request.UPDATE_CONSUMER_OFFSET
LOCK, UNLOCK = Request.LOCK_BATCH_MQ, Request.UNLOCK_BATCH_MQ
MEMBERS, SEND_BACK = Request.GET_CONSUMER_LIST_BY_GROUP, Request.CONSUMER_SEND_MSG_BACK
RENEWALS = {"rocketmq.client.rebalance.lockInterval": 20}
QUEUE_KEY = b'{"brokerName":"broker-a","queueId":0,"topic":"t"}'


@pytest.fixture
def server():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def start(server, tmp_path):
    with ExitStack() as stack:

        def start(style, **settings):
            consumer = stack.enter_context(Consumer(tmp_path / f"{unique('consumer')}.log"))
            own = {"namesrvAddr": server.address, "consumerGroup": "g"}
            return (
                consumer.create(**CONSUMER_SETTINGS | own | settings).subscribe(TOPIC).start(style)
            )

        yield start


def refuse(_):
    return request(Response.SYSTEM_ERROR)


def held(server):
    table = server.ask(request(RUNNING_INFO)).ok().json()["mqTable"]
    return sum(info["cachedMsgCount"] for info in table.values())


def reset(body):
    notice = request(Request.RESET_CONSUMER_CLIENT_OFFSET, body, group="g", topic=TOPIC)
    return replace(notice, flag=FLAG_ONEWAY)


# Flow control


@pytest.mark.parametrize(
    ("style", "queues", "size", "setting", "pulls"),
    [
        ("orderly", 1, 1, {"pullThresholdForQueue": 10}, 3),
        ("concurrent", 1, 1, {"pullThresholdForQueue": 10}, 3),
        ("polling", 2, 1, {"pullThresholdForTopic": 10}, 4),
        ("polling", 1, 1, {"pullThresholdForAll": 17}, 5),
        ("orderly", 1, 60_000, {"pullThresholdSizeForQueue": 1}, 5),
        ("polling", 2, 60_000, {"pullThresholdSizeForTopic": 2}, 10),
    ],
)
def test_pulling_pauses_at_a_threshold(server, start, style, queues, size, setting, pulls):
    sent = [body.ljust(size) for body in numbered(48)]
    for queue_id in range(queues):
        server.add(sent[queue_id::queues], queue_id, block=1)
    consumer = start(style, pullBatchSize=4, **setting)
    wait_until("the threshold", lambda: held(server) >= 4 * pulls)
    assert (held(server), len(server.requests(PULL))) == (4 * pulls, pulls)
    consumer.call("release")
    assert sorted(consumer.wait_for(sent)) == sent


def test_pulling_pauses_far_past_a_stuck_message(server, start):
    server.add([b"stuck"], block=1)
    server.add(numbered(40))
    consumer = start("concurrent", pullBatchSize=4, consumeConcurrentlyMaxSpan=10)
    consumer.wait_for(numbered(11))
    wait_until("the others to end", lambda: held(server) == 1)
    assert len(server.requests(PULL)) == 3
    consumer.call("release")
    consumer.wait_for(numbered(40))


@pytest.mark.parametrize(
    ("reply", "settings"),
    [
        (request(Response.PULL_NOT_FOUND, nextBeginOffset=0), {}),
        (request(Response.PULL_RETRY_IMMEDIATELY, nextBeginOffset=0), {}),
        (request(Response.PULL_OFFSET_MOVED, nextBeginOffset=0), {}),
        (request(215), {}),
        (request(Response.SYSTEM_BUSY), {"pullTimeDelayMillsWhenException": 100}),
        (None, {"pullInterval": 100, "pullBatchSize": 1}),
    ],
)
def test_pulls_that_are_answered_at_once_do_not_spin(server, start, reply, settings):
    server.add(numbered(1000))
    if reply:
        server.answers[PULL] = lambda _: reply
    began = time.monotonic()
    start("polling", **settings)
    server.wait_more(PULL, 2)
    assert len(server.requests(PULL)) <= 2 + (time.monotonic() - began) / 0.1


# Replies that are wrong


@pytest.mark.parametrize(
    ("code", "reply"),
    [
        (PULL, request(0, encode_record(0, b"bad"))),
        (PULL, request(0, encode_record(0, b"bad"), nextBeginOffset="x")),
        (PULL, request(0, encode_record(0, b"bad")[:-1], nextBeginOffset=1)),
        (PULL, request(0, encode_record(0, b"bad") * 2, nextBeginOffset=2)),
        (PULL, request(0, encode_record(1, b"bad"), nextBeginOffset=1)),
        (PULL, request(0, encode_record(-1, b"bad"), nextBeginOffset=1)),
        (PULL, request(0, nextBeginOffset=0)),
        (PULL, request(Response.PULL_OFFSET_MOVED, nextBeginOffset=-5)),
        (Request.QUERY_CONSUMER_OFFSET, request(0)),
        (Request.QUERY_CONSUMER_OFFSET, request(0, offset=-1)),
        (Request.GET_MIN_OFFSET, request(0, offset=2**63)),
        (MEMBERS, request(0, b"{")),
        (MEMBERS, request(0, b'{"consumerIdList":7}')),
    ],
)
def test_a_malformed_reply_is_an_error_and_loses_nothing(server, start, code, reply):
    server.add([b"good"])
    server.answers[code] = lambda _: reply
    consumer = start("polling", pullTimeDelayMillsWhenException=10)
    with pytest.raises(Failed, match=f"EPROTO: .*{server.address}"):
        consumer.poll(timeout_ms=-1)
    server.answers.clear()
    assert consumer.wait_for([b"good"]) == [b"good"]


def test_a_failed_query_is_not_taken_for_the_lack_of_an_offset(server, start):
    server.add(numbered(3))
    server.offsets[0] = 1
    server.answers[Request.QUERY_CONSUMER_OFFSET] = refuse
    consumer = start("orderly", consumeFromWhere="CONSUME_FROM_LAST_OFFSET")
    server.answers.clear()
    assert consumer.wait_for([b"m0002"]) == numbered(3)[1:]


def test_the_last_offset_is_stored_at_once(server, start):
    server.add(numbered(3))
    settings = {"consumeFromWhere": "CONSUME_FROM_LAST_OFFSET"}
    start("concurrent", persistConsumerOffsetInterval=10**9, **settings)
    wait_until("the commit", lambda: server.offsets == {0: 3})


def damage(rng, reply):
    texts = ["", "-1", "x", "1", "7", str(2**31), str(2**63 - 1), str(2**63), str(-(2**63))]
    bodies = [b"", b"[]", b'{"consumerIdList":[1,null,{}]}', b'{"lockOKMQSet":[1,{"queueId":[]}]}']
    body = bytearray(reply.body)
    for _ in range(rng.randint(1, 4) if body else 0):
        body[rng.randrange(len(body))] = rng.choice([0, 0x7F, 0x80, 0xFF, rng.randrange(256)])
    keys = [*reply.fields, "minOffset", "suggestWhichBrokerId"]
    return rng.choice(
        [
            replace(reply, code=rng.choice([0, 1, 16, 17, 19, 20, 21, 22, 215, -1])),
            replace(reply, fields={**reply.fields, rng.choice(keys): rng.choice(texts)}),
            replace(reply, body=bytes(body)),
            replace(reply, body=reply.body[: rng.randint(0, len(body))]),
            replace(reply, body=rng.choice(bodies)),
        ]
    )


@pytest.mark.parametrize("style", ["concurrent", "orderly", "polling"])
def test_it_outlives_any_damage_to_replies_and_requests(server, start, style):
    print(f"RAMJET_SEED={SEED}")
    rng = random.Random(SEED)
    for queue_id in range(8):
        server.add(numbered(50), queue_id, TAGS="tag", failures=1)
    hurried = {
        "pullTimeDelayMillsWhenException": 1,
        "suspendCurrentQueueTimeMillis": 10,
        "rocketmq.client.rebalance.waitInterval": 10,
    }
    consumer = start(style, pullBatchSize=2, maxReconsumeTimes=0, **hurried | RENEWALS)

    def answer(asked):
        if rng.random() < 0.003:
            return b"\0\0\0\4\xff\xff\xff\xff"
        return damage(rng, server.usual(asked)) if rng.random() < 0.5 else server.usual(asked)

    codes = [PULL, COMMIT, LOCK, UNLOCK, MEMBERS, SEND_BACK, Request.QUERY_CONSUMER_OFFSET]
    server.answers = dict.fromkeys([*codes, Request.GET_MIN_OFFSET], answer)
    rewind = reset(b'{"offsetTable":{%s:0}}' % QUEUE_KEY)

    def has_had_enough():
        for command in (damage(rng, rewind), rewind, request(RUNNING_INFO)):
            server.tell(command)
        if style == "polling":
            with suppress(Failed):
                consumer.poll(timeout_ms=0)
                consumer.commit()
        return len(server.heard) > 1500

    wait_until("many replies", has_had_enough)
    server.answers = {}
    fresh = len(server.queues)
    server.add([b"alive"], fresh)
    server.answers[PULL] = lambda asked: (
        server.usual(asked) if asked.fields["queueId"] == str(fresh) else refuse(asked)
    )
    consumer.wait_for([b"alive"])


# Requests that fail


def test_a_start_fails_if_the_broker_denies_the_heartbeat(server, start):
    server.answers[Request.HEART_BEAT] = lambda _: request(Response.NO_PERMISSION)
    with pytest.raises(Failed, match="EDENIED"):
        start("concurrent")
    assert server.requests(PULL) == []


def test_a_commit_that_is_refused_fails_the_call_and_the_close(server, start):
    server.add(numbered(2))
    server.answers[COMMIT] = refuse
    consumer = start("polling")
    consumer.poll_exactly(2)
    for call in (consumer.commit, consumer.close):
        with pytest.raises(Failed, match="EREFUSED: commit queue 0 of t on broker-a"):
            call()


def test_a_message_that_cannot_be_sent_back_is_retried_here(server, start):
    server.add([b"flaky"], failures=1)
    server.answers[SEND_BACK] = refuse
    consumer = start("concurrent")
    consumer.wait_logged("send back a message")
    assert server.offsets.get(0, 0) == 0 or len(consumer.received) == 2
    wait_until("the commit", lambda: server.offsets.get(0) == 1)
    consumer.close()
    assert [each.reconsume_times for each in consumer.received] == [0, 1]


def test_an_orderly_dead_letter_that_cannot_be_stored_holds_up_its_queue(server, start):
    server.add([b"poison"], never=1)
    server.add([b"behind"])
    server.answers[SEND_BACK] = refuse
    consumer = start("orderly", suspendCurrentQueueTimeMillis=10)
    server.wait_more(SEND_BACK, 3)
    assert set(consumer.bodies()) == {b"poison"}
    server.answers.clear()
    consumer.wait_for([b"behind"])


def test_what_was_pulled_is_delivered_though_the_broker_has_deleted_it(server, start):
    server.add(numbered(10))
    moved = request(Response.PULL_OFFSET_MOVED, nextBeginOffset=8, minOffset=8)
    server.answers[PULL] = lambda a: moved if a.fields["queueOffset"] == "4" else server.usual(a)
    consumer = start("polling", pullBatchSize=4)
    wait_until("both parts", lambda: held(server) == 6)
    assert [each.offset for each in consumer.poll_exactly(6)] == [0, 1, 2, 3, 8, 9]


# Locks


def test_an_orderly_consumer_stops_when_it_cannot_renew_its_lock(server, start):
    consumer = start("orderly", **RENEWALS | {"rocketmq.client.rebalance.lockMaxLiveTime": 500})
    server.answers[LOCK] = refuse
    server.wait_more(LOCK, 2)
    wait_until("the lock to lapse", lambda: not consumer.assigned(TOPIC))
    server.add([b"waits"])
    server.wait_more(LOCK, 10)
    assert consumer.bodies() == []
    server.answers.clear()
    consumer.wait_for([b"waits"])


def test_after_another_has_had_the_lock_it_goes_on_from_the_stored_offset(server, start):
    server.add([b"stuck"], block=1)
    server.add(numbered(5))
    consumer = start("orderly", **RENEWALS)
    consumer.wait_for([b"stuck"])
    server.answers[LOCK] = lambda _: request(0, dump_json({"lockOKMQSet": []}))
    wait_until("the lock to go", lambda: not consumer.assigned(TOPIC))
    consumer.call("release")
    server.offsets[0] = 4
    server.answers.clear()
    assert consumer.wait_for([b"m0004"]) == [b"stuck", b"m0003", b"m0004"]


def test_a_queue_that_must_go_stays_locked_through_the_call_under_way(server, start):
    server.add([b"stuck", b"behind"], block=1)
    consumer = start("orderly", **RENEWALS)
    consumer.wait_for([b"stuck"])
    server.members.append("0.0.0.0@first")
    server.tell(replace(request(Request.NOTIFY_CONSUMER_IDS_CHANGED), flag=FLAG_ONEWAY))
    wait_until("the queue to be given up", lambda: not consumer.assigned(TOPIC))
    server.wait_more(LOCK, 15)
    assert server.requests(UNLOCK) == []
    consumer.call("release")
    wait_until("the unlock", lambda: server.requests(UNLOCK))
    assert (consumer.bodies(), server.offsets) == ([b"stuck"], {0: 1})


def test_a_close_commits_then_unlocks_then_leaves(server, start):
    server.add(numbered(2))
    consumer = start("orderly", persistConsumerOffsetInterval=10**9)
    consumer.wait_for(numbered(2))
    consumer.close()
    steps = (COMMIT, UNLOCK, Request.UNREGISTER_CLIENT)
    assert tuple(each.code for each in server.heard if each.code in steps)[-3:] == steps
    assert server.offsets == {0: 2}


def test_one_request_locks_all_queues_of_a_broker(server, start):
    server.add([], queue_id=99)
    start("orderly")
    assert [len(each.json()["mqSet"]) for each in server.requests(LOCK)] == [100]


# Slaves


def test_it_reads_where_it_is_told_to_but_lets_no_slave_move_it_back(server, start):
    with StandIn() as slave:
        server.other_nodes[1] = slave.address
        server.add(numbered(6))
        slave.add(numbered(4))

        def answer(node, suggestion):
            def pull(asked):
                reply = node.usual(asked)
                if node is slave and not reply.body:
                    return request(21, nextBeginOffset=1, suggestWhichBrokerId=0)
                return replace(reply, fields={**reply.fields, "suggestWhichBrokerId": suggestion})

            node.answers[PULL] = pull

        answer(server, "1")
        answer(slave, "1")
        consumer = start("orderly", pullBatchSize=2)
        assert consumer.wait_for([b"m0005"]) == numbered(6)
        assert [each.fields["queueOffset"] for each in slave.requests(PULL)[:2]] == ["2", "4"]
        consumer.close()
        assert (server.offsets, slave.offsets) == ({0: 6}, {})


def test_what_a_slave_lacks_is_read_from_the_master(server, start):
    with StandIn() as slave:
        server.other_nodes[1] = slave.address
        server.add(numbered(6))
        slave.add(numbered(6))
        moved = request(Response.PULL_OFFSET_MOVED, nextBeginOffset=4, minOffset=4)
        slave.answers[PULL] = lambda a: moved if a.fields["queueOffset"] < "4" else slave.usual(a)

        def advise_the_slave(asked):
            reply = server.usual(asked)
            return replace(reply, fields={**reply.fields, "suggestWhichBrokerId": "1"})

        server.answers[PULL] = advise_the_slave
        consumer = start("orderly", pullBatchSize=2)
        assert consumer.wait_for([b"m0005"]) == numbered(6)
        assert slave.requests(PULL)
        consumer.close()


def test_a_slave_that_lacks_the_groups_offset_does_not_make_it_start_at_the_end(server, start):
    with StandIn() as slave:
        server.other_nodes[1] = slave.address
        server.add(numbered(3))
        slave.add(numbered(3))
        server.offsets[0] = 1
        server.answers[Request.QUERY_CONSUMER_OFFSET] = lambda _: bytes(4)  # Ends the connection.
        consumer = start("concurrent", consumeFromWhere="CONSUME_FROM_LAST_OFFSET")
        assert slave.requests(Request.GET_MAX_OFFSET) == []
        wait_until("the slave to be asked", lambda: slave.requests(Request.QUERY_CONSUMER_OFFSET))
        server.answers.clear()
        assert sorted(consumer.wait_for(numbered(3)[1:])) == numbered(3)[1:]
        consumer.close()


# What brokers ask


def test_it_obeys_a_reset_and_tells_its_offsets(server, start):
    server.add(numbered(3))
    consumer = start("orderly")
    wait_until("the commit", lambda: server.offsets == {0: 3})
    (offset,) = (
        server.ask(request(CLIENT_OFFSETS, topic=TOPIC)).json()["messageQueueTable"].values()
    )
    assert offset == 3
    server.tell(reset(b'{"offsetTable":{%s:-1}}' % QUEUE_KEY))
    consumer.wait_logged("malformed reset")
    server.tell(reset(b'{"offsetTable":{%s:1}}' % QUEUE_KEY))
    wait_until("a second pass", lambda: len(consumer.received) == 5)
    assert consumer.bodies()[3:] == numbered(3)[1:]
    assert server.ask(request(309)).code == Response.REQUEST_CODE_NOT_SUPPORTED


def test_members_with_one_id_are_told_so(server, start):
    server.members = ["127.0.0.1@twin"] * 2
    assert "give each its own instanceName" in start("polling", instanceName="twin").log()
