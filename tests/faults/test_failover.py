"""Every fault once, shared out among groups that run side by side, and one group that must fail."""

import pytest

from faults import suite
from faults.history import Kind
from faults.nemesis import FAULTS
from faults.trial import Plan

POWER_CUTS = [name for name in FAULTS if name.startswith("power-cut")]
OTHERS = [name for name in FAULTS if name not in POWER_CUTS]
PLANS = [
    Plan("sync-flush", "SYNC_FLUSH", [*POWER_CUTS, "power-cut-all", *OTHERS[0::5]]),
    Plan("async-flush", "ASYNC_FLUSH", [*(n for n in POWER_CUTS if "all" not in n), *OTHERS[1::5]]),
    Plan("mixed-1", "ASYNC_FLUSH", OTHERS[2::5] + OTHERS[4::10]),
    Plan("mixed-2", "SYNC_FLUSH", OTHERS[3::5] + OTHERS[9::10]),
]
CONTROL = Plan("async-replication", "ASYNC_FLUSH", ["force-promotion"], replication="async")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory, seed = tmp_path_factory.mktemp("faults"), suite.choose_seed()
    return suite.run([*PLANS, CONTROL], directory, seed), f"RAMJET_SEED={seed}; see {directory}"


@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: plan.name)
def test_a_group_keeps_its_promises(run, plan):
    outcomes, where = run
    outcome = outcomes[plan.name]
    if complaints := suite.complaints(outcome):
        pytest.fail(f"{where}\n{complaints}", pytrace=False)
    assert sum(outcome.faults.values()) == len(plan.faults)
    assert sum(outcome.failovers.values()) > 0
    assert all(outcome.acknowledged[kind] for kind in Kind)
    for client in suite.CLIENTS:
        assert outcome.acknowledged_by[f"{client}-producer"]
        assert outcome.acknowledged_by[f"{client}-transactor"]
        assert outcome.read_by[f"{client}-consumer"] == outcome.stored


def test_every_fault_has_its_turn():
    assert {name for plan in PLANS for name in plan.faults} == set(FAULTS)


def test_the_checker_catches_asynchronous_replication(run):
    outcomes, where = run
    outcome = outcomes[CONTROL.name]
    assert not outcome.error, where
    expected = {"acknowledged and lost", "an offset with two values", "consumed and vanished"}
    assert expected <= outcome.violations.keys(), where
