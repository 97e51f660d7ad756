"""`ramjet store`, on stores that a broker has written or is writing."""

import json
import os
import pty
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from support.load import Load
from support.servers import BUILD_DIR
from support.waiters import (
    COMMIT,
    ROLLBACK,
    bodies_after_a_timer,
    half_request,
    recall_request,
    verdict_request,
)
from support.waiting import DEADLINE_S, wait_until
from support.wire import send_request

COMMANDS = ["check", "dump", "stat", "repair", "expand", "backup"]
SEGMENT_BYTES = 128 << 10
SMALL_FILES = {
    "mappedFileSizeCommitLog": SEGMENT_BYTES,
    "mappedFileSizeConsumeQueue": 2000,
    "maxHashSlotNum": 100,
    "maxIndexNum": 1000,
    "cleanResourceInterval": 5,
    "deleteCommitLogFilesInterval": 0,
}


def store_command(*arguments, status=0, **streams):
    done = subprocess.run(
        [BUILD_DIR / "ramjet", "store", *map(str, arguments)],
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        encoding="utf-8",
        timeout=DEADLINE_S,
        check=False,
    )
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done


def complaint(*arguments, status=3):
    done = store_command(*arguments, status=status)
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def dumped(*arguments, status=0):
    lines = store_command("dump", "--json", *arguments, status=status).stdout.splitlines()
    return [json.loads(line) for line in lines]


def stat(store):
    return json.loads(store_command("stat", "--json", store).stdout)


def filled_broker(ramjet, count, **settings):
    """Has `count` messages in queue 0 of "t", of which group "g" has consumed two."""
    broker = ramjet.broker(**SMALL_FILES | settings)
    with broker.connect() as client:
        client.create_topic("t")
        for number in range(count):
            client.send("t", b"%-4000d" % number, 0, {"KEYS": f"key-{number}"})
        client.commit_offset("g", "t", 0, 2)
    return broker


def numbers_and_progress(broker):
    assert "taking over" not in broker.log(), "the store's own state was not believed"
    with broker.connect() as client:
        records = client.pull_all("t")
        assert all(int(record.body) == record.queue_offset for record in records)
        return [record.queue_offset for record in records], client.consumer_offset("g", "t")


def consume_and_kill(broker):
    """Leaves a consumer offset that only Ramjet's state has: config/ has the one before."""
    broker.restart()
    with broker.connect() as client:
        client.commit_offset("g", "t", 0, 5)
    saved = {"g": 5}
    wait_until("a save", lambda: stat(broker.store)["topics"]["t"][0]["consumerOffsets"] == saved)
    broker.kill()


def flip_bit(store, log_offset):
    start = log_offset - log_offset % SEGMENT_BYTES
    with (store / "commitlog" / f"{start:020}").open("r+b") as segment:
        (byte,) = os.pread(segment.fileno(), 1, log_offset - start)
        os.pwrite(segment.fileno(), bytes([byte ^ 1]), log_offset - start)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_and_names_what_is_wrong_with_a_directory(command, tmp_path):
    assert f"Usage: ramjet store {command} " in store_command(command, "--help").stdout
    assert f"\n  {command} " in store_command("--help").stdout
    rest = [tmp_path / "copy"] if command == "backup" else []
    assert "No such file" in complaint(command, tmp_path / "absent", *rest)
    assert "is not a store" in complaint(command, tmp_path, *rest)
    assert "with -c" in complaint(command, __file__, *rest)
    (tmp_path / "commitlog").mkdir()
    assert "ramjet-broker on it once" in complaint(command, tmp_path, *rest)
    assert [path.name for path in tmp_path.iterdir()] == ["commitlog"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mend\x1b"], r'no command "mend\x1b"'),
        (["check"], "it takes STORE"),
        (["check", "a", "b"], '"b" is one argument too many'),
        (["check", "-c", "a", "b"], "not both"),
        (["check", "--topic", "a"], "no flag --topic"),
        (["check", "-x", "a"], "no flag -x"),
        (["backup", "a"], "it takes STORE TARGET"),
        (["dump", "a", "--topic"], "--topic needs a value"),
        (["dump", "--from=-1", "a"], "must be a whole number"),
    ],
)
def test_wrong_usage_gets_one_line(arguments, words):
    assert words in complaint(*arguments, status=2)


def test_dump_and_stat_reach_the_last_message_and_keep_text_harmless(broker, client):
    text, binary = "grüße\n\t\\ \x1b[2J\u202e", bytes(range(256))
    client.create_topic("other")
    client.send("t", text.encode(), 1, {"TAGS": "a\x1bb"})
    client.send("other", b"")
    client.send("t", binary, 1)
    broker.kill()

    first, second, third = dumped(broker.store)
    assert (first["body"], first["properties"]["TAGS"]) == (text, "a\x1bb")
    assert first["storeHost"] == broker.address
    assert (second["topic"], second["body"]) == ("other", "")
    assert (third["queueId"], third["queueOffset"]) == (1, 1)
    assert bytes.fromhex(third["bodyHex"]) == binary
    assert dumped("--topic", "t", "--from", 1, broker.store) == [third]
    assert dumped("--from", 2**63 - 1, broker.store) == []

    lines = store_command("dump", broker.store).stdout.removesuffix("\n").split("\n")
    rows = [line.split("\t") for line in lines]
    assert [row[2:5] for row in rows] == [["t", "1", "0"], ["other", "0", "0"], ["t", "1", "1"]]
    assert rows[0][6] == r"grüße\n\t\\ \x1b[2J\xe2\x80\xae"
    assert all(len(row) == 7 and "".join(row).isprintable() for row in rows)
    with open("/dev/full", "w", encoding="utf-8") as full:
        assert "not be written" in store_command("dump", broker.store, stdout=full, status=3).stderr

    figures = stat(broker.store)
    assert figures["state"] == "interrupted"
    assert figures["logEnd"] == third["logOffset"] + third["storeSize"]
    assert [(queue["queueId"], queue["maxOffset"]) for queue in figures["topics"]["t"]] == [(1, 2)]


def test_a_broker_conf_finds_a_moved_log_and_a_terminal_gets_a_progress_bar(ramjet, tmp_path):
    broker = filled_broker(ramjet, 40, storePathCommitLog=tmp_path / "elsewhere")
    conf = broker.directory / "broker.conf"
    assert "State:       running" in store_command("stat", "-c", conf).stdout
    assert "stop its broker" in complaint("repair", "--yes", "-c", conf)
    broker.stop()
    table = store_command("stat", "-c", conf).stdout.splitlines()
    assert ["t", "4", "40", "38"] in [line.split() for line in table]
    assert "with -c broker.conf" in complaint("check", broker.store)
    assert store_command("check", "-c", conf).stderr == ""

    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        assert "No faults" in store_command("check", "-c", conf, stderr=terminal).stdout
        assert b"%" in screen.read(1000)

    store_command("backup", "-c", conf, tmp_path / "copy")
    assert len(dumped(tmp_path / "copy")) == 40
    assert "exists" in complaint("backup", "-c", conf, tmp_path / "copy")


def test_a_store_that_refuses_to_open_is_repaired(ramjet):
    broker = filled_broker(ramjet, 40)
    consume_and_kill(broker)
    flip_bit(broker.store, dumped(broker.store)[10]["logOffset"] + 500)
    for file in (broker.store / "index").iterdir():
        file.unlink()  # So that a start reads the whole log.
    broker.launch()
    assert broker.wait_exit() != 0
    assert "the log is damaged" in broker.log()

    assert "lost: message 10 of t queue 0" in store_command("check", broker.store, status=1).stdout
    assert len(dumped(broker.store, status=1)) == 39
    assert "known to hold 1 message" in store_command("repair", broker.store, status=1).stdout
    assert not (broker.store / "ramjet" / "damaged").exists()
    assert "ramjet/damaged/1" in store_command("repair", "--yes", broker.store).stdout
    store_command("check", broker.store)

    broker.start()
    assert numbers_and_progress(broker) == ([*range(10), *range(11, 40)], 5)
    with broker.connect() as client:
        assert client.send("t", b"40") == 40
    store_command("check", broker.store)


def test_check_repair_backup_and_expand_give_one_json_value(ramjet, tmp_path):
    def result(*arguments, status=0):
        return json.loads(store_command(*arguments, "--json", status=status).stdout)

    broker = filled_broker(ramjet, 40, coldSegmentAgeSeconds=0)
    broker.restart()
    wait_until("compression", lambda: stat(broker.store)["coldSegments"] == 1)
    broker.stop()
    assert result("expand", broker.store) == {"expandedSegments": 1}
    copy = result("backup", broker.store, tmp_path / "copy")
    assert (copy["records"], copy["faults"]) == (40, 0)
    assert copy["logEnd"] == stat(broker.store)["logEnd"]

    damaged = dumped(broker.store)[10]
    flip_bit(broker.store, damaged["logOffset"] + 500)
    check = result("check", broker.store, status=1)
    assert (check["faults"], check["faultsBeyondRepair"]) == (1, 0)
    assert {"kind": "lost", "text": "message 10 of t queue 0"} in check["findings"]
    plan = result("repair", broker.store, status=1)["repair"]
    assert (plan["dryRun"], plan["lostMessages"]) == (True, 1)
    assert plan["damagedBytes"] == damaged["storeSize"]
    saved_in = str(broker.store / "ramjet" / "damaged" / "1")
    done = result("repair", "--yes", broker.store)["repair"]
    assert done == plan | {"dryRun": False, "savedIn": saved_in}
    assert result("check", broker.store)["voidRecords"] == 1
    assert "is not a store" in complaint("check", "--json", tmp_path)


def test_a_store_that_apache_has_run_on_since_is_left_alone(ramjet):
    broker = filled_broker(ramjet, 1)
    broker.stop()
    (broker.store / "lock").write_text("lock")
    assert "Apache's broker has run on" in complaint("repair", "--yes", broker.store)
    broker.start().stop()
    store_command("check", broker.store)


def test_expand_makes_every_segment_plain(ramjet):
    broker = filled_broker(ramjet, 100, coldSegmentAgeSeconds=0)
    broker.restart()  # Compression waits for a checkpoint.
    wait_until("compression", lambda: stat(broker.store)["coldSegments"] == 3)
    consume_and_kill(broker)
    assert "Expanded 3 segments" in store_command("expand", broker.store).stdout
    segments = (broker.store / "commitlog").iterdir()
    assert {(path.suffix, path.stat().st_size) for path in segments} == {("", SEGMENT_BYTES)}
    del broker.settings["coldSegmentAgeSeconds"]
    broker.start()
    assert numbers_and_progress(broker) == (list(range(100)), 5)


@pytest.mark.parametrize("stopped", ["cleanly", "by a kill"])
def test_a_backup_of_a_stopped_store_keeps_its_state(ramjet, tmp_path, stopped):
    broker = filled_broker(ramjet, 40)
    consume_and_kill(broker)
    if stopped == "cleanly":
        broker.start().stop()
    store_command("backup", broker.store, tmp_path / "copy")
    restored = ramjet.broker(**SMALL_FILES, storePathRootDir=tmp_path / "copy")
    assert numbers_and_progress(restored) == (list(range(40)), 5)


def leave_waiters(client):
    """Leaves one of each kind waiting, among settled ones. Gives the reply to the half message."""
    client.create_topic("t", 1)
    client.send("t", b"plain")
    client.send("t", b"delayed", 0, {"DELAY": "18", "TAGS": "a"})
    client.send("t", b"timed", 0, {"TIMER_DELAY_SEC": "8000", "TAGS": "a"})
    client.send("t", b"fired", 0, {"TIMER_DELAY_MS": "1"})
    timer = send_request("t", b"recalled", 0, {"TIMER_DELAY_SEC": "100", "UNIQ_KEY": "r"})
    client.call(recall_request("t", client.call(timer).ok())).ok()
    half = client.call(half_request("t", "half")).ok()
    client.call(verdict_request(client.call(half_request("t", "undone")).ok(), ROLLBACK)).ok()
    assert bodies_after_a_timer(client, "t") == [b"plain", b"fired"]
    return half


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.parametrize("ordeal", ["backup", "repair", "rebuild"])
def test_waiting_messages_outlive_the_tools(ramjet, faults, tmp_path, end, ordeal):
    broker = faults.broker(ramjet, **SMALL_FILES)
    with broker.connect() as client:
        half = leave_waiters(client)
    getattr(broker, end)()
    store_command("check", broker.store)
    assert stat(broker.store)["pending"] == {"delayed": 1, "timed": 1, "half": 1}
    assert "1 delayed, 1 timed, 1 half" in store_command("stat", broker.store).stdout

    if ordeal == "backup":
        store_command("backup", broker.store, tmp_path / "copy")
        broker.settings["storePathRootDir"] = tmp_path / "copy"
    elif ordeal == "repair":
        flip_bit(broker.store, dumped("--topic", "t", broker.store)[0]["logOffset"] + 90)
        store_command("repair", "--yes", broker.store)
    else:
        shutil.rmtree(broker.store / "consumequeue")
    with broker.start().connect() as client:
        client.call(verdict_request(half, COMMIT)).ok()
        before = [b"plain"] * (ordeal != "repair") + [b"fired", b"half"]
        assert bodies_after_a_timer(client, "t") == before
        faults.set_clock_ahead(8001)
        assert bodies_after_a_timer(client, "t") == [*before, b"delayed", b"timed"]
    broker.stop()
    store = broker.settings["storePathRootDir"]
    store_command("check", store)
    assert stat(store)["pending"] == {"delayed": 0, "timed": 0, "half": 0}


@contextmanager
def playing(load, broker):
    """Keeps the load going. Gives a function that waits for a round to end, and returns the offset
    that each queue was known to have reached by then."""
    stop, ends = threading.Event(), []

    def play():
        while not stop.is_set():
            load.play(broker)
            ends.append([max(load.promised[queue]) + 1 for queue in range(load.queues)])

    def next_ends():
        seen = len(ends)
        wait_until("a round of the load", lambda: len(ends) > seen)
        return ends[-1]

    with ThreadPoolExecutor(1) as pool:
        player = pool.submit(play)
        try:
            yield next_ends
        finally:
            stop.set()
            player.result()


@pytest.mark.parametrize(
    "cleaning",
    [{"coldSegmentAgeSeconds": 0}, {"coldSegmentAgeSeconds": 0, "storeMaxBytes": 1 << 20}],
    ids=["compressing", "deleting"],
)
def test_a_backup_under_load_holds_what_was_acknowledged(ramjet, tmp_path, cleaning):
    load = Load("t", queues=3, connections=2, count=100)
    broker = ramjet.broker(**SMALL_FILES | cleaning)
    with broker.connect() as client:
        client.create_topic("t", load.queues)
    for _ in range(10):
        load.play(broker)
    broker.restart()  # Cleaning waits for a checkpoint.
    sign = "logStart" if "storeMaxBytes" in cleaning else "coldSegments"
    wait_until("cleaning", lambda: stat(broker.store)[sign] > 0)
    backups = []
    with playing(load, broker) as next_ends:
        for number in range(3):
            ends, copy = next_ends(), tmp_path / f"copy-{number}"
            store_command("backup", broker.store, copy)
            backups.append((copy, ends, stat(broker.store)))
            store_command("check", broker.store)

    for copy, ends, afterwards in backups:
        restored = ramjet.broker(**SMALL_FILES, storePathRootDir=copy)
        restored.restart()  # Saves the floors.
        floors = [queue["minOffset"] for queue in stat(copy)["topics"]["t"]]
        with restored.connect() as client:
            for queue, floor in enumerate(floors):
                promised = load.promised[queue]
                found = [(r.body, r.log_offset) for r in client.pull_all("t", queue, floor)]
                assert floor + len(found) >= ends[queue]
                assert found == [promised[floor + i] for i in range(len(found))]
                assert floor == 0 or promised[floor - 1][1] < afterwards["logStart"]
        restored.stop()
        store_command("check", copy)
