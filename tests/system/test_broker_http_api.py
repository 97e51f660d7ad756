"""The JSON API's topics, groups, resets, sends and figures."""

import time

import pytest

from support.codes import Request
from support.replicas import wait_caught_up
from support.waiting import wait_until
from support.web import Web
from support.wire import (
    dump_json,
    heartbeat_request,
    producer_heartbeat_request,
    pull_request,
    request,
)


@pytest.fixture
def web(broker):
    return Web(broker.http_port)


def make_group(client, name, **settings):
    body = dump_json({"groupName": name} | settings)
    client.call(request(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, body)).ok()


def names(web, route, **parameters):
    return [row["name"] for row in web.get(f"/api/{route}", **parameters).json()[route]]


def test_the_overview_counts_what_users_made(broker, web, client):
    empty = web.get("/api/overview").json()
    assert (empty["topics"], empty["groups"], empty["logBytes"]) == (1, 0, 0)
    assert "oldestMs" not in empty
    for _ in range(3):
        client.send("t", b"x")
    client.call(heartbeat_request("c", "g", {"t": "*"})).ok()
    client.call(producer_heartbeat_request("c", "p")).ok()
    client.commit_offset("g", "t", 0, 1)
    overview = web.get("/api/overview").json()
    records = client.pull_all("t")
    expected = {"topics": 1, "consumers": 1, "producers": 1, "lag": 2, "deadLetters": 0}
    assert {key: overview[key] for key in expected} == expected
    assert overview["oldestMs"] == records[0].store_ms
    assert overview["logBytes"] == sum(record.size for record in records)
    assert (overview["role"], overview["address"]) == ("ASYNC_MASTER", broker.address)
    assert 0 < overview["disk"]["usedBytes"] < overview["disk"]["totalBytes"]
    assert "problem" not in overview


def test_watermarks_follow_a_floor_in_bytes(ramjet):
    floor = 1 << 20
    disk = Web(ramjet.broker(diskMinFreeBytes=floor).http_port).get("/api/overview").json()["disk"]
    for mark, floors in [("cleanPercent", 3), ("forcePercent", 2), ("refusePercent", 1)]:
        assert disk[mark] == pytest.approx(
            100 - 100 * floors * floor / disk["totalBytes"], abs=1e-4
        )


def test_a_full_store_is_the_problem(ramjet):
    web = Web(ramjet.broker(diskMinFreeBytes=1 << 60).http_port)
    assert "diskMinFreeBytes" in wait_until(
        "a problem", lambda: web.get("/api/overview").json().get("problem")
    )
    assert "is full" in web.post("/api/send", topic="t", body="x").error(503)


def test_history_shows_traffic_once(web, client):
    def busy_sample():
        client.send("t", b"x")
        client.pull_all("t")
        samples = web.get("/api/history").json()["samples"]
        return next((s for s in samples if s["messagesIn"] and s["messagesOut"]), None)

    sample = wait_until("a sample with traffic", busy_sample)
    assert sample["bytesIn"] > sample["messagesIn"]
    assert 0 < sample["sendP50Ms"] <= sample["sendP99Ms"]
    for since_ms, is_included in [(sample["timeMs"] - 1, True), (sample["timeMs"], False)]:
        later = web.get("/api/history", since=since_ms).json()["samples"]
        assert (sample in later) == is_included


def test_topics_are_searched_ordered_and_cut(web, client):
    for name, count in [("Orders", 1), ("orders-eu", 3), ("zebra", 2)]:
        client.create_topic(name)
        for _ in range(count):
            client.send(name, b"x")
    assert names(web, "topics") == ["Orders", "orders-eu", "t", "zebra"]
    assert names(web, "topics", search="ORDER") == ["Orders", "orders-eu"]
    assert names(web, "topics", order="messages", limit=2) == ["orders-eu", "zebra"]
    assert names(web, "topics", order="inRate", limit=1) == ["orders-eu"]
    client.pull_all("zebra")
    assert names(web, "topics", order="outRate", limit=1) == ["zebra"]
    assert web.get("/api/topics", limit=1).json()["total"] == 4
    assert "TBW102" in names(web, "topics", system="true")
    assert "no order" in web.get("/api/topics", order="lag").error(400)
    assert "1 to 5000" in web.get("/api/topics", limit=0).error(400)


def test_a_topic_shows_queues_and_readers(web, client):
    for _ in range(3):
        client.send("t", b"x", 2)
    make_group(client, "g")
    client.commit_offset("g", "t", 2, 1)
    client.create_topic("t", queues=2, perm=4)
    topic = web.get("/api/topic", name="t").json()
    assert (topic["readable"], topic["writable"], topic["messages"]) == (True, False, 3)
    assert [(q["queueId"], q["maxOffset"]) for q in topic["queues"]] == [
        (0, "0"),
        (1, "0"),
        (2, "3"),
    ]
    assert ["lastMs" in queue for queue in topic["queues"]] == [False, False, True]
    client.create_topic("t")
    assert web.get("/api/topic", name="t").json()["groups"] == [{"name": "g", "lag": 2}]
    assert "absent" in web.get("/api/topic", name="absent").error(404)
    assert web.get("/api/topic", name="no/name\0").status == 400


def test_a_group_shows_members_lag_and_warnings(broker, web, client):
    client.call(request(Request.UPDATE_BROKER_CONFIG, b"consumerConflictGraceMs=0")).ok()
    for _ in range(5):
        client.send("t", b"x")
    make_group(client, "calm")
    make_group(client, "stopped", consumeEnable=False, retryMaxTimes=3)
    with broker.connect() as other:
        client.call(heartbeat_request("<one>", "g", {"t": "a"})).ok()
        other.call(heartbeat_request("two", "g", {"t": "b"})).ok()
        client.commit_offset("g", "t", 0, 2)
        group = web.get("/api/group", name="g").json()
        assert names(web, "groups", order="memberCount", limit=1) == ["g"]
        assert names(web, "groups", order="warnings") == ["g", "stopped", "calm"]
        assert names(web, "groups", order="lag", limit=1) == ["g"]
    members = {member["clientId"]: member for member in group["members"]}
    assert members["<one>"]["address"] == f"127.0.0.1:{client.socket.getsockname()[1]}"
    assert members["two"]["subscriptions"] == [{"topic": "t", "type": "TAG", "expression": "b"}]
    [warning] = group["warnings"]
    assert '"a"' in warning
    assert '"b"' in warning
    assert (group["lag"], group["memberCount"]) == (3, 2)
    [behind] = [queue for queue in group["queues"] if queue["lag"]]
    assert (behind["offset"], behind["oldestMs"]) == ("2", client.pull_all("t")[2].store_ms)
    stopped = web.get("/api/group", name="stopped").json()
    assert stopped["retryMax"] == 3
    assert "consumeEnable" in stopped["warnings"][0]
    assert web.get("/api/group", name="absent").status == 404


def test_a_reset_can_be_tried_first_and_survives_a_kill(broker, web, client):
    def reset(**parameters):
        return web.post("/api/reset", group="g", topic="t", **parameters).json()["queues"][0]

    client.send("t", b"early")
    time.sleep(0.01)
    client.send("t", b"late")
    make_group(client, "g")
    assert reset(to="last") == {"queueId": 0, "to": "2"}
    assert reset(to="first", dryRun=True) == {"queueId": 0, "from": "2", "to": "0"}
    assert client.consumer_offset("g", "t") == 2
    assert reset(to=client.pull_all("t")[1].store_ms)["to"] == "1"
    for to in ["soon", -1, None]:
        assert "to must be" in web.post("/api/reset", group="g", topic="t", to=to).error(400)
    assert web.post("/api/reset", group="absent", topic="t", to="last").status == 404
    broker.kill()
    with broker.start().connect() as again:
        assert again.consumer_offset("g", "t") == 1


@pytest.mark.parametrize("flush", ["ASYNC_FLUSH", "SYNC_FLUSH"])
def test_a_send_is_what_consumers_get(ramjet, flush):
    broker = ramjet.broker(flushDiskType=flush)
    text = "<b>grüß\0"
    message = {"body": text, "tag": "a", "keys": "k1 k2", "properties": {"n": "1"}, "queueId": 3}
    receipt = Web(broker.http_port).post("/api/send", topic="new", **message).json()
    with broker.connect() as client:
        [record] = client.pull_all("new", 3, tags="a")
    assert record.body == text.encode()
    assert {
        "KEYS": "k1 k2",
        "n": "1",
        "UNIQ_KEY": receipt["id"],
    }.items() <= record.properties.items()
    assert (receipt["status"], receipt["queueOffset"]) == ("SEND_OK", "0")


def test_a_send_may_be_delayed(web, client):
    receipt = web.post("/api/send", topic="t", body="later", queueId=0, delayMs=300).json()
    assert "queueOffset" not in receipt
    [record] = client.call(pull_request("t", hold_ms=20_000)).ok().records()
    assert record.store_ms >= record.born_ms + 300


def test_a_send_obeys_the_brokers_rules(ramjet):
    broker = ramjet.broker(autoCreateTopicEnable="false")
    web = Web(broker.http_port)
    with broker.connect() as client:
        client.create_topic("t")
        client.create_topic("shut", perm=4)
    for message, status in [
        ({"topic": "new"}, 404),
        ({"topic": "shut"}, 403),
        ({"topic": "SCHEDULE_TOPIC_XXXX"}, 403),
        ({"queueId": 4}, 400),
        ({"tag": "a\x02DELAY\x011"}, 400),
        ({"properties": {"n": 1}}, 400),
        ({"properties": {"TRAN_MSG": "true"}}, 400),
        ({"properties": {"n": "x" * 40_000}}, 400),
    ]:
        assert web.post("/api/send", **{"topic": "t", "body": "x"} | message).error(status)
    assert web.get("/api/overview").json()["logBytes"] == 0


def test_a_slave_shows_its_master_and_takes_no_change(ramjet):
    namesrvs = [ramjet.namesrv()]
    master = ramjet.broker(namesrvs, brokerRole="SYNC_MASTER")
    front = Web(master.http_port)
    assert front.post("/api/send", topic="t", body="x").json()["status"] == "SLAVE_NOT_AVAILABLE"
    slave = ramjet.broker(namesrvs, brokerRole="SLAVE", brokerId=1)
    back = Web(slave.http_port)
    wait_caught_up(master, slave)
    [replica] = front.get("/api/replicas").json()["replicas"]
    assert replica["logOffset"] == back.get("/api/replicas").json()["maxLogOffset"]
    wait_until("the copy", lambda: back.get("/api/messages", topic="t").json()["messages"])
    assert "slave" in back.post("/api/send", topic="t", body="x").error(503)
    assert "slave" in back.post("/api/reset", group="g", topic="t", to="last").error(503)
