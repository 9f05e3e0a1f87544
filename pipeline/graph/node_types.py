"""The kinds and values of a merged graph's nodes. The merge and index stages store them for users' graphs only."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ...base.file_io import read_json, write_json
from ...bundle.node_kind import NodeKind
from ...bundle.node_kind_inference import infer_node_types
from .class_closure import infer_class_edges
from .formats.graph_file import ROLES, TAIL_KIND
from .stored_arrays import map_arrays

NODE_TYPE_FILES = ("kinds.npy", "values.npy", "class_relations.json", "inferred_edges.npy")


class NodeTypes(NamedTuple):
    kinds: np.ndarray  # (concepts,) uint8 NodeKind
    values: np.ndarray  # (concepts,) float64
    class_relations: Sequence[int]  # forward relation ids
    inferred_edges: np.ndarray  # (3, edges) int32 heads, relations and tails: from instances to their superclasses

    @classmethod
    def read(cls, directory: Path) -> "NodeTypes":
        kinds, values, inferred_edges = map_arrays(directory, ["kinds", "values", "inferred_edges"])
        return cls(kinds, values, read_json(directory / "class_relations.json"), inferred_edges)

    def write(self, directory: Path) -> None:
        np.save(directory / "kinds.npy", self.kinds)
        np.save(directory / "values.npy", self.values)
        np.save(directory / "inferred_edges.npy", self.inferred_edges)
        write_json(directory / "class_relations.json", self.class_relations)


def assign_node_types(
    edges: pl.DataFrame,
    subclass_edges: pl.DataFrame,
    aliases: pl.DataFrame,
    has_name: np.ndarray,
    named_class_relations: Sequence[int],
) -> NodeTypes:
    """Type the nodes other than explicit literals. `edges` are the user's, with TAIL_KIND. All ids are encoded."""
    node_count = len(has_name)
    plain_edges = edges.select("relation", "tail").filter(edges[TAIL_KIND].is_null())
    pairs = np.sort(plain_edges["tail"].to_numpy().astype(np.int64) << 16 | plain_edges["relation"].to_numpy())
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    tails, relation_ids = pairs >> 16, pairs & 0xFFFF
    class_relations = np.intersect1d(named_class_relations, np.flatnonzero(np.bincount(relation_ids))).tolist()
    display_names = aliases["name"].filter(np.diff(aliases["concept"], prepend=-1) > 0).to_arrow()
    is_head = build_concept_mask(node_count, edges["head"])
    is_declared = has_name | build_concept_mask(
        node_count, edges["tail"].filter(edges[TAIL_KIND] == NodeKind.ENTITY.value)
    )
    kinds, values = infer_node_types(display_names, tails, relation_ids, is_head, is_declared, class_relations)

    class_edges = edges.select(ROLES).filter(edges[TAIL_KIND] == NodeKind.CLASS.value)
    inferred_edges = infer_class_edges(class_edges, subclass_edges) if len(subclass_edges) else class_edges.clear()
    is_class = build_concept_mask(node_count, class_edges["tail"], inferred_edges["tail"])
    kinds[is_class] = NodeKind.CLASS
    values[is_class] = np.nan
    class_relations = sorted({*class_relations, *class_edges["relation"].unique()})
    return NodeTypes(kinds, values, class_relations, inferred_edges.select(ROLES).cast(pl.Int32).to_numpy().T)


def build_concept_mask(node_count: int, *concept_columns: pl.Series) -> np.ndarray:
    """Return the mask of the concepts in `concept_columns`, where -1 stands for none."""
    mask = np.zeros(node_count + 1, bool)
    for concepts in concept_columns:
        mask[concepts.to_numpy()] = True
    return mask[:-1]
