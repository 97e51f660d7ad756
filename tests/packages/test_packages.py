"""Ramjet as an operator gets it, on a machine that cannot see the checkout."""

import re
import subprocess
from pathlib import Path

import pytest

from packages.machine import DEADLINE_S, HAS_REAL_USERS
from packages.units import SERVERS, Unit, calls_in, serving
from support.servers import BUILD_DIR, SOURCE_DIR

# Small segments, since the machine's disk is memory. A name, so that the resolver runs.
SETTINGS = """
brokerIP1 = 127.0.0.1
brokerIP2 = 127.0.0.1
namesrvAddr = localhost:9876
mappedFileSizeCommitLog = 16777216
"""
RAMJET = ("ramjet", f"--timeout={DEADLINE_S}s")
only_the_deb = pytest.mark.parametrize("prefix", ["deb"], indirect=True)


def configure(machine, prefix):
    conf = machine.path(Unit(machine, prefix, "ramjet-broker").command[-1])
    conf.write_text(conf.read_text() + SETTINGS)
    return conf


def visit(machine, *command):
    return machine.run(*command, user="visitor")


def consume(machine):
    return sorted(visit(machine, *RAMJET, "consume", "orders", "--until=now").split())


def test_it_sends_and_consumes_without_root(machine, prefix):
    assert not machine.path(SOURCE_DIR).exists()
    conf = configure(machine, prefix)
    with serving(machine, prefix) as pids:
        for pid in pids:
            status = Path(f"/proc/{pid}/status").read_text()
            assert re.search(r"^Uid:\t[1-9].*^CapEff:\t0+$", status, re.MULTILINE | re.DOTALL)
        visit(machine, *RAMJET, "send", "orders", "one", "two")
        assert consume(machine) == ["one", "two"]
        visit(machine, *RAMJET, "config", "set", "fileReservedTime=168")
        assert re.search(r"^fileReservedTime ?= ?168$", conf.read_text(), re.MULTILINE)
        page = visit(machine, "curl", "--fail", "--silent", "127.0.0.1:10913/uplot/uPlot.esm.js")
        assert "function uPlot" in page
    assert machine.path("/var/lib/ramjet/store/commitlog").is_dir()


@pytest.mark.parametrize("prefix", ["deb", "tarball"], indirect=True)
def test_systemd_finds_the_units_sound_and_confined(machine, prefix):
    units = [Unit(machine, prefix, name).path for name in SERVERS]
    # A key that it does not know is only a warning.
    verify = ("sh", "-c", 'systemd-analyze verify --man=no "$@" 2>&1', "sh")
    assert machine.run(*verify, *units) == ""
    machine.run("systemd-analyze", "security", "--offline=yes", "--threshold=20", *units)


@only_the_deb
def test_the_filter_allows_each_system_call_that_the_broker_links(machine, prefix):
    """Those on paths that no traced run takes, too."""
    unit = Unit(machine, prefix, "ramjet-broker")
    symbols = machine.run("nm", "--dynamic", "--undefined-only", unit.command[0])
    linked = set(re.findall(r" (\w+)@GLIBC", symbols)) & calls_in("@known")
    assert "accept4" in linked
    made_with_other_calls = {"gethostname", "getpagesize", "nice", "setrlimit"}
    assert linked - made_with_other_calls - unit.allowed_calls() == set()


@only_the_deb
def test_the_package_enables_nothing_and_keeps_secrets_from_other_users(machine, prefix):
    assert list(machine.path("/etc/systemd").glob("system/*/ramjet*")) == []
    for path in (machine.path("/var/lib/ramjet"), *machine.path("/etc").glob("ramjet/**/*")):
        assert path.stat().st_mode & 0o007 == 0
        if HAS_REAL_USERS:
            assert str(path.stat().st_uid) == machine.account("ramjet")[0]


@only_the_deb
def test_the_shipped_accounts_need_only_a_secret(machine, prefix):
    conf = configure(machine, prefix)
    conf.write_text(conf.read_text().replace("#aclEnable", "aclEnable"))
    accounts = conf.with_name("plain_acl.yml")
    accounts.write_text(accounts.read_text().replace("secretKey:", "secretKey: long-enough", 1))
    send = (*RAMJET, "send", "orders", "one")
    with serving(machine, prefix):
        visit(machine, *send, "--access-key=operator", "--secret-key=long-enough")
        assert machine.start(*send, user="visitor").wait() == 3


@only_the_deb
@pytest.mark.parametrize("action", ["--install", "--remove", "--purge"])
def test_the_store_outlives_the_package(machine, prefix, action):
    conf = configure(machine, prefix)
    settings = conf.read_text()
    with serving(machine, prefix):
        visit(machine, *RAMJET, "send", "orders", "kept")

    machine.run("dpkg", action, "/media/ramjet.deb" if action == "--install" else "ramjet")
    assert machine.path("/usr/bin/ramjet-broker").exists() == (action == "--install")
    assert conf.parent.exists() == (action != "--purge")
    machine.run("dpkg", "--install", "/media/ramjet.deb")
    if action == "--purge":
        configure(machine, prefix)
    assert conf.read_text() == settings
    with serving(machine, prefix):
        assert consume(machine) == ["kept"]


@only_the_deb
def test_programs_build_with_the_development_package(machine, prefix):
    for library, example in {"store": "append_and_read", "client": "send_sync"}.items():
        source = f"/usr/share/doc/libramjet-dev/examples/{example}.c"
        build = f"cc {source} $(pkg-config --cflags --libs ramjet-{library}) -o /tmp/{example}"
        visit(machine, "sh", "-c", build)
    assert visit(machine, "/tmp/append_and_read", "/tmp/store", "one") == "0: one\n"


def test_the_packages_declare_what_the_build_needs():
    control = (SOURCE_DIR / "packaging/debian/control").read_text()
    declared = set(re.findall(r"^ ([\w.+-]+)(?: \(.*\))?,$", control, re.MULTILINE))
    needed = set(re.findall(r"\b[\w-]+-dev\b", (SOURCE_DIR / "configure.ac").read_text()))
    assert "liblmdb-dev" in needed
    assert needed - declared == {"libc6-dev"}  # Debian takes it for granted.


def test_lintian_finds_no_error():
    # The maintainer's address is a placeholder.
    options = ("--allow-root", "--fail-on=error", "--suppress-tags=bogus-mail-host")
    subprocess.run(["lintian", *options, *BUILD_DIR.glob("deb/*.deb")], check=True)
