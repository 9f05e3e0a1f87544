"""Converts a property graph to triples: labels become classes, and the properties of nodes become literals."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ....base.errors import KgebertError
from ....bundle.node_kind import NodeKind
from ...io import column_names
from ...io.table_sources import format_cell
from .column_settings import COLUMNS_SETTING, ColumnSettings, format_column_names
from .graph_file import CLASS_RELATION, DEFAULT_RELATION, ROLES, TAIL_KIND, UNTYPED_LITERAL, GraphFile, clean_names
from .missing_values import MISSING_MARKERS, NUMBER_PATTERN
from .node_properties import LABEL_SCHEMA, PROPERTY_SCHEMA, NodeFacts, classify_properties
from .schema_inference import DIRECTION_VALUES, select_relation_column

_CLASS_ID_PREFIX = ":"  # keeps a class apart from a node that has its name as id
_NODE_SCHEMA = {"line": pl.UInt32, "id": pl.String}
_EDGE_SCHEMA = {"line": pl.UInt32, "head": pl.String, "relation": pl.String, "tail": pl.String}
_TINKERPOP_RELATION_KEY = "labelE"


class PropertyGraphFile(GraphFile):
    """A file whose triples are edges (NodeKind.ENTITY), classes and literals, in that order."""

    def select_triples(self, tail_kind: NodeKind) -> pl.DataFrame:
        return self.triples.filter(pl.col(TAIL_KIND) == int(tail_kind))


@dataclass
class PropertyGraph:
    """The nodes and edges of one file. A missing cell is the empty string."""

    nodes: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_NODE_SCHEMA))
    labels: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=LABEL_SCHEMA))
    properties: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=PROPERTY_SCHEMA))
    edges: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_EDGE_SCHEMA))
    edge_properties: dict[str, pl.Series] = field(default_factory=dict)  # key -> a string for each edge
    default_relation: str = DEFAULT_RELATION


class PropertyGraphBuilder:
    """Collects nodes and edges from a parser that yields Python values."""

    def __init__(self) -> None:
        self._nodes: list[tuple[int, str]] = []
        self._labels: list[tuple[str, str]] = []
        self._properties: list[tuple[str, str, str, int]] = []
        self._edges: list[tuple[int, str, str, str]] = []
        self._edge_properties: list[Mapping[str, Any]] = []
        self.nested_keys: set[str] = set()  # of the node properties that hold objects, which are not read

    def add_node(
        self,
        row_number: int,
        node_id: str,
        properties: Mapping[str, Any],
        labels: Iterable[str] = (),
        declared_kinds: Mapping[str, int] | None = None,
    ) -> None:
        self._nodes.append((row_number, node_id))
        self._labels += [(node_id, label) for label in labels if label]
        for key, values in properties.items():
            for value in values if isinstance(values, list) else [values]:
                if isinstance(value, dict | list):
                    self.nested_keys.add(key)
                else:
                    kind = (declared_kinds or {}).get(key) or _get_kind(value)
                    self._properties.append((node_id, format_cell(key), format_cell(value), kind))

    def add_edge(
        self, row_number: int, head: str, tail: str, properties: Mapping[str, Any], relation: str = ""
    ) -> None:
        self._edges.append((row_number, head, relation, tail))
        self._edge_properties.append(properties)

    def build(self, file: GraphFile) -> PropertyGraph:
        if self.nested_keys:
            keys = format_column_names(sorted(self.nested_keys))
            file.notes.append(f"{file.source_name}: node properties that hold objects are not read: {keys}")
        edge_keys = dict.fromkeys(key for properties in self._edge_properties for key in properties)
        return PropertyGraph(
            nodes=pl.DataFrame(self._nodes, _NODE_SCHEMA, orient="row"),
            labels=pl.DataFrame(self._labels, LABEL_SCHEMA, orient="row"),
            properties=pl.DataFrame(self._properties, PROPERTY_SCHEMA, orient="row"),
            edges=pl.DataFrame(self._edges, _EDGE_SCHEMA, orient="row"),
            edge_properties={
                key: pl.Series([_format_scalar(row.get(key)) for row in self._edge_properties], dtype=pl.String)
                for key in edge_keys
            },
        )


def convert_property_graph(
    graph: PropertyGraph, file: PropertyGraphFile, settings: ColumnSettings
) -> PropertyGraphFile:
    """Fill `file` with the edges of `graph`, then its classes, then its literals. Each node or edge is a row."""
    missing_markers = ["", *(settings["missing"].split() if "missing" in settings else MISSING_MARKERS)]
    edges = graph.edges.with_columns(relation=_select_relations(graph, file, settings))
    is_incomplete = pl.col("head").is_in(missing_markers) | pl.col("tail").is_in(missing_markers)
    file.add_notes(edges.filter(is_incomplete)["line"], "skipped, as the edge lacks an endpoint")
    file.add_notes(graph.nodes.filter(id="")["line"], "skipped, as the node has no id")
    edges = edges.filter(~is_incomplete)
    nodes = graph.nodes.filter(pl.col("id") != "")

    properties = graph.properties.filter(pl.col("id") != "", ~pl.col("value").is_in(missing_markers))
    keys = properties["key"].unique(maintain_order=True).to_list()
    name_index = column_names.find_named_column(keys, settings["name"]) if settings.get("name") else None
    name_key = None if name_index is None else keys[name_index]
    facts = classify_properties(properties, graph.labels.filter(pl.col("id") != ""), name_key)
    hint = f"{COLUMNS_SETTING}.name takes one of {format_column_names(keys)}"
    if keys and settings.get("name") and name_key is None:
        file.notes.append(f"{file.source_name}: has no node property {settings['name']!r}; {hint}")
    elif keys and facts.names.is_empty() and nodes["id"].str.contains(r"\d").all():
        file.notes.append(f"{file.source_name}: no property names its nodes; {hint}")
    file.triples = pl.concat([_build_triples(edges, NodeKind.ENTITY), _build_node_triples(facts)])
    class_names = facts.labels.select(id=_CLASS_ID_PREFIX + pl.col("label"), name="label")
    file.names = clean_names(pl.concat([facts.names, class_names]))

    # The nodes of a file without edges have their edges in other files.
    used_nodes = nodes
    if len(graph.edges):
        used_nodes = nodes.filter(pl.col("id").is_in(pl.concat([file.triples["head"], edges["tail"]]).implode()))
    file.rows_read = len(graph.nodes) + len(graph.edges)
    file.rows_used = len(used_nodes) + len(edges)
    file.count_dropped("missing_value", len(graph.edges) - len(edges) + len(graph.nodes) - len(nodes))
    file.count_dropped("isolated_node", len(nodes) - len(used_nodes))
    _reject_duplicate_ids(nodes, facts.names, file)
    return file


def reject_conflicting_ids(files: Sequence[PropertyGraphFile]) -> None:
    """Raise if two `files` give one id different names or, if it has no name, different classes."""
    if len(files) < 2:
        return
    names = _select_first_values([(file.source_name, file.names.select("id", value="name")) for file in files])
    class_tables = []
    for file in files:
        class_triples = file.select_triples(NodeKind.CLASS)
        class_tables.append((file.source_name, class_triples.select(id="head", value="tail").sort("value")))
    classes = _select_first_values(class_tables).join(names, "id", how="anti", maintain_order="left")
    for values in (names, classes):
        conflicts = values.filter(pl.col("value").n_unique().over("id") > 1)
        if len(conflicts):
            first, second, *_ = conflicts.filter(id=conflicts["id"][0]).unique("value", maintain_order=True).to_dicts()
            raise KgebertError(
                f"{second['source']}: the id {first['id']!r:.60} is {second['value']!r:.60}, but it is "
                f"{first['value']!r:.60} in {first['source']}; give the files distinct ids or id spaces"
            )


def _select_first_values(tables: Sequence[tuple[str, pl.DataFrame]]) -> pl.DataFrame:
    """Return (id, value, source) with the first value of each id in each of the (source, table) pairs."""
    return pl.concat(
        table.unique("id", keep="first", maintain_order=True).with_columns(source=pl.lit(source_name))
        for source_name, table in tables
    )


def _reject_duplicate_ids(nodes: pl.DataFrame, names: pl.DataFrame, file: GraphFile) -> None:
    """Raise if two rows have one id and different names. Exact duplicates are harmless."""
    repeated_nodes = nodes.filter(~pl.col("id").is_first_distinct())
    repeated_names = names.filter(pl.col("id").is_in(repeated_nodes["id"].implode()))
    conflicts = repeated_names.group_by("id", "name", maintain_order=True).len().filter(pl.col("len") == 1)
    if len(conflicts := conflicts.filter(pl.col("id").is_duplicated())):
        node_id = conflicts["id"][0]
        first_name, second_name = conflicts.filter(id=node_id)["name"].head(2)
        location = file.format_location(repeated_nodes.filter(id=node_id)["line"][0])
        raise KgebertError(f"{location}: the id {node_id!r:.60} is both {first_name!r:.60} and {second_name!r:.60}")


def _select_relations(graph: PropertyGraph, file: GraphFile, settings: ColumnSettings) -> pl.Series:
    """Return each edge's relation, and note the edge properties that are not read."""
    relations = graph.edges["relation"]
    if relations.is_empty():
        return relations
    keys = [key for key, values in graph.edge_properties.items() if (values != "").any()]
    has_declared_relations = bool((relations != "").any())
    relation_key = _find_relation_key(graph, keys, has_declared_relations, file, settings.get("relation"))
    if relation_key is not None:
        relations = graph.edge_properties[relation_key].str.replace_all(r"\s+", " ")
        file.columns["relation"] = relation_key
        keys.remove(relation_key)
    elif settings.get("relation") == "":
        relations = relations.str.slice(0, 0)
    if keys:
        file.notes.append(f"{file.source_name}: the properties of edges are not read: {format_column_names(keys)}")
    if untyped_count := (relations == "").sum():
        hint = f"; {COLUMNS_SETTING}.relation takes a property" if keys else ""
        file.notes.append(
            f"{file.source_name}: edges without a relation are {graph.default_relation}: {untyped_count:,}{hint}"
        )
    return relations.replace("", graph.default_relation)


def _find_relation_key(
    graph: PropertyGraph, keys: list[str], has_declared_relations: bool, file: GraphFile, requested_key: str | None
) -> str | None:
    """Return the edge property that holds the relations, or None if they are declared or absent."""
    if requested_key and (index := column_names.find_named_column(keys, requested_key)) is not None:
        return keys[index]
    if has_declared_relations or requested_key == "":
        return None
    if _TINKERPOP_RELATION_KEY in keys:
        return _TINKERPOP_RELATION_KEY
    candidates = [index for index, key in enumerate(keys) if _could_be_relations(graph.edge_properties[key])]
    index = select_relation_column(keys, candidates, file.source_name)
    if index is None and requested_key:
        raise KgebertError(
            f"{file.source_name}: {COLUMNS_SETTING}.relation is {requested_key!r}, "
            f"but the properties of its edges are {format_column_names(keys) or 'none'}"
        )
    return None if index is None else keys[index]


def _could_be_relations(values: pl.Series) -> bool:
    """Drawing tools keep a weight in `label`, and a direction in `type`."""
    values = values.unique()
    return not (values.str.contains(NUMBER_PATTERN) | values.str.to_lowercase().is_in(DIRECTION_VALUES)).all()


def _build_node_triples(facts: NodeFacts) -> pl.DataFrame:
    class_id = _CLASS_ID_PREFIX + pl.col("label")
    classes = facts.labels.select(head="id", relation=pl.lit(CLASS_RELATION), tail=class_id)
    literals = facts.literals.rename({"id": "head", "key": "relation", "value": "tail", "kind": TAIL_KIND})
    return pl.concat([_build_triples(classes, NodeKind.CLASS), literals]).unique(maintain_order=True)


def _build_triples(rows: pl.DataFrame, tail_kind: NodeKind) -> pl.DataFrame:
    return rows.select(*ROLES, pl.lit(int(tail_kind), pl.UInt8).alias(TAIL_KIND))


def _get_kind(value: Any) -> int:
    """A string may hold a date, for which JSON, GraphML and GML have no type."""
    if isinstance(value, bool):
        return NodeKind.BOOLEAN
    return NodeKind.NUMBER if isinstance(value, int | float) else UNTYPED_LITERAL


def _format_scalar(value: Any) -> str:
    """A list of one value, such as `["KNOWS"]`, is that value."""
    return format_cell(value[0] if isinstance(value, list) and len(value) == 1 else value)
