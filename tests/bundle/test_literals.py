import calendar
import datetime
import random

import numpy as np
import pyarrow as pa
import pytest

from kgebert.bundle.literals import YEARLESS_YEAR, format_number, parse_interval, parse_literal, parse_literals
from kgebert.bundle.node_kind import NodeKind


def compute_date_value(*fields):
    instant = datetime.datetime(*fields)
    elapsed = instant - datetime.datetime(instant.year, 1, 1)
    return instant.year + elapsed / datetime.timedelta(days=365 + calendar.isleap(instant.year))


MARCH_3 = compute_date_value(2006, 3, 3)
EXPECTED_VALUES = {
    NodeKind.NUMBER: {
        "0": 0,
        "-40": -40,
        "−40": -40,
        "+3": 3,
        " 7 ": 7,
        ".5": 0.5,
        "1,234.5": 1234.5,
        "1,234": 1234,
        "1.234": 1.234,
        "12,34,567": 1234567,
        "1.234,5": 1234.5,
        "1'234.5": 1234.5,
        "1 250,5": 1250.5,
        "3,5": 3.5,
        "$12.50": 12.5,
        "-$3": -3,
        "12,50 €": 12.5,
        "USD 12": 12,
        "$1.5M": 1.5e6,
        "2 million": 2e6,
        "12%": 12,
        "1e3": 1000,
        "2.5E-2": 0.025,
        "3 hours": 3,
        "5kg": 5,
        "5 m": 5,
        "20 °C": 20,
    },
    NodeKind.DATE: {
        "2006-03-03": MARCH_3,
        "2006/3/3": MARCH_3,
        "+2006-03-03T00:00:00Z": MARCH_3,
        "2006-03-03 00:00:00.000": MARCH_3,
        "2006-03-03T15:30:00+02:00": compute_date_value(2006, 3, 3, 15, 30),
        "3 March 2006": MARCH_3,
        "Friday, 3rd of March, 2006": MARCH_3,
        "03-Mar-2006": MARCH_3,
        "March 3, 2006": MARCH_3,
        "Mar. 3 2006": MARCH_3,
        "3/3/2006": MARCH_3,
        "2006-03": compute_date_value(2006, 3, 1),
        "March 2006": compute_date_value(2006, 3, 1),
        "13/3/2006": compute_date_value(2006, 3, 13),
        "3/13/2006 1:05 PM": compute_date_value(2006, 3, 13, 13, 5),
        "04.03.2006": compute_date_value(2006, 3, 4),
        "february 29": compute_date_value(YEARLESS_YEAR, 2, 29),
    },
    NodeKind.TIME: {"3pm": 15, "15:00": 15, "12 a.m.": 0, "12:30 PM": 12.5, "07:15:36": 7.26},
    NodeKind.BOOLEAN: {"true": 1, "FALSE": 0},
}
STRINGS = [
    *("", "007", "1.2.3", "192.168.0.1", "555-0100", "+14155550100", "(030) 555", "1234567890123456789", "1e999"),
    *("12 Monkeys", "221b", "3rd", "1990s", "1,2,3", "nan", "inf", "yes", "May", "25:00", "13pm", "٣"),
    *("2006-02-30", "2006-13", "3/4/2006", "31 April 2006", "1990-1995", "2006 100", "555 010 123"),
]


def parse_column(*texts):
    return [
        None if np.isnan(value) else value for value in parse_literals(pa.array(texts), np.zeros(len(texts), int))[1]
    ]


@pytest.mark.parametrize("kind", EXPECTED_VALUES)
def test_scalar_and_vectorized_parsers_give_the_expected_values(kind):
    expected = EXPECTED_VALUES[kind]
    kinds, values = parse_literals(pa.array(list(expected)))
    assert dict(zip(expected, values, strict=True)) == pytest.approx(expected, abs=1e-9)
    assert set(kinds) == {kind}
    assert [parse_literal(text) for text in expected] == [(kind, value) for value in values]


def test_codes_and_invalid_values_are_strings():
    assert [text for text in STRINGS if parse_literal(text)] == []
    kinds, values = parse_literals(pa.array([*STRINGS, None]))
    assert set(kinds) == {NodeKind.STRING}
    assert np.isnan(values).all()


def test_random_dates_match_datetime_in_every_format():
    rng = random.Random(0)
    dates = [datetime.date(1600, 1, 1) + datetime.timedelta(rng.randrange(200_000)) for _ in range(200)]
    expected = [compute_date_value(date.year, date.month, date.day) for date in dates]
    for date_format in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %B %Y", "%a, %b %d, %Y"):
        assert parse_column(*(date.strftime(date_format) for date in dates)) == pytest.approx(expected, abs=1e-9)


def test_a_group_resolves_ambiguous_spellings():
    assert parse_column("1.234", "2,5", "1,234") == [1234, 2.5, 1.234]
    assert parse_column("1.234", "2.5", "1,234") == [1.234, 2.5, 1234]
    assert parse_column("3/4/2006", "5/6/2006") == [None, None]
    assert parse_column("01234", "12345") == [None, None]
    assert parse_column("1.2", "1.10", "1.2.1") == [None, None, None]
    assert parse_column("Yes", "no") == [1, 0]
    assert parse_column("yes", "no", "maybe") == [None, None, None]
    assert parse_column("F") == [None]
    assert parse_column("90 min", "45 min", "2 hours", "3 kg") == [90, 45, 120, None]
    assert parse_column("300 pages", "120 pages", "1 page") == [300, 120, 1]


def test_groups_are_independent():
    texts = pa.array(["3/4/2006", "13/4/2006", "3/4/2006", "4/13/2006"])
    values = parse_literals(texts, np.array([0, 0, 1, 1]))[1]
    assert values[[0, 2]] == pytest.approx([compute_date_value(2006, 4, 3), compute_date_value(2006, 3, 4)], abs=1e-9)


def test_an_interval_covers_exactly_its_day_or_month():
    for text, last_instant, next_day in (
        ("2006-12", "2006-12-31 23:59:59", "2007-01-01"),
        ("3 March 2006", "2006-03-03 23:59:59", "2006-03-04"),
    ):
        _, low, high = parse_interval(text)
        assert low == parse_literal(text)[1] < parse_literal(last_instant)[1] <= high < parse_literal(next_day)[1]
    assert parse_interval("12") == (NodeKind.NUMBER, 12, 12)


def test_format_number_has_no_float_noise():
    numbers = [3.0, -0.0, 0.1 + 0.2, 1234.5, 1e-7, 123456789012345.0, sum([0.01] * 700)]
    assert list(map(format_number, numbers)) == ["3", "0", "0.3", "1234.5", "0.0000001", "123456789012345", "7"]
