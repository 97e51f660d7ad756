"""Ramjet's rate of sends as queues, the backlog and event loops grow."""

import time
from collections.abc import Mapping, Sequence
from statistics import harmonic_mean
from typing import Any

from support.waiting import wait_until

from .. import process
from ..measure import COALESCED_LARGE, COALESCED_SMALL, MESSAGE_OVERHEAD_BYTES, Runner, Work
from ..operating import QUEUES, Result
from ..report import Check
from .section import Row, Section, ratio
from .stage import Stage

WORK = COALESCED_SMALL
RATE, OVERALL = f"{WORK.name}.per_s", "overall_per_s"
TURN_MESSAGES = 1_000_000
WARMING_TURNS = 9  # Enough to fill the journal.
QUEUE_LIMITS = {10_000: 0.8, 100_000: 0.6}
BACKLOG_MESSAGES = 100_000_000
BACKLOG_RATE_LIMIT, BACKLOG_LIMIT_MIB = 0.9, 128
FILLER = Work("filler", "", "send", WORK.body_bytes, batch=32)
CONNECTIONS = 4
PAST_A_CHECKPOINT_S, QUIET_SHARE = 2.1, 0.1


class Filler(Runner):
    """Its turns have a fixed number of messages. The rate counts the filing that follows them."""

    def __init__(self, stage: Stage, label: str, topics: int = 1) -> None:
        super().__init__(stage.broker("ramjet"), stage.plan, [WORK, FILLER])
        self.result.label = label
        self._topics = [f"{WORK.name}-{number}" for number in range(topics)]
        self._count = max(TURN_MESSAGES // stage.plan.divisor // topics, 1) * topics

    def warm_up(self) -> None:
        with self._awake():
            self._create_topics(self._topics)
        for _ in range(min(WARMING_TURNS, len(self._topics), 2 * self.plan.rounds)):
            self.take_turn()
        self.result.samples.clear()

    def fill(self, count: int) -> None:
        with self._awake(), self._peak_memory("filling_mib"):
            self._load("send", FILLER, f"--count={count // FILLER.batch}")

    def take_turn(self) -> None:
        pid, options = self.subject.pid, (f"--topics={len(self._topics)}", f"--count={self._count}")
        with self._awake(), self._peak_memory("peak_mib"):
            process.touch_free_memory(self._count * 2 * MESSAGE_OVERHEAD_BYTES)
            before_s = process.cpu_s(pid)
            report = self._generate("send", WORK.name, *WORK.options(), *options)
            loaded_s = process.cpu_s(pid) - before_s
            trailing_s = self._trailing_cpu_s()
            report["messages_per_s"] = report["messages"] / (report["elapsed_s"] + trailing_s)
            self._record(WORK, report, loaded_s, loaded_s + trailing_s)
        self._acknowledged.update(dict.fromkeys(self._topics, self._count // len(self._topics)))

    def _trailing_cpu_s(self) -> float:
        """Filing many tails takes long, and may begin only with the next checkpoint."""
        pid = self.subject.pid
        began_s = process.cpu_s(pid)

        def is_quiet() -> bool:
            before_s = process.cpu_s(pid)
            time.sleep(window_s)
            return process.cpu_s(pid) - before_s < QUIET_SHARE * window_s

        window_s = PAST_A_CHECKPOINT_S if self.plan.divisor == 1 else self.plan.turn_s
        wait_until("the broker to fall quiet", is_quiet, 300)
        return process.cpu_s(pid) - began_s


ROWS = (
    Row("Rate (1/s)", RATE, plotted=True),
    Row("CPU per send (µs)", f"{WORK.name}.cpu_us", ".2f", plotted=True),
    Row("Longest wait for an ack (µs)", f"{WORK.name}.max_us"),
    Row("Peak anonymous memory (MiB)", "peak_mib", ".1f"),
)


def _results(runners: Mapping[str, Runner]) -> dict[str, Result]:
    for runner in runners.values():
        runner.finish()
    return {key: runner.result for key, runner in runners.items()}


def run_queues(stage: Stage) -> list[Section]:
    if "ramjet" not in stage.names:
        return []
    fillers = {"ramjet-few": Filler(stage, f"{QUEUES} queues")}
    for queues in QUEUE_LIMITS:
        topics = max(queues // QUEUES // stage.plan.divisor, 2)
        label = f"{topics * QUEUES:,} queues"
        fillers[f"ramjet-{queues}"] = Filler(stage, label, topics)
    stage.measure(list(fillers.values()))
    return [_queues_section(_results(fillers), TURN_MESSAGES // stage.plan.divisor)]


def _queues_section(results: Mapping[str, Result], count: int) -> Section:
    for result in results.values():
        result.samples[OVERALL] = [harmonic_mean(result.samples[RATE])]
    checks = [
        check
        for queues, limit in QUEUE_LIMITS.items()
        for check in ratio(
            "Rate over all rounds", OVERALL, results, "ramjet-few", limit, f"ramjet-{queues}"
        )
    ]
    note = (
        f"A round has {count:,} coalesced sends of {WORK.body_bytes} bytes. Topics have {QUEUES} "
        "queues, and each send goes to another topic than the last, so all queues are equally "
        "busy. The rate counts the CPU time that the broker needs after the last ack. Some rounds "
        "file far more tails than others, which a median would hide, so the target is for all."
    )
    rows = [*ROWS, Row("Rate over all rounds (1/s)", OVERALL)]
    return Section("queues", "Many queues", results, rows, checks, [note])


def run_backlog(stage: Stage) -> list[Section]:
    if "ramjet" not in stage.names:
        return []
    count = BACKLOG_MESSAGES // stage.plan.divisor
    empty = Filler(stage, "Empty at first")
    full = Filler(stage, f"{count:,} messages")
    for filler in (empty, full):
        filler.start()
        filler.warm_up()
    full.fill(count)
    stage.alternate([empty, full], Filler.take_turn)
    results = _results({"ramjet-empty": empty, "ramjet-backlog": full})
    peak_mib = max(*full.result.samples["peak_mib"], *full.result.samples["filling_mib"])
    checks = [
        *ratio("Rate", RATE, results, "ramjet-empty", BACKLOG_RATE_LIMIT, "ramjet-backlog"),
        Check("Peak anonymous memory, filling too (MiB)", peak_mib, BACKLOG_LIMIT_MIB),
    ]
    note = (
        f"The backlog has bodies of {WORK.body_bytes} bytes and two keys a message, and was sent "
        f"in batches. A round has {TURN_MESSAGES // stage.plan.divisor:,} coalesced sends of that "
        "size. Memory is RssAnon, read every 10 ms."
    )
    return [Section("backlog", "A large backlog", results, ROWS, checks, [note])]


class Unpinned(Runner):
    """The broker may use the generator's core too."""

    def __init__(self, stage: Stage, label: str, loops: int, works: Sequence[Work]) -> None:
        super().__init__(stage.broker("ramjet", eventLoops=loops), stage.plan, works)
        self.result.label = label

    def warm_up(self) -> None:
        process.move(self.subject.pid, {self.plan.server_core, self.plan.load_core})
        super().warm_up()

    def _run(self, work: Work, duration_s: float, max_bytes: int) -> dict[str, Any]:
        limits = (
            f"--count={work.requests_in(max_bytes)}",
            f"--duration-ms={duration_s * 1000:.0f}",
        )
        return self._load("send", work, *limits, f"--connections={CONNECTIONS}")


def run_loops(stage: Stage) -> list[Section]:
    if "ramjet" not in stage.names:
        return []
    works = (COALESCED_LARGE, COALESCED_SMALL)
    runners = {
        "ramjet-one-loop": Unpinned(stage, "One loop", 1, works),
        "ramjet-two-loops": Unpinned(stage, "Two loops", 2, works),
    }
    stage.measure(list(runners.values()))
    rows = [Row(f"Rate: {work.label} (1/s)", f"{work.name}.per_s") for work in works]
    rows += [Row(f"CPU per {work.label} (µs)", f"{work.name}.cpu_us", ".2f") for work in works]
    note = (
        f"{CONNECTIONS} connections share the sends. The broker may use both cores, but shares one "
        "of them with the generator."
    )
    return [Section("loops", "One loop and two", _results(runners), rows, [], [note])]
