"""The seed of a random run."""

import os
import random


def choose_seed() -> int:
    return int(os.environ.get("RAMJET_SEED") or random.randrange(1 << 32))
