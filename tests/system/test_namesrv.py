"""ramjet-namesrv as a black box: registrations, routes, expiry, KV config and bad input."""

import json
import socket
import struct
import subprocess
import time
import zlib
from dataclasses import replace

import pytest

from support.codes import Request, Response
from support.servers import BUILD_DIR
from support.waiting import wait_until
from support.wire import dump_json, frame, request

QUERY_DATA_VERSION = 322
BROKER_HEARTBEAT = 904
GET_SYSTEM_TOPIC_LIST = 304

# These addresses are only ever text in a route; nothing dials them.
MASTER = {"clusterName": "c", "brokerName": "a", "brokerAddr": "127.0.0.1:1", "brokerId": 0}
SLAVE = MASTER | {"brokerAddr": "127.0.0.1:2", "brokerId": 1}
OTHER = {"clusterName": "d", "brokerName": "b", "brokerAddr": "127.0.0.1:3", "brokerId": 0}


@pytest.fixture
def namesrv(ramjet):
    return ramjet.namesrv()


@pytest.fixture
def peer(namesrv):
    with namesrv.connect() as connection:
        yield connection


def version(counter):
    return {"counter": counter, "stateVersion": 0, "timestamp": 1_700_000_000_000}


def table_body(table, counter=1):
    wrapper = {"dataVersion": version(counter), "topicConfigTable": table}
    return dump_json({"filterServerList": [], "topicConfigSerializeWrapper": wrapper})


def register(body, broker=MASTER, **fields):
    usual = {"haServerAddr": "127.0.0.1:9", "bodyCrc32": zlib.crc32(body) & 0x7FFFFFFF}
    return request(Request.REGISTER_BROKER, body, **broker | usual | fields)


def registration(topics, broker=MASTER, counter=1, queues=4, perm=6, **fields):
    conf = {"perm": perm, "readQueueNums": queues, "writeQueueNums": queues, "topicSysFlag": 0}
    table = {topic: conf | {"topicName": topic} for topic in topics}
    return register(table_body(table, counter), broker, **fields)


def counted(data):
    return struct.pack(">i", len(data)) + data


def deflated(lines):
    head = counted(dump_json(version(1))) + struct.pack(">i", len(lines))
    return zlib.compress(head + b"".join(map(counted, lines)) + counted(b"[]"))


def queues(peer, topic):
    """Maps broker names to (read queues, write queues, permission)."""
    route = peer.route(topic) or {"queueDatas": []}
    return {
        data["brokerName"]: (data["readQueueNums"], data["writeQueueNums"], data["perm"])
        for data in route["queueDatas"]
    }


def topic_list(peer, code=Request.GET_ALL_TOPIC_LIST_FROM_NAMESERVER, **fields):
    return sorted(peer.call(request(code, **fields)).ok().json()["topicList"])


def put(key, value, namespace="n"):
    return request(Request.PUT_KV_CONFIG, namespace=namespace, key=key, value=value)


def get(peer, key, namespace="n"):
    response = peer.call(request(Request.GET_KV_CONFIG, namespace=namespace, key=key))
    return None if response.code == Response.QUERY_NOT_FOUND else response.ok().fields["value"]


@pytest.mark.parametrize(
    ("client_version", "standard_only", "addresses"),
    [
        (317, None, '{0:"127.0.0.1:1",1:"127.0.0.1:2"}'),
        (400, False, '{0:"127.0.0.1:1",1:"127.0.0.1:2"}'),
        (401, None, '{"0":"127.0.0.1:1","1":"127.0.0.1:2"}'),
        (317, True, '{"0":"127.0.0.1:1","1":"127.0.0.1:2"}'),
    ],
)
def test_each_client_gets_the_route_form_it_can_parse(
    peer, client_version, standard_only, addresses
):
    peer.call(registration(["t"], SLAVE, queues=1)).ok()
    peer.call(registration(["t"])).ok()
    ask = request(Request.GET_ROUTEINFO_BY_TOPIC, topic="t", acceptStandardJsonOnly=standard_only)
    assert peer.call(replace(ask, version=client_version)).ok().body.decode() == (
        '{"brokerDatas":[{"brokerAddrs":' + addresses + ',"brokerName":"a","cluster":"c"}],'
        '"filterServerTable":{},"queueDatas":[{"brokerName":"a","perm":6,"readQueueNums":4,'
        '"topicSysFlag":0,"writeQueueNums":4}]}'
    )


def test_cluster_info_always_has_bare_ids(peer):
    peer.call(registration(["t"])).ok()
    assert peer.call(request(Request.GET_BROKER_CLUSTER_INFO)).ok().body == (
        b'{"brokerAddrTable":{"a":{"brokerAddrs":{0:"127.0.0.1:1"},"brokerName":"a",'
        b'"cluster":"c"}},"clusterAddrTable":{"c":["a"]}}'
    )


def test_binary_headers_are_answered_in_kind(namesrv):
    with namesrv.connect(binary=True) as peer:
        assert peer.call(registration(["t"])).ok().binary
        assert queues(peer, "t") == {"a": (4, 4, 6)}


def test_a_slave_learns_its_master(peer):
    assert peer.call(registration([], SLAVE)).ok().fields == {}
    assert peer.call(registration([], haServerAddr="127.0.0.1:7")).ok().fields == {}
    assert peer.call(registration([], SLAVE)).ok().fields == {
        "masterAddr": "127.0.0.1:1",
        "haServerAddr": "127.0.0.1:7",
    }


@pytest.mark.parametrize("declared", [True, False])
def test_a_compressed_registration(peer, declared):
    lines = [b"old 1 2 4 SINGLE_TAG", b'new 8 8 6 SINGLE_TAG {"a b":"c d"}']
    peer.call(register(deflated(lines), compressed=declared)).ok()
    assert (queues(peer, "old"), queues(peer, "new")) == ({"a": (1, 2, 4)}, {"a": (8, 8, 6)})


def test_topic_lists(peer):
    peer.call(registration(["both", "first"])).ok()
    peer.call(registration(["both", "second"], OTHER)).ok()
    assert topic_list(peer) == ["both", "first", "second"]
    assert topic_list(peer, Request.GET_TOPICS_BY_CLUSTER, cluster="d") == ["both", "second"]
    assert topic_list(peer, Request.GET_TOPICS_BY_CLUSTER, cluster="none") == []
    assert topic_list(peer, GET_SYSTEM_TOPIC_LIST) == ["a", "b", "c", "d"]
    assert peer.call(request(GET_SYSTEM_TOPIC_LIST)).json()["brokerAddr"] == "127.0.0.1:1"


def test_a_topic_is_deleted_from_one_cluster_or_all(peer):
    peer.call(registration(["t"])).ok()
    peer.call(registration(["t"], OTHER)).ok()
    peer.call(request(Request.DELETE_TOPIC_IN_NAMESRV, topic="t", clusterName="c")).ok()
    assert list(queues(peer, "t")) == ["b"]
    peer.call(request(Request.DELETE_TOPIC_IN_NAMESRV, topic="t")).ok()
    assert peer.route("t") is None


def test_write_permission_is_wiped_until_it_is_added(peer):
    peer.call(registration(["t", "u"], perm=7)).ok()
    wiped = peer.call(request(Request.WIPE_WRITE_PERM_OF_BROKER, brokerName="a")).ok()
    assert wiped.fields == {"wipeTopicCount": "2"}
    peer.call(registration(["t", "u"], perm=7)).ok()
    assert queues(peer, "t") == {"a": (4, 4, 5)}
    added = peer.call(request(Request.ADD_WRITE_PERM_OF_BROKER, brokerName="a")).ok()
    assert added.fields == {"addTopicCount": "2"}
    assert queues(peer, "t") == {"a": (4, 4, 7)}


def test_data_version_query(peer):
    def ask(counter):
        return peer.call(request(QUERY_DATA_VERSION, dump_json(version(counter)), **MASTER)).ok()

    assert (ask(1).fields, ask(1).body) == ({"changed": "true"}, b"")
    peer.call(registration(["t"], counter=5)).ok()
    assert (ask(5).fields, ask(5).json()) == ({"changed": "false"}, version(5))
    assert (ask(4).fields, ask(4).json()) == ({"changed": "true"}, version(5))


def test_a_broker_leaves_by_request_or_with_its_connection(namesrv, peer):
    with namesrv.connect() as broker:
        broker.call(registration(["t"])).ok()
        broker.call(registration(["t"], OTHER)).ok()
        peer.call(request(Request.UNREGISTER_BROKER, **MASTER)).ok()
        assert list(queues(peer, "t")) == ["b"]
    wait_until("the route to go", lambda: peer.route("t") is None)
    assert peer.cluster_info() == {"brokerAddrTable": {}, "clusterAddrTable": {}}


def test_a_silent_broker_expires_and_one_with_heartbeats_stays(namesrv, peer):
    with namesrv.connect() as silent:
        peer.call(registration(["t"], heartbeatTimeoutMillis=3000)).ok()
        started = time.monotonic()
        silent.call(registration(["t"], OTHER, heartbeatTimeoutMillis=3000)).ok()

        def expired():
            peer.call(request(BROKER_HEARTBEAT, **MASTER)).ok()
            return "b" not in queues(peer, "t")

        wait_until("the silent broker to expire", expired)
        assert time.monotonic() - started > 2.9
        assert list(queues(peer, "t")) == ["a"]
        silent.wait_closed()


def test_a_hundred_thousand_topics(peer):
    topics = [f"topic-{n:06}" for n in range(100_000)]
    peer.call(registration(topics)).ok()
    assert topic_list(peer) == topics
    assert all(queues(peer, topic) == {"a": (4, 4, 6)} for topic in topics[::997])


def test_kv_config_survives_a_kill_in_apaches_form(namesrv):
    odd = 'a "quoted"\n\\ 中文 \U0001f600'
    with namesrv.connect() as peer:
        delete = request(Request.DELETE_KV_CONFIG, namespace="n", key="gone")
        writes = [put("k", "old"), put("gone", "x"), put("k", "new"), put(odd, odd), put("e", "")]
        for response in peer.pipeline([*writes, delete, delete]):
            response.ok()
        namesrv.kill()
    table = {"k": "new", odd: odd, "e": ""}
    assert json.loads(namesrv.settings["kvConfigPath"].read_bytes()) == {
        "configTable": {"n": table}
    }
    with namesrv.start().connect() as peer:
        assert (get(peer, odd), get(peer, "gone"), get(peer, "k", "other")) == (odd, None, None)
        listed = peer.call(request(Request.GET_KVLIST_BY_NAMESPACE, namespace="n"))
        assert listed.ok().json() == {"table": table}
        absent = peer.call(request(Request.GET_KVLIST_BY_NAMESPACE, namespace="other"))
        assert absent.code == Response.QUERY_NOT_FOUND


def test_a_kv_write_that_cannot_be_saved_changes_nothing(namesrv, peer):
    peer.call(put("k", "old")).ok()
    obstacle = namesrv.directory / "kvConfig.json.tmp"
    (obstacle / "inside").mkdir(parents=True)
    refused = peer.call(put("k", "new"))
    assert refused.code == Response.SYSTEM_ERROR
    assert str(obstacle) in refused.remark
    assert get(peer, "k") == "old"


def test_the_kv_config_stops_at_a_size_that_can_be_loaded(namesrv):
    value = "v" * 65536
    with namesrv.connect() as peer:
        responses = peer.pipeline(put(f"k{n}", value) for n in range(64))
    assert [response.code for response in responses] == [0] * 63 + [1]
    assert "limit of 4 MiB" in responses[-1].remark
    namesrv.restart()
    with namesrv.connect() as peer:
        assert get(peer, "k62") == value


@pytest.mark.parametrize(
    "content", ["", '{"configTable":{"n":{"k":"v"', "{}", '{"configTable":{"n":{"k":1}}}']
)
def test_a_damaged_kv_file_stops_the_start(ramjet, content):
    namesrv = ramjet.namesrv(start=False)
    path = namesrv.settings["kvConfigPath"]
    path.write_text(content)
    namesrv.launch()
    assert namesrv.wait_exit() == 1
    assert f"{path} is damaged" in namesrv.log()
    assert path.read_text() == content


@pytest.mark.parametrize("enabled", [False, True])
def test_ordered_topics(ramjet, enabled):
    with ramjet.namesrv(orderMessageEnable=enabled).connect() as peer:
        peer.call(put("t", "a:4", "ORDER_TOPIC_CONFIG")).ok()
        assert peer.call(registration(["t"])).ok().json() == {"table": {"t": "a:4"}}
        assert peer.route("t").get("orderTopicConf") == ("a:4" if enabled else None)


BAD_REQUESTS = {
    "topic is missing": request(Request.GET_ROUTEINFO_BY_TOPIC),
    "brokerName is missing": registration(["x"], brokerName=None),
    "brokerId is out of range": registration(["x"], brokerId=-1),
    "heartbeatTimeoutMillis is not a whole": registration(["x"], heartbeatTimeoutMillis="soon"),
    "must have 1 to 255 bytes": registration(["x"], clusterName="c" * 256),
    "must have 1 to 512 bytes": registration(["x", "y" * 513]),
    "host:port": registration(["x"], brokerAddr="127.0.0.1"),
    "a character that no address has": registration(["x"], brokerAddr="a:1,0:b:2"),
    "bodyCrc32 does not match": registration(["x"], bodyCrc32=1),
    "readQueueNums of the topic": registration(["x"], queues=1 << 31),
    "topicConfigTable is missing": register(b"{}"),
    "the body: ": register(b'{"a":' * 10_000),
    "inflate: incorrect header": register(b"plain text", compressed=True),
    "cut short": register(deflated([b"x 1 1 6 SINGLE_TAG"])[:-9], compressed=True),
    "overruns": register(zlib.compress(b"\x7f\xff\xff\xff"), compressed=True),
    "perm of the topic": register(deflated([b"x 1 1"]), compressed=True),
    "more than 32 MiB": register(zlib.compress(bytes(40 << 20)), compressed=True),
    "dataVersion": request(QUERY_DATA_VERSION, b"{", **MASTER),
    "value is missing": put("k", None),
    "the limit is 65536": put("k", "v" * 65537),
    "zero byte": put("k\0", "v"),
}


@pytest.mark.parametrize("cause", BAD_REQUESTS)
def test_a_bad_request_costs_only_itself(peer, cause):
    peer.call(registration(["t"])).ok()
    refused = peer.call(BAD_REQUESTS[cause])
    assert refused.code == Response.SYSTEM_ERROR
    assert cause in refused.remark
    assert (topic_list(peer), queues(peer, "t")) == (["t"], {"a": (4, 4, 6)})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x7f\xff\xff\xff", "over the limit"),
        (b"\0\0\0\x04\0\xff\xff\xff", "overruns"),
        (frame(bytes(13) + b"\x7f\xff\xff\xff", header_type=1), "overruns"),
    ],
)
def test_a_bad_frame_costs_only_its_connection(namesrv, peer, data, cause):
    peer.call(registration(["t"])).ok()
    with namesrv.connect() as other:
        other.write(data)
        assert cause in other.read().remark
        other.wait_closed()
    assert topic_list(peer) == ["t"]


def test_it_listens_on_loopback_until_told_otherwise(ramjet):
    namesrv = ramjet.namesrv()
    assert f"{namesrv.address}, which only this machine can reach" in namesrv.log()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", namesrv.port))
    moved = ramjet.namesrv(bindAddress="127.0.0.2")
    socket.create_connection(("127.0.0.2", moved.port)).close()


def test_apaches_keys_are_judged(ramjet):
    log = ramjet.namesrv(serverWorkerThreads=8, supportActingMaster=True, listenProt=1).log()
    assert all(key in log for key in ("serverWorkerThreads", "supportActingMaster", "listenProt"))
    refusing = ramjet.namesrv(start=False, enableAllTopicList=False)
    refusing.launch()
    assert refusing.wait_exit() == 1
    assert "enableAllTopicList" in refusing.log()


def test_a_taken_port_is_one_line(ramjet, namesrv):
    second = ramjet.namesrv(start=False, listenPort=namesrv.port)
    second.launch()
    assert second.wait_exit() == 1
    (line,) = second.log().splitlines()
    assert namesrv.address in line
    assert "listenPort" in line


def test_the_settings_in_force_are_printed():
    command = [BUILD_DIR / "ramjet-namesrv", "-p", "--orderMessageEnable=TRUE"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    expected = {"bindAddress=127.0.0.1", "listenPort=9876", "orderMessageEnable=true"}
    assert expected <= set(printed.stdout.splitlines())
