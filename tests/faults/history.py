"""What the clients of one group did and saw, and what the group held in the end."""

import time
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    PLAIN = "plain"
    DELAYED = "delayed"
    TIMED = "timed"
    COMMITTED = "committed"
    ROLLED_BACK = "rolled back"


class Place(NamedTuple):
    queue: int
    offset: int

    def __str__(self):
        return f"queue {self.queue} offset {self.offset}"


@dataclass
class Send:
    """Each body is sent once, and never again after a failure. Only SEND_OK acknowledges it. Until
    then it may or may not be stored. Only a plain message's acknowledgement tells its place."""

    body: str
    kind: Kind
    acknowledged: bool = False
    place: Place | None = None
    time: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Read:
    reader: str
    place: Place
    body: str
    time: float = field(default_factory=time.time, compare=False)


@dataclass
class History:
    """`subscribers` are the readers that are owed every message. `queues` has what each replica
    serves in the end, and `logs` has its CommitLog."""

    sends: list[Send] = field(default_factory=list)
    reads: set[Read] = field(default_factory=set)
    subscribers: list[str] = field(default_factory=list)
    master: str = ""
    queues: dict[str, dict[Place, str]] = field(default_factory=dict)
    logs: dict[str, bytes] = field(default_factory=dict)


def clock(seconds):
    """A time as the servers' logs have it."""
    return time.strftime("%H:%M:%S", time.gmtime(seconds)) + f".{int(seconds % 1 * 1000):03}"
