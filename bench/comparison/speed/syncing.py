"""Sends that are acknowledged only once they are on the disk."""

from ..measure import COALESCED_LARGE, SEND_LARGE, Runner
from ..subjects import FloorSubject, Subject
from .section import Row, Section, ratio
from .stage import BROKERS, Stage

WORKS = (SEND_LARGE, COALESCED_LARGE)
RATE_LIMITS = {"apache": 3, "floor": 0.8}
APACHE_SETTINGS = {"useReentrantLockWhenPutMessage": True}


def run(stage: Stage) -> list[Section]:
    names = [name for name in stage.names if name in (*BROKERS, "floor")]
    runners = [Runner(_subject(stage, name), stage.plan, WORKS) for name in names]
    stage.measure(runners)
    for runner in runners:
        runner.finish()

    results = {f"{runner.subject.name}-sync": runner.result for runner in runners}
    rows = [Row(f"Rate: {work.label} (1/s)", f"{work.name}.per_s", plotted=True) for work in WORKS]
    rows += [Row(f"CPU per {work.label} (µs)", f"{work.name}.cpu_us", ".2f") for work in WORKS]
    checks = [
        check
        for work in WORKS
        for rival, limit in RATE_LIMITS.items()
        for check in ratio(
            f"Rate: {work.label}", f"{work.name}.per_s", results, rival, limit, "ramjet-sync"
        )
    ]
    note = (
        "As for sends and pulls, but the brokers have `flushDiskType=SYNC_FLUSH`, and the floor "
        "syncs in each turn before it acknowledges. Apache also has "
        "`useReentrantLockWhenPutMessage=true`, as its guide advises. 4.9 ignores "
        "`transientStorePoolEnable` in this mode."
    )
    return [Section("sync", "Synchronous flushing", results, rows, checks, [note])]


def _subject(stage: Stage, name: str) -> Subject:
    if name == "floor":
        return stage.own(FloorSubject(stage.directory / name, stage.plan.server_core, syncs=True))
    own = APACHE_SETTINGS if name != "ramjet" else {}
    return stage.broker(name, flushDiskType="SYNC_FLUSH", **own)
