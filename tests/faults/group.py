"""Three brokers, etcd and two name servers, each on a host of its own."""

import os
import shutil
import signal
from contextlib import ExitStack

from support.etcd import Etcd
from support.replicas import PROMOTE, REPLICA_STATUS
from support.servers import Broker, NameServer
from support.waiting import wait_until
from support.wire import Connection, request

from .disk import Disk, mount_tmpfs
from .network import Network

LEASE_S = 2
ETCD_KEYS = [f"/ramjet/DefaultCluster/broker-a/{name}" for name in ("master", "state")]
TOPIC = "faults"
QUEUES = 2

SETTINGS = {
    "bindAddress": "0.0.0.0",
    "haSecret": "only for the fault suite",
    # Small files, so that faults meet their ends.
    "mappedFileSizeCommitLog": 1 << 20,
    "mappedFileSizeConsumeQueue": 20_000,
    "maxHashSlotNum": 1000,
    "maxIndexNum": 10_000,
    "messageDelayLevel": "1s 2s 3s 5s",
    "transactionTimeOut": 1500,
    "transactionCheckInterval": 1500,
    "transactionCheckMax": 10_000,
}


class Member(Broker):
    def __init__(self, directory, host, library, **settings):
        super().__init__("ramjet", directory, **settings)
        self.host = host
        self.disk = Disk(directory / "disk", library)
        self.store = self.disk.store
        self.address = f"{host.ip}:{self.port}"
        self.wrapper = [*host.wrapper, *self.disk.wrapper]
        self.settings |= {"storePathRootDir": self.store, "namesrvListenPort": None}
        self.settings |= {"brokerIP1": host.ip, "brokerIP2": host.ip}
        self.paused = False

    def __str__(self):
        return self.host.name

    def check_alive(self):
        if self._process is not None and not self.running:
            raise self._failure(f"exited by itself with {self.wait_exit()}")

    def connect(self, timeout_s=20):
        return Connection(self.port, timeout_s=timeout_s, host=self.host.control_ip)

    def status(self):
        """What it says of its replication, or nothing if it does not answer."""
        self.check_alive()
        if self.paused:
            return {}
        try:
            with self.connect(timeout_s=2) as connection:
                return connection.call(request(REPLICA_STATUS)).ok().json()
        except OSError:
            return {}

    def promote(self, force=False, timeout_s=20):
        with self.connect(timeout_s) as connection:
            return connection.call(request(PROMOTE, force=force or None))

    def pause(self):
        self.paused = True
        os.kill(self.pid, signal.SIGSTOP)

    def resume(self):
        os.kill(self.pid, signal.SIGCONT)
        self.paused = False

    def kill(self):
        super().kill()
        self.paused = False
        self.disk.trim_log()

    def log_bytes(self, end):
        """Its CommitLog up to an offset."""
        return b"".join(path.read_bytes() for path in self._segments())[:end]

    def damage_log(self, end):
        """Spoil the body of the topic's last record below an offset. Returns where."""
        position = self.log_bytes(end).rindex(bytes([len(TOPIC)]) + TOPIC.encode()) - 1
        number, offset = divmod(position, SETTINGS["mappedFileSizeCommitLog"])
        with self._segments()[number].open("r+b") as segment:
            segment.seek(offset)
            segment.write(b"!")
        return position

    def _segments(self):
        return sorted((self.store / "commitlog").glob("[0-9]" * 20))


class Namesrv(NameServer):
    def __init__(self, directory, host):
        super().__init__("ramjet", directory, bindAddress="0.0.0.0")
        self.host = host
        self.address = f"{host.ip}:{self.port}"
        self.wrapper = list(host.wrapper)

    def routes_to(self, member):
        try:
            with Connection(self.port, timeout_s=2, host=self.host.control_ip) as connection:
                route = connection.route(TOPIC) or {"brokerDatas": []}
        except OSError:
            return False
        return any(data["brokerAddrs"].get("0") == member.address for data in route["brokerDatas"])


class Group(ExitStack):
    """Without `failover` it replicates asynchronously, and has no use for its etcd."""

    def __init__(self, number, directory, library, flush, failover):
        super().__init__()
        self.directory = directory
        self.network = Network(number)
        self.etcd_host = self.network.add_host("etcd")
        self.etcd = Etcd(directory / "etcd", self.etcd_host.ip)
        self.etcd.wrapper = list(self.etcd_host.wrapper)
        self.etcd.data = mount_tmpfs(directory / "etcd" / "disk") / "data"
        self.namesrvs = [
            Namesrv(directory / name, self.network.add_host(name)) for name in ("ns1", "ns2")
        ]
        self.namesrv_address = ";".join(namesrv.address for namesrv in self.namesrvs)
        settings = SETTINGS | {"flushDiskType": flush, "namesrvAddr": self.namesrv_address}
        if failover:
            settings |= {"etcdEndpoints": self.etcd.url, "failoverLeaseSeconds": LEASE_S}
        roles = ("SYNC_MASTER" if failover else "ASYNC_MASTER", "SLAVE", "SLAVE")
        self.members = [
            Member(directory / name, self.network.add_host(name), library, **settings)
            for name in ("a", "b", "c")
        ]
        for broker_id, (member, role) in enumerate(zip(self.members, roles, strict=True)):
            member.settings |= {"brokerId": broker_id, "brokerRole": role}

    def start(self):
        self.callback(self.etcd.close)
        self.etcd.start()
        for server in (*self.namesrvs, *self.members):
            self.callback(server.close)
        self.push(self._keep_stores)
        for namesrv in self.namesrvs:
            namesrv.start()
        self.heal()
        with self.wait("the group to form", self.whole).connect() as connection:
            connection.create_topic(TOPIC, QUEUES)

    def heal(self):
        """End every fault, and wait for nothing."""
        self.network.heal()
        if self.etcd.running:
            self.etcd.resume()
        else:
            self.etcd.launch()
        for namesrv in self.namesrvs:
            if not namesrv.running:
                namesrv.launch()
        for member in self.members:
            member.check_alive()
            if member.paused:
                member.resume()
            elif not member.running:
                member.launch()

    def wait(self, what, probe):
        try:
            return wait_until(what, probe)
        except TimeoutError as error:
            for member in self.members:
                error.add_note(f"{member}: {member.status()}")
            raise

    def writable(self, among):
        """One of these that says that it takes sends."""
        return next((member for member in among if member.status().get("writable")), None)

    def whole(self):
        """The master, if it has both others as its slaves, in sync."""
        statuses = {member: member.status() for member in self.members}
        others = [member for member, status in statuses.items() if not status.get("connected")]
        if len(others) != 1 or not statuses[others[0]].get("writable"):
            return None
        in_sync = [replica for replica in statuses[others[0]]["replicas"] if replica["inSync"]]
        return others[0] if len(in_sync) == 2 else None

    def routed(self, master):
        return all(namesrv.routes_to(master) for namesrv in self.namesrvs)

    def _keep_stores(self, failed, *_):
        if failed:
            self.freeze()

    def freeze(self):
        """Kill the brokers, and copy their stores to where they outlast the suite."""
        for member in self.members:
            if member.running:
                member.pause()
        for member in self.members:
            if member.running:
                member.kill()
            if member.store.exists():
                shutil.copytree(member.store, member.directory / "store", dirs_exist_ok=True)
