"""Subgraphs as MHGRN defines them: the seed concepts, every common neighbour of two, and all edges among those."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from ...base.jit import get_row_range
from ...base.ragged import compute_offsets
from .index import Graph

_MIN_NORM = 1e-12
_INITIAL_NODE_CAPACITY = 1 << 14
_INITIAL_EDGES_PER_NODE = 16


class Subgraph(NamedTuple):
    concepts: np.ndarray  # (nodes,) the seeds in input order, then the others by descending relevance
    relevance: np.ndarray  # (nodes,) each concept's cosine similarity with the mean direction of the seeds
    edges: np.ndarray  # (3, edges): relation, and the node indices of head and tail; forward relations only


class _CsrEdges(NamedTuple):
    indptr: np.ndarray
    tails: np.ndarray
    relations: np.ndarray


class SubgraphFinder:
    def __init__(self, graph: Graph, vectors: np.ndarray) -> None:
        """`vectors` is (concepts, dim)."""
        self.relation_count = len(graph.relation_names)
        self.vectors = vectors
        self.norms = np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), np.float32(_MIN_NORM))

        def select_edges(edge_mask: np.ndarray) -> _CsrEdges:
            indptr = compute_offsets(edge_mask)[graph.indptr]
            return _CsrEdges(indptr, graph.tails[edge_mask].view(np.uint32), graph.relations[edge_mask])

        self.neighbours = select_edges(graph.compute_first_edge_mask())
        # Each edge is stored at its endpoint of lower degree, so collecting edges never scans a hub's long row.
        degree_rank = np.argsort(np.argsort(graph.degree, kind="stable"))
        self.oriented_edges = select_edges(degree_rank[graph.compute_heads()] < degree_rank[graph.tails])

    def __call__(self, seed_lists: list[list[int]], max_nodes: int) -> Iterator[Subgraph]:
        """Yield a subgraph for each list of distinct concepts. `max_nodes` (0 for no limit) never removes a seed."""
        concept_buffer = np.zeros(len(self.vectors), np.int32)
        seed_offsets = np.cumsum([0, *map(len, seed_lists)])
        seeds = np.array([concept for seed_list in seed_lists for concept in seed_list], np.int32)
        concepts, relevance, node_offsets = _select_nodes(
            seeds, seed_offsets, max_nodes, self.neighbours, self.vectors, self.norms, concept_buffer
        )
        edges, edge_offsets = _collect_edges(
            concepts, node_offsets, self.oriented_edges, self.relation_count, concept_buffer
        )
        node_ranges, edge_ranges = pairwise(node_offsets.tolist()), pairwise(edge_offsets.tolist())
        for (node_start, node_end), (edge_start, edge_end) in zip(node_ranges, edge_ranges, strict=True):
            yield Subgraph(concepts[node_start:node_end], relevance[node_start:node_end], edges[edge_start:edge_end].T)


@njit(cache=True, nogil=True)
def _ensure_capacity(array: np.ndarray, capacity: int) -> np.ndarray:
    while len(array) < capacity:
        array = np.concatenate((array, array))
    return array


@njit(cache=True, nogil=True, fastmath=True)
def _select_nodes(
    all_seeds: np.ndarray,
    seed_offsets: np.ndarray,
    max_nodes: int,
    neighbours: _CsrEdges,
    vectors: np.ndarray,
    norms: np.ndarray,
    marks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the concatenated concepts and relevance of all subgraphs, and their (subgraphs + 1,) offsets.

    `marks` is a (concepts,) buffer of zeros.
    """
    indptr, tails, _ = neighbours
    concepts = np.empty(_INITIAL_NODE_CAPACITY, np.int32)
    relevance = np.empty(_INITIAL_NODE_CAPACITY, np.float32)
    candidates = np.empty(len(marks) + 1, np.int32)
    offsets = np.zeros(len(seed_offsets), np.int64)
    for row in range(len(seed_offsets) - 1):
        seeds = all_seeds[seed_offsets[row] : seed_offsets[row + 1]]
        # The mark values increase with the row, so `marks` is never cleared.
        reached_once_mark = 2 * row + 1
        selected_mark = 2 * row + 2
        candidate_count = len(seeds)
        centroid = np.zeros(vectors.shape[1], np.float32)
        for index, concept in enumerate(seeds):
            candidates[index] = concept
            marks[concept] = selected_mark
            for i in range(len(centroid)):
                centroid[i] += vectors[concept, i] / norms[concept]
        for concept in seeds:
            for edge in get_row_range(indptr, concept):
                tail = tails[edge]
                mark = marks[tail]
                candidates[candidate_count] = tail
                marks[tail] = reached_once_mark + (mark >= reached_once_mark)
                candidate_count += mark == reached_once_mark
        centroid /= max(np.sqrt((centroid * centroid).sum()), _MIN_NORM)
        cosines = np.empty(candidate_count, np.float32)
        for index in range(candidate_count):
            dot = np.float32(0)
            vector = vectors[candidates[index]]
            for i in range(len(centroid)):
                dot += vector[i] * centroid[i]
            cosines[index] = dot / norms[candidates[index]]
        ranked = np.argsort(-cosines[len(seeds) :]) + len(seeds)
        start = offsets[row]
        node_count = min(candidate_count, max(max_nodes, len(seeds))) if max_nodes else candidate_count
        concepts = _ensure_capacity(concepts, start + node_count)
        relevance = _ensure_capacity(relevance, start + node_count)
        for index in range(node_count):
            candidate_index = index if index < len(seeds) else ranked[index - len(seeds)]
            concepts[start + index] = candidates[candidate_index]
            relevance[start + index] = cosines[candidate_index]
        offsets[row + 1] = start + node_count
    return concepts, relevance, offsets


@njit(cache=True, nogil=True)
def _collect_edges(
    concepts: np.ndarray,
    node_offsets: np.ndarray,
    oriented_edges: _CsrEdges,
    relation_count: int,
    node_indices: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated (relation, head, tail) rows of all subgraphs, and their (subgraphs + 1,) offsets.

    `node_indices` is a (concepts,) buffer with any contents.
    """
    indptr, tails, relations = oriented_edges
    is_member = np.zeros(len(node_indices), np.uint8)
    offsets = np.zeros(len(node_offsets), np.int64)
    edges = np.empty((_INITIAL_EDGES_PER_NODE * len(concepts) + 1, 3), np.int32)
    matches = np.empty(len(tails) + 1, np.uint32)
    edge_count = 0
    for row in range(len(node_offsets) - 1):
        members = concepts[node_offsets[row] : node_offsets[row + 1]]
        for index, concept in enumerate(members):
            node_indices[concept] = index
            is_member[concept] = 1
        for node_index, concept in enumerate(members):
            match_count = np.uint64(0)
            for edge in get_row_range(indptr, concept):  # branchless, because a branch would often be mispredicted
                matches[match_count] = edge
                match_count += is_member[tails[edge]]
            if edge_count + match_count > len(edges):
                edges = _ensure_capacity(edges, edge_count + match_count)
            for edge in matches[:match_count]:
                is_inverse = relations[edge] >= relation_count
                edges[edge_count, 0] = relations[edge] - relation_count * is_inverse
                edges[edge_count, 1 + is_inverse] = node_index
                edges[edge_count, 2 - is_inverse] = node_indices[tails[edge]]
                edge_count += 1
        for concept in members:
            is_member[concept] = 0
        offsets[row + 1] = edge_count
    return edges, offsets
