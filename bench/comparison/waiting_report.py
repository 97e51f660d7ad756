"""The targets for timers and transactions, and their figures as Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from . import backlog, kinds
from .kinds import Plan
from .measure import STEADY_COMPILER_SHARE, STEADY_GAIN
from .operating import MEMORY_SAMPLE_S, QUEUES, SENDS_IN_FLIGHT, Result
from .report import apache_note, bullets, spread, table

THROUGHPUT_RATIO_MIN = 3
LATENESS_LIMIT_MS = 10
MEMORY_LIMIT_MIB = 100
RESTART_SLACK_S = 0.1  # What still counts as unchanged.

KINDS = ("timer", "transaction")
ENDINGS = {"killed": "kill -9", "stopped": "a clean stop"}

# A heading, a figure and its format.
SERVER_ROWS = (
    *((f"Rate: {kind}s (1/s)", f"{kind}.per_s", ",.0f") for kind in KINDS),
    *((f"CPU per {kind} (us)", f"{kind}.cpu_us", ".2f") for kind in KINDS),
    *((f"Sending {kind}s (s)", f"{kind}.sending_s", ".3f") for kind in KINDS),
    ("From the deadline until all are readable (s)", "timer.delivering_s", ".3f"),
    ("From the last commit until all are readable (s)", "transaction.delivering_s", ".3f"),
    *((f"Generator busy: {kind}s", f"{kind}.generator_busy", ".0%") for kind in KINDS),
    ("Lateness: timers sent (1/s)", "lateness.per_s", ",.0f"),
    ("Lateness: median (ms)", "lateness.p50_ms", ",.2f"),
    ("Lateness: p99 (ms)", "lateness.p99_ms", ",.2f"),
    ("Lateness: p99.9 (ms)", "lateness.p999_ms", ",.2f"),
    ("Lateness: most (ms)", "lateness.max_ms", ",.2f"),
    ("Timers that came early", "lateness.early", ",.0f"),
)
STORE_ROWS = (
    ("Rate of loading (1/s)", "loading_per_s", ",.0f"),
    ("Peak anonymous memory, loading (MiB)", "loading_mib", ",.1f"),
    ("Peak anonymous memory, restarted (MiB)", "restarted_mib", ",.1f"),
    *(
        (f"From exec to first {what}, after {ending} (s)", f"{how}.first_{what}_s", ".3f")
        for what in ("ack", "timer")
        for how, ending in ENDINGS.items()
    ),
)


@dataclass(frozen=True)
class Target:
    name: str
    value: float
    limit: float
    is_minimum: bool = False

    @property
    def missed(self) -> bool:
        return self.value < self.limit if self.is_minimum else self.value > self.limit


def targets(servers: Mapping[str, Result], stores: Mapping[str, Result]) -> list[Target]:
    """Those that the servers which ran allow."""
    if "ramjet" not in servers:
        return []
    ours, timers, plain = (
        each.samples for each in (servers["ramjet"], stores["timers"], stores["plain"])
    )

    def throughput(kind: str, peer: Result) -> Target:
        ratio = median(ours[f"{kind}.per_s"]) / median(peer.samples[f"{kind}.per_s"])
        return Target(f"Rate of {kind}s: Ramjet / {peer.label}", ratio, THROUGHPUT_RATIO_MIN, True)

    def restart(how: str) -> Target:
        more_s = median(timers[f"{how}.first_ack_s"]) - median(plain[f"{how}.first_ack_s"])
        name = f"First ack after {ENDINGS[how]}: timers less plain (s)"
        return Target(name, more_s, RESTART_SLACK_S)

    peak_mib = max(timers["loading_mib"] + timers["restarted_mib"])
    return [
        *(throughput(kind, servers["apache5"]) for kind in KINDS if "apache5" in servers),
        Target("Lateness, p99 (ms)", max(ours["lateness.p99_ms"]), LATENESS_LIMIT_MS),
        Target("Timers that came early", max(ours["lateness.early"]), 0),
        Target("Peak anonymous memory with pending timers (MiB)", peak_mib, MEMORY_LIMIT_MIB),
        *map(restart, ENDINGS),
    ]


def markdown(
    plan: Plan,
    servers: Mapping[str, Result],
    stores: Mapping[str, Result],
    apache_settings: Mapping[str, object],
    machine: str,
) -> str:
    steady = ["yes" if result.steady else "**no**" for result in servers.values()]
    parts = [_figures("Median (least to most)", SERVER_ROWS, servers, ["Steady", *steady])]
    if stores:
        parts.append(_figures(f"Ramjet with {plan.backlog:,} of", STORE_ROWS, stores))
        rows = map(_target_row, targets(servers, stores))
        parts.append(table(["Ramjet", "Measured", "Wanted", "Target"], rows))
    apache = [apache_note(apache_settings)] if "apache5" in servers else []
    return "\n\n".join([*parts, bullets([*_method(plan), *apache, f"Hardware: {machine}."])])


def _figures(
    corner: str,
    rows: Sequence[tuple[str, str, str]],
    results: Mapping[str, Result],
    *more_rows: Sequence[str],
) -> str:
    cells = (
        [heading, *(spread(result.samples[figure], style) for result in results.values())]
        for heading, figure, style in rows
    )
    return table([corner, *(result.label for result in results.values())], [*cells, *more_rows])


def _target_row(target: Target) -> list[str]:
    wanted = f"at {'least' if target.is_minimum else 'most'} {target.limit:g}"
    return [target.name, f"{target.value:.3f}", wanted, "**missed**" if target.missed else "met"]


def _method(plan: Plan) -> list[str]:
    writes = "those that are due in one write" if plan.coalesce else "each in a write of its own"
    delay_s = plan.lateness_delay_ms / 1000
    return [
        f"Each server has core {plan.server_core} and the generator core {plan.load_core}. The "
        f"servers alternate for {plan.rounds} round(s), stopped while they wait. A server is "
        f"steady once a step of warming makes it less than {STEADY_GAIN:.0%} cheaper and its JIT "
        f"compilers, if any, are under {STEADY_COMPILER_SHARE:.0%} busy.",
        f"One loopback connection carries the Java client's requests, {writes}, over {QUEUES} "
        f"queues. {SENDS_IN_FLIGHT} sends of {kinds.BODY_BYTES} bytes are in flight. Both brokers "
        f"flush asynchronously and index keys. Afterwards every timer and commit is read back; one "
        f"that is missing, repeated or in another queue voids the run.",
        f"A round has {plan.count:,} timers with one deadline, shortly after the last is sent. "
        f"Their rate counts the sending, and the time from the deadline until all are readable. "
        f"Work that a server does in between counts only in its CPU.",
        f"A round has {plan.count:,} transactions: a half message, and on its ack a oneway commit. "
        f"Their rate counts from the first send until all are readable.",
        "CPU is the user and system time of the whole process, on until it is quiet, less what "
        "idling costs while it waits.",
        f"Lateness is from a timer's time until a consumer with a long poll on each queue has it. "
        f"{kinds.LATENESS_RATE_PER_S:,} timers a second are sent for {plan.lateness_s:g} s, each "
        f"for a random time {delay_s:g} to {2 * delay_s:g} s ahead.",
        f"Pending timers are due at random, from an hour to {backlog.SPREAD_DAYS} days ahead, so "
        f"they are counted and not read. Each store is killed {plan.restarts} time(s) at the end "
        f"of a burst, first the whole load and then 1/{backlog.TOP_UP_SHARE} more, and then "
        f"stopped as often. Its files stay in the page cache. The first timer is one of "
        f"{backlog.PROBE_DELAY_MS} ms, sent after the first ack. Memory is RssAnon, read every "
        f"{MEMORY_SAMPLE_S * 1000:g} ms.",
    ]
