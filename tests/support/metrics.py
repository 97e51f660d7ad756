"""What a broker's /metrics says."""

import re
import subprocess

from .servers import Broker
from .web import Web

_SAMPLE = re.compile(r"(\w+)\{(.*)\} (\S+)")
_LABEL = re.compile(r'(\w+)="([^"]*)"')


class Scrape:
    def __init__(self, broker: Broker, key: str = "", secret: str = "") -> None:
        answer = Web(broker.http_port, key, secret).get("/metrics")
        assert answer.status == 200, answer.body
        self.text = answer.body.decode()
        self.names = set(re.findall(r"^# TYPE (\w+)", self.text, re.MULTILINE))
        self.samples: list[tuple[str, dict[str, str], float]] = []
        for line in self.text.split("\n"):
            if sample := _SAMPLE.fullmatch(line):
                labels = dict(_LABEL.findall(sample[2]))
                self.samples.append((sample[1], labels, float(sample[3])))

    def series(self, metric: str, /, **wanted: str) -> list[tuple[dict[str, str], float]]:
        return [
            (labels, value)
            for name, labels, value in self.samples
            if name == metric and wanted.items() <= labels.items()
        ]

    def value(self, metric: str, /, **wanted: str) -> float:
        """Of the one series that has these labels."""
        [(_, value)] = self.series(metric, **wanted)
        return value

    def by(self, label: str, metric: str, /, **wanted: str) -> dict[str, float]:
        """The values of the series that have these labels, which `label` must tell apart."""
        series = self.series(metric, **wanted)
        values = {labels[label]: value for labels, value in series}
        assert len(values) == len(series), series
        return values


def promtool(*arguments: object, stdin: str = "") -> None:
    """Runs it, and fails unless it is content."""
    command = ["promtool", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
