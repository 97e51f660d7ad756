"""Settings that are read and changed over the network, on both servers."""

import pytest

from support.codes import Request, Response
from support.waiting import wait_until
from support.wire import request, send_request

CODES = {
    "broker": (Request.GET_BROKER_CONFIG, Request.UPDATE_BROKER_CONFIG),
    "namesrv": (Request.GET_NAMESRV_CONFIG, Request.UPDATE_NAMESRV_CONFIG),
}
SAFE_CHANGES = {"broker": "fileReservedTime=5", "namesrv": "orderMessageEnable=true"}


def in_force(server):
    with server.connect() as connection:
        text = connection.call(request(CODES[server.role][0])).ok().body.decode()
    return dict(line.split("=", 1) for line in text.splitlines())


def change(server, text):
    with server.connect() as connection:
        return connection.call(request(CODES[server.role][1], text.encode()))


def saved(server):
    return (server.directory / f"{server.role}.conf").read_text()


def restart_from_its_file(server):
    server.stop()
    server.settings = dict(line.split("=", 1) for line in saved(server).splitlines())
    server.start()


@pytest.fixture(params=CODES)
def server(request, ramjet):
    return getattr(ramjet, request.param)()


def test_no_path_command_or_list_of_keys_can_be_reached(server, tmp_path):
    """As in CVE-2023-33246 and CVE-2023-37582, with a scratch file for a target."""
    scratch = tmp_path / "scratch"
    before, file_before, names_before = in_force(server), saved(server), set(tmp_path.iterdir())
    apaches = ["rocketmqHome", "brokerConfigPath", "configStorePath", "configBlackList"]
    apaches += ["kvConfigPath", "storePathRootDir", "storePathCommitLog", "filterServerNums"]
    # Whatever is neither a number, a switch nor a choice is a text, so this finds later ones too.
    texts = [key for key, value in before.items() if not value or "/" in value or "." in value]
    assert "bindAddress" in texts
    safe = SAFE_CHANGES[server.role]
    for key in {*apaches, *texts, "listenPort"}:
        for spelt in key, f"\\u{ord(key[0]):04x}{key[1:]}":
            refused = change(server, f"{safe}\n{spelt}={scratch}\n")
            assert (refused.code, key in refused.remark) == (Response.NO_PERMISSION, True)
    smuggled = change(server, f"{safe}\\nkvConfigPath={scratch}")
    assert smuggled.code != Response.SUCCESS and safe.partition("=")[0] in smuggled.remark
    assert (in_force(server), saved(server)) == (before, file_before)
    restart_from_its_file(server)
    assert in_force(server) == before
    assert set(tmp_path.iterdir()) == names_before


def test_a_change_outlasts_a_restart(server):
    key, value = SAFE_CHANGES[server.role].split("=")
    before = in_force(server)
    assert before[key] != value
    change(server, f"\ufeff# a comment\r\n{key} = {value} \r\n").ok()
    assert in_force(server) == before | {key: value}
    restart_from_its_file(server)
    assert in_force(server) == before | {key: value}


def test_routes_follow_order_message_enable(ramjet):
    namesrv = ramjet.namesrv()
    ramjet.broker([namesrv])
    entry = {"namespace": "ORDER_TOPIC_CONFIG", "key": "TBW102", "value": "broker-a:8"}
    with namesrv.connect() as connection:
        connection.call(request(Request.PUT_KV_CONFIG, **entry)).ok()
        assert "orderTopicConf" not in connection.route("TBW102")
        change(namesrv, "orderMessageEnable=true").ok()
        assert connection.route("TBW102")["orderTopicConf"] == "broker-a:8"


def test_the_creation_of_topics_is_turned_on_and_off(ramjet):
    broker = ramjet.broker(autoCreateTopicEnable=False)
    with broker.connect() as client, broker.connect_namesrv() as namesrv:
        change(broker, "autoCreateTopicEnable=true\ndefaultTopicQueueNums=2").ok()
        wait_until("the template's route", lambda: namesrv.route("TBW102"))
        client.send("first", b"m")
        made = client.call(request(Request.GET_TOPIC_CONFIG, topic="first")).ok().json()
        assert made["writeQueueNums"] == 2
        change(broker, "autoCreateTopicEnable=false").ok()
        assert client.call(send_request("second", b"m")).code == Response.TOPIC_NOT_EXIST
        wait_until("that route to go", lambda: not namesrv.route("TBW102"))


def test_a_secret_is_not_shown(ramjet):
    credentials = '{"accessKey":"broker","secretKey":"wrong-horse-staple"}'
    secrets = {
        "haSecret": "right-horse-battery",
        "innerClientAuthenticationCredentials": credentials,
    }
    shown = in_force(ramjet.broker(**secrets))
    assert {shown[key] for key in secrets} == {"******"}
    assert "horse" not in str(shown)


@pytest.mark.parametrize("role", CODES)
def test_a_keys_password_is_not_shown(ramjet, role):
    shown = in_force(getattr(ramjet, role)(**{"tls.server.keyPassword": "horse"}))
    assert shown["tls.server.keyPassword"] == "******"


def test_the_name_server_inside_a_broker_changes_nothing(broker):
    with broker.connect_namesrv() as namesrv:
        refused = namesrv.call(request(Request.UPDATE_NAMESRV_CONFIG, b"fileReservedTime=5"))
        assert (refused.code, "ramjet-namesrv" in refused.remark) == (Response.SYSTEM_ERROR, True)
        shown = namesrv.call(request(Request.GET_NAMESRV_CONFIG)).ok().body.decode()
    assert f"listenPort={broker.namesrv_ports[0]}\n" in shown
