"""Apache's brokers and name servers beside ramjet-namesrv."""

import pytest

from support.codes import Request
from support.servers import Servers
from support.waiting import wait_until
from support.wire import request


@pytest.fixture
def servers(tmp_path):
    with Servers("ramjet", tmp_path) as started:
        yield started


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("apache", ["apache4", "apache5"])
def test_an_apache_broker_registers(servers, apache, compressed):
    namesrv = servers.namesrv()
    broker = servers.broker([namesrv], kind=apache, compressedRegister=compressed)
    with namesrv.connect() as peer, broker.connect() as admin:
        assert peer.route("TBW102")["brokerDatas"][0]["brokerAddrs"] == {"0": broker.address}
        for count in (3, 5):
            admin.create_topic("orders", queues=count, perm=4)
            expected = {"readQueueNums": count, "writeQueueNums": count, "perm": 4}
            expected |= {"brokerName": broker.name, "topicSysFlag": 0}
            wait_until(
                f"a route with {count} queues",
                lambda data=expected: (peer.route("orders") or {}).get("queueDatas") == [data],
            )
        broker.kill()
        wait_until("the route to go", lambda: peer.route("orders") is None)
    assert "WARN" not in namesrv.log()


@pytest.mark.parametrize("apache", ["apache4", "apache5"])
def test_the_kv_file_passes_between_apache_and_ramjet(servers, apache):
    namesrv = servers.namesrv(start=False)
    table = {}
    for turn, kind in enumerate([apache, "ramjet", apache]):
        namesrv.kind = kind
        table[f"key {turn}"] = f'"{kind}"\\{turn}'
        with namesrv.start().connect() as peer:
            entry = {"key": f"key {turn}", "value": table[f"key {turn}"]}
            peer.call(request(Request.PUT_KV_CONFIG, namespace="n", **entry)).ok()
            listed = peer.call(request(Request.GET_KVLIST_BY_NAMESPACE, namespace="n"))
            assert listed.ok().json() == {"table": table}
        namesrv.kill()
