"""Co-occurrence counts, computed for one word at a time.

An inverted index of each word's positions turns counting into sums in one dense row, with no sort, hash table or merge.
The tokens, the index and the result are files, so memory holds only the vocabulary and one buffer.
"""

from pathlib import Path

import numpy as np

from ...base.jit import kernel
from ...base.ragged import compute_offsets
from .corpus import LINE_BREAK_ID, TokenStream
from .jit_random import create_random_state, sample_integer
from .training_loop import split_into_chunks

PAIR_DTYPE = np.dtype([("word", np.int32), ("other", np.int32), ("count", np.float32)])
BUFFER_SIZE = 1 << 22  # pairs, which are shuffled together

_LINE_BREAK, _DROPPED = -1, -2  # sentinels in place of a vocabulary index


def count_pairs(
    tokens: TokenStream,
    word_ids: np.ndarray,
    window: int,
    seed: int,
    temporary_directory: Path,
    grouped: bool = False,
) -> np.ndarray:
    """Return shuffled `PAIR_DTYPE` records with word <= other, both indices into `word_ids`.

    Two words at distance d add 1 / d, once in each direction. Words outside `word_ids` are removed before distances are
    measured, as in Stanford's tools. With `grouped`, pairs are grouped by their rarer word, so that training fetches
    its rows once. That order lowers the quality of vectors that are all trained from scratch.
    """
    vocabulary_size = len(word_ids)
    vocabulary_indices = np.full(len(tokens.counts), _DROPPED, np.int32)
    vocabulary_indices[word_ids] = np.arange(vocabulary_size)
    vocabulary_indices[LINE_BREAK_ID] = _LINE_BREAK
    with (temporary_directory / "text").open("wb") as file:
        for chunk in split_into_chunks(int(tokens.counts.sum()), BUFFER_SIZE):
            token_ids = np.fromfile(tokens.path, np.int32, chunk.stop - chunk.start, offset=4 * chunk.start)
            block = vocabulary_indices[token_ids]
            file.write(block[block != _DROPPED].data)
    text = _map_file(temporary_directory / "text", np.dtype(np.int32))

    offsets = compute_offsets(tokens.counts[word_ids])
    positions = _allocate_file(temporary_directory / "places", offsets[-1])
    _build_inverted_index(text, offsets[:-1].copy(), positions)

    rng = np.random.default_rng([seed, 1])
    pending_words = rng.permutation(vocabulary_size)
    buffer = np.empty(BUFFER_SIZE + vocabulary_size, PAIR_DTYPE)
    sums = np.zeros(vocabulary_size)
    with (temporary_directory / "pairs").open("wb") as file:
        while len(pending_words):
            word_count, pair_count = _fill_pair_buffer(text, positions, offsets, pending_words, window, sums, buffer)
            if not grouped:
                _shuffle_pairs(buffer[:pair_count], create_random_state(rng))
            file.write(buffer[:pair_count].data)
            pending_words = pending_words[word_count:]
    return _map_file(temporary_directory / "pairs", PAIR_DTYPE)


def _map_file(path: Path, dtype: np.dtype) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "c")) if path.stat().st_size else np.empty(0, dtype)


def _allocate_file(path: Path, size: int) -> np.ndarray:
    """Map (size + 1,) int64 zeros. They are written first, so a full disk raises OSError instead of crashing later."""
    with path.open("wb") as file:
        for chunk in split_into_chunks(size + 1, BUFFER_SIZE):
            file.write(bytes(8 * (chunk.stop - chunk.start)))
    return np.asarray(np.memmap(path, np.int64, "r+"))


@kernel
def _build_inverted_index(text: np.ndarray, write_offsets: np.ndarray, positions: np.ndarray) -> None:
    for position in range(len(text)):
        if text[position] != _LINE_BREAK:
            positions[write_offsets[text[position]]] = position
            write_offsets[text[position]] += 1


@kernel
def _fill_pair_buffer(
    text: np.ndarray,
    positions: np.ndarray,
    offsets: np.ndarray,
    words: np.ndarray,
    window: int,
    sums: np.ndarray,
    buffer: np.ndarray,
) -> tuple[int, int]:
    """Count the pairs of `words` while `buffer` has capacity for another word. Returns (word count, pair count)."""
    word_count = pair_count = 0
    while word_count < len(words) and pair_count + len(sums) <= len(buffer):
        word = words[word_count]
        first_pair = pair_count
        for position in positions[offsets[word] : offsets[word + 1]]:
            for direction in (-1, 1):
                for distance in range(1, window + 1):
                    # `text` ends with a line break, which index -1 also reads.
                    other = text[position + direction * distance]
                    if other == _LINE_BREAK:
                        break
                    if other <= word:
                        if sums[other] == 0:
                            buffer[pair_count].word = other
                            pair_count += 1
                        sums[other] += 1 / distance
        for pair in buffer[first_pair:pair_count]:
            pair.other = word
            pair.count = sums[pair.word]
            sums[pair.word] = 0
        word_count += 1
    return word_count, pair_count


@kernel
def _shuffle_pairs(pairs: np.ndarray, random_state: np.ndarray) -> None:
    """Fisher-Yates shuffle, in place."""
    for index in range(len(pairs) - 1, 0, -1):
        left = pairs[index]
        right = pairs[sample_integer(random_state, index + 1)]
        left.word, right.word = right.word, left.word
        left.other, right.other = right.other, left.other
        left.count, right.count = right.count, left.count
