"""Groups the nodes that share a name by their type."""

from collections.abc import Sequence

import numpy as np

from ....base.ragged import compute_offsets
from ....bundle.typed_graph import TypedGraph
from ..query import Nodes

_MIN_RELATION_OVERLAP = 0.5  # the fraction of the smaller set of relations that two nodes without classes must share


def group_namesakes(graph: TypedGraph, nodes: Sequence[int]) -> list[Nodes]:
    """Partition the distinct `nodes` by kind and classes or, for those without a class, by overlapping relations."""
    if len(nodes) == 1:
        return [tuple(nodes)]
    node_indices, relations, starts, sizes = graph.adjacency.list_edge_groups(np.array(nodes))
    offsets = compute_offsets(np.bincount(node_indices, minlength=len(nodes))).tolist()
    is_class_group = np.isin(relations, graph.class_relations)
    group_indices, class_nodes = graph.adjacency.gather_tails(starts[is_class_group], sizes[is_class_group])
    classes: list[set[int]] = [set() for _ in nodes]
    for index, class_node in zip(node_indices[is_class_group][group_indices], class_nodes.tolist(), strict=True):
        classes[index].add(class_node)

    groups: dict[tuple[int, frozenset[int], frozenset[int]], list[int]] = {}  # by kind, classes and relations
    for index, node in enumerate(nodes):
        kind = int(graph.kinds[node])
        if classes[index]:
            key = (kind, frozenset(classes[index]), frozenset[int]())
        else:
            node_relations = frozenset(relations[offsets[index] : offsets[index + 1]].tolist())
            similar_keys = (key for key in groups if key[0] == kind and _is_overlapping(key[2], node_relations))
            key = next(similar_keys, (kind, frozenset(), node_relations))
        groups.setdefault(key, []).append(node)
    return [tuple(sorted(group)) for group in groups.values()]


def _is_overlapping(first: frozenset[int], second: frozenset[int]) -> bool:
    shared_count = len(first & second)
    return shared_count > 0 and shared_count >= _MIN_RELATION_OVERLAP * min(len(first), len(second))
