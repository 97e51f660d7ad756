"""The C producer against real servers, of the kind that --server names."""

import time
import zlib
from collections import Counter
from contextlib import ExitStack

import pytest

from support.codes import Request
from support.producers import COMMIT, ROLLBACK, UNKNOWN, Failed, Producer, Status, ok
from support.records import log_offset_of
from support.servers import Servers
from support.waiting import wait_until
from support.wire import request, tag_hash

QUERY_MESSAGE = 12
BROKER_SETTINGS = {
    "messageDelayLevel": "1s 2s 3s",
    "transactionTimeOut": 1000,
    "transactionCheckInterval": 500,
    "transactionCheckMax": 1000,
}


class Cluster:
    """A name server and a broker, and the settings with which a client reaches them."""

    def __init__(self, namesrv, broker, client_settings=None):
        self.namesrv, self.broker = namesrv, broker
        self.settings = {"namesrvAddr": namesrv.address} | (client_settings or {})

    def create_topic(self, topic, queues, perm=6):
        create_topic([self.namesrv], self.broker, topic, queues, perm)


def create_topic(namesrvs, broker, topic, queues, perm=6):
    with broker.connect() as connection:
        connection.create_topic(topic, queues, perm)
    for namesrv in namesrvs:
        with namesrv.connect() as connection:

            def listed(connection=connection):
                entries = (connection.route(topic) or {}).get("queueDatas", [])
                wanted = (broker.name, queues, perm)
                return wanted in [
                    (e["brokerName"], e["writeQueueNums"], e["perm"]) for e in entries
                ]

            wait_until(f"the route of {topic}", listed)


@pytest.fixture(scope="module")
def cluster(kind, tmp_path_factory):
    with Servers(kind, tmp_path_factory.mktemp("producer")) as servers:
        namesrv = servers.namesrv()
        yield Cluster(namesrv, servers.broker([namesrv], **BROKER_SETTINGS))


def numbered(topic, count, **more):
    return [{"topic": topic, "body": str(n), **more} for n in range(count)]


class TestSending:
    """The tests against Apache play these too, with another `cluster`."""

    @pytest.fixture(autouse=True)
    def stage(self, request, cluster):
        self.cluster = cluster
        self.topic = "".join(c if c.isalnum() else "_" for c in request.node.name)
        with ExitStack() as self.stack:
            yield

    def producer(self, queues=1, **settings):
        if queues:
            self.cluster.create_topic(self.topic, queues)
        return self.stack.enter_context(Producer(self.cluster.settings | settings))

    def transactor(self, queues=1):
        return self.producer(queues, producerGroup=self.topic, answersChecks=True)

    def read(self, producer, count, queues=1):
        """The topic's messages, by queue, once there are `count`."""

        def enough():
            address = self.cluster.broker.address
            found = [m for q in range(queues) for m in producer.read(address, self.topic, q)]
            return len(found) >= count and found

        return wait_until(f"{count} messages", enough)

    def test_a_message_arrives_with_all_that_was_set(self):
        producer = self.producer()
        producer.send(self.topic, "first")
        before_ms = time.time_ns() // 1_000_000
        receipt = producer.send(
            self.topic, "hé", tag="中", keys=["k1", "k2"], properties={"p": "\U0001f600"}, flag=-7
        )
        message = self.read(producer, 2)[1]
        with self.cluster.broker.connect() as connection:
            record = connection.pull_all(self.topic)[1]

        assert (record.body.decode(), record.flag, record.sys_flag) == ("hé", -7, 0)
        assert record.properties["p"] == "\U0001f600"
        assert before_ms <= record.born_ms <= record.store_ms
        assert receipt == {
            "status": Status.OK,
            "send_status": 0,
            "id": record.properties["UNIQ_KEY"],
            "offset_id": f"7F000001{self.cluster.broker.port:08X}{record.log_offset:016X}",
            "broker": "broker-a",
            "queue_id": 0,
            "queue_offset": 1,
        }
        assert message == {
            "topic": self.topic,
            "body": "hé",
            "fault": None,
            "tag": "中",
            "keys": "k1 k2",
            "properties": record.properties,
            "id": receipt["id"],
            "offset_id": receipt["offset_id"],
            "transaction_id": None,
            "broker_name": "fetched",
            "queue_id": 0,
            "queue_offset": 1,
            "log_offset": record.log_offset,
            "prepared_log_offset": 0,
            "born_ms": record.born_ms,
            "store_ms": record.store_ms,
            "born_host": "{}:{}".format(*record.born_host),
            "store_host": self.cluster.broker.address,
            "reconsume_times": 0,
            "flag": -7,
            "sys_flag": 0,
            "body_crc": zlib.crc32(record.body) & 0x7FFFFFFF,
            "store_size": record.size,
        }

    def test_a_message_is_found_by_its_id(self):
        producer = self.producer()
        producer.send(self.topic, "wanted", id="order-17")
        window = {"maxNum": 8, "beginTimestamp": 0, "endTimestamp": 2**62}
        query = request(
            QUERY_MESSAGE, topic=self.topic, key="order-17", _UNIQUE_KEY_QUERY=True, **window
        )
        self.read(producer, 1)

        def found():
            try:
                return producer.fetch(self.cluster.broker.address, query)["messages"]
            except Failed as failure:
                if failure.status != Status.ENOTFOUND:
                    raise

        assert [m["body"] for m in wait_until("the index", found)] == ["wanted"]

    def test_messages_take_the_queues_in_turn(self):
        receipts = self.producer(queues=4).send_all(numbered(self.topic, 12))
        assert Counter(r["queue_id"] for r in receipts) == dict.fromkeys(range(4), 3)
        assert len({r["id"] for r in receipts}) == 12

    def test_an_order_key_or_a_selector_chooses_the_queue(self):
        producer = self.producer(queues=5)
        for key in ("a", "order-1234567", "中"):
            assert producer.send(self.topic, order_key=key)["queue_id"] == abs(tag_hash(key)) % 5
        assert producer.send(self.topic, select=3)["queue_id"] == 3
        offered = [[self.topic, "broker-a", queue_id] for queue_id in range(5)]
        assert producer.call("events") == [{"event": "select", "queues": offered}]
        with pytest.raises(Failed, match="EINVAL.*none of the 5 queues"):
            producer.send(self.topic, select=5)

    @pytest.mark.parametrize("auto_batch", [False, True])
    def test_each_queued_send_is_called_back_with_its_own_receipt(self, auto_batch):
        producer = self.producer(queues=2, autoBatch=auto_batch, batchMaxCount=7)
        producer.send_all(numbered(self.topic, 100), "async")
        told = producer.flush()
        place = ("body", "id", "offset_id", "queue_id", "queue_offset")
        stored = self.read(producer, 100, queues=2)
        assert sorted([ok(e)[k] for k in place] for e in told) == sorted(
            [m[k] for k in place] for m in stored
        )

    def test_queued_sends_with_an_order_key_are_stored_in_order(self):
        producer = self.producer()
        producer.send_all(numbered(self.topic, 200, order_key="k"), "async")
        places = {int(event["body"]): ok(event)["queue_offset"] for event in producer.flush()}
        assert places == {n: n for n in range(200)}

    def test_closing_waits_for_queued_and_oneway_sends(self):
        producer = self.producer(autoBatch=True, batchMaxDelayMs=30_000)
        producer.send_all(numbered(self.topic, 50), "async")
        producer.send_all(numbered(self.topic, 50, timeout_ms=30_000), "oneway")
        producer.send_all(numbered(self.topic, 50), "async")
        assert len([ok(event) for event in producer.close()]) == 100
        assert len(self.read(self.producer(queues=0), 150)) == 150

    def test_a_batch_is_stored_together(self):
        producer = self.producer(queues=3)
        batch = [{"topic": self.topic, "body": b, "tag": b, "order_key": "b"} for b in "xyz"]
        receipts = producer.send_all(batch, "batch")
        stored = self.read(producer, 3, queues=3)
        assert [(m["body"], m["tag"], m["queue_id"]) for m in stored] == [(b, b, 2) for b in "xyz"]
        place = ("id", "offset_id", "queue_offset")
        assert [[r[k] for k in place] for r in receipts] == [[m[k] for k in place] for m in stored]

    @pytest.mark.parametrize(("codec", "bits"), [("LZ4", 0x101), ("ZSTD", 0x201), ("ZLIB", 0x301)])
    def test_a_body_is_compressed_from_the_threshold_on(self, codec, bits):
        producer = self.producer(compressType=codec)
        bodies = ["a" * 4095, "b" * 4096, "".join(f"{n} " for n in range(300_000))]
        producer.send_all({"topic": self.topic, "body": body} for body in bodies)
        stored = self.read(producer, 3)
        assert [m["body"] for m in stored] == bodies
        assert [m["sys_flag"] for m in stored] == [0, bits, bits]
        assert stored[1]["store_size"] < 1000

    def test_a_body_near_the_limit_travels_uncompressed(self):
        producer = self.producer(compressMsgBodyOverHowmuch=1 << 30)
        body = "x" * 4_000_000
        producer.send_all([{"topic": self.topic, "body": body}] * 2, "oneway")
        assert [m["body"] == body for m in self.read(producer, 2)] == [True] * 2

    def test_delays_and_timers_hold_a_message_back(self):
        producer = self.producer()
        delays = [{"delay_level": 2}]
        if self.cluster.broker.kind != "apache4":
            delays += [{"delay_ms": 2000}, {"deliver_ms": time.time_ns() // 1_000_000 + 2500}]
        producer.send_all({"topic": self.topic, "body": "late"} | delay for delay in delays)
        # A timer may be a second early, as it is rounded down.
        waits = [m["store_ms"] - m["born_ms"] for m in self.read(producer, len(delays))]
        assert min(waits) >= 900

    def test_an_unknown_topic_is_created_by_its_first_message(self):
        producer = self.producer(queues=0, defaultTopicQueueNums=3)
        assert {r["queue_id"] for r in producer.send_all(numbered(self.topic, 9))} == {0, 1, 2}

    def test_a_topic_with_no_route_is_an_error_until_it_has_one(self):
        producer = self.producer(queues=0, createTopicKey="none")
        with pytest.raises(Failed, match=f"ENOTFOUND.*No route info for topic {self.topic}"):
            producer.send(self.topic)
        self.cluster.create_topic(self.topic, 1, perm=4)
        with pytest.raises(Failed, match="ENOTFOUND.*no writable queue"):
            producer.send(self.topic)
        self.cluster.create_topic(self.topic, 1)
        assert producer.send(self.topic)["queue_offset"] == 0

    def test_new_queues_are_used_after_a_refresh(self):
        producer = self.producer(pollNameServerInterval=50)
        producer.send(self.topic)
        self.cluster.create_topic(self.topic, 2)
        wait_until("a send to the new queue", lambda: producer.send(self.topic)["queue_id"] == 1)

    def test_a_producer_is_known_by_its_id_until_it_closes(self):
        producer = self.producer(producerGroup=self.topic, clientIP="host", instanceName="one")
        ok(producer.call("connect", topic=self.topic))
        ask = request(Request.GET_PRODUCER_CONNECTION_LIST, producerGroup=self.topic)
        with self.cluster.broker.connect() as connection:
            known = connection.call(ask).ok().json()["connectionSet"]
            assert [entry["clientId"] for entry in known] == ["host@one"]
            producer.close()
            wait_until("it to leave", lambda: b"host@one" not in connection.call(ask).body)

    def test_only_a_committed_transaction_is_delivered(self):
        producer = self.transactor()
        producer.send(self.topic, "dropped", "half")
        ok(producer.call("end", state=ROLLBACK))
        half = producer.send(self.topic, "kept", "half")
        assert producer.read(self.cluster.broker.address, self.topic) == []
        ok(producer.call("end", state=COMMIT))
        assert producer.call("end", state=COMMIT)["status"] == Status.EINVAL
        [message] = self.read(producer, 1)
        assert (message["body"], message["transaction_id"]) == ("kept", half["id"])
        assert message["prepared_log_offset"] >= log_offset_of(half["offset_id"])

    def test_a_later_producer_is_asked_about_an_open_transaction(self):
        first = self.transactor()
        half = first.send(self.topic, "z" * 5000, "half", tag="t")
        ok(first.call("end", state=UNKNOWN))
        first.close()
        second = self.transactor(queues=0)
        second.call("verdict", state=COMMIT)
        ok(second.call("connect", topic=self.topic))
        assert self.read(second, 1)[0]["id"] == half["id"]
        asked = second.call("events")[0]
        assert (asked["topic"], asked["body"], asked["tag"]) == (self.topic, "z" * 5000, "t")
        assert asked["transaction_id"] == half["id"]


def stored_count(broker, topic, queues):
    with broker.connect() as connection:
        return sum(connection.max_offset(topic, queue_id) for queue_id in range(queues))


@pytest.mark.parametrize("auto_batch", [False, True])
def test_no_send_fails_when_one_of_two_masters_is_killed(servers, auto_batch):
    namesrv = servers.namesrv()
    doomed, spared = (servers.broker([namesrv], brokerName=name) for name in "ab")
    for broker in (doomed, spared):
        create_topic([namesrv], broker, "t", 2)
    settings = {"namesrvAddr": namesrv.address, "autoBatch": auto_batch}
    with Producer(settings | {"pollNameServerInterval": 200}) as producer:

        def await_sends_to(broker):
            goal = stored_count(broker, "t", 2) + 3000
            wait_until(f"sends to {broker.name}", lambda: stored_count(broker, "t", 2) > goal)

        producer.call("load", topic="t")
        await_sends_to(doomed)
        doomed.kill()
        await_sends_to(spared)
        producer.call("load")
        assert producer.flush() == []
        counts = producer.call("counts")
        assert counts["stored"] == counts["attempted"]

        doomed.start()
        assert stored_count(doomed, "t", 2) + stored_count(spared, "t", 2) >= counts["stored"]
        if not auto_batch:
            wait_until("a send to the restarted one", lambda: producer.send("t")["broker"] == "a")


def test_any_one_name_server_will_do_and_a_known_route_needs_none(servers):
    namesrvs = [servers.namesrv(), servers.namesrv()]
    broker = servers.broker(namesrvs)
    for topic in "abc":
        create_topic(namesrvs, broker, topic, 1)
    addresses = f"{namesrvs[0].address}; localhost:{namesrvs[1].port};"
    with Producer({"pollNameServerInterval": 20}, NAMESRV_ADDR=addresses) as producer:
        producer.send("a")
        namesrvs[0].kill()
        producer.send("b")
        namesrvs[1].kill()
        with pytest.raises(Failed, match="ENETWORK.*no name server answers.*Connection refused"):
            producer.send("c")
        assert producer.send("a")["queue_offset"] == 1
        namesrvs[0].start()
        broker.wait_registered(namesrvs[0])
        producer.send("c")


def test_an_idle_producer_finds_its_way_back_to_a_restarted_broker(servers):
    namesrv = servers.namesrv()
    broker = servers.broker([namesrv])
    create_topic([namesrv], broker, "t", 1)
    settings = {"producerGroup": "g", "heartbeatBrokerInterval": 10**6}
    with Producer(settings | {"namesrvAddr": namesrv.address}) as producer:
        producer.send("t")
        broker.kill()
        with pytest.raises(
            Failed, match=f"ENETWORK.*attempt 3: {broker.address}: Connection refused"
        ):
            producer.send("t")
        ask = request(Request.GET_PRODUCER_CONNECTION_LIST, producerGroup="g")
        with broker.start().connect() as connection:
            wait_until("its heartbeat", lambda: connection.call(ask).code == 0)
        assert producer.send("t")["queue_offset"] == 1
