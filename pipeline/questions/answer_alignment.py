"""Aligns an answer with its context when the stated offset is wrong or missing."""

import unicodedata
from bisect import bisect_left
from functools import lru_cache

_MAX_WORD_LENGTH = 100  # characters; a longer answer does not occur inside a word by chance


def find_answer_span(answer: str, context: str, offset_hint: int | None) -> tuple[int, int] | None:
    """Return (start, end) of the occurrence nearest to `offset_hint`, or without a hint of the first whole-word match.

    If there is no exact match, whole words may differ in case, whitespace and Unicode composition.
    """
    answer = answer.strip()
    if offset_hint is None and not any(map(str.isalnum, answer)):
        return None  # a placeholder such as a dash or a question mark

    exact_start = _find_nearest_match(answer, context, offset_hint, whole_words=offset_hint is None)
    if exact_start is not None:
        return exact_start, exact_start + len(answer)

    normalized_context, source_offsets = _normalize_context(context)
    normalized_answer, _ = _normalize_text(answer)
    normalized_hint = None if offset_hint is None else bisect_left(source_offsets, offset_hint)
    normalized_start = _find_nearest_match(normalized_answer, normalized_context, normalized_hint, whole_words=True)
    if normalized_start is not None:
        normalized_last = normalized_start + len(normalized_answer) - 1
        return source_offsets[normalized_start], source_offsets[normalized_last] + 1

    substring_start = context.find(answer)
    return (substring_start, substring_start + len(answer)) if substring_start >= 0 else None


def contains_phrase(text: str, phrase: str) -> bool:
    """Return whether `phrase` occurs verbatim in `text`, at word boundaries."""
    return _find_nearest_match(phrase, text, None, whole_words=True) is not None


def _find_nearest_match(answer: str, context: str, offset_hint: int | None, whole_words: bool) -> int | None:
    """Return the start offset of the match nearest to `offset_hint`. A tie goes to the earlier match."""
    whole_words = whole_words and len(answer) <= _MAX_WORD_LENGTH

    def splits_word(start: int) -> bool:
        if start < 0 or not whole_words:
            return False
        return _is_inside_word(context, start) or _is_inside_word(context, start + len(answer))

    origin = min(offset_hint or 0, len(context))
    next_start = context.find(answer, origin)
    while splits_word(next_start):
        next_start = context.find(answer, next_start + 1)
    previous_start = context.rfind(answer, 0, origin + len(answer) - 1)
    while splits_word(previous_start):
        previous_start = context.rfind(answer, 0, previous_start + len(answer) - 1)
    starts = (start for start in (previous_start, next_start) if start >= 0)
    return min(starts, key=lambda start: abs(start - origin), default=None)


def _is_inside_word(text: str, offset: int) -> bool:
    """Only digits and cased scripts form words here, because Chinese and Thai have no word separators."""
    if not 0 < offset < len(text):
        return False
    left, right = (unicodedata.category(character) for character in text[offset - 1 : offset + 1])
    return right == "Mn" or (left in ("Lu", "Ll", "Nd", "Mn") and right in ("Lu", "Ll", "Nd"))


def _normalize_text(text: str) -> tuple[str, list[int]]:
    """Return `text` case-folded, in NFD and with whitespace collapsed, and each output character's offset in `text`."""
    parts: list[str] = []
    source_offsets: list[int] = []
    for offset, character in enumerate(text):
        normalized = " " if character.isspace() else unicodedata.normalize("NFD", character.casefold())
        if normalized != " " or parts[-1:] != [" "]:
            parts.append(normalized)
            source_offsets += [offset] * len(normalized)
    return "".join(parts), source_offsets


_normalize_context = lru_cache(maxsize=1)(_normalize_text)  # a context's questions are usually consecutive
