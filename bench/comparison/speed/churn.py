"""Ramjet's send latency when it has nothing else to do, and when it has much."""

import os
from contextlib import suppress

from ..measure import MESSAGE_OVERHEAD_BYTES, SEND_LARGE, UNTIMED_S, Runner
from ..process import field_of
from ..subjects import BrokerSubject
from .section import Row, Section, ratio
from .stage import Stage

RATE_PER_S = 20_000
TURNS = 3  # A round lasts as long as so many.
CATCHING_UP = 5  # The reader takes so many times what is sent.
SEGMENT_BYTES = 32 << 20
P99_LIMIT = 2
PULL_MESSAGES = 32


class Sender(Runner):
    subject: BrokerSubject

    def __init__(self, stage: Stage, label: str, reads: int | None = 0) -> None:
        """`reads` is the rate of the backlog's reader: 0 for a quiet broker, None for no limit."""
        self._duration_s = UNTIMED_S + TURNS * stage.plan.turn_s
        self._reads = reads
        # A reader with no limit needs more to last the round.
        self._backlog = round(self._duration_s * RATE_PER_S * CATCHING_UP * (1 if reads else 3))
        self._backlog //= 1 if stage.plan.divisor == 1 else 10
        backlog_bytes = self._backlog * (SEND_LARGE.body_bytes + MESSAGE_OVERHEAD_BYTES)
        churning = {
            "mappedFileSizeCommitLog": SEGMENT_BYTES,
            "storeMaxBytes": backlog_bytes * 5 // 4 + 4 * SEGMENT_BYTES,
        }
        broker = stage.broker("ramjet", **(churning if reads != 0 else {}))
        super().__init__(broker, stage.plan, [SEND_LARGE])
        self.result.label = label

    def take_turn(self) -> None:
        count = round(RATE_PER_S * self._duration_s)
        jobs = [["send", SEND_LARGE.name, f"--rate={RATE_PER_S}", f"--count={count}", "--spin"]]
        jobs[0].append(f"--untimed={round(RATE_PER_S * UNTIMED_S)}")
        with self._awake():
            if self._reads != 0:
                pace = [f"--rate={self._reads // PULL_MESSAGES}"] if self._reads else []
                jobs.append(["pull", self._make_cold_backlog(), *pace])
            self._wait_quiet()
            segments, read_bytes = self._segments(), self._read_bytes()
            sent, *pulled = self._generate_together(*jobs)
            samples = self.result.samples
            samples["made"].append(len(self._segments() - segments))
            samples["deleted"].append(len(segments - self._segments()))
            samples["read_mib"].append((self._read_bytes() - read_bytes) / 2**20)
            self._wait_quiet()
        self._acknowledged[SEND_LARGE.name] += count
        self.record_percentiles("send", sent, "latency")
        for report in pulled:
            samples["pull.per_s"].append(report["messages_per_s"])
            samples["pull.elapsed_s"].append(report["elapsed_s"])
        self._note(f"{self.result.label}, p99 of {sent['latency_p99_us']} us")

    def warm_up(self) -> None:
        """One round fills the store to its cap."""
        self.take_turn()
        self.result.samples.clear()

    def finish(self) -> None:
        super().finish()
        strains = self.result.samples["deleted"] + self.result.samples["read_mib"]
        if self._reads != 0 and self.plan.divisor == 1 and not all(strains):
            raise RuntimeError(f"{self.result.label}: a round deleted or read nothing")

    def _make_cold_backlog(self) -> str:
        topic = f"cold-{len(self._acknowledged)}"
        self._create_topics([topic])
        self._generate("send", topic, f"--count={self._backlog}", "--coalesce")
        self._acknowledged[topic] = self._backlog
        self._trailing_cpu_s()
        for name in self._segments():
            path = self.subject.store / "commitlog" / name
            with suppress(FileNotFoundError), path.open("rb") as file:  # The cleaner is at work.
                os.fdatasync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return topic

    def _segments(self) -> set[str]:
        return {path.name for path in (self.subject.store / "commitlog").iterdir()}

    def _read_bytes(self) -> int:
        return int(field_of(f"/proc/{self.subject.pid}/io", "read_bytes"))


def run(stage: Stage) -> list[Section]:
    if "ramjet" not in stage.names:
        return []
    senders = {
        "ramjet-quiet": Sender(stage, "Quiet"),
        "ramjet-churn": Sender(stage, "Churning", RATE_PER_S * CATCHING_UP),
        "ramjet-drain": Sender(stage, "Reader at full speed", None),
    }
    stage.measure(list(senders.values()))
    for sender in senders.values():
        sender.finish()

    results = {key: sender.result for key, sender in senders.items()}
    rows = [
        Row("Send: median (µs)", "send.p50_us", plotted=True),
        Row("Send: p99 (µs)", "send.p99_us", plotted=True),
        Row("Send: p99.9 (µs)", "send.p999_us"),
        Row("Segments made in a round", "made"),
        Row("Segments deleted", "deleted"),
        Row("Read from the disk (MiB)", "read_mib"),
        Row("Backlog read (1/s)", "pull.per_s"),
        Row("The reading lasted (s)", "pull.elapsed_s", ".1f"),
    ]
    checks = [
        check
        for key in ("ramjet-churn", "ramjet-drain")
        for check in ratio("Send, p99", "send.p99_us", results, "ramjet-quiet", P99_LIMIT, key)
    ]
    note = (
        f"Sends of 1 KiB are scheduled at {RATE_PER_S:,} a second for "
        f"{TURNS * stage.plan.turn_s:g} s a round. The quiet broker has segments of 1 GiB. The "
        f"others have segments of {SEGMENT_BYTES >> 20} MiB and are at their `storeMaxBytes`, and "
        "a second connection reads a backlog that has just been dropped from the page cache: "
        f"at {CATCHING_UP} times the rate of the sends, or as fast as it can. All of a broker's "
        "threads share one core. Free memory is not touched first, so the quiet broker may meet "
        "more pages that a hypervisor has taken back."
    )
    return [Section("churn", "Sends under strain", results, rows, checks, [note])]
