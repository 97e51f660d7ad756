"""The C client's consumer beside Apache's Java clients, on the servers that --server names."""

import itertools
import json
import os
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from compat.clients import Subscriber, eventually
from compat.drivers import JAVA, Driver
from support.consumer_scene import ConsumerScene
from support.consumers import Consumer, Queue
from support.servers import APACHE, Servers

SEED = int(os.environ.get("RAMJET_SEED") or 1)
QUEUE_IDS = range(7)
KEYS = range(2 * len(QUEUE_IDS))
BRIEF_LOCKS = {
    "rocketmq.client.rebalance.lockInterval": 1000,
    "rocketmq.client.rebalance.lockMaxLiveTime": 8000,
}
# Who joins at which place in the order of the ids; or, with None, leaves.
CHANGES = [(2, "c"), (3, "java4"), (4, "c"), (1, "java5"), (2, None), (3, None), (1, None)]


def random_case(rng):
    def name():  # UTF-8 and UTF-16 order the last two differently.
        return "".join(rng.choices("aB0@#.é中Ａ😀", k=rng.randint(1, 3)))

    members = [name() for _ in range(rng.randint(1, 12))]
    brokers = sorted({name() for _ in range(rng.randint(1, 4))})
    queues = [Queue("t", n, broker) for broker in brokers for n in range(rng.randint(1, 13))]
    rng.shuffle(queues)
    me = rng.choice([*members, name()])
    return {"me": me, "members": members, "queues": queues, "circle": rng.random() < 0.5}


def test_shares_are_those_of_the_java_client(tmp_path):
    print(f"RAMJET_SEED={SEED}")
    rng = random.Random(SEED)
    cases = [random_case(rng) for _ in range(600)]
    jars = subprocess.check_output([APACHE, "classpath"], text=True).strip()
    options = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", f"-Duser.home={tmp_path}"]
    command = ["java", *options, "-cp", jars, Path(__file__).with_name("AllocationOracle.java")]
    given = "".join(json.dumps(case) + "\n" for case in cases)
    lines = subprocess.check_output(command, input=given, text=True).splitlines()
    shares = [json.loads(line[6:]) for line in lines if line.startswith("share ")]
    with Consumer(tmp_path / "consumer.log") as ours:
        for case, share in zip(cases, shares, strict=True):
            assert ours.allocate(**case) == [case["queues"][place] for place in share], case
    assert sum(map(bool, shares)) > len(cases) / 2


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("drivers")
    with ThreadPoolExecutor() as pool:
        started = dict(zip(JAVA, pool.map(lambda c: Driver(c, directory / c), JAVA), strict=True))
    yield started
    for driver in started.values():
        driver.close()


@pytest.fixture(scope="module")
def shared_broker(kind, tmp_path_factory):
    """A Java 4.9 member now and then keeps the lock of a queue that it has given up, until that
    expires. Apache has no key to shorten the minute."""
    with Servers(kind, tmp_path_factory.mktemp("servers")) as servers:
        yield servers.broker([servers.namesrv()], lockMaxLiveTime=10_000)


@pytest.fixture
def scene(shared_broker, tmp_path):
    with ConsumerScene(shared_broker, tmp_path) as scene:
        scene.create(len(QUEUE_IDS))
        yield scene


class CMember:
    def __init__(self, scene, name, orderly, circle):
        self._topic = scene.topic
        strategy = "AVG_BY_CIRCLE" if circle else "AVG"
        style = "orderly" if orderly else "concurrent"
        self._consumer = scene.started(
            style, instanceName=name, allocateMessageQueueStrategy=strategy, **BRIEF_LOCKS
        )
        self.leave = self._consumer.close

    def assigned(self):
        return self._consumer.assigned(self._topic)

    def received(self):
        return list(self._consumer.received)


class JavaMember(Subscriber):
    def __init__(self, scene, driver, name, **options):
        options |= {"group": scene.group, "topic": scene.topic, "tags": "*", "model": "CLUSTERING"}
        options |= {"start": "CONSUME_FROM_FIRST_OFFSET", "timestamp": "20000101000000"}
        super().__init__(driver, scene.broker.namesrv_address, "push", name, **options)
        self._topic = scene.topic
        scene.callback(self.close)

    def assigned(self):
        return {Queue(**queue) for queue in self._call("held") if queue["topic"] == self._topic}

    def leave(self):
        self._call("leave")


def come_and_go(scene, drivers, everyone, **options):
    """After each change, waits until the shares hold each queue once, and yields the owners."""
    present = {}
    for place, client in CHANGES:
        name = f"{place}-{scene.group}"
        if client is None:
            present.pop(place).leave()
        elif client == "c":
            present[place] = everyone[place] = CMember(scene, name, **options)
        else:
            present[place] = everyone[place] = JavaMember(scene, drivers[client], name, **options)

        def owners():
            shares = {place: member.assigned() for place, member in present.items()}
            pairs = sorted((queue.id, place) for place, share in shares.items() for queue in share)
            is_whole = [queue_id for queue_id, _ in pairs] == list(QUEUE_IDS)
            return is_whole and all(shares.values()) and dict(pairs)

        yield eventually(f"{sorted(present)} to share the queues", owners)


def deliveries(everyone):
    return [(each, place) for place, member in everyone.items() for each in member.received()]


def wait_committed(scene, members, offset):
    def is_committed():
        for member in members:
            if isinstance(member, JavaMember):
                member.commit()
        return all(scene.committed(queue_id) == offset for queue_id in QUEUE_IDS)

    eventually(f"commits of {offset}", is_committed)


def test_a_mixed_group_covers_each_queue_exactly_once(scene, drivers):
    everyone, expected = {}, []
    changes = come_and_go(scene, drivers, everyone, orderly=False, circle=True)
    for offset, owners in enumerate(changes):
        for queue_id in QUEUE_IDS:
            scene.send([b"once"], queue_id)
        wait_committed(scene, [everyone[place] for place in {*owners.values()}], offset + 1)
        expected += [(queue_id, offset, place) for queue_id, place in owners.items()]
    got = [(each.queue.id, each.offset, place) for each, place in deliveries(everyone)]
    assert sorted(got) == sorted(expected)


@contextmanager
def traffic(scene):
    """Keeps sending the next number of each key. Yields how many rounds have been sent."""
    stopping, rounds = threading.Event(), [0]

    def send():
        with scene.broker.connect() as connection:
            while not stopping.wait(0.02):
                for key in KEYS:
                    connection.send(scene.topic, b"%d %d" % (key, rounds[0]), key % len(QUEUE_IDS))
                rounds[0] += 1

    with ThreadPoolExecutor() as pool:
        sender = pool.submit(send)
        try:
            yield rounds
        finally:
            stopping.set()
        sender.result()


def test_a_mixed_orderly_group_keeps_the_order_of_each_key(scene, drivers):
    everyone = {}

    def timeline():
        seen = [(m.seen_ms, *map(int, m.body.split()), p) for m, p in deliveries(everyone)]
        return sorted(seen)

    def wait_active(owners, since):
        def active():
            return {(key % len(QUEUE_IDS), place) for _, key, n, place in timeline() if n >= since}

        eventually(f"{owners} to consume", lambda: set(owners.items()) <= active())

    with traffic(scene) as rounds:
        for owners in come_and_go(scene, drivers, everyone, orderly=True, circle=False):
            wait_active(owners, rounds[0])
    eventually(
        "the last round", lambda: {k for _, k, n, _ in timeline() if n == rounds[0] - 1} == {*KEYS}
    )

    seen = timeline()
    for key in KEYS:
        steps = [(number, place) for _, each, number, place in seen if each == key]
        # A Java member may hand a queue over with its last messages uncommitted. None comes early.
        assert list(dict.fromkeys(number for number, _ in steps)) == list(range(rounds[0]))
        for (number, place), (following, _) in itertools.pairwise(steps):
            assert following == number + 1 or isinstance(everyone[place], JavaMember), steps
        # Two members that consume a queue at once take turns with every message.
        assert len(list(itertools.groupby(place for _, place in steps))) <= len(CHANGES), steps
