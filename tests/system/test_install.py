"""What `make install` puts in place, used as someone without the source tree would use it."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.servers import BUILD_DIR, SOURCE_DIR
from support.waiting import wait_until

SERVERS = ("ramjet-broker", "ramjet-namesrv")
PROGRAMS = ("ramjet", *SERVERS)
CONFS = ("broker.conf", "namesrv.conf", "plain_acl.yml")
LIBRARIES = {"ramjet-store": ("store.h",), "ramjet-client": ("client.h", "consumer.h")}
HEADERS = ("base.h", *(header for headers in LIBRARIES.values() for header in headers))
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def make(*arguments):
    # The make that runs the tests must not pass its jobs and variables on.
    environment = os.environ | {"MAKEFLAGS": ""}
    return run("make", "--silent", *arguments, cwd=BUILD_DIR, env=environment)


def install(root):
    """Installs under `root`, and returns the directories that configure chose, as moved there."""
    make("install", f"DESTDIR={root}")
    places = {
        name: Path(f"{root}{make(f'--eval=show: ; @echo $({name}dir)', 'show').strip()}")
        for name in ("bin", "lib", "include", "sysconf", "data", "man", "systemdunit", "sysusers")
    }
    return SimpleNamespace(root=root, **places)


def files_under(root):
    return {path for path in root.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install(tmp_path_factory.mktemp("installed"))


def pkg_config(installed, *options, library="ramjet-store"):
    environment = os.environ | {
        "PKG_CONFIG_LIBDIR": str(installed.lib / "pkgconfig"),
        "PKG_CONFIG_PATH": "",
        "PKG_CONFIG_SYSROOT_DIR": str(installed.root),
    }
    return run("pkg-config", *options, library, env=environment).split()


def man_pages(installed):
    commands = re.findall(r"^  ([a-z]+)  +[A-Z]", run(installed.bin / "ramjet", "--help"), re.M)
    return ["ramjet", *(f"ramjet-{command}" for command in commands)]


def test_these_files_are_installed_and_no_others(installed):
    suffixes = ("la", "so", "so.0", "so.0.0.0")
    assert files_under(installed.root) == {
        *(installed.bin / name for name in PROGRAMS),
        *(installed.include / "ramjet" / name for name in HEADERS),
        *(installed.lib / f"lib{name}.{suffix}" for name in LIBRARIES for suffix in suffixes),
        *(installed.lib / "pkgconfig" / f"{name}.pc" for name in LIBRARIES),
        *(installed.sysconf / "ramjet" / name for name in CONFS),
        *(installed.systemdunit / f"{name}.service" for name in SERVERS),
        installed.sysusers / "ramjet.conf",
        *(installed.man / "man8" / f"{name}.8" for name in SERVERS),
        installed.data / "bash-completion" / "completions" / "ramjet",
        installed.data / "ramjet" / "alerts.yml",
        *(installed.man / "man1" / f"{page}.1" for page in man_pages(installed)),
    }


@pytest.mark.parametrize("program", PROGRAMS)
def test_an_installed_program_runs(installed, program):
    assert program in run(installed.bin / program, "--help")


@pytest.mark.parametrize("role", ["broker", "namesrv"])
def test_a_shipped_file_suggests_only_keys_that_exist(installed, role):
    text = (installed.sysconf / "ramjet" / f"{role}.conf").read_text()
    suggested = set(re.findall(r"^#?([\w.]+) =", text, re.MULTILINE))
    known = set(re.findall(r"--([\w.]+)", run(installed.bin / f"ramjet-{role}", "--help")))
    assert "bindAddress" in suggested
    assert suggested - known == set()


def test_an_edited_broker_conf_outlives_install_and_uninstall(tmp_path):
    conf = install(tmp_path).sysconf / "ramjet" / "broker.conf"
    conf.write_text("brokerName = mine\n")
    make("install", f"DESTDIR={tmp_path}")
    make("uninstall", f"DESTDIR={tmp_path}")
    assert files_under(tmp_path) == {conf}
    assert conf.read_text() == "brokerName = mine\n"


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_library_exports_exactly_what_its_headers_declare(installed, name):
    headers = [installed.include / "ramjet" / header for header in LIBRARIES[name]]
    code = run("gcc", "-E", "-P", *pkg_config(installed, "--cflags", library=name), *headers)
    declared = set(re.findall(r"\b(rj_\w+)\(", re.sub(r"typedef[^;]*;", "", code)))
    library = installed.lib / f"lib{name}.so"
    exported = set(run("nm", "--dynamic", "--defined-only", "--just-symbols", library).split())
    assert len(declared) > 20
    assert exported == declared


def test_the_library_brings_no_event_loop_or_socket(installed):
    library = installed.lib / "libramjet-store.so"
    loaded = set(re.findall(r"\b(lib[\w-]+)\.so", run("ldd", library)))
    assert "liblmdb" in loaded
    assert "libev" not in loaded
    imported = run("nm", "--dynamic", "--undefined-only", "--just-symbols", library)
    assert re.findall(r"^(?:ev_|socket\b|rj_).*", imported, re.MULTILINE) == []


def test_the_client_brings_no_store_and_lacks_nothing(installed):
    library = installed.lib / "libramjet-client.so"
    assert "liblmdb" not in run("ldd", library)
    imported = run("nm", "--dynamic", "--undefined-only", "--just-symbols", library)
    assert re.findall(r"^rj_.*", imported, re.MULTILINE) == []


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("language", [("gcc", "-xc", "-std=c99"), ("g++", "-xc++", "-std=c++11")])
def test_a_header_compiles_alone(installed, language, header):
    source = f"#include <ramjet/{header}>\nrj_status status = RJ_OK;\n"
    run(*language, *STRICT, "-fsyntax-only", *pkg_config(installed, "--cflags"), "-", input=source)


def test_cxx_links_with_the_library(installed, tmp_path):
    source = "#include <ramjet/store.h>\nint main() { return rj_store_close(nullptr, nullptr); }\n"
    flags = pkg_config(installed, "--cflags", "--libs")
    run("g++", "-xc++", "-", *flags, "-o", tmp_path / "program", input=source)
    run(tmp_path / "program", env={"LD_LIBRARY_PATH": installed.lib})


def build_example(installed, name, directory):
    """Builds ./example outside the tree, with the libraries that its opening comment names."""
    source = shutil.copy(SOURCE_DIR / "examples" / f"{name}.c", directory)
    comment = Path(source).read_text().partition("*/")[0]
    library = "ramjet-store" if "ramjet-store" in comment else "ramjet-client"
    flags = pkg_config(installed, "--cflags", "--libs", library=library)
    flags += re.findall(r"(?<= )-(?:l\w+|pthread)", comment)
    run("gcc", "-std=gnu11", *STRICT, source, *flags, "-o", "example", cwd=directory)
    return source


@pytest.mark.parametrize("name", sorted(path.stem for path in SOURCE_DIR.glob("examples/*.c")))
def test_an_example_builds(installed, tmp_path, name):
    build_example(installed, name, tmp_path)
    assert "libramjet-" in run("readelf", "--dynamic", tmp_path / "example")


def greetings(broker):
    with broker.connect() as connection:
        return sorted(r.body for q in range(4) for r in connection.pull_all("greetings", q))


@pytest.mark.parametrize("name", sorted(path.stem for path in SOURCE_DIR.glob("examples/send_*.c")))
def test_a_producer_example_sends_its_arguments(installed, broker, client, tmp_path, name):
    client.create_topic("greetings")
    with broker.connect_namesrv() as namesrv:
        wait_until("the route", lambda: namesrv.route("greetings"))
    build_example(installed, name, tmp_path)
    environment = {"LD_LIBRARY_PATH": installed.lib, "NAMESRV_ADDR": broker.namesrv_address}
    run("./example", "one", "two", cwd=tmp_path, env=environment)
    wait_until("the messages", lambda: greetings(broker) == [b"one", b"two"])


def test_the_outbox_example_sends_later_what_it_could_not_send(installed, ramjet, tmp_path):
    build_example(installed, "outbox_producer", tmp_path)
    broker = ramjet.broker(start=False)
    environment = {"LD_LIBRARY_PATH": installed.lib, "NAMESRV_ADDR": broker.namesrv_address}
    there = {"cwd": tmp_path, "env": environment}
    refused = subprocess.run(["./example", "one"], capture_output=True, text=True, **there)
    assert (refused.returncode, "no name server answers" in refused.stderr) == (1, True)
    broker.start()
    run("./example", "two", **there)
    run("./example", **there)
    assert greetings(broker) == [b"one", b"two"]


def test_the_store_example_keeps_its_messages(installed, tmp_path):
    source = build_example(installed, "append_and_read", tmp_path)
    there = {"cwd": tmp_path, "env": {"LD_LIBRARY_PATH": installed.lib}}

    assert run("./example", "store", "one", "two", **there) == "0: one\n1: two\n"
    assert run("./example", "store", "three", **there) == "0: one\n1: two\n2: three\n"

    refused = subprocess.run(["./example", source, "four"], capture_output=True, text=True, **there)
    assert refused.returncode == 1
    assert source in refused.stderr
