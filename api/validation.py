"""Reports how users' graph files would be parsed and merged, without building a stage."""

import dataclasses
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..base.errors import KgebertError, convert_os_errors
from ..bundle.node_kind import NodeKind
from ..pipeline.graph.formats.dispatch import read_graph_files
from ..pipeline.graph.formats.graph_file import TAIL_KIND, GraphFile
from ..pipeline.graph.merge import GraphMerger, MergedGraph
from ..pipeline.graph.relations import normalize_relation
from ..pipeline.graph.tables.reader import read_tables
from ..pipeline.io import input_paths
from ..pipeline.io.graph_sources import build_graph_overrides
from ..pipeline.io.in_memory_tables import is_rows
from ..settings import load_settings

_PREVIEW_TRIPLE_COUNT = 5  # for each file


@convert_os_errors
def check_graph(graph: Any, config: str | Path = "full", settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the counts that the merge stage would report for `graph`, with `data.names` and `data.tables`.

    `graph` is a file, a directory of tables, an in-memory table, or a list of them. `files` has each file's format,
    the roles of its columns, and its first triples with their display names.
    """
    resolved_settings = load_settings(config, settings)
    data = resolved_settings.data
    sources = build_graph_overrides(graph)
    table_paths = [Path(source).expanduser() for source in sources["data.tables"]]
    table_paths = table_paths or input_paths.resolve_paths(data, "tables")
    triple_sources = [
        source for source in sources["data.triples"] if is_rows(source) or Path(source).absolute() not in table_paths
    ]
    name_paths = input_paths.resolve_paths(data, "names")
    files, name_tables = read_graph_files(triple_sources, data.graph_columns, name_paths)
    files += read_tables(table_paths, data.table_schema)
    if not files:
        raise KgebertError("no graph file is given")
    # An entry of graph.relations for a relation that is not in these files applies to the rest of the graph.
    file_relations = {normalize_relation(relation) for file in files for relation in file.triples["relation"].unique()}
    relation_map = {
        relation: target
        for relation, target in resolved_settings.graph.relations.items()
        if normalize_relation(relation) in file_relations
    }
    merger = GraphMerger(dataclasses.replace(resolved_settings.graph, relations=relation_map))
    for file in files:
        merger.add_file(file)
    merged_graph = merger.build_graph(name_tables)
    assert merged_graph.node_types is not None
    names = pl.concat([*name_tables.values(), *(file.names for file in files)])
    relation_texts = merged_graph.relation_texts
    relation_names = {relation_texts["written"][relation]: name for relation, name in relation_texts["named"].items()}
    return {
        "triples": len(merged_graph.edges),
        "concepts": len(merged_graph.ids),
        "relations": merged_graph.edges["relation"].n_unique(),
        "aliases": len(merged_graph.aliases),
        "classes": _count_class_members(merged_graph),
        "literal_count": int(np.count_nonzero(merged_graph.node_types.kinds >= NodeKind.STRING)),
        "rows_read": merger.stats["rows_read"],
        "rows_used": merger.stats["rows_kept"],
        "skipped": merger.dropped.total(),
        "dropped": dict(merger.dropped),
        "notes": [note for file in files for note in file.notes],
        "files": [
            {
                "file": file.source_name,
                "format": file.format,
                "columns": file.columns,
                "first": _preview_triples(file, names, relation_names),
            }
            for file in files
        ],
    }


def _count_class_members(graph: MergedGraph) -> dict[str, int]:
    """Return each class's display name and its number of nodes, the largest class first."""
    assert graph.node_types is not None
    class_nodes = np.flatnonzero(graph.node_types.kinds == NodeKind.CLASS)
    edges = graph.edges.filter(pl.col("relation").is_in(graph.node_types.class_relations))
    display_names = graph.aliases.filter(pl.col("concept").is_in(class_nodes), pl.col("concept").is_first_distinct())
    members = edges.join(display_names, left_on="tail", right_on="concept", maintain_order="left")
    member_counts = members.group_by("name", maintain_order=True).agg(pl.col("head").n_unique())
    return dict(Counter(dict(member_counts.iter_rows())).most_common())


def _preview_triples(file: GraphFile, names: pl.DataFrame, relation_names: Mapping[str, str]) -> list[list[str]]:
    """Return the first triples of `file`, with each node's id replaced by its first name in `names`, if any."""
    triples = file.triples
    if file.is_column_major and len(triples):
        triples = triples.filter(pl.col("head") == triples["head"][0])
    rows = triples.head(_PREVIEW_TRIPLE_COUNT).to_dicts()
    node_ids = [row[role] for row in rows for role in ("head", "tail")]
    display_names = dict(names.filter(pl.col("id").is_in(node_ids)).reverse().iter_rows())
    preview = []
    for row in rows:
        is_literal = (row.get(TAIL_KIND) or NodeKind.ENTITY) >= NodeKind.STRING
        head = display_names.get(row["head"], row["head"])
        tail = row["tail"] if is_literal else display_names.get(row["tail"], row["tail"])
        preview.append([head, relation_names.get(row["relation"], row["relation"]), tail])
    return preview
