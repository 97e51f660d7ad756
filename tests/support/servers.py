"""Name servers and brokers, Ramjet's or Apache's, as child processes on free loopback ports.

    with Servers("ramjet", directory) as servers:
        broker = servers.broker([servers.namesrv()], flushDiskType="SYNC_FLUSH")
        broker.kill()
        broker.start()  # The same store and ports.

Settings have Apache's keys. A value of None removes one of the defaults given here.
"""

import os
import random
import signal
import socket
import ssl
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from .accounts import Account
from .waiting import DEADLINE_S, wait_until
from .wire import Connection, as_text

KINDS = ("ramjet", "apache4", "apache5")
SOURCE_DIR = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("RAMJET_BUILD_DIR") or SOURCE_DIR / "build").resolve()
APACHE = SOURCE_DIR / "scripts" / "apache"

# The first start of an Apache server fetches its jars.
_START_DEADLINE_S = 300.0


class PortBlock:
    """Consecutive free ports, which no other test process takes until `release`.

    They lie below the ephemeral range, so a stopped server finds them free when it restarts.
    """

    SIZE = 8

    def __init__(self) -> None:
        for first in random.SystemRandom().sample(range(12000, 32000, self.SIZE), 200):
            self.first = first
            self._claim = socket.socket(socket.AF_UNIX)
            try:
                self._claim.bind(f"\0ramjet-test-ports-{first}")
                for port in range(first, first + self.SIZE):
                    socket.create_server(("127.0.0.1", port)).close()
                return
            except OSError:
                self.release()
        raise OSError("no block of free ports on loopback")

    def release(self) -> None:
        self._claim.close()


class Child(ABC):
    """A process that can be started many times. `with` starts it, and closes it at the end."""

    role: str
    _process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def start(self) -> Self: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise RuntimeError(f"{self.role} is not started")
        return self._process


class Server(Child):
    """One server's ports, directory and log, through any number of starts.

    `settings`, `arguments`, `environment`, `wrapper` (a command such as taskset, which must exec)
    and `kind` may be changed while it is stopped.
    """

    def __init__(self, kind: str, directory: Path) -> None:
        if kind not in KINDS:
            raise ValueError(f"{kind!r} is none of {KINDS}")
        directory.mkdir(parents=True, exist_ok=True)
        self.kind = kind
        self.directory = directory
        self.log_path = directory / f"{self.role}.log"
        self.settings: dict[str, object] = {}
        self.arguments: list[str] = []
        self.environment: dict[str, str] = {}
        self.wrapper: list[str] = []
        self.account: Account | None = None  # For the connections that it hands out.
        self.tls: ssl.SSLContext | None = None  # For `connect`.
        self._ports = PortBlock()
        self.port = self._ports.first + 2
        self.address = f"127.0.0.1:{self.port}"
        self._log_start = 0

    @property
    def pid(self) -> int:
        return self._started().pid

    def connect(self, binary: bool = False) -> Connection:
        return Connection(self.port, binary, tls=self.tls).signing(self.account)

    def log(self) -> str:
        """What the latest start has written. The file at `log_path` has every start."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def memory_bytes(self) -> int:
        """The anonymous memory that the process has in use."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) << 10

    def start(self) -> Self:
        self.launch()
        self.wait_ready()
        return self

    def launch(self) -> None:
        """Start the process without waiting for it."""
        if self._process is not None:
            raise RuntimeError(f"{self.role} is already started")
        config = self.directory / f"{self.role}.conf"
        lines = (f"{k}={as_text(v)}\n" for k, v in self.settings.items() if v is not None)
        config.write_text("".join(lines), encoding="utf-8")
        inherited = {key: value for key, value in os.environ.items() if key != "NAMESRV_ADDR"}
        own = {"APACHE_STATE_DIR": str(self.directory / "apache")}
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                [*self.wrapper, *self._program(), "-c", str(config), *self.arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=inherited | own | self.environment,
            )

    def wait_ready(self) -> None:
        if self.kind == "ramjet":
            self.wait_logged(f"ramjet-{self.role} ready")
        else:
            self.wait_logged("boot success", _START_DEADLINE_S)

    def wait_listening(self) -> None:
        """For a broker with no name server up: Ramjet's serves, but is not ready until routable."""
        if self.kind == "ramjet":
            self.wait_logged(f"listening on {self.address}")
        else:
            self.wait_ready()

    def wait_logged(self, text: str, deadline_s: float = DEADLINE_S) -> None:
        def logged() -> bool:
            if not self.running:
                raise self._failure(f"exited with {self.wait_exit()} before it logged '{text}'")
            return text in self.log()

        wait_until(f"'{text}' in {self.log_path}", logged, deadline_s)

    def wait_exit(self) -> int:
        """Wait for the process to end, and return its status."""
        status = self._started().wait(DEADLINE_S)
        self._process = None
        return status

    def stop(self) -> None:
        """SIGTERM. Anything but a clean exit is an error, so sanitizer reports fail the test."""
        self._started().terminate()
        try:
            status = self.wait_exit()
        except subprocess.TimeoutExpired:
            self.kill()
            raise self._failure("ignored SIGTERM") from None
        if status != (0 if self.kind == "ramjet" else 128 + signal.SIGTERM):
            raise self._failure(f"exited with {status}")

    def kill(self) -> None:
        """SIGKILL. It is an error if the process had ended by itself."""
        self._started().kill()
        if (status := self.wait_exit()) != -signal.SIGKILL:
            raise self._failure(f"had exited with {status}")

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        """End the process, if any, and give up the ports."""
        try:
            if self._process is None:
                return
            if self.kind == "ramjet":
                self.stop()
            else:
                self.kill()  # Its orderly exit takes many seconds and is not under test.
        finally:
            self._ports.release()

    def _program(self) -> list[str]:
        if self.kind == "ramjet":
            return [str(BUILD_DIR / f"ramjet-{self.role}")]
        return [str(APACHE), "-v", self.kind.removeprefix("apache"), self.role]

    def _failure(self, what: str) -> RuntimeError:
        return RuntimeError(
            f"{self.kind} {self.role} {what}; {self.log_path}:\n{self.log()[-6000:]}"
        )


class NameServer(Server):
    role = "namesrv"

    def __init__(self, kind: str, directory: Path, /, **settings: object) -> None:
        super().__init__(kind, directory)
        self.settings = {
            "listenPort": self.port,
            "kvConfigPath": directory / "kvConfig.json",
            **settings,
        }


class Broker(Server):
    """A broker. Given no name servers, Ramjet's runs its own; Apache's runs without one."""

    role = "broker"

    def __init__(
        self, kind: str, directory: Path, namesrvs: Sequence[Server] = (), /, **settings: object
    ) -> None:
        super().__init__(kind, directory)
        self.store = directory / "store"
        self.namesrv_ports = [namesrv.port for namesrv in namesrvs] or [self.port + 3]
        self.namesrv_address = ";".join(f"127.0.0.1:{port}" for port in self.namesrv_ports)
        self._namesrvs = namesrvs
        self.settings = {
            "brokerClusterName": "DefaultCluster",
            "brokerName": "broker-a",
            "brokerIP1": "127.0.0.1",
            "brokerIP2": "127.0.0.1",
            "listenPort": self.port,
            "haListenPort": self.port + 1,
            "storePathRootDir": self.store,
            "mappedFileSizeCommitLog": 16 << 20,
        }
        if kind == "ramjet" and not namesrvs:
            self.settings["namesrvListenPort"] = self.namesrv_ports[0]
        else:
            self.settings["namesrvAddr"] = self.namesrv_address
        if kind == "ramjet":
            self.settings["diskMinFreeBytes"] = 1  # However full the machine's disk is.
        else:
            self.settings |= _APACHE_ON_A_BUSY_MACHINE
        self.settings |= settings

    @property
    def name(self) -> str:
        return str(self.settings["brokerName"])

    @property
    def http_port(self) -> int:
        return self.port + 2

    def connect_namesrv(self) -> Connection:
        return Connection(self.namesrv_ports[0], tls=self.tls).signing(self.account)

    def wait_ready(self) -> None:
        super().wait_ready()
        # Ramjet promises to be routable by now, and tests may hold it to that. Apache does not.
        if self.kind != "ramjet":
            for namesrv in self._namesrvs:
                if namesrv.running:
                    self.wait_registered(namesrv)

    def wait_registered(self, namesrv: Server) -> None:
        with namesrv.connect() as connection:

            def listed() -> bool:
                brokers = connection.cluster_info()["brokerAddrTable"]
                return self.address in brokers.get(self.name, {}).get("brokerAddrs", {}).values()

            wait_until(f"{self.name} to register with {namesrv.address}", listed)


# By default Apache sheds a request that has queued for a moment, and registers every 30 s.
_APACHE_ON_A_BUSY_MACHINE: Mapping[str, object] = {
    "brokerFastFailureEnable": False,
    "osPageCacheBusyTimeOutMills": 10_000,
    "registerNameServerPeriod": 10_000,
}


class Servers(ExitStack):
    """Starts servers under one directory, and ends them all when it is closed."""

    def __init__(self, kind: str, directory: Path) -> None:
        super().__init__()
        self.kind = kind
        self.directory = directory
        self.made: list[Server] = []

    def __enter__(self) -> Self:
        return self

    def namesrv(self, *, kind: str = "", start: bool = True, **settings: object) -> NameServer:
        namesrv = NameServer(kind or self.kind, self._next_directory("namesrv"), **settings)
        self._adopt(namesrv, start)
        return namesrv

    def broker(
        self,
        namesrvs: Sequence[Server] = (),
        *,
        kind: str = "",
        start: bool = True,
        **settings: object,
    ) -> Broker:
        broker = Broker(kind or self.kind, self._next_directory("broker"), namesrvs, **settings)
        self._adopt(broker, start)
        return broker

    def _next_directory(self, role: str) -> Path:
        return self.directory / f"{role}-{len(self.made)}"

    def _adopt(self, server: Server, start: bool) -> None:
        self.made.append(server)
        self.callback(server.close)
        if start:
            server.start()
