"""Operators' questions that the broker puts to consumers, who may be absent, silent or rude."""

import json

import pytest

from support.codes import Request, Response
from support.wire import Command, heartbeat_request, request, send_request


@pytest.fixture
def broker(ramjet):
    return ramjet.broker(eventLoops=2)


@pytest.fixture
def member(broker, client):
    """It connects after `client`, and so belongs to the other event loop."""
    with broker.connect() as connection:
        connection.call(heartbeat_request("one", "g", {"t": "*"})).ok()
        yield connection


def running_info(client_id="one", **fields):
    return request(
        Request.GET_CONSUMER_RUNNING_INFO, consumerGroup="g", clientId=client_id, **fields
    )


def client_offsets(**fields):
    return request(Request.INVOKE_BROKER_TO_GET_CONSUMER_STATUS, topic="t", group="g", **fields)


def consume_directly(offset_id):
    fields = {"consumerGroup": "g", "clientId": "one", "msgId": offset_id}
    return request(Request.CONSUME_MESSAGE_DIRECTLY, **fields)


def question(member):
    while (asked := member.next_request()).code == Request.NOTIFY_CONSUMER_IDS_CHANGED:
        pass
    return asked


def offsets(offset):
    table = b'{{"brokerName":"broker-a","queueId":1,"topic":"t"}:%d}' % offset
    return Command(Response.SUCCESS, body=b'{"messageQueueTable":%s}' % table)


def test_the_answer_is_passed_on_and_the_credentials_are_not(client, member):
    sent = client.submit(running_info(jstackEnable=True, AccessKey="admin", Signature="x"))
    asked = question(member)
    assert asked.code == Request.GET_CONSUMER_RUNNING_INFO
    assert asked.fields == {"consumerGroup": "g", "clientId": "one", "jstackEnable": "true"}
    assert client.max_offset("t") == 0  # The asker's other requests do not wait.
    client.answer(asked, Command(Response.SUCCESS, body=b"from another connection"))
    member.answer(asked, Command(Response.SUCCESS, body=b"any \xff bytes"))
    assert client.response(sent).ok().body == b"any \xff bytes"


def test_a_consumer_is_given_the_stored_record(client, member):
    offset_id = client.call(send_request("t", b"again")).ok().fields["msgId"]
    sent = client.submit(consume_directly(offset_id))
    asked = question(member)
    assert asked.records() == client.pull_all("t")
    assert (asked.fields["brokerName"], asked.fields["msgId"]) == ("broker-a", offset_id)
    member.answer(asked, Command(Response.SUCCESS, body=b"{}"))
    client.response(sent).ok()
    assert "no offset id" in client.call(consume_directly("nonsense")).remark
    assert "no message" in client.call(consume_directly(offset_id[:-2] + "07")).remark


def test_each_failure_names_its_cause(client, member):
    absent = client.call(running_info("other"))
    assert (absent.code, "other of group g is not online" in absent.remark) == (1, True)
    for code, body in (Response.SYSTEM_ERROR, b"{}"), (Response.SUCCESS, b""):
        sent = client.submit(running_info())
        member.answer(question(member), Command(code, body=body, remark="not today"))
        failed = client.response(sent)
        assert (failed.code, failed.remark) == (Response.SYSTEM_ERROR, "consumer one: not today")
    sent = client.submit(running_info())
    question(member)
    member.close()
    assert "has disconnected" in client.response(sent).remark
    assert "no consumer online" in client.call(client_offsets()).remark


def test_a_silent_consumer_costs_only_its_own_answer(broker, client, member):
    with broker.connect() as silent:
        silent.call(heartbeat_request("silent", "g", {"t": "*"})).ok()
        unanswered, of_all = client.submit(running_info("silent")), client.submit(client_offsets())
        asked = question(member)
        assert asked.code == Request.GET_CONSUMER_STATUS_FROM_CLIENT
        member.answer(asked, offsets(7))
        [(client_id, table)] = client.response(of_all).ok().json()["consumerTable"].items()
        [(queue, offset)] = table.items()
        assert (client_id, json.loads(queue)["queueId"], offset) == ("one", 1, 7)

        of_one = client.submit(client_offsets(clientAddr="one"))
        member.answer(question(member), Command(Response.SUCCESS, body=b"no JSON"))
        assert client.response(of_one).ok().json() == {"consumerTable": {}}
        assert client.response(unanswered).code == Response.CONSUME_MSG_TIMEOUT


def test_the_asker_may_leave_and_the_broker_may_stop_before_the_answer(broker, client, member):
    with broker.connect() as asker:
        asker.submit(running_info())
        asked = question(member)
    member.answer(asked, offsets(0))
    client.submit(running_info())
    question(member)
    broker.stop()
