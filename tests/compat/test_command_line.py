"""The ramjet program, operating on groups of the official clients."""

from compat.clients import Message, bodies, eventually, unique
from compat.scene import each_client
from support.command_line import against


@each_client
def test_a_resent_dead_letter_reaches_its_group(scene, client):
    scene.share("hasty")
    cli, topic, group = against(scene.broker), scene.topic(queues=1), unique("group")
    scene.topic(name=f"%RETRY%{group}")  # Go would take up to a minute to notice it.
    consumer = scene.subscriber(client, topic, group=group, retries=1)
    scene.producer("java5").send(topic, [Message(b"poison", properties={"failures": "2"})])
    eventually("a dead letter", lambda: cli.json_lines("dlq", "list", group))
    seen_ms = max(message.seen_ms for message in consumer.received())
    cli("dlq", "resend", group, "--yes")

    def resent():
        later = (message for message in consumer.received() if message.seen_ms > seen_ms)
        return [message for message in later if message.reconsume_times == 0]

    again = eventually("it to come again", resent)[0]
    assert (again.body, again.properties["RETRY_TOPIC"]) == (b"poison", topic)


def test_a_running_group_follows_a_reset(scene):
    cli, topic = against(scene.broker), scene.topic(queues=1)
    cli("send", topic, "a", "b")
    consumer = scene.subscriber("java5", topic)
    consumer.wait_for([b"a", b"b"])
    eventually("its commit", lambda: cli.json("group", "describe", consumer.group)["lag"] == 0)
    cli("group", "reset", consumer.group, "--topic", topic, "--to", "first", "--yes")
    eventually("a repeat", lambda: bodies(consumer.received()).count(b"b") > 1)


def test_the_doctor_sees_real_members_subscribe_differently(scene):
    cli, topic, group = against(scene.broker), scene.topic(queues=2), unique("group")
    scene.subscriber("java4", topic, group=group, tags="a || b").wait_assigned(2)
    scene.subscriber("java5", topic, group=group, tags="b||a").wait_assigned(1)
    assert "Members agree" in cli("doctor", "--group", group).out
    scene.subscriber("java5", topic, group=group, tags="c")
    findings = cli.json("doctor", "--group", group, status=1)
    assert "subscriptions" in [each["check"] for each in findings if each["status"] == "problem"]
