"""The C client's consumer while servers die, against those that --server names."""

import os
import signal

import pytest

from support.consumer_scene import ConsumerScene, numbered, start_broker
from support.consumers import Failed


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
        os.kill(frozen.pid, signal.SIGSTOP)
        try:
            scene.send(numbered(3))
            consumer.wait_for(numbered(3))
            scene.wait_committed(3)
        finally:
            os.kill(frozen.pid, signal.SIGCONT)
        scene.send([b"after"], broker=frozen)
        assert consumer.wait_for([b"after"]) == [b"before", *numbered(3), b"after"]
