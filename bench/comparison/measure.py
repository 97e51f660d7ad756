"""One server's part in a comparison: its starts, its warm-up and its turns."""

import os
import signal
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from support.wire import Connection

from . import process
from .operating import QUEUES, SENDS_IN_FLIGHT, Operator
from .subjects import Subject

# What one server may store.
WARM_UP_BYTES = 4 << 30
STEP_BYTES = 24 << 20  # Of the warm-up, for each kind of send.
TURN_BYTES = 256 << 20
MESSAGE_OVERHEAD_BYTES = 400  # Covers a request's header, or a record's fields and index entries.

RESTARTS_S = 30.0

STEADY_STEPS = 3
STEADY_GAIN = 0.03
STEADY_COMPILER_SHARE = 0.05

PERCENTILES = ("p50", "p99", "p999", "max")
UNTIMED_S = 0.5  # Of a paced run: connections are new, and a new topic's files are made.


@dataclass(frozen=True)
class Work:
    name: str  # Also its topic's.
    label: str
    workload: str
    body_bytes: int
    coalesce: bool = False
    in_flight: int = SENDS_IN_FLIGHT
    batch: int = 1

    def options(self) -> list[str]:
        return [
            *(f"--body-bytes={self.body_bytes}", f"--in-flight={self.in_flight}"),
            *["--coalesce"] * self.coalesce,
            *[f"--batch={self.batch}"] * (self.batch > 1),
        ]

    def requests_in(self, size_bytes: int) -> int:
        return size_bytes // (self.batch * (self.body_bytes + MESSAGE_OVERHEAD_BYTES))


SEND_LARGE = Work("send_1k", "send, 1 KiB", "send", 1024)
SEND_SMALL = Work("send_128", "send, 128 B", "send", 128)
SENDS = (SEND_LARGE, SEND_SMALL)
COALESCED_LARGE = Work("coalesced_1k", "send, 1 KiB, coalesced", "send", 1024, coalesce=True)
COALESCED_SMALL = Work("coalesced_128", "send, 128 B, coalesced", "send", 128, coalesce=True)
LONE = Work("lone_1k", "lone send, 1 KiB", "send", 1024, in_flight=1)
BATCHES = (
    Work("batch_1k", "batched message, 1 KiB", "send", 1024, batch=32),
    Work("batch_128", "batched message, 128 B", "send", 128, batch=32),
)
PULL = Work("pull_1k", "pulled message, 1 KiB", "pull", 1024)


@dataclass(frozen=True)
class Plan:
    server_core: int
    load_core: int
    coalesce: bool
    rounds: int = 5
    turn_s: float = 1.5
    warm_up_max_s: float = 300.0  # 0: one step, and nobody need be steady.
    backlog: int = 100_000  # What pulls go round: beyond the CPU's caches, within the page cache.
    divisor: int = 1  # Of the counts in the parts that fill a store.


class Runner(Operator):
    def __init__(self, subject: Subject, plan: Plan, works: Sequence[Work]) -> None:
        super().__init__(subject, plan.load_core, plan.coalesce)
        self.plan = plan
        self._works = works
        self._acknowledged: Counter[str] = Counter()

    def time_starts(self) -> None:
        """One for each round, or fewer if they are slow."""
        end = time.monotonic() + RESTARTS_S
        for _ in range(self.plan.rounds):
            self.result.samples["first_ack_s"].append(self._time_first_ack())
            time.sleep(0.5)
            self.result.samples["idle_mib"].append(process.anonymous_mib(self.subject.pid))
            self.subject.discard()
            if time.monotonic() > end:
                break

    def start(self) -> None:
        self._time_first_ack()
        self.result.setup = self.subject.describe()
        if self.subject.is_broker:
            self._create_topics([work.name for work in self._works])
        os.kill(self.subject.pid, signal.SIGSTOP)

    def warm_up(self) -> None:
        """Run every work in short steps, until a send gets no cheaper and the JIT is at rest."""
        with self._awake(), self.compiling_apart():
            end = time.monotonic() + self.plan.warm_up_max_s
            if PULL in self._works:
                self._load("send", PULL, f"--count={self.plan.backlog}")
            while not self.result.steady and self._stored_bytes() < WARM_UP_BYTES:
                self._warm_up_step()
                if time.monotonic() > end:
                    break
            self._learn_idling()

    @contextmanager
    def compiling_apart(self) -> Iterator[None]:
        """On the server's core, among its busy threads, a JVM's compilers would need minutes."""
        process.move_compilers(self.subject.pid, self.plan.load_core)
        yield
        process.move_compilers(self.subject.pid, self.plan.server_core)

    def take_turn(self) -> None:
        pid = self.subject.pid
        with self._awake():
            self._wait_quiet()  # Timers that were missed while it was stopped fire now.
            for work in self._works:
                # The effect is gone before Kafka's client has started, so no batch gets it.
                if work.workload == "send" and work.batch == 1:
                    process.touch_free_memory(2 * TURN_BYTES // self.plan.divisor)
                before_s = process.cpu_s(pid)
                report = self._run(work, self.plan.turn_s, TURN_BYTES)
                loaded_s = process.cpu_s(pid) - before_s
                used_s = loaded_s + (0 if work is PULL else self._trailing_cpu_s())
                self._record(work, report, loaded_s, used_s)

    def relay(self, rate_per_s: int, duration_s: float) -> dict[str, Any]:
        """Send at that rate to a new topic, and report on the consumer that waits on it."""
        topic = f"relay-{len(self._acknowledged)}"
        count = round(rate_per_s * (UNTIMED_S + duration_s))
        both = (topic, f"--count={count}", f"--untimed={round(rate_per_s * UNTIMED_S)}", "--spin")
        with self._awake():
            self._create_topics([topic])
            self._wait_quiet()
            reports = self._generate_together(
                ["collect", *both], ["send", *both, f"--rate={rate_per_s}"]
            )
            self._wait_quiet()
        self._acknowledged[topic] = count
        return reports[0]

    def finish(self) -> None:
        self.result.samples["loaded_mib"].append(process.anonymous_mib(self.subject.pid))
        if self.subject.is_broker:
            with self._awake():
                self._check_holdings(self._acknowledged)

    def record_percentiles(self, figure: str, report: dict[str, Any], kind: str) -> None:
        for name in PERCENTILES:
            self.result.samples[f"{figure}.{name}_us"].append(report[f"{kind}_{name}_us"])

    def _create_topics(self, topics: Sequence[str]) -> None:
        with Connection(self.subject.port) as connection:
            for topic in topics:
                connection.create_topic(topic, QUEUES)

    def _warm_up_works(self) -> Sequence[Work]:
        return self._works

    def _warm_up_step(self) -> None:
        pid = self.subject.pid
        began, compiler_s = time.monotonic(), process.compiler_cpu_s(pid)
        # The cost that is watched is of one kind of send, whose share of a step cannot vary.
        watched, *others = self._warm_up_works()
        for work in others:
            self._run(work, self.plan.turn_s / 8, STEP_BYTES // 2)
        before_s = process.cpu_s(pid)
        sent = self._run(watched, self.plan.turn_s / 2, STEP_BYTES)["messages"]
        costs = self.result.warm_up_cpu_us
        costs.append((process.cpu_s(pid) - before_s) / sent * 1e6)
        compiler_share = (process.compiler_cpu_s(pid) - compiler_s) / (time.monotonic() - began)
        self.result.steady = (
            len(costs) > STEADY_STEPS
            and min(costs[-STEADY_STEPS:]) > min(costs[:-STEADY_STEPS]) * (1 - STEADY_GAIN)
            and compiler_share < STEADY_COMPILER_SHARE
        )
        self._note(f"warming, {costs[-1]:.2f} us a send, JIT {compiler_share:.0%} busy")

    def _run(self, work: Work, duration_s: float, max_bytes: int) -> dict[str, Any]:
        limits = [f"--duration-ms={round(duration_s * 1000)}"]
        if work is not PULL:
            limits.append(f"--count={work.requests_in(max_bytes)}")
        return self._load(work.workload, work, *limits)

    def _load(self, workload: str, work: Work, *limits: str) -> dict[str, Any]:
        report = self._generate(workload, work.name, *work.options(), *limits)
        if workload == "send":
            self._acknowledged[work.name] += report["messages"]
        return report

    def _record(self, work: Work, report: dict[str, Any], loaded_s: float, used_s: float) -> None:
        figures = {
            "cpu_us": used_s / report["messages"] * 1e6,
            "per_s": report["messages_per_s"],
            "server_busy": loaded_s / report["elapsed_s"],
            "generator_busy": report["generator_cpu_s"] / report["elapsed_s"],
            "per_request": report["messages"] / report["requests"],
        }
        for name, value in figures.items():
            self.result.samples[f"{work.name}.{name}"].append(value)
        if "latency_p50_us" in report:
            self.record_percentiles(work.name, report, "latency")
        self._note(f"{figures['cpu_us']:.2f} us a {work.label}; {figures['per_s']:,.0f} a second")

    def _stored_bytes(self) -> int:
        sizes = {work.name: work.body_bytes + MESSAGE_OVERHEAD_BYTES for work in self._works}
        return sum(self._acknowledged[name] * size for name, size in sizes.items())
