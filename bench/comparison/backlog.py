"""What a large store costs Ramjet in memory and at a restart: one of timers, or a plain one."""

import time

from support.wire import Connection, pull_request

from .kinds import BODY_BYTES, Plan
from .operating import QUEUES, Operator
from .subjects import BrokerSubject

SPREAD_DAYS = 40
NEAREST_MS = 3600 * 1000  # None comes due during the run.
TIMERS = (f"--delay-ms={NEAREST_MS}", f"--spread-ms={(SPREAD_DAYS * 24 - 1) * NEAREST_MS}")
TOPIC, PROBE_TOPIC, TIMER_TOPIC = "backlog", "probe", "rmq_sys_wheel_timer"
TOP_UP_SHARE = 50  # The second kill and those after it follow the sending of one such part.
PROBE_DELAY_MS = 10


class BacklogRunner(Operator):
    subject: BrokerSubject

    def __init__(self, subject: BrokerSubject, plan: Plan, timed: bool) -> None:
        super().__init__(subject, plan.load_core, coalesce=True)
        self.result.label = "Pending timers" if timed else "Plain messages"
        self.plan = plan
        self._timed = timed
        self._sent = self._probes = 0

    def run(self) -> None:
        self._time_first_ack()
        with Connection(self.subject.port) as connection:
            connection.create_topic(TOPIC, QUEUES)
            connection.create_topic(PROBE_TOPIC, 1)
        for turn in range(self.plan.restarts):
            self._fill(self.plan.backlog // (TOP_UP_SHARE if turn else 1))
            self._restart("killed")
        self._check_counts()  # Before a clean stop copies some of them for Apache's sake.
        for _ in range(self.plan.restarts):
            self._restart("stopped")

    def _fill(self, count: int) -> None:
        options = (f"--count={count}", f"--body-bytes={BODY_BYTES}", *(TIMERS * self._timed))
        with self._peak_memory("loading_mib"):
            report = self._generate("send", TOPIC, *options)
        if self._sent == 0:
            self.result.samples["loading_per_s"].append(report["messages_per_s"])
        self._sent += count
        self._note(f"{self._sent:,} {self.result.label.lower()}")

    def _restart(self, how: str) -> None:
        self.subject.end(cleanly=how == "stopped")
        samples = self.result.samples
        with self._peak_memory("restarted_mib"):
            began = time.monotonic()
            samples[f"{how}.first_ack_s"].append(self._time_first_ack())
            self._await_new_timer()
            samples[f"{how}.first_timer_s"].append(time.monotonic() - began)
            if self.plan.settles:
                self._wait_quiet()
        self._note(f"{how}, first ack after {samples[f'{how}.first_ack_s'][-1]:.3f} s")

    def _await_new_timer(self) -> None:
        """An ack would not show it if deliveries had to wait for a scan of the backlog."""
        with Connection(self.subject.port) as connection:
            connection.send(PROBE_TOPIC, b"probe", 0, {"TIMER_DELAY_MS": str(PROBE_DELAY_MS)})
            connection.call(pull_request(PROBE_TOPIC, 0, self._probes, hold_ms=50_000)).ok()
        self._probes += 1

    def _check_counts(self) -> None:
        with Connection(self.subject.port) as connection:
            readable = sum(connection.max_offset(TOPIC, queue) for queue in range(QUEUES))
            timers = connection.max_offset(TIMER_TOPIC) - self._probes
        if (readable, timers) != ((0, self._sent) if self._timed else (self._sent, 0)):
            raise RuntimeError(f"{self._sent} sends left {readable} readable and {timers} timers")
