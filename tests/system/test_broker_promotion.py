"""Making a slave the master by command, and bringing replicas that have parted together again."""

import shutil
import subprocess

import pytest

from support.codes import Request, Response
from support.replica_groups import (
    SMALL_SEGMENT,
    Group,
    bodies,
    flip_byte,
    make_slave,
    numbered,
    send,
)
from support.replicas import call, paused, promote, status, wait_caught_up, wait_problem
from support.servers import BUILD_DIR
from support.waiters import COMMIT, arrived, half_request, verdict_request
from support.waiting import wait_until
from support.wire import dump_json, pull_request, request, send_request

FIRST_SEGMENT = "commitlog/00000000000000000000"


def take_over(group):
    """Ends the master, and promotes the first slave."""
    wait_caught_up(group.master, *group.slaves)
    group.master.stop()
    wait_until("the slave to miss it", lambda: not status(group.slave)["connected"])
    promote(group.slave).ok()


def lock(broker, client_id):
    queue = {"topic": "t", "brokerName": "broker-a", "queueId": 0}
    body = dump_json({"consumerGroup": "g", "clientId": client_id, "mqSet": [queue]})
    return bool(call(broker, request(Request.LOCK_BATCH_MQ, body)).ok().json()["lockOKMQSet"])


def test_a_promoted_slave_goes_on_where_the_master_was(ramjet):
    group = Group(ramjet, "SYNC_MASTER", 2, messageDelayLevel="1s 4s")
    heir, other = group.slaves
    with group.master.connect() as client:
        client.send("t", b"plain")
        client.send("t", b"delivered", properties={"DELAY": "1"})
        arrived(client, "t", 2)
        client.send("t", b"delayed", properties={"DELAY": "2"})
        client.send("t", b"timed", properties={"TIMER_DELAY_MS": "4500"})
        half = client.call(half_request("t", "half")).ok()
        client.commit_offset("g", "t", 0, 2)
    assert lock(group.master, "first")
    assert not lock(heir, "first")
    take_over(group)
    wait_caught_up(heir, other)
    wait_until("the route", lambda: group.addresses() == {0: heir.address, 2: other.address})
    assert status(heir)["role"] == "SYNC_MASTER"
    assert (lock(heir, "second"), lock(heir, "first")) == (False, True)
    with heir.connect() as client:
        assert client.consumer_offset("g", "t") == 2
        client.call(verdict_request(half, COMMIT)).ok()
        found = [record.body for record in arrived(client, "t", 5)]
        assert sorted(found) == [b"delayed", b"delivered", b"half", b"plain", b"timed"]
        assert client.send("t", b"next") == 5
    saved = (heir.directory / "broker.conf").read_text()
    assert "brokerRole=SYNC_MASTER\n" in saved
    assert "brokerId=0\n" in saved


def test_promotion_is_refused_unless_it_is_known_to_be_safe(ramjet):
    group = Group(ramjet, mappedFileSizeCommitLog=16 << 20)

    def refusal(broker):
        reply = promote(broker)
        assert reply.code == 604
        return reply.remark

    assert "the master already" in refusal(group.master)
    assert "is still up" in refusal(group.slave)
    with paused(group.slave):
        send(group.master, *numbered(12, 3 << 20))  # More than the sockets hold.
        group.master.kill()
    wait_until("the slave to miss it", lambda: not status(group.slave)["connected"])
    assert "bytes behind" in refusal(group.slave)
    group.slave.restart()
    assert "has not heard from a master" in refusal(group.slave)
    promote(group.slave, force=True).ok()
    kept = len(bodies(group.slave))
    assert kept < 12
    assert send(group.slave, b"next") == [kept]


def test_a_slave_that_lacks_history_is_not_promoted(ramjet):
    group = Group(ramjet, mappedFileSizeCommitLog=SMALL_SEGMENT)
    send(group.master, *numbered(40, 5000))
    wait_caught_up(group.master, group.slave)
    group.slave.stop()
    (group.slave.store / FIRST_SEGMENT).unlink()
    wait_caught_up(group.master, group.slave.start())
    group.master.stop()
    early = call(group.slave, pull_request("t"))  # The master has it, so it must not be skipped.
    assert (early.code, early.fields["nextBeginOffset"]) == (Response.PULL_NOT_FOUND, "0")
    wait_until("the refusal", lambda: "lacks history" in promote(group.slave).remark)


def test_the_old_master_is_cut_back_and_becomes_a_slave(ramjet):
    group = Group(ramjet)
    old, new = group.master, group.slave
    send(old, b"shared")
    send(old, b"survives", topic="deleted-unseen")
    wait_caught_up(old, new)
    new.stop()
    send(old, b"never copied", b"nor this")
    send(old, b"m", topic="made-unseen")
    call(old, request(Request.DELETE_TOPIC_IN_BROKER, topic="deleted-unseen")).ok()
    old.kill()
    promote(new.start(), force=True).ok()
    assert send(new, b"in its place") == [1]

    old.launch()  # By mistake, as master.
    old.wait_logged("later stateVersion")
    assert group.addresses()[0] == new.address
    old.stop()
    make_slave(old)
    wait_caught_up(new, old.start())
    assert bodies(old) == [b"shared", b"in its place"]
    assert bodies(old, "deleted-unseen") == [b"survives"]
    assert call(old, pull_request("made-unseen")).code == Response.TOPIC_NOT_EXIST
    (cut,) = old.store.glob("ramjet/cut-*")
    assert b"never copied" in cut.read_bytes()
    old.kill()
    assert bodies(old.start(), "deleted-unseen") == [b"survives"]


def test_a_slave_does_not_go_back_to_a_master_that_was_replaced(ramjet):
    group = Group(ramjet, slaves=2)
    heir, other = group.slaves
    take_over(group)
    send(heir, b"newer")
    wait_caught_up(heir, other)
    heir.stop()
    group.master.start()
    wait_problem(other, "has been replaced")
    assert bodies(other) == [b"newer"]


def test_a_slave_keeps_its_log_from_a_master_that_was_emptied(ramjet):
    group = Group(ramjet, "SYNC_MASTER")
    send(group.master, b"the only copy")
    group.master.kill()
    shutil.rmtree(group.master.store)
    group.master.start()
    wait_problem(group.slave, "nothing in common")
    assert call(group.master, send_request("t", b"m")).code == Response.SLAVE_NOT_AVAILABLE
    assert bodies(group.slave) == [b"the only copy"]


def test_a_slave_whose_position_has_expired_starts_over(ramjet):
    group = Group(ramjet, mappedFileSizeCommitLog=SMALL_SEGMENT, cleanResourceInterval=50)
    send(group.master, *numbered(3))
    wait_caught_up(group.master, group.slave)
    group.slave.stop()
    group.master.stop()
    group.master.settings["storeMaxBytes"] = 4 * SMALL_SEGMENT
    send(group.master.start(), *numbered(100, 5000, first=3))
    wait_until("segments to expire", lambda: status(group.master)["minLogOffset"])
    group.slave.launch()
    wait_caught_up(group.master, group.slave)
    assert "does not join on to the master's" in group.slave.log()
    assert bodies(group.slave, offset=90) == numbered(13, 5000, first=90)
    wait_until("the old store to go", lambda: not list(group.slave.store.glob("*/aside-*")))


@pytest.mark.parametrize("where", ["end", "middle", "missing segment", "repaired"])
def test_a_damaged_slave_starts_over(ramjet, where):
    group = Group(ramjet, "SYNC_MASTER", mappedFileSizeCommitLog=SMALL_SEGMENT)
    slave, sent = group.slave, numbered(40, 5000)
    send(group.master, *sent)
    end = status(slave)["maxLogOffset"]
    slave.stop()
    segments = sorted(slave.store.glob("commitlog/*"))
    if where == "missing segment":
        segments[1].unlink()
    else:
        position = end - 100 if where == "end" else 1000
        flip_byte(segments[position // SMALL_SEGMENT], position % SMALL_SEGMENT)
    if where == "repaired":
        repair = [BUILD_DIR / "ramjet", "store", "repair", "--yes", slave.store]
        assert b"damage" in subprocess.run(repair, capture_output=True, check=False).stdout
    slave.launch()
    if where == "middle":
        wait_caught_up(group.master, slave)
        slave.wait_ready()
        assert call(slave, pull_request("t")).code == Response.SYSTEM_ERROR
    slave.wait_logged("starting with an empty store")
    wait_until("the slave to serve again", lambda: status(slave).get("maxLogOffset") == end)
    assert bodies(slave) == sent


def test_a_damaged_master_does_not_make_its_slave_start_over(ramjet):
    group = Group(ramjet, "SYNC_MASTER")
    send(group.master, *numbered(3, 500))
    group.master.stop()
    flip_byte(group.master.store / FIRST_SEGMENT, 300)
    group.master.start()
    wait_problem(group.slave, "the master's is not sound")
    assert bodies(group.slave) == numbered(3, 500)


def test_a_damaged_slave_does_not_trade_its_log_for_an_empty_one(ramjet, tmp_path):
    group = Group(ramjet, "SYNC_MASTER")
    slave = group.slave
    send(group.master, b"the only copy")
    slave.stop()
    group.master.kill()
    shutil.rmtree(group.master.store)
    other_disk = shutil.move(slave.store / "commitlog", tmp_path / "other-disk")
    (slave.store / "commitlog").symlink_to(other_disk)
    (slave.store / "ramjet/state.mdb").write_bytes(b"damaged" * 4096)
    call(group.master.start(), send_request("t", b"new"))
    slave.start().wait_logged("may have messages that the master lacks")
    assert bodies(slave) == [b"new"]
    assert (slave.store / "commitlog").is_symlink()
    (aside,) = slave.store.glob("commitlog/aside-*/00000000000000000000")
    assert b"the only copy" in aside.read_bytes()


def test_a_slave_keeps_its_log_from_a_master_that_was_put_far_back(ramjet, tmp_path):
    group = Group(ramjet, "SYNC_MASTER", mappedFileSizeCommitLog=SMALL_SEGMENT)
    master, slave = group.master, group.slave
    send(master, b"old")
    master.stop()
    shutil.copytree(master.store, tmp_path / "backup")
    wait_caught_up(master.start(), slave)
    send(master, *numbered(40, 5000))
    for broker in (slave, master):
        broker.stop()
    (slave.store / FIRST_SEGMENT).unlink()
    shutil.rmtree(master.store)
    shutil.move(tmp_path / "backup", master.store)
    master.start()
    wait_problem(slave.start(), "nothing in common")
    assert bodies(slave, offset=40) == numbered(1, 5000, first=39)


def test_a_slave_remembers_its_masters_role(ramjet):
    group = Group(ramjet, "SYNC_MASTER")
    group.master.kill()
    group.slave.restart()
    promote(group.slave, force=True).ok()
    assert status(group.slave)["role"] == "SYNC_MASTER"
