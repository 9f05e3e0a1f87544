"""A question's subgraph, from a bundle alone: the union of its paths, or the neighbourhood of its concepts."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..base.ragged import compute_offsets, compute_segment_ids, concatenate_ranges
from .adjacency import AdjacencyIndex

_CONCEPT_BITS = 32
_HOP_PENALTY = 1e-9  # of two equally probable concepts, the one with fewer hops ranks first


class Mentions(NamedTuple):
    """The concatenated mentions of several texts. Every field is (mentions,)."""

    text_index: np.ndarray
    concept: np.ndarray
    start: np.ndarray
    end: np.ndarray

    @classmethod
    def from_lists(cls, mention_lists: pa.ListArray) -> "Mentions":
        """Flatten `mention_lists`, which has one list of MENTION structs for each text."""
        mentions = mention_lists.flatten()
        text_indices = compute_segment_ids(_compute_list_lengths(mention_lists))
        return cls(text_indices, *(mentions.field(name).to_numpy() for name in ("concept", "start", "end")))

    @property
    def keys(self) -> np.ndarray:
        """Node keys, as in `Subgraph.keys`."""
        return self.text_index << _CONCEPT_BITS | self.concept


class Subgraph(NamedTuple):
    """Each choice has nodes of its own, so a node is a choice and a concept. Without choices, the choice is 0."""

    keys: np.ndarray  # (nodes,) choice << _CONCEPT_BITS | concept, ascending
    edges: np.ndarray  # (2, edges) node indices of head and tail; every edge occurs once in each direction
    relations: np.ndarray  # (edges,)


def build_path_union(
    mention_keys: np.ndarray,
    path_choices: np.ndarray,
    path_concepts: pa.ListArray,
    path_relations: pa.ListArray,
    relation_count: int,
) -> Subgraph:
    """Return the union of the nodes `mention_keys` and of the paths.

    Each `path_*` argument has one item for each path. `path_relations` has a list of relation ids for each hop, and
    `relation_count` is the number of forward relations.
    """
    hop_counts = _compute_list_lengths(path_relations)
    hop_relations = path_relations.flatten()
    node_choices = np.repeat(path_choices.astype(np.int64), hop_counts + 1)
    path_keys = node_choices << _CONCEPT_BITS | path_concepts.flatten().to_numpy()
    keys, node_indices = np.unique(np.concatenate([path_keys, mention_keys]), return_inverse=True)

    # A hop gives one edge for each of its relations. Its tail follows its head in `path_keys`.
    hop_starts = concatenate_ranges(compute_offsets(hop_counts + 1)[:-1], hop_counts)
    edge_starts = np.repeat(hop_starts, _compute_list_lengths(hop_relations))
    heads = node_indices[edge_starts]
    tails = node_indices[edge_starts + 1]
    relation_ids = hop_relations.flatten().to_numpy().astype(np.int64)
    inverse_ids = (relation_ids + relation_count) % (2 * relation_count)
    edges = np.concatenate([[heads, tails, relation_ids], [tails, heads, inverse_ids]], axis=1)  # (3, edges)

    shape = (len(keys) + 1, len(keys) + 1, 2 * relation_count)  # NumPy rejects a dimension of size 0
    edge_codes = np.sort(np.ravel_multi_index(tuple(edges), shape))
    distinct_codes = edge_codes[np.diff(edge_codes, prepend=-1) > 0]
    distinct_edges = np.array(np.unravel_index(distinct_codes, shape))
    return Subgraph(keys, distinct_edges[:2], distinct_edges[2])


def extract_neighbourhood(
    adjacency: AdjacencyIndex, start_concepts: np.ndarray, max_hops: int, max_nodes: int
) -> Subgraph:
    """Return the subgraph induced by the concepts within `max_hops` of `start_concepts`.

    Beyond `max_nodes` (0 for no limit), the concepts with the most probable random walk from a start concept are kept,
    where a step samples a relation and then a tail. So a hub's neighbours are dropped first, and every kept concept
    stays connected to a start concept.
    """
    concepts = np.unique(start_concepts).astype(np.int64)
    capacity = max(max_nodes, len(concepts)) if max_nodes else None
    costs = np.zeros(len(concepts))  # the negative log-probability of each concept's best walk
    for _ in range(max_hops):
        head_indices, _, starts, sizes = adjacency.list_edge_groups(concepts)
        group_indices, tails = adjacency.gather_tails(starts, sizes)
        step_costs = np.log(np.bincount(head_indices)[head_indices] * sizes) + _HOP_PENALTY
        candidates = np.concatenate([concepts, tails])
        candidate_costs = np.concatenate([costs, (costs[head_indices] + step_costs)[group_indices]])

        concepts, inverse = np.unique(candidates, return_inverse=True)
        min_costs = np.full(len(concepts), np.inf)
        np.minimum.at(min_costs, inverse, candidate_costs)
        kept_indices = np.sort(np.argsort(min_costs, kind="stable")[:capacity])
        concepts, costs = concepts[kept_indices], min_costs[kept_indices]

    head_indices, relation_ids, starts, sizes = adjacency.list_edge_groups(concepts)
    group_indices, tails = adjacency.gather_tails(starts, sizes)
    is_internal = np.isin(tails, concepts)
    group_indices = group_indices[is_internal]
    edges = np.stack([head_indices[group_indices], np.searchsorted(concepts, tails[is_internal])])
    return Subgraph(concepts, edges, relation_ids[group_indices])


def _compute_list_lengths(lists: pa.ListArray) -> np.ndarray:
    return np.diff(lists.offsets.to_numpy())
