"""Counts the broker's instructions for a send and for a pulled message, with callgrind.

Nothing is timed, so the machine may be busy. The count covers all threads and libraries, but not
the kernel. The programs are taken from $RAMJET_BUILD_DIR, or from build/.

The exit status is 1 if a count is over its budget. The budgets are for GCC 12 with -O2 on x86-64.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.servers import Broker

from . import report
from .command import run_guarded
from .operating import QUEUES
from .subjects import LOAD

BACKLOG = 4096


@dataclass(frozen=True)
class Work:
    label: str
    workload: str
    count: int
    in_flight: int  # They are written together and answered together, so every turn is alike.
    budget: int


WORKS = {
    "sends": Work("Send, 32 in a turn", "send", 16384, 32, 10_800),
    "lone-sends": Work("Send, one in a turn", "send", 8192, 1, 13_700),
    "pulls": Work("Pulled message, 32 in a pull", "pull", 65536, 1, 1_720),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", metavar="DIR", type=Path, help="leave callgrind's files there")
    return run_guarded("instructions", _check, parser.parse_args())


def _check(arguments: argparse.Namespace) -> int:
    base = _count("base", None, arguments.keep)
    rows = []
    for name, work in WORKS.items():
        each = round((_count(name, work, arguments.keep) - base) / work.count)
        verdict = "met" if 0 < each <= work.budget else "**missed**"
        rows.append([work.label, f"{each:,}", f"{work.budget:,}", verdict])
    print(report.table(["Instructions, 1 KiB", "Counted", "At most", "Budget"], rows))
    return int(any(row[-1] != "met" for row in rows))


def _count(name: str, work: Work | None, keep: Path | None) -> int:
    """The whole life of a broker that takes a backlog and then does the work."""
    with tempfile.TemporaryDirectory(prefix="ramjet-instructions-") as scratch:
        profile = Path(scratch) / f"{name}.callgrind"
        broker = Broker("ramjet", Path(scratch), mappedFileSizeCommitLog=64 << 20)
        broker.wrapper = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile}"]
        with broker:
            with broker.connect() as connection:
                connection.create_topic("load", QUEUES)
            _load(broker, "send", BACKLOG, 32)
            if work:
                _load(broker, work.workload, work.count, work.in_flight)
        if keep:
            shutil.copy(profile, keep)
        return int(re.findall(r"^totals: (\d+)$", profile.read_text(), re.MULTILINE)[0])


def _load(broker: Broker, workload: str, count: int, in_flight: int) -> None:
    options = [f"--count={count}", f"--in-flight={in_flight}", f"--queues={QUEUES}", "--coalesce"]
    subprocess.run([LOAD, workload, broker.address, *options], check=True, stdout=subprocess.PIPE)
