"""A live group moves from Apache's brokers to Ramjet's, and back, as docs/migrating.md says."""

import re
import subprocess
from dataclasses import replace

import pytest

from support.codes import Request
from support.handover import APACHE_SETTINGS, HALVES, HOUR_S, TIMERS, make_a_topic_anew
from support.load import Load
from support.replicas import call, in_sync, paused, promote, status
from support.waiters import (
    COMMIT,
    PRODUCERS,
    ROLLBACK,
    arrived,
    half_request,
    now_ms,
    recall_request,
    verdict_request,
)
from support.waiting import wait_until
from support.wire import dump_json, parse_json, producer_heartbeat_request, request, send_request

GET_RUNTIME_INFO, GET_DELAY_OFFSETS, GET_TIMER_PROGRESS = 28, 45, 60
CHECKERS = "CID_RMQ_SYS_TRANS"
WAIT_S = 600
SETTINGS = {
    "mappedFileSizeCommitLog": 256 << 10,
    "mappedFileSizeConsumeQueue": 20_000,
    "maxHashSlotNum": 500,
    "maxIndexNum": 5000,
    "messageDelayLevel": f"1s {WAIT_S}s",
    "transactionCheckMax": 100_000,
    "transactionCheckInterval": 500,
    "transactionTimeOut": 100,
    "slaveReadEnable": True,
    "slaveTimeout": 30_000,
}
SYNC = {"brokerRole": "SYNC_MASTER", "brokerId": 0, "inSyncReplicas": 2}
ASYNC = {"brokerRole": "ASYNC_MASTER", "brokerId": 0, "inSyncReplicas": 1}


def slave(number):
    return {"brokerRole": "SLAVE", "brokerId": number}


def ask(broker, code, body=b"", **fields):
    return call(broker, request(code, body, **fields))


def log_end(broker):
    return int(ask(broker, GET_RUNTIME_INFO).ok().json()["table"]["commitLogMaxOffset"])


def wait_caught_up(follower, master):
    end = log_end(master)
    wait_until(f"{follower.address} to catch up", lambda: log_end(follower) >= end)
    if follower.kind == "ramjet":
        wait_until("the stream", lambda: status(follower)["connected"])


def update(broker, **settings):
    text = "".join(f"{key}={value}\n" for key, value in settings.items())
    ask(broker, Request.UPDATE_BROKER_CONFIG, text.encode()).ok()


class Waiters:
    """Messages of each kind, settled and not. Each has its name for a body, and arrives once."""

    topic = "waited"

    def __init__(self, has_timers):
        self.has_timers = has_timers
        self.arrived = ["commit", "delivered-delay", *["fired-timer"] * has_timers]

    def leave(self, connection):
        """The settled ones lie behind those that wait."""

        def send(name, **properties):
            sent = send_request(self.topic, name.encode(), 0, {**properties, "UNIQ_KEY": name})
            return connection.call(sent).ok()

        connection.create_topic(self.topic, 1)
        send("delay", DELAY="2")
        send("delivered-delay", DELAY="1")
        for name, outcome in ("half", None), ("commit", COMMIT), ("rollback", ROLLBACK):
            reply = connection.call(half_request(self.topic, name)).ok()
            reply = replace(reply, fields={"transactionId": name, **reply.fields})
            if outcome:
                connection.call(verdict_request(reply, outcome)).ok()
        if self.has_timers:
            send("timer", TIMER_DELAY_SEC=str(WAIT_S))
            recalled = send("recalled", TIMER_DELAY_SEC=str(WAIT_S - 10))
            connection.call(recall_request(self.topic, recalled)).ok()
            send("fired-timer", TIMER_DELAY_SEC="1")
        self.expect(connection)
        self.settled_ms = now_ms()

    def finish(self, connection):
        """On a master whose clock is past their times."""
        connection.call(producer_heartbeat_request("p", PRODUCERS)).ok()
        # The second check is of a copy, which lies behind the settled halves.
        checks = [connection.next_request() for _ in range(2)]
        assert [check.fields["msgId"] for check in checks] == ["half"] * 2
        connection.call(verdict_request(checks[-1], COMMIT)).ok()
        self.arrived += ["half", "delay", *["timer"] * self.has_timers]
        self.expect(connection)

    def expect(self, connection):
        records = arrived(connection, self.topic, len(self.arrived))
        assert sorted(record.body.decode() for record in records) == sorted(self.arrived)


def add_tables(connection):
    connection.create_topic("t", 3)
    group = dump_json({"groupName": "g", "retryMaxTimes": 3})
    connection.call(request(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, group)).ok()


def check_tables(connection):
    topics = connection.call(request(Request.GET_ALL_TOPIC_CONFIG)).ok().json()
    groups = connection.call(request(Request.GET_ALL_SUBSCRIPTIONGROUP_CONFIG)).ok().json()
    assert topics["topicConfigTable"]["t"]["readQueueNums"] == 3
    assert groups["subscriptionGroupTable"]["g"]["retryMaxTimes"] == 3
    assert connection.consumer_offset("g", "t", 1) == 17


def copy_as_a_snapshot_would(broker, store):
    with paused(broker):
        subprocess.run(["cp", "-a", "--sparse=always", broker.store, store], check=True)


def timer_progress(data):
    """The next slot, and the master's queue offset."""
    return int.from_bytes(data[:8]), int.from_bytes(data[24:32])


def wait_told_of_progress(theirs, follower, waiters):
    with theirs.connect() as source, follower.connect() as copy:

        def has_fired():
            slot_ms, _ = timer_progress(ask(theirs, GET_TIMER_PROGRESS).ok().body)
            return slot_ms > waiters.settled_ms

        if waiters.has_timers:
            wait_until("Apache to note that it has fired", has_fired)
        # It checks the open half all the time. One poll may be under way, so two must pass it.
        for _ in range(2):
            end = source.max_offset(HALVES)
            wait_until("a poll", lambda at=end: (copy.consumer_offset(CHECKERS, HALVES) or 0) > at)


@pytest.mark.parametrize(("apache", "heir"), [("apache4", "seeded"), ("apache5", "empty")])
def test_ramjet_follows_apache_and_takes_its_place(ramjet, faults, apache, heir):
    namesrvs = [ramjet.namesrv()]
    theirs = ramjet.broker(namesrvs, kind=apache, **SETTINGS | APACHE_SETTINGS)
    empty = ramjet.broker(namesrvs, start=False, **SETTINGS, **slave(1))
    seeded = ramjet.broker(namesrvs, start=False, **SETTINGS, **slave(2))
    ours, other = (empty, seeded) if heir == "empty" else (seeded, empty)
    ours.environment = faults.environment
    load = Load("t", queues=3, connections=2, count=200)
    waiters = Waiters(has_timers=apache == "apache5")
    with theirs.connect() as connection:
        add_tables(connection)
        assert load.play(theirs) == load.sends_per_round
        copy_as_a_snapshot_would(theirs, seeded.store)
        make_a_topic_anew(connection)  # Here, since 4.9's deletion takes unlisted queues along.
        waiters.leave(connection)
        assert load.play(theirs, lambda: [empty.start(), seeded.start()]) == load.sends_per_round
        connection.commit_offset("g", "t", 1, 5)
        expected = load.check(connection)
    for follower in empty, seeded:
        wait_caught_up(follower, theirs)
        with follower.connect() as connection:
            assert load.check(connection) == expected
            assert [record.body for record in connection.pull_all("anew")] == [b"new"]
    with other.connect() as on_slave, theirs.connect() as on_master:
        on_slave.commit_offset("g", "t", 1, 17)
        wait_until("the offset", lambda: on_master.consumer_offset("g", "t", 1) == 17)
    assert "still up" in promote(ours).remark

    other.stop()  # So that it is the heir that acknowledges.
    update(theirs, **SYNC)
    assert load.play(theirs) == load.sends_per_round
    wait_told_of_progress(theirs, ours, waiters)
    assert load.play(theirs, theirs.kill, 50) >= 50
    wait_until("the slave to notice", lambda: not status(ours)["connected"])
    # It may have heard of bytes that never came, and that Apache so never acknowledged.
    promote(ours, force=status(ours)["lagBytes"] > 0).ok()
    wait_until("a master", lambda: status(ours).get("writable"))

    # The old master's store comes back as a slave, with an end that the new master may lack.
    old = ramjet.broker(namesrvs, storePathRootDir=theirs.store, **SETTINGS, **slave(3))
    other.start()
    wait_until("two slaves", lambda: len(in_sync(ours)) == 2)
    assert load.play(ours) == load.sends_per_round
    with ours.connect() as connection:
        check_tables(connection)
        waiters.expect(connection)
        faults.set_clock_ahead(HOUR_S)
        waiters.finish(connection)
        expected = load.check(connection)
    for follower in old, other:
        wait_caught_up(follower, ours)
        with follower.connect() as connection:
            wait_until(
                "its readers", lambda c=connection: c.max_offset("waited") == len(waiters.arrived)
            )
            assert load.check(connection) == expected
            assert [record.body for record in connection.pull_all("anew")] == [b"new"]
            waiters.expect(connection)


def saved(broker, name):
    """Apache rewrites its files in place."""
    try:
        return parse_json((broker.store / "config" / name).read_bytes())["offsetTable"]
    except (OSError, ValueError):
        return {}


@pytest.mark.parametrize("apache", ["apache4", "apache5"])
def test_apache_follows_ramjet_and_takes_its_place(ramjet, faults, apache):
    namesrvs = [ramjet.namesrv()]
    ours = ramjet.broker(namesrvs, **SETTINGS)
    load = Load("t", queues=3, connections=2, count=200)
    waiters = Waiters(has_timers=apache == "apache5")
    with ours.connect() as connection:
        add_tables(connection)
        assert load.play(ours) == load.sends_per_round
        connection.commit_offset("g", "t", 1, 17)
    ours.settings |= SYNC
    ours.restart()
    theirs = ramjet.broker(namesrvs, kind=apache, start=False, **SETTINGS, **slave(1))
    theirs.environment = faults.environment
    theirs.start()
    wait_until("Apache to join", lambda: in_sync(ours))
    assert status(ours)["replicas"][0]["protocol"] == "classic"
    with ours.connect() as connection:
        waiters.leave(connection)
        timer_count = connection.max_offset(TIMERS)
    assert load.play(ours) == load.sends_per_round

    wait_until("Ramjet to tell", lambda: ask(ours, GET_DELAY_OFFSETS).body.count(b"{1:1}"))
    logged = len(theirs.log())
    if apache == "apache5":
        faults.set_clock_ahead(61)  # It asks for the tables once a minute.
    wait_until("Apache to ask", lambda: saved(theirs, "delayOffset.json") == {"1": 1})
    if waiters.has_timers:

        def knows_of_timers():
            slot_ms, passed = timer_progress((theirs.store / "config/timercheck").read_bytes())
            return slot_ms > waiters.settled_ms and passed >= timer_count

        wait_until("Apache to ask for the timers", knows_of_timers)
    wait_until("Apache to be in step", lambda: in_sync(ours))
    wait_until(
        "the groups", lambda: b'"g"' in ask(theirs, Request.GET_ALL_SUBSCRIPTIONGROUP_CONFIG).body
    )
    assert not re.findall(r"[Ss]ync\w+ Exception.*", theirs.log()[logged:])
    assert load.play(ours, ours.kill, 50) >= 50

    theirs.stop()
    theirs.settings |= ASYNC
    faults.set_clock_ahead(WAIT_S + 60)
    with theirs.start().connect() as connection:
        check_tables(connection)
        waiters.finish(connection)
        assert load.play(theirs) == load.sends_per_round
        load.check(connection)
