"""What one reader may, must and must not get. A settled message costs a byte of memory."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass, field

CASES_KEPT = 5
_UNSENT, _POSSIBLE, _OWED, _FORBIDDEN, _SEEN = range(5)


@dataclass
class Findings:
    """What happened and which rules were broken. It belongs to one thread at a time."""

    events: Counter[str] = field(default_factory=Counter)
    violations: Counter[str] = field(default_factory=Counter)
    cases: dict[str, list[str]] = field(default_factory=dict)

    def expect(self, *events: str) -> None:
        """Each of these must happen, or the soak fails."""
        self.events.update(dict.fromkeys(events, 0))

    def missing(self) -> list[str]:
        return [event for event, count in self.events.items() if not count]

    def require(self, holds: bool, rule: str, case: str) -> None:
        if not holds:
            self.violations[rule] += 1
            if self.violations[rule] <= CASES_KEPT:
                self.cases.setdefault(rule, []).append(case)

    def add(self, other: "Findings") -> None:
        self.events.update(other.events)
        self.violations.update(other.violations)
        for rule, cases in other.cases.items():
            self.cases[rule] = (self.cases.get(rule, []) + cases)[:CASES_KEPT]


def body_of(topic: str, serial: int, size_bytes: int) -> bytes:
    """A body from which it can be made again. Half of it is noise, and half compresses."""
    head = f"{topic} {serial} {size_bytes} ".encode()
    return (head + hashlib.shake_128(head).digest(size_bytes // 2)).ljust(size_bytes, b".")


def serial_of(topic: str, body: bytes) -> int | None:
    """None unless `body_of` made exactly this body for this topic."""
    words = body[:200].split(b" ")[1:3]
    if len(words) < 2 or not all(word.isdigit() for word in words):
        return None
    serial, size_bytes = map(int, words)
    return (
        serial if size_bytes <= len(body) and body == body_of(topic, serial, size_bytes) else None
    )


class Ledger:
    """Messages go by their serials. Each stored copy must be shown to `see` once."""

    def __init__(self, topic: str, findings: Findings, reader: str = "") -> None:
        self.topic = topic
        self._name = f"{topic} {reader}".strip()
        self._findings = findings
        self._states = bytearray()
        self._kinds: dict[int, str] = {}
        self._not_before_ms: dict[int, float] = {}
        self._last_in_order = -1

    def offer(self, serial: int, kind: str, not_before_ms: float = 0) -> None:
        """Before a send: from now on the message may come, and then counts as a `kind`."""
        self._states.extend(bytes(max(serial + 1 - len(self._states), 0)))
        self._states[serial] = _POSSIBLE
        self._kinds[serial] = kind
        self._not_before_ms[serial] = not_before_ms

    def promise(self, serial: int) -> None:
        """After an acknowledgement: it must come, unless that is settled already."""
        if self._states[serial] == _POSSIBLE:
            self._states[serial] = _OWED

    def doubt(self, serial: int) -> None:
        """Before a recall: it need not come."""
        if self._states[serial] == _OWED:
            self._states[serial] = _POSSIBLE

    def forbid(self, serial: int) -> None:
        self._require(self._states[serial] != _SEEN, "forbidden", serial)
        self._states[serial] = _FORBIDDEN
        self._kinds.pop(serial, None)
        self._not_before_ms.pop(serial, None)

    def release(self, serial: int) -> None:
        """Before a commit: it is no longer early."""
        self._not_before_ms.pop(serial, None)

    def see(self, body: bytes, at_ms: float, in_order: bool = False) -> int | None:
        """The serial, if this is the first sight of a message that may come."""
        serial = serial_of(self.topic, body)
        if serial is None:
            self._findings.require(False, "wrong body", f"{self._name}: {body[:60]!r}")
            return None
        state = self._states[serial] if serial < len(self._states) else _UNSENT
        self._require(state != _UNSENT, "never sent", serial)
        self._require(state != _SEEN, "stored twice", serial)
        self._require(state != _FORBIDDEN, "forbidden", serial)
        if state not in (_POSSIBLE, _OWED):
            return None
        early_ms = self._not_before_ms.pop(serial, 0) - at_ms
        self._require(early_ms <= 0, "early", serial, f", by {early_ms} ms")
        if in_order:
            last = self._last_in_order
            self._require(serial > last, "out of order", serial, f", after {last}")
            self._last_in_order = serial
        self._states[serial] = _SEEN
        self._findings.events[self._kinds.pop(serial)] += 1
        return serial

    def owed(self) -> list[int]:
        return [serial for serial in self._kinds if self._states[serial] == _OWED]

    def last_due_ms(self) -> float:
        times = (self._not_before_ms.get(serial, 0) for serial in self.owed())
        return max(filter(math.isfinite, times), default=0)

    def close(self) -> None:
        for serial in self.owed():
            self._require(False, "lost", serial, f" ({self._kinds[serial]})")

    def _require(self, holds: bool, rule: str, serial: int, detail: str = "") -> None:
        self._findings.require(holds, rule, f"{self._name}: message {serial}{detail}")
