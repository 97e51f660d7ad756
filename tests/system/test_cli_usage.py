"""Help, wrong usage, man pages and completion."""

import re
import shlex
import subprocess

import pytest

from support.command_line import PROGRAM, CommandLine, against
from support.mock import Mock
from support.servers import BUILD_DIR, PortBlock
from support.wire import Command, dump_json


@pytest.fixture(scope="module")
def nowhere():
    """Its name server refuses connections."""
    ports = PortBlock()
    yield CommandLine(f"127.0.0.1:{ports.first}")
    ports.release()


@pytest.fixture(scope="module")
def helps(nowhere):
    """The help of each command, by its words."""
    found, pending = {}, [()]
    while pending:
        path = pending.pop()
        found[path] = nowhere(*path, "--help").out
        listed = found[path].partition("\nCommands:\n")[2].partition("\n\n")[0]
        pending += [(*path, line.split()[0]) for line in listed.splitlines()]
    assert len(found) == 35
    return found


def flags_in(text):
    return re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", text, re.M)


def test_help_fits_a_terminal_and_its_examples_are_good_usage(nowhere, helps):
    for path, text in helps.items():
        assert max(map(len, text.splitlines())) <= 80, path
        if "store" in path or "\nCommands:\n" in text:
            continue
        assert nowhere("help", *path).out == text
        assert "--json" in flags_in(text)
        examples = re.findall(r"^  ramjet ([^|<>\n]*)", text, re.M)
        assert examples, path
        for example in examples:
            words = shlex.split(re.sub(r"-n \S+", "", example))
            outcome = nowhere(*words, status=1 if path == ("doctor",) else 3)
            assert "Connection refused" in " ".join((outcome.out + outcome.err).split())


def test_the_man_pages_have_each_command_and_flag(helps):
    for path, text in helps.items():
        page = BUILD_DIR / "cli" / f"{'-'.join(('ramjet', *path[:1]))}.1"
        source = page.read_text().replace("\\-", "-")
        assert text.partition(".\n")[0].replace("'", "\\(aq") in source
        own = set(flags_in(text)) - {"--help"} - set(flags_in(helps[()]) if path else ())
        assert all(f"\\fB{flag}\\fR" in source for flag in own), path


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("topci list", 'but there is "topic"'),
        ("topic list --jsno", "but there is --json"),
        ("topic describe", "it takes TOPIC"),
        ("topic create a/b", "topic"),
        ("topic create a --queues 0", "from 1 to 65536"),
        ("topic create a --retention 90m", "multiple of 1h"),
        ("topic create a --permission all", "read-write|read-only"),
        ("topic create a --attribute k=1,+j=2", "comma"),
        ("topic update a", "say what to change"),
        ("send t ''", "cannot be empty"),
        ("send t -p novalue x", "KEY=VALUE"),
        ("send t --delay 5 x", "no duration"),
        ("send t --delay 5s --at 14:00 x", "not both"),
        ("send t --at 2020-01-01 x", "has passed"),
        ("send t --file f x", "not both"),
        ("consume t --from 01/02/2026", "no time"),
        ("consume t --tag a --sql b", "not both"),
        ("consume t --until tomorrow", "yet to come"),
        ("group reset g", "say where to"),
        ("group reset g --to-offset 3", "needs --queue"),
        ("message get", "it takes an ID"),
        ("message find t --from now --until 1h", "later than"),
        ("topic list --timeout 0", "from 1ms"),
        ("topic list --access-key me", "go together"),
        ("topic list -X nonsense=1", "nonsense"),
        ("topic list -n ,", "names no name server"),
        ("-n host store stat x", "no flag -n"),
    ],
)
def test_wrong_usage_is_told_before_any_server_is_asked(nowhere, line, words):
    assert words in nowhere.complaint(*shlex.split(line), status=2)


def test_the_flag_comes_before_the_variable_and_may_stand_anywhere(nowhere, broker):
    dead, live = nowhere.environment["NAMESRV_ADDR"], broker.namesrv_address
    assert dead in nowhere.complaint("cluster", "status")
    for line in (
        f"-n {live} cluster status --names",
        f"cluster --namesrv={live} status --names",
        f"--timeout 1m cluster status -n '{dead}, {live}' --names",
    ):
        assert nowhere(*shlex.split(line)).lines == ["broker-a"]


def completions(cli, line):
    script = 'source "$0"; COMP_LINE=$2; COMP_POINT=${#2}; _ramjet "$1"; echo "${COMPREPLY[*]}"'
    command = ["bash", "-c", script, BUILD_DIR / "cli" / "ramjet", PROGRAM, f"ramjet {line}"]
    return subprocess.check_output(command, env=cli.environment, text=True).split()


def test_completion_offers_commands_flags_choices_and_the_servers_names(nowhere, broker):
    against(broker)("topic", "create", "orders", "other")
    against(broker)("consume", "orders", "--group", "billing", "--idle", "0")
    reach = f"-n {broker.namesrv_address}"
    for line, expected in {
        "co": ["consume", "config"],
        "help topic d": ["describe", "delete"],
        "topic rm --y": ["--yes"],
        "store dump --t": ["--topic"],
        "consume t --from ": ["first", "last"],
        "consume t --from=l": ["last"],
        "consume ": [],
        f"{reach} consume o": ["orders", "other"],
        f"{reach} consume orders ": [],
        f"topic delete other {reach} ord": ["orders"],
        f"consume --namesrv={broker.namesrv_address} orders -g ": ["billing"],
        f"{reach} cluster promote ": ["broker-a"],
        f"{reach} config set fileRes": ["fileReservedTime"],
    }.items():
        assert completions(nowhere, line) == expected, line


def test_completion_quotes_a_name_that_a_shell_would_act_on():
    broker = {"cluster": "c", "brokerName": "$(true)", "brokerAddrs": {}}
    with Mock() as namesrv:
        broker["brokerAddrs"]["0"] = namesrv.address
        namesrv.handlers[106] = lambda _: Command(
            0, body=dump_json({"brokerAddrTable": {"b": broker}})
        )
        assert completions(CommandLine(namesrv.address), "cluster promote ") == [r"\$\(true\)"]
