"""Soaks one broker in every kind of message, with restarts and retention, and prints a report.

The programs are taken from $RAMJET_BUILD_DIR, or from build/. The exit status is 1 if a rule was
broken; the broker's log and store are then kept.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from support.seeds import choose_seed

from . import trial
from .flatness import ALLOWANCES
from .plan import FEWEST_ROUNDS, ROUND_S, Plan


def table(headings: Sequence[str], rows: Iterable[Sequence[str | int]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    texts = ([c if isinstance(c, str) else f"{c:,}" for c in line] for line in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in texts)


def report(outcome: trial.Outcome) -> str:
    findings = outcome.findings
    parts = [table(["What happened", "Count"], findings.events.items())]
    if outcome.trends:
        headings = [f"Medians of {len(outcome.samples):,} samples", "Quarter 1", "2", "3", "4"]
        rows: list[list[str | int]] = [
            [trend.name, *trend.quarters, trend.growth, ALLOWANCES[trend.name], trend.peak]
            for trend in outcome.trends
        ]
        parts.append(table([*headings, "From 2 to 4", "Allowed", "Peak"], rows))
    for rule, count in findings.violations.items():
        cases = (f"- {case}" for case in findings.cases[rule])
        parts.append("\n".join([f"**FAILED, {rule}: {count:,}**", *cases]))
    return "\n\n".join([*parts, f"Violations: {findings.violations.total():,}"])


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python3 -m soak.suite", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=float, default=60, help="on a machine that keeps up (60)")
    add("--flush", choices=("ASYNC_FLUSH", "SYNC_FLUSH"), default="ASYNC_FLUSH")
    arguments = parser.parse_args(argv)
    if not FEWEST_ROUNDS * ROUND_S <= arguments.minutes * 60 <= 12 * 3600:
        parser.error(f"--minutes must come to between {FEWEST_ROUNDS * ROUND_S:g} s and 12 hours")
    seed = choose_seed()
    plan = Plan(round(arguments.minutes * 60 / ROUND_S), seed, arguments.flush)
    directory, began = Path(tempfile.mkdtemp(prefix="ramjet-soak-")), time.monotonic()
    print(f"RAMJET_SEED={seed}; the log and the store are in {directory}\n", flush=True)
    outcome = trial.run(plan, directory)
    print(
        f"{outcome.rounds:,} rounds in {time.monotonic() - began:,.0f} s, under {plan.flush}, "
        f"with a store of {plan.store_bytes >> 20} MiB\n\n{report(outcome)}"
    )
    if not outcome.findings.violations:
        shutil.rmtree(directory)
    return int(bool(outcome.findings.violations))


if __name__ == "__main__":
    sys.exit(main())
