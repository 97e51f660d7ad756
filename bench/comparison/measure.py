"""One server's part in a comparison: its starts, its warm-up and its turns."""

import os
import signal
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from support.wire import Connection

from . import process
from .operating import QUEUES, Operator
from .subjects import Subject

# What one server may store. Four of them, and the segments that they reserve ahead, fit the total.
DISK_BYTES = 20 << 30
WARM_UP_BYTES = 1536 << 20
STEP_BYTES = 24 << 20  # Of the warm-up, for each size of send.
MEASURED_BYTES = 2560 << 20
MESSAGE_OVERHEAD_BYTES = 400  # Covers a request's header, or a record's fields and index entries.

RESTARTS_S = 4.0

STEADY_STEPS = 3
STEADY_GAIN = 0.03
STEADY_COMPILER_SHARE = 0.05


@dataclass(frozen=True)
class Work:
    name: str
    label: str
    workload: str
    body_bytes: int


SEND_LARGE = Work("send_1k", "send, 1 KiB", "send", 1024)
SEND_SMALL = Work("send_128", "send, 128 B", "send", 128)
PULL = Work("pull_1k", "pulled message, 1 KiB", "pull", 1024)
SENDS = (SEND_LARGE, SEND_SMALL)
WORKS = (*SENDS, PULL)


@dataclass(frozen=True)
class Plan:
    server_core: int
    load_core: int
    coalesce: bool
    rounds: int = 5
    turn_s: float = 2.0
    warm_up_max_s: float = 75.0
    backlog: int = 100_000  # What pulls go round: beyond the CPU's caches, within the page cache.


class Runner(Operator):
    def __init__(self, subject: Subject, plan: Plan) -> None:
        super().__init__(subject, plan.load_core, plan.coalesce)
        self.plan = plan
        self._works = WORKS if subject.is_broker else SENDS
        self._acknowledged: Counter[str] = Counter()

    def start(self) -> None:
        """Time a start for each round, or fewer if they are slow. The last one stays."""
        end = time.monotonic() + RESTARTS_S
        for _ in range(self.plan.rounds):
            self.subject.discard()
            self.result.samples["first_ack_s"].append(self._time_first_ack())
            time.sleep(0.5)
            self.result.samples["idle_mib"].append(process.anonymous_mib(self.subject.pid))
            if time.monotonic() > end:
                break
        self.result.setup = self.subject.describe()
        if self.subject.is_broker:
            with Connection(self.subject.port) as connection:
                for work in WORKS:
                    connection.create_topic(work.name, QUEUES)
        self._note(f"first ack after {self.result.samples['first_ack_s'][-1]:.3f} s")
        os.kill(self.subject.pid, signal.SIGSTOP)

    def warm_up(self) -> None:
        """Run every work in short steps, until a send gets no cheaper and the JIT is at rest."""
        pid = self.subject.pid
        with self._awake():
            # On the server's core, among its busy threads, they would need minutes.
            process.move_compilers(pid, self.plan.load_core)
            end = time.monotonic() + self.plan.warm_up_max_s
            if self.subject.is_broker:
                self._load("send", PULL, f"--count={self.plan.backlog}")
            while not self.result.steady and self._stored_bytes() < WARM_UP_BYTES:
                self._warm_up_step()
                if time.monotonic() > end:
                    break
            process.move_compilers(pid, self.plan.server_core)
            self._learn_idling()

    def take_turn(self) -> None:
        pid = self.subject.pid
        with self._awake():
            self._wait_quiet()  # Timers that were missed while it was stopped fire now.
            for work in self._works:
                before_s = process.cpu_s(pid)
                max_bytes = MEASURED_BYTES // (self.plan.rounds * len(SENDS))
                report = self._run(work, self.plan.turn_s, max_bytes)
                loaded_s = process.cpu_s(pid) - before_s
                used_s = loaded_s + (self._trailing_cpu_s() if work in SENDS else 0)
                self._record(work, report, loaded_s, used_s)

    def finish(self) -> None:
        """Check that the broker holds what was counted, no more and no less."""
        self.result.samples["loaded_mib"].append(process.anonymous_mib(self.subject.pid))
        if not self.subject.is_broker:
            return
        with self._awake(), Connection(self.subject.port) as connection:
            for topic, count in self._acknowledged.items():
                held = sum(connection.max_offset(topic, queue) for queue in range(QUEUES))
                if held != count:
                    label = self.subject.label
                    raise RuntimeError(f"{label} acknowledged {count} in {topic} and holds {held}")

    def _warm_up_step(self) -> None:
        pid = self.subject.pid
        began, compiler_s = time.monotonic(), process.compiler_cpu_s(pid)
        if self.subject.is_broker:
            self._run(PULL, self.plan.turn_s / 5, 0)
        before_s = process.cpu_s(pid)
        sent = sum(self._run(work, self.plan.turn_s / 2, STEP_BYTES)["messages"] for work in SENDS)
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
        if work in SENDS:
            limits.append(f"--count={max_bytes // (work.body_bytes + MESSAGE_OVERHEAD_BYTES)}")
        return self._load(work.workload, work, *limits)

    def _load(self, workload: str, work: Work, *limits: str) -> dict[str, Any]:
        report = self._generate(workload, work.name, f"--body-bytes={work.body_bytes}", *limits)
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
        self._note(f"{figures['cpu_us']:.2f} us a {work.label}; {figures['per_s']:,} a second")

    def _stored_bytes(self) -> int:
        counts = self._acknowledged
        return sum(counts[work.name] * (work.body_bytes + MESSAGE_OVERHEAD_BYTES) for work in WORKS)
