"""An undirected graph, and random walks on it."""

from typing import NamedTuple

import numpy as np

from ...base.jit import kernel, prefetch
from ...base.ragged import compute_offsets
from .jit_random import sample_integer


class Adjacency(NamedTuple):
    """Adjacency lists in CSR form."""

    indptr: np.ndarray
    neighbours: np.ndarray

    @classmethod
    def from_edges(cls, edges: np.ndarray, node_count: int) -> "Adjacency":
        """Build from non-empty (edge_count, 2) node ids. Duplicate edges count once."""
        left, right = edges.astype(np.int64).T
        keys = np.sort(np.concatenate([left * node_count + right, right * node_count + left]))
        heads, tails = np.divmod(keys[np.diff(keys, prepend=-1) != 0], node_count)
        return cls(compute_offsets(np.bincount(heads, minlength=node_count)), tails.astype(np.int32))

    @property
    def degree(self) -> np.ndarray:
        return np.diff(self.indptr)

    def sample_walks(self, start_nodes: np.ndarray, length: int, random_state: np.ndarray) -> np.ndarray:
        """Return (len(start_nodes), length) node ids. Each start node must have a neighbour."""
        walks = np.empty((len(start_nodes), length), np.int64)
        walks[:, 0] = start_nodes
        _extend_walks(*self, walks, random_state)
        return walks


@kernel
def _extend_walks(indptr: np.ndarray, neighbours: np.ndarray, walks: np.ndarray, random_state: np.ndarray) -> None:
    """Advance all walks in lockstep, so that their cache misses overlap."""
    for step in range(1, walks.shape[1]):
        for walk in range(len(walks)):
            node = walks[walk, step - 1]
            walks[walk, step] = indptr[node] + sample_integer(random_state, indptr[node + 1] - indptr[node])
            prefetch(neighbours, walks[walk, step])
        for walk in range(len(walks)):
            walks[walk, step] = neighbours[walks[walk, step]]
            prefetch(indptr, walks[walk, step])
