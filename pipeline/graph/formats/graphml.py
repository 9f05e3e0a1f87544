"""Reads GraphML.

igraph's reader is not used, because it reads an absent boolean as false, rounds long integers, loses the node ids if
a property is called `id`, and rejects the keys that networkx writes for a property of mixed types.
"""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ....base.errors import KgebertError
from ....base.file_io import open_text
from ....bundle.node_kind import NodeKind
from .column_settings import ColumnSettings
from .property_graph import PropertyGraphBuilder, PropertyGraphFile, convert_property_graph

_KIND_BY_TYPE = {"boolean": NodeKind.BOOLEAN, **dict.fromkeys(("int", "long", "float", "double"), NodeKind.NUMBER)}
_YED_LABEL_TAGS = ("NodeLabel", "EdgeLabel")


class _Key(NamedTuple):
    name: str
    domain: str = "all"  # node, edge or all
    kind: NodeKind | None = None
    default: str = ""


def read_graphml(path: Path, settings: ColumnSettings) -> PropertyGraphFile:
    """Read the nodes and edges of all graphs in the file, nested ones included."""
    file = PropertyGraphFile(str(path), "GraphML", columns={"head": "source", "tail": "target"}, row_unit="element")
    builder = PropertyGraphBuilder()
    keys: dict[str, _Key] = {}
    row_count = 0
    hyperedge_count = 0
    try:
        with open_text(path) as text:
            for _, element in ElementTree.iterparse(text):
                tag = _get_local_name(element)
                if tag == "key":
                    keys[element.get("id", "")] = _parse_key(element)
                elif tag == "hyperedge":
                    hyperedge_count += 1
                elif tag in ("node", "edge"):
                    row_count += 1
                    _add_element(builder, row_count, element, keys)
                    element.clear()
    except ElementTree.ParseError as error:
        raise KgebertError(f"{path}: not valid GraphML: {error}") from None
    convert_property_graph(builder.build(file), file, settings)
    file.rows_read = row_count + hyperedge_count
    file.count_dropped("hyperedge", hyperedge_count)
    return file


def _parse_key(element: ElementTree.Element) -> _Key:
    return _Key(
        name=element.get("attr.name") or element.get("id", ""),
        domain=element.get("for", "all"),
        kind=_KIND_BY_TYPE.get(element.get("attr.type", "")),
        default=(element.findtext("{*}default") or "").strip(),
    )


def _add_element(
    builder: PropertyGraphBuilder, row_number: int, element: ElementTree.Element, keys: dict[str, _Key]
) -> None:
    tag = _get_local_name(element)
    values = [(key, key.default) for key in keys.values() if key.default and key.domain in (tag, "all")]
    for data in element.iterfind("{*}data"):
        if len(data):  # yEd's graphics
            labels = [child.text or "" for child in data.iter() if _get_local_name(child) in _YED_LABEL_TAGS]
            values += [(_Key("label"), label) for label in labels[:1]]
        else:  # APOC does not declare every key
            key_id = data.get("key", "")
            values.append((keys.get(key_id) or _Key(key_id), data.text or ""))
    properties = {key.name: value for key, value in values}
    if tag == "edge":
        relation = element.get("label", "").strip()  # APOC writes the type as an XML attribute, and again as data
        if relation:
            properties.pop("label", None)
        head, tail = (element.get(name, "").strip() for name in ("source", "target"))
        builder.add_edge(row_number, head, tail, properties, relation)
        return
    if "labels" in element.attrib:
        properties["labels"] = element.attrib["labels"]
    declared_kinds = {key.name: key.kind for key, _ in values if key.kind}
    builder.add_node(row_number, element.get("id", "").strip(), properties, declared_kinds=declared_kinds)


def _get_local_name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
