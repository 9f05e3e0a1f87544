"""Text files and verbalized triples, as one stream of word ids on disk."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from ...base.errors import KgebertError
from ...base.file_io import open_text
from ...base.ragged import concatenate_ranges
from ..graph.index import Graph
from .training_loop import split_into_chunks
from .word_table import get_concept_texts, split_words

MAX_WORD_LENGTH = 1 << 20  # characters
LINE_BREAK_ID = 0  # no co-occurrence window crosses a line break

_LINE_BREAK_WORD = "\0"
_WORD_PATTERN = re.compile(r"[^\W_]+(?:['\u0300-\u036f]+[^\W_]*)*|\0")
_TRIPLES_PER_CHUNK = 500_000


class TokenStream:
    """An int32 file of word ids, assigned in order of first occurrence. Only the vocabulary is held in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.word_ids: dict[str, int] = defaultdict(
            count(LINE_BREAK_ID + 1).__next__, {_LINE_BREAK_WORD: LINE_BREAK_ID}
        )
        self.counts = np.zeros(1, np.int64)  # occurrences of each id
        path.write_bytes(b"")

    def add_text(self, path: Path, split_mode: str) -> None:
        """Append a text file. It is read in blocks, because some corpora consist of a single line."""
        line_number = 1
        partial_word = ""
        with open_text(path) as file:
            while block := file.read(MAX_WORD_LENGTH):
                if "\0" in block:
                    line_number += block.count("\n", 0, block.index("\0"))
                    raise KgebertError(f"{path}, line {line_number}: not UTF-8 text; save it as UTF-8")
                text = partial_word + block
                if len(text) > MAX_WORD_LENGTH and re.match(rf"\S{{{MAX_WORD_LENGTH + 1}}}", text):
                    raise KgebertError(
                        f"{path}, line {line_number}: a word is longer than {MAX_WORD_LENGTH:,} characters"
                    )
                partial_word = "" if text[-1].isspace() else text.rsplit(maxsplit=1)[-1]
                self._add_words(text[: len(text) - len(partial_word)], split_mode)
                line_number += block.count("\n")
        self._add_words(partial_word + "\n", split_mode)

    def add_graph(self, graph: Graph) -> np.ndarray:
        """Append a line for each triple, such as `ice cream is found at freezer`. Returns the concepts' word ids."""
        texts = pl.concat([get_concept_texts(graph), pl.Series(graph.relation_phrases + [_LINE_BREAK_WORD])])
        words, offsets = split_words(texts)
        word_ids = self._encode_words(words.to_list())
        for chunk in split_into_chunks(len(graph.triples), _TRIPLES_PER_CHUNK):
            # Each triple becomes four indices into `texts`: head, relation, tail and line break.
            triples = graph.triples[chunk] + [0, len(graph), 0]
            line_breaks = np.full(len(triples), len(texts) - 1)
            text_indices = np.column_stack([triples, line_breaks]).ravel()
            starts = offsets[text_indices]
            self._append_ids(word_ids[concatenate_ranges(starts, offsets[text_indices + 1] - starts)])
        self._append_ids(np.array([LINE_BREAK_ID], np.int32))
        return word_ids[: offsets[len(graph)]]

    def build_vocabulary(self, min_count: int, required_ids: np.ndarray | None = None) -> tuple[pl.Series, np.ndarray]:
        """Return the words that occur `min_count` times or are required, most frequent first, and their ids."""
        keep_mask = self.counts >= min_count
        if required_ids is not None:
            keep_mask[required_ids] = True
        keep_mask[LINE_BREAK_ID] = False
        word_ids = np.flatnonzero(keep_mask)
        word_ids = word_ids[np.argsort(-self.counts[word_ids], kind="stable")]
        return pl.Series(list(self.word_ids), dtype=pl.String).gather(word_ids), word_ids

    def _add_words(self, text: str, split_mode: str) -> None:
        text = text.replace("\n", f" {_LINE_BREAK_WORD} ")
        if split_mode == "words":
            words = _WORD_PATTERN.findall(unicodedata.normalize("NFC", text).lower().replace("’", "'"))
        else:
            words = text.split()
        self._append_ids(self._encode_words(words))

    def _encode_words(self, words: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.word_ids.__getitem__, words), np.int32)

    def _append_ids(self, word_ids: np.ndarray) -> None:
        counts = np.bincount(word_ids, minlength=len(self.word_ids))
        counts[: len(self.counts)] += self.counts
        self.counts = counts
        with self.path.open("ab") as file:
            file.write(word_ids.data)
