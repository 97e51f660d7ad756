"""What the benchmarks' command lines share."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from support.wire import Refused

from .subjects import LOAD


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
    return make_parser(description, names).parse_args()


def make_parser(description: str, names: Sequence[str]) -> argparse.ArgumentParser:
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
    return parser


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
