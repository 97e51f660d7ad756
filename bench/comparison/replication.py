"""Compares a SYNC_MASTER pair of Ramjet with Apache RocketMQ's, and times Ramjet's failover.

Prints Markdown. The programs are taken from $RAMJET_BUILD_DIR, or from build/. The stores go
under $TMPDIR and are deleted at the end. Nothing else should be running.

The exit status is 1 if Ramjet misses a target, and 2 if the run is void: a server failed or
refused a request, or, without --quick, an Apache pair was not steady after its warm-up.
"""

import argparse
import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median

from . import operating, report
from .command import choose_cores, parse_arguments, run_guarded, scratch_with
from .failover import Group
from .measure import SENDS, Work
from .operating import Result
from .pairs import APACHE_SETTINGS, DISK_BYTES, PLACEMENTS, Pair, Plan
from .report import spread, table

NAMES = ("ramjet", "apache4", "apache5")
LEAST_RATIO = 3
MOST_FAILOVER_S = 5

FAILOVER_ROWS = {
    "writable_s": "The new master acknowledges a send",
    "routed_s": "Both name servers route to it",
    "java_s": "A Java producer with default settings has SEND_OK again",
    "java_adds_s": "Of that, its route refresh adds",
}


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    wanted: str
    met: bool


def main() -> int:
    return run_guarded("replication", _measure, parse_arguments(__doc__, NAMES))


def _measure(arguments: argparse.Namespace) -> int:
    names = [name for name in NAMES if name in arguments.servers]
    apaches = [name for name in names if name != "ramjet"]
    apache_settings = {**APACHE_SETTINGS, **dict(arguments.apache)}
    plan = Plan(*choose_cores(), coalesce=arguments.coalesce)
    if arguments.quick:
        plan = replace(plan, rounds=1, turn_s=0.3, warm_up_max_s=0, kills=1, producers=0)
    machine = report.hardware(scratch_with(DISK_BYTES), with_java=True)

    with tempfile.TemporaryDirectory(prefix="ramjet-replication-") as scratch:
        # Before the disk has gigabytes to write, which would hold up etcd.
        failovers = _fail_over(Path(scratch) / "group", plan) if "ramjet" in names else {}
        results = _compare(Path(scratch), names, plan, apache_settings)

    checks = _checks(results, failovers)
    notes = [*_method(plan), *([report.apache_note(apache_settings)] if apaches else [])]
    parts = (
        _pairs_table(list(results.values())),
        _failover_table(failovers),
        _checks_table(checks),
        report.bullets([*notes, f"Hardware: {machine}."]),
    )
    print("\n\n".join(filter(None, parts)))
    if arguments.json:
        document = {
            "plan": asdict(plan),
            "hardware": machine,
            "apache_settings": apache_settings,
            "servers": {name: vars(result) for name, result in results.items()},
            "failovers": failovers,
            "checks": [asdict(check) for check in checks],
        }
        with arguments.json as file:
            print(json.dumps(document, indent=2), file=file)
    if not arguments.quick and not all(results[name].steady for name in apaches):
        raise RuntimeError("Apache was still warming up, so the ratios flatter Ramjet")
    return int(not all(check.met for check in checks))


def _fail_over(directory: Path, plan: Plan) -> dict[str, list[float]]:
    with Group(directory) as group:
        group.start()
        for _ in range(plan.kills):
            group.fail_over()
        if plan.producers:
            group.fail_over_under_java(plan.producers)
        return dict(group.samples)


def _compare(
    directory: Path, names: Sequence[str], plan: Plan, apache_settings: Mapping[str, object]
) -> dict[str, Result]:
    pairs = {name: Pair(name, directory / name, plan, apache_settings) for name in names}
    with ExitStack() as stack:
        for pair in pairs.values():
            stack.callback(pair.discard)
        for step in (Pair.start, Pair.warm_up, *[Pair.take_turn] * plan.rounds, Pair.finish):
            for pair in pairs.values():
                step(pair)
    return {name: pair.result for name, pair in pairs.items()}


def _best_placement(result: Result, work: Work) -> str:
    """The prefix of its samples."""
    prefixes = (f"{work.name}.{placement}" for placement in PLACEMENTS)
    return max(prefixes, key=lambda prefix: median(result.samples[f"{prefix}.per_s"]))


def _best_rate(result: Result, work: Work) -> float:
    return median(result.samples[f"{_best_placement(result, work)}.per_s"])


def _checks(results: Mapping[str, Result], failovers: Mapping[str, list[float]]) -> list[Check]:
    if "ramjet" not in results:
        return []
    apaches = [result for name, result in results.items() if name != "ramjet"]

    def rate_check(work: Work) -> Check:
        best = max(apaches, key=lambda result: _best_rate(result, work))
        ratio = _best_rate(results["ramjet"], work) / _best_rate(best, work)
        name = f"Best rate: {work.label}, Ramjet / {best.label}"
        return Check(name, ratio, f"at least {LEAST_RATIO}", ratio >= LEAST_RATIO)

    slowest_s = max(failovers["ready_s"])
    name = "Writable and in the routes, slowest (s)"
    return [
        *(rate_check(work) for work in SENDS if apaches),
        Check(name, slowest_s, f"at most {MOST_FAILOVER_S}", slowest_s <= MOST_FAILOVER_S),
    ]


def _pairs_table(results: Sequence[Result]) -> str:
    rates = (
        [
            f"Rate: {work.label}, {placement} (1/s)",
            *(spread(r.samples[f"{work.name}.{placement}.per_s"], ",.0f") for r in results),
        ]
        for work in SENDS
        for placement in PLACEMENTS
    )
    costs = (
        [
            f"CPU of the {role} per {work.label} (µs)",
            *(
                spread(r.samples[f"{_best_placement(r, work)}.{role}_cpu_us"], ".2f")
                for r in results
            ),
        ]
        for work in SENDS
        for role in ("master", "slave")
    )
    steady = ["Steady after warming", *("yes" if r.steady else "**no**" for r in results)]
    return table(["Median (least to most)", *(r.label for r in results)], [*rates, *costs, steady])


def _failover_table(failovers: Mapping[str, list[float]]) -> str:
    rows = [
        [heading, spread(failovers[figure], ".2f"), str(len(failovers[figure]))]
        for figure, heading in FAILOVER_ROWS.items()
        if figure in failovers
    ]
    headings = ["Seconds after kill -9", "Median (least to most)", "Samples"]
    return table(headings, rows) if rows else ""


def _checks_table(checks: Sequence[Check]) -> str:
    rows = [[c.name, f"{c.value:.2f}", c.wanted, "met" if c.met else "**missed**"] for c in checks]
    return table(["Ramjet", "Measured", "Wanted", "Target"], rows) if rows else ""


def _method(plan: Plan) -> list[str]:
    return [
        f"The pairs alternate for {plan.rounds} round(s), with turns of at most {plan.turn_s:g} s. "
        f"{operating.SENDS_IN_FLIGHT} sends are in flight, over {operating.QUEUES} queues"
        f"{', written together' if plan.coalesce else ''}."
    ]
