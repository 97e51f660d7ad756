"""A name server and broker in one, for a consumer to be told what no real broker would say.

It has the topic "t" and keeps its queues in `queues`. `answers` overrides the reply to a request
code: a function that returns a Command, bytes to be written as they are, or None for silence.
"""

import socket
import struct
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Self

from .codes import Request, Response
from .records import MAGIC
from .waiting import wait_until
from .wire import FLAG_RESPONSE, Command, decode, dump_json, request

TOPIC = "t"
Answer = Callable[[Command], Command | bytes | None]


def encode_record(offset: int, body: bytes, properties: bytes = b"") -> bytes:
    host = socket.inet_aton("127.0.0.1") + struct.pack(">i", 1)
    crc = zlib.crc32(body) & 0x7FFFFFFF
    fixed = (MAGIC, crc, 0, 0, offset, offset * 1000, 0, 1, host, 2, host, 0, 0, len(body))
    rest = struct.pack(">Iiiiqqiq8sq8siqi", *fixed) + body
    rest += bytes([len(TOPIC)]) + TOPIC.encode() + struct.pack(">h", len(properties)) + properties
    return struct.pack(">i", 4 + len(rest)) + rest


class StandIn:
    def __init__(self) -> None:
        self.queues: list[list[bytes]] = [[]]  # Of encoded records.
        self.offsets: dict[int, int] = {}
        self.answers: dict[int, Answer] = {}
        self.heard: list[Command] = []  # Requests and replies.
        self.other_nodes: dict[int, str] = {}
        self.members: list[str] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._member: socket.socket | None = None
        self._writing = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def add(self, bodies: list[bytes], queue_id: int = 0, **properties: object) -> None:
        text = "".join(f"{name}\x01{value}\x02" for name, value in properties.items()).encode()
        self.queues += [[] for _ in range(len(self.queues), queue_id + 1)]
        queue = self.queues[queue_id]
        queue += [encode_record(len(queue) + n, body, text) for n, body in enumerate(bodies)]

    def requests(self, code: int) -> list[Command]:
        return [c for c in list(self.heard) if c.code == code and not c.flag & FLAG_RESPONSE]

    def wait_more(self, code: int, count: int = 1) -> None:
        end = len(self.requests(code)) + count
        wait_until(f"{count} more of request {code}", lambda: len(self.requests(code)) >= end)

    def tell(self, command: Command) -> None:
        """Send a request to the consumer, on the connection of its last heartbeat."""
        assert self._member
        with self._writing, suppress(OSError):
            self._member.sendall(command.encode())

    def ask(self, command: Command) -> Command:
        opaque = len(self.heard) + 1
        self.tell(replace(command, opaque=opaque))

        def replies() -> list[Command]:
            return [c for c in self.heard[opaque - 1 :] if c.flag & FLAG_RESPONSE]

        return wait_until("the consumer's reply", replies)[0]

    def usual(self, asked: Command) -> Command:
        queue_id = int(asked.fields.get("queueId", 0))
        match asked.code:
            case Request.GET_ROUTEINFO_BY_TOPIC:
                if asked.fields["topic"] != TOPIC:
                    return request(Response.TOPIC_NOT_EXIST)
                return request(0, self._route())
            case Request.HEART_BEAT:
                self.members = self.members or [asked.json()["clientID"]]
            case Request.GET_CONSUMER_LIST_BY_GROUP:
                return request(0, dump_json({"consumerIdList": self.members}))
            case Request.LOCK_BATCH_MQ:
                return request(0, dump_json({"lockOKMQSet": asked.json()["mqSet"]}))
            case Request.QUERY_CONSUMER_OFFSET:
                if queue_id not in self.offsets:
                    return request(Response.QUERY_NOT_FOUND)
                return request(0, offset=self.offsets[queue_id])
            case Request.UPDATE_CONSUMER_OFFSET:
                self.offsets[queue_id] = int(asked.fields["commitOffset"])
            case Request.GET_MIN_OFFSET:
                return request(0, offset=0)
            case Request.GET_MAX_OFFSET:
                return request(0, offset=len(self.queues[queue_id]))
            case Request.PULL_MESSAGE:
                start = int(asked.fields["queueOffset"])
                found = self.queues[queue_id][start : start + int(asked.fields["maxMsgNums"])]
                code = 0 if found else Response.PULL_NOT_FOUND
                return request(code, b"".join(found), nextBeginOffset=start + len(found))
        return request(0)

    def _route(self) -> bytes:
        count = len(self.queues)
        broker = {"brokerName": "broker-a"}
        nodes = {"brokerAddrs": {0: self.address} | self.other_nodes, "cluster": "c"}
        queues = {"perm": 6, "readQueueNums": count, "writeQueueNums": count}
        return dump_json({"brokerDatas": [broker | nodes], "queueDatas": [broker | queues]})

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream, suppress(OSError, ValueError):
            while size := stream.read(4):
                asked = decode(stream.read(int.from_bytes(size, "big")))
                if asked.code == Request.HEART_BEAT:
                    self._member = connection
                is_reply = asked.flag & FLAG_RESPONSE
                answer = None if is_reply else self.answers.get(asked.code, self.usual)(asked)
                self.heard.append(asked)
                if isinstance(answer, Command):
                    answer = replace(answer, opaque=asked.opaque, flag=FLAG_RESPONSE).encode()
                if answer:
                    with self._writing:
                        connection.sendall(answer)
