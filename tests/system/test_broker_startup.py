"""Starting the broker: its settings, its addresses and the ways in which it can fail."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from support.codes import Request, Response
from support.servers import BUILD_DIR
from support.waiting import wait_until
from support.wire import Connection, pull_request, request, send_request


def failure_of(broker):
    """The one line in which a broker says why it did not start."""
    broker.launch()
    assert broker.wait_exit() == 1
    *notes, line = broker.log().splitlines()
    assert all(" INFO " in note for note in notes)
    assert " ERROR " in line
    return line


def settings_of(text):
    return dict(line.split("=", 1) for line in text.splitlines() if not line.startswith("#"))


def test_a_store_in_use_is_left_alone(ramjet, broker, client):
    line = failure_of(ramjet.broker(start=False, storePathRootDir=broker.store))
    assert str(broker.store) in line
    assert "another process has it open; stop that one" in line
    assert client.send("t", b"m") == 0


@pytest.mark.parametrize(
    ("distance", "key"), [(0, "listenPort"), (-2, "listenPort"), (3, "namesrvListenPort")]
)
def test_a_taken_port_is_named_with_its_key(ramjet, distance, key):
    broker = ramjet.broker(start=False)
    with socket.create_server(("127.0.0.1", broker.port + distance)):
        line = failure_of(broker)
    assert f"127.0.0.1:{broker.port + distance}" in line
    assert key in line
    broker.start()


def test_an_unwritable_directory_is_named_with_its_key(ramjet, tmp_path):
    closed = tmp_path / "closed"
    closed.mkdir(0o555)
    broker = ramjet.broker(start=False, storePathRootDir=closed / "store")
    if os.geteuid() == 0:
        broker.wrapper = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    line = failure_of(broker)
    assert str(closed) in line
    assert "Permission denied" in line
    assert "storePathRootDir" in line


def test_too_low_a_limit_on_open_files_stops_the_start(ramjet):
    broker = ramjet.broker(start=False)
    broker.wrapper = ["prlimit", "--nofile=256"]
    line = failure_of(broker)
    assert "open files is 256" in line
    assert "ulimit -n" in line


def test_a_bad_number_is_named_with_its_line(ramjet):
    broker = ramjet.broker(start=False, fileReservedTime="168h")
    line = failure_of(broker)
    assert f"line {len(broker.settings)}: fileReservedTime" in line


def test_printing_the_settings_starts_nothing(tmp_path):
    store = tmp_path / "store"
    flags = [f"--storePathRootDir={store}", "--flushDiskType=sync_flush", "--brokerIP1=127.0.0.1"]
    command = [BUILD_DIR / "ramjet-broker", "-p", "-n", "127.0.0.1:1", *flags]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    expected = {"flushDiskType": "SYNC_FLUSH", "listenPort": "10911", "namesrvAddr": "127.0.0.1:1"}
    assert expected.items() <= settings_of(printed.stdout).items()
    assert not store.exists()


def test_stray_blanks_cancel_no_setting_through_an_update_and_a_restart(ramjet):
    written = {"fileReservedTime": "168 ", "autoCreateTopicEnable": "true ", "flushDiskTyp": "x"}
    broker = ramjet.broker(**written)
    warnings = [line for line in broker.log().splitlines() if " WARN " in line]
    assert [sum(key in line for line in warnings) for key in written] == [1, 1, 1]

    def in_force(connection):
        return settings_of(connection.call(request(Request.GET_BROKER_CONFIG)).ok().body.decode())

    with broker.connect() as connection:
        before = in_force(connection)
        assert (before["fileReservedTime"], before["autoCreateTopicEnable"]) == ("168", "true")
        bad = connection.call(request(Request.UPDATE_BROKER_CONFIG, b"syncFlushTimeout=soon"))
        assert (bad.code, "syncFlushTimeout" in bad.remark) == (Response.INVALID_PARAMETER, True)
        connection.call(request(Request.UPDATE_BROKER_CONFIG, b"syncFlushTimeout = 777 ")).ok()
    broker.stop()
    # A start writes the usual file afresh, so it is given the one that the broker has edited.
    edited = (broker.directory / "broker.conf").read_text()
    broker.settings = {
        key: value for key, _, value in (line.partition("=") for line in edited.splitlines())
    }
    with broker.start().connect() as connection:
        assert in_force(connection) == before | {"syncFlushTimeout": "777"}


def test_the_name_server_inside_routes_a_topic_from_its_creation_to_its_deletion(broker):
    with broker.connect_namesrv() as namesrv, broker.connect() as connection:
        assert namesrv.route("TBW102")["brokerDatas"][0]["brokerAddrs"] == {"0": broker.address}
        assert namesrv.route("new") is None
        connection.send("new", b"m")
        assert namesrv.route("new")["queueDatas"][0]["writeQueueNums"] == 4
        connection.call(request(Request.DELETE_TOPIC_IN_BROKER, topic="new")).ok()
        assert namesrv.route("new") is None


def test_it_serves_without_its_name_server_but_is_ready_only_with_it(ramjet):
    namesrv = ramjet.namesrv(start=False)
    broker = ramjet.broker([namesrv], start=False)
    broker.launch()
    broker.wait_listening()
    with broker.connect() as connection:
        connection.send("early", b"m")
    assert "ramjet-broker ready" not in broker.log()
    namesrv.start()
    broker.wait_ready()
    with namesrv.connect() as connection:
        assert connection.route("early")
        broker.stop()
        assert connection.route("early") is None


@pytest.mark.parametrize("host", ["::1", "[::1]", "localhost", "127.0.0.2"])
def test_clients_are_sent_to_the_advertised_host(ramjet, host):
    broker = ramjet.broker(brokerIP1=host)
    host = host.strip("[]")
    with Connection(broker.namesrv_ports[0], host=host) as namesrv:
        addresses = namesrv.route("TBW102")["brokerDatas"][0]["brokerAddrs"]
    assert addresses == {"0": f"{host}:{broker.port}"}
    with Connection(broker.port, host=host) as connection:
        sent = connection.call(send_request("t", b"m")).ok()
        (record,) = connection.pull_all("t")
        assert record.store_host == connection.socket.getpeername()[:2]
        assert record.born_host == connection.socket.getsockname()[:2]
        address = socket.inet_pton(connection.socket.family, record.store_host[0])
    assert sent.fields["msgId"] == f"{address.hex()}{broker.port:08x}{0:016x}".upper()
    with pytest.raises(ConnectionRefusedError):
        Connection(broker.port, host="127.0.0.3")


def test_the_vip_port_serves_the_same_broker(broker, client):
    with Connection(broker.port - 2) as vip:
        sent = vip.call(send_request("t", b"m")).ok()
        (record,) = vip.call(pull_request("t")).ok().records()
    assert record.store_host[1] == int(sent.fields["msgId"][8:16], 16) == broker.port
    assert client.pull_all("t") == [record]


def test_only_the_reader_threads_give_way(broker):
    def nicer_threads():
        own = os.getpriority(os.PRIO_PROCESS, broker.pid)
        tasks = Path(f"/proc/{broker.pid}/task").iterdir()
        nicer = [task for task in tasks if os.getpriority(os.PRIO_PROCESS, int(task.name)) > own]
        return {(task / "comm").read_text() for task in nicer}

    assert wait_until("a thread to be nicer", nicer_threads) == {"rj-read\n"}
