"""One soak: the rounds, the restarts among them, and the verdicts at the end."""

import random
import re
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path

from support.servers import Broker
from support.waiters import now_ms
from support.waiting import DEADLINE_S
from support.wire import Refused

from . import flatness
from .actor import Actor, Scene
from .bulk import Bulk
from .groups import Filtered, Ordered, RequestReply
from .ledger import Findings
from .plan import BURST_MESSAGES, ROUND_S, ROUNDS_PER_BURST, Plan
from .sends import Archive, Idempotent, Plain
from .visitors import Churn, Operator
from .waiters import Retries, Timers, Transactions

ACTORS = (
    *(Plain, Ordered, Filtered, Idempotent, Archive, RequestReply),
    *(Timers, Transactions, Retries, Churn, Operator),
)
OVERTIME_TURNOVERS = 10


@dataclass
class Outcome:
    findings: Findings = field(default_factory=Findings)
    samples: list[dict[str, int]] = field(default_factory=list)
    trends: list[flatness.Trend] = field(default_factory=list)
    rounds: int = 0

    def judge_log(self, log: str) -> None:
        for line in re.findall(r"^\S+ \S+ ERROR .*", log, re.MULTILINE):
            self.findings.require(False, "error in the log", line)

    def judge(self) -> None:
        """The verdicts on a soak that ran to its end."""
        for event in self.findings.missing():
            self.findings.require(False, "never happened", event)
        self.trends = flatness.trends(self.samples)
        for trend in self.trends:
            self.findings.require(trend.is_flat, "not flat", f"{trend.name}: {trend.quarters}")


def run(plan: Plan, directory: Path) -> Outcome:
    outcome = Outcome()
    try:
        with (
            Broker("ramjet", directory, **plan.settings()) as broker,
            closing(Bulk(broker, outcome.findings)) as bulk,
            closing(Trial(Scene(plan, broker), bulk, outcome)) as trial,
        ):
            trial.play()
        outcome.judge_log(broker.log_path.read_text())
        outcome.judge()
    except Exception:
        outcome.findings.require(False, "broke off", traceback.format_exc())
    return outcome


class Trial:
    def __init__(self, scene: Scene, bulk: Bulk, outcome: Outcome) -> None:
        self.scene = scene
        self.bulk = bulk
        self.outcome = outcome
        self.events = outcome.findings.events
        self.actors: list[Actor] = [make(scene) for make in ACTORS]
        self.pool = ThreadPoolExecutor(len(self.actors))
        self.chance = random.Random(scene.plan.seed)
        self.is_stopping = threading.Event()
        self.steps_s = 0.0  # What the last whole round's took.
        outcome.findings.expect("Segments deleted", "Restarts by SIGKILL", "Restarts by SIGTERM")

    def play(self) -> None:
        scene, plan = self.scene, self.scene.plan
        self.bulk.begin(plan.store_messages, 20 * BURST_MESSAGES)  # A full store from the start.
        self.bulk.finish()
        for actor in self.actors:
            actor.prepare()
        scene.look_at_log()
        restarts, began = plan.restarts(), time.monotonic()
        while scene.round < plan.rounds or self._needs_overtime():
            if scene.round % ROUNDS_PER_BURST == 0:
                self.bulk.begin(BURST_MESSAGES, int(BURST_MESSAGES / ROUNDS_PER_BURST / ROUND_S))
            self._play_round(restarts.get(scene.round))
            if scene.round in plan.long_life and scene.round % plan.rounds_per_sample == 0:
                self.outcome.samples.append(flatness.sample(scene.broker))
            self.outcome.rounds = scene.round = scene.round + 1
            time.sleep(max(began + scene.round * ROUND_S - time.monotonic(), 0))
            scene.round_s = (time.monotonic() - began) / scene.round
        self.bulk.finish()
        self._drain()

    def close(self) -> None:
        self.pool.shutdown()
        for actor in self.actors:
            actor.disconnect()
            self.outcome.findings.add(actor.findings)

    def _needs_overtime(self) -> bool:
        """Some events hang on the broker's own pace. Give them time before they count as absent."""
        plan = self.scene.plan
        is_over = self.scene.round >= plan.rounds + OVERTIME_TURNOVERS * plan.turnover_rounds
        return not is_over and any(actor.findings.missing() for actor in self.actors)

    def _play_round(self, signal: str | None = None) -> None:
        scene, began = self.scene, time.monotonic()
        start = scene.log.start
        scene.look_at_log()
        self.events["Segments deleted"] += (scene.log.start - start) // scene.plan.segment_bytes
        steps = [self.pool.submit(self._step, actor) for actor in self.actors]
        if signal:
            wait(steps, self.chance.random() * self.steps_s / 2)
            self.is_stopping.set()
            self.bulk.is_cut = True
            if signal == "SIGKILL":
                scene.broker.kill()
            else:
                scene.broker.stop()
        cut = sum(not step.result() for step in steps)
        if not signal:
            self.steps_s = time.monotonic() - began
            return
        for actor in self.actors:
            actor.disconnect()
        scene.kills += signal == "SIGKILL"
        self.events[f"Restarts by {signal}"] += 1
        if cut:
            self.events["Steps that a restart cut"] += cut
        self.is_stopping.clear()
        scene.broker.start()

    def _step(self, actor: Actor) -> bool:
        """Whether it came to its end. Only a broker that is stopping may refuse or hang up."""
        try:
            actor.step()
        except (OSError, Refused, HTTPException, AssertionError):  # The last is for an HTTP status.
            if not self.is_stopping.is_set():
                raise
            return False
        return True

    def _drain(self) -> None:
        """What is owed is lost once it is overdue by the patience that all tests have."""
        self.scene.is_draining = True
        ledgers = [ledger for actor in self.actors for ledger in actor.ledgers]
        last_ms = float(now_ms())
        while True:
            last_ms = max(last_ms, *(ledger.last_due_ms() for ledger in ledgers))
            is_last = now_ms() > last_ms + 1000 * DEADLINE_S
            self._play_round()
            if is_last or not any(ledger.owed() for ledger in ledgers):
                break
            time.sleep(ROUND_S)
        for ledger in ledgers:
            ledger.close()
