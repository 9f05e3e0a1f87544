"""An index from sequences of tokens to the names that consist of them or contain them."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....base.ragged import compute_offsets, compute_segment_ids, concatenate_ranges
from .words import tokenize_lines

IGNORED_TOKENS = ("the", "'s")  # left out of every key, so a name matches with or without them
MAX_PARTIAL_NAME_LENGTH = 6  # in tokens; the parts of longer names are not indexed
_NEIGHBOR_RADIUS = 128
_HASH_MASK = (1 << 64) - 1


class NameIndex:
    """Sorted arrays only, so a lookup is a binary search.

    The hash of a sequence is the sum of its tokens' hashes, which does not depend on their order. A key holds the high
    bits of a hash above the row of a name. Callers compare `get_tokens(row)` with the tokens that they looked up.
    """

    def __init__(self, names: pa.Array, has_parts: np.ndarray) -> None:
        """Index `names` by row. `has_parts` is the (names,) mask of those that may also be found by a part."""
        self._vocabulary, token_ids, rows = _tokenize_names(names)
        is_significant = ~np.isin(token_ids, [self.find_token(token) for token in IGNORED_TOKENS])
        self._token_ids = token_ids[is_significant]
        lengths = np.bincount(rows[is_significant], minlength=len(names))
        self._offsets = compute_offsets(lengths)
        self.max_length = int(lengths.max(initial=0))

        is_alphabetic = pc.utf8_is_alpha(self._vocabulary)
        self._reversed_vocabulary = pc.utf8_reverse(self._vocabulary.filter(is_alphabetic)).sort()

        self._token_hashes = np.random.default_rng(0).integers(1 << 64, size=len(self._vocabulary), dtype=np.uint64)
        self._row_mask = np.uint64((1 << len(names).bit_length()) - 1)
        self._whole_keys, self._part_keys = self._build_keys(lengths, has_parts)

    def find_token(self, token: str) -> int:
        """Return the id of `token`, or -1 if no name has it."""
        index = _bisect_strings(self._vocabulary, token)
        return index if index < len(self._vocabulary) and self._vocabulary[index].as_py() == token else -1

    def list_neighbor_tokens(self, token: str) -> list[str]:
        """Return a bounded number of tokens: those that share the longest prefixes or suffixes with `token`."""
        by_prefix = _slice_neighbors(self._vocabulary, token)
        by_suffix = pc.utf8_reverse(_slice_neighbors(self._reversed_vocabulary, token[::-1]))
        return pa.concat_arrays([by_prefix, by_suffix]).unique().to_pylist()

    def get_token_hash(self, token_id: int) -> int:
        return int(self._token_hashes[token_id])

    def get_token_text(self, token_id: int) -> str:
        return self._vocabulary[token_id].as_py()

    def get_tokens(self, row: int) -> tuple[int, ...]:
        """Return the ids of the tokens of the name in `row`, without IGNORED_TOKENS."""
        return tuple(self._token_ids[self._offsets[row] : self._offsets[row + 1]].tolist())

    def count_rows(self, hashes: Sequence[int], is_partial: bool) -> np.ndarray:
        """Return, for each of `hashes`, the number of rows that `find_rows` returns."""
        starts, ends = self._find_ranges(hashes, is_partial)
        return ends - starts

    def find_rows(self, sequence_hash: int, is_partial: bool, max_count: int | None = None) -> list[int]:
        """Return the ascending rows of the names that have, or with `is_partial` have a part with, `sequence_hash`."""
        (start,), (end,) = self._find_ranges([sequence_hash], is_partial)
        keys = self._part_keys if is_partial else self._whole_keys
        return (keys[start:end][:max_count] & self._row_mask).tolist()

    def _find_ranges(self, hashes: Sequence[int], is_partial: bool) -> tuple[np.ndarray, np.ndarray]:
        keys = self._part_keys if is_partial else self._whole_keys
        high_bits = np.array([value & _HASH_MASK for value in hashes], np.uint64) & ~self._row_mask
        return keys.searchsorted(high_bits), keys.searchsorted(high_bits | self._row_mask, "right")

    def _build_keys(self, lengths: np.ndarray, has_parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted keys of whole names, and of their prefixes, their suffixes and their two outer tokens."""
        token_hashes = self._token_hashes[self._token_ids]
        prefix_sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(token_hashes)])
        starts, ends = self._offsets[:-1], self._offsets[1:]

        def pack_keys(hashes: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return hashes & ~self._row_mask | rows.astype(np.uint64)

        rows = np.flatnonzero(lengths)
        whole_keys = pack_keys(prefix_sums[ends[rows]] - prefix_sums[starts[rows]], rows)

        rows = np.flatnonzero(has_parts & (lengths > 2) & (lengths <= MAX_PARTIAL_NAME_LENGTH))
        part_keys = [pack_keys(token_hashes[starts[rows]] + token_hashes[ends[rows] - 1], rows)]
        for part_length in range(1, MAX_PARTIAL_NAME_LENGTH):
            rows = np.flatnonzero(has_parts & (lengths > part_length) & (lengths <= MAX_PARTIAL_NAME_LENGTH))
            for part_starts in (starts[rows], ends[rows] - part_length):
                part_keys.append(pack_keys(prefix_sums[part_starts + part_length] - prefix_sums[part_starts], rows))
        return np.sort(whole_keys), np.sort(np.concatenate(part_keys))


def _tokenize_names(names: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Return the sorted vocabulary of `names`, and for each occurrence of a token its id and the row of its name.

    No token spans white space, so each distinct chunk between spaces is tokenized once.
    """
    chunk_lists = pc.utf8_split_whitespace(pc.replace_substring(names.cast(pa.large_string()), "_", " "))
    chunks = chunk_lists.flatten().dictionary_encode()
    is_simple = pc.ascii_is_alnum(chunks.dictionary).to_numpy(zero_copy_only=False)
    complex_tokens, complex_counts = _tokenize_chunks(chunks.dictionary.filter(~is_simple).to_pylist())
    simple_tokens = pc.ascii_lower(chunks.dictionary.filter(is_simple))
    tokens = pa.concat_arrays([simple_tokens, complex_tokens]).dictionary_encode()
    order = pc.sort_indices(tokens.dictionary).to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))

    token_counts = np.ones(len(is_simple), np.int64)
    token_counts[~is_simple] = complex_counts
    token_starts = np.empty(len(is_simple), np.int64)
    token_starts[is_simple] = np.arange(len(simple_tokens))
    token_starts[~is_simple] = len(simple_tokens) + compute_offsets(complex_counts)[:-1]

    chunk_ids = chunks.indices.to_numpy()
    chunk_rows = compute_segment_ids(pc.list_value_length(chunk_lists).to_numpy())
    token_indices = concatenate_ranges(token_starts[chunk_ids], token_counts[chunk_ids])
    token_ids = ranks[tokens.indices.to_numpy()][token_indices]
    return tokens.dictionary.take(order), token_ids, np.repeat(chunk_rows, token_counts[chunk_ids])


def _tokenize_chunks(chunks: list[str]) -> tuple[pa.Array, np.ndarray]:
    """Return the concatenated tokens of `chunks`, and the (chunks,) token counts. One call tokenizes them all."""
    text = pa.array([tokenize_lines("\n".join([*chunks, ""]))], pa.large_string())
    tokens = pc.split_pattern(text, " ").flatten()
    tokens = tokens.filter(pc.not_equal(tokens, ""))
    is_newline = pc.equal(tokens, "\n").to_numpy(zero_copy_only=False)
    return tokens.filter(~is_newline), np.diff(np.flatnonzero(is_newline), prepend=-1) - 1


def _bisect_strings(sorted_strings: pa.LargeStringArray, text: str) -> int:
    """Return the insertion index of `text`. Reading the buffers is several times faster than creating scalars."""
    _, offset_buffer, data_buffer = sorted_strings.buffers()
    offsets, data = memoryview(offset_buffer).cast("q"), memoryview(data_buffer)
    return bisect_left(
        range(len(sorted_strings)),
        text.encode(errors="replace"),
        key=lambda index: data[offsets[index] : offsets[index + 1]].tobytes(),
    )


def _slice_neighbors(sorted_strings: pa.LargeStringArray, text: str) -> pa.Array:
    return sorted_strings.slice(max(_bisect_strings(sorted_strings, text) - _NEIGHBOR_RADIUS, 0), 2 * _NEIGHBOR_RADIUS)
