"""What a test of the C client's consumer works with: a broker, and a topic and group of its own."""

import uuid
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from .consumers import Consumer
from .records import Record
from .servers import Broker, Servers
from .waiting import wait_until
from .wire import Connection, send_request

# Retries wait for the third level and those after it.
BROKER_SETTINGS: Mapping[str, object] = {
    "enablePropertyFilter": True,
    "messageDelayLevel": "1s 2s 1s 1s 1s 1h",
}

# The timeouts suit a busy machine.
CONSUMER_SETTINGS: Mapping[str, object] = {
    "clientIP": "127.0.0.1",
    "consumeFromWhere": "CONSUME_FROM_FIRST_OFFSET",
    "mqClientApiTimeout": 30_000,
    "connectTimeoutMillis": 30_000,
    "persistConsumerOffsetInterval": 20,
    "pullTimeDelayMillsWhenException": 100,
}


def start_broker(servers: Servers) -> Broker:
    return servers.broker([servers.namesrv()], kind="", start=True, **BROKER_SETTINGS)


def numbered(count: int, prefix: str = "m") -> list[bytes]:
    return [f"{prefix}{number:04}".encode() for number in range(count)]


def unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


class ConsumerScene(ExitStack):
    def __init__(self, broker: Broker, directory: Path) -> None:
        super().__init__()
        self.broker = broker
        self.directory = directory
        self.topic = unique("topic")
        self.group = unique("group")

    def __enter__(self) -> Self:
        return self

    def create(self, queues: int = 1, topic: str = "", broker: Broker | None = None) -> str:
        """Create or reshape a topic, and return its name once the route agrees."""
        topic, broker = topic or self.topic, broker or self.broker
        wanted = {"brokerName": broker.name, "readQueueNums": queues}
        with broker.connect() as connection, broker.connect_namesrv() as namesrv:
            connection.create_topic(topic, queues)

            def agrees() -> bool:
                route = namesrv.route(topic) or {"queueDatas": []}
                return any(wanted.items() <= data.items() for data in route["queueDatas"])

            wait_until(f"the route of {topic}", agrees)
        return topic

    def send(
        self,
        bodies: Iterable[bytes],
        queue_id: int = 0,
        topic: str = "",
        broker: Broker | None = None,
        **properties: object,
    ) -> None:
        """Append in order, and return once all of it can be pulled."""
        topic = topic or self.topic
        texts = {name: str(value) for name, value in properties.items()}
        with (broker or self.broker).connect() as connection:
            sends = [send_request(topic, body, queue_id, texts) for body in bodies]
            last = max(int(connection.call(send).ok().fields["queueOffset"]) for send in sends)
            wait_until("the queue to grow", lambda: connection.max_offset(topic, queue_id) > last)

    def connect(self) -> Connection:
        return self.enter_context(self.broker.connect())

    def process(self) -> Consumer:
        return self.enter_context(Consumer(self.directory / f"{unique('consumer')}.log"))

    def consumer(self, **settings: object) -> Consumer:
        """One that has yet to subscribe and start."""
        own = {
            "namesrvAddr": self.broker.namesrv_address,
            "consumerGroup": self.group,
            "rocketmq.client.localOffsetStoreDir": self.directory / "offsets",
        }
        return self.process().create(**{**CONSUMER_SETTINGS, **own, **settings})

    def started(self, style: str, **settings: object) -> Consumer:
        return self.consumer(**settings).subscribe(self.topic).start(style)

    def committed(self, queue_id: int = 0, topic: str = "") -> int:
        with self.broker.connect() as connection:
            return connection.consumer_offset(self.group, topic or self.topic, queue_id) or 0

    def wait_committed(self, offset: int, queue_id: int = 0, topic: str = "") -> None:
        wait_until(f"a commit of {offset}", lambda: self.committed(queue_id, topic) == offset)

    def dead_letters(self, count: int) -> list[Record]:
        """All of them, once there are at least `count`."""
        topic = f"%DLQ%{self.group}"
        with self.broker.connect() as connection:
            wait_until("dead letters", lambda: connection.max_offset(topic) >= count)
            connection.create_topic(topic, 1)  # Apache 4 makes it unreadable.
            return connection.pull_all(topic)
