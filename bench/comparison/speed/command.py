"""Compares Ramjet with Apache RocketMQ, Kafka, NATS JetStream and the floor, a server that only
appends and acks; and with itself, under strain. The parts are:

  cost        CPU for sends, batches and pulls; latency; memory and starting
  sync        SYNC_FLUSH
  java        Apache's own benchmark producer and consumer
  churn       send latency while segments roll and go, and a cold backlog is read
  queues      16, 10,000 and 100,000 queues
  backlog     a store of 100 million messages
  loops       one event loop and two

Prints Markdown. The programs are taken from $RAMJET_BUILD_DIR, or from build/. The stores go
under $TMPDIR and are deleted after each part. Nothing else should be running.

The exit status is 1 if Ramjet misses a target, and 2 if the run is void: a server failed or
refused a request, or, without --quick, another broker was not steady after its warm-up.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from .. import report
from ..command import choose_cores, make_parser, run_guarded, scratch_with
from ..measure import Plan
from ..subjects import APACHE_SETTINGS
from . import churn, cost, end_to_end, scale, syncing
from .section import Section, find_block
from .stage import NAMES, Stage

# Each with the disk that it needs, in GiB.
PARTS: dict[str, tuple[Callable[[Stage], list[Section]], int]] = {
    "cost": (cost.run, 56),
    "sync": (syncing.run, 32),
    "java": (end_to_end.run, 12),
    "churn": (churn.run, 8),
    "queues": (scale.run_queues, 32),
    "backlog": (scale.run_backlog, 56),
    "loops": (scale.run_loops, 12),
}
QUICK_GIB = 8


def main() -> int:
    parser = make_parser(__doc__, NAMES)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="(default: all)")
    add(
        "--docs", metavar="PAGE", type=Path, help="put the tables in that page, and plots beside it"
    )
    return run_guarded("compare", _compare, parser.parse_args())


def _compare(arguments: argparse.Namespace) -> int:
    plan = Plan(*choose_cores(), coalesce=arguments.coalesce)
    if arguments.quick:
        plan = replace(plan, rounds=1, turn_s=0.2, warm_up_max_s=0, backlog=2048, divisor=500)
    parts = [PARTS[name] for name in PARTS if name in arguments.parts]
    scratch = scratch_with((QUICK_GIB if arguments.quick else max(gib for _, gib in parts)) << 30)
    names = [name for name in NAMES if name in arguments.servers]
    apache_settings = {**APACHE_SETTINGS, **dict(arguments.apache)}
    machine = report.hardware(scratch, with_java=not {"ramjet", "floor", "nats"} >= set(names))
    for name in arguments.parts if arguments.docs else ():
        find_block(arguments.docs, name)  # Fail now, and not after the part.

    os.sched_setaffinity(0, {plan.load_core})
    sections: list[Section] = []
    for run, _ in parts:
        with ExitStack() as stack:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="ramjet-compare-"))
            done = run(Stage(plan, names, apache_settings, Path(directory), stack))
        for section in done:
            print(f"## {section.title}\n\n{section.markdown()}\n", flush=True)
            if arguments.docs:
                section.put_in(arguments.docs)
        sections += done
    print(f"Hardware: {machine}.")

    checks = [check for section in sections for check in section.checks]
    if arguments.json:
        # A server's first section has all its samples.
        servers = {key: vars(r) for section in sections[::-1] for key, r in section.results.items()}
        document = {
            "plan": asdict(plan),
            "hardware": machine,
            "apache_settings": apache_settings,
            "servers": servers,
            "checks": [asdict(check) | {"missed": check.missed} for check in checks],
        }
        with arguments.json as file:
            print(json.dumps(document, indent=2), file=file)
    return int(any(check.missed for check in checks))
