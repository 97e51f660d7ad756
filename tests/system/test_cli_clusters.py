"""The ramjet program with several servers, with ones that are ill, and its doctor."""

import base64
import hmac
import random
import re
import ssl
import subprocess
import sys
from dataclasses import replace
from os import environ

from support.certificates import make_certificate
from support.codes import Request
from support.command_line import PROGRAM, CommandLine, against, make_dead_letters
from support.mock import Mock
from support.replicas import paused
from support.waiting import DEADLINE_S, wait_until
from support.wire import Command, dump_json, heartbeat_request, request


def problems(cli, *flags):
    findings = cli.json("doctor", *flags, status=1)
    return [(f["check"], f["text"], f["remedy"]) for f in findings if f["status"] == "problem"]


def the_problem(cli, check, *flags):
    ((found, text, remedy),) = problems(cli, *flags)
    assert found == check
    return f"{text} {remedy}"


def test_commands_span_brokers_and_say_when_one_is_silent(ramjet):
    namesrv = ramjet.namesrv()
    first, second = (ramjet.broker([namesrv], brokerName=name) for name in "ab")
    cli = against(first)
    assert cli("topic", "create", "t", "-q", 1).out == "Created topic t on a and b.\n"
    assert cli.json("topic", "create", "only", "--broker", "b")["brokers"] == ["b"]
    for broker, body in ((first, b"1"), (second, b"2"), (second, b"3")):
        with broker.connect() as connection:
            connection.send("t", body, 0, {"KEYS": "k"})
    assert cli("consume", "t", "--until", "now").lines == ["1", "2", "3"]
    assert len(cli.json_lines("message", "find", "t", "--key", "k")) == 3
    assert sorted(cli("consume", "t", "-g", "g", "-c", 3).lines) == ["1", "2", "3"]
    reset = ("group", "reset", "g", "--to", "first", "--yes")
    assert "needs --broker" in cli.complaint(*reset, "-t", "t", "-q", 0, status=2)
    cli(*reset, "--broker", "b")
    assert [(q["broker"], q["lag"]) for q in cli.json("group", "info", "g")["queues"]] == [
        ("a", 0),
        ("b", 2),
    ]
    cli("config", "set", "fileReservedTime=4d", "--broker", "b")
    assert [row["value"] for row in cli.json("config", "get", "fileReservedTime")] == ["72", "96"]

    with paused(second):
        brief = ("--timeout", "1s")
        listed = cli("topic", "list", *brief, status=1)
        assert (listed.rows[2][:3], listed.err.count(second.address)) == (["t", "1", "1"], 1)
        assert [n["state"] for n in cli.json("cluster", "status", *brief, status=1)] == [
            "ok",
            "silent",
        ]
        assert second.address in cli.complaint("topic", "delete", "t", "--yes", *brief)
    assert cli.json("topic", "describe", "t")["messages"] == 3

    ramjet.broker([namesrv], brokerName="c", brokerClusterName="other")
    assert "--cluster" in cli.complaint("topic", "create", "u", status=2)
    assert cli.json("topic", "create", "u", "--cluster", "other")["brokers"] == ["c"]


def test_the_lag_of_an_offline_group_includes_a_master_that_it_has_never_read(ramjet):
    namesrv = ramjet.namesrv()
    first, second = (ramjet.broker([namesrv], brokerName=name) for name in "ab")
    cli = against(first)
    cli("topic", "create", "t", "-q", 1, "--broker", "a")
    cli("topic", "create", "elsewhere", "-q", 1, "--broker", "a")
    for topic in ("t", "elsewhere"):
        cli("send", topic, "old")
        cli("consume", topic, "-g", "g", "-c", 1)
    cli("topic", "create", "t", "-q", 1, "--broker", "b")
    with second.connect() as connection:
        for _ in range(3):
            connection.send("t", b"new", 0)
    queues = cli.json("group", "describe", "g")["queues"]
    lags = [(q["topic"], q["broker"], q["lag"]) for q in queues if "%" not in q["topic"]]
    assert lags == [("elsewhere", "a", 0), ("t", "a", 0), ("t", "b", 3)]
    assert cli.json("topic", "describe", "t")["groups"] == [{"group": "g", "lag": 3}]


def test_the_doctor_tells_the_causes_of_no_route_info_apart(ramjet):
    namesrv, forgotten = ramjet.namesrv(), ramjet.namesrv()
    cli = CommandLine(namesrv.address)
    assert "No broker has registered" in the_problem(cli, "no-route")
    broker = ramjet.broker([namesrv], autoCreateTopicEnable=False)
    cli("topic", "create", "orders")
    assert "perhaps a broker" in the_problem(cli, "name-server", "-n", broker.address)
    told = the_problem(cli, "no-route", "--topic", "Orders")
    assert "autoCreateTopicEnable" in told and "If orders is meant" in told
    assert 'but there is "orders"' in cli.complaint("send", "Orders", "x")

    ramjet.broker([forgotten], brokerName="b")
    both = problems(cli, "-n", f"{namesrv.address},{forgotten.address}")
    assert [
        re.match(r"Name server (\S+) does not know (\S+),", text).groups() for _, text, _ in both
    ] == [
        (forgotten.address, "broker-a"),
        (namesrv.address, "b"),
    ]

    cli("topic", "update", "orders", "--write-queues", 9)
    assert "--queues 9" in the_problem(cli, "unread-queues", "--topic", "orders")
    with namesrv.connect() as connection:
        connection.call(request(Request.WIPE_WRITE_PERM_OF_BROKER, brokerName=broker.name)).ok()
        assert "addWritePerm" in the_problem(cli, "no-route", "--topic", "orders")
        cli("config", "set", "brokerPermission=4")
        assert "brokerPermission=6" in the_problem(cli, "no-route", "--topic", "orders")
        connection.call(request(Request.DELETE_TOPIC_IN_NAMESRV, topic="orders")).ok()
        assert "name server does not know" in the_problem(cli, "no-route", "--topic", "orders")


def test_the_doctor_explains_an_address_that_leads_nowhere(ramjet):
    broker = ramjet.broker([ramjet.namesrv()], brokerIP1="127.0.0.2", bindAddress="127.0.0.1")
    told = the_problem(against(broker), "advertised-address")
    assert f"127.0.0.2:{broker.port}" in told and "brokerIP1" in told
    assert "ramjet doctor" in against(broker).complaint("topic", "create", "t")


def test_the_doctor_explains_a_full_disk(broker):
    cli = against(broker)
    assert "Found no problem" in cli("doctor").out
    cli("config", "set", "diskMinFreeBytes=900000TiB", "--yes")
    wait_until("the refusal", lambda: "refusing sends" in broker.log())
    assert "Free space" in the_problem(cli, "disk")
    assert cli.json("cluster", "status", status=1)[0]["state"] == "full"
    assert "is full" in cli.complaint("send", "t", "x")


# Brings up loopback, gives it a second address that is not a loopback one, and runs the rest.
OWN_NETWORK = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
fcntl.ioctl(socket.socket(), 0x8916, struct.pack("16sH2x4B16x", b"lo:1", 2, 192, 0, 2, 1))
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_localhost_is_the_default_and_a_loopback_address_misleads_other_machines(ramjet):
    """In a network of its own, so that the well-known port is nobody else's."""

    def inside(*arguments):
        enter = ["nsenter", f"--target={broker.pid}", "--user", "--net", "--preserve-credentials"]
        environment = {key: value for key, value in environ.items() if key != "NAMESRV_ADDR"}
        command = [*enter, PROGRAM, *arguments]
        return subprocess.check_output(command, env=environment, text=True)

    broker = ramjet.broker(start=False, namesrvListenPort=None, bindAddress="0.0.0.0")
    broker.wrapper = ["unshare", "--map-root-user", "--net", sys.executable, "-c", OWN_NETWORK]
    broker.start()
    assert inside("cluster", "status", "--names") == "broker-a\n"
    assert "loopback" not in inside("doctor")
    assert "loopback address" in inside("doctor", "-n", "192.0.2.1", "--json")


def one_broker(nodes):
    data = {"cluster": "c", "brokerName": "b", "brokerAddrs": nodes}
    return lambda _: Command(0, body=dump_json({"brokerAddrTable": {"b": data}}))


def test_credentials_and_certificates_reach_the_servers(tmp_path):
    authority = make_certificate(tmp_path, "authority")
    its = make_certificate(tmp_path, "server", authority, "IP:127.0.0.1")
    ours = make_certificate(tmp_path, "client", authority)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.path)
    context.load_cert_chain(its.path, its.key_path)
    context.verify_mode = ssl.CERT_REQUIRED
    with Mock(context) as server:
        server.handlers[106] = one_broker({"0": server.address})
        server.handlers[26] = lambda _: Command(0, body=b"k=v\n")
        cli, get = CommandLine(server.address), ("config", "get", "--access-key", "me")
        secret = {"environment": {"RAMJET_SECRET_KEY": "hush"}}
        assert "certificate" in cli.complaint(*get, "--tls", **secret)
        tls = ("--tls-ca", authority.path, "--tls-cert", ours.path, "--tls-key", ours.key_path)
        assert cli(*get, *tls, **secret).rows[1] == ["k", "v"]
        signature = base64.b64encode(hmac.digest(b"hush", b"me", "sha1")).decode()
        assert server.got(26)[0].fields == {"AccessKey": "me", "Signature": signature}


def test_apaches_slave_shows_its_lag_and_is_not_promoted():
    def figures(end, ratio):
        table = {
            "brokerVersionDesc": "V5_3_3",
            "commitLogMaxOffset": end,
            "commitLogDiskRatio": ratio,
        }
        return lambda _: Command(0, body=dump_json({"table": table}))

    with Mock() as master, Mock() as slave:
        master.handlers |= {106: one_broker({"0": master.address, "1": slave.address})}
        master.handlers[28], slave.handlers[28] = figures("5000", "0.5"), figures("904", "0.93")
        cli = CommandLine(master.address)
        assert cli("cluster", "status", status=1).rows[2][3:] == [
            *("slave", "4.0", "KiB", "93%", "Apache", "5.3.3", "full")
        ]
        assert "only Ramjet's" in cli.complaint("cluster", "promote", "b", "--yes")
        assert not slave.got(29001)


ODD_VALUES = [
    b"null",
    b"-1",
    b"0",
    b"9223372036854775807",
    b"-9223372036854775808",
    b"1.5",
    b"[]",
    b"{}",
    b'""',
    b'"\\u0000"',
    b"[1]",
]


def test_no_garbled_answer_crashes_a_command(broker, client):
    seed = int(environ.get("RAMJET_SEED", 1))
    chance = random.Random(seed)
    client.call(heartbeat_request("app", "g", {"t": "*"})).ok()
    client.send("t", b"body", 0, {"KEYS": "k"})
    client.commit_offset("g", "t", 0, 0)
    make_dead_letters(client, "g", "t")

    def garble(token):
        """Addresses stay, so that nothing else is dialled."""
        spared = b"127.0.0.1" in token[0] or chance.random() > 0.06
        return token[0] if spared else chance.choice(ODD_VALUES)

    def relay(asked):
        with (
            broker.connect_namesrv() if asked.code in (105, 106, 206) else broker.connect() as real
        ):
            answer = real.call(asked)
        body = answer.body.replace(broker.address.encode(), proxy.address.encode())
        if body.startswith(b"{"):
            body = re.sub(rb'(?<=[:\[,])("[^"]*"|-?\d+|\[\]|\{\})(?=[,}\]])', garble, body)
        elif body and chance.random() < 0.3:
            at = chance.randrange(len(body))
            body = body[:at] + chance.randbytes(1) + body[at + 1 :]
        return replace(answer, body=body)

    lines = [
        *("topic list", "topic describe t", "group list", "group describe g", "dlq list"),
        *("group reset g --to 1h --dry-run", "message find t", "message find t --key k"),
        *("dlq list g", "cluster status", "config get", "doctor -t t", "consume t -u now"),
    ]
    statuses = set()
    with Mock() as proxy:
        proxy.handlers = dict.fromkeys([*range(400), 29002], relay)
        for line in lines * int(environ.get("RAMJET_ROUNDS", 8)):
            command = [PROGRAM, "-n", proxy.address, *line.split()]
            done = subprocess.run(command, capture_output=True, timeout=DEADLINE_S)
            assert done.returncode in range(4), f"seed {seed}, {line}: {done.stderr}"
            statuses.add(done.returncode)
    assert statuses >= {0, 3}
