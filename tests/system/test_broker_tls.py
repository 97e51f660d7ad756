"""TLS on the ports of the broker and the name server."""

import random
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from support.certificates import client_context, make_certificate
from support.codes import Request, Response
from support.command_line import against
from support.forwarder import Forwarder
from support.servers import BUILD_DIR
from support.waiting import DEADLINE_S, wait_until
from support.wire import Connection, as_text, pull_request, request, send_request

ANY_SERVER = client_context(None)
RELOADED, KEPT = "reloaded the files of tls.server.*", "the old ones stay in use"


@pytest.fixture(params=["broker", "namesrv"])
def start(request, ramjet):
    """Starts either program."""
    return getattr(ramjet, request.param)


def question(server):
    is_broker = server.role == "broker"
    return request(Request.GET_ALL_TOPIC_CONFIG if is_broker else Request.GET_BROKER_CLUSTER_INFO)


def is_served(server, tls):
    try:
        with Connection(server.port, tls=tls) as connection:
            return connection.call(question(server)).code == Response.SUCCESS
    except (ssl.SSLError, ConnectionError):
        return False


def name_shown(server, site):
    with Connection(server.port, tls=site.context()) as connection:
        return connection.socket.getpeercert()["subject"][0][0][1]


def openssl(*arguments):
    subprocess.run(["openssl", *arguments], check=True, capture_output=True)


def refusal(server):
    server.launch()
    assert server.wait_exit() == 1
    return server.log().splitlines()[-1]


def first_flight():
    """A ClientHello."""
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ANY_SERVER.wrap_bio(ssl.MemoryBIO(), outgoing).do_handshake()
    return outgoing.read()


def wait_hung_up(peer):
    with suppress(ConnectionError):
        while peer.recv(1 << 16):
            pass


def test_by_default_both_are_served_under_a_self_signed_certificate(start, site):
    server = start()
    assert is_served(server, None)
    assert is_served(server, ANY_SERVER)
    assert not is_served(server, site.context())


@pytest.mark.parametrize(
    ("mode", "plain", "secure", "logged"),
    [
        ("disabled", True, False, "it speaks TLS, but tls.server.mode is disabled"),
        ("permissive", True, True, "ready"),
        ("enforcing", False, True, "speaks plain text, but tls.server.mode is enforcing"),
    ],
)
def test_the_mode_says_who_is_served(start, site, mode, plain, secure, logged):
    server = start(**site.serving(mode))
    assert (is_served(server, None), is_served(server, site.context())) == (plain, secure)
    server.wait_logged(logged)


def test_enforcing_covers_every_port_and_tells_a_plain_client_why(ramjet, site):
    broker = ramjet.broker(**site.serving(client_auth="require"))
    broker.tls = site.context()
    with broker.connect() as connection:
        connection.create_topic("t")
        for port in (broker.port, broker.port - 2, broker.namesrv_ports[0]):
            with Connection(port) as plain:
                answer = plain.call(send_request("t", b"in the clear"))
                assert answer.code == Response.SYSTEM_ERROR
                assert "turn on its useTLS" in answer.remark
                plain.wait_closed()
        with Connection(broker.port - 2, tls=broker.tls) as vip:
            assert vip.send("t", b"secure") == 0
    with broker.connect_namesrv() as namesrv:
        assert namesrv.route("t")["brokerDatas"][0]["brokerAddrs"] == {"0": broker.address}


@pytest.mark.parametrize(
    ("client_auth", "verifies", "served"),
    [
        ("none", True, {"none", "ours", "foreign"}),
        ("optional", True, {"none", "ours"}),
        ("require", True, {"ours"}),
        ("require", False, {"ours", "foreign"}),
    ],
)
def test_client_certificates(start, site, tmp_path, client_auth, verifies, served):
    server = start(**site.serving(client_auth=client_auth) | {"tls.server.authClient": verifies})
    foreign = make_certificate(tmp_path, "foreign", make_certificate(tmp_path, "other"))
    shown = {"none": None, "ours": site.client, "foreign": foreign}
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        for name, own in shown.items():
            context = client_context(site.authority, own)
            context.maximum_version = version
            assert is_served(server, context) == (name in served), (name, version)
    assert ("any client certificate is taken" in server.log()) == (not verifies)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion:DeprecationWarning")
def test_old_versions_and_renegotiation_are_refused(ramjet, site):
    server = ramjet.namesrv(**site.serving())
    old = client_context(None)
    old.set_ciphers("DEFAULT:@SECLEVEL=0")
    old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_1
    assert not is_served(server, old)
    server.wait_logged("the TLS handshake failed: unsupported protocol")

    command = ["openssl", "s_client", "-tls1_2", "-connect", server.address]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, **pipes) as client:
        client.stdin.write(b"R\n")
        client.wait(DEADLINE_S)
        assert b"no renegotiation" in client.stderr.read()


def test_messages_of_any_size_cross_whole_and_unreadable(ramjet, site):
    broker = ramjet.broker(**site.serving())
    chance = random.Random(1)
    sizes = [1, 16_000, 16_384, 33_000, 300_000, 4_000_000, *chance.choices(range(1, 9000), k=500)]
    bodies = [b"secret" + chance.randbytes(size) for size in sizes]
    with Forwarder(0, broker.port) as tap, Connection(tap.port, tls=site.context()) as connection:
        connection.create_topic("t")
        held = connection.submit(pull_request("t", hold_ms=60_000, count=1))
        for answer in connection.pipeline(send_request("t", body) for body in bodies):
            answer.ok()
        assert connection.response(held).ok().records()[0].body == bodies[0]
        assert [record.body for record in connection.pull_all("t")] == bodies
        # More replies than the sockets hold, asked for before any is read.
        large = connection.pipeline([pull_request("t", offset=5, count=1)] * 6)
        assert all(answer.ok().records()[0].body == bodies[5] for answer in large)
    assert len(tap.seen) > 2 * sum(sizes)
    assert b"secret" not in tap.seen


def test_the_command_line_works_with_mutual_tls(ramjet, site):
    run = against(ramjet.broker(**site.serving(client_auth="require")))
    tls = ["--tls-ca", site.authority.path]
    assert "turn on its useTLS" in run.complaint("topic", "list")
    tls += ["--tls-cert", site.client.path, "--tls-key", site.client.key_path]
    sent = run.json("send", "t", "hello", *tls)
    assert "hello" in run("message", "get", sent["offsetId"], *tls).out


def test_many_handshakes_at_once_all_finish(ramjet, site):
    server, context = ramjet.namesrv(**site.serving()), site.context()
    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(lambda _: is_served(server, context), range(64)))


def test_unfinished_handshakes_are_ended_and_shut_nobody_out(ramjet, site):
    """There are more of them than a loop has under way at once."""
    server, hello = ramjet.namesrv(**site.serving("permissive")), first_flight()
    with ExitStack() as stack:
        earlier = stack.enter_context(Connection(server.port, tls=site.context()))
        stalled = [stack.enter_context(Connection(server.port)).socket for _ in range(300)]
        for number, peer in enumerate(stalled):
            peer.sendall(hello[: [1, 50, len(hello)][number % 3]])
        assert is_served(server, None)
        assert is_served(server, site.context())
        for peer in stalled:
            wait_hung_up(peer)
        earlier.call(question(server)).ok()
    assert "it has not finished its TLS handshake in time" in server.log()


def test_bytes_that_are_no_tls_end_only_their_connection(start, site):
    server = start(**site.serving())
    with Connection(server.port) as garbled:
        garbled.write(b"\x16" + random.Random(2).randbytes(2000))
        wait_hung_up(garbled.socket)
    server.wait_logged("the TLS handshake failed")
    with Connection(server.port, tls=site.context()) as connection:
        connection.call(question(server)).ok()
        socket.socket.sendall(connection.socket, b"\x17\x03\x03\x00\x20" + bytes(32))
        server.wait_logged("TLS failed")
    with Connection(server.port) as unfinished:  # It is still there when the server stops.
        unfinished.write(first_flight())
        assert is_served(server, site.context())
        server.stop()


def test_new_files_are_taken_and_bad_ones_are_not(start, site, tmp_path):
    server = start(**site.serving())

    def change(path, content, outcome):
        before = server.log().count(outcome)
        (tmp_path / "next").write_bytes(content)
        (tmp_path / "next").replace(path)
        wait_until(outcome, lambda: server.log().count(outcome) > before)

    renewed = make_certificate(tmp_path, "renewed", site.authority, "IP:127.0.0.1")
    with Connection(server.port, tls=site.context()) as earlier:
        change(site.server.path, renewed.path.read_bytes()[:200], KEPT)
        change(site.server.path, renewed.path.read_bytes(), "is not the certificate's key")
        assert name_shown(server, site) == "server"
        change(site.server.key_path, renewed.key_path.read_bytes(), RELOADED)
        assert name_shown(server, site) == "renewed"
        earlier.call(question(server)).ok()


def test_an_expired_certificate_does_not_replace_a_good_one(ramjet, site, tmp_path):
    server = ramjet.namesrv(**site.serving())
    expired = tmp_path / "expired.pem"
    signing = ["-key", site.server.key_path, "-days", "-1"]
    openssl("x509", "-in", site.server.path, *signing, "-out", expired)
    expired.replace(site.server.path)
    server.wait_logged(f"{KEPT}: the TLS certificate {site.server.path} has expired")
    assert is_served(server, site.context())
    server.restart()
    assert "has expired" in server.log()
    assert is_served(server, ANY_SERVER)


def test_authorities_are_reloaded_through_a_swapped_link(ramjet, site, tmp_path):
    """As Kubernetes renews a mounted secret."""
    other = make_certificate(tmp_path, "other")
    newcomer = client_context(site.authority, make_certificate(tmp_path, "newcomer", other))
    for name, authority in ("first", site.authority), ("second", other):
        (tmp_path / name).mkdir()
        (tmp_path / name / "ca.pem").write_bytes(authority.path.read_bytes())
        (tmp_path / f"to-{name}").symlink_to(name)
    trust = {"tls.server.trustCertPath": tmp_path / "to-first" / "ca.pem"}
    server = ramjet.namesrv(**site.serving(client_auth="require") | trust)
    assert (is_served(server, site.context()), is_served(server, newcomer)) == (True, False)
    (tmp_path / "to-second").replace(tmp_path / "to-first")
    server.wait_logged(RELOADED)
    assert (is_served(server, site.context()), is_served(server, newcomer)) == (False, True)


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("tls.server.mode", "on", "disabled|permissive|enforcing"),
        ("tls.server.keyPath", None, "tls.server.certPath needs tls.server.keyPath too"),
        ("tls.server.certPath", None, "tls.server.keyPath needs tls.server.certPath too"),
        ("tls.server.trustCertPath", None, "set tls.server.trustCertPath"),
        ("tls.server.certPath", "../absent.pem", "certificate ../absent.pem: No such file"),
        ("tls.server.certPath", "../server.key", "certificate ../server.key: it holds no"),
        ("tls.server.keyPath", "../absent.key", "key ../absent.key: No such file"),
        ("tls.server.keyPath", "../server.pem", "key ../server.pem: it holds no whole PEM key"),
        ("tls.server.keyPath", "../client.key", "it is not the certificate's key"),
        ("tls.server.trustCertPath", "../server.key", "authorities in ../server.key"),
        ("tls.config.file", "../absent.properties", "absent.properties: No such file"),
    ],
)
def test_a_mistake_stops_the_start_and_is_named(start, site, key, value, complaint):
    server = start(start=False, **site.serving(client_auth="require") | {key: value})
    assert complaint in refusal(server)


def test_enforcing_without_a_certificate(start):
    enforcing = {"tls.server.mode": "enforcing"}
    server = start(start=False, **enforcing, **{"tls.test.mode.enable": False})
    assert "needs tls.server.certPath" in refusal(server)
    server = start(**enforcing)
    assert "self-signed certificate, which no client can verify" in server.log()
    assert is_served(server, ANY_SERVER)


@pytest.mark.parametrize("cipher", [("-v2", "aes256"), ("-v1", "PBE-SHA1-RC4-128")])
def test_an_encrypted_key_needs_its_password_which_is_never_shown(ramjet, site, tmp_path, cipher):
    """Apache's guide prescribes the second cipher."""
    sealed = tmp_path / "sealed.key"
    providers = ("-provider", "default", "-provider", "legacy")
    files = ("-in", site.server.key_path, "-out", sealed)
    openssl("pkcs8", "-topk8", *cipher, *providers, *files, "-passout", "pass:hunter2")
    broker = ramjet.broker(start=False, **site.serving() | {"tls.server.keyPath": sealed})
    for wrong in (None, "hunter22"):
        broker.settings["tls.server.keyPassword"] = wrong
        assert "the password is wrong" in refusal(broker)
    broker.settings["tls.server.keyPassword"] = "hunter2"
    broker.tls = site.context()
    with broker.start().connect() as connection:
        shown = connection.call(request(Request.GET_BROKER_CONFIG)).ok().body
    assert b"tls.server.keyPassword=******" in shown
    assert b"hunter2" not in shown + broker.log_path.read_bytes()


def test_a_chain_and_files_saved_on_windows(ramjet, site, tmp_path):
    middle = make_certificate(tmp_path, "middle")
    signing = ("-CA", site.authority.path, "-CAkey", site.authority.key_path)
    subject = ("-key", middle.key_path, "-subj", "/CN=middle")
    openssl("req", "-x509", *subject, *signing, "-out", tmp_path / "signed.pem")
    leaf = make_certificate(tmp_path, "leaf", middle, "IP:127.0.0.1")
    context = site.context()
    for path, text in [
        (site.server.path, leaf.path.read_text() + (tmp_path / "signed.pem").read_text()),
        (site.server.key_path, leaf.key_path.read_text()),
        (site.authority.path, site.authority.path.read_text()),
    ]:
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert is_served(ramjet.namesrv(**site.serving(client_auth="require")), context)


def test_one_tls_properties_serves_both_programs_and_ranks_last(start, site, tmp_path):
    keys = site.serving("disabled", "require") | site.dialling()
    file = tmp_path / "tls.properties"
    file.write_text("".join(f"{key}={as_text(value)}  \n" for key, value in keys.items()))
    server = start(**{"tls.config.file": file, "tls.server.mode": "enforcing"})
    assert is_served(server, site.context())
    assert not is_served(server, site.context(with_certificate=False))
    assert "unknown key" not in server.log()

    server.stop()
    file.write_text("\ntls.server.authClient=yes\n")
    assert f"{file}: line 2: tls.server.authClient" in refusal(server)


@pytest.mark.parametrize("program", ["broker", "namesrv"])
def test_apaches_default_file_is_read(tmp_path, program):
    (tmp_path / "rocketmq").mkdir()
    (tmp_path / "rocketmq" / "tls.properties").write_text("tls.server.need.client.auth=optional\n")
    script = 'mount --bind "$HOME" /etc && exec "$0" -p'
    command = ["unshare", "-rm", "sh", "-c", script, BUILD_DIR / f"ramjet-{program}"]
    printed = subprocess.check_output(command, env={"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"})
    assert b"tls.server.need.client.auth=optional\n" in printed
