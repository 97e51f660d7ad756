"""The C client's consumer, each in a process of tests/client/consumer_driver.c."""

import json
import queue
import subprocess
import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from .producers import Status
from .servers import BUILD_DIR
from .waiting import DEADLINE_S, wait_until
from .wire import as_text

DRIVER = BUILD_DIR / "tests" / "client" / "consumer_driver"


class Failed(Exception):
    """A call returned an error. Its text begins with the name of the status."""

    def __init__(self, status: Status, text: str) -> None:
        super().__init__(f"{status.name}: {text}")
        self.status = status


class Queue(NamedTuple):
    topic: str
    id: int = 0
    broker: str = "broker-a"


@dataclass(frozen=True)
class Message:
    queue: Queue
    offset: int
    log_offset: int
    id: str
    offset_id: str
    body: bytes | None
    fault: str | None
    properties: dict[str, str]
    flag: int
    reconsume_times: int
    born_ms: int
    store_ms: int
    born_host: str
    store_host: str
    seen_ms: int


def _text(spelt: str) -> str:
    """The driver spells each byte as a character."""
    return spelt.encode("latin-1").decode(errors="replace")


def _queue(given: list[Any]) -> Queue:
    return Queue(_text(given[0]), given[1], _text(given[2]))


def _message(given: dict[str, Any]) -> Message:
    converted: dict[str, Any] = {
        "queue": _queue(given["queue"]),
        "body": None if given["body"] is None else given["body"].encode("latin-1"),
        "properties": {_text(name): _text(value) for name, value in given["properties"]},
    }
    return Message(**given | converted)


class Consumer:
    """`received` has every message so far, in the order of delivery; `calls` the listener's."""

    def __init__(self, log_path: Path) -> None:
        self.log_path = log_path
        self.received: list[Message] = []
        self.calls: list[list[Message]] = []
        self.most_calls_at_once = 0
        self._polls = False
        self._replies: queue.Queue[Any] = queue.Queue()
        with log_path.open("wb") as log:
            self._process = subprocess.Popen(
                DRIVER, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Anything but a clean exit is an error, so sanitizer reports fail the test."""
        killed = self._process.returncode is not None
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.close()
            status = self._process.wait(DEADLINE_S)
        finally:
            self.kill()
            self._process.stdout.close()
        if status != 0 and not killed:
            raise RuntimeError(f"the consumer exited with {status}:\n{self.log()[-6000:]}")

    @property
    def pid(self) -> int:
        return self._process.pid

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._reader.join()

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_logged(self, text: str) -> None:
        wait_until(f"'{text}' in {self.log_path}", lambda: text in self.log())

    def call(self, operation: str, **arguments: object) -> Any:
        assert self._process.stdin
        self._process.stdin.write(json.dumps({"op": operation, **arguments}).encode() + b"\n")
        self._process.stdin.flush()
        reply = self._replies.get(timeout=DEADLINE_S)
        if reply is None:
            raise RuntimeError(f"the consumer has ended:\n{self.log()[-6000:]}")
        if "error" in reply:
            raise Failed(Status(reply["status"]), _text(reply["error"]))
        return reply["result"]

    def create(self, **settings: object) -> Self:
        self.call("new", settings={key: as_text(value) for key, value in settings.items()})
        return self

    def subscribe(self, topic: str, tags: str | None = None, sql: str | None = None) -> Self:
        operation = "subscribe" if sql is None else "subscribe_sql"
        self.call(operation, topic=topic, expression=tags or sql)
        return self

    def start(self, style: str) -> Self:
        """`style` is concurrent, orderly, polling, or pollers: threads that poll and commit."""
        self.call(f"start_{style}")
        self._polls = style == "polling"
        return self

    def close(self) -> None:
        self.call("close")

    def poll(self, capacity: int = 32, timeout_ms: int = 50) -> list[Message]:
        messages = list(map(_message, self.call("poll", capacity=capacity, timeout_ms=timeout_ms)))
        self.received += messages
        return messages

    def poll_exactly(self, count: int) -> list[Message]:
        end = len(self.received) + count

        def is_complete() -> bool:
            self.poll(end - len(self.received))
            return len(self.received) == end

        wait_until(f"{count} polled messages", is_complete)
        return self.received[-count:]

    def commit(self, through: Message | None = None) -> None:
        self.call("commit", through=self.received.index(through) if through else -1)

    def queues(self, topic: str) -> list[Queue]:
        return list(map(_queue, self.call("list_queues", topic=topic)))

    def assigned(self, topic: str) -> set[Queue]:
        return {each for each in map(_queue, self.call("assignment")) if each.topic == topic}

    def allocate(
        self, me: str, members: Collection[str], queues: Collection[Queue], circle: bool
    ) -> list[Queue]:
        share = self.call("allocate", me=me, members=members, queues=queues, circle=circle)
        return list(map(_queue, share))

    def bodies(self) -> list[bytes | None]:
        return [message.body for message in list(self.received)]

    def wait_for(self, wanted: Iterable[bytes]) -> list[bytes | None]:
        """Wait until all these bodies have come, through any faults, and return all so far."""
        missing = set(wanted)

        def have_come() -> bool:
            if self._polls:
                try:
                    self.poll()
                except Failed:
                    return False
            missing.difference_update(self.bodies())
            return not missing

        try:
            wait_until("messages", have_come)
        except TimeoutError as error:
            error.add_note(f"{len(missing)} never came, such as {min(missing)!r}\n{self.log()}")
            raise
        return self.bodies()

    def _read(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            if not line.endswith(b"\n"):
                break  # It was killed.
            event = json.loads(line)
            if "delivered" not in event:
                self._replies.put(event)
                continue
            self.most_calls_at_once = max(self.most_calls_at_once, event["calls"])
            self.calls.append(list(map(_message, event["delivered"])))
            self.received += self.calls[-1]
        self._replies.put(None)
