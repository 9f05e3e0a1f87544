"""DeepWalk on one paragraph's graph, within the embedding space of the whole graph.

It is plain skip-gram, one pair at a time. Trained readers depend on these exact vectors, so the order of the random
draws must not change.
"""

import numpy as np

from ...base.jit import kernel, vectorised
from .aligned_matrices import allocate_aligned
from .jit_random import build_sampling_table, create_random_state, sample_integer
from .random_walks import Adjacency
from .sigmoid import sigmoid

_WALKS_PER_NODE = 2
_WALK_LENGTH = 8
_WINDOW = 2
_LEARNING_RATE = np.float32(0.1)
_TARGET_NORM = 3.0  # initial vectors are scaled to this RMS norm, so that the learning rate suits any space
_ANCHOR_UPDATE_SCALE = 0.25
_NOISE_EXPONENT = 0.75  # word2vec's noise distribution
_NOISE_ENTRIES_PER_NODE = 16


def train_anchored_deepwalk(
    initial_vectors: np.ndarray, edges: np.ndarray, anchor_mask: np.ndarray, seed: int
) -> np.ndarray:
    """Return (node_count, dim) `initial_vectors`, moved towards their neighbours along (edge_count, 2) `edges`.

    The update of a node in `anchor_mask` is scaled by `_ANCHOR_UPDATE_SCALE`, and an isolated node is unchanged.
    Context vectors start at zero, so every result is a linear combination of `initial_vectors`.
    """
    node_count, dim = initial_vectors.shape
    if edges.size and not 0 <= edges.min() <= edges.max() < node_count:
        raise ValueError(f"an edge names a node outside 0 to {node_count - 1}")
    if not edges.size or not initial_vectors.any():
        return initial_vectors.copy()
    graph = Adjacency.from_edges(edges, node_count)
    scale = np.float32(_TARGET_NORM * np.sqrt(node_count)) / np.sqrt(np.square(initial_vectors).sum())
    scaled_vectors = initial_vectors * scale
    node_vectors = allocate_aligned(node_count, dim)
    node_vectors[:, :dim] = scaled_vectors
    context_vectors = allocate_aligned(node_count, dim)

    rng = np.random.default_rng(seed)
    start_nodes = rng.permutation(np.tile(np.flatnonzero(graph.degree), _WALKS_PER_NODE))
    noise_table = build_sampling_table(graph.degree**_NOISE_EXPONENT, _NOISE_ENTRIES_PER_NODE * node_count)
    # One negative per step. With more negatives than neighbours, a short run mostly moves all nodes in one direction.
    targets = np.zeros((_WALK_LENGTH, 2), np.int32)
    workspace = allocate_aligned(2, dim)
    random_state = create_random_state(rng)
    _train_walks(node_vectors, context_vectors, *graph, noise_table, start_nodes, targets, workspace, random_state)
    update_scales = np.where(anchor_mask, _ANCHOR_UPDATE_SCALE, 1).astype(np.float32)
    return initial_vectors + (node_vectors[:, :dim] - scaled_vectors) * (update_scales / scale)[:, None]


@kernel
def _train_walks(
    node_vectors: np.ndarray,
    context_vectors: np.ndarray,
    indptr: np.ndarray,
    neighbours: np.ndarray,
    noise_table: np.ndarray,
    start_nodes: np.ndarray,
    targets: np.ndarray,
    workspace: np.ndarray,
    random_state: np.ndarray,
) -> None:
    """Sample and train one walk from each start node. A row of `targets` holds one step: its node and its negative."""
    for node in start_nodes:
        for step in range(_WALK_LENGTH):
            targets[step, 0] = node
            targets[step, 1] = noise_table[sample_integer(random_state, len(noise_table))]
            node = neighbours[indptr[node] + sample_integer(random_state, indptr[node + 1] - indptr[node])]
        for step in range(_WALK_LENGTH):
            radius = 1 + sample_integer(random_state, _WINDOW)
            for other_step in range(max(step - radius, 0), min(step + radius + 1, _WALK_LENGTH)):
                if other_step != step:
                    _update_pair(node_vectors[targets[other_step, 0]], context_vectors, targets[step], workspace)


@vectorised
def _update_pair(vector: np.ndarray, context_vectors: np.ndarray, rows: np.ndarray, workspace: np.ndarray) -> None:
    """One SGD step for `vector` against the positive context `rows[0]` and the negatives `rows[1:]`."""
    errors = workspace[0]
    old_vector = workspace[1]
    for slot in range(len(rows)):
        context = context_vectors[rows[slot]]
        dot = np.float32(0)
        for i in range(len(vector)):
            dot += vector[i] * context[i]
        errors[slot] = np.float32(slot == 0) - sigmoid(dot)
    for i in range(len(vector)):
        old_vector[i] = vector[i]
    for slot in range(len(rows)):
        context = context_vectors[rows[slot]]
        step_size = errors[slot] * _LEARNING_RATE
        for i in range(len(vector)):
            vector[i] += step_size * context[i]
            context[i] += step_size * old_vector[i]
