"""Traffic from bench/load, which fills the log so that segments roll, go cold and are deleted.

Retention does not wait for consumers. So bulk comes in bursts of a small part of the store, and the
rounds pace them: it cannot overtake the actors, however slow they are. Its messages are counted in
their queues, and not read; a burst that a restart cuts does not tell what was acknowledged.
"""

import json
import subprocess

from support.servers import BUILD_DIR, Broker
from support.waiting import DEADLINE_S

from .ledger import Findings
from .plan import BULK_BODY_BYTES

TOPIC = "bulk"
QUEUES = 4


class Bulk:
    def __init__(self, broker: Broker, findings: Findings) -> None:
        self._broker = broker
        self._findings = findings
        self._process: subprocess.Popen[str] | None = None
        self._count = 0
        self._stored = 0
        self.is_cut = False  # The broker was restarted under this burst.
        findings.expect("Bulk")
        with broker.connect() as connection:
            connection.create_topic(TOPIC, QUEUES)

    def begin(self, count: int, rate: int) -> None:
        self.finish()
        options = {
            "topic": TOPIC,
            "queues": QUEUES,
            "body-bytes": BULK_BODY_BYTES,
            "count": count,
            "rate": rate,
        }
        command = [str(BUILD_DIR / "bench" / "load"), "send", self._broker.address, "--json"]
        self._process = subprocess.Popen(
            command + [f"--{name}={value}" for name, value in options.items()],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._count, self.is_cut = count, False

    def finish(self) -> None:
        """Wait for the burst. The queues must have grown by what was acknowledged."""
        if not self._process:
            return
        output, errors = self._process.communicate(timeout=5 * DEADLINE_S)
        status, self._process = self._process.returncode, None
        if status and not self.is_cut:
            raise RuntimeError(f"bench/load exited with {status}: {errors}{output}")
        acknowledged = json.loads(output)["messages"] if output else 0
        with self._broker.connect() as connection:
            stored = sum(connection.max_offset(TOPIC, queue_id) for queue_id in range(QUEUES))
        grown, self._stored = stored - self._stored, stored
        case = f"bulk: {grown} stored of {self._count}, with {acknowledged} acknowledged"
        self._findings.require(grown >= acknowledged, "lost", case)
        self._findings.require(grown <= self._count, "stored twice", case)
        self._findings.events["Bulk"] += acknowledged

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
