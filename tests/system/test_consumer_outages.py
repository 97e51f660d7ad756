"""The C client's consumer while servers die, against those that --server names."""

import pytest

from support.codes import Request
from support.consumer_scene import ConsumerScene, numbered, start_broker
from support.consumers import Failed
from support.replicas import paused
from support.waiting import wait_until
from support.wire import request


def test_a_start_fails_without_a_name_server(servers, tmp_path):
    broker = servers.broker([servers.namesrv(start=False)], start=False)
    with ConsumerScene(broker, tmp_path) as scene:
        consumer = scene.consumer().subscribe(scene.topic)
        with pytest.raises(Failed, match=f"ENETWORK: .*{broker.namesrv_address}"):
            consumer.start("concurrent")
        consumer.close()


def test_each_style_goes_on_after_a_crash_of_the_broker(servers, tmp_path):
    with ConsumerScene(start_broker(servers), tmp_path) as scene:
        scene.create()
        scene.send(numbered(3))
        styles = ("concurrent", "orderly", "polling")
        consumers = [scene.started(style, consumerGroup=style) for style in styles]
        for consumer in consumers:
            consumer.wait_for(numbered(3))
        scene.broker.kill()
        with pytest.raises(Failed, match="ENETWORK: read queue 0"):
            consumers[-1].poll(timeout_ms=-1)
        scene.broker.start()
        scene.send([b"next"])
        for style, consumer in zip(styles, consumers, strict=True):
            assert sorted(consumer.wait_for([b"next"])) == [*numbered(3), b"next"]
            consumer.close()
            assert scene.connect().consumer_offset(style, scene.topic) == 4


def test_a_master_that_hangs_delays_only_its_own_queues(servers, tmp_path):
    namesrv = servers.namesrv()
    frozen, alive = (servers.broker([namesrv], brokerName=f"broker-{name}") for name in "ab")
    with ConsumerScene(alive, tmp_path) as scene:
        scene.create(broker=frozen)
        scene.create()
        scene.send([b"before"], broker=frozen)
        consumer = scene.started("orderly", mqClientApiTimeout=600_000)
        consumer.wait_for([b"before"])
        with paused(frozen):
            scene.send(numbered(3))
            consumer.wait_for(numbered(3))
            scene.wait_committed(3)
        scene.send([b"after"], broker=frozen)
        assert consumer.wait_for([b"after"]) == [b"before", *numbered(3), b"after"]


def test_it_falls_back_to_a_slave_and_returns_to_the_master(servers, tmp_path):
    namesrv = servers.namesrv()
    master = servers.broker([namesrv])
    with ConsumerScene(master, tmp_path) as scene:
        scene.create()
        slave = servers.broker([namesrv], brokerRole="SLAVE", brokerId=1, slaveReadEnable=True)
        scene.send(numbered(20))
        with slave.connect() as copy:
            wait_until("the slave to catch up", lambda: copy.max_offset(scene.topic) == 20)
            wait_until("it to know the topic", lambda: scene.topic in known_topics(copy))
        few = {"pullBatchSize": 2, "pullThresholdForQueue": 1, "brokerSuspendMaxTimeMillis": 100}
        consumer = scene.started("polling", pollNameServerInterval=200, **few)
        consumer.poll_exactly(2)

        master.kill()
        assert consumer.wait_for(numbered(20)) == numbered(20)
        newcomer = scene.started("concurrent", consumerGroup="")
        assert sorted(newcomer.wait_for(numbered(20))) == numbered(20)

        slave.kill()
        master.start()
        scene.send([b"next"])
        assert consumer.wait_for([b"next"]) == [*numbered(20), b"next"]
        consumer.poll()
        scene.wait_committed(21)


def known_topics(connection):
    return connection.call(request(Request.GET_ALL_TOPIC_CONFIG)).ok().json()["topicConfigTable"]
