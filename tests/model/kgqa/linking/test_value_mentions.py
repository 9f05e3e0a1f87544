import math
import random

import pytest

from kgebert.bundle.literals import parse_interval
from kgebert.bundle.typed_graph import NodeKind, TypedGraph
from kgebert.model.kgqa.linking.values import ValueFinder
from kgebert.model.kgqa.linking.words import split_words

FINDER = ValueFinder(TypedGraph.from_triples([("a", "date", "2003-01-09"), ("b", "date", "2004-06-01")]))
UNIT_WORDS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905


def find_values(question, kind):
    """Return the text and the intervals of each mention of `kind`."""
    words = split_words(question)
    return [
        (question[words[mention.start].start : words[mention.end - 1].end], mention.intervals)
        for mention in FINDER.find_mentions(question, words)
        if mention.kind == kind
    ]


@pytest.mark.parametrize(
    ("span", "low", "high"),
    [
        ("two", 2, 2),
        ("twenty-one", 21, 21),
        ("a dozen", 12, 12),
        ("a single", 1, 1),
        ("two hundred and five", 205, 205),
        ("two and a half", 2.5, 2.5),
        ("half a million", 5e5, 5e5),
        ("1.1 million", 1.1e6, 1.1e6),
        ("20k", 20_000, 20_000),
        ("$30", 30, 30),
        ("1500 dollars", 1500, 1500),
        ("1,000", 1000, 1000),
        ("-40", -40, -40),
        ("minus 40", -40, -40),
        ("18+", 18, math.inf),
        ("3-5", 3, 5),
        ("between 5 and 3", 3, 5),
        ("between 2 stars and 4", 2, 4),
        ("between twenty and twenty five", 20, 25),
        ("between one hundred and two hundred", 100, 200),
        ("between 3 and 5 million", 3e6, 5e6),
        ("between 500 and 2 million", 500, 2e6),
        ("from 10 to 20k", 10_000, 20_000),
    ],
)
def test_number(span, low, high):
    assert find_values(f"sold more than {span} copies", NodeKind.NUMBER) == [(span, ((low, high),))]


@pytest.mark.parametrize(
    ("span", "first_year", "last_year"),
    [
        ("2006", 2006, 2006),
        ("from 2001 to 2004", 2001, 2004),
        ("1990s", 1990, 1999),
        ("90's", 1990, 1999),
        ("nineties", 1990, 1999),
        ("1800s", 1800, 1899),
        ("19th century", 1800, 1899),
        ("twenty-first century", 2000, 2099),
    ],
)
def test_years_are_numbers_and_dates(span, first_year, last_year):
    question = f"built after {span}?"
    assert find_values(question, NodeKind.NUMBER) == [(span, ((first_year, last_year),))]
    assert find_values(question, NodeKind.DATE) == [(span, ((first_year, math.nextafter(last_year + 1, 0)),))]


@pytest.mark.parametrize(
    ("span", "expected_dates"),
    [
        ("2004-03-05", ["2004-03-05"]),
        ("March 5th, 2004", ["2004-03-05"]),
        ("fifth of March 2004", ["2004-03-05"]),
        ("25/03/2004", ["2004-03-25"]),
        ("Sept. 2004", ["2004-09"]),
        ("jan 2", ["2003-01-02", "2004-01-02"]),
        ("February 29", ["2004-02-29"]),
        ("may", ["2003-05", "2004-05"]),
    ],
)
def test_date(span, expected_dates):
    expected_intervals = tuple(parse_interval(date)[1:] for date in expected_dates)
    assert find_values(f"hired before {span}?", NodeKind.DATE) == [(span, expected_intervals)]
    assert find_values(f"hired before {span}?", NodeKind.NUMBER) == []


@pytest.mark.parametrize(
    ("span", "expected_intervals"),
    [
        ("3 pm", ((15, 15),)),
        ("10:30", ((10.5, 10.5),)),
        ("ten a.m.", ((10, 10),)),
        ("noon", ((12, 12),)),
        ("3 o'clock", ((3, 3), (15, 15))),
        ("between 1 and 3 pm", ((13, 15),)),
        ("between 10 and 3 pm", ((10, 15),)),
    ],
)
def test_time(span, expected_intervals):
    assert find_values(f"starts {span} today", NodeKind.TIME) == [(span, expected_intervals)]


def test_an_ambiguous_value_has_a_mention_for_each_reading():
    assert len(find_values("on 3/4/2006", NodeKind.DATE)) == 2
    assert find_values("above 15%", NodeKind.NUMBER) == [("15%", ((15, 15),)), ("15%", ((0.15, 0.15),))]


def test_lists_codes_and_ordinary_words_are_no_ranges_or_values():
    assert [text for text, _ in find_values("3 or 5, 7 and 9, twenty, one", NodeKind.NUMBER)] == [
        "3", "5", "7", "9", "twenty", "one",
    ]  # fmt: skip
    question = "who may buy SKU-123 or the 3rd one-off"
    assert [mention.start for mention in FINDER.find_mentions(question, split_words(question))] == [8]


def test_random_numerals():
    rng = random.Random(0)
    for _ in range(100):
        millions, thousands, hundreds, units = (rng.choice([0, rng.randint(1, 9)]) for _ in range(4))
        scaled = ((millions, " million"), (thousands, " thousand"), (hundreds, " hundred"), (units, ""))
        text = " ".join(UNIT_WORDS[digit] + scale for digit, scale in scaled if digit) or "zero"
        expected = 10**6 * millions + 1000 * thousands + 100 * hundreds + units
        assert find_values(text, NodeKind.NUMBER) == [(text, ((expected, expected),))]
