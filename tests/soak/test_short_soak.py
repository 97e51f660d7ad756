"""The soak, at its shortest, on a real broker."""

import subprocess

from soak import trial
from soak.actor import Scene
from soak.plan import FEWEST_ROUNDS, Plan
from soak.sends import Plain
from soak.suite import report
from support.codes import Request
from support.seeds import choose_seed
from support.servers import BUILD_DIR
from support.wire import request


def test_a_short_soak_breaks_no_rule_about_messages(tmp_path):
    seed = choose_seed()
    outcome = trial.run(Plan(FEWEST_ROUNDS, seed), tmp_path)
    print(f"RAMJET_SEED={seed}\n\n{report(outcome)}")
    # A life of a few seconds is all warming up.
    assert outcome.findings.violations.keys() <= {"not flat"}
    assert outcome.trends and all(min(trend.quarters) > 0 for trend in outcome.trends)


def test_messages_that_the_broker_drops_are_found_lost(servers):
    plain = Plain(Scene(Plan(FEWEST_ROUNDS, seed=1), servers.broker(kind="ramjet")))
    plain.prepare()
    plain.produce()
    plain.connection().call(request(Request.DELETE_TOPIC_IN_BROKER, topic=plain.topic)).ok()
    plain.prepare()
    plain.consume()
    plain.disconnect()
    plain.ledger.close()
    assert plain.findings.violations == {"lost": next(plain.serials)}


def test_an_error_that_the_broker_logs_is_found():
    command = [BUILD_DIR / "ramjet-broker", "-c", "/nonexistent/broker.conf"]
    outcome = trial.Outcome()
    outcome.judge_log(subprocess.run(command, capture_output=True, text=True).stderr)
    assert outcome.findings.violations == {"error in the log": 1}
