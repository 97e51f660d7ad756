"""Very many topics and queues, within ordinary limits on descriptors and mappings."""

from pathlib import Path

from support.codes import Request
from support.waiting import wait_until
from support.wire import create_topic_request, pull_request, request, send_request

COUNT = 100_000


def limited_broker(ramjet, faults, namesrvs=()):
    faults.on("syncs_are_free")  # What this takes is not under test.
    broker = ramjet.broker(namesrvs, start=False)
    broker.environment = faults.environment
    broker.wrapper = ["prlimit", "--nofile=1024"]
    return broker.start()


def mapping_count(broker):
    return Path(f"/proc/{broker.pid}/maps").read_text().count(str(broker.store))


def test_a_hundred_thousand_topics_outlive_both_servers(ramjet, faults):
    namesrv = ramjet.namesrv()
    broker = limited_broker(ramjet, faults, [namesrv])
    names = [f"orders-of-customer-{number}" for number in range(COUNT)]
    with broker.connect() as connection:
        for reply in connection.pipeline(map(create_topic_request, names)):
            reply.ok()
        for reply in connection.pipeline(send_request(name, name.encode()) for name in names[::50]):
            reply.ok()
    broker.stop()
    namesrv.restart()
    broker.start()

    with namesrv.connect() as connection:

        def all_are_listed():
            listed = connection.call(request(Request.GET_ALL_TOPIC_LIST_FROM_NAMESERVER)).ok()
            return set(listed.json()["topicList"]) >= set(names)

        wait_until("every topic in the list", all_are_listed)
        assert all(connection.route(name) for name in names[::50])
    with broker.connect() as connection:
        pulls = connection.pipeline(map(pull_request, names[::50]))
    assert [pull.records()[0].body.decode() for pull in pulls] == names[::50]
    assert mapping_count(broker) < 200


def test_a_hundred_thousand_queues_outlive_a_kill(ramjet, faults):
    broker = limited_broker(ramjet, faults)
    queues = [(topic, queue_id) for topic in "ab" for queue_id in range(COUNT // 2)]
    with broker.connect() as connection:
        for topic in "ab":
            connection.create_topic(topic, COUNT // 2)
        sends = (send_request(topic, b"%d" % number, number) for topic, number in queues)
        assert {reply.ok().fields["queueOffset"] for reply in connection.pipeline(sends)} == {"0"}
    broker.kill()
    with broker.start().connect() as connection:
        pulls = connection.pipeline(pull_request(*queue) for queue in queues[::10])
    assert [int(pull.records()[0].body) for pull in pulls] == [number for _, number in queues[::10]]
    assert mapping_count(broker) < 200
    broker.kill()  # A clean stop would make 100,000 directories; bench/engine times that.
