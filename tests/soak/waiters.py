"""Actors whose messages wait: delays, timers, transactions and retries."""

import math
from dataclasses import replace

from support.codes import Request, Response
from support.records import log_offset_of
from support.waiters import (
    COMMIT,
    PRODUCERS,
    ROLLBACK,
    half_request,
    now_ms,
    recall_request,
    send_back_request,
    verdict_request,
)
from support.wire import Command, producer_heartbeat_request

from .actor import Actor, Cursor, Scene
from .ledger import serial_of
from .plan import DELAY_LEVELS_S

CARRIED_TIMERS = "Timers that outlived their segment"
CARRIED_HALVES = "Committed after their segment went"


class Timers(Actor):
    topic = "timers"
    events = ("Delayed by level", "Timed", "Recalled", CARRIED_TIMERS)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.ledger = self.new_ledger()
        self.cursor = Cursor(self.topic, "timers")
        self.to_recall: dict[int, tuple[Command, int]] = {}  # The reply, and the due time.
        self.long: dict[int, tuple[int, int]] = {}  # The log offset, and the due time.
        self.carried: set[int] = set()

    def produce(self) -> None:
        self._recall()
        level = self.chance.randrange(len(DELAY_LEVELS_S))
        due_ms = now_ms() + 1000 * DELAY_LEVELS_S[level]
        self._send("Delayed by level", due_ms, DELAY=level + 1)
        delay_ms = self.chance.randint(1, 2000)
        self._send("Timed", now_ms() + delay_ms, TIMER_DELAY_MS=delay_ms)
        self._send("Timed", now_ms() + 1000, TIMER_DELAY_SEC=1)

        # It is recalled in the next round, which for some is a race with the delivery.
        due_ms = now_ms() + int(1000 * self.chance.uniform(0.5, 12) * self.scene.round_s)
        serial, reply = self._send("Timed", due_ms, TIMER_DELIVER_MS=due_ms)
        if "recallHandle" in reply.fields:
            self.to_recall[serial] = reply, due_ms

        rounds = int(self.scene.plan.turnover_rounds * self.chance.uniform(1.1, 1.4))
        is_in_time = self.scene.round + rounds < self.scene.plan.rounds
        if is_in_time or not (self.long or self.carried or self.findings.events[CARRIED_TIMERS]):
            due_ms = now_ms() + int(1000 * rounds * self.scene.round_s)
            serial, reply = self._send("Timed", due_ms, TIMER_DELIVER_MS=due_ms)
            self.long[serial] = log_offset_of(reply.fields["msgId"]), due_ms

    def consume(self) -> None:
        for serial, (log_offset, due_ms) in list(self.long.items()):
            if now_ms() >= due_ms:
                del self.long[serial]
            elif log_offset < self.scene.log.start:
                del self.long[serial]
                self.carried.add(serial)
        arrived = self.carried.intersection(self.read(self.cursor, self.ledger))
        self.findings.events[CARRIED_TIMERS] += len(arrived)
        self.carried -= arrived

    def _send(self, kind: str, due_ms: int, **wait: int) -> tuple[int, Command]:
        serial = next(self.serials)
        self.ledger.offer(serial, kind, due_ms)
        message = self.message(serial, {name: str(value) for name, value in wait.items()})
        return serial, self.send(message, self.ledger, serial)

    def _recall(self) -> None:
        while self.to_recall:
            serial, (sent, due_ms) = self.to_recall.popitem()
            self.ledger.doubt(serial)
            reply = self.connection().call(recall_request(self.topic, sent))
            if reply.code == Response.ILLEGAL_OPERATION and now_ms() // 1000 >= due_ms // 1000:
                self.ledger.promise(serial)
            else:
                reply.ok()
                self.ledger.forbid(serial)
                self.findings.events["Recalled"] += 1


class Transactions(Actor):
    """A serial tells its message's fate, so a check is answered even if the send was not."""

    topic = "transactions"
    FATES = (
        ("Committed", COMMIT),
        ("Rolled back", ROLLBACK),
        ("Committed when checked", COMMIT),
        ("Rolled back when checked", ROLLBACK),
        (CARRIED_HALVES, COMMIT),
    )
    events = tuple(kind for kind, _ in FATES)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.ledger = self.new_ledger()
        self.cursor = Cursor(self.topic, "transactions")
        self.held: dict[int, Command] = {}  # Their replies.

    def produce(self) -> None:
        for _ in self.FATES:
            serial = next(self.serials)
            kind, outcome = self._fate(serial)
            self.ledger.offer(serial, kind, math.inf)
            if outcome == ROLLBACK:
                self.ledger.forbid(serial)
            immunity = {"CHECK_IMMUNITY_TIME_IN_SECONDS": "86400"} if kind == CARRIED_HALVES else {}
            half = half_request(self.topic, f"half-{serial}", immunity)
            reply = self.send(replace(half, body=self.body(serial)), self.ledger, serial)
            if kind == CARRIED_HALVES:
                self.held[serial] = reply
            elif not kind.endswith("when checked"):
                self._decide(serial, reply)

    def consume(self) -> None:
        connection = self.connection()
        connection.call(producer_heartbeat_request("decider", PRODUCERS)).ok()
        while connection.requests:
            check = connection.next_request()
            serial = serial_of(self.topic, check.records()[0].body)
            if check.code != Request.CHECK_TRANSACTION_STATE or serial is None:
                raise ValueError(f"not a check of a half message that was sent: {check}")
            self._decide(serial, check)
        for serial, reply in list(self.held.items()):
            if log_offset_of(reply.fields["msgId"]) >= self.scene.log.start:
                if not self.scene.is_draining:
                    break
                self.ledger.offer(serial, "Committed", math.inf)
                self.ledger.promise(serial)
            self._decide(serial, reply)
            del self.held[serial]
        self.read(self.cursor, self.ledger)

    def _fate(self, serial: int) -> tuple[str, int]:
        return self.FATES[serial % len(self.FATES)]

    def _decide(self, serial: int, about: Command) -> None:
        kind, outcome = self._fate(serial)
        self.ledger.release(serial)
        reply = self.connection().call(verdict_request(about, outcome))
        if reply.code != Response.ILLEGAL_OPERATION:  # That is for a verdict that is repeated.
            reply.ok()
            self.ledger.promise(serial)
            self.findings.events[kind] += outcome == ROLLBACK


class Retries(Actor):
    """Each message is failed until it is a dead letter. Each attempt has its own ledger."""

    topic = group = "failing"
    RETRIES = 2
    KINDS = ("Failed", *["Retried"] * RETRIES, "Dead letters")
    events = KINDS

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        for attempt in range(len(self.KINDS)):
            self.new_ledger(f"attempt {attempt}")
        topics = self.topic, f"%RETRY%{self.group}", f"%DLQ%{self.group}"
        self.cursors = [Cursor(topic, self.group) for topic in topics]

    def prepare(self) -> None:
        for cursor in self.cursors:
            self.connection().create_topic(cursor.topic, 1)

    def produce(self) -> None:
        serial = next(self.serials)
        self.ledgers[0].offer(serial, self.KINDS[0])
        self.send(self.message(serial), self.ledgers[0], serial)

    def consume(self) -> None:
        failed = []
        for cursor in self.cursors:
            for record in cursor.read(self.connection("consumer")):
                attempt = record.reconsume_times
                is_dead = cursor is self.cursors[-1]
                case = f"attempt {attempt} in {cursor.topic}"
                self.findings.require(is_dead == (attempt > self.RETRIES), "retry", case)
                serial = self.ledgers[attempt].see(record.body, record.store_ms)
                if serial is not None and attempt <= self.RETRIES:
                    failed.append((serial, record))
        for serial, record in failed:
            attempt = record.reconsume_times + 1
            delay_s = DELAY_LEVELS_S[attempt + 1] if attempt <= self.RETRIES else 0
            self.ledgers[attempt].offer(serial, self.KINDS[attempt], now_ms() + 1000 * delay_s)
            back = send_back_request(record, self.group, maxReconsumeTimes=self.RETRIES)
            self.send(back, self.ledgers[attempt], serial)
