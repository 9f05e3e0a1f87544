"""The record type that every format reader produces, and the input size limits."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ...base.errors import KgebertError
from .column_roles import ColumnMapping

MAX_LINE = 1 << 24  # characters
MAX_DOCUMENT = 1 << 28  # characters of a .json file; six times SQuAD's training set
MAX_SHEET_ROWS = 1 << 20  # a spreadsheet program may save all of its rows, including the empty ones
_MAX_COMPRESSION_RATIO = 200
_MIN_UNCOMPRESSED_LIMIT = 1 << 25  # bytes that are accepted at any compression ratio


class Record(NamedTuple):
    """One unparsed question."""

    location: str
    fields: dict[str, Any]  # role -> value; a role that the file lacks is absent, and a blank cell is ""
    mapping: ColumnMapping
    cells: Sequence[Any]


def get_max_uncompressed_size(path: Path) -> int:
    return max(_MIN_UNCOMPRESSED_LIMIT, _MAX_COMPRESSION_RATIO * path.stat().st_size)


def build_compression_ratio_error(path: Path) -> KgebertError:
    return KgebertError(
        f"{path}: unpacks to over {_MAX_COMPRESSION_RATIO} times its size; if that is right, give plain text"
    )


def iter_lines(file: TextIO, path: Path, max_line_length: int = MAX_LINE) -> Iterator[str]:
    """Raises on a line that exceeds `max_line_length`, or that is repeated more than `MAX_SHEET_ROWS` times."""
    previous_line = ""
    run_start = 0
    for line_number, line in enumerate(iter(lambda: file.readline(max_line_length + 1), ""), 1):
        if len(line) > max_line_length:
            raise KgebertError(f"{path}, line {line_number}: longer than the limit of {max_line_length:,} characters")
        if line != previous_line:
            previous_line = line
            run_start = line_number
        elif line_number - run_start >= MAX_SHEET_ROWS:
            raise KgebertError(f"{path}, line {run_start}: repeated more than the limit of {MAX_SHEET_ROWS:,} times")
        yield line
