"""One table of the comparison, with its targets, its method and its plot."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

from ..operating import Result
from ..report import Check, bullets, checks_table, spread, table
from . import chart


class Row(NamedTuple):
    heading: str
    figure: str
    style: str = ",.0f"
    plotted: bool = False


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    results: Mapping[str, Result]
    rows: Sequence[Row]
    checks: Sequence[Check]
    notes: Sequence[str]

    def markdown(self) -> str:
        results = self.results.values()
        rows = [
            [row.heading, *(spread(r.samples.get(row.figure, []), row.style) for r in results)]
            for row in self.rows
        ]
        headings = ["Median (least to most)", *(result.label for result in results)]
        figures = table(headings, [row for row in rows if any(row[1:])])
        return "\n\n".join(filter(None, (figures, checks_table(self.checks), bullets(self.notes))))

    def put_in(self, page: Path) -> None:
        """Replace what lies between this section's marks in the page."""
        block, text = find_block(page, self.name), self.markdown()
        if panels := [self._panel(row) for row in self.rows if row.plotted]:
            plot = page.with_name(f"compare-{self.name}.svg")
            plot.write_text(chart.draw(panels), encoding="utf-8")
            text = f"![{self.title}]({plot.name})\n\n{text}"
        before, after = block.string[: block.start(1)], block.string[block.end(1) :]
        page.write_text(f"{before}\n\n{text}\n\n{after}", encoding="utf-8")

    def _panel(self, row: Row) -> chart.Panel:
        bars = {r.label: r.samples.get(row.figure, []) for r in self.results.values()}
        return chart.Panel(row.heading, row.style, {k: v for k, v in bars.items() if v})


def find_block(page: Path, name: str) -> re.Match[str]:
    begin, end = f"<!-- compare: {name} -->", "<!-- end -->"
    block = re.search(f"{begin}(.*?){end}", page.read_text(encoding="utf-8"), re.DOTALL)
    if not block:
        raise RuntimeError(f"{page} needs '{begin}', with '{end}' after it")
    return block


def among(results: Mapping[str, Result], *prefixes: str) -> dict[str, Result]:
    return {key: result for key, result in results.items() if key.startswith(prefixes)}


def ratio(
    what: str,
    figure: str,
    results: Mapping[str, Result],
    rival: str,
    limit: float | None,
    ours: str = "ramjet",
) -> list[Check]:
    """Our median over that of the best rival with such a key; nothing unless both have run.

    A rate has to reach its limit, and any other figure has to stay below it.
    """
    rivals = [r for r in among(results, rival).values() if r.samples.get(figure)]
    if ours not in results or not rivals:
        return []
    is_rate = figure.endswith("per_s")
    best = (max if is_rate else min)(rivals, key=lambda result: median(result.samples[figure]))
    value = median(results[ours].samples[figure]) / median(best.samples[figure])
    return [Check(f"{what}: {results[ours].label} / {best.label}", value, limit, is_rate)]
