"""Suffix-stripping stemmers. Stored readers were trained on their results, so the suffixes must not change."""

import re

_STEM_PREFIX = r"(?<=\w{3})"  # a stem keeps at least three characters
_INFLECTIONS = "ing|ies|es|e|s|y"
_DERIVATIONS = "ations?|ions?|ings|ed|ers?|ly"
_WORD_SUFFIX_PATTERN = re.compile(rf"{_STEM_PREFIX}(?:{_DERIVATIONS}|{_INFLECTIONS})$")
_INFLECTION_PATTERN = re.compile(rf"{_STEM_PREFIX}(?:{_INFLECTIONS})\b")


def stem_word(word: str) -> str:
    """Remove one suffix from the casefolded `word`, so that "paint", "painter" and "painted" match."""
    return _WORD_SUFFIX_PATTERN.sub("", word)


def strip_inflections(phrase: str) -> str:
    """Remove an inflection from each word of the lower-case `phrase`. "paint" and "painter" stay distinct."""
    return _INFLECTION_PATTERN.sub("", phrase)
