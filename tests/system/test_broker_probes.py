"""/healthz and /readyz."""

from support.codes import Request, Response
from support.metrics import Scrape
from support.replicas import ha_address
from support.waiting import wait_until
from support.web import Web
from support.wire import request, send_request


def verdict(broker, path):
    """The status if the probe passes, or else the cause."""
    answer = Web(broker.http_port).get(path)
    return answer.json()["status"] if answer.status == 200 else answer.error(503)


def wait_readiness(broker, text):
    wait_until(f"/readyz to say '{text}'", lambda: text in verdict(broker, "/readyz"))


def test_a_full_disk_is_unready_but_no_cause_for_a_restart(broker, client):
    assert (verdict(broker, "/healthz"), verdict(broker, "/readyz")) == ("alive", "ready")
    client.call(request(Request.UPDATE_BROKER_CONFIG, b"diskMinFreeBytes=%d" % 2**60)).ok()
    wait_readiness(broker, "diskMinFreeBytes")
    assert verdict(broker, "/healthz") == "alive"
    client.call(request(Request.UPDATE_BROKER_CONFIG, b"diskMinFreeBytes=1")).ok()
    wait_readiness(broker, "ready")


def test_a_failed_sync_asks_for_a_restart(ramjet, faults):
    broker = faults.broker(ramjet, flushDiskType="SYNC_FLUSH")
    with broker.connect() as client:
        client.send("t", b"x")
        faults.on("syncs_fail")
        assert client.call(send_request("t", b"x")).code != Response.SUCCESS
    faults.off("syncs_fail")
    for path in ("/healthz", "/readyz"):
        assert "until it is restarted" in verdict(broker, path)
    assert Scrape(broker).value("ramjet_alive") == 0
    broker.kill()
    assert verdict(broker.start(), "/healthz") == "alive"


def test_a_disk_that_hangs_is_unready_until_it_answers(ramjet, faults):
    broker = faults.broker(ramjet, syncFlushTimeout=100)
    with broker.connect() as client:
        client.create_topic("t")
        client.send("t", b"x")
        faults.on("syncs_hang")
        try:
            client.send("t", b"x")
            wait_readiness(broker, "syncFlushTimeout")
            assert verdict(broker, "/healthz") == "alive"
        finally:
            faults.off("syncs_hang")
    wait_readiness(broker, "ready")


def test_it_is_ready_while_a_name_server_routes_to_it(ramjet):
    namesrv = ramjet.namesrv(start=False)
    broker = ramjet.broker([namesrv], start=False)
    broker.launch()
    broker.wait_logged("console and metrics at")
    assert "no name server" in verdict(broker, "/readyz")
    assert verdict(broker, "/healthz") == "alive"
    namesrv.start()
    wait_readiness(broker, "ready")
    namesrv.stop()
    wait_readiness(broker, "no name server")


def test_a_slave_is_ready_while_it_keeps_up_and_its_master_without_it(ramjet):
    master = ramjet.broker(brokerRole="SYNC_MASTER")
    assert verdict(master, "/readyz") == "ready"
    slave = ramjet.broker(brokerRole="SLAVE", brokerId=1, haMasterAddress=ha_address(master))
    wait_readiness(slave, "ready")
    master.stop()
    wait_readiness(slave, "not copying a master: ")
    assert verdict(slave, "/healthz") == "alive"
    master.start()
    wait_readiness(slave, "ready")
