"""The requests of the Dashboard's pages, made and decoded by Apache's admin library."""

import pytest

from compat.clients import Admin, Puller, Queue, bodies, by_queue_id, eventually, now_ms, unique
from compat.drivers import ClientError
from compat.shop import CLUSTER
from support.codes import Request, Response
from support.wire import request

TIMEOUT_MS = 60_000


@pytest.fixture(scope="module")
def shared_admin(shop):
    return shop.endpoint(Admin, "admin")


@pytest.fixture
def admin(shop, shared_admin):
    yield shared_admin
    assert shop.unserved() == []


def offsets(table, *names):
    return {id: tuple(row[name] for name in names) for id, row in by_queue_id(table).items()}


def test_home_and_its_collector(shop, admin):
    address = shop.broker.address
    figures = admin.invoke("fetchBrokerRuntimeStats", address)["table"]
    assert [float(rate) >= 0 for rate in figures["getTotalTps"].split(" ")] == [True] * 3
    assert int(figures["msgGetTotalTodayNow"]) >= 7
    assert "orders" in admin.topics()
    assert sorted(admin.invoke("queryTopicConsumeByWho", "orders")["groupList"]) == [
        "behind",
        "live",
    ]
    for name, key in ("TOPIC_PUT_NUMS", "orders"), ("GROUP_GET_NUMS", "orders@live"):
        hour = admin.invoke("viewBrokerStatsData", address, name, key)["statsHour"]
        assert hour["sum"] == 7 and hour["tps"] > 0


def test_cluster(shop, admin):
    info = admin.invoke("examineBrokerClusterInfo")
    assert info["clusterAddrTable"] == {CLUSTER: ["broker-a"]}
    assert info["brokerAddrTable"]["broker-a"]["brokerAddrs"] == {"0": shop.broker.address}
    settings = admin.invoke("getBrokerConfig", shop.broker.address)
    assert settings["listenPort"] == str(shop.broker.port)


def test_the_list_of_topics_tells_the_systems_from_the_users(shop, admin):
    everything = admin.invoke("getAllTopicConfig", shop.broker.address, TIMEOUT_MS)
    assert everything["topicConfigTable"].keys() == admin.topics()
    users = {name for name in admin.topics() if name.startswith(("%", "topic-", "orders"))}
    assert admin.system_topics() == admin.topics() - users


def test_a_topics_status_route_and_consumers(shop, admin):
    stats = admin.invoke("examineTopicStats", "orders")["offsetTable"]
    assert offsets(stats, "maxOffset", "lastUpdateTimestamp") == {
        0: (5, shop.records[4].store_ms),
        1: (2, shop.records[6].store_ms),
    }
    assert admin.invoke("examineTopicRouteInfo", "orders")["queueDatas"][0]["readQueueNums"] == 2
    progress = admin.invoke("examineConsumeStats", "behind", "orders")["offsetTable"]
    assert offsets(progress, "brokerOffset", "consumerOffset") == {0: (5, 2), 1: (2, 0)}


def test_a_topic_is_added_sent_to_reset_and_deleted(shop, admin):
    address, topic, group = shop.broker.address, unique("topic"), unique("group")
    config = {"topicName": topic, "readQueueNums": 2, "writeQueueNums": 2, "perm": 6}
    typed = {"attributes": {"+message.type": "NORMAL"}}
    admin.invoke("createAndUpdateTopicConfig", address, config | typed)
    shown = admin.invoke("examineTopicConfig", address, topic)
    assert config.items() <= shown.items()
    assert shop.client == "java4" or shown["attributes"] == {"message.type": "NORMAL"}
    eventually("its route", lambda: shop.routes.route(topic))
    shop.producer.send(Queue(topic), [b"a test"])
    shop.leave_behind(group, topic, 1)
    moved = admin.invoke("resetOffsetByTimestamp", topic, group, 0, True)
    assert (by_queue_id(moved), shop.offsets(group, topic)) == ({0: 0, 1: 0}, [0, 0])
    admin.delete_topic(shop.broker, topic)
    assert topic not in admin.topics()


def test_consumers(shop, admin):
    groups = admin.invoke("getAllSubscriptionGroup", shop.broker.address, TIMEOUT_MS)
    assert {"live", "behind"} <= groups["subscriptionGroupTable"].keys()
    progress = admin.invoke("examineConsumeStats", "behind")["offsetTable"]
    assert offsets(progress, "lastTimestamp") == {0: (shop.records[1].store_ms,), 1: (0,)}
    [connection] = admin.invoke("examineConsumerConnectionInfo", "live")["connectionSet"]
    assert connection["clientId"] == shop.client_id
    state = admin.invoke("getConsumerRunningInfo", "live", shop.client_id, False)
    assert {each["topic"] for each in state["subscriptionSet"]} == {"orders", "%RETRY%live"}
    with pytest.raises(ClientError, match="not online"):
        admin.invoke("getConsumerRunningInfo", "behind", "gone", False)


def test_a_group_is_edited_and_deleted(shop, admin):
    address, config = shop.broker.address, {"groupName": unique("group"), "retryMaxTimes": 4}
    admin.invoke("createAndUpdateSubscriptionGroupConfig", address, config)
    shown = admin.invoke("examineSubscriptionGroupConfig", address, config["groupName"])
    assert config.items() <= shown.items()
    admin.invoke("deleteSubscriptionGroup", address, config["groupName"], True)
    groups = admin.invoke("getAllSubscriptionGroup", address, TIMEOUT_MS)["subscriptionGroupTable"]
    assert config["groupName"] not in groups


def test_producers(shop, admin):
    [connection] = admin.invoke("examineProducerConnectionInfo", "shop", "orders")["connectionSet"]
    assert connection["clientId"] == f"127.0.0.1@{shop.producer.name}"


def test_messages_by_time_key_and_id_and_their_resending(shop, admin):
    queue = Queue("orders", 1)
    first = admin.invoke("searchOffset", queue.for_admin(), shop.records[0].store_ms)
    assert (first, admin.invoke("searchOffset", queue.for_admin(), now_ms() + 1)) == (0, 2)
    puller = shop.endpoint(Puller, "pull", group="TOOLS_CONSUMER", topic="orders", tags="*")
    assert bodies(puller.pull(queue, first).messages) == [b"order-5", b"order-6"]
    puller.close()
    assert admin.query("orders", "key-2") == [b"order-2"]
    key = shop.records[2].properties["UNIQ_KEY"]
    assert admin.invoke("viewMessage", "orders", key)["offset"] == 2
    assert admin.tracks("orders", key) == {"live": "CONSUMED", "behind": "NOT_ONLINE"}
    result = admin.invoke("consumeMessageDirectly", "live", shop.client_id, "orders", key)
    assert result["consumeResult"] == "CR_SUCCESS"
    assert bodies(shop.consumer.received()).count(b"order-2") == 2


def test_a_dead_letter_is_found_and_resent(shop, admin):
    record = shop.records[1]
    fields = {"group": "live", "offset": record.log_offset, "delayLevel": -1}
    assert (
        shop.wire.call(request(Request.CONSUMER_SEND_MSG_BACK, **fields)).code == Response.SUCCESS
    )
    eventually("its topic", lambda: shop.routes.route("%DLQ%live"))
    eventually("the letter", lambda: shop.wire.max_offset("%DLQ%live") == 1)
    key = record.properties["UNIQ_KEY"]
    letter = admin.invoke("viewMessage", "%DLQ%live", key)["properties"]
    origin = letter["RETRY_TOPIC"], letter["ORIGIN_MESSAGE_ID"]
    assert origin == ("orders", shop.offset_ids[1])
    result = admin.invoke("consumeMessageDirectly", "live", shop.client_id, *origin)
    assert result["consumeResult"] == "CR_SUCCESS"
    assert bodies(shop.consumer.received()).count(b"order-1") == 2


def test_a_trace(shop, admin):
    message_id = shop.traced_message()
    traces = b"".join(admin.query("RMQ_SYS_TRACE_TOPIC", message_id)).decode().split("\x02")
    rows = [trace.split("\x01") for trace in traces if message_id in trace]
    assert [(row[0], row[3]) for row in rows] == [("Pub", "shop")]


def test_the_librarys_other_questions_about_a_group(shop, admin):
    spans = admin.invoke("queryConsumeTimeSpan", "orders", "behind")
    times = [(s["minTimeStamp"], s["consumeTimeStamp"], s["maxTimeStamp"]) for s in spans]
    assert times == [tuple(shop.records[n].store_ms for n in ns) for ns in [(0, 1, 4), (5, 5, 6)]]
    assert 0 < spans[0]["delayTime"] <= now_ms() - shop.records[2].store_ms
    assert [s["delayTime"] for s in admin.invoke("queryConsumeTimeSpan", "orders", "live")] == [
        0,
        0,
    ]
    status = admin.invoke("getConsumeStatus", "orders", "live", "")
    assert by_queue_id(status[shop.client_id]) == {0: 5, 1: 2}
    topic, source, copy = shop.topic(messages=2), unique("group"), unique("group")
    shop.leave_behind(source, topic, 1)
    admin.invoke("cloneGroupOffset", source, copy, topic, True)
    assert shop.offsets(copy, topic) == [1, None]
