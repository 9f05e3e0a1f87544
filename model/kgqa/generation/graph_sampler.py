"""Samples edges and nodes, and estimates the schema from samples. Only the constructor reads the whole graph.

A link is a relation id, forward or inverse. It leads from a subject to a target. A node's type is its smallest class,
or for a node without a class the negative number `~link` of the most frequent link that leaves it.
"""

from collections import Counter
from collections.abc import Collection
from functools import cache, lru_cache
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np

from ....base.ragged import compute_offsets
from ....bundle.typed_graph import NodeKind, TypedGraph
from ..query import RelationPath
from .templates import SamplingError, choose_item

_SAMPLE_SIZE = 12
_NODE_CACHE_SIZE = 1 << 16
_FREQUENCY_EXPONENT = 0.25  # flattens the distribution of links, so that rare relations are covered
_MAX_FUNCTIONAL_FAN_OUT = 1.15
_MAX_PEER_ATTEMPTS = 8


class Edge(NamedTuple):
    subject: int
    path: RelationPath  # one link, or two through a junction node
    target: int


class GraphSampler:
    def __init__(self, graph: TypedGraph, rng: Random) -> None:
        self.graph = graph
        self._rng = rng
        self._adjacency = adjacency = graph.adjacency
        # Plain views of the arrays, because indexing a memmap is several times slower.
        self._kinds = np.asarray(graph.kinds)
        self._group_offsets = np.asarray(adjacency.group_offsets)
        self._tail_offsets = np.asarray(adjacency.tail_offsets)
        self._tails = np.asarray(adjacency.tails)
        self.invert_link = adjacency.invert_relation
        self._group_subjects, self._group_links = map(np.asarray, adjacency.list_group_keys())
        link_count = 2 * adjacency.relation_count
        self._groups_by_link = np.argsort(self._group_links.astype(np.uint16), kind="stable")
        subject_counts = np.bincount(self._group_links, minlength=link_count)
        self._link_offsets = compute_offsets(subject_counts).tolist()
        self.subject_counts: list[int] = subject_counts.tolist()
        group_sizes = np.diff(adjacency.tail_offsets)[:-1]
        self.edge_counts: list[float] = np.bincount(self._group_links, group_sizes, link_count).tolist()

        self._class_links = {*graph.class_relations, *map(self.invert_link, graph.class_relations)}
        # The methods below are memoized per instance.
        self._get_groups = lru_cache(_NODE_CACHE_SIZE)(self._read_groups)
        self.list_classes = lru_cache(_NODE_CACHE_SIZE)(self._list_classes)
        self.get_type = lru_cache(_NODE_CACHE_SIZE)(self._compute_type)
        self.list_targets = cache(self._sample_targets)
        self.get_target_kind = cache(self._estimate_target_kind)
        self.get_target_types = cache(self._estimate_target_types)
        self.get_type_links = cache(self._estimate_type_links)

        self.links = [link for link in range(link_count) if self.edge_counts[link] and link not in self._class_links]
        self._cumulative_weights = list(accumulate(map(self.get_link_weight, self.links)))

    def get_kind(self, node: int) -> NodeKind:
        return NodeKind(self._kinds[node])

    def get_link_weight(self, link: int) -> float:
        return self.edge_counts[link] ** _FREQUENCY_EXPONENT

    def is_forward(self, link: int) -> bool:
        return link < self._adjacency.relation_count

    def is_functional(self, path: RelationPath) -> bool:
        """Whether `path` leads from nearly every subject to a single target."""
        return all(self.edge_counts[link] < _MAX_FUNCTIONAL_FAN_OUT * self.subject_counts[link] for link in path)

    def invert_path(self, path: RelationPath) -> RelationPath:
        return tuple(map(self.invert_link, reversed(path)))

    def list_links(self, node: int) -> list[int]:
        """Return the links that leave `node`, without those of class relations."""
        return [link for link in self._get_groups(node) if link not in self._class_links]

    def is_leaf(self, node: int) -> bool:
        """Whether `node` has no class and no forward link, like a string."""
        return not any(map(self.is_forward, self._get_groups(node)))

    def choose_link(self, node: int, excluded_links: Collection[int] = ()) -> int:
        links = [link for link in self.list_links(node) if link not in excluded_links]
        return choose_item(self._rng, links, list(map(self.get_link_weight, links)))

    def count_targets(self, node: int, link: int) -> int:
        return len(self._get_groups(node).get(link, ()))

    def count_members(self, node_type: int) -> int:
        if node_type < 0:
            return self.subject_counts[~node_type]
        return sum(self.count_targets(node_type, self.invert_link(link)) for link in self.graph.class_relations)

    def sample_edge(self) -> Edge:
        if not self.links:
            raise SamplingError
        link = self._rng.choices(self.links, cum_weights=self._cumulative_weights)[0]
        return self.sample_edge_from(self.sample_subject(link), link)

    def sample_edge_from(self, node: int, link: int) -> Edge:
        tail_index = choose_item(self._rng, self._get_groups(node).get(link, ()))
        return Edge(node, (link,), int(self._tails[tail_index]))

    def sample_subject(self, link: int) -> int:
        index = self._rng.randrange(self._link_offsets[link], self._link_offsets[link + 1])
        return int(self._group_subjects[self._groups_by_link[index]])

    def sample_member(self, node_type: int) -> int:
        if node_type < 0:
            return self.sample_subject(~node_type)
        links = [link for link in self._get_groups(node_type) if link in self._class_links]
        inverse_links = [link for link in links if not self.is_forward(link)]
        return self.sample_edge_from(node_type, choose_item(self._rng, inverse_links)).target

    def sample_peer(self, node: int, link: int | None = None) -> int:
        """Return another node of the type of `node`, which also has `link` if that is given."""
        node_type = self.get_type(node)
        for _ in range(_MAX_PEER_ATTEMPTS):
            peer = self.sample_member(node_type) if link is None else self.sample_subject(link)
            if peer != node and self.get_type(peer) == node_type:
                return peer
        raise SamplingError

    def is_class_of_all_targets(self, class_node: int, link: int) -> bool:
        return all(class_node in self.list_classes(target) for target in self.list_targets(link))

    def _read_groups(self, node: int) -> dict[int, range]:
        """Map each link that leaves `node` to the indices of its targets in `adjacency.tails`."""
        first, end = self._group_offsets[node : node + 2].tolist()
        offsets = self._tail_offsets[first : end + 1].tolist()
        return dict(zip(self._group_links[first:end].tolist(), map(range, offsets, offsets[1:]), strict=True))

    def _list_classes(self, node: int) -> list[int]:
        """Return the classes of `node`, the smallest first."""
        groups = self._get_groups(node)
        indices = [index for link in self.graph.class_relations for index in groups.get(link, ())]
        return sorted(set(self._tails[indices].tolist()), key=self.count_members) if indices else []

    def _compute_type(self, node: int) -> int:
        classes = self.list_classes(node)
        return classes[0] if classes else ~max(self._get_groups(node), key=self.subject_counts.__getitem__)

    def _sample_targets(self, link: int) -> list[int]:
        """Return distinct targets of random edges, so that frequent targets are the most likely."""
        subjects = [self.sample_subject(link) for _ in range(min(_SAMPLE_SIZE, int(self.edge_counts[link])))]
        targets = [self.sample_edge_from(subject, link).target for subject in subjects]
        targets += [self.sample_subject(self.invert_link(link)) for _ in subjects]
        return list(dict.fromkeys(targets))

    def _estimate_target_kind(self, link: int) -> NodeKind:
        return Counter(map(self.get_kind, self.list_targets(link))).most_common(1)[0][0]

    def _estimate_target_types(self, link: int) -> frozenset[int]:
        return frozenset(map(self.get_type, self.list_targets(link)))

    def _estimate_type_links(self, node_type: int) -> list[int]:
        members = {self.sample_member(node_type) for _ in range(2 * _SAMPLE_SIZE)}
        return sorted({link for member in members for link in self.list_links(member)})
