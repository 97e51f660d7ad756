"""Each command of Apache's mqadmin, of both release lines, and what it prints."""

import json
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from compat.clients import Mqadmin, eventually, unique
from compat.drivers import ClientError
from compat.shop import CLUSTER
from support.codes import Request, Response
from support.wire import request, tag_hash

VERSIONS = {"java4": "V4_9_8", "java5": "V5_5_0"}


@pytest.fixture
def mqadmin(shop):
    run = Mqadmin(shop.driver, shop.namesrv.address, "mqadmin")
    yield run
    assert shop.unserved() == []


def table(printed):
    """The rows under the first heading, as dictionaries. Headings begin with '#'."""
    heading, *lines = printed[printed.index("#") :].split("\n\n")[0].splitlines()
    names = [name.strip() for name in heading.split("#")[1:]]
    return [dict(zip(names, line.split(None, len(names) - 1), strict=False)) for line in lines]


def columns(printed, *names):
    return [tuple(row.get(name, "").strip() for name in names) for row in table(printed)]


def pairs(printed, separator):
    parts = (line.partition(separator) for line in printed.splitlines())
    return {key.strip(): value.strip() for key, found, value in parts if found}


def clock(record):
    return datetime.fromtimestamp(record.store_ms // 1000, UTC).strftime("%Y-%m-%d %H:%M:%S")


def shown_message(printed):
    """Its fields, and its body, which mqadmin puts in a file."""
    fields = pairs(printed, ":")
    path = Path(fields["Message Body Path"])
    body = path.read_bytes()
    path.unlink()
    return fields["Topic"], fields["Keys"], fields["Queue Offset"], body


def test_cluster_list_and_broker_status(shop, mqadmin):
    def stored():
        table = shop.wire.call(request(Request.GET_BROKER_RUNTIME_INFO)).ok().json()["table"]
        return int(table["msgPutTotalTodayNow"])

    [row] = table(printed := mqadmin("clusterList"))
    assert (row["Cluster Name"], row["Broker Name"], row["BID"]) == (CLUSTER, "broker-a", "0")
    assert (row["Addr"], row["Version"]) == (shop.broker.address, "V5_3_3")
    assert re.fullmatch(r"\d+\.\d\d\(0,0ms\)", row["InTPS(LOAD)"]) and "null" not in printed
    before = stored()
    [row] = table(mqadmin("clusterList", "-m"))
    status = pairs(mqadmin("brokerStatus", "-b", shop.broker.address), ":")
    for count in int(row["InTotalYest"]) + int(row["InTotalToday"]), status["msgPutTotalTodayNow"]:
        assert 7 <= before <= int(count) <= stored()
    assert int(row["OutTotalYest"]) + int(row["OutTotalToday"]) >= 7
    assert status["brokerActive"] == "true"


def test_routes_and_lists_of_topics(shop, mqadmin):
    route = re.sub(r"\s", "", mqadmin("topicRoute", "-t", "orders"))
    assert f'"brokerAddrs":{{0:"{shop.broker.address}"}}' in route and '"readQueueNums":2' in route
    assert mqadmin("topicClusterList", "-t", "orders").split() == [CLUSTER]
    assert {"orders", "%RETRY%live", "TBW102"} <= set(mqadmin("topicList").split())
    readers = columns(mqadmin("topicList", "-c"), "Cluster Name", "Topic", "Consumer Group")
    assert {(CLUSTER, "orders", "live"), (CLUSTER, "orders", "behind")} <= set(readers)
    shares = json.loads(mqadmin("allocateMQ", "-t", "orders", "-i", "a,b"))["result"]
    assert [[queue["queueId"] for queue in shares[each]] for each in "ab"] == [[0], [1]]


def test_a_topic_is_made_changed_and_deleted(shop, mqadmin):
    topic = unique("topic")
    where = ("-c", CLUSTER, "-t", topic)

    def queues():
        data = (shop.routes.route(topic) or {"queueDatas": [{}]})["queueDatas"][0]
        return data.get("readQueueNums"), data.get("writeQueueNums"), data.get("perm")

    printed = mqadmin("updateTopic", *where, "-r", 3, "-w", 2, "-o", "true")
    assert f"create topic to {shop.broker.address} success" in printed
    eventually("its route", lambda: queues() == (3, 2, 6))
    assert "orderConf=[broker-a:2]" in mqadmin("updateOrderConf", "-m", "get", "-t", topic)
    assert "update topic perm from 6 to 4" in mqadmin("updateTopicPerm", *where, "-p", 4)
    eventually("its new route", lambda: queues() == (3, 2, 4))
    assert f"delete topic [{topic}] from NameServer success" in mqadmin("deleteTopic", *where)
    assert shop.routes.route(topic) is None
    gone = shop.wire.call(request(Request.GET_TOPIC_CONFIG, topic=topic))
    assert gone.code == Response.TOPIC_NOT_EXIST


def test_topic_status_and_queue_entries(shop, mqadmin):
    printed = mqadmin("topicStatus", "-t", "orders")
    assert columns(printed, "QID", "Min Offset", "Max Offset") == [("0", "0", "5"), ("1", "0", "2")]
    assert table(printed)[0]["Last Updated"].startswith(clock(shop.records[4]))
    printed = mqadmin("queryCq", "-t", "orders", "-q", 0, "-i", 3, "-c", 9)
    assert "max: 5, min: 0" in printed
    assert re.findall(r"physicOffset=(\d+), physicSize=(\d+), tagsCode=(\d+)", printed) == [
        (str(each.log_offset), str(each.size), str(tag_hash("paid"))) for each in shop.records[3:5]
    ]


def test_a_group_is_made_shown_and_deleted(shop, mqadmin):
    group = unique("group")
    printed = mqadmin("updateSubGroup", "-c", CLUSTER, "-g", group, "-r", 3, "-q", 2)
    assert f"create subscription group to {shop.broker.address} success" in printed
    shown = pairs(mqadmin("getConsumerConfig", "-g", group), " = ")
    assert (shown["groupName"], shown["retryMaxTimes"], shown["retryQueueNums"]) == (
        group,
        "3",
        "2",
    )
    topic = shop.topic(messages=1)
    shop.leave_behind(group, topic, 1)
    printed = mqadmin("deleteSubGroup", "-c", CLUSTER, "-g", group, "-r", "true")
    assert f"delete subscription group [{group}]" in printed
    gone = shop.wire.call(request(Request.GET_SUBSCRIPTIONGROUP_CONFIG, group=group))
    assert gone.code == Response.SUBSCRIPTION_GROUP_NOT_EXIST
    assert shop.offsets(group, topic) == [None, None]
    assert shop.routes.route(f"%RETRY%{group}") is None


def test_consumer_progress(shop, mqadmin):
    summary = {row["Group"]: row for row in table(mqadmin("consumerProgress"))}
    live = [summary["live"][name].strip() for name in ("Count", "Version", "Type", "Diff Total")]
    assert live == ["1", VERSIONS[shop.client], "PUSH", "0"]
    assert " ".join(summary["behind"].values()).split()[-1] == "5"

    printed = mqadmin("consumerProgress", "-g", "behind")
    assert columns(printed, "Topic", "QID", "Broker Offset", "Consumer Offset", "Diff") == [
        ("orders", "0", "5", "2", "3"),
        ("orders", "1", "2", "0", "2"),
    ]
    assert table(printed)[0]["LastTime"] == clock(shop.records[1])
    assert "Diff Total: 5" in printed
    assert shop.client == "java4" or "Inflight Total: 0" in printed
    printed = mqadmin("consumerProgress", "-g", "live", "-s", "true")
    assert ("orders", "0", "127.0.0.1") in columns(printed, "Topic", "QID", "Client IP")


def test_the_progress_of_all_groups(shop, mqadmin):
    printed = mqadmin("brokerConsumeStats", "-b", shop.broker.address)
    rows = columns(printed, "Topic", "Group", "QID", "Consumer Offset", "Diff")
    assert sorted(row[1:] for row in rows if row[0] == "orders") == [
        ("behind", "0", "2", "3"),
        ("live", "0", "5", "0"),
        ("live", "1", "2", "0"),
    ]
    assert int(pairs(printed, ": ")["Diff Total"]) >= 5
    rows = columns(mqadmin("statsAll"), "Topic", "Consumer Group", "Accumulation", "InMsg24Hour")
    assert {("orders", "behind", "5", "7"), ("orders", "live", "0", "7")} <= set(rows)
    rows = columns(mqadmin("statsAll", "-t", "orders"), "Consumer Group", "OutMsg24Hour")
    assert sorted(rows) == [("behind", "0"), ("live", "7")]


def test_consumers_and_their_state(shop, mqadmin):
    printed = mqadmin("consumerConnection", "-g", "live")
    version = VERSIONS[shop.client]
    assert columns(printed, "ClientId", "Language", "Version") == [
        (shop.client_id, "JAVA", version)
    ]
    assert re.search(r"^orders +\*", printed, re.M) and "MessageModel: CLUSTERING" in printed
    with pytest.raises(ClientError, match="CODE: 206"):
        mqadmin("consumerConnection", "-g", "behind")

    printed = mqadmin("consumerStatus", "-g", "live")
    assert columns(printed, "ClientId", "Version") == [(shop.client_id, version)]
    assert "Rebalance OK" in printed
    printed = mqadmin("consumerStatus", "-g", "live", "-i", shop.client_id, "-s")
    assert re.search(r"^orders +broker-a +0 +5\b", printed, re.M)
    assert "#Consumer jstack#" in printed


def test_producers(shop, mqadmin):
    client_id = f"127.0.0.1@{shop.producer.name}"
    _, shown_id, address, *rest = mqadmin(
        "producerConnection", "-g", "shop", "-t", "orders"
    ).split()
    assert (shown_id, address[:10], rest) == (
        client_id,
        "127.0.0.1:",
        ["JAVA", VERSIONS[shop.client]],
    )
    printed = mqadmin("producer", "-b", shop.broker.address)
    assert f"producer group (shop) instance : clientId={client_id},remoteIP={address}" in printed


def test_offsets_are_cloned_reset_and_skipped(shop, mqadmin):
    topic, source, group = shop.topic(messages=2), unique("group"), unique("group")
    time.sleep(0.002)  # Leaves room between the store times.
    for number in 2, 3:
        shop.send(topic, number)
    eventually("all four", lambda: shop.wire.max_offset(topic) == 4)
    shop.leave_behind(source, topic, 3)
    mqadmin("updateSubGroup", "-c", CLUSTER, "-g", group)
    assert "success" in mqadmin("cloneGroupOffset", "-s", source, "-d", group, "-t", topic)
    assert shop.offsets(group, topic) == [3, 0]

    third_ms = shop.wire.pull_all(topic)[2].store_ms
    for command, offset in (
        (("resetOffsetByTime", "-s", third_ms), 2),
        (["skipAccumulatedMessage"], 4),
    ):
        printed = mqadmin(*command, "-g", group, "-t", topic)
        assert sorted(columns(printed, "queueId", "offset")) == [("0", str(offset)), ("1", "0")]
        assert shop.offsets(group, topic) == [offset, 0]


def test_a_message_is_found_and_tracked(shop, mqadmin):
    key = shop.records[3].properties["UNIQ_KEY"]
    printed = mqadmin("queryMsgByKey", "-t", "orders", "-k", "key-3")
    assert [row[0].split()[0] for row in columns(printed, "Offset")] == ["3"] and key in printed
    for command in (
        ("queryMsgById", *shop.topic_of_an_id, "-i", shop.offset_ids[3]),
        ("queryMsgByUniqueKey", "-t", "orders", "-i", key),
        ("queryMsgByOffset", "-t", "orders", "-b", "broker-a", "-i", 0, "-o", 3),
    ):
        printed = mqadmin(*command)
        assert shown_message(printed) == ("orders", "[key-3 all]", "3", b"order-3")
        tracks = dict(re.findall(r"consumerGroup=(\w+), trackType=(\w+)", printed))
        assert tracks == {"live": "CONSUMED", "behind": "NOT_ONLINE"}


def test_a_consumer_is_given_a_message_again(shop, mqadmin):
    def times_consumed():
        return [message.body for message in shop.consumer.received()].count(b"order-6")

    for command in (
        ("queryMsgById", *shop.topic_of_an_id, "-i", shop.offset_ids[6]),
        ("queryMsgByUniqueKey", "-t", "orders", "-i", shop.records[6].properties["UNIQ_KEY"]),
    ):
        before = times_consumed()
        assert "consumeResult=CR_SUCCESS" in mqadmin(*command, "-g", "live", "-d", shop.client_id)
        assert times_consumed() > before


def test_a_trace(shop, mqadmin):
    message_id = shop.traced_message()
    rows = [line.split() for line in mqadmin("queryMsgTraceById", "-i", message_id).splitlines()]
    assert ("Pub", "shop", "success") in {(row[0], row[1], row[-1]) for row in rows if row}


def test_sending(shop, mqadmin):
    topic = shop.topic()
    printed = mqadmin(
        "sendMessage", "-t", topic, "-p", "héllo", "-k", "k", "-b", "broker-a", "-i", 1
    )
    [(queue_id, result, message_id)] = columns(printed, "QID", "Send Result", "MsgId")
    assert (queue_id, result) == ("1", "SEND_OK")
    record = eventually("it", lambda: shop.wire.pull_all(topic, 1))[-1]
    assert (record.body.decode(), record.properties["UNIQ_KEY"]) == ("héllo", message_id)
    printed = mqadmin("checkMsgSendRT", "-t", topic, "-a", 2)
    assert printed.count(" true ") == 2 and "Avg RT" in printed
    assert mqadmin("sendMsgStatus", "-b", "broker-a", "-c", 2).count("sendStatus=SEND_OK") == 2


def test_printing_messages(shop, mqadmin):
    def numbers(*command):
        return sorted(map(int, re.findall(r"BODY: order-(\d)", mqadmin(*command, "-t", "orders"))))

    assert numbers("printMsg") == list(range(7))
    assert numbers("printMsg", "-s", "unpaid") == []
    assert numbers("printMsgByQueue", "-a", "broker-a", "-i", 1, "-p", "true", "-d", "true") == [
        5,
        6,
    ]
    assert numbers("consumeMessage", "-b", "broker-a", "-i", 0, "-o", 1, "-c", 2) == [1, 2]


def test_the_brokers_settings(shop, mqadmin):
    where = ("-b", shop.broker.address)
    printed = mqadmin("updateBrokerConfig", *where, "-k", "fileReservedTime", "-v", 99)
    assert f"update broker config success, {shop.broker.address}" in printed
    with pytest.raises(ClientError, match="storePathRootDir cannot be changed remotely"):
        mqadmin("updateBrokerConfig", *where, "-k", "storePathRootDir", "-v", shop.directory / "x")
    shown = pairs(mqadmin("getBrokerConfig", *where), " = ")
    assert (shown["fileReservedTime"], shown["storePathRootDir"]) == ("99", str(shop.broker.store))


def test_exports(shop, mqadmin, tmp_path):
    def export(what):
        path = tmp_path / f"{what.lower()}.json"
        assert f"export {path} success" in mqadmin(f"export{what}", "-c", CLUSTER, "-f", tmp_path)
        return json.loads(path.read_text())

    configs = export("Configs")
    assert configs["clusterScale"] == {
        "namesrvSize": 1,
        "masterBrokerSize": 1,
        "slaveBrokerSize": 0,
    }
    assert configs["brokerConfigs"]["broker-a"]["flushDiskType"] == "ASYNC_FLUSH"
    metadata = export("Metadata")
    topics = metadata["topicConfigTable"]
    assert topics["orders"]["readQueueNums"] == 2
    assert {name.split("-")[0] for name in topics} == {"orders", "topic"}  # None is the broker's.
    assert metadata["subscriptionGroupTable"]["live"]["retryMaxTimes"] == 16
    report = export("Metrics")["evaluateReport"]["broker-a"]
    assert report["runtimeQuota"]["topicSize"] == len(topics)
    assert report["runtimeVersion"]["clientInfo"] == [f"JAVA%{VERSIONS[shop.client]}"]


def test_write_permission_is_wiped_and_restored(shop, mqadmin):
    for verb, perm in ("wipe", 4), ("add", 6):
        printed = mqadmin(f"{verb}WritePerm", "-b", "broker-a")
        assert re.search(rf"in name server\[{shop.namesrv.address}\] OK, [1-9]\d", printed)
        assert shop.routes.route("orders")["queueDatas"][0]["perm"] == perm


def test_kv_config(shop, mqadmin):
    asked = request(Request.GET_KV_CONFIG, namespace="space", key="key")
    assert "success" in mqadmin("updateKvConfig", "-s", "space", "-k", "key", "-v", "value")
    assert shop.routes.call(asked).fields["value"] == "value"
    assert "success" in mqadmin("deleteKvConfig", "-s", "space", "-k", "key")
    assert shop.routes.call(asked).code == Response.QUERY_NOT_FOUND


def test_the_name_servers_settings(shop, mqadmin):
    printed = mqadmin("updateNamesrvConfig", "-k", "orderMessageEnable", "-v", "true")
    assert "update name server config success" in printed
    with pytest.raises(ClientError, match="kvConfigPath cannot be changed remotely"):
        mqadmin("updateNamesrvConfig", "-k", "kvConfigPath", "-v", shop.directory / "x")
    shown = pairs(mqadmin("getNamesrvConfig"), " = ")
    assert (shown["orderMessageEnable"], shown["listenPort"]) == ("true", str(shop.namesrv.port))


def test_clean_ups_take_nothing_that_is_in_use(shop, mqadmin):
    for command in "cleanExpiredCQ", "cleanUnusedTopic", "deleteExpiredCommitLog":
        assert mqadmin(command, "-b", shop.broker.address).strip() == "success"
    assert shop.wire.pull_all("orders", 1) == shop.records[5:]


def test_a_command_for_what_ramjet_lacks_is_named_in_the_log(shop):
    command, name = {
        "java4": ("clusterAclConfigVersion", "52 (GET_BROKER_CLUSTER_ACL_INFO)"),
        "java5": ("haStatus", "907 (GET_BROKER_HA_STATUS)"),
    }[shop.client]
    broker = shop.servers.broker()
    with pytest.raises(ClientError, match="CODE: 3 "):
        Mqadmin(shop.driver, broker.namesrv_address, "mqadmin")(command, "-b", broker.address)
    assert f"request code {name} is not supported" in broker.log()


def test_lists_of_topics_and_groups(shop, mqadmin, tmp_path):
    if shop.client == "java4":
        assert "not exist" in mqadmin("updateTopicList")
        return
    topics, groups, path = [unique("topic"), unique("topic")], [unique("group")], tmp_path / "list"
    fifo = {"readQueueNums": 3, "attributes": {"+message.type": "FIFO"}}
    path.write_text(json.dumps([{"topicName": name} | fifo for name in topics]))
    assert "success" in mqadmin("updateTopicList", "-c", CLUSTER, "-f", path)
    for name in topics:
        made = shop.wire.call(request(Request.GET_TOPIC_CONFIG, topic=name)).ok().json()
        assert (made["readQueueNums"], made["attributes"]) == (3, {"message.type": "FIFO"})
    path.write_text(json.dumps([{"groupName": name, "retryMaxTimes": 2} for name in groups]))
    assert "success" in mqadmin("updateSubGroupList", "-c", CLUSTER, "-f", path)
    assert pairs(mqadmin("getConsumerConfig", "-g", groups[0]), " = ")["retryMaxTimes"] == "2"
