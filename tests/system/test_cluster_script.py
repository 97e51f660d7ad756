"""scripts/cluster, used as it says."""

import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.servers import SOURCE_DIR, PortBlock
from support.waiting import DEADLINE_S, wait_until
from support.wire import Connection, send_request

SCRIPT = SOURCE_DIR / "scripts" / "cluster"


@pytest.fixture
def port():
    """The first of three blocks in a row."""
    blocks, size = {}, PortBlock.SIZE
    while not (firsts := [at for at in blocks if at + size in blocks and at + 2 * size in blocks]):
        block = PortBlock()
        blocks[block.first] = block
    yield firsts[0]
    for block in blocks.values():
        block.release()


@contextmanager
def cluster(directory, port):
    """Yields what it has printed by the time that it is ready."""
    command = [SCRIPT, "--dir", directory, f"--port={port}"]
    with ExitStack() as stack:
        script = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(script.terminate)
        advice = ""
        while "Ctrl-C" not in advice:
            assert (line := script.stdout.readline()), "it has ended"
            advice += line
        yield advice
        pids = [path.read_text().strip() for path in directory.glob("*.pid")]
        script.send_signal(signal.SIGINT)
        assert script.wait(DEADLINE_S) == 0
    assert len(pids) == 6 and not any(Path("/proc", pid).exists() for pid in pids)
    assert not list(directory.glob("*.pid"))


def send(namesrv_port, body):
    """Sends by the route until that works, and returns the master's port."""

    def attempt():
        try:
            with Connection(namesrv_port) as namesrv:
                address = namesrv.cluster_info()["brokerAddrTable"]["broker-a"]["brokerAddrs"]["0"]
            with Connection(master := int(address.partition(":")[2])) as broker:
                return broker.call(send_request("t", body)).code == 0 and master
        except (ConnectionError, KeyError):
            return None

    return wait_until("a master", attempt)


def test_its_advice_shows_a_failover_and_a_second_run_has_the_messages(tmp_path, port):
    directory = tmp_path / "my cluster"
    with cluster(directory, port) as advice:
        first = send(port, b"before")
        killed = (directory / "broker-0.pid").read_text()
        commands = "\n".join(re.findall(r"^    (.*)$", advice, re.MULTILINE))
        shown = subprocess.run(["sh", "-c", commands], capture_output=True, text=True)
        assert f"127.0.0.1:{first}" in shown.stdout, shown.stderr
        assert send(port + 1, b"after") != first

        def is_back():
            pid_file = directory / "broker-0.pid"
            log = (directory / "broker-0.log").read_text()
            return log.count("broker ready") == 2 and pid_file.read_text() != killed

        wait_until("the killed broker to be back", is_back)

    with cluster(directory, port), Connection(send(port, b"again")) as master:
        bodies = [record.body for record in master.pull_all("t")]
        assert list(dict.fromkeys(bodies)) == [b"before", b"after", b"again"]

    moved = subprocess.run([SCRIPT, "--dir", directory, "--port=1024"], capture_output=True)
    assert moved.returncode == 1 and f"made with --port {port}".encode() in moved.stderr


def test_a_port_in_use_is_named(tmp_path, port):
    with socket.create_server(("127.0.0.1", port + 10)):
        command = [SCRIPT, "--dir", tmp_path / "cluster", f"--port={port}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_S)
    assert (done.returncode, os.listdir(tmp_path)) == (1, [])
    assert f"port {port + 10}: Address already in use; choose others with --port" in done.stderr
