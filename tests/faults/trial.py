"""One group's run: faults in turn under the workload, a quiet end, and the checker's verdict."""

import itertools
import random
import time
import traceback
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field

from support.waiting import wait_until

from .checker import check
from .group import QUEUES, TOPIC, Group
from .history import Kind, Place, clock
from .nemesis import FAULTS, Bout, force_promotion
from .workload import Workload, text_of

LONGEST_WAIT_S = 5  # Of a delayed or timed message.
DRAIN_S = 60


@dataclass
class Plan:
    """The `faults` come in random orders, all of them and until there have been `failovers`."""

    name: str
    flush: str
    faults: list[str]
    failovers: int = 0
    replication: str = "failover"


@dataclass
class Outcome:
    faults: Counter = field(default_factory=Counter)
    failovers: Counter = field(default_factory=Counter)
    acknowledged: Counter = field(default_factory=Counter)
    acknowledged_by: Counter = field(default_factory=Counter)
    read_by: Counter = field(default_factory=Counter)
    unacknowledged: int = 0
    stored: int = 0
    bytes_lost_to_power_cuts: int = 0
    violations: dict[str, list[str]] = field(default_factory=dict)
    error: str = ""


class Trial:
    def __init__(self, plan, number, directory, library, drivers, seed):
        self.plan = plan
        self.outcome = Outcome()
        self._chance = random.Random(f"{seed} {plan.name}")
        self._directory = directory
        self._group = Group(number, directory, library, plan.flush, plan.replication == "failover")
        self._workload = Workload(self._group, drivers, f"{seed} {plan.name}")
        self._history = self._workload.history

    def run(self):
        try:
            with closing(self._workload), self._group:
                self._play()
        except Exception:
            self.outcome.error = traceback.format_exc()
            self._note(self.outcome.error)
        self._count()
        return self.outcome

    def _play(self):
        self._group.start()
        self._group.wait("the first route", self._ready)
        self._workload.start()
        master = self._await_recovery(Counter())
        for name in self._schedule():
            master = self._strike(name, master)
        self._drain()
        self.outcome.violations = check(self._history)
        if self.outcome.violations:
            self._group.freeze()

    def _schedule(self):
        for turn in itertools.count():
            for name in self._chance.sample(self.plan.faults, len(self.plan.faults)):
                if turn > 0 and self.outcome.failovers.total() >= self.plan.failovers:
                    return
                yield name
            if self.plan.failovers and not self.outcome.failovers.total():
                raise RuntimeError("none of these faults causes a failover")

    def _strike(self, name, master):
        progress = self._workload.progress.copy()
        bout = Bout(self._group, self._workload, self._chance, master, self._note)
        self._workload.hurry(0.2)
        bout.linger(0.11, 0.15)
        self._note(f"== {name}; the master is {master}")
        (force_promotion if name == "force-promotion" else FAULTS[name])(bout)
        self._note("heal")
        self._group.heal()
        master = self._await_recovery(progress)
        masters = [*bout.masters, master]
        self.outcome.faults[name] += 1
        self.outcome.failovers[name] += sum(a is not b for a, b in itertools.pairwise(masters))
        self.outcome.bytes_lost_to_power_cuts += bout.lost_bytes
        return master

    def _ready(self):
        master = self._group.whole()
        return master if master and self._group.routed(master) else None

    def _await_recovery(self, earlier):
        """Each official producer must succeed again, and each consumer must have read something
        since the progress was `earlier`. Returns the master."""
        progress = self._workload.progress
        self._group.wait("the group to be whole, writable and in both routes", self._ready)
        self._note("whole")
        time.sleep(self._chance.uniform(0.2, 1.2))
        before = {name: progress[name] for name in self._workload.producers}
        before |= {name: earlier[name] for name in self._history.subscribers}
        for name, count in before.items():
            self._workload.check_alive()
            self._group.wait(f"{name} to go on", lambda n=name, c=count: progress[n] > c)
        return self._group.wait("the group to be whole", self._ready)

    def _drain(self):
        """Waits for what is owed. What has not come by then is for the checker to name."""
        self._workload.stop_sending()
        self._note("no more sends")
        time.sleep(LONGEST_WAIT_S)
        history, final = self._history, {}
        waiting = (Kind.DELAYED, Kind.TIMED, Kind.COMMITTED)
        owed = {send.body for send in history.sends if send.acknowledged and send.kind in waiting}

        def settled():
            time.sleep(1)
            master = self._group.wait("the group to be whole", self._ready)
            end = master.status()["maxLogOffset"]
            history.master = str(master)
            _read_on(master, final)
            history.queues = {history.master: final}
            reads = history.reads.copy()
            consumed = all(
                final.keys() <= {read.place for read in reads if read.reader == subscriber}
                for subscriber in history.subscribers
            )
            ends = {member.status().get("confirmedLogOffset") for member in self._group.members}
            return consumed and owed <= set(final.values()) and ends == {end} and (master, end)

        with suppress(TimeoutError):
            wait_until("the end", settled, DRAIN_S if self.plan.replication == "failover" else 0)
        self._workload.stop_reading()
        self._group.wait("the replicas to fall quiet", self._take_stock)

    def _take_stock(self):
        """Reads every replica anew, and returns whether all stood at one log offset meanwhile."""

        def ends():
            statuses = [member.status() for member in self._group.members]
            return {s.get(key) for s in statuses for key in ("maxLogOffset", "confirmedLogOffset")}

        before = ends()
        if len(before) > 1:
            return False
        for member in self._group.members:
            self._history.queues[str(member)] = _read_on(member, {})
            self._history.logs[str(member)] = member.log_bytes(*before)
        return ends() == before

    def _count(self):
        outcome, history = self.outcome, self._history
        for send in history.sends:
            outcome.acknowledged[send.kind] += send.acknowledged
            outcome.acknowledged_by[send.body.partition("/")[0]] += send.acknowledged
            outcome.unacknowledged += not send.acknowledged
        outcome.read_by.update(read.reader for read in history.reads)
        outcome.stored = len(history.queues.get(history.master, ()))

    def _note(self, text):
        with (self._directory / "nemesis.log").open("a") as log:
            print(clock(time.time()), text, file=log)


def _read_on(member, queues):
    with member.connect() as connection:
        for queue in range(QUEUES):
            start = sum(place.queue == queue for place in queues)
            for record in connection.pull_all(TOPIC, queue, start):
                queues[Place(queue, record.queue_offset)] = text_of(record.body)
    return queues
