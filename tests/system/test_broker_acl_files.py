"""plain_acl.yml: where it is found, how it is reloaded, and how requests change it."""

import stat
from dataclasses import replace

import pytest

from support.accounts import OPERATOR, Account, write_rules
from support.codes import Request, Response
from support.servers import SOURCE_DIR
from support.waiting import wait_until
from support.wire import Connection, dump_json, pull_request, request, send_request

CREATE_USER, UPDATE_USER, DELETE_USER, GET_USER, LIST_USERS = range(3001, 3006)
CREATE_ACL, UPDATE_ACL, DELETE_ACL, GET_ACL, LIST_ACLS = range(3006, 3011)
APP = Account.named("app")
BY_HAND = f"""\
# A comment.
accounts:
  - accessKey: {OPERATOR.key}
    secretKey: {OPERATOR.secret}
    admin: true
  - accessKey: {APP.key}
    secretKey: {APP.secret}
    topicPerms:
      - t=PUB
"""


@pytest.fixture
def rules(tmp_path):
    path = tmp_path / "conf" / "plain_acl.yml"
    path.parent.mkdir()
    path.write_text(BY_HAND)
    return path


@pytest.fixture
def broker(ramjet, rules):
    broker = ramjet.broker(aclEnable=True, aclFile=rules)
    broker.account = OPERATOR
    yield broker
    assert "s3cret" not in broker.log_path.read_text()


def may(broker, account, command):
    with broker.connect().signing(account) as connection:
        return connection.call(command).code != Response.NO_PERMISSION


def may_send(broker, account, topic="t"):
    return may(broker, account, send_request(topic, b"x"))


def refusal(server):
    server.launch()
    assert server.wait_exit() == 1
    assert "s3cret" not in server.log()
    return server.log()


@pytest.mark.parametrize("place", ["beside", "home/conf", "home/conf/acl/team"])
def test_it_is_found_where_apache_has_it(ramjet, place):
    broker = ramjet.broker(start=False, aclEnable=True)
    broker.environment["ROCKETMQ_HOME"] = "" if place == "beside" else "home"
    directory = broker.directory / place.replace("beside", "")
    write_rules(directory / "plain_acl.yml")
    broker.start()
    assert may_send(broker, OPERATOR) and not may_send(broker, None)


@pytest.mark.parametrize("role", ["broker", "namesrv"])
def test_a_server_does_not_start_without_sound_rules(ramjet, rules, role):
    server = getattr(ramjet, role)(start=False, aclEnable=True, aclFile=rules)
    rules.write_text(BY_HAND.replace("t=PUB", "t=WRITE"))
    assert f"{rules}: line 9: a permission must be" in refusal(server)
    rules.write_text((SOURCE_DIR / "packaging" / "plain_acl.yml").read_text())
    assert "secretKey must have 7 to" in refusal(server)
    rules.write_text("# Nothing.\n")
    assert "would let nobody in" in refusal(server)
    rules.write_text(BY_HAND + "#" * (4 << 20))
    assert "4194304 bytes" in refusal(server)
    rules.unlink()
    assert f"{rules}: No such file" in refusal(server)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_may_be_saved_on_windows(ramjet, rules, encoding):
    rules.write_text(BY_HAND, encoding=encoding, newline="\r\n")
    broker = ramjet.broker(aclEnable=True, aclFile=rules)
    assert may_send(broker, APP) and not may_send(broker, APP, "other")


def test_a_change_reaches_open_connections_and_a_bad_one_changes_nothing(broker, rules):
    def becomes(code, topic):
        send = send_request(topic, b"x")
        wait_until(f"code {code} for {topic}", lambda: connection.call(send).code == code)

    with broker.connect().signing(APP) as connection:
        connection.send("t", b"x")
        rules.write_text(BY_HAND.replace("t=PUB", "u=PUB"))
        becomes(Response.NO_PERMISSION, "t")
        connection.send("u", b"x")

        rules.write_text(BY_HAND + f"    {APP.secret}\n")
        broker.wait_logged(f"keeping the old access rules: {rules}: line ")
        rules.unlink()
        broker.wait_logged("No such file")
        connection.send("u", b"x")
        becomes(Response.NO_PERMISSION, "t")

        draft = rules.with_name("draft")
        draft.write_text(BY_HAND)
        rules.symlink_to(draft)
        becomes(Response.SUCCESS, "t")
    assert broker.log().count(f"{rules}: line ") == 1


def test_the_directory_beside_it_adds_accounts(broker, rules):
    extra = Account.named("extra")
    (team := rules.parent / "acl" / "team.yaml").parent.mkdir()
    (team.parent / ".team.yaml").write_text("a draft")
    (team.parent / "notes.txt").write_text("no rules")
    team.write_bytes(dump_json({"accounts": [extra.entry(defaultTopicPerm="PUB")]}))
    wait_until("the new account", lambda: may_send(broker, extra))
    with broker.connect() as admin:
        admin.call(request(DELETE_ACL, subject="User:extra")).ok()
    assert not may_send(broker, extra)
    assert "DENY" in team.read_text() and rules.read_text() == BY_HAND
    team.write_text(BY_HAND)
    broker.wait_logged(f"{team}: line 3: another account has this accessKey")


def test_allow_listed_addresses_need_no_secret(ramjet, rules):
    local, remote = Account("local", "not-its-secret"), Account("remote", "not-its-secret")
    entries = [
        Account.named("local").entry(whiteRemoteAddress="127.0.0.{1,2}"),
        Account.named("remote").entry(whiteRemoteAddress="127.0.0.2-9", defaultTopicPerm="PUB"),
    ]
    broker = ramjet.broker(**write_rules(rules, *entries, addresses=["127.0.1.*"]))
    assert may_send(broker, local) and may_send(broker, Account.named("remote"))
    assert not may_send(broker, remote) and not may_send(broker, None)
    write_rules(rules, addresses=["127.0.0-1.*"])
    wait_until("the new address", lambda: may(broker, None, request(Request.GET_BROKER_CONFIG)))
    with Connection(broker.port - 2) as vip:
        vip.send("t", b"x")


def user(code, account, **fields):
    body = {"username": account.key, "password": account.secret} | fields
    return request(code, dump_json(body), username=account.key)


def policy(resource, *actions, decision="Allow", code=CREATE_ACL, subject="User:app", **fields):
    entry = {"resource": resource, "actions": actions, "decision": decision} | fields
    body = {"subject": subject, "policies": [{"policyType": "Custom", "entries": [entry]}]}
    return request(code, dump_json(body), subject=subject)


def test_users_are_managed_by_request_and_kept_in_the_file(broker, rules):
    rules.chmod(0o640)
    new = Account('new: "user" #\u4e2d', "s3cret\\ '\u4e2d")
    changed = replace(new, secret="s3cret-changed")
    with broker.connect() as admin:
        admin.call(user(CREATE_USER, new, userType="Normal", userStatus="enable")).ok()
        assert not may_send(broker, new)
        admin.call(user(UPDATE_USER, new, password=None, userType="Super")).ok()
        assert may_send(broker, new)
        admin.call(user(UPDATE_USER, changed)).ok()
        admin.call(request(DELETE_USER, username=APP.key)).ok()
    backup = rules.with_name("plain_acl.yml.bak")
    assert backup.read_text() == BY_HAND
    assert {stat.S_IMODE(each.stat().st_mode) for each in (rules, backup)} == {0o640}
    assert "operator has deleted the account app" in broker.log()
    broker.restart()
    assert [may_send(broker, each) for each in (changed, new, APP)] == [True, False, False]
    users = [
        {"username": each.key, "userStatus": "enable", "userType": "Super"}
        for each in (OPERATOR, new)
    ]
    with broker.connect() as admin:
        assert admin.call(request(LIST_USERS)).ok().json() == users
        assert admin.call(request(LIST_USERS, filter="user")).ok().json() == users[1:]
        assert admin.call(request(GET_USER, username=OPERATOR.key)).ok().json() == users[0]


def test_policies_are_managed_by_request(broker):
    def entries(**filters):
        return [
            (acl["subject"], each["policyType"], entry["resource"], *entry["actions"])
            for acl in admin.call(request(LIST_ACLS, **filters)).ok().json()
            for each in acl["policies"]
            for entry in each["entries"]
        ]

    with broker.connect() as admin:
        admin.call(policy("Topic:*", "Pub", "Sub")).ok()
        admin.call(policy("Group:g", "Sub")).ok()
        admin.call(policy("Topic:t", "All", decision="Deny", code=UPDATE_ACL)).ok()
        assert may(broker, APP, pull_request("u", group="g")) and not may_send(broker, APP)
        assert entries() == [
            ("User:app", "Custom", "Topic:t", "All"),
            ("User:app", "Custom", "Group:g", "Sub"),
            ("User:app", "Default", "Topic:*", "Pub", "Sub"),
        ]
        assert entries(resourceFilter="Group") == entries()[1:2]
        assert entries(subjectFilter="operator") == []
        one = admin.call(request(GET_ACL, subject="User:app")).ok().json()
        assert one["policies"][0]["entries"][0]["decision"] == "Deny"
        admin.call(request(DELETE_ACL, subject="User:app", resource="Topic:t")).ok()
        assert may_send(broker, APP)
        admin.call(request(DELETE_ACL, subject="User:app", resource="Topic:*")).ok()
        assert not may_send(broker, APP) and len(entries()) == 1


def test_a_change_that_the_file_cannot_hold_is_refused_whole(broker, rules):
    refused = {
        "another account has": user(CREATE_USER, APP),
        "must have 7 to": user(CREATE_USER, Account("new", "s3cret")),
        "control character": user(CREATE_USER, Account("new\nadmin: true", "s3cret-new")),
        "no such user": user(UPDATE_USER, Account.named("new")),
        "no disabled users": user(UPDATE_USER, APP, userStatus="disable"),
        "leave no admin": user(UPDATE_USER, OPERATOR, userType="Normal"),
        "JSON object": request(UPDATE_USER, b'{"password":s3cret}', username=APP.key),
        "a subject must be": policy("Topic:u", "Pub", subject="app"),
        "a resource must be": policy("Cluster:c", "Pub"),
        "wildcard": policy("Topic:u*", "Pub"),
        "an action must be": policy("Topic:u", "Pub", "Create"),
        "Deny All": policy("Topic:u", "Pub", decision="Deny"),
        "sourceIps": policy("Topic:u", "Pub", sourceIps=["10.0.0.1"]),
        "no entry": request(DELETE_ACL, subject="User:app", resource="Topic:u"),
    }
    with broker.connect() as admin:
        for complaint, command in refused.items():
            reply = admin.call(command)
            assert reply.code == Response.INVALID_PARAMETER
            assert complaint in reply.remark and "s3cret" not in reply.remark
        assert rules.read_text() == BY_HAND
        rules.write_text(half_edited := BY_HAND + "  - accessKey: new\n")
        assert "line 10" in admin.call(request(DELETE_USER, username=APP.key)).remark
        assert rules.read_text() == half_edited and may_send(broker, APP)


def test_with_access_control_off_there_are_no_users_and_credentials_are_ignored(ramjet):
    with ramjet.broker().connect().signing(APP) as connection:
        connection.send("t", b"x")
        for code in LIST_USERS, LIST_ACLS:
            assert connection.call(request(code)).ok().json() == []
        assert "aclEnable is off" in connection.call(user(CREATE_USER, APP)).remark
