"""What a broker keeps when it stops."""

import pytest

from compat.clients import Queue, bodies, numbered, persistently
from compat.drivers import CLIENTS
from support.codes import Response
from support.wire import pull_request

pytestmark = [pytest.mark.lengthy, pytest.mark.starts_servers]


def test_running_consumers_are_never_sent_back(scene):
    broker = scene.use_own_broker()
    topic = scene.topic()
    consumers = [scene.subscriber(client, topic) for client in CLIENTS]
    given = numbered(200)
    scene.append(topic, given)
    for consumer in consumers:
        scene.wait_committed(consumer.group, topic, len(given))

    for restart in range(3):
        broker.restart()
        with broker.connect() as connection:
            for consumer in consumers:
                assert connection.consumer_offset(consumer.group, topic) >= 200
        given += numbered(10, f"restart-{restart}")
        scene.append(topic, given[-10:])

    for consumer in consumers:
        scene.wait_committed(consumer.group, topic, len(given))
        offsets = [message.offset for message in consumer.wait_for(given)]
        # A client that gives up its queue meanwhile may repeat what it had not yet committed.
        assert [offset for offset in offsets if offset < 200] == list(range(200))


def test_stopped_groups_resume_after_a_restart(scene):
    broker = scene.use_own_broker()
    topic = scene.topic()
    old, new = numbered(50, "old"), numbered(10, "new")
    scene.append(topic, old)
    consumers = {client: scene.subscriber(client, topic) for client in CLIENTS}
    for consumer in consumers.values():
        scene.wait_committed(consumer.group, topic, len(old))
        consumer.close()

    broker.restart()
    scene.append(topic, new)
    resumed = [scene.subscriber(each, topic, group=consumers[each].group) for each in CLIENTS]
    for consumer in resumed:
        scene.wait_committed(consumer.group, topic, len(old + new))
        assert bodies(consumer.received()) == new


@pytest.mark.parametrize("flush", ["ASYNC_FLUSH", "SYNC_FLUSH"])
def test_messages_and_topics_survive_a_kill(scene, flush):
    broker = scene.use_own_broker(flushDiskType=flush)
    topic, closed = scene.topic(), scene.topic(queues=3, perm=2)
    producers = {client: scene.producer(client) for client in CLIENTS}
    given = []
    for client, producer in producers.items():
        given += numbered(20, client)
        producer.send(topic, given[-20:-10])
        producer.send(topic, given[-10:], "batch")

    broker.kill()
    broker.start()
    scene.wait_route(closed, read=3, write=3, perm=2)
    assert scene.connect().call(pull_request(closed)).code == Response.NO_PERMISSION
    assert bodies(scene.stored(topic, len(given))) == given
    for client, producer in producers.items():
        assert persistently(producer.send, Queue(topic), [client.encode()])[0].offset == len(given)
        given.append(client.encode())
    for client in CLIENTS:
        assert bodies(scene.subscriber(client, topic).wait_for(given)) == given
