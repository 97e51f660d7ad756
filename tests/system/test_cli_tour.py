"""Each of the ramjet program's commands, against the servers that --server names."""

import pytest

from support.command_line import against
from support.command_tour import SCENES
from support.servers import Servers


@pytest.fixture(scope="module")
def shared(kind, tmp_path_factory):
    with Servers(kind, tmp_path_factory.mktemp("tour")) as servers:
        yield servers.broker([servers.namesrv()], enablePropertyFilter=True)


@pytest.mark.parametrize("scene", SCENES)
def test_scene(scene, shared):
    scene(against(shared), shared, scene.__name__)
