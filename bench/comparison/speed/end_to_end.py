"""What Apache's own benchmark producer and consumer get from each broker."""

from support.servers import NameServer

from .. import java_benchmark, process
from ..measure import SEND_LARGE, Runner
from ..operating import QUEUES
from .section import Row, Section, ratio
from .stage import BROKERS, Stage

TOPIC = "end_to_end"


class Host(Runner):
    def serve_tools(self, namesrv: str) -> None:
        plan, samples = self.plan, self.result.samples
        seconds = plan.rounds * java_benchmark.WINDOW_S
        with self._awake():
            self._create_topics([TOPIC])
            windows = java_benchmark.end_to_end(
                namesrv, TOPIC, plan.load_core, SEND_LARGE.body_bytes, seconds
            )
        for window in windows:
            for figure, value in window.items():
                samples[figure].append(value)


def run(stage: Stage) -> list[Section]:
    results = {}
    for name in (name for name in stage.names if name in BROKERS):
        namesrv = NameServer("ramjet", stage.directory / f"namesrv-{name}")
        namesrv.wrapper = process.pinned(stage.plan.load_core)
        with namesrv:
            host = Host(stage.broker(name, namesrvAddr=namesrv.address), stage.plan, [SEND_LARGE])
            stage.prepare(host)
            host.serve_tools(namesrv.address)
            host.subject.discard()
        results[f"{name}-java"] = host.result

    rows = [Row("Sent (1/s)", "sent_per_s"), Row("Consumed (1/s)", "consumed_per_s")]
    checks = ratio("Rate of sends", "sent_per_s", results, "apache", None, "ramjet-java")
    note = (
        f"Apache's `example.benchmark.Producer`, with {java_benchmark.PRODUCER_THREADS} threads, "
        f"sends 1 KiB messages to {QUEUES} queues while its `Consumer` reads them. Both share the "
        f"generator's core. A sample is {java_benchmark.WINDOW_S} s, once broker and tools are "
        "warm. The tools cannot be paused, so here the brokers follow each other and do not "
        "alternate."
    )
    return [Section("java", "Apache's benchmark tools", results, rows, checks, [note])]
