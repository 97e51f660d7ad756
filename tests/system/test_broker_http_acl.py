"""The JSON API under access control."""

import re
from pathlib import Path

import pytest

from support.accounts import OPERATOR, Account, write_rules
from support.waiters import send_back_request
from support.web import Web

BILLING = Account.named("billing")
ROUTES = re.findall(
    r'\{"(GET|POST)", "([^"]+)"',
    (Path(__file__).parents[2] / "frontends/http/routes.c").read_text(),
)


@pytest.fixture
def broker(ramjet, tmp_path):
    rights = {"topicPerms": ["in=SUB", "out=PUB"], "groupPerms": ["billing=SUB"]}
    return ramjet.broker(**write_rules(tmp_path / "plain_acl.yml", BILLING.entry(**rights)))


def web_of(broker, account):
    return Web(broker.http_port, account.key, account.secret)


def test_only_probes_and_the_consoles_files_are_open(broker):
    strangers = [("", ""), (OPERATOR.key, ""), (OPERATOR.key, "wrong"), ("nobody", OPERATOR.secret)]
    assert ("POST", "/api/send") in ROUTES
    for method, path in [*ROUTES, ("GET", "/"), ("GET", "/main.js")]:
        for key, secret in strangers:
            web = Web(broker.http_port, key, secret)
            answer = web.get(path) if method == "GET" else web.post(path)
            is_open = path in ["/healthz", "/readyz", "/", "/main.js"]
            assert answer.status == (200 if is_open else 401), (path, key)
            assert OPERATOR.secret.encode() not in answer.body
    assert "an HTTP request from 127.0.0.1:" in broker.log()
    assert OPERATOR.secret not in broker.log()


def test_an_account_has_only_its_rights(broker):
    operator, billing = web_of(broker, OPERATOR), web_of(broker, BILLING)
    ids = {
        topic: operator.post("/api/send", topic=topic, body="x", keys="k").json()["offsetId"]
        for topic in ["in", "out", "other"]
    }
    session = billing.get("/api/session").json()
    assert (session["acl"], session["account"], session["admin"]) == (True, "billing", False)
    listed = billing.get("/api/topics").json()
    assert ([row["name"] for row in listed["topics"]], listed["total"]) == (["in", "out"], 2)

    for topic, offset_id in ids.items():
        reads = [
            billing.get("/api/messages", topic=topic),
            billing.get("/api/messages", topic=topic, key="k"),
            billing.get("/api/messages", topic="in", id=offset_id),
            billing.get("/api/message", offsetId=offset_id),
            billing.get("/api/trace", offsetId=offset_id),
        ]
        assert {answer.status for answer in reads} == {200 if topic == "in" else 403}
        sent = billing.post("/api/send", topic=topic, body="x")
        assert sent.status == (200 if topic == "out" else 403)

    waiting = operator.post("/api/send", topic="other", body="x", delayMs=600_000).json()
    refused = [
        billing.get("/api/message", offsetId=waiting["offsetId"]),
        billing.get("/api/topic", name="other"),
        billing.get("/api/group", name="other"),
        billing.get("/api/messages", topic="%DLQ%other"),
        billing.post("/api/resend", group="other"),
        billing.post("/api/reset", group="billing", topic="in", to="last"),
    ]
    assert [answer.status for answer in refused] == [403] * len(refused)


@pytest.mark.parametrize(
    ("listed", "status"), [("t=SUB", 200), ("%DLQ%g=DENY", 403), ("%RETRY%g=SUB", 403)]
)
def test_a_resend_reads_and_writes_only_what_the_account_may(ramjet, tmp_path, listed, status):
    entry = BILLING.entry(topicPerms=[listed], groupPerms=["g=SUB"])
    broker = ramjet.broker(**write_rules(tmp_path / "plain_acl.yml", entry))
    with broker.connect().signing(OPERATOR) as admin:
        admin.send("t", b"failed")
        admin.call(send_back_request(admin.pull_all("t")[0], "g", delayLevel=-1)).ok()
        assert web_of(broker, BILLING).post("/api/resend", group="g").status == status
        assert admin.max_offset("%RETRY%g") == (status == 200)
