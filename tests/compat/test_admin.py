"""The broker as the admin library behind mqadmin sees it."""

import time

import pytest

from compat.clients import (
    Message,
    Queue,
    Received,
    by_queue_id,
    eventually,
    numbered,
    persistently,
    unique,
)
from compat.drivers import CLIENTS, ClientError
from compat.scene import each_client, each_java_client
from support.codes import Request, Response
from support.wire import pull_request, request, send_request

TIMEOUT_MS = 60_000


def java_admin(scene, client):
    """For calls that the 5.x library makes only after it has fetched the topic's config."""
    if client == "java5":
        scene.needs(Request.GET_TOPIC_CONFIG)
    return scene.admin(client)


@each_java_client
def test_topic_config(scene, client):
    topic = unique("topic")
    admin = java_admin(scene, client)
    admin.create_topic(scene.broker, topic, read=5, write=3, perm=4)
    wanted = {"topicName": topic, "readQueueNums": 5, "writeQueueNums": 3, "perm": 4}

    assert wanted.items() <= admin.invoke("examineTopicConfig", scene.broker.address, topic).items()
    table = admin.invoke("getAllTopicConfig", scene.broker.address, TIMEOUT_MS)["topicConfigTable"]
    assert wanted.items() <= table[topic].items()
    assert table["TBW102"]["perm"] == 7


@pytest.mark.starts_servers
@each_java_client
def test_groups_are_created_changed_and_deleted(scene, client):
    broker = scene.use_own_broker(autoCreateSubscriptionGroup=False)
    topic = scene.topic()
    scene.append(topic, [b"body"])
    admin = scene.admin(client)
    connection = scene.connect()
    pull = pull_request(topic, group="readers")

    def groups():
        wrapper = admin.invoke("getAllSubscriptionGroup", broker.address, TIMEOUT_MS)
        return wrapper["subscriptionGroupTable"]

    assert connection.call(pull).code == Response.SUBSCRIPTION_GROUP_NOT_EXIST
    config = {"groupName": "readers", "retryMaxTimes": 3, "consumeEnable": True}
    admin.invoke("createAndUpdateSubscriptionGroupConfig", broker.address, config)
    assert config.items() <= groups()["readers"].items()
    assert connection.call(pull).code == Response.SUCCESS

    config["consumeEnable"] = False
    admin.invoke("createAndUpdateSubscriptionGroupConfig", broker.address, config)
    assert config.items() <= groups()["readers"].items()
    assert connection.call(pull).code == Response.NO_PERMISSION

    admin.invoke("deleteSubscriptionGroup", broker.address, "readers", True)
    assert "readers" not in groups()
    assert connection.call(pull).code == Response.SUBSCRIPTION_GROUP_NOT_EXIST


def test_a_consumer_creates_its_group(scene):
    consumer = scene.subscriber("go", scene.topic())
    scene.wait_route(f"%RETRY%{consumer.group}", read=1, write=1)
    assert scene.admin("go").groups(scene.broker)[consumer.group]["RetryMaxTimes"] == 16


def test_one_group_config(scene):
    scene.needs(Request.GET_SUBSCRIPTIONGROUP_CONFIG)
    config = {"groupName": unique("group"), "retryQueueNums": 2}
    scene.admin("java5").invoke(
        "createAndUpdateSubscriptionGroupConfig", scene.broker.address, config
    )
    asked = request(Request.GET_SUBSCRIPTIONGROUP_CONFIG, group=config["groupName"])
    assert config.items() <= scene.connect().call(asked).ok().json().items()


@each_java_client
def test_topic_stats(scene, client):
    topic = scene.topic(queues=2)
    scene.append(topic, numbered(5), queue_id=1)
    last = scene.stored(topic, 5, queue_id=1)[-1]

    stats = java_admin(scene, client).invoke("examineTopicStats", topic)
    assert by_queue_id(stats["offsetTable"]) == {
        0: {"minOffset": 0, "maxOffset": 0, "lastUpdateTimestamp": 0},
        1: {"minOffset": 0, "maxOffset": 5, "lastUpdateTimestamp": last.store_ms},
    }


@each_java_client
def test_consume_stats_show_the_lag(scene, client):
    admin = java_admin(scene, client)
    topic = scene.topic()
    consumer = scene.subscriber(client, topic)
    scene.append(topic, numbered(4))
    scene.wait_committed(consumer.group, topic, 4)
    scene.wait_route(f"%RETRY%{consumer.group}", read=1, write=1)
    consumer.close()
    scene.append(topic, numbered(3))
    records = scene.stored(topic, 7)

    def progress():
        table = admin.invoke("examineConsumeStats", consumer.group, topic)["offsetTable"]
        row = by_queue_id(table)[0]
        return row["brokerOffset"], row["consumerOffset"], row["lastTimestamp"]

    assert progress() == (7, 4, records[3].store_ms)
    queue = Queue(topic).for_admin()
    admin.invoke("updateConsumeOffset", scene.broker.address, consumer.group, queue, 2)
    assert progress() == (7, 2, records[1].store_ms)


@each_java_client
def test_consumer_connections(scene, client):
    topic = scene.topic()
    group = unique("group")
    members = [scene.subscriber(each, topic, group=group, tags="A || B") for each in CLIENTS]
    scene.wait_route(f"%RETRY%{group}", read=1, write=1)
    admin = scene.admin(client)

    def connections():
        return admin.invoke("examineConsumerConnectionInfo", group)

    eventually("all members", lambda: len(connections()["connectionSet"]) == len(members))
    info = connections()
    languages = {each["clientId"].split("@")[1]: each["language"] for each in info["connectionSet"]}
    assert [languages[member.name] for member in members] == ["JAVA", "JAVA", "GO"]
    assert all(each["clientAddr"].startswith("127.0.0.1:") for each in info["connectionSet"])
    assert (info["consumeType"], info["messageModel"]) == ("CONSUME_PASSIVELY", "CLUSTERING")
    assert info["subscriptionTable"][topic]["subString"] == "A || B"

    for member in members:
        member.close()
    broker = scene.connect()
    asked = request(Request.GET_CONSUMER_CONNECTION_LIST, consumerGroup=group)
    eventually("all to leave", lambda: broker.call(asked).code == Response.CONSUMER_NOT_ONLINE)
    with pytest.raises(ClientError) as raised:
        connections()
    assert raised.value.code == Response.CONSUMER_NOT_ONLINE


@each_client
def test_a_consumer_answers_questions_through_the_broker(scene, client):
    topic = scene.topic()
    consumer = scene.subscriber(client, topic)
    offset_id = scene.connect().call(send_request(topic, b"twice")).ok().fields["msgId"]
    consumer.wait_for([b"twice"])
    scene.wait_route(f"%RETRY%{consumer.group}", read=1, write=1)
    admin = scene.admin("java4" if client == "java5" else "java5")
    [member] = admin.invoke("examineConsumerConnectionInfo", consumer.group)["connectionSet"]
    whom = consumer.group, member["clientId"]

    def offsets():
        tables = persistently(admin.invoke, "getConsumeStatus", topic, consumer.group, "")
        return by_queue_id(tables.get(member["clientId"], {}))

    # The Go client cannot encode its rates while it has only one sample of them.
    state = persistently(admin.invoke, "getConsumerRunningInfo", *whom, False)
    assert topic in {each["topic"] for each in state["subscriptionSet"]}
    eventually("its own offset", lambda: offsets() == {0: 1})
    result = admin.invoke("consumeMessageDirectly", *whom, topic, offset_id)
    assert result["consumeResult"] == "CR_SUCCESS"
    assert [message.body for message in consumer.received()] == [b"twice"] * 2


@each_java_client
def test_queue_bounds_and_times(scene, client):
    topic = scene.topic()
    for body in numbered(5):
        scene.append(topic, [body])
        time.sleep(0.01)  # Leaves room between the store times.
    records = scene.stored(topic, 5)
    admin = scene.admin(client)
    queue = Queue(topic).for_admin()

    assert admin.invoke("minOffset", queue) == 0
    assert admin.invoke("maxOffset", queue) == 5
    assert admin.invoke("earliestMsgStoreTime", queue) == records[0].store_ms
    assert admin.invoke("searchOffset", queue, 1) == 0
    assert admin.invoke("searchOffset", queue, records[2].store_ms) == 2
    for between in (records[2].store_ms + 1, records[3].store_ms - 1):
        expected = scene.expected.offset_at(between, records)
        assert admin.invoke("searchOffset", queue, between) == expected


@each_client
def test_an_offset_id_finds_its_message(scene, client):
    topic = scene.topic()
    given = numbered(3)
    sent = scene.producer(client).send(topic, given)
    admin = scene.admin("java4" if client == "java4" else "java5")
    for body, result in zip(given, sent, strict=True):
        found = admin.invoke("viewMessage", topic, result.offset_id)
        found["queue"]["broker"] = scene.broker.name
        message = Received.of(found)
        assert (message.body, message.id, message.offset) == (body, result.id, result.offset)


@each_client
def test_keys_and_unique_ids_find_their_messages(scene, client):
    topic = scene.topic()
    given = [
        Message(b"first", keys=["Aa", "order-1"]),
        Message(b"same hash", keys=["BB"]),
        Message(b"second", keys=["order-1"]),
    ]
    sent = scene.producer(client).send(topic, given)
    admin = scene.admin("java4" if client == "java4" else "java5")
    eventually("the keys", lambda: len(persistently(admin.query, topic, "order-1")) == 2)
    assert admin.query(topic, "order-1") == [b"first", b"second"]
    assert admin.query(topic, "order-1", count=1) == [b"second"]
    assert admin.query(topic, "Aa") == [b"first"]
    for key, begin_ms in ("order-2", 0), ("order-1", int(time.time() * 1000) + 5000):
        with pytest.raises(ClientError, match="no message"):
            admin.query(topic, key, begin_ms=begin_ms)
    found = admin.invoke("viewMessage", topic, sent[1].id)
    assert (found["id"], found["offset"]) == (sent[1].id, 1)


@pytest.mark.starts_servers
@each_java_client
def test_broker_config_is_read_and_changed(scene, client):
    broker = scene.use_own_broker()
    admin = scene.admin(client)
    before = admin.invoke("getBrokerConfig", broker.address)
    assert (before["brokerName"], before["listenPort"]) == (broker.name, str(broker.port))
    assert (before["flushDiskType"], before["autoCreateTopicEnable"]) == ("ASYNC_FLUSH", "true")

    admin.invoke("updateBrokerConfig", broker.address, {"autoCreateSubscriptionGroup": "false"})
    after = admin.invoke("getBrokerConfig", broker.address)
    assert after == before | {"autoCreateSubscriptionGroup": "false"}
    refused = scene.connect().call(pull_request(scene.topic(), group="new"))
    assert refused.code == Response.SUBSCRIPTION_GROUP_NOT_EXIST
