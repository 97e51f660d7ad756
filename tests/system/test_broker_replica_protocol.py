"""The slaves' port, as peers see it that are mistaken, damaged or not who they should be."""

import hashlib
import hmac
import json
import socket
import struct
import zlib
from contextlib import closing, suppress

import pytest

from support.codes import Request, Response
from support.replica_groups import SMALL_SEGMENT, Group, bodies, numbered, send
from support.replicas import call, in_sync, status, wait_caught_up, wait_problem
from support.waiting import DEADLINE_S, wait_until
from support.wire import request, send_request

HELLO, WELCOME, DIGEST, GO, START_OVER, REFUSAL, LOG, CHANGES, ACK = range(1, 10)
LZ4, LEVEL = 1, 4


class Peer:
    """A slave that says what it is told to, written from docs/replication-protocol.md."""

    def __init__(self, master):
        address = ("127.0.0.1", master.settings["haListenPort"])
        self.socket = socket.create_connection(address, DEADLINE_S)
        self.stream = self.socket.makefile("rb")

    def close(self):
        self.stream.close()
        self.socket.close()

    def report(self, offset):
        self.socket.sendall(struct.pack(">q", offset))

    def put(self, kind, payload, flags=0, spoil=0):
        head = struct.pack(">IBBH", len(payload), kind, flags, 0)
        crc = struct.pack(">I", zlib.crc32(head + payload) ^ spoil)
        self.socket.sendall(head + crc + payload)

    def take(self):
        size, kind, flags, _, _ = struct.unpack(">IBBHI", self.stream.read(12))
        return kind, flags, self.stream.read(size)

    def hello(self, secret="", version=1, **changes):
        self.report(-1)
        greeting = self.stream.read(28)
        assert greeting[:12] == b"RJREPLIC\0\0\0\1"
        own = {"group": "DefaultCluster/broker-a", "address": "mock:1", "role": "SLAVE"}
        own |= {"segmentBytes": 16 << 20, "start": 0, "end": 0, "epochs": []}
        text, nonce = json.dumps(own | changes).encode(), bytes(16)
        proof = hmac.digest(secret.encode(), b"S" + greeting[12:] + nonce + text, hashlib.sha256)
        self.put(HELLO, struct.pack(">I", version) + nonce + proof + text)
        return self.take()

    def join(self, **changes):
        assert self.hello(**changes)[0] == WELCOME
        self.put(DIGEST, bytes(8))
        assert self.take()[0] == GO

    def wait_dropped(self):
        with suppress(ConnectionError):
            while self.stream.read1(1 << 20):
                continue


@pytest.fixture
def master(ramjet):
    return Group(ramjet, "SYNC_MASTER", 0, slaveTimeout=1000).master


def store_alone(master, body=b"m"):
    assert call(master, send_request("t", body)).code == Response.SLAVE_NOT_AVAILABLE
    return status(master)["maxLogOffset"]


@pytest.mark.parametrize("protocol", ["classic", "ramjet"])
@pytest.mark.parametrize("when", ["first", "later"])
def test_an_impossible_offset_is_no_acknowledgement(ramjet, protocol, when):
    group = Group(ramjet, "SYNC_MASTER", 0, slaveTimeout=1000)
    master = group.master
    with closing(Peer(master)) as peer, master.connect() as client:
        if when == "later":
            if protocol == "classic":
                peer.report(0)
            else:
                peer.join()
                peer.put(ACK, bytes(8), LEVEL)
            wait_until("it to count", lambda: in_sync(master))
        waiting = client.submit(send_request("t", b"m"))
        if protocol == "classic":
            peer.report(1 << 30)
        elif when == "later":
            peer.put(ACK, struct.pack(">q", 1 << 30), LEVEL)
        else:
            peer.hello(end=1 << 30)
            peer.put(DIGEST, bytes(8))
            assert peer.take()[0] == REFUSAL
        peer.wait_dropped()
        assert client.response(waiting).code in (11, 12)
        wait_caught_up(master, group.add_slave())
        client.send("t", b"real")


def test_a_report_from_inside_a_record_confirms_nothing_of_it(master):
    with closing(Peer(master)) as peer, master.connect() as client:
        peer.report(0)
        wait_until("it to count", lambda: in_sync(master))
        waiting = client.submit(send_request("t", b"m"))
        size = 0
        while not size:
            offset, size = struct.unpack(">qI", peer.stream.read(12))
        peer.report(offset + size - 1)
        assert client.response(waiting).code == Response.FLUSH_SLAVE_TIMEOUT


def test_a_slave_counts_only_once_it_is_level(master):
    with closing(Peer(master)) as peer:
        peer.join()
        peer.put(ACK, bytes(8))
        wait_until("it to be listed", lambda: status(master)["replicas"])
        store_alone(master)


def test_a_slave_with_other_bytes_is_told_to_start_over(master):
    end = store_alone(master)
    with closing(Peer(master)) as first, closing(Peer(master)) as second:
        epochs = json.loads(first.hello()[2][52:])["epochs"]
        assert json.loads(second.hello(end=end, epochs=epochs)[2][52:])["commonEnd"] == end
        second.put(DIGEST, struct.pack(">q", 1))
        assert second.take()[0] == START_OVER


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": 2}, b"only version 1"),
        ({"secret": "guess"}, b"differ in haSecret"),
        ({"group": "DefaultCluster/broker-b"}, b"same brokerClusterName and brokerName"),
        ({"segmentBytes": 4096}, b"mappedFileSizeCommitLog"),
        ({"token": 5}, b"only one of master and slave has etcdEndpoints"),
        ({"role": "SYNC_MASTER"}, b"not master and slave"),
        ({"start": 9}, b"malformed"),
        ({"epochs": [2, 1, 0, 1, 1, 0]}, b"malformed"),
    ],
)
def test_a_stranger_is_told_why_not(master, changes, words):
    with closing(Peer(master)) as peer:
        kind, _, reason = peer.hello(**changes)
        assert kind == REFUSAL
        assert words in reason
    master.wait_logged(words.decode())


def test_bad_frames_end_only_their_connection(master):
    offset = b"\6\1\0\0\0\1tg" + struct.pack(">qq", 1 << 20, 0)
    faults = [
        ("failed its checksum", lambda peer: peer.put(ACK, bytes(8), spoil=1)),
        ("no frame", lambda peer: peer.socket.sendall(b"\xff" * 12)),
        ("cannot be expanded", lambda peer: peer.put(ACK, b"\x7f\xff\xff\xff!", LZ4)),
        ("out of turn", lambda peer: peer.put(LOG, bytes(24))),
        ("is impossible", lambda peer: peer.put(CHANGES, offset)),
        ("only a master may", lambda peer: peer.put(CHANGES, b"\3\1\0\0\0\0t")),
    ]
    for number, (words, commit) in enumerate(faults):
        if number == len(faults) // 2:
            master.restart()  # Its log takes only so many such lines at a time.
        with closing(Peer(master)) as peer:
            peer.join()
            commit(peer)
            peer.wait_dropped()
        master.wait_logged(words)
    store_alone(master)


def test_the_log_is_compressed_on_request(master):
    store_alone(master, bytes(50_000))
    with closing(Peer(master)) as peer:
        peer.join(compress=True)
        while (frame := peer.take())[0] != LOG:
            continue
        assert frame[1] & LZ4
        assert len(frame[2]) < 1000


def test_silent_connections_do_not_keep_a_slave_out(ramjet):
    group = Group(ramjet, slaves=0)
    peers = [Peer(group.master) for _ in range(40)]
    wait_caught_up(group.master, group.add_slave())
    for peer in peers:
        peer.close()


def test_the_secret_keeps_others_out_and_is_never_shown(ramjet):
    secret = "correct horse"
    group = Group(ramjet, haSecret=secret)
    master = group.master
    send(master, b"private")
    for guess in ("wrong", None):
        stranger = group.add_slave(haSecret=guess)
        wait_problem(stranger, "differ in haSecret")
        assert status(stranger)["maxLogOffset"] == 0
    with closing(Peer(master)) as peer:
        peer.report(0)
        assert peer.stream.read() == b""
    master.wait_logged("see haAllowClassic")
    assert bodies(group.slave) == [b"private"]
    shown = call(master, request(Request.GET_BROKER_CONFIG)).body.decode()
    assert "haSecret=***" in shown
    assert secret not in shown + master.log()

    master.stop()
    master.settings["haAllowClassic"] = True
    with closing(Peer(master.start())) as peer:
        peer.report(0)
        offset, size = struct.unpack(">qI", peer.stream.read(12))
        assert (offset, b"private" in peer.stream.read(size)) == (0, True)


def test_a_slave_with_a_secret_does_not_fall_back_to_the_classic_protocol(ramjet):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        slave = ramjet.broker(brokerRole="SLAVE", brokerId=1, haMasterAddress=address, haSecret="s")
        wait_problem(slave, "see haAllowClassic")
        with silent.accept()[0] as connection, connection.makefile("rb") as stream:
            assert stream.read() == struct.pack(">q", -1)


def test_a_classic_slave_whose_position_has_expired_is_dropped_with_a_reason(ramjet):
    small = {"mappedFileSizeCommitLog": SMALL_SEGMENT, "storeMaxBytes": 3 * SMALL_SEGMENT}
    master = Group(ramjet, slaves=0, cleanResourceInterval=50, **small).master
    send(master, *numbered(60, 5000))
    wait_until("segments to expire", lambda: status(master)["minLogOffset"])
    with closing(Peer(master)) as peer:
        peer.report(100)
        assert peer.stream.read() == b""
    master.wait_logged("has expired here; empty its store")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"brokerRole": "SLAVE"}, "a slave needs a number of its own"),
        ({"brokerId": 1}, "for a slave, set brokerRole=SLAVE"),
        ({"brokerRole": "SLAVE", "brokerId": 1}, "needs namesrvAddr or haMasterAddress"),
        ({"brokerRole": "SLAVE", "brokerId": 1, "haMasterAddress": "m"}, "as host:port"),
        ({"brokerRole": "SYNC_MASTER", "haListenPort": -1}, "needs its slaves"),
        ({"etcdEndpoints": "127.0.0.1:2379"}, "as http://host:port"),
        ({"etcdEndpoints": "http://127.0.0.1:1,http://127.0.0.1:2"}, "with ';' between them"),
        ({"haSecret": "******"}, "write the secret itself"),
        ({"enableControllerMode": True}, "set etcdEndpoints"),
    ],
)
def test_settings_that_cannot_work_are_refused(ramjet, settings, words):
    broker = ramjet.broker(start=False, **settings)
    broker.launch()
    assert broker.wait_exit() == 1
    assert words in broker.log()
