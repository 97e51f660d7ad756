"""What a part of the comparison works with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..measure import Plan, Runner
from ..subjects import BrokerSubject, Subject, TunedApache

TUNED = "apache4-tuned"
BROKERS = ("ramjet", "apache4", TUNED, "apache5")
NAMES = (*BROKERS, "floor", "kafka", "nats")

S = TypeVar("S", bound=Subject)
R = TypeVar("R", bound=Runner)


@dataclass(frozen=True)
class Stage:
    plan: Plan
    names: Sequence[str]  # Of the servers that were asked for.
    apache_settings: Mapping[str, object]
    directory: Path
    stack: ExitStack

    def own(self, subject: S) -> S:
        """It is ended with the part."""
        self.stack.callback(subject.discard)
        return subject

    def broker(self, name: str, **settings: object) -> BrokerSubject:
        directory = self.directory / f"{name}-{len(list(self.directory.iterdir()))}"
        core = self.plan.server_core
        if name == TUNED:
            return self.own(TunedApache(directory, core, self.apache_settings, **settings))
        return self.own(BrokerSubject(name, directory, core, self.apache_settings, **settings))

    def prepare(self, runner: Runner) -> None:
        """Start and warm it. A rival that stays cold voids the run, before anything is timed."""
        runner.start()
        runner.warm_up()
        is_rival = runner.subject.name not in ("ramjet", "floor")
        if is_rival and self.plan.warm_up_max_s and not runner.result.steady:
            label = runner.subject.label
            raise RuntimeError(f"{label} was still warming up, so the ratios would flatter Ramjet")

    def alternate(self, runners: Iterable[R], turn: Callable[[R], None]) -> None:
        for runner in list(runners) * self.plan.rounds:
            turn(runner)

    def measure(self, runners: Sequence[Runner]) -> None:
        for runner in runners:
            self.prepare(runner)
        self.alternate(runners, lambda runner: runner.take_turn())
