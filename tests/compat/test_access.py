"""The official clients with access control on, each with no more rights than it needs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from compat.clients import Message, Queue, bodies, eventually, numbered, unique
from compat.drivers import ClientError
from compat.scene import each_client, each_java_client
from support.accounts import OPERATOR, Account, write_rules
from support.codes import Request, Response
from support.wire import request

pytestmark = pytest.mark.starts_servers

SENDER, READER = Account.named("sender"), Account.named("reader")


def guard(scene):
    """Returns the topic and the group that the two accounts may use."""
    if scene.servers.kind != "ramjet":
        pytest.xfail("Apache 5 has no plain_acl.yml, and 4.9 guards fewer requests")
    topic, group = unique("topic"), unique("group")
    settings = write_rules(
        scene.servers.directory / "plain_acl.yml",
        SENDER.entry(topicPerms=[f"{topic}=PUB"]),
        READER.entry(topicPerms=[f"{topic}=SUB"], groupPerms=[f"{group}=SUB"]),
    )
    settings |= {"messageDelayLevel": "1s", "transactionTimeOut": 500}
    settings |= {"transactionCheckInterval": 500, "transactionCheckMax": 10_000}
    scene.use(scene.servers.broker(**settings)).account = OPERATOR
    scene.topic(name=f"%RETRY%{group}")  # Go would take a minute to notice it later.
    return scene.topic(name=topic), group


@each_client
def test_accounts_send_consume_and_retry(scene, client):
    topic, group = guard(scene)
    producer = scene.producer(client, binary=True, securityToken="token", **SENDER.entry())
    wanted = []
    for mode in "sync", "async", "oneway", "batch":
        wanted += numbered(2, mode)
        producer.send(topic, wanted[-2:], mode)
    producer.send(topic, [Message(b"failing", keys=["\u4e2d"], properties={"failures": "1"})])
    consumer = scene.subscriber(client, topic, group=group, **READER.entry())
    consumer.wait_for(wanted)
    eventually("the retry", lambda: any(each.reconsume_times for each in consumer.received()))
    scene.wait_committed(group, topic, len(wanted) + 1)
    assert "denied" not in scene.broker.log()


@each_client
def test_accounts_lock_queues_settle_transactions_and_reply(scene, client):
    topic, group = guard(scene)
    consumer = scene.subscriber(client, topic, group=group, orderly=True, **READER.entry())
    transactor = scene.transactor(client, **SENDER.entry())
    for verdicts in "commit", "unknown commit":
        transactor.send(topic, [Message(verdicts.encode(), properties={"verdicts": verdicts})])
    consumer.wait_for([b"commit", b"unknown commit"])

    requester, admin = scene.producer(client, **SENDER.entry()), scene.connect()
    requester.send(topic, [b"hello"])
    listing = request(Request.GET_PRODUCER_CONNECTION_LIST, producerGroup=requester.group)
    eventually("a heartbeat", lambda: admin.call(listing).code == Response.SUCCESS)
    with ThreadPoolExecutor() as pool:
        awaited = pool.submit(requester.request, topic, b"question")
        asked = consumer.wait_for([b"question"])[-1]
        scene.producer(client, **READER.entry()).reply(asked, b"answer")
        assert awaited.result() == b"answer"
    assert "denied" not in scene.broker.log()


@each_client
def test_others_are_refused(scene, client):
    topic, group = guard(scene)
    scene.append(topic, [b"private"])
    for credentials in {}, SENDER.entry(secretKey=READER.secret), READER.entry():
        producer = scene.producer(client, retries=0, **credentials)
        for mode in "sync", "batch":
            with pytest.raises(ClientError, match="access key|no PUB permission"):
                producer.send(topic, [b"a", b"b"], mode)
    with pytest.raises(ClientError, match="no SUB permission"):
        scene.puller(client, topic, group=group, **SENDER.entry()).pull(Queue(topic), 0)
    assert bodies(scene.stored(topic, 1)) == [b"private"]


@each_java_client
def test_an_admin_library_signs(scene, client):
    topic, _ = guard(scene)
    (sent,) = scene.producer(client, **SENDER.entry()).send(topic, [Message(b"x", keys=["k"])])
    reader = scene.admin(client, **READER.entry())
    assert reader.query(topic, "k") == [b"x"]
    assert reader.invoke("viewMessage", topic, sent.id)["id"] == sent.id
    with pytest.raises(ClientError, match="takes an admin"):
        reader.create_topic(scene.broker, "made")
    admin = scene.admin(client, **OPERATOR.entry())
    admin.create_topic(scene.broker, "made")
    admin.delete_topic(scene.broker, "made")


def test_the_dashboards_library_manages_users(scene):
    guard(scene)
    admin, address = scene.admin("java5", **OPERATOR.entry()), scene.broker.address
    new = Account.named("new")
    admin.invoke("createUser", address, new.key, new.secret, "Normal")
    admin.invoke("createAcl", address, "User:new", ["Topic:made"], ["Pub"], [], "Allow")
    scene.producer("java5", **new.entry()).send(scene.topic(name="made"), [b"x"])
    (user,) = admin.invoke("listUser", address, "new")
    assert user == {"username": "new", "userType": "Normal", "userStatus": "enable"}
    (acl,) = admin.invoke("listAcl", address, "", "made")
    entry = {"resource": "Topic:made", "actions": ["Pub"], "decision": "Allow"}
    assert acl == {
        "subject": "User:new",
        "policies": [{"policyType": "Custom", "entries": [entry]}],
    }
    admin.invoke("deleteAcl", address, "User:new", "Topic:made")
    admin.invoke("deleteUser", address, "new")
    assert admin.invoke("listUser", address, "new") == []
