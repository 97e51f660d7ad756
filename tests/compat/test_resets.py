"""Resetting a group's offsets."""

import time

import pytest

from compat.clients import bodies, by_queue_id, eventually, numbered, unique
from compat.drivers import CLIENTS
from compat.scene import each_client, each_java_client
from support.wire import heartbeat_request

pytestmark = pytest.mark.lengthy

OLD, NEW = numbered(5, "old"), numbered(5, "new")
END = -1


def fill(scene, topic, queue_count=1):
    """Give each queue OLD and NEW, and return the time of the first of NEW in queue 0."""
    for queue_id in range(queue_count):
        scene.append(topic, OLD, queue_id)
    time.sleep(0.5)
    for queue_id in range(queue_count):
        scene.append(topic, NEW, queue_id)
    last_old, first_new = scene.stored(topic, 10)[4:6]
    assert last_old.store_ms < first_new.store_ms
    return first_new.store_ms


def wait_times(consumer, body, count):
    eventually(f"{body} {count} times", lambda: bodies(consumer.received()).count(body) >= count)


@pytest.mark.parametrize(
    ("client", "line"), [("java4", "java5"), ("java5", "java4"), ("go", "java4")]
)
def test_a_running_consumer_goes_back_to_a_time(scene, client, line):
    topic = scene.topic(queues=2)
    time_ms = fill(scene, topic, 2)
    consumer = scene.subscriber(client, topic)
    for queue_id in range(2):
        scene.wait_committed(consumer.group, topic, 10, queue_id)

    table = scene.admin(line).invoke("resetOffsetByTimestamp", topic, consumer.group, time_ms, True)
    wanted = {0: 5, 1: scene.expected.offset_at(time_ms, scene.stored(topic, 10, queue_id=1))}
    assert by_queue_id(table) == wanted
    for body in NEW:
        wait_times(consumer, body, 4)
    for queue_id in range(2):
        scene.wait_committed(consumer.group, topic, 10, queue_id)
    passed_over = [each.body for each in consumer.received() if each.offset < 4]
    assert passed_over == OLD[:4] * 2


@each_java_client
def test_mqadmin_resets_a_group_that_is_offline(scene, client):
    topic = scene.topic()
    time_ms = fill(scene, topic)
    first = scene.subscriber(client, topic)
    scene.wait_committed(first.group, topic, 10)
    scene.wait_route(f"%RETRY%{first.group}", 1, 1)
    first.close()

    scene.mqadmin(client, "resetOffsetByTime", "-g", first.group, "-t", topic, "-s", time_ms)
    scene.wait_committed(first.group, topic, 5)
    second = scene.subscriber(client, topic, group=first.group)
    assert bodies(second.wait_for(NEW)) == NEW
    scene.wait_committed(first.group, topic, 10)


def test_only_force_moves_an_offset_forwards(scene):
    topic = scene.topic()
    fill(scene, topic)
    group, member = unique("group"), scene.connect()
    member.call(heartbeat_request("member", group, {topic: "*"})).ok()
    member.commit_offset(group, topic, 0, 3)
    table = scene.admin("java5").invoke("resetOffsetByTimestamp", topic, group, END, False)
    assert by_queue_id(table) == {0: 3 if scene.expected.honours_force else 10}


def test_lite_consumers_go_to_an_offset(scene):
    if not scene.expected.resets_one_queue:
        pytest.xfail("this broker resets only by time")
    topic = scene.topic()
    fill(scene, topic)
    consumers = [scene.subscriber(client, topic, "lite") for client in CLIENTS]
    admin = scene.admin("java5")
    for consumer in consumers:
        scene.wait_committed(consumer.group, topic, 10)
        admin.invoke("resetOffsetByQueueId", scene.broker.address, consumer.group, topic, 0, 8)
    for consumer in consumers:
        wait_times(consumer, NEW[-1], 2)
        assert [each.offset for each in consumer.received()] == [*range(8), 8, 8, 9, 9]


@each_client
def test_a_consumer_that_is_stuck_skips_its_backlog(scene, client):
    if not scene.expected.resets_stuck_consumers:
        pytest.xfail("this broker tells of a reset only in the answer to a pull")
    topic = scene.topic()
    scene.append(topic, [b"first"])
    scene.connect().send(topic, b"poison", properties={"failures": "1000000"})
    # More than a client will hold, so that it stops pulling.
    end = scene.append(topic, numbered(1200))
    consumer = scene.subscriber(client, topic, orderly=True)
    scene.wait_committed(consumer.group, topic, 1)
    wait_times(consumer, b"poison", 30)

    scene.admin("java4").invoke("resetOffsetByTimestamp", topic, consumer.group, END, True)
    scene.append(topic, [b"after"])
    assert set(bodies(consumer.wait_for([b"after"]))) == {b"first", b"poison", b"after"}
    scene.wait_committed(consumer.group, topic, end + 1)
