"""The endpoints that a scenario opens in an official client, alike for Java and Go."""

import json
import re
import time
import uuid
from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from compat.drivers import ClientError
from support.waiting import wait_until
from support.wire import parse_json

# The Go client's timers are fixed, and a change can take two of them to be noticed.
DEADLINE_S = 150


def eventually(what, probe):
    return wait_until(what, probe, DEADLINE_S)


def persistently(action, *arguments, **options):
    """Repeat a client's call until it works, as an application does while a server is away."""

    def attempt():
        try:
            return [action(*arguments, **options)]
        except ClientError:
            return None

    return eventually(f"{action.__name__} to work", attempt)[0]


def now_ms():
    return time.time_ns() // 1_000_000


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


class Queue(NamedTuple):
    topic: str
    id: int = 0
    broker: str = "broker-a"

    def for_admin(self):
        return {"topic": self.topic, "queueId": self.id, "brokerName": self.broker}


@dataclass
class Message:
    body: bytes
    tag: str = ""
    keys: list[str] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)
    flag: int = 0
    wait: bool = True


@dataclass
class Sent:
    status: str
    queue: Queue
    offset: int
    id: str
    offset_id: str
    recall_handle: str | None = None


@dataclass
class Received:
    queue: Queue
    offset: int
    id: str
    offset_id: str
    body: bytes
    flag: int
    properties: dict[str, str]
    reconsume_times: int
    seen_ms: int = field(compare=False)

    @classmethod
    def of(cls, given):
        return cls(**given | {"queue": Queue(**given["queue"]), "body": b64decode(given["body"])})


@dataclass
class Pulled:
    status: str
    next_offset: int
    min_offset: int
    max_offset: int
    messages: list[Received]


def numbered(count, prefix="message"):
    return [f"{prefix}-{number:04}".encode() for number in range(count)]


def bodies(messages):
    return [message.body for message in messages]


class Endpoint:
    """Java endpoints also take `binary` (ROCKETMQ headers) and `vip` (the second port)."""

    def __init__(self, driver, namesrv, role, name=None, **options):
        self.name = name or unique(role)  # Also its instanceName.
        self.group = options.setdefault("group", unique("group"))
        self._driver = driver
        self._open = True
        self._call("open", role=role, namesrv=namesrv, **options)

    def close(self):
        if self._open:
            self._open = False
            self._call("close")

    def _call(self, operation, **arguments):
        return self._driver.call(self.name, operation, **arguments)


class Producer(Endpoint):
    """It compresses only if given a `codec`."""

    def send(self, to, messages, mode="sync"):
        """Send bodies or Messages to a topic or a Queue. A batch has one result, oneway none."""
        target = (
            {"topic": to.topic, "queue": to._asdict()} if isinstance(to, Queue) else {"topic": to}
        )
        given = [each if isinstance(each, Message) else Message(each) for each in messages]
        encoded = [asdict(each) | {"body": b64encode(each.body).decode()} for each in given]
        results = self._call("send", mode=mode, messages=encoded, **target)
        sent = [Sent(**result | {"queue": Queue(**result["queue"])}) for result in results]
        assert all(each.status == "SEND_OK" for each in sent), sent
        return sent

    def request(self, topic, body):
        """Send a request, and return the body of its reply."""
        return b64decode(self._call("request", topic=topic, body=b64encode(body).decode()))

    def reply(self, asked, body):
        status = self._call("reply", properties=asked.properties, body=b64encode(body).decode())
        assert status == "SEND_OK"

    def recall(self, topic, handle):
        """Java 5 only. Returns the message's id."""
        return self._call("recall", topic=topic, handle=handle)


class Transactor(Producer):
    """Sends half messages. The property `verdicts` lists what it says of one: first by itself, then
    to each check that it gets. The words are commit, rollback, and unknown, which follows the last.
    """

    def checks(self, body):
        """The checks of one message so far, in the order of their coming."""
        return [each for each in map(Received.of, self._call("checks")) if each.body == body]


class Subscriber(Endpoint):
    """A push or lite pull consumer, which receives in the background by `tags` or by `sql`.

    A push consumer fails a message as often as its property `failures` says, and asks for the delay
    in its `retry_level`. The option `retries` is the client's limit.
    """

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._received = []

    def received(self):
        """Everything so far, duplicates included, in the order of the queues."""
        if self._open:
            self._received += map(Received.of, self._call("take"))
        return sorted(self._received, key=lambda message: (message.queue, message.offset))

    def wait_for(self, wanted):
        """Wait until all these bodies have come, and return everything so far."""
        try:
            eventually("messages", lambda: set(wanted) <= set(bodies(self.received())))
        except TimeoutError as error:
            missing = sorted(set(wanted) - set(bodies(self._received)))
            error.add_note(f"{len(missing)} never came, such as {missing[0][:60]}")
            raise
        return self.received()

    def assigned(self):
        return {Queue(**queue) for queue in self._call("assigned")}

    def wait_assigned(self, count):
        eventually(f"a share of {count} queues", lambda: len(self.assigned()) == count)

    def commit(self):
        """A Java push consumer only. Its own timer begins after ten seconds."""
        self._call("commit")

    def rebalance_notices(self):
        return self._call("notices")

    def seek(self, queue, offset):
        self._call("seek", queue=queue._asdict(), offset=offset)


class Puller(Endpoint):
    def pull(self, queue, offset, count=32):
        result = self._call("pull", queue=queue._asdict(), offset=offset, count=count)
        return Pulled(**result | {"messages": [Received.of(each) for each in result["messages"]]})


class Admin(Endpoint):
    def create_topic(self, broker, topic, read=4, write=4, perm=6):
        shape = {"read": read, "write": write, "perm": perm}
        self._call("create_topic", broker=broker.address, topic=topic, **shape)

    def delete_topic(self, broker, topic):
        cluster = broker.settings["brokerClusterName"]
        self._call("delete_topic", broker=broker.address, topic=topic, cluster=cluster)

    def topics(self):
        return set(self._call("topics"))

    def tracks(self, topic, message_id):
        """Java only: how far each group has come with a message."""
        return self._call("tracks", topic=topic, message_id=message_id)

    def system_topics(self):
        """Java only."""
        return set(self._call("system_topics"))

    def groups(self, broker):
        """Go only."""
        return self._call("groups", broker=broker.address)

    def query(self, topic, key, count=32, begin_ms=0, end_ms=2**62):
        """Java only: the bodies of the messages that have a key."""
        found = self._call("query", topic=topic, key=key, count=count, begin=begin_ms, end=end_ms)
        return sorted(b64decode(message["body"]) for message in found)

    def invoke(self, method, *arguments):
        """Java only: call a method of DefaultMQAdminExt."""
        return parse_json(self._call("invoke", method=method, arguments=arguments).encode())


class Mqadmin(Endpoint):
    """Apache's program, run again and again in one JVM. It takes that JVM's default name server."""

    def __call__(self, *arguments):
        """What a command prints. It reports a failure by a stack trace, and not by its status."""
        for _ in range(5):  # On a busy machine its own fixed timeouts may pass.
            printed = self._call("run", arguments=list(map(str, arguments)))
            if not re.search(r"Remoting(Timeout|Connect)Exception", printed["err"]):
                break
        if "Exception" in printed["err"]:
            raise ClientError(printed["out"] + printed["err"], None)
        return printed["out"]


def by_queue_id(table):
    """Rekey an admin's table of message queues."""
    return {json.loads(key)["queueId"]: value for key, value in table.items()}
