"""A master and its slaves under one name server, and short ways to put messages through them."""

from pathlib import Path

from .replicas import wait_caught_up
from .servers import Broker, Servers

SMALL_SEGMENT = 64 << 10


class Group:
    """It has the topic "t", and its slaves have caught up."""

    def __init__(
        self, servers: Servers, role: str = "ASYNC_MASTER", slaves: int = 1, **settings: object
    ) -> None:
        self._servers = servers
        self._settings = settings
        self.namesrv = servers.namesrv()
        self.master = self._add({"brokerRole": role}).start()
        self.slaves: list[Broker] = []
        for _ in range(slaves):
            self.add_slave()
        with self.master.connect() as connection:
            connection.create_topic("t")
        wait_caught_up(self.master, *self.slaves)

    @property
    def slave(self) -> Broker:
        return self.slaves[0]

    def add_slave(self, start: bool = True, **settings: object) -> Broker:
        slave = self._add({"brokerRole": "SLAVE", "brokerId": len(self.slaves) + 1} | settings)
        self.slaves.append(slave)
        return slave.start() if start else slave

    def addresses(self) -> dict[int, str]:
        """What clients are told, by broker id."""
        with self.namesrv.connect() as connection:
            route = connection.route("t")
        return {int(k): v for k, v in route["brokerDatas"][0]["brokerAddrs"].items()}

    def _add(self, settings: dict[str, object]) -> Broker:
        broker = self._servers.broker([self.namesrv], start=False)
        broker.settings |= self._settings | settings
        return broker


def send(broker: Broker, *bodies: bytes, topic: str = "t", queue_id: int = 0) -> list[int]:
    with broker.connect() as connection:
        return [connection.send(topic, body, queue_id) for body in bodies]


def bodies(broker: Broker, topic: str = "t", queue_id: int = 0, offset: int = 0) -> list[bytes]:
    with broker.connect() as connection:
        return [record.body for record in connection.pull_all(topic, queue_id, offset)]


def numbered(count: int, size: int = 0, first: int = 0) -> list[bytes]:
    return [b"%d" % number + bytes(size) for number in range(first, first + count)]


def make_slave(broker: Broker, broker_id: int = 9) -> None:
    broker.settings |= {"brokerRole": "SLAVE", "brokerId": broker_id}


def flip_byte(path: Path, position: int) -> None:
    with path.open("r+b") as file:
        file.seek(position)
        byte = file.read(1)[0]
        file.seek(position)
        file.write(bytes([byte ^ 0x55]))
