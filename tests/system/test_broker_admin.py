"""The rarer requests of Apache's admin library, at their edges."""

import json
import os
import time

import pytest

from support.codes import Request, Response
from support.waiting import wait_until
from support.wire import create_topic_request, dump_json, heartbeat_request, pull_request, request


def commit(client, group, topic, queue_id, offset):
    client.call(pull_request(topic, group=group, offset=1 << 40))  # Makes the group.
    client.commit_offset(group, topic, queue_id, offset)


def rows(stats):
    table = stats["offsetTable"].items()
    return {(queue["topic"], queue["queueId"]): v for k, v in table for queue in [json.loads(k)]}


@pytest.mark.parametrize("role", ["broker", "namesrv"])
def test_a_request_that_is_not_served_is_logged_by_name_but_not_without_end(ramjet, role):
    server = getattr(ramjet, role)()
    with server.connect() as connection:
        replies = connection.pipeline(request(code) for code in [9999, *[200050] * 999])
    assert {reply.code for reply in replies} == {Response.REQUEST_CODE_NOT_SUPPORTED}
    assert "200050 (POP_MESSAGE)" in replies[-1].remark
    assert "9999 (unknown)" in server.log()
    assert 0 < server.log().count("200050 (POP_MESSAGE)") < 100


def test_what_is_pulled_is_in_flight_until_it_is_committed_or_its_consumer_goes(broker, client):
    for _ in range(5):
        client.send("t", b"m", queue_id=2)

    def progress():
        stats = client.call(request(Request.GET_CONSUME_STATS, consumerGroup="g")).ok().json()
        row = rows(stats)["t", 2]
        return row["brokerOffset"], row["pullOffset"], row["consumerOffset"], stats["consumeTps"]

    with broker.connect() as member:
        member.call(heartbeat_request("c", "g", {"t": "*"})).ok()
        member.commit_offset("g", "t", 2, 1)
        assert progress() == (5, 1, 1, 0)
        member.call(pull_request("t", 2, 1, group="g", count=3)).ok()
        *offsets, rate = progress()
        assert offsets == [5, 4, 1] and rate > 0
        of_all = client.call(request(Request.GET_BROKER_CONSUME_STATS)).ok().json()
        assert (of_all["totalDiff"], of_all["totalInflightDiff"]) == (4, 3)
    wait_until("the member to go", lambda: progress()[:3] == (5, 1, 1))


def test_a_reset_leaves_nothing_in_flight(client):
    client.call(heartbeat_request("c", "g", {"t": "*"})).ok()
    for queue_id in 0, 0, 1, 1:
        client.send("t", b"m", queue_id=queue_id)
    for queue_id in 0, 1:
        client.commit_offset("g", "t", queue_id, 1)
        client.call(pull_request("t", queue_id, 1, group="g")).ok()
    fields = {"topic": "t", "group": "g", "timestamp": 0, "isForce": True, "queueId": 0}
    client.call(request(Request.INVOKE_BROKER_TO_RESET_OFFSET, **fields)).ok()
    table = rows(client.call(request(Request.GET_CONSUME_STATS, consumerGroup="g")).ok().json())
    offsets = [(table["t", id]["consumerOffset"], table["t", id]["pullOffset"]) for id in (0, 1)]
    assert offsets == [(0, 0), (1, 2)]


def test_the_progress_of_all_groups(broker, client):
    client.call(create_topic_request("ordered", 1, order=True)).ok()
    for topic in ["t"] * 3 + ["ordered"] * 4:
        client.send(topic, b"m")
    for group, topic, offset in ("a", "t", 1), ("a", "ordered", 1), ("b", "t", 3):
        commit(client, group, topic, 0, offset)

    def survey(is_order):
        body = client.call(request(Request.GET_BROKER_CONSUME_STATS, isOrder=is_order)).ok().json()
        assert body["brokerAddr"] == broker.address
        groups = {k: v for entry in body["consumeStatsList"] for k, v in entry.items()}
        return {k: sorted(len(rows(stats)) for stats in v) for k, v in groups.items()}, body[
            "totalDiff"
        ]

    assert survey(False) == ({"a": [1, 4], "b": [4]}, 5)
    assert survey(True) == ({"a": [1]}, 3)
    for group, topics in ("a", ["ordered", "t"]), ("absent", []):
        body = client.call(request(Request.QUERY_TOPICS_BY_CONSUMER, group=group)).ok().json()
        assert sorted(body["topicList"]) == topics


def test_offsets_are_cloned_for_good(broker, client):
    client.create_topic("left")
    client.call(heartbeat_request("c", "old", {"t": "*"})).ok()
    for topic in "t", "left", "%RETRY%old":
        client.send(topic, b"m")
        client.commit_offset("old", topic, 0, 1)

    def clone(group, **fields):
        fields |= {"srcGroup": "old", "destGroup": group}
        return client.call(request(Request.CLONE_GROUP_OFFSET, **fields))

    clone("subscribed").ok()
    clone("all", offline=True).ok()
    clone("one", offline=True, topic="left").ok()
    assert clone("../x").code == Response.INVALID_PARAMETER
    assert clone("all", topic="absent", offline=True).code == Response.TOPIC_NOT_EXIST
    broker.kill()
    with broker.start().connect() as again:
        for group, topics in ("subscribed", ["t"]), ("all", ["left", "t"]), ("one", ["left"]):
            stats = again.call(request(Request.GET_CONSUME_STATS, consumerGroup=group)).ok().json()
            read = [queue for queue, row in rows(stats).items() if row["consumerOffset"] == 1]
            assert sorted(read) == [(topic, 0) for topic in topics]


def test_a_list_stops_at_its_first_bad_entry_and_says_where(client):
    def put(entries):
        body = dump_json({"topicConfigList": entries})
        return client.call(request(Request.UPDATE_AND_CREATE_TOPIC_LIST, body))

    for bad in {"perm": 8}, {"readQueueNums": 2**32 + 1}, {"attributes": {"+x": "y"}}:
        refused = put([{"topicName": "a"}, {"topicName": "b"} | bad, {"topicName": "c"}])
        assert (refused.code, "entry 2" in refused.remark) == (Response.INVALID_PARAMETER, True)
    listed = client.call(request(Request.GET_ALL_TOPIC_CONFIG)).ok()
    table = listed.json()["topicConfigTable"]
    assert table.keys() & set("abc") == {"a"}
    assert int(listed.fields["totalTopicNum"]) == len(table)
    assert put([7]).code == Response.INVALID_PARAMETER
    for entries in None, [{}] * 10_001:
        assert "at most 10000" in put(entries).remark
    for body in b"", b'{"groupConfigList":[null]}', b'{"groupConfigList":[{"groupName":"a/b"}]}':
        refused = client.call(request(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST, body))
        assert refused.code == Response.INVALID_PARAMETER


def test_a_queues_entries_are_listed_within_its_range(client):
    for _ in range(300):
        client.send("t", b"m")
    log_offsets = [record.log_offset for record in client.pull_all("t")]

    def ask(index, count, queue_id=0):
        fields = {"topic": "t", "queueId": queue_id, "index": index, "count": count}
        return client.call(request(Request.QUERY_CONSUME_QUEUE, **fields))

    for index, count, queue_id in (2, 290, 0), (299, 10, 0), (2**63 - 1, 10, 0), (300, 5, 9):
        entries = ask(index, count, queue_id).ok().json()["queueData"]
        assert [entry["physicOffset"] for entry in entries] == log_offsets[index : index + count]
    for bad in ask(-1, 1), ask(0, 10_001), ask(0, 1, -1):
        assert bad.code == Response.INVALID_PARAMETER


def test_expired_segments_go_on_request_at_any_hour_and_no_others(ramjet):
    never = {"deleteWhen": (time.localtime().tm_hour + 12) % 24, "cleanResourceInterval": 10**9}
    sizes = {"mappedFileSizeCommitLog": 4096, "deleteFileBatchMax": 1}
    broker = ramjet.broker(**never, **sizes, deletePhysicFileInterval=0)
    with broker.connect() as client:
        for _ in range(6):
            client.send("t", b"m" * 3000)
        wait_until("all to be stored", lambda: client.max_offset("t") == 6)
        segments = sorted((broker.store / "commitlog").glob("0*"))
        for segment in segments[:3]:
            os.utime(segment, (0, 0))
        client.call(request(Request.DELETE_EXPIRED_COMMITLOG)).ok()
        wait_until("the third segment to go", lambda: not segments[2].exists())
    broker.stop()
    assert all(segment.exists() for segment in segments[3:6])


@pytest.mark.parametrize("is_cleaned", [False, True])
def test_queues_that_apache_left_without_a_topic_go_on_request(broker, client, is_cleaned):
    for topic in "t", "unused":
        client.send(topic, b"m")
    broker.stop()
    path = broker.store / "config" / "topics.json"
    listing = json.loads(path.read_text())
    del listing["topicConfigTable"]["unused"]
    path.write_text(json.dumps(listing))
    with broker.start().connect() as again:
        if is_cleaned:
            again.call(request(Request.CLEAN_UNUSED_TOPIC)).ok()
        again.create_topic("unused")
        assert (again.max_offset("t"), again.max_offset("unused")) == (1, 0 if is_cleaned else 1)
