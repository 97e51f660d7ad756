"""How long queue locks last, within one run of the broker and across restarts."""

import time

import pytest

from support.codes import Request
from support.waiting import wait_until
from support.wire import dump_json, request


def claim(code, owner, queue_ids):
    queues = [{"brokerName": "broker-a", "topic": "t", "queueId": each} for each in queue_ids]
    return request(code, dump_json({"consumerGroup": "g", "clientId": owner, "mqSet": queues}))


def lock(broker, owner, *queue_ids):
    with broker.connect() as connection:
        granted = connection.call(claim(Request.LOCK_BATCH_MQ, owner, queue_ids)).ok().json()
    return sorted(queue["queueId"] for queue in granted["lockOKMQSet"])


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_locks_and_hand_overs_survive_a_restart(broker, client, ending):
    assert lock(broker, "a", 0, 1, 2) == [0, 1, 2]
    client.call(claim(Request.UNLOCK_BATCH_MQ, "a", [1, 2])).ok()
    assert lock(broker, "b", 1) == [1]
    for _ in range(2):
        getattr(broker, ending)()
        broker.start()
    assert lock(broker, "c", 0, 1, 2) == [2]
    assert lock(broker, "b", 0, 1, 2) == [1]
    assert lock(broker, "a", 0, 1, 2) == [0]


def test_a_lock_that_is_not_renewed_passes_to_another(ramjet):
    broker = ramjet.broker(lockMaxLiveTime=200)
    assert lock(broker, "a", 0) == [0]
    wait_until("the lock to expire", lambda: lock(broker, "b", 0))


def test_a_lock_gets_at_most_one_lease_after_a_restart(ramjet):
    broker = ramjet.broker(lockMaxLiveTime=3_600_000)
    assert lock(broker, "a", 0) == [0]
    broker.settings["lockMaxLiveTime"] = 200
    broker.restart()
    wait_until("the lock to expire", lambda: lock(broker, "b", 0))


def test_locks_expire_while_the_broker_is_down(ramjet):
    broker = ramjet.broker(lockMaxLiveTime=100)
    assert lock(broker, "a", 0) == [0]
    broker.kill()
    time.sleep(0.3)
    broker.settings["lockMaxLiveTime"] = 3_600_000
    broker.start()
    assert lock(broker, "b", 0) == [0]


def test_a_oneway_unlock_is_not_overtaken_by_its_owners_next_lock(broker, client):
    for _ in range(20):
        client.submit(claim(Request.UNLOCK_BATCH_MQ, "a", [*range(1, 2000), 0]), oneway=True)
        client.call(claim(Request.LOCK_BATCH_MQ, "a", [0])).ok()
        assert lock(broker, "b", 0) == []
