"""Apache Kafka, as one KRaft node, driven by its ProducerPerformance."""

import re
import shutil
import socket
from collections.abc import Mapping
from pathlib import Path

from .operating import QUEUES, SENDS_IN_FLIGHT
from .peer import TOPIC, Peer, Sent, cached
from .process import pinned
from .subjects import JAVA_OPTIONS

VERSION = "4.4.0"
HOUR_MS = 3_600_000

SERVER_OPTIONS = tuple(option for option in JAVA_OPTIONS if option.startswith("-X"))
# A tool's JVM lives for seconds, which the optimising compiler would take from it.
TOOL_OPTIONS = ("-Xms1g", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")

SERVER_SETTINGS: Mapping[str, object] = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    # More only add switches between threads on one core.
    "num.network.threads": 1,
    "num.io.threads": 1,
    # The kernel sizes the buffers, as it does for the other servers.
    "socket.send.buffer.bytes": -1,
    "socket.receive.buffer.bytes": -1,
    # It is stopped between its turns, and must not then take itself for dead.
    "broker.session.timeout.ms": HOUR_MS,
    "controller.quorum.fetch.timeout.ms": HOUR_MS,
    "metadata.max.idle.interval.ms": 0,  # No empty record, and its sync, twice a second.
}

PRODUCER_SETTINGS: Mapping[str, object] = {
    "acks": 1,
    "enable.idempotence": "false",  # It would allow five requests in flight.
    "max.in.flight.requests.per.connection": SENDS_IN_FLIGHT,
    "retries": 0,
    "send.buffer.bytes": -1,
    "receive.buffer.bytes": -1,
    "enable.metrics.push": "false",
    "metrics.sample.window.ms": HOUR_MS,  # So that an average covers the whole run.
}

BEST_BATCH_BYTES, BEST_LINGER_MS = 256 << 10, 10

# Of record format 2: a batch's header, a record's usual fields, and the most that they can take.
BATCH_HEADER_BYTES, RECORD_FIELDS_BYTES, RECORD_FIELDS_MAX_BYTES = 61, 10, 32


class Kafka(Peer):
    name = "kafka"
    label = f"Kafka {VERSION}"

    def __init__(self, directory: Path, core: int) -> None:
        super().__init__(directory, core)
        self._jars = cached(f"kafka/{VERSION}", _fetch_command)
        # This file stands in for DNS, so that no other name resolves.
        (self._directory / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        controller = f"127.0.0.1:{self.port + 1}"
        settings = {
            **SERVER_SETTINGS,
            "listeners": f"PLAINTEXT://{self._address},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self._address}",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": self._store.name,
        }
        (self._directory / "server.properties").write_text("\n".join(_pairs(settings)))
        # Formatted once and copied, so that no timed start does it.
        self._empty_store = self._directory / "empty"
        format_store = ("format", "--config=server.properties", "--cluster-id=ramjet-comparison")
        self._run(self._java(TOOL_OPTIONS, "kafka.tools.StorageTool", *format_store))
        self._store.rename(self._empty_store)

    def launch(self) -> None:
        if not self._store.exists():
            shutil.copytree(self._empty_store, self._store)
        super().launch()

    def describe(self) -> dict[str, str]:
        return {"flush": "left to the kernel", "key_index": "off"}

    def held(self) -> int:
        return parse_offsets(self._run(self._tool("GetOffsetShell")), QUEUES)

    def note(self) -> str:
        return (
            f"{self.label} is one KRaft node with {QUEUES} partitions, one network thread and one "
            "I/O thread, socket buffers sized by the kernel, session timeouts of an hour, no idle "
            "metadata records and Apache RocketMQ's JVM options; as by default, it leaves syncing "
            "to the kernel, which spares it work that Ramjet does. `ProducerPerformance` sends "
            f"with `acks=1`, no idempotence, retries or compression, and up to {SENDS_IN_FLIGHT} "
            "requests in flight on one connection; `batch.size` and `max.request.size` hold a "
            "request to the stated number of messages, and its own batching is "
            f"`batch.size={BEST_BATCH_BYTES}` with `linger.ms={BEST_LINGER_MS}`."
        )

    def _server_command(self) -> list[str]:
        return self._java(SERVER_OPTIONS, "kafka.Kafka", "server.properties")

    def _create_topic(self) -> None:
        options = (f"--partitions={QUEUES}", "--replication-factor=1", "--if-not-exists")
        self._run(self._tool("TopicCommand", "--create", *options))
        self.held()  # It is answered once every partition has its leader.

    def _run_client(self, core: int, body_bytes: int, count: int, batch: int) -> Sent:
        # With --record-size it would draw every byte of every message at random.
        (self._directory / "body").write_text("x" * body_bytes)
        command = self._tool(
            "ProducerPerformance",
            *(f"--num-records={count}", "--throughput=-1", "--payload-file=body"),
            *("--print-metrics", "--command-property"),
            *_pairs({**PRODUCER_SETTINGS, **_batching(body_bytes, batch)}),
        )
        return parse_performance(self._run([*pinned(core), *command]), batch)

    def _tool(self, name: str, *arguments: str) -> list[str]:
        target = (f"--bootstrap-server={self._address}", f"--topic={TOPIC}")
        return self._java(TOOL_OPTIONS, f"org.apache.kafka.tools.{name}", *target, *arguments)

    def _java(self, options: tuple[str, ...], *program: str) -> list[str]:
        return [
            *("java", *options, "-Djdk.net.hosts.file=hosts"),
            *("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{self._jars}/*", *program),
        ]


def parse_performance(output: str, batch: int) -> Sent:
    """Read what ProducerPerformance prints. It exits with 0 even if sends have failed."""
    total = re.search(r"^(\d+) records sent, ([\d.]+) records/sec .* 99\.9th", output, re.MULTILINE)
    metrics = dict(re.findall(r"^producer-metrics:([\w-]+):\{.*\} *: (\S+)$", output, re.MULTILINE))
    if not total or not {"record-error-total", "records-per-request-avg"} <= metrics.keys():
        raise RuntimeError(f"ProducerPerformance gave no totals:\n{output[-3000:]}")
    messages, per_s = int(total[1]), float(total[2])
    if messages == 0 or float(metrics["record-error-total"]) != 0:
        raise RuntimeError(f"ProducerPerformance had failed sends:\n{output[:3000]}")
    per_request = float(metrics["records-per-request-avg"])
    if batch and not abs(per_request - batch) <= (batch - 1) * 0.1:
        raise RuntimeError(f"Kafka's requests held {per_request:g} messages, not {batch}")
    return {
        "messages": messages,
        "requests": round(messages / per_request),
        "elapsed_s": messages / per_s,
        "messages_per_s": per_s,
    }


def parse_offsets(output: str, partitions: int) -> int:
    """Add up what GetOffsetShell prints. It skips a partition that it cannot read."""
    offsets = re.findall(rf"^{TOPIC}:\d+:(\d+)$", output, re.MULTILINE)
    if len(offsets) != partitions:
        raise RuntimeError(f"Kafka gave {len(offsets)} of {partitions} offsets:\n{output[-3000:]}")
    return sum(map(int, offsets))


def _batching(body_bytes: int, batch: int) -> dict[str, int]:
    """A request takes a batch from each partition, as far as `max.request.size` lets it."""
    if batch == 0:
        return {"batch.size": BEST_BATCH_BYTES, "linger.ms": BEST_LINGER_MS}
    batch_bytes = BATCH_HEADER_BYTES + batch * (body_bytes + RECORD_FIELDS_BYTES)
    return {
        "batch.size": batch_bytes if batch > 1 else 0,
        "linger.ms": 100 if batch > 1 else 0,
        "max.request.size": batch_bytes + RECORD_FIELDS_MAX_BYTES,
    }


def _pairs(settings: Mapping[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in settings.items()]


def _fetch_command(directory: Path) -> list[str]:
    return [
        *("mvn", "--batch-mode", "--quiet", "--file", str(Path(__file__).with_suffix(".pom.xml"))),
        *(f"-Dkafka.version={VERSION}", "-DincludeScope=runtime", f"-DoutputDirectory={directory}"),
        "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
    ]
