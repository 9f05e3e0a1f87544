"""Reads tables of ids and names, which have a row for each name, or several names in a row."""

import ast
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ....base.errors import KgebertError
from ...io import column_names
from ...io.header_search import find_header_index
from ...io.in_memory_tables import is_rows
from ...io.table_sources import DelimitedSource, FrameSource, cast_to_text, wrap_rows
from .graph_file import NAME_SCHEMA, clean_names, split_names
from .id_formats import has_count_line
from .iri import build_iri_names

# The first pattern that any column matches gives the names. Beside a name, `label` is a type and `title` a job title.
# `pattern` is the name in the files of spaCy's entity ruler.
_NAME_PATTERNS = (f"{column_names.NAME_PATTERN}|pattern", "title", "label", "text")
_TYPE_PATTERN = "labels?"  # these columns hold names in some files, and types in others
_MIN_NODES_PER_TYPE = 3
_PRINTED_LIST_PATTERN = r"""^\[(['"].*['"])?\]$"""
_IRI_PATTERN = r"^<?(https?://[^/\s]+/[^\s>]+)>?$"


class _NameColumns(NamedTuple):
    id: int
    names: list[int]
    aliases: list[int]  # a cell of these may list several names


def read_name_table(source: DelimitedSource | FrameSource) -> pl.DataFrame:
    """Return the string columns id and name. An id's first row has its display name."""
    if not source.sample_rows:
        return pl.DataFrame(schema=NAME_SCHEMA)
    names = _read_delimited_names(source) if isinstance(source, DelimitedSource) else _read_frame_names(source)
    return _add_iri_local_names(clean_names(names))


def wrap_json_names(document: Any, path: Path) -> FrameSource:
    """`document` is a list of records, has one under `nodes`, or maps ids to a name, a list of names or a record."""
    if not isinstance(document, dict):
        return wrap_rows(document, str(path))
    if is_rows(document.get("nodes")):
        return wrap_rows(document["nodes"], str(path))
    records = []
    for node_id, value in document.items():
        fields = value if isinstance(value, dict) else {"names": value if isinstance(value, list) else [value]}
        records.append({"id": node_id} | fields)
    return wrap_rows(records, str(path))


def has_name_columns(header: list[str]) -> bool:
    return _find_name_columns(header) is not None


def holds_types(values: pl.Series, node_count: int) -> bool:
    """Return whether so many of `node_count` nodes share each of `values` that those cannot be names."""
    return 0 < _MIN_NODES_PER_TYPE * values.n_unique() <= node_count


def _find_name_columns(header: list[str]) -> _NameColumns | None:
    """Other columns, such as a description, are not read."""
    id_indices = [index for pattern in column_names.ID_PATTERNS for index in column_names.find_columns(header, pattern)]
    if not id_indices:
        return None
    name_indices = next(filter(None, (column_names.find_columns(header, pattern) for pattern in _NAME_PATTERNS)), [])
    alias_indices = column_names.find_columns(header, column_names.ALIAS_PATTERN)
    if not name_indices:
        alias_indices += column_names.find_columns(header, "labels")
    if name_indices or alias_indices:
        return _NameColumns(id_indices[0], name_indices, alias_indices)
    if len(header) == 2 and column_names.find_columns(header, "id"):
        return _NameColumns(id_indices[0], [1 - id_indices[0]], [])
    return None


def _read_frame_names(source: FrameSource) -> pl.DataFrame:
    header = source.frame.columns
    columns = _find_name_columns(header)
    if not columns and len(header) == 2:
        columns = _NameColumns(0, [1], [])
    if not columns:
        raise KgebertError(f"{source.name}: expected the columns id and name or aliases, not {', '.join(header)[:200]}")
    ids = cast_to_text(source.frame.to_series(columns.id), source.name)
    tables = []
    for index in columns.names + columns.aliases:
        rows = pl.DataFrame({"id": ids, "name": source.frame.to_series(index)})
        is_list = isinstance(rows.schema["name"], pl.List)
        if is_list:
            rows = rows.explode("name")
        rows = rows.with_columns(name=cast_to_text(rows["name"].alias(header[index]), source.name))
        _reject_types(rows, header[index], source.name)
        tables.append(_split_aliases(rows) if index in columns.aliases and not is_list else rows)
    return pl.concat(tables)


def _read_delimited_names(source: DelimitedSource) -> pl.DataFrame:
    sample = [cells for _, cells in source.sample_rows]
    first_index = find_header_index(sample, lambda cells: len(cells) > 1)  # a title or a count has one cell
    if first_index is None:
        raise KgebertError(f"{source.name}: expected an id and its names on each line")
    first_line, first_cells = source.sample_rows[first_index]
    columns = _find_name_columns(first_cells)
    # Without a header, a file is rarely CSV, and a name may start with a quotation mark that is never closed.
    rows = pl.concat(replace(source.table, start=first_line, multiline=bool(columns)).iter_blocks())
    if columns:
        return _select_named_columns(rows.slice(1), first_cells, columns, source.name)
    if column_names.find_columns(first_cells, "id"):
        raise KgebertError(f"{source.name}, line {first_line}: no column is called name, label, aliases or synonyms")

    cells = pl.col("cells")
    sample = sample[first_index:]
    ends_with_number = all(len(row) == 2 and row[1].isdecimal() for row in sample)
    if ends_with_number and (has_count_line(source.sample_rows) or not any(row[0].isdecimal() for row in sample)):
        return rows.select(id=cells.list.last(), name=cells.list.first())  # as in OpenKE's entity2id.txt
    if source.delimiter == " ":
        return rows.select(id=cells.list.first(), name=cells.list.slice(1).list.join(" "))
    return split_names(rows.select(id=cells.list.first(), name=cells.list.slice(1)).explode("name"))


def _select_named_columns(
    rows: pl.DataFrame, header: list[str], columns: _NameColumns, source_name: str
) -> pl.DataFrame:
    cells = pl.col("cells")
    rows = rows.with_columns(id=cells.list.get(columns.id, null_on_oob=True))
    rows = rows.filter(pl.col("id") != header[columns.id])  # concatenated files repeat the header
    tables = []
    for index in columns.names + columns.aliases:
        table = rows.select("id", name=cells.list.get(index, null_on_oob=True))
        _reject_types(table, header[index], source_name)
        tables.append(_split_aliases(table) if index in columns.aliases else table)
    # Surplus cells continue a last column of aliases.
    surplus_cells = cells.list.slice(len(header))
    long_rows = rows.filter(surplus_cells.list.join("").str.contains(r"\S"))
    if len(long_rows) and len(header) - 1 not in columns.aliases:
        raise KgebertError(f"{source_name}, line {long_rows['line'][0]}: more than {len(header)} fields")
    return pl.concat([*tables, long_rows.select("id", name=surplus_cells).explode("name")])


def _reject_types(names: pl.DataFrame, column_name: str, source_name: str) -> None:
    if not column_names.find_columns([column_name], _TYPE_PATTERN):
        return
    names = clean_names(names)
    if holds_types(names["name"], names["id"].n_unique()):
        raise KgebertError(
            f"{source_name}: many ids share each value of {column_name!r}, such as {names['name'][0]!r:.60}, "
            "so it holds types; give the column of names the header 'name'"
        )


def _split_aliases(rows: pl.DataFrame) -> pl.DataFrame:
    """A cell may list aliases between bars or semicolons, or as Python and JSON print a list."""
    is_printed_list = pl.col("name").str.contains(_PRINTED_LIST_PATTERN)
    printed_rows = rows.filter(is_printed_list).iter_rows()
    parsed_rows = [(node_id, name) for node_id, cell in printed_rows for name in _parse_printed_list(cell)]
    separated_rows = split_names(rows.filter(~is_printed_list), "|;")
    return pl.concat([separated_rows, pl.DataFrame(parsed_rows, NAME_SCHEMA, orient="row")])


def _parse_printed_list(cell: str) -> list[str]:
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return [str(item) for item in ast.literal_eval(cell)]
    return [cell]


def _add_iri_local_names(names: pl.DataFrame) -> pl.DataFrame:
    """Insert the local name before each name that is an IRI, as dictionaries of RDF data sets have them."""
    if not names["name"].str.contains("://", literal=True).any():
        return names
    names = names.with_row_index()
    iris = names.select("index", "id", iri=pl.col("name").str.extract(_IRI_PATTERN)).drop_nulls()
    iri_names = build_iri_names(iris["iri"].unique()).rename({"id": "iri"})
    local_names = iris.join(iri_names, "iri", maintain_order="left_right").drop("iri")
    return clean_names(pl.concat([local_names, names]).sort("index", maintain_order=True))
