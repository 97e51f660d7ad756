"""Runs groups side by side under faults, in namespaces of their own, and prints what came of it.

The programs are taken from $RAMJET_BUILD_DIR, or from build/. The exit status is 1 if a group broke
a promise or did not recover; its logs and stores are then kept.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from compat import drivers
from support.seeds import choose_seed
from support.servers import APACHE

from . import network
from .disk import build_library
from .nemesis import FAULTS
from .trial import Outcome, Plan, Trial

CLIENTS = ("java5", "go")
CASES_SHOWN = 5
JAVA_OPTIONS = (
    "-Dcom.rocketmq.remoting.client.connect.timeout=3000",  # Its default, which the driver raises.
    "-XX:-UsePerfData",  # That is a file named by a process id, which another namespace may have.
)


def run(plans, directory, seed):
    """The outcome of each plan, by its name."""
    # Nothing can be fetched from inside.
    subprocess.run([APACHE, "classpath"], stdout=subprocess.DEVNULL, check=True)
    subprocess.run(["go", "mod", "download"], cwd=drivers.HERE / "go", check=True)
    order = json.dumps([[vars(plan) for plan in plans], str(directory), seed])
    run_isolated("faults.suite", "run_inside", order)
    outcomes = json.loads((directory / "outcomes.json").read_text())
    return {name: Outcome(**outcome) for name, outcome in outcomes.items()}


def run_isolated(module, function, argument):
    """Call a function with a text, as the first process of new namespaces."""
    program = f"import sys, {module}; {module}.{function}(sys.argv[1])"
    environment = os.environ | {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "PATH": f"{os.environ['PATH']}:/usr/sbin",
    }
    command = network.isolated(sys.executable, "-B", "-c", program, argument)
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, check=True)


def run_inside(order):
    plans, directory, seed = json.loads(order)
    directory = Path(directory)
    network.settle_in()
    library = build_library(directory)
    os.environ["_JAVA_OPTIONS"] = " ".join(JAVA_OPTIONS)
    with ExitStack() as stack:
        started = {
            client: stack.enter_context(closing(drivers.Driver(client, directory / client)))
            for client in CLIENTS
        }
        trials = [
            Trial(Plan(**plan), number, directory / plan["name"], library, started, seed)
            for number, plan in enumerate(plans, 1)
        ]
        with ThreadPoolExecutor(len(trials)) as pool:
            list(pool.map(Trial.run, trials))
    outcomes = {trial.plan.name: vars(trial.outcome) for trial in trials}
    (directory / "outcomes.json").write_text(json.dumps(outcomes, indent=1))


def complaints(outcome):
    lines = [outcome.error] if outcome.error else []
    for rule, cases in outcome.violations.items():
        lines += [f"{rule}: {len(cases)}", *(f"  {case}" for case in cases[:CASES_SHOWN])]
    return "\n".join(lines)


def summary(outcomes):
    def total(name):
        return sum((Counter(getattr(outcome, name)) for outcome in outcomes), Counter())

    def table(headings, rows):
        lines = (headings, ["---"] * len(headings), *rows)
        texts = ([c if isinstance(c, str) else f"{c:,}" for c in line] for line in lines)
        return "\n".join(f"| {' | '.join(cells)} |" for cells in texts)

    def added(name):
        return sum(getattr(outcome, name) for outcome in outcomes)

    faults, failovers = total("faults"), total("failovers")
    by_fault = [[f"`{name}`", faults[name], failovers[name]] for name in FAULTS if faults[name]]
    by_fault.append(["All", faults.total(), failovers.total()])
    sent, read = total("acknowledged_by"), total("read_by")

    def by(counts, prefix):
        return sum(count for name, count in counts.items() if name.startswith(prefix))

    messages = [
        *(
            [f"Acknowledged: {kind}", count]
            for kind, count in sorted(total("acknowledged").items())
        ),
        *([f"Of all those, sent by {name}", by(sent, name)] for name in CLIENTS),
        ["Refused, or not answered", added("unacknowledged")],
        ["In the queues at the end", added("stored")],
        *([f"Consumed by {name}", by(read, name)] for name in CLIENTS),
        ["Read from each broker directly", by(read, "reader")],
        ["Bytes of log that power cuts took", added("bytes_lost_to_power_cuts")],
        ["Violations", sum(len(c) for o in outcomes for c in o.violations.values())],
    ]
    tables = (
        table(["Fault", "Times", "Failovers"], by_fault),
        table(["Messages", "Count"], messages),
    )
    return "\n\n".join(tables)


def soak_plans(groups, failovers, faults):
    """The groups take the two flush modes in turn."""
    plans = []
    for number in range(groups):
        flush = ("SYNC_FLUSH", "ASYNC_FLUSH")[number % 2]
        survivable = [name for name in faults if name != "power-cut-all" or flush == "SYNC_FLUSH"]
        plans.append(Plan(f"group-{number + 1}", flush, survivable, -(-failovers // groups)))
    return plans


def main():
    parser = argparse.ArgumentParser(prog="python3 -m faults.suite", description=__doc__)
    add = parser.add_argument
    add("--failovers", type=int, default=200, help="go on until there have been so many (200)")
    add("--groups", type=int, default=6, choices=range(1, 33), metavar="N", help="side by side (6)")
    add("--faults", nargs="+", default=list(FAULTS), choices=FAULTS, metavar="FAULT", help="(all)")
    arguments = parser.parse_args()
    seed, began = choose_seed(), time.monotonic()
    directory = Path(tempfile.mkdtemp(prefix="ramjet-faults-"))
    print(f"RAMJET_SEED={seed}; the logs are in {directory}\n", flush=True)
    plans = soak_plans(arguments.groups, arguments.failovers, arguments.faults)
    outcomes = run(plans, directory, seed)
    print(summary(outcomes.values()))
    print(f"\n{len(plans)} groups, {time.monotonic() - began:.0f} s")
    failures = {name: text for name, outcome in outcomes.items() if (text := complaints(outcome))}
    for name, text in failures.items():
        print(f"\n{directory / name} FAILED\n{text}")
    if not failures:
        shutil.rmtree(directory)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
