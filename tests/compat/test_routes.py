"""Name servers: routes, cluster info and KV config, as brokers come and go."""

import pytest

from compat.clients import Queue, bodies, eventually, numbered, persistently, unique
from compat.drivers import CLIENTS, ClientError
from compat.scene import each_java_client
from support.codes import Request, Response
from support.waiting import wait_until
from support.wire import dump_json, request

MINUTE_MS = 60_000


def brokers_in_route(namesrv, topic):
    with namesrv.connect() as connection:
        route = connection.route(topic) or {"queueDatas": []}
    return {data["brokerName"] for data in route["queueDatas"]}


def wait_brokers(namesrv, topic, *brokers):
    names = {broker.name for broker in brokers}
    eventually(f"a route to {names}", lambda: brokers_in_route(namesrv, topic) == names)


def check_all_clients_work(scene, topic):
    """Each client sends, and each receives what all have sent."""
    given = []
    for client in CLIENTS:
        given += numbered(8, unique(client))
        producer = scene.producer(client)
        producer.send(topic, given[-8:])
        producer.close()
    for client in CLIENTS:
        consumer = scene.subscriber(client, topic)
        consumer.wait_for(given)
        consumer.close()


@each_java_client
def test_route_and_cluster_info(scene, client):
    topic = scene.topic(queues=3)
    admin = scene.admin(client)
    broker = {"brokerName": "broker-a", "cluster": "DefaultCluster"}
    broker["brokerAddrs"] = {"0": scene.broker.address}
    queues = {"brokerName": "broker-a", "readQueueNums": 3, "writeQueueNums": 3, "perm": 6}

    route = admin.invoke("examineTopicRouteInfo", topic)
    assert [broker.items() <= data.items() for data in route["brokerDatas"]] == [True]
    assert [queues.items() <= data.items() for data in route["queueDatas"]] == [True]
    info = admin.invoke("examineBrokerClusterInfo")
    assert info["clusterAddrTable"] == {"DefaultCluster": ["broker-a"]}
    assert broker.items() <= info["brokerAddrTable"]["broker-a"].items()
    with pytest.raises(ClientError) as raised:
        admin.invoke("examineTopicRouteInfo", unique("absent"))
    assert raised.value.code == Response.TOPIC_NOT_EXIST


@pytest.mark.starts_servers
@each_java_client
def test_kv_config_is_kept_across_a_restart(scene, client):
    namesrv = scene.servers.namesrv()
    admin = scene.admin(client, namesrv=namesrv.address)
    for key, value in [("kept", "first"), ("kept", 'second "值"'), ("dropped", "x")]:
        admin.invoke("createAndUpdateKvConfig", "space", key, value)
    admin.invoke("createAndUpdateKvConfig", "elsewhere", "kept", "other")
    admin.invoke("deleteKvConfig", "space", "dropped")
    admin.close()

    namesrv.kill()
    namesrv.start()
    admin = scene.admin(client, namesrv=namesrv.address)
    assert admin.invoke("getKVConfig", "space", "kept") == 'second "值"'
    assert admin.invoke("getKVListByNamespace", "space") == {"table": {"kept": 'second "值"'}}
    for call in [("getKVConfig", "space", "dropped"), ("getKVListByNamespace", "absent")]:
        with pytest.raises(ClientError) as raised:
            admin.invoke(*call)
        assert raised.value.code == Response.QUERY_NOT_FOUND


def register(connection, name, topics, cluster="DefaultCluster", **fields):
    """Stand in for a broker. Nothing dials it, so it gives the name server's own address."""
    address = "{}:{}".format(*connection.socket.getpeername())
    shape = {"readQueueNums": 2, "writeQueueNums": 2, "perm": 6, "topicFilterType": "SINGLE_TAG"}
    wrapper = {
        "topicConfigTable": {topic: shape | {"topicName": topic} for topic in topics},
        "dataVersion": {"timestamp": 1, "counter": 1},
    }
    body = dump_json({"topicConfigSerializeWrapper": wrapper, "filterServerList": []})
    identity = {"clusterName": cluster, "brokerName": name, "brokerId": 0, "brokerAddr": address}
    usual = {"haServerAddr": address, "compressed": False, "bodyCrc32": 0}
    connection.call(request(Request.REGISTER_BROKER, body, **identity, **usual, **fields)).ok()


@pytest.mark.starts_servers
@each_java_client
def test_write_permission_is_wiped_and_restored(scene, client):
    namesrv = scene.servers.namesrv()
    connection = scene.enter_context(namesrv.connect())
    register(connection, "mock", ["one", "two"])
    admin = scene.admin(client, namesrv=namesrv.address)

    assert admin.invoke("wipeWritePermOfBroker", namesrv.address, "mock") == 2
    assert connection.route("one")["queueDatas"][0]["perm"] == 4
    assert admin.invoke("addWritePermOfBroker", namesrv.address, "mock") == 2
    assert connection.route("one")["queueDatas"][0]["perm"] == 6


@pytest.mark.starts_servers
@pytest.mark.lengthy
def test_a_silent_broker_expires(scene):
    if not scene.expected.honours_heartbeat_timeout:
        pytest.xfail("this name server always waits for two minutes")
    namesrv = scene.servers.namesrv()
    connection = scene.enter_context(namesrv.connect())
    register(connection, "mock", ["one", "two"], heartbeatTimeoutMillis=5000)
    wait_brokers(namesrv, "one")
    with namesrv.connect() as other:
        assert other.cluster_info()["brokerAddrTable"] == {}


@pytest.mark.starts_servers
@pytest.mark.lengthy
def test_the_name_server_inside_the_broker(scene):
    if not scene.expected.embeds_name_server:
        pytest.xfail("this broker needs a separate name server")
    scene.use(scene.servers.broker())
    check_all_clients_work(scene, scene.topic(queues=2))


@pytest.mark.starts_servers
@pytest.mark.lengthy
def test_name_servers_are_independent(scene):
    namesrvs = [scene.servers.namesrv() for _ in range(2)]
    broker = scene.use(scene.servers.broker(namesrvs))
    topic = scene.topic(queues=2)
    for namesrv in namesrvs:
        wait_brokers(namesrv, topic, broker)
    check_all_clients_work(scene, topic)

    key = {"namespace": "space", "key": "key"}
    first, second = (scene.enter_context(namesrv.connect()) for namesrv in namesrvs)
    first.call(request(Request.PUT_KV_CONFIG, **key, value="value")).ok()
    assert second.call(request(Request.GET_KV_CONFIG, **key)).code == Response.QUERY_NOT_FOUND

    namesrvs[0].kill()
    later = unique("later")
    scene.connect().create_topic(later)
    wait_brokers(namesrvs[1], later, broker)
    # The Java 5 client fails a call that it happens to begin with the dead name server.
    for client in CLIENTS:
        persistently(scene.producer(client).send, later, [client.encode()])
        persistently(scene.subscriber, client, later).wait_for([client.encode()])


@pytest.mark.starts_servers
@pytest.mark.lengthy
def test_a_name_server_that_starts_late_or_restarts_learns_the_routes(scene):
    namesrv = scene.servers.namesrv(start=False)
    # Where the broker should not wait for its period, that is made longer than the 40 s below.
    period = (
        {"registerNameServerPeriod": MINUTE_MS} if scene.expected.registers_on_reconnect else {}
    )
    broker = scene.use(scene.servers.broker([namesrv], start=False, **period))
    broker.launch()
    broker.wait_listening()
    topic = unique("topic")
    scene.connect().create_topic(topic)

    for _ in range(2):
        namesrv.start()
        wait_until("the route", lambda: brokers_in_route(namesrv, topic) == {broker.name}, 40)
        check_all_clients_work(scene, topic)
        namesrv.kill()


@pytest.mark.starts_servers
@pytest.mark.lengthy
def test_a_topic_spans_brokers_and_outlives_them(scene):
    namesrv = scene.servers.namesrv()
    first = scene.servers.broker([namesrv], brokerName="broker-a")
    second = scene.servers.broker([namesrv], brokerName="broker-b", brokerClusterName="Other")
    scene.use(second)
    topic, only_second = scene.topic(queues=2), scene.topic()
    scene.use(first)
    scene.topic(queues=2, name=topic)

    admin = scene.admin("java5")
    clusters = admin.invoke("examineBrokerClusterInfo")["clusterAddrTable"]
    assert clusters == {"DefaultCluster": ["broker-a"], "Other": ["broker-b"]}
    assert only_second in admin.invoke("fetchTopicsByCLuster", "Other")["topicList"]
    assert only_second not in admin.invoke("fetchTopicsByCLuster", "DefaultCluster")["topicList"]

    producers = {client: scene.producer(client) for client in CLIENTS}
    consumers = [scene.subscriber(client, topic) for client in CLIENTS]
    everywhere = {Queue(topic, number, each.name) for number in (0, 1) for each in (first, second)}
    for client, producer in producers.items():
        given = numbered(8, f"{client}-both")
        assert {result.queue for result in producer.send(topic, given)} == everywhere
        for consumer in consumers:
            consumer.wait_for(given)

    second.kill()
    wait_brokers(namesrv, topic, first)
    wait_brokers(namesrv, only_second)
    assert list(admin.invoke("examineBrokerClusterInfo")["brokerAddrTable"]) == ["broker-a"]
    for client, producer in producers.items():
        given = numbered(8, f"{client}-one")
        assert {result.queue.broker for result in producer.send(topic, given)} == {"broker-a"}
        for consumer in consumers:
            consumer.wait_for(given)

    second.start()
    wait_brokers(namesrv, topic, first, second)
    first.stop()
    wait_brokers(namesrv, topic, second)


@pytest.mark.starts_servers
@pytest.mark.lengthy
@pytest.mark.parametrize("peer", ["apache4", "apache5"])
@pytest.mark.parametrize("peer_is", ["namesrv", "broker"])
def test_with_an_apache_peer(scene, peer, peer_is):
    namesrv = scene.servers.namesrv(kind=peer if peer_is == "namesrv" else "")
    broker = scene.use(scene.servers.broker([namesrv], kind=peer if peer_is == "broker" else ""))
    topic = scene.topic(queues=2)
    check_all_clients_work(scene, topic)
    scene.topic(name=topic, queues=3, perm=4)

    automatic = unique("automatic")
    scene.producer("java5").send(automatic, [b"first"])
    scene.wait_route(automatic, read=4, write=4)
    assert bodies(scene.subscriber("java4", automatic).wait_for([b"first"])) == [b"first"]

    namesrv.kill()
    namesrv.start()
    scene.wait_route(topic, read=3, write=3, perm=4)
    broker.kill()
    wait_brokers(namesrv, topic)
