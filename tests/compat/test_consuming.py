"""Push, pull and lite pull, and where a group starts."""

import time

import pytest

from compat.clients import Queue, bodies, eventually, numbered, unique
from compat.scene import each_client, each_java_client
from support.codes import Response
from support.wire import pull_request

each_style = pytest.mark.parametrize("style", ["push", "lite"])
HOUR_MS = 3_600_000


def filled_topic(scene, given):
    topic = scene.topic()
    scene.append(topic, given)
    return topic


@each_client
@each_style
def test_a_waiting_consumer_gets_each_new_message(scene, client, style):
    topic = scene.topic(queues=2)
    consumer = scene.subscriber(client, topic, style)
    consumer.wait_assigned(2)
    producer = scene.producer(client)
    given = numbered(6)
    for body in given:
        producer.send(topic, [body])
        consumer.wait_for([body])
    assert sorted(bodies(consumer.received())) == given


@each_client
def test_a_send_wakes_a_held_pull(scene, client):
    topic = scene.topic()
    broker = scene.connect()
    held = broker.submit(pull_request(topic, hold_ms=HOUR_MS))
    producer = scene.producer(client)
    assert broker.call(pull_request(topic)).code == Response.PULL_NOT_FOUND
    assert held not in broker.responses

    producer.send(topic, [b"wake up"])
    assert bodies(broker.response(held).ok().records()) == [b"wake up"]


def test_a_held_pull_ends_empty_when_its_time_is_up(scene):
    topic = filled_topic(scene, [b"old"])
    response = scene.connect().call(pull_request(topic, offset=1, hold_ms=200))
    assert (response.code, response.fields["nextBeginOffset"]) == (Response.PULL_NOT_FOUND, "1")


@each_client
def test_pulls_page_through_a_queue(scene, client):
    given = numbered(50)
    topic = filled_topic(scene, given)
    puller = scene.puller(client, topic)

    first = puller.pull(Queue(topic), 0, count=32)
    assert (first.status, first.min_offset, first.max_offset) == ("FOUND", 0, 50)
    assert (bodies(first.messages), first.next_offset) == (given[:32], 32)
    rest = puller.pull(Queue(topic), 32, count=32)
    assert (bodies(rest.messages), rest.next_offset) == (given[32:], 50)
    some = puller.pull(Queue(topic), 10, count=3)
    assert (bodies(some.messages), some.next_offset) == (given[10:13], 13)


@pytest.mark.lengthy
@each_client
def test_pulls_at_and_past_the_end(scene, client):
    topic = filled_topic(scene, numbered(3))
    puller = scene.puller(client, topic)

    past = puller.pull(Queue(topic), 99)
    assert (past.status, past.messages) == ("OFFSET_ILLEGAL", [])
    assert past.next_offset == 3
    at_end = puller.pull(Queue(topic), 3)
    assert (at_end.status, at_end.messages, at_end.next_offset) == ("NO_NEW_MSG", [], 3)


@each_client
@each_style
def test_a_backlog_arrives_whole(scene, client, style):
    given = numbered(900)
    topic = filled_topic(scene, given)
    assert bodies(scene.subscriber(client, topic, style).wait_for(given)) == given


@pytest.mark.lengthy
@each_client
@each_style
def test_a_group_resumes_where_it_stopped(scene, client, style):
    old, new = numbered(10, "old"), numbered(10, "new")
    topic = filled_topic(scene, old)
    first = scene.subscriber(client, topic, style)
    first.wait_for(old)
    scene.wait_committed(first.group, topic, len(old))
    first.close()

    scene.append(topic, new)
    second = scene.subscriber(client, topic, style, group=first.group)
    scene.wait_committed(first.group, topic, len(old + new))
    assert bodies(second.received()) == new


@each_java_client
def test_lite_pull_seeks_in_an_assigned_queue(scene, client):
    given = numbered(10)
    topic = filled_topic(scene, given)
    consumer = scene.subscriber(client, topic, "lite", assign=Queue(topic)._asdict())
    consumer.wait_for(given)

    consumer.seek(Queue(topic), 7)
    eventually("the last three again", lambda: len(consumer.received()) >= 13)
    assert bodies(consumer.received()) == sorted(given + given[7:])


def first_offset_received(scene, consumer, topic):
    """Where a consumer started, known once it has got everything from there to the end."""
    total = scene.append(topic, [b"last"])
    consumer.wait_for([b"last"])
    scene.wait_committed(consumer.group, topic, total)
    offsets = [message.offset for message in consumer.received()]
    assert offsets == list(range(offsets[0], total))
    return offsets[0]


@pytest.mark.lengthy
@each_client
def test_start_from_first(scene, client):
    scene.share("cold")
    topic = filled_topic(scene, numbered(10))
    consumer = scene.subscriber(client, topic, start="FIRST_OFFSET")
    assert first_offset_received(scene, consumer, topic) == 0


@pytest.mark.lengthy
@each_client
def test_start_from_last(scene, client):
    scene.share("cold")
    topic = filled_topic(scene, numbered(10))
    consumer = scene.subscriber(client, topic, start="LAST_OFFSET")

    # Only a message that arrives shows that the consumer has looked up the end of the queue.
    def probe_arrives():
        scene.append(topic, [b"probe"])
        return consumer.received()

    eventually("a new message", probe_arrives)
    first = first_offset_received(scene, consumer, topic)
    assert first >= 10 if scene.expected.ages_queues_by_ratio else first == 0


@pytest.mark.lengthy
@each_client
def test_start_from_last_replays_a_queue_that_is_still_in_memory(scene, client):
    topic = filled_topic(scene, numbered(10))
    consumer = scene.subscriber(client, topic, start="LAST_OFFSET")
    assert first_offset_received(scene, consumer, topic) == 0


@pytest.mark.lengthy
@each_client
def test_start_from_a_time(scene, client):
    scene.share("cold")
    topic = filled_topic(scene, numbered(10, "old"))
    # Clients take the time in whole seconds.
    second = int(time.time()) + 1
    eventually("the next second", lambda: time.time() > second + 0.01)
    scene.append(topic, numbered(10, "new"))
    records = scene.stored(topic, 20)

    timestamp = time.strftime("%Y%m%d%H%M%S", time.gmtime(second))
    consumer = scene.subscriber(client, topic, start="TIMESTAMP", timestamp=timestamp)
    by_time = scene.expected.offset_at(second * 1000, records)
    expected = by_time if scene.expected.ages_queues_by_ratio else 0
    assert first_offset_received(scene, consumer, topic) == expected


@pytest.mark.lengthy
@each_client
def test_a_consumer_past_the_end_is_brought_back(scene, client):
    topic = filled_topic(scene, numbered(3))
    group = unique("group")
    scene.connect().call(pull_request(topic, group=group, commit=1000)).ok()
    consumer = scene.subscriber(client, topic, group=group)

    scene.wait_committed(group, topic, 3)
    scene.append(topic, [b"new"])
    assert bodies(consumer.wait_for([b"new"])) == [b"new"]
