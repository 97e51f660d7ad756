"""What `make install` puts in place, used as someone without the source tree would use it."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.servers import BUILD_DIR, SOURCE_DIR

PROGRAMS = ("ramjet", "ramjet-broker", "ramjet-namesrv")
HEADERS = ("base.h", "store.h")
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
        for name in ("bin", "lib", "include", "sysconf")
    }
    return SimpleNamespace(root=root, **places)


def files_under(root):
    return {path for path in root.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install(tmp_path_factory.mktemp("installed"))


def pkg_config(installed, *options):
    environment = os.environ | {
        "PKG_CONFIG_LIBDIR": str(installed.lib / "pkgconfig"),
        "PKG_CONFIG_PATH": "",
        "PKG_CONFIG_SYSROOT_DIR": str(installed.root),
    }
    return run("pkg-config", *options, "ramjet-store", env=environment).split()


def test_these_files_are_installed_and_no_others(installed):
    suffixes = ("la", "so", "so.0", "so.0.0.0")
    assert files_under(installed.root) == {
        *(installed.bin / name for name in PROGRAMS),
        *(installed.include / "ramjet" / name for name in HEADERS),
        *(installed.lib / f"libramjet-store.{suffix}" for suffix in suffixes),
        installed.lib / "pkgconfig" / "ramjet-store.pc",
        installed.sysconf / "ramjet" / "broker.conf",
    }


@pytest.mark.parametrize("program", PROGRAMS)
def test_an_installed_program_runs(installed, program):
    assert program in run(installed.bin / program, "--help")


def test_an_edited_broker_conf_outlives_install_and_uninstall(tmp_path):
    conf = install(tmp_path).sysconf / "ramjet" / "broker.conf"
    conf.write_text("brokerName = mine\n")
    make("install", f"DESTDIR={tmp_path}")
    make("uninstall", f"DESTDIR={tmp_path}")
    assert files_under(tmp_path) == {conf}
    assert conf.read_text() == "brokerName = mine\n"


def test_the_library_exports_exactly_what_its_headers_declare(installed):
    header = installed.include / "ramjet" / "store.h"
    code = run("gcc", "-E", "-P", *pkg_config(installed, "--cflags"), header)
    declared = set(re.findall(r"\b(rj_\w+)\(", re.sub(r"typedef[^;]*;", "", code)))
    library = installed.lib / "libramjet-store.so"
    exported = set(run("nm", "--dynamic", "--defined-only", "--just-symbols", library).split())
    assert "rj_store_open" in declared
    assert exported == declared


def test_the_library_brings_no_event_loop_or_socket(installed):
    library = installed.lib / "libramjet-store.so"
    loaded = set(re.findall(r"\b(lib[\w-]+)\.so", run("ldd", library)))
    assert "liblmdb" in loaded
    assert "libev" not in loaded
    imported = run("nm", "--dynamic", "--undefined-only", "--just-symbols", library)
    assert re.findall(r"^(?:ev_|socket\b|rj_).*", imported, re.MULTILINE) == []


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


def test_the_example_builds_outside_the_tree_and_keeps_its_messages(installed, tmp_path):
    source = shutil.copy(SOURCE_DIR / "examples" / "append_and_read.c", tmp_path)
    flags = pkg_config(installed, "--cflags", "--libs")
    run("gcc", "-std=c11", *STRICT, source, *flags, "-o", "example", cwd=tmp_path)
    there = {"cwd": tmp_path, "env": {"LD_LIBRARY_PATH": installed.lib}}

    assert run("./example", "store", "one", "two", **there) == "0: one\n1: two\n"
    assert run("./example", "store", "three", **there) == "0: one\n1: two\n2: three\n"

    refused = subprocess.run(["./example", source, "four"], capture_output=True, text=True, **there)
    assert refused.returncode == 1
    assert source in refused.stderr
