"""Reads GML through igraph."""

import html
import re
import warnings
from pathlib import Path
from typing import Any

from ....base.errors import KgebertError
from ....base.file_io import open_text
from ....base.temporary_directories import create_temporary_directory
from ...io.table_sources import format_cell
from .column_settings import ColumnSettings
from .property_graph import PropertyGraphBuilder, PropertyGraphFile, convert_property_graph

_CHARACTER_REFERENCE = re.compile(r"&#?\w{1,10};")  # igraph decodes only XML's five named entities


def read_gml(path: Path, settings: ColumnSettings) -> PropertyGraphFile:
    """GML's ids are integers, so labels that are distinct take their role, as they do in networkx."""
    graph = _load_graph(path)
    nodes = [_decode_attributes(vertex.attributes()) for vertex in graph.vs]
    labels = [format_cell(node.get("label")) for node in nodes]
    has_distinct_labels = all(labels) and len(set(labels)) == len(labels)
    node_ids = labels if has_distinct_labels else [format_cell(node.get("id")) for node in nodes]
    id_keys = ("id", "label") if has_distinct_labels else ("id",)
    builder = PropertyGraphBuilder()
    for row_number, (node_id, node) in enumerate(zip(node_ids, nodes, strict=True), 1):
        builder.add_node(row_number, node_id, {key: value for key, value in node.items() if key not in id_keys})
    for row_number, edge in enumerate(graph.es, len(nodes) + 1):
        builder.add_edge(
            row_number, node_ids[edge.source], node_ids[edge.target], _decode_attributes(edge.attributes())
        )
    file = PropertyGraphFile(str(path), "GML", columns={"head": "source", "tail": "target"}, row_unit="element")
    return convert_property_graph(builder.build(file), file, settings)


def _load_graph(path: Path) -> Any:
    import igraph

    with open_text(path) as text, create_temporary_directory() as directory:
        plain_path = directory / "graph.gml"  # igraph reads neither gzip nor a byte-order mark
        plain_path.write_text(text.read(), encoding="utf-8")
        try:
            # The warnings are about nested lists, such as `graphics`, and about character references.
            with warnings.catch_warnings(action="ignore"):
                return igraph.Graph.Read_GML(str(plain_path))
        except igraph.InternalError as error:
            cause = re.sub(r"^Error at \S+ ", "", " ".join(str(error).split()))
            raise KgebertError(f"{path}: not valid GML: {cause}") from None


def _decode_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: _decode_value(value) for key, value in attributes.items()}


def _decode_value(value: Any) -> Any:
    """igraph returns every number as a float, and an absent one as NaN."""
    if isinstance(value, str):
        return _CHARACTER_REFERENCE.sub(lambda match: html.unescape(match[0]), value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
