"""Reads records from CSV, TSV and xlsx. The header may be below a title, and determines the delimiter."""

import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...base.errors import KgebertError
from ..io.delimited_text import sniff_name_table, sniff_prose_table
from ..io.header_search import HEADER_SEARCH_ROWS, find_header_index
from .column_roles import ColumnError, ColumnMapper, ColumnMapping
from .records import MAX_SHEET_ROWS, Record, build_compression_ratio_error, get_max_uncompressed_size

_Row = tuple[str, Sequence[Any]]  # (location, cells)


def read_delimited(path: Path, mapper: ColumnMapper) -> Iterator[Record]:
    if mapper.is_positional:
        table = replace(sniff_name_table(path), is_prose=True)
    else:
        table = sniff_prose_table(path, *mapper.header_predicates)
    if table.delimiter == " " or all(len(cells) == 1 for _, cells in islice(table.iter_rows(), 1)):
        table = replace(table, delimiter="\t", quoting="lenient")  # one question per line, which may contain commas
    rows = ((f"{path}, line {line_number}", cells) for line_number, cells in table.iter_rows())
    mapping, data_rows = _parse_header(rows, path, mapper)
    return _build_records(_validate_row_widths(data_rows, mapping, table.delimiter), mapping)


def read_xlsx(path: Path, mapper: ColumnMapper) -> Iterator[Record]:
    tables: dict[str, tuple[ColumnMapping, Iterator[_Row]]] = {}
    errors = []
    for sheet_name, rows in _load_workbook(path).items():
        try:
            header_index = 0 if mapper.is_positional else _find_header_index(rows, mapper)
            tables[sheet_name] = _parse_header(iter(rows[header_index:]), path, mapper)
        except KgebertError as error:
            errors.append(error)
    if not tables:
        raise errors[0] if errors else KgebertError(f"{path}: has no visible sheet")
    # A sheet of notes may also contain the word "Questions".
    tables = {name: table for name, table in tables.items() if table[0].has_context_or_choices} or tables
    if len(tables) > 1:
        raise KgebertError(
            f"{path}: the sheets {', '.join(map(repr, tables))} all hold questions; save each on its own"
        )
    ((mapping, data_rows),) = tables.values()
    return _build_records(data_rows, mapping)


def _find_header_index(rows: list[_Row], mapper: ColumnMapper) -> int:
    """Return the index of the first row that satisfies the strictest predicate that any row satisfies, or else 0."""
    candidates = [[str(cell) for cell in cells] for _, cells in rows[:HEADER_SEARCH_ROWS]]
    return find_header_index(candidates, *mapper.header_predicates) or 0


def _parse_header(rows: Iterator[_Row], path: Path, mapper: ColumnMapper) -> tuple[ColumnMapping, Iterator[_Row]]:
    """Return the column mapping of the first row, and the data rows."""
    location, cells = next(rows, ("", ()))
    if not cells:
        raise KgebertError(f"{path}: holds no questions")
    names = [str(cell) for cell in cells]
    # pandas' default header is 0, 1, 2. Numbers in data.columns then refer to those names.
    if mapper.is_positional and not all(name.isdigit() for name in names if name):
        if not mapper.is_header(names):
            rows = chain([(location, cells)], rows)
        names = [str(column_number) for column_number in range(1, len(names) + 1)]
    try:
        return mapper.map_columns(names), rows
    except ColumnError as error:
        hint = "" if mapper.is_header(names) else " (without a header, name columns by their positions, from 1)"
        raise KgebertError(f"{location}: {error}{hint}") from None


def _validate_row_widths(rows: Iterable[_Row], mapping: ColumnMapping, delimiter: str) -> Iterator[_Row]:
    """Raise if an unquoted delimiter or line break has shifted cells into other columns.

    Surplus cells are accepted only if they are blank and every row has the same number of them.
    """
    header_width = len(mapping.names)
    if delimiter == "\t":  # editors trim trailing tabs
        required_indices = [mapping.roles["question"], mapping.roles.get("context", 0)]
    else:
        required_indices = mapping.mapped_indices
    min_width = 1 + max(required_indices)
    location_by_width: dict[int, str] = {}  # the first row of each width; a short row counts as `header_width`
    for location, cells in rows:
        if not any(map(str.strip, cells)):
            continue
        location_by_width.setdefault(max(len(cells), header_width), location)
        has_mixed_widths = len(location_by_width) > 1
        if has_mixed_widths or len(cells) < min_width or any(map(str.strip, cells[header_width:])):
            width, error_location = max(location_by_width.items()) if has_mixed_widths else (len(cells), location)
            raise KgebertError(
                f"{error_location}: has {width} cells where the header has {header_width}; "
                f"put quotation marks around a cell that holds {delimiter!r} or a line break"
            )
        yield location, cells


def _build_records(rows: Iterable[_Row], mapping: ColumnMapping) -> Iterator[Record]:
    header_fields = mapping.extract_fields(mapping.names)  # concatenated files repeat the header
    for location, cells in rows:
        cells = [*cells, *[""] * (len(mapping.names) - len(cells))]
        fields = mapping.extract_fields(cells)
        if fields != header_fields and any(str(cells[index]).strip() for index in mapping.mapped_indices):
            yield Record(location, fields, mapping, cells)


def _load_workbook(path: Path) -> dict[str, list[_Row]]:
    """Return sheet name -> non-empty rows, for each visible sheet."""
    import openpyxl
    from openpyxl.utils.escape import unescape

    sheets: dict[str, list[_Row]] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > get_max_uncompressed_size(path):
                raise build_compression_ratio_error(path)
        # The warnings are about styles and validation rules, which are not read.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            for sheet in workbook.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some writers store wrong dimensions, which would truncate the sheet
                    sheets[sheet.title] = [
                        (
                            f"{path}, sheet {sheet.title!r}, row {row_number}",
                            [unescape(cell) if isinstance(cell, str) else "" if cell is None else cell for cell in row],
                        )
                        for row_number, row in enumerate(islice(sheet.values, MAX_SHEET_ROWS), 1)
                        if row.count(None) < len(row)
                    ]
    except KgebertError:
        raise
    except Exception as error:  # openpyxl propagates any exception of zipfile and of its XML parser
        raise KgebertError(f"{path}: not a readable xlsx workbook ({' '.join(str(error).split())})") from None
    return sheets
