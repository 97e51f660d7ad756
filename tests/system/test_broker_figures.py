"""Runtime figures and rates, as Apache's tools ask for them, after known traffic."""

import os
import signal
import socket

import pytest

from support.codes import Response
from support.waiters import now_ms
from support.waiting import wait_until
from support.wire import batch_request, create_topic_request, pull_request, request, send_request

RUNTIME_INFO, TRAFFIC = 28, 315


def figures(client):
    return client.call(request(RUNTIME_INFO)).ok().json()["table"]


def traffic(client, name, key):
    return client.call(request(TRAFFIC, statsName=name, statsKey=key)).ok().json()


def day_sum(client, name, key):
    return traffic(client, name, key)["statsDay"]["sum"]


def test_totals_and_rates_follow_sends_and_pulls(client):
    idle = figures(client)
    assert (idle["putTps"], idle["getTotalTps"]) == ("0.00 0.00 0.00",) * 2
    client.call(batch_request("t", [(b"x", {})] * 40)).ok()
    assert len(client.pull_all("t")) == 40  # Two pulls find some, and one finds none.
    client.call(pull_request("t", count=10)).ok()

    table = figures(client)
    assert (table["msgPutTotalTodayNow"], table["msgGetTotalTodayNow"]) == ("40", "50")
    assert table["putMessageSizeTotal"] == table["commitLogMaxOffset"]
    assert float(table["putMessageAverageSize"]) * 40 == int(table["commitLogMaxOffset"])
    assert table["getTransferedTps"] == table["getTransferredTps"]
    counts = {"getTransferredTps": 50, "getFoundTps": 3, "getMissTps": 1, "getTotalTps": 4}
    rates = {key: float(table[key].split(" ")[2]) for key in (*counts, "putTps")}
    assert rates["putTps"] >= 40_000 / (now_ms() - int(table["bootTimestamp"]) + 1000)
    for key, count in counts.items():
        assert rates[key] == pytest.approx(rates["putTps"] * count / 40, abs=0.02), key


def test_midnight_closes_the_days_totals(ramjet, faults):
    with faults.broker(ramjet).connect() as client:
        for day, mornings in enumerate((("0", "2"), ("2", "4")), 1):
            client.send("t", b"x")
            client.send("t", b"x")
            faults.set_clock_ahead(day * 86400)
            wait_until(
                "the morning",
                lambda today=mornings[1]: figures(client)["msgPutTotalTodayMorning"] == today,
            )
            assert figures(client)["msgPutTotalYesterdayMorning"] == mornings[0]
        assert figures(client)["runtime"].startswith("[ 2 days, 0 hours, ")


def test_timers_are_counted_while_they_wait_and_when_they_are_late(ramjet, faults):
    with faults.broker(ramjet).connect() as client:
        for _ in range(3):
            client.send("t", b"x", properties={"TIMER_DELAY_SEC": "600"})
        wait_until("the timers to be read", lambda: figures(client)["timerOffsetBehind"] == "0")
        table = figures(client)
        assert (table["timerCongestNum"], table["timerReadBehind"]) == ("3", "0")

        faults.on("log_writes_fail")
        faults.set_clock_ahead(900)
        assert 299 <= int(figures(client)["timerReadBehind"]) < 600
        faults.off("log_writes_fail")
        wait_until("the deliveries", lambda: figures(client)["timerReadBehind"] == "0")
        assert figures(client)["timerCongestNum"] == "0"


def test_sends_that_wait_for_their_topic_show_as_a_queue(ramjet, faults):
    broker = faults.broker(ramjet)
    with broker.connect() as client, broker.connect() as first, broker.connect() as second:
        assert figures(client)["sendThreadPoolQueueSize"] == "0"
        faults.on("syncs_hang")
        try:
            for sender, topic in ((first, "a"), (second, "b")):
                sender.submit(send_request(topic, b"x"))
            wait_until(
                "a send to have waited",
                lambda: int(figures(client)["sendThreadPoolQueueHeadWaitTimeMills"]) > 100,
            )
            assert figures(client)["sendThreadPoolQueueSize"] == "1"
        finally:
            faults.off("syncs_hang")


def test_the_broker_may_stop_while_a_request_for_figures_waits_for_a_worker(ramjet, faults):
    # Has glibc spoil freed memory, so that a use of it shows without a sanitizer.
    faults.environment["GLIBC_TUNABLES"] = "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"
    broker = faults.broker(ramjet)

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", broker.port - 2)) == 0

    with broker.connect() as first, broker.connect() as second:
        first.create_topic("t")
        faults.on("syncs_hang")
        try:
            for connection in first, second:
                for name in "ab":
                    connection.submit(create_topic_request(name, 1))
                connection.max_offset("t")  # Its answer shows that those have been taken in.
            second.submit(request(RUNTIME_INFO))
            second.max_offset("t")
            os.kill(broker.pid, signal.SIGTERM)
            wait_until("the broker to begin its stop", lambda: not is_listening())
        finally:
            faults.off("syncs_hang")
        broker.stop()


def test_traffic_is_kept_by_topic_by_group_and_for_the_broker(client):
    for topic in ("t", "t", "t", "other"):
        client.send(topic, b"x")
    pulled = client.call(pull_request("t", group="g")).ok()
    client.call(pull_request("t", group="h", count=1)).ok()

    assert day_sum(client, "TOPIC_PUT_NUMS", "t") == 3
    assert day_sum(client, "TOPIC_PUT_SIZE", "t") == len(pulled.body)
    assert day_sum(client, "GROUP_GET_NUMS", "t@g") == 3
    assert day_sum(client, "GROUP_GET_SIZE", "t@g") == len(pulled.body)
    assert day_sum(client, "GROUP_GET_NUMS", "t@h") == 1
    assert day_sum(client, "BROKER_PUT_NUMS", "DefaultCluster") == 4
    assert day_sum(client, "BROKER_GET_NUMS", "DefaultCluster") == 4
    hour = traffic(client, "TOPIC_PUT_NUMS", "t")["statsHour"]
    assert hour["sum"] == 3
    assert 0 < hour["tps"] <= 3

    for key in ("other@g", "absent@g", "t", "t@", "@"):
        assert day_sum(client, "GROUP_GET_NUMS", key) == 0
    assert day_sum(client, "BROKER_PUT_NUMS", "elsewhere") == 0
    unknown = client.call(request(TRAFFIC, statsName="NOTHING", statsKey="t"))
    assert unknown.code == Response.SYSTEM_ERROR
    assert "NOTHING" in unknown.remark
