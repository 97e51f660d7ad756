"""Who may use the HTTP port, and what it makes of bad requests."""

import socket
from contextlib import ExitStack

import pytest

from support.waiting import DEADLINE_S, wait_until
from support.web import Web

JSON = {"Content-Type": "application/json"}
A_SEND = b'{"topic": "t", "body": "x"}'


@pytest.fixture
def web(broker):
    return Web(broker.http_port)


def connect(port, host="127.0.0.1"):
    return socket.create_connection((host, port), DEADLINE_S)


def test_it_stays_on_loopback_whatever_the_broker_binds(ramjet):
    broker = ramjet.broker(bindAddress="127.0.0.2", brokerIP1="127.0.0.2", start=False)
    broker.launch()
    broker.wait_logged(f"http://127.0.0.1:{broker.port + 2}/")
    assert Web(broker.port + 2).get("/api/session").json()["brokerName"] == broker.name
    with pytest.raises(ConnectionRefusedError):
        connect(broker.port + 2, "127.0.0.2")


def test_it_can_be_turned_off(ramjet):
    with pytest.raises(ConnectionRefusedError):
        connect(ramjet.broker(httpListenPort=-1).port + 2)


def test_a_taken_port_stops_the_start_only_if_it_was_asked_for(ramjet):
    lenient = ramjet.broker(start=False)
    with socket.create_server(("127.0.0.1", lenient.http_port)):
        lenient.start().wait_logged("running without console and metrics")
        strict = ramjet.broker(httpListenPort=lenient.http_port, start=False)
        strict.launch()
        assert strict.wait_exit() != 0
    assert "httpListenPort" in strict.log()


def test_foreign_host_names_are_refused(ramjet):
    web = Web(ramjet.broker(httpAllowedHosts="mq.example, other.example").http_port)
    for host in ["localhost:1", "127.0.0.1", "[::1]:80", "MQ.example:443", "other.example."]:
        assert web.ask("GET", "/api/session", headers={"Host": host}).status == 200, host
    for host in ["foreign.example", "localhost.foreign.example", "127.0.0.1.foreign.example:80"]:
        for path in ["/", "/api/session"]:
            assert "httpAllowedHosts" in web.ask("GET", path, headers={"Host": host}).error(421)


def test_other_sites_can_neither_read_nor_change(web, client):
    own = f"http://127.0.0.1:{web.port}"
    foreign = [
        {"Origin": "http://foreign.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": own},
    ]
    for headers in foreign:
        assert "other sites" in web.ask("POST", "/api/send", A_SEND, JSON | headers).error(403)
        assert "other sites" in web.ask("GET", "/api/topics", headers=headers).error(403)
        assert web.ask("GET", "/main.js", headers=headers).status == 403
        assert web.ask("GET", "/", headers=headers).status == 200
    for content_type in ["text/plain", "application/x-www-form-urlencoded", "application/jsonp"]:
        assert web.ask("POST", "/api/send", A_SEND, {"Content-Type": content_type}).status == 415
    by_link = web.get("/api/send", topic="t", body="x")
    assert (by_link.status, by_link.headers["Allow"]) == (405, "POST")
    assert web.get("/api/topic", name="t").json()["messages"] == 0

    same = {"Origin": own, "Sec-Fetch-Site": "same-origin"}
    web.ask("POST", "/api/send", A_SEND, JSON | same).json()
    assert web.get("/api/topic", name="t").json()["messages"] == 1


def test_no_answer_can_be_framed_or_taken_for_a_page(web):
    for answer in [web.get("/"), web.get("/api/session"), web.get("/<b>")]:
        assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
    assert web.get("/<b>").headers["Content-Type"] == "application/json"
    for path in ["/../broker.conf", "/%2e%2e/%2e%2e/etc/hostname", "/api", "/%ff"]:
        assert "there is nothing at" in web.ask("GET", path).error(404)


def test_bad_bodies_are_named(web):
    for body, words in [
        (b"", "no JSON"),
        (b'{"topic":\n', "line 2"),
        (b"[" * 100_000, "no JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"topic": 1, "body": "x"}', "topic must be a string"),
        (b'{"topic": "t"}', "body is missing"),
        (b'{"topic": "t", "body": "x", "queueId": 1.5}', "queueId must be a whole number"),
        (b'{"topic": "t", "body": "x", "properties": []}', "properties must be an object"),
    ]:
        assert words in web.ask("POST", "/api/send", body, JSON).error(400), body
    web.ask("POST", "/api/send", b"\xef\xbb\xbf" + A_SEND + b"\r\n", JSON).json()


def test_sizes_are_limited(web):
    declared = JSON | {"Content-Length": str((1 << 20) + 1)}
    assert "1048576" in web.ask("POST", "/api/send", None, declared).error(413)
    with connect(web.port) as chunked, pytest.raises(ConnectionError):
        chunked.sendall(
            b"POST /api/send HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Transfer-Encoding: chunked\r\n\r\n"
        )
        for _ in range(1000):
            chunked.sendall(b"10000\r\n" + b" " * 0x10000 + b"\r\n")
    assert web.post("/api/send", topic="t", body="x" * 1_000_000).json()["status"] == "SEND_OK"


def test_a_crowd_holds_up_neither_clients_nor_a_stop(broker, web, client):
    def is_served():
        try:
            return web.get("/api/session").status == 200
        except ConnectionError:
            return False

    with ExitStack() as stack:
        for _ in range(140):
            stack.enter_context(connect(web.port))
        assert not is_served()
        assert client.send("t", b"still") == 0
    wait_until("room on the HTTP port", is_served)
    with connect(web.port) as half:
        half.sendall(b"GET /api/session HTT")
        broker.stop()
