"""Finds the edges that prove why each member is in the result of a query."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...base.ragged import find_run_offsets
from ..retrieval.verbalizer import Hop
from . import query as q
from .executor import Executor, Result, compare_values

MAX_CHAINS_PER_CONDITION = 5  # for one member; a count or a negation can involve any number of edges

Chain = tuple[Hop, ...]  # each hop starts at the tail of the one before


class MemberEvidence(NamedTuple):
    node: int
    path: Chain  # ends at `node`; starts at a start node, at the start class, or at a head of the start relation
    also: tuple[Chain, ...]  # for the conditions on the nodes of `path`; a negation shows what the node has instead


class _Walks(NamedTuple):
    path: q.RelationPath
    source_indices: np.ndarray  # (walks,) ascending indices into the nodes at which the walks were started
    nodes: np.ndarray  # (walks, len(path) + 1)

    def select(self, mask: np.ndarray) -> "_Walks":
        return _Walks(self.path, self.source_indices[mask], self.nodes[mask])

    def keep_first(self, count: int) -> "_Walks":
        """Keep at most `count` walks from each source."""
        run_offsets = find_run_offsets(self.source_indices)
        ranks = np.arange(len(self.source_indices)) - np.repeat(run_offsets[:-1], np.diff(run_offsets))
        return self.select(ranks < count)

    def iter_chains(self) -> Iterator[tuple[int, Chain]]:
        for source_index, nodes in zip(self.source_indices.tolist(), self.nodes.tolist(), strict=True):
            yield source_index, tuple(map(Hop, nodes, self.path, nodes[1:]))


def find_evidence(executor: Executor, query: q.Query, max_members: int, offset: int = 0) -> list[MemberEvidence]:
    """Return the evidence for `max_members` members from `offset`. An Aggregate's members are those of its input."""
    results: dict[q.Query, Result] = {}
    executor.execute(query, results)
    set_count = len(query) - isinstance(query[-1], q.Aggregate)
    member_sets = [np.asarray(results[query[: index + 1]]) for index in range(set_count)]
    members = member_sets[-1][offset : offset + max_members]
    if not len(members):
        return []

    # The steps are traced backwards, so both lists of each member are built in reverse.
    paths: list[list[Hop]] = [[] for _ in members]
    conditions: list[list[Chain]] = [[] for _ in members]
    nodes = members
    for index, step in reversed(list(enumerate(query))):
        if isinstance(step, q.Follow | q.StartAtClass | q.StartAtTails):
            heads, relations = _find_predecessors(executor, step, nodes, member_sets[index - 1] if index else None)
            for path, hop in zip(paths, map(Hop, heads.tolist(), relations.tolist(), nodes.tolist()), strict=True):
                path.append(hop)
            nodes = heads
        else:
            distinct_nodes, node_indices = np.unique(nodes, return_inverse=True)
            chains = _find_condition_chains(executor, step, distinct_nodes)
            for member_conditions, node_index in zip(conditions, node_indices.tolist(), strict=True):
                member_conditions.extend(reversed(chains[node_index]))
    return [
        MemberEvidence(member, tuple(reversed(path)), tuple(dict.fromkeys(reversed(chains))))
        for member, path, chains in zip(members.tolist(), paths, conditions, strict=True)
    ]


def _find_predecessors(
    executor: Executor,
    step: q.Follow | q.StartAtClass | q.StartAtTails,
    nodes: np.ndarray,
    previous_set: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the head and the relation of one edge by which `step` reached each of `nodes`."""
    if isinstance(step, q.StartAtClass):
        relations = _find_class_relations(executor, nodes, step.class_node)
        return np.full(len(nodes), step.class_node), relations + executor.adjacency.relation_count
    heads = _find_neighbors(executor, nodes, executor.adjacency.invert_relation(step.relation), previous_set)
    return heads, np.full(len(nodes), step.relation)


def _find_class_relations(executor: Executor, nodes: np.ndarray, class_node: int) -> np.ndarray:
    """Return, for each of `nodes`, a forward relation that links it to `class_node`."""
    relations = np.zeros(len(nodes), np.int64)
    for relation in executor.graph.class_relations:
        relations[_find_neighbors(executor, nodes, relation, np.array([class_node])) >= 0] = relation
    return relations


def _find_neighbors(executor: Executor, nodes: np.ndarray, relation: int, targets: np.ndarray | None) -> np.ndarray:
    """Return, for each of `nodes`, one tail of `relation` among `targets` (None for any tail), or -1 if there is none.

    The edges are read from whichever side has fewer.
    """
    adjacency = executor.adjacency
    distinct_nodes, node_indices = np.unique(nodes, return_inverse=True)
    starts, sizes = adjacency.find_edge_groups(distinct_nodes, relation)
    neighbors = np.full(len(distinct_nodes), -1)
    inverse = adjacency.invert_relation(relation)
    if targets is None:
        neighbors[sizes > 0] = adjacency.tails[starts[sizes > 0]]
        return neighbors[node_indices]
    if sizes.sum() <= adjacency.find_edge_groups(targets, inverse)[1].sum():
        source_indices, tails = executor.follow_path(distinct_nodes, (relation,))
        is_match = np.isin(tails, targets)
        source_indices, tails = source_indices[is_match], tails[is_match]
    else:
        target_indices, heads = executor.follow_path(targets, (inverse,))
        is_match = np.isin(heads, distinct_nodes)
        source_indices, tails = distinct_nodes.searchsorted(heads[is_match]), targets[target_indices[is_match]]
    # The smallest tail is chosen, so that the result does not depend on the side.
    order = np.lexsort((tails, source_indices))
    first_edges = order[find_run_offsets(source_indices[order])[:-1]]
    neighbors[source_indices[first_edges]] = tails[first_edges]
    return neighbors[node_indices]


def _find_condition_chains(executor: Executor, step: q.Step, nodes: np.ndarray) -> list[list[Chain]]:
    """Return, for each of `nodes`, the chains that show how it satisfies `step`."""
    chains: list[list[Chain]] = [[] for _ in nodes]
    if isinstance(step, q.FilterClass):
        relations = _find_class_relations(executor, nodes, step.class_node).tolist()
        return [[(Hop(node, relations[index], step.class_node),)] for index, node in enumerate(nodes.tolist())]
    walks = _find_witness_walks(executor, step, nodes)
    if walks is None or not walks.path:
        return chains
    for source_index, chain in walks.keep_first(MAX_CHAINS_PER_CONDITION).iter_chains():
        chains[source_index].append(chain)
    if isinstance(step, q.FilterCompared):
        reference_walks = _list_valued_walks(executor, np.array(step.nodes), step.reference_path)[0]
        reference_walks = reference_walks.select(np.arange(len(reference_walks.nodes)) < MAX_CHAINS_PER_CONDITION - 1)
        reference_chains = [chain for _, chain in reference_walks.iter_chains()]
        chains = [node_chains + reference_chains for node_chains in chains]
    return chains


def _find_witness_walks(executor: Executor, step: q.Step, nodes: np.ndarray) -> _Walks | None:
    match step:
        case q.FilterLinked(path, targets, is_negated=False) if targets is not None:
            return _find_walks_to_targets(executor, nodes, path, np.array(sorted(targets)))
        case q.FilterLinked(path, is_negated=False):
            return _list_walks(executor, nodes, path).keep_first(1)
        case q.FilterLinked(path) | q.FilterValue(path, is_negated=True) | q.Superlative(path, by_count=True):
            return _list_walks(executor, nodes, path)
        case q.FilterCount(relation) | q.Aggregate(relation=int(relation)):
            return _list_walks(executor, nodes, (relation,))
        case q.FilterValue(path, comparator, intervals):
            walks, values = _list_valued_walks(executor, nodes, path)
            return walks.select(compare_values(values, comparator, intervals)).keep_first(1)
        case q.FilterCompared(path, comparator, references, reference_path):
            reference_values = _list_valued_walks(executor, np.array(references), reference_path)[1]
            interval = (reference_values.min(), reference_values.max())
            walks, values = _list_valued_walks(executor, nodes, path)
            return walks.select(compare_values(values, comparator, (interval,))).keep_first(1)
        case q.Superlative(path, is_maximum):
            walks, values = _list_valued_walks(executor, nodes, path)
            return walks.select(values == (values.max() if is_maximum else values.min())).keep_first(1)
    return None


def _list_walks(executor: Executor, nodes: np.ndarray, path: q.RelationPath) -> _Walks:
    source_indices, walk_nodes = np.arange(len(nodes)), nodes[:, None]
    for relation in path:
        walk_indices, tails = executor.follow_path(walk_nodes[:, -1], (relation,))
        source_indices, walk_nodes = source_indices[walk_indices], np.column_stack([walk_nodes[walk_indices], tails])
    return _Walks(path, source_indices, walk_nodes)


def _list_valued_walks(executor: Executor, nodes: np.ndarray, path: q.RelationPath) -> tuple[_Walks, np.ndarray]:
    """Return the walks that end at a node with a value, and their (walks,) values."""
    walks = _list_walks(executor, nodes, path)
    values = executor.graph.values[walks.nodes[:, -1]]
    has_value = ~np.isnan(values)
    return walks.select(has_value), values[has_value]


def _find_walks_to_targets(executor: Executor, nodes: np.ndarray, path: q.RelationPath, targets: np.ndarray) -> _Walks:
    """Return one walk from each of `nodes` to one of `targets`. Every node must have one."""
    target_sets = [targets]  # for each hop, the nodes from which the rest of `path` leads to a target
    for relation in reversed(path[1:]):
        heads = executor.follow_path(target_sets[0], (executor.adjacency.invert_relation(relation),))[1]
        target_sets.insert(0, np.unique(heads))
    columns = [nodes]
    for relation, hop_targets in zip(path, target_sets, strict=False):
        columns.append(_find_neighbors(executor, columns[-1], relation, hop_targets))
    return _Walks(path, np.arange(len(nodes)), np.column_stack(columns))
