"""SQL92 subscriptions: whose filter a pull gets, and when it gets none."""

from dataclasses import replace

import pytest

from support.codes import Request, Response
from support.wire import batch_request, dump_json, heartbeat_request, pull_request, request

SQL = {"expressionType": "SQL92"}
VERSION = 1_700_000_000_000
# Push consumers' pulls. Go's say TAG and version 0, whatever they subscribe by.
JAVA_PULL = pull_request("t", group="g", tags=None, subVersion=VERSION, **SQL)
GO_PULL = replace(pull_request("t", group="g", tags=None), language="GO")


def bodies(response):
    return [record.body for record in response.ok().records()]


def fill(connection, count=4):
    connection.call(batch_request("t", [(b"%d" % n, {"n": str(n)}) for n in range(count)])).ok()


def subscribe(connection, sql, version=VERSION, client_id="c"):
    connection.call(heartbeat_request(client_id, "g", {"t": sql}, subVersion=version, **SQL)).ok()


def check(sql, **fields):
    subscription = {"topic": "t", "subString": sql} | SQL | fields
    return request(Request.CHECK_CLIENT_CONFIG, dump_json({"subscriptionData": subscription}))


@pytest.mark.parametrize("pull", [JAVA_PULL, GO_PULL], ids=["java", "go"])
def test_after_a_restart_a_pull_waits_for_its_own_heartbeat(broker, client, pull):
    fill(client)
    subscribe(client, "n > 1")
    assert bodies(client.call(pull)) == [b"2", b"3"]
    broker.restart()
    with broker.connect() as member, broker.connect() as other:
        assert member.call(pull).code == Response.SUBSCRIPTION_NOT_EXIST
        other.call(heartbeat_request("other", "g", {"t": "*"}, subVersion=VERSION + 1)).ok()
        assert member.call(pull).code == Response.SUBSCRIPTION_NOT_EXIST
        subscribe(other, "n >= 0", VERSION + 2, "other")
        assert member.call(pull).code == Response.SUBSCRIPTION_NOT_EXIST
        subscribe(member, "n > 1")
        assert bodies(member.call(pull)) == [b"2", b"3"]


def test_a_client_may_pull_on_another_connection_than_that_of_its_heartbeat(broker, client):
    fill(client)
    subscribe(client, "n = 1")
    with broker.connect() as second:
        assert bodies(second.call(JAVA_PULL)) == [b"1"]


def test_a_pull_by_sql_does_not_get_the_tags_of_an_earlier_heartbeat(client):
    fill(client)
    client.call(heartbeat_request("c", "g", {"t": "*"}, subVersion=VERSION + 1)).ok()
    assert client.call(JAVA_PULL).code == Response.SUBSCRIPTION_NOT_LATEST


def test_a_malformed_expression_is_refused_wherever_it_comes(client):
    fill(client)
    subscribe(client, "n > 1 junk")
    own = pull_request("t", tags="n > 1 junk", **SQL)
    for command in (JAVA_PULL, GO_PULL, own, check("n > 1 junk")):
        refused = client.call(command)
        assert refused.code == Response.SUBSCRIPTION_PARSE_FAILED
        assert 'at character 7, "junk": expected an operator or the end' in refused.remark


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (check(""), "at character 1"),
        (check("*"), "at character 1"),
        (check("(" * 60_000), "at character 129"),
        (check("n = 1" + " " * 65536), "over the limit of 65536"),
        (check("n = 1", expressionType="XPATH"), "not by XPATH"),
        (check("n = 1", classFilterMode=True), "not by CLASS"),
    ],
)
def test_what_cannot_filter_is_refused(client, command, words):
    refused = client.call(command)
    assert (refused.code, words in refused.remark) == (Response.SUBSCRIPTION_PARSE_FAILED, True)


def test_when_sql_is_turned_off_its_pulls_fail(client):
    fill(client)
    subscribe(client, "n = 1")
    commands = [JAVA_PULL, GO_PULL, pull_request("t", tags="n = 1", **SQL), check("n = 1")]
    client.call(request(Request.UPDATE_BROKER_CONFIG, b"enablePropertyFilter=false")).ok()
    for refused in client.pipeline(commands):
        assert (refused.code, refused.body) == (Response.SYSTEM_ERROR, b"")
        assert "enablePropertyFilter" in refused.remark
    assert len(client.pull_all("t")) == 4
    client.call(request(Request.UPDATE_BROKER_CONFIG, b"enablePropertyFilter=true")).ok()
    assert [bodies(each) for each in client.pipeline(commands)] == [[b"1"]] * 3 + [[]]


def test_a_long_poll_wakes_only_for_a_match(client):
    held = client.submit(pull_request("t", tags="n = 7", hold_ms=3_600_000, **SQL))
    client.max_offset("t")
    for value in ("1", "seven", "7"):
        client.send("t", value.encode(), 0, {"n": value})
    assert bodies(client.response(held)) == [b"7"]


@pytest.mark.parametrize(("terms", "stride"), [(1, 512), (1300, 16)])
def test_a_pull_examines_fewer_messages_with_a_longer_expression(client, terms, stride):
    fill(client, 600)
    passed = client.call(pull_request("t", tags=" OR ".join(["n = 999"] * terms), **SQL))
    assert passed.code == Response.PULL_RETRY_IMMEDIATELY
    assert int(passed.fields["nextBeginOffset"]) == stride


def test_the_connection_list_shows_the_expression(client):
    subscribe(client, "n == 1")
    listed = client.call(request(Request.GET_CONSUMER_CONNECTION_LIST, consumerGroup="g"))
    shown = listed.ok().json()["subscriptionTable"]["t"]
    assert (shown["expressionType"], shown["subString"]) == ("SQL92", "n == 1")
