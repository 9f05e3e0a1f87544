"""What a graph's edges say about its types: which relations and classes occur together, and what their tails are.

An item is a directed relation or a class. Relations keep their ids, and the classes follow them. An item also stands
for a type: a class for its members, and a relation for its tails.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...base.ragged import compute_segment_ids, concatenate_ranges
from ...bundle.literals import parse_literal
from ...bundle.typed_graph import NodeKind, TypedGraph

ORDERED_KINDS = (NodeKind.NUMBER, NodeKind.DATE, NodeKind.TIME)
_MAX_SMALL_SCHEMA_ITEMS = 128
_SAMPLE_SIZE = 64
_MIN_VALUE_FRACTION = 0.6  # of a relation's tails, for it to have their kind
_YEAR_RANGE = (1000, 2100)
_MENTION_CACHE_SIZE = 1 << 12
_MAX_NAMESAKES = 64  # that decide the type of a mention


class RelationProfile(NamedTuple):
    sample_tails: np.ndarray
    tail_kind: NodeKind
    value_range: tuple[float, float]  # of the sample
    is_temporal: bool  # the tails are dates, times or years
    is_functional: bool  # a head has one tail

    def overlaps(self, other: "RelationProfile") -> bool:
        """Whether both relations have values of one kind, in overlapping ranges."""
        (low, high), (other_low, other_high) = self.value_range, other.value_range
        is_same_kind = (self.tail_kind, self.is_temporal) == (other.tail_kind, other.is_temporal)
        return is_same_kind and low <= other_high and other_low <= high


class Schema:
    def __init__(self, graph: TypedGraph) -> None:
        self.graph = graph
        self.adjacency = adjacency = graph.adjacency
        self.directed_count = 2 * adjacency.relation_count
        self.class_nodes = np.flatnonzero(graph.kinds == NodeKind.CLASS)
        self.item_count = self.directed_count + len(self.class_nodes)
        # The nodes of the type of item i are those that have the item inverses[i].
        self.inverses = np.arange(self.item_count)
        self.inverses[: self.directed_count] = np.roll(self.inverses[: self.directed_count], adjacency.relation_count)

        incidence = self._build_incidence(np.arange(len(graph.kinds)))  # (nodes, items)
        cooccurrence = (incidence.T @ incidence).tocsr()[self.inverses]
        self.type_sizes = type_sizes = incidence.sum(0)[self.inverses]
        # (types, items): the fraction of a type's nodes that have an item.
        self.fractions = csr_array(cooccurrence.multiply(1 / np.maximum(type_sizes, 1)[:, None]), dtype=np.float32)
        self.used_items = np.flatnonzero(type_sizes)
        self.is_large = len(self.used_items) > _MAX_SMALL_SCHEMA_ITEMS  # then a question gets only some of the items
        heads_by_item = incidence.tocsc()
        self._heads, self._head_offsets = heads_by_item.indices, heads_by_item.indptr
        self.get_mention_items = lru_cache(_MENTION_CACHE_SIZE)(self.find_node_items)
        self._profiles: dict[int, RelationProfile] = {}

    def is_class(self, item: int) -> bool:
        return item >= self.directed_count

    def get_class_node(self, item: int) -> int:
        return int(self.class_nodes[item - self.directed_count])

    def find_node_items(self, nodes: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return the ascending items that one of `nodes` has. `get_mention_items` caches this for a tuple."""
        return np.unique(self._list_items(np.asarray(nodes[:_MAX_NAMESAKES], np.int64))[1])

    def list_type_items(self, types: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return, for each item that a node of one of `types` has: that type's index, the item, and its fraction."""
        starts = self.fractions.indptr[types]
        lengths = self.fractions.indptr[types + 1] - starts
        entries = concatenate_ranges(starts, lengths)
        return compute_segment_ids(lengths), self.fractions.indices[entries], self.fractions.data[entries]

    def get_fraction_matrix(self, items: np.ndarray) -> np.ndarray:
        """Return `fractions` for the distinct `items`, as a dense (items, items) matrix."""
        rows, type_items, fractions = self.list_type_items(items)
        columns = np.full(self.item_count, -1)  # any other item goes to a last column, which is dropped
        columns[items] = np.arange(len(items))
        matrix = np.zeros((len(items), len(items) + 1), np.float32)
        matrix[rows, columns[type_items]] = fractions
        return matrix[:, :-1]

    def get_profile(self, item: int) -> RelationProfile:
        if item not in self._profiles:
            self._profiles[item] = self._build_profile(item)
        return self._profiles[item]

    def _build_profile(self, item: int) -> RelationProfile:
        tails = self._sample_heads(self.inverses[item])
        if self.is_class(item):
            return RelationProfile(tails, NodeKind.ENTITY, (0, 0), False, False)
        is_functional = self.adjacency.find_edge_groups(self._sample_heads(item), item)[1].max(initial=0) == 1
        values, kinds = self.graph.values[tails], self.graph.kinds[tails]
        has_value = ~np.isnan(values)
        if has_value.sum() <= _MIN_VALUE_FRACTION * len(tails) or item >= self.adjacency.relation_count:
            is_text = (kinds == NodeKind.STRING).sum() > len(tails) / 2
            return RelationProfile(tails, NodeKind.STRING if is_text else NodeKind.ENTITY, (0, 0), False, is_functional)
        values = values[has_value]
        kind = NodeKind(np.bincount([self._get_value_kind(node) for node in tails[has_value]]).argmax().item())
        are_years = np.all((values >= _YEAR_RANGE[0]) & (values <= _YEAR_RANGE[1]) & (values == values.round()))
        is_temporal = kind in (NodeKind.DATE, NodeKind.TIME) or bool(are_years)
        return RelationProfile(tails, kind, (values.min(), values.max()), is_temporal, is_functional)

    def _get_value_kind(self, node: int) -> NodeKind:
        """An entity may have a value too, as a film named 1984 does where that is also a year."""
        if self.graph.kinds[node] > NodeKind.STRING:
            return NodeKind(self.graph.kinds[node])
        literal = parse_literal(self.adjacency.names[node].as_py())
        return literal[0] if literal else NodeKind.NUMBER

    def _sample_heads(self, item: int) -> np.ndarray:
        """Return evenly spaced nodes that have `item`."""
        heads = self._heads[self._head_offsets[item] : self._head_offsets[item + 1]]
        return heads[:: len(heads) // _SAMPLE_SIZE + 1]

    def _build_incidence(self, nodes: np.ndarray) -> csr_array:
        rows, items = self._list_items(nodes)
        incidence = csr_array((np.ones(len(rows), np.float32), (rows, items)), shape=(len(nodes), self.item_count))
        incidence.data[:] = 1  # two class relations may give a node the same class
        return incidence

    def _list_items(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for every item of every node: the node's index into `nodes`, and the item."""
        rows, relations, starts, sizes = self.adjacency.list_edge_groups(nodes)
        if not self.graph.class_relations:
            return rows, relations
        is_membership = np.isin(relations, self.graph.class_relations)
        is_ordinary = ~np.isin(relations % self.adjacency.relation_count, self.graph.class_relations)
        group_indices, class_nodes = self.adjacency.gather_tails(starts[is_membership], sizes[is_membership])
        is_class = self.graph.kinds[class_nodes] == NodeKind.CLASS
        class_items = self.directed_count + self.class_nodes.searchsorted(class_nodes[is_class])
        class_rows = rows[is_membership][group_indices[is_class]]
        return np.concatenate([rows[is_ordinary], class_rows]), np.concatenate([relations[is_ordinary], class_items])
