"""Several brokers: a master with its slave, and a topic that moves between masters."""

import pytest

from compat.clients import Queue, bodies, eventually, numbered, persistently
from compat.drivers import CLIENTS, JAVA
from support.replicas import paused

pytestmark = [pytest.mark.lengthy, pytest.mark.starts_servers]


def start_pair(scene, **settings):
    namesrv = scene.servers.namesrv()
    master = scene.use(scene.servers.broker([namesrv], **settings))
    return master, scene.servers.broker([namesrv], brokerRole="SLAVE", brokerId=1, **settings)


def wait_copied(slave, topic, count):
    with slave.connect() as connection:
        eventually("the slave", lambda: connection.max_offset(topic) == count)


def test_consumers_move_to_the_slave_and_back(scene):
    master, slave = start_pair(scene)
    topic = scene.topic()
    before, during, after = (numbered(20, when) for when in ("before", "during", "after"))
    scene.append(topic, before)
    consumers = {client: scene.subscriber(client, topic) for client in JAVA}
    for consumer in consumers.values():
        scene.wait_committed(consumer.group, topic, len(before))
        consumer.close()
    wait_copied(slave, topic, scene.append(topic, during))
    scene.use(slave)
    for consumer in consumers.values():
        scene.wait_committed(consumer.group, topic, len(before))
    master.kill()

    resumed = [scene.subscriber(each, topic, group=consumers[each].group) for each in JAVA]
    for consumer in resumed:
        assert bodies(consumer.wait_for(during)) == during
        scene.wait_committed(consumer.group, topic, len(before + during))
    # Go pulls from a slave too, but asks only a master for offsets.
    pulled = persistently(scene.puller("go", topic).pull, Queue(topic), len(before))
    assert bodies(pulled.messages) == during
    scene.use(master.start())
    scene.append(topic, after)
    for consumer in resumed:
        assert bodies(consumer.wait_for(after)) == during + after


def test_cold_reads_come_from_the_slave(scene):
    master, slave = start_pair(scene, slaveReadEnable=True, accessMessageInMemoryMaxRatio=0)
    topic = scene.topic()
    given = numbered(200)
    wait_copied(slave, topic, scene.append(topic, given))
    pullers = [scene.puller(client, topic) for client in CLIENTS]
    for puller in pullers:
        assert bodies(persistently(puller.pull, Queue(topic), 0).messages) == given[:32]
    with paused(master):
        for puller in pullers:
            assert bodies(puller.pull(Queue(topic), 32).messages) == given[32:64]


def test_a_topic_moves_to_a_new_master_with_nothing_lost(scene):
    namesrv = scene.servers.namesrv()
    old = scene.use(scene.servers.broker([namesrv]))
    topic = scene.topic(queues=2)
    producers = {client: scene.producer(client) for client in CLIENTS}
    consumers = [scene.subscriber(client, topic) for client in CLIENTS]
    sent = {}

    def send_round():
        """Gives the brokers that each client has reached."""
        reached = []
        for client, producer in producers.items():
            given = numbered(4, f"{client}-{len(sent)}")
            results = [persistently(producer.send, topic, [body])[0] for body in given]
            sent.update(zip(given, results, strict=True))
            reached.append({result.queue.broker for result in results})
        return reached

    send_round()
    scene.use(scene.servers.broker([namesrv], brokerName="broker-b"))
    scene.topic(queues=2, name=topic)
    eventually("both to be used", lambda: all(len(each) == 2 for each in send_round()))

    scene.use(old)
    scene.topic(queues=2, perm=4, name=topic)
    eventually("the old one to be left", lambda: all(each == {"broker-b"} for each in send_round()))
    with old.connect() as connection:
        ends = [connection.max_offset(topic, queue_id) for queue_id in (0, 1)]
    for consumer in consumers:
        for queue_id, end in enumerate(ends):
            scene.wait_committed(consumer.group, topic, end, queue_id)
    old.stop()
    send_round()
    for consumer in consumers:
        places = {each.body: (each.queue, each.offset) for each in consumer.wait_for(list(sent))}
        assert places.items() >= {body: (at.queue, at.offset) for body, at in sent.items()}.items()
