"""Request-reply, and message traces."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from compat.clients import eventually, unique
from compat.drivers import CLIENTS, ClientError
from compat.scene import each_client
from support.codes import Request, Response
from support.web import Web
from support.wire import request

TRACE_TOPIC = "RMQ_SYS_TRACE_TOPIC"


def wait_online(scene, producer, topic):
    """A reply finds only a requester that has sent a heartbeat, which needs a route."""
    producer.send(topic, [b"hello"])
    broker = scene.connect()
    listing = request(Request.GET_PRODUCER_CONNECTION_LIST, producerGroup=producer.group)
    eventually("a heartbeat", lambda: broker.call(listing).code == Response.SUCCESS)


@each_client
def test_a_request_gets_its_reply_from_every_client(scene, client):
    topic = scene.topic()
    requester, consumer = scene.producer(client), scene.subscriber(client, topic)
    wait_online(scene, requester, topic)
    with ThreadPoolExecutor() as pool:
        for other in CLIENTS:
            responder = scene.producer(other)
            question, answer = other.encode(), unique("answer").encode() * 50
            awaited = pool.submit(requester.request, topic, question)
            asked = consumer.wait_for([question])[-1]
            responder.reply(asked, answer)
            assert awaited.result() == answer

    stored = scene.connect().pull_all("DefaultCluster_REPLY_TOPIC")
    assert [record.body for record in stored].count(answer) == 1

    astray = replace(asked, properties=asked.properties | {"REPLY_TO_CLIENT": "nobody"})
    with pytest.raises(ClientError, match="nobody"):
        scene.producer(client).reply(astray, b"answer")


def traced_message(scene, producer, topic, consumers):
    """A client drops traces that it cannot send at once, so go on until one message has all."""
    admin, ids = scene.admin("java4"), []
    wanted = {("Pub", producer.group), *(("SubAfter", each.group) for each in consumers)}

    def is_traced(message_id):
        try:
            traces = b"".join(admin.query(TRACE_TOPIC, message_id)).decode().split("\x02")
        except ClientError:
            return False
        rows = [trace.split("\x01") for trace in traces]
        found = {(row[0], value) for row in rows if message_id in row for value in row}
        return wanted <= found

    def attempt():
        ids.append(producer.send(topic, [b"traced"])[0].id)
        time.sleep(2)
        return next(filter(is_traced, ids[-5:]), None)

    return eventually(f"the traces of {producer.name}", attempt)


@pytest.mark.lengthy
def test_mqadmin_shows_who_sent_and_consumed_a_message(scene):
    scene.share("traced")
    topic = scene.topic()
    tracing = CLIENTS if scene.expected.marks_for_trace else ("java4", "go")
    consumers = [scene.subscriber(client, topic, trace=True) for client in tracing]
    producers = {client: scene.producer(client, trace=True) for client in CLIENTS}
    with ThreadPoolExecutor() as pool:
        ids = pool.map(
            lambda each: traced_message(scene, each, topic, consumers), producers.values()
        )
        id_of = dict(zip(CLIENTS, ids, strict=True))

    for line, client in [("java4", "java5"), ("java5", "go")]:
        printed = scene.mqadmin(line, "queryMsgTraceById", "-i", id_of[client])
        rows = [row.split() for row in printed.splitlines()]
        shown = {(row[0], row[1], row[-1]) for row in rows if row}
        assert ("Pub", producers[client].group, "success") in shown
        for consumer in consumers:
            assert ("Sub", consumer.group, "success") in shown

    if scene.broker.kind == "ramjet":
        check_the_api_shows(scene.broker, topic, id_of, producers, consumers)


def check_the_api_shows(broker, topic, id_of, producers, consumers):
    web = Web(broker.http_port)
    for client, message_id in id_of.items():
        [message] = web.get("/api/messages", topic=topic, id=message_id).json()["messages"]
        events = web.get("/api/trace", offsetId=message["offsetId"]).json()["events"]
        shown = {(event["type"], event.get("group"), event.get("success")) for event in events}
        assert ("Pub", producers[client].group, True) in shown
        for consumer in consumers:
            assert {
                ("SubBefore", consumer.group, None),
                ("SubAfter", consumer.group, True),
            } <= shown
