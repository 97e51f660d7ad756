"""The servers that are compared, and how each is set up."""

import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

from support.codes import Request
from support.servers import APACHE, BUILD_DIR, Broker, PortBlock
from support.wire import Connection, request

from .process import pinned

LOAD = BUILD_DIR / "bench" / "load"
FLOOR = BUILD_DIR / "bench" / "floor"

BROKER_SETTINGS: Mapping[str, object] = {
    "flushDiskType": "ASYNC_FLUSH",
    "flushIntervalCommitLog": 500,
    "mappedFileSizeCommitLog": 1 << 30,
}

APACHE_SETTINGS: Mapping[str, object] = {
    # No work that Ramjet does not do.
    "timerWheelEnable": False,
    "flushCommitLogTimed": True,
    # No "broker busy", and no short pulls when it guesses that messages have left the cache.
    "brokerFastFailureEnable": False,
    "osPageCacheBusyTimeOutMills": 60_000,
    "maxTransferCountOnMessageInDisk": 32,
    "maxTransferBytesOnMessageInDisk": 256 << 10,
    # Its default of 16 and more only adds switches between threads on one core.
    "pullMessageThreadPoolNums": 1,
}

JAVA_OPTIONS = (
    *("-Xms2g", "-Xmx2g", "-Xmn1g", "-XX:+UseSerialGC", "-XX:+UseTransparentHugePages"),
    "-XX:-UseDynamicNumberOfCompilerThreads",  # So that they can be moved and watched.
    "-Dio.netty.leakDetection.level=disabled",
    "-Dtls.server.mode=disabled",
    "-Drocketmq.broker.diskSpaceWarningLevelRatio=1",
    "-Drocketmq.broker.diskSpaceCleanForciblyRatio=1",
)

# What Apache's guide to operations advises for asynchronous flushing, and its start script's JVM.
TUNED_SETTINGS: dict[str, object] = {
    "transientStorePoolEnable": True,
    "transferMsgByHeap": False,
    "useReentrantLockWhenPutMessage": False,
    "mappedFileSizeCommitLog": 256 << 20,  # The pool locks five segments in memory.
}
TUNED_JAVA_OPTIONS = (
    *("-XX:+UseG1GC", "-XX:G1HeapRegionSize=16m", "-XX:G1ReservePercent=25"),
    *("-XX:InitiatingHeapOccupancyPercent=30", "-XX:+AlwaysPreTouch"),
)


class Subject(ABC):
    """A server on one core. A launch after `discard` begins with an empty store."""

    name: str
    label: str
    port: int
    pid: int
    is_broker: bool

    @abstractmethod
    def launch(self) -> None:
        """Start the process without waiting for it."""

    @abstractmethod
    def check_running(self) -> None: ...

    @abstractmethod
    def discard(self) -> None:
        """End the process, if any, even a stopped one, and delete what it stored."""

    @abstractmethod
    def describe(self) -> dict[str, str]:
        """Its `flush` mode and whether its `key_index` is on."""


class BrokerSubject(Subject):
    is_broker = True

    def __init__(
        self,
        name: str,
        directory: Path,
        core: int,
        apache_settings: Mapping[str, object],
        **settings: object,
    ) -> None:
        self.name = name
        self._broker = Broker(name, directory, **{**BROKER_SETTINGS, **settings})
        self._broker.wrapper = pinned(core)
        self.port = self._broker.port
        self.label = "Ramjet"
        if name != "ramjet":
            self._broker.settings |= apache_settings
            self._broker.environment = {"APACHE_JAVA_OPTS": " ".join(JAVA_OPTIONS)}
            self.label = f"Apache {_fetch_apache(name)}"

    @property
    def store(self) -> Path:
        return self._broker.store

    def launch(self) -> None:
        self._broker.launch()
        self.pid = self._broker.pid

    def check_running(self) -> None:
        if not self._broker.running:
            raise RuntimeError(f"{self.label} has exited:\n{self._broker.log()[-3000:]}")

    def end(self, cleanly: bool) -> None:
        """End the process, and keep its store for the next launch."""
        (self._broker.stop if cleanly else self._broker.kill)()

    def discard(self) -> None:
        if self._broker.running:
            self._broker.kill()
        shutil.rmtree(self._broker.store, ignore_errors=True)

    def describe(self) -> dict[str, str]:
        with Connection(self.port) as connection:
            text = connection.call(request(Request.GET_BROKER_CONFIG)).ok().body.decode()
        settings = dict(re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE))
        return {
            "flush": f"{settings['flushDiskType']}, {settings['flushIntervalCommitLog']} ms",
            "key_index": "on" if settings.get("messageIndexEnable") == "true" else "off",
        }


class TunedApache(BrokerSubject):
    """It acknowledges what is still in its own memory, so a kill can lose messages."""

    def __init__(
        self, directory: Path, core: int, apache_settings: Mapping[str, object], **settings: object
    ) -> None:
        super().__init__("apache4", directory, core, apache_settings, **TUNED_SETTINGS | settings)
        kept = [option for option in JAVA_OPTIONS if option not in ("-XX:+UseSerialGC", "-Xmn1g")]
        self._broker.environment = {"APACHE_JAVA_OPTS": " ".join([*kept, *TUNED_JAVA_OPTIONS])}
        self.name += "-tuned"
        self.label += ", tuned"


class FloorSubject(Subject):
    name = label = "floor"
    is_broker = False

    def __init__(self, directory: Path, core: int, syncs: bool = False) -> None:
        directory.mkdir()
        self._syncs = syncs
        self._file = directory / "frames"
        self._ports = PortBlock()
        self.port = self._ports.first
        self._command = [
            *pinned(core),
            str(FLOOR),
            *["--sync"] * syncs,
            str(self.port),
            str(self._file),
        ]
        self._process: subprocess.Popen[bytes] | None = None

    def launch(self) -> None:
        self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
        self.pid = self._process.pid

    def check_running(self) -> None:
        if self._process is None or self._process.poll() is not None:
            raise RuntimeError("the floor has exited")

    def discard(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        self._file.unlink(missing_ok=True)

    def describe(self) -> dict[str, str]:
        return {
            "flush": "a sync each turn" if self._syncs else "a sync each 500 ms",
            "key_index": "off",
        }


def _fetch_apache(name: str) -> str:
    """Return the server's version. Its jars are fetched now, so that no timed start does it."""
    command = [str(APACHE), "-v", name.removeprefix("apache"), "classpath", "server"]
    jars = Path(subprocess.check_output(command, text=True).strip()).parent
    return next(jars.glob("rocketmq-broker-*.jar")).stem.removeprefix("rocketmq-broker-")
