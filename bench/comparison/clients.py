"""Compares the CPU per message of the C client and of Apache's Java clients, on one Ramjet broker.

Prints Markdown. The programs are taken from $RAMJET_BUILD_DIR, or from build/. The store goes
under $TMPDIR and is deleted at the end. Nothing else should be running.

The exit status is 1 if the C client misses a target, and 2 if the run is void: a client failed or
miscounted, or, without --quick, a Java client was not steady after its warm-up.
"""

import argparse
import itertools
import json
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from support.servers import Broker
from support.waiting import wait_until

from .client_programs import BATCH_COUNT, BODY_BYTES, IN_FLIGHT, NAMES, Program
from .command import choose_cores, run_guarded, scratch_with
from .process import compiler_cpu_s, cpu_s, move_compilers, pinned
from .report import Check, hardware, spread, table
from .subjects import BROKER_SETTINGS

RATIO_LIMIT = 1 / 3
QUEUES = 8
ROUNDS = 5
DISK_BYTES, QUICK_DISK_BYTES = 12 << 30, 2 << 30
QUICK_DIVISOR = 20
# A JVM is steady once a round is no cheaper than this share of the best before it.
WARM_ROUNDS_MIN, WARM_UP_MAX_S, STEADY_SHARE = 3, 50, 0.95


@dataclass(frozen=True)
class Work:
    verb: str
    label: str
    count: int  # Messages in a turn.
    consumes: bool = False


WORKS = (
    Work("async", f"Send, {IN_FLIGHT} in flight", 64_000),
    Work("sync", "Send, one at a time", 16_000),
    Work("batch", f"Send, batches of {BATCH_COUNT}", 64_000),
    Work("push", "Consume with a listener", 160_000, consumes=True),
    Work("poll", "Consume by polling", 160_000, consumes=True),
)
# What a consumer reads before it is measured, and what it leaves unread.
MARGIN_COUNT = 16_000


class Bench:
    def __init__(self, broker: Broker, divisor: int) -> None:
        self.broker = broker
        self.divisor = divisor
        self.sent = 0
        self.groups = itertools.count()
        self.samples: dict[str, list[float]] = defaultdict(list)

    def prepare(self, loader: Program) -> None:
        with self.broker.connect() as connection, self.broker.connect_namesrv() as namesrv:
            for topic in ("sent", "backlog"):
                connection.create_topic(topic, QUEUES)
            wait_until("the routes", lambda: namesrv.route("sent") and namesrv.route("backlog"))
        backlog = max(work.count for work in WORKS) + 2 * MARGIN_COUNT
        loader.order("batch", "backlog", backlog // self.divisor)

    def turn(self, program: Program, work: Work) -> tuple[float, float]:
        """Microseconds of CPU per message, and messages per second."""
        count = work.count // self.divisor
        if work.consumes:
            program.order(work.verb, "backlog", f"group-{next(self.groups)}")
            program.order("consume", "-", MARGIN_COUNT // self.divisor)
        else:
            self.sent += count
        began_cpu_s, began_s = self._cpu_s(program), time.monotonic()
        moved = program.order("consume" if work.consumes else work.verb, "sent", count)
        took_s, spent_s = time.monotonic() - began_s, self._cpu_s(program) - began_cpu_s
        if work.consumes:
            program.order("close")
        if moved != count * BODY_BYTES:
            raise RuntimeError(f"{program.label} moved {moved} bytes in {count} messages")
        return spent_s / count * 1e6, count / took_s

    def warm_up(self, program: Program, spare_core: int) -> bool:
        """Whether it became steady."""
        deadline_s, costs = time.monotonic() + WARM_UP_MAX_S, []
        while True:
            costs.append(sum(self.turn(program, work)[0] * work.count for work in WORKS))
            move_compilers(program.pid, spare_core)
            settled = len(costs) >= WARM_ROUNDS_MIN and costs[-1] > STEADY_SHARE * min(costs[:-1])
            if settled or program.name == "c" or time.monotonic() > deadline_s:
                return settled or program.name == "c"

    def measure(self, programs: Sequence[Program]) -> None:
        for work, program in itertools.product(WORKS, programs):
            cpu_us, per_s = self.turn(program, work)
            self.samples[f"{program.name}.{work.verb}.cpu_us"].append(cpu_us)
            self.samples[f"{program.name}.{work.verb}.per_s"].append(per_s)

    def check_stored(self) -> None:
        with self.broker.connect() as connection:
            stored = sum(connection.max_offset("sent", queue) for queue in range(QUEUES))
        if stored != self.sent:
            raise RuntimeError(f"{self.sent} messages were sent, but the broker has {stored}")

    def ratio(self, work: Work, javas: Sequence[Program]) -> Check:
        def cost(name: str) -> float:
            return median(self.samples[f"{name}.{work.verb}.cpu_us"])

        best = min(javas, key=lambda java: cost(java.name))
        return Check(f"{work.label}: C / {best.label}", cost("c") / cost(best.name), RATIO_LIMIT)

    @staticmethod
    def _cpu_s(program: Program) -> float:
        return cpu_s(program.pid) - compiler_cpu_s(program.pid)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--clients", nargs="+", choices=NAMES, default=NAMES, help="which to run (default: all)")
    add("--quick", action="store_true", help="one short round, not warmed: a test of the set-up")
    add("--json", metavar="FILE", type=argparse.FileType("w"), help="write every sample there too")
    return run_guarded("clients", _compare, parser.parse_args())


def _compare(arguments: argparse.Namespace) -> int:
    names = [name for name in NAMES if name in arguments.clients]
    scratch = scratch_with(QUICK_DISK_BYTES if arguments.quick else DISK_BYTES)
    machine = hardware(scratch, with_java=names != ["c"])
    broker_core, client_core = choose_cores()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ramjet-clients-")))
        broker = Broker("ramjet", directory / "broker", **BROKER_SETTINGS)
        broker.wrapper = pinned(broker_core)
        bench = Bench(stack.enter_context(broker), QUICK_DIVISOR if arguments.quick else 1)
        programs = []
        for name in names:
            programs.append(Program(name, directory, client_core, broker.namesrv_address))
            stack.callback(programs[-1].kill)
        os.sched_setaffinity(0, {broker_core})
        bench.prepare(programs[0])
        unsteady = [
            p.label for p in programs if not (arguments.quick or bench.warm_up(p, broker_core))
        ]
        for _ in range(1 if arguments.quick else ROUNDS):
            bench.measure(programs)
        bench.check_stored()

    javas = [program for program in programs if program.name != "c"]
    checks = [bench.ratio(work, javas) for work in WORKS if javas and "c" in names]
    print(_markdown(bench, programs, checks, machine))
    if arguments.json:
        with arguments.json as file:
            print(json.dumps({"hardware": machine, "samples": bench.samples}, indent=2), file=file)
    if unsteady:
        raise RuntimeError(f"{unsteady[0]} was still warming up, so the ratios flatter C")
    return int(any(check.missed for check in checks))


def _markdown(
    bench: Bench, programs: Sequence[Program], checks: Sequence[Check], machine: str
) -> str:
    figures = [
        [
            f"{work.label}: {heading}",
            *(spread(bench.samples[f"{p.name}.{work.verb}.{figure}"], style) for p in programs),
        ]
        for heading, figure, style in (
            ("CPU (µs)", "cpu_us", ".2f"),
            ("rate (1/s)", "per_s", ",.0f"),
        )
        for work in WORKS
    ]
    verdicts = [
        [check.name, f"{check.value:.3f}", "1/3", "**missed**" if check.missed else "met"]
        for check in checks
    ]
    parts = [
        table(["Per message: median (least to most)", *(p.label for p in programs)], figures),
        table(["CPU per message", "Measured", "At most", "Target"], verdicts) if checks else "",
        f"Hardware: {machine}.",
    ]
    return "\n\n".join(filter(None, parts))
