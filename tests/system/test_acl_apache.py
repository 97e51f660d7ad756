"""Ramjet's signed requests, judged by an Apache master that has access control on."""

from support.accounts import OPERATOR, write_rules
from support.replicas import wait_problem
from support.waiters import arrived
from support.waiting import wait_until


def test_a_slave_signs_its_requests_to_apaches_master(ramjet):
    namesrv = ramjet.namesrv()
    master = ramjet.broker([namesrv], kind="apache4", start=False, aclEnable=True)
    write_rules(master.directory / "apache" / "conf" / "plain_acl.yml")
    master.account = OPERATOR
    master.start()
    with master.connect() as connection:
        connection.send("t", b"copied")
        connection.commit_offset("g", "t", 0, 1)
    slave = ramjet.broker([namesrv], brokerRole="SLAVE", brokerId=1)
    wait_problem(slave, "is refused with code 1")
    slave.settings["innerClientAuthenticationCredentials"] = OPERATOR.as_setting()
    slave.restart()
    with slave.connect() as connection:
        wait_until("the group's offset", lambda: connection.consumer_offset("g", "t") == 1)
        assert [each.body for each in arrived(connection, "t", 1)] == [b"copied"]
