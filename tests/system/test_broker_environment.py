"""Settings from RAMJET_ variables, in both servers."""

import re
import subprocess

import pytest

from support.codes import Request
from support.servers import BUILD_DIR
from support.wire import request


def run(tmp_path, variables, *arguments, program="broker", status=0):
    done = subprocess.run(
        [BUILD_DIR / f"ramjet-{program}", "-p", *arguments],
        env={"HOME": str(tmp_path), **variables},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.parametrize("program", ["broker", "namesrv"])
@pytest.mark.parametrize("name", ["RAMJET_LISTEN_PORT", "RAMJET_listenPort", "RAMJET_LISTENPORT"])
def test_a_variable_sets_its_key_and_is_named(tmp_path, program, name):
    done = run(tmp_path, {name: "12345"}, program=program)
    assert f"# From {name}\nlistenPort=12345\n" in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize("program", ["broker", "namesrv"])
def test_every_key_has_a_variable_of_its_own(tmp_path, program):
    printed = dict(re.findall(r"^(.+?)=(.+)$", run(tmp_path, {}, program=program).stdout, re.M))
    names = {
        key: "RAMJET_" + re.sub(r"(?<=[a-z])(?=[A-Z])|\.", "_", key).upper() for key in printed
    }
    done = run(tmp_path, {names[key]: value for key, value in printed.items()}, program=program)
    assert dict(re.findall(r"^# From (\w+)\n(.+?)=", done.stdout, re.M)) == {
        name: key for key, name in names.items()
    }


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path):
    conf = tmp_path / "broker.conf"
    conf.write_text("brokerName=file\nbrokerClusterName=file\nmsgTraceTopicName=file\n")
    variables = {
        "RAMJET_BROKER_NAME": "variable",
        "RAMJET_BROKER_CLUSTER_NAME": "variable\n",
        "RAMJET_MSG_TRACE_TOPIC_NAME": "",
        "RAMJET_MAPED_FILE_SIZE_COMMIT_LOG": "8192",
    }
    done = run(tmp_path, variables, "-c", conf, "--brokerName=flag")
    wanted = {"brokerName=flag", "brokerClusterName=variable", "msgTraceTopicName=file"}
    assert wanted | {"mappedFileSizeCommitLog=8192"} <= set(done.stdout.splitlines())
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"RAMJET_LISTEN_PORT": "x"}, 'RAMJET_LISTEN_PORT: listenPort is "x"'),
        ({"RAMJET_BROKER_IP1": "0.0.0.0"}, "RAMJET_BROKER_IP1: brokerIP1 is 0.0.0.0"),
        ({"RAMJET_ENABLE_LMQ": "true"}, "RAMJET_ENABLE_LMQ: enableLmq=true is refused"),
        (
            {"RAMJET_BROKER_ID": "0", "RAMJET_brokerId": "1"},
            "RAMJET_BROKER_ID and RAMJET_brokerId give brokerId different values",
        ),
    ],
)
def test_an_error_names_the_variable(tmp_path, variables, complaint):
    assert complaint in run(tmp_path, variables, status=1).stderr


def test_a_misspelt_variable_gets_a_suggestion(tmp_path):
    done = run(tmp_path, {"RAMJET_FLUSH_DISC_TYPE": "SYNC_FLUSH"})
    assert "RAMJET_FLUSH_DISC_TYPE names no setting" in done.stderr
    assert "did you mean RAMJET_FLUSH_DISK_TYPE?" in done.stderr
    assert "flushDiskType=ASYNC_FLUSH" in done.stdout


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("RAMJET_HA_SECRET", "hunter2", 0),
        ("RAMJET_HA_SECRETT", "hunter2", 0),
        ("RAMJET_HA_SECRET", "hunter2\nmore", 1),
    ],
)
def test_no_secret_is_printed(tmp_path, name, value, status):
    done = run(tmp_path, {name: value}, status=status)
    assert name in done.stdout + done.stderr
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize("program", ["broker", "namesrv"])
def test_other_programs_variables_pass_in_silence(tmp_path, program):
    variables = {f"RAMJET_{name}": "7" for name in ("BUILD_DIR", "SEED", "TRACE", "", "X" * 500)}
    for service in ("RAMJET", "RAMJET_BROKER", "RAMJET_NAMESRV", "RAMJET_LISTEN", "RAMJET_HA"):
        link = f"{service}_PORT_10911_TCP"
        variables |= {
            f"{service}_SERVICE_HOST": "127.0.0.9",
            f"{service}_SERVICE_PORT": "10911",
            f"{service}_SERVICE_PORT_MAIN": "10911",
            f"{service}_PORT": "tcp://127.0.0.9:10911",
            link: "tcp://127.0.0.9:10911",
            f"{link}_PROTO": "tcp",
            f"{link}_PORT": "10911",
            f"{link}_ADDR": "127.0.0.9",
        }
    done = run(tmp_path, variables, program=program)
    assert (done.stdout, done.stderr) == (run(tmp_path, {}, program=program).stdout, "")


def test_a_live_change_lasts_until_a_restart(ramjet):
    broker = ramjet.broker(start=False)
    broker.environment = {"RAMJET_FILE_RESERVED_TIME": "5"}

    def in_force(connection):
        return connection.call(request(Request.GET_BROKER_CONFIG)).ok().body.splitlines()

    with broker.start().connect() as connection:
        assert b"fileReservedTime=5" in in_force(connection)
        connection.call(request(Request.UPDATE_BROKER_CONFIG, b"fileReservedTime=6")).ok()
        assert b"fileReservedTime=6" in in_force(connection)
    assert "until a restart: RAMJET_FILE_RESERVED_TIME overrides the file" in broker.log()


@pytest.mark.parametrize("program", ["broker", "namesrv"])
def test_a_secret_that_is_given_the_wrong_way_stays_out_of_the_log(tmp_path, program):
    key = "tls.server.keyPassword"
    as_for_java = run(tmp_path, {}, f"-D{key}=s3cret", program=program, status=1)
    conf = tmp_path / "server.conf"
    conf.write_text(f"{key}\uff1ds3cret\n", encoding="utf-8")
    full_width = run(tmp_path, {}, "-c", conf, program=program)
    for done in as_for_java, full_width:
        assert key in done.stderr and "s3cret" not in done.stderr
