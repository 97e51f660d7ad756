"""The engine benchmark at tiny sizes: its counts, output and clearing up, never its times."""

import json
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.servers import BUILD_DIR
from support.waiting import DEADLINE_S, wait_until

PLOT = Path(__file__).resolve().parents[2] / "bench" / "plot"
TINY = [
    *("--duration-ms=5", "--data-mib=1", "--messages=500", "--max-queues=50"),
    *("--restart-mib=1", "--kills=2", "--segment-mib=2"),
    *("--set=maxHashSlotNum=1000", "--set=maxIndexNum=50000"),
]


@pytest.fixture(scope="module")
def disk():
    """Not tmp_path, which may be in memory, where nothing can leave the page cache."""
    with tempfile.TemporaryDirectory(dir=BUILD_DIR) as directory:
        yield Path(directory)


def command(disk, *arguments):
    return [BUILD_DIR / "bench" / "engine", f"--directory={disk}", *TINY, *arguments]


def engine(disk, *arguments):
    done = subprocess.run(command(disk, *arguments), capture_output=True, text=True, timeout=300)
    assert list(disk.iterdir()) == []
    return done


@pytest.fixture(scope="module")
def whole_run(disk, tmp_path_factory):
    """The Markdown, and the path of the JSON."""
    path = tmp_path_factory.mktemp("bench") / "results.json"
    done = engine(disk, f"--json={path}")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout, path


@pytest.fixture(scope="module")
def workloads(whole_run):
    return json.loads(whole_run[1].read_text())["workloads"]


def column(workload, name):
    return [row[name] for row in workload["rows"]]


def test_every_case_of_append_runs(workloads):
    assert column(workloads["append-size"], "body_bytes") == [128, 1024, 8192, 65536]
    assert column(workloads["append-batch"], "batch") == [1, 4, 16, 64, 256]
    assert column(workloads["append-keys"], "keys") == [0, 1]
    assert column(workloads["append-flush"], "flush") == 3 * ["ASYNC_FLUSH"] + 3 * ["SYNC_FLUSH"]
    for row in workloads["append-flush"]["rows"]:
        assert row["batch"] * row["writers"] <= row["messages"] <= 1024
        assert row["batch_p50_us"] <= row["batch_p99_us"] <= row["batch_max_us"]
        if row["flush"] == "SYNC_FLUSH":
            assert row["syncs"] >= row["messages"] // (row["batch"] * row["writers"])


def test_readers_read_what_was_asked(workloads):
    assert all(32 <= count <= 1024 for count in column(workloads["tail-read"], "messages"))
    assert column(workloads["catch-up"], "reader") == ["none", "from disk", "from cache"]
    assert column(workloads["catch-up"], "messages_read") == [0, 1024, 1024]
    states = ["after writing", "in cache", "absent", "on disk"]
    assert column(workloads["key-lookup"], "key") == states
    assert min(column(workloads["key-lookup"], "lookups")) >= 1


def test_queues_run_under_the_limits(workloads):
    queues = workloads["queues"]
    assert queues["settings"]["files_limit"] == 1024
    assert column(queues, "queues") == [1, 10, 50]
    assert column(queues, "messages") == [500, 500, 500]
    assert min(column(queues, "files") + column(queues, "mappings")) > 3


def test_restart_kills_at_two_sizes(workloads):
    small, large = workloads["restart"]["rows"]
    assert small["kills"] == large["kills"] == 2
    assert small["log_mib"] >= 1 and large["log_mib"] >= 10
    ratio = large["restart_p50_ms"] / small["restart_p50_ms"]
    assert large["p50_ratio"] == pytest.approx(ratio, rel=0.03, abs=0.01)


def test_text_compresses_and_random_bytes_do_not(workloads):
    assert column(workloads["compression"], "bodies") == ["json", "json", "random"]
    *texts, random = column(workloads["compression"], "ratio")
    assert min(texts) > 2 and 0.99 <= random < 1.2


def test_the_tables_say_what_the_json_says(whole_run, workloads):
    sections = dict(part.split("\n", 1) for part in whole_run[0].split("\n### ")[1:])
    assert list(sections) == list(workloads)
    for name, workload in workloads.items():
        assert all(f"`{k}={v}`" in sections[name] for k, v in workload["settings"].items())
        header, rule, *lines = (
            [cell.strip() for cell in line.strip("|").split("|")]
            for line in sections[name].splitlines()
            if line.startswith("|")
        )
        assert [cell.strip("-:") for cell in rule] == [""] * len(header)
        for cells, row in zip(lines, workload["rows"], strict=True):
            assert header == list(row)
            assert [type(v)(c) for c, v in zip(cells, row.values(), strict=True)] == [*row.values()]


def test_the_plot_shows_every_workload(whole_run, workloads, tmp_path):
    subprocess.run([PLOT, whole_run[1], tmp_path / "plot.svg"], check=True, timeout=DEADLINE_S)
    texts = {text.text for text in ElementTree.parse(tmp_path / "plot.svg").findall(".//{*}text")}
    assert texts >= set(workloads)
    assert texts >= {f"{rate:,}" for rate in column(workloads["queues"], "written_per_s")}


def test_an_error_fails_its_workload_alone(disk, tmp_path):
    path = tmp_path / "results.json"
    done = engine(disk, "--set=messageIndexEnable=false", f"--json={path}", "key-lookup", "queues")
    assert done.returncode == 1
    assert "keys are not indexed" in done.stderr
    workloads = json.loads(path.read_text())["workloads"]
    assert list(workloads["key-lookup"]) == ["error"]
    assert len(workloads["queues"]["rows"]) == 3


def test_a_signal_ends_the_writer_and_removes_the_store(disk):
    with subprocess.Popen(
        command(disk, "--restart-mib=100", "restart"),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            wait_until("the store to be made", lambda: any(disk.glob("*/store/commitlog/0*")))
        finally:
            process.terminate()
        _, errors = process.communicate(timeout=DEADLINE_S)
    assert (process.returncode, errors) == (1, "engine: interrupted\n")
    assert list(disk.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["apend"], 2, 'there is no workload "apend"'),
        (["--kills=0"], 2, "--kills takes a number from 1"),
        (["--set=flushDiskType=NEVER"], 2, "flushDiskType"),
        (["--restart-mib=1000000000", "restart"], 1, "restart needs"),
    ],
)
def test_what_cannot_run_is_refused_at_once(disk, arguments, status, complaint):
    done = engine(disk, *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert complaint in done.stderr
