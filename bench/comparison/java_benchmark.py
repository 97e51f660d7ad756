"""End-to-end rates, from the producer and consumer of Apache RocketMQ's own benchmark.

Each second a tool prints its rate over the last nine. Samples are taken from windows that do not
overlap, once the tools' compilers are at rest.
"""

import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.servers import APACHE
from support.waiting import wait_until

from . import process
from .client_programs import JAVA_OPTIONS

PRODUCER_THREADS, CONSUMER_THREADS = 64, 2
WINDOW_S = 9

WARM_UP_STEP_S, WARM_UP_MAX_S = 3.0, 180.0
WARM_COMPILER_SHARE = 0.1

Rates = Callable[[], dict[str, list[float]]]  # All that each tool has printed so far.


@dataclass(frozen=True)
class _Tool:
    name: str
    child: subprocess.Popen[bytes]
    log_path: Path

    def output(self) -> str:
        text = self.log_path.read_text(errors="replace")
        if self.child.poll() is not None:
            raise RuntimeError(f"Apache's benchmark {self.name} has exited:\n{text[-3000:]}")
        return text


def end_to_end(
    namesrv: str, topic: str, core: int, body_bytes: int, seconds: float
) -> list[dict[str, float]]:
    """Warm both tools on `core`, then return a sample for each `WINDOW_S` of `seconds`."""
    jars = subprocess.check_output([APACHE, "classpath", "benchmark"], text=True).strip()
    target = ("-n", namesrv, "-t", topic, "-ri", "1000")
    consuming = (*target, "-w", str(CONSUMER_THREADS), "-g", f"{topic}_consumer")
    producing = (*target, "-w", str(PRODUCER_THREADS), "-s", str(body_bytes))
    with (
        _running("Consumer", core, jars, consuming, "Consumer Started") as consumer,
        _running("Producer", core, jars, producing, "threadCount") as producer,
    ):

        def rates() -> dict[str, list[float]]:
            return {
                "sent_per_s": parse_producer(producer.output()),
                "consumed_per_s": parse_consumer(consumer.output()),
            }

        _warm_up([consumer.child.pid, producer.child.pid], core, rates)
        return _sample(rates, max(int(seconds // WINDOW_S), 1))


def parse_producer(output: str) -> list[float]:
    """Its rates so far. It counts failures since its start, and goes on after them."""
    pattern = r"Send TPS: (\d+) .* Send Failed: (\d+) \| Response Failed: (\d+)\n"
    return _rates(pattern, output, "sends")


def parse_consumer(output: str) -> list[float]:
    return _rates(r"Consume TPS: (\d+) .* Consume Fail: (\d+)\n", output, "deliveries")


def _rates(pattern: str, output: str, what: str) -> list[float]:
    reports = [[int(number) for number in found] for found in re.findall(pattern, output)]
    if any(any(failures) for _, *failures in reports):
        raise RuntimeError(f"Apache's benchmark had failed {what}:\n{output[-3000:]}")
    return [float(report[0]) for report in reports]


def _warm_up(pids: list[int], core: int, rates: Rates) -> None:
    # Among the tools' busy threads, they would need minutes.
    for pid in pids:
        for tid in process.compiler_threads(pid):
            os.sched_setaffinity(tid, range(os.cpu_count() or 1))

    def at_rest() -> bool:
        before_s = sum(map(process.compiler_cpu_s, pids))
        time.sleep(WARM_UP_STEP_S)
        share = (sum(map(process.compiler_cpu_s, pids)) - before_s) / WARM_UP_STEP_S
        return all(rates().values()) and share < WARM_COMPILER_SHARE

    wait_until("the compilers of Apache's benchmark to rest", at_rest, WARM_UP_MAX_S)
    for pid in pids:
        process.move_compilers(pid, core)


def _sample(rates: Rates, count: int) -> list[dict[str, float]]:
    # The first window begins with the next report, so it holds none of the warm-up.
    wanted = {
        name: range(len(reports) + WINDOW_S, len(reports) + WINDOW_S * count + 1, WINDOW_S)
        for name, reports in rates().items()
    }

    def complete() -> bool:
        time.sleep(0.25)  # Reading them takes time from a core under measurement.
        return all(len(reports) > wanted[name][-1] for name, reports in rates().items())

    wait_until("the rates of Apache's benchmark", complete, 2 * WINDOW_S * (count + 1))
    reports = rates()
    samples = [{name: reports[name][at[i]] for name, at in wanted.items()} for i in range(count)]
    if not all(all(sample.values()) for sample in samples):
        raise RuntimeError(f"Apache's benchmark stood still: {samples}")
    return samples


@contextmanager
def _running(
    name: str, core: int, jars: str, arguments: tuple[str, ...], ready: str
) -> Iterator[_Tool]:
    with tempfile.TemporaryDirectory(prefix="ramjet-java-benchmark-") as home:
        hosts, log_path = Path(home, "hosts"), Path(home, "log")
        # This file stands in for DNS, so that the client's default addresses cannot resolve.
        hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        properties = {
            "user.home": home,
            "jdk.net.hosts.file": hosts,
            "rmq.logback.configurationFile": APACHE.with_name("apache.logback.xml"),
            "rocketmq.client.rebalance.waitInterval": 1000,
        }
        command = [
            *(*process.pinned(core), "java", *JAVA_OPTIONS),
            *(f"-D{key}={value}" for key, value in properties.items()),
            *("-cp", jars, f"org.apache.rocketmq.example.benchmark.{name}", *arguments),
        ]
        with log_path.open("wb") as log:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            tool = _Tool(name, child, log_path)
            wait_until(f"Apache's benchmark {name} to start", lambda: ready in tool.output())
            yield tool
        finally:
            child.kill()
            child.wait()
