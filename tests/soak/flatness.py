"""What the broker's process holds, and the rule by which that is flat.

The median of the last quarter of the samples may exceed that of the second quarter by the
allowance. The first quarter is left for caches to fill. Medians pass over what comes and goes.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

from support.servers import Server

ALLOWANCES = {"RssAnon, KiB": 1024, "Descriptors": 8, "Threads": 1, "Mappings": 8}


def sample(server: Server) -> dict[str, int]:
    process = Path(f"/proc/{server.pid}")
    return {
        "RssAnon, KiB": server.memory_bytes() >> 10,
        "Descriptors": len(os.listdir(process / "fd")),
        "Threads": len(os.listdir(process / "task")),
        "Mappings": (process / "maps").read_bytes().count(b"\n"),
    }


@dataclass(frozen=True)
class Trend:
    name: str
    quarters: list[int]
    peak: int

    @property
    def growth(self) -> int:
        return self.quarters[3] - self.quarters[1]

    @property
    def is_flat(self) -> bool:
        return self.growth <= ALLOWANCES[self.name]


def trends(samples: Sequence[Mapping[str, int]]) -> list[Trend]:
    """Of at least four samples."""
    count = len(samples)
    quarters = [samples[count * part // 4 : count * (part + 1) // 4] for part in range(4)]
    return [
        Trend(
            name,
            [median_low(each[name] for each in quarter) for quarter in quarters],
            max(each[name] for each in samples),
        )
        for name in ALLOWANCES
    ]
