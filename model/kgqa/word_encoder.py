"""Vectors for the words of questions and for names, from the frozen encoder and from character trigrams."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...base.errors import KgebertError
from ..device import summarize_error
from ..encoders.token_encoder import TokenEncoder
from .mention import Word

STATE_COUNT = 3
_TRIGRAM_DIMENSION = 256
_MAX_CACHED_TEXTS = 200_000
_DIGITS = re.compile(r"\d+")


class EncodedQuestion(NamedTuple):
    text: str
    words: list[Word]
    # (1 + words, STATE_COUNT, dimension) float16 unit vectors: the word alone, then in context at an early layer and at
    # the last. Position 0 holds the means over the question.
    states: np.ndarray


class WordEncoder:
    def __init__(self, source: str) -> None:
        try:
            self.token_encoder = TokenEncoder(source)
        except Exception as error:  # the hub, safetensors and tokenizers each have their own exception types
            raise KgebertError(f"model.encoder: {source} cannot be loaded: {summarize_error(error)}") from None
        self.dimension = self.token_encoder.dimension
        self.text_vectors: dict[str, np.ndarray] = {}  # a cache, in float16

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return (texts, dimension) unit vectors."""
        if len(self.text_vectors) > _MAX_CACHED_TEXTS:
            self.text_vectors = {}
        if uncached_texts := sorted(set(texts).difference(self.text_vectors)):
            vectors = self.token_encoder.encode_texts(uncached_texts).astype(np.float16)
            self.text_vectors.update(zip(uncached_texts, vectors, strict=True))
        return np.array([self.text_vectors[text] for text in texts], np.float32).reshape(-1, self.dimension)

    def encode_questions(self, texts: Sequence[str], word_lists: Sequence[list[Word]]) -> list[EncodedQuestion]:
        """The encoder reads the words without their case and punctuation, so that neither changes an answer."""
        token_lists = [[word.text.lower() for word in words] for words in word_lists]
        encodings = self.token_encoder.tokenizer.encode_batch(token_lists, is_pretokenized=True)
        # One vector serves all the numbers of one shape.
        word_vectors = self.encode_texts([_DIGITS.sub("2", token) for tokens in token_lists for token in tokens])
        word_offsets = np.cumsum([0, *map(len, token_lists)])
        states: dict[int, np.ndarray] = {}
        for rows, hidden_states in self.token_encoder.iter_hidden_states([encoding.ids for encoding in encodings]):
            early_states = hidden_states[len(hidden_states) // 3].numpy()
            last_states = hidden_states[-1].numpy()
            for row, early, last in zip(rows, early_states, last_states, strict=True):
                positions = np.arange(len(token_lists[row]) + 1)[:, None]
                token_positions = np.array([0 if index is None else index + 1 for index in encodings[row].word_ids])
                pooling = ((positions == token_positions) | (positions == 0)).astype(np.float32)  # (positions, tokens)
                in_context = pooling @ last
                alone = np.vstack([in_context[:1], word_vectors[word_offsets[row] : word_offsets[row + 1]]])
                states[row] = normalize_rows(np.stack([alone, pooling @ early, in_context], 1)).astype(np.float16)
        return [EncodedQuestion(text, word_lists[row], states[row]) for row, text in enumerate(texts)]


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)


def encode_spellings(texts: Sequence[str]) -> np.ndarray:
    """Return (texts, _TRIGRAM_DIMENSION) unit vectors of hashed character trigrams."""
    return np.array([_encode_spelling(text.lower()) for text in texts], np.float32).reshape(-1, _TRIGRAM_DIMENSION)


@lru_cache(1 << 14)
def _encode_spelling(text: str) -> np.ndarray:
    """The end of `text` is not marked, so that an inflected word stays close to its stem."""
    padded = f"  {text}"
    buckets = [zlib.crc32(padded[start : start + 3].encode(errors="replace")) for start in range(len(text))]
    counts = np.bincount(np.array(buckets, np.int64) % _TRIGRAM_DIMENSION, minlength=_TRIGRAM_DIMENSION)
    return normalize_rows(counts.astype(np.float32))
