"""How long a group of three is without a master after kill -9, and how long its producers are."""

import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from support.etcd import Etcd
from support.replicas import in_sync, status
from support.servers import APACHE, Broker, Servers
from support.waiting import wait_until
from support.wire import send_request

TOPIC = "failover"
POLL_S = 0.01
DEADLINE_S = 120


class Group(ExitStack):
    """With the default lease. `samples` has the seconds from each kill until each event."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.samples: dict[str, list[float]] = defaultdict(list)
        self._killed_at = 0.0
        self._directory = directory
        self._servers = Servers("ramjet", directory)

    def start(self) -> None:
        etcd = self.enter_context(Etcd(self._directory / "etcd"))
        servers = self.enter_context(self._servers)
        self._namesrvs = [servers.namesrv(), servers.namesrv()]
        self._brokers = [
            servers.broker(
                self._namesrvs,
                start=False,
                brokerId=number,
                brokerRole=role,
                etcdEndpoints=etcd.url,
            )
            for number, role in enumerate(("SYNC_MASTER", "SLAVE", "SLAVE"))
        ]
        with self._restore().connect() as connection:
            connection.create_topic(TOPIC)

    def fail_over(self) -> float:
        """Kill the master. Returns when the new one was writable and routed, by the wall clock."""
        master = self._restore()
        time.sleep(random.uniform(1, 2))  # Any time between two renewals of the lease.
        survivors = [broker for broker in self._brokers if broker is not master]
        self._killed_at = time.time()
        master.kill()
        events: dict[str, Callable[[], bool]] = {
            "writable_s": lambda: any(map(_acknowledges, survivors)),
            "routed_s": lambda: any(map(self._is_routed, survivors)),
        }
        while events:
            for name in [name for name, has_come in events.items() if has_come()]:
                self.samples[name].append(time.time() - self._killed_at)
                del events[name]
            if (elapsed_s := time.time() - self._killed_at) > DEADLINE_S:
                raise RuntimeError(f"no new master after {DEADLINE_S} s")
            time.sleep(POLL_S)
        self.samples["ready_s"].append(elapsed_s)
        print(f"failover: {elapsed_s:.2f} s", file=sys.stderr)
        return self._killed_at + elapsed_s

    def fail_over_under_java(self, producers: int) -> None:
        self._restore()
        jars = subprocess.check_output([APACHE, "classpath"], text=True).strip()
        command = [
            *("setpriv", "--pdeathsig", "KILL", "java", "-XX:+UseSerialGC", "-cp", jars),
            f"-Duser.home={self._directory}",
            f"-Drmq.logback.configurationFile={APACHE.with_name('apache.logback.xml')}",
            str(Path(__file__).with_name("Producers.java")),
            *(self._brokers[0].namesrv_address, TOPIC, str(producers), str(DEADLINE_S)),
        ]
        environment = os.environ | {"APACHE_LOG_LEVEL": "OFF"}  # Or it logs each failed send.
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as java:
            try:
                assert java.stdout
                if java.stdout.readline() != "sending\n":
                    raise RuntimeError("the Java producers did not start")
                ready_at = self.fail_over()
                resumed_at = [int(line) / 1000 for line in java.stdout]
            finally:
                java.kill()
        if len(resumed_at) != producers:
            raise RuntimeError(f"{len(resumed_at)} of {producers} Java producers found the master")
        self.samples["java_s"] = [each - self._killed_at for each in resumed_at]
        self.samples["java_adds_s"] = [each - ready_at for each in resumed_at]

    def _restore(self) -> Broker:
        """Start those that are down, and return the master once both others are in sync."""
        for broker in self._brokers:
            if not broker.running:
                broker.launch()
        return wait_until("a whole group", lambda: next(filter(_leads_two, self._brokers), None))

    def _is_routed(self, broker: Broker) -> bool:
        for namesrv in self._namesrvs:
            with namesrv.connect() as connection:
                route = connection.route(TOPIC)
            if not route or route["brokerDatas"][0]["brokerAddrs"].get("0") != broker.address:
                return False
        return True


def _acknowledges(broker: Broker) -> bool:
    try:
        with broker.connect() as connection:
            return connection.call(send_request(TOPIC, b"probe")).code == 0
    except ConnectionError:
        return False


def _leads_two(broker: Broker) -> bool:
    return bool(status(broker).get("writable")) and len(in_sync(broker)) == 2
