"""Which producers the broker holds to be online."""

import pytest

from support.codes import Request, Response
from support.waiting import wait_until
from support.wire import producer_heartbeat_request, request


def online(connection):
    table = connection.call(request(Request.GET_ALL_PRODUCER_INFO)).ok().json()["data"]
    return {group: sorted(each["clientId"] for each in found) for group, found in table.items()}


def test_a_producer_is_online_until_it_unregisters_or_disconnects(broker, client):
    with broker.connect() as other:
        for _ in range(2):
            client.call(producer_heartbeat_request("one", "a", "b")).ok()
            other.call(producer_heartbeat_request("two", "a")).ok()
        assert online(client) == {"a": ["one", "two"], "b": ["one"]}
        client.call(request(Request.UNREGISTER_CLIENT, clientID="one", producerGroup="a")).ok()
        listing = request(Request.GET_PRODUCER_CONNECTION_LIST, producerGroup="a")
        (found,) = client.call(listing).ok().json()["connectionSet"]
        assert found["clientId"] == "two"
        assert found["clientAddr"] == "{}:{}".format(*other.socket.getsockname())
    wait_until("the group to end", lambda: online(client) == {"b": ["one"]})
    assert client.call(listing).code == Response.SYSTEM_ERROR


@pytest.mark.parametrize(
    ("client_id", "group"), [("", "g"), ("i" * 1025, "g"), ("i", ""), ("i", "g" * 256)]
)
def test_a_name_of_the_wrong_length_is_refused(client, client_id, group):
    response = client.call(producer_heartbeat_request(client_id, group))
    assert response.code == Response.INVALID_PARAMETER
    assert online(client) == {}


def test_a_connection_has_a_limit_of_producer_groups(client):
    groups = [f"group-{number}" for number in range(4100)]
    response = client.call(producer_heartbeat_request("one", *groups))
    assert response.code == Response.INVALID_PARAMETER
    assert "limit of 4096" in response.remark
    assert set(online(client)) == set(groups[:4096])
    client.call(producer_heartbeat_request("one", *groups[:4096])).ok()
