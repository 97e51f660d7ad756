"""SQL92 filters. Clients do not check these again, so what arrives is what the broker chose."""

import pytest

from compat.clients import Message, Queue, bodies, eventually, unique
from compat.drivers import CLIENTS, ClientError
from compat.scene import each_client, each_java_client
from support.codes import Response
from support.wire import pull_request

ORDERS = [
    Message(b"small", "new", properties={"price": "5", "city": "杭州"}),
    Message(b"large", "new", properties={"price": "500", "city": "Oslo", "gift": "true"}),
    Message(b"paid", "paid", properties={"price": "50", "city": "Coeur d'Alene"}),
    Message(b"fraction", "paid", properties={"price": "49.5"}),
    Message(b"bare"),
]
# The expression, and the bodies that it selects.
FILTERS = {
    "price BETWEEN 10 AND 100": [b"paid"],
    "price > 10.0 and TAGS <> 'new'": [b"paid", b"fraction"],
    "city IN ('杭州', 'Coeur d''Alene') OR gift = TRUE": [b"small", b"large", b"paid"],
    "NOT (city = 'Oslo')": [b"small", b"paid"],
    "TAGS IS NULL": [b"bare"],
}


def topic_of_orders(scene, client):
    topic = scene.topic()
    scene.producer(client).send(topic, ORDERS)
    scene.stored(topic, len(ORDERS))
    return topic


def pull_by(scene, client, topic, sql):
    """A Java client will not pull by SQL92 until a heartbeat has told it the broker's version."""
    puller = scene.puller(client, topic, sql=sql)

    def attempt():
        try:
            return puller.pull(Queue(topic), 0)
        except ClientError as error:
            if "does not upgrade" not in str(error):
                raise

    return eventually("a heartbeat", attempt)


@each_client
def test_a_pull_brings_its_own_condition(scene, client):
    scene.share("sql")
    topic = topic_of_orders(scene, client)
    for sql, selected in FILTERS.items():
        pulled = pull_by(scene, client, topic, sql)
        assert (bodies(pulled.messages), pulled.next_offset) == (selected, len(ORDERS)), sql


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("client", "style"), [*((each, "push") for each in CLIENTS), ("java4", "lite")]
)
def test_a_subscriber_gets_old_and_new_messages_that_match(scene, client, style):
    scene.share("sql")
    topic = topic_of_orders(scene, client)
    sql = "price > 10.0 and TAGS <> 'new'"
    consumer = scene.subscriber(client, topic, style, sql=sql)
    consumer.wait_for(FILTERS[sql])
    scene.producer(client).send(topic, [*ORDERS, Message(b"last", "x", properties={"price": "11"})])
    assert bodies(consumer.wait_for([b"last"])) == [*FILTERS[sql] * 2, b"last"]


def test_whether_sql_needs_a_setting(scene):
    topic = topic_of_orders(scene, "java5")
    response = scene.connect().call(pull_request(topic, tags="price = 5", expressionType="SQL92"))
    if scene.expected.sql_by_default:
        assert bodies(response.ok().records()) == [b"small"]
    else:
        assert response.code == Response.SYSTEM_ERROR


@each_client
def test_operators_as_programmers_type_them(scene, client):
    scene.share("sql")
    topic = topic_of_orders(scene, client)
    sql = "TAGS == 'new' && price != 5 || city == 'x'"
    # Apache answers a pull whose own expression does not parse with every message.
    expected = [b"large"] if scene.expected.extends_sql else bodies(ORDERS)
    assert bodies(pull_by(scene, client, topic, sql).messages) == expected


@each_java_client
def test_a_malformed_condition_stops_a_consumer_from_starting(scene, client):
    scene.share("sql")
    topic = scene.topic()

    def start():
        """A client whose first look-up of the route times out starts without the check."""
        try:
            scene.subscriber(client, topic, sql="price > AND city = 'Oslo'").close()
        except ClientError as error:
            return error

    refusal = eventually("a refusal", start)
    assert refusal.code == Response.SUBSCRIPTION_PARSE_FAILED
    assert ("at character 9" in str(refusal)) == scene.expected.extends_sql


@pytest.mark.lengthy
@each_client
@pytest.mark.parametrize("by", ["sql", "tags"])
def test_a_failed_message_comes_back_under_a_filter(scene, client, by):
    scene.share("sql")
    topic, group = topic_of_orders(scene, client), unique("group")
    scene.topic(name=f"%RETRY%{group}")  # Clients are slow to notice one that comes later.
    failing = Message(b"failing", "paid", properties={"failures": "1", "retry_level": "1"})
    scene.producer(client).send(topic, [failing])
    expression = {"sql": "TAGS = 'paid'", "tags": "paid"}[by]
    consumer = scene.subscriber(client, topic, group=group, **{by: expression})
    eventually("the retry", lambda: any(each.reconsume_times for each in consumer.received()))
    seen = {(each.body, each.reconsume_times) for each in consumer.wait_for([b"paid", b"fraction"])}
    assert seen == {(b"paid", 0), (b"fraction", 0), (b"failing", 0), (b"failing", 1)}


@pytest.mark.lengthy
@pytest.mark.starts_servers
def test_a_condition_holds_across_a_restart(scene):
    broker = scene.use_own_broker(enablePropertyFilter=True)
    topic = topic_of_orders(scene, "java5")
    consumers = [scene.subscriber(client, topic, sql="TAGS = 'paid'") for client in CLIENTS]
    for consumer in consumers:
        consumer.wait_for([b"paid", b"fraction"])
    broker.restart()
    with broker.connect() as connection:
        connection.send(topic, b"unwanted", 0, {"TAGS": "new"})
        connection.send(topic, b"last", 0, {"TAGS": "paid"})
    for consumer in consumers:
        assert set(bodies(consumer.wait_for([b"last"]))) == {b"paid", b"fraction", b"last"}
