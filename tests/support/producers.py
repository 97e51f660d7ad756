"""The C producer, as a child process: tests/client/producer_driver.c."""

import json
import os
import select
import subprocess
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any, Self

from .servers import BUILD_DIR
from .waiting import DEADLINE_S
from .wire import Command, as_text, pull_request

UNKNOWN, COMMIT, ROLLBACK = range(3)


class Status(IntEnum):
    """rj_status."""

    OK = 0
    EINVAL = 1
    ENOTFOUND = 2
    ETOOBIG = 3
    EIO = 6
    ECORRUPT = 7
    EBUSY = 8
    EAGAIN = 9
    ETIMEDOUT = 10
    ENETWORK = 11
    EPROTO = 12
    EREFUSED = 13
    EDENIED = 14


class Failed(Exception):
    def __init__(self, outcome: Any) -> None:
        self.status = Status(outcome["status"])
        super().__init__(f"{self.status.name}: {outcome['error']}")


def ok(outcome: Any) -> Any:
    if outcome["status"] != Status.OK:
        raise Failed(outcome)
    return outcome


class Producer:
    """Settings have the library's keys; `answersChecks` installs the transaction check callback.

    A message is a mapping of "topic", "body", and the names of the library's setters.
    """

    # A loaded machine must not fail a test that is not about time.
    PATIENT = dict.fromkeys(
        ("sendMsgTimeout", "mqClientApiTimeout", "connectTimeoutMillis"), 30_000
    )

    def __init__(self, settings: Mapping[str, object], **environment: str) -> None:
        arguments = [f"{k}={as_text(v)}" for k, v in {**self.PATIENT, **settings}.items()]
        self._process = subprocess.Popen(
            [BUILD_DIR / "tests" / "client" / "producer_driver", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment,
        )
        try:
            ok(self._read())
        except Failed:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.returncode is None:
            self.close()

    def close(self) -> Any:
        """Close the producer, which must end cleanly, and return the events that were left."""
        try:
            output, _ = self._process.communicate(timeout=DEADLINE_S)
        finally:
            self._process.kill()
        if self._process.wait() != 0:
            raise RuntimeError(f"the driver exited with {self._process.returncode}")
        return json.loads(output)

    def call(self, operation: str, **arguments: object) -> Any:
        assert self._process.stdin
        self._process.stdin.write(json.dumps({"op": operation, **arguments}).encode() + b"\n")
        self._process.stdin.flush()
        return self._read()

    def attempt(self, messages: Iterable[Mapping[str, object]], mode: str = "sync") -> Any:
        """The outcome of each call. The modes are sync, async, oneway, batch and half."""
        return self.call("send", mode=mode, messages=list(messages))

    def send_all(self, messages: Iterable[Mapping[str, object]], mode: str = "sync") -> Any:
        return [ok(outcome) for outcome in self.attempt(messages, mode)]

    def send(self, topic: str, body: str = "body", mode: str = "sync", **more: object) -> Any:
        return self.send_all([{"topic": topic, "body": body, **more}], mode)[0]

    def flush(self) -> Any:
        """Wait for the queue to empty, and return the events so far."""
        ok(self.call("flush", timeout_ms=-1))
        return self.call("events")

    def fetch(self, address: str, command: Command) -> Any:
        return ok(self.call("fetch", address=address, code=command.code, fields=command.fields))

    def read(self, address: str, topic: str, queue_id: int = 0) -> list[Any]:
        """All of a queue, as the library's accessors show it."""
        found: list[Any] = []
        while more := self.fetch(address, pull_request(topic, queue_id, len(found)))["messages"]:
            found += more
        return found

    def _read(self) -> Any:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], 2 * DEADLINE_S)[0]:
            self._process.kill()
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"the driver ended with {self._process.wait()}")
        return json.loads(line)
