"""Who may make which request. The tables are found by trying every code, so no row escapes."""

import re
from dataclasses import replace

import pytest

from support.accounts import OPERATOR, Account, write_rules
from support.codes import Request, Response
from support.records import log_offset_of
from support.servers import SOURCE_DIR, Servers
from support.waiters import (
    COMMIT,
    PRODUCERS,
    arrived,
    half_request,
    send_back_request,
    verdict_request,
)
from support.waiting import wait_until
from support.wire import (
    batch_request,
    dump_json,
    heartbeat_request,
    producer_heartbeat_request,
    pull_request,
    request,
    send_request,
)

DENIED = Response.NO_PERMISSION
NAMES = {
    int(number): name
    for name, number in re.findall(
        r"RJ_REQ_(\w+) = (\d+)", (SOURCE_DIR / "remoting" / "codes.h").read_text()
    )
}

# Each may do with topic "t" and group "g" what its name says.
RULES = {
    "nobody": {},
    "publisher": {"topicPerms": ["t=PUB"]},
    "reader": {"topicPerms": ["t=SUB"]},
    "member": {"groupPerms": ["g=SUB"]},
    "subscriber": {"topicPerms": ["t=SUB"], "groupPerms": ["g=SUB"]},
    "anything": {"defaultTopicPerm": "PUB|SUB", "defaultGroupPerm": "PUB|SUB"},
    "anything-else": {
        "defaultTopicPerm": "PUB|SUB",
        "defaultGroupPerm": "PUB|SUB",
        "topicPerms": ["t=DENY"],
        "groupPerms": ["g=DENY"],
    },
}
ACCOUNTS = {name: Account.named(name) for name in RULES}

EVERY_ACCOUNT = set(RULES)
PUBLISHERS = {"publisher", "anything"}
SUBSCRIBERS = {"subscriber", "anything"}
READERS = SUBSCRIBERS | {"reader"}
MEMBERS = SUBSCRIBERS | {"member"}

# A request that is not listed is for admins alone.
BROKER_GRANTS = {
    "SEND_MESSAGE": PUBLISHERS,
    "SEND_MESSAGE_V2": PUBLISHERS,
    "SEND_BATCH_MESSAGE": PUBLISHERS,
    "SEND_REPLY_MESSAGE": PUBLISHERS,
    "SEND_REPLY_MESSAGE_V2": PUBLISHERS,
    "RECALL_MESSAGE": PUBLISHERS,
    "END_TRANSACTION": PUBLISHERS,
    "PULL_MESSAGE": SUBSCRIBERS,
    "LITE_PULL_MESSAGE": SUBSCRIBERS,
    "QUERY_CONSUMER_OFFSET": SUBSCRIBERS,
    "UPDATE_CONSUMER_OFFSET": SUBSCRIBERS,
    "INVOKE_BROKER_TO_RESET_OFFSET": SUBSCRIBERS,
    "CONSUMER_SEND_MSG_BACK": SUBSCRIBERS,
    "HEART_BEAT": SUBSCRIBERS,
    "LOCK_BATCH_MQ": SUBSCRIBERS,
    "UNLOCK_BATCH_MQ": SUBSCRIBERS,
    "INVOKE_BROKER_TO_GET_CONSUMER_STATUS": SUBSCRIBERS,
    "QUERY_CONSUME_TIME_SPAN": SUBSCRIBERS,
    "QUERY_CONSUME_QUEUE": READERS,
    "QUERY_MESSAGE": READERS,
    "VIEW_MESSAGE_BY_ID": READERS,
    "GET_CONSUMER_LIST_BY_GROUP": MEMBERS,
    "GET_CONSUMER_CONNECTION_LIST": MEMBERS,
    "GET_SUBSCRIPTIONGROUP_CONFIG": MEMBERS,
    "GET_CONSUME_STATS": SUBSCRIBERS,
    "GET_CONSUMER_RUNNING_INFO": MEMBERS,
    "QUERY_TOPICS_BY_CONSUMER": MEMBERS,
    "GET_MAX_OFFSET": PUBLISHERS | READERS,
    "GET_MIN_OFFSET": PUBLISHERS | READERS,
    "SEARCH_OFFSET_BY_TIMESTAMP": PUBLISHERS | READERS,
    "GET_EARLIEST_MSG_STORETIME": PUBLISHERS | READERS,
    "GET_TOPIC_CONFIG": PUBLISHERS | READERS,
    "GET_TOPIC_STATS_INFO": PUBLISHERS | READERS,
    "QUERY_TOPIC_CONSUME_BY_WHO": PUBLISHERS | READERS,
    "UNREGISTER_CLIENT": EVERY_ACCOUNT,
    "CHECK_CLIENT_CONFIG": EVERY_ACCOUNT,
    "GET_SYSTEM_TOPIC_LIST_FROM_BROKER": EVERY_ACCOUNT,
}
NAMESRV_GRANTS = {
    "GET_ROUTEINFO_BY_TOPIC": EVERY_ACCOUNT | {"unsigned", "wrong secret", "unknown key"},
    "GET_BROKER_CLUSTER_INFO": EVERY_ACCOUNT | {"unsigned", "wrong secret", "unknown key"},
    "GET_ALL_TOPIC_LIST_FROM_NAMESERVER": EVERY_ACCOUNT,
    "GET_TOPICS_BY_CLUSTER": EVERY_ACCOUNT,
    "GET_SYSTEM_TOPIC_LIST_FROM_NS": EVERY_ACCOUNT,
    "GET_KV_CONFIG": EVERY_ACCOUNT,
    "GET_KVLIST_BY_NAMESPACE": EVERY_ACCOUNT,
}
CALLERS = ACCOUNTS | {
    "unsigned": None,
    "wrong secret": replace(OPERATOR, secret="s3cret-of-another"),
    "unknown key": replace(OPERATOR, key="stranger"),
}


def rules_in(directory):
    entries = (ACCOUNTS[name].entry(**rules) for name, rules in RULES.items())
    return write_rules(directory / "plain_acl.yml", *entries)


@pytest.fixture
def guarded(ramjet, tmp_path):
    """Has the topics "t" and "other"; its connections are an admin's."""

    def start(**settings):
        broker = ramjet.broker(**rules_in(tmp_path), **settings)
        broker.account = OPERATOR
        with broker.connect() as connection:
            connection.create_topic("t")
            connection.create_topic("other")
        return broker

    return start


def as_account(broker, name):
    return broker.connect().signing(ACCOUNTS[name])


def served_codes(connection):
    """An account with no rights is told which codes are not served, and nothing else happens."""
    codes = sorted({*range(1 << 15), *NAMES})
    replies = connection.signing(ACCOUNTS["nobody"]).pipeline(map(request, codes), window=512)
    unknown = Response.REQUEST_CODE_NOT_SUPPORTED
    return [code for code, reply in zip(codes, replies, strict=True) if reply.code != unknown]


def probe(code, admin):
    """A request of that code about topic "t" and group "g", under all the names that they go by."""
    if code == Request.END_TRANSACTION:
        return verdict_request(admin.call(half_request("t", "half")).ok(), COMMIT)
    if code == Request.HEART_BEAT:
        return heartbeat_request("client", "g", {"t": "*", "%RETRY%g": "*"})
    if code in (Request.LOCK_BATCH_MQ, Request.UNLOCK_BATCH_MQ):
        queues = [{"topic": "t", "queueId": 0}]
        return request(code, dump_json({"consumerGroup": "g", "clientId": "c", "mqSet": queues}))
    offset = None
    if code in (Request.VIEW_MESSAGE_BY_ID, Request.CONSUMER_SEND_MSG_BACK):
        offset = log_offset_of(admin.call(send_request("t", b"x")).ok().fields["msgId"])
    return request(code, b="t", topic="t", consumerGroup="g", group="g", offset=offset)


def walk(connect, grants, make_request):
    with connect() as connection:
        codes = served_codes(connection)
        admitted = {NAMES[code]: set() for code in codes}
        for code in codes:
            for name, account in CALLERS.items():
                reply = connection.signing(account).call(make_request(code))
                assert "s3cret" not in repr((reply, reply.body))
                if reply.code != DENIED:
                    admitted[NAMES[code]].add(name)
                else:
                    assert not reply.body and not reply.fields
        assert {name: callers for name, callers in admitted.items() if callers} == grants
        assert len(admitted) > len(grants)
        for code in codes:
            assert connection.signing(OPERATOR).call(request(code)).code != DENIED, NAMES[code]


def test_every_request_of_the_broker_is_denied_unless_granted(guarded):
    broker = guarded()
    with broker.connect() as admin:
        walk(broker.connect, BROKER_GRANTS, lambda code: probe(code, admin))
        assert admin.signing(None).call(request(32000)).code == DENIED
    assert "is denied: " in broker.log()
    assert "s3cret" not in broker.log()


@pytest.mark.parametrize("is_inside", [False, True])
def test_every_request_of_the_name_server_is_denied_unless_granted(tmp_path, is_inside):
    with Servers("ramjet", tmp_path) as servers:
        server = (servers.broker if is_inside else servers.namesrv)(**rules_in(tmp_path))
        connect = server.connect_namesrv if is_inside else server.connect
        walk(connect, NAMESRV_GRANTS, lambda code: request(code, topic="t"))
        assert "s3cret" not in server.log()


def test_a_signature_covers_every_field_and_the_body(guarded):
    send = send_request("t", b"body", properties={"KEYS": "k\u4e2d"})
    signed = replace(send, fields=OPERATOR.sign(dict(send.fields), send.body))
    signature = signed.fields["Signature"]
    changes = [{"b": "other"}, {"z": "1"}, {"AccessKey": "anything"}]
    changes += [{"Signature": text} for text in ("", signature[:-1], signature + "=")]
    with guarded().connect().signing(None) as connection:
        for binary in False, True:
            signed = replace(signed, binary=binary)
            connection.call(signed).ok()
            assert connection.call(replace(signed, body=b"bodY")).code == DENIED
            for change in changes:
                altered = replace(signed, fields=signed.fields | change)
                assert connection.call(altered).code == DENIED, change
        connection.submit(send, oneway=True)
        assert len(connection.signing(OPERATOR).pull_all("t")) == 2


@pytest.mark.parametrize("field", ["_UNIQUE_KEY_QUERY", "SecurityToken"])
def test_a_field_that_clients_disagree_on_may_be_signed_or_not(guarded, field):
    plain = {"topic": "t", "queueId": "0"}
    with guarded().connect().signing(None) as connection:
        for signed in plain, plain | {field: "true"}:
            fields = OPERATOR.sign(signed, b"") | {field: "true"}
            connection.call(request(Request.GET_MAX_OFFSET, **fields)).ok()


def test_a_decoy_field_does_not_stand_in_for_the_topic(guarded):
    broker = guarded()
    batch = batch_request("other", [(b"a", {}), (b"b", {})])
    with as_account(broker, "publisher") as connection:
        for send in send_request("other", b"a"), batch:
            assert (
                connection.call(replace(send, fields=send.fields | {"topic": "t"})).code == DENIED
            )
        long_form = request(Request.SEND_MESSAGE, b"a", topic="other", b="t", bornTimestamp=1)
        assert connection.call(long_form).code == DENIED
        connection.call(batch_request("t", [(b"a", {}), (b"b", {})])).ok()
        forged = {"REAL_TOPIC": "other", "REAL_QID": "0", "TIMER_DELAY_MS": "1"}
        connection.send("t", b"late", properties=forged)
        assert [each.body for each in arrived(connection.signing(OPERATOR), "t", 3)][2] == b"late"
        assert connection.max_offset("other") == 0


def test_an_ordinary_account_reaches_no_rules_no_system_topic_and_no_template(guarded):
    broker = guarded(autoCreateTopicEnable=False)
    with as_account(broker, "anything") as connection:
        for code in 3004, 3005, 3009, 3010, Request.GET_BROKER_CONFIG:
            assert connection.call(request(code, username=OPERATOR.key)).code == DENIED
        for code in 52, 54:  # Apache 4.9 answers these with every secret.
            assert connection.call(request(code)).code == Response.REQUEST_CODE_NOT_SUPPORTED
        for topic in "SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRANS_HALF_TOPIC", "rmq_sys_wheel_timer":
            assert connection.call(send_request(topic, b"x")).code == DENIED
            assert connection.call(pull_request(topic)).code == DENIED
        connection.signing(OPERATOR).create_topic("template", perm=7)
        for template in "template", "t", "DefaultCluster", "TBW102":
            send = send_request("new", b"x", c=template)
            reply = connection.signing(ACCOUNTS["anything"]).call(send)
            assert reply.code == Response.TOPIC_NOT_EXIST
    assert "s3cret" not in broker.log()


def test_retry_and_dead_letter_topics_go_by_the_group(guarded):
    broker = guarded()
    with broker.connect() as admin, as_account(broker, "subscriber") as subscriber:
        admin.send("t", b"mine")
        admin.send("other", b"theirs")
        (mine,), (theirs,) = admin.pull_all("t"), admin.pull_all("other")
        assert subscriber.call(send_back_request(theirs, "g", delayLevel=-1)).code == DENIED
        subscriber.call(send_back_request(mine, "g", delayLevel=-1)).ok()
        subscriber.send("%RETRY%g", b"again")
        for topic, body in ("%DLQ%g", b"mine"), ("%RETRY%g", b"again"):
            pull = pull_request(topic, group="g")
            assert [each.body for each in subscriber.call(pull).ok().records()] == [body]
            with as_account(broker, "anything-else") as outsider:
                assert outsider.call(pull_request(topic, group="h")).code == DENIED
                assert outsider.call(send_request(topic, b"x", a="h")).code == DENIED


def test_a_groups_progress_is_not_a_way_to_other_topics(guarded):
    with as_account(guarded(), "subscriber") as connection:
        for topics, code in (None, Response.SUCCESS), ("t;other", DENIED):
            asked = request(Request.GET_CONSUME_STATS, consumerGroup="g", topicList=topics)
            assert connection.call(asked).code == code


def test_any_account_sends_traces_and_replies_but_reads_neither(guarded):
    broker = guarded(traceTopicEnable=True)
    with as_account(broker, "member") as connection:
        connection.send("RMQ_SYS_TRACE_TOPIC", b"trace")
        send = send_request("DefaultCluster_REPLY_TOPIC", b"answer")
        assert connection.call(send).code == DENIED
        assert connection.call(replace(send, code=Request.SEND_REPLY_MESSAGE_V2)).code != DENIED
        for topic in "RMQ_SYS_TRACE_TOPIC", "DefaultCluster_REPLY_TOPIC":
            assert connection.call(pull_request(topic, group="g")).code == DENIED


def test_a_denied_group_joins_nothing_and_stops_no_other_of_its_process(guarded):
    broker = guarded()
    body = heartbeat_request("c", "h", {"t": "*"}).json()
    body["consumerDataSet"] += heartbeat_request("c", "g", {"t": "*"}).json()["consumerDataSet"]
    with broker.connect() as admin, as_account(broker, "subscriber") as connection:
        connection.call(request(Request.HEART_BEAT, dump_json(body))).ok()
        admin.call(request(Request.GET_CONSUMER_CONNECTION_LIST, consumerGroup="g")).ok()
        listing = admin.call(request(Request.GET_CONSUMER_CONNECTION_LIST, consumerGroup="h"))
        assert listing.code == Response.CONSUMER_NOT_ONLINE


def test_a_half_message_is_shown_only_to_a_producer_that_may_publish_it(guarded):
    broker = guarded(transactionTimeOut=0, transactionCheckInterval=20, transactionCheckMax=10**6)
    with as_account(broker, "anything-else") as outsider, as_account(broker, "publisher") as own:
        for connection in outsider, own:
            connection.call(producer_heartbeat_request("p", PRODUCERS)).ok()
        own.call(half_request("t", "a")).ok()
        checks = [own.next_request() for _ in range(4)]
        assert outsider.call(verdict_request(checks[-1], COMMIT)).code == DENIED
        assert not outsider.requests
        own.call(verdict_request(checks[-1], COMMIT)).ok()
        wait_until("the commit", lambda: own.max_offset("t") == 1)
