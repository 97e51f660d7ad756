"""Compares Ramjet with Apache RocketMQ and with the floor, a server that only appends and acks.

Prints Markdown. The programs are taken from $RAMJET_BUILD_DIR, or from build/. The stores go
under $TMPDIR and are deleted at the end. Nothing else should be running.

The exit status is 1 if Ramjet misses a target, and 2 if the run is void: a server failed or
refused a request, or, without --quick, an Apache broker was not steady after its warm-up.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from support.wire import Refused

from . import report
from .measure import DISK_BYTES, Plan, Runner
from .operating import Result
from .subjects import APACHE_SETTINGS, LOAD, NAMES, BrokerSubject, FloorSubject


def main() -> int:
    return run_guarded("compare", _compare, parse_arguments(__doc__, NAMES))


def run_guarded(
    name: str, work: Callable[[argparse.Namespace], int], arguments: argparse.Namespace
) -> int:
    """The exit status of `work`, or 2 if the run is void."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return work(arguments)
    except (OSError, RuntimeError, Refused, subprocess.SubprocessError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def parse_arguments(description: str, names: Sequence[str]) -> argparse.Namespace:
    def setting(text: str) -> tuple[str, str]:
        key, value = text.split("=", 1)
        return key, value

    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--servers", nargs="+", choices=names, default=names, help="which to run (default: all)")
    add("--quick", action="store_true", help="one short round, hardly warmed: a test of the set-up")
    add("--coalesce", action="store_true", help="write the requests that are due together")
    add(
        "--apache",
        metavar="KEY=VALUE",
        type=setting,
        action="append",
        default=[],
        help="change a setting of Apache's brokers",
    )
    add("--json", metavar="FILE", type=argparse.FileType("w"), help="write every sample there too")
    return parser.parse_args()


def _compare(arguments: argparse.Namespace) -> int:
    names = [name for name in NAMES if name in arguments.servers]
    apaches = [name for name in names if name.startswith("apache")]
    apache_settings = {**APACHE_SETTINGS, **dict(arguments.apache)}
    plan = _plan(arguments)
    machine = report.hardware(scratch_with(DISK_BYTES), with_java=bool(apaches))

    os.sched_setaffinity(0, {plan.load_core})
    results = _run(names, plan, apache_settings)

    checks = report.checks(results)
    print(report.markdown(plan, results, apache_settings, machine))
    if arguments.json:
        document = {
            "plan": asdict(plan),
            "hardware": machine,
            "apache_settings": apache_settings,
            "servers": {name: vars(result) for name, result in results.items()},
            "checks": [asdict(check) | {"missed": check.missed} for check in checks],
        }
        with arguments.json as file:
            print(json.dumps(document, indent=2), file=file)
    if not arguments.quick and not all(results[name].steady for name in apaches):
        raise RuntimeError("Apache was still warming up, so the ratios flatter Ramjet")
    return int(any(check.missed for check in checks))


def scratch_with(free_bytes: int) -> Path:
    """Where the stores go, if a run has all that it needs."""
    scratch = Path(tempfile.gettempdir())
    if not LOAD.exists():
        raise RuntimeError(f"{LOAD} is missing; run make, or set RAMJET_BUILD_DIR")
    if shutil.disk_usage(scratch).free < free_bytes:
        raise RuntimeError(f"{scratch} needs {free_bytes >> 30} GiB free; set TMPDIR")
    return scratch


def choose_cores() -> tuple[int, int]:
    """The server's and the generator's."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise RuntimeError("two cores are needed: one for the server, one for the generator")
    return cores[-1], cores[0]


def _plan(arguments: argparse.Namespace) -> Plan:
    plan = Plan(*choose_cores(), coalesce=arguments.coalesce)
    if arguments.quick:
        return replace(plan, rounds=1, turn_s=0.5, warm_up_max_s=0, backlog=2048)
    return plan


def _run(
    names: Sequence[str], plan: Plan, apache_settings: Mapping[str, object]
) -> dict[str, Result]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ramjet-compare-")))
        runners = []
        for name in names:
            subject = (
                FloorSubject(directory / name, plan.server_core)
                if name == "floor"
                else BrokerSubject(name, directory / name, plan.server_core, apache_settings)
            )
            stack.callback(subject.discard)
            runners.append(Runner(subject, plan))
        for step in (Runner.start, Runner.warm_up, *[Runner.take_turn] * plan.rounds):
            for runner in runners:
                step(runner)
        for runner in runners:
            runner.finish()
        return {runner.subject.name: runner.result for runner in runners}
