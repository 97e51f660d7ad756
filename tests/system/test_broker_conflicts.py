"""Members of a group that subscribe differently, or have one client id."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from support.codes import Request, Response
from support.waiting import wait_until
from support.wire import Connection, dump_json, heartbeat_request, pull_request, request

SQL = {"expressionType": "SQL92"}
REFUSED = Response.NO_PERMISSION


class Member:
    def __init__(self, connection, client_id, subscriptions, group="g", **options):
        self.connection = connection
        self.address = f"127.0.0.1:{connection.socket.getsockname()[1]}"
        self.name = f"{client_id} ({self.address})"
        self.client_id, self.group = client_id, group
        self.joined = self.subscribe(subscriptions, **options)

    def subscribe(self, subscriptions, **options):
        self.heartbeat = heartbeat_request(self.client_id, self.group, subscriptions, **options)
        return self.beat()

    def beat(self):
        return self.connection.call(self.heartbeat)

    def ask(self, code):
        return self.connection.call(request(code, consumerGroup=self.group)).ok()

    def ids(self):
        return sorted(self.ask(Request.GET_CONSUMER_LIST_BY_GROUP).json()["consumerIdList"])

    def stats(self):
        listed = self.ask(Request.GET_CONSUMER_CONNECTION_LIST).json()["connectionSet"]
        (own,) = (each for each in listed if each["clientAddr"] == self.address)
        return {key: own[key] for key in ("conflict", "refused") if key in own}

    def pulls(self):
        """The answers to a pull by its heartbeat, and to one with its own expression."""
        pulls = [pull_request("t", group=self.group, tags=tags) for tags in (None, "*")]
        return {response.code for response in self.connection.pipeline(pulls)}


@pytest.fixture
def join(broker, client):
    with ExitStack() as stack:
        yield lambda *given, **named: Member(stack.enter_context(broker.connect()), *given, **named)


def configure(connection, line):
    connection.call(request(Request.UPDATE_BROKER_CONFIG, line.encode())).ok()


@pytest.fixture
def impatient(client):
    configure(client, "consumerConflictGraceMs=0")


@pytest.fixture
def refusing(client):
    configure(client, "refuseConflictingConsumers=true")


def warnings(broker):
    return [line.partition("WARN  ")[2] for line in broker.log().splitlines() if "group g:" in line]


@pytest.mark.parametrize(
    ("subscriptions", "options", "words"),
    [
        ({"t": "b"}, {}, '{b} takes "b" of topic t, but {a} takes "a"'),
        ({"t": "a"}, SQL, '{b} takes "a" of topic t, but {a} takes "a"'),
        ({"t": "a ="}, SQL, '{b} takes a malformed expression of topic t, but {a} takes "a"'),
        ({"t": "a", "u": "*"}, {}, '{b} takes "*" of topic u, but {a} takes nothing'),
        ({}, {}, '{b} takes nothing of topic t, but {a} takes "a"'),
        ({"t": "a"}, {"model": "BROADCASTING"}, "{b} broadcasts, but {a} shares the queues"),
    ],
)
def test_a_difference_is_named_once(broker, impatient, join, subscriptions, options, words):
    a, b = join("a", {"t": "a"}), join("b", subscriptions, **options)
    conflict = words.format(a=a.name, b=b.name)
    assert b.stats() == {"conflict": conflict, "refused": False}
    assert b.name in a.stats()["conflict"]
    assert warnings(broker) == []  # As far as the broker knows, `a` has died.
    for member in [a, b] * 20:
        member.beat().ok()
    assert warnings(broker) == [f"group g: members conflict: {a.stats()['conflict']}"]
    assert a.ids() == ["a", "b"]
    b.subscribe({"t": "a"}).ok()
    assert a.stats() == b.stats() == {}


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ({"t": "a||b", "u": "*"}, {"u": "", "t": " b || a || b", "%RETRY%g": "*"}, {}),
        ({"t": "Aa||BB"}, {"t": "BB||Aa"}, {}),
        ({"t": "a = 1 AND b"}, {"t": "a==1 && b"}, SQL),
        ({"t": "a"}, {"t": "b"}, {"model": "BROADCASTING"}),
        ({"t": "a"}, {"u": "a"}, {"group": "TOOLS_CONSUMER"}),
    ],
)
def test_what_loses_nothing_is_no_conflict(refusing, join, first, second, options):
    a, b = join("a", first, **options), join("b", second, **options)
    assert (a.stats(), b.stats(), b.ids()) == ({}, {}, ["a", "b"])


def test_a_rolling_change_is_not_logged_within_the_grace_period(broker, client, join):
    configure(client, "consumerConflictGraceMs=3600000")
    members = [join(name, {"t": "old"}) for name in "abc"]
    for changing in members:
        changing.subscribe({"t": "new"}).ok()
        for member in members:
            member.beat().ok()
    assert warnings(broker) == []


def test_a_shared_id_is_listed_once_and_named(broker, impatient, join):
    first, second = join("twin\n", {"t": "*"}), join("twin\n", {"t": "*"})
    assert join("other", {"t": "*"}).ids() == ["other", "twin\n"]
    assert second.stats()["conflict"].startswith(f"{second.name} has the same client id as")
    for member in [first, second] * 20:
        member.beat().ok()
    (warning,) = warnings(broker)
    assert f"twin\\x0a ({first.address}) has the same client id as twin\\x0a (" in warning


def test_a_client_is_named_by_its_ipv6_address(ramjet):
    broker = ramjet.broker(bindAddress="::1", brokerIP1="::1")
    with Connection(broker.port, host="::1") as one, Connection(broker.port, host="::1") as other:
        twins = [Member(connection, "c", {}) for connection in (one, other)]
        listed = twins[0].ask(Request.GET_CONSUMER_CONNECTION_LIST).json()["connectionSet"]
        assert f"c ([::1]:{one.socket.getsockname()[1]})" in listed[0]["conflict"]


def test_a_reconnection_is_neither_logged_nor_refused(broker, impatient, refusing, join):
    join("c", {"t": "old"})  # Its end is dead, and the broker has not noticed.
    again = join("c", {"t": "new"})
    for _ in range(3):
        again.beat().ok()
    assert (again.ids(), again.pulls(), warnings(broker)) == (["c"], {Response.PULL_NOT_FOUND}, [])


def test_the_later_twin_is_refused_once_the_earlier_is_heard_again(refusing, join):
    first, second = join("c", {"t": "*"}), join("c", {"t": "*"})
    first.beat().ok()
    refused = second.beat()
    assert (refused.code, first.name in refused.remark) == (REFUSED, True)
    first.subscribe({"t": "changed"}).ok()
    assert (second.beat().code, second.pulls()) == (REFUSED, {REFUSED})
    assert first.ids() == ["c"]
    assert "c" not in second.ids()
    first.connection.close()
    wait_until("the twin to be let in", lambda: second.ids() == ["c"])


def test_newcomers_that_differ_wait_until_the_others_have_left(broker, refusing, join):
    old = [join(name, {"t": "old"}) for name in "ab"]
    new = [join(name, {"t": "new"}) for name in "cd"]
    odd = join("e", {"t": "odd"})
    for member in [*new, odd]:
        assert (member.joined.code, member.pulls()) == (REFUSED, {REFUSED})
        assert member.stats()["refused"]
    assert (old[0].ids(), old[0].stats()) == (["a", "b"], {})
    (warning,) = warnings(broker)
    assert f'refused (refuseConflictingConsumers): {new[0].name} takes "new"' in warning

    old[0].ask(Request.UNREGISTER_CLIENT)
    assert old[1].ids() == ["b"]
    old[1].ask(Request.UNREGISTER_CLIENT)
    for member in new:
        assert member.connection.next_request().code == Request.NOTIFY_CONSUMER_IDS_CHANGED
        assert (member.ids(), member.pulls()) == (["c", "d"], {Response.PULL_NOT_FOUND})
    assert odd.beat().code == REFUSED


def test_members_that_change_in_place_all_end_up_admitted(refusing, join):
    a = join("a", {"t": "old"})
    a.connection.next_request()
    b = join("b", {"t": "old"})
    a.connection.next_request()
    assert a.subscribe({"t": "new"}).code == REFUSED
    assert a.connection.next_request().code == Request.NOTIFY_CONSUMER_IDS_CHANGED
    assert b.ids() == ["b"]
    b.subscribe({"t": "new"}).ok()
    assert a.ids() == ["a", "b"]


def test_the_switch_applies_from_the_next_heartbeat(client, join):
    a, b = join("a", {"t": "a"}), join("b", {"t": "b"})
    configure(client, "refuseConflictingConsumers=true")
    assert [a.beat().code, b.beat().code, a.ids()] == [Response.SUCCESS, REFUSED, ["a"]]
    configure(client, "refuseConflictingConsumers=false")
    b.beat().ok()
    assert a.ids() == ["a", "b"]


def test_a_refusal_spares_the_other_groups_of_a_process(refusing, join):
    a, b = join("a", {"t": "a"}), join("b", {"t": "b"}, group="other")
    body = b.heartbeat.json()
    body["consumerDataSet"] += heartbeat_request("b", "g", {"t": "b"}).json()["consumerDataSet"]
    b.connection.call(replace(b.heartbeat, body=dump_json(body))).ok()
    assert (a.ids(), b.ids()) == (["a"], ["b"])


def test_a_stranger_borrows_tags_only_from_a_group_that_agrees(client, join):
    pull = pull_request("t", group="g", tags=None)
    client.send("t", b"m", 0, {"TAGS": "a"})
    join("a", {"t": "a"})
    assert len(client.call(pull).ok().records()) == 1
    join("b", {"t": "b"})
    assert client.call(pull).code == Response.SUBSCRIPTION_NOT_EXIST
