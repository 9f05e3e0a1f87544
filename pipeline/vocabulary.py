"""Selects the pretrained word vectors that parsed texts need."""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from ..bundle.shard import Vocabulary
from .embeddings.word_table import WordVectors


def extract_lemmas(parses: pa.Table) -> pa.Array:
    """Return the distinct lemmas of the tokens in `parses`, lower-cased."""
    return pc.utf8_lower(parses["tokens"].combine_chunks().flatten().field("lemma").unique())


def build_vocabulary(word_vectors: WordVectors, lemmas: Iterable[pa.Array]) -> Vocabulary:
    """Return the sorted `lemmas` that have a pretrained vector in `word_vectors`, with those vectors."""
    requested_words = pl.Series(pa.concat_arrays(lemmas), dtype=pl.String).unique().sort()
    rows = word_vectors.words.search_sorted(requested_words).clip(upper_bound=len(word_vectors.words) - 1)
    is_in_table = (word_vectors.words.gather(rows) == requested_words).to_numpy()
    has_vector = is_in_table & word_vectors.pretrained[rows.to_numpy()]
    words = pa.array(requested_words.filter(has_vector).to_list(), pa.string())
    return Vocabulary(words, np.array(word_vectors.vectors[rows.to_numpy()[has_vector]]))
