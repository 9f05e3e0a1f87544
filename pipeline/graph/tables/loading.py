"""Reads CSV and Parquet files into tables of cleaned text cells."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import polars as pl

from ....base.errors import KgebertError
from ....bundle.literals import parse_literal
from ...io.delimited_text import DelimitedTable, sniff_name_table, sniff_prose_table
from ...io.graph_sources import PARQUET_SUFFIXES
from ...io.table_sources import read_parquet
from .table import SAMPLE_SIZE, Table

_SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
_MISSING_VALUES = ("", "NULL", "null", "\\N", "NaN", "nan", "#N/A", "N/A", "n/a", "<NA>", "NaT", *_SPREADSHEET_ERRORS)
_AMBIGUOUS_MISSING_VALUES = ("NA", "None", "-", "?")  # NA is also Namibia, and None a level of something
_BINARY_TEXT = r"^(0x|\\x)[0-9A-Fa-f]{65,}$"
_MIDNIGHT = r"^(\d{4}-\d\d-\d\d)[ T]00:00(?::00(?:\.0+)?)?$"
_ROW_INDEX_HEADERS = ("", "Unnamed: 0")  # as pandas and R write them


def load_table(path: Path) -> Table:
    name = re.sub(r"(?i)\.[a-z]+(\.gz)?$", "", path.name)
    is_parquet = path.suffix.lower() in PARQUET_SUFFIXES
    table = _read_parquet(path, name) if is_parquet else _read_delimited(path, name)
    _clean_columns(table)
    return table


def drop_rows(table: Table, is_dropped: pl.Series, reason: str) -> None:
    if dropped_count := int(is_dropped.sum()):
        table.rows = table.rows.filter(~is_dropped)
        table.dropped[reason] += dropped_count


def _read_parquet(path: Path, name: str) -> Table:
    frame = read_parquet(path).frame
    table = Table(name, str(path), "Parquet", frame, len(frame))
    columns = []
    for column in frame:
        is_list = isinstance(column.dtype, pl.List)
        dtype = column.dtype.inner if isinstance(column.dtype, pl.List) else column.dtype
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object):
            table.ignored_columns[column.name] = f"values of type {column.dtype}"
        elif dtype == pl.Datetime and not is_list:
            columns.append(column.cast(pl.String).str.replace(r"\.0+($|\+)", "${1}"))
        else:
            columns.append(column.cast(pl.List(pl.String) if is_list else pl.String))
    table.rows = pl.DataFrame(columns)
    return table


def _read_delimited(path: Path, name: str) -> Table:
    source, header = _find_header(path)
    cells = pl.col("cells")
    blocks = []
    for block in source.iter_blocks():
        block = block.filter(pl.col("line") > source.start)
        if source.delimiter == "," and not source.skip_initial_space:
            block = _rejoin_unquoted_commas(block, len(header))
        ragged_rows = block.filter(cells.list.len() != len(header))
        has_extra_value = cells.list.slice(len(header)).list.join("").str.contains(r"\S")
        for line, row in ragged_rows.filter((cells.list.len() < len(header)) | has_extra_value).head(1).iter_rows():
            raise KgebertError(
                f"{path}, line {line}: has {len(row)} cells, but the header has {len(header)}; "
                f"a cell that contains {source.delimiter!r} must be in double quotes"
            )
        blocks.append(block.select(cells.list.get(index).alias(column) for index, column in enumerate(header)))
    rows = pl.concat(blocks)
    table = Table(name, str(path), f"text, separated by {source.delimiter!r}", rows, len(rows))
    is_header = pl.all_horizontal(rows[column] == column for column in header if column in header[:2] and column)
    drop_rows(table, rows.select(is_header).to_series(), "repeated_header")
    rows = table.rows
    if len(rows) > 1 and re.fullmatch("(?i)(grand )?totals?:?", rows[-1, 0].strip()):
        drop_rows(table, pl.int_range(len(rows), eager=True) == len(rows) - 1, "total_row")
    if _starts_with_units(table.rows):
        drop_rows(table, pl.int_range(len(table.rows), eager=True) == 0, "units_row")
    return table


def _starts_with_units(rows: pl.DataFrame) -> bool:
    """Return whether the first row has an empty first cell, and no digit but some text above the columns of numbers."""
    if len(rows) < 2 or rows[0, 0].strip():
        return False
    texts = "".join(column[0].strip() for column in rows if _has_numbers(column.slice(1)))
    return bool(texts) and not re.search(r"\d", texts)


def _rejoin_unquoted_commas(block: pl.DataFrame, column_count: int) -> pl.DataFrame:
    """Repair cells such as `12, High Street` that were written without quotes.

    No space follows this file's delimiters, so a comma before a space is text if the row then has `column_count` cells.
    """
    cells = pl.col("cells")
    if block.filter(cells.list.len() > column_count).is_empty():
        return block
    rejoined = cells.list.join("\0").str.replace_all("\0 ", ", ", literal=True).str.split("\0")
    return block.with_columns(cells=pl.when(rejoined.list.len() == column_count).then(rejoined).otherwise(cells))


def _find_header(path: Path) -> tuple[DelimitedTable, list[str]]:
    """Return the table from its header's line on, and the column names. Titles above the header are skipped."""
    sniffed = sniff_name_table(path)
    if sniffed.delimiter == " ":  # one column
        sniffed = replace(sniffed, delimiter=",")
    sample_rows = sniffed.read_sample_rows()
    if not sample_rows:
        raise KgebertError(f"{path}: the table is empty, and has no header")
    filled_counts = [sum(map(bool, cells)) for _, cells in sample_rows]
    median_count = sorted(filled_counts)[len(filled_counts) // 2]
    min_count = max(min(2, median_count), median_count // 2 + 1)
    line, header = next(row for row, count in zip(sample_rows, filled_counts, strict=True) if count >= min_count)

    literal_count = sum(parse_literal(cell) is not None for cell in header)
    if parse_literal(header[0]) or (literal_count and any(cells[0] == header[0] for _, cells in sample_rows[1:])):
        raise KgebertError(f"{path}, line {line}: expected a header of column names, not {', '.join(header)[:60]!r}")
    header = [cell if cell or index == 0 else f"column {index + 1}" for index, cell in enumerate(header)]
    for column, count in Counter(header).items():
        if count > 1:
            raise KgebertError(f"{path}, line {line}: {count} columns are named {column!r}; rename all but one")
    # Programs seldom quote TSV cells, so a quotation mark may be text.
    quoting = sniff_prose_table(path).quoting if sniffed.delimiter == "\t" else "strict"
    source = replace(sniffed, start=line, is_prose=True, quoting=quoting, skip_initial_space=False)
    _, raw_header = next(replace(source, quoting="lenient").iter_rows())
    return replace(source, skip_initial_space=any(cell.startswith(" ") for cell in raw_header[1:])), header


def _clean_columns(table: Table) -> None:
    """Strip the cells, replace the spellings of a missing value by null, and drop the columns that state nothing."""
    columns = [column.str.strip_chars() for column in table.rows if column.dtype == pl.String]
    columns = [_replace_by_null(column, _MISSING_VALUES) for column in columns]
    # A spelling that stands among a column's numbers means a missing value throughout the table.
    numeric_columns = [column for column in columns if _has_numbers(column)]
    markers = tuple(
        marker for marker in _AMBIGUOUS_MISSING_VALUES if any((column == marker).any() for column in numeric_columns)
    )
    cleaned_columns = []
    for column in columns:
        if markers and not _matches_all(column, "^[A-Z]{2}$"):
            column = _replace_by_null(column, markers)
        if _matches_all(column, r"^-?\d+\.0$"):  # pandas writes integers as floats if one is missing
            column = column.str.strip_suffix(".0")
        elif _matches_all(column, _MIDNIGHT):
            column = column.str.slice(0, len("2000-01-01"))
        elif _matches_all(column, _BINARY_TEXT):
            table.ignored_columns[column.name] = "binary data"
        cleaned_columns.append(column)
    table.rows = table.rows.with_columns(cleaned_columns).drop(table.ignored_columns, strict=False)

    for header in set(_ROW_INDEX_HEADERS) & set(table.rows.columns):
        if table.rows[header].str.contains(r"^\d+$").all():
            table.ignored_columns[header or "column 1"] = "row numbers"
            table.rows = table.rows.drop(header)
        else:
            table.rows = table.rows.rename({header: "label" if "name" in table.rows.columns else "name"})
    if not table.rows.width:
        raise KgebertError(f"{table.source_name}: has no column of text, numbers or dates")
    drop_rows(table, table.rows.select(pl.all_horizontal(pl.all().is_null())).to_series(), "empty_row")


def _replace_by_null(column: pl.Series, markers: tuple[str, ...]) -> pl.Series:
    is_missing = column.is_in(markers)
    return column.set(is_missing.fill_null(False), None) if is_missing.any() else column


def _has_numbers(column: pl.Series) -> bool:
    sample = column.drop_nulls().head(SAMPLE_SIZE)
    return _matches_all(sample.filter(~sample.is_in(_AMBIGUOUS_MISSING_VALUES)), r"^-?\d[\d.,:/ -]*$")


def _matches_all(column: pl.Series, pattern: str) -> bool:
    """Return whether `column` has a value, and all of its values match `pattern`."""
    parts = (column.head(SAMPLE_SIZE), column)  # most columns are rejected by the first
    return column.null_count() < len(column) and all(part.str.contains(pattern).all() for part in parts)
