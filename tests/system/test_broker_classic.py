"""A slave of a stand-in for Apache's master, which can be made to misbehave."""

import struct

import pytest

from support.classic_master import (
    GET_ALL_OFFSETS,
    GET_RUNTIME_INFO,
    SEGMENT_BYTES,
    ClassicMaster,
    stream_frame,
)
from support.codes import Request
from support.replicas import call, promote, status, wait_problem
from support.waiters import arrived, bodies_after_a_timer
from support.waiting import wait_until
from support.wire import Command, request

DELAYS = "SCHEDULE_TOPIC_XXXX"


@pytest.fixture
def master():
    with ClassicMaster() as started:
        started.list_topic("t")
        yield started


@pytest.fixture
def slave(ramjet, master):
    """Not started."""
    return ramjet.broker(
        start=False,
        brokerRole="SLAVE",
        brokerId=1,
        haMasterAddress=master.ha_address,
        mappedFileSizeCommitLog=SEGMENT_BYTES,
        messageDelayLevel="1s",
    )


def ask(broker, code, **fields):
    return call(broker, request(code, **fields))


def topics(broker):
    return ask(broker, Request.GET_ALL_TOPIC_CONFIG).ok().json()["topicConfigTable"]


def bodies(broker, topic, queue_id=0, offset=0):
    with broker.connect() as connection:
        return [record.body for record in connection.pull_all(topic, queue_id, offset)]


def wait_level(master):
    wait_until("the slave to report the log's end", lambda: len(master.log) in master.reports)


def wait_polled(master):
    """Until a poll that began after now has been acted on."""
    later = master.polls + 3
    wait_until("polls", lambda: master.polls >= later)


def fill(master, count):
    sent = [b"%d " % number + bytes(number % 2000) for number in range(count)]
    for body in sent:
        master.append("t", body)
    return sent


@pytest.mark.parametrize("frame_bytes", [61, 32768])
def test_an_empty_slave_gets_the_whole_log_however_it_is_cut(master, slave, frame_bytes):
    master.frame_bytes = frame_bytes
    sent = fill(master, 700)
    assert len(master.log) > 2 * SEGMENT_BYTES
    slave.start()
    wait_level(master)
    assert bodies(slave, "t") == sent
    assert master.reports[0] == -1
    assert max(master.reports) == len(master.log)

    slave.kill()
    sent += fill(master, 3)
    slave.start()
    wait_level(master)
    assert bodies(slave, "t") == sent


def test_an_empty_slave_begins_where_the_masters_log_does(master, slave):
    sent = fill(master, 700)
    master.min_offset = SEGMENT_BYTES
    slave.start()
    wait_level(master)
    first = int(ask(slave, Request.GET_MIN_OFFSET, topic="t", queueId=0).fields["offset"])
    assert 0 < first < len(sent)
    assert bodies(slave, "t", offset=first) == sent[first:]
    assert status(slave)["minLogOffset"] == SEGMENT_BYTES


def test_topics_groups_and_offsets_follow_the_master(master, slave):
    master.list_topic("gone")
    master.list_topic("host.name")
    master.append("gone", b"old")
    master.append("host.name", b"unserved")
    master.groups |= {name: {"groupName": name, "retryMaxTimes": 3} for name in ("g", "left")}
    master.offsets |= {"t@g": {"0": 7, "x": 1, "1": -5}, "t@left": {"0": 1}, "t": {}, "t@": {}}
    slave.start()
    wait_level(master)
    assert bodies(slave, "gone") == [b"old"]

    master.list_topic("t", 2, attributes={"message.type": "FIFO"})
    master.forget_topic("gone")
    del master.groups["left"], master.offsets["t@left"]
    master.offsets["t@g"]["0"] = 2  # It has been reset.
    wait_polled(master)
    assert topics(slave)["t"]["attributes"] == {"message.type": "FIFO"}
    assert "gone" not in topics(slave)
    groups = ask(slave, Request.GET_ALL_SUBSCRIPTIONGROUP_CONFIG).json()["subscriptionGroupTable"]
    assert groups == master.groups
    assert ask(slave, GET_ALL_OFFSETS).json()["offsetTable"] == {"t@g": {"0": 2}}

    master.list_topic("gone")
    master.append("gone", b"new")
    wait_level(master)
    assert bodies(slave, "gone") == [b"new"]


def test_records_need_not_wait_for_a_poll(master, slave):
    master.append("t", b"old", 0)
    master.append("t", b"old", 1)
    master.append("t", b"old", 0)
    slave.start()
    wait_level(master)
    master.answers[Request.GET_ALL_TOPIC_CONFIG] = b""  # The poll hangs.
    master.forget_topic("t")
    master.append("t", b"new", 1)
    master.append("unheard", b"of", 0)
    master.append("unheard", b"of", 5)
    wait_level(master)
    assert [bodies(slave, "t", queue_id) for queue_id in (0, 1)] == [[], [b"new"]]
    assert bodies(slave, "unheard", 5) == [b"of"]


def test_offsets_committed_on_the_slave_reach_a_master_that_returns(master, slave):
    fill(master, 10)
    master.groups["g"] = {"groupName": "g"}
    master.offsets["t@g"] = {"0": 2, "1": 0, "2": 5}
    slave.start()
    wait_level(master)
    master.stop()
    with slave.connect() as connection:
        for queue_id in 0, 1, 3:
            connection.commit_offset("g", "t", queue_id, 6)
    master.offsets["t@g"] |= {"1": 9, "2": 1}
    master.start()
    expected = {"t@g": {"0": 6, "1": 9, "2": 1, "3": 6}}
    wait_until("the master to have them", lambda: master.offsets == expected)
    wait_until(
        "the slave too", lambda: ask(slave, GET_ALL_OFFSETS).json()["offsetTable"] == expected
    )
    master.offsets["t@g"]["0"] = 0
    wait_polled(master)
    assert ask(slave, GET_ALL_OFFSETS).json()["offsetTable"]["t@g"]["0"] == 0


@pytest.mark.parametrize("how", ["command", "edit after a kill"])
def test_a_delivery_that_the_slave_lacks_is_made_again(master, slave, how):
    for name in b"delivered", b"cut off", b"waiting":
        master.append(DELAYS, name, 0, {"DELAY": "1", "REAL_TOPIC": "t", "REAL_QID": "0"})
    master.append("t", b"delivered")
    master.delay_offsets["1"] = 1
    slave.start()
    wait_level(master)
    wait_polled(master)
    master.sent_limit = len(master.log)
    master.append("t", b"cut off")
    master.delay_offsets["1"] = 2
    wait_polled(master)
    master.stop()
    if how == "command":
        wait_until("the slave to notice", lambda: not status(slave)["connected"])
        assert "behind" in promote(slave).remark
        promote(slave, force=True).ok()
        slave.wait_logged("took over 2 delayed")
        wait_until("a master", lambda: status(slave).get("writable"))
    else:
        slave.kill()
        slave.settings |= {"brokerRole": "ASYNC_MASTER", "brokerId": 0}
        slave.start()
    with slave.connect() as connection:
        arrived(connection, "t", 3)
        assert bodies_after_a_timer(connection, "t") == [b"delivered", b"cut off", b"waiting"]


def lose_the_end(master):
    del master.log[-200:]


def write_another_end(master):
    master.log[-200:] = b"another" * 100


def expire_our_end(master):
    fill(master, 700)
    master.min_offset = 2 * SEGMENT_BYTES


def setting(**config):
    return lambda master: master.config.update(config)


def answer(code, reply):
    return lambda master: master.answers.update({code: reply})


def runtime_info(least, greatest):
    table = b'{"table":{"commitLogMinOffset":"%d","commitLogMaxOffset":"%d"}}' % (least, greatest)
    return answer(GET_RUNTIME_INFO, Command(0, body=table))


UNFIT_MASTERS = [
    (setting(mappedFileSizeCommitLog="4096"), "mappedFileSizeCommitLog=4096"),
    (setting(brokerRole="SLAVE"), "is a slave"),
    (setting(brokerName="broker-b"), "broker-b"),
    (setting(enableControllerMode="true"), "enableControllerMode"),
    (lambda m: m.list_topic("c", attributes={"cleanup.policy": "COMPACTION"}), "COMPACTION"),
    (answer(GET_RUNTIME_INFO, Command(16, remark="No accessKey")), "No accessKey"),
    (answer(GET_ALL_OFFSETS, Command(0, body=b'{"offsetTable":')), "request 43"),
    (answer(GET_ALL_OFFSETS, Command(0, body=b"{}")), "no offsetTable"),
    (answer(GET_ALL_OFFSETS, b"\x7f\xff\xff\xff"), "2147483647 bytes"),
    (answer(GET_ALL_OFFSETS, b"\0\0\0\5\0\0\0\1x"), "request 43"),
    (answer(GET_RUNTIME_INFO, Command(0, body=b'{"table":{"ramjetVersion":"1"}}')), "to greet"),
    (runtime_info(9, 3), "commitLogMinOffset"),
]


@pytest.mark.parametrize(("spoil", "words"), UNFIT_MASTERS, ids=[w for _, w in UNFIT_MASTERS])
def test_an_unfit_master_is_named_and_nothing_is_copied(master, slave, spoil, words):
    fill(master, 3)
    spoil(master)
    slave.start()
    wait_problem(slave, words)
    assert max(master.reports) <= 1
    assert not status(slave)["connected"]
    assert status(slave)["maxLogOffset"] == 0


@pytest.mark.parametrize(
    ("spoil", "words"),
    [(lose_the_end, "is shorter"), (write_another_end, "differs"), (expire_our_end, "has deleted")],
)
def test_a_log_that_does_not_join_is_named_and_not_acknowledged(master, slave, spoil, words):
    sent = fill(master, 300)
    end = len(master.log)
    slave.start()
    wait_level(master)
    master.stop()
    spoil(master)
    master.reports = []
    master.start()
    wait_problem(slave, words)
    assert max(master.reports) < end - 200
    assert not status(slave)["connected"]
    assert bodies(slave, "t") == sent


def test_a_position_that_expires_in_the_stream_is_named(master, slave):
    fill(master, 5)
    slave.start()
    wait_level(master)
    master.sent_limit = len(master.log)
    expire_our_end(master)
    wait_problem(slave, "has deleted")


def test_a_bad_frame_is_refused_and_the_stream_begun_again(master, slave):
    sent = fill(master, 5)
    slave.start()
    wait_level(master)
    end = master.sent_limit = len(master.log)
    master.append("unlisted", b"sound")
    record = bytes(master.log[end:])
    for frame, words in [
        (stream_frame(end + 1, record), "in place of"),
        (stream_frame(0, b""), "log offset 0 came"),
        (struct.pack(">qi", end, -1), "-1 bytes"),
        (struct.pack(">qi", end, 2**31 - 1), "2147483647 bytes"),
        (stream_frame(end, record.replace(b"sound", b"SOUND")), "checksum"),
        (stream_frame(end, b"\x7f" + record[1:]), "cannot have"),
    ]:
        master.reports = []
        master.next_frame = frame
        wait_problem(slave, words)
        wait_until("the stream again", lambda: end in master.reports[2:] and -1 in master.reports)
        wait_until("the slave to say so", lambda: status(slave)["connected"])
        assert status(slave)["maxLogOffset"] == end
    assert "unlisted" not in topics(slave)
    assert bodies(slave, "t") == sent
