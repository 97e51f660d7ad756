"""What `ramjet send` makes of its input, and how messages are shown."""

import signal
import subprocess
import time

import pytest

from support.command_line import PROGRAM, CommandLine, against, make_dead_letters
from support.mock import SENDS, Mock, route, stored
from support.servers import Servers
from support.waiting import DEADLINE_S, wait_until
from support.wire import Command, batch_request, heartbeat_request, send_request, tag_hash

LIMIT = 4 << 20


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Servers("ramjet", tmp_path_factory.mktemp("messages")) as servers:
        yield servers.broker()


@pytest.fixture
def cli(shared):
    return against(shared)


@pytest.fixture
def topic(cli):
    name = f"t{time.time_ns()}"
    cli("topic", "create", name, "--queues", 4)
    return name


def held(cli, topic):
    return cli("consume", topic, "--until", "now").raw


@pytest.mark.parametrize(
    "text",
    [
        b"a b \n\tc\n",
        b"a b \n\tc",
        b"a b \r\n\tc\r\n",
        b"a b \r\n\tc\r",
        b"\xef\xbb\xbfa b \r\n\tc",
        b"\xef\xbb\xbf\n\r\na b \n\n\tc\n\n",
    ],
)
def test_lines_mean_the_same_however_the_file_was_saved(cli, topic, text):
    outcome = cli("send", topic, stdin=text)
    assert outcome.out == f"Sent 2 messages to {topic}.\n"
    assert ("4 empty lines" in outcome.err) if b"\n\n" in text else not outcome.err
    assert held(cli, topic) == b"a b \n\tc\n"


def test_any_bytes_pass_through_pipes_in_their_order(cli, topic):
    odd = bytes(range(256)).replace(b"\n", b"")
    text = b"".join(b"%d%s\n" % (i, odd * (20 if i % 999 == 0 else i % 2)) for i in range(5000))
    cli("send", topic, stdin=text)
    assert held(cli, topic) == text
    assert all(queue["messages"] > 0 for queue in cli.json("topic", "describe", topic)["queues"])


def test_bad_input_is_named_and_what_came_before_it_is_sent(cli, topic, tmp_path):
    assert cli("send", topic).out == f"Sent 0 messages to {topic}.\n"
    assert "iconv" in cli.complaint("send", topic, stdin="a\n".encode("utf-16"))
    assert "No such file" in cli.complaint("send", topic, "--file", tmp_path / "absent")
    assert "Is a directory" in cli.complaint("send", topic, "--file", tmp_path)
    assert "is empty" in cli.complaint("send", topic, "--file", "/dev/null")
    assert "4.0 MiB" in cli.complaint("send", topic, "--file", "/dev/zero")
    good = b"a\n" + b"b" * LIMIT + b"\r\nc\n"
    outcome = cli("send", topic, stdin=good + b"d" * (LIMIT + 1) + b"\ne\n", status=3)
    assert (outcome.out, "line 4 is longer" in outcome.err) == (
        f"Sent 3 messages to {topic}.\n",
        True,
    )
    assert held(cli, topic) == good.replace(b"\r", b"")


def test_a_refusal_names_the_first_line_that_was_not_stored():
    with Mock() as server:
        server.serve_route(route({"b": server.address}))
        cli, lines = CommandLine(server.address), b"%s\n\n%s\nc\n" % (b"a" * 5000, b"b" * 5000)
        refusal = Command(13, remark="no more")
        server.on_send(lambda sent: refusal if len(server.got(310)) > 1 else stored(sent))
        outcome = cli("send", "t", stdin=lines, status=3)
        assert outcome.out.startswith("Sent 1 message")
        assert "at line 3" in outcome.err and "no more" in outcome.err
        server.on_send(lambda sent: stored(sent, 11))
        assert cli.json("send", "t", "x", status=1)["status"] == "SLAVE_NOT_AVAILABLE"


def test_a_batch_that_may_yet_be_delivered_is_not_repeated_in_halves():
    with Mock() as server:
        server.serve_route(route({"b": server.address}))
        server.on_send(lambda _: Command(14, remark="not confirmed"))
        cli = CommandLine(server.address)
        cli.complaint("send", "t", "-X", "retryTimesWhenSendFailed=0", *"abcdefgh")
        assert len(server.got(*SENDS)) == 1


def test_a_dead_letter_that_an_idempotent_topic_swallows_goes_on_waiting(cli, shared, topic):
    cli("topic", "update", topic, "--queues", 1, "--idempotence", "1h", "--yes")
    cli("send", topic, "a")
    with shared.connect() as connection:
        connection.call(heartbeat_request("app", topic, {topic: "*"})).ok()
        make_dead_letters(connection, topic, topic)
    wait_until("the letter", lambda: [topic, "1"] in [row[:2] for row in cli("dlq", "ls").rows])
    assert "is idempotent" in cli.complaint("dlq", "resend", topic, "--to-topic", "--yes")
    assert held(cli, topic) == b"a\n"
    cli("topic", "update", topic, "--idempotence", 0)
    assert cli.json("dlq", "resend", topic, "--to-topic", "--yes")["resent"] == 1
    assert held(cli, topic) == b"a\na\n"


def test_a_brokers_low_limit_holds_for_each_line_and_not_for_their_sum(ramjet):
    cli, lines = against(ramjet.broker(maxMessageSize=1000)), b"%s\n" % (b"a" * 400) * 20
    outcome = cli("send", "t", stdin=lines + b"b" * 1001 + b"\nc\n", status=3)
    assert "at line 21:" in outcome.err
    assert held(cli, "t") == lines


def test_an_order_key_picks_the_queue_that_java_picks(cli, topic):
    for key in ("a", "b", "order-1042", "中"):
        receipts = cli.json_lines("send", topic, "--order-key", key, stdin=b"x\n" * 300)
        assert {each["queueId"] for each in receipts} == {abs(tag_hash(key)) % 4}


def test_a_timed_message_comes_no_sooner_than_asked(cli, topic):
    due_ms = time.time_ns() // 1_000_000 + 300
    cli("send", topic, "--at", due_ms, "soon")
    assert "due in 1h30m" in cli("send", topic, "--delay", "1.5h", "later").out
    message = cli.json("consume", topic, "--count", 1)
    assert (message["body"], message["storeTimestamp"] >= due_ms) == ("soon", True)


def test_a_typed_line_goes_at_once_and_a_signal_ends_the_consumer_cleanly(cli, topic):
    with (
        cli.at_terminal("consume", topic, "--group", topic) as consumer,
        cli.at_terminal("send", topic) as producer,
    ):
        producer.type("hello\n")
        consumer.expect("hello")
        consumer.process.send_signal(signal.SIGINT)
        producer.type("\x04")
        assert (producer.finish(), consumer.finish()) == (0, 0)
    assert cli.json("group", "describe", topic)["lag"] == 0


def test_following_repeats_and_skips_nothing_where_the_stored_messages_end(cli, shared, topic):
    command = [PROGRAM, "consume", topic, "--count", "3000"]
    with shared.connect() as connection:
        connection.pipeline(send_request(topic, b"%d" % i, i % 4) for i in range(500))
        with subprocess.Popen(command, env=cli.environment, stdout=subprocess.PIPE) as consumer:
            for i in range(500, 3000):
                connection.send(topic, b"%d" % i, i % 4)
            printed = consumer.communicate(timeout=DEADLINE_S)[0]
    assert sorted(map(int, printed.split())) == list(range(3000))


def test_what_could_not_be_written_is_not_committed(cli, topic):
    cli("send", topic, "a", "b")
    with open("/dev/full", "wb") as full:
        command = [PROGRAM, "consume", topic, "--group", topic]
        done = subprocess.run(command, env=cli.environment, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, b"could not be written" in done.stderr) == (3, True)
    assert cli("consume", topic, "--group", topic, "--count", 2).lines == ["a", "b"]


def test_users_text_cannot_steer_a_terminal(cli, shared, topic):
    text = "a\x1b[2J\t\u202e\x9b\x07"
    with shared.connect() as connection:
        properties = {"TAGS": text, "KEYS": text, text: text, "UNIQ_KEY": text}
        connection.send(topic, f"{text}\nb".encode() + b"\xff", 0, properties)
    get = ("message", "get", "--topic", topic, "--queue", 0, "--offset", 0)
    for command in (
        ("consume", topic, "-c", 1),
        ("consume", topic, "-c", 1, "--json"),
        ("message", "find", topic),
        get,
        (*get, "--body"),
    ):
        with cli.at_terminal(*command) as terminal:
            assert terminal.finish() == 0
            shown = terminal.shown.decode().replace("\r\n", "")
        assert shown.isprintable() and "[2J" in shown, command
    assert cli.json(*get)["properties"][text] == text


def test_columns_line_up_whatever_the_width_of_their_characters(cli, topic):
    for tag in ("注文", "abcd", "e\u0301xyz"):
        cli("send", topic, "--tag", tag, "body")
    assert [line[55:] for line in cli("message", "find", topic).lines[1:]] == [
        "注文  body",
        "abcd  body",
        "e\u0301xyz  body",
    ]


def test_a_search_by_key_goes_past_the_brokers_page(cli, shared, topic):
    def find(count, status=0):
        outcome = cli("message", "find", topic, "--key", "k", "-c", count, status=status)
        return [int(row[-1]) for row in outcome.rows[1:]], outcome.err

    with shared.connect() as connection:
        for first in range(0, 200, 10):
            entries = [(b"%d" % i, {"KEYS": "k"}) for i in range(first, first + 10)]
            connection.call(batch_request(topic, entries)).ok()
            time.sleep(0.002)  # The next batch is to have another store time.
        assert find(500) == (list(range(199, -1, -1)), "")
        found, note = find(100)
        assert (found, "raise --count" in note) == (list(range(199, 99, -1)), True)
        connection.call(batch_request(topic, [(b"200", {"KEYS": "k"})] * 100)).ok()
    found, warning = find(500, status=1)
    assert (found[-1], "some may be missing" in warning) == (0, True)


@pytest.mark.parametrize(("answer", "status"), [("\n", 3), ("no\n", 3), ("\x04", 3), ("Y\n", 0)])
def test_only_a_yes_lets_a_purge_go_ahead(cli, topic, answer, status):
    cli("send", topic, "a", "b")
    with cli.at_terminal("topic", "purge", topic) as terminal:
        terminal.expect(f"Purge topic {topic}, with 2 messages? [y/N]")
        terminal.type(answer)
        assert terminal.finish() == status
    assert held(cli, topic) == (b"a\nb\n" if status else b"")


def test_an_update_keeps_the_rest_and_asks_before_it_takes_messages_away(cli, topic):
    update = ("topic", "update", topic)
    cli(*update, "--retention", "1w", "--idempotence", "5m", "--type", "normal")
    cli(*update, "--write-queues", 2, "--attribute", "message.type=")
    assert "from number 2 on" in cli.complaint(*update, "--queues", 2, status=2)
    assert "24 hours old" in cli.complaint(*update, "--retention", "1d", status=2)
    (settings,) = cli.json("topic", "describe", topic)["brokers"]
    assert (settings["readQueues"], settings["writeQueues"]) == (4, 2)
    assert settings["attributes"] == {"reserve.time": "168", "idempotence.seconds": "300"}


def test_purged_messages_are_no_lag_and_a_running_consumer_follows_a_reset(cli, topic):
    cli("send", topic, "-o", "k", "one", "two")
    cli("consume", topic, "--group", topic, "--count", 1)
    cli("topic", "purge", topic, "--yes")
    cli("send", topic, "-o", "k", "three")
    assert cli.json("group", "describe", topic)["lag"] == 1
    with cli.at_terminal("consume", topic, "--group", topic, "--count", 2) as consumer:
        consumer.expect("Waiting")
        cli("group", "reset", topic, "--to", "first", "--yes")
        assert (consumer.finish(), consumer.shown.count(b"three")) == (0, 2)
