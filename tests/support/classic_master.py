"""A stand-in for an Apache master: its replication port, and the requests that a slave makes.

A test changes the public attributes while it serves.
"""

import socket
import struct
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Self

from .codes import Request
from .records import MAGIC, encode_properties
from .servers import PortBlock
from .wire import FLAG_RESPONSE, Command, decode, dump_json

SEGMENT_BYTES = 128 << 10
SEGMENT_END_MAGIC = 0xCBD43194
GET_RUNTIME_INFO, GET_ALL_OFFSETS, GET_DELAY_OFFSETS = 28, 43, 45
NOT_SUPPORTED, NOT_FOUND = 3, 22
HOST = bytes([127, 0, 0, 1, 0, 0, 0, 1])


def stream_frame(log_offset: int, data: bytes) -> bytes:
    return struct.pack(">qi", log_offset, len(data)) + data


class ClassicMaster:
    def __init__(self) -> None:
        self.log = bytearray()
        self.min_offset = 0
        self.sent_limit = 1 << 62  # The stream stops here.
        self.frame_bytes = 32768
        self.config = {
            "brokerName": "broker-a",
            "brokerRole": "ASYNC_MASTER",
            "mappedFileSizeCommitLog": str(SEGMENT_BYTES),
        }
        self.topics: dict[str, dict[str, object]] = {}
        self.groups: dict[str, dict[str, object]] = {}
        self.offsets: dict[str, dict[str, int]] = {}
        self.delay_offsets: dict[str, int] = {}
        self.answers: dict[int, Command | bytes] = {}  # By request code, in place of the truth.
        self.next_frame = b""  # Sent once, in place of the log.
        self.reports: list[int] = []
        self.polls = 0
        self.next_offsets: dict[tuple[str, int], int] = defaultdict(int)
        self._ports = PortBlock()
        self.port = self._ports.first + 2
        self.ha_address = f"127.0.0.1:{self.port + 1}"
        self._sockets: list[socket.socket] = []

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._ports.release()

    def start(self) -> None:
        for port, serve in (self.port, self._answer_requests), (self.port + 1, self._stream):
            listener = socket.create_server(("127.0.0.1", port))
            self._spawn(self._accept, listener, serve)

    def stop(self) -> None:
        while self._sockets:
            with suppress(OSError), self._sockets.pop(0) as each:
                each.shutdown(socket.SHUT_RDWR)

    def list_topic(self, name: str, queues: int = 4, **more: object) -> None:
        self.topics[name] = {"readQueueNums": queues, "writeQueueNums": queues, "perm": 6, **more}

    def forget_topic(self, name: str) -> None:
        self.topics.pop(name, None)
        for key in [key for key in self.next_offsets if key[0] == name]:
            del self.next_offsets[key]

    def append(
        self, topic: str, body: bytes, queue_id: int = 0, properties: Mapping[str, str] = {}
    ) -> None:
        text = encode_properties(properties).encode()
        size = 91 + len(body) + len(topic) + len(text)
        left = SEGMENT_BYTES - len(self.log) % SEGMENT_BYTES
        if size + 8 > left:  # Apache leaves whatever was there.
            self.log += struct.pack(">iI", left, SEGMENT_END_MAGIC).ljust(left, b"\xee")
        place = self.next_offsets[topic, queue_id]
        self.next_offsets[topic, queue_id] += 1
        crc, now_ms = zlib.crc32(body) & 0x7FFFFFFF, time.time_ns() // 1_000_000
        self.log += (
            struct.pack(">iIiiiqqi", size, MAGIC, crc, queue_id, 0, place, len(self.log), 0)
            + struct.pack(">q8sq8siqi", now_ms, HOST, now_ms, HOST, 0, 0, len(body))
            + body
            + bytes([len(topic)])
            + topic.encode()
            + struct.pack(">h", len(text))
            + text
        )

    def _spawn(self, work: Callable[..., None], peer: socket.socket, *more: object) -> None:
        def run() -> None:
            with suppress(OSError, ValueError), peer:
                work(peer, *more)

        self._sockets.append(peer)
        threading.Thread(target=run, daemon=True).start()

    def _accept(self, listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
        while True:
            self._spawn(serve, listener.accept()[0])

    def _stream(self, peer: socket.socket) -> None:
        position = -1
        while True:
            with suppress(BlockingIOError):
                while report := peer.recv(8, socket.MSG_DONTWAIT):
                    self.reports.append(offset := int.from_bytes(report, signed=True))
                    if position < 0:
                        position = offset or len(self.log) - len(self.log) % SEGMENT_BYTES
                return
            end = min(len(self.log), self.sent_limit, position + self.frame_bytes)
            end = min(end, position - position % SEGMENT_BYTES + SEGMENT_BYTES)
            if position >= 0 and self.next_frame:
                frame, self.next_frame = self.next_frame, b""
                peer.sendall(frame)
            elif self.min_offset <= position < end:
                peer.sendall(stream_frame(position, bytes(self.log[position:end])))
                position = end
            else:
                time.sleep(0.005)

    def _answer_requests(self, peer: socket.socket) -> None:
        while size := peer.recv(4, socket.MSG_WAITALL):
            asked = decode(peer.recv(int.from_bytes(size), socket.MSG_WAITALL))
            answer = self.answers[asked.code] if asked.code in self.answers else self._truth(asked)
            if isinstance(answer, Command):
                answer = replace(answer, opaque=asked.opaque, flag=FLAG_RESPONSE).encode()
            peer.sendall(answer)

    def _truth(self, asked: Command) -> Command:
        if asked.code == Request.GET_BROKER_CONFIG:
            return Command(0, body="".join(f"{k}={v}\n" for k, v in self.config.items()).encode())
        if asked.code in (Request.QUERY_CONSUMER_OFFSET, Request.UPDATE_CONSUMER_OFFSET):
            return self._about_an_offset(asked.fields)
        self.polls += asked.code == GET_RUNTIME_INFO
        extent = {"commitLogMinOffset": self.min_offset, "commitLogMaxOffset": len(self.log)}
        tables: dict[int, object] = {
            GET_RUNTIME_INFO: {"table": {key: str(value) for key, value in extent.items()}},
            Request.GET_ALL_TOPIC_CONFIG: {"topicConfigTable": dict(self.topics)},
            Request.GET_ALL_SUBSCRIPTIONGROUP_CONFIG: {"subscriptionGroupTable": dict(self.groups)},
            GET_ALL_OFFSETS: {"offsetTable": self.offsets},
            GET_DELAY_OFFSETS: {"offsetTable": self.delay_offsets},
        }
        if asked.code not in tables:
            return Command(NOT_SUPPORTED)
        return Command(0, body=dump_json(tables[asked.code]))

    def _about_an_offset(self, fields: Mapping[str, str]) -> Command:
        offsets = self.offsets.setdefault(f"{fields['topic']}@{fields['consumerGroup']}", {})
        if "commitOffset" in fields:
            offsets[fields["queueId"]] = int(fields["commitOffset"])
        if fields["queueId"] not in offsets:
            return Command(NOT_FOUND)
        return Command(0, {"offset": str(offsets[fields["queueId"]])})
