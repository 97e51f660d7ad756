"""The targets, and a comparison's figures as Markdown."""

import os
import platform
import subprocess
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from support.wire import as_text

from . import measure, operating
from .measure import PULL, SEND_LARGE, SEND_SMALL, SENDS, WORKS, Plan
from .operating import Result
from .process import field_of
from .subjects import JAVA_OPTIONS

CPU_RATIO_LIMITS = {SEND_LARGE: 1 / 4, SEND_SMALL: 1 / 5, PULL: 1 / 2}
IDLE_LIMIT_MIB = 32
FIRST_ACK_LIMIT_S = 1

# A heading, a figure and its format.
ROWS = (
    *((f"CPU per {work.label} (us)", f"{work.name}.cpu_us", ".2f") for work in WORKS),
    *((f"Rate: {work.label} (1/s)", f"{work.name}.per_s", ",.0f") for work in WORKS),
    *((f"Server busy: {work.label}", f"{work.name}.server_busy", ".0%") for work in WORKS),
    *((f"Generator busy: {work.label}", f"{work.name}.generator_busy", ".0%") for work in WORKS),
    ("Messages in a pull", f"{PULL.name}.per_request", ".1f"),
    ("Anonymous memory, idle (MiB)", "idle_mib", ",.1f"),
    ("Anonymous memory, after the run (MiB)", "loaded_mib", ",.1f"),
    ("From exec to first ack (s)", "first_ack_s", ".3f"),
)


@dataclass(frozen=True)
class Check:
    """One of Ramjet's figures. Without a limit, it is only shown."""

    name: str
    value: float
    limit: float | None = None

    @property
    def missed(self) -> bool:
        return self.limit is not None and self.value > self.limit


def checks(results: Mapping[str, Result]) -> list[Check]:
    """Those that the servers which ran allow."""
    if "ramjet" not in results:
        return []
    ours = results["ramjet"]
    apaches = [result for name, result in results.items() if name.startswith("apache")]

    def cpu_ratio(work: measure.Work, peers: Sequence[Result], limit: float | None) -> Check:
        figure = f"{work.name}.cpu_us"
        best = min(peers, key=lambda peer: median(peer.samples[figure]))
        ratio = median(ours.samples[figure]) / median(best.samples[figure])
        return Check(f"CPU per {work.label}: Ramjet / {best.label}", ratio, limit)

    return [
        *(cpu_ratio(work, apaches, CPU_RATIO_LIMITS[work]) for work in WORKS if apaches),
        *(cpu_ratio(work, [results["floor"]], None) for work in SENDS if "floor" in results),
        Check("Anonymous memory, idle (MiB)", median(ours.samples["idle_mib"]), IDLE_LIMIT_MIB),
        Check("From exec to first ack (s)", median(ours.samples["first_ack_s"]), FIRST_ACK_LIMIT_S),
    ]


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


def markdown(
    plan: Plan, results: Mapping[str, Result], apache_settings: Mapping[str, object], machine: str
) -> str:
    notes = _method(plan)
    if any(name.startswith("apache") for name in results):
        notes.append(apache_note(apache_settings))
    notes.append(f"Hardware: {machine}.")
    parts = (
        _figures_table(list(results.values())),
        checks_table(checks(results)),
        bullets(notes),
    )
    return "\n\n".join(filter(None, parts))


def apache_note(apache_settings: Mapping[str, object]) -> str:
    settings = " ".join(f"{key}={as_text(value)}" for key, value in apache_settings.items())
    return f"Apache has `{settings}`, and its JVM `{' '.join(JAVA_OPTIONS)}`."


def bullets(notes: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(100, "- ", "  ", break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, notes))


def _figures_table(results: Sequence[Result]) -> str:
    rows = [
        [heading, *(spread(result.samples.get(figure, []), style) for result in results)]
        for heading, figure, style in ROWS
    ]
    rows += [
        ["Starts timed", *(str(len(result.samples["first_ack_s"])) for result in results)],
        ["Flush", *(result.setup["flush"] for result in results)],
        ["Key index", *(result.setup["key_index"] for result in results)],
        ["Steady after warming", *("yes" if result.steady else "**no**" for result in results)],
    ]
    return table(["Median (least to most)", *(result.label for result in results)], rows)


def checks_table(all_checks: Sequence[Check]) -> str:
    def row(check: Check) -> list[str]:
        verdict = "**missed**" if check.missed else "met"
        target = ["", ""] if check.limit is None else [f"{check.limit:g}", verdict]
        return [check.name, f"{check.value:.3f}", *target]

    headings = ["Ramjet", "Measured", "At most", "Target"]
    return table(headings, map(row, all_checks)) if all_checks else ""


def _method(plan: Plan) -> list[str]:
    writes = (
        "The requests that are due are written together. That keeps a fast server far busier, but "
        "the Java client does not do it."
        if plan.coalesce
        else "Each request has a write call of its own, as in the Java client, so a server "
        "gets only the batches that build up while it works. Where it is less busy than the "
        "generator, the rate is the generator's, and its CPU per send is that of a part load."
    )
    return [
        f"Each server has core {plan.server_core} and the generator core {plan.load_core}. The "
        f"servers alternate for {plan.rounds} round(s), stopped while they wait. In a round each "
        f"work runs for {plan.turn_s:g} s, or until it has stored its share of the disk.",
        f"One loopback connection carries the Java client's requests with JSON headers, over "
        f"{operating.QUEUES} queues. {operating.SENDS_IN_FLIGHT} sends are in flight, with unique "
        f"keys and random bodies. Pulls, one in flight for each queue, go round "
        f"{plan.backlog:,} cached messages and check each record. Any refusal voids "
        f"the run, and a broker's offsets must equal the sends that were counted.",
        writes,
        "CPU is the user and system time of the whole process. For sends it runs on past the last "
        "ack until the server is quiet, less what idling costs in that time. Kernel threads count "
        "for no server.",
        f"A server is steady when {measure.STEADY_STEPS} steps of warming have made a send less "
        f"than {measure.STEADY_GAIN:.0%} cheaper and its JIT compilers, if any, are under "
        f"{measure.STEADY_COMPILER_SHARE:.0%} busy.",
        "Starts are on an empty store, and the first send creates its topic. Idle memory is "
        "RssAnon half a second later; a JVM's depends on the heap that it is given.",
    ]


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
