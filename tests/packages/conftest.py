"""The three ways to install. `make check-packages` has made the tarball and the .deb files."""

import os
import shutil
import subprocess

import pytest

from packages.machine import Machine
from support.servers import BUILD_DIR, SOURCE_DIR

pytest.register_assert_rewrite("packages.units")

# The .deb is the optimized build. The other two share their objects through ccache.
CONFIGURE = "./configure --quiet CC='ccache gcc' CFLAGS=-O0"
# A tarball's build may need none of these.
MAINTAINER_TOOLS = ("aclocal", "autoconf", "automake", "git", "npm")


@pytest.fixture(scope="session")
def media(tmp_path_factory):
    """What a machine sees at /media."""
    directory = tmp_path_factory.mktemp("media")
    directory.chmod(0o755)
    for package in BUILD_DIR.glob("deb/*.deb"):
        if "-dbgsym_" not in package.name:
            shutil.copy(package, directory / f"{package.name.partition('_')[0]}.deb")
    return directory


@pytest.fixture
def machine(tmp_path, media):
    with Machine(tmp_path, media) as made:
        yield made


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Runs a script in a directory of its own."""
    environment = {"CCACHE_DIR": str(tmp_path_factory.mktemp("ccache"))} | dict(os.environ)
    environment["MAKEFLAGS"] = f"--silent --jobs={os.cpu_count()}"

    def run(script, *arguments):
        directory = tmp_path_factory.mktemp("source")
        command = ["sh", "-ec", script, "sh", *arguments]
        subprocess.run(command, check=True, cwd=directory, env=environment, umask=0o022)
        shutil.rmtree(directory)

    return run


def built_from_the_tarball(build, destination):
    (tarball,) = BUILD_DIR.glob("ramjet-*.tar.gz")
    script = f"""
        mkdir absent
        for tool in {" ".join(MAINTAINER_TOOLS)}; do ln -s /bin/false absent/$tool; done
        PATH=$PWD/absent:$PATH
        tar --extract --file="$1"
        cd ramjet-*
        {CONFIGURE}
        make install DESTDIR="$2"
    """
    build(script, tarball, destination)


def built_from_a_clone(build, destination):
    script = f"""
        git clone --quiet "$1" ramjet
        cd ramjet
        autoreconf --install
        {CONFIGURE}
        make install DESTDIR="$2"
    """
    build(script, SOURCE_DIR, destination)


@pytest.fixture(params=["deb", "tarball", "clone"])
def prefix(request, machine, media, build):
    """Installs Ramjet on the machine as docs/installing.md says, and returns where."""
    if request.param == "deb":
        machine.run("sh", "-c", "dpkg --install /media/*.deb")
        return "/usr"
    builder = built_from_the_tarball if request.param == "tarball" else built_from_a_clone
    if not (media / request.param).exists():
        builder(build, media / request.param)
    machine.run("cp", "-R", f"/media/{request.param}/usr/local", "/usr")
    machine.run("ldconfig")
    machine.run("systemd-sysusers", "ramjet.conf")
    machine.run("chown", "-R", "ramjet:", "/usr/local/etc/ramjet")
    machine.run("chmod", "-R", "o=", "/usr/local/etc/ramjet")
    return "/usr/local"
