"""Resetting offsets, with the stale commits and pulls that real consumers send only by chance."""

import json
from dataclasses import replace

import pytest

from support.codes import Request, Response
from support.waiting import wait_until
from support.wire import DEFAULT_GROUP as GROUP
from support.wire import heartbeat_request, pull_request, request

END = -1


def reset_request(time_ms=0, **fields):
    usual = {"topic": "t", "group": GROUP, "timestamp": time_ms, "isForce": True}
    return request(Request.INVOKE_BROKER_TO_RESET_OFFSET, **usual | fields)


def offsets_in(command):
    return {json.loads(key)["queueId"]: at for key, at in command.json()["offsetTable"].items()}


def reset(connection, time_ms=0, **fields):
    return offsets_in(connection.call(reset_request(time_ms, **fields)).ok())


def sent_to(response):
    assert (response.code, response.remark) == (Response.PULL_OFFSET_MOVED, "OFFSET_RESET")
    return int(response.fields["nextBeginOffset"])


def join(connection, language="JAVA", model="CLUSTERING"):
    heartbeat = heartbeat_request(language, GROUP, {"t": "*"}, model)
    connection.call(replace(heartbeat, language=language)).ok()


def next_notice(connection):
    while (asked := connection.next_request()).code != Request.RESET_CONSUMER_CLIENT_OFFSET:
        pass
    assert (asked.fields["group"], asked.fields["topic"]) == (GROUP, "t")
    return asked


def committed_after(connection, offset):
    connection.commit_offset(GROUP, "t", 0, offset)
    return connection.consumer_offset(GROUP, "t")


@pytest.fixture(autouse=True)
def ten_messages_of_which_six_are_consumed(client):
    for number in range(10):
        client.send("t", b"%d" % number)
    client.commit_offset(GROUP, "t", 0, 6)


def test_a_reset_of_an_offline_group_is_on_disk(broker, client):
    assert reset(client, END) == {0: 10, 1: 0, 2: 0, 3: 0}
    assert reset(client, queueId=0, offset=3) == {0: 3}
    broker.kill()
    broker.start()
    with broker.connect() as connection:
        assert connection.consumer_offset(GROUP, "t") == 3


def test_a_consumer_that_starts_after_a_reset_is_not_delayed(client):
    reset(client, queueId=0, offset=3)
    join(client)
    assert client.call(pull_request("t", offset=3)).ok().records()[0].body == b"3"


def test_without_force_offsets_only_move_back(client):
    assert reset(client, END, isForce=False)[0] == 6
    client.call(pull_request("t", offset=8)).ok()
    assert reset(client, 0, isForce=False)[0] == 0
    assert reset(client, queueId=0, offset=9, isForce=False) == {0: 9}


@pytest.mark.parametrize("target", [2, 8])
def test_commits_in_flight_do_not_undo_a_reset(client, target):
    join(client)
    reset(client, queueId=0, offset=target)
    assert committed_after(client, 7) == target
    assert sent_to(client.call(pull_request("t", offset=7, commit=7))) == target
    assert committed_after(client, 7) == target
    assert sent_to(client.call(pull_request("t", offset=7, commit=7))) == target

    client.call(pull_request("t", offset=target, count=1, commit=7)).ok()
    assert committed_after(client, 7) == target
    assert committed_after(client, target + 1) == target + 1
    assert committed_after(client, 7) == 7


def test_a_waiting_pull_is_told_at_once_even_if_it_is_at_the_new_offset(broker, client):
    join(client)
    client.commit_offset("other", "t", 0, 0)
    others = client.submit(pull_request("t", offset=10, hold_ms=600_000, group="other"))
    waiting = client.submit(pull_request("t", offset=10, hold_ms=600_000))
    client.max_offset("t")
    with broker.connect() as admin:
        reset(admin, END)
    assert sent_to(client.response(waiting)) == 10
    client.send("t", b"new")
    client.response(others).ok()


def test_a_consumer_that_keeps_its_own_offsets_has_its_way_in_the_end(client):
    reset(client)
    for _ in range(3):
        assert sent_to(client.call(pull_request("t", offset=7))) == 0
    client.call(pull_request("t", offset=7)).ok()
    assert committed_after(client, 8) == 8


def test_a_consumer_that_does_not_pull_is_sent_a_notice_that_it_can_read(broker, client):
    with broker.connect() as cpp:
        join(client)
        join(cpp, "CPP")
        reset(client, queueId=0, offset=2)
        assert offsets_in(next_notice(client)) == {0: 2}
        entry = {"brokerName": broker.name, "offset": 2, "queueId": 0, "topic": "t"}
        assert json.loads(next_notice(cpp).body) == {"offsetTable": [entry]}
    assert committed_after(client, 6) == 2
    client.call(pull_request("t", offset=2)).ok()


def test_every_member_that_consumes_by_broadcast_is_sent_a_notice(broker, client):
    with broker.connect() as other:
        join(client, model="BROADCASTING")
        join(other, "GO", "BROADCASTING")
        wanted = reset(client, END)
        assert offsets_in(next_notice(client)) == offsets_in(next_notice(other)) == wanted
    client.call(pull_request("t", offset=7)).ok()


def test_a_broadcasting_group_is_reset_only_by_force(client):
    join(client, model="BROADCASTING")
    refused = client.call(reset_request(isForce=False))
    assert (refused.code, "force it" in refused.remark) == (Response.INVALID_PARAMETER, True)


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"group": "absent"}, Response.SUBSCRIPTION_GROUP_NOT_EXIST),
        ({"group": "g" * 300}, Response.INVALID_PARAMETER),
        ({"topic": "absent"}, Response.TOPIC_NOT_EXIST),
        ({"timestamp": None}, Response.INVALID_PARAMETER),
        ({"queueId": 4}, Response.INVALID_PARAMETER),
        ({"queueId": 0, "offset": 11}, Response.INVALID_PARAMETER),
        ({"queueId": 0, "offset": -2}, Response.INVALID_PARAMETER),
        ({"offset": 1}, Response.INVALID_PARAMETER),
    ],
)
def test_a_bad_reset_changes_nothing(client, fields, code):
    assert client.call(reset_request(**fields)).code == code
    assert client.consumer_offset(GROUP, "t") == 6
    assert committed_after(client, 7) == 7


def test_waiting_resets_are_limited_and_end_with_their_topic(client):
    client.create_topic("wide", 65536)
    groups = [f"group-{number}" for number in range(16)]
    for group in groups:
        client.commit_offset(group, "t", 0, 0)
    *within, over = [reset_request(topic="wide", group=group, queueId=65535) for group in groups]
    for each in within:
        client.call(each).ok()
    assert "limit is 1000000" in client.call(over).remark

    client.call(request(Request.DELETE_TOPIC_IN_BROKER, topic="wide")).ok()
    client.create_topic("wide", 65536)
    wait_until("room for a reset", lambda: client.call(over).code == Response.SUCCESS)
