"""Pipelined sends, as fast as the sockets take them, and a ledger of what was acknowledged."""

import random
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

from .codes import Response
from .records import Record, log_offset_of
from .servers import Server
from .waiting import DEADLINE_S
from .wire import Command, Connection, batch_request, send_request

_ROUND = b"<round>"


class Burst:
    """Singles and batches, encoded once. Each round stamps its number into the bodies."""

    def __init__(self, topic: str, queues: int, count: int, seed: int) -> None:
        chance = random.Random(seed)
        self.sends: list[tuple[int, list[bytes]]] = []
        frames = []
        for number in range(count):
            queue_id = chance.randrange(queues)
            bodies = [
                b"%s %d %d %d " % (_ROUND, seed, number, part) + bytes(chance.randrange(1000))
                for part in range(chance.choice([1, 1, 1, 1, 2, 5]))
            ]
            if len(bodies) == 1:
                command = send_request(topic, bodies[0], queue_id)
            else:
                command = batch_request(topic, [(body, {}) for body in bodies], queue_id)
            self.sends.append((queue_id, bodies))
            frames.append(replace(command, opaque=number).encode())
        self.frames = b"".join(frames)


class Load:
    """Plays rounds of one burst on each of several connections, and keeps the promises made."""

    def __init__(self, topic: str, queues: int, connections: int, count: int) -> None:
        self.topic = topic
        self.queues = queues
        self.sends_per_round = connections * count
        self.refusals: list[Command] = []
        # By queue and queue offset: the body and the log offset.
        self.promised: dict[int, dict[int, tuple[bytes, int]]] = defaultdict(dict)
        self._bursts = [Burst(topic, queues, count, seed) for seed in range(connections)]
        self._rounds = 0

    def play(
        self, server: Server, interrupt: Callable[[], None] | None = None, after: int = 1
    ) -> int:
        """Play a round, calling `interrupt` once `after` replies are in. Count the successes."""
        self._rounds += 1
        stamp = b"%07d" % self._rounds
        replies = threading.Semaphore(0)

        def write(connection: Connection, burst: Burst) -> None:
            with suppress(ConnectionError):
                connection.write(burst.frames.replace(_ROUND, stamp))

        def read(connection: Connection, burst: Burst) -> list[Command]:
            got: list[Command] = []
            with suppress(ConnectionError):
                while len(got) < len(burst.sends):
                    got.append(connection.read())
                    replies.release()
            return got

        with ExitStack() as stack:
            connections = [stack.enter_context(server.connect()) for _ in self._bursts]
            pool = stack.enter_context(ThreadPoolExecutor(2 * len(connections)))
            answers = pool.map(read, connections, self._bursts)
            writes = pool.map(write, connections, self._bursts)
            if interrupt:
                if not all(replies.acquire(timeout=DEADLINE_S) for _ in range(after)):
                    raise TimeoutError(f"waited for {after} replies")
                interrupt()
            list(writes)
            pairs = zip(self._bursts, answers, strict=True)
            return sum(self._note(burst, stamp, got) for burst, got in pairs)

    def check(self, connection: Connection, starts: Sequence[int] = ()) -> list[list[Record]]:
        """Read each queue from its entry in `starts`, or from 0. It must have no gap, and hold
        every acknowledged message at the offsets that the reply gave."""
        queues = []
        for queue_id in range(self.queues):
            start = starts[queue_id] if starts else 0
            records = connection.pull_all(self.topic, queue_id, start)
            end = start + len(records)
            assert [record.queue_offset for record in records] == list(range(start, end))
            promised = self.promised[queue_id]
            assert max(promised, default=-1) < end, f"queue {queue_id} has lost its end"
            for record in records:
                found = (record.body, record.log_offset)
                assert promised.get(record.queue_offset, found) == found
            queues.append(records)
        return queues

    def _note(self, burst: Burst, stamp: bytes, replies: list[Command]) -> int:
        successes = [reply for reply in replies if reply.code == Response.SUCCESS]
        self.refusals += [reply for reply in replies if reply.code != Response.SUCCESS]
        for reply in successes:
            queue_id, bodies = burst.sends[reply.opaque]
            ids = reply.fields["msgId"].split(",")
            first = int(reply.fields["queueOffset"])
            for offset, (body, message_id) in enumerate(zip(bodies, ids, strict=True), first):
                assert offset not in self.promised[queue_id], "one offset was promised twice"
                stamped = body.replace(_ROUND, stamp)
                self.promised[queue_id][offset] = (stamped, log_offset_of(message_id))
        return len(successes)
