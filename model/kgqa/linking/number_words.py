"""Parses English numerals: "twenty-one", "a dozen", "1.5 million" and "third"."""

import re
from collections.abc import Sequence

from ....bundle.literals import parse_literal
from ....bundle.node_kind import NodeKind

_SMALL_TEXT = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen
"""
_ORDINAL_TEXT = """
    first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth
    sixteenth seventeenth eighteenth nineteenth twentieth
"""
_SMALL = {word: value for value, word in enumerate(_SMALL_TEXT.split())}
_ORDINALS = {word: value for value, word in enumerate(_ORDINAL_TEXT.split(), 1)} | {"thirtieth": 30}
TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}
_MULTIPLIERS = {"dozen": 12, "hundred": 100}  # of the current group of digits
_SCALES = {"k": 1e3, "thousand": 1e3, "million": 1e6, "mn": 1e6, "billion": 1e9, "bn": 1e9, "trillion": 1e12}
MAGNITUDE_WORDS = frozenset(_MULTIPLIERS | _SCALES)
_IDIOMS = {("a", "single"): 1, ("single",): 1, ("once",): 1, ("twice",): 2, ("a", "pair"): 2, ("a", "couple"): 2}
_SIGN_WORDS = ("minus", "negative")
_SIGNIFICANT_DIGITS = 15
_ATTACHED_UNIT_PATTERN = re.compile(r"(?<=\d)[a-z]{3,}$")  # 800sqft


def parse_cardinal(texts: Sequence[str], start: int) -> tuple[float, int] | None:
    """Return the value and the end index of the longest numeral at `start` in the lower-case words `texts`."""
    if texts[start] in _SIGN_WORDS and start + 1 < len(texts) and texts[start + 1] not in _SIGN_WORDS:
        magnitude = parse_cardinal(texts, start + 1)
        return magnitude and (-magnitude[0], magnitude[1])
    for idiom, value in _IDIOMS.items():
        if texts[start] == idiom[0] and tuple(texts[start : start + len(idiom)]) == idiom:
            return float(value), start + len(idiom)

    group = _parse_group(texts, start)
    if group is None:
        return None
    group_value, end = group
    total, previous_scale = 0.0, float("inf")
    while _SCALES.get(_get_text(texts, end), previous_scale) < previous_scale:
        previous_scale = _SCALES[texts[end]]
        total += group_value * previous_scale
        end += 1
        next_start = end + (_get_text(texts, end) == "and")
        is_numeral = _parse_below_hundred(texts, next_start) is not None
        next_group = _parse_group(texts, next_start) if is_numeral else None
        # The second half of "between one million and two million" is another number.
        if next_group is None or _SCALES.get(_get_text(texts, next_group[1]), 0) >= previous_scale:
            group_value = 0
            break
        group_value, end = next_group
    return float(f"{total + group_value:.{_SIGNIFICANT_DIGITS}g}"), end


def parse_ordinal(texts: Sequence[str], start: int) -> tuple[int, int] | None:
    """Return the value and the end index of the ordinal at `start`: "19th", "third" or "twenty-first"."""
    text = texts[start]
    if text in _ORDINALS:
        return _ORDINALS[text], start + 1
    if text in TENS and _ORDINALS.get(_get_text(texts, start + 1), 10) < 10:
        return TENS[text] + _ORDINALS[texts[start + 1]], start + 2
    if text.endswith(("st", "nd", "rd", "th")) and text[:-2].isdecimal() and len(text) <= 4:
        return int(text[:-2]), start + 1
    return None


def _parse_group(texts: Sequence[str], start: int) -> tuple[float, int] | None:
    """Parse a numeral without a scale word: digits, or words such as "two hundred and five"."""
    text, next_text = texts[start], _get_text(texts, start + 1)
    group: tuple[float, int] | None
    if (text, next_text) == ("half", "a") and _get_text(texts, start + 2) in MAGNITUDE_WORDS:
        group = (0.5, start + 2)
    elif text == "a" and (next_text in _MULTIPLIERS or next_text.endswith(("thousand", "illion"))):
        group = (1, start + 1)
    elif text in _MULTIPLIERS:
        group = (1, start)
    elif text.isalpha():
        group = _parse_below_hundred(texts, start)
    else:
        literal = parse_literal(text) or parse_literal(_ATTACHED_UNIT_PATTERN.sub("", text))
        group = (literal[1], start + 1) if literal and literal[0] == NodeKind.NUMBER else None
    if group is None:
        return None

    value, end = group
    if tuple(texts[end : end + 3]) == ("and", "a", "half"):
        value, end = value + 0.5, end + 3
    multiplier = _MULTIPLIERS.get(_get_text(texts, end))
    if multiplier:
        value, end = value * multiplier, end + 1
        remainder = _parse_below_hundred(texts, end + (_get_text(texts, end) == "and"))
        if multiplier == 100 and remainder and _get_text(texts, remainder[1]) not in _MULTIPLIERS:
            value, end = value + remainder[0], remainder[1]
    return value, end


def _parse_below_hundred(texts: Sequence[str], start: int) -> tuple[int, int] | None:
    text = _get_text(texts, start)
    if text in _SMALL:
        return _SMALL[text], start + 1
    if text not in TENS:
        return None
    units = _SMALL.get(_get_text(texts, start + 1), 0)
    return (TENS[text] + units, start + 2) if 0 < units < 10 else (TENS[text], start + 1)


def _get_text(texts: Sequence[str], index: int) -> str:
    return texts[index] if index < len(texts) else ""
