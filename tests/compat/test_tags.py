"""Tag filters."""

import pytest

from compat.clients import Message, Queue, bodies
from compat.scene import each_client
from support.wire import pull_request, tag_hash

NEGATIVE = "polygenelubricants"
TAGS = ["TagA", "TagB", "TagC", "", "Aa", "BB", NEGATIVE, "中文", "😀"]
# The expression, and the tags that it selects.
FILTERS = {
    "all": ("*", TAGS),
    "one": ("TagA", ["TagA"]),
    "two": ("TagA ||  TagC", ["TagA", "TagC"]),
    "equal-hash": ("Aa", ["Aa"]),
    "negative-hash": (NEGATIVE, [NEGATIVE]),
    "chinese-emoji": ("中文 || 😀 || TagB", ["TagB", "中文", "😀"]),
}
each_filter = pytest.mark.parametrize("name", FILTERS)


def body_of(tag):
    return f"tagged {tag}".encode()


def tagged_topic(scene, client, tags):
    topic = scene.topic()
    scene.producer(client).send(topic, [Message(body_of(tag), tag) for tag in tags], "batch")
    scene.stored(topic, len(tags))
    return topic


@each_client
@each_filter
def test_a_pull_brings_its_own_filter(scene, client, name):
    expression, selected = FILTERS[name]
    topic = tagged_topic(scene, client, TAGS)
    pulled = scene.puller(client, topic, tags=expression).pull(Queue(topic), 0)
    assert bodies(pulled.messages) == [body_of(tag) for tag in selected]
    assert pulled.next_offset == len(TAGS)


@pytest.mark.lengthy
@each_client
def test_a_push_consumer_is_filtered_by_its_heartbeat(scene, client):
    topic = tagged_topic(scene, client, TAGS)
    consumers = {name: scene.subscriber(client, topic, tags=FILTERS[name][0]) for name in FILTERS}
    for name, (_, selected) in FILTERS.items():
        if client == "go" and name != "all" and not scene.expected.go_push_matches_any_tag:
            selected = [tag for tag in selected if tag.isascii()]
        scene.wait_committed(consumers[name].group, topic, len(TAGS))
        assert bodies(consumers[name].received()) == [body_of(tag) for tag in selected], name


@pytest.mark.lengthy
@each_client
@pytest.mark.parametrize("other", ["BB", "TagB"])
def test_the_offset_passes_a_long_run_of_other_tags(scene, client, other):
    tags = ["Aa"] + [other] * 2000
    topic = tagged_topic(scene, client, tags)
    consumer = scene.subscriber(client, topic, tags="Aa")
    scene.wait_committed(consumer.group, topic, len(tags))
    assert bodies(consumer.received()) == [body_of("Aa")]


@each_client
def test_a_pull_that_matches_nothing_moves_on(scene, client):
    topic = tagged_topic(scene, client, TAGS)
    pulled = scene.puller(client, topic, tags="Absent").pull(Queue(topic), 0)
    assert (pulled.status, pulled.messages, pulled.next_offset) == ("NO_MATCHED_MSG", [], len(TAGS))


def test_the_broker_itself_filters(scene):
    """Clients filter again, which would hide a broker that sends them everything."""
    assert tag_hash(NEGATIVE) < 0
    topic = tagged_topic(scene, "java5", TAGS)
    broker = scene.connect()
    for tag in ("TagA", NEGATIVE, "中文", "😀"):
        assert bodies(broker.pull_all(topic, tags=tag)) == [body_of(tag)]


def test_whether_the_broker_tells_equal_hashes_apart(scene):
    assert tag_hash("Aa") == tag_hash("BB")
    topic = tagged_topic(scene, "java5", ["BB", "BB"])
    response = scene.connect().call(pull_request(topic, tags="Aa"))
    assert response.code == scene.expected.pull_of_equal_hash
    assert response.fields["nextBeginOffset"] == "2"
