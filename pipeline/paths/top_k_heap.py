"""A bounded heap of the top-k paths, for compiled code.

A path is a row of ROW_WIDTH integers: its number of hops, its concepts, then the index in `ScoredEdges` of each hop,
complemented with ~ if the search traversed it backwards.
Paths of equal length are ranked by descending score, and ties by the lexicographic order of their concept ids.
"""

from typing import NamedTuple

import numpy as np

from ...base.jit import inlined
from ..settings import MAX_HOPS

LENGTH_COLUMN = 0
CONCEPT_COLUMN = 1
HOP_COLUMN = CONCEPT_COLUMN + MAX_HOPS + 1
ROW_WIDTH = HOP_COLUMN + MAX_HOPS


class PathHeap(NamedTuple):
    """A min-heap: the worst path is the root. A key has the score's bits in its high half and the row's slot below."""

    keys: np.ndarray  # (capacity,) int64
    rows: np.ndarray  # (capacity, ROW_WIDTH) int32

    @classmethod
    def allocate(cls, capacity: int) -> "PathHeap":
        return cls(np.empty(capacity, np.int64), np.empty((capacity, ROW_WIDTH), np.int32))


@inlined
def unpack_score(key: int) -> np.float32:
    return np.int32(key >> 32).view(np.float32)


@inlined
def unpack_slot(key: int) -> int:
    return key & 0xFFFFFFFF


@inlined
def _has_greater_concepts(rows: np.ndarray, slot: int, other_rows: np.ndarray, other_slot: int) -> bool:
    for column in range(CONCEPT_COLUMN, CONCEPT_COLUMN + rows[slot, LENGTH_COLUMN] + 1):
        if rows[slot, column] != other_rows[other_slot, column]:
            return rows[slot, column] > other_rows[other_slot, column]
    return False


@inlined
def _is_worse(rows: np.ndarray, key: int, other_key: int) -> bool:
    if (key ^ other_key) >> 32:
        return key < other_key
    return _has_greater_concepts(rows, unpack_slot(key), rows, unpack_slot(other_key))


@inlined
def _sift_down(keys: np.ndarray, rows: np.ndarray, size: int, index: int, key: int) -> None:
    while 2 * index + 1 < size:
        child = 2 * index + 1
        if child + 1 < size:
            child += _is_worse(rows, keys[child + 1], keys[child])
        if not _is_worse(rows, keys[child], key):
            break
        keys[index] = keys[child]
        index = child
    keys[index] = key


@inlined
def _heapify(keys: np.ndarray, rows: np.ndarray, size: int) -> None:
    for index in range(size // 2 - 1, -1, -1):
        _sift_down(keys, rows, size, index, keys[index])


@inlined
def push_path(heap: PathHeap, size: int, capacity: int, score: float, paths: np.ndarray, row: int) -> int:
    """Insert `paths[row]` if it is among the best `capacity` so far, and return the new size.

    The heap order is established only when the heap becomes full.
    """
    keys, rows = heap
    score_bits = np.int64(np.float32(score).view(np.int32))
    slot = size
    if size == capacity:
        slot = unpack_slot(keys[0])
        if score_bits < keys[0] >> 32 or (
            score_bits == keys[0] >> 32 and _has_greater_concepts(paths, row, rows, slot)
        ):
            return size
    for column in range(ROW_WIDTH):
        rows[slot, column] = paths[row, column]
    if size == capacity:
        _sift_down(keys, rows, size, 0, score_bits << 32 | slot)
        return size
    keys[size] = score_bits << 32 | slot
    if size + 1 == capacity:
        _heapify(keys, rows, capacity)
    return size + 1


@inlined
def get_pruning_threshold(heap: PathHeap, size: int, capacity: int, threshold: np.float32) -> np.float32:
    """Return the score below which a path is rejected: `threshold`, or the worst score of a full heap if higher."""
    return max(threshold, unpack_score(heap.keys[0])) if size == capacity else threshold


@inlined
def sort_heap(heap: PathHeap, size: int) -> None:
    """Sort the keys in place, best first."""
    keys, rows = heap
    _heapify(keys, rows, size)
    for last in range(size - 1, 0, -1):
        key = keys[last]
        keys[last] = keys[0]
        _sift_down(keys, rows, last, 0, key)
