"""PageRank of the searched graph. No stage reads it, so it is computed on demand."""

import numpy as np

_PAGERANK_MAX_ITERATIONS = 100
_PAGERANK_TOLERANCE = 1e-4  # relative L1 change in one iteration


def compute_pagerank(adjacency: np.ndarray, degree: np.ndarray, damping: float = 0.85) -> np.ndarray:
    """Return (concepts,) PageRank over distinct neighbours, by power iteration, with an L1 error of about 1e-4.

    igraph's takes 10 to 30 times as long, mostly to copy the edges (benchmarks/large_graph.py), so it is not used.
    """
    edge_weights = (damping / np.maximum(degree, 1)).astype(np.float32)
    # Dangling concepts distribute their rank uniformly, as teleportation does, so both only scale the solution.
    rank = np.where(degree > 0, 1 / (1 - damping), 1).astype(np.float32)
    for _ in range(_PAGERANK_MAX_ITERATIONS):
        previous_rank = rank
        rank = adjacency @ (rank * edge_weights) + 1
        if np.abs(rank - previous_rank).sum() < _PAGERANK_TOLERANCE * rank.sum():
            break
    return rank / rank.sum()
