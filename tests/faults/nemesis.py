"""The faults. Each begins on a whole group, and is healed when its function returns.

The seed decides their order, victims, directions and lengths. It cannot decide how the processes
are scheduled, so a run with the same seed is alike and not the same.
"""

import time
from contextlib import suppress

from .group import ETCD_KEYS, LEASE_S

FAULTS = {}


def fault(function):
    FAULTS[function.__name__.replace("_", "-")] = function
    return function


class Bout:
    """What a fault works with. `slave` is the victim of a fault that wants one, `other` is not."""

    def __init__(self, group, workload, chance, master, note):
        self.group = group
        self.chance = chance
        self.note = note
        self.master = master
        self.slaves = [member for member in group.members if member is not master]
        self.slave, self.other = chance.sample(self.slaves, 2)
        self.masters = [master]
        self.lost_bytes = 0
        self._workload = workload

    def cut(self, ours, theirs, both_ways=True):
        """Takes servers or hosts. A cut that is one way goes in either direction."""
        sides = [[getattr(each, "host", each) for each in side] for side in (ours, theirs)]
        if not both_ways:
            self.chance.shuffle(sides)
        names = [",".join(host.name for host in side) for side in sides]
        self.note(f"cut {names[0]} {'<->' if both_ways else '->'} {names[1]}")
        self.group.network.cut(*sides, both_ways)

    def isolate(self, member, both_ways=True):
        rest = [host for host in self.group.network.hosts if host != member.host]
        self.cut([member], rest, both_ways)

    def kill(self, member):
        self.note(f"kill {member}")
        member.kill()

    def pause(self, member):
        self.note(f"pause {member}")
        member.pause()

    def wipe(self, member):
        self.kill(member)
        member.disk.wipe()

    def cut_power(self, *members):
        """Their peers hear nothing of it, not even that the connections are gone."""
        for member in members:
            member.pause()
        for member in members:
            self.isolate(member)
            member.kill()
            lost_bytes = member.disk.cut_power()
            self.lost_bytes += lost_bytes
            self.note(f"power cut on {member} takes {lost_bytes} bytes of log")

    def linger(self, least_s=0.0, most_s=LEASE_S * 1.5):
        time.sleep(self.chance.uniform(least_s, most_s))

    def await_successor(self, among=None):
        """Wait until one of the slaves has become the master, and has acknowledged a send."""
        successor = self.group.wait(
            "a new master", lambda: self.group.writable(among or self.slaves)
        )
        self.masters.append(successor)
        self.note(f"{successor} is the master")
        self.await_service(*(among or self.slaves))
        return successor

    def await_service(self, *members):
        self._await_more("a send to be acknowledged", [f"writer-{each}" for each in members])

    def await_reads(self, *members):
        self._await_more("a message to be read", [f"reader-{each}" for each in members])

    def await_shrinking(self):
        def shrunk():
            replicas = self.master.status().get("replicas", [])
            return sum(replica["inSync"] for replica in replicas) < 2

        self.group.wait("the in-sync set to shrink", shrunk)
        self.await_service(*self.group.members)

    def _await_more(self, what, clients):
        def count():
            return sum(self._workload.progress[client] for client in clients)

        before = count()
        self.group.wait(what, lambda: count() > before)


@fault
def kill_master(bout):
    bout.kill(bout.master)
    bout.await_successor()


@fault
def restart_master(bout):
    """It is back while its lease lasts."""
    bout.kill(bout.master)


@fault
def kill_slave(bout):
    bout.kill(bout.slave)
    bout.await_shrinking()


@fault
def kill_two_masters(bout):
    """The second dies while the first is still catching up with it."""
    bout.kill(bout.master)
    second = bout.await_successor()
    bout.master.launch()
    bout.linger(most_s=0.3)
    bout.kill(second)
    bout.await_successor([member for member in bout.group.members if member is not second])


@fault
def pause_master(bout):
    bout.pause(bout.master)
    bout.await_successor()


@fault
def stall_master(bout):
    """It wakes at about the time of the election."""
    bout.pause(bout.master)
    bout.linger(LEASE_S * 0.6, LEASE_S * 1.4)


@fault
def pause_slave(bout):
    bout.pause(bout.slave)
    bout.await_shrinking()


@fault
def isolate_master(bout):
    bout.isolate(bout.master)
    bout.await_successor()
    bout.linger(most_s=1)


@fault
def isolate_master_one_way(bout):
    bout.isolate(bout.master, both_ways=False)
    bout.await_successor()
    bout.linger(most_s=1)


@fault
def split_brokers(bout):
    """The master keeps its lease, and can have nothing confirmed."""
    bout.cut([bout.master], bout.slaves, both_ways=bout.chance.random() < 0.5)
    bout.linger(least_s=LEASE_S)


@fault
def split_then_kill_master(bout):
    """It comes back with a tail that no other has."""
    bout.cut([bout.master], bout.slaves, both_ways=bout.chance.random() < 0.5)
    bout.linger(0.3, LEASE_S)
    bout.kill(bout.master)
    bout.await_successor()


@fault
def tempt_stale_slave(bout):
    """For a while, the only member that can stand for election is one that is out of the set."""
    bout.cut([bout.master], [bout.slave], both_ways=bout.chance.random() < 0.5)
    bout.await_shrinking()
    bout.cut([bout.other], [bout.group.etcd_host])
    bout.kill(bout.master)
    bout.linger(LEASE_S * 1.5, LEASE_S * 2)
    bout.group.network.heal()
    bout.await_successor()


@fault
def cut_master_from_etcd(bout):
    bout.cut([bout.master], [bout.group.etcd_host], both_ways=bout.chance.random() < 0.5)
    bout.await_successor()


@fault
def cut_master_from_clients(bout):
    """And from the name servers."""
    outside = [bout.group.network.clients, *bout.group.namesrvs]
    bout.cut([bout.master], outside, both_ways=bout.chance.random() < 0.5)
    bout.linger(least_s=1)


@fault
def fail_over_behind_name_server(bout):
    """One name server hears of the change late."""
    bout.cut([bout.chance.choice(bout.group.namesrvs)], bout.group.members)
    kill_master(bout)


@fault
def lose_etcd(bout):
    """Sends and reads must go on, long after the lease has run out."""
    bout.chance.choice([bout.group.etcd.kill, bout.group.etcd.pause])()
    bout.linger(LEASE_S * 1.5, LEASE_S * 2)
    bout.await_service(*bout.group.members)
    bout.await_reads(*bout.group.members)


@fault
def lose_etcd_and_master(bout):
    bout.group.etcd.kill()
    bout.linger(most_s=1)
    bout.kill(bout.master)
    bout.group.etcd.launch()
    bout.await_successor()


@fault
def wipe_etcd(bout):
    """The master must put the group's state back."""
    etcd = bout.group.etcd
    etcd.kill()
    etcd.wipe()
    etcd.start()
    bout.group.wait("the state to be restored", lambda: all(map(etcd.get, ETCD_KEYS)))


@fault
def wipe_master(bout):
    """It is back at once, empty, under its old name."""
    bout.wipe(bout.master)
    bout.master.launch()
    bout.await_successor()


@fault
def wipe_slave_and_kill_master(bout):
    """The set still lists the empty one, and it is the first to be able to stand."""
    bout.cut([bout.other], [bout.group.etcd_host])
    bout.pause(bout.master)
    bout.wipe(bout.slave)
    bout.kill(bout.master)
    bout.slave.launch()
    bout.linger(LEASE_S * 1.25, LEASE_S * 1.75)
    bout.group.network.heal()
    bout.await_successor()


@fault
def damage_master(bout):
    """It is back at once, with a bad byte in a message that it has acknowledged."""
    confirmed = bout.group.wait("its status", bout.master.status)["confirmedLogOffset"]
    bout.kill(bout.master)
    bout.note(f"damage at log offset {bout.master.damage_log(confirmed)}")
    bout.master.launch()
    bout.await_successor()


@fault
def restore_master_from_backup(bout):
    """The backup is of a clean stop, shortly before it became the master."""
    bout.slave.stop()
    bout.slave.disk.back_up()
    bout.slave.launch()
    bout.group.wait("the group to be whole", bout.group.whole)
    bout.group.wait("the handover to be accepted", lambda: _is_promoted(bout.slave))
    bout.await_successor([bout.slave])
    bout.group.wait("the group to be whole", bout.group.whole)
    bout.kill(bout.slave)
    bout.slave.disk.restore()
    bout.slave.launch()
    bout.await_successor([bout.master, bout.other])


@fault
def hand_over(bout):
    bout.note(f"promote {bout.slave}")
    bout.group.wait("the handover to be accepted", lambda: _is_promoted(bout.slave))
    bout.await_successor()


def _is_promoted(slave):
    """A busy machine can keep it out of the set for a moment."""
    with suppress(ConnectionError):
        return slave.status().get("writable") or slave.promote().code == 0


@fault
def stop_master(bout):
    bout.note(f"stop {bout.master}")
    bout.master.stop()
    bout.await_successor()


@fault
def power_cut_master(bout):
    """It is back at once. Under ASYNC_FLUSH it has lost messages that it had acknowledged."""
    bout.cut_power(bout.master)


@fault
def power_cut_slave_and_kill_master(bout):
    bout.cut([bout.other], [bout.group.etcd_host])
    bout.pause(bout.master)
    bout.cut_power(bout.slave)
    bout.kill(bout.master)
    bout.group.network.heal()
    bout.cut([bout.other], [bout.group.etcd_host])
    bout.slave.launch()
    bout.linger(LEASE_S * 1.25, LEASE_S * 1.75)
    bout.group.network.heal()
    bout.await_successor()


@fault
def power_cut_all(bout):
    """Only SYNC_FLUSH promises to survive it. etcd and the name servers are killed too."""
    bout.cut_power(*bout.group.members)
    for server in (bout.group.etcd, *bout.group.namesrvs):
        server.kill()


@fault
def storm(bout):
    """Faults that take no bytes, on top of each other and in the midst of recoveries."""
    group, chance = bout.group, bout.chance
    for _ in range(10):
        member, peer = chance.sample(group.members, 2)
        blow = chance.choice(["heal", "heal", "kill", "pause", "cut", "cut etcd", "promote"])
        if blow == "heal":
            bout.note("heal")
            group.heal()
        elif blow.startswith("cut"):
            far = group.etcd_host if blow == "cut etcd" else peer
            bout.cut([member], [far], both_ways=chance.random() < 0.5)
        elif member.running and blow == "promote":
            bout.note(f"promote {member}")
            with suppress(OSError):
                member.promote(timeout_s=0.5)  # It may well be refused.
        elif member.running:
            (bout.kill if blow == "kill" else bout.pause)(member)
        bout.linger(most_s=LEASE_S * 0.75)


def force_promotion(bout):
    """What an operator does when an asynchronous master is gone. It loses messages."""
    bout.cut([bout.master], bout.slaves)
    for _ in range(5):
        bout.await_service(bout.master)
    bout.await_reads(bout.master)
    bout.kill(bout.master)
    bout.slave.promote(force=True).ok()
    for key in ("brokerId", "brokerRole"):
        ours, theirs = bout.master.settings, bout.slave.settings
        ours[key], theirs[key] = theirs[key], ours[key]
    bout.await_successor()
