"""A real etcd of one member, as a child process on free loopback ports.

    with Etcd(directory) as etcd:
        servers.broker(etcdEndpoints=etcd.url)
        etcd.kill()
        etcd.start()  # The same data and ports.

Its least lease is 2 seconds, as with etcd's default timers.
"""

import http.client
import json
import os
import shutil
import signal
import subprocess
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Any, Self

from .servers import Child, PortBlock
from .waiting import DEADLINE_S, wait_until


class Etcd(Child):
    """`wrapper` is a command that must exec, such as nsenter for a `host` in another namespace."""

    role = "etcd"

    def __init__(self, directory: Path, host: str = "127.0.0.1") -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.data = directory / "data"
        self.log_path = directory / "etcd.log"
        self.wrapper: list[str] = []
        self._ports = PortBlock()
        self.host = host
        self.port = self._ports.first
        self.url = f"http://{host}:{self.port}"

    def start(self) -> Self:
        self.launch()
        wait_until(f"etcd to answer; see {self.log_path}", self._answers)
        return self

    def launch(self) -> None:
        """Start the process without waiting for it."""
        if self._process is not None:
            raise RuntimeError("etcd is already started")
        peer = f"http://127.0.0.1:{self.port + 1}"
        options = {
            "data-dir": self.data,
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            "logger": "zap",
        }
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [*self.wrapper, "etcd", *(f"--{key}={value}" for key, value in options.items())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"PATH": os.environ["PATH"]},  # It would obey any ETCD_* variable.
            )

    def kill(self) -> None:
        self._started().kill()
        self._started().wait(DEADLINE_S)
        self._process = None

    def pause(self) -> None:
        self._started().send_signal(signal.SIGSTOP)
        # Until one of its threads has had a core to take the signal, the others go on answering.
        os.waitid(os.P_PID, self._started().pid, os.WSTOPPED | os.WNOWAIT)

    def resume(self) -> None:
        self._started().send_signal(signal.SIGCONT)

    def wipe(self) -> None:
        """Lose every key and lease, and the revision. It must be stopped."""
        if self._process is not None:
            raise RuntimeError("etcd is still started")
        shutil.rmtree(self.data)

    def close(self) -> None:
        if self._process is not None:
            self.kill()
        self._ports.release()

    def call(self, path: str, **body: object) -> Any:
        """A request to the JSON gateway, such as "kv/range"; OSError unless it succeeds."""
        connection = http.client.HTTPConnection(self.host, self.port, DEADLINE_S)
        try:
            connection.request("POST", f"/v3/{path}", json.dumps(body))
            response = connection.getresponse()
            text = response.read()
        finally:
            connection.close()
        if response.status != http.HTTPStatus.OK:
            raise OSError(f"etcd answered {path} with {response.status}: {text!r}")
        return json.loads(text)

    def get(self, key: str) -> str | None:
        found = self.call("kv/range", key=_encoded(key)).get("kvs")
        return b64decode(found[0].get("value", "")).decode() if found else None

    def put(self, key: str, value: str) -> None:
        self.call("kv/put", key=_encoded(key), value=_encoded(value))

    def delete(self, key: str) -> None:
        self.call("kv/deleterange", key=_encoded(key))

    def _answers(self) -> bool:
        if not self.running:
            raise RuntimeError(f"etcd has exited:\n{self.log_path.read_text()[-4000:]}")
        try:
            self.get("/")
        except OSError:
            return False
        return True


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()
