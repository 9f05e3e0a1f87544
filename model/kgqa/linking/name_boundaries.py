"""Tells from capitals and quotes whether a span of a question is only a part of a longer name."""

import re
from collections.abc import Collection, Sequence
from itertools import chain

from ..mention import Word
from .words import is_function_word

Span = tuple[int, int]  # word indices; the end is exclusive

_ARTICLES = ("the", "a", "an")
_CONNECTORS = frozenset((*_ARTICLES, "of", "to", "in", "on", "at", "from", "for"))
_TITLE_CASE_MINOR_WORDS = _CONNECTORS | {"and", "or", "but", "by", "with", "as", "vs", "'s", "n't"}
_DESCRIPTOR_TEXT = """
    i mr mrs ms miss mx dr doctor prof professor sir dame lord lady rev president senator governor mayor judge captain
    king queen prince princess saint st jr sr phd inc ltd llc gmbh plc corp corporation co company group team department
    dept division office branch store project product lake mount mt river city town village county state province
    region island islands sea ocean street avenue road
"""
_DESCRIPTORS = frozenset(_DESCRIPTOR_TEXT.split())  # capitalized beside a name, without being a part of it
_QUOTATION_PATTERN = re.compile(
    r""""[^"]+"|“[^”]+”|«[^»]+»|\[[^\]]+\]|(?<!\w)['‘](?:[^'’]|(?<=\w)['’](?=\w))+['’](?!\w)"""
)
_NAME_GAP_PATTERN = re.compile(r"\s+|[-_‐‑]|:\s*")
_SENTENCE_END_PATTERN = re.compile(r"[.?!\n]")
_MAX_ABBREVIATION_LENGTH = 4  # the period after a capitalized word this short, as in "Mrs.", ends no sentence
_SEQUEL_NUMBER_PATTERN = re.compile(r"\d\d?")


class NameBoundaries:
    """The orthographic evidence of one question."""

    def __init__(self, question: str, words: Sequence[Word], is_schema_word: Sequence[bool]) -> None:
        """`is_schema_word` marks the `words` that occur in the name of a class or a relation."""
        self._words = words
        self._texts = [word.text.lower() for word in words]
        self._is_descriptor = [
            flag or text in _DESCRIPTORS for text, flag in zip(self._texts, is_schema_word, strict=True)
        ]
        previous_ends = [0, *(word.end for word in words)]
        self.gaps = [question[end : word.start] for end, word in zip(previous_ends, words, strict=False)]

        # In Title Case and in all capitals, a capital letter is no evidence.
        is_sentence_case = any(word.text.islower() and word.text not in _TITLE_CASE_MINOR_WORDS for word in words)
        self.is_capitalized = [
            is_sentence_case and word.text[0].isupper() and word.text != "I" and not self._starts_sentence(index)
            for index, word in enumerate(words)
        ]
        self.quotations: list[Span] = []
        for match in _QUOTATION_PATTERN.finditer(question):
            indices = [index for index, word in enumerate(words) if match.start() <= word.start < match.end()]
            if indices and len(indices) < len(words):
                self.quotations.append((indices[0], indices[-1] + 1))

    def is_marked(self, start: int, end: int) -> bool:
        """Whether the span is quoted, or has a capital letter that its position does not explain."""
        return any(self.is_capitalized[start:end]) or any(
            quote_start <= start and end <= quote_end for quote_start, quote_end in self.quotations
        )

    def is_inside_longer_name(
        self, start: int, end: int, known_spans: Collection[Span], partial_spans: Collection[Span]
    ) -> bool:
        """Whether the span continues into words that look like a name and are not a separate one of `known_spans`.

        One of `partial_spans` is a separate name only across "in" or a preposition without an article.
        """
        for quote_start, quote_end in self.quotations:
            if quote_start <= start and end <= quote_end:
                other_indices = (*range(quote_start, start), *range(end, quote_end))
                return any(self._texts[index] not in _ARTICLES for index in other_indices)
        if not any(self.is_capitalized[start:end]) and not (start == 0 and self._words[0].text[0].isupper()):
            return False
        if (start - 1, end) in known_spans and self.is_capitalized[start - 1] and self._texts[start - 1] in _ARTICLES:
            return True
        for first_index, step in ((start - 1, -1), (end, 1)):
            index = self._find_continuation(first_index, step)
            if index is None:
                continue
            bridge = self._texts[index + 1 : start + 1] if step < 0 else self._texts[end:index]
            has_article = any(text in _ARTICLES for text in bridge)
            is_separated = index != first_index and ("in" in bridge or not has_article)
            if not any(
                known_start <= index < known_end and (known_end <= start or known_start >= end)
                for known_start, known_end in chain(known_spans, partial_spans if is_separated else ())
            ):
                return True
        return False

    def get_adjacent_text(self, index: int, step: int) -> str:
        """Return the lower-case word at `index`, unless punctuation separates it from the word at `index - step`."""
        if 0 <= index < len(self._words) and _NAME_GAP_PATTERN.fullmatch(self.gaps[max(index, index - step)]):
            return self._texts[index]
        return ""

    def _find_continuation(self, first_index: int, step: int) -> int | None:
        """Return the index of the capitalized word that extends a name from `first_index` in the direction `step`."""
        index = first_index
        while self._is_connector(index, step):
            index += step
        if not self.get_adjacent_text(index, step):
            return None
        if index == first_index and step > 0 and self._is_sequel_number(index):
            return index
        if not self.is_capitalized[index] or self._is_descriptor[index]:
            return None
        word = self._words[index]
        if index != first_index:
            is_acronym = word.text.isupper()
            is_attribute = step < 0 and self._texts[index + 1] == "of" and self._words[index - 1].text == "the"
            if is_acronym or is_attribute:  # "CEO of Acme", "the Population of France"
                return None
        return None if is_function_word(word) and step > 0 else index

    def _is_connector(self, index: int, step: int) -> bool:
        text = self.get_adjacent_text(index, step)
        return text in _CONNECTORS or (text == "and" and self._texts[index + 1 : index + 2] == ["the"])

    def _is_sequel_number(self, index: int) -> bool:
        """Whether the word at `index` is the 2 of "Who wrote Dune 2?", and not a value as in "Is Ann 30?"."""
        if not _SEQUEL_NUMBER_PATTERN.fullmatch(self._texts[index]) or self._texts[0] in ("is", "was", "are", "were"):
            return False
        next_text = self.get_adjacent_text(index + 1, 1)
        return not next_text or next_text in _TITLE_CASE_MINOR_WORDS - {"or", "and", "to"}

    def _starts_sentence(self, index: int) -> bool:
        if index == 0:
            return True
        previous = self._words[index - 1].text
        is_abbreviation = previous[0].isupper() and len(previous) <= _MAX_ABBREVIATION_LENGTH
        if is_abbreviation and self.gaps[index].strip() == ".":
            return is_function_word(self._words[index])
        if is_function_word(self._words[index]) and self._texts[index] not in _ARTICLES and self.gaps[index].strip():
            return self.gaps[index].strip() in (",", ":", ";", ".", "?", "!")
        return bool(_SENTENCE_END_PATTERN.search(self.gaps[index]))
