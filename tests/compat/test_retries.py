"""Messages that a listener fails: their retries, the limits, and dead letters."""

from itertools import pairwise

from compat.clients import Message, Queue, bodies, eventually, unique
from compat.scene import DELAY_LEVELS_S, each_client, each_java_client
from support.codes import Request
from support.wire import dump_json, request, send_request

ALWAYS = 1000
FIRST_RETRY_LEVEL = 3


def failing(failures, body=b"failing", **properties):
    return Message(body, properties={"failures": str(failures), **properties})


def retrying(scene, client, topic, **options):
    group = options.setdefault("group", unique("group"))
    if client == "go":  # It would take up to a minute to notice a retry topic made after its start.
        scene.topic(name=f"%RETRY%{group}")
    return scene.subscriber(client, topic, **options)


def attempts(consumer, count, body=b"failing"):
    """The deliveries of one message in the order of their coming, once there are `count`."""

    def enough():
        found = [message for message in consumer.received() if message.body == body]
        return len(found) >= count and sorted(found, key=lambda message: message.seen_ms)

    return eventually(f"{count} attempts at {body}", enough)


def counts(messages):
    return [message.reconsume_times for message in messages]


def dead_letters(scene, client, group):
    """What an ordinary consumer reads in the group's dead-letter topic, once it has something.

    A client gives a send-back 3 s, and then consumes and sends again. Making this topic can take
    longer on a busy machine, so only the first copy of each message is returned.
    """
    topic = f"%DLQ%{group}"
    scene.wait_route(topic, 1, 1)
    scene.stored(topic, 1)
    messages = scene.puller(client, topic).pull(Queue(topic), 0).messages
    return list({message.id: message for message in reversed(messages)}.values())


def group_with(scene, **config):
    group = unique("group")
    body = dump_json({"groupName": group, **config})
    scene.connect().call(request(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, body)).ok()
    return group


@each_client
def test_each_retry_waits_one_level_longer(scene, client):
    scene.share("hasty")
    topic = scene.topic()
    consumer = retrying(scene, client, topic)
    given = [failing(3), Message(b"next")]
    given[0].tag = "tag"
    sent, _ = scene.producer(client).send(topic, given)

    seen = attempts(consumer, 4)
    assert counts(seen) == [0, 1, 2, 3]
    assert {(each.id, each.properties["TAGS"]) for each in seen} == {(sent.id, "tag")}
    for level, (failed, retry) in enumerate(pairwise(seen), FIRST_RETRY_LEVEL):
        assert retry.seen_ms - failed.seen_ms >= DELAY_LEVELS_S[level - 1] * 1000
        wanted = {"DELAY": str(level), "RETRY_TOPIC": topic, "ORIGIN_MESSAGE_ID": sent.offset_id}
        assert wanted.items() <= retry.properties.items()
    assert counts(attempts(consumer, 1, b"next")) == [0]
    scene.wait_committed(consumer.group, topic, 2)


@each_client
def test_past_the_clients_limit_a_message_is_a_dead_letter(scene, client):
    scene.share("hasty")
    topic = scene.topic()
    # The client's limit holds, though the group's is lower.
    group = group_with(scene, retryMaxTimes=1)
    consumer = retrying(scene, client, topic, group=group, retries=2)
    (sent,) = scene.producer(client).send(topic, [failing(ALWAYS)])

    (dead,) = dead_letters(scene, client, group)
    assert (dead.id, dead.body, dead.reconsume_times) == (sent.id, b"failing", 3)
    assert dead.properties["RETRY_TOPIC"] == topic
    assert counts(attempts(consumer, 3))[:3] == [0, 1, 2]


def test_the_groups_limit_holds_if_a_request_has_none(scene):
    """The official clients always send a limit, so this one speaks the protocol itself."""
    scene.share("hasty")
    topic, group = scene.topic(), group_with(scene, retryMaxTimes=1)
    broker = scene.connect()

    def send_back(record):
        fields = {
            "group": group,
            "offset": record.log_offset,
            "delayLevel": 0,
            "originTopic": topic,
        }
        broker.call(request(Request.CONSUMER_SEND_MSG_BACK, **fields)).ok()

    broker.call(send_request(topic, b"failing")).ok()
    send_back(*scene.stored(topic, 1))
    send_back(*scene.stored(f"%RETRY%{group}", 1))
    assert counts(dead_letters(scene, "java5", group)) == [2]


@each_client
def test_a_listener_chooses_the_delay_or_gives_up(scene, client):
    scene.share("hasty")
    topic = scene.topic()
    consumer = retrying(scene, client, topic)
    given = [failing(ALWAYS, b"hopeless", retry_level="-1"), failing(1, retry_level="2")]
    scene.producer(client).send(topic, given)

    failed, retry = attempts(consumer, 2)
    assert retry.seen_ms - failed.seen_ms >= DELAY_LEVELS_S[1] * 1000
    assert bodies(dead_letters(scene, client, consumer.group)) == [b"hopeless"]
    assert "RETRY_TOPIC" not in attempts(consumer, 1, b"hopeless")[-1].properties


@each_client
def test_an_orderly_consumer_retries_in_place_and_then_moves_on(scene, client):
    scene.share("hasty")
    topic = scene.topic()
    consumer = retrying(scene, client, topic, orderly=True, retries=2)
    sent, _ = scene.producer(client).send(topic, [failing(ALWAYS), b"next"])

    (dead,) = dead_letters(scene, client, consumer.group)
    assert (dead.id, dead.body) == (sent.id, b"failing")
    (following,) = attempts(consumer, 1, b"next")
    seen = attempts(consumer, 3)
    assert counts(seen)[:3] == [0, 1, 2]
    assert following.seen_ms >= seen[2].seen_ms
    scene.wait_committed(consumer.group, topic, 2)


@each_client
def test_what_once_waited_returns_as_an_ordinary_retry(scene, client):
    scene.share("hasty")
    topic = scene.topic()
    consumer = retrying(scene, client, topic)
    transactor = scene.transactor(client)
    transactor.send(topic, [failing(2, b"committed", verdicts="commit")])
    given = [failing(2, b"timed", TIMER_DELAY_MS="1500"), failing(2, b"delayed", DELAY="1")]
    scene.producer(client).send(topic, given)

    for body in (b"committed", b"timed", b"delayed"):
        seen = attempts(consumer, 3, body)
        assert counts(seen) == [0, 1, 2]
        assert [retry.properties["DELAY"] for retry in seen[1:]] == ["3", "4"]
    assert not any(check.reconsume_times for check in transactor.checks(b"committed"))


@each_java_client
def test_an_orderly_consumer_gives_up_a_committed_message(scene, client):
    """Java sends it to the retry topic itself, with the properties of a half message."""
    scene.share("hasty")
    topic = scene.topic()
    consumer = retrying(scene, client, topic, orderly=True, retries=1)
    (sent,) = scene.transactor(client).send(topic, [failing(ALWAYS, verdicts="commit")])
    assert [dead.id for dead in dead_letters(scene, client, consumer.group)] == [sent.id]
