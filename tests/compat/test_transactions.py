"""Half messages, their verdicts, and the broker's checks."""

import pytest

from compat.clients import Message, Queue, bodies, eventually, now_ms, unique
from compat.scene import CHECK_MAX, each_client
from support.codes import Request, Response
from support.records import log_offset_of
from support.wire import request, send_request

GIVEN_UP = "TRANS_CHECK_MAX_TIME_TOPIC"
PREPARED, COMMIT = 4, 8


def half(verdicts, **properties):
    return Message(unique("half").encode(), properties={"verdicts": verdicts, **properties})


def online(scene, client, topic, count=1, **options):
    """A transactor that the broker can ask, as the last of `count` in its group."""
    transactor = scene.transactor(client, **options)
    # A client sends heartbeats only to the brokers that it has sent to.
    transactor.send(topic, [half("rollback")])
    wait_producers(scene, transactor.group, count)
    return transactor


def wait_producers(scene, group, count):
    broker = scene.connect()

    def listed():
        reply = broker.call(request(Request.GET_PRODUCER_CONNECTION_LIST, producerGroup=group))
        return len(reply.json()["connectionSet"]) if reply.code == Response.SUCCESS else 0

    eventually(f"{count} producers in {group}", lambda: listed() == count)


def wait_given_up(scene, message):
    """Return all that the broker has given up, of any scenario, once this is among them."""
    broker = scene.connect()

    def records():
        found = broker.pull_all(GIVEN_UP) if broker.max_offset(GIVEN_UP) else []
        return message.body in bodies(found) and found

    return eventually("a transaction to be given up", records)


def outlast_checks(scene, transactor, topic):
    """Wait until a new transaction has had all its checks. Return the bodies given up by then."""
    undecided = half("unknown")
    transactor.send(topic, [undecided])
    return bodies(wait_given_up(scene, undecided))


def assert_settled(scene, transactor, topic, messages):
    given_up = outlast_checks(scene, transactor, topic)
    if scene.expected.first_verdict_stands:
        assert set(bodies(messages)).isdisjoint(given_up)


@each_client
def test_only_a_commit_delivers(scene, client):
    scene.share("hasty")
    topic = scene.topic()
    consumer = scene.subscriber(client, topic)
    transactor = online(scene, client, topic)
    rolled_back, committed = half("rollback"), half("commit", own="kept")
    committed.tag = "tag"
    _, sent = transactor.send(topic, [rolled_back, committed])

    assert_settled(scene, transactor, topic, [rolled_back, committed])
    (received,) = consumer.wait_for([committed.body])
    assert (received.id, received.queue) == (sent.id, Queue(topic))
    wanted = {"TAGS": "tag", "own": "kept", "PGROUP": transactor.group}
    assert wanted.items() <= received.properties.items()
    (record,) = scene.stored(topic, 1)
    assert record.sys_flag & (PREPARED | COMMIT) == COMMIT


@each_client
def test_checks_go_on_until_one_brings_a_verdict(scene, client):
    scene.share("hasty")
    topic = scene.topic()
    transactor = online(scene, client, topic)
    rolled_back, committed = half("unknown rollback"), half("unknown unknown commit")
    _, sent = transactor.send(topic, [rolled_back, committed])

    assert_settled(scene, transactor, topic, [rolled_back, committed])
    assert bodies(scene.stored(topic, 1)) == [committed.body]
    assert transactor.checks(rolled_back.body)
    checks = transactor.checks(committed.body)
    assert len(checks) >= 2
    assert {(check.id, check.queue.topic) for check in checks} == {(sent.id, topic)}


@pytest.mark.parametrize(("sender", "heir"), [("java4", "go"), ("java5", "java4"), ("go", "java5")])
def test_another_producer_of_the_group_is_asked(scene, sender, heir):
    scene.share("hasty")
    topic = scene.topic()
    staying = online(scene, heir, topic)
    leaving = online(scene, sender, topic, count=2, group=staying.group)
    # The sender would have to be asked twice to commit it by itself.
    orphan = half("unknown unknown commit")
    (sent,) = leaving.send(topic, [orphan])
    leaving.close()

    assert bodies(scene.stored(topic, 1)) == [orphan.body]
    assert {check.id for check in staying.checks(orphan.body)} == {sent.id}


@each_client
def test_an_undecided_transaction_is_given_up_at_the_limit(scene, client):
    scene.share("hasty")
    topic = scene.topic()
    transactor = online(scene, client, topic)
    undecided = half("unknown")
    (sent,) = transactor.send(topic, [undecided])

    (record,) = (each for each in wait_given_up(scene, undecided) if each.body == undecided.body)
    eventually("the last check", lambda: len(transactor.checks(undecided.body)) >= CHECK_MAX)
    counts = [each.properties["TRANSACTION_CHECK_TIMES"] for each in transactor.checks(record.body)]
    assert sorted(map(int, counts)) == list(range(1, CHECK_MAX + 1))
    assert scene.stored(topic, 0) == []

    with scene.broker.connect_namesrv() as namesrv:
        eventually(f"a route to {GIVEN_UP}", lambda: namesrv.route(GIVEN_UP))
    (read,) = scene.puller(client, GIVEN_UP).pull(Queue(GIVEN_UP), record.queue_offset, 1).messages
    assert (read.id, read.properties["REAL_TOPIC"]) == (sent.id, topic)


@pytest.mark.parametrize("client", ["java4", "go"])
def test_no_check_comes_during_immunity(scene, client):
    scene.share("hasty")
    topic = scene.topic()
    transactor = online(scene, client, topic)
    immune = half("unknown commit", CHECK_IMMUNITY_TIME_IN_SECONDS="4")
    began_ms = now_ms()
    transactor.send(topic, [immune])

    assert bodies(scene.stored(topic, 1)) == [immune.body]
    assert transactor.checks(immune.body)[0].seen_ms >= began_ms + 4000


@pytest.mark.lengthy
def test_an_immunity_longer_than_all_checks(scene):
    scene.share("hasty")
    topic = scene.topic()
    transactor = online(scene, "java5", topic)
    immune = half("unknown", CHECK_IMMUNITY_TIME_IN_SECONDS=str(CHECK_MAX + 2))
    transactor.send(topic, [immune])

    wait_given_up(scene, immune)
    if scene.expected.counts_unsent_checks:
        assert len(transactor.checks(immune.body)) < CHECK_MAX
    else:
        eventually("every check", lambda: len(transactor.checks(immune.body)) == CHECK_MAX)


@pytest.mark.lengthy
def test_a_group_that_is_away_for_longer_than_all_checks(scene):
    scene.share("hasty")
    topic = scene.topic()
    leaving = scene.transactor("java4")
    orphan = half("unknown unknown commit")
    leaving.send(topic, [orphan])
    leaving.close()

    given_up = outlast_checks(scene, online(scene, "java4", topic), topic)
    assert (orphan.body in given_up) == scene.expected.counts_unsent_checks
    if not scene.expected.counts_unsent_checks:
        online(scene, "java4", topic, group=leaving.group)
        assert bodies(scene.stored(topic, 1)) == [orphan.body]


def test_a_repeated_commit(scene):
    scene.share("hasty")
    topic, group = scene.topic(), unique("group")
    broker = scene.connect()
    properties = {"TRAN_MSG": "true", "PGROUP": group, "UNIQ_KEY": unique("id")}
    sent = broker.call(send_request(topic, b"half", 0, properties, a=group, f=PREPARED)).ok()
    commit = request(
        Request.END_TRANSACTION,
        producerGroup=group,
        tranStateTableOffset=sent.fields["queueOffset"],
        commitLogOffset=log_offset_of(sent.fields["msgId"]),
        commitOrRollback=COMMIT,
        fromTransactionCheck=False,
        msgId=properties["UNIQ_KEY"],
    )
    broker.call(commit).ok()
    repeats = not scene.expected.first_verdict_stands
    assert broker.call(commit).code == (Response.SUCCESS if repeats else Response.ILLEGAL_OPERATION)
    end = scene.append(topic, [b"after"])
    assert bodies(scene.stored(topic, end)) == [b"half"] * (1 + repeats) + [b"after"]
