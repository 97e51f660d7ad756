"""A small cluster whose every figure is known, for Apache's tools to look at.

The topic "orders" has 5 messages in queue 0 and 2 in queue 1. The group "live" is online and has
read them all. The group "behind" is offline, at offset 2 of queue 0. "shop" is a producer online.
"""

import uuid
from contextlib import ExitStack

from compat.clients import Producer, Subscriber, eventually, unique
from support.codes import Request
from support.servers import Servers
from support.wire import heartbeat_request, request, send_request

CLUSTER = "DefaultCluster"
ALL_TIME = {"beginTimestamp": 0, "endTimestamp": 2**62}


class Shop(ExitStack):
    def open(self, client, driver, directory):
        self.client = client
        self.driver = driver
        self.topic_of_an_id = ("-t", "orders") if client == "java5" else ()
        self.directory = directory
        servers = self.servers = self.enter_context(Servers("ramjet", directory))
        self.namesrv = servers.namesrv()
        self.broker = servers.broker([self.namesrv], traceTopicEnable=True)
        self.wire = self.enter_context(self.broker.connect())
        self.routes = self.enter_context(self.namesrv.connect())
        self.wire.create_topic("orders", 2)
        self.offset_ids = [self.send("orders", number, number // 5) for number in range(7)]
        self.leave_behind("behind", "orders", 2)
        self.producer = self.endpoint(Producer, "producer", group="shop", trace=True)
        self.consumer = self.subscriber("live", "orders")
        self.client_id = f"127.0.0.1@{self.consumer.name}"
        self.producer.send(self.topic(), [b"makes it known to the broker"])
        asked = request(Request.GET_PRODUCER_CONNECTION_LIST, producerGroup="shop")
        eventually("the producer's heartbeat", lambda: self.wire.call(asked).code == 0)
        eventually("live to catch up", self._has_caught_up)
        self.records = self.wire.call(
            request(Request.QUERY_MESSAGE, topic="orders", key="all", maxNum=32, **ALL_TIME)
        ).records()
        self.records.sort(key=lambda record: record.log_offset)
        return self

    def _has_caught_up(self):
        self.consumer.commit()
        return self.offsets("live", "orders") == [5, 2]

    def endpoint(self, endpoint_type, role, **options):
        endpoint = endpoint_type(self.driver, self.namesrv.address, role, **options)
        self.callback(endpoint.close)
        return endpoint

    def subscriber(self, group, topic):
        usual = {"tags": "*", "model": "CLUSTERING", "timestamp": "20000101000000", "trace": True}
        start = "CONSUME_FROM_FIRST_OFFSET"
        return self.endpoint(Subscriber, "push", group=group, topic=topic, start=start, **usual)

    def topic(self, messages=0):
        """A new one of two queues, for a test that changes things."""
        name = unique("topic")
        self.wire.create_topic(name, 2)
        eventually(f"the route of {name}", lambda: self.routes.route(name))
        for number in range(messages):
            self.send(name, number)
        return name

    def send(self, topic, number, queue_id=0):
        # The tools first try an id as an address and a port. No port is this high.
        key = "7F0000017FFFFFFF" + uuid.uuid4().hex[:16].upper()
        properties = {"UNIQ_KEY": key, "KEYS": f"key-{number} all", "TAGS": "paid"}
        sent = send_request(topic, b"order-%d" % number, queue_id, properties)
        return self.wire.call(sent).ok().fields["msgId"]

    def traced_message(self):
        """The id of one whose trace is stored. A client drops those that it cannot send at once."""
        topic, ids = self.topic(), []

        def is_traced(key):
            fields = {"topic": "RMQ_SYS_TRACE_TOPIC", "key": key, "maxNum": 32, **ALL_TIME}
            return self.wire.call(request(Request.QUERY_MESSAGE, **fields)).code == 0

        def attempt():
            ids.append(self.producer.send(topic, [b"traced"])[0].id)
            return next(filter(is_traced, ids[::10]), None)

        return eventually("a trace", attempt)

    def leave_behind(self, group, topic, offset):
        with self.broker.connect() as member:
            member.call(heartbeat_request("gone", group, {topic: "*"})).ok()
            member.commit_offset(group, topic, 0, offset)
            member.call(request(Request.UNREGISTER_CLIENT, clientID="gone", consumerGroup=group))
        eventually(f"the route of {group}", lambda: self.routes.route(f"%RETRY%{group}"))

    def offsets(self, group, topic):
        """Those that are stored; None for a queue that has none."""
        place = {"consumerGroup": group, "topic": topic, "setZeroIfNotFound": False}
        asked = (request(Request.QUERY_CONSUMER_OFFSET, queueId=id, **place) for id in range(2))
        texts = (reply.fields.get("offset") for reply in self.wire.pipeline(asked))
        return [text and int(text) for text in texts]

    def unserved(self):
        """The servers' complaints of requests that they do not serve."""
        lines = (self.broker.log() + self.namesrv.log()).splitlines()
        return [line for line in lines if "request code" in line]
