"""What a message costs each server under asynchronous flushing, and how long it takes."""

from collections.abc import Mapping, Sequence
from statistics import median

from .. import measure, operating, subjects
from ..kafka import Kafka
from ..measure import BATCHES, COALESCED_LARGE, COALESCED_SMALL, LONE, PULL, SENDS, Runner, Work
from ..nats import Nats
from ..operating import Result
from ..report import Check, apache_note
from ..subjects import FloorSubject
from .peer_runner import OWN_BATCHES, PeerRunner
from .section import Row, Section, among, ratio
from .stage import TUNED, Stage

STREAMS = (*SENDS, COALESCED_LARGE, COALESCED_SMALL)

# Of Apache's CPU and of the floor's, by the size of the body.
SEND_LIMITS = {1024: (1 / 5, 1.5), 128: (1 / 8, 1.75)}
PULL_LIMIT, LONE_LIMIT, RELAY_LIMIT = 1 / 4, 1.2, 1 / 5
IDLE_LIMIT_MIB, FIRST_ACK_LIMIT_S = 32, 1

RELAY_TURNS = 2  # A relay lasts as long as so many turns.
RELAY_WARM_UPS = 3
RELAY_RATE_WITHOUT_APACHE = 10_000


def run(stage: Stage) -> list[Section]:
    runners = [_runner(stage, name) for name in stage.names]
    peers = [runner for runner in runners if isinstance(runner, PeerRunner)]
    results = {runner.subject.name: runner.result for runner in runners}
    for runner in runners:
        if runner not in peers and runner.subject.name != TUNED:
            runner.time_starts()
    stage.measure(runners)
    relay_rate = _relay(stage, [runner for runner in runners if runner.subject.is_broker], results)
    for runner in runners:
        runner.finish()
    remoting = among(results, "ramjet", "apache", "floor")
    sections = [_streams(stage, remoting), _latency(stage, remoting, relay_rate), _size(remoting)]
    return [*sections, _peers(results, [peer.subject.note() for peer in peers])]


def _runner(stage: Stage, name: str) -> Runner:
    plan, place = stage.plan, (stage.directory / name, stage.plan.server_core)
    if name == "kafka":
        return PeerRunner(stage.own(Kafka(*place)), plan, (*SENDS, *BATCHES, *OWN_BATCHES))
    if name == "nats":
        return PeerRunner(stage.own(Nats(*place)), plan, SENDS)
    if name == "floor":
        return Runner(stage.own(FloorSubject(*place)), plan, (*STREAMS, LONE))
    return Runner(stage.broker(name), plan, (*STREAMS, LONE, *BATCHES, PULL))


def _relay(stage: Stage, brokers: Sequence[Runner], results: Mapping[str, Result]) -> int:
    """Returns the rate at which it was done."""
    tops = [median(r.samples[f"{SENDS[0].name}.per_s"]) for r in among(results, "apache").values()]
    rate = round(max(tops) / 2) if tops else RELAY_RATE_WITHOUT_APACHE
    duration_s = RELAY_TURNS * stage.plan.turn_s
    for broker in brokers:
        with broker.compiling_apart():
            for _ in range(min(RELAY_WARM_UPS, stage.plan.rounds - 1)):
                broker.relay(rate, duration_s)
    stage.alternate(
        brokers, lambda r: r.record_percentiles("relay", r.relay(rate, duration_s), "delivery")
    )
    return rate


def _cpu_rows(works: Sequence[Work]) -> list[Row]:
    return [Row(f"CPU per {w.label} (µs)", f"{w.name}.cpu_us", ".2f", True) for w in works]


def _rate_rows(works: Sequence[Work]) -> list[Row]:
    return [Row(f"Rate: {work.label} (1/s)", f"{work.name}.per_s") for work in works]


def _cpu_ratio(
    work: Work, results: Mapping[str, Result], rival: str, limit: float | None
) -> list[Check]:
    return ratio(f"CPU per {work.label}", f"{work.name}.cpu_us", results, rival, limit)


def _streams(stage: Stage, results: Mapping[str, Result]) -> Section:
    works, plan = (*STREAMS, PULL), stage.plan
    rows = [*_cpu_rows(works), *_rate_rows(works)]
    for work in (SENDS[0], COALESCED_LARGE):
        rows.append(Row(f"Server busy: {work.label}", f"{work.name}.server_busy", ".0%"))
    checks = []
    for work in STREAMS:
        for rival, limit in zip(("apache", "floor"), SEND_LIMITS[work.body_bytes], strict=True):
            checks += _cpu_ratio(work, results, rival, limit)
    checks += _cpu_ratio(PULL, results, "apache", PULL_LIMIT)
    setups = (
        f"{r.label}: {r.setup['flush']}, key index {r.setup['key_index']}" for r in results.values()
    )
    notes = [
        f"Each server has core {plan.server_core} and the generator core {plan.load_core}. The "
        f"servers alternate for {plan.rounds} round{'s' * (plan.rounds > 1)}, stopped while they "
        f"wait. In a round each work runs for {plan.turn_s:g} s, or until it has stored "
        f"{measure.TURN_BYTES >> 20} MiB.",
        f"One loopback connection carries the Java client's requests with JSON headers, over "
        f"{operating.QUEUES} queues. {operating.SENDS_IN_FLIGHT} sends are in flight, with unique "
        f"keys and random bodies. Pulls of 32, one in flight for each queue, go round "
        f"{plan.backlog:,} cached messages and check each record. Any refusal voids "
        f"the run, and a broker's offsets must equal the sends that were counted.",
        "All requests that are due are written together."
        if plan.coalesce
        else "Each request has a write call of its own, as in the Java client, and one generator "
        "then cannot keep a fast server busy. *Coalesced* requests are written together.",
        "CPU is the user and system time of the whole process. For sends it runs on past the last "
        "ack until the server is quiet, less what idling costs in that time. Kernel threads count "
        "for no server.",
        "Free memory is touched before each turn of single sends: a hypervisor may have taken it "
        "back, and would then charge every server more for a page than a send costs.",
        f"A server is warmed until {measure.STEADY_STEPS} steps have made a send less "
        f"than {measure.STEADY_GAIN:.0%} cheaper and its JIT compilers, if any, are under "
        f"{measure.STEADY_COMPILER_SHARE:.0%} busy.",
        f"As each says of itself. {'; '.join(setups)}.",
    ]
    if among(results, "apache"):
        notes.append(apache_note(stage.apache_settings))
    if TUNED in results:
        settings = " ".join(f"{k}={str(v).lower()}" for k, v in subjects.TUNED_SETTINGS.items())
        notes.append(
            f"*Tuned* adds `{settings}`: what Apache's guide advises, and smaller segments, since "
            "the pool locks five in memory. In place of the serial collector and `-Xmn`, it has "
            f"its start script's `{' '.join(subjects.TUNED_JAVA_OPTIONS)}`. A kill then loses "
            "acknowledged messages, but it counts for the targets all the same."
        )
    return Section("cost", "Sends and pulls", results, rows, checks, notes)


def _latency(stage: Stage, results: Mapping[str, Result], rate: int) -> Section:
    rows = [
        Row("One send in flight: median (µs)", f"{LONE.name}.p50_us", ",.1f", True),
        Row("One send in flight: p99 (µs)", f"{LONE.name}.p99_us"),
        Row("Send to consume: median (µs)", "relay.p50_us", plotted=True),
        Row("Send to consume: p99 (µs)", "relay.p99_us", plotted=True),
        Row("Send to consume: p99.9 (µs)", "relay.p999_us", plotted=True),
    ]
    checks = [
        *ratio("One send in flight, median", f"{LONE.name}.p50_us", results, "floor", LONE_LIMIT),
        *ratio("Send to consume, p99", "relay.p99_us", results, "apache", RELAY_LIMIT),
        *ratio("Send to consume, p99.9", "relay.p999_us", results, "apache", RELAY_LIMIT),
    ]
    why = ", half of the best Apache's rate," if among(results, "apache") else ""
    notes = [
        f"Sends of 1 KiB are scheduled at {rate:,} a second{why} for "
        f"{RELAY_TURNS * stage.plan.turn_s:g} s a round, after {measure.UNTIMED_S:g} s that do not "
        "count. A second connection keeps a long poll on each queue. The time runs from when a "
        "send was due until its message is read, and the generator never sleeps."
    ]
    return Section("latency", "Latency", results, rows, checks, notes)


def _size(results: Mapping[str, Result]) -> Section:
    rows = [
        Row("From exec to first ack (s)", "first_ack_s", ".3f"),
        Row("Anonymous memory, idle (MiB)", "idle_mib", ",.1f"),
        Row("Anonymous memory, after the run (MiB)", "loaded_mib", ",.1f"),
    ]
    limits = zip(rows, (FIRST_ACK_LIMIT_S, IDLE_LIMIT_MIB), strict=False)
    checks = [
        Check(row.heading, median(results["ramjet"].samples[row.figure]), limit)
        for row, limit in limits
        if "ramjet" in results
    ]
    notes = [
        "Starts are on an empty store, and the first send creates its topic. Idle memory is "
        "RssAnon half a second later; a JVM's depends on the heap that it is given."
    ]
    timed = {key: result for key, result in results.items() if "first_ack_s" in result.samples}
    return Section("size", "Starting and memory", timed, rows, checks, notes)


def _peers(results: Mapping[str, Result], notes: Sequence[str]) -> Section:
    # A send's figures for Ramjet and Apache stand in the first table.
    shown = {
        key: result if key in ("kafka", "nats") else _only_batches(result)
        for key, result in among(results, "ramjet", "apache", "kafka", "nats").items()
    }
    works = (*SENDS, *BATCHES, *OWN_BATCHES)
    rows = [row._replace(plotted=False) for row in (*_cpu_rows(works), *_rate_rows(works))]
    checks = [
        check
        for rival in ("kafka", "nats")
        for work in (*SENDS, *BATCHES)
        for check in _cpu_ratio(work, results, rival, 1 if work in SENDS else None)
    ]
    method = (
        f"A batch has {BATCHES[0].batch} messages. Kafka and NATS take their turns in the same "
        "rounds, each under its own benchmark client, and must hold what was sent. Their messages "
        "have no keys or properties, and they keep no index of keys. Batches, and in effect all of "
        "Kafka's turns, go into memory that has not been touched. A peer is warmed with bodies of "
        "128 bytes, and its CPU includes its idling while the client starts."
    )
    return Section("peers", "Kafka, NATS and batches", shown, rows, checks, [method, *notes])


def _only_batches(result: Result) -> Result:
    prefixes = tuple(f"{work.name}." for work in BATCHES)
    kept = {key: values for key, values in result.samples.items() if key.startswith(prefixes)}
    return Result(result.label, samples=kept)
