"""The ramjet program with a master and its slaves."""

from support.command_line import against
from support.replica_groups import Group
from support.replicas import in_sync, wait_caught_up
from support.waiting import wait_until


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
