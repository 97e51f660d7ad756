"""What the ramjet program must do with any broker, Apache's included. Each scene has its own topic
and group, which are named after it, so that all can share a broker."""

import hashlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from .command_line import CommandLine, make_dead_letters
from .servers import Broker
from .waiting import wait_until
from .wire import Command, Connection, dump_json, heartbeat_request

RUNNING_INFO = 307

Scene = Callable[[CommandLine, Broker, str], None]
SCENES: list[Scene] = []


def scene(function: Scene) -> Scene:
    SCENES.append(function)
    return function


def await_messages(cli: CommandLine, topic: str, count: int) -> None:
    """Apache acknowledges a message before it is in its queue."""
    wait_until("the messages", lambda: cli.json("topic", "describe", topic)["messages"] == count)


def next_moment() -> str:
    """A time after all that has been stored, and before all that will be."""
    time.sleep(0.002)
    moment = datetime.now(UTC).isoformat(timespec="milliseconds")
    time.sleep(0.002)
    return moment


@scene
def topics(cli: CommandLine, broker: Broker, name: str) -> None:
    assert cli("topic", "create", name, "-q", 3).out == f"Created topic {name} on broker-a.\n"
    assert "exists already" in cli.complaint("topic", "create", name)
    assert cli.json("topic", "create", name, "--if-not-exists")["brokers"] == []
    cli("send", name, "a", "b")
    await_messages(cli, name, 2)
    listed = {row["topic"]: row for row in cli.json("topic", "list")}
    assert (listed[name]["queueCount"], listed[name]["messages"]) == (3, 2)
    assert listed.keys() <= {each.__name__ for each in SCENES}
    assert "TBW102" in cli("topic", "list", "--all", "--names").lines

    cli("topic", "update", name, "--permission", "read-only")
    cli("topic", "update", name, "--queues", 5)
    (settings,) = cli.json("topic", "describe", name)["brokers"]
    assert (settings["readQueues"], settings["permission"]) == (5, "read-only")
    assert "no queue to send to" in cli.complaint("send", name, "c")
    assert "--permission read-write" in cli("doctor", "--topic", name, status=1).out

    assert "2 messages" in cli.complaint("topic", "delete", name, status=2)
    cli("topic", "delete", name, "--yes")
    with broker.connect_namesrv() as namesrv:
        assert namesrv.route(name) is None


@scene
def sending(cli: CommandLine, broker: Broker, name: str) -> None:
    flags = ("--tag", "Aa", "-k", "k1", "-k", "k2", "-p", "region=e=u")
    receipt = cli.json("send", name, "first", *flags)
    assert cli("consume", name, "--count", 1).lines == ["first"]
    moment = next_moment()
    cli("send", name, "--tag", "BB", stdin=b"second\nthird\n")  # Its hash is that of Aa.
    large = b"\n".join(hashlib.sha256(bytes([i])).digest() * 2 for i in range(256))
    cli("send", name, "--file", "-", stdin=large)
    await_messages(cli, name, 4)
    with broker.connect() as connection:
        record = connection.pull_all(name, receipt["queueId"], receipt["queueOffset"])[0]
    assert (record.body, record.properties["UNIQ_KEY"]) == (b"first", receipt["id"])
    assert [record.properties[key] for key in ("TAGS", "KEYS", "region")] == ["Aa", "k1 k2", "e=u"]

    assert cli("consume", name, "--until", "now").raw == b"first\nsecond\nthird\n" + large + b"\n"
    assert cli("consume", name, "--from", moment, "-c", 2).lines == ["second", "third"]
    assert cli("consume", name, "--until", moment).lines == ["first"]
    assert cli("consume", name, "--tag", "Aa", "--idle", "0").lines == ["first"]
    assert cli("consume", name, "--sql", "region = 'e=u'", "-u", "now").lines == ["first"]
    last = cli.json_lines("consume", name, "-c", 4)[3]
    assert (bytes.fromhex(last["bodyHex"]), last["sysFlag"] & 1) == (large, 1)

    cli("send", name, "--delay", "1s", "late")
    (late,) = cli.json_lines("consume", name, "--sql", "REAL_TOPIC IS NOT NULL", "-c", 1)
    assert late["body"] == "late"


@scene
def lookups(cli: CommandLine, _: Broker, name: str) -> None:
    cli("topic", "create", name)
    first = cli.json("send", name, "one", "--key", "shared")
    moment = next_moment()
    cli("send", name, "two", "--key", "shared")
    cli("send", name, "three", "--key", "other")
    await_messages(cli, name, 3)

    def bodies(*flags: object) -> list[str]:
        return [message["body"] for message in cli.json_lines("message", "find", name, *flags)]

    assert bodies() == ["one", "two", "three"]
    assert bodies("--from", moment) == ["two", "three"]
    assert bodies("--key", "shared") == ["two", "one"]
    assert bodies("--key", "shared", "--until", moment) == ["one"]
    assert bodies("--key", "shared", "--from", moment) == ["two"]
    assert "no message" in cli.complaint("message", "find", name, "--key", "none", status=1)
    place = ("--topic", name, "--queue", first["queueId"], "--offset")
    for how in ([first["id"]], [first["offsetId"]], [*place, first["queueOffset"]]):
        assert cli("message", "get", *how, "--body").raw == b"one"
    for how in (["F" * 32], [first["offsetId"][:16] + "0000000070000000"], [*place, 99]):
        assert "no such message" in cli.complaint("message", "get", *how, status=1)


@scene
def groups(cli: CommandLine, broker: Broker, name: str) -> None:
    def lag() -> int:
        return int(cli.json("group", "describe", name)["lag"])

    def consume(count: int) -> list[str]:
        return cli("consume", name, "--group", name, "--count", count).lines

    cli("topic", "create", name, "--queues", 2)
    receipts = cli.json_lines("send", name, "--order-key", "k", "1", "2", "3")
    moment = next_moment()
    cli("send", name, "--order-key", "k", "4", "5")
    await_messages(cli, name, 5)
    assert (consume(2), lag(), consume(2)) == (["1", "2"], 3, ["3", "4"])
    assert [name, "offline", "0", "1", name] in cli("group", "list").rows
    assert cli.json("topic", "describe", name)["groups"] == [{"group": name, "lag": 1}]

    reset = ("group", "reset", name)
    assert "repeat 4 messages and skip 0" in cli(*reset, "--to", "first", "--dry-run").out
    assert "add --yes" in cli(*reset, "--to", "first", status=2).err
    assert lag() == 1
    one_queue = ("--topic", name, "--queue", receipts[0]["queueId"], "--to-offset")
    for flags, expected in (
        (("--to", "first"), 5),
        (("--to", "last"), 0),
        ((*one_queue, 1), 4),
        (("--to", moment), 2),
    ):
        moves = cli.json(*reset, *flags, "--yes")["queues"]
        assert sum(move["newLag"] for move in moves) == lag() == expected
    assert "from offset 0 to 5" in cli.complaint(*reset, *one_queue, 6, "--yes")
    assert consume(2) == ["4", "5"]

    late = ("consume", name, "--group", f"{name}-late")
    assert cli(*late, "--from", "last", "--idle", "200ms").lines == []
    cli("send", name, "6")
    assert cli(*late, "--count", 1).lines == ["6"]

    with broker.connect() as member:
        member.call(heartbeat_request("app", name, {name: "paid"})).ok()
        group = cli.json("group", "describe", name)
        assert [each["clientId"] for each in group["members"]] == ["app"]
        assert group["subscriptions"] == [{"topic": name, "type": "TAG", "expression": "paid"}]
        assert "would be skipped" in cli.complaint("consume", name, "--group", name)
        assert "1 member online" in cli.complaint("group", "delete", name, "--yes")
    wait_until("it to leave", lambda: cli.json("group", "describe", name)["state"] == "offline")
    cli("group", "delete", name, "--yes")
    assert "there is no group" in cli.complaint("group", "describe", name)
    assert f"%RETRY%{name}" not in cli("topic", "list", "--all", "--names").lines


@scene
def dead_letters(cli: CommandLine, broker: Broker, name: str) -> None:
    def bodies_in(topic: str, count: int) -> list[str]:
        await_messages(cli, topic, count)
        return cli("consume", topic, "--until", "now").lines

    retries, large = f"%RETRY%{name}", "x" * 5000
    cli("topic", "create", name, "--queues", 1)
    ids = [sent["id"] for sent in cli.json_lines("send", name, "--tag", "t", "a", large)]
    await_messages(cli, name, 2)
    with broker.connect() as connection:
        connection.call(heartbeat_request("app", name, {name: "*"})).ok()
        make_dead_letters(connection, name, name)
    wait_until("the letters", lambda: [name, "2", "0"] in [r[:3] for r in cli("dlq", "ls").rows])
    assert [row[2:5] for row in cli("dlq", "list", name).rows[1:]] == [[i, name, "t"] for i in ids]
    assert cli.json("group", "describe", name)["deadLetters"] == 2

    assert "2 dead letters" in cli.complaint("dlq", "resend", name, status=2)
    assert cli.json("dlq", "resend", name, "--yes")["resent"] == 2
    assert bodies_in(retries, 2) == ["a", large]
    again = cli.json("consume", retries, "--count", 1)
    assert (again["id"], again["tag"], again["reconsumeTimes"]) == (ids[0], "t", 0)
    assert again["properties"]["RETRY_TOPIC"] == name
    assert cli.json("dlq", "resend", name, "--yes")["resent"] == 0
    assert cli.json_lines("dlq", "list", name) == []
    assert len(cli.json_lines("dlq", "list", name, "--all")) == 2

    assert "id absent" in cli("dlq", "resend", name, ids[0], "absent", "--to-topic", status=1).err
    assert bodies_in(name, 3) == ["a", large, "a"]


@scene
def settings(cli: CommandLine, broker: Broker, _: str) -> None:
    (node,) = cli.json("cluster", "status")
    assert (node["address"], node["role"], node["state"]) == (broker.address, "master", "ok")
    assert node["version"].lower().startswith(broker.kind.rstrip("45"))
    assert 0 < node["diskUsedPercent"] <= 100

    changes = cli.json("config", "set", "fileReservedTime=2w", "syncFlushTimeout=1.5m")
    assert [(each["was"], each["value"]) for each in changes] == [("72", "336"), ("5000", "90000")]
    assert "but there is" in cli.complaint("config", "set", "fileReservdTime=1")
    assert "multiple of 1h" in cli.complaint("config", "set", "fileReservedTime=90m", status=2)
    assert "true or false" in cli.complaint("config", "set", "cleanFileForciblyEnable=1", status=2)
    assert "may delete" in cli.complaint("config", "set", "fileReservedTime=1", status=2)
    assert cli("config", "get", "fileReservedTime").rows[1:] == [["fileReservedTime", "336"]]


@scene
def shared_ids(cli: CommandLine, broker: Broker, name: str) -> None:
    cli("topic", "create", name)
    with broker.connect() as one, broker.connect() as other:
        one.call(heartbeat_request("host@1", name, {name: "*"})).ok()
        assert "Found no problem" in cli("doctor", "--topic", name, "--group", name).out
        other.call(heartbeat_request("host@1", name, {name: "*"})).ok()
        findings = cli.json("doctor", "--group", name, "--timeout", "2s", status=1)
        (problem,) = [each for each in findings if each["status"] == "problem"]
        assert (problem["check"], "instanceName" in problem["remedy"]) == ("client-id", True)
        assert f":{other.socket.getsockname()[1]}" in problem["text"]


def tell_subscription(member: Connection, topic: str, tag: str) -> None:
    """Answers as a client does when Apache's broker relays a question about it."""
    while (asked := member.next_request()).code != RUNNING_INFO:
        pass
    subscription = {"topic": topic, "subString": tag, "tagsSet": [tag]}
    member.answer(asked, Command(0, body=dump_json({"subscriptionSet": [subscription]})))


@scene
def mismatched_subscriptions(cli: CommandLine, broker: Broker, name: str) -> None:
    def examine(member: Connection, tag: str, status: int) -> str:
        member.call(heartbeat_request("app", name, {name: tag})).ok()
        with ThreadPoolExecutor() as pool:
            outcome = pool.submit(cli, "doctor", "--group", name, status=status)
            if broker.kind != "ramjet":
                tell_subscription(member, name, tag)
            return " ".join(outcome.result().out.split())

    cli("topic", "create", name)
    with cli.at_terminal("consume", name, "-g", name, "--tag", "paid") as first:
        first.expect("Waiting")
        with broker.connect() as member:
            assert "Members agree" in examine(member, "paid", 0)
            told = examine(member, "sent", 1)
    assert "subscribe differently" in told
    assert f'"paid" of topic {name}' in told or f'"sent" of topic {name}' in told
    assert "same topics and filters" in told
