"""Delayed, timed and half messages that each broker leaves in a store for the other.

Each has its name for a body and a key. All go to one queue, which must have each exactly once.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from .codes import Request
from .waiters import (
    COMMIT,
    PRODUCERS,
    ROLLBACK,
    arrived,
    bodies_after_a_timer,
    half_request,
    recall_request,
    verdict_request,
)
from .waiting import wait_until
from .wire import Command, Connection, producer_heartbeat_request, request, send_request

TOPIC = "waited"
HALVES = "RMQ_SYS_TRANS_HALF_TOPIC"
TIMERS = "rmq_sys_wheel_timer"
HOUR_S = 3600
DAY_S = 24 * HOUR_S
SWITCH_S = 5  # Outlasts Ramjet's stop.
LEVELS_S = [1, SWITCH_S, HOUR_S]

SHARED_SETTINGS: dict[str, object] = {
    "messageDelayLevel": " ".join(f"{seconds}s" for seconds in LEVELS_S),
    "transactionCheckMax": 100_000,
    "fileReservedTime": 50 * 24,
}
# Apache copies what waits all the time: halves to check them, and timers to roll them.
APACHE_SETTINGS: dict[str, object] = {
    "transactionCheckInterval": 500,
    "transactionTimeOut": 100,
    "transactionOpBatchInterval": 100,
    "timerRollWindowSlot": 3,
    "recallMessageEnable": True,
}


def make_a_topic_anew(connection: Connection) -> None:
    def fill(*bodies: bytes) -> None:
        connection.call(request(Request.DELETE_TOPIC_IN_BROKER, topic="anew")).ok()
        connection.create_topic("anew")
        for body in bodies:
            connection.send("anew", body)
        wait_until("dispatch", lambda: connection.max_offset("anew") == len(bodies))

    fill(*[b"old"] * 5)
    fill(b"new")


class Waiters:
    """The public methods are the brokers' turns, in their order."""

    _connection: Connection

    def __init__(self, store: Path, has_timers: bool) -> None:
        self.has_timers = has_timers  # Apache has.
        self._config = store / "config"
        self._sent: dict[str, Command] = {}
        self._waits_s: dict[str, int] = {}
        self._expected: list[str] = []

    def leave_in_apache(self, connection: Connection) -> None:
        self._connection = connection
        connection.create_topic(TOPIC, 1)
        self._delay("their-delivered-delay", 1)
        self._delay("their-delay", HOUR_S)
        self._transact("their")
        if self.has_timers:
            self._time("their-fired-timer", 1)
            for name in "their-timer", "theirs-that-they-recall", "theirs-that-we-recall":
                self._time(name, HOUR_S)
            self._recall("theirs-that-they-recall")
            self._expected.append("their-fired-timer")
            wait_until("a roll", lambda: connection.max_offset(TIMERS) > 5)
        wait_until("checks", lambda: connection.max_offset(HALVES) > 4)
        self._expect("their-delivered-delay", "their-commit")

    def leave_in_ramjet(self, connection: Connection) -> None:
        """Leaves settled halves and timers behind some that wait."""
        self._connection = connection
        self._decide("their-half", COMMIT)  # It names the original of Apache's copies.
        if self.has_timers:
            self._recall("theirs-that-we-recall")
        self._transact("our")
        self._time("our-far-timer", 39 * DAY_S)
        self._time("ours-that-they-recall", HOUR_S)
        self._time("our-fired-timer", 1)
        self._delay("our-delivered-delay", 1)
        self._expect("their-half", "our-commit", "our-fired-timer", "our-delivered-delay")
        self._time("ours-that-we-recall", SWITCH_S)
        self._recall("ours-that-we-recall")
        self._time("our-timer", SWITCH_S if self.has_timers else HOUR_S)
        self._delay("our-delay", SWITCH_S)

    def settle_in_apache(self, connection: Connection) -> None:
        self._connection = connection
        assert connection.max_offset("rmq_sys_settled") >= 2
        connection.call(producer_heartbeat_request("p", PRODUCERS)).ok()
        # The second check is of a copy, which lies behind all that Ramjet left.
        checks = [connection.next_request() for _ in range(2)]
        assert [check.fields["msgId"] for check in checks] == ["our-half"] * 2
        connection.call(verdict_request(checks[-1], COMMIT)).ok()
        self._expect("our-half", "our-delay", *["our-timer"] * self.has_timers)
        if self.has_timers:
            self._recall("ours-that-they-recall")
            fired = next(r for r in connection.pull_all(TOPIC) if r.body == b"our-timer")
            wait_until("Apache to save that it has fired", lambda: self._has_saved(fired.store_ms))

    def spoil_delay_offsets(self) -> Path:
        path = self._config / "delayOffset.json"
        path.write_text('{"offsetTable":{1:9000000000000000000,2:9000000000000000000}}')
        return path

    def finish_in_ramjet(
        self, connection: Connection, set_clock_ahead: Callable[[int], None]
    ) -> None:
        self._connection = connection
        self._delay("past-a-huge-offset", 1)
        self._expect("past-a-huge-offset")
        set_clock_ahead(40 * DAY_S)
        timers = ["their-timer"] if self.has_timers else ["our-timer", "ours-that-they-recall"]
        self._expect("their-delay", "our-far-timer", *timers)
        if self.has_timers:  # Under apacheCompatibility=4.9 no timer can be set.
            assert len(bodies_after_a_timer(connection, TOPIC)) == len(self._expected)

    def _has_saved(self, time_ms: int) -> bool:
        slot_ms = int.from_bytes((self._config / "timercheck").read_bytes()[:8])
        return slot_ms > time_ms

    def _send(self, name: str, properties: Mapping[str, str], wait_s: int) -> None:
        send = send_request(TOPIC, name.encode(), 0, {**properties, "UNIQ_KEY": name})
        self._sent[name] = self._connection.call(send).ok()
        self._waits_s[name] = wait_s

    def _delay(self, name: str, seconds: int) -> None:
        self._send(name, {"DELAY": str(LEVELS_S.index(seconds) + 1)}, seconds)

    def _time(self, name: str, seconds: int) -> None:
        self._send(name, {"TIMER_DELAY_SEC": str(seconds)}, seconds)

    def _recall(self, name: str) -> None:
        self._connection.call(recall_request(TOPIC, self._sent[name])).ok()

    def _transact(self, whose: str) -> None:
        for name in f"{whose}-half", f"{whose}-commit", f"{whose}-rollback":
            reply = self._connection.call(half_request(TOPIC, name)).ok()
            fields = {"transactionId": name, **reply.fields}  # 4.9 leaves that out.
            self._sent[name] = replace(reply, fields=fields)
        self._decide(f"{whose}-commit", COMMIT)
        self._decide(f"{whose}-rollback", ROLLBACK)

    def _decide(self, name: str, outcome: int) -> None:
        self._connection.call(verdict_request(self._sent[name], outcome)).ok()

    def _expect(self, *names: str) -> None:
        self._expected += names
        records = arrived(self._connection, TOPIC, len(self._expected))
        found = sorted(record.body.decode() for record in records)
        assert found == sorted(self._expected), f"{found} are not {sorted(self._expected)}"
        for record in records:
            due_ms = record.born_ms + 1000 * self._waits_s.get(record.body.decode(), 0)
            assert record.store_ms >= due_ms, f"{record.body!r} came early"
