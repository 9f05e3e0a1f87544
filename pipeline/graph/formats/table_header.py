"""Decides which of the first rows of a graph table are titles, the header, or units."""

import re
from collections.abc import Collection

from ...io import column_names
from ...io.header_search import find_header_index
from .missing_values import is_number, is_numeric_column

_UNIT_CELL = re.compile(r"\(.*\)|\[.*\]|-+|")
_ID_LIKE_NAME = re.compile(r".|.*\d")  # `s` and `node1` are column names, but also the nodes of small graphs


def find_table_header(
    rows: list[list[str]], width: int, delimiter: str, requested_names: Collection[str], with_relation: bool
) -> tuple[int, list[str]]:
    """Return the number of `rows` above the data, and the header, which is empty if there is none.

    `width` is the usual number of cells. A row that has one of `requested_names` is the header.
    """
    title_count = _count_titles(rows, width, delimiter)
    normalized_names = set(map(column_names.normalize_column_name, requested_names))

    def is_header(cells: list[str]) -> bool:
        if not normalized_names.isdisjoint(map(column_names.normalize_column_name, cells)):
            return True
        data_rows = [row for row in rows[rows.index(cells) + 1 :] if row != cells]
        return _has_known_names(cells, data_rows, with_relation) or _is_above_numbers(cells, data_rows, with_relation)

    def is_complete_header(cells: list[str]) -> bool:
        has_relation = bool(column_names.find_relation_columns(cells, range(len(cells))))
        return has_relation and bool(column_names.find_endpoint_columns(cells)) and is_header(cells)

    # Shorter rows may be notes above the header, and the first full row may be one that groups the columns.
    full_row_indices = (index for index in range(title_count, len(rows)) if len(rows[index]) >= width)
    search_end = next(full_row_indices, len(rows)) + 1
    header_index = find_header_index(rows[:search_end], is_header)
    if header_index is None:
        header_index = find_header_index(rows[: search_end + 1], is_complete_header)
    if header_index is None:
        return title_count, []
    unit_row_count = int(_starts_with_units(rows[header_index + 1 :]))
    return header_index + 1 + unit_row_count, rows[header_index]


def has_sparql_labels(header: list[str]) -> bool:
    """Return whether `header` has a pair such as `item` and `itemLabel`, as the Wikidata Query Service writes."""
    return any(name and f"{name}Label" in header for name in header)


def _count_titles(rows: list[list[str]], width: int, delimiter: str) -> int:
    """A title has one cell. Where spaces are the delimiter, only its width distinguishes it from data."""
    for index, row in enumerate(rows):
        if len(row) == width or (_count_filled_cells(row) > 1 and delimiter != " "):
            return index
    return 0


def _has_known_names(cells: list[str], data_rows: list[list[str]], with_relation: bool) -> bool:
    """Return whether `cells` has the usual names of columns, and `data_rows` does not use them as nodes."""
    data_cells = {cell for row in data_rows for cell in row}
    if endpoints := column_names.find_endpoint_columns(cells):
        relations = column_names.find_relation_columns(cells, range(len(cells)))[:1] if with_relation else []
        names = [cells[index] for index in (*endpoints, *relations)]
        lacks_relation = with_relation and not relations
        ambiguous_names = [name for name in names if lacks_relation or _ID_LIKE_NAME.fullmatch(name)]
        # `node1` is a node if the data has `node7`.
        stems = set() if relations else {name[:-1] for name in names if name[-1].isdecimal()}
        has_similar_node = any(cell[-1:].isdecimal() and cell.rstrip("0123456789") in stems for cell in data_cells)
        if data_cells.isdisjoint(ambiguous_names) and not has_similar_node:
            return True
    min_width = 2 if with_relation else 3
    has_relation = len(cells) >= min_width and bool(column_names.find_columns(cells, column_names.RELATION_PATTERN))
    return (has_relation or has_sparql_labels(cells)) and data_cells.isdisjoint(cells)


def _is_above_numbers(cells: list[str], data_rows: list[list[str]], with_relation: bool) -> bool:
    """Return whether `cells` has words where `data_rows` has numbers. A tail alone may be either."""
    if not data_rows or len(cells) < 2:
        return False
    if not cells[0] and all(row[0].isdecimal() for row in data_rows):  # pandas' index has no name
        return True
    if any(map(is_number, cells)):
        return False
    is_numeric = [
        is_numeric_column([row[index] for row in data_rows if index < len(row)]) for index in range(len(cells))
    ]
    role_count = 3 if with_relation else 2
    return all(is_numeric) or any(cells[index] and is_numeric[index] for index in range(role_count, len(cells)))


def _starts_with_units(rows: list[list[str]]) -> bool:
    """Return whether the first row is one such as `(name),(type),(name)`, or `-,-,km` above numbers."""
    if len(rows) < 2 or _count_filled_cells(rows[0]) < 2:
        return False
    is_unit = [bool(_UNIT_CELL.fullmatch(cell)) for cell in rows[0]]
    is_above_numbers = not any(map(is_number, rows[0])) and all(map(is_numeric_column, rows[1:]))
    return all(is_unit) or (all(is_unit[:2]) and is_above_numbers)


def _count_filled_cells(row: list[str]) -> int:
    return sum(map(bool, row))
