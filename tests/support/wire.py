"""A minimal remoting client, for what the official clients hide or refuse to send.

`Connection.call` sends any request and returns the response whatever its code; `submit` and
`response` do the same in two steps, for pipelining. The `*_request` functions build the common
requests. A connection belongs to one thread.
"""

import json
import re
import socket
import ssl
import struct
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from .accounts import Account
from .codes import Request, Response
from .records import Reader, Record, decode_records, encode_batch, encode_properties
from .waiting import DEADLINE_S

FLAG_RESPONSE = 1
FLAG_ONEWAY = 2
PULL_COMMIT = 1
PULL_SUSPEND = 2
PULL_SUBSCRIPTION = 4
VERSION_4_9_8 = 409
LANGUAGES = (
    *("JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY"),
    *("OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS"),
)
DEFAULT_GROUP = "wire"


class Refused(Exception):
    """A request that had to succeed did not."""

    def __init__(self, response: "Command") -> None:
        super().__init__(f"response code {response.code}: {response.remark}")
        self.response = response


@dataclass(frozen=True)
class Command:
    """A request or a response. `binary` selects the ROCKETMQ header in place of JSON."""

    code: int
    fields: Mapping[str, str] = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)
    opaque: int = 0
    flag: int = 0
    remark: str = ""
    language: str = "JAVA"
    version: int = VERSION_4_9_8
    binary: bool = False

    def ok(self) -> Self:
        """This response, unless its code is not SUCCESS."""
        if self.code != Response.SUCCESS:
            raise Refused(self)
        return self

    def json(self) -> Any:
        return parse_json(self.body)

    def records(self) -> list[Record]:
        return decode_records(self.body)

    def encode(self) -> bytes:
        header = self._binary_header() if self.binary else self._json_header()
        return frame(header, self.body, header_type=int(self.binary))

    def _json_header(self) -> bytes:
        header = {
            "code": self.code,
            "extFields": dict(self.fields),
            "flag": self.flag,
            "language": self.language,
            "opaque": self.opaque,
            "version": self.version,
        }
        return dump_json(header | ({"remark": self.remark} if self.remark else {}))

    def _binary_header(self) -> bytes:
        language = LANGUAGES.index(self.language)
        fixed = struct.pack(">hBhii", self.code, language, self.version, self.opaque, self.flag)
        entries = b"".join(
            _prefixed(2, key.encode()) + _prefixed(4, value.encode())
            for key, value in self.fields.items()
        )
        return fixed + _prefixed(4, self.remark.encode()) + _prefixed(4, entries)


def _prefixed(length_size: int, data: bytes) -> bytes:
    return len(data).to_bytes(length_size, "big") + data


def frame(header: bytes, body: bytes = b"", header_type: int = 0) -> bytes:
    """Frame any bytes as a header and a body."""
    return _prefixed(4, bytes([header_type]) + _prefixed(3, header) + body)


def decode(payload: bytes) -> Command:
    """Decode a frame that has lost its length word."""
    reader = Reader(payload)
    binary = reader.number(1) == 1
    header = reader.prefixed(3)
    body = reader.take(reader.left)
    if binary:
        return _decode_binary(Reader(header), body)
    parsed = json.loads(header)
    fixed = {key: parsed[key] for key in ("code", "opaque", "flag", "language", "version")}
    return Command(
        **fixed, fields=parsed.get("extFields", {}), remark=parsed.get("remark", ""), body=body
    )


def _decode_binary(header: Reader, body: bytes) -> Command:
    code, language, version, opaque, flag = struct.unpack(">hBhii", header.take(13))
    remark = header.prefixed(4).decode()
    entries = Reader(header.prefixed(4))
    fields = {}
    while entries.left:
        key = entries.prefixed(2).decode()
        fields[key] = entries.prefixed(4).decode()
    return Command(code, fields, body, opaque, flag, remark, LANGUAGES[language], version, True)


def dump_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


_STRING_OR_ODD_KEY = re.compile(r'"(?:[^"\\]|\\.)*"|(?<=[{,])(-?\d+|\{[^{}]*\})(?=:)')


def parse_json(body: bytes) -> Any:
    """Parse RocketMQ's dialect. A bare integer or an object used as a key becomes its text."""
    return json.loads(
        _STRING_OR_ODD_KEY.sub(lambda m: json.dumps(m[1]) if m[1] else m[0], body.decode())
    )


def request(code: int, body: bytes = b"", /, **fields: object) -> Command:
    """A request with its header fields spelt as on the wire. None leaves a field out."""
    texts = {key: as_text(value) for key, value in fields.items() if value is not None}
    return Command(code, texts, body)


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def send_request(
    topic: str,
    body: bytes,
    queue_id: int = 0,
    properties: Mapping[str, str] | None = None,
    **fields: object,
) -> Command:
    """A send with one-letter field names, which `fields` may override."""
    usual = {
        "a": DEFAULT_GROUP,
        "b": topic,
        "c": "TBW102",
        "d": 4,
        "e": queue_id,
        "f": 0,
        "g": time.time_ns() // 1_000_000,
        "h": 0,
        "i": encode_properties(properties or {}),
        "j": 0,
        "k": False,
        "m": False,
    }
    return request(Request.SEND_MESSAGE_V2, body, **usual | fields)


def batch_request(
    topic: str, entries: Iterable[tuple[bytes, Mapping[str, str]]], queue_id: int = 0
) -> Command:
    single = send_request(topic, encode_batch(entries), queue_id, {"WAIT": "true"}, m=True)
    return replace(single, code=Request.SEND_BATCH_MESSAGE)


def pull_request(
    topic: str,
    queue_id: int = 0,
    offset: int = 0,
    *,
    group: str = DEFAULT_GROUP,
    count: int = 32,
    tags: str | None = "*",
    hold_ms: int = 0,
    commit: int | None = None,
    **fields: object,
) -> Command:
    """A pull. With `tags` None it relies on the subscription of the group's heartbeat."""
    usual = {
        "consumerGroup": group,
        "topic": topic,
        "queueId": queue_id,
        "queueOffset": offset,
        "maxMsgNums": count,
        "sysFlag": PULL_COMMIT * (commit is not None)
        | PULL_SUSPEND * (hold_ms > 0)
        | PULL_SUBSCRIPTION * (tags is not None),
        "commitOffset": commit or 0,
        "suspendTimeoutMillis": hold_ms,
        "subscription": tags,
        "subVersion": 0,
        "expressionType": "TAG",
    }
    return request(Request.PULL_MESSAGE, **usual | fields)


def heartbeat_request(
    client_id: str,
    group: str,
    subscriptions: Mapping[str, str],
    model: str = "CLUSTERING",
    **fields: object,
) -> Command:
    """The heartbeat of a push consumer.

    `subscriptions` maps topics to expressions, and `fields` go into each subscription.
    """
    consumer = {
        "groupName": group,
        "consumeType": "CONSUME_PASSIVELY",
        "messageModel": model,
        "consumeFromWhere": "CONSUME_FROM_FIRST_OFFSET",
        "unitMode": False,
        "subscriptionDataSet": [_subscription(*item) | fields for item in subscriptions.items()],
    }
    body = {"clientID": client_id, "producerDataSet": [], "consumerDataSet": [consumer]}
    return request(Request.HEART_BEAT, dump_json(body))


def producer_heartbeat_request(client_id: str, *groups: str) -> Command:
    producers = [{"groupName": group} for group in groups]
    body = {"clientID": client_id, "producerDataSet": producers, "consumerDataSet": []}
    return request(Request.HEART_BEAT, dump_json(body))


def _subscription(topic: str, expression: str) -> dict[str, object]:
    tags = [] if expression == "*" else [tag.strip() for tag in expression.split("||")]
    return {
        "topic": topic,
        "subString": expression,
        "tagsSet": tags,
        "codeSet": [tag_hash(tag) for tag in tags],
        "subVersion": time.time_ns() // 1_000_000,
        "expressionType": "TAG",
        "classFilterMode": False,
    }


def tag_hash(tag: str) -> int:
    """Java's String.hashCode."""
    code = 0
    for (unit,) in struct.iter_unpack(">H", tag.encode("utf-16-be")):
        code = (31 * code + unit) % 2**32
    return code - 2**32 if code >= 2**31 else code


def create_topic_request(topic: str, queues: int = 4, perm: int = 6, **fields: object) -> Command:
    usual = {
        "topic": topic,
        "defaultTopic": "TBW102",
        "readQueueNums": queues,
        "writeQueueNums": queues,
        "perm": perm,
        "topicFilterType": "SINGLE_TAG",
        "topicSysFlag": 0,
        "order": False,
    }
    return request(Request.UPDATE_AND_CREATE_TOPIC, **usual | fields)


class Connection:
    """One connection to a port on loopback. With `binary`, every request has a binary header."""

    def __init__(
        self,
        port: int,
        binary: bool = False,
        timeout_s: float = DEADLINE_S,
        host: str = "127.0.0.1",
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.socket = socket.create_connection((host, port), timeout_s)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host)
        self._stream = self.socket.makefile("rb")
        self._binary = binary
        self.account: Account | None = None  # Signs the requests.
        self._last_opaque = 0
        # What arrived while something else was awaited.
        self.responses: dict[int, Command] = {}
        self.requests: deque[Command] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stream.close()
        self.socket.close()

    def signing(self, account: Account | None) -> Self:
        self.account = account
        return self

    def write(self, data: bytes) -> None:
        self.socket.sendall(data)

    def read(self) -> Command:
        """The next frame of any kind; ConnectionError if the peer has closed."""
        return decode(self._read_exactly(int.from_bytes(self._read_exactly(4), "big")))

    def submit(self, command: Command, oneway: bool = False) -> int:
        """Send a request without waiting, and return its opaque."""
        self._last_opaque += 1
        if self.account:
            command = replace(command, fields=self.account.sign(dict(command.fields), command.body))
        numbered = replace(
            command,
            opaque=self._last_opaque,
            flag=command.flag | FLAG_ONEWAY * oneway,
            binary=command.binary or self._binary,
        )
        self.write(numbered.encode())
        return numbered.opaque

    def response(self, opaque: int) -> Command:
        while opaque not in self.responses:
            self._sort_next()
        return self.responses.pop(opaque)

    def call(self, command: Command) -> Command:
        return self.response(self.submit(command))

    def pipeline(self, commands: Iterable[Command], window: int = 64) -> list[Command]:
        """The responses to `commands`, in their order, with up to `window` in flight."""
        waiting: deque[int] = deque()
        responses = []
        for command in commands:
            if len(waiting) == window:
                responses.append(self.response(waiting.popleft()))
            waiting.append(self.submit(command))
        return responses + [self.response(opaque) for opaque in waiting]

    def next_request(self) -> Command:
        """The next request that the server makes of this client."""
        while not self.requests:
            self._sort_next()
        return self.requests.popleft()

    def answer(self, asked: Command, response: Command) -> None:
        self.write(replace(response, opaque=asked.opaque, flag=FLAG_RESPONSE).encode())

    def wait_closed(self) -> None:
        """Return once the peer closes; TimeoutError if it does not."""
        try:
            while True:
                self._sort_next()
        except ConnectionError:
            return

    def create_topic(self, topic: str, queues: int = 4, perm: int = 6) -> None:
        self.call(create_topic_request(topic, queues, perm)).ok()

    def send(
        self,
        topic: str,
        body: bytes,
        queue_id: int = 0,
        properties: Mapping[str, str] | None = None,
    ) -> int:
        """Send one message, which must succeed, and return its queue offset."""
        response = self.call(send_request(topic, body, queue_id, properties)).ok()
        return int(response.fields["queueOffset"])

    def pull_all(
        self, topic: str, queue_id: int = 0, offset: int = 0, tags: str = "*"
    ) -> list[Record]:
        """Every matching record from `offset` to the end of the queue."""
        records: list[Record] = []
        while True:
            response = self.call(pull_request(topic, queue_id, offset, tags=tags))
            if response.code == Response.PULL_NOT_FOUND:
                return records
            if response.code != Response.PULL_RETRY_IMMEDIATELY:
                records += response.ok().records()
            offset = int(response.fields["nextBeginOffset"])

    def max_offset(self, topic: str, queue_id: int = 0) -> int:
        response = self.call(request(Request.GET_MAX_OFFSET, topic=topic, queueId=queue_id))
        return int(response.ok().fields["offset"])

    def commit_offset(self, group: str, topic: str, queue_id: int, offset: int) -> None:
        queue = {"consumerGroup": group, "topic": topic, "queueId": queue_id}
        self.call(request(Request.UPDATE_CONSUMER_OFFSET, **queue, commitOffset=offset)).ok()

    def consumer_offset(self, group: str, topic: str, queue_id: int = 0) -> int | None:
        queue = {"consumerGroup": group, "topic": topic, "queueId": queue_id}
        response = self.call(request(Request.QUERY_CONSUMER_OFFSET, **queue))
        if response.code == Response.QUERY_NOT_FOUND:
            return None
        return int(response.ok().fields["offset"])

    def route(self, topic: str) -> Any:
        """A name server's route for `topic`, or None if it has none."""
        response = self.call(request(Request.GET_ROUTEINFO_BY_TOPIC, topic=topic))
        return None if response.code == Response.TOPIC_NOT_EXIST else response.ok().json()

    def cluster_info(self) -> Any:
        return self.call(request(Request.GET_BROKER_CLUSTER_INFO)).ok().json()

    def _sort_next(self) -> None:
        command = self.read()
        if command.flag & FLAG_RESPONSE:
            self.responses[command.opaque] = command
        else:
            self.requests.append(command)

    def _read_exactly(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise ConnectionError("the peer closed the connection")
        return data
