"""What a scenario works with: a Scene of its own, on the Stage that all scenarios share."""

import os
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from compat.clients import (
    DEADLINE_S,
    Admin,
    Producer,
    Puller,
    Subscriber,
    Transactor,
    eventually,
    unique,
)
from compat.differences import BEHAVIOURS
from compat.drivers import CLIENTS, JAVA, Driver
from support.codes import Request, Response
from support.servers import APACHE, Servers
from support.wire import create_topic_request, request

each_client = pytest.mark.parametrize("client", CLIENTS)
each_java_client = pytest.mark.parametrize("client", JAVA)

# Senders use the first two levels, and retries the others.
DELAY_LEVELS_S = (2, 4, 1, 2, 3)
CHECK_MAX = 8

# The brokers that scenarios share, each with a name server to itself.
SETUPS = {
    "default": {},
    "strict": {"flushDiskType": "SYNC_FLUSH", "autoCreateTopicEnable": False},
    # A new group replays a queue that is still all in memory, wherever it asked to start.
    "cold": {"accessMessageInMemoryMaxRatio": 0},
    "traced": {"traceTopicEnable": True},
    # The drivers renew their locks every second. Apache has no such key, and keeps to a minute.
    "brief-locks": {"lockMaxLiveTime": 10_000},
    "hasty": {
        "messageDelayLevel": " ".join(f"{seconds}s" for seconds in DELAY_LEVELS_S),
        "recallMessageEnable": True,
        "transactionTimeOut": 2000,
        "transactionCheckInterval": 1000,
        "transactionCheckMax": CHECK_MAX,
        # Apache 5 goes on checking until it has written a verdict down.
        "transactionOpBatchInterval": 100,
    },
    "sql": {"enablePropertyFilter": True, "filterSupportRetry": True},
    "guarded": {"refuseConflictingConsumers": True},
}


class Stage(ExitStack):
    def __init__(self, kind, directory):
        super().__init__()
        self.kind = kind
        self.directory = directory
        self.began = time.monotonic()
        self.drivers = {}
        self._brokers = {}
        self._starting = {setup: threading.Lock() for setup in SETUPS}

    def start_drivers(self):
        def start(client):
            self.drivers[client] = Driver(client, self.directory / client)
            self.callback(self.drivers[client].close)

        with ThreadPoolExecutor() as pool:
            list(pool.map(start, CLIENTS))

    def broker(self, setup):
        with self._starting[setup]:
            if setup not in self._brokers:
                servers = self.enter_context(Servers(self.kind, self.directory / setup))
                self._brokers[setup] = servers.broker([servers.namesrv()], **SETUPS[setup])
            return self._brokers[setup]


class Scene(ExitStack):
    """Opens things for one scenario and closes them after it.

    They belong to `broker` and its name servers: the shared default, unless the scenario chooses
    another with `share` or starts its own from `servers` and calls `use`.
    """

    def __init__(self, stage, directory):
        super().__init__()
        self.expected = BEHAVIOURS[stage.kind]
        self.servers = self.enter_context(Servers(stage.kind, directory))
        self._stage = stage
        self._broker = None

    @property
    def broker(self):
        return self._broker or self.share("default")

    def share(self, setup):
        return self.use(self._stage.broker(setup))

    def use(self, broker):
        self._broker = broker
        return broker

    def use_own_broker(self, **settings):
        return self.use(self.servers.broker([self.servers.namesrv()], **settings))

    def connect(self, binary=False):
        return self.enter_context(self.broker.connect(binary))

    def connect_namesrv(self):
        return self.enter_context(self.broker.connect_namesrv())

    def topic(self, queues=1, perm=6, name=None):
        """Create or reshape a topic, and return its name once the route agrees."""
        name = name or unique("topic")
        with self.broker.connect() as connection:
            connection.call(create_topic_request(name, queues, perm)).ok()
        self.wait_route(name, queues, queues, perm)
        return name

    def wait_route(self, topic, read, write, perm=6):
        wanted = {"brokerName": self.broker.name, "perm": perm}
        wanted |= {"readQueueNums": read, "writeQueueNums": write}
        with self.broker.connect_namesrv() as namesrv:

            def agrees():
                route = namesrv.route(topic) or {"queueDatas": []}
                return any(wanted.items() <= data.items() for data in route["queueDatas"])

            eventually(f"the route of {topic} to have {wanted}", agrees)

    def append(self, topic, bodies, queue_id=0):
        """Fill a queue without a client. Return its length, once all of it can be pulled."""
        with self.broker.connect() as connection:
            end = max(connection.send(topic, body, queue_id) for body in bodies) + 1
            eventually(f"offset {end}", lambda: connection.max_offset(topic, queue_id) >= end)
        return end

    def stored(self, topic, count, queue_id=0):
        """All records of a queue, as the broker has them, once there are at least `count`."""
        with self.broker.connect() as connection:
            eventually(
                f"{count} records in {topic}",
                lambda: connection.max_offset(topic, queue_id) >= count,
            )
            return connection.pull_all(topic, queue_id)

    def wait_committed(self, group, topic, offset, queue_id=0):
        with self.broker.connect() as connection:
            eventually(
                f"{group} to commit offset {offset}",
                lambda: connection.consumer_offset(group, topic, queue_id) == offset,
            )

    def needs(self, code):
        """End the scenario as an expected failure if the broker is known to lack a request."""
        if code in self.expected.lacks:
            assert self.connect().call(request(code)).code == Response.REQUEST_CODE_NOT_SUPPORTED
            pytest.xfail(f"this broker lacks {code.name}")

    def producer(self, client, **options):
        return self._open(Producer, client, "producer", options)

    def transactor(self, client, **options):
        return self._open(Transactor, client, "transactor", options)

    def subscriber(self, client, topic, style="push", start="FIRST_OFFSET", **options):
        if (client, style) == ("java5", "lite"):
            self.needs(Request.LITE_PULL_MESSAGE)
        usual = {"tags": "*", "model": "CLUSTERING", "timestamp": "20000101000000"}
        given = {"topic": topic, "start": f"CONSUME_FROM_{start}", **options}
        return self._open(Subscriber, client, style, usual | given)

    def puller(self, client, topic, tags="*", **options):
        return self._open(Puller, client, "pull", {"topic": topic, "tags": tags, **options})

    def admin(self, client, **options):
        return self._open(Admin, client, "admin", options)

    def mqadmin(self, client, *arguments):
        """Run a command of the mqadmin of a Java client's release line, and return its output."""
        command = [APACHE, "-v", client[-1], "mqadmin", *map(str, arguments)]
        command += ["-n", self.broker.namesrv_address]
        # On a busy machine it starts too slowly for its own fixed timeouts. That of its lock on
        # routes shows only in a warning; the failure then speaks of a missing route.
        timed_out = re.compile(r"Remoting(Timeout|Connect)Exception|tryLock timeout")
        environment = os.environ | {"APACHE_LOG_LEVEL": "WARN"}
        for _ in range(5):
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=DEADLINE_S, env=environment
            )
            # It reports a failure by a stack trace, and not by its status.
            failed = done.returncode != 0 or "SubCommandException" in done.stderr
            if not (failed and timed_out.search(done.stderr)):
                break
        assert not failed, done.stderr
        return done.stdout

    def logs(self):
        """Where to look when the scenario has failed."""
        servers = {*self.servers.made, self._broker} - {None}
        return sorted(each.log_path for each in (*servers, *self._stage.drivers.values()))

    def _open(self, endpoint_type, client, role, options):
        namesrv = options.pop("namesrv", None) or self.broker.namesrv_address
        endpoint = endpoint_type(self._stage.drivers[client], namesrv, role, **options)
        self.callback(endpoint.close)
        return endpoint
