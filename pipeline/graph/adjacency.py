"""The links stage: writes the typed graph, whose adjacency index groups the edges by (head, relation)."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...base.file_io import read_json
from ...bundle.adjacency import AdjacencyIndex
from ...bundle.array_io import map_array
from ...bundle.node_kind import NodeKind
from ...bundle.typed_graph import TypedGraph
from .index import QUESTION_EDGES, RELATION_TEXTS, Graph
from .names import SOURCE_INTERNAL_ID, ConceptNames
from .node_types import NodeTypes

_Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # heads, relation ids and tails


def build_adjacency_index(output_directory: Path, index_directory: Path) -> dict[str, int]:
    graph = Graph.open(index_directory)
    relation_count = len(graph.relation_names)
    relation_texts = {
        "names": graph.relation_names,
        "labels": graph.relation_labels[:relation_count],
        "phrases": graph.relation_phrases,
    }
    edges = graph.compute_heads(), graph.relations, graph.tails
    if (index_directory / QUESTION_EDGES).exists():
        kinds, values, class_relations, _ = NodeTypes.read(index_directory)
        edges = _insert_edges(edges, map_array(index_directory / QUESTION_EDGES), relation_count)
    else:  # ConceptNet alone
        kinds, values, class_relations = np.full(len(graph), NodeKind.ENTITY, np.uint8), np.full(len(graph), np.nan), ()
    adjacency = AdjacencyIndex.from_edges(graph.display, relation_texts, *edges)
    descriptions = read_json(index_directory / RELATION_TEXTS).get("descriptions", {})
    typed_graph = TypedGraph(
        adjacency,
        kinds,
        values,
        tuple(class_relations),
        _select_typable_aliases(ConceptNames.open(index_directory).aliases),
        {index: descriptions[name] for index, name in enumerate(graph.relation_names) if name in descriptions},
    )
    typed_graph.write(output_directory)
    return {"relations": len(adjacency.used_relation_ids), "edge_groups": len(adjacency.keys) - 1}


def _insert_edges(edges: _Edges, new_edges: np.ndarray, relation_count: int) -> _Edges:
    """Insert the (3, edges) forward `new_edges` and their inverses into `edges`, which are sorted by head and tail."""
    if not new_edges.size:
        return edges
    heads, relation_ids, tails = edges
    inverse_edges = new_edges[::-1] + np.array([[0], [relation_count], [0]])
    new_heads, new_tails, new_relation_ids = np.unique(np.hstack([new_edges, inverse_edges])[[0, 2, 1]], axis=1)
    indices = np.searchsorted(heads.astype(np.int64) << 32 | tails, new_heads << 32 | new_tails)
    return (
        np.insert(heads, indices, new_heads),
        np.insert(relation_ids, indices, new_relation_ids),
        np.insert(tails, indices, new_tails),
    )


def _select_typable_aliases(aliases: pa.RecordBatch) -> pa.Table:
    """Drop the internal ids and the IRIs of nodes that have another name."""
    is_display_name = np.diff(aliases["concept"], prepend=-1) != 0
    is_iri = pc.match_substring_regex(aliases["name"], "^<?https?://").to_numpy(zero_copy_only=False)
    is_id = is_iri | (aliases["source"].to_numpy() == SOURCE_INTERNAL_ID)
    return pa.table(aliases).select(["name", "concept"]).filter(is_display_name | ~is_id)
