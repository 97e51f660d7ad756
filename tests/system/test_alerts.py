"""The sample alert rules, played by promtool over the series of a real broker."""

import json
import re

import pytest

from support.metrics import Scrape, promtool
from support.replicas import ha_address, wait_caught_up
from support.servers import SOURCE_DIR, Servers
from support.waiters import send_back_request
from support.web import Web
from support.wire import heartbeat_request

RULES = SOURCE_DIR / "packaging" / "alerts.yml"
MINUTES = 40
RISING, ABSENT = f"0+60x{MINUTES}", f"_x{MINUTES}"
LAG, AGE = "rocketmq_consumer_lag_messages", "rocketmq_consumer_lag_latency"
MEMBERS = "rocketmq_consumer_connections"

# What differs from a broker in good health. A key stands for the series whose text it matches.
TROUBLES = {
    "RamjetDown": {"up": 0},
    "RamjetStoreFailed": {"ramjet_alive": 0, "ramjet_ready": 0},
    "RamjetNotReady": {"ramjet_ready": 0},
    "RamjetWritesFailing": {"ramjet_failed_writes_total": RISING},
    "RamjetConnectionsNearLimit": {"ramjet_connections": 95, "ramjet_connections_max": 100},
    "RamjetSeriesOmitted": {"ramjet_omitted_series": 1},
    "RamjetDiskFilling": {"ramjet_disk_used_ratio": 0.96},
    "RamjetDiskSlow": {r'ramjet_flush_latency_seconds_bucket.*le="(2|5|10|\+Inf)"': RISING},
    "RamjetLogDamaged": {"ramjet_log_damaged": 1},
    "RamjetUnconsumedMessagesDeleted": {"ramjet_unconsumed_deleted_messages_total": RISING},
    "RamjetConsumersBehind": {AGE: 301_000},
    "RamjetConsumersAbsent": {MEMBERS: ABSENT},
    "RamjetDeadLetters": {"ramjet_dead_letters_waiting": 1},
    "RamjetDeliveriesLate": {"rocketmq_timer_dequeue_latency": 61_000},
    "RamjetSlavesLacking": {"ramjet_slaves_lacking": 1},
    "RamjetSlaveBehind": {"ramjet_replication_lag_bytes": 300 << 20},
    "RamjetSendsUnconfirmed": {"ramjet_unconfirmed_sends_total": RISING},
}
NO_TROUBLES = {
    "good health": {},
    "a busy broker": {r'ramjet_flush_latency_seconds_bucket.*le="(1|2|5|10|\+Inf)"': RISING},
    "a group that has finished and left": {MEMBERS: ABSENT, LAG: 0},
    "a slave": {"ramjet_master": 0, MEMBERS: ABSENT, AGE: 10**6, "ramjet_dead_letters_waiting": 1},
}


@pytest.fixture(scope="module")
def scrape(tmp_path_factory):
    with Servers("ramjet", tmp_path_factory.mktemp("alerts")) as servers:
        master = servers.broker()
        slave = servers.broker(brokerRole="SLAVE", brokerId=1, haMasterAddress=ha_address(master))
        with master.connect() as client:
            client.send("t", b"x")
            client.call(heartbeat_request("c", "g", {"t": "*"})).ok()
            client.call(send_back_request(client.pull_all("t")[0], "g", delayLevel=-1)).ok()
            Web(master.http_port).post("/api/resend", group="g").json()
            wait_caught_up(master, slave)
            return Scrape(master)


def case(scrape, title, changes, alerts):
    changes = {"ramjet_disk_used_ratio": 0.5} | changes  # However full the machine's disk is.
    series = []
    for name, labels, value in [*scrape.samples, ("up", {}, 1)]:
        target = labels | {"job": "ramjet", "instance": "a"}
        text = name + "{" + ",".join(f'{key}="{each}"' for key, each in target.items()) + "}"
        changed = [new for pattern, new in changes.items() if re.match(pattern + r"\W", text)]
        [course] = changed or [value]
        series.append(
            {"series": text, "values": course if isinstance(course, str) else f"{course}x{MINUTES}"}
        )
    firing = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{MINUTES}m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts],
    }
    return {"name": title, "interval": "1m", "input_series": series, "promql_expr_test": [firing]}


def test_the_rules_are_valid_and_name_only_what_is_served(scrape):
    promtool("check", "rules", RULES)
    named = set(re.findall(r"\b(?:ramjet|rocketmq)_\w+", RULES.read_text()))
    assert named
    assert named <= {name for name, _, _ in scrape.samples}


def test_each_trouble_fires_its_own_alert_and_no_other(scrape, tmp_path):
    assert set(re.findall(r"- alert: (\w+)", RULES.read_text())) == set(TROUBLES)
    cases = [case(scrape, alert, changes, [alert]) for alert, changes in TROUBLES.items()]
    cases += [case(scrape, title, changes, []) for title, changes in NO_TROUBLES.items()]
    plan = tmp_path / "plan.yml"
    plan.write_text(json.dumps({"rule_files": [str(RULES)], "tests": cases}))
    promtool("test", "rules", plan)
