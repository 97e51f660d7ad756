"""What every measurement does with a server: load it, and wait until it is quiet.

Between its turns the server is stopped with SIGSTOP, so that only one at a time has the core.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from support.waiting import wait_until
from support.wire import Connection, send_request

from . import process
from .subjects import LOAD, Subject

QUEUES = 16
SENDS_IN_FLIGHT = 256

TAIL_MIN_S = 1.1  # Past the longest flush interval, which is that of Apache's queues.
QUIET_WINDOW_S = 0.2
QUIET_MAX_S = 8.0
IDLE_SHARE_MAX = 0.25
MEMORY_SAMPLE_S = 0.01


@dataclass
class Result:
    """`samples` maps a figure's name, such as "send_1k.cpu_us", to all that was measured of it."""

    label: str
    setup: dict[str, str] = field(default_factory=dict)
    warm_up_cpu_us: list[float] = field(default_factory=list)
    steady: bool = False
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


class Operator:
    def __init__(self, subject: Subject, load_core: int, coalesce: bool) -> None:
        self.subject = subject
        self.result = Result(subject.label)
        self._load_core = load_core
        self._coalesce = coalesce
        self._idle_share = 0.0

    def _time_first_ack(self) -> float:
        """Launch the server, and return the seconds until it has acknowledged a send."""
        began = time.monotonic()
        self.subject.launch()
        wait_until(f"a first ack from {self.subject.label}", self._send_one, 300)
        return time.monotonic() - began

    def _send_one(self) -> bool:
        self.subject.check_running()
        try:
            with Connection(self.subject.port) as connection:
                return connection.call(send_request("first", b"first")).code == 0
        except ConnectionError:
            return False

    def _generate(self, workload: str, topic: str, *options: str) -> dict[str, Any]:
        return self._generate_together([workload, topic, *options])[0]

    def _generate_together(self, *jobs: Sequence[str]) -> list[dict[str, Any]]:
        """A job is a workload, a topic and options. Returns a report for each."""
        command = [*process.pinned(self._load_core), str(LOAD), "--json"]
        for workload, topic, *options in jobs:
            command += [workload, f"127.0.0.1:{self.subject.port}", f"--topic={topic}"]
            command += [f"--queues={QUEUES}", f"--in-flight={SENDS_IN_FLIGHT}", *options]
            command += [*["--coalesce"] * self._coalesce, "+"]
        done = subprocess.run(command[:-1], capture_output=True, text=True)
        reports: list[dict[str, Any]] = list(map(json.loads, done.stdout.splitlines()))
        # A refusal costs CPU and counts no message, so a run that has one measures nothing.
        if done.returncode != 0 or not all(report["messages"] for report in reports):
            self.subject.check_running()
            failures = [report["failures"] for report in reports if report["failures"]]
            why = done.stderr.strip() or failures or "no messages"
            work = " and ".join(f"{job[0]} on {job[1]}" for job in jobs)
            raise RuntimeError(f"{self.subject.label} failed at {work}: {why}")
        return reports

    def _check_holdings(self, acknowledged: Mapping[str, int]) -> None:
        """The topics must hold what was counted, no more and no less."""
        with Connection(self.subject.port) as connection:
            for topic, count in acknowledged.items():
                held = sum(connection.max_offset(topic, queue) for queue in range(QUEUES))
                if held != count:
                    label = self.subject.label
                    raise RuntimeError(f"{label} acknowledged {count} in {topic} and holds {held}")

    @contextmanager
    def _peak_memory(self, figure: str) -> Iterator[None]:
        """The kernel keeps a peak only of all resident memory, so this samples the anonymous."""
        done = threading.Event()
        peak_mib = 0.0

        def watch() -> None:
            nonlocal peak_mib
            while not done.wait(MEMORY_SAMPLE_S):
                with suppress(OSError):  # The next process is not launched yet.
                    peak_mib = max(peak_mib, process.anonymous_mib(self.subject.pid))

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
        self.result.samples[figure].append(max(peak_mib, process.anonymous_mib(self.subject.pid)))

    def _learn_idling(self) -> None:
        time.sleep(TAIL_MIN_S)
        self._idle_share = min(self._cpu_share() for _ in range(5))

    def _trailing_cpu_s(self) -> float:
        """What the server spends until it is quiet, beyond what it would have spent idling."""
        began, before_s = time.monotonic(), process.cpu_s(self.subject.pid)
        time.sleep(TAIL_MIN_S - QUIET_WINDOW_S)
        self._wait_quiet()
        idle_s = self._idle_share * (time.monotonic() - began)
        return max(process.cpu_s(self.subject.pid) - before_s - idle_s, 0)

    def _wait_quiet(self) -> None:
        """A server that stays busier than it idled before is taken to idle like that now."""
        shares: list[float] = []
        while len(shares) * QUIET_WINDOW_S < QUIET_MAX_S:
            shares.append(self._cpu_share())
            if shares[-1] < 2 * self._idle_share + 0.02 and not process.has_work(self.subject.pid):
                return
        self._idle_share = statistics.median(shares)
        self._note(f"idling takes {self._idle_share:.0%} of its core now")
        if self._idle_share > IDLE_SHARE_MAX:
            raise RuntimeError(f"{self.subject.label} does not fall quiet")

    def _cpu_share(self) -> float:
        began, before_s = time.monotonic(), process.cpu_s(self.subject.pid)
        time.sleep(QUIET_WINDOW_S)
        return (process.cpu_s(self.subject.pid) - before_s) / (time.monotonic() - began)

    @contextmanager
    def _awake(self) -> Iterator[None]:
        os.kill(self.subject.pid, signal.SIGCONT)
        yield
        os.kill(self.subject.pid, signal.SIGSTOP)

    def _note(self, text: str) -> None:
        print(f"{self.subject.label}: {text}", file=sys.stderr)
