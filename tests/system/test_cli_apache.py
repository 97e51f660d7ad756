"""The ramjet program against Apache: what works there, and what says that it does not."""

import pytest

from support.command_line import against
from support.command_tour import SCENES
from support.servers import Servers


@pytest.fixture(scope="module", params=["apache4", "apache5"])
def apache(request, tmp_path_factory):
    with Servers(request.param, tmp_path_factory.mktemp("apache")) as servers:
        # Ramjet's name server spares a JVM. `test_cli_tour.py --server` uses Apache's.
        namesrv = servers.namesrv(kind="ramjet" if request.param == "apache4" else "")
        yield servers.broker([namesrv], enablePropertyFilter=True)


@pytest.mark.parametrize("scene", SCENES)
def test_scene(scene, apache):
    scene(against(apache), apache, scene.__name__)


def test_what_apache_lacks_is_refused_in_so_many_words(apache):
    cli = against(apache)
    cli("topic", "create", "t")
    assert "needs Ramjet's broker" in cli.complaint("topic", "purge", "t", "--yes")
    update = ("topic", "update", "t")
    if apache.kind == "apache4":
        assert "Apache 4.x" in cli.complaint(*update, "--type", "fifo")
        assert "one of 1s 5s" in cli.complaint("send", "t", "--delay", "2s", "x")
        assert "no timers" in cli.complaint("send", "t", "--at", "tomorrow", "x")
    else:
        assert "needs Ramjet's broker" in cli.complaint(*update, "--idempotence", "1h")
        cli(*update, "--type", "fifo")
        attributes = cli.json("topic", "describe", "t")["brokers"][0]["attributes"]
        assert attributes == {"message.type": "FIFO"}
    cli("topic", "delete", "t", "--yes")
