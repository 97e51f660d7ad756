"""One server's part in a comparison: its starts, its warm-up and its turns.

Between these the server is stopped with SIGSTOP, so that only one at a time has the core.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from support.waiting import wait_until
from support.wire import Connection, send_request

from . import process
from .subjects import LOAD, Subject

QUEUES = 16
SENDS_IN_FLIGHT = 256

# What one server may store. Four of them, and the segments that they reserve ahead, fit the total.
DISK_BYTES = 20 << 30
WARM_UP_BYTES = 1536 << 20
STEP_BYTES = 24 << 20  # Of the warm-up, for each size of send.
MEASURED_BYTES = 2560 << 20
MESSAGE_OVERHEAD_BYTES = 400  # Covers a request's header, or a record's fields and index entries.

TAIL_MIN_S = 1.1  # Past the longest flush interval, which is that of Apache's queues.
QUIET_WINDOW_S = 0.2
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


@dataclass
class Result:
    """`samples` maps a figure's name, such as "send_1k.cpu_us", to all that was measured of it."""

    label: str
    setup: dict[str, str] = field(default_factory=dict)
    warm_up_cpu_us: list[float] = field(default_factory=list)
    steady: bool = False
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


class Runner:
    def __init__(self, subject: Subject, plan: Plan) -> None:
        self.subject = subject
        self.plan = plan
        self.result = Result(subject.label)
        self._works = WORKS if subject.is_broker else SENDS
        self._acknowledged: Counter[str] = Counter()
        self._idle_share = 0.0

    def start(self) -> None:
        """Time a start for each round, or fewer if they are slow. The last one stays."""
        end = time.monotonic() + RESTARTS_S
        for _ in range(self.plan.rounds):
            self.subject.discard()
            began = time.monotonic()
            self.subject.launch()
            wait_until(f"a first ack from {self.subject.label}", self._send_one, 300)
            self.result.samples["first_ack_s"].append(time.monotonic() - began)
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
            time.sleep(TAIL_MIN_S)
            self._idle_share = min(self._cpu_share() for _ in range(5))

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

    def _send_one(self) -> bool:
        self.subject.check_running()
        try:
            with Connection(self.subject.port) as connection:
                return connection.call(send_request("first", b"first")).code == 0
        except ConnectionError:
            return False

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
        command = [
            *process.pinned(self.plan.load_core),
            *(str(LOAD), workload, f"127.0.0.1:{self.subject.port}", "--json", *limits),
            *(f"--topic={work.name}", f"--queues={QUEUES}", f"--body-bytes={work.body_bytes}"),
            f"--in-flight={SENDS_IN_FLIGHT}",
            *(["--coalesce"] if self.plan.coalesce else []),
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        report: dict[str, Any] = json.loads(done.stdout or "{}")
        # A refusal costs CPU and counts no message, so a run that has one measures nothing.
        if done.returncode != 0 or report["messages"] == 0:
            self.subject.check_running()
            why = done.stderr.strip() or report.get("failures") or "no messages"
            raise RuntimeError(f"{self.subject.label} failed at {workload} on {work.name}: {why}")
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

    def _trailing_cpu_s(self) -> float:
        """What the server spends until it is quiet, beyond what it would have spent idling."""
        began, before_s = time.monotonic(), process.cpu_s(self.subject.pid)
        time.sleep(TAIL_MIN_S - QUIET_WINDOW_S)
        self._wait_quiet()
        idle_s = self._idle_share * (time.monotonic() - began)
        return max(process.cpu_s(self.subject.pid) - before_s - idle_s, 0)

    def _wait_quiet(self) -> None:
        def quiet() -> bool:
            slow = self._cpu_share() < 2 * self._idle_share + 0.02
            return slow and not process.has_work(self.subject.pid)

        wait_until(f"{self.subject.label} to fall quiet", quiet)

    def _cpu_share(self) -> float:
        began, before_s = time.monotonic(), process.cpu_s(self.subject.pid)
        time.sleep(QUIET_WINDOW_S)
        return (process.cpu_s(self.subject.pid) - before_s) / (time.monotonic() - began)

    def _stored_bytes(self) -> int:
        counts = self._acknowledged
        return sum(counts[work.name] * (work.body_bytes + MESSAGE_OVERHEAD_BYTES) for work in WORKS)

    @contextmanager
    def _awake(self) -> Iterator[None]:
        os.kill(self.subject.pid, signal.SIGCONT)
        yield
        os.kill(self.subject.pid, signal.SIGSTOP)

    def _note(self, text: str) -> None:
        print(f"{self.subject.label}: {text}", file=sys.stderr)
