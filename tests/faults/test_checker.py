"""The checker on made-up histories: a sound one, and that one with each kind of flaw."""

import pytest

from faults.checker import RULES, check
from faults.history import History, Kind, Place, Read, Send


@pytest.fixture
def history():
    final = {
        Place(0, 0): "first",
        Place(0, 1): "unanswered",
        Place(0, 2): "last",
        Place(1, 0): "committed",
        Place(1, 1): "timed",
    }
    return History(
        sends=[
            Send("first", Kind.PLAIN, True, Place(0, 0)),
            Send("unanswered", Kind.PLAIN),
            Send("refused", Kind.PLAIN),
            Send("last", Kind.PLAIN, True, Place(0, 2)),
            Send("timed", Kind.TIMED, True),
            Send("committed", Kind.COMMITTED, True),
            Send("rolled back", Kind.ROLLED_BACK, True),
        ],
        reads={Read("consumer", *item) for item in final.items()},
        subscribers=["consumer"],
        master="a",
        queues={"a": final, "b": dict(final)},
        logs={"a": b"the log", "b": b"the log"},
    )


def store(history, place, body):
    for queues in history.queues.values():
        queues[place] = body
    history.reads.add(Read("consumer", place, body))


def drop(history, place):
    for queues in history.queues.values():
        del queues[place]
    history.reads = {read for read in history.reads if read.place != place}


def lose_the_last(history):
    drop(history, Place(0, 2))


def lose_a_timer(history):
    drop(history, Place(1, 1))


def move_the_last(history):
    drop(history, Place(0, 2))
    store(history, Place(1, 2), "last")


def acknowledge_one_offset_twice(history):
    history.sends.append(Send("rival", Kind.PLAIN, True, Place(0, 0)))


def show_what_is_then_cut(history):
    history.reads.add(Read("reader", Place(0, 3), "refused"))


def show_what_is_then_replaced(history):
    history.reads.add(Read("reader", Place(0, 1), "refused"))


def deliver_a_timer_again(history):
    store(history, Place(1, 2), "timed")


def deliver_a_rollback(history):
    store(history, Place(1, 2), "rolled back")


def invent_a_message(history):
    store(history, Place(1, 2), "invented")


def skip_a_message(history):
    history.reads.remove(Read("consumer", Place(0, 1), "unanswered"))
    history.reads.add(Read("reader", Place(0, 1), "unanswered"))


def leave_a_gap(history):
    drop(history, Place(0, 1))


def shorten_a_slave(history):
    del history.queues["b"][Place(0, 2)]


def change_a_byte(history):
    history.logs["b"] = b"the lag"


FLAWS = {
    lose_the_last: {"acknowledged and lost"},
    lose_a_timer: {"acknowledged and lost"},
    move_the_last: {"acknowledged and lost"},
    acknowledge_one_offset_twice: {"acknowledged and lost", "an offset with two values"},
    show_what_is_then_cut: {"consumed and vanished"},
    show_what_is_then_replaced: {"consumed and vanished", "an offset with two values"},
    deliver_a_timer_again: {"stored or delivered twice"},
    deliver_a_rollback: {"delivered though not sent or committed"},
    invent_a_message: {"delivered though not sent or committed"},
    skip_a_message: {"skipped by a consumer group"},
    leave_a_gap: {"a gap in a queue"},
    shorten_a_slave: {"replicas that differ"},
    change_a_byte: {"replicas that differ"},
}


def test_a_sound_history_passes(history):
    assert check(history) == {}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_breaks_just_its_rules(history, flaw):
    flaw(history)
    assert {rule: len(cases) for rule, cases in check(history).items()} == dict.fromkeys(
        FLAWS[flaw], 1
    )


def test_every_rule_has_a_flaw():
    assert set().union(*FLAWS.values()) == set(RULES)


def test_a_case_names_the_witnesses(history):
    history.reads.add(Read("reader-b", Place(0, 1), "refused", time=3723.5))
    assert check(history)["consumed and vanished"] == [
        "reader-b read refused from queue 0 offset 1 at 01:02:03.500"
    ]
