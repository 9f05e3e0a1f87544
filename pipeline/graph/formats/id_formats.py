"""Formats with a fixed layout: OpenKE's id files, adjacency lists and Matrix Market."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from ....base.errors import KgebertError
from ...io.delimited_text import DelimitedTable, Row
from ...io.table_sources import DelimitedSource
from .graph_file import DEFAULT_RELATION, ROLES, GraphFile

OPENKE_FORMAT = "OpenKE"
_MAX_MATRIX_MARKET_WIDTH = 4  # row, column, and the two parts of a complex value


def has_count_line(rows: list[Row]) -> bool:
    """Return whether the first of `rows` is only a number, as in OpenKE's files."""
    if len(rows) < 2:
        return False
    _, cells = rows[0]
    return len(cells) == 1 and cells[0].isdecimal()


def is_openke(rows: list[Row]) -> bool:
    return has_count_line(rows) and all(len(cells) == 3 and all(map(str.isdecimal, cells)) for _, cells in rows[1:])


def read_openke(source: DelimitedSource) -> GraphFile:
    """Read a row count, and then rows of head, tail and relation."""
    count_line, (declared_count,) = source.sample_rows[0]
    rows = source.read_columns({"head": 0, "tail": 1, "relation": 2}, count_line + 1, min_width=3, max_width=3)
    _validate_row_count(source.name, count_line, declared_count, len(rows))
    return GraphFile(
        source.name,
        OPENKE_FORMAT,
        rows.select(pl.col(ROLES).str.strip_chars()),
        rows_read=len(rows),
        columns={"head": "column 1", "relation": "column 3", "tail": "column 2"},
    )


def read_matrix_market(path: Path, banner: str) -> GraphFile:
    """Read an edge for each entry, between the numbers of its row and its column. `banner` is the first line."""
    if "coordinate" not in banner.lower():
        raise KgebertError(f"{path}, line 1: only Matrix Market's coordinate form lists edges")
    source = DelimitedSource(DelimitedTable(path, " ", quoting="none"))
    data_rows = ((line, cells) for line, cells in source.sample_rows if not cells[0].startswith("%"))
    size_line, sizes = next(data_rows, (1, []))
    if len(sizes) != 3 or not all(map(str.isdecimal, sizes)):
        raise KgebertError(f"{path}, line {size_line}: expected the numbers of rows, columns and entries")
    rows = source.read_columns({"head": 0, "tail": 1}, size_line + 1, min_width=2, max_width=_MAX_MATRIX_MARKET_WIDTH)
    _validate_row_count(source.name, size_line, sizes[2], len(rows))
    columns = {"head": "row", "tail": "column"}
    return GraphFile(source.name, "Matrix Market", _add_default_relation(rows), rows_read=len(rows), columns=columns)


def read_adjacency_list(table: DelimitedTable) -> GraphFile:
    """Read a node and its neighbours from each line. Each neighbour, or a node without any, counts as a row."""
    file = GraphFile(str(table.path), "adjacency list", columns={"head": "column 1", "tail": "the other columns"})
    cells = pl.col("cells").list.eval(pl.element().str.strip_chars())
    head = cells.list.first().str.strip_suffix(":")
    neighbours = cells.list.slice(1).list.filter(pl.element() != "")
    blocks = [block.select(head=head, tail=neighbours) for block in replace(table, multiline=False).iter_blocks()]
    if not blocks:
        return file
    lines = pl.concat(blocks).filter(~pl.col("head").str.starts_with("#"))
    entries = lines.explode("tail", empty_as_null=True)
    edges = entries.filter(pl.col("head") != "", pl.col("tail").is_not_null())
    undirected_edge = pl.struct(low=pl.min_horizontal("head", "tail"), high=pl.max_horizontal("head", "tail"))
    file.triples = _add_default_relation(edges.filter(undirected_edge.is_first_distinct()))
    file.rows_read = len(entries)
    file.count_dropped("isolated_node", len(entries) - len(edges))
    file.count_dropped("duplicate", len(edges) - len(file.triples))
    return file


def _add_default_relation(edges: pl.DataFrame) -> pl.DataFrame:
    return edges.select("head", relation=pl.lit(DEFAULT_RELATION), tail="tail")


def _validate_row_count(source_name: str, line_number: int, declared_count: str, row_count: int) -> None:
    """The counts are compared as text, because `int` rejects very long numbers."""
    if declared_count.lstrip("0") != str(row_count).lstrip("0"):
        raise KgebertError(
            f"{source_name}, line {line_number}: declares {declared_count[:20]} rows, but {row_count} follow; "
            "is it truncated?"
        )
