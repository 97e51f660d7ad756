"""The ramjet program, run as a script would run it, or at a terminal."""

import json
import os
import pty
import select
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from .codes import Request
from .servers import BUILD_DIR, Broker
from .waiting import DEADLINE_S
from .wire import Connection, request

PROGRAM = BUILD_DIR / "ramjet"


@dataclass(frozen=True)
class Outcome:
    raw: bytes
    err: str

    @property
    def out(self) -> str:
        return self.raw.decode()

    @property
    def lines(self) -> list[str]:
        return self.out.split("\n")[:-1]

    @property
    def rows(self) -> list[list[str]]:
        return [line.split() for line in self.lines]


class CommandLine:
    """Runs ramjet against name servers, and checks its exit status."""

    def __init__(self, name_servers: str) -> None:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RAMJET_")}
        self.environment = inherited | {"NAMESRV_ADDR": name_servers, "TZ": "UTC"}

    def __call__(
        self,
        *arguments: object,
        stdin: bytes = b"",
        status: int = 0,
        environment: Mapping[str, str] | None = None,
    ) -> Outcome:
        done = subprocess.run(
            [PROGRAM, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            env=self.environment | dict(environment or {}),
            timeout=DEADLINE_S,
            check=False,
        )
        if done.returncode != status:
            raise AssertionError(f"exit status {done.returncode}: {done.stdout!r} {done.stderr!r}")
        return Outcome(done.stdout, done.stderr.decode())

    def json_lines(self, *arguments: object, **options: Any) -> list[Any]:
        return [json.loads(line) for line in self(*arguments, "--json", **options).lines]

    def json(self, *arguments: object, **options: Any) -> Any:
        (value,) = self.json_lines(*arguments, **options)
        return value

    def complaint(self, *arguments: object, status: int = 3, **options: Any) -> str:
        """The one line of a command that fails with no output."""
        outcome = self(*arguments, status=status, **options)
        if outcome.raw or outcome.err.count("\n") != 1:
            raise AssertionError(f"more than one line of complaint: {outcome}")
        return outcome.err

    def at_terminal(self, *arguments: object) -> "Terminal":
        return Terminal([str(PROGRAM), *map(str, arguments)], self.environment)


class Terminal:
    """A process with a terminal for all three streams. `shown` is what it has printed so far."""

    def __init__(self, command: list[str], environment: Mapping[str, str]) -> None:
        self._ours, its = pty.openpty()
        self.process = subprocess.Popen(command, stdin=its, stdout=its, stderr=its, env=environment)
        os.close(its)
        self.shown = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def type(self, text: str) -> None:
        os.write(self._ours, text.encode())

    def expect(self, text: str) -> None:
        while text.encode() not in self.shown:
            if not self._read():
                raise AssertionError(f"it ended without {text!r}: {self.shown!r}")

    def finish(self) -> int:
        while self._read():
            pass
        return self.process.wait(DEADLINE_S)

    def _read(self) -> bool:
        if not select.select([self._ours], [], [], DEADLINE_S)[0]:
            raise TimeoutError(f"nothing follows {self.shown!r}")
        try:
            self.shown += os.read(self._ours, 65536)
        except OSError:  # Its side is closed.
            return False
        return True


def make_dead_letters(connection: Connection, group: str, topic: str) -> None:
    """Gives up on all of a topic's first queue, as a consumer of `group` would."""
    fields = {"group": group, "originTopic": topic, "delayLevel": -1, "maxReconsumeTimes": 16}
    for record in connection.pull_all(topic):
        give_up = request(Request.CONSUMER_SEND_MSG_BACK, offset=record.log_offset, **fields)
        connection.call(give_up).ok()


def against(broker: Broker) -> CommandLine:
    return CommandLine(broker.namesrv_address)
