"""Actors that come and go, under names that never return: what is kept for them is a leak."""

from support.codes import Request, Response
from support.metrics import Scrape
from support.web import Web
from support.wire import heartbeat_request, producer_heartbeat_request, request, send_request

from .actor import FOREVER_MS, Actor, Cursor, Scene
from .ledger import body_of


class Churn(Actor):
    """Each round has a new client, and every fourth a new topic and group."""

    topic = "passing"
    events = ("Passing clients", "Long polls expired", "Topics and groups deleted")

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.ledger = self.new_ledger()
        self.made: list[str] = []
        self.cursor: Cursor | None = None

    def prepare(self) -> None:
        pass

    def produce(self) -> None:
        self.consume()
        serial = next(self.serials)
        name = f"passing-{serial}"
        if not self.cursor or serial % 4 == 0:
            self.cursor = None
            self._delete_all()
            self.made.append(name)
            self.connection().create_topic(name, self.chance.randint(1, 8))
            self.cursor = Cursor(name, name)
        topic, group = self.cursor.topic, self.cursor.group
        with self.scene.broker.connect() as client:
            client.call(producer_heartbeat_request(name, name)).ok()
            client.call(heartbeat_request(name, group, {topic: "*"})).ok()
            expired = client.call(self.cursor.pull(hold_ms=1)).code == Response.PULL_NOT_FOUND
            self.findings.events["Long polls expired"] += expired
            self.ledger.offer(serial, "Passing clients")
            self.send(send_request(topic, body_of(self.topic, serial, 100)), self.ledger, serial)
            self.consume()
            client.submit(self.cursor.pull(FOREVER_MS))  # It leaves with this one held.
            if self.chance.random() < 0.5:
                leave = {"clientID": name, "producerGroup": name, "consumerGroup": group}
                client.call(request(Request.UNREGISTER_CLIENT, **leave)).ok()

    def consume(self) -> None:
        if self.cursor:
            self.read(self.cursor, self.ledger)

    def _delete_all(self) -> None:
        admin = self.connection()
        while self.made:
            name = self.made[-1]
            delete = request(Request.DELETE_SUBSCRIPTIONGROUP, groupName=name, cleanOffset=True)
            admin.call(delete).ok()
            with self.scene.broker.connect_namesrv() as namesrv:
                for topic in name, f"%RETRY%{name}":
                    admin.call(request(Request.DELETE_TOPIC_IN_BROKER, topic=topic)).ok()
                    namesrv.call(request(Request.DELETE_TOPIC_IN_NAMESRV, topic=topic)).ok()
            code = admin.call(send_request(name, b"too late")).code
            case = f"a send to {name} got code {code}"
            self.findings.require(code != Response.SUCCESS, "deleted topic", case)
            self.findings.events["Topics and groups deleted"] += 1
            self.made.pop()


class Operator(Actor):
    topic = "plain"
    events = ("Scrapes of /metrics", "Calls of the JSON API")
    ALARMS = ("ramjet_log_damaged", "ramjet_failed_writes_total")

    def prepare(self) -> None:
        pass

    def produce(self) -> None:
        calls: list[tuple[str, dict[str, object]]] = [
            *((route, {}) for route in ("overview", "history", "topics", "groups", "dead-letters")),
            ("topic", {"name": self.topic}),
            ("messages", {"topic": self.topic, "limit": 10}),
            ("messages", {"topic": "archive", "key": f"key-{self.scene.round // 2}"}),
        ]
        route, parameters = calls[self.scene.round % len(calls)]
        Web(self.scene.broker.http_port).get(f"/api/{route}", **parameters).json()
        self.findings.events["Calls of the JSON API"] += 1

    def consume(self) -> None:
        if self.scene.round % 8 == 0:
            scrape = Scrape(self.scene.broker)
            for alarm in self.ALARMS:
                self.findings.require(scrape.value(alarm) == 0, "alarm", alarm)
            self.findings.events["Scrapes of /metrics"] += 1
