"""What a part of the comparison works with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..measure import Plan, Runner
from ..subjects import BrokerSubject, Subject

BROKERS = ("ramjet", "apache4", "apache5")
NAMES = ("ramjet", "apache4", "apache4-tuned", "apache5", "floor", "kafka", "nats")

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
        return self.own(BrokerSubject(name, directory, core, self.apache_settings, **settings))

    def alternate(self, runners: Iterable[R], turn: Callable[[R], None]) -> None:
        for runner in list(runners) * self.plan.rounds:
            turn(runner)

    def measure(self, runners: Sequence[Runner]) -> None:
        for runner in runners:
            runner.start()
            runner.warm_up()
        self.alternate(runners, lambda runner: runner.take_turn())
