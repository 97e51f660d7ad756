"""Fixtures for the tests that hold only Ramjet's broker to its promises."""

import pytest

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
