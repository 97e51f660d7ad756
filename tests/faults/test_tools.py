"""The faults are real: a cut drops packets, and a power cut drops what was not synced."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from faults import network
from faults.disk import Disk, build_library
from faults.suite import run_isolated
from support.servers import Broker


@pytest.mark.parametrize("scenario", ["cut_links", "cut_power"])
def test_in_namespaces(scenario, tmp_path):
    run_isolated("faults.test_tools", scenario, str(tmp_path))


def test_the_suite_leaves_other_namespaces_alone():
    with pytest.raises(RuntimeError, match="namespaces of its own"):
        network.settle_in()


def cut_links(_):
    network.settle_in()
    net = network.Network(1)
    clients, a, b = net.clients, net.add_host("a"), net.add_host("b")

    def arrives(sender, receiver):
        """A datagram to the control address follows, which tells when to stop waiting."""
        program = [sys.executable, "-c", _RECEIVE]
        with subprocess.Popen([*receiver.wrapper, *program], stdout=subprocess.PIPE) as process:
            port = process.stdout.readline().strip()
            program = [sys.executable, "-c", _SEND, port, receiver.ip, receiver.control_ip]
            subprocess.run([*sender.wrapper, *program], check=True)
            return process.stdout.read().strip().decode() == receiver.ip

    links = [(a, b), (b, a), (a, clients), (clients, a)]
    net.cut([a], [b], both_ways=False)
    net.cut([clients], [a], both_ways=False)
    assert [arrives(*link) for link in links] == [False, True, True, False]
    net.cut([b, clients], [a])
    assert not any(arrives(*link) for link in links)
    net.heal()
    assert all(arrives(*link) for link in links)
    assert [name for _, name in socket.if_nameindex()] == ["lo", "net1", "net1-2", "net1-3"]


_RECEIVE = """
import socket
s = socket.socket(type=socket.SOCK_DGRAM)
s.settimeout(60)
s.bind(("", 0))
print(s.getsockname()[1], flush=True)
print(s.recv(99).decode())
"""
_SEND = """
import os, socket, sys
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # So that they keep their order.
for ip in sys.argv[2:]:
    socket.socket(type=socket.SOCK_DGRAM).sendto(ip.encode(), (ip, int(sys.argv[1])))
"""


def cut_power(directory):
    network.settle_in()
    library = build_library(Path(directory))
    for flush, survivors in (("ASYNC_FLUSH", [b"old"]), ("SYNC_FLUSH", [b"old", b"new"])):
        for attempt in range(5):  # A checkpoint syncs the log too, and may come in between.
            place = Path(directory) / f"{flush}-{attempt}"
            found, lost_bytes = _send_and_cut(place, library, flush)
            if flush == "SYNC_FLUSH" or lost_bytes:
                break
        assert (found, lost_bytes > 0) == (survivors, flush == "ASYNC_FLUSH")


def _send_and_cut(directory, library, flush):
    disk = Disk(directory / "disk", library)
    settings = {"flushDiskType": flush, "flushIntervalCommitLog": 3_600_000}
    broker = Broker("ramjet", directory, storePathRootDir=disk.store, **settings)
    broker.wrapper = disk.wrapper

    def boot_id():
        return Path(f"/proc/{broker.pid}/root/proc/sys/kernel/random/boot_id").read_text()

    with broker:
        first_boot = boot_id()
        with broker.connect() as connection:
            connection.send("t", b"old")
        broker.restart()
        assert boot_id() == first_boot
        with broker.connect() as connection:
            connection.send("t", b"new")
        broker.kill()
        lost_bytes = disk.cut_power()
        broker.start()
        assert boot_id() != first_boot
        with broker.connect() as connection:
            return [record.body for record in connection.pull_all("t")], lost_bytes
