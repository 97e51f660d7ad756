"""scripts/check-includes passes what the layering allows, and names each breach."""

import subprocess

import pytest

from support.servers import SOURCE_DIR


def check(tree, name, line):
    path = tree / name
    path.parent.mkdir(parents=True)
    path.write_text(f"#include <stdio.h>\n{line}\n")
    command = [SOURCE_DIR / "scripts" / "check-includes", tree]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("storage/a.c", '#include "index/b.h"'),
        ("frontends/core/a.c", '#include "common/b.h"'),
        ("frontends/native/main.c", '#include "namesrv/b.h"'),
        ("remoting/a.c", "#include <ev.h>"),
        ("examples/a.c", "#include <ramjet/store.h>"),
    ],
)
def test_an_include_down_the_layers_passes(tmp_path, name, line):
    done = check(tmp_path, name, line)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "line", "complaint"),
    [
        ("index/a.h", '#include "storage/b.h"', ":2: index may not include storage/b.h"),
        ("index/a.c", "#  include <storage/b.h>", ":2: index may not include storage/b.h"),
        ("index/a.c", '#include "index/../storage/b.h"', "from the top of the tree"),
        ("index/a.c", '#include "tests/unit/unit.h"', "from the top of the tree"),
        ("frontends/native/a.c", '#include "namesrv/b.h"', "may not include namesrv/b.h"),
        ("frontends/core/a.c", '#include "remoting/codes.h"', "may not include remoting/codes.h"),
        ("frontends/core/a.c", "int code = RJ_REQ_SEND;", "RJ_REQ_SEND"),
        ("frontends/core/a.c", "#include <ev.h>", "an event loop"),
        ("storage/a.c", "#include <sys/socket.h>", "the network"),
        ("common/a.c", "#include <netinet/in.h>", "the network"),
        ("frontends/grpc/a.c", "", "in no layer"),
    ],
)
def test_a_breach_is_named(tmp_path, name, line, complaint):
    done = check(tmp_path, name, line)
    assert done.returncode == 1
    assert done.stderr.startswith(name)
    assert complaint in done.stderr
