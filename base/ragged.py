"""Ragged arrays: segments of unequal length, concatenated in one flat array."""

import numpy as np


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return (segments + 1,) offsets: the start of each segment, then the end of the last."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def compute_segment_ids(lengths: np.ndarray) -> np.ndarray:
    """Return the (items,) index of each item's segment."""
    return np.arange(len(lengths)).repeat(lengths)


def concatenate_ranges(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(start, start + length)` over `starts` and `lengths`."""
    indices = (starts - lengths.cumsum(dtype=np.int64) + lengths).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def find_run_offsets(keys: np.ndarray) -> np.ndarray:
    """Return the (runs + 1,) offsets of the runs of consecutive equal `keys`."""
    is_boundary = np.ones(len(keys) + 1, bool)
    is_boundary[1:-1] = keys[1:] != keys[:-1]
    return np.flatnonzero(is_boundary)


def sum_segments(rows: np.ndarray, segment_ids: np.ndarray, segment_count: int) -> np.ndarray:
    """Sum (items, dim) `rows` by ascending `segment_ids` into a (segment_count, dim) float32 matrix."""
    run_starts = find_run_offsets(segment_ids)[:-1]
    totals = np.zeros((segment_count, rows.shape[1]), np.float32)
    totals[segment_ids[run_starts]] = np.add.reduceat(rows, run_starts)  # `np.add.at` is slow on whole rows
    return totals


def split_by_budget(sizes: np.ndarray, budget: int) -> list[slice]:
    """Return consecutive slices whose `sizes` sum to at most `budget`. A larger item gets a slice of its own."""
    offsets = compute_offsets(sizes)
    chunks = []
    start = 0
    while start < len(sizes):
        end_within_budget = int(np.searchsorted(offsets, offsets[start] + budget, "right")) - 1
        end = max(start + 1, end_within_budget)
        chunks.append(slice(start, end))
        start = end
    return chunks


def build_padded_indices(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each segment's flat indices as a row, and a mask that is false for padding: both (segments, max_length).

    A row is padded by repeating its last index.
    """
    columns = np.arange(lengths.max())
    indices = compute_offsets(lengths)[:-1, None] + np.minimum(columns, lengths[:, None] - 1)
    return indices, columns < lengths[:, None]


def join_on_keys(query_keys: np.ndarray, item_keys: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Inner join: for every match of `query_keys` with `item_keys`, return the query's index and the item."""
    order = np.argsort(item_keys, kind="stable")
    sorted_keys = item_keys[order]
    starts = np.searchsorted(sorted_keys, query_keys)
    match_counts = np.searchsorted(sorted_keys, query_keys, "right") - starts
    return compute_segment_ids(match_counts), items[order[concatenate_ranges(starts, match_counts)]]
