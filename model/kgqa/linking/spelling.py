"""The tokens of names that a word of a question may stand for: its inflections, typos and abbreviations."""

import calendar
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from ....base.inflection import pluralize_noun, singularize_noun
from .name_index import NameIndex

WORD_CACHE_SIZE = 1 << 15
_MIN_TYPO_LENGTH = 3
_MIN_SUBSTITUTION_LENGTH = 5  # Iran is not a typo of Iraq, nor Mary of Mark
_MIN_TWO_EDIT_LENGTH = 9  # Slovakia is not a typo of Slovenia
_MAX_TYPOS_OF_UNKNOWN_WORD = 8
_MAX_TYPOS_OF_KNOWN_WORD = 3
_MIN_COMPOUND_PART_LENGTH = 3
_MAX_COMPOUND_LENGTH = 24
_MIN_DEMONYM_STEM_LENGTH = 3
_DEMONYM_SUFFIXES = ("ian", "an", "n", "ese", "ish", "i")
_PLACE_SUFFIXES = ("", "a", "e", "o", "y", "ey", "en", "ia", "and", "land")
_ROMAN_NUMERAL_PATTERN = re.compile(r"x{0,3}(?:ix|iv|v?i{0,3})|[xl]l?x{0,3}(?:ix|iv|v?i{0,3})")
_ORDINAL_PATTERN = re.compile(r"(\d+)(?:st|nd|rd|th)")
_LETTERS_AND_DIGITS_PATTERN = re.compile(r"([^\W\d]+)(\d+)|(\d+)([^\W\d]+)")
_ABBREVIATIONS = (
    *((name[:3].lower(), name.lower()) for name in calendar.month_name[1:]),
    ("sept", "september"), ("st", "saint"), ("st", "street"), ("mt", "mount"), ("ft", "fort"), ("ave", "avenue"),
    ("rd", "road"), ("dr", "doctor"), ("jr", "junior"), ("sr", "senior"), ("co", "company"), ("corp", "corporation"),
    ("inc", "incorporated"), ("ltd", "limited"), ("univ", "university"), ("dept", "department"), ("vs", "versus"),
)  # fmt: skip

EditKind = Literal["none", "spacing", "inflection", "demonym", "typo"]


class Spelling(NamedTuple):
    """Tokens of the index that replace one word, or two adjacent words."""

    edit_kind: EditKind
    token_ids: tuple[int, ...]
    hash: int
    distance: int = 0  # the number of edited characters of a typo
    is_keying_error: bool = False  # a typo that swaps or doubles letters, which rarely turns one word into another


class SpellingCorrector:
    def __init__(self, index: NameIndex) -> None:
        self._index = index
        self.find_token = lru_cache(WORD_CACHE_SIZE)(index.find_token)
        self.list_spellings = lru_cache(WORD_CACHE_SIZE)(self._list_spellings)

    def join_words(self, first: str, second: str) -> Spelling | None:
        """Return the token that is `first` and `second` without a space, unless that would join two numbers."""
        if not (first + second).isalnum() or (first[-1:].isdigit() and second[:1].isdigit()):
            return None
        return self._build_spelling("spacing", first + second)

    def _list_spellings(self, word: str, is_function_word: bool) -> tuple[Spelling, ...]:
        """Return the spellings of the normalized `word`. If a name has the word itself, that comes first."""
        unedited = self._build_spelling("none", word)
        spellings = [unedited]
        if not is_function_word:
            spellings += [self._build_spelling("inflection", form) for form in _list_equivalent_forms(word)]
            if unedited is None:
                spellings += [self._build_spelling("spacing", *parts) for parts in _split_compound(word)]
            if word.isalpha() and len(word) >= _MIN_TYPO_LENGTH and not is_roman_numeral(word):
                spellings += self._list_similar_spellings(word, is_known=unedited is not None)
        distinct: dict[tuple[int, ...], Spelling] = {}
        for spelling in filter(None, spellings):
            distinct.setdefault(spelling.token_ids, spelling)
        return tuple(distinct.values())

    def _list_similar_spellings(self, word: str, is_known: bool) -> list[Spelling | None]:
        neighbors = self._index.list_neighbor_tokens(word)
        inflections = {pluralize_noun(word), singularize_noun(word), word + "s", word.removesuffix("s")} - {word}
        places = set(_list_demonym_places(word)).intersection(neighbors)
        spellings = [self._build_spelling("inflection", token) for token in sorted(inflections) if len(token) > 2]
        spellings += [self._build_spelling("demonym", token) for token in sorted(places)]

        max_distance = 2 if len(word) >= _MIN_TWO_EDIT_LENGTH else 1
        matches = process.extract(word, neighbors, scorer=OSA.distance, score_cutoff=max_distance, limit=None)
        typos = [(token, int(distance)) for token, distance, _ in matches if distance and _can_be_typo(word, token)]
        typos.sort(key=lambda typo: (typo[1], not _is_keying_error(word, typo[0])))
        for token, distance in typos[: _MAX_TYPOS_OF_KNOWN_WORD if is_known else _MAX_TYPOS_OF_UNKNOWN_WORD]:
            if spelling := self._build_spelling("typo", token):
                spellings.append(spelling._replace(distance=distance, is_keying_error=_is_keying_error(word, token)))
        return spellings

    def _build_spelling(self, edit_kind: EditKind, *tokens: str) -> Spelling | None:
        token_ids = []
        for token in tokens:
            token_ids.append(self.find_token(token))
            if token_ids[-1] < 0:
                return None
        return Spelling(edit_kind, tuple(token_ids), sum(map(self._index.get_token_hash, token_ids)))


def is_roman_numeral(word: str) -> bool:
    return bool(_ROMAN_NUMERAL_PATTERN.fullmatch(word))


def _list_equivalent_forms(word: str) -> Iterator[str]:
    """Yield the abbreviations and expansions of `word`, and the digits of an ordinal."""
    for abbreviation, expansion in _ABBREVIATIONS:
        if word in (abbreviation, expansion):
            yield expansion if word == abbreviation else abbreviation
    if match := _ORDINAL_PATTERN.fullmatch(word):
        yield match[1]


def _list_demonym_places(word: str) -> Iterator[str]:
    """Yield possible place names for the adjective or plural demonym `word`: italy for italian."""
    word = word.removesuffix("s")
    for suffix in _DEMONYM_SUFFIXES:
        stem = word.removesuffix(suffix)
        if stem == word or len(stem) < _MIN_DEMONYM_STEM_LENGTH:
            continue
        if len(suffix) > 1:
            yield from (
                stem + ending for ending in _PLACE_SUFFIXES if len(stem + ending) > _MIN_DEMONYM_STEM_LENGTH + 1
            )
        elif len(stem) > _MIN_DEMONYM_STEM_LENGTH and (suffix == "i" or stem.endswith("a")):
            yield stem


def _split_compound(word: str) -> Iterator[tuple[str, ...]]:
    if match := _LETTERS_AND_DIGITS_PATTERN.fullmatch(word):
        yield tuple(filter(None, match.groups()))
    elif word.isalpha() and len(word) <= _MIN_COMPOUND_PART_LENGTH:
        yield tuple(word)  # initials
    elif word.isalpha() and len(word) <= _MAX_COMPOUND_LENGTH:
        for index in range(_MIN_COMPOUND_PART_LENGTH, len(word) - _MIN_COMPOUND_PART_LENGTH + 1):
            yield word[:index], word[index:]


def _can_be_typo(word: str, token: str) -> bool:
    if not token.isalpha() or len(token) < _MIN_TYPO_LENGTH or is_roman_numeral(token):
        return False
    if _is_keying_error(word, token):
        return True
    is_substitution = len(word) == len(token)
    return word[0] == token[0] and (len(word) >= _MIN_SUBSTITUTION_LENGTH or not is_substitution)


def _is_keying_error(word: str, token: str) -> bool:
    return sorted(word) == sorted(token) or _collapse_repeats(word) == _collapse_repeats(token)


def _collapse_repeats(word: str) -> str:
    return re.sub(r"(.)\1+", r"\1", word)
