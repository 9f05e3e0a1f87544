"""Reads the node and edge files of Neo4j's and Gremlin's bulk importers, APOC's CSV export, and LDBC's edge files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ....base.errors import KgebertError
from ....bundle.node_kind import NodeKind
from ...io import column_names
from ...io.delimited_text import DelimitedTable
from ...io.import_headers import NODE_ID_PATTERN, ImportColumn, ImportHeader, read_first_row, read_import_header
from ...io.table_sources import DelimitedSource
from .column_settings import ENDPOINTS, ColumnSettings
from .graph_file import DEFAULT_RELATION, ROLES, UNTYPED_LITERAL, clean_names
from .node_properties import split_labels
from .property_graph import PropertyGraph, PropertyGraphFile, convert_property_graph

IMPORT_FORMATS = (_NODE_FORMAT, _EDGE_FORMAT) = ("node file", "edge file")
_KIND_BY_VALUE_TYPE = {
    **dict.fromkeys(("string", "char", "point", "duration"), NodeKind.STRING),
    **dict.fromkeys(("byte", "short", "int", "integer", "long", "float", "double"), NodeKind.NUMBER),
    **dict.fromkeys(("date", "datetime", "localdatetime"), NodeKind.DATE),
    **dict.fromkeys(("time", "localtime"), NodeKind.TIME),
    **dict.fromkeys(("bool", "boolean"), NodeKind.BOOLEAN),
}
_LIST_DELIMITER = ";"
_HEADER_FILE_SUFFIX = re.compile(r"[-_. ]?headers?$", re.IGNORECASE)
_GENERIC_FILE_NAME_WORD = re.compile(
    r"(nodes?|vertex|vertices|edges?|rels?|relations?|relationships?|links?|headers?|part|data|neo4j)?\d*",
    re.IGNORECASE,
)


class ImportFile(NamedTuple):
    path: Path
    header: ImportHeader
    first_line: int  # of the data; 1 if the header is in another file
    is_plain_table: bool = False  # a table of nodes without reserved column names, as Gephi writes


def find_import_files(paths: Sequence[Path]) -> dict[Path, ImportFile | None]:
    """Return the node and edge files among `paths`, each with its header. A header file maps to None.

    A file such as `people-header.csv` is the header of the files without one whose names start with `people`.
    """
    files: dict[Path, ImportFile | None] = {}
    header_files = {}  # the prefix of the names of its data files -> the header file
    for path in paths:
        if header := read_import_header(path):
            file = files[path] = ImportFile(path, header, header.line_number + 1)
            if _HEADER_FILE_SUFFIX.search(stem := _get_stem(path)) and not _open_source(file).sample_rows:
                header_files[_HEADER_FILE_SUFFIX.sub("", stem)] = file
    for path in paths:
        prefixes = [prefix for prefix in header_files if re.match(rf"{re.escape(prefix)}(\b|_|\d)", path.name)]
        if path not in files and prefixes:
            header_file = header_files[max(prefixes, key=len)]
            files[path] = ImportFile(path, header_file.header, first_line=1)
            files[header_file.path] = None
    for prefix, header_file in header_files.items():
        if files[header_file.path]:
            raise KgebertError(f"{header_file.path}: has only a header; give with it data files named {prefix}*")
    return files


def find_node_table(path: Path, settings: ColumnSettings) -> ImportFile | None:
    """Return `path` as a node file if it has the column `id`, and no column for an endpoint or a relation."""
    header = read_first_row(path)
    if header is None or column_names.find_endpoint_columns(header.cells):
        return None
    id_indices = column_names.find_columns(header.cells, NODE_ID_PATTERN)
    has_relation = bool(column_names.find_columns(header.cells, column_names.RELATION_PATTERN))
    has_requested_role = any(
        column_names.find_named_column(header.cells, settings[role]) is not None for role in ROLES if settings.get(role)
    )
    if len(id_indices) != 1 or has_relation or has_requested_role:
        return None
    columns = [ImportColumn("id") if index in id_indices else column for index, column in enumerate(header.columns)]
    return ImportFile(path, header._replace(columns=columns), header.line_number + 1, is_plain_table=True)


def read_import_file(
    import_file: ImportFile, settings: ColumnSettings, has_node_files: bool = False
) -> PropertyGraphFile:
    """An id in the id space `Person` becomes `Person:ID`. `has_node_files` says that other files name the nodes."""
    path, header = import_file.path, import_file.header
    for role in ("id", *ENDPOINTS, "relation"):
        if len(header.find_columns(role)) > 1:
            raise KgebertError(f"{path}: has several {role} columns; join them into one")
    has_edges = bool(header.find_columns("head") and header.find_columns("tail"))
    file = PropertyGraphFile(str(path), _EDGE_FORMAT if has_edges else _NODE_FORMAT)
    file.has_internal_ids = any(column.id_space for column in header.columns)
    file.columns = {
        column.role: cell
        for cell, column in zip(header.cells, header.columns, strict=True)
        if column.role not in ("property", "ignored")
    }
    rows = _read_cells(import_file)
    row_count = len(rows)
    key_index = header.find_columns("head" if has_edges else "id")[0]
    rows = rows.filter(pl.col(str(key_index)).str.strip_prefix("\ufeff") != header.cells[key_index])
    file.count_dropped("repeated_header", row_count - len(rows))

    # APOC exports nodes and edges in one file. Other edge files may have an id column for the edges.
    is_edge = pl.lit(has_edges)
    if has_edges and header.find_columns("id") and header.find_columns("labels"):
        is_edge = pl.any_horizontal(_get_cells(header, role) != "" for role in ENDPOINTS)
    graph = PropertyGraph()
    if len(node_rows := rows.filter(~is_edge)):
        _add_nodes(graph, node_rows, import_file)
    if len(edge_rows := rows.filter(is_edge)):
        _add_edges(graph, edge_rows, header, path)
    convert_property_graph(graph, file, settings)
    file.rows_read = row_count
    if not (has_edges and has_node_files):
        id_aliases = _select_id_aliases(rows, header, ENDPOINTS if has_edges else ["id"])
        file.names = clean_names(pl.concat([file.names, *id_aliases]))
    return file


def _open_source(file: ImportFile) -> DelimitedSource:
    return DelimitedSource(DelimitedTable(file.path, file.header.delimiter, start=file.first_line))


def _read_cells(import_file: ImportFile) -> pl.DataFrame:
    """Return `line`, and each column under its index."""
    header = import_file.header
    source = _open_source(import_file)
    column_indices = {str(index): index for index in range(len(header.columns))}
    id_indices = [index for role in ("id", *ENDPOINTS) for index in header.find_columns(role)]
    min_width = max(1 + max(id_indices), min(2, len(header.columns)))  # trailing properties may be omitted
    rows = source.read_columns(column_indices, import_file.first_line, min_width, max_width=len(header.columns))
    rows = rows.with_columns(pl.col(pl.String).fill_null("").str.strip_chars())
    if import_file.is_plain_table:
        return rows
    # pandas writes the id 2 as 2.0 in a column that had a missing value.
    return rows.with_columns(pl.col(str(index)).str.replace(r"^(-?\d+)\.0$", "$1") for index in id_indices)


def _add_nodes(graph: PropertyGraph, rows: pl.DataFrame, file: ImportFile) -> None:
    header = file.header
    rows = rows.with_columns(id=_get_ids(header, "id"))
    graph.nodes = rows.select("line", "id")
    label_cells = [pl.col(str(index)) for index in header.find_columns("labels")]
    if not (label_cells or file.is_plain_table):  # the importer then takes the label from its command line
        id_space = header.columns[header.find_columns("id")[0]].id_space
        label_cells = [pl.lit(re.sub(r"(?i)[-_ ]id$", "", id_space) or _infer_name_from_path(file.path))]
    graph.labels = split_labels(pl.concat([graph.labels, *(rows.select("id", label=cells) for cells in label_cells)]))
    property_tables = [
        _select_property(rows, index, column) for index, column in enumerate(header.columns) if _is_property(column)
    ]
    graph.properties = pl.concat([graph.properties, *property_tables])


def _is_property(column: ImportColumn) -> bool:
    """A named id column is a property too, unless its name only says that it is an id."""
    is_named_id = column.role == "id" and bool(column.name) and not column.name.lower().endswith("id")
    return column.role == "property" or is_named_id


def _select_property(rows: pl.DataFrame, index: int, column: ImportColumn) -> pl.DataFrame:
    values = rows.select("id", value=str(index))
    if column.is_list:
        values = values.with_columns(pl.col("value").str.split(_LIST_DELIMITER)).explode("value")
    kind = int(_KIND_BY_VALUE_TYPE.get(column.value_type, UNTYPED_LITERAL))
    return values.select(
        "id", key=pl.lit(column.name), value=pl.col("value").str.strip_chars(), kind=pl.lit(kind, pl.UInt8)
    )


def _add_edges(graph: PropertyGraph, rows: pl.DataFrame, header: ImportHeader, path: Path) -> None:
    has_relations = bool(header.find_columns("relation"))
    relations = _get_cells(header, "relation") if has_relations else pl.lit("")
    graph.edges = rows.select("line", head=_get_ids(header, "head"), relation=relations, tail=_get_ids(header, "tail"))
    graph.edge_properties = {header.columns[index].name: rows[str(index)] for index in header.find_columns("property")}
    if not has_relations:  # the importer then takes the type from its command line
        id_spaces = [header.columns[header.find_columns(role)[0]].id_space for role in ENDPOINTS]
        graph.default_relation = _infer_name_from_path(path, id_spaces) or DEFAULT_RELATION


def _select_id_aliases(rows: pl.DataFrame, header: ImportHeader, roles: Sequence[str]) -> list[pl.DataFrame]:
    """Return the ids in an id space, as they are written, as names of their nodes. Numbers are not names."""
    return [
        rows.select(id=_get_ids(header, role), name=_get_cells(header, role)).filter(pl.col("name").str.contains(r"\D"))
        for role in roles
        if header.columns[header.find_columns(role)[0]].id_space
    ]


def _get_cells(header: ImportHeader, role: str) -> pl.Expr:
    return pl.col(str(header.find_columns(role)[0]))


def _get_ids(header: ImportHeader, role: str) -> pl.Expr:
    id_space = header.columns[header.find_columns(role)[0]].id_space
    cells = _get_cells(header, role)
    return pl.when(cells != "").then(f"{id_space}:" + cells).otherwise(cells) if id_space else cells


def _infer_name_from_path(path: Path, id_spaces: Sequence[str] = ()) -> str:
    """Return `knows` for `person_knows_person_0.csv` if `id_spaces` has Person, and "" for `edges.csv`."""
    words = [word for word in re.split(r"[-_. ]", _get_stem(path)) if not _GENERIC_FILE_NAME_WORD.fullmatch(word)]
    id_space_names = set(map(column_names.normalize_column_name, id_spaces))
    other_words = [word for word in words if column_names.normalize_column_name(word) not in id_space_names]
    return "_".join(other_words or words)


def _get_stem(path: Path) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", path.name)).stem
