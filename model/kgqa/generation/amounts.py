"""Spells numbers, dates and times, and the comparisons with them."""

import calendar
import math
from functools import lru_cache
from typing import NamedTuple

from ....base.inflection import singularize_noun
from ....bundle.literals import YEARLESS_YEAR, format_number
from ....bundle.typed_graph import NodeKind
from .. import query as q
from ..linking.values import ValueFinder
from ..linking.words import split_words
from .context import GenerationContext
from .lexicon import Section
from .templates import SamplingError, choose_key

_CACHE_SIZE = 1 << 14
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_SHAPE_WEIGHTS = {"threshold": 6.0, "equal": 2.5, "range": 1.0, "pair": 0.5, "unequal": 0.5, "open_range": 0.15}
_COMPARATOR_RULES: dict[q.Comparator, str] = {"<": "below", "<=": "at_most", ">": "above", ">=": "at_least"}


class Comparison(NamedTuple):
    """`rule` is a rule of the grammar's tables of amounts, and `texts` are its one or two values."""

    rule: str
    comparator: q.Comparator
    intervals: tuple[q.Interval, ...]
    texts: tuple[str, ...]
    preposition: str = ""  # of a date or a time: in, on or at
    is_negated: bool = False


class AmountWriter:
    def __init__(self, context: GenerationContext) -> None:
        self._context = context
        self._rng = context.rng
        self._value_finder = ValueFinder(context.graph)
        self._parse_intervals = lru_cache(_CACHE_SIZE)(self._read_intervals)

    def sample_comparison(
        self, section: Section, kind: NodeKind, value: float, peer_value: float, is_ordered: bool = True
    ) -> Comparison:
        """Return a comparison that `value` satisfies, with bounds near it or `peer_value`."""
        shape = choose_key(self._rng, _SHAPE_WEIGHTS) if is_ordered else "equal"
        if section == "number" and shape in ("equal", "pair", "unequal") and len(format_number(value)) > 5:
            shape = "threshold" if is_ordered and self._context.sample_boolean(0.8) else shape
        precision = self._choose_precision(section, kind, value, shape)
        preposition = {"day": "on", "time": "at"}.get(precision, "in")

        def spell_value(number: float) -> str:
            return self._spell_value(number, precision)

        if shape in ("equal", "unequal"):
            text = spell_value(value if shape == "equal" else peer_value)
            return Comparison("equal", "=", self._parse_intervals(text, kind), (text,), preposition, shape != "equal")
        if shape in ("range", "pair"):
            texts = tuple(map(spell_value, sorted((value, peer_value))))
            intervals = self._parse_intervals(texts[0], kind) + self._parse_intervals(texts[1], kind)
            if intervals[0] == intervals[-1]:
                raise SamplingError
            if shape == "range":
                intervals = self._parse_intervals(f"between {texts[0]} and {texts[1]}", kind)
            return Comparison(shape, "=", intervals, texts, preposition)
        if shape == "open_range":
            if section != "number" or not (0 < value < 1000 and value.is_integer()):
                raise SamplingError
            text = f"{value:.0f}+"
            return Comparison(shape, "=", self._parse_intervals(text, kind), (text,))

        text = spell_value(peer_value)
        intervals = self._parse_intervals(text, kind)
        low, high = intervals[0]
        comparators: dict[q.Comparator, float] = {
            "<": 3.0 * (value < low), "<=": float(value <= high), ">": 3.0 * (value > high), ">=": 1.5 * (value >= low),
        }  # fmt: skip
        comparator = choose_key(self._rng, comparators)
        return Comparison(get_comparator_rule(comparator), comparator, intervals, (text,), preposition)

    def write_amount(self, table: str, comparison: Comparison, unit: str = "#") -> str:
        """Return a phrase like "at least 3 km". In `unit`, "#" stands for the number."""
        first, last = comparison.texts[0], comparison.texts[-1]
        prefix, _, suffix = unit.partition("#")
        if prefix and not last[0].isdigit():
            prefix = ""
        slots: dict[str, str | bool] = {
            "first": prefix + first,
            "number": prefix + last,
            "value": prefix + last + inflect_unit(suffix, last),
            "unit": suffix,
            "preposition": comparison.preposition,
            "is_period": comparison.preposition == "in",
        }
        return self._context.grammar.expand_rule(table, comparison.rule, slots)

    def _read_intervals(self, text: str, kind: NodeKind) -> tuple[q.Interval, ...]:
        """Return the intervals that the entity linker reads in `text`, so that a label never differs from them."""
        words = split_words(text)
        for mention in self._value_finder.find_mentions(text, words):
            if mention.kind == kind and mention.start <= text.startswith("the ") and mention.end == len(words):
                return mention.intervals
        raise SamplingError

    def _choose_precision(self, section: Section, kind: NodeKind, value: float, shape: str) -> str:
        if section == "time":
            return "time"
        if section == "number":
            return "rounded" if shape in ("threshold", "range") and self._context.sample_boolean(0.7) else "exact"
        if math.floor(value) == YEARLESS_YEAR:
            return "day"
        has_days = kind == NodeKind.DATE
        weights = {"year": 6.0, "decade": 1.2 * (shape == "equal"), "month": 1.0 * has_days, "day": 2.5 * has_days}
        return choose_key(self._rng, weights)

    def _spell_value(self, value: float, precision: str) -> str:
        match precision:
            case "exact":
                return self._spell_number(value)
            case "rounded":
                return self._spell_number(float(f"{value:.{self._rng.choice((1, 2))}g}"))
            case "year":
                return str(math.floor(value))
            case "decade":
                decade = math.floor(value) // 10 * 10
                if decade % 100 == 0 and decade < 2000:  # "the 1900s" is a century
                    raise SamplingError
                is_abbreviated = 1920 <= decade < 2000 and self._context.sample_boolean(0.3)
                return f"the {decade % 100 if is_abbreviated else decade}s"
            case "time":
                return self._spell_time(value)
        return self._spell_date(value, precision)

    def _spell_number(self, value: float) -> str:
        spellings = {format_number(value): 3.0}
        if value.is_integer() and 0 <= value < len(_NUMBER_WORDS):
            spellings[_NUMBER_WORDS[int(value)]] = 1.6
        if value.is_integer() and value >= 1000:
            spellings[f"{value:,.0f}"] = 1.5
        if 10_000 <= value < 1e6 and value % 1000 == 0:
            spellings |= {f"{value / 1000:.0f}k": 0.7, f"{value / 1000:.0f} thousand": 0.4}
        if 1e6 <= value < 1e9 and value % 100_000 == 0:
            spellings[f"{value / 1e6:g} million"] = 5.0
        return choose_key(self._rng, spellings)

    def _spell_time(self, value: float) -> str:
        hour, minute = divmod(round(value * 60), 60)
        slots = {
            "hour": str(hour),
            "clock_hour": str((hour - 1) % 12 + 1),
            "minute": f"{minute:02}",
            "meridiem": "am" if hour < 12 else "pm",
            "is_whole_hour": minute == 0,
            "is_noon": value == 12,
        }
        return self._context.grammar.expand_rule("literal", "time", slots)

    def _spell_date(self, value: float, precision: str) -> str:
        year = math.floor(value)
        if not 1 <= year <= 9999:
            raise SamplingError
        # The small term keeps a rounding error from moving midnight into the previous day.
        day_index = math.floor((value - year) * (365 + calendar.isleap(year)) + 1e-6)
        month = 1
        while month < 12 and day_index >= (month_length := calendar.monthrange(year, month)[1]):
            day_index -= month_length
            month += 1
        day = day_index + 1
        suffix = "th" if 10 < day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
        slots: dict[str, str | bool] = {
            "year": year != YEARLESS_YEAR and str(year),
            "month": calendar.month_name[month],
            "short_month": calendar.month_abbr[month],
            "day": str(day),
            "ordinal": f"{day}{suffix}",
            "iso": year != YEARLESS_YEAR and f"{year:04}-{month:02}-{day:02}",
        }
        return self._context.grammar.expand_rule("literal", precision, slots)


def get_comparator_rule(comparator: q.Comparator) -> str:
    return _COMPARATOR_RULES[comparator]


def inflect_unit(unit: str, number_text: str) -> str:
    """Return the plural `unit`, or after the number 1 its singular."""
    return singularize_noun(unit) if number_text in ("1", "one") else unit
