"""The broker's SQL92 against the evaluator in Apache's rocketmq-filter jar."""

import os
import subprocess
from collections import Counter
from pathlib import Path
from urllib.parse import quote

from support.codes import Response
from support.records import encode_properties
from support.servers import APACHE
from support.sql import Generator
from support.wire import batch_request, pull_request

SEED = int(os.environ.get("RAMJET_SEED") or 1)
COUNT = 10_000
REFUSED = "refused"

# What docs/filters.md lists: Apache's verdict on one message, and ours.
MESSAGE = {"a": "5", "zero": "0", "wide": "５", "long": "5." + "0" * 511}
DIFFERENCES = {
    "a == 5": (REFUSED, "T"),
    "a != 5": (REFUSED, "F"),
    "a = 5 && TRUE": (REFUSED, "T"),
    "a = 6 || TRUE": (REFUSED, "T"),
    "zero = 0.0": (REFUSED, "T"),
    "zero = 0L AND FALSE": ("unfinished", "F"),
    "a = 5 junk": ("unfinished", REFUSED),
    "a = 007": ("unfinished", REFUSED),
    "a LIKE '5%'": ("unfinished", REFUSED),
    "a = --5": ("T", REFUSED),
    "wide = 5": ("T", "E"),
    "long = 5.0": ("T", "E"),
    "(" * 129 + "TRUE" + ")" * 129: ("T", REFUSED),
}


def apache_verdicts(messages, expressions):
    jars = subprocess.check_output([APACHE, "classpath", "server"], text=True).strip()
    lines = [*map(encode_properties, messages), "", *expressions]
    source = Path(__file__).with_name("SqlOracle.java")
    command = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", jars, source]
    given = "".join(quote(line) + "\n" for line in lines)
    return subprocess.check_output(command, input=given, text=True).split()


def passing(response):
    """The queue offsets in a pull's response. Decoding whole records would take most of the run."""
    assert response.code in (Response.SUCCESS, Response.PULL_RETRY_IMMEDIATELY), response
    offsets, at = set(), 0
    while at < len(response.body):
        offsets.add(int.from_bytes(response.body[at + 20 : at + 28], "big"))
        at += int.from_bytes(response.body[at : at + 4], "big")
    return offsets


def ramjet_verdicts(ramjet, messages, expressions):
    """A pull shows only what is true, so two more tell the false and the unknown from errors."""
    broker = ramjet.broker(maxTransferCountOnMessageInMemory=len(messages))
    forms = {"T": "{}", "F": "NOT ({}\n)", "U": "({}\n) IS NULL"}
    with broker.connect() as connection:
        connection.call(batch_request("t", [(b"m", each) for each in messages])).ok()

        def judge(expression):
            texts = [form.format(expression) for form in forms.values()]
            pulls = connection.pipeline(
                pull_request("t", count=len(messages), tags=text, expressionType="SQL92")
                for text in texts
            )
            if pulls[0].code == Response.SUBSCRIPTION_PARSE_FAILED:
                assert "at character" in pulls[0].remark
                return REFUSED
            found = dict(zip(forms, map(passing, pulls), strict=True))
            return "".join(
                "".join(letter for letter in found if offset in found[letter]) or "E"
                for offset in range(len(messages))
            )

        return [judge(expression) for expression in expressions]


def test_generated_expressions_have_apaches_verdicts(ramjet):
    print(f"RAMJET_SEED={SEED}")
    generator = Generator(SEED)
    messages = generator.messages()
    distinct = {}
    while len(distinct) < COUNT:
        expression = generator.expression()
        if expression.standard:
            distinct[expression.standard] = expression.colloquial
    theirs = apache_verdicts(messages, distinct)
    ours = ramjet_verdicts(ramjet, messages, distinct.values())

    # Where Apache ignores the rest of the text, Ramjet refuses it.
    differing = [
        each
        for each in zip(distinct.values(), theirs, ours, strict=True)
        if each[1].replace("unfinished", REFUSED) != each[2]
    ]
    assert sorted(differing, key=lambda each: len(each[0]))[:10] == []

    judged = [verdicts for verdicts in theirs if verdicts.isupper()]
    letters = Counter("".join(judged))
    print(Counter(each for each in theirs if each.islower()), letters)
    assert len(judged) > 0.65 * COUNT
    assert theirs.count(REFUSED) > 0.1 * COUNT
    assert theirs.count("unfinished") > 0.01 * COUNT
    assert min(letters[letter] for letter in "TFUE") > 0.1 * letters.total()
    assert sum(len(set(verdicts)) > 1 for verdicts in judged) > 0.6 * len(judged)


def test_the_listed_differences(ramjet):
    theirs = apache_verdicts([MESSAGE], DIFFERENCES)
    ours = ramjet_verdicts(ramjet, [MESSAGE], DIFFERENCES)
    assert dict(zip(DIFFERENCES, zip(theirs, ours, strict=True), strict=True)) == DIFFERENCES
