"""Finds the numbers, dates, times and ranges that a question states."""

import calendar
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ....bundle.literals import YEARLESS_YEAR, parse_interval
from ....bundle.node_kind import NodeKind
from ....bundle.typed_graph import TypedGraph
from ..mention import Mention, Word
from ..query import Interval
from .number_words import MAGNITUDE_WORDS, TENS, parse_cardinal, parse_ordinal
from .words import split_words

_MIN_YEAR, _MAX_YEAR = 1000, 2199
_MAX_GRAPH_YEARS = 200  # a date without a year stands for that day in each of the graph's latest years
_MAX_DATE_WORDS = 8
_MAX_RECENT_DECADE = 10  # "the 10s" are the 2010s, and "the 20s" the 1920s
_MONTH_NAMES = [name.lower() for name in calendar.month_name[1:]]
_MONTH_WORDS = frozenset((*_MONTH_NAMES, *(name[:3] for name in _MONTH_NAMES), "sept"))
_TEMPORAL_PREPOSITIONS = frozenset(("in", "during", "since", "before", "after", "until", "from", "to", "between", "of"))
_NAMED_TIMES = {"noon": 12.0, "midday": 12.0, "midnight": 0.0}
_MERIDIEM_PHRASES = {
    ("am",): "am", ("a.m.",): "am", ("a.m",): "am", ("in", "the", "morning"): "am",
    ("pm",): "pm", ("p.m.",): "pm", ("p.m",): "pm", ("in", "the", "afternoon"): "pm", ("in", "the", "evening"): "pm",
}  # fmt: skip
_CURRENCY_WORDS = frozenset(("dollar", "dollars", "usd", "euro", "euros", "eur", "gbp", "bucks"))
_DECADE_WORDS = {word[:-1] + "ies": value for word, value in TENS.items()}
_RANGE_CONNECTORS = ("to", "through", "until", "till")
_DECADE_PATTERN = re.compile(r"(\d{3}0|\d0)'?s")
_NUMERIC_DATE_PATTERN = re.compile(r"(\d\d?)[-/](\d\d?)[-/](\d{4})")
_DASH_PATTERN = re.compile(r"\s*[-‐‑–—]\s*")
_INNER_GAP_PATTERN = re.compile(r"[\s_]*[-‐‑]?|\.?,?\s+")
_LEADING_NUMERAL_PATTERN = re.compile(r"^[$€£¥₹]?[\d.,:]+|^\w+")


class _Reading(NamedTuple):
    kind: NodeKind
    intervals: tuple[Interval, ...]


class _Value(NamedTuple):
    start: int
    end: int
    readings: tuple[_Reading, ...]


class ValueFinder:
    def __init__(self, graph: TypedGraph) -> None:
        years = np.unique(np.floor(graph.values[graph.kinds == NodeKind.DATE]))
        self._years = [int(year) for year in years[years > 0][-_MAX_GRAPH_YEARS:]] or [YEARLESS_YEAR]
        self._parse_date = lru_cache(1 << 12)(self._read_date)

    def find_mentions(self, question: str, words: Sequence[Word]) -> list[Mention]:
        """Return a mention for each reading of each value. Mentions with different spans do not overlap."""
        values = self._find_values(question, words)
        merged: list[_Value] = []
        for value in values:
            value_range = self._join_range(question, words, merged[-1], value) if merged else None
            if value_range:
                merged[-1] = value_range
            else:
                merged.append(value)
        return [
            Mention(value.start, value.end, "value", reading.kind, intervals=reading.intervals)
            for value in merged
            for reading in value.readings
        ]

    def _find_values(self, question: str, words: Sequence[Word]) -> list[_Value]:
        """Return the longest values from left to right, other than ranges."""
        texts = [word.text.lower() for word in words]
        values = []
        start = 0
        while start < len(words):
            limit = _find_phrase_end(question, words, start)
            options = (
                self._match_date(question, words, texts[:limit], start),
                _match_period(texts[:limit], start),
                _match_time(texts[:limit], start),
                None
                if _is_code_suffix(question, words, start)
                else _match_number(question, words, texts[:limit], start),
            )
            value = max(filter(None, options), key=lambda value: value.end, default=None)
            values += [value] if value else []
            start = value.end if value else start + 1
        return values

    def _match_date(self, question: str, words: Sequence[Word], texts: list[str], start: int) -> _Value | None:
        text = texts[start]
        if match := _NUMERIC_DATE_PATTERN.fullmatch(text):
            first, second, year = match.groups()
            orders = dict.fromkeys((f"{year}-{first}-{second}", f"{year}-{second}-{first}"))
            readings = tuple(filter(None, map(self._parse_date, orders)))
            return _Value(start, start + 1, readings) if readings else None
        ordinal = parse_ordinal(texts, start)
        if not (text[0].isdigit() or text in _MONTH_WORDS or ordinal):
            return None
        for end in range(min(start + _MAX_DATE_WORDS, len(texts)), start, -1):
            if not _MONTH_WORDS.isdisjoint(texts[start:end]):
                spelling = _spell_date(texts[start:end])
            elif len(text) > 7 or _DASH_PATTERN.fullmatch(_get_gap(question, words, end - 1)):
                spelling = question[words[start].start : words[end - 1].end]
            else:
                continue
            if reading := self._parse_date(spelling):
                return _Value(start, end, (reading,))
        is_month = text in _MONTH_NAMES or (text in _MONTH_WORDS and start > 0 and texts[start - 1] == "in")
        if text in ("may", "march"):
            is_month = start > 0 and (texts[start - 1] in _TEMPORAL_PREPOSITIONS or words[start].text.istitle())
        return _Value(start, start + 1, (self._read_in_each_year(text),)) if is_month else None

    def _read_date(self, spelling: str) -> _Reading | None:
        interval = parse_interval(spelling)
        if interval is None or interval[0] != NodeKind.DATE:
            return None
        if math.floor(interval[1]) != YEARLESS_YEAR:
            return _Reading(NodeKind.DATE, (interval[1:],))
        reading = self._read_in_each_year(spelling)
        return reading if reading.intervals else _Reading(NodeKind.DATE, (interval[1:],))

    def _read_in_each_year(self, spelling: str) -> _Reading:
        intervals = (parse_interval(f"{spelling} {year:04}") for year in self._years)
        return _Reading(NodeKind.DATE, tuple(interval[1:] for interval in intervals if interval))

    def _join_range(self, question: str, words: Sequence[Word], first: _Value, second: _Value) -> _Value | None:
        """Return the range from `first` to `second`, if the words around them make one."""
        opener = words[first.start - 1].text.lower() if first.start else ""
        inner_texts = [word.text.lower() for word in words[first.end : second.start] if word.text.lower() != "the"]
        if opener == "the" and first.start > 1:
            opener_index = first.start - 2
            opener = words[opener_index].text.lower()
        else:
            opener_index = first.start - 1
        if not inner_texts:
            has_dash = _DASH_PATTERN.fullmatch(_get_gap(question, words, second.start)) is not None
            is_range = first.end == second.start and has_dash
        else:
            # With an opener, a unit may follow the first value: "between 2 stars and 4 stars".
            is_range = len(inner_texts) <= 1 + (opener in ("between", "from"))
            is_range &= inner_texts[-1] in _RANGE_CONNECTORS or (
                opener == "between" and inner_texts[-1] in ("and", "&")
            )
        if not is_range:
            return None
        for first_readings in (*self._complete_value(question, words, first, second), first.readings):
            if readings := _span_readings(first_readings, second.readings, allow_descending=False):
                break
        else:
            readings = _span_readings(first.readings, second.readings, allow_descending=opener == "between")
        start = opener_index if opener in ("between", "from") else first.start
        return _Value(start, second.end, readings) if readings else None

    def _complete_value(
        self, question: str, words: Sequence[Word], first: _Value, second: _Value
    ) -> list[tuple[_Reading, ...]]:
        """Return the readings of `first` with a suffix of `second`: "3 million" in "between 3 and 5 million"."""
        first_text = question[words[first.start].start : words[first.end - 1].end]
        second_text = question[words[second.start].start : words[second.end - 1].end]
        completions = []
        # The last suffix is for "between 10 and 3 pm", where 10 pm would be after the end.
        for suffix in (_LEADING_NUMERAL_PATTERN.sub("", second_text), f" {words[second.end - 1].text}", " am"):
            completed_words = split_words(first_text + suffix)
            values = self._find_values(first_text + suffix, completed_words)
            is_applicable = suffix.strip().lower() in MAGNITUDE_WORDS or second.readings[0].kind != NodeKind.NUMBER
            if is_applicable and len(values) == 1 and values[0].end == len(completed_words):
                completions.append(values[0].readings)
        return completions


def _get_gap(question: str, words: Sequence[Word], index: int) -> str:
    return question[words[index - 1].end : words[index].start] if index else ""


def _find_phrase_end(question: str, words: Sequence[Word], start: int) -> int:
    """Return the end of the words from `start` that a single value can span."""
    end = start + 1
    while end < min(len(words), start + 2 * _MAX_DATE_WORDS) and _INNER_GAP_PATTERN.fullmatch(
        _get_gap(question, words, end)
    ):
        end += 1
    return end


def _is_code_suffix(question: str, words: Sequence[Word], index: int) -> bool:
    """Whether the word at `index` is the 123 of SKU-123."""
    return _get_gap(question, words, index) == "-" and words[index - 1].text.isupper() and words[index].text.isdigit()


def _spell_date(texts: list[str]) -> str:
    """Join `texts` in a spelling that `parse_interval` reads: "march the third" gives "march 3"."""
    parts = []
    index = 0
    while index < len(texts):
        ordinal = parse_ordinal(texts, index)
        if texts[index] != "the" or index + 1 == len(texts):
            parts.append(str(ordinal[0]) if ordinal else texts[index])
        index = ordinal[1] if ordinal else index + 1
    return " ".join(parts)


def _read_years(first_year: int, last_year: int) -> tuple[_Reading, ...]:
    """A year is a NUMBER in some relations, and the year of a DATE in others."""
    return (
        _Reading(NodeKind.NUMBER, ((float(first_year), float(last_year)),)),
        _Reading(NodeKind.DATE, ((float(first_year), math.nextafter(last_year + 1, -math.inf)),)),
    )


def _match_period(texts: list[str], start: int) -> _Value | None:
    """Match a century or a decade."""
    ordinal = parse_ordinal(texts, start)
    if ordinal and texts[ordinal[1] : ordinal[1] + 1] in (["century"], ["centuries"]):
        return _Value(start, ordinal[1] + 1, _read_years(100 * ordinal[0] - 100, 100 * ordinal[0] - 1))
    end = start + 1 + (texts[start + 1 : start + 2] == ["'s"])
    if match := _DECADE_PATTERN.fullmatch("".join(texts[start:end])):
        decade = int(match[1])
    elif texts[start] in _DECADE_WORDS:
        decade = _DECADE_WORDS[texts[start]]
    else:
        return None
    if decade < 100 and start > 0 and texts[start - 1] in ("their", "his", "her"):
        return _Value(start, end, _read_years(decade, decade + 9)[:1])  # an age
    if decade < 100:
        decade += 2000 if decade <= _MAX_RECENT_DECADE else 1900
    is_century = decade % 100 == 0 and decade < 2000  # "the 1800s"
    return _Value(start, end, _read_years(decade, decade + (99 if is_century else 9)))


def _match_time(texts: list[str], start: int) -> _Value | None:
    clock, end = texts[start], start + 1
    if clock in _NAMED_TIMES:
        return _build_time(start, end, _NAMED_TIMES[clock])
    if clock.isalpha():
        hour = parse_cardinal(texts[: start + 1], start)
        if hour is None:
            return None
        clock = f"{hour[0]:g}"
    if clock == "12" and end < len(texts) and texts[end] in _NAMED_TIMES:
        return _build_time(start, end + 1, _NAMED_TIMES[texts[end]])
    has_oclock = texts[end : end + 1] in (["o'clock"], ["oclock"])
    end += has_oclock
    meridiems = ["am", "pm"] if has_oclock else [""]
    for phrase, meridiem in _MERIDIEM_PHRASES.items():
        if tuple(texts[end : end + len(phrase)]) == phrase:
            meridiems, end = [meridiem], end + len(phrase)
            break
    intervals = filter(None, (parse_interval(clock + meridiem) for meridiem in meridiems))
    hours = [low for kind, low, _ in intervals if kind == NodeKind.TIME]
    return _build_time(start, end, *hours) if hours else None


def _build_time(start: int, end: int, *hours: float) -> _Value:
    return _Value(start, end, (_Reading(NodeKind.TIME, tuple((hour, hour) for hour in hours)),))


def _match_number(question: str, words: Sequence[Word], texts: list[str], start: int) -> _Value | None:
    text = texts[start]
    if text.endswith("+") and (lower_bound := parse_cardinal([text[:-1]], 0)):
        return _Value(start, start + 1, (_Reading(NodeKind.NUMBER, ((lower_bound[0], math.inf),)),))
    limit = next((index for index in range(start + 1, len(texts)) if "," in _get_gap(question, words, index)), None)
    cardinal = parse_cardinal(texts[:limit], start)
    if cardinal is None:
        return None
    value, end = cardinal
    if (
        end == start + 1
        and text.isdecimal()
        and _MIN_YEAR <= value <= _MAX_YEAR
        and _CURRENCY_WORDS.isdisjoint(texts[end : end + 1])
    ):
        return _Value(start, end, _read_years(int(value), int(value)))
    is_percentage = text.endswith("%") or texts[end : end + 1] == ["percent"]
    end += texts[end : end + 1] == ["percent"] or not _CURRENCY_WORDS.isdisjoint(texts[end : end + 1])
    # A graph stores 15% as 15 or as 0.15.
    numbers = (value, float(f"{value}e-2")) if is_percentage and "e" not in repr(value) else (value,)
    return _Value(start, end, tuple(_Reading(NodeKind.NUMBER, ((number, number),)) for number in numbers))


def _span_readings(
    first_readings: Sequence[_Reading], second_readings: Sequence[_Reading], allow_descending: bool
) -> tuple[_Reading, ...]:
    """Return the ranges between corresponding readings of one kind."""
    readings = []
    for kind in (NodeKind.NUMBER, NodeKind.DATE, NodeKind.TIME):
        firsts = [reading.intervals for reading in first_readings if reading.kind == kind]
        seconds = [reading.intervals for reading in second_readings if reading.kind == kind]
        for first_intervals, second_intervals in zip(firsts, seconds, strict=False):
            if len(first_intervals) != len(second_intervals):
                continue
            pairs = list(zip(first_intervals, second_intervals, strict=True))
            if allow_descending or all(first <= second for first, second in pairs):
                intervals = tuple((min(first[0], second[0]), max(first[1], second[1])) for first, second in pairs)
                readings.append(_Reading(kind, intervals))
    return tuple(readings)
