"""The clients of one group, which send and consume until they are stopped, and keep its history.

The official clients go by the name servers. Beside them, each broker has a writer and a reader that
stay with it whatever its role, and that no partition stops: they take whatever a deposed master or
a slave is willing to acknowledge or to show.
"""

import itertools
import random
import threading
import time
from base64 import b64encode
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict

from compat.clients import Endpoint, Message, Received, unique
from compat.drivers import ClientError
from support.codes import Response
from support.wire import pull_request, send_request

from .group import QUEUES, TOPIC
from .history import History, Kind, Place, Read, Send

PAUSE_S = 0.1
STARVED_S = 4
REREAD = 64
SUBSCRIPTION = {
    "topic": TOPIC,
    "tags": "*",
    "model": "CLUSTERING",
    "start": "CONSUME_FROM_FIRST_OFFSET",
    "timestamp": "20000101000000",
}


class Workload:
    """`progress` counts what each client has had acknowledged, or has read."""

    def __init__(self, group, drivers, seed):
        self.history = History(subscribers=[f"{client}-consumer" for client in drivers])
        self.producers = [f"{client}-producer" for client in drivers]
        self.progress = Counter()
        self._group = group
        self._drivers = drivers
        self._seed = seed
        self._numbers = itertools.count()
        self._hurry_until = 0
        self._sends_end = threading.Event()
        self._reads_end = threading.Event()
        self._pool = ThreadPoolExecutor(3 * len(drivers) + 2 * len(group.members))
        self._senders, self._readers, self._endpoints = [], [], []

    def start(self):
        for client in self._drivers:
            # With no retries, a body that is stored twice is the broker's doing.
            producer = self._open(client, "producer", retries=0)
            transactor = self._open(client, "transactor", retries=0)
            self._senders += [
                self._pool.submit(self._produce, f"{client}-producer", producer, _timing),
                self._pool.submit(self._produce, f"{client}-transactor", transactor, _verdicts),
            ]
            self._readers.append(self._pool.submit(self._consume, client))
        for member in self._group.members:
            self._senders.append(self._pool.submit(self._write, member))
            self._readers.append(self._pool.submit(self._read, member))

    def hurry(self, seconds):
        """Have the writers send without a pause, so that a fault finds messages on their way."""
        self._hurry_until = time.monotonic() + seconds

    def check_alive(self):
        for task in (*self._senders, *self._readers):
            if task.done():
                task.result()

    def stop_sending(self):
        self._sends_end.set()
        for task in self._senders:
            task.result()

    def stop_reading(self):
        self._reads_end.set()
        for task in self._readers:
            task.result()

    def close(self):
        self._sends_end.set()
        self._reads_end.set()
        self._pool.shutdown()
        for endpoint in self._endpoints:
            endpoint.close()

    def _open(self, client, role, **options):
        options |= {"timeout_ms": 3000, "hurried": True}
        endpoint = _Endpoint(self._drivers[client], self._group.namesrv_address, role, **options)
        self._endpoints.append(endpoint)
        return endpoint

    def _new_send(self, name, kind):
        send = Send(f"{name}/{next(self._numbers)}", kind)
        self.history.sends.append(send)
        return send

    def _acknowledge(self, name, send, place):
        send.acknowledged = True
        send.place = place if send.kind == Kind.PLAIN else None
        self.progress[name] += 1

    def _note_read(self, name, place, body):
        self.history.reads.add(Read(name, place, text_of(body)))
        self.progress[name] += 1

    def _produce(self, name, endpoint, choose):
        chance = random.Random(f"{self._seed} {name}")
        while not self._sends_end.wait(chance.uniform(0, 2 * PAUSE_S)):
            kind, properties = choose(chance)
            send = self._new_send(name, kind)
            with suppress(ClientError):
                result = endpoint.send(Message(_padded(send.body, chance), properties=properties))
                if result["status"] == "SEND_OK":
                    self._acknowledge(name, send, Place(result["queue"]["id"], result["offset"]))

    def _consume(self, client):
        """A push consumer takes 30 s to give up a pull that has been lost. This one is restarted
        sooner, and so goes on from the offsets that the group has kept for it."""
        name = f"{client}-consumer"
        identity = {"name": unique(name), "group": name}

        def note(messages):
            for message in messages:
                self._note_read(name, Place(message.queue.id, message.offset), message.body)
            return messages

        patience_s = STARVED_S
        while not self._reads_end.wait(PAUSE_S):
            try:
                consumer = self._open(client, "push", **identity, **SUBSCRIPTION)
            except ClientError:  # It has found no route.
                continue
            end = time.monotonic() + patience_s
            patience_s = min(
                2 * patience_s, 4 * STARVED_S
            )  # On a busy machine it may need longer to get going.
            while not self._reads_end.wait(2 * PAUSE_S) and time.monotonic() < end:
                if note(consumer.take()):
                    patience_s = STARVED_S
                    end = time.monotonic() + STARVED_S
            note(consumer.close_and_take())

    def _write(self, member):
        name = f"writer-{member}"
        chance = random.Random(f"{self._seed} {name}")
        while not self._sends_end.wait(PAUSE_S):
            with suppress(OSError), member.connect() as connection:
                while not self._sends_end.is_set():
                    count = 16 if time.monotonic() < self._hurry_until else 2
                    if not self._write_some(name, connection, count, chance) or count == 2:
                        time.sleep(PAUSE_S)

    def _write_some(self, name, connection, count, chance):
        """Returns whether all were acknowledged."""
        pending = {}
        for _ in range(count):
            kind, properties = _timing(chance)
            send = self._new_send(name, kind)
            body = _padded(send.body, chance)
            command = send_request(TOPIC, body, chance.randrange(QUEUES), properties)
            pending[connection.submit(command)] = send
        for _ in pending:
            reply = connection.read()
            if reply.code == Response.SUCCESS:
                place = Place(int(reply.fields["queueId"]), int(reply.fields["queueOffset"]))
                self._acknowledge(name, pending[reply.opaque], place)
        return all(send.acknowledged for send in pending.values())

    def _read(self, member):
        offsets = [0] * QUEUES
        while not self._reads_end.wait(PAUSE_S):
            with suppress(OSError), member.connect() as connection:
                self._follow(f"reader-{member}", connection, offsets)
            offsets = [max(offset - REREAD, 0) for offset in offsets]

    def _follow(self, name, connection, offsets):
        def poll(queue):
            return connection.submit(pull_request(TOPIC, queue, offsets[queue], hold_ms=1000))

        polls = {poll(queue): queue for queue in range(QUEUES)}
        while not self._reads_end.is_set():
            reply = connection.read()
            queue = polls.pop(reply.opaque)
            if reply.code == Response.SUCCESS:
                for record in reply.records():
                    self._note_read(name, Place(queue, record.queue_offset), record.body)
                offsets[queue] = int(reply.fields["nextBeginOffset"])
            time.sleep(PAUSE_S / 10 if reply.code == Response.SUCCESS else PAUSE_S)
            polls[poll(queue)] = queue


class _Endpoint(Endpoint):
    def send(self, message):
        encoded = asdict(message) | {"body": b64encode(message.body).decode()}
        return self._call("send", mode="sync", topic=TOPIC, messages=[encoded])[0]

    def take(self):
        return [Received.of(message) for message in self._call("take")]

    def close_and_take(self):
        self._open = False
        return [Received.of(message) for message in self._call("close_and_take")]


def text_of(body):
    return body.rstrip(b".").decode()


def _padded(text, chance):
    return text.encode() + b"." * chance.randrange(600)


def _timing(chance):
    return chance.choices(
        [
            (Kind.PLAIN, {}),
            (Kind.DELAYED, {"DELAY": str(chance.randint(1, 4))}),
            (Kind.TIMED, {"TIMER_DELAY_MS": str(chance.randint(1, 5000))}),
        ],
        weights=[6, 1, 1],
    )[0]


def _verdicts(chance):
    """Some transactions stay open for a check or two. None ever changes its verdict."""
    kind, verdict = chance.choice([(Kind.COMMITTED, "commit"), (Kind.ROLLED_BACK, "rollback")])
    return kind, {"verdicts": " ".join(["unknown"] * chance.randrange(3) + [verdict] * 100)}
