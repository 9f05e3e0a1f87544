"""Splitting of texts into words, and the stored table of word vectors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ...base.errors import KgebertError
from ...base.ragged import compute_offsets
from ..graph.index import Graph
from ..graph.stored_arrays import map_arrays


def get_concept_texts(graph: Graph) -> pl.Series:
    """Return the display names without brackets or commas, and with `BarnOwl` as two words but `McDonald` as one."""
    return pl.Series(graph.display).str.replace_all(r"(\p{Ll}{2})(\p{Lu})|[()\[\],]", "${1} ${2}")


def split_words(texts: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Return the concatenated lower-case words of all `texts`, and their (len(texts) + 1,) offsets."""
    word_lists = texts.str.to_lowercase().str.extract_all(r"[^\s_-]+")
    lengths = word_lists.list.len()
    return word_lists.filter(lengths > 0).explode().drop_nulls(), compute_offsets(lengths.to_numpy())


@dataclass(frozen=True)
class WordVectors:
    words: pl.Series  # sorted, so that `open` builds no hash table
    vectors: np.ndarray  # (word_count, dim) float32
    pretrained: np.ndarray  # (word_count,) bool: false for a word that was trained on the graph

    @classmethod
    def open(cls, directory: Path) -> "WordVectors":
        (vectors,) = map_arrays(directory, ["words"])
        try:
            table = pl.read_ipc(directory / "words.arrow")
        except (OSError, pl.exceptions.PolarsError) as error:
            raise KgebertError(f"{directory}: words.arrow is missing or damaged ({error})") from None
        if len(table) != len(vectors):
            raise KgebertError(f"{directory}: its words and vectors differ in number; rebuild it with --force")
        pretrained = table.get_column("pretrained", default=None)  # version 1 lacks this column
        return cls(table["word"], vectors, np.zeros(len(table), bool) if pretrained is None else pretrained.to_numpy())

    @staticmethod
    def save(directory: Path, words: pl.Series, vectors: np.ndarray, pretrained_count: int = 0) -> None:
        """Write words.arrow and words.npy. The first `pretrained_count` words are marked as pretrained."""
        order = words.arg_sort()
        table = pl.DataFrame({"word": words.gather(order), "pretrained": order < pretrained_count})
        table.write_ipc(directory / "words.arrow")
        np.save(directory / "words.npy", vectors[order.to_numpy()])

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    def pool_texts(self, texts: list[str] | pl.Series) -> np.ndarray:
        """Return (len(texts), dim): the mean vector of each text's in-vocabulary words, or zeros if it has none."""
        from scipy.sparse import csr_array

        words, offsets = split_words(pl.Series(texts, dtype=pl.String))
        rows = self.words.search_sorted(words).clip(upper_bound=len(self.words) - 1)
        in_vocabulary = (self.words.gather(rows) == words).to_numpy()
        offsets = compute_offsets(in_vocabulary)[offsets]
        word_counts = np.diff(offsets)
        weights = np.repeat(1 / np.maximum(word_counts, 1), word_counts).astype(np.float32)
        shape = (len(word_counts), len(self.words))
        return csr_array((weights, rows.to_numpy()[in_vocabulary], offsets), shape) @ self.vectors
