"""The official clients' own retries, when a message is stored but its acknowledgement is lost."""

import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest

from compat.clients import bodies, numbered
from compat.scene import each_client
from support.codes import Request, Response
from support.wire import create_topic_request, decode

QUEUES = 4
LOOKUPS = {Request.GET_ROUTEINFO_BY_TOPIC, Request.GET_BROKER_CLUSTER_INFO}
SENDS = {Request.SEND_MESSAGE, Request.SEND_MESSAGE_V2, Request.SEND_BATCH_MESSAGE}


@contextmanager
def losing_gateway(broker):
    """Stands for both the name server and the broker, and reports a failure in place of the reply
    to each send's first try. Yields its address, and those replies by the body that was sent."""
    lost = {}

    def answer(asked):
        is_lookup = asked.code in LOOKUPS
        with broker.connect_namesrv() if is_lookup else broker.connect() as connection:
            reply = connection.call(replace(asked, flag=0))
        if asked.code in SENDS and lost.setdefault(asked.body, reply.ok()) is reply:
            return replace(reply, code=Response.SERVICE_NOT_AVAILABLE, fields={})
        return replace(reply, body=reply.body.replace(broker.address.encode(), address.encode()))

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                while size := int.from_bytes(self.rfile.read(4), "big"):
                    asked = decode(self.rfile.read(size))
                    self.wfile.write(replace(answer(asked), opaque=asked.opaque).encode())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever).start()
        try:
            yield address, lost
        finally:
            server.shutdown()


@each_client
@pytest.mark.parametrize("mode", ["sync", "batch"])
def test_a_retry_after_a_lost_reply(scene, client, mode):
    topic = scene.topic(QUEUES)
    connection = scene.connect()
    if scene.expected.has_idempotent_topics:
        window = "+idempotence.seconds=3600"
        connection.call(create_topic_request(topic, QUEUES, attributes=window)).ok()
    address, lost = scene.enter_context(losing_gateway(scene.broker))
    given = numbered(6)
    sent = scene.producer(client, namesrv=address).send(topic, given, mode)

    # The Go client gives the messages of a batch no unique keys.
    is_caught = scene.expected.has_idempotent_topics and (client, mode) != ("go", "batch")
    firsts = [
        (reply.fields["msgId"], int(reply.fields["queueId"]), int(reply.fields["queueOffset"]))
        for reply in lost.values()
    ]
    assert ([(each.offset_id, each.queue.id, each.offset) for each in sent] == firsts) == is_caught
    for each in sent:
        scene.stored(topic, each.offset + (len(given) if mode == "batch" else 1), each.queue.id)
    stored = [record for queue in range(QUEUES) for record in connection.pull_all(topic, queue)]
    assert sorted(bodies(stored)) == sorted(given * (1 if is_caught else 2))
