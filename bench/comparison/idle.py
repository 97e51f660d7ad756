"""Measures the broker's memory and CPU time while it holds 10,000 idle connections and 10,000 long
polls, in plain text and with TLS.

Prints Markdown. The broker is taken from $RAMJET_BUILD_DIR, or from build/. The hard limit on open
files must be at least 16,000.

The exit status is 1 if a target is missed, and 2 if the run is void: a connection was lost, or a
poll was not held.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from support.certificates import Site
from support.servers import Broker
from support.wire import Connection, heartbeat_request, producer_heartbeat_request, pull_request

from . import report
from .command import run_guarded
from .process import anonymous_mib, cpu_s, field_of

RESIDENT_LIMIT_MIB = 100
CPU_LIMIT_PERCENT = 1
TOPIC = "idle"
QUEUES, QUEUES_PER_CONSUMER = 100, 2
HOLD_MS = 600_000
SPARE_DESCRIPTORS = 1000


@dataclass(frozen=True)
class Plan:
    producers: int = 10_000
    groups: int = 100  # Each has a poll on every queue.
    settle_s: float = 6  # Until the buffers of the setting up have been given back.
    window_s: float = 10
    windows: int = 3

    @property
    def consumers(self) -> int:
        return self.groups * QUEUES // QUEUES_PER_CONSUMER


@dataclass(frozen=True)
class Cost:
    resident_mib: float
    anonymous_mib: float
    cpu_percent: list[float]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="a brief run, to see that it works")
    return run_guarded("idle", _measure, parser.parse_args())


def _measure(arguments: argparse.Namespace) -> int:
    plan = Plan(100, 1, 0, 0.1, 1) if arguments.quick else Plan()
    _allow_descriptors(plan.producers + plan.consumers + SPARE_DESCRIPTORS)
    with tempfile.TemporaryDirectory(prefix="ramjet-idle-") as name:
        directory = Path(name)
        machine = report.hardware(directory, with_java=False)
        empty, plain = _run(plan, directory / "plain", None)
        _, secure = _run(plan, directory / "tls", Site(directory))
    checks = [
        report.Check("Resident memory, plain text (MiB)", plain.resident_mib, RESIDENT_LIMIT_MIB),
        report.Check("CPU, plain text (% of a core)", max(plain.cpu_percent), CPU_LIMIT_PERCENT),
    ]
    tables = _costs_table([empty, plain, secure]), report.checks_table(checks)
    print(*tables, report.bullets([*_method(plan), f"{machine}."]), sep="\n\n")
    return int(any(check.missed for check in checks))


def _allow_descriptors(count: int) -> None:
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit < count:
        raise RuntimeError(f"{count} open files are needed, but the hard limit is {limit}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


def _run(plan: Plan, directory: Path, site: Site | None) -> tuple[Cost, Cost]:
    """The cost before the clients have come, and with them."""
    broker = Broker("ramjet", directory, serverChannelMaxIdleTimeSeconds=3600)
    if site:
        broker.settings |= site.serving()
        broker.tls = site.context(with_certificate=False)
        broker.tls.set_ecdh_curve("prime256v1")  # Systems differ in their first choice.
    with ExitStack() as connections, broker:
        operator = connections.enter_context(broker.connect())
        operator.create_topic(TOPIC, QUEUES)
        empty = _sample(plan, broker.pid)
        producers, consumers = (
            [connections.enter_context(broker.connect()) for _ in range(count)]
            for count in (plan.producers, plan.consumers)
        )
        for number, producer in enumerate(producers):
            producer.call(producer_heartbeat_request(f"producer@{number}", "producers")).ok()
        polls = [_begin_polls(consumer, number) for number, consumer in enumerate(consumers)]
        loaded = _sample(plan, broker.pid)

        for producer in producers:
            producer.max_offset(TOPIC)
        for queue in range(QUEUES):
            operator.send(TOPIC, b"wake up", queue)
        for consumer, opaques in zip(consumers, polls, strict=True):
            for opaque in opaques:
                consumer.response(opaque).ok()
    return empty, loaded


def _begin_polls(consumer: Connection, number: int) -> list[int]:
    group_number, first = divmod(number * QUEUES_PER_CONSUMER, QUEUES)
    group = f"group-{group_number}"
    consumer.call(heartbeat_request(f"consumer@{number}", group, {TOPIC: "*"})).ok()
    return [
        consumer.submit(pull_request(TOPIC, queue, group=group, tags=None, hold_ms=HOLD_MS))
        for queue in range(first, first + QUEUES_PER_CONSUMER)
    ]


def _sample(plan: Plan, pid: int) -> Cost:
    time.sleep(plan.settle_s)
    shares = []
    for _ in range(plan.windows):
        began_s, used_s = time.monotonic(), cpu_s(pid)
        time.sleep(plan.window_s)
        shares.append(100 * (cpu_s(pid) - used_s) / (time.monotonic() - began_s))
    peak_kib = int(field_of(f"/proc/{pid}/status", "VmHWM").split()[0])
    return Cost(peak_kib / 1024, anonymous_mib(pid), shares)


def _costs_table(costs: Sequence[Cost]) -> str:
    rows = [
        ["Resident memory, peak (MiB)", *(f"{cost.resident_mib:.1f}" for cost in costs)],
        ["Anonymous memory (MiB)", *(f"{cost.anonymous_mib:.1f}" for cost in costs)],
        ["CPU (% of a core)", *(report.spread(cost.cpu_percent, ".2f") for cost in costs)],
    ]
    return report.table(["Median (least to most)", "No clients", "Plain text", "TLS"], rows)


def _method(plan: Plan) -> list[str]:
    return [
        f"{plan.producers:,} connections each send a producer's heartbeat and fall silent. "
        f"{plan.consumers:,} more are the members of {plan.groups} consumer groups, and each holds "
        f"{QUEUES_PER_CONSUMER} long polls on a topic of {QUEUES} queues. Heartbeats and polls are "
        "not renewed. Afterwards every connection must answer, and a message to each queue must "
        "end every poll.",
        f"CPU is the user and system time of the whole process, in {plan.windows} windows of "
        f"{plan.window_s:g} s; the target is for the worst. Resident memory is VmHWM, with shared "
        "libraries, and anonymous memory is RssAnon. Neither has the kernel's socket memory.",
        "The broker has its name server inside and its HTTP port open. TLS is 1.3, with P-256 for "
        "key exchange and certificate, and no certificates from clients.",
    ]
