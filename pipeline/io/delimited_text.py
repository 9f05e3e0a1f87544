"""The reader for all delimited text: questions, triples, edges, pairs and names.

The csv module is the parser. `iter_blocks` uses polars as a fast path for lines that only need splitting.
"""

import importlib.util
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ...base.errors import KgebertError
from .header_search import HEADER_SEARCH_ROWS, HeaderPredicate, find_header_index
from .line_reader import build_line_frame, read_text_blocks, reject_nul_characters

if TYPE_CHECKING:
    import polars as pl

SAMPLE_ROWS = 200  # rows from which the delimiter and the column roles are inferred
MAX_PROSE_LINE = 1 << 24  # characters
Row = tuple[int, list[str]]  # the number of the line on which a row starts, and its cells
_TextBlock = tuple[int, str]  # the number of the first line, and the text

_DELIMITERS = "\t;,|"
_PUNCTUATION_PENALTY = 0.25  # less than one row, so it only breaks a tie between delimiters
_COMMENT_LINE = r"(?m)^(?:[#%]+(?: .*)?|%%.*)$"
# Space-delimited lines whose commas are not delimiters: two names, then networkx attributes or a decimal-comma weight.
_SPACE_DELIMITED_WITH_COMMAS = re.compile(r"[^\s,]+( +[^\s,]+)+ +(\{.*\}|-?\d+,\d+)\s*")


def _load_private_csv_module() -> Any:
    """Load a second instance of `_csv`, because its field size limit is global to all of its importers."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_PROSE_LINE)
    return module


_csv = _load_private_csv_module()


@dataclass(frozen=True)
class DelimitedTable:
    """A delimited text file and its dialect.

    A row that is not valid CSV raises if `quoting` is "strict", and keeps its stray quotation marks as text if it is
    "lenient". With "none", quotation marks are always text.
    """

    path: Path
    delimiter: str  # a space means any run of whitespace
    start: int = 1  # the number of the first line that is read
    quoting: Literal["strict", "lenient", "none"] = "lenient"
    is_prose: bool = False  # allows long lines, and disables comments
    skip_initial_space: bool = True  # drops spaces after a delimiter
    multiline: bool = True  # a quoted cell may contain a line break
    row_width: int = 0  # a line that starts like a comment is a row if it has exactly this many cells

    def iter_rows(self) -> Iterator[Row]:
        """Yield the non-blank rows."""
        text_blocks = self._iter_text_blocks()
        for first_line, text in text_blocks:
            rows = self._parse_rows(first_line, text, text_blocks)
            yield from (row for row in rows if any(map(str.strip, row[1])))

    def iter_blocks(self) -> Iterator["pl.DataFrame"]:
        """Yield the rows of `iter_rows` in blocks, with the columns `line` and `cells`."""
        import polars as pl

        text_blocks = self._iter_text_blocks()
        line_text = pl.col("text")
        delimiter_pattern = rf"\x{ord(self.delimiter):02x}"
        cell_pattern = f'(?:"[^"{delimiter_pattern}]*"|[^"{delimiter_pattern}]*)'
        simple_line_pattern = f"^{cell_pattern}(?:{delimiter_pattern}{cell_pattern})*$"
        for first_line, text in text_blocks:
            block = build_line_frame(first_line, text)
            csv_rows = []
            if self.delimiter == " ":
                block = block.with_columns(line_text.str.strip_chars().str.replace_all(r"\s{2,}|[^\S ]", " "))
            if '"' in text:
                # Quotation marks around a cell without a delimiter can just be removed. Few lines need the csv module.
                is_simple = block["text"].str.contains(simple_line_pattern) & (self.quoting != "none")
                try:
                    csv_rows = self._parse_single_line_rows(block.filter(~is_simple))
                except KgebertError:  # a row may span lines, so the csv module parses the whole block
                    csv_rows = list(self._parse_rows(first_line, text, text_blocks))
                    block = block.clear()
                    is_simple = is_simple.clear()
                block = block.filter(is_simple).with_columns(line_text.str.replace_all('"', "", literal=True))
            block = block.filter(line_text.str.contains(rf"[^\s{delimiter_pattern}]"))
            block = block.select("line", cells=line_text.str.split(self.delimiter))
            if csv_rows := [row for row in csv_rows if any(map(str.strip, row[1]))]:
                block = pl.concat([block, _build_block(csv_rows)]).sort("line")
            yield block

    def read_sample_rows(self) -> list[Row]:
        """Return the first `SAMPLE_ROWS` rows, with each cell stripped and trailing empty cells removed."""
        rows = [(line, [cell.strip() for cell in cells]) for line, cells in islice(self.iter_rows(), SAMPLE_ROWS)]
        for _, cells in rows:
            while not cells[-1]:
                cells.pop()
        return rows

    def _parse_single_line_rows(self, lines: "pl.DataFrame") -> list[Row]:
        """Parse each of `lines` as one row. Raises if a row may continue on the next line."""
        quoting = "strict" if self.multiline and self.quoting != "none" else self.quoting
        single_line_table = replace(self, multiline=False, quoting=quoting)
        rows = single_line_table._parse_rows(0, "\n".join(lines["text"]), iter(()))
        return [(line_number, cells) for line_number, (_, cells) in zip(lines["line"], rows, strict=False)]

    def _iter_text_blocks(self) -> Iterator[_TextBlock]:
        """Yield the text from line `start` on. Comment lines are blanked, which preserves the line numbers."""
        for first_line, text in read_text_blocks(self.path, MAX_PROSE_LINE if self.is_prose else None):
            if not self.is_prose:
                reject_nul_characters(self.path, first_line, text)
                if any(text.startswith(prefix) or (prefix in text and f"\n{prefix}" in text) for prefix in "#%"):
                    text = re.sub(_COMMENT_LINE, self._blank_comment, text)
            skipped_line_count = max(0, self.start - first_line)
            parts = text.split("\n", skipped_line_count)
            if len(parts) > skipped_line_count:
                yield first_line + skipped_line_count, parts[-1]

    def _blank_comment(self, match: re.Match[str]) -> str:
        """Return "" for a comment, and the line itself for a row such as `# 1 Dream<TAB>sung_by<TAB>Bo`."""
        cells = match[0].split(self.delimiter)
        is_row = len(cells) == self.row_width and all(cell[:1].strip() for cell in cells)  # prose has ", "
        return match[0] if is_row else ""

    def _split_lines(self, text: str) -> list[str]:
        lines = text.split("\n")
        return [" ".join(line.split()) for line in lines] if self.delimiter == " " else lines

    def _parse_rows(self, first_line: int, text: str, next_blocks: Iterator[_TextBlock]) -> Iterator[Row]:
        """Yield the rows of `text`, and of as many of `next_blocks` as it takes to end at a row boundary."""
        lines = self._split_lines(text)
        row_start = 0  # the index in `lines` of the current row's first line

        def iter_input_lines(index: int) -> Iterator[str]:
            while index == row_start or self.multiline:
                if index == len(lines):
                    if not (next_block := next(next_blocks, None)):
                        return
                    lines.extend(self._split_lines(next_block[1]))
                yield lines[index] + "\n"
                index += 1

        dialect = {
            "delimiter": self.delimiter,
            "quotechar": None if self.quoting == "none" else '"',
            "skipinitialspace": self.skip_initial_space,
            "strict": True,
        }
        while row_start < len(lines):
            reader_start = row_start
            reader = _csv.reader(iter_input_lines(reader_start), **dialect)
            try:
                while row_start < len(lines):
                    cells = next(reader)
                    row_end = reader_start + reader.line_num
                    if row_end > row_start + 1 and self._quotes_enclose_rows(lines[row_start:row_end], cells):
                        raise _csv.Error("it runs over several rows")
                    yield first_line + row_start, cells
                    row_start = row_end
            except _csv.Error as error:
                if self.quoting == "strict":
                    reason = f"a quoted cell is not closed properly ({error})"
                    raise KgebertError(f"{self.path}, line {first_line + row_start}: {reason}") from None
                cells = [re.sub(r'^ *"([^"]*)" *$', r"\1", cell) for cell in lines[row_start].split(self.delimiter)]
                yield first_line + row_start, cells
                row_start += 1

    def _quotes_enclose_rows(self, lines: list[str], cells: list[str]) -> bool:
        """Return whether two stray quotation marks joined whole rows. Commas are no evidence, as prose has them."""
        delimiter_counts = {line.count(self.delimiter) for line in lines if line}
        return self.delimiter in "\t|" and len(delimiter_counts) == 1 and any(self.delimiter in cell for cell in cells)


def _build_block(rows: list[Row]) -> "pl.DataFrame":
    import polars as pl
    import pyarrow as pa

    line_numbers, cells = zip(*rows, strict=True)
    return pl.DataFrame({"line": pa.array(line_numbers, pa.uint32()), "cells": pa.array(cells, pa.list_(pa.string()))})


def sniff_prose_table(path: Path, *header_predicates: HeaderPredicate) -> DelimitedTable:
    """Return a table of prose that starts at its header. The header may be below a title, and determines the delimiter.

    The header is the first row that satisfies the first of `header_predicates`, or else the second, and so on.
    The fallback is the first non-blank row.
    """
    lines = (line for _, text in read_text_blocks(path, MAX_PROSE_LINE) for line in text.split("\n"))
    candidates = [
        (next(_csv.reader([line], delimiter=delimiter, skipinitialspace=True)), line_number, delimiter, line)
        for line_number, line in enumerate(islice(lines, HEADER_SEARCH_ROWS), 1)
        for delimiter in sorted(",;\t|", key=line.count, reverse=True)
    ]
    header_predicates += (lambda cells: any(map(str.strip, cells)),)
    header_index = find_header_index([cells for cells, *_ in candidates], *header_predicates)
    header_line_number, delimiter, header_text = (1, ",", "") if header_index is None else candidates[header_index][1:]
    table = DelimitedTable(
        path,
        delimiter,
        start=header_line_number,
        quoting="strict",
        is_prose=True,
        skip_initial_space=f"{delimiter} " in header_text,
    )
    if delimiter != "\t":
        return table
    # Spreadsheets quote TSV cells, but most programs do not, and a paragraph may start with a quotation mark.
    with suppress(KgebertError):
        for _ in table.iter_rows():
            pass
        return table
    return replace(table, quoting="none")


def sniff_name_table(path: Path, multiline: bool = True) -> DelimitedTable:
    """Return a table of short cells that may lack a header, with the delimiter that gives the most rows equal width.

    Names contain spaces, so the space is only the fallback. They contain tabs only inside quotation marks, so
    unquoted tabs take precedence.
    """
    scores = {" ": 0.5}  # delimiter -> the number of rows that have the median width
    median_widths = {}
    for delimiter in _DELIMITERS:
        table = DelimitedTable(path, delimiter, multiline=multiline)
        rows = [cells for _, cells in table.read_sample_rows()]
        widths = sorted(
            1 if delimiter == "," and _SPACE_DELIMITED_WITH_COMMAS.fullmatch(",".join(row)) else len(row)
            for row in rows
        )
        if widths and (median_width := widths[len(widths) // 2]) > 1:
            median_widths[delimiter] = median_width
            scores[delimiter] = widths.count(median_width) - _PUNCTUATION_PENALTY * _is_punctuation(table)
            unquoted_row_count = sum(len(row) > 1 and row[0].count('"') % 2 == 0 for row in rows)
            if delimiter == "\t" and 2 * unquoted_row_count > len(rows):
                break
    delimiter = max(scores, key=scores.__getitem__)
    table = DelimitedTable(path, delimiter, multiline=multiline, row_width=median_widths.get(delimiter, 0))
    return _skip_leading_comments(table)


def _is_punctuation(table: DelimitedTable) -> bool:
    """Return whether the delimiter always follows a word and precedes a space, as the comma of `Vale, Ann` does."""
    rows = islice(replace(table, skip_initial_space=False).iter_rows(), SAMPLE_ROWS)
    cell_pairs = (pair for _, cells in rows for pair in pairwise(cells))
    return all(right.startswith(" ") and not left.endswith(" ") for left, right in cell_pairs)


def _skip_leading_comments(table: DelimitedTable) -> DelimitedTable:
    """Return `table` without any commented-out header: a first row that shares no cell with the data, or all."""
    rows = table.read_sample_rows()
    leading_rows = list(takewhile(lambda row: re.match(_COMMENT_LINE, row[1][0]), rows))
    data_rows = [cells for _, cells in rows[len(leading_rows) :]]
    data_cells = {cell for cells in data_rows for cell in cells}
    comment_lines = [
        line_number
        for line_number, cells in leading_rows
        if data_cells.isdisjoint(cells) or [cells[0].lstrip("#% "), *cells[1:]] in data_rows
    ]
    return replace(table, start=comment_lines[-1] + 1) if comment_lines and data_rows else table
