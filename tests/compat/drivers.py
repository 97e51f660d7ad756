"""Builds and runs the programs in java/ and go/, one process for each client library.

A driver reads one JSON request a line, {"id", "name", "op", ...}, and serves requests
concurrently. It answers with {"id", "result"}, or {"id", "error", "code"} if the client failed.
The operation "open" makes an endpoint of a "role" under "name", and "close" ends it; clients.py
has the other operations. A driver exits when its input ends.
"""

import itertools
import json
import os
import socket
import subprocess
import threading
from concurrent.futures import Future
from pathlib import Path

from support.servers import APACHE

HERE = Path(__file__).parent
JAVA = ("java4", "java5")
CLIENTS = (*JAVA, "go")
REPLY_DEADLINE_S = 180


class ClientError(Exception):
    """The client library failed. `code` is the server's response code, if it told."""

    def __init__(self, text, code):
        super().__init__(text)
        self.code = code


def build_java(line, directory):
    jars = subprocess.check_output([APACHE, "-v", line, "classpath"], text=True).strip()
    options = ["-encoding", "UTF-8", "-proc:none", "-Xlint:all", "-Werror"]
    sources = sorted(HERE.glob("java/*.java"))
    subprocess.run(["javac", *options, "-cp", jars, "-d", directory, *sources], check=True)
    # This file stands in for DNS, so that the client's default addresses cannot resolve.
    hosts = directory / "hosts"
    hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    properties = {
        "file.encoding": "UTF-8",
        "user.home": directory,
        "jdk.net.hosts.file": hosts,
        "io.netty.eventLoopThreads": 1,
        "com.rocketmq.remoting.client.connect.timeout": 60_000,
        "rocketmq.client.logUseSlf4j": "true",
        "logback.configurationFile": APACHE.with_name("apache.logback.xml"),
        "rmq.logback.configurationFile": APACHE.with_name("apache.logback.xml"),
        "rocketmq.client.rebalance.waitInterval": 2000,
        "rocketmq.client.rebalance.lockInterval": 1000,
        "rocketmq.client.unlockDelayTimeMills": 1000,
    }
    return [
        *("java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xms256m"),
        *(f"-D{key}={value}" for key, value in properties.items()),
        *("-cp", f"{directory}:{jars}", "Driver"),
    ]


def build_go(directory):
    program = directory / "driver"
    command = ["go", "build", "-mod=readonly", "-buildvcs=false", "-o", program, "."]
    subprocess.run(command, cwd=HERE / "go", check=True)
    return [program]


class Driver:
    def __init__(self, client, directory, java_options=()):
        directory.mkdir()
        command = build_go(directory) if client == "go" else build_java(client[-1], directory)
        command[1:1] = java_options
        self.log_path = directory / "driver.log"
        # Broadcasting consumers keep offsets under HOME. Go reads times as UTC, Java as local.
        environment = os.environ | {"HOME": str(directory), "TZ": "UTC"}
        environment.pop("NAMESRV_ADDR", None)
        with self.log_path.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=directory,
                env=environment,
            )
        self._ids = itertools.count()
        self._pending = {}
        self._writing = threading.Lock()
        self._reader = threading.Thread(target=self._read_replies)
        self._reader.start()

    def call(self, name, operation, **arguments):
        future = Future()
        with self._writing:
            number = next(self._ids)
            self._pending[number] = future
            line = json.dumps({"id": number, "name": name, "op": operation, **arguments})
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()
        reply = future.result(REPLY_DEADLINE_S)
        if "error" in reply:
            raise ClientError(reply["error"], reply.get("code"))
        return reply.get("result")

    def close(self):
        self._process.kill()
        self._reader.join()
        self._process.communicate()

    def _read_replies(self):
        for line in self._process.stdout:
            reply = json.loads(line)
            self._pending.pop(reply["id"]).set_result(reply)
        for future in list(self._pending.values()):
            future.set_exception(RuntimeError(f"the driver has ended; see {self.log_path}"))
