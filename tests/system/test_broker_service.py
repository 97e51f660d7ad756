"""What the servers tell systemd, heard on a socket that stands in for its own."""

import socket

import pytest

from support.waiting import DEADLINE_S

OPENING = {"STATUS": "Opening the store"}
SERVING = {"READY": "1", "STATUS": "Serving"}
UNROUTED = {"READY": "1", "STATUS": "Serving, but no name server routes to this broker yet"}
STOPPING = {"STOPPING": "1", "STATUS": "Stopping"}


class Manager:
    def __init__(self, listener):
        self._listener = listener

    def launch(self, server):
        server.environment["NOTIFY_SOCKET"] = self._listener.getsockname()
        server.launch()

    def hear(self, timeout_s=DEADLINE_S):
        self._listener.settimeout(timeout_s)
        return dict(line.split("=", 1) for line in self._listener.recv(4096).decode().split("\n"))

    def hear_the_rest(self):
        notices = []
        try:
            while True:
                notices.append(self.hear(0))
        except BlockingIOError:
            return notices


@pytest.fixture
def manager(tmp_path_factory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(tmp_path_factory.mktemp("run") / "notify"))
        yield Manager(listener)


def test_a_name_server_says_when_it_serves_and_when_it_stops(ramjet, manager):
    namesrv = ramjet.namesrv(start=False)
    manager.launch(namesrv)
    assert manager.hear() == SERVING
    with namesrv.connect() as connection:
        assert connection.cluster_info()["brokerAddrTable"] == {}
    namesrv.stop()
    assert manager.hear_the_rest() == [STOPPING]


def test_a_broker_is_routable_once_it_says_that_it_serves(ramjet, manager):
    broker = ramjet.broker(start=False)
    manager.launch(broker)
    assert [manager.hear(), manager.hear()] == [OPENING, SERVING]
    assert "ramjet-broker ready" in broker.log()
    with broker.connect_namesrv() as connection:
        assert list(connection.cluster_info()["brokerAddrTable"]) == [broker.name]
    broker.stop()
    assert manager.hear_the_rest() == [STOPPING]


def test_a_name_server_that_is_down_does_not_keep_a_broker_starting(ramjet, manager):
    namesrv = ramjet.namesrv(start=False)
    broker = ramjet.broker([namesrv], start=False)
    manager.launch(broker)
    assert [manager.hear(), manager.hear()] == [OPENING, UNROUTED]
    with broker.connect() as connection:
        connection.create_topic("t")
    namesrv.start()
    assert manager.hear() == SERVING


def test_a_broker_that_cannot_start_is_never_ready(ramjet, manager):
    broker = ramjet.broker(start=False)
    with socket.create_server(("127.0.0.1", broker.port)):
        manager.launch(broker)
        assert broker.wait_exit() == 1
    assert manager.hear_the_rest() == [OPENING, STOPPING]


def test_a_broker_serves_when_nothing_listens_for_its_notices(ramjet, tmp_path):
    broker = ramjet.broker(start=False)
    broker.environment["NOTIFY_SOCKET"] = str(tmp_path / "absent")
    with broker.start().connect() as connection:
        connection.create_topic("t")
        assert connection.pull_all("t", 0) == []
