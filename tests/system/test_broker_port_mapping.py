"""A broker that is reached through other ports than those it listens on."""

import pytest

from support.command_line import against
from support.forwarder import Forwarder
from support.replicas import wait_caught_up
from support.servers import PortBlock
from support.wire import Connection, send_request


@pytest.fixture
def outside():
    ports = PortBlock()
    yield ports.first + 2
    ports.release()


def test_routes_and_message_ids_lead_through_the_mapping(ramjet, outside):
    broker = ramjet.broker(advertisedPort=outside)
    run = against(broker)
    with Forwarder(outside, broker.port) as mapping, Forwarder(outside - 2, broker.port - 2):
        run("send", "t", "through the mapping")
        assert b"through the mapping" in mapping.seen
        with broker.connect_namesrv() as namesrv:
            [data] = namesrv.route("t")["brokerDatas"]
        assert data["brokerAddrs"] == {"0": mapping.address}

        with Connection(outside - 2) as vip:
            message_id = vip.call(send_request("t", b"by its id")).ok().fields["msgId"]
        assert message_id.startswith(f"7F000001{outside:08X}")
        assert "by its id" in run("message", "get", message_id).out
        assert b"by its id" in mapping.seen
        assert f"at {mapping.address} is well" in run("doctor").out


def test_the_doctor_tells_of_a_port_that_is_not_mapped(ramjet, outside):
    told = " ".join(against(ramjet.broker(advertisedPort=outside))("doctor", status=1).out.split())
    assert f"127.0.0.1:{outside} advertises an address that does not answer" in told
    assert "advertisedPort" in told


def test_a_slave_copies_through_the_mapping(ramjet, outside):
    namesrvs = [ramjet.namesrv()]
    master = ramjet.broker(namesrvs, advertisedPort=outside, haAdvertisedPort=outside + 3)
    with Forwarder(outside + 3, master.port + 1) as mapping, master.connect() as connection:
        slave = ramjet.broker(namesrvs, brokerRole="SLAVE", brokerId=1)
        connection.send("t", b"for the slave")
        wait_caught_up(master, slave)
        assert b"for the slave" in mapping.seen
