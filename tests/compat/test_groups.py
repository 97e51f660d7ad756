"""Clustering, rebalancing and broadcasting."""

import pytest

from compat.clients import Queue, bodies, eventually, numbered, unique
from compat.drivers import CLIENTS
from compat.scene import each_client
from support.codes import Request
from support.wire import dump_json, heartbeat_request, request


def wait_divided(members, queue_count):
    def divided():
        shares = [member.assigned() for member in members]
        every = [queue for share in shares for queue in share]
        return all(shares) and len(every) == len(set(every)) == queue_count

    eventually("each queue to have one owner", divided)


def wait_exclusive(scene, topic, members, queue_count):
    """Send rounds until one reaches only each queue's owner. No round may lose a message.

    A member that is giving up a queue may still deliver from it, so early rounds can overlap.
    """
    wait_divided(members, queue_count)

    def round_is_exclusive():
        body = unique("round").encode()
        for queue_id in range(queue_count):
            scene.append(topic, [body], queue_id)

        def sources():
            return [{m.queue for m in each.received() if m.body == body} for each in members]

        eventually("a round to arrive", lambda: len(set().union(*sources())) == queue_count)
        return sources() == [member.assigned() for member in members]

    eventually("each message to reach its queue's owner alone", round_is_exclusive)


@each_client
def test_members_divide_the_queues_and_hand_them_back(scene, client):
    topic = scene.topic(queues=4)
    first = scene.subscriber(client, topic)
    wait_exclusive(scene, topic, [first], 4)

    second = scene.subscriber(client, topic, group=first.group)
    wait_exclusive(scene, topic, [first, second], 4)
    assert len(first.assigned()) == len(second.assigned()) == 2

    second.close()
    wait_exclusive(scene, topic, [first], 4)


def test_one_group_of_all_clients(scene):
    topic = scene.topic(queues=6)
    group = unique("group")
    members = [scene.subscriber(client, topic, group=group) for client in CLIENTS]
    wait_exclusive(scene, topic, members, 6)
    assert [len(member.assigned()) for member in members] == [2, 2, 2]


@each_client
@pytest.mark.parametrize("leaves_by", ["unregistering", "disconnecting"])
def test_a_member_is_told_when_another_joins_and_leaves(scene, client, leaves_by):
    topic = scene.topic(queues=2)
    consumer = scene.subscriber(client, topic)
    consumer.wait_assigned(2)
    eventually("the notice of its own joining", consumer.rebalance_notices)

    seen = consumer.rebalance_notices()
    other = scene.connect()
    subscriptions = {topic: "*", f"%RETRY%{consumer.group}": "*"}
    other.call(heartbeat_request("other", consumer.group, subscriptions)).ok()
    eventually("the notice of the joining", lambda: consumer.rebalance_notices() > seen)
    consumer.wait_assigned(1)

    seen = consumer.rebalance_notices()
    if leaves_by == "unregistering":
        leave = request(Request.UNREGISTER_CLIENT, clientID="other", consumerGroup=consumer.group)
        other.call(leave).ok()
    else:
        other.close()
    eventually("the notice of the leaving", lambda: consumer.rebalance_notices() > seen)
    consumer.wait_assigned(2)


@each_client
def test_each_group_gets_every_message(scene, client):
    topic = scene.topic(queues=2)
    consumers = [scene.subscriber(client, topic) for _ in range(2)]
    given = numbered(20)
    scene.producer(client).send(topic, given)
    for consumer in consumers:
        assert sorted(bodies(consumer.wait_for(given))) == given


@each_client
def test_broadcasting_reaches_every_member(scene, client):
    topic = scene.topic(queues=2)
    group = unique("group")
    members = [scene.subscriber(client, topic, group=group, model="BROADCASTING") for _ in range(2)]
    given = numbered(20)
    scene.producer(client).send(topic, given)
    for member in members:
        received = member.wait_for(given)
        assert sorted(bodies(received)) == given
        assert {message.queue for message in received} == {Queue(topic, 0), Queue(topic, 1)}


@each_client
def test_orderly_consumers_hold_their_queues_locked(scene, client):
    topic = scene.topic()
    consumer = scene.subscriber(client, topic, orderly=True)
    given = numbered(20)
    scene.append(topic, given)
    assert bodies(consumer.wait_for(given)) == given

    queues = [Queue(topic).for_admin()]
    claim = dump_json({"consumerGroup": consumer.group, "clientId": "other", "mqSet": queues})
    broker = scene.connect()

    def granted():
        return broker.call(request(Request.LOCK_BATCH_MQ, claim)).ok().json()["lockOKMQSet"]

    assert granted() == []
    consumer.close()
    assert eventually("the lock to be released", granted) == queues
