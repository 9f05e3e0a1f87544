"""Parses the headers of the node and edge files that Neo4j, Gremlin servers and LDBC import and export."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...base.file_io import open_text
from . import column_names
from .header_search import HEADER_SEARCH_ROWS

NODE_ID_PATTERN = "(node|entity|vertex)?id"  # of a node table without reserved column names
_DELIMITERS = ",\t|;"
_MAX_HEADER_LENGTH = 1 << 16  # characters
_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".psv", ".tab", ".dat")
# A keyword must be in upper case after a name, so that `rdfs:label` and `dc:type` are ordinary properties.
_NEO4J_KEYWORDS = "ID|START_ID|END_ID|TYPE|LABEL|IGNORE"
_NEO4J_COLUMN = re.compile(
    rf"(?P<name>.*?):(?P<keyword>{_NEO4J_KEYWORDS}|(?<=^:)(?i:{_NEO4J_KEYWORDS}))(\((?P<id_space>.*?)\))?(\{{.*\}})?"
)
_NEO4J_ROLES = {"START_ID": "head", "END_ID": "tail", "TYPE": "relation", "LABEL": "labels", "ID": "id"}
_GREMLIN_ROLES = {"~id": "id", "~from": "head", "~to": "tail", "~label": "labels"}
_APOC_ROLES = {"_id": "id", "_labels": "labels", "_start": "head", "_end": "tail", "_type": "relation"}
_LDBC_COLUMN = re.compile(r"(?P<id_space>[A-Z]\w{2,})\.id(\.1)?")  # pandas appends .1 to a repeated name
_VALUE_TYPES = (
    "string|char|point|duration|boolean|bool|byte|short|int|integer|long|float|double"
    "|date|datetime|localdatetime|time|localtime|string_array"
)
_TYPED_PROPERTY = re.compile(
    rf"(?P<name>.+?):(?P<value_type>{_VALUE_TYPES})(\((single|set)\))?(?P<brackets>\[\])?(\{{.*\}})?", re.IGNORECASE
)


class ImportColumn(NamedTuple):
    role: str  # id, labels, head, tail, relation, property or ignored
    name: str = ""  # of the property; an id column may have one too
    id_space: str = ""
    value_type: str = ""  # in lower case
    is_list: bool = False


class ImportHeader(NamedTuple):
    line_number: int
    delimiter: str
    cells: list[str]
    columns: list[ImportColumn]

    def find_columns(self, role: str) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.role == role]


def is_property_graph_file(path: Path) -> bool:
    return read_import_header(path) is not None


def is_property_graph_export(paths: Sequence[Path]) -> bool:
    """Return whether the files of a directory are nodes and edges, as opposed to the tables of a database.

    Without reserved column names, they are if each is a typed edge list or a node table without foreign keys.
    """
    if any(map(is_property_graph_file, paths)):
        return True
    headers = [header.cells if (header := read_first_row(path)) else [] for path in paths]
    node_headers = [cells for cells in headers if not _is_typed_edge_header(cells)]
    id_columns = [column_names.find_columns(cells, ".*id") for cells in node_headers]
    own_id_columns = [column_names.find_columns(cells, NODE_ID_PATTERN) for cells in node_headers]
    return len(node_headers) < len(headers) and all(own_id_columns) and id_columns == own_id_columns


def _is_typed_edge_header(cells: list[str]) -> bool:
    """Return whether `cells` has endpoints and a relation, and no property that only a link table would keep."""
    endpoints = column_names.find_endpoint_columns(cells)
    relations = column_names.find_relation_columns(cells, range(len(cells)))
    if not (endpoints and relations):
        return False
    return len({*endpoints, *relations, *column_names.find_columns(cells, "id|weight|")}) == len(cells)


def read_import_header(path: Path) -> ImportHeader | None:
    """Return the header of a node or edge file, or None if `path` declares neither an id nor both endpoints."""
    header = read_first_row(path)
    roles = {column.role for column in header.columns} if header else set()
    return header if "id" in roles or {"head", "tail"} <= roles else None


def read_first_row(path: Path) -> ImportHeader | None:
    """Parse the first row below any title or comments as a header. Return None if `path` is not delimited text."""
    if Path(path.name.lower().removesuffix(".gz")).suffix not in _TEXT_SUFFIXES:
        return None
    with open_text(path) as file:
        lines = file.read(_MAX_HEADER_LENGTH).split("\n")[:HEADER_SEARCH_ROWS]
    for line_number, line in enumerate(lines, 1):
        delimiter = max(_DELIMITERS, key=line.count)
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        columns = _parse_columns(cells)
        is_title = sum(map(bool, cells)) <= 1 and all(column.role != "id" for column in columns)
        if not (is_title or line.startswith(("#", "%"))):
            return ImportHeader(line_number, delimiter, cells, columns)
    return None


def _parse_columns(cells: list[str]) -> list[ImportColumn]:
    is_apoc_export = {"_id", "_labels"} <= set(cells) or {"_start", "_end"} <= set(cells)
    reserved_roles = _APOC_ROLES if is_apoc_export else _GREMLIN_ROLES
    if "~from" in cells:
        reserved_roles = reserved_roles | {"~label": "relation"}
    columns = [ImportColumn(reserved_roles[cell]) if cell in reserved_roles else _parse_column(cell) for cell in cells]
    ldbc_matches = {index: match for index, cell in enumerate(cells) if (match := _LDBC_COLUMN.fullmatch(cell))}
    if len(ldbc_matches) == 2 and not column_names.find_endpoint_columns(
        cells
    ):  # `Source.id` is a role, and not a table
        for role, (index, match) in zip(("head", "tail"), ldbc_matches.items(), strict=True):
            columns[index] = ImportColumn(role, id_space=match["id_space"])
    return columns


def _parse_column(cell: str) -> ImportColumn:
    if match := _NEO4J_COLUMN.fullmatch(cell):
        role = _NEO4J_ROLES.get(match["keyword"].upper(), "ignored")
        return ImportColumn(role, match["name"], match["id_space"] or "")
    if match := _TYPED_PROPERTY.fullmatch(cell):
        value_type = match["value_type"].lower()
        is_list = bool(match["brackets"]) or value_type.endswith("_array")
        return ImportColumn("property", match["name"], value_type=value_type.removesuffix("_array"), is_list=is_list)
    return ImportColumn("property" if cell else "ignored", cell)
