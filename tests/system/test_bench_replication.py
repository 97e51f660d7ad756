"""bench/replication, briefly and on Ramjet alone."""

import json
import os
import subprocess

from support.servers import BUILD_DIR, SOURCE_DIR


def test_it_measures_a_pair_and_a_failover(tmp_path):
    program = SOURCE_DIR / "bench" / "replication"
    command = [program, "--quick", "--servers=ramjet", "--json=run.json"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "RAMJET_BUILD_DIR": str(BUILD_DIR)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr  # A missed target is no fault here.

    document = json.loads((tmp_path / "run.json").read_text())
    [check] = document["checks"]
    assert [check["value"]] == document["failovers"]["ready_s"]
    assert f"| {check['name']} |" in done.stdout
    assert done.returncode == (not check["met"])
    [rate] = document["servers"]["ramjet"]["samples"]["send_1k.apart.per_s"]
    assert f"| {rate:,.0f} |" in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]
