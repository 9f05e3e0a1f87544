"""Reads a text file in blocks of numbered lines, so that an error message can give the line number."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...base.errors import KgebertError
from ...base.file_io import open_text

if TYPE_CHECKING:
    import polars as pl

MAX_LINE = 1 << 20  # characters; also the approximate size of a block


def read_text_blocks(path: Path, max_line_length: int | None = None) -> Iterator[tuple[int, str]]:
    """Yield (first line number, text) for blocks of whole lines. The last line's newline is removed."""
    first_line = 1
    max_line_length = max_line_length or MAX_LINE
    with open_text(path) as file:
        while block := file.read(MAX_LINE):
            text = (block + file.readline(max_line_length + 1)).removesuffix("\n")
            last_line = first_line + text.count("\n")
            last_line_offset = text.rfind("\n") + 1
            if len(text) - last_line_offset > max_line_length:
                raise KgebertError(f"{path}, line {last_line}: longer than the limit of {max_line_length:,} characters")
            yield first_line, text
            first_line = last_line + 1


def build_line_frame(first_line: int, text: str) -> "pl.DataFrame":
    """Split `text` into a frame with the columns `line` (the line number) and `text`."""
    import polars as pl

    lines = pl.Series([text]).str.split("\n")[0]
    return lines.rename("text").to_frame().with_row_index("line", first_line)


def reject_nul_characters(path: Path, first_line: int, text: str) -> None:
    """UTF-16 without a byte-order mark decodes as UTF-8, with a NUL next to each ASCII character."""
    if (offset := text.find("\0")) >= 0:
        line_number = first_line + text.count("\n", 0, offset)
        raise KgebertError(f"{path}, line {line_number}: not UTF-8 text; save it as UTF-8")


def read_lines(path: Path) -> Iterator["pl.DataFrame"]:
    """Yield blocks of non-blank lines, with the columns `line` (the line number) and `text`."""
    for first_line, text in read_text_blocks(path):
        reject_nul_characters(path, first_line, text)
        lines = build_line_frame(first_line, text)
        lines = lines.filter(lines["text"].str.contains(r"\S"))
        if len(lines):
            yield lines


def reject_invalid_lines(path: Path, lines: "pl.DataFrame", is_invalid: "pl.Expr", reason: str) -> None:
    """Raise for the first of `lines` for which `is_invalid` is true."""
    invalid_lines = lines.filter(is_invalid)
    if len(invalid_lines):
        raise KgebertError(f"{path}, line {invalid_lines['line'][0]}: {reason}: {invalid_lines['text'][0][:60]!r}")
