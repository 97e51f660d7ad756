"""Name servers, slaves and the ramjet program, with access control on."""

import socket
import subprocess

import pytest

from support.accounts import OPERATOR, Account, write_rules
from support.codes import Request
from support.command_line import against
from support.replicas import call, ha_address, wait_caught_up, wait_problem
from support.servers import BUILD_DIR
from support.waiters import arrived
from support.waiting import DEADLINE_S, wait_until
from support.wire import request

CREDENTIALS = "innerClientAuthenticationCredentials"
APP = Account.named("app")


@pytest.fixture
def rules(tmp_path):
    return tmp_path / "plain_acl.yml"


@pytest.fixture
def guard(rules):
    return write_rules(rules, APP.entry(topicPerms=["t=PUB|SUB"], groupPerms=["g=SUB"]))


def start(ramjet, namesrvs=(), **settings):
    broker = ramjet.broker(namesrvs, **settings)
    broker.account = OPERATOR
    return broker


def test_a_broker_registers_only_as_an_admin(ramjet, guard):
    namesrv = ramjet.namesrv(**guard)
    for account in None, APP:
        settings = {CREDENTIALS: account and account.as_setting()}
        refused = ramjet.broker([namesrv], start=False, **settings)
        refused.launch()
        refused.wait_logged(f"; see {CREDENTIALS}")
        refused.stop()
    with namesrv.connect() as connection:
        assert connection.cluster_info()["brokerAddrTable"] == {}
        settings = {CREDENTIALS: OPERATOR.as_setting(), "registerNameServerPeriod": 100}
        broker = start(ramjet, [namesrv], **guard, **settings)
        with broker.connect() as admin:
            admin.create_topic("t")
        wait_until("the route", lambda: connection.route("t"))
        broker.stop()
    namesrv.wait_logged(f"{broker.address} unregistered")
    assert "refused" not in broker.log()


def test_a_brokers_credentials_are_never_shown(ramjet, guard):
    broker = start(ramjet, **guard, **{CREDENTIALS: OPERATOR.as_setting()})
    update = request(Request.UPDATE_BROKER_CONFIG, f"{CREDENTIALS}={APP.as_setting()}".encode())
    for change in update, request(Request.UPDATE_BROKER_CONFIG, b"aclEnable=false"):
        assert "cannot be changed remotely" in call(broker, change).remark
    shown = call(broker, request(Request.GET_BROKER_CONFIG)).ok().body.decode()
    assert f"{CREDENTIALS}=******\n" in shown
    command = [BUILD_DIR / "ramjet-broker", "-c", broker.directory / "broker.conf", "-p"]
    for flags, status in ([], 0), ([f"--{CREDENTIALS}={APP.as_setting()[:-1]}"], 1):
        done = subprocess.run([*command, *flags], capture_output=True, timeout=DEADLINE_S)
        assert done.returncode == status and CREDENTIALS.encode() in done.stdout + done.stderr
        shown += (done.stdout + done.stderr).decode()
    assert "s3cret" not in shown + broker.log()


def test_a_slave_with_the_secret_copies_and_guards_its_copy(ramjet, guard):
    namesrv = ramjet.namesrv(**guard)
    settings = guard | {CREDENTIALS: OPERATOR.as_setting(), "haSecret": "s3cret-of-replicas"}
    master = start(ramjet, [namesrv], brokerRole="SYNC_MASTER", slaveTimeout=60_000, **settings)
    slave = start(ramjet, [namesrv], brokerRole="SLAVE", brokerId=1, **settings)
    wait_caught_up(master, slave)
    with master.connect().signing(APP) as connection:
        connection.send("t", b"copied")
    with slave.connect() as connection:
        assert [each.body for each in arrived(connection, "t", 1)] == [b"copied"]
        assert "no access key" in connection.signing(None).call(request(11, topic="t")).remark


def classic_stream(master):
    """The first byte for a slave that speaks Apache's protocol, or none if it is turned away."""
    port = master.settings["haListenPort"]
    with socket.create_connection(("127.0.0.1", port), DEADLINE_S) as peer:
        peer.sendall(bytes(8))
        return peer.recv(1)


def test_a_slave_with_no_secret_needs_an_allow_listed_address(ramjet, guard, rules):
    master = start(ramjet, **guard, haAllowClassic=True)
    with master.connect() as connection:
        connection.send("t", b"private")
    slave = start(ramjet, brokerRole="SLAVE", brokerId=1, haMasterAddress=ha_address(master))
    wait_problem(slave, "the master has aclEnable")
    assert classic_stream(master) == b""
    write_rules(rules, addresses=["127.0.0.1"])
    wait_caught_up(master, slave)
    assert classic_stream(master) != b""


def test_the_ramjet_program_signs(ramjet, guard):
    cli = against(ramjet.broker(**guard))
    operator = ("--access-key", OPERATOR.key, "--secret-key", OPERATOR.secret)
    cli("topic", "create", "t", "-q", 1, *operator)
    assert "no access key" in cli.complaint("send", "t", "unsigned")
    cli.environment |= {"RAMJET_ACCESS_KEY": APP.key, "RAMJET_SECRET_KEY": APP.secret}
    cli("send", "t", "signed", "--key", "k")
    assert cli("consume", "t", "--group", "g", "--from", "first", "--count", 1).lines == ["signed"]
    assert "signed" in cli("message", "find", "t", "--key", "k").out
    assert "no PUB permission for topic u" in cli.complaint("send", "u", "x")
    assert "takes an admin" in cli.complaint("topic", "delete", "t", "--yes")
