"""A SYNC_MASTER and its slave: their start, their warm-up and their turns."""

import os
import signal
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.servers import NameServer
from support.waiting import wait_until
from support.wire import Connection, send_request

from . import measure, process, subjects
from .measure import MESSAGE_OVERHEAD_BYTES, SENDS, Work
from .operating import QUEUES, QUIET_MAX_S, QUIET_WINDOW_S, Operator
from .subjects import BrokerSubject

DISK_BYTES = 24 << 30
WARM_UP_BYTES = 1536 << 20  # Of each broker, like the next.
MEASURED_BYTES = 4 << 30
QUIET_SHARE = 0.15

APACHE_SETTINGS: Mapping[str, object] = {
    **subjects.APACHE_SETTINGS,
    "totalReplicas": 2,
    "haTransferBatchSize": 1 << 20,
    "haHousekeepingInterval": 3_600_000,  # The link must outlast the other pairs' turns.
}

# Apart, the master has a core and the slave shares the generator's. Together, they may use both.
PLACEMENTS = ("apart", "together")


@dataclass(frozen=True)
class Plan:
    server_core: int
    load_core: int
    coalesce: bool
    rounds: int = 5
    turn_s: float = 1.0
    warm_up_max_s: float = 80.0
    kills: int = 7
    producers: int = 15


class Pair(Operator):
    def __init__(
        self, name: str, directory: Path, plan: Plan, apache_settings: Mapping[str, object]
    ) -> None:
        def broker(role: str, core: int, **settings: object) -> BrokerSubject:
            settings |= {"brokerRole": role, "namesrvAddr": self._namesrv.address}
            return BrokerSubject(name, directory / role.lower(), core, apache_settings, **settings)

        # Only for the slave to find its master.
        self._namesrv = NameServer("ramjet", directory / "namesrv")
        self._namesrv.wrapper = process.pinned(plan.load_core)
        self.master = broker("SYNC_MASTER", plan.server_core, inSyncReplicas=2)
        self.slave = broker("SLAVE", plan.load_core, brokerId=1)
        super().__init__(self.master, plan.load_core, plan.coalesce)
        self.plan = plan
        self._brokers = (self.master, self.slave)
        self._acknowledged: Counter[str] = Counter()

    def discard(self) -> None:
        for broker in self._brokers:
            broker.discard()
        self._namesrv.close()

    def start(self) -> None:
        self._namesrv.start()
        for broker in self._brokers:
            broker.launch()
        with self._awake(), Connection(self.master.port) as connection:
            for work in SENDS:
                connection.create_topic(work.name, QUEUES)
            self.result.setup = self.master.describe()

    def warm_up(self) -> None:
        """Send in short steps, until a send gets no cheaper and the JITs are at rest."""
        end = time.monotonic() + self.plan.warm_up_max_s
        with self._awake():
            self._place("together")
            while not self.result.steady and self._stored_bytes() < WARM_UP_BYTES:
                self._warm_up_step()
                if time.monotonic() > end:
                    break

    def take_turn(self) -> None:
        max_bytes = MEASURED_BYTES // (self.plan.rounds * len(PLACEMENTS) * len(SENDS))
        with self._awake():
            for placement in PLACEMENTS:
                self._place(placement)
                for work in SENDS:
                    self._wait_quiet()
                    before_s = [process.cpu_s(broker.pid) for broker in self._brokers]
                    report = self._send(work, self.plan.turn_s, max_bytes)
                    self._record(f"{work.name}.{placement}", report, before_s)
            self._wait_quiet()

    def finish(self) -> None:
        """Check that both hold what was counted, and that the master does wait for its slave."""
        with self._awake():
            for broker in self._brokers:
                self._wait_holding(broker)
            os.kill(self.slave.pid, signal.SIGSTOP)
            wait_until("the slave to stop", lambda: not process.has_work(self.slave.pid))
            with Connection(self.master.port) as connection:
                if connection.call(send_request("first", b"alone")).code == 0:
                    raise RuntimeError(f"{self.master.label} acknowledges without its slave")

    def _wait_holding(self, broker: BrokerSubject) -> None:
        with Connection(broker.port) as connection:

            def held(topic: str) -> int:
                return sum(connection.max_offset(topic, queue) for queue in range(QUEUES))

            wait_until(
                f"both brokers of {broker.label} to hold {dict(self._acknowledged)}",
                lambda: all(held(topic) == count for topic, count in self._acknowledged.items()),
            )

    def _place(self, placement: str) -> None:
        cores = (self.plan.server_core, self.plan.load_core)
        for broker, own in zip(self._brokers, cores, strict=True):
            process.move(broker.pid, {own} if placement == "apart" else set(cores))

    def _warm_up_step(self) -> None:
        def compiler_cpu_s() -> float:
            return sum(process.compiler_cpu_s(broker.pid) for broker in self._brokers)

        began, compiler_s, before_s = time.monotonic(), compiler_cpu_s(), self._cpu_s()
        reports = [self._send(work, self.plan.turn_s, measure.STEP_BYTES) for work in SENDS]
        costs, steps = self.result.warm_up_cpu_us, measure.STEADY_STEPS
        costs.append((self._cpu_s() - before_s) / sum(r["messages"] for r in reports) * 1e6)
        compiler_share = (compiler_cpu_s() - compiler_s) / (time.monotonic() - began)
        self.result.steady = (
            len(costs) > steps
            and min(costs[-steps:]) > min(costs[:-steps]) * (1 - measure.STEADY_GAIN)
            and compiler_share < measure.STEADY_COMPILER_SHARE
        )
        self._note(f"warming, {costs[-1]:.2f} us a send, JIT {compiler_share:.0%} busy")

    def _send(self, work: Work, duration_s: float, max_bytes: int) -> dict[str, Any]:
        report = self._generate(
            *("send", work.name, f"--body-bytes={work.body_bytes}"),
            f"--duration-ms={round(duration_s * 1000)}",
            f"--count={max_bytes // (work.body_bytes + MESSAGE_OVERHEAD_BYTES)}",
        )
        self._acknowledged[work.name] += report["messages"]
        return report

    def _record(self, prefix: str, report: dict[str, Any], before_s: list[float]) -> None:
        samples = self.result.samples
        samples[f"{prefix}.per_s"].append(report["messages_per_s"])
        for role, broker, began_s in zip(("master", "slave"), self._brokers, before_s, strict=True):
            used_s = process.cpu_s(broker.pid) - began_s
            samples[f"{prefix}.{role}_cpu_us"].append(used_s / report["messages"] * 1e6)
        self._note(f"{prefix}: {report['messages_per_s']:,} a second")

    def _stored_bytes(self) -> int:
        counts = self._acknowledged
        return sum(counts[work.name] * (work.body_bytes + MESSAGE_OVERHEAD_BYTES) for work in SENDS)

    def _cpu_s(self) -> float:
        return sum(process.cpu_s(broker.pid) for broker in self._brokers)

    def _wait_quiet(self) -> None:
        """So that no turn pays for the one before."""
        for _ in range(round(QUIET_MAX_S / QUIET_WINDOW_S)):
            before_s = self._cpu_s()
            time.sleep(QUIET_WINDOW_S)
            if self._cpu_s() - before_s < QUIET_SHARE * QUIET_WINDOW_S:
                return
        raise RuntimeError(f"{self.master.label} does not fall quiet")

    def _replicates(self) -> bool:
        self.slave.check_running()
        return self._send_one()

    @contextmanager
    def _awake(self) -> Iterator[None]:
        for broker in self._brokers:
            os.kill(broker.pid, signal.SIGCONT)
        time.sleep(QUIET_WINDOW_S)  # For the time-outs that it has slept through.
        wait_until(f"SEND_OK from {self.master.label}", self._replicates)
        yield
        for broker in self._brokers:
            os.kill(broker.pid, signal.SIGSTOP)
