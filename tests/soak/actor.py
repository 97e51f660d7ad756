"""What the workloads share. An actor has its own topics, connections and ledgers.

In a round each actor takes one step, all of them at once. A restart may cut a step at any request,
so an actor notes what it is about to ask before it asks.
"""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

from support.codes import Response
from support.records import Record
from support.servers import Broker
from support.waiters import now_ms
from support.wire import Command, Connection, pull_request, send_request

from .ledger import Findings, Ledger, body_of
from .plan import ROUND_S, Plan

FOREVER_MS = 3_600_000  # A poll that is not woken outlasts the connection's patience.


@dataclass
class Scene:
    """It changes only between rounds."""

    plan: Plan
    broker: Broker
    round: int = 0
    round_s: float = ROUND_S  # The mean so far.
    kills: int = 0
    is_draining: bool = False  # Nothing new is sent, and what is owed is awaited.
    log: range = range(0)  # The offsets that the segments span.
    cold: set[int] = field(default_factory=set)  # Where those begin that are compressed.

    def look_at_log(self) -> None:
        files = [
            path for path in (self.broker.store / "commitlog").iterdir() if path.stem.isdigit()
        ]
        starts = [int(path.stem) for path in files]
        self.log = range(min(starts), max(starts) + self.plan.segment_bytes)
        self.cold = {int(path.stem) for path in files if path.suffix == ".lz4"}


@dataclass
class Cursor:
    """A reader's place in a queue. It outlives restarts, so no offset is read twice."""

    topic: str
    group: str
    queue_id: int = 0
    expression: str | None = "*"  # None for that of the group's heartbeat.
    expression_type: str = "TAG"
    offset: int = 0

    def pull(self, hold_ms: int = 0, most: int = 32) -> Command:
        return pull_request(
            self.topic,
            self.queue_id,
            self.offset,
            group=self.group,
            count=most,
            tags=self.expression,
            hold_ms=hold_ms,
            commit=self.offset,
            expressionType=self.expression_type,
        )

    def take(self, response: Command) -> list[Record]:
        """Refused if retention or a restart has moved the queue from under the reader."""
        is_empty = response.code in (Response.PULL_NOT_FOUND, Response.PULL_RETRY_IMMEDIATELY)
        records = [] if is_empty else response.ok().records()
        self.offset = int(response.fields["nextBeginOffset"])
        return records

    def read(self, connection: Connection) -> Iterator[Record]:
        """To the queue's end. Make no request meanwhile: if that were cut, records would be too."""
        while True:
            response = connection.call(self.pull())
            yield from self.take(response)
            if self.offset >= int(response.fields["maxOffset"]):
                return


class Actor(ABC):
    topic: str
    events: tuple[str, ...]  # What must have happened by the end.

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.chance = random.Random(f"{scene.plan.seed} {type(self).__name__}")
        self.findings = Findings()
        self.findings.expect(*self.events)
        self.ledgers: list[Ledger] = []
        self.serials = count()
        self._connections: dict[str, Connection] = {}

    def prepare(self) -> None:
        self.connection().create_topic(self.topic)

    @abstractmethod
    def produce(self) -> None: ...

    @abstractmethod
    def consume(self) -> None: ...

    def step(self) -> None:
        if not self.scene.is_draining:
            self.produce()
        self.consume()

    def new_ledger(self, reader: str = "") -> Ledger:
        self.ledgers.append(Ledger(self.topic, self.findings, reader))
        return self.ledgers[-1]

    def connection(self, role: str = "producer") -> Connection:
        if role not in self._connections:
            self._connections[role] = self.scene.broker.connect(self.chance.random() < 0.5)
        return self._connections[role]

    def disconnect(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def body(self, serial: int) -> bytes:
        return body_of(self.topic, serial, self.chance.randrange(1000))

    def message(
        self, serial: int, properties: Mapping[str, str] | None = None, queue_id: int = 0
    ) -> Command:
        unique = {"UNIQ_KEY": f"{self.topic}-{serial}", **(properties or {})}
        return send_request(self.topic, self.body(serial), queue_id, unique)

    def send(self, command: Command, ledger: Ledger, *serials: int) -> Command:
        reply = self.connection().call(command).ok()
        for serial in serials:
            ledger.promise(serial)
        return reply

    def read(self, cursor: Cursor, ledger: Ledger, in_order: bool = False) -> dict[int, Record]:
        """The messages that were new, by their serials."""
        fresh = {}
        for record in cursor.read(self.connection("consumer")):
            # A record that has waited is stored anew, so its time is that of its delivery.
            serial = ledger.see(record.body, min(record.store_ms, now_ms()), in_order)
            if serial is not None:
                fresh[serial] = record
        return fresh
