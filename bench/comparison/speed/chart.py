"""Panels of bars, two abreast. A bar is a median, and the line on it goes from least to most."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from ..svg import BLUE, GREY, box, document, text

PANEL_WIDTH, LABEL_WIDTH, BAR_MAX_WIDTH = 440, 150, 220
MARGIN, TITLE_HEIGHT, BAR_HEIGHT = 14, 26, 17


class Panel(NamedTuple):
    title: str
    style: str
    bars: Mapping[str, Sequence[float]]


def draw(panels: Sequence[Panel]) -> str:
    shapes: list[str] = []
    top = 0
    for first in range(0, len(panels), 2):
        pair = panels[first : first + 2]
        for column, panel in enumerate(pair):
            shapes += _draw_panel(panel, MARGIN + column * PANEL_WIDTH, top + TITLE_HEIGHT)
        top += TITLE_HEIGHT + MARGIN + max(len(panel.bars) for panel in pair) * BAR_HEIGHT
    return document(min(len(panels), 2) * PANEL_WIDTH + MARGIN, top + MARGIN, shapes)


def _draw_panel(panel: Panel, x: int, y: int) -> Iterator[str]:
    """Bars start at zero and carry their values, so there is no axis."""
    yield text(x, y, panel.title, 'font-weight="bold"')
    scale = BAR_MAX_WIDTH / (max(map(max, panel.bars.values()), default=0) or 1)
    left = x + LABEL_WIDTH
    for number, (label, samples) in enumerate(panel.bars.items()):
        top = y + MARGIN // 2 + number * BAR_HEIGHT
        least, middle, most = (pick(samples) * scale for pick in (min, median, max))
        yield text(left - 6, top + 11, label, 'text-anchor="end"')
        yield box(left, top, middle, BAR_HEIGHT - 3, BLUE if label == "Ramjet" else GREY)
        yield box(left + least, top + 6, most - least, 2, "#222")
        yield text(left + most + 5, top + 11, format(median(samples), panel.style))
