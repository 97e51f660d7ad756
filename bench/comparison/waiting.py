"""Measures timers and transactions: their throughput in Ramjet and in Apache RocketMQ 5, how late
timers are, and what ten million pending ones cost Ramjet in memory and at a restart.

Prints Markdown. The programs are taken from $RAMJET_BUILD_DIR, or from build/. The stores go
under $TMPDIR and are deleted at the end. Nothing else should be running.

The exit status is 1 if Ramjet misses a target, and 2 if the run is void: a server failed, refused
a request, lost or repeated a message, or, without --quick, was not steady after its warm-up.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from . import report, subjects, waiting_report
from .backlog import BacklogRunner
from .command import choose_cores, parse_arguments, run_guarded, scratch_with
from .kinds import KindsRunner, Plan
from .operating import Result
from .subjects import BrokerSubject

NAMES = ("ramjet", "apache5")
DISK_BYTES, QUICK_DISK_BYTES = 12 << 30, 3 << 30

APACHE_SETTINGS: Mapping[str, object] = {
    **subjects.APACHE_SETTINGS,
    "timerWheelEnable": True,
    "timerPrecisionMs": 100,  # The finest that it offers.
    "timerEnableCheckMetrics": False,
    # Every half is committed at once, so a scan for undecided ones would only cost.
    "transactionCheckInterval": 3_600_000,
    "enableTransactionMetrics": False,
    # Once it has had no verdict for this long, a thread of its spins. Full batches go out anyway.
    "transactionOpBatchInterval": 3_600_000,
    # Commits get no reply, so nothing else holds them back.
    "endTransactionPoolQueueCapacity": 1_000_000,
    # More only add switches between threads on one core.
    "endTransactionThreadPoolNums": 1,
    "timerGetMessageThreadNum": 1,
    "timerPutMessageThreadNum": 1,
}


def main() -> int:
    return run_guarded("waiting", _measure, parse_arguments(__doc__, NAMES))


def _measure(arguments: argparse.Namespace) -> int:
    names = [name for name in NAMES if name in arguments.servers]
    apache_settings = {**APACHE_SETTINGS, **dict(arguments.apache)}
    plan = _plan(arguments)
    scratch = scratch_with(QUICK_DISK_BYTES if arguments.quick else DISK_BYTES)
    machine = report.hardware(scratch, with_java="apache5" in names)

    os.sched_setaffinity(0, {plan.load_core})
    with tempfile.TemporaryDirectory(prefix="ramjet-waiting-") as directory:
        servers = _run_kinds(Path(directory), names, plan, apache_settings)
        stores = _run_backlogs(Path(directory), plan) if "ramjet" in names else {}

    targets = waiting_report.targets(servers, stores)
    print(waiting_report.markdown(plan, servers, stores, apache_settings, machine))
    if arguments.json:
        document = {
            "plan": asdict(plan),
            "hardware": machine,
            "apache_settings": apache_settings,
            "servers": {name: vars(result) for name, result in servers.items()},
            "stores": {name: vars(result) for name, result in stores.items()},
            "targets": [asdict(target) | {"missed": target.missed} for target in targets],
        }
        with arguments.json as file:
            print(json.dumps(document, indent=2), file=file)
    if not arguments.quick and not all(result.steady for result in servers.values()):
        raise RuntimeError("Apache was still warming up, so the ratios flatter Ramjet")
    return int(any(target.missed for target in targets))


def _plan(arguments: argparse.Namespace) -> Plan:
    plan = Plan(*choose_cores(), coalesce=arguments.coalesce)
    if not arguments.quick:
        return plan
    brief = replace(plan, rounds=1, restarts=1, warm_up_max_s=0, settles=False)
    return replace(brief, count=2000, lateness_s=0.2, lateness_delay_ms=100, backlog=10_000)


def _run_kinds(
    directory: Path, names: Sequence[str], plan: Plan, apache_settings: Mapping[str, object]
) -> dict[str, Result]:
    with ExitStack() as stack:
        runners = []
        for name in names:
            subject = BrokerSubject(name, directory / name, plan.server_core, apache_settings)
            stack.callback(subject.discard)
            runners.append(KindsRunner(subject, plan))
        steps = (
            *(KindsRunner.start, KindsRunner.warm_up, *[KindsRunner.take_turn] * plan.rounds),
            *(KindsRunner.measure_lateness, KindsRunner.finish),
        )
        for step in steps:
            for runner in runners:
                step(runner)
        return {runner.subject.name: runner.result for runner in runners}


def _run_backlogs(directory: Path, plan: Plan) -> dict[str, Result]:
    results = {}
    for name in ("timers", "plain"):
        subject = BrokerSubject("ramjet", directory / name, plan.server_core, {})
        runner = BacklogRunner(subject, plan, timed=name == "timers")
        try:
            runner.run()
        finally:
            subject.discard()
        results[name] = runner.result
    return results
