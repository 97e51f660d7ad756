"""The C producer against Apache 4.9 behind ACL and mutual TLS, and beside the Java client."""

import random
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from support.accounts import Account
from support.certificates import make_certificate
from support.consumers import Consumer
from support.mock import Mock, route
from support.producers import Failed, Producer
from support.servers import APACHE, SOURCE_DIR, Servers
from support.wire import as_text, pull_request
from system.test_client_producer import BROKER_SETTINGS, Cluster, TestSending

__all__ = ["TestSending"]

ACL = """
accounts:
- {accessKey: operator, secretKey: s3cret-of-operator, admin: true}
- {accessKey: limited, secretKey: s3cret-of-limited, defaultTopicPerm: DENY, topicPerms: [open=PUB]}
"""
OPERATOR = {"accessKey": "operator", "secretKey": "s3cret-of-operator"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("guarded")
    authority = make_certificate(directory, "authority")
    server = make_certificate(directory, "server", authority, "IP:127.0.0.1")
    client = make_certificate(directory, "client", authority)
    options = [
        *("-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
        "-Drocketmq.broker.diskSpaceWarningLevelRatio=1",
        "-Drocketmq.broker.diskSpaceCleanForciblyRatio=1",
        # Plain connections stay possible, for the broker's registration and for the test itself.
        *("-Dtls.server.mode=permissive", "-Dtls.test.mode.enable=false"),
        *(f"-Dtls.server.certPath={server.path}", f"-Dtls.server.keyPath={server.key_path}"),
        *("-Dtls.server.need.client.auth=require", "-Dtls.server.authClient=true"),
        f"-Dtls.server.trustCertPath={authority.path}",
    ]
    with Servers("apache4", directory) as servers:
        namesrv = servers.namesrv(start=False)
        broker = servers.broker([namesrv], start=False, aclEnable=True, **BROKER_SETTINGS)
        (broker.directory / "apache" / "conf").mkdir(parents=True)
        (broker.directory / "apache" / "conf" / "plain_acl.yml").write_text(ACL)
        broker.account = Account(OPERATOR["accessKey"], OPERATOR["secretKey"])
        for one in (namesrv, broker):
            one.environment = {"APACHE_JAVA_OPTS": " ".join(options)}
            one.start()
        tls = {
            "useTLS": True,
            "tls.client.trustCertPath": authority.path,
            "tls.client.certPath": client.path,
            "tls.client.keyPath": client.key_path,
        }
        yield Cluster(namesrv, broker, tls | OPERATOR)


@pytest.fixture
def cluster(guarded):
    return guarded


def send(cluster, topic, settings):
    with Producer(cluster.settings | settings) as producer:
        return producer.send(topic)


def test_the_acl_admits_only_the_right_secret_to_the_right_topic(guarded):
    limited = {"accessKey": "limited", "secretKey": "s3cret-of-limited"}
    guarded.create_topic("open", 1)
    guarded.create_topic("closed", 1)
    assert send(guarded, "open", limited | {"securityToken": "token"})["queue_offset"] == 0
    for topic, settings, complaint in [
        ("closed", limited, "No default permission"),
        ("open", {"secretKey": "another-secret"}, "Check signature failed"),
        ("open", {"accessKey": "", "secretKey": ""}, "No accessKey"),
    ]:
        with pytest.raises(Failed, match=f"EDENIED.*{complaint}"):
            send(guarded, topic, settings)


def test_a_consumer_works_behind_the_acl_and_tls(guarded, tmp_path):
    guarded.create_topic("consumed", 2)
    bodies = [f"{n} " * 500 for n in range(200)]
    with Producer(guarded.settings) as producer:
        producer.send_all(({"topic": "consumed", "body": body} for body in bodies), "batch")
    settings = {key: as_text(value) for key, value in guarded.settings.items()}
    with Consumer(tmp_path / "consumer.log") as consumer:
        consumer.create(consumerGroup="g", consumeFromWhere="CONSUME_FROM_FIRST_OFFSET", **settings)
        consumer.subscribe("consumed").start("orderly")
        wanted = [body.encode() for body in bodies]
        assert consumer.wait_for(wanted) == wanted
        consumer.close()


def test_each_end_must_know_the_others_certificate(guarded):
    with pytest.raises(Failed, match="ENETWORK.*certificate is not trusted"):
        send(guarded, "any", {"tls.client.trustCertPath": ""})
    with pytest.raises(Failed, match="ENETWORK"):
        send(guarded, "any", {"tls.client.certPath": "", "tls.client.keyPath": ""})


def ask_java(directory, lines):
    jars = subprocess.check_output([APACHE, "classpath"], text=True).strip()
    # This file stands in for DNS.
    (directory / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    properties = {
        "user.home": directory,
        "jdk.net.hosts.file": directory / "hosts",
        "rmq.logback.configurationFile": APACHE.with_name("apache.logback.xml"),
    }
    command = ["java", "-XX:TieredStopAtLevel=1", *(f"-D{k}={v}" for k, v in properties.items())]
    command += ["-cp", jars, Path(__file__).with_name("ProducerOracle.java")]
    text = "".join(f"{line}\n" for line in lines)
    return subprocess.check_output(command, input=text, text=True).splitlines()


def test_keys_and_compressed_bodies_mean_the_same_to_the_java_client(tmp_path):
    chance = random.Random(6)
    keys = ["", "polygenelubricants"]  # The second hashes to the lowest int.
    keys += ["".join(chance.choices("az09-é中\U0001f600", k=n % 20)) for n in range(300)]
    body = "".join(f"{n} " for n in range(100_000))
    with Mock() as mock:
        brokers = route(dict.fromkeys(["b-2", "b-10", "B"], mock.address), queues=7)
        mock.serve_route(brokers)
        questions = [f"route {brokers.body.hex()}", *(f"key {key.encode().hex()}" for key in keys)]
        with Producer({"namesrvAddr": mock.address}) as producer:
            receipts = producer.send_all({"topic": "t", "body": "b", "order_key": k} for k in keys)
        for codec in ("LZ4", "ZSTD", "ZLIB"):
            with Producer({"namesrvAddr": mock.address, "compressType": codec}) as producer:
                producer.send("t", body)
            sent = mock.got(310)[-1]
            questions.append(f"body {sent.body.hex()} {sent.fields['f']}")
        answers = ask_java(tmp_path, questions)
        assert answers[: len(keys)] == [f"{r['broker']} {r['queue_id']}" for r in receipts]

        expanded, records = zip(*(line.split() for line in answers[len(keys) :]), strict=True)
        assert [bytes.fromhex(one).decode() == body for one in expanded] == [True] * 3
        mock.handlers[11] = lambda asked: replace(
            asked, code=0, body=bytes.fromhex("".join(records))
        )
        with Producer({"namesrvAddr": mock.address}) as producer:
            found = producer.fetch(mock.address, pull_request("t"))["messages"]
        assert [(m["body"] == body, m["sys_flag"]) for m in found] == [
            (True, flag) for flag in (0x101, 0x201, 0x301)
        ]


def test_the_defaults_are_the_java_clients(tmp_path):
    with Producer({}) as producer:
        ours = {key: usual for key, usual, _ in producer.call("options")}
    answers = ask_java(tmp_path, [f"default {key.encode().hex()}" for key in ours])
    theirs = {key: value for key, value in zip(ours, answers, strict=True) if value != "(none)"}
    # Java works these out as it starts.
    for key in ("namesrvAddr", "clientIP", "unitName", "batchMaxDelayMs", "batchMaxBytes"):
        del theirs[key]
    assert theirs == {key: ours[key] for key in theirs}
    assert len(theirs) >= 18


def test_the_benchmark_of_the_clients_runs():
    command = [SOURCE_DIR / "bench" / "clients", "--quick", "--clients", "c", "java4"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == ("**missed**" in done.stdout), done.stderr
    assert done.stdout.count(": C / Java 4.9.8 |") == 5
