"""A server that speaks another protocol, and is driven by its own benchmark client."""

import fcntl
import os
import resource
import shutil
import socket
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypedDict

from support.servers import PortBlock
from support.waiting import wait_until

from .process import pinned
from .subjects import Subject

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ramjet"
TOPIC = "load"
DEADLINE_S = 300


class Sent(TypedDict):
    """What a benchmark client says of its run."""

    messages: int
    requests: int
    elapsed_s: float
    messages_per_s: float


class Peer(Subject, ABC):
    is_broker = False

    def __init__(self, directory: Path, core: int) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory.resolve()
        self._store = self._directory / "store"
        self._log_path = self._directory / "server.log"
        self._core = core
        self._ports = PortBlock()
        self.port = self._ports.first
        self._address = f"127.0.0.1:{self.port}"
        self._process: subprocess.Popen[bytes] | None = None
        # None of the user's, which could name another server or change a runtime's settings.
        self._environment = {"PATH": os.environ["PATH"], "HOME": str(self._directory)}

    @abstractmethod
    def held(self) -> int:
        """The messages that the server says it has stored."""

    @abstractmethod
    def note(self) -> str:
        """Its settings, for the docs."""

    @abstractmethod
    def _server_command(self) -> list[str]: ...

    @abstractmethod
    def _create_topic(self) -> None: ...

    @abstractmethod
    def _run_client(self, core: int, body_bytes: int, count: int, batch: int) -> Sent: ...

    def launch(self) -> None:
        with self._log_path.open("wb") as log:
            self._process = subprocess.Popen(
                [*pinned(self._core), *self._server_command()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._directory,
                env=self._environment,
            )
        self.pid = self._process.pid

    def check_running(self) -> None:
        if self._process is None:
            raise RuntimeError(f"{self.label} is not launched")
        if self._process.poll() is not None:
            raise RuntimeError(f"{self.label} has exited:\n{self._log_path.read_text()[-3000:]}")

    def discard(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self._store, ignore_errors=True)

    def wait_ready(self) -> None:
        """Wait until it serves, and create what `send` writes to."""
        wait_until(f"{self.label} to listen", self._listens, DEADLINE_S)
        self._create_topic()

    def send(self, core: int, body_bytes: int, count: int, batch: int = 1) -> dict[str, Any]:
        """Send `batch` messages a request from `core`. Returns `Sent` and `generator_cpu_s`.

        That is the CPU time of the client's whole process, whose start `elapsed_s` leaves out.
        """
        before_s = _children_cpu_s()
        sent = self._run_client(core, body_bytes, count, batch)
        used_s = _children_cpu_s() - before_s
        if sent["messages"] != count:
            raise RuntimeError(f"{self.label} acknowledged {sent['messages']} of {count} messages")
        # Or the kernel would write these bytes back during another server's turn.
        self._run(["sync", "--file-system", str(self._store)])
        return {**sent, "generator_cpu_s": used_s}

    def _listens(self) -> bool:
        self.check_running()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _run(self, command: Sequence[str]) -> str:
        """Return what a tool prints on both of its outputs."""
        try:
            return subprocess.check_output(
                command,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.STDOUT,
                text=True,
                cwd=self._directory,
                env=self._environment,
                timeout=DEADLINE_S,
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            raise RuntimeError(f"{self.label}: {error}\n{(error.output or '')[-3000:]}") from None


def cached(name: str, fetch: Callable[[Path], list[str]]) -> Path:
    """A directory of the cache. The command from `fetch` fills it on first use."""
    directory = CACHE / name
    directory.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{directory}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            print(f"fetching {name}", file=sys.stderr)
            part = Path(f"{directory}.part")
            if subprocess.run(fetch(part), stdout=sys.stderr).returncode != 0:
                raise RuntimeError(f"could not fetch {name}")
            part.rename(directory)
    return directory


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
