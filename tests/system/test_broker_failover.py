"""Failover through a real etcd, one rule at a time. tests/faults has them all at once."""

import json
import shutil
import subprocess
from contextlib import ExitStack, closing

import pytest

from support.codes import Response
from support.etcd import Etcd
from support.load import Load
from support.replica_groups import bodies, flip_byte, numbered, send
from support.replicas import call, in_sync, paused, promote, status, wait_caught_up, wait_problem
from support.waiters import arrived
from support.waiting import wait_until
from support.web import Web
from support.wire import pull_request, send_request

FIRST_SEGMENT = "commitlog/00000000000000000000"
STATE_KEY = "/ramjet/DefaultCluster/broker-a/state"


class Trio:
    def __init__(self, servers, etcd, count=3, **settings):
        self.etcd = etcd
        self.namesrv = servers.namesrv()
        settings = {"etcdEndpoints": etcd.url, "failoverLeaseSeconds": 2} | settings
        self.brokers = [
            servers.broker(
                [self.namesrv], brokerRole="SLAVE" if n else "SYNC_MASTER", brokerId=n, **settings
            )
            for n in range(count)
        ]
        with self.settle().connect() as connection:
            connection.create_topic("t")

    def master(self, among=None):
        def writable():
            return [each for each in among or self.running() if status(each).get("writable")]

        return wait_until("a master", writable)[0]

    def running(self):
        return [broker for broker in self.brokers if broker.running]

    def settle(self):
        """The master, once all others that run are in sync with it."""

        def settled():
            others = {broker.address for broker in self.running()}
            for broker in self.running():
                if in_sync(broker) == others - {broker.address} and self.seated() == others:
                    return broker
            return None

        return wait_until("all to be in sync", settled)

    def seated(self):
        state = json.loads(self.etcd.get(STATE_KEY) or "{}")
        return {member["address"] for member in state.get("inSync", ())}

    def routed_master(self):
        with self.namesrv.connect() as connection:
            addresses = connection.route("t")["brokerDatas"][0]["brokerAddrs"]
        return addresses.get(0, addresses.get("0"))


@pytest.fixture
def etcd(tmp_path):
    with Etcd(tmp_path / "etcd") as started:
        yield started


def test_a_slave_takes_over_and_the_master_returns_as_slave(etcd, ramjet):
    trio = Trio(ramjet, etcd)
    first, *slaves = trio.brokers
    with first.connect() as client:
        client.send("timers", b"timed", properties={"TIMER_DELAY_MS": "2000"})
    load = Load("t", queues=4, connections=2, count=1500)
    assert load.play(first, first.kill, after=500) >= 500
    second = trio.master(slaves)
    wait_until("the route", lambda: trio.routed_master() == second.address)
    assert load.play(second) == load.sends_per_round
    with second.connect() as client:
        assert [record.body for record in arrived(client, "timers", 1)] == [b"timed"]
    first.start()
    assert trio.settle() is second
    assert (status(second)["epoch"], status(first)["role"]) == (2, "SLAVE")
    end = status(second)["maxLogOffset"]
    for broker in trio.brokers:
        wait_until("its readers", lambda b=broker: status(b)["confirmedLogOffset"] == end)
        with broker.connect() as client:
            load.check(client)


def test_a_deposed_master_acknowledges_nothing_and_is_cut_back(etcd, ramjet):
    trio = Trio(ramjet, etcd)
    old, *slaves = trio.brokers
    send(old, b"shared")
    with old.connect() as client:
        with paused(old):
            waiting = client.submit(send_request("t", b"too late"))
            new = trio.master(slaves)
            assert send(new, b"in its place") == [1]
            etcd.pause()  # So that the old master does not learn of it.
        assert client.response(waiting).code == Response.SERVICE_NOT_AVAILABLE
        assert bodies(old) == [b"shared"]
        assert trio.routed_master() == new.address
    etcd.resume()
    new = trio.settle()
    wait_until("the cut", lambda: bodies(old) == [b"shared", b"in its place"])


def test_the_set_shrinks_in_etcd_first_and_never_below_two(etcd, ramjet):
    trio = Trio(ramjet, etcd, slaveTimeout=1000)
    master, second, third = trio.brokers
    etcd.pause()
    assert send(master, b"with the whole set, and no etcd") == [0]
    third.kill()
    assert call(master, send_request("t", b"held")).code == Response.SERVICE_NOT_AVAILABLE
    for broker in (master, second):
        assert status(broker)["maxLogOffset"] > status(broker)["confirmedLogOffset"]
        assert len(bodies(broker)) == 1
    second.restart()  # It has both on disk now, and must still hold one back.
    assert len(bodies(second)) <= 1
    etcd.resume()
    master = trio.settle()
    assert send(master, b"with two") == [2]
    (slave,) = (broker for broker in trio.running() if broker is not master)
    slave.kill()
    wait_problem(master, "minInSyncReplicas")
    assert "minInSyncReplicas" in Web(master.http_port).get("/readyz").error(503)
    assert call(master, send_request("t", b"m")).code == Response.SERVICE_NOT_AVAILABLE
    assert trio.seated() == {master.address, slave.address}
    assert len(bodies(master)) == 3
    third.start()
    assert send(trio.settle(), b"with another second") == [3]


def test_only_a_replica_that_is_in_sync_is_elected(etcd, ramjet):
    trio = Trio(ramjet, etcd)
    master, wiped, stale = trio.brokers
    stale.kill()
    trio.settle()
    send(master, b"on two")
    with paused(master):
        wiped.kill()
        master.kill()
    shutil.rmtree(wiped.store)
    for broker in (wiped.start(), stale.start()):
        wait_problem(broker, "this slave is not in sync")
        assert promote(broker).code == 604
    master.start()
    assert trio.settle() is master
    wait_until("the copy", lambda: bodies(wiped) == [b"on two"])


@pytest.mark.parametrize("flush", ["ASYNC_FLUSH", "SYNC_FLUSH"])
def test_a_reboot_unseats_a_replica_that_does_not_sync(etcd, ramjet, tmp_path, flush):
    trio = Trio(ramjet, etcd, 2, flushDiskType=flush)
    send(trio.brokers[0], b"m")
    boot_id = tmp_path / "boot_id"
    boot_id.write_text("00000000-0000-0000-0000-000000000000\n")
    mount = f'mount --bind {boot_id} /proc/sys/kernel/random/boot_id && exec "$@"'
    with ExitStack() as stack:
        for broker in trio.brokers:
            stack.enter_context(paused(broker))
        for broker in trio.brokers:
            broker.kill()
    for broker in trio.brokers:
        broker.wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
        broker.start()
    if flush == "ASYNC_FLUSH":
        for broker in trio.brokers:
            wait_problem(broker, "this slave is not in sync")
        promote(trio.brokers[1], force=True).ok()
    assert send(trio.settle(), b"next") == [1]


def test_handing_over_by_command_and_by_a_stop(etcd, ramjet):
    trio = Trio(ramjet, etcd, failoverLeaseSeconds=3600)
    first, second, third = trio.brokers
    send(first, b"0")
    promote(third).ok()
    assert trio.settle() is third
    send(third, b"1")
    third.stop()
    master = trio.master([first, second])
    send(master, b"2")
    assert bodies(master) == numbered(3)


def test_a_master_restores_what_etcd_has_lost(etcd, ramjet):
    trio = Trio(ramjet, etcd)
    first, second, _ = trio.brokers
    promote(second).ok()
    trio.settle()
    etcd.kill()
    etcd.wipe()
    first.restart()  # Now only the name server can tell it who is master.
    etcd.start()
    assert trio.settle() is second
    etcd.kill()
    etcd.wipe()
    first.kill()
    etcd.start()
    wait_problem(second, "etcd has lost")
    promote(second, force=True).ok()
    first.start()
    assert trio.settle() is second
    send(second, b"m")
    for broker in trio.brokers:
        broker.kill()
    etcd.delete(STATE_KEY)
    wait_problem(first.start(), "etcd has lost")  # Though it is the one set up as master.
    promote(second.start(), force=True).ok()
    assert send(trio.settle(), b"next") == [1]


def test_an_existing_pair_turns_failover_on_with_one_setting(etcd, ramjet):
    namesrv = ramjet.namesrv()
    master = ramjet.broker([namesrv])
    slave = ramjet.broker([namesrv], brokerRole="SLAVE", brokerId=1)
    send(master, *numbered(3))
    wait_caught_up(master, slave)
    for broker in (slave, master):
        broker.stop()
        broker.settings["etcdEndpoints"] = f"http://127.0.0.1:{etcd.port + 2}; {etcd.url}/"
        broker.start()
    wait_until("the master", lambda: status(master)["writable"])
    assert send(master, b"3") == [3]
    wait_until("the slave", lambda: bodies(slave) == numbered(4))


@pytest.mark.parametrize("loss", ["bad sector", "restored copy"])
def test_a_master_that_has_lost_messages_unawares_is_replaced(etcd, ramjet, tmp_path, loss):
    trio = Trio(ramjet, etcd, flushDiskType="SYNC_FLUSH", failoverLeaseSeconds=4)
    master, *slaves = trio.brokers
    with paused(master):
        shutil.copytree(master.store, tmp_path / "copy")
    send(master, *numbered(4, 100))
    for slave in slaves:
        wait_until("its readers", lambda s=slave: len(bodies(s)) == 4)
    master.kill()
    if loss == "bad sector":
        flip_byte(master.store / FIRST_SEGMENT, status(slaves[0])["maxLogOffset"] - 50)
    else:
        shutil.rmtree(master.store)
        shutil.move(tmp_path / "copy", master.store)
    master.launch()
    successor = trio.master(slaves)
    assert trio.settle() is successor
    assert send(successor, b"next") == [4]
    wait_until("the copy", lambda: bodies(master) == [*numbered(4, 100), b"next"])


def test_a_damaged_master_hands_over_and_copies_afresh(etcd, ramjet):
    trio = Trio(ramjet, etcd, 2)
    master, slave = trio.brokers
    send(master, *numbered(3, 100))
    flip_byte(master.store / FIRST_SEGMENT, 100)
    assert call(master, pull_request("t")).code == Response.SYSTEM_ERROR
    trio.master([slave])
    assert trio.settle() is slave
    wait_until("the copy", lambda: bodies(master) == numbered(3, 100))


def test_a_master_whose_disk_hangs_hands_over(etcd, ramjet, faults):
    trio = Trio(ramjet, etcd, flushDiskType="SYNC_FLUSH")
    ailing, *slaves = trio.brokers
    ailing.stop()
    ailing.environment = faults.environment
    ailing.start()
    if trio.settle() is not ailing:
        promote(ailing).ok()
    assert trio.settle() is ailing
    faults.on("syncs_hang")
    with ailing.connect() as client:
        client.submit(send_request("t", b"in doubt"))
        send(trio.master(slaves), b"m")
    faults.off("syncs_hang")
    trio.settle()


def test_a_group_finds_together_under_new_addresses(etcd, ramjet):
    trio = Trio(ramjet, etcd, 2)
    send(trio.brokers[0], b"0")
    for number, old in enumerate(trio.brokers):
        old.kill()
        trio.brokers[number] = moved = ramjet.broker([trio.namesrv], start=False)
        ports = {key: moved.settings[key] for key in ("listenPort", "haListenPort")}
        moved.settings = old.settings | ports
    for broker in trio.brokers:
        broker.start()
    assert send(trio.settle(), b"1") == [1]


def test_etcd_over_tls_with_a_client_certificate(ramjet, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /O=etcd"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True)
    etcd = Etcd(tmp_path / "etcd")
    etcd.url = etcd.url.replace("http:", "https:")
    files = {"CERT": certificate, "KEY": key, "TRUSTED_CA": certificate}
    etcd.wrapper = ["env", *(f"ETCD_{name}_FILE={path}" for name, path in files.items())]
    etcd.wrapper.append("ETCD_CLIENT_CERT_AUTH=true")
    with closing(etcd):
        etcd.launch()
        broker = ramjet.broker(etcdEndpoints=etcd.url, minInSyncReplicas=1)
        wait_problem(broker, "certificate")
        broker.stop()
        broker.settings |= {
            "etcdCaFile": certificate,
            "etcdCertFile": certificate,
            "etcdKeyFile": key,
        }
        broker.start()
        wait_until("it to found the group", lambda: status(broker)["writable"])
        assert send(broker, b"m") == [0]
