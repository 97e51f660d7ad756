"""The broker on a disk that fails, stalls or fills, and under a clock that jumps."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from support.codes import Request, Response
from support.load import Load
from support.metrics import Scrape
from support.records import log_offset_of
from support.waiting import wait_until
from support.wire import heartbeat_request, pull_request, request, send_request

SEGMENT_BYTES = 128 << 10
TEN_YEARS_S = 3650 * 86_400
EXPIRE_AT_ONCE = {
    "mappedFileSizeCommitLog": SEGMENT_BYTES,
    "mappedFileSizeConsumeQueue": 2000,
    "fileReservedTime": 0,
    "deleteWhen": ";".join(map(str, range(24))),
    "cleanResourceInterval": 10,
    "deletePhysicFileInterval": 0,
}


def faulty_broker(ramjet, faults, **settings):
    broker = faults.broker(ramjet, **settings)
    with broker.connect() as connection:
        connection.create_topic("t")
    return broker


def bodies(connection, topic="t", offset=0):
    return [record.body for record in connection.pull_all(topic, offset=offset)]


def test_a_failed_sync_is_never_a_success(ramjet, faults):
    broker = faulty_broker(ramjet, faults, flushDiskType="SYNC_FLUSH")
    with broker.connect() as connection:
        connection.send("t", b"synced")
        assert bodies(connection) == [b"synced"]
        faults.on("syncs_fail")
        first = connection.call(send_request("t", b"doubtful"))
        faults.off("syncs_fail")  # The kernel may have dropped those pages, so this is no cure.
        second = connection.call(send_request("t", b"refused"))
        for reply in first, second:
            assert reply.code == Response.SERVICE_NOT_AVAILABLE
            assert "Input/output error" in reply.remark
        assert bodies(connection) == [b"synced"]
    assert "Input/output error" in broker.log()
    broker.kill()
    with broker.start().connect() as connection:
        connection.send("t", b"after")
        assert [body for body in bodies(connection) if body != b"doubtful"] == [b"synced", b"after"]


def test_no_consumer_sees_what_a_power_cut_can_take_back(ramjet, faults):
    broker = faulty_broker(ramjet, faults, flushDiskType="SYNC_FLUSH", syncFlushTimeout=50)
    with broker.connect() as connection:
        connection.send("t", b"synced")
        assert bodies(connection) == [b"synced"]
        faults.on("syncs_hang")
        reply = connection.call(send_request("t", b"unsynced"))
        assert reply.code == Response.FLUSH_DISK_TIMEOUT
        assert bodies(connection) == [b"synced"]
        assert connection.max_offset("t") == 1
    broker.kill()
    faults.off("syncs_hang")
    with (broker.store / "commitlog" / f"{0:020}").open("r+b") as segment:
        segment.seek(log_offset_of(reply.fields["msgId"]))
        segment.write(bytes(1000))
    with broker.start().connect() as connection:
        assert connection.send("t", b"after") == 1
        assert bodies(connection, offset=1) == [b"after"]


def start_on_a_small_disk(broker, disk):
    disk.mkdir()
    mount = 'mount -t tmpfs -o size=16m none "$0" && exec "$@"'
    broker.wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(disk)]
    return broker.start()


def test_a_disk_with_no_room_for_the_next_segment_is_cleaned_below_any_watermark(ramjet, tmp_path):
    disk = tmp_path / "disk"
    settings = {"mappedFileSizeCommitLog": 4 << 20, "diskMinFreeBytes": None}
    broker = ramjet.broker(start=False, storePathRootDir=disk, **settings)
    with start_on_a_small_disk(broker, disk).connect() as connection:
        for _ in range(20):
            wait_until("room", lambda: connection.call(send_request("t", bytes(1 << 20))).code == 0)
    assert "the store needs room" in broker.log()


@pytest.mark.parametrize(
    ("ratio", "cause"), [(90, "diskSpaceWarningLevelRatio"), (100, "No space left on device")]
)
def test_a_full_disk_refuses_sends_only_while_it_is_full(ramjet, tmp_path, ratio, cause):
    disk = tmp_path / "disk"
    broker = ramjet.broker(
        start=False,
        storePathRootDir=disk,
        mappedFileSizeCommitLog=SEGMENT_BYTES,
        diskMinFreeBytes=None,
        diskSpaceWarningLevelRatio=ratio,
        cleanFileForciblyEnable=False,
    )
    start_on_a_small_disk(broker, disk)
    ballast = Path(f"/proc/{broker.pid}/root{disk}/ballast")
    kept = []

    with broker.connect() as connection:

        def send():
            body = b"%d" % len(kept) + bytes(10_000)
            reply = connection.call(send_request("t", body, properties={"KEYS": "k"}))
            if reply.code == Response.SUCCESS:
                kept.append(body)
            return reply

        connection.create_topic("t")
        send().ok()
        with ballast.open("wb", buffering=0) as file:
            free = os.statvfs(ballast)
            file.write(bytes(free.f_bavail * free.f_frsize - (ratio < 100) * (1 << 20)))
        wait_until("a refusal", lambda: send().code != Response.SUCCESS or time.sleep(0.05))
        refusal = send()
        assert (refusal.code, cause in refusal.remark) == (Response.SERVICE_NOT_AVAILABLE, True)
        connection.commit_offset("g", "t", 0, 1)
        if ratio == 100:
            broker.wait_logged("will try again")  # The checkpoint has met it too.
        assert bodies(connection) == kept

        ballast.unlink()
        wait_until("a send to succeed", lambda: send().code == Response.SUCCESS)
        for _ in range(30):
            send().ok()
        assert bodies(connection) == kept
        assert connection.consumer_offset("g", "t") == 1


def test_a_quiet_queue_outlives_its_messages(ramjet):
    broker = ramjet.broker(**EXPIRE_AT_ONCE)

    def minimum(connection):
        reply = connection.call(request(Request.GET_MIN_OFFSET, topic="quiet", queueId=0))
        return int(reply.ok().fields["offset"])

    with broker.connect() as connection:
        for number in range(7):
            connection.send("quiet", b"%d" % number)
        for _ in range(10):
            connection.send("busy", bytes(SEGMENT_BYTES // 3))
        wait_until("the quiet queue to expire", lambda: minimum(connection) == 7)
    broker.wait_logged("deleting 7 unconsumed messages of quiet")
    assert Scrape(broker).value("ramjet_unconsumed_deleted_messages_total") >= 7
    for stop in broker.kill, broker.stop:
        stop()
        with broker.start().connect() as connection:
            assert minimum(connection) == connection.max_offset("quiet") == 7
            moved = connection.call(pull_request("quiet"))
            assert (moved.code, moved.fields["nextBeginOffset"]) == (
                Response.PULL_OFFSET_MOVED,
                "7",
            )
    with broker.connect() as connection:
        assert connection.send("quiet", b"next") == 7


@pytest.mark.parametrize("hours", [0, 72])
def test_readers_never_fail_while_segments_are_compressed_and_deleted(ramjet, hours):
    broker = ramjet.broker(
        **EXPIRE_AT_ONCE | {"fileReservedTime": hours, "coldSegmentAgeSeconds": 0}
    )
    load = Load("t", queues=1, connections=2, count=300)
    with broker.connect() as connection:
        connection.create_topic("t", 1)

    def first_is_plain():
        return (broker.store / "commitlog" / f"{0:020}").exists()

    def churn():
        with broker.connect() as connection:
            rounds = 0
            while (first_is_plain() or rounds < 5) and rounds < 200:
                load.play(broker)
                connection.send("doomed", b"body", properties={"KEYS": "k"})
                connection.call(request(Request.DELETE_TOPIC_IN_BROKER, topic="doomed")).ok()
                rounds += 1
            wait_until("the first segment to go", lambda: not first_is_plain())

    seen = []
    with ThreadPoolExecutor() as pool, broker.connect() as connection:
        churning = pool.submit(churn)
        offset = 0
        while not churning.done():
            reply = connection.call(pull_request("t", offset=offset))
            if reply.code == Response.PULL_NOT_FOUND:
                offset = 0
                continue
            if reply.code != Response.PULL_OFFSET_MOVED:
                seen += reply.ok().records()
            offset = int(reply.fields["nextBeginOffset"])
        churning.result()
    assert load.refusals == []
    assert seen
    for record in seen:
        assert load.promised[0][record.queue_offset] == (record.body, record.log_offset)


def test_a_clock_that_goes_back_ten_years_stops_nothing(ramjet, faults):
    namesrv = ramjet.namesrv()
    faults.set_clock_ahead(TEN_YEARS_S)
    broker = faults.broker(ramjet, [namesrv], flushIntervalCommitLog=20)
    with broker.connect() as connection:
        connection.send("t", b"from the future")
        faults.set_clock_ahead(0)

        waiting = connection.submit(pull_request("t", offset=1, hold_ms=60_000))
        connection.send("t", b"from now")
        assert [record.body for record in connection.response(waiting).records()] == [b"from now"]
        expired = connection.call(pull_request("t", offset=2, hold_ms=100))
        assert expired.code == Response.PULL_NOT_FOUND
        times_ms = [record.store_ms for record in connection.pull_all("t")]
        assert times_ms[0] - times_ms[1] > 9 * 365 * 86_400_000

        namesrv.restart()
        with namesrv.connect() as routes:
            wait_until("a new registration", lambda: routes.route("t"))
    broker.kill()
    with broker.start().connect() as connection:
        assert bodies(connection) == [b"from the future", b"from now"]
        faults.set_clock_ahead(TEN_YEARS_S)
        connection.send("t", b"from the future again")
        faults.set_clock_ahead(0)
        faults.on("syncs_fail")
        connection.send("t", b"to be flushed")
        broker.wait_logged("Input/output error")  # So syncs are still being made.
    broker.kill()


def test_a_subscription_applies_though_its_version_went_back(client):
    def subscribe(tag, version):
        beat = heartbeat_request("c", "g", {"t": tag})
        body = json.loads(beat.body)
        body["consumerDataSet"][0]["subscriptionDataSet"][0]["subVersion"] = version
        client.call(replace(beat, body=json.dumps(body).encode())).ok()
        pulled = client.call(pull_request("t", group="g", tags=None, subVersion=version))
        return [record.body for record in pulled.ok().records()]

    for tag in "a", "b":
        client.send("t", tag.encode(), properties={"TAGS": tag})
    assert subscribe("a", 2_000_000_000_000) == [b"a"]
    assert subscribe("b", 1_000_000_000_000) == [b"b"]
