"""The typed graph that questions are answered from: an adjacency index with literals, classes and aliases."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..base.errors import KgebertError
from ..base.file_io import read_json, write_json
from .adjacency import AdjacencyIndex
from .array_io import convert_load_errors, map_array
from .node_kind import NodeKind
from .node_kind_inference import infer_node_types, is_class_relation_name

__all__ = ["NodeKind", "TypedGraph"]

_TYPES_FILE = "relation_types.json"  # absent from format version 2, like the other files that TypedGraph adds
_WORD_BOUNDARY = re.compile(r"[\s_]+|(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True, eq=False)
class TypedGraph:
    """A literal is a node without forward edges. A node's classes are the tails of its `class_relations` edges."""

    adjacency: AdjacencyIndex  # self-loops included
    kinds: np.ndarray  # (nodes,) uint8 NodeKind
    values: np.ndarray  # (nodes,) float64, in the units that NodeKind gives; NaN for a node without a value
    class_relations: tuple[int, ...]  # forward relation ids
    aliases: pa.Table  # name, concept: every name of every node, sorted by concept, the display name first
    relation_descriptions: dict[int, str]  # forward relation id -> its comment in the graph file, if it has one

    @classmethod
    def from_adjacency(cls, adjacency: AdjacencyIndex, aliases: pa.Table | None = None) -> "TypedGraph":
        """Infer the types as for plain triples. By default, a node's only alias is its display name."""
        node_count = len(adjacency.names)
        if aliases is None:
            aliases = pa.table({"name": adjacency.names, "concept": np.arange(node_count, dtype=np.int32)})
        nodes, relation_ids = adjacency.list_group_keys()
        is_inverse = relation_ids >= adjacency.relation_count
        is_head = np.bincount(nodes[~is_inverse], minlength=node_count) > 0
        has_name = np.bincount(aliases["concept"].to_numpy(), minlength=node_count) > 1
        labels = adjacency.relations["labels"]
        used_ids = adjacency.used_relation_ids.tolist()
        class_relations = tuple(relation for relation in used_ids if is_class_relation_name(labels[relation]))
        tail_relations = relation_ids[is_inverse] - adjacency.relation_count
        kinds, values = infer_node_types(
            adjacency.names, nodes[is_inverse], tail_relations, is_head, has_name, class_relations
        )
        return cls(adjacency, kinds, values, class_relations, aliases, {})

    @classmethod
    def from_triples(
        cls, triples: Iterable[tuple[str, str, str]], names: Mapping[str, Sequence[str]] | None = None
    ) -> "TypedGraph":
        """Build a small graph in memory. `names` maps a node's id to its names, the display name first.

        Nodes and relations are numbered in order of first appearance, a head before its tail.
        """
        node_ids: dict[str, int] = {}
        relation_ids: dict[str, int] = {}
        edges = set()
        for head, relation, tail in triples:
            head_id = node_ids.setdefault(head, len(node_ids))
            tail_id = node_ids.setdefault(tail, len(node_ids))
            edges.add((head_id, relation_ids.setdefault(relation, len(relation_ids)), tail_id))
        edges |= {(tail, relation + len(relation_ids), head) for head, relation, tail in edges}
        node_names = [(names or {}).get(node) or [node] for node in node_ids]
        phrases = [_WORD_BOUNDARY.sub(" ", relation).lower() for relation in relation_ids]
        adjacency = AdjacencyIndex.from_edges(
            pa.array([aliases[0] for aliases in node_names], pa.string()),
            {"names": list(relation_ids), "labels": list(relation_ids), "phrases": phrases},
            *np.array(sorted(edges), np.int32).reshape(-1, 3).T,
        )
        alias_names = pa.array([name for aliases in node_names for name in aliases], pa.string())
        alias_nodes = np.repeat(np.arange(len(node_ids), dtype=np.int32), [len(aliases) for aliases in node_names])
        return cls.from_adjacency(adjacency, pa.table({"name": alias_names, "concept": alias_nodes}))

    @classmethod
    def read(cls, directory: Path) -> "TypedGraph":
        """Memory-map the links stage's directory, or a bundle's `graph/`."""
        adjacency = AdjacencyIndex.read(directory)
        if not (directory / _TYPES_FILE).exists():
            return cls.from_adjacency(adjacency)
        with convert_load_errors(directory / "aliases.arrow") as path:
            aliases = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        kinds = map_array(directory / "kinds.npy")
        values = map_array(directory / "values.npy")
        if not len(kinds) == len(values) == len(adjacency.names):
            raise KgebertError(f"{directory}: its arrays differ in length; build it again")
        relation_types = read_json(directory / _TYPES_FILE)
        descriptions = {int(relation): text for relation, text in relation_types["descriptions"].items()}
        return cls(adjacency, kinds, values, tuple(relation_types["class_relations"]), aliases, descriptions)

    def write(self, directory: Path) -> None:
        self.adjacency.write(directory)
        np.save(directory / "kinds.npy", self.kinds)
        np.save(directory / "values.npy", self.values)
        with pa.ipc.new_file(directory / "aliases.arrow", self.aliases.schema) as file:
            file.write_table(self.aliases.combine_chunks())
        descriptions = {str(relation): text for relation, text in self.relation_descriptions.items()}
        write_json(directory / _TYPES_FILE, {"class_relations": self.class_relations, "descriptions": descriptions})

    def shuffle_edges(self, seed: int) -> "TypedGraph":
        """Return the control graph of `AdjacencyIndex.shuffle_edges`, with the same nodes."""
        return replace(self, adjacency=self.adjacency.shuffle_edges(seed))
