"""Actors whose messages enter their queues at once."""

import zlib
from collections import deque

from support.codes import Request
from support.records import log_offset_of
from support.waiters import now_ms
from support.wire import Command, batch_request, create_topic_request, request, send_request

from .actor import Actor, Cursor, Scene
from .ledger import body_of

COMPRESSED_BY_ZLIB = 0x301


class Plain(Actor):
    topic = "plain"
    events = ("Plain", "Batched", "Oneway", "Compressed", "Large")

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.ledger = self.new_ledger()
        self.cursors = [Cursor(self.topic, "plain", queue_id) for queue_id in range(4)]

    def produce(self) -> None:
        queue_id = self.chance.randrange(len(self.cursors))
        oneway = self._offer("Oneway")
        self.connection().submit(self.message(oneway, queue_id=queue_id), oneway=True)
        # A connection's sends are stored in order, so this reply vouches for the oneway too.
        serial = self._offer("Plain")
        self.send(self.message(serial, queue_id=queue_id), self.ledger, oneway, serial)

        serials = [self._offer("Plain") for _ in range(8)]
        sends = [self.message(each, queue_id=each % len(self.cursors)) for each in serials]
        for serial, reply in zip(serials, self.connection().pipeline(sends), strict=True):
            reply.ok()
            self.ledger.promise(serial)

        serials = [self._offer("Batched") for _ in range(self.chance.randint(2, 10))]
        entries = [(self.body(each), {"UNIQ_KEY": f"batched-{each}"}) for each in serials]
        self.send(batch_request(self.topic, entries, queue_id), self.ledger, *serials)

        serial = self._offer("Compressed")
        body = zlib.compress(body_of(self.topic, serial, 5000))
        self.send(send_request(self.topic, body, f=COMPRESSED_BY_ZLIB), self.ledger, serial)

        if self.scene.round % 20 == 0:
            serial = self._offer("Large")
            most_bytes = self.scene.plan.segment_bytes // 4
            body = body_of(self.topic, serial, self.chance.randint(most_bytes // 4, most_bytes))
            self.send(send_request(self.topic, body, queue_id), self.ledger, serial)

    def consume(self) -> None:
        for cursor in self.cursors:
            for record in cursor.read(self.connection("consumer")):
                is_compressed = record.sys_flag & COMPRESSED_BY_ZLIB == COMPRESSED_BY_ZLIB
                body = zlib.decompress(record.body) if is_compressed else record.body
                self.ledger.see(body, now_ms())

    def _offer(self, kind: str) -> int:
        serial = next(self.serials)
        self.ledger.offer(serial, kind)
        return serial


class Idempotent(Actor):
    """Each message is sent again in the next round, whether or not it was answered."""

    topic = "idempotent"
    events = ("Idempotent", "Resends given the first reply")

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.ledger = self.new_ledger()
        self.cursor = Cursor(self.topic, "idempotent")
        self.to_resend: dict[int, Command] = {}
        self.first_ids: dict[int, str] = {}

    def prepare(self) -> None:
        window = "+idempotence.seconds=86400"
        self.connection().call(create_topic_request(self.topic, attributes=window)).ok()

    def produce(self) -> None:
        for serial, command in list(self.to_resend.items()):
            second = self.send(command, self.ledger, serial).fields["msgId"]
            del self.to_resend[serial]
            if first := self.first_ids.pop(serial, None):
                self.findings.require(first == second, "resend", f"{first} became {second}")
                self.findings.events["Resends given the first reply"] += 1
        for _ in range(3):
            serial = next(self.serials)
            self.ledger.offer(serial, "Idempotent")
            self.to_resend[serial] = command = self.message(serial)
            self.first_ids[serial] = self.send(command, self.ledger, serial).fields["msgId"]

    def consume(self) -> None:
        self.read(self.cursor, self.ledger)


class Archive(Actor):
    """Its messages are read, and sought by key, only when a third of the store lies after them."""

    topic = "archive"
    events = ("Read late", "Read from a cold segment", "Found by key")

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.ledger = self.new_ledger()
        self.cursor = Cursor(self.topic, "archive")
        self.unread: deque[Command] = deque()  # Their replies.

    def produce(self) -> None:
        serial = next(self.serials)
        self.ledger.offer(serial, "Read late")
        message = self.message(serial, {"KEYS": f"key-{serial}"})
        self.unread.append(self.send(message, self.ledger, serial))

    def consume(self) -> None:
        scene = self.scene
        old = scene.log.stop - (0 if scene.is_draining else scene.plan.store_bytes // 3)
        while self.unread and log_offset_of(self.unread[0].fields["msgId"]) < old:
            if self.cursor.offset > int(self.unread[0].fields["queueOffset"]):
                self.unread.popleft()
            else:
                self._read_next()

    def _read_next(self) -> None:
        connection = self.connection("consumer")
        [record] = self.cursor.take(connection.call(self.cursor.pull(most=1)))
        serial = self.ledger.see(record.body, now_ms())
        segment = record.log_offset - record.log_offset % self.scene.plan.segment_bytes
        self.findings.events["Read from a cold segment"] += segment in self.scene.cold
        query = {"topic": self.topic, "key": f"key-{serial}", "maxNum": 32}
        found = connection.call(
            request(Request.QUERY_MESSAGE, **query, beginTimestamp=0, endTimestamp=2**62)
        )
        records = found.ok().records()
        self.findings.require(records == [record], "query", f"{len(records)} for key-{serial}")
        self.findings.events["Found by key"] += 1
