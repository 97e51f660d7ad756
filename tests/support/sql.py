"""Random SQL92 expressions, and messages for them to judge."""

import random
from collections.abc import Sequence
from typing import NamedTuple

# What the properties hold. "any" has the texts on which Java's conversions are particular.
VALUES = {
    "i": ["0", "1", "2", "5", "7", "-3", "10"],
    "$n_2": ["1", "5", "5", "+7", "05", "2147483647", "-2147483648"],
    "big": ["2147483648", "-2147483649", "9223372036854775807", "9007199254740993", "5"],
    "f": ["0.5", "5.0", "5.5", "-2.5", "1e3", "7", "0.0", "-0.0"],
    "s": ["abc", "ab", "bc", "ABC", "it's", "中文", "😀b", "a -- b", "5"],
    "TAGS": ["abc", "ab", "TagA"],
    "b": ["true", "TRUE", "false", "yes", " true", "1"],
    "any": [
        *(" 5", "5 ", "5d", "5.F", "5L", ".5", "5.", ".", "-", "+-5", "1e", "1e+1", "1e999", "1_0"),
        *("1e-999", "0x5", "0x1.4p2", "0X.8P0f", "0x1p", "0xp1", "1d5", "5ff", "5\0", "5\0.", "\t"),
        *("NaN", "-NaN", "nan", "NaNd", "Infinity", "-Infinity", "inf", "9223372036854775808"),
    ],
}
NUMERIC = ["i", "i", "$n_2", "big", "f", "any", "absent"]
NAMES = [*VALUES, "absent", "I"]
NUMBERS = [
    *("0", "1", "2", "5", "5", "7", "10", "5L", "2147483647", "2147483648", "9007199254740992"),
    *("9223372036854775807", "0.5", ".5", "5.", "5.0", "05.5", "1e3", "1E+1", "25e-1", "4.9e-324"),
    "9007199254740992.0",
]
STRINGS = [*VALUES["s"], "", "a", "b", "c", "中", "'", "true", "5.0", "/* a */", "&&"]
ORDERS = ["<", "<=", ">", ">="]
SEARCHES = ["CONTAINS", "STARTSWITH", "ENDSWITH"]
STRAYS = [
    *("(", ")", ",", "=", "<", "NOT", "AND", "OR", "IS", "NULL", "IN", "BETWEEN", "LIKE", "+", "i"),
    *("5", "007", "1e", "1.2.3", "9223372036854775808", "1e309", "1e-400", "'a'", "*", "%", "!"),
    *('"a"', "é", "&", "|", ";", "."),
]
ALIASES = {"=": "==", "<>": "!=", "AND": "&&", "OR": "||"}
KEYWORDS = {"NOT", "AND", "OR", "IS", "NULL", "IN", "BETWEEN", "TRUE", "FALSE", *SEARCHES}
GAPS = [" "] * 30 + ["  ", "\t", "\r\n", "\f", " /* ' * / */ ", " /**/", " -- it's\n"]

Tokens = list[str]


class Expression(NamedTuple):
    standard: str
    colloquial: str  # The same, with some of ==, !=, && and ||.


class Generator:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def messages(self) -> list[dict[str, str]]:
        """Between them they hold each particular value, and each lacks a few properties."""
        return [
            {name: self._one_of(values) for name, values in VALUES.items() if self._chance(0.85)}
            | {"any": particular}
            for particular in VALUES["any"]
        ]

    def expression(self) -> Expression:
        """Mostly sensible; some mix types freely, and some have a token too many or too few."""
        tokens = self._condition(self._random.randrange(4))
        if self._chance(0.12):
            at = self._random.randrange(len(tokens) + 1)
            stray = [self._one_of(STRAYS)] if len(tokens) == 1 or self._chance(0.7) else []
            tokens[at : at + self._random.randrange(2)] = stray
        standard = colloquial = ""
        for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
            spelt = token
            if token in KEYWORDS:
                spelt = self._one_of([token, token, token.lower(), token.title()])
            may_touch = token in "()," or following in "(),"
            gap = "" if may_touch and self._chance(0.7) else self._one_of(GAPS)
            standard += spelt + gap
            colloquial += (ALIASES.get(token, spelt) if self._chance(0.5) else spelt) + gap
        return Expression(standard, colloquial)

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _one_of(self, choices: Sequence[str]) -> str:
        return self._random.choice(choices)

    def _maybe(self, token: str) -> Tokens:
        return [token] if self._chance(0.3) else []

    def _condition(self, depth: int) -> Tokens:
        if depth == 0:
            return self._test(depth)
        shape = self._random.randrange(10)
        if shape < 5:
            joint = self._one_of(["AND", "OR"])
            return [*self._condition(depth - 1), joint, *self._condition(depth - 1)]
        if shape < 8:
            return [*self._maybe("NOT"), "(", *self._condition(depth - 1), ")"]
        return [*self._maybe("NOT"), *self._test(depth)]

    def _test(self, depth: int) -> Tokens:
        def operand(usual: Tokens) -> Tokens:
            return self._anything(depth) if self._chance(0.1 + 0.2 * depth) else usual

        numeric, name = operand([self._one_of(NUMERIC)]), operand([self._one_of(NAMES)])
        equals = self._one_of(["=", "<>"])
        match self._random.randrange(10):
            case 0 | 1 | 2:
                sides = [numeric, operand(self._number())]
                left, right = sides[::-1] if self._chance(0.2) else sides
                return [*left, self._one_of([*ORDERS, "=", "<>"]), *right]
            case 3:
                bounds = [*operand(self._number()), "AND", *operand(self._number())]
                if self._chance(0.7):
                    bounds = [
                        self._one_of(["0", "1", ".5", "i"]),
                        "AND",
                        self._one_of(NUMBERS[3:12]),
                    ]
                return [*numeric, *self._maybe("NOT"), "BETWEEN", *bounds]
            case 4:
                return [*name, equals, *operand([self._string()])]
            case 5:
                return [*operand(["b"]), equals, *operand([self._one_of(["TRUE", "FALSE"])])]
            case 6:
                items = [[",", self._string()] for _ in range(self._random.randrange(1, 9))]
                return [*name, *self._maybe("NOT"), "IN", "(", *sum(items, [])[1:], ")"]
            case 7:
                return [*name, *self._maybe("NOT"), self._one_of(SEARCHES), self._string()]
            case 8:
                return [*name, "IS", *self._maybe("NOT"), "NULL"]
            case _ if self._chance(0.3):
                return name
            case _:
                return [*numeric, self._one_of([*ORDERS, "=", "<>"]), self._one_of(NUMERIC)]

    def _anything(self, depth: int) -> Tokens:
        match self._random.randrange(8):
            case 0:
                return self._number()
            case 1:
                return [self._string()]
            case 2:
                return [self._one_of(["TRUE", "FALSE", "NULL"])]
            case 3:
                return [self._one_of(["-", "+", "NOT"]), *self._anything(depth)]
            case 4:
                return ["(", *self._anything(depth), ")"]
            case 5 if depth > 0:
                return ["(", *self._condition(depth - 1), ")"]
            case 6 if depth > 0:
                return self._test(depth - 1)
            case _:
                return [self._one_of(NAMES)]

    def _number(self) -> Tokens:
        sign = [self._one_of("--+")] if self._chance(0.15) else []
        return [*sign, self._one_of(NUMBERS)]

    def _string(self) -> str:
        return "'" + self._one_of(STRINGS).replace("'", "''") + "'"
