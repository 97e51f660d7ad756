"""One store, passed back and forth between Ramjet's broker and Apache's."""

from contextlib import contextmanager

import pytest

from support.codes import Request, Response
from support.handover import APACHE_SETTINGS, SHARED_SETTINGS, Waiters, make_a_topic_anew
from support.load import Load
from support.waiting import wait_until
from support.wire import dump_json, request, send_request

each_apache = pytest.mark.parametrize("apache", ["apache4", "apache5"])
FILES = {"mappedFileSizeCommitLog": 128 << 10, "mappedFileSizeConsumeQueue": 2000}
# Apache names index files by the millisecond. Smaller ones fill so fast that it overwrites some.
INDEX = {"maxHashSlotNum": 50, "maxIndexNum": 150}
LONG_TOPIC = "%RETRY%" + "g" * 150
QUERY_MESSAGE = 12
STOPPED_TURNS = 2  # The later ones end in a kill.


class Ledger:
    """What each broker in turn has added to the store, and must find there."""

    def __init__(self):
        self.load = Load("t", queues=3, connections=2, count=100)
        self.records = [[], [], []]
        self.turns = 0

    def add(self, broker):
        self.turns += 1
        name = f"turn{self.turns}"
        with broker.connect() as connection:
            connection.create_topic(name, queues=self.turns)
            group = {"groupName": name, "retryMaxTimes": self.turns}
            create = request(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, dump_json(group))
            connection.call(create).ok()
            for number in range(10):
                tag = "odd" if number % 2 else "even"
                keys = {"TAGS": tag, "KEYS": f"k{number}", "UNIQ_KEY": f"{name}-{number}"}
                connection.send(name, b"%d" % number, 0, keys)
            connection.commit_offset(name, name, 0, self.turns)
        assert self.load.play(broker) == self.load.sends_per_round

    def check(self, broker, but_for_turn=None):
        with broker.connect() as connection:
            records = self.load.check(connection)
            for found, before in zip(records, self.records, strict=True):
                assert found[: len(before)] == before
            self.records = records
            topics = connection.call(request(Request.GET_ALL_TOPIC_CONFIG)).ok().json()
            groups = connection.call(request(Request.GET_ALL_SUBSCRIPTIONGROUP_CONFIG)).ok().json()
            for turn in set(range(1, self.turns + 1)) - {but_for_turn}:
                name = f"turn{turn}"
                assert topics["topicConfigTable"][name]["readQueueNums"] == turn
                assert groups["subscriptionGroupTable"][name]["retryMaxTimes"] == turn
                if turn <= STOPPED_TURNS:  # Both brokers save offsets on a timer.
                    assert connection.consumer_offset(name, name) == turn
                odd = connection.pull_all(name, tags="odd")
                assert [record.body for record in odd] == [b"1", b"3", b"5", b"7", b"9"]
                assert bodies_with_key(connection, name, "k4") == {b"4"}


def bodies_with_key(connection, topic, key):
    span = {"beginTimestamp": 0, "endTimestamp": 2**62}
    query = request(QUERY_MESSAGE, topic=topic, key=key, maxNum=32, **span)
    return {record.body for record in connection.call(query).ok().records()}


@contextmanager
def running(broker, end):
    broker.start()
    yield broker
    end()


def files_only_apache_uses(store):
    ours = ("commitlog", "consumequeue", "index", "ramjet", "checkpoint", "lock", "abort")
    ours += ("timerlog", "timerwheel")
    tables = ("topics.json", "subscriptionGroup.json", "consumerOffset.json", "delayOffset.json")
    tables += ("timercheck", "timermetrics")
    return {
        path: (path.stat().st_size, path.stat().st_mtime_ns)
        for path in store.rglob("*")
        if path.is_file()
        and path.relative_to(store).parts[0] not in ours
        and not path.name.startswith(tables)
    }


@each_apache
def test_a_store_goes_back_and_forth_after_stops_and_kills(ramjet, faults, apache, tmp_path):
    store = tmp_path / "store"
    theirs = ramjet.broker(kind=apache, start=False, storePathRootDir=store, **FILES, **INDEX)
    theirs.settings["enableConsumeQueueExt"] = apache == "apache4"  # Its entries lack tag codes.
    # Ramjet is not told the sizes of the log's and the queues' files.
    ours = ramjet.broker(start=False, storePathRootDir=store, **INDEX)
    ours.settings["apacheCompatibility"] = "4.9" if apache == "apache4" else "5"
    theirs.settings |= SHARED_SETTINGS | APACHE_SETTINGS
    ours.settings |= SHARED_SETTINGS
    ours.environment = faults.environment
    ledger = Ledger()
    waiters = Waiters(store, has_timers=apache == "apache5")  # Apache's starts are dear.

    with running(theirs, theirs.stop), theirs.connect() as connection:
        connection.create_topic("t", 3)
        make_a_topic_anew(connection)  # First, since 4.9's deletion takes unlisted queues along.
        waiters.leave_in_apache(connection)
        ledger.add(theirs)
    untouched = files_only_apache_uses(store)
    assert store / "config" / "consumerFilter.json" in untouched

    with running(ours, ours.stop), ours.connect() as connection:
        assert "which stopped cleanly" in ours.log()
        assert "key index" not in ours.log()
        assert f"1 delayed, {2 * waiters.has_timers} timed and 1 half messages" in ours.log()
        ledger.check(ours)
        assert [record.body for record in connection.pull_all("anew")] == [b"new"]
        long = connection.call(send_request(LONG_TOPIC, b"long"))
        assert long.code == (Response.MESSAGE_ILLEGAL if apache == "apache4" else Response.SUCCESS)
        ledger.add(ours)
    # Timers are let in, so that 4.9 has some to ignore.
    compatibility = ours.settings.pop("apacheCompatibility")
    with running(ours, ours.stop), ours.connect() as connection:
        waiters.leave_in_ramjet(connection)
    ours.settings["apacheCompatibility"] = compatibility
    assert "would find" not in ours.log()
    assert files_only_apache_uses(store) == untouched

    with running(theirs, lambda: ledger.load.play(theirs, theirs.kill, 50)):
        ledger.check(theirs)
        with theirs.connect() as connection:
            assert connection.max_offset(LONG_TOPIC) == (apache == "apache5")
            waiters.settle_in_apache(connection)
        ledger.add(theirs)

    delay_offsets = waiters.spoil_delay_offsets()  # A killed Apache may not have saved them.
    with running(ours, lambda: ledger.load.play(ours, ours.kill, 50)):
        assert "which did not stop cleanly" in ours.log()
        assert "timed and 0 half messages" in ours.log()
        assert "{1:2,2:1" in delay_offsets.read_text()
        ledger.check(ours)
        ledger.add(ours)

    # Ramjet was killed, so Apache has its messages but not its newest topic and group.
    theirs.settings["commitLogRecoverMaxNum"] = 1_000_000
    with running(theirs, theirs.kill):
        ledger.check(theirs, but_for_turn=4)
        assert ledger.load.play(theirs) == ledger.load.sends_per_round

    waiters.spoil_delay_offsets()
    with running(ours, ours.stop), ours.connect() as connection:
        ledger.check(ours)
        assert [record.body for record in connection.pull_all("anew")] == [b"new"]
        assert "cut off" not in ours.log()
        waiters.finish_in_ramjet(connection, faults.set_clock_ahead)


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@each_apache
def test_apache_refuses_cold_segments_wherever_they_are(ramjet, apache):
    load = Load("t", queues=1, connections=1, count=500)
    ours = ramjet.broker(**FILES)
    log = ours.store / "commitlog"
    with ours.connect() as connection:
        connection.create_topic("t", 1)
    load.play(ours)
    ours.stop()
    plain = contents(log)
    ours.settings |= {"coldSegmentAgeSeconds": 0, "cleanResourceInterval": 50}
    with running(ours, ours.stop):
        wait_until("three cold segments", lambda: len(list(log.glob("*.lz4"))) >= 3)
    cold = {path: path.read_bytes() for path in sorted(log.glob("*.lz4"))}
    queues = contents(ours.store / "consumequeue")

    theirs = ramjet.broker(kind=apache, start=False, storePathRootDir=ours.store, **FILES)
    # The first, one in the middle, and all but the open one, which is never cold.
    for chosen in (list(cold)[:1], list(cold)[1:2], list(cold)):
        for path, content in cold.items():
            path.unlink(missing_ok=True)
            path.with_suffix("").unlink(missing_ok=True)
            if path in chosen:
                path.write_bytes(content)
            else:
                path.with_suffix("").write_bytes(plain[path.with_suffix("")])
        before = contents(log)
        theirs.launch()
        assert theirs.wait_exit() != 0
        assert chosen[0].name in theirs.log()
        assert contents(log) == before
        assert contents(ours.store / "consumequeue") == queues

    with ours.start().connect() as connection:
        load.check(connection)


@each_apache
def test_apache_opens_a_stopped_store_with_its_checksum_checks_on(ramjet, apache):
    # Apache checks the last three segments, so those are all there is.
    files = {"mappedFileSizeCommitLog": 512 << 10, "mappedFileSizeConsumeQueue": 20_000}
    checks = {"checkCRCOnRecover": True, "forceVerifyPropCRC": True, "enabledAppendPropCRC": True}
    load = Load("t", queues=2, connections=2, count=300)
    broker = ramjet.broker(**files)
    with broker.connect() as connection:
        connection.create_topic(load.topic, load.queues)
    assert load.play(broker) == load.sends_per_round
    broker.restart()
    with broker.connect() as connection:
        stored = load.check(connection)
        connection.commit_offset("g", "t", 1, 17)
    broker.stop()
    assert stored[0][-1].log_offset // files["mappedFileSizeCommitLog"] in (1, 2)

    successor = ramjet.broker(kind=apache, storePathRootDir=broker.store, **files, **checks)
    with successor.connect() as connection:
        assert load.check(connection) == stored
        assert connection.consumer_offset("g", "t", 1) == 17
        assert connection.send("t", b"next") == len(stored[0])
