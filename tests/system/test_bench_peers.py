"""What other systems' benchmark tools print is read rightly, and a failed run gives no figure."""

from contextlib import ExitStack, nullcontext
from unittest.mock import Mock

import pytest
from comparison import java_benchmark, kafka, nats
from comparison.measure import Plan
from comparison.speed.stage import NAMES, TUNED, Stage

KAFKA_PROGRESS = (
    "4417 records sent, 883.4 records/sec (0.11 MB/sec), 27.9 ms avg latency, 38.0 ms max latency."
)
KAFKA_TOTAL = (
    "{} records sent, 8000.000000 records/sec (0.98 MB/sec), 19.92 ms avg latency, "
    "32.00 ms max latency, 20 ms 50th, 30 ms 95th, 31 ms 99th, 32 ms 99.9th."
)
NATS_HEADER = "#RunID,ClientID,MsgCount,MsgBytes,MsgsPerSec,BytesPerSec,DurationSecs\n"
NATS_TABLE = NATS_HEADER + "Nv1g59pF,P0,300000,153600000,67860,69488916.546765,2.210424\n"


def kafka_output(sent=64_000, per_request="1.000", errors="0.000"):
    client = "{client-id=perf-producer-client}"
    lines = [
        KAFKA_PROGRESS,
        KAFKA_TOTAL.format(sent),
        f"producer-metrics:record-error-total:{client}      : {errors}",
        f"producer-metrics:records-per-request-avg:{client} : {per_request}",
    ]
    return "\n".join(lines) + "\n"


def producer_line(rate, failed=0, refused=0):
    return (
        f"Current Time: 2026-12-30 01:34:46,442 | Send TPS: {rate} | Max RT(ms): 300 | "
        f"Average RT(ms):  58.776 | Send Failed: {failed} | Response Failed: {refused}\n"
    )


def consumer_line(rate, failed=0):
    return (
        f"Current Time: 2026-12-30 01:34:46,442 | Consume TPS: {rate} | AVG(B2C) RT(ms):   9.120 | "
        f"AVG(S2C) RT(ms):   4.003 | MAX(B2C) RT(ms): 61 | MAX(S2C) RT(ms): 40 | "
        f"Consume Fail: {failed}\n"
    )


@pytest.mark.parametrize(
    ("batch", "per_request", "requests"),
    [(1, "1.000", 64_000), (32, "31.250", 2048), (0, "640.000", 100)],
)
def test_kafkas_total_is_read_and_not_its_progress(batch, per_request, requests):
    assert kafka.parse_performance(kafka_output(per_request=per_request), batch) == {
        "messages": 64_000,
        "requests": requests,
        "elapsed_s": 8.0,
        "messages_per_s": 8000.0,
    }


@pytest.mark.parametrize(
    ("output", "batch", "complaint"),
    [
        (KAFKA_PROGRESS, 1, "no totals"),
        (KAFKA_TOTAL.format(5), 1, "no totals"),
        (kafka_output(errors="1.000"), 1, "failed sends"),
        (kafka_output(sent=0, per_request="NaN"), 1, "failed sends"),
        (kafka_output(per_request="1.001"), 1, "held 1.001 messages, not 1"),
        (kafka_output(per_request="16.000"), 32, "held 16 messages, not 32"),
    ],
)
def test_a_kafka_run_that_was_not_as_asked_is_refused(output, batch, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        kafka.parse_performance(output, batch)


def test_kafkas_offsets_count_only_if_every_partition_has_one():
    output = "load:0:5\nload:1:0\nload:2:70\n"
    assert kafka.parse_offsets(output, 3) == 75
    with pytest.raises(RuntimeError, match="3 of 4 offsets"):
        kafka.parse_offsets(output, 4)


def test_the_acks_of_nats_are_not_counted_as_messages():
    assert nats.parse_bench("", NATS_TABLE, 1024) == {
        "messages": 150_000,
        "requests": 150_000,
        "elapsed_s": 2.210424,
        "messages_per_s": 67860.0,
    }


@pytest.mark.parametrize(
    ("output", "table"),
    [
        ("", ""),
        ("", NATS_HEADER),
        ("WARNING: at least one of the clients disconnected", NATS_TABLE),
    ],
)
def test_a_nats_run_with_a_warning_or_no_result_is_refused(output, table):
    with pytest.raises(RuntimeError, match="no clean run"):
        nats.parse_bench(output, table, 1024)


def test_apaches_rates_are_read_from_whole_lines():
    sends = "topic: t, threadCount: 64\n" + producer_line(10) + producer_line(25)
    assert java_benchmark.parse_producer(sends + producer_line(99).rstrip()) == [10, 25]
    deliveries = "Consumer Started.\n" + consumer_line(0) + consumer_line(24)
    assert java_benchmark.parse_consumer(deliveries) == [0, 24]


@pytest.mark.parametrize(
    ("parse", "output"),
    [
        (java_benchmark.parse_producer, producer_line(10) + producer_line(10, failed=1)),
        (java_benchmark.parse_producer, producer_line(10, refused=1)),
        (java_benchmark.parse_consumer, consumer_line(10, failed=1) + consumer_line(10)),
    ],
)
def test_any_failure_in_apaches_benchmark_is_an_error(parse, output):
    with pytest.raises(RuntimeError, match="had failed"):
        parse(output)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("steady", [False, True])
def test_only_a_rival_that_stays_cold_voids_the_run(tmp_path, name, steady):
    runner = Mock(**{"subject.name": name, "subject.label": name, "result.steady": steady})
    stage = Stage(Plan(1, 0, coalesce=False), NAMES, {}, tmp_path, ExitStack())
    is_void = not steady and name not in ("ramjet", "floor")
    with pytest.raises(RuntimeError, match=f"{name} was still") if is_void else nullcontext():
        stage.prepare(runner)
    runner.warm_up.assert_called_once()


def test_a_parts_settings_go_over_apaches_tuning(tmp_path):
    with ExitStack() as stack:
        stage = Stage(Plan(1, 0, coalesce=False), NAMES, {}, tmp_path, stack)
        settings = stage.broker(TUNED, useReentrantLockWhenPutMessage=True)._broker.settings
    assert settings["transientStorePoolEnable"] and settings["useReentrantLockWhenPutMessage"]
