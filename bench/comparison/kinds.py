"""One broker's throughput of timers and of transactions, and the lateness of its timers.

Each run has a topic of its own, so that every message can be read back and accounted for.
"""

import itertools
import math
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from support.waiting import DEADLINE_S
from support.wire import Connection

from . import process
from .measure import STEADY_COMPILER_SHARE, STEADY_GAIN
from .operating import QUEUES, Operator
from .subjects import Subject

BODY_BYTES = 128
LATENESS_RATE_PER_S = 10_000
POLL_S = 0.005
WARM_UP_STEPS_MIN = 3


@dataclass(frozen=True)
class Plan:
    server_core: int
    load_core: int
    coalesce: bool
    rounds: int = 3
    count: int = 100_000  # Of timers, and of transactions, in a turn.
    warm_up_max_s: float = 100.0
    lateness_s: float = 10.0
    lateness_delay_ms: int = 1000  # A timer is due between one and two of these after its send.
    backlog: int = 10_000_000
    restarts: int = 3
    settles: bool = True  # Whether to wait for the server to fall quiet, and count what it spends.


class KindsRunner(Operator):
    def __init__(self, subject: Subject, plan: Plan) -> None:
        super().__init__(subject, plan.load_core, plan.coalesce)
        self.plan = plan
        self._serials = itertools.count()
        self._sent: dict[str, int] = {}
        self._send_s = 1e-5  # What a timer's send is expected to take.

    def start(self) -> None:
        self._note(f"first ack after {self._time_first_ack():.3f} s")
        self.result.setup = self.subject.describe()
        os.kill(self.subject.pid, signal.SIGSTOP)

    def warm_up(self) -> None:
        """Run every work in short steps, until they get no cheaper and the JIT is at rest."""
        pid, count = self.subject.pid, self.plan.count // 3
        end = time.monotonic() + self.plan.warm_up_max_s
        with self._awake():
            process.move_compilers(pid, self.plan.load_core)
            costs = self.result.warm_up_cpu_us
            while not self.result.steady and time.monotonic() < end:
                costs.append(0)
                began, compiler_s = time.monotonic(), process.compiler_cpu_s(pid)
                for run in (self._timers, self._transactions):
                    topic = self._topic(count)
                    costs[-1] += run(topic)["cpu_us"]
                    self._collect(topic)
                self._lateness(LATENESS_RATE_PER_S // 2, 200)
                share = (process.compiler_cpu_s(pid) - compiler_s) / (time.monotonic() - began)
                self.result.steady = (
                    len(costs) >= WARM_UP_STEPS_MIN
                    and costs[-1] > min(costs[:-1]) * (1 - STEADY_GAIN)
                    and share < STEADY_COMPILER_SHARE
                )
                self._note(f"warming, {costs[-1]:.2f} us for one of each, JIT {share:.0%} busy")
            process.move_compilers(pid, self.plan.server_core)
            if self.plan.settles:
                self._learn_idling()

    def take_turn(self) -> None:
        with self._awake():
            for name, run in (("timer", self._timers), ("transaction", self._transactions)):
                topic = self._topic(self.plan.count)
                if self.plan.settles:
                    self._wait_quiet()
                figures = run(topic)
                if self.plan.settles:
                    figures["cpu_us"] += self._trailing_cpu_s() / self.plan.count * 1e6
                self._collect(topic)
                for figure, value in figures.items():
                    self.result.samples[f"{name}.{figure}"].append(value)
                self._note(f"{figures['cpu_us']:.2f} us a {name}; {figures['per_s']:,.0f} a second")

    def measure_lateness(self) -> None:
        with self._awake():
            if self.plan.settles:
                self._wait_quiet()
            count = round(LATENESS_RATE_PER_S * self.plan.lateness_s)
            sent, read = self._lateness(count, self.plan.lateness_delay_ms)
        samples = self.result.samples
        samples["lateness.per_s"].append(sent["messages_per_s"])
        samples["lateness.early"].append(read["early"])
        for rank in ("p50", "p99", "p999", "max"):
            samples[f"lateness.{rank}_ms"].append(read[f"lateness_{rank}_us"] / 1000)
        self._note(f"99% of timers at most {read['lateness_p99_us'] / 1000:.1f} ms late")

    def finish(self) -> None:
        """Check that no copy has come since its topic was read."""
        with self._awake(), Connection(self.subject.port) as connection:
            for topic, count in self._sent.items():
                held = sum(connection.max_offset(topic, queue) for queue in range(QUEUES))
                if held != count:
                    raise RuntimeError(f"{self.subject.label} delivered {held} of {count} sends")

    def _topic(self, count: int) -> str:
        """A new topic, for a run of `count` messages."""
        topic = f"run-{next(self._serials)}"
        with Connection(self.subject.port) as connection:
            connection.create_topic(topic, QUEUES)
        self._sent[topic] = count
        return topic

    def _send(self, workload: str, topic: str, *options: str) -> dict[str, Any]:
        sizes = (f"--count={self._sent[topic]}", f"--body-bytes={BODY_BYTES}")
        return self._generate(workload, topic, *sizes, *options)

    def _collect(self, topic: str) -> dict[str, Any]:
        return self._generate("collect", topic, f"--count={self._sent[topic]}")

    def _timers(self, topic: str) -> dict[str, float]:
        """All are due at once, soon after the last is sent. The time in between does not count."""
        count = self._sent[topic]
        before_s = process.cpu_s(self.subject.pid)
        # Apache's wheel has a whole second on the edge of a slot, and so adds no wait of its own.
        due_s = math.ceil(time.time() + 1.5 * count * self._send_s + 0.2)
        report = self._send("send", topic, f"--due-ms={due_s * 1000}")
        self._send_s = report["elapsed_s"] / count
        if (waiting_s := due_s - time.time()) <= 0:
            self._note("the last timers were overdue when sent; again, with more time")
            self._wait_readable(topic)
            again = self._topic(count)
            figures = self._timers(again)
            self._collect(again)
            return figures
        time.sleep(waiting_s)
        self._wait_readable(topic)
        cpu_s = process.cpu_s(self.subject.pid) - before_s - self._idle_share * waiting_s
        return _figures(report, time.time() - due_s, cpu_s)

    def _transactions(self, topic: str) -> dict[str, float]:
        before_s = process.cpu_s(self.subject.pid)
        report = self._send("transact", topic)
        sent_s = time.monotonic()
        self._wait_readable(topic)
        cpu_s = process.cpu_s(self.subject.pid) - before_s
        return _figures(report, time.monotonic() - sent_s, cpu_s)

    def _lateness(self, count: int, delay_ms: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """The reports of a paced sender, and of a consumer that waits meanwhile."""
        topic = self._topic(count)
        timing = (f"--delay-ms={delay_ms}", f"--spread-ms={delay_ms}")
        with ThreadPoolExecutor() as pool:
            read = pool.submit(self._collect, topic)
            return self._send(
                "send", topic, f"--rate={LATENESS_RATE_PER_S}", *timing
            ), read.result()

    def _wait_readable(self, topic: str) -> None:
        """Asks for offsets, since a consumer would take a share of the server's core."""
        end = time.monotonic() + DEADLINE_S
        with Connection(self.subject.port) as connection:
            for queue in range(QUEUES):
                while connection.max_offset(topic, queue) * QUEUES + queue < self._sent[topic]:
                    if time.monotonic() > end:
                        raise RuntimeError(f"{self.subject.label} has not delivered all of {topic}")
                    time.sleep(POLL_S)


def _figures(report: dict[str, Any], delivering_s: float, cpu_s: float) -> dict[str, float]:
    return {
        "per_s": report["messages"] / (report["elapsed_s"] + delivering_s),
        "sending_s": report["elapsed_s"],
        "delivering_s": delivering_s,
        "cpu_us": cpu_s / report["messages"] * 1e6,
        "generator_busy": report["generator_cpu_s"] / report["elapsed_s"],
    }
