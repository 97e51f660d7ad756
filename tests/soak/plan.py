"""The sizes of a soak, the broker's settings that go with them, and when it is restarted.

A soak is a number of rounds, not a time: a slow machine takes longer and does the same work.
"""

import random
from dataclasses import dataclass

ROUND_S = 0.25
FEWEST_ROUNDS = 40
ROUNDS_PER_BURST = 4
BURST_MESSAGES = 2000
BULK_BODY_BYTES = 1024
BULK_RECORD_BYTES = 1200  # Roughly.
SEGMENTS = 32
DELAY_LEVELS_S = (1, 2, 1, 2)


@dataclass(frozen=True)
class Plan:
    rounds: int
    seed: int
    flush: str = "ASYNC_FLUSH"

    @property
    def segment_bytes(self) -> int:
        """A short soak has a small store, so that it too replaces its log many times."""
        return min(max(self.rounds // 256, 1), 16) << 19

    @property
    def store_bytes(self) -> int:
        return SEGMENTS * self.segment_bytes

    @property
    def store_messages(self) -> int:
        return self.store_bytes // BULK_RECORD_BYTES

    @property
    def turnover_rounds(self) -> int:
        """How long a record stays in the log, at most."""
        return self.store_messages * ROUNDS_PER_BURST // BURST_MESSAGES

    @property
    def long_life(self) -> range:
        """The rounds without a restart, which would hide a leak."""
        return range(self.rounds // 5, self.rounds - self.rounds // 5)

    @property
    def rounds_per_sample(self) -> int:
        return max(self.rounds // 1000, 1)

    def restarts(self) -> dict[int, str]:
        """The signal for each round that has one. A whole round lies between any two."""
        chance = random.Random(self.seed)
        count = min(max(self.rounds // 100, 2), 20)
        fifths = range(1, self.long_life.start, 2), range(self.long_life.stop, self.rounds, 2)
        return {
            number: ("SIGKILL", "SIGTERM")[index % 2]
            for fifth in fifths
            for index, number in enumerate(chance.sample(fifth, count))
        }

    def settings(self) -> dict[str, object]:
        return {
            "flushDiskType": self.flush,
            "mappedFileSizeCommitLog": self.segment_bytes,
            "storeMaxBytes": self.store_bytes,
            "cleanResourceInterval": 500,
            "deleteCommitLogFilesInterval": 0,
            "coldSegmentAgeSeconds": self.turnover_rounds // 40,
            "messageDelayLevel": " ".join(f"{seconds}s" for seconds in DELAY_LEVELS_S),
            "transactionTimeOut": 500,
            "transactionCheckInterval": 1000,
            "autoCreateTopicEnable": False,
            # Small, so that these files come and go too, and the window is full early on.
            "mappedFileSizeConsumeQueue": 20 * (self.store_messages // 16),
            "maxIndexNum": self.store_messages // 2,
            "maxHashSlotNum": self.store_messages // 8,
            "idempotenceMaxKeys": 200,
            # Out of reach, or a slow machine would change the outcome.
            "transactionCheckMax": 1_000_000,
            "lockMaxLiveTime": 3_600_000,
            "syncFlushTimeout": 3_600_000,
        }
