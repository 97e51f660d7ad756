"""Delay levels, timers, recall and retries. Long waits pass on a clock that the test moves."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from support.codes import Request, Response
from support.waiters import (
    arrived,
    bodies_after_a_timer,
    now_ms,
    recall_request,
    send_back_request,
)
from support.wire import FLAG_ONEWAY, batch_request, request, send_request

HOUR_S = 3600
DAY_S = 24 * HOUR_S
SEGMENT_BYTES = 128 << 10
LEVEL_SECONDS = [1, 5, 10, 30, *range(60, 601, 60), 1200, 1800, HOUR_S, 2 * HOUR_S]


def timed(connection, body, **properties):
    texts = {name: str(value) for name, value in properties.items()}
    return connection.call(send_request("t", body, 0, texts))


def test_each_level_waits_for_its_own_time(ramjet, faults):
    with faults.broker(ramjet).connect() as connection:
        for level in range(19, -1, -1):
            reply = connection.call(send_request("t", b"%d" % level, 0, {"DELAY": str(level)}))
            assert reply.ok().fields["queueId"] == "0"
        for count, seconds in enumerate(LEVEL_SECONDS, 2):
            faults.set_clock_ahead(seconds)
            records = arrived(connection, "t", count + (count == 19))
    assert [int(record.body) for record in records[:18]] == list(range(18))
    for record in records[1:]:
        seconds = LEVEL_SECONDS[min(int(record.body), 18) - 1]
        assert record.store_ms - record.born_ms >= seconds * 1000
        assert record.properties["REAL_TOPIC"] == "t"


def test_timers_come_in_order_and_never_early_for_forty_days(ramjet, faults):
    chance = random.Random(1)
    start_ms = now_ms()
    times_ms = [start_ms + chance.randrange(60_000, 40 * DAY_S * 1000) for _ in range(300)]
    times_ms += [time_ms // 1000 * 1000 for time_ms in times_ms[:50]]
    broker = faults.broker(ramjet)
    with broker.connect() as connection:
        for time_ms in times_ms:
            timed(connection, b"%d" % time_ms, TIMER_DELIVER_MS=time_ms).ok()
    for step, days in enumerate([1, 3, 20, 41]):
        (broker.kill if step % 2 else broker.stop)()
        with broker.start().connect() as connection:
            faults.set_clock_ahead(days * DAY_S)
            limit_ms = start_ms + days * DAY_S * 1000
            records = arrived(connection, "t", sum(time_ms <= limit_ms for time_ms in times_ms))
    assert [int(record.body) for record in records] == sorted(times_ms)
    assert all(record.store_ms >= int(record.body) for record in records)


@pytest.mark.parametrize(
    ("properties", "words"),
    [
        ({"TIMER_DELAY_SEC": 40 * DAY_S + 1}, "timerMaxDelaySec"),
        ({"TIMER_DELAY_SEC": 2**63 - 1}, "timerMaxDelaySec"),
        ({"TIMER_DELIVER_MS": 2**63 - 1}, "timerMaxDelaySec"),
        ({"TIMER_DELAY_MS": "soon"}, 'TIMER_DELAY_MS is not a whole number: "soon"'),
        ({"DELAY": "1.5"}, "DELAY is not a whole number"),
        ({"TRAN_MSG": "true"}, "PGROUP"),
        ({"KEYS": "k" * 32_000}, "properties are over the limit"),
    ],
)
def test_a_wait_that_makes_no_sense_is_refused(client, properties, words):
    reply = timed(client, b"m", **properties)
    assert (reply.code, words in reply.remark) == (Response.MESSAGE_ILLEGAL, True)


def test_a_time_that_has_passed_is_no_wait_and_a_batch_cannot_wait(client):
    for name, value in ("TIMER_DELIVER_MS", -(2**63)), ("TIMER_DELAY_SEC", 0), ("DELAY", -1):
        assert "recallHandle" not in timed(client, b"m", **{name: value}).ok().fields
    assert client.max_offset("t") == 3
    reply = client.call(batch_request("t", [(b"a", {}), (b"b", {"DELAY": "1"})]))
    assert (reply.code, client.max_offset("t")) == (Response.MESSAGE_ILLEGAL, 3)


def test_a_sender_cannot_settle_or_redirect_a_message(ramjet, faults):
    with faults.broker(ramjet).connect() as connection:
        timed(connection, b"real", TIMER_DELAY_SEC=100, REAL_TOPIC="u", **{"__DUE#": 1}).ok()
        timed(connection, b"forged", **{"__SETTLES#": "1 0 100"}).ok()
        assert bodies_after_a_timer(connection, "t") == [b"forged"]
        faults.set_clock_ahead(100)
        assert bodies_after_a_timer(connection, "t") == [b"forged", b"real"]


@pytest.mark.parametrize("index", [True, False])
def test_a_recall_takes_one_timer_from_a_crowded_second(ramjet, faults, index):
    broker = faults.broker(ramjet, messageIndexEnable=index)
    time_ms = (now_ms() // 1000 + 100) * 1000
    with broker.connect() as connection:
        sent = [timed(connection, b"%d" % n, TIMER_DELIVER_MS=time_ms).ok() for n in range(200)]
        for _ in range(2):
            recalled = connection.call(recall_request("t", sent[77])).ok()
            assert recalled.fields["msgId"] == sent[77].fields["transactionId"]
        connection.create_topic("u")
        assert connection.call(recall_request("u", sent[78])).code == Response.ILLEGAL_OPERATION
        for handle in "x", "====", "dg==", "A" * 5000:
            bad = request(Request.RECALL_MESSAGE, topic="t", recallHandle=handle)
            assert connection.call(bad).code == Response.ILLEGAL_OPERATION
    broker.kill()
    faults.set_clock_ahead(102)
    with broker.start().connect() as connection:
        expected = [b"%d" % n for n in range(200) if n != 77]
        assert bodies_after_a_timer(connection, "t") == expected
        assert connection.call(recall_request("t", sent[0])).code == Response.ILLEGAL_OPERATION


def test_a_torn_timer_holds_up_no_other(ramjet, faults):
    broker = faults.broker(ramjet)
    with broker.connect() as connection:
        timed(connection, b"before", TIMER_DELAY_SEC=100).ok()
        faults.on("syncs_hang")  # Only what has not been synced can be torn.
        timed(connection, b"torn", TIMER_DELAY_SEC=100).ok()
    broker.kill()
    faults.off("syncs_hang")
    with (broker.store / "commitlog" / f"{0:020}").open("r+b") as segment:
        segment.seek(segment.read(4096).rindex(b"TIMER_DELAY_SEC"))
        segment.write(bytes(1000))
    with broker.start().connect() as connection:
        timed(connection, b"after", TIMER_DELAY_SEC=100).ok()
        faults.set_clock_ahead(100)
        assert bodies_after_a_timer(connection, "t") == [b"before", b"after"]


@pytest.mark.parametrize("flush", ["ASYNC_FLUSH", "SYNC_FLUSH"])
def test_stops_and_kills_during_delivery_repeat_and_lose_nothing(ramjet, faults, flush):
    count = 100_000 if flush == "ASYNC_FLUSH" else 20_000
    broker = faults.broker(ramjet, flushDiskType=flush, messageDelayLevel="1h")
    kinds = [{"DELAY": "1"}, {"DELAY": "1"}, {"DELAY": "1"}, {"TIMER_DELAY_SEC": "3600"}]
    with broker.connect() as connection:
        connection.create_topic("t", 1)
        sends = (send_request("t", b"%d" % n, 0, kinds[n % 4]) for n in range(count))
        assert {reply.code for reply in connection.pipeline(sends, 512)} == {Response.SUCCESS}
    interrupted = delivered = 0
    for stop in [broker.stop, broker.kill, broker.kill] * 3:
        with broker.connect() as connection:
            before = connection.max_offset("t")
            faults.set_clock_ahead(2 * HOUR_S)
            while (delivered := connection.max_offset("t")) == before < count:
                continue
        faults.set_clock_ahead(0)
        stop()
        broker.start()
        interrupted += delivered < count
    faults.set_clock_ahead(2 * HOUR_S)
    with broker.connect() as connection:
        numbers = [int(body) for body in bodies_after_a_timer(connection, "t")]
    assert interrupted > 0
    assert Counter(numbers) == Counter(range(count))
    assert [n for n in numbers if n % 4 < 3] == [n for n in range(count) if n % 4 < 3]


def test_deliveries_that_cannot_be_written_come_late_and_in_order(ramjet, faults):
    broker = faults.broker(ramjet)
    with broker.connect() as connection:
        for number in range(600):
            timed(connection, b"%d" % number, DELAY=18).ok()
        faults.on("log_writes_fail")
        faults.set_clock_ahead(3 * HOUR_S)
        broker.wait_logged("waiting messages will be late")
        assert connection.max_offset("t") == 0
        faults.off("log_writes_fail")
        assert [int(record.body) for record in arrived(connection, "t", 600)] == list(range(600))


def test_messages_are_delivered_and_recalled_while_sends_are_refused(ramjet, faults):
    broker = faults.broker(ramjet)
    with broker.connect() as connection:
        sent = [timed(connection, body, TIMER_DELAY_SEC=100).ok() for body in (b"a", b"b")]
        connection.call(request(Request.UPDATE_BROKER_CONFIG, b"diskMinFreeBytes=%d" % 2**62)).ok()
        broker.wait_logged("refusing sends")
        connection.call(recall_request("t", sent[0])).ok()
        faults.set_clock_ahead(100)
        assert [record.body for record in arrived(connection, "t", 1)] == [b"b"]


def test_a_recall_finds_its_timer_among_many_with_one_key(ramjet, faults):
    with faults.broker(ramjet).connect() as connection:
        first = timed(connection, b"recalled", TIMER_DELAY_SEC=100, UNIQ_KEY="same").ok()
        for _ in range(1100):
            timed(connection, b"later", TIMER_DELAY_SEC=DAY_S, UNIQ_KEY="same").ok()
        connection.call(recall_request("t", first)).ok()
        faults.set_clock_ahead(200)
        assert bodies_after_a_timer(connection, "t") == []


def test_a_burst_that_is_carried_forward_keeps_its_order(ramjet, faults):
    broker = faults.broker(
        ramjet,
        mappedFileSizeCommitLog=SEGMENT_BYTES,
        fileReservedTime=0,
        deleteWhen=";".join(map(str, range(24))),
        cleanResourceInterval=10,
    )
    with broker.connect() as connection:
        connection.send("t", bytes(SEGMENT_BYTES - 4000))
        burst = [send_request("t", b"%d" % number, 0, {"DELAY": "18"}) for number in range(30)]
        connection.write(b"".join(replace(send, flag=FLAG_ONEWAY).encode() for send in burst))
        broker.wait_logged(f"deleted segment {0:020}")
        faults.set_clock_ahead(3 * HOUR_S)
        assert [int(record.body) for record in arrived(connection, "t", 31, 1)] == list(range(30))


def test_a_retry_that_apache_4_could_not_hold_is_refused(ramjet):
    with ramjet.broker(apacheCompatibility="4.9").connect() as connection:
        connection.send("t", b"m")
        for command in (
            send_back_request(connection.pull_all("t")[0], "g" * 121),
            send_request("t", b"m", 0, {"TIMER_DELAY_SEC": "5"}),
        ):
            assert "apacheCompatibility" in connection.call(command).remark


def test_timers_and_delays_outlive_their_segments(ramjet, faults):
    broker = faults.broker(
        ramjet,
        mappedFileSizeCommitLog=SEGMENT_BYTES,
        storeMaxBytes=8 * SEGMENT_BYTES,
        maxHashSlotNum=100,
        maxIndexNum=1000,
        cleanResourceInterval=10,
        deleteCommitLogFilesInterval=0,
    )
    with broker.connect() as connection:
        recalled = timed(connection, b"recalled", TIMER_DELAY_SEC=HOUR_S).ok()
        for number in range(40):
            kind = {"DELAY": 18} if number % 2 else {"TIMER_DELAY_SEC": DAY_S}
            timed(connection, b"%d" % number, **kind).ok()
            connection.send("ballast", bytes(SEGMENT_BYTES // 2))
        broker.wait_logged(f"deleted segment {25 * SEGMENT_BYTES:020}")
        connection.call(recall_request("t", recalled)).ok()
    broker.kill()
    faults.set_clock_ahead(2 * DAY_S)
    with broker.start().connect() as connection:
        numbers = [int(body) for body in bodies_after_a_timer(connection, "t")]
    assert numbers[:20] == list(range(1, 40, 2))
    assert sorted(numbers) == list(range(40))


def test_waiting_bytes_are_capped_until_some_are_delivered(ramjet, faults):
    with faults.broker(ramjet, pendingMaxBytes=10_000).connect() as connection:
        replies = [timed(connection, bytes(3000), TIMER_DELAY_SEC=100) for _ in range(5)]
        assert [reply.code for reply in replies] == [0] * 4 + [Response.SERVICE_NOT_AVAILABLE]
        assert "pendingMaxBytes" in replies[-1].remark
        connection.send("t", b"plain")
        faults.set_clock_ahead(100)
        arrived(connection, "t", 5)
        timed(connection, bytes(3000), TIMER_DELAY_SEC=100).ok()


def test_a_message_whose_topic_or_queue_has_gone_holds_up_no_other(ramjet, faults):
    broker = faults.broker(ramjet)
    with broker.connect() as connection:
        connection.send("doomed", b"dropped", properties={"DELAY": "18"})
        connection.send("t", b"moved", 3, {"DELAY": "18"})
        connection.call(request(Request.DELETE_TOPIC_IN_BROKER, topic="doomed")).ok()
        connection.create_topic("t", 1)
        faults.set_clock_ahead(3 * HOUR_S)
        assert bodies_after_a_timer(connection, "t") == [b"moved"]
    assert "topic doomed does not exist" in broker.log()


def test_a_failed_message_comes_back_sixteen_times_ever_later(ramjet, faults):
    with faults.broker(ramjet).connect() as connection:
        old_wishes = {"TIMER_DELAY_MS": "1", "KEYS": "k"}
        connection.send("t", b"m", properties=old_wishes)
        first = failed = arrived(connection, "t", 1)[0]
        ahead_s = 0
        for times, seconds in enumerate(LEVEL_SECONDS[2:], 1):
            connection.call(send_back_request(failed, "g")).ok()
            ahead_s += seconds
            faults.set_clock_ahead(ahead_s)
            (retry,) = arrived(connection, "%RETRY%g", times, times - 1)
            assert retry.reconsume_times == times
            assert retry.store_ms - failed.store_ms >= seconds * 1000
            failed = retry
        connection.call(send_back_request(failed, "g")).ok()
        (dead,) = connection.pull_all("%DLQ%g")
    assert (dead.body, dead.reconsume_times) == (b"m", 17)
    assert dead.properties["RETRY_TOPIC"] == "t"
    assert dead.properties["UNIQ_KEY"] == first.properties["UNIQ_KEY"]
    assert dead.properties["ORIGIN_MESSAGE_ID"].endswith(f"{first.log_offset:016X}")


def test_a_message_with_the_longest_properties_can_still_be_retried(ramjet, faults):
    topic, group = "t" * 127, "g" * 248
    with faults.broker(ramjet).connect() as connection:
        connection.create_topic(topic)
        size = 32_000
        while connection.call(send_request(topic, b"m", 0, {"P": "x" * size, "DELAY": "1"})).code:
            size -= 1
        faults.set_clock_ahead(1)
        connection.call(send_back_request(arrived(connection, topic, 1)[0], group)).ok()
        faults.set_clock_ahead(20)
        assert len(arrived(connection, f"%RETRY%{group}", 1)[0].properties["P"]) == size > 31_000


def test_a_send_back_must_name_a_delivered_message(client):
    timed(client, b"m", DELAY=18).ok()
    (waiting,) = client.pull_all("SCHEDULE_TOPIC_XXXX", 17)
    assert client.call(send_back_request(waiting, "g")).code == Response.NO_PERMISSION
    reply = client.call(send_back_request(waiting, "g", offset=1))
    assert (reply.code, "no message" in reply.remark) == (Response.SYSTEM_ERROR, True)


@pytest.mark.parametrize(("version", "dead_from"), [(409, 2), (479, 3)])
def test_a_clients_own_resend_is_dead_past_its_limit(client, version, dead_from):
    for times in range(1, 4):
        resend = send_request("%RETRY%g", b"%d" % times, 0, {"RETRY_TOPIC": "t"}, j=times, l=2)
        client.call(replace(resend, version=version)).ok()
    assert [int(record.body) for record in client.pull_all("%DLQ%g")] == list(range(dead_from, 4))
