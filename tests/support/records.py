"""The message record, as stored and as pulled, and the body of a batch send."""

import ipaddress
import struct
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from io import BytesIO

MAGIC = 0xDAA320A7
MAGIC_LONG_TOPIC = 0xDAA320AB
BORN_HOST_V6 = 0x10
STORE_HOST_V6 = 0x20


@dataclass(frozen=True)
class Record:
    size: int
    queue_id: int
    flag: int
    queue_offset: int
    log_offset: int
    sys_flag: int
    born_ms: int
    born_host: tuple[str, int]
    store_ms: int
    store_host: tuple[str, int]
    reconsume_times: int
    prepared_offset: int
    body: bytes
    topic: str
    properties: dict[str, str]


class Reader:
    """Takes big-endian fields off a buffer; running past its end is a ValueError."""

    def __init__(self, data: bytes) -> None:
        self._stream = BytesIO(data)
        self.left = len(data)

    def take(self, size: int) -> bytes:
        if not 0 <= size <= self.left:
            raise ValueError(f"a field of {size} bytes where {self.left} are left")
        self.left -= size
        return self._stream.read(size)

    def number(self, size: int, signed: bool = True) -> int:
        return int.from_bytes(self.take(size), "big", signed=signed)

    def prefixed(self, length_size: int) -> bytes:
        return self.take(self.number(length_size, signed=False))

    def host(self, v6: int) -> tuple[str, int]:
        return str(ipaddress.ip_address(self.take(16 if v6 else 4))), self.number(4)


def encode_properties(properties: Mapping[str, str]) -> str:
    return "".join(f"{name}\x01{value}\x02" for name, value in properties.items())


def decode_properties(text: str) -> dict[str, str]:
    pairs = (pair.partition("\x01") for pair in text.split("\x02") if pair)
    return {name: value for name, _, value in pairs}


def encode_batch(entries: Iterable[tuple[bytes, Mapping[str, str]]]) -> bytes:
    """The body of a batch of (body, properties). Like real clients, it leaves the CRC 0."""
    parts = []
    for body, properties in entries:
        text = encode_properties(properties).encode()
        head = struct.pack(">5i", 22 + len(body) + len(text), 0, 0, 0, len(body))
        parts += [head, body, struct.pack(">H", len(text)), text]
    return b"".join(parts)


def decode_records(data: bytes) -> list[Record]:
    """Decode records laid back to back; a wrong size, magic or body CRC is a ValueError."""
    reader = Reader(data)
    records = []
    while reader.left:
        size = reader.number(4)
        records.append(_decode_record(size, Reader(reader.take(size - 4))))
    return records


def log_offset_of(message_id: str) -> int:
    """The log offset inside an offset message id, as a send reply carries it."""
    return int(message_id[-16:], 16)


def _decode_record(size: int, reader: Reader) -> Record:
    magic = reader.number(4, signed=False)
    if magic not in (MAGIC, MAGIC_LONG_TOPIC):
        raise ValueError(f"a record with magic {magic:#x}")
    crc = reader.number(4)
    record = Record(
        size=size,
        queue_id=reader.number(4),
        flag=reader.number(4),
        queue_offset=reader.number(8),
        log_offset=reader.number(8),
        sys_flag=(sys_flag := reader.number(4)),
        born_ms=reader.number(8),
        born_host=reader.host(sys_flag & BORN_HOST_V6),
        store_ms=reader.number(8),
        store_host=reader.host(sys_flag & STORE_HOST_V6),
        reconsume_times=reader.number(4),
        prepared_offset=reader.number(8),
        body=reader.prefixed(4),
        topic=reader.prefixed(1 if magic == MAGIC else 2).decode(),
        properties=decode_properties(reader.prefixed(2).decode(errors="surrogateescape")),
    )
    if reader.left:
        raise ValueError(f"the record at {record.log_offset} has {reader.left} spare bytes")
    if crc != zlib.crc32(record.body) & 0x7FFFFFFF:
        raise ValueError(f"the record at {record.log_offset} has a wrong body CRC")
    return record
