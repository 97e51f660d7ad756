"""Masters and slaves, as an operator sees them."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .servers import Broker, Server
from .waiting import wait_until
from .wire import Command, request

PROMOTE, REPLICA_STATUS, PURGE_TOPIC = 29001, 29002, 29003


def ha_address(master: Broker) -> str:
    return f"127.0.0.1:{master.settings['haListenPort']}"


def call(server: Server, command: Command) -> Command:
    with server.connect() as connection:
        return connection.call(command)


def status(broker: Broker) -> Any:
    """Empty while the broker is between two roles."""
    try:
        return call(broker, request(REPLICA_STATUS)).ok().json()
    except ConnectionError:
        return {}


def promote(broker: Broker, force: bool = False) -> Command:
    return call(broker, request(PROMOTE, force=force))


def in_sync(master: Broker) -> set[str]:
    return {slave["address"] for slave in status(master).get("replicas", ()) if slave["inSync"]}


def wait_caught_up(master: Broker, *slaves: Broker) -> None:
    def caught_up() -> bool:
        replicas = status(master).get("replicas", ())
        level = {each["address"] for each in replicas if each["inSync"] and not each["lagBytes"]}
        return level >= {slave.address for slave in slaves}

    wait_until(f"the slaves of {master.address} to catch up", caught_up)


def wait_problem(broker: Broker, text: str) -> None:
    wait_until(f"the problem '{text}'", lambda: text in status(broker).get("problem", ""))


@contextmanager
def paused(server: Server) -> Iterator[None]:
    os.kill(server.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, server.pid, os.WSTOPPED | os.WNOWAIT)
    try:
        yield
    finally:
        if server.running:
            os.kill(server.pid, signal.SIGCONT)
