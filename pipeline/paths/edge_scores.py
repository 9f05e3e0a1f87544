"""The scored graph that the path search traverses. A hop merges all edges from one concept to one neighbour."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit

from ...base.cosines import normalize_rows
from ...base.errors import KgebertError
from ...base.ragged import compute_offsets
from ..graph.index import Graph
from ..graph.stored_arrays import check_csr, check_ids, map_arrays


class ScoredEdges(NamedTuple):
    """The hops in CSR form, each row sorted by descending score. The field names are part of the file names."""

    indptr: np.ndarray  # (concepts + 1,) int64
    neighbours: np.ndarray  # (hops,) int32, opened as uint32 so that kernels skip the negative-index check
    scores: np.ndarray  # (hops,) float32 from 0 to 1, the same in both directions
    edges: np.ndarray  # (hops, 2) int32: the hop's range in Graph.relations

    @classmethod
    def open(cls, directory: Path, graph: Graph) -> "ScoredEdges":
        scored_edges = cls(*map_arrays(directory, [f"hop_{name}" for name in cls._fields]))
        has_equal_lengths = len(scored_edges.neighbours) == len(scored_edges.scores) == len(scored_edges.edges)
        if len(scored_edges.indptr) != len(graph) + 1 or not has_equal_lengths:
            raise KgebertError(f"{directory}: does not belong to this graph; rebuild it with --force")
        check_csr(directory, scored_edges.indptr, scored_edges.neighbours)
        check_ids(directory, scored_edges.edges, len(graph.relations) + 1)
        return scored_edges._replace(neighbours=scored_edges.neighbours.view(np.uint32))


def build_scored_edges(transe_directory: Path, index_directory: Path) -> None:
    """Score every hop once and store it beside the TransE vectors, so that the search reads no vectors."""
    scored_edges = score_hops(Graph.open(index_directory), *map_arrays(transe_directory, ("concepts", "relations")))
    for name, array in scored_edges._asdict().items():
        np.save(transe_directory / f"hop_{name}.npy", array)


def score_hops(graph: Graph, concept_vectors: np.ndarray, relation_vectors: np.ndarray) -> ScoredEdges:
    """Score each hop with the maximum of (1 + cos(relation, tail - head)) / 2 over its edges.

    `concept_vectors` is (concepts, dim), and `relation_vectors` is (forward relations, dim).
    """
    relation_count = len(graph.relation_names)
    if len(concept_vectors) != len(graph) or relation_vectors.shape != (relation_count, concept_vectors.shape[1]):
        raise KgebertError("the TransE vectors do not belong to this graph")
    heads = graph.compute_heads()
    directions = normalize_rows(relation_vectors)
    edge_scores = _score_edges(heads, graph.tails, graph.relations, concept_vectors, directions, graph.symmetric)
    first_edges = np.flatnonzero(graph.compute_first_edge_mask())
    scores = np.maximum.reduceat(edge_scores, first_edges)
    # Sort by head, then by descending score. Non-negative floats have the same order as their bit patterns.
    order = np.argsort((heads[first_edges].astype(np.int64) << 32) - scores.view(np.int32), kind="stable")
    edge_ranges = np.column_stack([first_edges, np.r_[first_edges, len(heads)][1:]]).astype(np.int32)
    indptr = compute_offsets(graph.degree)
    return ScoredEdges(indptr, graph.tails[first_edges[order]], scores[order], edge_ranges[order])


@njit(cache=True, nogil=True, fastmath=True)
def _score_edges(
    heads: np.ndarray,
    tails: np.ndarray,
    relations: np.ndarray,
    concept_vectors: np.ndarray,
    directions: np.ndarray,
    is_symmetric: np.ndarray,
) -> np.ndarray:
    scores = np.empty(len(heads), np.float32)
    for edge in range(len(heads)):
        head, tail, relation = heads[edge], tails[edge], relations[edge]
        if relation >= len(directions):
            head, tail, relation = tail, head, relation - len(directions)
        dot = squared_norm = np.float32(0)
        for i in range(concept_vectors.shape[1]):
            difference = concept_vectors[tail, i] - concept_vectors[head, i]
            dot += difference * directions[relation, i]
            squared_norm += difference * difference
        cosine = dot / np.sqrt(squared_norm) if squared_norm > 0 else 0.0
        scores[edge] = min(1.0, max(0.0, (1 + (abs(cosine) if is_symmetric[relation] else cosine)) / 2))
    return scores
