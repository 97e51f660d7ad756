"""The ramjet program with a master and its slaves."""

import signal
import subprocess

from support.command_line import PROGRAM, against, make_dead_letters
from support.etcd import Etcd
from support.replica_groups import Group
from support.replicas import in_sync, paused, status, wait_caught_up, wait_problem
from support.waiting import DEADLINE_S, wait_until
from support.wire import heartbeat_request


def test_a_master_is_lost_and_the_slave_with_most_takes_over(ramjet):
    group = Group(ramjet, "SYNC_MASTER", 2)
    cli, (behind, ahead) = against(group.master), group.slaves
    cli("topic", "create", "orders", "--queues", 1)
    cli("send", "orders", "--key", "k", "one")
    wait_caught_up(group.master, *group.slaves)
    nodes = cli.json("cluster", "status")
    assert [(node["role"], node.get("lagBytes")) for node in nodes] == [
        ("sync master", None),
        *[("slave", 0)] * 2,
    ]
    assert {each["address"] for each in nodes[0]["replicas"]} == {behind.address, ahead.address}
    assert len(cli.json("config", "set", "fileReservedTime=4d")) == 3
    assert "master" in cli.complaint("cluster", "promote", "broker-a", "--yes")
    assert "no such slave" in cli.complaint("cluster", "promote", "broker-a", "--id", 7, "--yes")

    behind.stop()
    cli("send", "orders", "--key", "k", "two")
    group.master.kill()
    behind.start()
    wait_until(
        "the loss to show", lambda: len(group.addresses()) == 2 and 0 not in group.addresses()
    )
    assert "has no master" in cli("cluster", "status", status=1).err
    checks = {each["check"] for each in cli.json("doctor", "--topic", "orders", status=1)}
    assert checks >= {"no-master", "replication", "no-route"}
    assert "no master" in cli.complaint("topic", "delete", "orders", "--yes")
    assert cli("consume", "orders", "--count", 1).lines == ["one"]
    assert len(cli.json_lines("message", "find", "orders", "--key", "k")) >= 1

    assert "behind" in cli.complaint(
        "cluster", "promote", "broker-a", "--address", behind.address, "-y"
    )
    assert ahead.address in cli.complaint("cluster", "promote", "broker-a", status=2)
    assert cli.json("cluster", "promote", "broker-a", "--yes")["address"] == ahead.address
    wait_caught_up(ahead, behind)
    cli("send", "orders", "three")
    assert cli("consume", "orders", "--until", "now").lines == ["one", "two", "three"]
    assert "Found no problem" in cli("doctor").out

    behind.stop()
    wait_until("the slave to be missed", lambda: not in_sync(ahead))
    assert cli.json("cluster", "status", status=1)[0]["state"] == "alone"
    assert "not yet on its slave" in cli("send", "orders", "four", status=1).err


def test_a_promotion_heeds_the_other_slaves(ramjet):
    group = Group(ramjet, "SYNC_MASTER", 2)
    cli, (behind, ahead) = against(group.master), group.slaves
    behind.stop()
    cli("send", "t", "missed")
    group.master.kill()
    behind.start()
    wait_until("the loss to show", lambda: set(group.addresses()) == {1, 2})
    promote = ("cluster", "promote", "broker-a", "--id", 1, "--yes")
    assert f"the one at {ahead.address}, which has a longer log" in cli.complaint(*promote)
    assert status(behind)["role"] == "SLAVE"
    with paused(ahead):
        warning = cli(*promote, "--force", "--timeout", "2s", status=1).err
    assert f"{ahead.address} cannot be asked" in warning
    assert status(behind)["brokerId"] == 0


def test_an_interrupted_resend_goes_on_where_it_stopped(ramjet):
    group = Group(ramjet, "SYNC_MASTER", slaveTimeout=60_000)
    cli = against(group.master)
    cli("topic", "create", "orders", "--queues", 1)
    cli("send", "orders", "a", "b", "c")
    with group.master.connect() as connection:
        connection.call(heartbeat_request("app", "g", {"orders": "*"})).ok()
        make_dead_letters(connection, "g", "orders")
    wait_until("the letters", lambda: ["g", "3"] in [row[:2] for row in cli("dlq", "ls").rows])
    end = status(group.master)["maxLogOffset"]
    command = [PROGRAM, "dlq", "resend", "g", "--yes", "--timeout", "1m"]
    with paused(group.slave):  # The first resend waits for it.
        resend = subprocess.Popen(command, env=cli.environment, stderr=subprocess.PIPE)
        wait_until("the first resend", lambda: status(group.master)["maxLogOffset"] > end)
        resend.send_signal(signal.SIGINT)
    assert b"stopped after 1 message: interrupted" in resend.communicate(timeout=DEADLINE_S)[1]
    assert resend.returncode == 3
    assert cli.json("dlq", "resend", "g", "--yes")["resent"] == 2
    assert cli("consume", "%RETRY%g", "--until", "now").lines == ["a", "b", "c"]


def test_under_failover_a_master_hands_over_and_the_doctor_explains_problems(ramjet, tmp_path):
    def remedies(words):
        findings = cli.json("doctor", status=1)
        return [(each["check"], each["remedy"]) for each in findings if words in each["text"]]

    def is_level():
        return in_sync(second) == {first.address} and status(second).get("writable")

    with Etcd(tmp_path / "etcd") as etcd:
        namesrv = ramjet.namesrv()
        first, second = (
            ramjet.broker([namesrv], brokerRole=role, brokerId=n, etcdEndpoints=etcd.url)
            for n, role in enumerate(("SYNC_MASTER", "SLAVE"))
        )
        cli = against(first)
        wait_until("a master", lambda: status(first).get("writable"))
        cli("send", "orders", "one")
        assert cli.json("cluster", "promote", "broker-a", "--yes")["address"] == second.address
        wait_until("the old master to follow", is_level)
        first.stop()
        wait_problem(second, "minInSyncReplicas")
        ((check, remedy),) = remedies("minInSyncReplicas")
        assert check == "replication" and "haListenPort" in remedy
        assert cli("consume", "orders", "--until", "now").lines == ["one"]
        etcd.kill()
        wait_problem(second, "etcd does not answer")
        ((check, remedy),) = remedies("etcd does not answer")
        assert check == "replication" and "etcdEndpoints" in remedy
