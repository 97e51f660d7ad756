"""Delay levels, timers and their recall, and the type of message that a topic takes."""

import pytest

from compat.clients import Message, Queue, bodies, eventually, now_ms, numbered, unique
from compat.drivers import ClientError
from compat.scene import DELAY_LEVELS_S, each_client
from support.codes import Request, Response
from support.wire import create_topic_request


def listening(scene, client, topic):
    """A consumer that is known to be pulling, and so would see a message that came early."""
    consumer = scene.subscriber(client, topic)
    scene.append(topic, [b"ready"])
    consumer.wait_for([b"ready"])
    return consumer


def refusal(action, *arguments):
    """The code with which the broker refuses a client's call, or SUCCESS."""
    try:
        action(*arguments)
    except ClientError as error:
        return error.code
    return Response.SUCCESS


@each_client
def test_a_delay_level_holds_a_message_back(scene, client):
    scene.share("hasty")
    topic = scene.topic()
    consumer = listening(scene, client, topic)
    producer = scene.producer(client)
    first_s, second_s, *_, last_s = DELAY_LEVELS_S
    waits_s = {"2": second_s, "1": first_s, "99": last_s, "0": 0}
    given = [
        Message(level.encode(), "tag", ["key"], {"DELAY": level, "own": "kept"}, flag=7)
        for level in waits_s
    ]
    began_ms = now_ms()
    ids = dict(zip(waits_s, (sent.id for sent in producer.send(topic, given)), strict=True))

    _, *received = consumer.wait_for(bodies(given))
    assert sorted(bodies(received)) == sorted(bodies(given))
    for message in received:
        level = message.body.decode()
        assert message.seen_ms >= began_ms + waits_s[level] * 1000
        assert (message.id, message.flag, message.reconsume_times) == (ids[level], 7, 0)
        assert {"TAGS": "tag", "own": "kept"}.items() <= message.properties.items()
        assert message.properties["KEYS"].split() == ["key"]


def test_one_level_keeps_its_order_and_its_queue(scene):
    scene.share("hasty")
    topic = scene.topic(queues=3)
    given = [Message(body, properties={"DELAY": "1"}) for body in numbered(50)]
    sent = scene.producer("java4").send(Queue(topic, 2), given)
    assert {each.queue for each in sent} == {Queue(topic, 2)}
    assert bodies(scene.stored(topic, len(given), queue_id=2)) == bodies(given)


@each_client
def test_a_timer_holds_a_message_until_its_time(scene, client):
    scene.share("hasty")
    topic = scene.topic()
    consumer = listening(scene, client, topic)
    producer = scene.producer(client)
    producer.send(topic, [b"connected"])
    began_ms = now_ms()
    timers = {
        b"seconds": ("TIMER_DELAY_SEC", 3, began_ms + 3000),
        b"milliseconds": ("TIMER_DELAY_MS", 2345, began_ms + 2345),
        b"time": ("TIMER_DELIVER_MS", began_ms + 3789, began_ms + 3789),
        b"past": ("TIMER_DELIVER_MS", began_ms - 60_000, began_ms),
    }
    given = [
        Message(body, properties={name: str(value)}) for body, (name, value, _) in timers.items()
    ]
    distant = Message(b"distant", properties={"TIMER_DELAY_SEC": "3600"})
    sent = producer.send(topic, [distant, *given])

    _, _, *received = consumer.wait_for(timers)
    if not scene.expected.has_timers:
        assert bodies(received) == [b"distant", *timers]
        return
    assert sorted(message.id for message in received) == sorted(each.id for each in sent[1:])
    for message in received:
        assert message.seen_ms >= timers[message.body][2]


def test_a_timer_too_far_ahead_is_refused(scene):
    scene.share("hasty")
    next_year = Message(b"body", properties={"TIMER_DELAY_SEC": str(365 * 24 * 3600)})
    wanted = Response.MESSAGE_ILLEGAL if scene.expected.has_timers else Response.SUCCESS
    assert refusal(scene.producer("java5").send, scene.topic(), [next_year]) == wanted


def test_a_recalled_message_never_comes(scene):
    scene.share("hasty")
    scene.needs(Request.RECALL_MESSAGE)
    topic = scene.topic()
    producer = scene.producer("java5")
    (plain,) = producer.send(topic, [b"plain"])
    assert plain.recall_handle is None

    due_ms = now_ms() + 10_000
    times_ms = {b"recalled": due_ms, b"kept": due_ms, b"later": due_ms + 1000}
    given = [Message(b, properties={"TIMER_DELIVER_MS": str(ms)}) for b, ms in times_ms.items()]
    recalled, kept, _ = producer.send(topic, given)
    assert producer.recall(topic, recalled.recall_handle) == recalled.id
    assert producer.recall(topic, recalled.recall_handle) == recalled.id
    other = scene.topic()
    assert refusal(producer.recall, other, kept.recall_handle) == Response.ILLEGAL_OPERATION

    eventually("the later one", lambda: b"later" in bodies(scene.stored(topic, 3)))
    assert bodies(scene.stored(topic, 3)) == [b"plain", b"kept", b"later"]
    assert refusal(producer.recall, topic, kept.recall_handle) == Response.ILLEGAL_OPERATION


@pytest.mark.parametrize(
    ("client", "declared"), [("java4", "NORMAL"), ("java5", "TRANSACTION"), ("go", "DELAY")]
)
def test_a_topic_takes_messages_of_its_type(scene, client, declared):
    scene.share("hasty")
    topic = unique("topic")
    attributes = f"+message.type={declared}"
    scene.connect().call(create_topic_request(topic, 1, attributes=attributes)).ok()
    scene.wait_route(topic, 1, 1)
    producer = scene.producer(client)
    senders = {
        "NORMAL": (producer, {}),
        "DELAY": (producer, {"DELAY": "1"}),
        "TRANSACTION": (scene.transactor(client), {"verdicts": "commit"}),
    }
    taken = [declared] if scene.expected.enforces_message_type else list(senders)
    for kind, (sender, properties) in senders.items():
        code = refusal(sender.send, topic, [Message(kind.encode(), properties=properties)])
        assert code == (Response.SUCCESS if kind in taken else Response.MESSAGE_ILLEGAL)
    stored = scene.stored(topic, len(taken))
    assert sorted(record.body.decode() for record in stored) == sorted(taken)
