"""What the broker has acknowledged is there after any kind of stop."""

import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from support.codes import Request, Response
from support.load import Load
from support.replicas import paused
from support.waiting import wait_until
from support.wire import request, send_request

each_flush_mode = pytest.mark.parametrize("flush", ["ASYNC_FLUSH", "SYNC_FLUSH"])
SMALL_FILES = {"mappedFileSizeCommitLog": 128 << 10, "mappedFileSizeConsumeQueue": 20_000}


def loaded_broker(ramjet, load, **settings):
    broker = ramjet.broker(**SMALL_FILES | settings)
    with broker.connect() as connection:
        connection.create_topic(load.topic, load.queues)
    return broker


def segment_count(broker):
    return len(list((broker.store / "commitlog").iterdir()))


@each_flush_mode
def test_a_hundred_kills_under_load_lose_no_acknowledged_message(ramjet, flush):
    load = Load("t", queues=3, connections=2, count=250)
    broker = loaded_broker(ramjet, load, flushDiskType=flush)
    chance = random.Random(flush)
    ends = [0] * load.queues
    cut_short = 0
    for kill in range(100):
        cut_short += load.play(broker, broker.kill, chance.randint(1, 20)) < load.sends_per_round
        broker.start()
        with broker.connect() as connection:
            added = load.check(connection, ends)
        if kill % 5 == 4:
            broker.restart()  # No run lasts until a timed checkpoint; this gives recovery one.
        ends = [end + len(records) for end, records in zip(ends, added, strict=True)]

    with broker.connect() as connection:
        bodies = [record.body for records in load.check(connection) for record in records]
    assert len(set(bodies)) == len(bodies) == sum(ends)
    assert load.refusals == []
    assert cut_short > 0
    assert segment_count(broker) > 10


@each_flush_mode
def test_a_stop_under_load_loses_nothing_and_tells_senders_to_go_elsewhere(ramjet, flush):
    load = Load("t", queues=3, connections=4, count=500)
    broker = loaded_broker(ramjet, load, flushDiskType=flush)
    for _ in range(3):
        load.play(broker, broker.stop)
        assert not (broker.store / "abort").exists()
        broker.start()
    with broker.connect() as connection:
        load.check(connection)
    refusals = {(refusal.code, refusal.remark) for refusal in load.refusals}
    assert refusals <= {(Response.SERVICE_NOT_AVAILABLE, "the broker is stopping")}


@each_flush_mode
def test_concurrent_batches_and_singles_get_offsets_of_their_own(ramjet, flush):
    load = Load("t", queues=1, connections=8, count=200)
    broker = loaded_broker(ramjet, load, flushDiskType=flush, eventLoops=4)
    assert load.play(broker) == load.sends_per_round
    assert segment_count(broker) > 10
    with broker.connect() as connection:
        (records,) = load.check(connection)
        assert len(records) == len(load.promised[0])
        views = (request(Request.VIEW_MESSAGE_BY_ID, offset=each.log_offset) for each in records)
        assert [view.ok().records()[0] for view in connection.pipeline(views)] == records


def test_a_committed_offset_reaches_the_disk_unprompted(ramjet):
    broker = ramjet.broker(**SMALL_FILES)
    witness = ramjet.broker(start=False, **SMALL_FILES)

    def offset_after_a_crash():
        with paused(broker):
            shutil.copytree(broker.store, witness.store)
        with witness.start().connect() as connection:
            offset = connection.consumer_offset("g", "t")
        witness.kill()
        shutil.rmtree(witness.store)
        return offset

    with broker.connect() as connection:
        connection.pipeline(send_request("t", b"m") for _ in range(10))
        for offset in (7, 3):
            connection.commit_offset("g", "t", 0, offset)
            wait_until("the offset", lambda wanted=offset: offset_after_a_crash() == wanted)


def test_no_moment_of_a_restart_sends_a_group_back(ramjet):
    """Some clients take any error for "no offset", so only the truth or silence will do."""
    broker = ramjet.broker()
    with broker.connect() as connection:
        connection.pipeline(send_request("t", b"m") for _ in range(500))
        connection.commit_offset("g", "t", 0, 400)
    broker.restart()
    queue = {"consumerGroup": "g", "topic": "t", "queueId": 0}
    asks = [
        request(Request.QUERY_CONSUMER_OFFSET, **queue),
        request(Request.GET_MAX_OFFSET, **queue),
    ]
    answers = []
    done = threading.Event()

    def ask():
        while not done.wait(0.001):
            with suppress(ConnectionError), broker.connect() as connection:
                while not done.is_set():
                    answers.append([(r.code, r.fields) for r in connection.pipeline(asks)])

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        try:
            for end in [broker.stop, broker.kill] * 10:
                end()
                count = len(answers)
                broker.start()
                wait_until("an answer", lambda seen=count: len(answers) > seen + 1)
        finally:
            done.set()
        asking.result()
    truth = [(Response.SUCCESS, {"offset": "400"}), (Response.SUCCESS, {"offset": "500"})]
    assert [answer for answer in answers if answer != truth] == []
