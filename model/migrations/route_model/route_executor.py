"""Executes routes: one relation chain from a topic entity, or the intersection of two."""

from typing import NamedTuple

import numpy as np

from ....bundle.adjacency import AdjacencyIndex

MAX_CONJUNCT_HOPS = 2
MAX_PROJECTION_HOPS = 1


class Chain(NamedTuple):
    start: int  # a concept
    relations: tuple[int, ...]


class Route(NamedTuple):
    chains: tuple[Chain, ...]  # one, or two whose results are intersected
    projection: tuple[int, ...] = ()  # the relations that are followed from the intersection
    allows_revisit: bool = True  # whether a path may return to the start of a chain


class Frontier(NamedTuple):
    concepts: np.ndarray  # ascending
    parent_indices: np.ndarray  # into the previous frontier
    path_counts: np.ndarray


class Execution(NamedTuple):
    """The frontiers of the first chain and of the projection. A second chain only filters them."""

    route: Route  # with the expanded chain first
    frontiers: list[Frontier]
    has_revisit: bool  # whether `allows_revisit` affected a frontier

    @property
    def answer_set(self) -> np.ndarray:
        return self.frontiers[-1].concepts

    def trace_paths(self, answer_indices: np.ndarray) -> np.ndarray:
        """Return the (answers, hops + 1) concepts of one path to each of `answer_indices`."""
        indices = answer_indices
        columns = []
        for frontier in reversed(self.frontiers):
            columns.append(frontier.concepts[indices])
            indices = frontier.parent_indices[indices]
        return np.column_stack(columns[::-1])


def execute_route(adjacency: AdjacencyIndex, route: Route, max_edges: float = np.inf) -> Execution | None:
    """Return None if one hop would read more than `max_edges`. Of two chains, the one of lower degree is expanded."""
    if len(route.chains) > 1:
        chains = sorted(route.chains, key=lambda chain: _count_first_hop_edges(adjacency, chain))
        route = route._replace(chains=tuple(chains))
    first_chain, *other_chains = route.chains
    has_revisit = False
    frontiers = [Frontier(np.array([first_chain.start]), np.zeros(1, int), np.ones(1))]
    for hop_number, relation in enumerate((*first_chain.relations, *route.projection), 1):
        starts, sizes = adjacency.find_edge_groups(frontiers[-1].concepts, relation)
        if sizes.sum() > max_edges:
            return None
        frontier = _build_frontier(frontiers[-1], *adjacency.gather_tails(starts, sizes))
        is_start = (frontier.concepts == first_chain.start) | (frontier.concepts == route.chains[-1].start)
        has_revisit |= bool(is_start.any())
        is_kept = ~is_start | route.allows_revisit
        if other_chains and hop_number == len(first_chain.relations):
            is_kept &= _compute_reachable_mask(adjacency, other_chains[0], frontier.concepts)
        frontiers.append(Frontier(*(column[is_kept] for column in frontier)))
    return Execution(route, frontiers, has_revisit)


def find_path(adjacency: AdjacencyIndex, chain: Chain, end: int) -> list[int]:
    """Return the concepts of one path along `chain` to `end`."""
    if len(chain.relations) == 1:
        return [chain.start, end]
    inverse = adjacency.invert_relation(chain.relations[-1])
    _, predecessors = adjacency.gather_tails(*adjacency.find_edge_groups(np.array([end]), inverse))
    prefix = Chain(chain.start, chain.relations[:-1])
    predecessor = predecessors[_compute_reachable_mask(adjacency, prefix, predecessors)][0]
    return [*find_path(adjacency, prefix, int(predecessor)), end]


def _build_frontier(previous: Frontier, parent_indices: np.ndarray, tails: np.ndarray) -> Frontier:
    if len(previous.concepts) == 1:
        return Frontier(tails, parent_indices, np.repeat(previous.path_counts, len(tails)))
    concepts, first_edges, concept_indices = np.unique(tails, return_index=True, return_inverse=True)
    path_counts = np.bincount(concept_indices, previous.path_counts[parent_indices])
    return Frontier(concepts, parent_indices[first_edges], path_counts)


def _compute_reachable_mask(adjacency: AdjacencyIndex, chain: Chain, concepts: np.ndarray) -> np.ndarray:
    """Return whether `chain` ends at each of `concepts`, by bidirectional search from the side with fewer edges."""
    forward_frontier = np.array([chain.start])
    backward_frontier = concepts
    concept_indices = np.arange(len(concepts))  # of each item of `backward_frontier`
    relations = list(chain.relations)
    while relations:
        forward_starts, forward_sizes = adjacency.find_edge_groups(forward_frontier, relations[0])
        inverse = adjacency.invert_relation(relations[-1])
        backward_starts, backward_sizes = adjacency.find_edge_groups(backward_frontier, inverse)
        if forward_sizes.sum() <= backward_sizes.sum():
            forward_frontier = np.unique(adjacency.gather_tails(forward_starts, forward_sizes)[1])
            relations.pop(0)
        else:
            parent_indices, backward_frontier = adjacency.gather_tails(backward_starts, backward_sizes)
            concept_indices = concept_indices[parent_indices]
            relations.pop()
    return np.bincount(concept_indices[np.isin(backward_frontier, forward_frontier)], minlength=len(concepts)) > 0


def _count_first_hop_edges(adjacency: AdjacencyIndex, chain: Chain) -> int:
    _, sizes = adjacency.find_edge_groups(np.array([chain.start]), chain.relations[0])
    return int(sizes[0])
