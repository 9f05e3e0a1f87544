"""Finds aliases in token sequences. Each token matches by its surface form or by another form, such as its lemma."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numba import njit

from ..graph.alias_index import (
    FLAG_CASE_SENSITIVE,
    FLAG_CONCEPTNET,
    FLAG_LOOKUP_ONLY,
    HASH_BASE,
    MAX_CAPITAL_COUNT,
    SEPARATOR_CODE,
    AliasTable,
    compute_slot,
    hash_bytes,
)
from ..graph.names import normalize_text

MAX_WORDS = 4  # in a mention of one of ConceptNet's names; other names may be of any length
CONTENT, FUNCTION_WORD, SEPARATOR = range(3)  # the values of Tokens.categories
SURFACE_FORM, LEMMA_FORM, LOOSE_FORM = range(3)  # the columns of Tokens.form_ids

_MAX_UNSPACED_TOKENS = 256  # consecutive tokens with no space between them
_MAX_CANDIDATES = 128  # keys of one phrase; further tokens match by their surface form alone
_PUNCTUATION, _SENTENCE_END, _WORD, _CAPITALIZED, _ALWAYS_CAPITALIZED = range(5)  # word shapes


class Tokens(NamedTuple):
    """The concatenated tokens of several texts."""

    offsets: np.ndarray  # (texts + 1,) the index of each text's first token
    starts: np.ndarray  # (tokens,) character offsets in the token's text
    ends: np.ndarray  # (tokens,)
    categories: np.ndarray  # (tokens,) CONTENT, FUNCTION_WORD or SEPARATOR
    form_ids: np.ndarray  # (tokens, 3) indices into a list of forms: the surface form, the lemma and a loose form


def match_aliases(
    table: AliasTable, tokens: Tokens, forms: Sequence[str], lenient: bool = False, required_flags: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return mentions as rows of (start, end, concept), sorted by start and end, and offsets of shape (texts + 1,).

    Where aliases differ only in case, a phrase matches those in its own case. With `lenient`, a phrase in lower case
    matches them all, a sentence-initial capital may mark a name, and ConceptNet's names are treated like any other.
    Only the entries that have all `required_flags` are matched.
    """
    encoded_forms = [normalize_text(form).encode() for form in forms]
    byte_offsets = np.fromiter(accumulate(map(len, encoded_forms), initial=0), np.int64)
    hashes = hash_bytes(np.frombuffer(b"".join(encoded_forms), np.uint8), byte_offsets, np.zeros(1, np.uint8))
    form_features = np.array([_compute_form_features(form) for form in forms], np.int32).reshape(-1, 2)
    capacity = 2 * len(tokens.starts) + 16
    while True:
        mentions, offsets = _match_phrases(table, tokens, hashes, form_features, lenient, required_flags, capacity)
        if offsets[-1] <= capacity:
            return mentions[: offsets[-1]], offsets
        capacity = int(offsets[-1]) + capacity


def _compute_form_features(form: str) -> tuple[int, int]:
    """Return the number of capitals in `form`, and its word shape, which is used to detect sentence starts."""
    if form.islower():
        return 0, _WORD
    if not any(map(str.isalnum, form)):
        return 0, _SENTENCE_END if form[-1:] in ".!?" or "\n" in form else _PUNCTUATION
    capital_count = sum(map(str.isupper, form))
    if form == "I":
        return capital_count, _ALWAYS_CAPITALIZED
    return capital_count, _CAPITALIZED if form[0].isupper() else _WORD


class _Phrase(NamedTuple):
    capital_count: int
    has_forced_capital: bool  # orthography requires its first capital, which therefore does not indicate a name
    has_content_word: bool
    excluded_flags: int  # it cannot match an entry that has any of these
    required_flags: int


@njit(cache=True, nogil=True)
def _match_phrases(
    table: AliasTable,
    tokens: Tokens,
    hashes: np.ndarray,
    form_features: np.ndarray,
    lenient: bool,
    required_flags: int,
    capacity: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Write up to `capacity` mentions. The offsets count all mentions, so the last one is the capacity needed.

    `hashes` has shape (2, forms), from `hash_bytes`. `form_features` has shape (forms, 2): capital count, word shape.
    """
    offsets, starts, ends, categories, form_ids = tokens
    mentions = np.empty((capacity, 3), np.int32)
    mention_offsets = np.zeros(len(offsets), np.int32)
    # The candidates: the key of each combination of the phrase's token forms, and whether it includes a loose form.
    keys = np.empty(_MAX_CANDIDATES, np.uint64)
    is_loose = np.empty(_MAX_CANDIDATES, np.bool_)
    mention_count = 0
    for text in range(len(offsets) - 1):
        at_sentence_start = True
        for first_token in range(offsets[text], offsets[text + 1]):
            word_shape = form_features[form_ids[first_token, SURFACE_FORM], 1]
            has_forced_capital = word_shape == _ALWAYS_CAPITALIZED or (at_sentence_start and word_shape == _CAPITALIZED)
            at_sentence_start = at_sentence_start if word_shape == _PUNCTUATION else word_shape == _SENTENCE_END
            if categories[first_token] == SEPARATOR:
                continue
            keys[0] = 0
            is_loose[0] = False
            candidate_count = 1
            end = starts[first_token]
            word_count, unspaced_count, capital_count = 0, 0, 0
            has_content_word = False
            for token in range(first_token, offsets[text + 1]):
                if categories[token] == SEPARATOR:
                    continue
                unspaced_count += 1
                if starts[token] != end:
                    candidate_count = _append_separator(table.prefixes, keys, is_loose, candidate_count)
                    unspaced_count = 0
                if candidate_count == 0 or unspaced_count > _MAX_UNSPACED_TOKENS:
                    break
                candidate_count = _append_token(keys, is_loose, candidate_count, hashes, form_ids, token)
                word_count += 1
                end = ends[token]
                has_content_word = has_content_word or categories[token] == CONTENT
                capital_count += form_features[form_ids[token, SURFACE_FORM], 0]
                if not has_content_word and capital_count <= (has_forced_capital and not lenient):
                    continue
                first_mention = mention_count
                for i in range(candidate_count):
                    excludes_conceptnet = not lenient and (word_count > MAX_WORDS or is_loose[i])
                    phrase = _Phrase(
                        min(capital_count, MAX_CAPITAL_COUNT),
                        has_forced_capital,
                        has_content_word,
                        FLAG_LOOKUP_ONLY | FLAG_CONCEPTNET * excludes_conceptnet,
                        required_flags,
                    )
                    mention_count = _look_up_key(table, keys[i], phrase, lenient, mentions, mention_count)
                if first_mention + 1 < mention_count <= capacity:
                    mention_count = _deduplicate_concepts(mentions, first_mention, mention_count)
                for row in range(first_mention, min(mention_count, capacity)):
                    mentions[row, 0] = starts[first_token]
                    mentions[row, 1] = end
        mention_offsets[text + 1] = mention_count
    return mentions, mention_offsets


@njit(inline="always")
def _append_separator(prefixes: np.ndarray, keys: np.ndarray, is_loose: np.ndarray, candidate_count: int) -> int:
    """Append a separator to the candidates that may be a prefix of an alias, drop the rest, and return their count."""
    kept_count = 0
    for i in range(candidate_count):
        bit = compute_slot(keys[i], 8 * len(prefixes))
        if prefixes[bit >> 3] >> (bit & 7) & 1:
            keys[kept_count] = keys[i] * HASH_BASE + SEPARATOR_CODE
            is_loose[kept_count] = is_loose[i]
            kept_count += 1
    return kept_count


@njit(inline="always")
def _append_token(
    keys: np.ndarray, is_loose: np.ndarray, candidate_count: int, hashes: np.ndarray, form_ids: np.ndarray, token: int
) -> int:
    """Append each distinct form of `token` to each candidate, and return the new number of candidates."""
    surface = form_ids[token, SURFACE_FORM]
    new_count = candidate_count
    for column in (1, 2):  # LEMMA_FORM, LOOSE_FORM
        form = form_ids[token, column]
        is_new = hashes[0, form] != hashes[0, surface] and hashes[0, form] != hashes[0, form_ids[token, column - 1]]
        if is_new and new_count + candidate_count <= len(keys):
            for i in range(candidate_count):
                keys[new_count + i] = keys[i] * hashes[1, form] + hashes[0, form]
                is_loose[new_count + i] = is_loose[i] or column == LOOSE_FORM
            new_count += candidate_count
    for i in range(candidate_count):
        keys[i] = keys[i] * hashes[1, surface] + hashes[0, surface]
    return new_count


@njit(inline="always")
def _look_up_key(
    table: AliasTable, key: np.uint64, phrase: _Phrase, lenient: bool, mentions: np.ndarray, mention_count: int
) -> int:
    """Append the concepts of `key` to `mentions`, and return the new count.

    Entries in the case of `phrase` are preferred. The others are used only if there is none.
    """
    bucket = compute_slot(key, len(table.buckets) - 1)
    entries = range(max(0, table.buckets[bucket]), min(table.buckets[bucket + 1], len(table.keys)))
    initial_count = mention_count
    accepts_any_case = lenient and phrase.capital_count <= phrase.has_forced_capital
    for exact_case in (True, False):
        for entry in entries:
            if table.keys[entry] != key or table.flags[entry] & phrase.excluded_flags:
                continue
            if table.flags[entry] & phrase.required_flags != phrase.required_flags:
                continue
            extra_capitals = phrase.capital_count - table.capitals[entry]
            if table.flags[entry] & FLAG_CASE_SENSITIVE or not phrase.has_content_word:
                is_match = extra_capitals == 0
            else:
                is_match = (
                    accepts_any_case
                    or not exact_case
                    or extra_capitals == 0
                    or extra_capitals == phrase.has_forced_capital
                )
            if is_match and mention_count < len(mentions):
                mentions[mention_count, 2] = table.concepts[entry]
            mention_count += is_match
        if mention_count > initial_count:
            break
    return mention_count


@njit(cache=True, nogil=True)
def _deduplicate_concepts(mentions: np.ndarray, start: int, end: int) -> int:
    """Drop repeated concepts from mentions[start:end] and return the new end. Several aliases may match one phrase."""
    seen = {mentions[start, 2]}
    for concept in mentions[start + 1 : end, 2]:
        if concept not in seen:
            mentions[start + len(seen), 2] = concept
            seen.add(concept)
    return start + len(seen)
