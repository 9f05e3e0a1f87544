"""Reads property graphs in JSON: node-link documents, Cytoscape's elements, and APOC's export."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ....base.errors import KgebertError
from ...io import column_names
from ...io.table_sources import format_cell
from .column_settings import COLUMNS_SETTING, ENDPOINTS, ColumnSettings, format_column_names
from .property_graph import PropertyGraphBuilder, PropertyGraphFile, convert_property_graph

EDGE_LIST_KEYS = ("triples", "edges", "links", "relationships", "rels", "data")
_APOC_TYPES = ("node", "relationship")
_NESTED_PROPERTY_KEYS = ("properties", "attributes")
_NODE_ID_KEYS = ("id", "key")
_NODE_NAME_KEYS = ("name", "label")  # these identify the nodes of a document that has no ids
_Record = dict[str, Any]
_NumberedRecord = tuple[int, _Record]


class JsonGraph(NamedTuple):
    format: str
    nodes: list[_NumberedRecord]
    edges: list[_NumberedRecord]


def is_apoc_record(value: Any) -> bool:
    if not isinstance(value, dict) or value.get("type") not in _APOC_TYPES:
        return False
    return "id" in value if value["type"] == "node" else isinstance(value.get("start"), dict)


def split_apoc_records(records: Iterable[tuple[int, Any]], source_name: str) -> JsonGraph:
    graph = JsonGraph("APOC JSON", [], [])
    for row_number, record in records:
        if not is_apoc_record(record):
            raise KgebertError(
                f"{source_name}, record {row_number}: expected a node or a relationship, as in the first"
            )
        (graph.nodes if record["type"] == "node" else graph.edges).append((row_number, record))
    return graph


def find_json_graph(document: Any, source_name: str) -> JsonGraph | None:
    """Return the nodes and edges of `document`, or None if it does not list both as objects."""
    if isinstance(document, dict):
        wrappers = [document.get(key) for key in ("elements", "graph")] if "nodes" not in document else []
        document = next(filter(None, wrappers), document)
    if isinstance(document, list):
        return _split_elements(document, source_name)
    if not isinstance(document, dict):
        return None
    nodes = _list_records(document.get("nodes"))
    edges = _list_records(next((document[key] for key in EDGE_LIST_KEYS if document.get(key)), None))
    if not (nodes and edges):
        return None
    return JsonGraph("node-link JSON", list(enumerate(nodes, 1)), list(enumerate(edges, len(nodes) + 1)))


def read_json_graph(graph: JsonGraph, source_name: str, settings: ColumnSettings) -> PropertyGraphFile:
    file = PropertyGraphFile(source_name, graph.format, row_unit="record")
    nodes = [(number, _unwrap_element(record)) for number, record in graph.nodes]
    edges = [(number, _unwrap_element(record)) for number, record in graph.edges]
    endpoint_keys = _find_endpoint_keys([record for _, record in edges], source_name, settings) if edges else []
    file.columns = dict(zip(ENDPOINTS, endpoint_keys, strict=False))
    id_key = next((key for key in _NODE_ID_KEYS if any(key in record for _, record in nodes)), None)
    node_ids = _get_node_ids([record for _, record in nodes], id_key)
    endpoints = [record.get(key) for _, record in edges for key in endpoint_keys]
    if _are_node_indices(endpoints, node_ids, id_key is not None, source_name):
        endpoints = [None if index is None else node_ids[index] for index in endpoints]

    builder = PropertyGraphBuilder()
    for (row_number, record), node_id in zip(nodes, node_ids, strict=True):
        _add_node(builder, row_number, node_id, record, id_key)
    # APOC's export of a query describes the endpoints only within the relationships.
    listed_ids = set(node_ids)
    for endpoint in endpoints:
        if isinstance(endpoint, dict) and (node_id := _get_endpoint_id(endpoint)) and node_id not in listed_ids:
            listed_ids.add(node_id)
            _add_node(builder, 0, node_id, endpoint, "id")
    endpoint_ids = list(map(_get_endpoint_id, endpoints))
    for (row_number, record), head, tail in zip(edges, endpoint_ids[::2], endpoint_ids[1::2], strict=True):
        reserved_keys = [*endpoint_keys, "id"]
        relation = ""
        if is_apoc_record(record):
            reserved_keys += ["type", "label"]
            relation = format_cell(record.get("label"))
        builder.add_edge(row_number, head, tail, _get_properties(record, reserved_keys), relation)
    return convert_property_graph(builder.build(file), file, settings)


def _split_elements(elements: list[Any], source_name: str) -> JsonGraph | None:
    """Split one list of both nodes and edges, as APOC and Cytoscape write."""
    if not elements:
        return None
    if is_apoc_record(elements[0]):
        return split_apoc_records(enumerate(elements, 1), source_name)
    if not all(isinstance(element, dict) and isinstance(element.get("data"), dict) for element in elements):
        return None
    graph = JsonGraph("Cytoscape JSON", [], [])
    for row_number, element in enumerate(elements, 1):
        is_edge = "source" in element["data"] and "target" in element["data"]
        (graph.edges if is_edge else graph.nodes).append((row_number, element))
    return graph


def _list_records(value: Any) -> list[_Record]:
    """Return `value` as a list of objects, or else an empty list. An object of objects is keyed by id."""
    if isinstance(value, dict) and all(isinstance(record, dict) for record in value.values()):
        return [{"id": record_id} | record for record_id, record in value.items()]
    if isinstance(value, list) and all(isinstance(record, dict) for record in value):
        return value
    return []


def _unwrap_element(record: _Record) -> _Record:
    """Cytoscape and React Flow keep an element's fields under `data`, beside its position and style."""
    if not isinstance(record.get("data"), dict):
        return record
    structural_fields = {key: record[key] for key in ("id", "source", "target", "label") if key in record}
    return record["data"] | structural_fields


def _find_endpoint_keys(edges: list[_Record], source_name: str, settings: ColumnSettings) -> list[str]:
    keys = list(dict.fromkeys(key for record in edges for key in record))
    usual_indices = column_names.find_endpoint_columns(keys) or (None, None)
    endpoint_keys = []
    for role, usual_index in zip(ENDPOINTS, usual_indices, strict=True):
        requested_index = column_names.find_named_column(keys, settings[role]) if role in settings else None
        index = usual_index if requested_index is None else requested_index
        if index is None or keys[index] in endpoint_keys:
            raise KgebertError(
                f"{source_name}: cannot tell which key of an edge is the {role} "
                f"(they are {format_column_names(keys)}); set {COLUMNS_SETTING}.{role}"
            )
        endpoint_keys.append(keys[index])
    return endpoint_keys


def _get_node_ids(nodes: list[_Record], id_key: str | None) -> list[str]:
    """Without `id_key`, a node's id is its name. A node whose name is missing or taken also gets its index."""
    if id_key:
        return [format_cell(record.get(id_key)) for record in nodes]
    node_ids: dict[str, None] = {}
    for index, record in enumerate(nodes):
        name = next((format_cell(record[key]) for key in _NODE_NAME_KEYS if key in record), "") or str(index)
        while name in node_ids:
            name = f"{name}#{index}"
        node_ids[name] = None
    return list(node_ids)


def _are_node_indices(endpoints: list[Any], node_ids: list[str], has_ids: bool, source_name: str) -> bool:
    """Return whether `endpoints` are indices into the list of nodes, as in D3 and older networkx, and not ids."""
    values = [endpoint for endpoint in endpoints if endpoint is not None]
    if not all(type(value) is int for value in values):
        return False
    distinct_values = set(values)
    matched_count = len(set(map(str, distinct_values)).intersection(node_ids)) if has_ids else 0
    invalid_indices = [value for value in distinct_values if not 0 <= value < len(node_ids)]
    if matched_count == len(distinct_values) or (matched_count and invalid_indices) or not node_ids:
        return False
    if invalid_indices:
        raise KgebertError(f"{source_name}: the endpoint {min(invalid_indices)} is neither a node's id nor its index")
    if matched_count:
        raise KgebertError(
            f"{source_name}: cannot tell whether the endpoints are ids or indices of nodes, as only some are ids; "
            "write the ids and the endpoints as strings"
        )
    return True


def _get_endpoint_id(endpoint: Any) -> str:
    """An endpoint may be a copy of its node."""
    if isinstance(endpoint, dict):
        endpoint = next((endpoint[key] for key in (*_NODE_ID_KEYS, *_NODE_NAME_KEYS) if key in endpoint), None)
    return format_cell(endpoint)


def _add_node(
    builder: PropertyGraphBuilder, row_number: int, node_id: str, record: _Record, id_key: str | None
) -> None:
    reserved_keys = [id_key] if id_key else []
    if is_apoc_record(record):
        reserved_keys.append("type")
    labels = []
    if isinstance(record.get("labels"), list):
        reserved_keys.append("labels")
        labels = list(map(format_cell, record["labels"]))
    builder.add_node(row_number, node_id, _get_properties(record, reserved_keys), labels)


def _get_properties(record: _Record, reserved_keys: list[str]) -> _Record:
    """Return the fields of `record` except for `reserved_keys`, with those of a nested object of properties."""
    properties = {key: value for key, value in record.items() if key not in reserved_keys}
    for key in _NESTED_PROPERTY_KEYS:
        if isinstance(properties.get(key), dict):
            nested_properties = properties.pop(key)
            properties = nested_properties | properties
    return properties
