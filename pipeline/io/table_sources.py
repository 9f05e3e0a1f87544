"""One interface to the rows of delimited text, JSON, Parquet and in-memory tables."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from ...base.errors import KgebertError
from ...base.file_io import convert_read_errors, parse_json
from .delimited_text import SAMPLE_ROWS, DelimitedTable, Row
from .in_memory_tables import IN_MEMORY_TABLE_NAME, to_arrow
from .line_reader import read_lines

_EXCERPT_LENGTH = 60  # characters of a row in a message


class TableSource(ABC):
    name: str  # in messages
    format: str
    sample_rows: list[Row]  # the first rows, as text
    header: list[str] | None = None  # None if the format declares none; it may then be among `sample_rows`
    row_unit = "line"  # what row numbers count
    delimiter = ""

    @abstractmethod
    def read_columns(
        self, column_indices: Mapping[str, int], first_row: int, min_width: int = 0, max_width: int | None = None
    ) -> pl.DataFrame:
        """Return `line` (the row number) and a string column for each key of `column_indices`, from `first_row` on.

        Raises for a row with fewer than `min_width` or more than `max_width` cells, as its cells may have shifted.
        """


class DelimitedSource(TableSource):
    def __init__(self, table: DelimitedTable) -> None:
        self.table = table
        self.name = str(table.path)
        self.format = f"text, separated by {table.delimiter!r}"
        self.delimiter = table.delimiter
        self.sample_rows = table.read_sample_rows()

    def read_columns(
        self, column_indices: Mapping[str, int], first_row: int, min_width: int = 0, max_width: int | None = None
    ) -> pl.DataFrame:
        cells = pl.col("cells")
        columns = {key: cells.list.get(index, null_on_oob=True) for key, index in column_indices.items()}
        blocks = [pl.DataFrame(schema={"line": pl.UInt32} | dict.fromkeys(columns, pl.String))]
        for block in self.table.iter_blocks():
            block = block.filter(pl.col("line") >= first_row)
            self._reject_rows(block.filter(cells.list.len() < min_width), "a field is missing")
            if max_width and len(long_rows := block.filter(cells.list.len() > max_width)):
                has_surplus_text = cells.list.slice(max_width).list.join("").str.contains(r"\S")
                self._reject_rows(long_rows.filter(has_surplus_text), f"more than {max_width} fields")
            blocks.append(block.select("line", **columns))
        return pl.concat(blocks)

    def _reject_rows(self, rows: pl.DataFrame, cause: str) -> None:
        if len(rows):
            line_number, cells = rows.row(0)
            excerpt = self.delimiter.join(cells)[:_EXCERPT_LENGTH]
            raise KgebertError(f"{self.name}, line {line_number}: {cause} ({self.format}): {excerpt!r}")


class FrameSource(TableSource):
    row_unit = "row"

    def __init__(self, name: str, format: str, frame: pl.DataFrame, has_header: bool = True) -> None:
        self.name = name
        self.format = format
        self.frame = frame
        self.header = frame.columns if has_header else None
        sample = frame.head(SAMPLE_ROWS).rows()
        self.sample_rows = [(number, list(map(format_cell, row))) for number, row in enumerate(sample, 1)]

    def read_columns(
        self, column_indices: Mapping[str, int], first_row: int, min_width: int = 0, max_width: int | None = None
    ) -> pl.DataFrame:
        columns = {key: cast_to_text(self.frame.to_series(index), self.name) for key, index in column_indices.items()}
        return pl.DataFrame(columns).with_row_index("line", 1).slice(first_row - 1)


class JsonLinesSource(TableSource):
    """A JSON object on each line. The keys of the first `SAMPLE_ROWS` objects are the header."""

    format = "JSON lines"

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        records = dict(islice(iter_json_lines(path), SAMPLE_ROWS))
        self._nested_keys: set[str] = set()
        for line_number, record in records.items():
            self._validate_record(record, line_number)
            self._nested_keys.update(key for key, value in record.items() if isinstance(value, list | dict))
        self.header = self._keys = list(dict.fromkeys(key for record in records.values() for key in record))
        self.sample_rows = [
            (line_number, [format_cell(record.get(key)) for key in self._keys])
            for line_number, record in records.items()
        ]

    def read_columns(
        self, column_indices: Mapping[str, int], first_row: int, min_width: int = 0, max_width: int | None = None
    ) -> pl.DataFrame:
        json_keys = {key: self._keys[index] for key, index in column_indices.items()}
        if nested_keys := self._nested_keys.intersection(json_keys.values()):
            raise KgebertError(f"{self.name}: {min(nested_keys)!r} holds lists or objects, not names")
        schema = dict.fromkeys(json_keys.values(), pl.String)
        blocks = []
        for lines in read_lines(self._path):
            text = io.StringIO(lines["text"].str.join("\n").item())
            try:
                block = pl.read_ndjson(text, schema=schema)
            except pl.exceptions.PolarsError:  # Python's parser reports the location, and also accepts NaN
                block = pl.DataFrame(self._parse_lines(lines, list(schema)), schema)
            columns = {key: block[json_key] for key, json_key in json_keys.items()}
            blocks.append(pl.DataFrame({"line": lines["line"]} | columns))
        return pl.concat(blocks)

    def _parse_lines(self, lines: pl.DataFrame, keys: list[str]) -> Iterator[dict[str, str]]:
        for line_number, text in lines.iter_rows():
            record = parse_json(text, self._path, line_number)
            self._validate_record(record, line_number)
            yield {key: format_cell(record.get(key)) for key in keys}

    def _validate_record(self, record: Any, line_number: int) -> None:
        if not isinstance(record, dict):
            raise KgebertError(f"{self.name}, line {line_number}: expected a JSON object, as on the first line")


def iter_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield (line number, value) for each non-blank line."""
    for lines in read_lines(path):
        for line_number, text in lines.iter_rows():
            yield line_number, parse_json(text, path, line_number)


def wrap_rows(rows: Any, name: str = IN_MEMORY_TABLE_NAME, format: str = "a table") -> FrameSource:
    """Return a source for a list of dicts, an Arrow-compatible table, or a list of lists, which has no header."""
    has_header = not (isinstance(rows, list) and all(isinstance(row, list) for row in rows))
    records = rows if has_header else [dict(enumerate(row)) for row in rows]
    try:
        frame = pl.DataFrame(to_arrow(records))
    except KgebertError as error:
        raise KgebertError(str(error).replace(IN_MEMORY_TABLE_NAME, name)) from None
    return FrameSource(name, format, frame, has_header)


def read_parquet(path: Path) -> FrameSource:
    try:
        with convert_read_errors(path), path.open("rb") as file:
            frame = pl.read_parquet(file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise KgebertError(f"{path}: not a readable Parquet file ({' '.join(str(error).split())})") from None
    return FrameSource(str(path), "Parquet", frame.drop("__index_level_0__", strict=False))


def cast_to_text(column: pl.Series, source_name: str) -> pl.Series:
    """Return `column` as strings, with null for NaN."""
    if column.dtype.is_nested():
        raise KgebertError(f"{source_name}: {column.name!r} holds lists or objects, not names")
    if column.dtype.is_float():
        column = column.fill_nan(None)
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise KgebertError(f"{source_name}: {column.name!r} holds {column.dtype} values, not names") from None


def format_cell(value: Any) -> str:
    """Return `value` as stripped text that is valid UTF-8. None and NaN give the empty string."""
    if value is None or value != value:
        return ""
    text = json.dumps(value) if isinstance(value, bool) else str(value)
    return text.encode(errors="replace").decode().strip()
