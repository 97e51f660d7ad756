"""/metrics after known traffic."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from support.accounts import OPERATOR, Account, write_rules
from support.codes import Request, Response
from support.metrics import Scrape, promtool
from support.replica_groups import flip_byte
from support.replicas import ha_address, paused, wait_caught_up
from support.servers import SOURCE_DIR
from support.waiters import (
    COMMIT,
    ROLLBACK,
    arrived,
    half_request,
    now_ms,
    recall_request,
    send_back_request,
    verdict_request,
)
from support.waiting import wait_until
from support.web import Web
from support.wire import (
    batch_request,
    heartbeat_request,
    producer_heartbeat_request,
    pull_request,
    request,
    send_request,
)

IN, OUT = "rocketmq_messages_in_total", "rocketmq_messages_out_total"
LAG, AGE = "rocketmq_consumer_lag_messages", "rocketmq_consumer_lag_latency"
QUEUE_LAG = "ramjet_queue_lag_messages"


def wait_for(broker, metric, value, **labels):
    """The first scrape in which the series has that value."""

    def reached():
        scrape = Scrape(broker)
        return scrape if [got for _, got in scrape.series(metric, **labels)] == [value] else None

    return wait_until(f"{metric} {labels} to be {value}", reached)


def change_setting(client, line):
    client.call(request(Request.UPDATE_BROKER_CONFIG, line.encode())).ok()


def test_traffic_is_counted_under_apaches_names_and_labels(broker, client):
    client.send("t", b"one")
    client.call(batch_request("t", [(b"x" * 100, {})] * 4)).ok()
    client.submit(send_request("t", b"oneway"), oneway=True)
    Web(broker.http_port).post("/api/send", topic="t", queueId=0, body="by hand").json()
    arrived(client, "t", 7)
    pulled = client.call(pull_request("t", group="g")).ok()
    client.call(pull_request("t", group="g", count=2)).ok()

    scrape = Scrape(broker)
    node = {"cluster": "DefaultCluster", "node_id": "broker-a", "node_type": "broker"}
    about = node | {"topic": "t", "is_system": "false"}
    assert scrape.series(IN) == [(about | {"message_type": "normal"}, 7)]
    assert scrape.series(OUT, consumer_group="g") == [(about | {"consumer_group": "g"}, 9)]
    assert scrape.value("rocketmq_throughput_in_total") == len(pulled.body)
    assert scrape.value("ramjet_received_bytes_total") == len(pulled.body)
    bytes_out = scrape.by("consumer_group", "rocketmq_throughput_out_total")
    assert bytes_out["g"] == len(pulled.body) + pulled.records()[2].log_offset
    assert scrape.value("ramjet_pulled_bytes_total") == sum(bytes_out.values())
    assert scrape.value("ramjet_received_messages_total") == 7
    assert scrape.value("ramjet_pulled_messages_total") == 7 + 9
    buckets = scrape.by("le", "ramjet_send_latency_seconds_bucket")
    assert list(buckets.values()) == sorted(buckets.values())
    assert buckets["+Inf"] == scrape.value("ramjet_send_latency_seconds_count") >= 3
    promtool("check", "metrics", stdin=scrape.text)


def test_a_long_poll_counts_when_it_is_answered(broker, client):
    with broker.connect() as consumer:
        held = consumer.submit(pull_request("t", group="g", hold_ms=60_000))
        client.send("t", b"x")
        consumer.response(held).ok()
    assert Scrape(broker).value(OUT, consumer_group="g") == 1


def test_messages_that_wait_count_once_and_by_their_kind(ramjet, faults):
    broker = faults.broker(ramjet, transactionTimeOut=2**30)
    with broker.connect() as client:
        client.create_topic("t")
        client.send("t", b"x", properties={"DELAY": "17"})
        for key in "ab":
            timer = {"TIMER_DELAY_SEC": "3600", "UNIQ_KEY": key}
            timed = client.call(send_request("t", b"x", 0, timer)).ok()
        client.call(recall_request("t", timed)).ok()
        verdicts = {"c": COMMIT, "d": ROLLBACK, "e": None, "later": COMMIT}
        for key, verdict in verdicts.items():
            timer = {"TIMER_DELAY_SEC": "3600"} if key == "later" else {}
            half = client.call(half_request("t", key, timer)).ok()
            if verdict:
                client.call(verdict_request(half, verdict)).ok()
        waiting = wait_for(broker, "rocketmq_half_messages", 1)
        assert waiting.value("rocketmq_timing_messages") == 2
        assert waiting.value("ramjet_delayed_messages") == 1
        faults.set_clock_ahead(3601)
        wait_for(broker, IN, 3, topic="t", message_type="delay")

    done = wait_for(broker, "rocketmq_timer_dequeue_total", 2)
    assert done.by("message_type", IN, topic="t") == {"delay": 3, "transaction": 1}
    assert done.value(IN, topic="RMQ_SYS_TRANS_HALF_TOPIC", is_system="true") == 4
    assert done.value("ramjet_received_messages_total") == 7
    assert done.value("rocketmq_timer_enqueue_total") == 3
    assert sum(done.by("topic", "rocketmq_commit_messages_total").values()) == 2
    assert done.value("rocketmq_rollback_messages_total") == 1
    assert done.value("rocketmq_timing_messages") == done.value("ramjet_delayed_messages") == 0


def test_lag_is_by_queue_and_by_topic_and_has_an_age(ramjet, faults):
    broker = faults.broker(ramjet)
    with broker.connect() as client:
        client.create_topic("t", queues=3)
        client.send("t", b"consumed", 0)
        faults.set_clock_ahead(1000)
        began_ms = now_ms()
        for queue_id in (0, 0, 1):
            client.send("t", b"x", queue_id)
        client.commit_offset("g", "t", 0, 1)
        for queue_id, offset in enumerate((3, 1)):
            client.commit_offset("level", "t", queue_id, offset)
        client.call(heartbeat_request("c", "new", {"t": "*"})).ok()
        client.call(heartbeat_request("c", "broadcast", {"t": "*"}, "BROADCASTING")).ok()
        faults.set_clock_ahead(1600)

        scrape = Scrape(broker)
        assert scrape.by("queue_id", QUEUE_LAG, consumer_group="g") == {"0": 2, "1": 1, "2": 0}
        lags = scrape.by("consumer_group", LAG, topic="t", is_retry="false", is_system="false")
        assert lags == {"g": 3, "level": 0, "new": 4}
        ages = scrape.by("consumer_group", AGE, topic="t")
        assert 600_000 <= ages["g"] <= 600_001 + now_ms() - began_ms
        assert ages["new"] >= 1_600_000
        assert ages["level"] == 0
        assert scrape.value("rocketmq_storage_message_reserve_time") >= 1_600_000


def test_what_is_deleted_leaves_no_series(broker, client):
    for topic in ("t", "other"):
        client.send(topic, b"x")
        for group in ("g", "kept"):
            client.call(pull_request(topic, group=group, commit=0)).ok()
    client.call(request(Request.DELETE_SUBSCRIPTIONGROUP, groupName="g")).ok()
    client.call(request(Request.DELETE_TOPIC_IN_BROKER, topic="other")).ok()
    scrape = Scrape(broker)
    for label, left in (("topic", "t"), ("consumer_group", "kept")):
        assert {labels[label] for _, labels, _ in scrape.samples if label in labels} == {left}
    assert scrape.value("ramjet_received_messages_total") == 2


def test_retries_and_dead_letters(ramjet):
    broker = ramjet.broker(messageDelayLevel="1s")
    with broker.connect() as client:
        client.call(heartbeat_request("c", "g", {"t": "*", "%RETRY%g": "*"})).ok()
        client.send("t", b"x")
        [failed] = client.pull_all("t")
        for level in (0, -1, -1):
            client.call(send_back_request(failed, "g", delayLevel=level)).ok()
        scrape = wait_for(broker, "ramjet_retried_messages_total", 1)
        assert scrape.value("ramjet_dead_letters_total") == 2
        assert scrape.by("consumer_group", "rocketmq_send_to_dlq_messages_total") == {"g": 2}
        assert scrape.by("consumer_group", "ramjet_dead_letters_waiting") == {"g": 2}

        Web(broker.http_port).post("/api/resend", group="g").json()
        scrape = wait_for(broker, LAG, 3, consumer_group="g", is_retry="true")
        assert scrape.by("consumer_group", "ramjet_dead_letters_waiting") == {"g": 0}
        promtool("check", "metrics", stdin=scrape.text)


def test_clients_are_counted_by_language_and_version(broker):
    kinds = [("JAVA", 409), ("JAVA", 409), ("GO", 317), ("CPP", 0), ("JAVA", 412), ("JAVA", 9999)]
    connections = [broker.connect() for _ in kinds]
    for number, (language, version) in enumerate(kinds):
        for beat in (
            heartbeat_request(f"c{number}", "g", {}),
            producer_heartbeat_request("p", "p"),
        ):
            connections[number].call(replace(beat, language=language, version=version)).ok()
    scrape = Scrape(broker)
    expected = {"v4_9_8": 2, "v4_5_2": 1, "v3": 1, "v5_0_0_snapshot": 1, "higher_version": 1}
    assert scrape.by("version", "rocketmq_producer_connections") == expected
    members = "rocketmq_consumer_connections"
    assert scrape.by("version", members, consumer_group="g", consume_mode="push") == expected
    assert scrape.by("version", members, language="go") == {"v4_5_2": 1}
    assert len(kinds) <= scrape.value("ramjet_connections") < scrape.value("ramjet_connections_max")
    for connection in connections:
        connection.close()
    wait_until("the members to leave", lambda: not Scrape(broker).series(members))


def test_past_the_limit_the_greatest_series_stay(ramjet):
    broker = ramjet.broker(metricsMaxSeries=10)
    with broker.connect() as client:
        client.create_topic("t", queues=100)
        lags = {queue_id: queue_id % 7 + 1 for queue_id in range(5, 100, 10)}
        for queue_id, lag in lags.items():
            client.call(batch_request("t", [(b"x", {})] * lag, queue_id)).ok()
        client.commit_offset("g", "t", 0, 0)
    scrape = Scrape(broker)
    assert scrape.by("queue_id", QUEUE_LAG) == {str(key): lag for key, lag in lags.items()}
    assert scrape.value(LAG) == sum(lags.values())
    assert scrape.value("ramjet_omitted_series") == 90


def test_an_account_sees_only_the_topics_and_groups_that_it_has_a_right_to(ramjet, tmp_path):
    reader, stranger = Account.named("reader"), Account.named("stranger")
    rights = reader.entry(topicPerms=["t=SUB", "inbox=PUB"], groupPerms=["g=SUB"])
    broker = ramjet.broker(**write_rules(tmp_path / "acl.yml", rights, stranger.entry()))
    with broker.connect().signing(OPERATOR) as client:
        for topic in ("t", "inbox", "secret"):
            client.send(topic, b"x")
            for group in ("g", "hidden"):
                client.call(heartbeat_request("c", group, {})).ok()
                [failed] = client.call(pull_request(topic, group=group, commit=0)).ok().records()
                client.call(send_back_request(failed, group, delayLevel=-1)).ok()

    def seen_by(account):
        scrape = Scrape(broker, account.key, account.secret)
        assert scrape.value("ramjet_pulled_messages_total") == 6
        pairs = {(each.get("topic"), each.get("consumer_group")) for _, each, _ in scrape.samples}
        return pairs - {(None, None)}

    own = {("t", None), ("inbox", None), ("%DLQ%g", None), (None, "g"), ("t", "g")}
    assert seen_by(reader) == own
    assert seen_by(stranger) == set()
    assert seen_by(OPERATOR) > own | {("secret", "hidden"), ("%DLQ%hidden", None)}
    for web in (Web(broker.http_port), Web(broker.http_port, reader.key, "wrong")):
        assert web.get("/metrics").status == 401
        assert (web.get("/healthz").status, web.get("/readyz").status) == (200, 200)


def test_an_allow_listed_address_needs_no_account(ramjet, tmp_path):
    broker = ramjet.broker(**write_rules(tmp_path / "acl.yml", addresses=["127.0.0.1"]))
    with broker.connect() as client:
        client.send("t", b"x")
    assert Scrape(broker).by("topic", IN) == {"t": 1}


def test_the_disk_and_the_watermarks_in_force(ramjet):
    broker = ramjet.broker(diskMinFreeBytes=None, diskMaxUsedSpaceRatio=60)
    disk = shutil.disk_usage(broker.store)
    total = disk.used + disk.free
    scrape = Scrape(broker)
    assert scrape.value("ramjet_disk_used_ratio") == pytest.approx(disk.used / total, abs=0.05)
    free = scrape.value("ramjet_disk_free_bytes", disk="log")
    assert free == pytest.approx(disk.free, abs=total / 20)
    marks = scrape.by("action", "ramjet_disk_watermark_ratio")
    assert marks == {"clean": 0.6, "force": 0.85, "refuse": 0.9}

    with broker.connect() as client:
        change_setting(client, f"diskMinFreeBytes={total // 10}")
    marks = Scrape(broker).by("action", "ramjet_disk_watermark_ratio")
    assert marks == pytest.approx({"clean": 0.7, "force": 0.8, "refuse": 0.9}, abs=0.01)


def test_failed_writes_are_counted_and_are_no_traffic(ramjet, faults):
    broker = faults.broker(ramjet)
    with broker.connect() as client:
        client.send("t", b"x")
        faults.on("log_writes_fail")
        assert client.call(batch_request("t", [(b"x", {})] * 3)).code != Response.SUCCESS
        faults.off("log_writes_fail")
        change_setting(client, f"diskMinFreeBytes={2**60}")
        wait_for(broker, "ramjet_ready", 0)
        assert client.call(send_request("t", b"x")).code != Response.SUCCESS
    scrape = Scrape(broker)
    assert (scrape.value("ramjet_failed_writes_total"), scrape.value(IN)) == (4, 1)


def test_a_damaged_record_shows_and_costs_only_the_age_of_its_lag(broker, client):
    client.send("t", b"x" * 1000)
    client.commit_offset("g", "t", 0, 0)
    assert Scrape(broker).value("ramjet_log_damaged") == 0
    flip_byte(broker.store / "commitlog" / ("0" * 20), 500)
    scrape = wait_for(broker, "ramjet_log_damaged", 1)
    assert (scrape.value(LAG), scrape.series(AGE)) == (1, [])
    assert scrape.value("ramjet_omitted_series") == 1


def test_no_count_is_lost_while_scrapes_and_deletions_go_on(broker, client):
    def work(number):
        with broker.connect() as connection:
            for turn in range(20):
                own, group = f"own{number}", f"g{number}"
                connection.pipeline(send_request(topic, b"x") for topic in ("t", own) * 10)
                for topic in ("t", own):
                    connection.call(pull_request(topic, group=group, count=5, commit=1)).ok()
                if turn % 5 == 0:
                    connection.call(request(Request.DELETE_TOPIC_IN_BROKER, topic=own)).ok()
                    connection.call(request(Request.DELETE_SUBSCRIPTIONGROUP, groupName=group)).ok()

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, number) for number in range(3)]
        while not all(worker.done() for worker in workers):
            Scrape(broker)
        for worker in workers:
            worker.result()
    scrape = Scrape(broker)
    assert scrape.value(IN, topic="t") == 3 * 20 * 10
    assert scrape.value("ramjet_received_messages_total") == 3 * 20 * 20
    assert scrape.value("ramjet_pulled_messages_total") == 3 * 20 * 10


def test_a_disk_that_hangs_shows_while_it_does_and_afterwards(ramjet, faults):
    broker = faults.broker(ramjet, flushDiskType="SYNC_FLUSH")
    with broker.connect() as client:
        client.send("t", b"x")
        client.commit_offset("g", "t", 0, 0)
        change_setting(client, "syncFlushTimeout=100")
        faults.on("syncs_hang")
        try:
            assert client.call(send_request("t", b"x")).code == Response.FLUSH_DISK_TIMEOUT
            wait_until("a stall", lambda: Scrape(broker).value("ramjet_disk_stall_seconds") > 0.2)
            during = Scrape(broker)
        finally:
            faults.off("syncs_hang")
    assert during.value("ramjet_unconfirmed_sends_total") == 1
    assert during.value("rocketmq_storage_flush_behind_bytes") > 0
    wait_for(broker, "rocketmq_storage_flush_behind_bytes", 0)
    after, flushes = Scrape(broker), "ramjet_flush_latency_seconds"
    assert after.value(f"{flushes}_count") == during.value(f"{flushes}_count") + 1
    assert after.value(f"{flushes}_bucket", le="0.2") == during.value(f"{flushes}_bucket", le="0.2")
    assert after.value(f"{flushes}_sum") > during.value(f"{flushes}_sum") + 0.2
    assert after.value("ramjet_disk_stall_seconds") == 0


def test_replication_from_both_sides(ramjet):
    master = ramjet.broker(brokerRole="SYNC_MASTER")
    with master.connect() as client:
        assert client.call(send_request("t", b"x")).code == Response.SLAVE_NOT_AVAILABLE
        alone = Scrape(master)
        assert alone.value("ramjet_slaves_lacking") == alone.value("ramjet_master") == 1
        assert alone.value("ramjet_unconfirmed_sends_total") == 1

        slave = ramjet.broker(brokerRole="SLAVE", brokerId=1, haMasterAddress=ha_address(master))
        wait_caught_up(master, slave)
        level = wait_for(master, "ramjet_slaves_lacking", 0)
        assert level.by("slave", "ramjet_replication_lag_bytes") == {slave.address: 0}
        assert level.value("ramjet_slaves_in_sync") == 1
        copy = wait_for(slave, "ramjet_master_connected", 1)
        assert copy.value("ramjet_master") == copy.value("ramjet_slaves_lacking") == 0
        promtool("check", "metrics", stdin=copy.text)

        with paused(slave):
            client.call(send_request("t", b"x" * 1000, 0, {"WAIT": "false"})).ok()
            behind = Scrape(master)
        written = "ramjet_received_bytes_total"
        assert behind.value("ramjet_replication_lag_bytes") == (
            behind.value(written) - level.value(written)
        )
    master.stop()
    wait_for(slave, "ramjet_master_connected", 0)


def test_the_manual_lists_exactly_what_is_served(broker):
    manual = (SOURCE_DIR / "docs" / "monitoring.md").read_text()
    first_cells = "".join(re.findall(r"^\| ([^|]*) \|", manual, re.MULTILINE))
    assert set(re.findall(r"`((?:ramjet|rocketmq)_\w+)`", first_cells)) == Scrape(broker).names
    answer = Web(broker.http_port).get("/metrics")
    assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
