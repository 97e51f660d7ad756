"""The requests of operators' tools: runtime figures, a topic's readers, and purging."""

import shutil
import time

import pytest

from support.codes import Response
from support.waiting import wait_until
from support.wire import heartbeat_request, request

RUNTIME_INFO, TOPIC_READERS, PURGE_TOPIC = 28, 300, 29003
UPDATE_SETTINGS, MIN_OFFSET = 25, 31


def figures(client):
    return client.call(request(RUNTIME_INFO)).ok().json()["table"]


def test_runtime_figures_follow_the_log_and_the_disk(broker, client):
    empty = figures(client)
    assert "earliestMessageTimeStamp" not in empty
    assert "sendRefusal" not in empty
    before_ms = time.time_ns() // 1_000_000
    for _ in range(3):
        client.send("t", b"x")
    records = client.pull_all("t")
    table = figures(client)
    assert before_ms <= int(table["earliestMessageTimeStamp"]) <= time.time_ns() // 1_000_000
    assert (table["msgPutTotalTodayNow"], table["commitLogMinOffset"]) == ("3", "0")
    assert int(table["commitLogMaxOffset"]) == 3 * records[1].log_offset
    disk = shutil.disk_usage(broker.store)
    ratio = disk.used / (disk.used + disk.free)
    assert float(table["commitLogDiskRatio"]) == pytest.approx(ratio, abs=0.05)

    client.call(request(UPDATE_SETTINGS, b"diskMinFreeBytes=%d" % 2**60)).ok()
    refusal = wait_until("the refusal", lambda: figures(client).get("sendRefusal"))
    assert "diskMinFreeBytes" in refusal


def test_the_readers_of_a_topic_are_its_subscribers_and_those_with_offsets(broker, client):
    client.create_topic("other")
    with broker.connect() as member:
        member.call(heartbeat_request("c", "live", {"t": "*"})).ok()
        member.call(heartbeat_request("c", "elsewhere", {"other": "*"})).ok()
        for group, queue_id in (("gone", 0), ("gone", 1), ("live", 0)):
            client.commit_offset(group, "t", queue_id, 0)

        def readers(topic):
            return sorted(client.call(request(TOPIC_READERS, topic=topic)).ok().json()["groupList"])

        assert readers("t") == ["gone", "live"]
        assert readers("other") == ["elsewhere"]
        assert readers("absent") == []


def test_a_purge_lasts_and_keeps_the_numbering(broker, client):
    for _ in range(3):
        client.send("t", b"old")
    client.call(request(PURGE_TOPIC, topic="t")).ok()
    assert client.call(request(PURGE_TOPIC, topic="absent")).code == Response.TOPIC_NOT_EXIST
    own = client.call(request(PURGE_TOPIC, topic="SCHEDULE_TOPIC_XXXX"))
    assert own.code == Response.INVALID_PARAMETER
    broker.kill()
    with broker.start().connect() as again:
        assert again.call(request(MIN_OFFSET, topic="t", queueId=0)).fields["offset"] == "3"
        assert again.send("t", b"new") == 3
