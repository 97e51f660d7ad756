"""The producer's tests and a sample of the consumer's, on one Apache whatever --server says."""

# ruff: noqa: F401, F811

import subprocess

import pytest

from support import consumer_scene
from support.servers import APACHE, Servers
from system import test_client_producer, test_consumer
from system.test_consumer import (
    scene,
    test_a_failed_message_comes_again_and_then_becomes_a_dead_letter,
    test_a_message_shows_what_the_broker_stored,
    test_a_stored_offset_comes_before_a_time,
    test_an_orderly_limit_makes_a_dead_letter_and_frees_the_queue,
    test_an_orderly_queue_changes_hands_only_after_the_call_under_way,
    test_queues_are_listed_and_sought,
    test_sql_selects_and_a_bad_condition_is_refused,
    test_tags_are_compared_as_text_and_the_offset_passes_the_others,
    test_without_a_group_it_starts_first_last_or_at_a_time_and_joins_nothing,
)


@pytest.fixture(scope="module")
def cluster(kind, tmp_path_factory):
    settings = {**test_client_producer.BROKER_SETTINGS, **consumer_scene.BROKER_SETTINGS}
    directory = tmp_path_factory.mktemp("servers")
    with Servers("apache5" if kind == "ramjet" else kind, directory) as servers:
        namesrv = servers.namesrv()
        yield test_client_producer.Cluster(namesrv, servers.broker([namesrv], **settings))


@pytest.fixture
def shared_broker(cluster):
    return cluster.broker


class TestSending(test_client_producer.TestSending):
    # A broker does not look into a body, and these two run against 4.9, with TLS and signatures.
    test_a_body_is_compressed_from_the_threshold_on = None
    test_a_body_near_the_limit_travels_uncompressed = None


def test_every_message_comes_once_and_a_close_commits(scene):
    test_consumer.test_every_message_comes_once_and_a_close_commits(scene, "concurrent")


def test_it_follows_a_reset_by_an_operator(scene):
    test_consumer.test_it_follows_a_reset_by_an_operator(scene, "concurrent")


def test_mqadmin_shows_what_a_member_holds(scene):
    scene.create()
    scene.send([b"done"])
    scene.send([b"stuck", b"behind"], block=1)
    scene.started("orderly", instanceName="shown").wait_for([b"stuck"])
    command = [APACHE, "-v", scene.broker.kind[-1], "mqadmin", "consumerStatus"]
    command += ["-n", scene.broker.namesrv_address, "-g", scene.group, "-i", "127.0.0.1@shown"]
    for _ in range(5):  # On a busy machine it starts too slowly for its own fixed timeouts.
        done = subprocess.run(command, capture_output=True, text=True, timeout=150, check=True)
        if "RemotingTimeoutException" not in done.stderr:
            break
    assert "commitOffset=1, cachedMsgMinOffset=1, cachedMsgMaxOffset=2" in done.stdout, done
