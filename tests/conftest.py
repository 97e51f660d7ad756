"""The switch that points the black-box tests at Ramjet or at Apache, and their common fixtures."""

import pytest

from support.servers import KINDS, Servers


def pytest_addoption(parser):
    parser.addoption("--server", choices=KINDS, default="ramjet", help="the servers under test")
    parser.addoption("--jobs", type=int, default=16, help="compat scenarios to play at once")


def pytest_report_header(config):
    return f"server: {config.getoption('server')}"


@pytest.fixture(scope="session")
def kind(pytestconfig):
    return pytestconfig.getoption("server")


@pytest.fixture
def servers(kind, tmp_path):
    """Starts servers of the kind under test, and ends them after the test."""
    with Servers(kind, tmp_path) as started:
        yield started
