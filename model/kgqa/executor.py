"""Executes queries on a typed graph."""

import copy
from collections.abc import Sequence

import numpy as np

from ...bundle.typed_graph import TypedGraph
from . import query as q

MAX_EDGES_PER_HOP = 20_000_000
_MAX_FORWARD_FILTER_SIZE = 256  # a larger set is filtered by following the path backwards from its target

Result = np.ndarray | float | bool  # ascending node ids, or the value of an Aggregate


class LimitExceededError(Exception):
    """A step would read more than the executor's `max_edges`."""


class Executor:
    def __init__(self, graph: TypedGraph, max_edges: int = MAX_EDGES_PER_HOP) -> None:
        self.graph = graph
        self.adjacency = graph.adjacency
        self.max_edges = max_edges
        self._start_sets: dict[q.Step, np.ndarray] = {}

    def with_max_edges(self, max_edges: int) -> "Executor":
        """Return an executor that shares this one's start sets, and has a limit of at most `max_edges`."""
        executor = copy.copy(self)
        executor.max_edges = min(max_edges, self.max_edges)
        return executor

    def execute(self, query: q.Query, cache: dict[q.Query, Result] | None = None) -> Result:
        """Return the result of `query`. `cache` maps queries to results, and receives every prefix of this one."""
        cache = {} if cache is None else cache
        result = cache.get(query)
        if result is None:
            if len(query) == 1:
                result = self._get_start_set(query[0])
            else:
                members = self.execute(query[:-1], cache)
                assert isinstance(members, np.ndarray)
                result = self._apply_step(members, query[-1], query[0])
            cache[query] = result
        return result

    def follow_path(self, members: np.ndarray, path: q.RelationPath) -> tuple[np.ndarray, np.ndarray]:
        """Return, for every walk along `path`: the index into `members` of its start, ascending, and its end."""
        member_indices, ends = np.arange(len(members)), members
        for relation in path:
            starts, sizes = self.adjacency.find_edge_groups(ends, relation)
            self._check_size(sizes.sum())
            source_indices, ends = self.adjacency.gather_tails(starts, sizes)
            member_indices = member_indices[source_indices]
        return member_indices, ends

    def _check_size(self, edge_count: int) -> None:
        if edge_count > self.max_edges:
            raise LimitExceededError(f"a step of the query reads more than {self.max_edges:,} edges")

    def _get_start_set(self, step: q.Step) -> np.ndarray:
        if isinstance(step, q.StartAtNodes):
            return np.array(sorted(step.nodes), np.int32)
        if step not in self._start_sets:
            if isinstance(step, q.StartAtClass):
                class_nodes = np.array([step.class_node])
                inverses = map(self.adjacency.invert_relation, self.graph.class_relations)
                nodes = np.concatenate([self.follow_path(class_nodes, (inverse,))[1] for inverse in inverses])
            else:
                assert isinstance(step, q.StartAtTails)
                nodes = self.adjacency.find_heads(self.adjacency.invert_relation(step.relation))
            self._start_sets[step] = _sort_distinct(nodes)
        return self._start_sets[step]

    def _apply_step(self, members: np.ndarray, step: q.Step, start: q.Step) -> Result:
        if isinstance(step, q.Aggregate):
            return self._aggregate(members, step)
        if not len(members):
            return members
        self._check_size(len(members))
        match step:
            case q.Follow(relation):
                return _sort_distinct(self.follow_path(members, (relation,))[1])
            case q.FilterClass(class_node):
                return members[_is_member(members, self._get_start_set(q.StartAtClass(class_node)))]
            case q.ExcludeStart():
                return members[~_is_member(members, self._get_start_set(start))]
            case q.FilterLinked(path, nodes, is_negated):
                return members[self._is_linked(members, path, nodes) != is_negated]
            case q.FilterValue(path, comparator, intervals, is_negated):
                return members[self._has_value(members, path, comparator, intervals) != is_negated]
            case q.FilterCompared(path, comparator, nodes, reference_path):
                values = self._get_values(np.array(nodes), reference_path)[1]
                intervals = ((values.min(), values.max()),) if len(values) else ()
                return members[self._has_value(members, path, comparator, intervals)]
            case q.FilterCount(relation, comparator, intervals):
                return members[compare_values(self.count_ends(members, (relation,)), comparator, intervals)]
            case q.Superlative():
                return self._select_extreme(members, step)
        raise ValueError(f"{step} can only be the first step of a query")

    def count_ends(self, members: np.ndarray, path: q.RelationPath) -> np.ndarray:
        """Return the (members,) numbers of distinct nodes at the end of `path`."""
        if len(path) == 1:
            return self.adjacency.find_edge_groups(members, path[0])[1]
        member_indices, ends = self.follow_path(members, path)
        node_count = len(self.graph.kinds)
        return np.bincount(np.unique(member_indices * node_count + ends) // node_count, minlength=len(members))

    def _get_values(self, members: np.ndarray, path: q.RelationPath) -> tuple[np.ndarray, np.ndarray]:
        """As `follow_path`, with the ends' values in place of the ends, and without the ends that have no value."""
        member_indices, ends = self.follow_path(members, path)
        values = self.graph.values[ends]
        has_value = ~np.isnan(values)
        return member_indices[has_value], values[has_value]

    def _is_linked(self, members: np.ndarray, path: q.RelationPath, nodes: q.Nodes | None) -> np.ndarray:
        if nodes is None:
            return self.count_ends(members, path) > 0
        targets = np.array(sorted(nodes), np.int32)
        if len(members) > _MAX_FORWARD_FILTER_SIZE:
            for relation in reversed(path):
                targets = _sort_distinct(self.follow_path(targets, (self.adjacency.invert_relation(relation),))[1])
            return _build_mask(len(members), members.searchsorted(targets[_is_member(targets, members)]))
        member_indices, ends = self.follow_path(members, path)
        return _build_mask(len(members), member_indices[_is_member(ends, targets)])

    def _has_value(
        self, members: np.ndarray, path: q.RelationPath, comparator: q.Comparator, intervals: Sequence[q.Interval]
    ) -> np.ndarray:
        member_indices, values = self._get_values(members, path)
        return _build_mask(len(members), member_indices[compare_values(values, comparator, intervals)])

    def _select_extreme(self, members: np.ndarray, step: q.Superlative) -> np.ndarray:
        if step.by_count:
            member_indices, values = np.arange(len(members)), self.count_ends(members, step.path)
        else:
            member_indices, values = self._get_values(members, step.path)
        if not len(values) or (step.by_count and step.is_maximum and not values.any()):
            return members[:0]
        extreme = values.max() if step.is_maximum else values.min()
        return members[_build_mask(len(members), member_indices[values == extreme])]

    def _aggregate(self, members: np.ndarray, step: q.Aggregate) -> Result:
        if step.function == "count":
            return float(len(members))
        if step.function == "exists":
            return len(members) > 0
        assert step.relation is not None
        values = self._get_values(members, (step.relation,))[1]
        if not len(values):
            return members[:0]
        return float(values.sum() if step.function == "sum" else values.mean())


def compare_values(values: np.ndarray, comparator: q.Comparator, intervals: Sequence[q.Interval]) -> np.ndarray:
    """Return the mask of the `values` that satisfy `comparator` for one of `intervals`."""
    mask = np.zeros(len(values), bool)
    for low, high in intervals:
        match comparator:
            case "=":
                mask |= (values >= low) & (values <= high)
            case "<":
                mask |= values < low
            case "<=":
                mask |= values <= high
            case ">":
                mask |= values > high
            case ">=":
                mask |= values >= low
    return mask


def _sort_distinct(nodes: np.ndarray) -> np.ndarray:
    if len(nodes) < 2:
        return nodes
    nodes = np.sort(nodes)
    is_first = np.ones(len(nodes), bool)
    is_first[1:] = nodes[1:] != nodes[:-1]
    return nodes[is_first]


def _is_member(nodes: np.ndarray, sorted_set: np.ndarray) -> np.ndarray:
    if not len(sorted_set):
        return np.zeros(len(nodes), bool)
    return sorted_set.take(sorted_set.searchsorted(nodes), mode="clip") == nodes


def _build_mask(size: int, indices: np.ndarray) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[indices] = True
    return mask
