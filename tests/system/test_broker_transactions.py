"""Half messages, verdicts and checks; and topics that declare a message type."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest

from support.codes import Request, Response
from support.waiters import (
    COMMIT,
    PRODUCERS,
    ROLLBACK,
    UNKNOWN,
    arrived,
    bodies_after_a_timer,
    half_request,
    send_back_request,
    verdict_request,
)
from support.wire import create_topic_request, producer_heartbeat_request, send_request

HALVES = "RMQ_SYS_TRANS_HALF_TOPIC"
PARKED = "TRANS_CHECK_MAX_TIME_TOPIC"
SEGMENT_BYTES = 128 << 10
each_index = pytest.mark.parametrize("index", [True, False])


def producer(broker):
    connection = broker.connect()
    connection.call(producer_heartbeat_request("p", PRODUCERS)).ok()
    connection.create_topic("t")
    return connection


def next_check(connection):
    check = connection.next_request()
    assert check.code == Request.CHECK_TRANSACTION_STATE
    return check


def bodies(connection):
    return [record.body for record in connection.pull_all("t")]


def test_a_half_message_is_unseen_until_its_own_group_commits_it(client):
    sent = client.call(half_request("t", "a")).ok()
    client.call(verdict_request(sent, UNKNOWN)).ok()
    assert client.call(verdict_request(sent, COMMIT, "others")).code == Response.INVALID_PARAMETER
    for field, value in ("commitLogOffset", "5"), ("commitLogOffset", "-1"), ("msgId", "b"):
        verdict = verdict_request(sent, COMMIT)
        astray = replace(verdict, fields=verdict.fields | {field: value})
        assert client.call(astray).code == Response.ILLEGAL_OPERATION
    assert bodies(client) == []
    client.call(verdict_request(sent, COMMIT)).ok()
    (record,) = client.pull_all("t")
    assert (record.body, record.sys_flag & 12) == (b"a", COMMIT)
    assert record.prepared_offset == client.pull_all(HALVES)[0].log_offset


@each_index
@pytest.mark.parametrize("flush", ["ASYNC_FLUSH", "SYNC_FLUSH"])
def test_the_first_verdict_stands(ramjet, faults, index, flush):
    broker = faults.broker(ramjet, messageIndexEnable=index, flushDiskType=flush)
    with producer(broker) as connection:
        twice, undone, late = (connection.call(half_request("t", key)).ok() for key in "abc")
        both = connection.pipeline([verdict_request(twice, COMMIT)] * 2)
        assert [reply.code for reply in both] == [Response.SUCCESS, Response.ILLEGAL_OPERATION]

        faults.set_clock_ahead(7)
        checks = {check.fields["msgId"]: check for check in map(next_check, [connection] * 2)}
        assert [record.topic for record in checks["b"].records()] == ["t"]
        connection.call(verdict_request(checks["b"], ROLLBACK)).ok()
        assert connection.call(verdict_request(undone, COMMIT)).code == Response.ILLEGAL_OPERATION
        connection.call(verdict_request(late, COMMIT)).ok()
        assert connection.call(verdict_request(checks["c"], COMMIT)).code != Response.SUCCESS
    broker.kill()
    with producer(broker.start()) as connection:
        assert connection.call(verdict_request(twice, COMMIT)).code == Response.ILLEGAL_OPERATION
        connection.call(half_request("t", "last")).ok()
        faults.set_clock_ahead(100)
        assert next_check(connection).fields["msgId"] == "last"
        assert bodies(connection) == [b"a", b"c"]


def test_a_long_immunity_costs_no_check(ramjet, faults):
    broker = faults.broker(ramjet, transactionCheckMax=3, transactionCheckInterval=10)
    with producer(broker) as connection:
        connection.call(half_request("t", "a", {"CHECK_IMMUNITY_TIME_IN_SECONDS": "1000"})).ok()
        fence = connection.call(half_request("t", "b", {"CHECK_IMMUNITY_TIME_IN_SECONDS": "900"}))
        faults.set_clock_ahead(900)
        arrived(connection, PARKED, 1)
        faults.set_clock_ahead(1000)
        assert [record.body for record in arrived(connection, PARKED, 2)] == [b"b", b"a"]
        checks = [next_check(connection).records()[0] for _ in range(6)]
        assert connection.call(verdict_request(fence, COMMIT)).code == Response.ILLEGAL_OPERATION
        assert (bodies(connection), list(connection.requests)) == ([], [])
    counts = [(check.body, int(check.properties["TRANSACTION_CHECK_TIMES"])) for check in checks]
    assert counts == [(key, times) for key in (b"b", b"a") for times in (1, 2, 3)]


def test_checks_wait_three_days_for_a_producer(ramjet, faults):
    broker = faults.broker(
        ramjet, transactionCheckMax=1, transactionCheckInterval=10, transactionTimeOut=0
    )
    with broker.connect() as connection:
        connection.call(half_request("t", "returns")).ok()
        connection.call(half_request("t", "never", {"PGROUP": "gone"})).ok()
        bodies_after_a_timer(connection, "t")
        assert connection.max_offset(HALVES) == 2
        with producer(broker) as returned:
            assert next_check(returned).fields["msgId"] == "returns"
        assert [record.body for record in arrived(connection, PARKED, 1)] == [b"returns"]
        faults.set_clock_ahead(72 * 3600)
        assert arrived(connection, PARKED, 2)[1].body == b"never"


@each_index
def test_a_half_message_answers_to_an_offset_whose_segment_is_gone(ramjet, index):
    broker = ramjet.broker(
        mappedFileSizeCommitLog=SEGMENT_BYTES,
        fileReservedTime=0,
        deleteWhen=";".join(map(str, range(24))),
        cleanResourceInterval=10,
        transactionTimeOut=3_600_000,
        messageIndexEnable=index,
    )
    with broker.connect() as connection:
        sent, resent = (connection.call(half_request("t", "same")).ok() for _ in range(2))
        for number in range(3):
            for _ in range(2):
                connection.send("ballast", bytes(SEGMENT_BYTES * 2 // 3))
            broker.wait_logged(f"deleted segment {2 * number * SEGMENT_BYTES:020}")
    broker.kill()
    with broker.start().connect() as connection:
        connection.call(verdict_request(sent, COMMIT)).ok()
        assert connection.call(verdict_request(sent, COMMIT)).code == Response.ILLEGAL_OPERATION
        connection.call(verdict_request(resent, ROLLBACK)).ok()
        assert bodies(connection) == [b"same"]


def test_a_producer_that_does_not_read_costs_no_check_and_holds_up_no_other(ramjet, faults):
    broker = faults.broker(ramjet, transactionCheckMax=1, transactionCheckInterval=100)
    count = 400
    with producer(broker) as stalled, broker.connect() as connection:
        connection.call(producer_heartbeat_request("q", "healthy")).ok()
        for number in range(count):
            connection.call(replace(half_request("t", str(number)), body=bytes(60_000))).ok()
        connection.call(half_request("t", "last", {"PGROUP": "healthy"})).ok()
        faults.set_clock_ahead(60)
        assert next_check(connection).fields["msgId"] == "last"
        assert connection.max_offset(PARKED) < count
        assert {int(next_check(stalled).fields["msgId"]) for _ in range(count)} == set(range(count))


def test_contrary_verdicts_race_and_one_wins(ramjet):
    broker = ramjet.broker(eventLoops=2)
    with broker.connect() as first, broker.connect() as second, ThreadPoolExecutor() as pool:
        sent = first.pipeline(half_request("t", str(number)) for number in range(1000))
        commits = pool.submit(first.pipeline, [verdict_request(each, COMMIT) for each in sent])
        rollbacks = second.pipeline([verdict_request(each, ROLLBACK) for each in sent])
        codes = [(a.code, b.code) for a, b in zip(commits.result(), rollbacks, strict=True)]
        assert set(codes) <= {(0, Response.ILLEGAL_OPERATION), (Response.ILLEGAL_OPERATION, 0)}
        committed = [number for number, (code, _) in enumerate(codes) if code == 0]
        assert sorted(map(int, bodies(first))) == committed


def test_kills_during_verdicts_deliver_each_commit_once(ramjet):
    count = 6000
    broker = ramjet.broker(transactionTimeOut=0, transactionCheckInterval=200)
    with broker.connect() as connection:
        sent = connection.pipeline(half_request("t", str(number)) for number in range(count))
    verdicts = [verdict_request(r.ok(), COMMIT if n % 5 else ROLLBACK) for n, r in enumerate(sent)]
    for end in range(600, count, 600):
        with broker.connect() as connection, suppress(ConnectionError):
            for verdict in verdicts[max(end - 1000, 0) : end]:
                connection.submit(verdict, oneway=True)
            broker.kill()
        broker.start()
    with broker.connect() as connection:
        codes = {reply.code for reply in connection.pipeline(verdicts)}
        assert codes == {Response.SUCCESS, Response.ILLEGAL_OPERATION}
        assert Counter(map(int, bodies(connection))) == Counter(n for n in range(count) if n % 5)


def test_a_retried_transaction_is_an_ordinary_message(ramjet, faults):
    with producer(faults.broker(ramjet)) as connection:
        connection.call(verdict_request(connection.call(half_request("t", "a")), COMMIT)).ok()
        (failed,) = connection.pull_all("t")
        connection.call(send_back_request(failed, "g")).ok()
        resend = failed.properties | {"RETRY_TOPIC": "t", "DELAY": "3"}
        connection.call(send_request("%RETRY%g", failed.body, 0, resend, f=4, j=1)).ok()
        faults.set_clock_ahead(60)
        assert bodies_after_a_timer(connection, "%RETRY%g") == [b"a", b"a"]
        assert (connection.max_offset(HALVES), list(connection.requests)) == (1, [])


def test_a_committed_message_may_still_have_to_wait(ramjet, faults):
    with faults.broker(ramjet).connect() as connection:
        sent = connection.call(half_request("t", "a", {"DELAY": "18"})).ok()
        connection.call(verdict_request(sent, COMMIT)).ok()
        assert bodies_after_a_timer(connection, "t") == []
        faults.set_clock_ahead(3 * 3600)
        assert bodies_after_a_timer(connection, "t") == [b"a"]


def test_a_broker_may_take_no_transactions(ramjet):
    with ramjet.broker(rejectTransactionMessage=True).connect() as connection:
        assert connection.call(half_request("t", "a")).code == Response.NO_PERMISSION


def test_a_topic_takes_only_the_type_that_it_declares(client):
    kinds = {
        "NORMAL": {},
        "FIFO": {"__SHARDINGKEY": "k"},
        "DELAY": {"TIMER_DELAY_SEC": "100"},
        "TRANSACTION": {"TRAN_MSG": "true", "PGROUP": "p"},
    }
    taken = {"UNSPECIFIED": set(kinds), "FIFO": {"FIFO", "NORMAL"}}
    for declared in [*kinds, "UNSPECIFIED"]:
        client.call(create_topic_request("t", attributes=f"+message.type={declared}")).ok()
        replies = {kind: client.call(send_request("t", b"m", 0, kinds[kind])) for kind in kinds}
        for kind, reply in replies.items():
            if kind in taken.get(declared, {declared}):
                reply.ok()
            else:
                assert reply.code == Response.MESSAGE_ILLEGAL
                assert f"message.type={declared}, but this message is {kind}" in reply.remark
