"""Consuming from a slave, and the offsets that are committed there."""

import pytest

from support.codes import Request, Response
from support.replica_groups import Group, bodies, numbered, send
from support.replicas import call, status, wait_caught_up
from support.waiting import wait_until
from support.wire import dump_json, heartbeat_request, pull_request, request


def offset_on(broker, group="g", queue_id=0):
    with broker.connect() as connection:
        return connection.consumer_offset(group, "t", queue_id)


def commit_on(broker, offset, group="g", queue_id=0):
    with broker.connect() as connection:
        connection.commit_offset(group, "t", queue_id, offset)


@pytest.mark.parametrize("slave_restarts", [False, True])
def test_offsets_committed_on_the_slave_outlive_the_masters_return(ramjet, slave_restarts):
    group = Group(ramjet)
    for queue_id in (0, 1):
        send(group.master, *numbered(10), queue_id=queue_id)
        commit_on(group.master, 4, queue_id=queue_id)
    group.master.stop()
    assert group.addresses() == {1: group.slave.address}
    assert offset_on(group.slave) == 4
    assert bodies(group.slave, offset=4) == numbered(6, first=4)
    commit_on(group.slave, 9)
    commit_on(group.slave, 2, queue_id=1)
    commit_on(group.slave, 5, group="newcomer")
    if slave_restarts:
        group.slave.restart()
    group.master.start()
    wait_caught_up(group.master, group.slave)
    for broker in (group.master, group.slave):
        assert offset_on(broker) == 9
        assert offset_on(broker, "newcomer") == 5
        wait_until("the higher offset to win", lambda b=broker: offset_on(b, queue_id=1) == 4)

    commit_on(group.master, 1)  # Once handed over, it no longer holds the master's back.
    wait_until("the slave to follow", lambda: offset_on(group.slave) == 1)
    group.master.restart()
    wait_caught_up(group.master, group.slave)
    assert offset_on(group.master) == 1


def test_a_slave_holds_a_pull_that_is_ahead_of_it(ramjet):
    group = Group(ramjet)
    send(group.master, b"0")
    with group.slave.connect() as consumer:
        consumer.call(heartbeat_request("c", "g", {"t": "*"})).ok()
        ahead = consumer.call(pull_request("t", offset=3, group="g"))
        assert (ahead.code, ahead.fields["nextBeginOffset"]) == (Response.PULL_NOT_FOUND, "3")
        held = consumer.submit(pull_request("t", offset=3, group="g", tags=None, hold_ms=60000))
        send(group.master, *numbered(3, first=1))
        assert [record.body for record in consumer.response(held).records()] == [b"3"]
    assert call(group.master, pull_request("t", offset=9)).code == Response.PULL_OFFSET_MOVED


def test_cold_reads_go_to_a_slave_under_slave_read_enable(ramjet):
    group = Group(ramjet, accessMessageInMemoryMaxRatio=0)  # Every message is cold.
    send(group.master, b"m")
    wait_caught_up(group.master, group.slave)

    def suggested(broker, **fields):
        return int(call(broker, pull_request("t", **fields)).fields["suggestWhichBrokerId"])

    def configure(text):
        for broker in (group.master, group.slave):
            call(broker, request(Request.UPDATE_BROKER_CONFIG, text)).ok()

    assert (suggested(group.master), suggested(group.slave)) == (0, 0)
    configure(b"slaveReadEnable=true")
    assert (suggested(group.master), suggested(group.slave)) == (1, 1)
    assert suggested(group.slave, offset=1) == 0
    settings = dump_json({"groupName": "g", "whichBrokerWhenConsumeSlowly": 2})
    call(group.master, request(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, settings)).ok()
    assert suggested(group.master, group="g") == 2
    configure(b"accessMessageInMemoryMaxRatio=40")
    assert (suggested(group.master), suggested(group.slave)) == (0, 0)
    configure(b"accessMessageInMemoryMaxRatio=0")
    group.slave.stop()
    wait_until("the slave to be missed", lambda: not status(group.master)["replicas"])
    assert suggested(group.master) == 0


def test_a_slave_gives_the_routes_to_a_name_server_that_has_restarted(ramjet):
    group = Group(ramjet)
    group.master.stop()
    group.namesrv.restart()
    with group.namesrv.connect() as connection:
        wait_until("the route", lambda: connection.route("t"))
    assert group.addresses() == {1: group.slave.address}
