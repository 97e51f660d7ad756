"""Each verdict of the soak can fail."""

import math

import pytest

from soak.flatness import ALLOWANCES
from soak.ledger import Findings, Ledger, body_of
from soak.plan import FEWEST_ROUNDS, Plan
from soak.suite import report
from soak.trial import Outcome


def violations(*steps):
    """Plays steps such as "offer 0" on a ledger. All is seen at 100 ms, and must be in order."""
    findings = Findings()
    ledger = Ledger("t", findings)
    for step in steps:
        verb, serial, *due_ms = step.split()
        if verb == "see":
            ledger.see(body_of("t", int(serial), 50), 100, in_order=True)
        elif verb == "offer":
            ledger.offer(int(serial), "kind", *map(float, due_ms))
        else:
            getattr(ledger, verb)(int(serial))
    ledger.close()
    return list(findings.violations.elements())


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("offer 0 100, promise 0, see 0", []),
        ("offer 0, offer 1, see 1", []),
        ("offer 0, see 0, promise 0", []),
        ("offer 0, promise 0, doubt 0", []),
        (f"offer 0 {math.inf}, release 0, see 0", []),
        ("offer 0, offer 1, promise 0, promise 1, see 1", ["lost"]),
        ("offer 0, promise 0, see 0, see 0", ["stored twice"]),
        ("offer 0, see 0, promise 0, see 0", ["stored twice"]),
        ("offer 0 101, see 0", ["early"]),
        (f"offer 0 {math.inf}, promise 0, see 0", ["early"]),
        ("offer 0, offer 1, see 1, see 0", ["out of order"]),
        ("offer 0, forbid 0, promise 0, see 0", ["forbidden"]),
        ("offer 0, see 0, doubt 0, forbid 0", ["forbidden"]),
        ("offer 1, see 0, see 2", ["never sent", "never sent"]),
    ],
)
def test_a_ledger_finds_just_the_rules_that_were_broken(steps, expected):
    assert violations(*steps.split(", ")) == expected


BODY = body_of("t", 0, 50)


@pytest.mark.parametrize(
    "body", [b"", BODY[:-1], BODY[:-1] + b"!", BODY + b".", body_of("u", 0, 50)]
)
def test_a_wrong_body_does_not_settle_a_message(body):
    findings = Findings()
    ledger = Ledger("t", findings)
    ledger.offer(0, "kind")
    ledger.promise(0)
    ledger.see(body, 0)
    ledger.close()
    assert findings.violations == {"wrong body": 1, "lost": 1}


def judged(name, values):
    outcome = Outcome(samples=[dict.fromkeys(ALLOWANCES, 1) | {name: value} for value in values])
    outcome.judge()
    return outcome


@pytest.mark.parametrize(("name", "allowed"), ALLOWANCES.items())
def test_a_leak_is_found_and_neither_a_cache_nor_a_spike_is_one(name, allowed):
    leak = judged(name, [(allowed + 1) * number // 50 for number in range(100)])
    assert f"FAILED, not flat: 1**\n- {name}" in report(leak)
    assert not judged(
        name, [min(number, 25) * allowed for number in range(100)]
    ).findings.violations
    assert not judged(name, [1] * 95 + [100 * allowed] * 5).findings.violations


def test_a_soak_that_left_something_out_fails():
    outcome, actor = judged("Threads", [1] * 4), Findings()
    actor.expect("Timed", "Recalled")
    actor.events["Timed"] += 1
    outcome.findings.add(actor)
    outcome.judge()
    assert outcome.findings.cases == {"never happened": ["Recalled"]}


@pytest.mark.parametrize("rounds", [FEWEST_ROUNDS, 1001, 14_400])
def test_both_signals_come_before_and_after_the_long_life_and_never_in_it(rounds):
    plan = Plan(rounds, seed=1)
    restarts = plan.restarts()
    assert not any(number in plan.long_life or number + 1 in restarts for number in restarts)
    assert len({(number < rounds // 2, signal) for number, signal in restarts.items()}) == 4
