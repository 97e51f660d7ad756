"""The load generator counts what really happened, and the floor keeps what it acknowledges."""

import json
import os
import re
import socket
import struct
import subprocess
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from support.codes import Request, Response
from support.records import MAGIC, Reader, decode_properties, encode_properties
from support.servers import BUILD_DIR, SOURCE_DIR, PortBlock
from support.waiting import DEADLINE_S, wait_until
from support.wire import FLAG_RESPONSE, Command, Connection, decode, send_request

# As the 4.9.8 Java client writes them, with the parts that vary left open.
JAVA_SEND = (
    '{"code":310,"extFields":{"a":"load","b":"load","c":"TBW102","d":"4","e":"0","f":"0",'
    '"g":"%(g)s","h":"0","i":"KEYS\\u0001%(KEYS)s\\u0002UNIQ_KEY\\u0001%(UNIQ_KEY)s\\u0002'
    'WAIT\\u0001true\\u0002TAGS\\u0001TagA","j":"0","k":"false","m":"false","n":"broker-a"},'
    '"flag":0,"language":"JAVA","opaque":%(opaque)d,"serializeTypeCurrentRPC":"JSON","version":409}'
)


def run_load(workload, port, *options):
    command = [BUILD_DIR / "bench" / "load", workload, f"127.0.0.1:{port}", "--json", *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_S)


def load(workload, port, *options):
    done = run_load(workload, port, *options)
    assert done.stderr == ""
    report = json.loads(done.stdout)
    assert done.returncode == (1 if report["failures"] else 0)
    return report


def failure_counts(report):
    return {int(code): failure["count"] for code, failure in report["failures"].items()}


@contextmanager
def floor(file, *options):
    ports = PortBlock()

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports.first)) == 0

    command = [BUILD_DIR / "bench" / "floor", *options, str(ports.first), file]
    with subprocess.Popen(command) as process:
        try:
            wait_until("the floor to listen", listening)
            yield ports.first
            assert process.poll() is None
        finally:
            process.kill()
            ports.release()


def frames_in(file):
    """The floor's frames without their length words. Zeros follow them."""
    with file.open("rb") as stream:
        return list(iter(lambda: stream.read(int.from_bytes(stream.read(4), "big")), b""))


@contextmanager
def scripted_server(answer, group=1):
    """Serves one connection. It answers each `group` requests in reverse, by `answer`."""

    def serve(listener):
        with listener.accept()[0] as peer, peer.makefile("rb") as stream:
            waiting = []
            while length := stream.read(4):
                waiting.append(decode(stream.read(int.from_bytes(length, "big"))))
                if len(waiting) == group:
                    for asked in reversed(waiting):
                        reply = replace(answer(asked), opaque=asked.opaque, flag=FLAG_RESPONSE)
                        peer.sendall(reply.encode())
                    waiting = []

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(DEADLINE_S)
        served = pool.submit(serve, listener)
        yield listener.getsockname()[1]
        served.result()


def record(queue_offset, queue_id=0, body=b"body", **properties):
    text = encode_properties(properties).encode()
    fields = struct.pack(
        ">IIiiq", MAGIC, zlib.crc32(b"body") & 0x7FFFFFFF, queue_id, 0, queue_offset
    )
    fields += bytes(56) + struct.pack(">i", len(body)) + body + b"\4load"
    fields += struct.pack(">H", len(text)) + text
    return struct.pack(">i", 4 + len(fields)) + fields


@pytest.mark.parametrize(
    ("floor_options", "options"),
    [
        ([], ["--count=3001"]),
        ([], ["--count=3001", "--coalesce", "--connections=3", "--body-bytes=128"]),
        ([], ["--count=9", "--body-bytes=4000000"]),
        ([], ["--duration-ms=50", "--in-flight=1"]),
        (["--sync"], ["--count=500", "--connections=2"]),
    ],
)
def test_the_floor_holds_exactly_the_sends_counted(tmp_path, floor_options, options):
    with floor(tmp_path / "frames", *floor_options) as port:
        report = load("send", port, *options)
    sends = [decode(frame) for frame in frames_in(tmp_path / "frames")]

    assert report["messages"] == report["requests"] == len(sends) > 0
    assert report["count"] in (0, len(sends))
    assert {len(send.body) for send in sends} == {report["body_bytes"]}
    queues = Counter(int(send.fields["e"]) for send in sends)
    assert queues == Counter(serial % 4 for serial in range(len(sends)))
    latencies = [report[f"latency_{name}_us"] for name in ("p50", "p90", "p99", "p999", "max")]
    assert latencies == sorted(latencies)
    assert 0 < latencies[0] <= latencies[-1] <= report["elapsed_s"] * 1e6 + 1


def test_sends_are_the_java_clients_with_unique_keys_and_incompressible_bodies(tmp_path):
    with floor(tmp_path / "frames") as port:
        for _ in range(2):
            load("send", port, "--count=300", "--queues=1")
    keys, bodies = set(), b""
    for frame in frames_in(tmp_path / "frames"):
        send = decode(frame)
        properties = decode_properties(send.fields["i"])
        header = JAVA_SEND % {**send.fields, **properties, "opaque": send.opaque}
        assert Reader(frame).prefixed(4).decode() == header
        assert len(bytes.fromhex(properties["UNIQ_KEY"])) == 16
        keys |= {properties["KEYS"], properties["UNIQ_KEY"]}
        bodies += send.body
    assert len(keys) == 2 * 600
    assert len(zlib.compress(bodies)) >= len(bodies)


def test_the_floor_drops_only_a_connection_that_it_cannot_read(tmp_path):
    with floor(tmp_path / "frames") as port, Connection(port) as good:
        with Connection(port, binary=True) as bad:
            bad.submit(send_request("load", b"lost"))
            bad.wait_closed()
        good.call(send_request("load", b"kept")).ok()
    assert [decode(frame).body for frame in frames_in(tmp_path / "frames")] == [b"kept"]


def test_failures_are_told_by_code_and_not_counted_though_replies_come_out_of_order():
    codes = [Response.SUCCESS, Response.SYSTEM_BUSY, Response.FLUSH_DISK_TIMEOUT]

    def answer(asked):
        return Command(codes[int(asked.fields["e"])], remark='a "remark"')

    with scripted_server(answer, group=10) as port:
        report = load("send", port, "--count=100", "--queues=3", "--in-flight=10")
    assert report["messages"] == report["requests"] == 34
    assert failure_counts(report) == {Response.SYSTEM_BUSY: 33, Response.FLUSH_DISK_TIMEOUT: 33}
    assert report["failures"]["2"]["first_remark"] == 'a "remark"'


@pytest.mark.parametrize(
    ("records", "complaint"),
    [
        ([record(0), record(1)], None),
        ([record(0), record(1, body=b"bodY")], "checksum does not match"),
        ([record(0), record(0)], "out of place"),
        ([record(0), record(1, queue_id=1)], "out of place"),
        ([record(0), record(1)[:-1]], "cannot have"),
        ([record(0)], "got 1 records, and nextBeginOffset 2"),
    ],
    ids=["sound", "damaged", "repeated", "of another queue", "cut", "missing"],
)
def test_pulled_records_are_checked(records, complaint):
    def answer(asked):
        assert asked.code == Request.PULL_MESSAGE
        offsets = {"nextBeginOffset": "2", "minOffset": "0", "maxOffset": "2"}
        return Command(Response.SUCCESS, offsets, b"".join(records))

    with scripted_server(answer) as port:
        done = run_load("pull", port, "--queues=1")
    if complaint:
        assert (done.returncode, done.stdout) == (1, "")
        assert complaint in done.stderr
    else:
        assert json.loads(done.stdout)["messages"] == 2


def collect(*records):
    """Collect two messages from a server whose one queue has these."""

    def answer(asked):
        offset = int(asked.fields["queueOffset"])
        if offset == len(records):
            return Command(Response.PULL_NOT_FOUND)
        offsets = {"nextBeginOffset": str(offset + 1), "minOffset": "0", "maxOffset": "2"}
        return Command(Response.SUCCESS, offsets, records[offset])

    with scripted_server(answer) as port:
        return run_load("collect", port, "--queues=1", "--count=2")


@pytest.mark.parametrize(
    ("serials", "complaint"),
    [([1, 1], "came twice"), ([0, 2], "was not sent here"), ([0], '"19": {"count": 1')],
    ids=["repeated", "foreign", "missing"],
)
def test_collecting_wants_each_message_once(serials, complaint):
    done = collect(*(record(at, UNIQ_KEY=f"{serial:032X}") for at, serial in enumerate(serials)))
    assert done.returncode == 1
    assert complaint in done.stderr + done.stdout


def test_collecting_tells_early_timers_from_late_ones():
    now_ms, hour_ms = time.time_ns() // 1_000_000, 3_600_000
    early = record(0, UNIQ_KEY=f"{1:032X}", TIMER_DELIVER_MS=str(now_ms + hour_ms))
    late = record(1, UNIQ_KEY=f"{0:032X}", TIMER_DELIVER_MS=str(now_ms - hour_ms))
    report = json.loads(collect(early, late).stdout)
    assert (report["messages"], report["timers"], report["early"]) == (2, 2, 1)
    assert report["lateness_p50_us"] == 0
    assert report["lateness_max_us"] == pytest.approx(hour_ms * 1000, rel=0.1)


def test_paced_timers_are_spread_over_their_range(tmp_path):
    timing = ["--rate=2000", "--delay-ms=5000", "--spread-ms=1000"]
    with floor(tmp_path / "frames") as port:
        report = load("send", port, "--count=201", *timing)
    assert report["elapsed_s"] >= 200 / 2000
    sends = [decode(frame).fields for frame in frames_in(tmp_path / "frames")]
    delays = [int(decode_properties(s["i"])["TIMER_DELIVER_MS"]) - int(s["g"]) for s in sends]
    assert len(delays) == 201
    assert 5000 <= min(delays) < 5250 and 5750 < max(delays) < 6000


def test_paced_latency_counts_from_the_schedule():
    """With one in flight, a stall holds up every later send, and each must show it."""
    stalls = iter([0.5])

    def answer(_):
        time.sleep(next(stalls, 0))
        return Command(Response.SUCCESS)

    with scripted_server(answer) as port:
        report = load("send", port, "--count=20", "--rate=1000", "--in-flight=1", "--untimed=1")
    assert report["requests"] == 20
    assert report["latency_p50_us"] >= 480_000


def test_batches_topics_and_jobs_side_by_side_agree_with_a_broker(servers):
    broker = servers.broker()
    with broker.connect() as connection:
        for topic in ("many-0", "many-1", "many-2", "relay"):
            connection.create_topic(topic, 4)
        report = load("send", broker.port, "--topic=many", "--topics=3", "--batch=5", "--count=24")
        assert (report["requests"], report["messages"]) == (24, 120)
        records = [
            connection.pull_all(f"many-{topic}", queue) for topic in range(3) for queue in range(4)
        ]
    assert [len(queue) for queue in records] == [10] * 12
    assert len({each.properties["UNIQ_KEY"] for queue in records for each in queue}) == 120

    both = ("--topic=relay", "--count=200")
    collecting = ("+", "collect", broker.address, *both)
    done = run_load("send", broker.port, *both, "--rate=2000", "--spin", *collecting)
    sent, collected = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, sent["messages"], collected["messages"]) == (0, 200, 200)
    assert 0 < collected["delivery_max_us"] <= collected["elapsed_s"] * 1e6 + 1


def test_the_comparison_puts_its_tables_and_plots_in_a_page(tmp_path):
    page = tmp_path / "page.md"
    names = ("cost", "latency", "size", "peers", "queues")
    page.write_text("".join(f"<!-- compare: {name} -->stale<!-- end -->\nkept\n" for name in names))
    command = [SOURCE_DIR / "bench" / "compare", "--quick", f"--docs={page}", "--json=run.json"]
    command += ["--servers", "ramjet", "floor", "--parts", "cost", "queues"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "RAMJET_BUILD_DIR": str(BUILD_DIR)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr

    text, checks = page.read_text(), json.loads((tmp_path / "run.json").read_text())["checks"]
    assert "stale" not in text and text.count("kept") == len(names)
    assert len(checks) == 9 and all(f"| {check['name']} |" in text for check in checks)
    assert done.returncode == any(check["missed"] for check in checks) == ("**missed**" in text)
    plots = re.findall(r"\((compare-\w+\.svg)\)", text)
    assert len(plots) == 3
    assert all(len(ElementTree.parse(tmp_path / plot).getroot()) > 4 for plot in plots)


def test_the_waiting_benchmark_reports_every_target(tmp_path):
    command = [SOURCE_DIR / "bench" / "waiting", "--quick", "--servers=ramjet", "--json=run.json"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "RAMJET_BUILD_DIR": str(BUILD_DIR)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr  # A missed target is no fault here.

    document = json.loads((tmp_path / "run.json").read_text())
    assert len(document["targets"]) == 5
    assert all(f"| {target['name']} |" in done.stdout for target in document["targets"])
    assert done.returncode == any(target["missed"] for target in document["targets"])
    assert document["servers"]["ramjet"]["samples"]["lateness.early"] == [0]
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]


def test_the_idle_benchmark_reports_both_targets():
    command = [SOURCE_DIR / "bench" / "idle", "--quick"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == ("**missed**" in done.stdout), done.stderr
    assert done.stdout.count(", plain text (") == 2


def test_counts_agree_with_a_broker(servers):
    broker = servers.broker()
    with broker.connect() as connection:
        connection.create_topic("load", 4)
        assert load("pull", broker.port)["messages"] == 0

        # The topic has no fifth queue.
        sent = load("send", broker.port, "--count=1000", "--queues=5", "--connections=2")
        assert sent["messages"] == 800
        assert sum(failure_counts(sent).values()) == 200

        def offsets():
            return [connection.max_offset("load", queue) for queue in range(4)]

        wait_until("the sends to be visible", lambda: sum(offsets()) >= 800)
        assert offsets() == [200] * 4

    once = load("pull", broker.port, "--in-flight=3")
    assert (once["messages"], once["requests"], once["failures"]) == (800, 4 * 7, {})
    assert 2000 <= load("pull", broker.port, "--count=2000")["messages"] < 2000 + 4 * 32
    assert failure_counts(load("pull", broker.port, "--topic=absent")) == {
        Response.TOPIC_NOT_EXIST: 4
    }
