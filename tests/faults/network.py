"""Hosts in network namespaces on one bridge, and the links between them that can be cut.

All of it lives in the namespaces that `isolated` makes, which have no way out and end with their
first process. The clients run in that outer namespace. So does the suite, which reaches each host
at a second address that no cut affects.
"""

import os
import socket
import subprocess
from dataclasses import dataclass


def isolated(*command):
    """`command`, as root of new namespaces."""
    namespaces = ["--user", "--map-root-user", "--net", "--mount", "--pid", "--mount-proc"]
    return ["setpriv", "--pdeathsig", "KILL", "unshare", *namespaces, "--kill-child", *command]


def settle_in():
    """Prepare the namespaces of `isolated`. It refuses to touch any others."""
    if os.getpid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError("this must be the first process of namespaces of its own")
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    _ip("link set lo up")


def _ip(*commands, wrapper=()):
    subprocess.run([*wrapper, "ip", "-batch", "-"], input="\n".join(commands).encode(), check=True)


@dataclass(frozen=True)
class Host:
    name: str
    ip: str
    control_ip: str
    wrapper: tuple[str, ...] = ()


class Network:
    def __init__(self, number):
        self._number = number
        self._bridge = f"net{number}"
        self.clients = Host("clients", f"10.{number}.0.1", f"10.{number}.1.1")
        self.hosts = [self.clients]
        _ip(f"link add name {self._bridge} type bridge", *_addressing(self.clients, self._bridge))
        rule = "ip saddr . ip daddr @cut drop"
        chains = "".join(
            f"chain {hook}_hook {{ type filter hook {hook} priority 0; {rule}; }}\n"
            for hook in ("forward", "input", "output")
        )
        cut = "set cut { type ipv4_addr . ipv4_addr; }"
        self._nft(f"table bridge {self._bridge} {{\n{cut}\n{chains}}}")

    def add_host(self, name):
        last = len(self.hosts) + 1
        link = f"{self._bridge}-{last}"
        addresses = (f"10.{self._number}.{subnet}.{last}" for subnet in (0, 1))
        host = Host(name, *addresses, ("nsenter", f"--net=/run/netns/{link}"))
        self.hosts.append(host)
        _ip(
            f"netns add {link}",
            f"link add name {link} type veth peer name eth0 netns {link}",
            f"link set dev {link} master {self._bridge} up",
        )
        _ip("link set lo up", *_addressing(host, "eth0"), wrapper=host.wrapper)
        return host

    def cut(self, senders, receivers, both_ways=True):
        """Drop, in silence, what any of the senders sends to any of the receivers."""
        pairs = {(sender.ip, receiver.ip) for sender in senders for receiver in receivers}
        pairs |= {pair[::-1] for pair in pairs if both_ways}
        elements = ", ".join(" . ".join(pair) for pair in pairs)
        self._nft(f"add element bridge {self._bridge} cut {{ {elements} }}")

    def heal(self):
        self._nft(f"flush set bridge {self._bridge} cut")

    @staticmethod
    def _nft(script):
        subprocess.run(["nft", "--file", "-"], input=f"{script}\n".encode(), check=True)


def _addressing(host, device):
    addresses = [f"address add {ip}/24 dev {device}" for ip in (host.ip, host.control_ip)]
    return [*addresses, f"link set dev {device} up"]
