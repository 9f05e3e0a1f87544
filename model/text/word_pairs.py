"""The words of a shard, and each question's words paired with its paragraph's. Every feature is computed on these."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.function_words import QUESTION_FUNCTION_WORDS
from ...base.ragged import compute_offsets, compute_segment_ids, concatenate_ranges, find_run_offsets
from .stemming import stem_word

MAX_KEYWORDS = 12  # the maximum number of a question's words that are searched for in its paragraph
UNREACHED = 255  # the uint8 distance to a word that cannot be reached
WH_WORDS = ("what", "which", "who", "whom", "whose", "when", "where", "why", "how")
FUNCTION_WORDS = QUESTION_FUNCTION_WORDS
_WORD_PATTERN = re.compile(r"(\w+|[^\w\s])")
_WH_PHRASE_WORDS = (*WH_WORDS, "many", "much", "year")
_YEAR, _NUMBER, _UPPERCASE, _CAPITALIZED, _LOWERCASE, _SYMBOL = range(1, 7)  # word shapes
_MIN_DECAY = 1e-4  # smaller values are rounded to 0


@dataclass(frozen=True)
class Words:
    """The words of a shard's paragraphs and then of its questions, concatenated. Arrays have the shape (words,)."""

    offsets: np.ndarray  # (texts + 1,)
    starts: np.ndarray  # character offsets in the word's text
    keys: np.ndarray  # equal for words that match
    is_content: np.ndarray  # false for function words and punctuation
    sentence_ids: np.ndarray  # equal within a sentence


@dataclass(frozen=True)
class PlainWords(Words):
    """Words that were split without a parser. `keys` are stem ids."""

    casefolded_ids: np.ndarray  # equal for words that differ only in case
    shapes: np.ndarray
    wh_codes: np.ndarray  # 1 + an index into _WH_PHRASE_WORDS, or 0


def split_words(texts: list[str]) -> PlainWords:
    splits = [_WORD_PATTERN.split(text) for text in texts]  # separators alternate with words
    words = [word for split in splits for word in split[1::2]]
    word_counts = np.array([len(split) // 2 for split in splits])
    starts = np.concatenate([np.fromiter(map(len, split), np.int64).cumsum()[:-1:2] for split in splits])

    # Each property is computed once for each distinct form, and then gathered by `form_ids`.
    forms = {word: form_id for form_id, word in enumerate(dict.fromkeys(words))}
    form_ids = np.fromiter(map(forms.__getitem__, words), np.int64, len(words))
    casefolded = [word.casefold() for word in forms]

    def encode_keys(form_keys: list[str]) -> np.ndarray:
        key_ids: dict[str, int] = {}
        return np.array([key_ids.setdefault(key, len(key_ids)) for key in form_keys], np.int64)[form_ids]

    shapes = np.array([_classify_shape(word) for word in forms], np.uint8)[form_ids]
    is_content = np.array([word[0].isalnum() and word not in FUNCTION_WORDS for word in casefolded], bool)[form_ids]
    is_terminator = np.array([word in ".?!" for word in forms], bool)[form_ids]
    is_initial = np.array([len(word) == 1 for word in forms], bool)[form_ids] & (shapes == _CAPITALIZED)
    # One text must not affect the next.
    is_initial &= concatenate_ranges(0, word_counts) + 2 < np.repeat(word_counts, word_counts)
    starts_sentence = np.isin(shapes, [_CAPITALIZED, _UPPERCASE]) & np.roll(is_terminator, 1) & ~np.roll(is_initial, 2)
    form_wh_codes = [_WH_PHRASE_WORDS.index(word) + 1 if word in _WH_PHRASE_WORDS else 0 for word in casefolded]
    return PlainWords(
        offsets=compute_offsets(word_counts),
        starts=starts,
        keys=encode_keys([stem_word(word) for word in casefolded]),
        is_content=is_content,
        sentence_ids=starts_sentence.cumsum(),
        casefolded_ids=encode_keys(casefolded),
        shapes=shapes,
        wh_codes=np.array(form_wh_codes, np.uint8)[form_ids],
    )


def _classify_shape(word: str) -> int:
    if word[0].isdigit():
        return _YEAR if len(word) == 4 else _NUMBER
    if word[0].isupper():
        return _UPPERCASE if len(word) > 1 and word.isupper() else _CAPITALIZED
    return _LOWERCASE if word[0].isalpha() else _SYMBOL


class WordPairs:
    """Question-paragraph pairs with a row for each word: question 0, its paragraph, question 1, and so on.

    A segment is the rows of one text: 2 * q for question q, and 2 * q + 1 for its paragraph. A question's keywords are
    its distinct content words, and a keyword matrix has the shape (MAX_KEYWORDS, rows).
    """

    def __init__(self, words: Words, question_texts: np.ndarray, paragraph_texts: np.ndarray) -> None:
        """`question_texts` and `paragraph_texts` are (questions,) indices of texts in `words`."""
        self.words = words
        self.question_count = len(question_texts)
        self.text_indices = np.column_stack([question_texts, paragraph_texts]).ravel()  # (segments,)
        lengths = np.diff(words.offsets)[self.text_indices]
        self.offsets = compute_offsets(lengths)  # (segments + 1,)

        # These have the shape (rows,).
        self.segment_ids = compute_segment_ids(lengths)
        self.question_ids = self.segment_ids // 2
        self.in_paragraph = self.segment_ids % 2 == 1
        self.word_indices = concatenate_ranges(words.offsets[self.text_indices], lengths)
        self.rows = np.arange(len(self.word_indices))
        self.is_content = words.is_content[self.word_indices]

        self.sentence_offsets = find_run_offsets(self.segment_ids << 32 | words.sentence_ids[self.word_indices])
        self.keyword_rows = self._find_keyword_rows()

    def _find_keyword_rows(self) -> np.ndarray:
        """Return (MAX_KEYWORDS, questions): the row of each keyword's first occurrence, padded with -1."""
        rows = np.flatnonzero(self.is_content & ~self.in_paragraph)
        first_occurrences = np.unique(self.scope_keys_by_question(self.words.keys)[rows], return_index=True)[1]
        rows = np.sort(rows[first_occurrences])
        slots = concatenate_ranges(0, np.bincount(self.question_ids[rows], minlength=self.question_count))
        has_slot = slots < MAX_KEYWORDS
        keyword_rows = np.full((MAX_KEYWORDS, self.question_count), -1)
        keyword_rows[slots[has_slot], self.question_ids[rows][has_slot]] = rows[has_slot]
        return keyword_rows

    def scope_keys_by_question(self, keys: np.ndarray) -> np.ndarray:
        """Map (words,) `keys` to (rows,) keys that differ between questions."""
        return self.question_ids << 32 | keys[self.word_indices]

    def map_pointers_to_rows(self, pointers: np.ndarray) -> np.ndarray:
        """Convert (words,) `pointers` to words of the same text into (rows,) pointers to rows."""
        return self.rows + pointers[self.word_indices] - self.word_indices

    def broadcast_to_rows(self, by_question: np.ndarray) -> np.ndarray:
        """Repeat (..., questions) to (..., rows)."""
        return np.repeat(by_question, np.diff(self.offsets[::2]), axis=-1)

    def gather_keywords(self, by_row: np.ndarray, fill_value: float) -> np.ndarray:
        """Gather (MAX_KEYWORDS, questions) from (rows,). An unused keyword slot gets `fill_value`."""
        return np.append(by_row, np.array(fill_value, by_row.dtype))[self.keyword_rows]

    def is_in_both_texts(self, keys: np.ndarray) -> np.ndarray:
        """Whether each row's key, from `scope_keys_by_question`, occurs in both the question and the paragraph."""
        distinct_keys, key_ids = np.unique(keys, return_inverse=True)
        occurs = np.zeros((2, len(distinct_keys)), bool)
        occurs[self.segment_ids % 2, key_ids] = True
        return (occurs[0] & occurs[1])[key_ids]

    @cached_property
    def matches(self) -> np.ndarray:
        """A keyword matrix: whether a row is a paragraph word that equals the keyword."""
        keys = self.words.keys[self.word_indices].astype(np.int32)
        return (self.broadcast_to_rows(self.gather_keywords(keys, -1)) == keys) & self.in_paragraph

    @cached_property
    def keyword_weights(self) -> np.ndarray:
        """A keyword matrix of 1 / sqrt(match count), since a recurring keyword locates the answer less precisely.

        A question's weights sum to 1 if each of its keywords matches once.
        """
        slots, rows = np.nonzero(self.matches)
        flat_indices = slots * self.question_count + self.question_ids[rows]
        match_counts = np.bincount(flat_indices, minlength=self.keyword_rows.size).reshape(self.keyword_rows.shape)
        is_used = self.keyword_rows >= 0
        weights = is_used / np.sqrt(np.maximum(match_counts, 1))
        return self.broadcast_to_rows((weights / np.maximum(is_used.sum(axis=0), 1)).astype(np.float32))

    def average_keywords(self, matrix: np.ndarray) -> np.ndarray:
        """Reduce a keyword matrix to (rows,), weighted by `keyword_weights`."""
        return np.einsum("ar,ar->r", self.keyword_weights, matrix.astype(np.float32, copy=False))

    def compute_sentence_max(self, values: np.ndarray) -> np.ndarray:
        """Replace each of (..., rows) `values` with the maximum of its sentence."""
        return _broadcast_segment_max(values, self.sentence_offsets)

    def divide_by_text_max(self, values: np.ndarray) -> np.ndarray:
        return values / np.maximum(_broadcast_segment_max(values, find_run_offsets(self.segment_ids)), 1e-6)


def _broadcast_segment_max(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return np.repeat(np.maximum.reduceat(values, offsets[:-1], axis=-1), np.diff(offsets), axis=-1)


def compute_decay(distances: np.ndarray, rate: float) -> np.ndarray:
    """Return `rate ** (distances - 1)`, and 0 where the distance is 0 or UNREACHED."""
    table = np.zeros(UNREACHED + 1, np.float32)
    table[1:UNREACHED] = rate ** np.arange(UNREACHED - 1)
    table[table < _MIN_DECAY] = 0
    return table.take(distances)
