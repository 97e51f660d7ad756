"""The JSON API's search, bodies, traces and dead letters."""

import base64
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.codes import Request
from support.producers import Producer
from support.records import log_offset_of
from support.web import Web
from support.wire import heartbeat_request, request, send_request

COMPRESSED = 1


@pytest.fixture
def web(broker):
    return Web(broker.http_port)


def send(client, *given, **named):
    return client.call(send_request("t", *given, **named)).ok().fields["msgId"]


def bodies(web, **parameters):
    """Of all pages."""
    found = []
    while True:
        page = web.get("/api/messages", **{"topic": "t"} | parameters).json()
        found += [message["body"] for message in page["messages"]]
        if "next" not in page:
            return found
        parameters["next"] = page["next"]


def test_pages_hold_each_message_once_newest_first(web, client):
    texts = [str(number) for number in range(300)]
    client.pipeline(
        send_request("t", text.encode(), int(text) % 7 % 4, {"KEYS": f"all k{int(text) % 3}"})
        for text in texts
    )
    for limit in [7, 150, 500]:
        assert bodies(web, limit=limit) == texts[::-1]
        assert bodies(web, limit=limit, key="all") == texts[::-1]
        assert bodies(web, limit=limit, key="k1") == texts[1::3][::-1]
    assert bodies(web, key="none") == []


def test_a_span_of_time_includes_its_ends(web, client):
    for number in range(4):
        client.send("t", str(number).encode(), 0, {"KEYS": "k"})
        time.sleep(0.005)
    times = [record.store_ms for record in client.pull_all("t")]
    for key in ["", "k"]:
        assert bodies(web, key=key, **{"from": times[1], "to": times[2]}) == ["2", "1"]
        assert bodies(web, key=key, **{"from": times[1] + 1, "to": times[2] - 1}) == []
    assert "later than" in web.get("/api/messages", topic="t", to=1, **{"from": 2}).error(400)


def test_either_id_finds_a_message(web, client):
    unique = "7F000001" + "0" * 24
    send(client, b"first")
    offset_id = send(client, b"wanted", 1, {"UNIQ_KEY": unique, "TAGS": "a"})
    send(client, b"only its key", 1, {"KEYS": unique})
    assert bodies(web, id=unique) == ["wanted"]
    assert bodies(web, id=f" {offset_id.lower()}\n", topic="") == ["wanted"]
    assert "topic is missing" in web.get("/api/messages", id=unique).error(400)
    of_another_broker = "0A" + offset_id[2:]
    inside_it = f"{offset_id[:16]}{log_offset_of(offset_id) + 1:016X}"
    for absent in [of_another_broker, inside_it]:
        assert "no message" in web.get("/api/message", offsetId=absent).error(404)
    assert "no offset id" in web.get("/api/message", offsetId="xyz").error(400)

    for group, offset in [("ahead", 1), ("behind", 0)]:
        client.call(heartbeat_request("c", group, {"t": "*"})).ok()
        client.commit_offset(group, "t", 1, offset)
    message = web.get("/api/message", offsetId=offset_id).json()
    assert (message["id"], message["tag"], message["queueId"]) == (unique, "a", 1)
    assert {each["group"]: each["consumed"] for each in message["consumers"]} == {
        "ahead": True,
        "behind": False,
    }


def test_bodies_are_expanded_cut_and_kept_exact(web, client):
    def shown(body, **fields):
        offset_id = send(client, body, **fields)
        [listed] = web.get("/api/messages", id=offset_id).json()["messages"]
        return listed, web.get("/api/message", offsetId=offset_id).json()

    text = "<script>€" * 1000
    listed, whole = shown(zlib.compress(text.encode()), f=COMPRESSED)
    assert listed["bodyCut"]
    assert text.startswith(listed["body"])
    assert (whole["body"], whole["compression"], whole["bodyBytes"]) == (text, "zlib", 11_000)
    assert "bodyCut" not in whole

    assert base64.b64decode(shown(b"\xff\0\xfe")[1]["bodyBase64"]) == b"\xff\0\xfe"
    assert shown("\ufffd".encode())[1]["body"] == "\ufffd"

    _, broken = shown(b"not zlib", f=COMPRESSED)
    assert "does not expand" in broken["bodyError"]
    assert broken["body"] == "not zlib"

    _, huge = shown(zlib.compress(b"x" * (5 << 20)), f=COMPRESSED)
    assert (len(huge["body"]), huge["bodyCut"]) == (1 << 20, True)
    assert "bodyBytes" not in huge


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_the_other_codecs_are_expanded(ramjet, codec):
    namesrv = ramjet.namesrv()
    web = Web(ramjet.broker([namesrv]).http_port)
    text = "word " * 2000
    with Producer({"namesrvAddr": namesrv.address, "compressType": codec.upper()}) as producer:
        producer.send("t", text)
    [listed] = web.get("/api/messages", topic="t").json()["messages"]
    whole = web.get("/api/message", offsetId=listed["offsetId"]).json()
    assert (listed["body"], whole["body"], whole["compression"]) == (text[:256], text, codec)


def test_a_trace_has_only_its_message_and_survives_rubbish(ramjet):
    broker = ramjet.broker(traceTopicEnable="true")
    events = [
        ["SubAfter", "r", "ID", 7, "false", "", 2, 2007, "g"],
        ["SubBefore", 2000, "region", "g", "r", "ID", 1, ""],
        ["SubBefore", 2000, "region", "g", "r", "OTHER", 0, ""],
        ["Pub", 1000, "region", "p", "t", "ID", "", "", "host", 1, 3, 0, "offset id", "true"],
        ["Pub"],
        ["Unknown", *["ID"] * 40],
    ]
    body = "".join("\1".join(map(str, event)) + "\2" for event in events)
    with broker.connect() as client:
        offset_id = send(client, b"x", 0, {"UNIQ_KEY": "ID"})
        client.send("RMQ_SYS_TRACE_TOPIC", body.encode(), 0, {"KEYS": "ID OTHER"})
        client.send("RMQ_SYS_TRACE_TOPIC", b"\xff\1\2\2", 0, {"KEYS": "ID"})
    trace = Web(broker.http_port).get("/api/trace", offsetId=offset_id).json()
    for event in trace["events"]:
        assert event.pop("client").startswith("127.0.0.1:")
    failure = {"costMs": 7, "success": False, "detail": "EXCEPTION"}
    assert trace["events"] == [
        {"type": "Pub", "timeMs": 1000, "group": "p", "costMs": 3, "success": True},
        {"type": "SubBefore", "timeMs": 2000, "group": "g", "retries": 1},
        {"type": "SubAfter", "timeMs": 2007, "group": "g", **failure},
    ]


def test_a_broker_without_traces_says_so(web, client):
    answer = web.get("/api/trace", offsetId=send(client, b"x")).json()
    assert answer == {"enabled": False, "events": []}


def bury(client, count, group="g"):
    client.call(heartbeat_request("c", group, {"t": "*"})).ok()
    for number in range(count):
        offset = log_offset_of(send(client, str(number).encode()))
        back = request(Request.CONSUMER_SEND_MSG_BACK, offset=offset, group=group, delayLevel=-1)
        client.call(back).ok()


def test_dead_letters_are_resent_once_and_stay_marked(broker, web, client):
    bury(client, 3)
    [row] = web.get("/api/dead-letters").json()["groups"]
    assert (row["name"], row["topic"], row["waiting"], row["resent"]) == ("g", "%DLQ%g", 3, 0)
    assert web.get("/api/overview").json()["deadLetters"] == 3
    assert web.post("/api/resend", group="g").json() == {"resent": 3, "waiting": 0}
    copies = client.pull_all("%RETRY%g")
    assert [copy.body for copy in copies] == [b"0", b"1", b"2"]
    assert {(copy.reconsume_times, copy.properties["RETRY_TOPIC"]) for copy in copies} == {(0, "t")}
    broker.kill()
    broker.start()
    assert web.post("/api/resend", group="g").json() == {"resent": 0, "waiting": 0}
    letters = web.get("/api/messages", topic="%DLQ%g").json()["messages"]
    assert [letter["resent"] for letter in letters] == [True] * 3


def test_two_operators_resend_no_letter_twice(web, client):
    def resend_all(_):
        total = 0
        while True:
            answer = web.post("/api/resend", group="g").json()
            assert answer["resent"] <= 1000
            total += answer["resent"]
            if not answer["waiting"]:
                return total

    bury(client, 1100)
    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(resend_all, range(2))) == 1100
    assert client.max_offset("%RETRY%g") == 1100


def test_only_a_groups_own_letters_are_resent_by_id(web, client):
    bury(client, 2)
    bury(client, 1, "other")
    own, foreign, alive = (
        web.get("/api/messages", topic=topic).json()["messages"][0]["offsetId"]
        for topic in ["%DLQ%g", "%DLQ%other", "t"]
    )
    for offset_id in [foreign, alive]:
        assert "no dead letter" in web.post("/api/resend", group="g", offsetIds=[offset_id]).error(
            400
        )
    assert "over 1000" in web.post("/api/resend", group="g", offsetIds=[own] * 1001).error(400)
    assert "after resending 1" in web.post("/api/resend", group="g", offsetIds=[own, 5]).error(400)
    assert [copy.body for copy in client.pull_all("%RETRY%g")] == [b"1"]
    assert web.post("/api/resend", group="g", offsetIds=[]).json() == {"resent": 0, "waiting": 2}


def test_named_letters_do_not_wait_for_a_stalled_disk_one_after_another(ramjet, faults):
    broker = faults.broker(ramjet, flushDiskType="SYNC_FLUSH", syncFlushTimeout=1000)
    web = Web(broker.http_port)
    with broker.connect() as client:
        bury(client, 1)
    [letter] = web.get("/api/messages", topic="%DLQ%g").json()["messages"]
    web.post("/api/resend", group="g", offsetIds=[letter["offsetId"]]).json()
    faults.on("syncs_hang")
    try:
        answer = web.post("/api/resend", group="g", offsetIds=[letter["offsetId"]] * 1000)
    finally:
        faults.off("syncs_hang")
    assert "stopped after resending" in answer.error(503)
