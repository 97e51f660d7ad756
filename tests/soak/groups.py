"""Actors that try what the broker does for consumers: locks, offsets, filters and replies."""

from dataclasses import replace

from support.codes import Request, Response
from support.waiters import now_ms
from support.wire import (
    Command,
    dump_json,
    heartbeat_request,
    producer_heartbeat_request,
    request,
    send_request,
)

from .actor import FOREVER_MS, Actor, Cursor, Scene


class Ordered(Actor):
    """Two members hand one queue back and forth, by its lock and its committed offset."""

    topic = group = "ordered"
    events = ("Ordered", "Locks denied to a second member", "Committed offsets read back")

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.ledger = self.new_ledger()
        self.cursor = Cursor(self.topic, self.group)
        self.committed = 0
        self.kills_at_commit = 0

    def produce(self) -> None:
        serials = [next(self.serials) for _ in range(6)]
        for serial in serials:
            self.ledger.offer(serial, "Ordered")
        sends = [self.message(serial, {"__SHARDINGKEY": "all"}) for serial in serials]
        for serial, reply in zip(serials, self.connection().pipeline(sends), strict=True):
            reply.ok()
            self.ledger.promise(serial)

    def consume(self) -> None:
        owner, other = ("a", "b") if self.scene.round // 8 % 2 else ("b", "a")
        self._claim(Request.UNLOCK_BATCH_MQ, other)
        self.findings.require(self._lock(owner), "lock", f"{owner} was denied a free queue")
        self.findings.require(not self._lock(other), "lock", f"{other} got the queue of {owner}")
        self.findings.events["Locks denied to a second member"] += 1

        stored = self.connection(owner).consumer_offset(self.group, self.topic) or 0
        least = self.committed if self.kills_at_commit == self.scene.kills else 0
        case = f"{stored}, where {least} was committed and {self.cursor.offset} read"
        self.findings.require(least <= stored <= self.cursor.offset, "offset", case)
        self.findings.events["Committed offsets read back"] += least > 0

        self.read(self.cursor, self.ledger, in_order=True)
        self.connection(owner).commit_offset(self.group, self.topic, 0, self.cursor.offset)
        self.committed, self.kills_at_commit = self.cursor.offset, self.scene.kills

    def _lock(self, member: str) -> bool:
        return bool(self._claim(Request.LOCK_BATCH_MQ, member).json()["lockOKMQSet"])

    def _claim(self, code: int, member: str) -> Command:
        queue = {"brokerName": self.scene.broker.name, "topic": self.topic, "queueId": 0}
        body = {"consumerGroup": self.group, "clientId": member, "mqSet": [queue]}
        return self.connection(member).call(request(code, dump_json(body))).ok()


class Filtered(Actor):
    """One group filters by the tags in its pulls, and one by the SQL92 in its heartbeat."""

    topic = "filtered"
    events = ("Let through by tag", "Let through by SQL92", "Held back by a filter")
    SQL = "TAGS <> 'red' AND size BETWEEN 20 AND 79"

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.by_tag, self.by_sql = self.new_ledger("by tag"), self.new_ledger("by SQL92")
        self.tag_cursor = Cursor(self.topic, "by-tag", 0, "red || blue")
        self.sql_cursor = Cursor(self.topic, "by-sql", 0, None, "SQL92")

    def produce(self) -> None:
        for _ in range(5):
            serial = next(self.serials)
            tag, size = self.chance.choice(("red", "green", "blue")), self.chance.randrange(100)
            for ledger, kind, matches in (
                (self.by_tag, "Let through by tag", tag != "green"),
                (self.by_sql, "Let through by SQL92", tag != "red" and 20 <= size <= 79),
            ):
                ledger.offer(serial, kind)
                if not matches:
                    ledger.forbid(serial)
                    self.findings.events["Held back by a filter"] += 1
            self.send(self.message(serial, {"TAGS": tag, "size": str(size)}), self.by_tag, serial)
            self.by_sql.promise(serial)

    def consume(self) -> None:
        self.read(self.tag_cursor, self.by_tag)
        beat = heartbeat_request("sifter", "by-sql", {self.topic: self.SQL}, expressionType="SQL92")
        self.connection("consumer").call(beat).ok()
        self.read(self.sql_cursor, self.by_sql)


class RequestReply(Actor):
    """The responder waits in a long poll, and echoes each request."""

    topic = "requests"
    events = ("Requests", "Replies", "Long polls woken")

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.requests, self.replies = self.new_ledger(), self.new_ledger("replies")
        self.cursor = Cursor(self.topic, "responders")

    def produce(self) -> None:
        requester, responder = self.connection(), self.connection("consumer")
        requester.call(producer_heartbeat_request("requester", "requesters")).ok()
        self.consume()
        poll = responder.submit(self.cursor.pull(FOREVER_MS))
        responder.max_offset(self.topic)  # By its answer, the poll is being held.
        serial = next(self.serials)
        self.requests.offer(serial, "Requests")
        address = {"CORRELATION_ID": str(serial), "REPLY_TO_CLIENT": "requester"}
        self.send(self.message(serial, address), self.requests, serial)
        [asked] = self.cursor.take(responder.response(poll))
        self.requests.see(asked.body, now_ms())
        self.findings.events["Long polls woken"] += 1

        self.replies.offer(serial, "Replies")
        properties = address | {"MSG_TYPE": "reply"}
        reply = send_request("DefaultCluster_REPLY_TOPIC", asked.body, 0, properties)
        replying = responder.submit(replace(reply, code=Request.SEND_REPLY_MESSAGE_V2))
        pushed = requester.next_request()
        self.replies.see(pushed.body, now_ms())
        requester.answer(pushed, Command(Response.SUCCESS))
        responder.response(replying)  # An error if the line above took 10 s, which is no fault.

    def consume(self) -> None:
        self.read(self.cursor, self.requests)
