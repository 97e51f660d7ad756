"""The web console, in headless Chromium. Any script error or breach of its CSP fails a test."""

import json
import re
import threading
import time
import zlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.accounts import OPERATOR, Account, write_rules
from support.browser import FOREIGN_HOST, Browser
from support.codes import Request
from support.records import log_offset_of
from support.replica_groups import Group
from support.waiting import wait_until
from support.wire import heartbeat_request, pull_request, request, send_request

MARKUP = '<img/src=x/id=injected/onerror="alert(1)"></td><script>alert(2)</script>&amp;'
HOUR_MS = 3_600_000
# Chromium logs each answer that is not a success, and each connection that is refused.
FAILED_REQUEST = re.compile(r"/api/\S+ - Failed to load resource: .*(status of 40[0134]|net::ERR_)")


@pytest.fixture(scope="module")
def chromium():
    with Browser() as started:
        yield started


@pytest.fixture
def visit(chromium, ramjet):
    """Opens a page of a broker's console. The browser leaves before the brokers end."""

    def open_page(broker, route=""):
        chromium.base = f"http://127.0.0.1:{broker.http_port}/"
        chromium.open(route)
        return chromium

    chromium.resize(1360, 900)
    chromium.set_system_theme("light")
    yield open_page
    chromium.driver.get("about:blank")
    assert [line for line in chromium.complaints() if not FAILED_REQUEST.search(line)] == []


def card(title):
    return f'section[aria-label="{title}"]'


def now_ms():
    return time.time_ns() // 1_000_000


def store(client, body, topic="t", queue_id=0, compressed=False, **properties):
    """Returns the message's offset id."""
    send = send_request(topic, body, queue_id, properties, f=int(compressed))
    return client.call(send).ok().fields["msgId"]


def join(client, client_id, group, tags="*", topic="t"):
    client.call(heartbeat_request(client_id, group, {topic: tags})).ok()


def give_up(client, group, *bodies):
    """Makes dead letters of new messages."""
    for body in bodies:
        fields = {"group": group, "offset": log_offset_of(store(client, body)), "delayLevel": -1}
        client.call(request(Request.CONSUMER_SEND_MSG_BACK, **fields)).ok()


def bodies(client, topic, queue_id=0):
    return [record.body for record in client.pull_all(topic, queue_id)]


def write_trace(client, unique_key, *groups):
    """As Java's clients do: the send, and each group's failure to consume."""
    at = now_ms()
    events = [("Pub", at, "", "shop", "t", unique_key, "", "", "", 1, 3, 0, "", "true")]
    for group in groups:
        events.append(("SubBefore", at + 5, "", group, "request", unique_key, 0, "k"))
        events.append(("SubAfter", "request", unique_key, 7, "false", "k", 2, at + 12, group))
    body = "".join("\1".join(map(str, event)) + "\2" for event in events)
    store(client, body.encode(), "RMQ_SYS_TRACE_TOPIC", KEYS=unique_key)


# It reads a copy, since Chromium warns of a canvas that is read often.
HAS_BLUE = """
const chart = document.querySelector(`${arguments[0]} canvas`);
const copy = new OffscreenCanvas(chart.width, chart.height).getContext("2d");
copy.drawImage(chart, 0, 0);
const {data} = copy.getImageData(0, 0, chart.width, chart.height);
return data.some((red, at) => at % 4 === 0 && data[at + 3] > 99 && data[at + 2] > red + 99);
"""


def test_the_overview_follows_the_broker(visit, broker, client):
    page = visit(broker)
    page.wait_text("Nothing needs attention")
    page.wait_facts({"Stored": "0 B", "Lag": "0", "Consumers": "0"})
    join(client, "one", "g")
    give_up(client, "g", b"a", b"b", b"c")
    page.wait_facts({"Lag": "3", "Consumers": "1"})
    page.wait_text("3 dead letters waiting")
    page.wait_text("Messages waiting\n3", within=card("Consumer lag"))
    page.wait_column("Group", ["g"])

    def is_charted(title, label):
        client.send("t", b"more")
        return re.search(rf"{label}\n[\d.]*[1-9]", page.text(card(title)))

    page.wait("a rate", lambda: is_charted("Messages a second", "In"))
    page.wait("a latency", lambda: is_charted("Latency", "Send, p99"))
    page.wait("the disk's use", lambda: is_charted("Disk", "Used"))
    page.wait("a blue line", lambda: page.run(HAS_BLUE, card("Messages a second")))

    page.click("15 min")
    page.click("Review")
    page.wait_column("Waiting", ["3"])
    loaded = page.run("return performance.getEntriesByType('resource').map((each) => each.name)")
    assert {url[: len(page.base)] for url in loaded} == {page.base}


def test_the_disk_is_shown_against_its_watermarks(visit, ramjet):
    page = visit(ramjet.broker(diskMinFreeBytes=None, diskMaxUsedSpaceRatio=70))
    page.wait_text("Clean\n70%", "Force\n85%", "Refuse\n90%", within=card("Disk"))
    page = visit(ramjet.broker(diskMinFreeBytes=1 << 50))
    page.wait_text("sends are refused")


def test_an_outage_is_shown_and_outlived(visit, broker, client):
    page = visit(broker, "topics")
    page.wait_column("Topic", ["t"])
    broker.stop()
    page.wait_text("The broker does not answer")
    assert page.column("Topic") == ["t"]
    with broker.start().connect() as again:
        again.create_topic("u")
    page.wait_column("Topic", ["t", "u"])
    page.wait("the banner to go", lambda: "does not answer" not in page.text())


def test_topics_and_their_queues(visit, broker, client):
    client.create_topic("archive", 600, perm=4)
    for queue_id in (0, 2, 2):
        client.send("t", b"m", queue_id)
    join(client, "one", "g")
    page = visit(broker)
    page.click("Topics")
    page.wait_column("Access", ["Read only", "Read and write"])
    page.click("Messages", "th button")
    page.wait_column("Topic", ["t", "archive"])
    page.click("Show system topics")
    page.type("Search topics", "retry%G")
    page.wait_column("Topic", ["%RETRY%g system"])
    page.driver.refresh()
    page.click("%RETRY%g")
    page.wait_facts({"Queues": "1"})

    page.open("topic?name=t")
    page.wait_column("Next offset", ["1", "0", "2", "0"])
    page.wait_column("Lag", ["3"])
    page.open("topic?name=archive")
    page.wait_text("The 500 fullest, of 600 queues")
    assert page.find("Browse messages") and not page.find("Send a message")
    page.open("topic?name=absent")
    page.wait_text("Not found", "absent does not exist")


def test_a_group_shows_its_members_lag_and_warnings(visit, broker, client):
    for _ in range(5):
        client.send("t", b"m")
    join(client, MARKUP, "g", MARKUP)
    client.commit_offset("g", "t", 0, 2)
    page = visit(broker, "groups")
    page.wait_column("Status", ["Online"])
    page.click("g")
    page.wait_column("Client", [MARKUP])
    page.wait_column("Subscriptions", [f"t{MARKUP}"])
    page.wait_column("Lag", ["3", "0", "0", "0"])

    with broker.connect() as other:
        join(other, "second", "g", "paid")
        page.wait_text("second (127.0.0.1:", '"paid"', MARKUP[:60], within=".problems")
        page.click("Overview")
        page.wait_text("Group g", MARKUP[:60], within=".problems")
        page.click("Consumer groups")
        page.wait_column("Status", ["1 warning"])
    page.wait_column("Status", ["Online"])


def test_offsets_are_reset_only_after_a_preview(visit, broker, client):
    for _ in range(5):
        client.send("t", b"m")
    client.call(pull_request("t", group="g", commit=2)).ok()
    page = visit(broker, "group?name=g")
    page.click("Reset offsets")
    page.click("The end")
    assert not page.find("Reset offsets")
    page.click("Preview")
    page.wait_text("gets 0 messages again, and skips 3")
    assert client.consumer_offset("g", "t") == 2

    page.click("A time")
    assert not page.find("Reset offsets")
    for time_ms, offset, lag in ((now_ms() + HOUR_MS, 5, "0"), (now_ms() - HOUR_MS, 0, "5")):
        page.pick_time("Time", time_ms)
        page.click("Preview")
        page.click("Reset offsets")
        page.click("Close")
        page.wait_facts({"Lag": lag})
        assert client.consumer_offset("g", "t") == offset
        page.click("Reset offsets")


def test_messages_are_found_by_time_key_and_id(visit, broker, client):
    ids = [
        store(client, b"m%d" % n, queue_id=n % 4, KEYS=f"k{n % 30} all", UNIQ_KEY=f"U{n}")
        for n in range(60)
    ]
    newest_first = [f"m{n}" for n in reversed(range(60))]
    page = visit(broker, "messages")

    def search(**fields):
        for label, text in fields.items():
            page.type(label, text)
        page.click("Search", "button")

    search(Topic="t")
    page.wait_column("Body", newest_first[:50])
    page.click("Load older")
    page.wait_column("Body", newest_first)
    page.pick_time("To", now_ms() - HOUR_MS)
    search()
    page.wait_text("No message matches")
    page.pick_time("From", now_ms())
    search()
    page.wait_text("From is later than to")
    page.pick_time("From", now_ms() - HOUR_MS)
    page.pick_time("To", now_ms())
    search()
    page.wait_column("Body", newest_first[:50])

    page.click("By key")
    search(Key="k7")
    page.wait_column("Body", ["m37", "m7"])
    page.driver.refresh()
    page.wait_column("Body", ["m37", "m7"])
    page.click("By id")
    search(**{"Message id or offset id": "U12"})
    page.wait_column("Body", ["m12"])
    search(**{"Topic": "", "Message id or offset id": ids[3]})
    page.wait_column("Body", ["m3"])


def test_a_message_is_shown_as_text_with_its_trace(visit, ramjet):
    broker = ramjet.broker(traceTopicEnable=True)
    body = json.dumps({MARKUP: 2**63 - 1, "note": MARKUP})
    with broker.connect() as client:
        client.create_topic("t")
        properties = {"TAGS": MARKUP, "KEYS": MARKUP, "UNIQ_KEY": "U1", MARKUP: f"\u202e{MARKUP}"}
        store(client, zlib.compress(body.encode()), compressed=True, **properties)
        client.call(pull_request("t", group="g", commit=1)).ok()
        write_trace(client, "U1", MARKUP)
    page = visit(broker, "messages?topic=t")
    page.wait_column("Body", [body])
    assert page.column("Tag") == page.column("Keys") == [MARKUP]
    page.click(page.column("Stored")[0])
    page.wait_facts({"Tag": MARKUP, "Keys": MARKUP, MARKUP: f"‹U+202E›{MARKUP}"})
    assert page.text("pre") == body
    page.wait_text("expanded from zlib")
    page.click("JSON")
    assert page.text("pre") == json.dumps(json.loads(body), indent=2)
    page.wait_text("g\nConsumed", within=card("Consumer groups"))
    page.wait_text("Consuming failed", within=card("Trace"))
    steps = f"Sent.*shop.*Delivered.*{re.escape(MARKUP)}.*Consuming failed.*7 ms.*EXCEPTION"
    assert re.search(steps, page.text(card("Trace")), re.DOTALL)
    assert page.run("return document.querySelector('main img, main script')") is None
    page.click(MARKUP, "a")
    page.wait_column("Body", [body])


def test_bodies_that_are_not_plain_text(visit, broker, client):
    page = visit(broker)
    for body, compressed, texts in (
        (b"\xff\x00<b>", False, ["ff 00 3c 62 3e", "..<b>", "5 B"]),
        (b"not zlib", True, ["The body is damaged", "not zlib"]),
        (zlib.compress(b"x" * (65 << 20)), True, ["64 KiB of a body too large to measure"]),
        (b"long " * 14_000 + b"end", False, ["The first 64 KiB of 68.4 KiB"]),
    ):
        page.open(f"message?id={store(client, body, compressed=compressed)}")
        page.wait_text(*texts, "This broker keeps no traces")
    page.click("Show more")
    page.wait_text("long end")
    page.open("message?id=nonsense")
    page.wait_text("nonsense", within="[role=alert]")


def test_dead_letters_are_resent(visit, broker, client):
    join(client, "one", "g")
    letters = [b"first", MARKUP.encode(), b"third"]
    give_up(client, "g", *letters)
    page = visit(broker, "dead-letters")
    page.click("g")
    page.wait_column("Body", ["third", MARKUP, "first"])
    assert page.column("First sent to") == ["t"] * 3
    page.click("Resend all waiting")
    page.click("Cancel")

    page.click("Select the letter at offset 1")
    page.click("Resend 1 selected")
    page.click("Resend")
    page.wait_text("Resent 1 dead letter")
    assert bodies(client, "%RETRY%g") == letters[1:2]

    page.click("Resend all waiting")
    page.click("Resend")
    page.wait_text("Resent 3 dead letters")
    page.wait_column("State", ["Resent"] * 3)
    assert bodies(client, "%RETRY%g") == letters[1:2] + letters
    assert not page.find("Resend all waiting")


def test_a_message_is_sent(visit, broker, client):
    page = visit(broker, "topic?name=t")
    page.click("Send a message")
    page.click("Add a property")
    given = {"Body": f"{MARKUP}\n订单", "Tag": "paid", "Keys": "a b", "Queue": "9"}
    for label, text in (given | {"Property's name": "note", "Property's value": MARKUP}).items():
        page.type(label, text)
    page.click("Send", "button")
    page.wait_text("The send failed")
    page.type("Queue", "2")
    page.click("Send", "button")
    page.wait_facts({"Position": "Queue 2, offset 0"})
    (record,) = client.pull_all("t", 2)
    assert record.body.decode() == given["Body"]
    assert {"TAGS": "paid", "KEYS": "a b", "note": MARKUP}.items() <= record.properties.items()

    page.type("Delay in seconds", "1")
    page.click("Send", "button")
    page.wait_text("It reaches its topic in 1 s")
    wait_until("the delayed message", lambda: client.max_offset("t", 2) == 2)
    page.type("Delay in seconds", "")
    page.click("Send", "button")
    page.click("Open")
    page.wait_text(given["Body"], within="pre")


def test_replicas(visit, ramjet):
    group = Group(ramjet)
    page = visit(group.master, "replicas")
    page.wait_column("Address", [group.slave.address])
    page.wait_column("State", ["In sync"])
    page = visit(group.slave, "replicas")
    page.wait_facts({"Role": "Slave", "Sends": "Refused", "State": "Connected"})
    group.master.stop()
    page.wait_facts({"State": "Not connected"})
    page.click("Overview")
    page.wait_text("This slave is not connected to a master")


def test_the_theme_is_the_systems_until_one_is_chosen(visit, broker):
    page = visit(broker)

    def wait_theme(is_dark):
        script = "return getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128"
        page.wait(f"dark to be {is_dark}", lambda: page.run(script) == is_dark)

    wait_theme(False)
    page.set_system_theme("dark")
    wait_theme(True)
    page.click("Switch between light and dark")
    wait_theme(False)
    page.driver.refresh()
    page.wait_text("Overview")
    wait_theme(False)
    page.click("Switch between light and dark")
    wait_theme(True)


def test_every_page_fits_a_phone(visit, broker, client):
    name = "n" * 100
    client.create_topic(name)
    join(client, name, name, name, topic=name)
    give_up(client, name, name.encode())
    message = store(client, name.encode(), name, TAGS=name, KEYS=name)
    page = visit(broker)
    page.resize(360, 740)
    named = (f"topic?name={name}", f"group?name={name}", f"letters?group={name}")
    lists = ("overview", "topics", "groups", "dead-letters", f"messages?topic={name}")
    for route in (*named, *lists, f"message?id={message}", "send", "replicas"):
        page.open(route)
        shown = "return document.querySelector('.card') && !document.querySelector('.loading')"
        page.wait(route, partial(page.run, shown))
        assert page.run("return document.documentElement.scrollWidth") <= 360, route


CLERK = Account("clerk", "sécret: 密码")


@pytest.fixture
def guarded(ramjet, tmp_path):
    """A broker on which CLERK may read the topic "t" as the group "g", and write to "inbox"."""
    rules = CLERK.entry(topicPerms=["t=SUB", "inbox=PUB"], groupPerms=["g=SUB"])
    broker = ramjet.broker(traceTopicEnable=True, **write_rules(tmp_path / "acl.yml", rules))
    broker.account = OPERATOR
    with broker.connect() as client:
        for topic in ("t", "inbox", "payroll"):
            client.create_topic(topic)
        for group in ("g", "auditors"):
            join(client, "one", group)
            give_up(client, group, group.encode())
    return broker


def sign_in(page, account):
    page.type("Access key", account.key)
    page.type("Secret key", account.secret)
    page.click("Sign in")


def test_signing_in_and_out(visit, guarded, tmp_path):
    page = visit(guarded, "topics")
    sign_in(page, Account(OPERATOR.key, "wrong"))
    page.wait_text("Not signed in")
    sign_in(page, OPERATOR)
    page.wait_column("Topic", ["inbox", "payroll", "t"])
    page.driver.refresh()
    page.wait_text("operator · admin", "payroll")
    page.click("Sign out")
    page.wait_text("Access key")
    assert "payroll" not in page.driver.page_source
    page.driver.refresh()

    sign_in(page, CLERK)
    page.wait_column("Topic", ["inbox", "t"])
    write_rules(tmp_path / "acl.yml")
    page.wait_text("Access key")


def test_an_account_sees_and_does_only_what_it_may(visit, guarded):
    with guarded.connect() as client:
        secret, traced = store(client, b"salary", "payroll"), store(client, b"m", UNIQ_KEY="U1")
        client.commit_offset("g", "t", 0, 1)
        write_trace(client, "U1", "g", "auditors")
        page = visit(guarded)
        sign_in(page, CLERK)
        page.wait_text("1 dead letter waiting")
        page.wait_column("Group", ["g"])
        page.open(f"message?id={traced}")
        page.wait_text("Sent", "Consuming failed", within=card("Trace"))
        page.wait_text("Not yet")
        assert "auditors" not in page.text()

        for route in (
            "topic?name=payroll",
            "messages?topic=inbox",
            f"message?id={secret}",
            "group?name=auditors",
            "letters?group=auditors",
        ):
            page.open("send")
            page.wait_text("Nothing sent yet")
            page.open(route)
            page.wait_text("Not permitted")

        page.open("group?name=g")
        page.wait_facts({"Lag": "2"})
        assert not page.find("Reset offsets")
        page.click("1")
        page.click("Resend all waiting")
        page.click("Resend")
        page.wait_text("Resent 1 dead letter")

        page.open("send")
        page.type("Body", "hello")
        page.type("Queue", "1")
        for topic, outcome in (("t", "The send failed"), ("inbox", "The message is stored")):
            page.type("Topic", topic)
            page.click("Send", "button")
            page.wait_text(outcome)
        assert (bodies(client, "t", 1), bodies(client, "inbox", 1)) == ([], [b"hello"])


SEND_FROM_A_PAGE = """
const [api] = arguments;
const send = {method: "POST", body: JSON.stringify({topic: "t", body: "m", queueId: 0})};
const headers = {"Content-Type": "application/json"};
const outcome = (route, options) =>
    fetch(api + route, options).then((answer) => answer.status, () => "blocked");
return Promise.all([
    outcome("topics"),
    outcome("send", {...send, headers}),
    outcome("send", {...send, headers, mode: "no-cors"}),
]);
"""


def test_another_site_cannot_use_the_api(visit, broker, client, tmp_path):
    api = f"http://127.0.0.1:{broker.http_port}/api/"
    # The name and the value make JSON of what a form sends as plain text.
    (tmp_path / "index.html").write_text(
        f"""<form method=post action={api}send enctype=text/plain><button>Post</button>
        <input type=hidden name='{{"topic": "t", "queueId": 0, "body": "' value='"}}'></form>
        <a href=http://127.0.0.1:{broker.http_port}/>Console</a>"""
    )
    page = visit(broker)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        try:
            for host in ("127.0.0.1", FOREIGN_HOST):
                page.driver.get(f"http://{host}:{site.server_port}/")
                assert page.run(SEND_FROM_A_PAGE, api) == ["blocked"] * 3
                page.click("Post")
                page.wait_text("requests from other sites are refused")
                page.driver.back()
                page.click("Console")
                page.wait_text("Nothing needs attention")
        finally:
            site.shutdown()
    page.driver.get(f"http://{FOREIGN_HOST}:{broker.http_port}/")
    page.wait_text("httpAllowedHosts")
    assert bodies(client, "t") == []

    # The same script works from the console's own origin, where it can say that it sends JSON.
    visit(broker).wait_text("Overview")
    assert page.run(SEND_FROM_A_PAGE, api) == [200, 200, 415]
    assert bodies(client, "t") == [b"m"]
    assert any("CORS" in line for line in page.complaints())
