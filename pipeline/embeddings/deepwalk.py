"""DeepWalk, and the stage that trains it on the edges that the path search uses."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ...base.parallel import map_in_threads
from ..graph.index import Graph
from .jit_random import create_random_state, fill_uniform
from .random_walks import Adjacency
from .settings import DeepWalkSettings
from .skipgram import NEGATIVE_SOURCE_WALKS, SkipGramModel
from .training_loop import open_scratch_directory, run_epochs, split_into_chunks
from .validation_split import compute_match_auc, split_edges

_STEPS_PER_CHUNK = 20_000
_ROWS_PER_COPY = 1024
_MIN_WALKS, _MAX_WALKS = 5, 10  # per node and epoch, if `settings.walks` is 0


def build_embeddings(
    output_directory: Path, index_directory: Path, settings: DeepWalkSettings, jobs: int
) -> dict[str, Any]:
    """Write concepts.npy. A concept with no searchable edge gets a zero vector."""
    graph = Graph.open(index_directory)
    heads = graph.compute_heads()
    edges = np.column_stack([heads, graph.tails])[heads < graph.tails]
    train_mask, test_indices = split_edges(edges[:, 0], edges[:, 1], len(graph), settings.seed)
    with open_scratch_directory(output_directory) as scratch_directory:
        vectors, stats = train_vectors(edges[train_mask], len(graph), settings, jobs, scratch_directory)
        np.save(output_directory / "concepts.npy", vectors)
    head_vectors, tail_vectors = vectors[edges[test_indices].T]
    return stats | {"held_out": len(test_indices), "auc": compute_match_auc(head_vectors, tail_vectors)}


def train_vectors(
    edges: np.ndarray,
    node_count: int,
    settings: DeepWalkSettings,
    jobs: int,
    checkpoint_directory: Path | None = None,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return (node_count, dim) vectors and training stats for the undirected graph of (edge_count, 2) `edges`."""
    if not len(edges):
        return np.zeros((node_count, settings.dim), np.float32), {"steps": 0, "loss": None}
    graph = Adjacency.from_edges(edges, node_count)
    model = SkipGramModel.allocate_zeros(graph.degree, settings.dim)
    connected_nodes = np.flatnonzero(graph.degree)
    node_vectors = model.rows[: 2 * node_count : 2]
    initial_state = create_random_state(np.random.default_rng(settings.seed))
    fill_uniform(node_vectors, settings.dim, 1 / settings.dim, initial_state)
    node_vectors[graph.degree == 0] = 0
    walk_count = settings.walks or _choose_walk_count(graph.degree[connected_nodes].mean())
    round_count = settings.epochs * walk_count
    chunk_size = max(_STEPS_PER_CHUNK // settings.length, 4 * NEGATIVE_SOURCE_WALKS)
    chunks = split_into_chunks(len(connected_nodes), chunk_size)

    def train_round(round_index: int) -> float:
        """Train on one walk from every connected node."""
        start_nodes = np.random.default_rng([settings.seed, round_index, 1]).permutation(connected_nodes)

        def train_chunk(chunk: slice) -> float:
            random_state = create_random_state(np.random.default_rng([settings.seed, round_index, 2, chunk.start]))
            round_fraction = (chunk.start + chunk.stop) / 2 / len(start_nodes)
            remaining_fraction = 1 - (round_index + round_fraction) / round_count
            walks = graph.sample_walks(start_nodes[chunk], settings.length, random_state)
            return model.train_walks(walks, settings, remaining_fraction, random_state)

        return fmean(map_in_threads(train_chunk, chunks, jobs))

    _, loss = run_epochs("deepwalk", round_count, train_round, model, checkpoint_directory)
    # Compact the node vectors into the front of the model's own memory, since a copy would add half to the peak.
    vectors = model.rows.ravel()[: node_count * settings.dim].reshape(node_count, settings.dim)
    for chunk in split_into_chunks(node_count, _ROWS_PER_COPY):
        vectors[chunk] = node_vectors[chunk, : settings.dim]
    return vectors, {"steps": round_count * len(connected_nodes) * settings.length, "loss": loss}


def _choose_walk_count(mean_degree: float) -> int:
    """A node's vector depends on how often walks traverse its edges, so a sparse graph needs fewer walks per node."""
    return int(np.clip(round(mean_degree), _MIN_WALKS, _MAX_WALKS))
