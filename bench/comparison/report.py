"""Figures and targets as Markdown."""

import os
import platform
import subprocess
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from support.wire import as_text

from .process import field_of
from .subjects import JAVA_OPTIONS


@dataclass(frozen=True)
class Check:
    """One of Ramjet's figures. Without a limit, it is only shown."""

    name: str
    value: float
    limit: float | None = None
    at_least: bool = False

    @property
    def missed(self) -> bool:
        if self.limit is None:
            return False
        return self.value < self.limit if self.at_least else self.value > self.limit


def hardware(directory: Path, with_java: bool) -> str:
    model = field_of("/proc/cpuinfo", "model name") or platform.machine()
    memory_gib = int(field_of("/proc/meminfo", "MemTotal").split()[0]) / 2**20
    virtual = " virtual" if "hypervisor" in field_of("/proc/cpuinfo", "flags") else ""
    parts = [
        f"{os.cpu_count()}{virtual} cores of {model}",
        f"{memory_gib:.0f} GiB",
        f"Linux {platform.release()}",
        _first_line("findmnt", "--noheadings", "--output=FSTYPE", f"--target={directory}"),
        *([_first_line("java", "--version")] if with_java else []),
    ]
    return ", ".join(parts)


def apache_note(apache_settings: Mapping[str, object]) -> str:
    settings = " ".join(f"{key}={as_text(value)}" for key, value in apache_settings.items())
    return f"Apache has `{settings}`, and its JVM `{' '.join(JAVA_OPTIONS)}`."


def bullets(notes: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(100, "- ", "  ", break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, notes))


def checks_table(all_checks: Sequence[Check]) -> str:
    def row(check: Check) -> list[str]:
        verdict = "**missed**" if check.missed else "met"
        bound = "at least" if check.at_least else "at most"
        target = ["", ""] if check.limit is None else [f"{bound} {check.limit:g}", verdict]
        return [check.name, f"{check.value:.3f}", *target]

    headings = ["Ramjet", "Measured", "Wanted", "Target"]
    return table(headings, map(row, all_checks)) if all_checks else ""


def spread(samples: Sequence[float], style: str) -> str:
    if not samples:
        return ""
    least, middle, most = (format(pick(samples), style) for pick in (min, median, max))
    return middle if least == most else f"{middle} ({least} to {most})"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _first_line(*command: str) -> str:
    return subprocess.check_output(command, text=True).splitlines()[0]
