"""Orderly consumers: hand-overs, restarts and failing messages."""

import itertools
import math
import threading
from contextlib import contextmanager

import pytest

from compat.clients import Queue, bodies, eventually, unique
from compat.drivers import JAVA
from compat.scene import each_client
from support.codes import Request
from support.wire import Refused, dump_json, request

pytestmark = pytest.mark.lengthy

QUEUE_IDS = (0, 1)
ROUND_S = 0.1


@contextmanager
def traffic(scene, topic):
    """Keep sending to every queue, for as long as the broker is up. A queue stands for a key."""
    stopping = threading.Event()

    def send():
        while not stopping.wait(ROUND_S):
            try:
                with scene.broker.connect() as connection:
                    for queue_id in QUEUE_IDS:
                        connection.send(topic, b"next", queue_id)
            except (OSError, Refused):
                continue

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        stopping.set()
        sender.join()


def ends_of(scene, topic):
    with scene.broker.connect() as connection:
        return [connection.max_offset(topic, queue_id) for queue_id in QUEUE_IDS]


def wait_consumed(scene, topic, members):
    """Until the last message of each queue has come."""
    lasts = {(queue_id, end - 1) for queue_id, end in enumerate(ends_of(scene, topic))}

    def seen():
        return {(each.queue.id, each.offset) for member in members for each in member.received()}

    eventually("the queues to be consumed", lambda: lasts <= seen())


def wait_active(scene, topic, members):
    """Until each member has consumed a message that is yet to be sent, and each queue has one."""
    ends = ends_of(scene, topic)

    def is_active():
        fresh = [
            {each.queue.id for each in member.received() if each.offset >= ends[each.queue.id]}
            for member in members
        ]
        return all(fresh) and set().union(*fresh) == set(QUEUE_IDS)

    eventually("all members and queues to be active", is_active)


def assert_in_order(members, most_hand_overs):
    """A hand-over may repeat what was not committed. Nothing may come early."""
    for queue_id in QUEUE_IDS:
        timeline = sorted(
            (message.seen_ms, message.offset, member.name)
            for member in members
            for message in member.received()
            if message.queue.id == queue_id
        )
        firsts = list(dict.fromkeys(offset for _, offset, _ in timeline))
        assert firsts == list(range(len(firsts)))
        # Two members that consume a queue at once take turns with every message.
        turns = [name for name, _ in itertools.groupby(name for _, _, name in timeline)]
        assert len(turns) - 1 <= most_hand_overs, timeline


@each_client
def test_order_holds_as_members_come_and_go(scene, client):
    """The Go client does not unlock a queue that it gives up, so there the lock has to expire."""
    scene.share("brief-locks")
    topic = scene.topic(len(QUEUE_IDS))
    first = scene.subscriber(client, topic, orderly=True)
    with traffic(scene, topic):
        wait_active(scene, topic, [first])
        second = scene.subscriber(client, topic, orderly=True, group=first.group)
        wait_active(scene, topic, [first, second])
    # A closed member's deliveries can no longer be fetched, so it must have none to come.
    wait_consumed(scene, topic, [first, second])
    first.close()
    with traffic(scene, topic):
        wait_active(scene, topic, [second])
    wait_consumed(scene, topic, [first, second])
    assert_in_order([first, second], most_hand_overs=1)


def claim(scene, group, topic):
    """Which queues a member gets that comes back first, and takes them all for its own."""
    queues = [Queue(topic, queue_id).for_admin() for queue_id in QUEUE_IDS]
    body = dump_json({"consumerGroup": group, "clientId": "early", "mqSet": queues})
    with scene.broker.connect() as connection:
        granted = connection.call(request(Request.LOCK_BATCH_MQ, body)).ok().json()["lockOKMQSet"]
        connection.call(request(Request.UNLOCK_BATCH_MQ, body)).ok()
    return granted


@pytest.mark.starts_servers
def test_order_holds_through_a_crash_of_the_broker(scene):
    broker = scene.use_own_broker()
    topic = scene.topic(len(QUEUE_IDS))
    # A Go member would keep a queue from its partner for a minute, so it is alone in its group.
    go = [scene.subscriber("go", topic, orderly=True)]
    group = unique("group")
    java = [scene.subscriber(client, topic, orderly=True, group=group) for client in JAVA]
    for member in java:
        member.wait_assigned(1)
    with traffic(scene, topic):
        for members in (go, java):
            wait_active(scene, topic, members)
        broker.kill()
        broker.start()
        if scene.expected.keeps_locks:
            assert claim(scene, go[0].group, topic) == []
        for members in (go, java):
            wait_active(scene, topic, members)
    wait_consumed(scene, topic, go)
    wait_consumed(scene, topic, java)
    assert_in_order(go, most_hand_overs=0)
    # There and back again, once as the members join and once as they return.
    assert_in_order(java, most_hand_overs=4 if scene.expected.keeps_locks else math.inf)


@each_client
def test_a_failing_message_holds_up_its_queue_and_no_other(scene, client):
    topic = scene.topic(len(QUEUE_IDS))
    broker = scene.connect()
    broker.send(topic, b"flaky", properties={"failures": "3"})
    broker.send(topic, b"poison", properties={"failures": "1000000"})
    broker.send(topic, b"behind")
    consumer = scene.subscriber(client, topic, orderly=True)
    eventually("retries", lambda: bodies(consumer.received()).count(b"poison") >= 3)
    scene.append(topic, [b"elsewhere"], queue_id=1)
    consumer.wait_for([b"elsewhere"])
    scene.wait_committed(consumer.group, topic, 1)

    held = [each for each in consumer.received() if each.queue.id == 0]
    held.sort(key=lambda message: message.seen_ms)
    assert bodies(held) == [b"flaky"] * 4 + [b"poison"] * (len(held) - 4)
