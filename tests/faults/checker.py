"""Holds a history to the promises of a group with failover."""

import os
from collections import defaultdict

from .history import Kind, clock


def check(history):
    """Maps the name of each rule that is broken to a line for each case."""
    final = history.queues[history.master]
    found = {name: list(rule(history, final)) for name, rule in RULES.items()}
    return {name: cases for name, cases in found.items() if cases}


def _lost(history, final):
    held = set(final.values())
    for send in history.sends:
        if send.acknowledged and send.kind != Kind.ROLLED_BACK:
            kept = final.get(send.place) == send.body if send.place else send.body in held
            if not kept:
                where = send.place or "any offset"
                yield f"{send.body} ({send.kind}, sent at {clock(send.time)}) is not at {where}"


def _two_values(history, final):
    witnesses = defaultdict(dict)
    for send in history.sends:
        if send.place:
            witnesses[send.place][send.body] = f"acknowledged at {clock(send.time)}"
    for read in history.reads:
        witnesses[read.place].setdefault(read.body, f"read by {read.reader} at {clock(read.time)}")
    for place, body in final.items():
        witnesses[place].setdefault(body, "in the end")
    for place, values in sorted(witnesses.items()):
        if len(values) > 1:
            yield f"{place} is " + ", and ".join(f"{body} {how}" for body, how in values.items())


def _vanished(history, final):
    for read in sorted(history.reads, key=lambda read: read.time):
        if final.get(read.place) != read.body:
            yield f"{read.reader} read {read.body} from {read.place} at {clock(read.time)}"


def _stored_twice(history, final):
    places = defaultdict(list)
    for place, body in final.items():
        places[body].append(str(place))
    for body, where in places.items():
        if len(where) > 1:
            yield f"{body} is at {' and '.join(where)}"


def _unsent(history, final):
    kinds = {send.body: send.kind for send in history.sends}
    for body in sorted({*final.values(), *(read.body for read in history.reads)}):
        if kinds.get(body, Kind.ROLLED_BACK) == Kind.ROLLED_BACK:
            yield f"{body} was {kinds.get(body, 'never sent')}"


def _skipped(history, final):
    for subscriber in history.subscribers:
        seen = {read.place for read in history.reads if read.reader == subscriber}
        for place in sorted(final.keys() - seen):
            yield f"{subscriber} never got {place}"


def _gaps(history, final):
    for place in sorted(final):
        if place.offset > 0 and place._replace(offset=place.offset - 1) not in final:
            yield f"nothing comes before {place}"


def _replicas_differ(history, final):
    for replica, queues in history.queues.items():
        if differences := queues.items() ^ final.items():
            yield f"{replica} differs from {history.master} at {min(differences)[0]}"
    for replica, log in history.logs.items():
        if log != (ours := history.logs[history.master]):
            alike = len(os.path.commonprefix([log, ours]))
            yield f"the log of {replica} differs from that of {history.master} at byte {alike}"


RULES = {
    "acknowledged and lost": _lost,
    "an offset with two values": _two_values,
    "consumed and vanished": _vanished,
    "stored or delivered twice": _stored_twice,
    "delivered though not sent or committed": _unsent,
    "skipped by a consumer group": _skipped,
    "a gap in a queue": _gaps,
    "replicas that differ": _replicas_differ,
}
