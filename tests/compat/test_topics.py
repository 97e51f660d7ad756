"""Creating, reshaping, closing and deleting topics."""

import pytest

from compat.clients import Queue, bodies, numbered, unique
from compat.drivers import ClientError
from compat.scene import each_client, each_java_client
from support.codes import Response
from support.wire import create_topic_request, pull_request, send_request

READ = 4
WRITE = 2


def queues_written(scene, client, topic, prefix):
    """Send through a new producer, which has the current route; return the queue ids it used."""
    producer = scene.producer(client)
    sent = producer.send(topic, numbered(16, prefix))
    producer.close()
    return {result.queue.id for result in sent}


@each_client
def test_the_first_send_creates_a_topic(scene, client):
    topic = unique("automatic")
    scene.producer(client).send(topic, [b"first"])
    scene.wait_route(topic, read=4, write=4, perm=6)
    assert bodies(scene.subscriber(client, topic).wait_for([b"first"])) == [b"first"]


@each_client
def test_no_topic_is_created_when_that_is_switched_off(scene, client):
    scene.share("strict")
    topic = unique("absent")
    with pytest.raises(ClientError, match="(?i)no route|route info not found|topic not exist"):
        scene.producer(client).send(topic, [b"body"])
    assert scene.connect().call(send_request(topic, b"body")).code == Response.TOPIC_NOT_EXIST
    assert scene.connect_namesrv().route(topic) is None


@each_client
def test_an_admin_creates_a_topic(scene, client):
    scene.share("strict")
    topic = unique("requested")
    admin = scene.admin(client)
    admin.create_topic(scene.broker, topic, read=3, write=2)
    scene.wait_route(topic, read=3, write=2)
    assert topic in admin.topics()
    assert queues_written(scene, client, topic, "message") == {0, 1}
    scene.subscriber(client, topic).wait_assigned(3)


@each_java_client
@pytest.mark.parametrize("name", ["a/b", "with space", "x" * 128], ids=["slash", "space", "long"])
def test_a_bad_topic_name_is_refused(scene, client, name):
    with pytest.raises(ClientError):
        scene.admin(client).create_topic(scene.broker, name)
    assert scene.connect().call(create_topic_request(name)).code == scene.expected.invalid_parameter
    assert scene.connect_namesrv().route(name) is None


@pytest.mark.starts_servers
@each_client
def test_a_deleted_topic_is_gone_and_its_name_starts_afresh(scene, client):
    # A broker of its own, because another topic's registration could bring the route back.
    scene.use_own_broker(autoCreateTopicEnable=False)
    topic = scene.topic()
    scene.producer(client).send(topic, numbered(3, "old"))
    scene.stored(topic, 3)
    broker = scene.connect()
    broker.call(pull_request(topic, group="reader", commit=2)).ok()

    admin = scene.admin(client)
    admin.delete_topic(scene.broker, topic)
    assert scene.connect_namesrv().route(topic) is None
    assert topic not in admin.topics()
    assert broker.call(pull_request(topic)).code == Response.TOPIC_NOT_EXIST
    assert broker.call(send_request(topic, b"body")).code == Response.TOPIC_NOT_EXIST

    scene.topic(name=topic)
    assert scene.producer(client).send(topic, [b"new"])[0].offset == 0
    assert bodies(scene.stored(topic, 1)) == [b"new"]
    kept = broker.consumer_offset("reader", topic) == 2
    assert kept != scene.expected.delete_drops_offsets


@each_client
@pytest.mark.parametrize("perm", [6, 4, 2, 0])
def test_permissions(scene, client, perm):
    topic = scene.topic()
    broker = scene.connect()
    broker.send(topic, b"before")
    scene.stored(topic, 1)
    puller = scene.puller(client, topic)
    scene.topic(name=topic, perm=perm)

    producer = scene.producer(client)
    if perm & WRITE:
        assert producer.send(topic, [b"after"])[0].offset == 1
    else:
        assert broker.call(send_request(topic, b"after")).code == (
            scene.expected.send_to_unwritable_topic
        )

    if perm & READ:
        assert puller.pull(Queue(topic), 0).messages[0].body == b"before"
    else:
        with pytest.raises(ClientError) as raised:
            puller.pull(Queue(topic), 0)
        assert raised.value.code == Response.NO_PERMISSION


@each_client
@pytest.mark.parametrize("perm", [4, 0])
def test_a_producer_cannot_write_to_a_closed_topic(scene, client, perm):
    # Where topics are created automatically, a client falls back on the template's route.
    scene.share("strict")
    topic = scene.topic(perm=perm)
    with pytest.raises(ClientError):
        scene.producer(client).send(topic, [b"refused"])
    scene.topic(name=topic, perm=6)
    assert scene.producer(client).send(topic, [b"accepted"])[0].offset == 0


@pytest.mark.lengthy
@each_client
def test_a_running_consumer_takes_up_added_queues(scene, client):
    topic = scene.topic(queues=2)
    consumer = scene.subscriber(client, topic)
    assert queues_written(scene, client, topic, "before") == {0, 1}

    scene.topic(name=topic, queues=4)
    assert queues_written(scene, client, topic, "after") == {0, 1, 2, 3}
    given = numbered(16, "after") + numbered(16, "before")
    assert sorted(bodies(consumer.wait_for(given))) == given


@each_client
def test_queues_are_drained_and_removed(scene, client):
    topic = scene.topic(queues=4)
    assert queues_written(scene, client, topic, "before") == {0, 1, 2, 3}

    scene.admin(client).create_topic(scene.broker, topic, read=4, write=2)
    scene.wait_route(topic, read=4, write=2)
    assert queues_written(scene, client, topic, "after") == {0, 1}
    given = numbered(16, "after") + numbered(16, "before")
    assert sorted(bodies(scene.subscriber(client, topic).wait_for(given))) == given

    scene.topic(name=topic, queues=2)
    broker = scene.connect()
    assert broker.call(pull_request(topic, 3)).code == scene.expected.invalid_parameter
    assert broker.call(send_request(topic, b"body", 3)).code == scene.expected.invalid_parameter

    scene.topic(name=topic, queues=4)
    assert len(broker.pull_all(topic, 3)) == 4
