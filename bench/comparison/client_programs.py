"""The clients that are compared: each a process on one core, which does what it is told."""

import select
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from support.servers import APACHE, BUILD_DIR

from .process import pinned

NAMES = ("c", "java4", "java5")
BODY_BYTES, IN_FLIGHT, BATCH_COUNT = 1024, 256, 32
ANSWER_DEADLINE_S = 120

JAVA_OPTIONS = (
    *("-Xms2g", "-Xmx2g", "-Xmn1g", "-XX:+UseSerialGC", "-XX:+UseTransparentHugePages"),
    "-XX:-UseDynamicNumberOfCompilerThreads",
    "-Dio.netty.leakDetection.level=disabled",
    "-Drocketmq.serialize.type=ROCKETMQ",
)


class Program:
    def __init__(self, name: str, directory: Path, core: int, namesrv: str) -> None:
        self.name = name
        self.label = "C"
        command: Sequence[str] = [str(BUILD_DIR / "bench" / "client_load")]
        if name != "c":
            command = self._build_java(name.removeprefix("java"), directory / name)
        self._log_path = directory / f"{name}.log"
        with self._log_path.open("w") as log:
            self._process = subprocess.Popen(
                [*pinned(core), *command, namesrv, *map(str, (BODY_BYTES, IN_FLIGHT, BATCH_COUNT))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.pid = self._process.pid

    def order(self, verb: str, topic: str = "-", argument: object = "-") -> int:
        """Wait until it is done, and return the bytes of body that it has moved."""
        assert self._process.stdin and self._process.stdout
        print(verb, topic, argument, file=self._process.stdin, flush=True)
        if not select.select([self._process.stdout], [], [], ANSWER_DEADLINE_S)[0]:
            raise RuntimeError(f"{self.label} did not finish '{verb}'")
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"{self.label} has exited:\n{self._log_path.read_text()[-3000:]}")
        return int(answer)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _build_java(self, line: str, directory: Path) -> list[str]:
        jars = subprocess.check_output([APACHE, "-v", line, "classpath"], text=True).strip()
        jar = next(Path(jars).parent.glob("rocketmq-client-*.jar"))
        self.label = f"Java {jar.stem.removeprefix('rocketmq-client-')}"
        source = Path(__file__).parents[1] / "ClientLoad.java"
        subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", directory, source], check=True)
        # This file stands in for DNS, so that the client's default addresses cannot resolve.
        (directory / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        properties = {
            "user.home": directory,
            "jdk.net.hosts.file": directory / "hosts",
            "rocketmq.client.logUseSlf4j": "true",
            "logback.configurationFile": APACHE.with_name("apache.logback.xml"),
            "rmq.logback.configurationFile": APACHE.with_name("apache.logback.xml"),
            "rocketmq.client.rebalance.waitInterval": 1000,
        }
        defined = [f"-D{key}={value}" for key, value in properties.items()]
        return ["java", *JAVA_OPTIONS, *defined, "-cp", f"{directory}:{jars}", "ClientLoad"]
