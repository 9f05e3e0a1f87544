"""Parses the spellings of numbers, dates, times of day and booleans. `NodeKind` gives the unit of each value.

The patterns are valid in both Python's `re` and Arrow's RE2, and match stripped, lower-case text.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .node_kind import NodeKind

YEARLESS_YEAR = 4  # the leap year of a date that is written without a year
_MAX_LITERAL_BYTES = 64
_MIN_CODE_FRACTION = 0.02  # of a group, above which its plain numbers are codes too
_SIGNIFICANT_DIGITS = 15  # float64 represents every decimal of this many digits
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MAGNITUDES = {"k": 1e3, "thousand": 1e3, "million": 1e6, "mn": 1e6, "billion": 1e9, "bn": 1e9, "trillion": 1e12}
_CURRENCY_MAGNITUDES = {"m": 1e6, "b": 1e9}  # only after a currency, because 5m is a length

# Dimension -> the spellings of each unit -> its size. Units of one dimension are converted within a group.
_UNIT_SIZES: dict[str, dict[str, float]] = {
    "time": {
        "ms": 0.001,
        "sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "day days": 86_400,
        "week weeks": 604_800,
        "month months": 2_629_800,
        "yr yrs year years": 31_557_600,
    },
    "length": {
        "mm millimeter millimeters millimetre millimetres": 0.001,
        "cm centimeter centimeters centimetre centimetres": 0.01,
        "m meter meters metre metres": 1,
        "km kilometer kilometers kilometre kilometres": 1000,
        "inch inches": 0.0254,
        "ft foot feet": 0.3048,
        "mi mile miles": 1609.344,
    },
    "mass": {
        "mg": 0.001,
        "g gram grams": 1,
        "kg kilogram kilograms": 1000,
        "oz ounce ounces": 28.349523125,
        "lb lbs pound pounds": 453.59237,
        "tonne tonnes": 1e6,
    },
    "volume": {"ml": 0.001, "cl": 0.01, "l liter liters litre litres": 1},
    "storage": {"byte bytes": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    "frequency": {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    "power": {"w watt watts": 1, "kw": 1e3, "mw": 1e6},
    "area": {"m²": 1, "ha hectares": 1e4, "km²": 1e6},
    "speed": {"km/h kph": 1, "mph": 1.609344},
    "fraction": {"% percent": 1},
    "celsius": {"°c": 1},
    "fahrenheit": {"°f": 1},
    "angle": {"° degree degrees": 1},
    "dollar": {"$ us$ usd dollar dollars": 1},
    "euro": {"€ eur euro euros": 1},
    "sterling": {"£ gbp": 1},
    "yen": {"¥ jpy yen": 1},
    "rupee": {"₹ inr rupees": 1},
}
_UNITS = {
    spelling: (dimension, size)
    for dimension, sizes in _UNIT_SIZES.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}

_INTEGER = rf"(?:0|[1-9][0-9]{{0,{_SIGNIFICANT_DIGITS - 1}}})"
_EXPONENT = r"e[+-]?[0-9]{1,3}"
_PLAIN_NUMBER = rf"^-?{_INTEGER}(?:\.[0-9]+)?$"
_CODE = r"^0[0-9]+$|^[0-9]+\.[0-9]{1,2}(?:\.[0-9]{1,2})+$"  # zero-padded, or a version
_POINT_DIGITS = rf"^(?:(?:{_INTEGER}|[1-9][0-9]{{0,2}}(?:,[0-9]{{2,3}})*,[0-9]{{3}})(?:\.[0-9]+)?|\.[0-9]+)$"
_COMMA_DIGITS = rf"^(?:{_INTEGER}|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+)(?:,[0-9]+)?$"
_DIGIT_SEPARATORS = "' \u00a0\u202f"
_SEPARATED_DIGITS = rf"^[1-9][0-9]{{0,2}}(?:[{_DIGIT_SEPARATORS}][0-9]{{3}})+(?:[.,][0-9]+)?$"
_PHONE_DIGITS = "^[0-9]{3} [0-9]{3} [0-9]{3}$"
_NUMBER = (
    r"(?P<sign>[-+−]?)(?P<currency>(?:us\$|[$€£¥₹]|(?:usd|eur|gbp) )?) ?(?P<inner_sign>-?)"
    rf"(?P<digits>\.?[0-9](?:[0-9.,{_DIGIT_SEPARATORS}]*[0-9])?)(?P<exponent>(?:{_EXPONENT})?)"
    rf"(?: ?(?P<magnitude>{'|'.join(_MAGNITUDES)})\b)?[ \xa0]?(?P<unit>(?:[a-z%$€£¥₹°][a-z/²]{{0,11}})?)"
)
_MONTH_NAME = (
    "(?P<month_name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = "(?P<year>[0-9]{4})"
_CLOCK = (
    r"(?P<hour>[0-9]{1,2})(?::(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))?)?"
    r"(?: ?(?P<meridiem>[ap])\.?m\.?)?"
)
_ZONE = r"(?: ?(?:z|utc|gmt|[+-][0-9]{2}(?::?[0-9]{2})?))?"  # ignored: a date keeps the day that is written
_OPTIONAL_CLOCK = f"(?:(?:t|,? |,? at ){_CLOCK})?{_ZONE}"

_Fields = dict[str, pa.Array]  # capture group -> its text in each match, or ""
_Intervals = tuple[np.ndarray, np.ndarray]  # closed lower and upper bounds; NaN where a match is not valid


class _Spelling(NamedTuple):
    kind: NodeKind
    pattern: str
    convert: Callable[[_Fields, np.ndarray], _Intervals]  # takes the matches and their group ids


def parse_literals(texts: pa.Array, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint8 NodeKind and the float64 value of each of `texts`: STRING and NaN if it has no value.

    `groups` has a small non-negative id for each text, such as that of its relation or column. A group decides
    between d/m/y and m/d/y, between decimal commas and points, whether digits are codes, whether yes and no are
    booleans, and the unit that its numbers are converted to. Without `groups`, the result is that of `parse_literal`.
    """
    kinds = np.full(len(texts), NodeKind.STRING, np.uint8)
    values = np.full(len(texts), np.nan)
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    texts = texts.cast(pa.large_string()).fill_null("")
    group_ids = np.arange(len(texts)) if groups is None else groups
    group_sizes = np.bincount(group_ids)[group_ids]

    is_plain = _match(texts, _PLAIN_NUMBER)
    rows = np.flatnonzero(~is_plain & (pc.binary_length(texts).to_numpy() <= _MAX_LITERAL_BYTES))
    # The spellings of its group's other members decide whether 1.234 is above a thousand.
    comma_groups = group_ids[rows[_match(texts.take(rows), "^[^a-zA-Z]*[0-9],[0-9]")]]
    has_comma_group = is_plain & np.isin(group_ids, comma_groups)
    rows = np.r_[rows, np.flatnonzero(has_comma_group)]
    is_plain &= ~has_comma_group
    kinds[is_plain] = NodeKind.NUMBER
    values[is_plain] = texts.filter(is_plain).cast(pa.float64()).to_numpy()

    candidates = pc.utf8_lower(pc.utf8_trim_whitespace(texts.take(rows)))
    is_candidate = _match(candidates, _ANY_SPELLING)
    if groups is not None:
        yes_no_rows = rows[_match(candidates, "^(?:yes|no|y|n|t|f|true|false)$")]
        yes_no_counts = np.bincount(groups[yes_no_rows])[groups[yes_no_rows]]
        yes_no_rows = yes_no_rows[yes_no_counts == group_sizes[yes_no_rows]]
        is_true = _match(texts.take(yes_no_rows), r"(?i)^\s*[yt]")
        # A lone F is more often a sex or a grade than false.
        is_boolean = np.isin(groups[yes_no_rows], groups[yes_no_rows[is_true]])
        is_boolean |= _match(texts.take(yes_no_rows), "(?i)no")
        kinds[yes_no_rows[is_boolean]] = NodeKind.BOOLEAN
        values[yes_no_rows[is_boolean]] = is_true[is_boolean]
    code_groups = group_ids[rows[_match(candidates, _CODE)]]
    rows, candidates = rows[is_candidate], candidates.filter(is_candidate)

    for spelling in _SPELLINGS:
        if not len(rows):
            break
        is_match = _match(candidates, f"^(?:{spelling.pattern})$")
        if not is_match.any():
            continue
        matches = pc.extract_regex(candidates.filter(is_match), f"^(?:{spelling.pattern})$")
        fields = dict(zip(matches.type.names, matches.flatten(), strict=True))
        match_values = spelling.convert(fields, group_ids[rows[is_match]])[0]
        is_valid = np.isfinite(match_values)
        is_match[is_match] = is_valid
        kinds[rows[is_match]] = spelling.kind
        values[rows[is_match]] = match_values[is_valid]
        rows, candidates = rows[~is_match], candidates.filter(~is_match)

    code_counts = np.bincount(code_groups, minlength=group_ids.max(initial=0) + 1)[group_ids]
    is_code = (kinds == NodeKind.NUMBER) & (code_counts > _MIN_CODE_FRACTION * group_sizes)
    kinds[is_code] = NodeKind.STRING
    values[is_code] = np.nan
    return kinds, values


def parse_literal(text: str) -> tuple[NodeKind, float] | None:
    """Return the kind and the value of `text`, or None if it has no value."""
    interval = parse_interval(text)
    return interval and interval[:2]


@lru_cache(maxsize=1 << 16)
def parse_interval(text: str) -> tuple[NodeKind, float, float] | None:
    """Return the kind of `text` and the closed interval of its values: a whole day or month, or else one point."""
    if len(text.encode(errors="replace")) > _MAX_LITERAL_BYTES:
        return None
    text = text.strip().lower()
    if re.match(_PLAIN_NUMBER, text):
        return NodeKind.NUMBER, float(text), float(text)
    for spelling in _SPELLINGS:
        if match := re.fullmatch(spelling.pattern, text, re.ASCII):
            fields = {name: pa.array([value], pa.string()) for name, value in match.groupdict("").items()}
            lows, highs = spelling.convert(fields, np.zeros(1, np.int64))
            if np.isfinite(lows[0]):
                return spelling.kind, float(lows[0]), float(highs[0])
    return None


def format_number(value: float) -> str:
    """Return `value` in positional notation, without rounding noise or a trailing `.0`."""
    if float(value).is_integer() and abs(value) < 2**53:
        return str(int(value))
    # A sum accumulates rounding errors in its last digits.
    return np.format_float_positional(value, _SIGNIFICANT_DIGITS - 2, fractional=False, trim="-")


def _match(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _is_present(texts: pa.Array) -> np.ndarray:
    return pc.binary_length(texts).to_numpy() > 0


def _cast_to_float(texts: pa.Array, is_valid: np.ndarray | None = None) -> np.ndarray:
    """Return NaN for the `texts` that are empty, or not `is_valid`."""
    is_valid = _is_present(texts) if is_valid is None else is_valid
    values = np.full(len(texts), np.nan)
    values[is_valid] = texts.filter(is_valid).cast(pa.float64()).to_numpy()
    return values


def _look_up(texts: pa.Array, table: dict[str, float], default: float) -> np.ndarray:
    indices = pc.index_in(texts, pa.array(list(table), texts.type)).fill_null(len(table))
    return np.array([*table.values(), default])[indices.to_numpy()]


def _has_any_in_group(mask: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.bincount(groups, mask)[groups] > 0


def _convert_numbers(fields: _Fields, groups: np.ndarray) -> _Intervals:
    digits = fields["digits"]
    is_separated = _match(digits, _SEPARATED_DIGITS)
    if is_separated.any():
        is_separated &= ~_match(digits, _PHONE_DIGITS)
        digits = pc.if_else(is_separated, pc.replace_substring_regex(digits, f"[{_DIGIT_SEPARATORS}]", ""), digits)
    fits_point = _match(digits, _POINT_DIGITS)
    fits_comma = _match(digits, _COMMA_DIGITS)
    is_comma_group = _has_any_in_group(fits_comma & ~fits_point & _match(digits, ","), groups)
    is_comma_group &= ~_has_any_in_group(fits_point & ~fits_comma, groups)
    point_digits = pc.replace_substring(digits, ",", "")
    comma_digits = pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", ".")
    digits = pc.if_else(is_comma_group, comma_digits, point_digits)
    is_valid = np.where(is_comma_group, fits_comma, fits_point)
    is_valid &= ~(_match(fields["sign"], r"\+") & _match(digits, "^[0-9]{8,}$"))  # a phone number
    values = _cast_to_float(
        pc.binary_join_element_wise(digits, fields["exponent"], pa.scalar("", digits.type)), is_valid
    )
    values[_match(fields["sign"], "[-−]") | _is_present(fields["inner_sign"])] *= -1
    values *= _look_up(fields["magnitude"], _MAGNITUDES, 1)

    has_currency = _is_present(fields["currency"])
    currency_magnitudes = _look_up(fields["unit"], _CURRENCY_MAGNITUDES, 1)
    values[has_currency] *= currency_magnitudes[has_currency]
    units = pc.if_else(has_currency, pc.utf8_trim_whitespace(fields["currency"]), fields["unit"])
    has_unit = _is_present(units)
    if has_unit.any():
        values[has_unit] *= _compute_unit_factors(units.filter(has_unit), groups[has_unit])
    return values, values


def _compute_unit_factors(units: pa.Array, groups: np.ndarray) -> np.ndarray:
    """Return the factors that convert `units` to the most frequent unit of their group, or NaN where none does.

    A word outside `_UNITS`, such as `pages`, is a unit only if most of the group's units, and at least two, are it.
    """
    encoded = pc.dictionary_encode(units)
    spellings = encoded.dictionary.to_pylist()
    codes = encoded.indices.to_numpy()
    # An ordinal suffix or a single letter makes a label, such as 3rd, 1990s or 12a.
    definitions = [_UNITS.get(unit, (unit.removesuffix("s"), 1 if len(unit) > 2 else np.nan)) for unit in spellings]
    dimensions = np.unique([dimension for dimension, _ in definitions], return_inverse=True)[1]
    sizes = np.array([size for _, size in definitions], float)
    is_known = np.array([unit in _UNITS for unit in spellings])

    pairs, counts = np.unique(groups.astype(np.int64) * len(spellings) + codes, return_counts=True)
    pair_groups, pair_codes = np.divmod(pairs, len(spellings))
    order = np.lexsort((-counts, pair_groups))
    distinct_groups, first_indices = np.unique(pair_groups[order], return_index=True)
    dominant_pairs = order[first_indices][np.searchsorted(distinct_groups, groups)]
    dominant_codes = pair_codes[dominant_pairs]
    dominant_counts = counts[dominant_pairs]
    is_established = (dominant_counts > 1) & (2 * dominant_counts > np.bincount(groups)[groups])
    is_valid = (dimensions[codes] == dimensions[dominant_codes]) & (is_known[codes] | is_established)
    return np.where(is_valid, sizes[codes] / sizes[dominant_codes], np.nan)


def _compute_hours(fields: _Fields) -> np.ndarray:
    """Return the hours since midnight, or NaN where the clock fields are absent or invalid."""
    hours = _cast_to_float(fields["hour"])
    minutes = _cast_to_float(fields["minute"])
    seconds = np.nan_to_num(_cast_to_float(fields["second"]))
    meridiem_offsets = _look_up(fields["meridiem"], {"a": 0, "p": 12}, np.nan)
    has_meridiem = ~np.isnan(meridiem_offsets)
    is_valid = np.where(has_meridiem, (hours >= 1) & (hours <= 12), (hours < 24) & ~np.isnan(minutes))
    minutes = np.nan_to_num(minutes)
    is_valid &= (minutes < 60) & (seconds < 61)
    hours = np.where(has_meridiem, hours % 12 + meridiem_offsets, hours)
    return np.where(is_valid, hours + minutes / 60 + seconds / 3600, np.nan)


def _convert_times(fields: _Fields, groups: np.ndarray) -> _Intervals:
    hours = _compute_hours(fields)
    return hours, hours


def _convert_dates(fields: _Fields, groups: np.ndarray) -> _Intervals:
    years = np.nan_to_num(_cast_to_float(fields["year"]), nan=YEARLESS_YEAR).astype(np.int64)
    if "first" in fields:
        months, days = _order_month_and_day(fields, groups)
    else:
        days = _cast_to_float(fields["day"]) if "day" in fields else np.full(len(years), np.nan)
        if "month" in fields:
            months = _cast_to_float(fields["month"])
        else:
            month_numbers = {name: float(number) for number, name in enumerate(_MONTHS, 1)}
            months = _look_up(pc.utf8_slice_codeunits(fields["month_name"], 0, 3), month_numbers, 0)

    def count_days(month_offsets: np.ndarray | int) -> np.ndarray:
        month_starts = (12 * (years - 1970) + month_offsets).astype("datetime64[M]")
        return month_starts.astype("datetime64[D]").astype(np.int64)

    month_offsets = months.astype(np.int64) - 1
    year_starts = count_days(0)
    year_lengths = count_days(12) - year_starts
    month_starts = count_days(month_offsets) - year_starts
    month_ends = count_days(month_offsets + 1) - year_starts
    has_day = ~np.isnan(days)
    starts = np.where(has_day, month_starts + days - 1, month_starts)
    ends = np.where(has_day, starts + 1, month_ends)
    is_valid = (months >= 1) & (months <= 12) & (starts >= month_starts) & (ends <= month_ends)

    lows = years + starts / year_lengths
    highs = np.nextafter(years + ends / year_lengths, -np.inf)
    if "hour" in fields and (has_clock := _is_present(fields["hour"])).any():
        instants = years + (starts + _compute_hours(fields) / 24) / year_lengths
        lows, highs = np.where(has_clock, instants, lows), np.where(has_clock, instants, highs)
    return np.where(is_valid, lows, np.nan), highs


def _order_month_and_day(fields: _Fields, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the months and days of d/m/y or m/d/y dates. The month is 0 if the group proves neither order."""
    firsts = _cast_to_float(fields["first"])
    seconds = _cast_to_float(fields["middle"])
    has_day_first = _has_any_in_group(firsts > 12, groups)
    has_month_first = _has_any_in_group(seconds > 12, groups)
    is_dotted = _match(fields["separator"], r"\.")
    is_day_first = (firsts > 12) | (~has_month_first & (has_day_first | is_dotted))
    is_month_first = (seconds > 12) | (has_month_first & ~has_day_first) | (firsts == seconds)
    months = np.select([is_day_first, is_month_first], [seconds, firsts], 0)
    return months, np.where(is_day_first, firsts, seconds)


def _convert_booleans(fields: _Fields, groups: np.ndarray) -> _Intervals:
    values = _look_up(fields["word"], {"true": 1.0}, 0.0)
    return values, values


_DATE_PATTERNS = (
    rf"\+?(?P<year>-?[0-9]{{4}})[-/.](?P<month>[0-9]{{1,2}})[-/.](?P<day>[0-9]{{1,2}}){_OPTIONAL_CLOCK}",
    rf"{_YEAR}-(?P<month>[0-9]{{2}})",
    rf"(?P<first>[0-9]{{1,2}})(?P<separator>[-/.])(?P<middle>[0-9]{{1,2}})[-/.]{_YEAR}{_OPTIONAL_CLOCK}",
    rf"{_WEEKDAY}{_DAY}(?:\.? | of |-){_MONTH_NAME}(?:(?:,? |-){_YEAR}{_OPTIONAL_CLOCK})?",
    rf"{_WEEKDAY}{_MONTH_NAME} {_DAY}(?:(?: ?, ?| ){_YEAR}{_OPTIONAL_CLOCK})?",
    rf"{_MONTH_NAME}(?:,? | of |-){_YEAR}",
)
_SPELLINGS = (
    *(_Spelling(NodeKind.DATE, pattern, _convert_dates) for pattern in _DATE_PATTERNS),
    _Spelling(NodeKind.TIME, _CLOCK + _ZONE, _convert_times),
    _Spelling(NodeKind.BOOLEAN, "(?P<word>true|false)", _convert_booleans),
    _Spelling(NodeKind.NUMBER, _NUMBER, _convert_numbers),
)
_ANY_SPELLING = "^(?:" + re.sub(r"\?P<\w+>", "?:", "|".join(spelling.pattern for spelling in _SPELLINGS)) + ")$"
