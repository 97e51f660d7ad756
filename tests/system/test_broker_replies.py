"""Request-reply on the wire: requesters that are absent, silent or slow, and the trace topic."""

from dataclasses import replace

import pytest

from support.codes import Request, Response
from support.waiting import wait_until
from support.wire import Command, producer_heartbeat_request, request, send_request

REPLY_TOPIC = "DefaultCluster_REPLY_TOPIC"
TAKEN = Command(Response.SUCCESS)


def reply(body=b"answer", to="requester", topic=REPLY_TOPIC, **fields):
    properties = {"MSG_TYPE": "reply", "CORRELATION_ID": "7", "REPLY_TO_CLIENT": to}
    send = send_request(topic, body, 0, properties, **fields)
    return replace(send, code=Request.SEND_REPLY_MESSAGE_V2)


@pytest.fixture
def broker(ramjet):
    return ramjet.broker(eventLoops=2)


@pytest.fixture
def requester(broker, client):
    """It connects after `client`, and so belongs to the other event loop."""
    with broker.connect() as connection:
        connection.call(producer_heartbeat_request("requester", "group")).ok()
        yield connection


def test_the_responder_is_answered_by_the_requesters_acknowledgement(broker, client, requester):
    first, second = client.submit(reply(b"first", h=5)), client.submit(reply(b"second"))
    pushed = [requester.next_request(), requester.next_request()]
    assert [each.body for each in pushed] == [b"first", b"second"]
    assert (pushed[0].code, pushed[0].flag) == (Request.PUSH_REPLY_MESSAGE_TO_CLIENT, 0)
    fields = pushed[0].fields
    assert (fields["topic"], fields["flag"]) == (REPLY_TOPIC, "5")
    assert fields["storeHost"] == broker.address
    assert fields["bornHost"] == "{}:{}".format(*client.socket.getsockname())
    assert f"PUSH_REPLY_TIME\x01{fields['storeTimestamp']}" in fields["properties"]

    client.answer(pushed[0], TAKEN)  # Only the requester's word counts.
    requester.answer(pushed[1], TAKEN)
    requester.answer(pushed[1], TAKEN)
    client.response(second).ok()
    assert [record.body for record in client.pull_all(REPLY_TOPIC)] == [b"first", b"second"]
    assert client.responses == {}
    requester.answer(pushed[0], Command(Response.SYSTEM_ERROR))
    assert "refused" in client.response(first).remark


def test_replies_need_not_be_stored(client, requester):
    client.call(request(Request.UPDATE_BROKER_CONFIG, b"storeReplyMessageEnable=false")).ok()
    sent = client.submit(reply())
    requester.answer(requester.next_request(), TAKEN)
    client.response(sent).ok()
    assert client.max_offset(REPLY_TOPIC) == 0


def test_a_reply_creates_the_topic_of_another_cluster(client, requester):
    sent = client.submit(reply(topic="Other_REPLY_TOPIC"))
    requester.answer(requester.next_request(), TAKEN)
    client.response(sent).ok()
    assert requester.max_offset("Other_REPLY_TOPIC") == 1
    assert not requester.requests


@pytest.mark.parametrize("stored", [True, False])
def test_a_bad_reply_is_refused_and_not_passed_on(client, requester, stored):
    setting = f"storeReplyMessageEnable={stored}".encode()
    client.call(request(Request.UPDATE_BROKER_CONFIG, setting)).ok()
    client.create_topic("read-only", perm=4)
    for command, code in [
        (reply(to="nobody"), Response.SYSTEM_ERROR),
        (reply(i=None), Response.SYSTEM_ERROR),
        (reply(b=None), Response.INVALID_PARAMETER),
        (reply(e="x"), Response.INVALID_PARAMETER),
        (reply(topic="a/b"), Response.INVALID_PARAMETER),
        (reply(topic="read-only"), Response.NO_PERMISSION),
        (reply(m=True), Response.MESSAGE_ILLEGAL),
        (reply(bytes((4 << 20) + 1)), Response.MESSAGE_ILLEGAL),
        (reply(to="x" * 40_000), Response.MESSAGE_ILLEGAL),
    ]:
        assert client.call(command).code == code, command
    client.submit(reply(b"good"))
    assert requester.next_request().body == b"good"


def test_a_reply_follows_a_requester_that_reconnects(broker, client, requester):
    sent = client.submit(reply())
    requester.next_request()
    with broker.connect() as again:
        again.call(producer_heartbeat_request("requester", "group")).ok()
        client.submit(reply(b"later"))
        assert again.next_request().body == b"later"
        requester.close()
        assert "disconnected" in client.response(sent).remark


def test_a_responder_may_leave_before_the_acknowledgement(client, requester):
    client.submit(reply())
    pushed = requester.next_request()
    client.close()
    requester.answer(pushed, TAKEN)
    # The push can overtake the append, which ends the turn of the responder's loop.
    assert wait_until("the stored reply", lambda: requester.max_offset(REPLY_TOPIC)) == 1


def test_large_replies_wait_for_a_slow_requester(client, requester):
    bodies = [bytes([number]) * (2 << 20) for number in range(12)]
    sent = [client.submit(reply(body)) for body in bodies]
    for body in bodies:
        pushed = requester.next_request()
        assert pushed.body == body
        requester.answer(pushed, TAKEN)
    assert [client.response(each).code for each in sent] == [Response.SUCCESS] * len(sent)


def test_replies_to_a_silent_requester_are_limited_and_time_out(client, requester):
    waiting = [client.submit(reply(bytes(4 << 20))) for _ in range(8)]
    assert "reached the limit" in client.call(reply()).remark
    client.send("t", b"nothing else waits")
    assert client.responses == {}
    for each in waiting:
        response = client.response(each)
        assert response.code == Response.SYSTEM_ERROR
        assert "in time" in response.remark

    sent = client.submit(reply(b"room again"))
    while (pushed := requester.next_request()).body != b"room again":
        requester.answer(pushed, TAKEN)
    requester.answer(pushed, TAKEN)
    client.response(sent).ok()


def test_a_stop_ends_the_wait(broker, client, requester):
    sent = client.submit(reply())
    requester.next_request()
    broker.stop()
    assert "stopping" in client.response(sent).remark


def test_the_trace_topic_exists_only_when_asked_for(broker):
    def routed():
        with broker.connect_namesrv() as namesrv:
            return [name for name in ("RMQ_SYS_TRACE_TOPIC", "traces") if namesrv.route(name)]

    assert routed() == []
    broker.settings |= {"traceTopicEnable": True, "msgTraceTopicName": "traces"}
    broker.restart()
    assert routed() == ["traces"]
    broker.stop()
    broker.settings["msgTraceTopicName"] = "a/b"
    broker.launch()
    assert broker.wait_exit() != 0
    assert "msgTraceTopicName" in broker.log()
