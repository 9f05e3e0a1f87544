"""Cosine similarity between the rows of a matrix."""

import numpy as np

_PAIRS_PER_CHUNK = 512  # their rows fit in the CPU cache
_MIN_NORM = 1e-12
_INDEX_BITS = 32
_INDEX_MASK = (1 << _INDEX_BITS) - 1


def normalize_rows(rows: np.ndarray) -> np.ndarray:
    """Scale each row of a (count, dim) matrix to unit L2 norm. A zero row stays zero."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), _MIN_NORM)


def compute_pair_cosines(unit_rows: np.ndarray, left_indices: np.ndarray, right_indices: np.ndarray) -> np.ndarray:
    """Return the (pairs,) dot products of `unit_rows[left_indices]` and `unit_rows[right_indices]`.

    The indices are int64. A repeated pair is computed once.
    """
    pair_keys, inverse = np.unique(left_indices << _INDEX_BITS | right_indices, return_inverse=True)
    chunks = np.split(pair_keys, range(_PAIRS_PER_CHUNK, len(pair_keys), _PAIRS_PER_CHUNK))
    cosines = [
        np.einsum("ij,ij->i", unit_rows.take(chunk >> _INDEX_BITS, 0), unit_rows.take(chunk & _INDEX_MASK, 0))
        for chunk in chunks
    ]
    return np.concatenate(cosines)[inverse]
