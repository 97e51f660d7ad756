"""Members of one group that subscribe differently, or have one client id."""

import pytest

from compat.clients import bodies, eventually, unique
from compat.scene import each_client
from support.codes import Request
from support.wire import heartbeat_request, request

pytestmark = pytest.mark.lengthy


def connections(connection, group):
    listed = request(Request.GET_CONSUMER_CONNECTION_LIST, consumerGroup=group)
    return connection.call(listed).ok().json()["connectionSet"]


def twins(scene, topic):
    """Two processes, as two containers with one address and instanceName are."""
    alike = {"group": unique("group"), "name": unique("twin")}
    first = scene.subscriber("java4", topic, **alike)
    first.wait_assigned(4)
    return first, scene.subscriber("java5", topic, **alike)


def test_whether_twins_leave_queues_unread(scene):
    topic = scene.topic(queues=4)
    first, second = twins(scene, topic)
    share = 4 if scene.expected.guards_groups else 2
    second.wait_assigned(share)
    eventually("both to take the same queues", lambda: first.assigned() == second.assigned())
    listed = scene.admin("java4").invoke("examineConsumerConnectionInfo", first.group)
    assert len(listed["connectionSet"]) >= 2  # More, if a client has had to reconnect.


def test_whether_the_later_twin_is_refused(scene):
    scene.share("guarded")
    topic = scene.topic(queues=4)
    first, second = twins(scene, topic)
    if not scene.expected.guards_groups:
        second.wait_assigned(2)
        return
    broker = scene.connect()
    eventually("a refusal", lambda: connections(broker, first.group)[0].get("refused"))
    second.wait_assigned(0)
    first.wait_assigned(4)
    first.close()
    scene.append(topic, [b"afterwards"])
    assert bodies(second.wait_for([b"afterwards"])) == [b"afterwards"]


@each_client
def test_whether_a_new_subscription_waits_for_the_old_to_leave(scene, client):
    scene.share("guarded")
    topic, group, broker = scene.topic(queues=2), unique("group"), scene.connect()
    old = scene.connect()
    old.call(heartbeat_request("old", group, {topic: "a"})).ok()
    new = scene.subscriber(client, topic, group=group, tags="b")
    if not scene.expected.guards_groups:
        new.wait_assigned(1)
        return
    eventually("a refusal", lambda: connections(broker, group)[0].get("refused"))
    assert new.assigned() == set()
    for queue_id in range(2):
        broker.send(topic, b"%d" % queue_id, queue_id, {"TAGS": "b"})
    old.close()
    assert bodies(new.wait_for([b"0", b"1"])) == [b"0", b"1"]
