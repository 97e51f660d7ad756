"""Plays the selected scenarios concurrently, and reports each as a test of its own.

Scenarios mostly wait for the clients' timers, so they all start when the first one is due, and each
test then awaits its own outcome. A scenario therefore takes `scene` and its parameters, and no
other fixture.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from compat.scene import Scene, Stage

# How many scenarios with servers of their own play at once. A crowd of starting JVMs would starve
# the clients past their fixed timeouts.
APACHE_JOBS = 3
RAMJET_JOBS = 10


@contextmanager
def timed(stage, item):
    """Note when a scenario began and how long it took, which pytest's durations cannot tell."""
    began = time.monotonic()
    try:
        yield
    finally:
        with (stage.directory / "times.txt").open("a") as times:
            print(
                f"{began - stage.began:.1f} {time.monotonic() - began:.1f} {item.name}", file=times
            )


def play(stage, item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    directory = stage.directory / re.sub(r"\W+", "-", item.name).strip("-")
    with timed(stage, item), Scene(stage, directory) as scene:
        try:
            item.function(scene=scene, **parameters)
        except Exception as error:
            error.add_note("\n  ".join(["Logs:", *map(str, scene.logs())]))
            raise


@pytest.fixture(scope="package")
def outcomes(request, kind, tmp_path_factory):
    items = [item for item in request.session.items if "outcomes" in item.fixturenames]
    items.sort(key=lambda item: item.get_closest_marker("lengthy") is None)
    with Stage(kind, tmp_path_factory.mktemp("compat")) as stage:
        stage.start_drivers()
        pool = ThreadPoolExecutor(request.config.getoption("jobs"))
        server_pool = ThreadPoolExecutor(APACHE_JOBS if kind != "ramjet" else RAMJET_JOBS)

        def submit(item):
            chosen = server_pool if item.get_closest_marker("starts_servers") else pool
            return chosen.submit(play, stage, item)

        futures = {item: submit(item) for item in items}
        yield futures
        for future in futures.values():
            future.cancel()
        pool.shutdown()
        server_pool.shutdown()


@pytest.fixture
def scene(request, outcomes):
    return outcomes[request.node]


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    pyfuncitem.funcargs["scene"].result()
    return True
