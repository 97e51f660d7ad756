"""TLS on the links that a broker dials: to name servers, and to its master."""

import random
import socket

import pytest

from support.certificates import make_certificate
from support.classic_master import SEGMENT_BYTES, ClassicMaster
from support.forwarder import Forwarder
from support.replicas import ha_address, status, wait_caught_up, wait_problem
from support.waiting import DEADLINE_S, wait_until

SLAVE = {"brokerRole": "SLAVE", "brokerId": 1}


@pytest.fixture
def secured(ramjet, site):
    """Starts a broker or name server with mutual TLS on all of its links."""

    def start(role, *namesrvs, start=True, **settings):
        usual = site.serving(client_auth="require") | site.dialling()
        server = getattr(ramjet, role)(*namesrvs, start=start, **usual | settings)
        server.tls = site.context()
        return server

    return start


def test_an_enforcing_broker_registers_over_tls(secured):
    namesrv = secured("namesrv")
    with Forwarder(0, namesrv.port) as tap:
        broker = secured("broker", [namesrv], namesrvAddr=tap.address)
        with broker.connect() as connection, namesrv.connect() as asking:
            connection.create_topic("confidential")
            assert wait_until("the route", lambda: asking.route("confidential"))
            assert tap.seen and b"confidential" not in tap.seen
            broker.stop()
            wait_until("the route to go", lambda: not asking.route("confidential"))
    assert "does not verify" not in broker.log()


def test_use_tls_decides_whatever_the_mode(ramjet, secured, site):
    plain = ramjet.namesrv(**{"tls.server.mode": "disabled"})
    secured("broker", [plain], useTLS=False).wait_registered(plain)
    enforcing = ramjet.namesrv(**site.serving())
    enforcing.tls = site.context()
    broker = ramjet.broker([enforcing], **{"tls.enable": True})
    broker.wait_registered(enforcing)
    assert "does not verify the servers that it dials" in broker.log()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"useTLS": False}, "turn on its useTLS"),
        ({"tls.client.trustCertPath": "../client.pem"}, "its TLS certificate is not trusted"),
        ({"tls.client.serverName": "other.test"}, "hostname mismatch"),
    ],
)
def test_a_registration_that_fails_says_why(secured, settings, complaint):
    namesrv = secured("namesrv")
    broker = secured("broker", [namesrv], start=False, **settings)
    broker.launch()
    broker.wait_logged(complaint)
    with namesrv.connect() as connection:
        assert connection.cluster_info()["brokerAddrTable"] == {}


def test_a_brokers_own_client_certificate_is_reloaded(secured, site, tmp_path):
    namesrv = secured("namesrv")
    foreign = make_certificate(tmp_path, "foreign")
    files = {"tls.client.certPath": foreign.path, "tls.client.keyPath": foreign.key_path}
    broker = secured("broker", [namesrv], start=False, **files)
    broker.launch()
    namesrv.wait_logged("its TLS certificate is not trusted")
    foreign.path.write_bytes(site.client.path.read_bytes())
    foreign.key_path.write_bytes(site.client.key_path.read_bytes())
    broker.wait_registered(namesrv)


@pytest.mark.parametrize("mode", ["permissive", "enforcing"])
def test_the_replication_stream_is_encrypted(secured, mode):
    namesrvs = [secured("namesrv")]
    both = {"tls.server.mode": mode, "useTLS": True, "haSecret": "known to both"}
    master = secured("broker", namesrvs, **both)
    chance = random.Random(3)
    bodies = [b"confidential" + chance.randbytes(size) for size in [1, 3_000_000, 16_384] * 6]
    with Forwarder(0, master.port + 1) as tap, master.connect() as connection:
        for body in bodies[:9]:
            connection.send("t", body)
        slave = secured("broker", namesrvs, haMasterAddress=tap.address, **both, **SLAVE)
        wait_caught_up(master, slave)
        for body in bodies[9:]:
            connection.send("t", body)
        with slave.connect() as reading:
            wait_until("the copy", lambda: reading.max_offset("t") == len(bodies))
            assert [record.body for record in reading.pull_all("t")] == bodies
    assert len(tap.seen) > sum(map(len, bodies))
    assert b"confidential" not in tap.seen
    assert ", over TLS" in master.log()


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"tls.server.mode": "permissive"}, "set useTLS=true on the slave"),
        ({"tls.client.certPath": None, "tls.client.keyPath": None}, ""),
        ({"tls.client.trustCertPath": "../client.pem"}, "its TLS certificate is not trusted"),
    ],
    ids=["plain", "no certificate", "distrustful"],
)
def test_a_slave_that_fails_the_tls_copies_nothing(secured, settings, problem):
    master = secured("broker")
    with master.connect() as connection:
        connection.send("t", b"confidential")
    slave = secured("broker", haMasterAddress=ha_address(master), **SLAVE, **settings)
    if problem:
        wait_problem(slave, problem)
    else:
        master.wait_logged("peer did not return a certificate")
    assert status(master)["replicas"] == []
    assert not any(b"confidential" in file.read_bytes() for file in slave.store.glob("commitlog/*"))


@pytest.mark.parametrize("allowed", [False, True])
def test_an_enforcing_master_feeds_apaches_slave_only_if_allowed(secured, allowed):
    master = secured("broker", haAllowClassic=allowed)
    with master.connect() as connection:
        connection.send("t", b"confidential")
    with socket.create_connection(("127.0.0.1", master.port + 1), DEADLINE_S) as slave:
        slave.sendall(bytes(8))
        assert bool(slave.recv(1)) == allowed
    master.wait_logged("travel in plain text" if allowed else "has no TLS; see haAllowClassic")


def test_a_slave_with_tls_does_not_fall_back_to_apaches_protocol(secured):
    with ClassicMaster() as master:
        sizes = {"mappedFileSizeCommitLog": SEGMENT_BYTES}
        slave = secured("broker", haMasterAddress=master.ha_address, **sizes, **SLAVE)
        wait_problem(slave, "sends its log with no TLS")
        assert set(master.reports) == {-1}
