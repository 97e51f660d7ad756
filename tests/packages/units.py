"""Runs a server as its systemd unit says, with strace in place of the filter of system calls."""

import os
import re
import shlex
import signal
import socket
import subprocess
from collections import defaultdict
from contextlib import contextmanager
from functools import cache

from packages.machine import DEADLINE_S, child_of

SERVERS = ("ramjet-namesrv", "ramjet-broker")


@cache
def calls_in(name):
    """The system calls of one of systemd's groups, or just that one."""
    if not name.startswith("@"):
        return {name}
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
    return set().union(*map(calls_in, re.findall(r"^ +([@\w-]+)$", listing, re.MULTILINE)))


class Unit:
    def __init__(self, machine, prefix, name):
        self.machine = machine
        self.name = name
        self.path = f"{prefix}/lib/systemd/system/{name}.service"
        self._settings = defaultdict(list)
        for key, value in re.findall(r"^(\w+)=(.*)", machine.path(self.path).read_text(), re.M):
            self._settings[key].append(value)
        self.command = shlex.split(self["ExecStart"])

    def __getitem__(self, key):
        (value,) = self._settings[key]
        return value

    def allowed_calls(self):
        allowed = set()
        for line in self._settings["SystemCallFilter"]:
            calls = set().union(*map(calls_in, line.removeprefix("~").split()))
            allowed = allowed - calls if line.startswith("~") else allowed | calls
        return allowed

    @contextmanager
    def running(self):
        """From its notice of readiness to a clean stop, within what the unit allows."""
        user, state = self["User"], f"/var/lib/{self['StateDirectory']}"
        self.machine.run("install", "-d", "-o", user, "-g", user, state)
        trace, notices = f"{state}/trace", f"/run/{self.name}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
            listener.bind(str(self.machine.path(notices)))
            self.machine.path(notices).chmod(0o666)
            listener.settimeout(DEADLINE_S)
            process = self.machine.start(
                *("strace", "--daemonize", "--follow-forks", f"--output={trace}", *self.command),
                user=user,
                environment={"NOTIFY_SOCKET": notices},
                umask=int(self["UMask"], 8),
            )
            serves = {b"READY=1", b"STATUS=Serving"}
            while set(listener.recv(4096).splitlines()) != serves:
                pass
            server = child_of(process.pid)
            yield server
            os.kill(server, signal.SIGTERM)
            assert process.wait(DEADLINE_S) == 0
        self.machine.path(notices).unlink()
        self._check(self.machine.path(trace).read_text())

    def _check(self, trace):
        calls = set(re.findall(r"^\d+ +(\w+)\(", trace, re.MULTILINE))
        assert "accept4" in calls
        assert calls - self.allowed_calls() == set()
        families = set(re.findall(r" socket(?:pair)?\((\w+)", trace))
        assert families - set(self["RestrictAddressFamilies"].split()) == set()
        assert "PROT_WRITE|PROT_EXEC" not in trace
        written = re.findall(r' openat\(AT_FDCWD, "(/[^"]*)", O_(?:WRONLY|RDWR)', trace)
        writable = (f"/var/lib/{self['StateDirectory']}/", *self._settings["ReadWritePaths"])
        thread_names = "/proc/self/"
        assert [path for path in written if not path.startswith((*writable, thread_names))] == []


@contextmanager
def serving(machine, prefix):
    """Both servers. Yields their process ids."""
    namesrv, broker = (Unit(machine, prefix, name) for name in SERVERS)
    with namesrv.running() as namesrv_pid, broker.running() as broker_pid:
        yield namesrv_pid, broker_pid
