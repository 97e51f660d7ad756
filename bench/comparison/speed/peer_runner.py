"""The turns of a server that is driven by its own benchmark client."""

import os
import signal
from typing import Any

from ..measure import TURN_BYTES, Runner, Work
from ..peer import Peer

OWN_BATCHES = (
    Work("own_1k", "message in Kafka's own batches, 1 KiB", "send", 1024, batch=0),
    Work("own_128", "message in Kafka's own batches, 128 B", "send", 128, batch=0),
)
SINGLES, BATCHED = 60_000, 400_000  # In a turn. Neither client can be told a duration.


class PeerRunner(Runner):
    subject: Peer

    def start(self) -> None:
        self.subject.launch()
        self.subject.wait_ready()
        self.result.setup = self.subject.describe()
        os.kill(self.subject.pid, signal.SIGSTOP)

    def finish(self) -> None:
        with self._awake():
            held, sent = self.subject.held(), self._acknowledged.total()
        if held != sent:
            raise RuntimeError(f"{self.subject.label} acknowledged {sent} and holds {held}")

    def _warm_up_works(self) -> list[Work]:
        """Each run starts a client, which takes seconds, so the small messages stand for all."""
        return [work for work in self._works if work.body_bytes == 128 and work.batch > 0]

    def _run(self, work: Work, duration_s: float, max_bytes: int) -> dict[str, Any]:
        count = min(SINGLES if work.batch == 1 else BATCHED, TURN_BYTES // work.body_bytes)
        count = max(count // self.plan.divisor, 4096)
        report = self.subject.send(self.plan.load_core, work.body_bytes, count, work.batch)
        self._acknowledged[work.name] += count
        return report
