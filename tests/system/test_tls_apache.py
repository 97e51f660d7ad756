"""TLS with the official Java clients, and with Apache's servers as a broker's peers."""

from contextlib import closing

import pytest

from compat.clients import Producer, Subscriber, bodies, numbered
from compat.drivers import ClientError, Driver
from support.certificates import client_context
from support.waiting import wait_until
from support.wire import as_text


def java_options(settings):
    return [f"-D{key}={as_text(value)}" for key, value in settings.items()]


def java(client, directory, settings):
    return closing(
        Driver(client, directory / client, java_options({"tls.enable": True} | settings))
    )


def send_and_consume(driver, broker):
    with broker.connect() as connection:
        connection.create_topic("t")
    sent = [*numbered(20), bytes(range(256)) * 4000]
    producer = Producer(driver, broker.namesrv_address, "producer")
    reading = {
        "topic": "t",
        "tags": "*",
        "start": "CONSUME_FROM_FIRST_OFFSET",
        "model": "CLUSTERING",
    }
    consumer = Subscriber(
        driver, broker.namesrv_address, "push", timestamp="20000101000000", **reading
    )
    producer.send("t", sent)
    assert set(bodies(consumer.wait_for(sent))) == set(sent)


def test_java_with_nothing_but_tls_switched_on_takes_the_self_signed_certificate(ramjet, tmp_path):
    broker = ramjet.broker(**{"tls.server.mode": "enforcing"})
    broker.tls = client_context(None)
    with java("java4", tmp_path, {}) as driver:
        send_and_consume(driver, broker)


@pytest.mark.parametrize("client", ["java4", "java5"])
def test_java_with_a_client_certificate(ramjet, site, tmp_path, client):
    settings = site.serving(client_auth="require") | site.dialling()
    broker = ramjet.broker([ramjet.namesrv(**settings)], **settings)
    broker.tls = site.context()
    with java(client, tmp_path, {"tls.test.mode.enable": False} | site.dialling()) as driver:
        send_and_consume(driver, broker)


def test_java_without_a_client_certificate_is_served_unless_one_is_required(ramjet, site, tmp_path):
    lenient = ramjet.broker(**site.serving(client_auth="optional"))
    namesrv = ramjet.namesrv(**site.serving())
    strict = ramjet.broker([namesrv], **site.serving(client_auth="require"))
    lenient.tls = strict.tls = site.context()
    settings = {"tls.test.mode.enable": False} | site.dialling(with_certificate=False)
    with java("java5", tmp_path, settings) as driver, strict.connect() as connection:
        send_and_consume(driver, lenient)
        connection.create_topic("t", 1)
        producer = Producer(driver, namesrv.address, "producer", retries=0, timeout_ms=10_000)
        with pytest.raises(ClientError):
            producer.send("t", [b"refused"])
        strict.wait_logged("peer did not return a certificate")
        assert connection.max_offset("t") == 0


def test_a_slave_registers_with_and_polls_enforcing_apache_servers(ramjet, site):
    settings = site.serving(client_auth="require") | site.dialling()
    options = [
        *("-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
        "-Drocketmq.broker.diskSpaceWarningLevelRatio=1",
        "-Drocketmq.broker.diskSpaceCleanForciblyRatio=1",
        *java_options(settings),
    ]
    namesrv = ramjet.namesrv(kind="apache4", start=False)
    master = ramjet.broker([namesrv], kind="apache4", start=False)
    for server in (namesrv, master):
        server.environment = {"APACHE_JAVA_OPTS": " ".join(options)}
        server.tls = site.context()
        server.start()
    with master.connect() as connection:
        connection.create_topic("t")
        connection.send("t", b"copied")
        connection.commit_offset("g", "t", 0, 1)

    slave = ramjet.broker(
        [namesrv], brokerRole="SLAVE", brokerId=1, haAllowClassic=True, **settings
    )
    slave.tls = site.context()
    slave.wait_registered(namesrv)
    with slave.connect() as connection:
        wait_until("the polled offset", lambda: connection.consumer_offset("g", "t") == 1)
        copied = wait_until("the copy", lambda: connection.pull_all("t"))
    assert [record.body for record in copied] == [b"copied"]
