"""What a slave copies, and what a master's answer to a send means."""

import shutil
from contextlib import ExitStack

import pytest

from support.codes import Request, Response
from support.load import Load
from support.replica_groups import SMALL_SEGMENT, Group, bodies, numbered, send
from support.replicas import PURGE_TOPIC, call, ha_address, in_sync, paused, status, wait_caught_up
from support.waiting import wait_until
from support.wire import create_topic_request, dump_json, pull_request, request, send_request

FLUSH_MODES = ["ASYNC_FLUSH", "SYNC_FLUSH"]


def tables(broker):
    topics = call(broker, request(Request.GET_ALL_TOPIC_CONFIG)).json()
    groups = call(broker, request(Request.GET_ALL_SUBSCRIPTIONGROUP_CONFIG)).json()
    return topics["topicConfigTable"], groups["subscriptionGroupTable"]


def queue_range(broker, topic):
    replies = (
        call(broker, request(code, topic=topic, queueId=0))
        for code in (Request.GET_MIN_OFFSET, Request.GET_MAX_OFFSET)
    )
    return [int(reply.ok().fields["offset"]) for reply in replies]


def log_of(broker):
    return {path.name: path.read_bytes().rstrip(b"\0") for path in broker.store.glob("commitlog/*")}


@pytest.mark.parametrize("flush", FLUSH_MODES)
@pytest.mark.parametrize("role", ["ASYNC_MASTER", "SYNC_MASTER"])
def test_slaves_have_the_masters_bytes(ramjet, role, flush):
    group = Group(ramjet, role, 0, flushDiskType=flush, mappedFileSizeCommitLog=SMALL_SEGMENT)
    group.add_slave()
    group.add_slave(haCompress=True, haMasterAddress=ha_address(group.master))
    wait_caught_up(group.master, *group.slaves)
    load = Load("t", queues=4, connections=2, count=400)
    assert load.play(group.master) == load.sends_per_round
    wait_caught_up(group.master, *group.slaves)
    written = {name: data for name, data in log_of(group.master).items() if data}
    assert len(written) > 5
    for slave in group.slaves:
        with slave.connect() as connection:
            load.check(connection)
        assert written.items() <= log_of(slave).items()
    assert group.addresses() == dict(
        enumerate(each.address for each in [group.master, *group.slaves])
    )


@pytest.mark.parametrize("flush", FLUSH_MODES)
def test_a_sync_masters_slave_has_all_that_was_acknowledged(ramjet, flush):
    group = Group(ramjet, "SYNC_MASTER", flushDiskType=flush, slaveTimeout=30000)
    load = Load("t", queues=4, connections=3, count=1500)

    def kill_both():
        with paused(group.slave):
            group.master.kill()
            group.slave.kill()

    assert load.play(group.master, kill_both, after=500) >= 500
    with group.slave.start().connect() as connection:
        load.check(connection)


def test_the_statuses_of_a_sync_master(ramjet):
    group = Group(ramjet, "SYNC_MASTER", slaveTimeout=1000)
    with group.master.connect() as client:
        assert client.send("t", b"copied") == 0
        with paused(group.slave):
            waiting = client.submit(send_request("t", b"late"))
            hasty = client.call(send_request("t", b"hasty", properties={"WAIT": "false"}))
            assert hasty.code == Response.SUCCESS
            late = client.response(waiting)
            assert (late.code, late.fields["queueOffset"]) == (Response.FLUSH_SLAVE_TIMEOUT, "1")
            wait_until("the slave to fall out", lambda: not in_sync(group.master))
            alone = client.call(send_request("t", b"alone"))
            assert (alone.code, alone.fields["queueOffset"]) == (Response.SLAVE_NOT_AVAILABLE, "3")
            assert bodies(group.master) == [b"copied", b"late", b"hasty", b"alone"]
        wait_caught_up(group.master, group.slave)
        assert client.send("t", b"again") == 4
        group.slave.kill()
        wait_until("the slave to be missed", lambda: not status(group.master)["replicas"])
        assert client.call(send_request("t", b"x")).code == Response.SLAVE_NOT_AVAILABLE


def test_consumers_of_a_sync_master_wait_for_the_slave(ramjet):
    group = Group(ramjet, "SYNC_MASTER", slaveTimeout=60000)
    with group.master.connect() as client:
        with paused(group.slave):
            waiting = client.submit(send_request("t", b"m"))
            wait_until("the write", lambda: status(group.master)["maxLogOffset"])
            assert client.pull_all("t") == []
            poll = client.submit(pull_request("t", hold_ms=60000))
        assert client.response(waiting).code == Response.SUCCESS
        assert [record.body for record in client.response(poll).records()] == [b"m"]


def test_a_slave_acknowledges_under_its_own_flush_mode(ramjet, faults):
    group = Group(ramjet, "SYNC_MASTER", 0, slaveTimeout=500)
    slave = group.add_slave(start=False, flushDiskType="SYNC_FLUSH")
    slave.environment = faults.environment
    wait_caught_up(group.master, slave.start())
    faults.on("syncs_fail")
    assert call(group.master, send_request("t", b"m")).code == Response.FLUSH_SLAVE_TIMEOUT
    slave.kill()


def test_in_sync_replicas_raises_the_copies(ramjet):
    group = Group(ramjet, "SYNC_MASTER", 2, slaveTimeout=1000)
    with paused(group.slaves[1]):
        send(group.master, b"one slave is enough")
    wait_caught_up(group.master, *group.slaves)
    call(group.master, request(Request.UPDATE_BROKER_CONFIG, b"inSyncReplicas=3")).ok()
    with paused(group.slaves[1]):
        assert call(group.master, send_request("t", b"m")).code == Response.FLUSH_SLAVE_TIMEOUT
    wait_caught_up(group.master, *group.slaves)
    assert send(group.master, b"both") == [2]


@pytest.mark.parametrize("away", [False, True], ids=["connected", "away"])
def test_topics_groups_and_offsets_follow(ramjet, away):
    group = Group(ramjet)
    with group.master.connect() as client:
        for topic in ("doomed", "reborn", "purged"):
            client.create_topic(topic)
            send(group.master, b"old 0", b"old 1", topic=topic)
        for name in ("kept", "dropped"):
            client.commit_offset(name, "t", 0, 7)
        client.commit_offset("kept", "reborn", 0, 2)
        with group.slave.connect() as copy:
            wait_until("the offsets", lambda: copy.consumer_offset("kept", "reborn") == 2)
        if away:
            group.slave.stop()
        attributes = "+message.type=FIFO,+reserve.time=5"
        client.call(create_topic_request("marked", 2, attributes=attributes)).ok()
        client.create_topic("t", queues=6, perm=4)
        for topic in ("doomed", "reborn"):
            client.call(request(Request.DELETE_TOPIC_IN_BROKER, topic=topic)).ok()
        client.create_topic("reborn")
        client.send("reborn", b"new")
        client.call(request(PURGE_TOPIC, topic="purged")).ok()
        settings = dump_json({"groupName": "kept", "retryMaxTimes": 3, "unheardOf": 1})
        client.call(request(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, settings)).ok()
        deletion = request(Request.DELETE_SUBSCRIPTIONGROUP, groupName="dropped", cleanOffset=True)
        client.call(deletion).ok()
        client.commit_offset("kept", "t", 0, 3)
    if away:
        group.slave.start()
    with group.slave.connect() as copy:
        wait_until("the last change", lambda: copy.consumer_offset("kept", "t") == 3)
        wait_until("the floor", lambda: queue_range(group.slave, "purged") == [2, 2])
        assert tables(group.slave) == tables(group.master)
        assert tables(group.slave)[0]["marked"]["attributes"]["message.type"] == "FIFO"
        assert bodies(group.slave, "reborn") == [b"new"]
        offsets = copy.call(request(43)).ok().json()["offsetTable"]
        assert [key for key in offsets if "kept" in key or "dropped" in key] == ["t@kept"]


def test_topics_made_under_load_lose_nothing(ramjet):
    group = Group(ramjet)
    with ExitStack() as stack:
        first, second = (stack.enter_context(group.master.connect()) for _ in range(2))
        busy = [second.submit(send_request("t", bytes(200))) for _ in range(2000)]
        for reply in first.pipeline(send_request(f"new-{n}", b"%d" % n) for n in range(40)):
            reply.ok()
        second.response(busy[-1]).ok()
    wait_caught_up(group.master, group.slave)
    assert [bodies(group.slave, f"new-{n}") for n in range(40)] == [[b"%d" % n] for n in range(40)]


def test_a_new_slave_copies_what_is_retained_cold_segments_too(ramjet):
    group = Group(
        ramjet,
        slaves=0,
        mappedFileSizeCommitLog=SMALL_SEGMENT,
        cleanResourceInterval=50,
        coldSegmentAgeSeconds=0,
    )
    master = group.master
    send(master, *numbered(3), topic="expired")
    send(master, *numbered(100, 5000))
    master.stop()
    for name in sorted(path.name for path in master.store.glob("commitlog/*"))[:2]:
        (master.store / "commitlog" / name).unlink()
    master.start()
    wait_until("cold segments", lambda: len(list(master.store.glob("commitlog/*.lz4"))) >= 4)
    slave = group.add_slave(coldSegmentAgeSeconds=-1)
    wait_caught_up(master, slave)
    slave.kill()
    slave.start()
    wait_caught_up(master, slave)
    first, end = queue_range(master, "t")
    assert 0 < first < end == 100
    assert queue_range(slave, "t") == [first, end]
    assert bodies(slave, offset=first) == numbered(100, 5000)[first:]
    assert queue_range(slave, "expired") == [3, 3]
    assert status(slave)["minLogOffset"] == 2 * SMALL_SEGMENT


def test_a_slave_may_start_from_a_copy_of_the_masters_store(ramjet):
    group = Group(ramjet, slaves=0)
    send(group.master, *numbered(5))
    group.master.stop()
    slave = group.add_slave(start=False)
    shutil.copytree(group.master.store, slave.store)
    end = status(group.master.start())["maxLogOffset"]
    send(group.master, b"more")
    wait_caught_up(group.master, slave.start())
    assert f"from log offset {end}," in slave.log()
    assert bodies(slave) == [*numbered(5), b"more"]


def test_a_slave_takes_no_writes(ramjet):
    group = Group(ramjet)
    writes = [
        send_request("t", b"m"),
        send_request("unknown", b"m"),
        create_topic_request("new"),
        request(Request.DELETE_TOPIC_IN_BROKER, topic="t"),
        request(PURGE_TOPIC, topic="t"),
        request(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, dump_json({"groupName": "g"})),
        request(Request.DELETE_SUBSCRIPTIONGROUP, groupName="g"),
        request(Request.INVOKE_BROKER_TO_RESET_OFFSET, topic="t", group="g", timestamp=0),
        request(Request.CONSUMER_SEND_MSG_BACK, offset=0, group="g", delayLevel=0),
        request(
            Request.END_TRANSACTION,
            producerGroup="p",
            tranStateTableOffset=0,
            commitLogOffset=0,
            commitOrRollback=8,
        ),
    ]
    send(group.master, b"m")
    wait_caught_up(group.master, group.slave)
    for write in writes:
        reply = call(group.slave, write)
        assert reply.code == Response.SERVICE_NOT_AVAILABLE, (write.code, reply.remark)
        assert "is a slave" in reply.remark


def test_a_master_that_stops_leaves_its_slave_with_everything(ramjet):
    group = Group(ramjet)
    load = Load("t", queues=4, connections=2, count=1000)
    load.play(group.master, group.master.stop, after=500)
    with group.slave.connect() as connection:
        load.check(connection)


def test_a_lone_master_starts_though_the_slaves_port_is_taken(ramjet):
    first = ramjet.broker()
    second = ramjet.broker(haListenPort=first.settings["haListenPort"])
    assert "choose another haListenPort" in second.log()
    needy = ramjet.broker(start=False, brokerRole="SYNC_MASTER", haListenPort=first.port + 1)
    needy.launch()
    assert needy.wait_exit() == 1
    assert "choose another haListenPort" in needy.log()
