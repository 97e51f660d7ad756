"""What the consumer's users are given: its examples, against an installed copy, and its manual."""

# ruff: noqa: F401, F811

import subprocess

import pytest

from support.consumer_scene import ConsumerScene
from support.consumers import Consumer
from support.servers import SOURCE_DIR
from support.waiting import DEADLINE_S, wait_until
from system.test_install import build_example, installed


@pytest.fixture
def scene(broker, tmp_path):
    with ConsumerScene(broker, tmp_path) as scene:
        scene.topic = scene.create(topic="greetings")
        yield scene


def launch(scene, installed):
    environment = {
        "LD_LIBRARY_PATH": installed.lib,
        "NAMESRV_ADDR": scene.broker.namesrv_address,
        "HOME": scene.directory,
    }
    output = scene.directory / "output"
    with output.open("ab") as stream:
        example = subprocess.Popen("./example", cwd=scene.directory, env=environment, stdout=stream)
    scene.callback(example.wait)
    scene.callback(example.kill)
    return example, output


@pytest.mark.parametrize("name", sorted(p.stem for p in SOURCE_DIR.glob("examples/consume_*.c")))
def test_an_example_prints_each_message_once_over_two_runs(installed, scene, name):
    build_example(installed, name, scene.directory)
    for body in (b"one", b"two"):
        scene.send([body])
        example, output = launch(scene, installed)
        wait_until("its output", lambda o=output, b=body: b in o.read_bytes())
        if name != "consume_polling":
            example.terminate()
        assert example.wait(DEADLINE_S) == 0
    assert output.read_text() == "one\ntwo\n"


def test_the_idempotent_example_files_a_key_once(installed, scene):
    build_example(installed, "idempotent_consumer", scene.directory)
    scene.group = "filers"
    scene.send([b"order"] * 5, KEYS="../7")
    scene.send([b"keyless"] * 2, UNIQ_KEY="ID")
    launch(scene, installed)
    scene.wait_committed(7)
    filed = {bytes.fromhex(p.name): p.read_bytes() for p in (scene.directory / "filed").iterdir()}
    assert filed == {b"../7": b"order", b"ID": b"keyless"}


def settings_table(options):
    def quoted(*words):
        return ", ".join(f"`{word}`" for word in words if word)

    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, alias, default, choices, meaning in options:
        others = [each for each in (choices or "").split("|") if each and each != default]
        meaning += f". Or {quoted(*others)}" if others else ""
        lines.append(f"| {quoted(key, alias)} | {quoted(default)} | {meaning} |")
    return "\n" + "\n".join(lines) + "\n\n"


def test_the_manual_has_the_settings_of_the_code(tmp_path):
    with Consumer(tmp_path / "consumer.log") as consumer:
        table = settings_table(consumer.call("options"))
    manual = (SOURCE_DIR / "docs" / "client-consumer.md").read_text()
    assert table in manual, f"docs/client-consumer.md should have:\n{table}"
