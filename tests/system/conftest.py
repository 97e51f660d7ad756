"""Fixtures for the tests that hold only Ramjet's broker to its promises."""

import os
import subprocess
from pathlib import Path

import pytest

from compat.drivers import JAVA, Driver
from compat.shop import Shop
from support.certificates import Site
from support.servers import Servers


@pytest.fixture
def ramjet(tmp_path):
    """Starts Ramjet's servers, whatever --server says, and ends them after the test."""
    with Servers("ramjet", tmp_path) as started:
        yield started


@pytest.fixture
def broker(ramjet):
    return ramjet.broker()


@pytest.fixture
def client(broker):
    """A connection to `broker`, which has the topic "t" with four queues."""
    with broker.connect() as connection:
        connection.create_topic("t")
        yield connection


@pytest.fixture(scope="module", params=JAVA)
def shop(request, tmp_path_factory):
    """One cluster and one JVM for all of a file's tests, for each release line of Apache's."""
    directory = tmp_path_factory.mktemp("shop")
    with Shop() as shop:
        driver = Driver(request.param, directory / "driver", ["-DAPACHE_LOG_LEVEL=ERROR"])
        shop.callback(driver.close)
        yield shop.open(request.param, driver, directory)


@pytest.fixture
def site(tmp_path):
    """Certificates for TLS, which the test may overwrite."""
    return Site(tmp_path)


class Faults:
    """Switches for what tests/support/interposer.c does to a server."""

    def __init__(self, library, directory):
        directory.mkdir()
        self._directory = directory
        self.environment = {"LD_PRELOAD": str(library), "RAMJET_INTERPOSER_DIR": str(directory)}

    def on(self, fault):
        (self._directory / fault).touch()

    def off(self, fault):
        (self._directory / fault).unlink()

    def set_clock_ahead(self, seconds):
        self.on("clock_ahead")
        os.truncate(self._directory / "clock_ahead", round(seconds * 1000))

    def broker(self, servers, namesrvs=(), **settings):
        """Starts a broker that obeys these switches."""
        broker = servers.broker(namesrvs, start=False, **settings)
        broker.environment = self.environment
        return broker.start()


@pytest.fixture(scope="session")
def interposer(tmp_path_factory):
    library = tmp_path_factory.mktemp("interposer") / "interposer.so"
    source = Path(__file__).parents[1] / "support" / "interposer.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


@pytest.fixture
def faults(interposer, tmp_path):
    return Faults(interposer, tmp_path / "faults")
