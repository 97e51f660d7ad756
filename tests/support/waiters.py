"""Requests for messages that wait, and ways to see what has arrived."""

import time
from collections.abc import Mapping

from .codes import Request
from .records import Record, log_offset_of
from .waiting import wait_until
from .wire import Command, Connection, request, send_request

COMMIT, ROLLBACK, UNKNOWN = 8, 12, 0
PRODUCERS = "producers"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def half_request(topic: str, key: str, properties: Mapping[str, str] | None = None) -> Command:
    """A half message whose body is its unique key."""
    usual = {"TRAN_MSG": "true", "PGROUP": PRODUCERS, "UNIQ_KEY": key}
    return send_request(topic, key.encode(), 0, usual | dict(properties or {}), f=4)


def verdict_request(about: Command, outcome: int, group: str = PRODUCERS) -> Command:
    """`about` is the reply to a half message, or a check of it."""
    fields = about.fields
    is_check = "commitLogOffset" in fields
    return request(
        Request.END_TRANSACTION,
        producerGroup=group,
        tranStateTableOffset=fields["tranStateTableOffset" if is_check else "queueOffset"],
        commitLogOffset=fields["commitLogOffset"] if is_check else log_offset_of(fields["msgId"]),
        commitOrRollback=outcome,
        fromTransactionCheck=is_check,
        msgId=fields["transactionId"],
    )


def recall_request(topic: str, sent: Command) -> Command:
    return request(Request.RECALL_MESSAGE, topic=topic, recallHandle=sent.fields["recallHandle"])


def send_back_request(failed: Record, group: str, **fields: object) -> Command:
    usual = {"offset": failed.log_offset, "group": group, "delayLevel": 0}
    return request(Request.CONSUMER_SEND_MSG_BACK, **usual | fields)


def arrived(connection: Connection, topic: str, count: int, offset: int = 0) -> list[Record]:
    """The records of queue 0 from `offset` on, once it has had at least `count`."""
    wait_until(f"{count} messages in {topic}", lambda: connection.max_offset(topic) >= count)
    return connection.pull_all(topic, offset=offset)


def bodies_after_a_timer(connection: Connection, topic: str) -> list[bytes]:
    """What the topic has once a timer that is set now has fired, and so every earlier one."""
    fence = f"fence-{time.monotonic_ns()}"
    connection.send(fence, b"", properties={"TIMER_DELAY_MS": "1"})
    arrived(connection, fence, 1)
    return [record.body for record in connection.pull_all(topic)]
