"""NATS JetStream, with one stream in files, driven by `nats bench`."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path

from .operating import SENDS_IN_FLIGHT
from .peer import TOPIC, Peer, Sent, cached
from .process import pinned

VERSION = "2.15.3"  # The last that Go 1.26 builds.
CLI_VERSION = "0.5.1"

# Measured: fewer collections than by default save a little, and none at all cost page faults.
GO_SETTINGS: Mapping[str, str] = {"GOMAXPROCS": "1", "GOGC": "800"}


class Nats(Peer):
    name = "nats"
    label = f"NATS {VERSION}"

    def __init__(self, directory: Path, core: int) -> None:
        super().__init__(directory, core)
        self._server = _install("nats-server", "github.com/nats-io/nats-server/v2", VERSION)
        self._cli = _install("nats", "github.com/nats-io/natscli/nats", CLI_VERSION)
        self._environment |= GO_SETTINGS
        settings = {"listen": self._address, "jetstream": {"store_dir": self._store.name}}
        (self._directory / "server.conf").write_text(json.dumps(settings))

    def describe(self) -> dict[str, str]:
        return {"flush": "a sync each 2 min", "key_index": "off"}

    def held(self) -> int:
        stream = json.loads(self._run(self._tool("stream", "info", TOPIC, "--json")))
        return int(stream["state"]["messages"])

    def note(self) -> str:
        runtime = " ".join(f"{key}={value}" for key, value in GO_SETTINGS.items())
        return (
            f"{self.label} has one JetStream stream with one subject, file storage and one "
            f"replica, and runs with `{runtime}`; as by default, it syncs every two minutes, which "
            f"spares it work that Ramjet does. `nats bench js pub async` {CLI_VERSION} publishes "
            f"{SENDS_IN_FLIGHT} messages on one connection, waits for all their acks, and repeats."
        )

    def _server_command(self) -> list[str]:
        return [self._server, "--config", "server.conf"]

    def _create_topic(self) -> None:
        options = (f"--subjects={TOPIC}", "--storage=file", "--replicas=1", "--defaults")
        self._run(self._tool("stream", "add", TOPIC, *options))

    def _run_client(self, core: int, body_bytes: int, count: int, batch: int) -> Sent:
        if batch != 1:
            raise RuntimeError(f"{self.label} is measured with one message a request, not {batch}")
        table = self._directory / "bench.csv"
        table.write_text("")
        command = self._tool(
            *("bench", "js", "pub", "async", TOPIC, f"--stream={TOPIC}", "--no-progress"),
            *(f"--msgs={count}", f"--size={body_bytes}", f"--csv={table}"),
            f"--batch={SENDS_IN_FLIGHT}",  # Publishes between waits; each is a request of its own.
        )
        output = self._run([*pinned(core), *command])
        return parse_bench(output, table.read_text(), body_bytes)

    def _tool(self, *arguments: str) -> list[str]:
        target = ("--no-context", f"--server=nats://{self._address}", "--timeout=30s")
        return [self._cli, *target, *arguments]


def parse_bench(output: str, table: str, body_bytes: int) -> Sent:
    """Read what `nats bench` prints and its CSV. Of a lost connection it only warns."""
    rows = list(csv.DictReader(table.splitlines()))
    if "WARNING" in output or len(rows) != 1:
        raise RuntimeError(f"nats bench had no clean run:\n{output[-3000:]}")
    messages = int(rows[0]["MsgBytes"]) // body_bytes  # MsgCount includes the acks.
    return {
        "messages": messages,
        "requests": messages,
        "elapsed_s": float(rows[0]["DurationSecs"]),
        "messages_per_s": float(rows[0]["MsgsPerSec"]),
    }


def _install(program: str, package: str, version: str) -> str:
    def command(directory: Path) -> list[str]:
        environment = ("env", "CGO_ENABLED=0", f"GOBIN={directory}")
        return [*environment, "go", "install", f"{package}@v{version}"]

    return str(cached(f"nats/{program}-{version}", command) / program)
