"""Streams a ConceptNet dump and keeps its English rows.

Nine rows in ten are in other languages. One thread decompresses the file, and a kernel validates every row and passes
only the English ones to polars, so reading takes little longer than the decompression.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from isal import igzip, isal_zlib
from numba import types

from ....base.errors import KgebertError
from ....base.file_io import convert_read_errors
from ....base.jit import inlined, kernel
from ....base.progress import show_progress

MAX_LINE_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 22  # decompressed at once
_READ_AHEAD_BLOCKS = 32
_BATCH_BYTES = 1 << 21  # of English rows, parsed at once
_DUMP_FIELD_COUNT = 5
_FIELDS = ("relation", "head", "tail", "weight")
_ENGLISH_PREFIX = tuple(b"/c/en/")
_WEIGHT_KEY = tuple(b'"weight":')
_QUOTED_WEIGHT_KEY = tuple(b'"weight"":')  # as pandas saves the JSON
_TAB, _NEWLINE, _SPACE, _SLASH = b"\t\n /"
# The published concept lists read these four letters as part-of-speech tags, which leaves the name "en".
# Naming them otherwise would shift every later id against the published embedding matrices.
_POS_TAGS = ["a", "n", "r", "v"]
_memchr = types.ExternalFunction("memchr", types.intp(types.intp, types.intc, types.intp))


def read_english_edges(dump: Path) -> tuple[pl.DataFrame, int]:
    """Return the rows whose head and tail are English, as (relation, head, tail, weight), and the total row count."""
    output = np.empty(_BATCH_BYTES + _BLOCK_BYTES + MAX_LINE_BYTES + 1, np.uint8)
    batches = []
    size = line_count = row_count = 0
    for block in _read_line_blocks(dump):
        size, line_count, row_count, field_count = _filter_english_rows(block, output, size, line_count, row_count)
        if field_count != _DUMP_FIELD_COUNT:
            hint = "; a plain triples file belongs in data.triples" if row_count == 0 else ""
            raise KgebertError(f"{dump}, line {line_count}: expected 5 tab-separated fields, found {field_count}{hint}")
        if size >= _BATCH_BYTES:
            batches.append(_parse_batch(dump, output[:size].tobytes()))
            size = 0
    return pl.concat([*batches, _parse_batch(dump, output[:size].tobytes())]), row_count


def _parse_batch(dump: Path, text: bytes) -> pl.DataFrame:
    schema = dict.fromkeys(_FIELDS, pl.String)
    try:
        rows = pl.read_csv(text, separator="\t", has_header=False, quote_char=None, schema=schema, raise_if_empty=False)
    except pl.exceptions.PolarsError:
        raise KgebertError(f"{dump}: not UTF-8 text; save it as UTF-8") from None
    edges = rows.with_columns(
        pl.col("head", "tail").fill_null("").replace(_POS_TAGS, "en").str.strip_suffix("/"),
        pl.col("weight").str.extract(r"^:? ?([-+.\deE]+)").cast(pl.Float64, strict=False),
    )
    invalid_rows = rows.filter(edges["relation"].is_null() | edges["weight"].is_null())
    if len(invalid_rows):
        row_text = " ".join(map(str, invalid_rows.row(0)[:3]))
        raise KgebertError(f"{dump}: the row {row_text!r:.200} has no relation or no weight")
    return edges


def _read_line_blocks(dump: Path) -> Iterator[np.ndarray]:
    """Yield the decompressed bytes in blocks of whole lines. A block is valid until the next one is requested."""
    with (
        convert_read_errors(dump),
        dump.open("rb") as raw_file,
        show_progress(f"merge {dump.name}", dump.stat().st_size) as advance_progress,
    ):
        file: Any = igzip.IGzipFile(fileobj=raw_file) if dump.suffix.lower() == ".gz" else raw_file

        def read_block(buffer: np.ndarray) -> tuple[np.ndarray, int, int]:
            try:
                size = file.readinto(buffer[:_BLOCK_BYTES])
                line_remainder = file.readline(MAX_LINE_BYTES)
            except isal_zlib.error as error:  # type: ignore[misc]  # its stub declares an instance
                raise KgebertError(f"{dump}: the gzip data is damaged ({error})") from None
            if len(line_remainder) == MAX_LINE_BYTES:
                raise KgebertError(f"{dump}: a line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
            buffer[size : size + len(line_remainder)] = np.frombuffer(line_remainder, np.uint8)
            return buffer, size + len(line_remainder), raw_file.tell()

        # Buffers are reused: fresh pages for ten gigabytes would cost as much as the decompression.
        with ThreadPoolExecutor(1) as reader:
            pending_blocks = deque(
                reader.submit(read_block, np.empty(_BLOCK_BYTES + MAX_LINE_BYTES, np.uint8))
                for _ in range(_READ_AHEAD_BLOCKS)
            )
            size, reported_offset = 1, 0
            while size:
                buffer, size, file_offset = pending_blocks.popleft().result()
                yield buffer[:size]
                pending_blocks.append(reader.submit(read_block, buffer))
                advance_progress(file_offset - reported_offset)
                reported_offset = file_offset


@inlined
def _find_byte(data: np.ndarray, byte: int, start: int, end: int) -> int:
    """Return the index of the first `byte` in data[start:end], or `end` if there is none."""
    address: Any = np.intp(data.ctypes.data)
    match_address = _memchr(address + start, byte, end - start) if start < end else 0
    return match_address - address if match_address else end


@inlined
def _starts_with(data: np.ndarray, start: int, end: int, prefix: tuple[int, ...]) -> bool:
    """Whether data[start:end] starts with `prefix` and is longer than it."""
    is_match = end - start > len(prefix)
    for index in range(len(prefix)):
        is_match = is_match and data[start + index] == prefix[index]
    return is_match


@inlined
def _append_field(data: np.ndarray, start: int, end: int, terminator: int, output: np.ndarray, size: int) -> int:
    """Copy data[start:end] and `terminator` to output[size:], and return the new size."""
    for index in range(end - start):
        output[size + index] = data[start + index]
    output[size + end - start] = terminator
    return size + end - start + 1


@kernel
def _filter_english_rows(
    data: np.ndarray, output: np.ndarray, size: int, line_count: int, row_count: int
) -> tuple[int, int, int, int]:
    """Append to `output` each English row's relation, head and tail, and its text after `"weight":`.

    The head and the tail are cut after their first slash. Returns the updated `size`, `line_count` and `row_count`,
    and the field count: _DUMP_FIELD_COUNT, or that of the malformed line at which the scan stopped.
    """
    end = -1
    while end + 1 < len(data):
        start = end + 1
        end = _find_byte(data, _NEWLINE, start, len(data))
        line_count += 1
        content_start = start
        while content_start < end and data[content_start] <= _SPACE:
            content_start += 1
        if content_start == end:
            continue
        field_count = 1
        relation_start, head_start, tail_start, json_start = 0, 0, 0, 0  # the offsets of the last four fields
        tab = _find_byte(data, _TAB, start, end)
        while tab < end:
            field_count += 1
            relation_start, head_start, tail_start, json_start = head_start, tail_start, json_start, tab + 1
            tab = _find_byte(data, _TAB, tab + 1, end)
        if field_count != _DUMP_FIELD_COUNT:
            return size, line_count, row_count, field_count
        row_count += 1
        if _starts_with(data, head_start, end, _ENGLISH_PREFIX) and _starts_with(
            data, tail_start, end, _ENGLISH_PREFIX
        ):
            size = _append_field(data, relation_start, head_start - 1, _TAB, output, size)
            for name_start, name_end in (
                (head_start + len(_ENGLISH_PREFIX), tail_start - 1),
                (tail_start + len(_ENGLISH_PREFIX), json_start - 1),
            ):
                copy_end = min(_find_byte(data, _SLASH, name_start, name_end) + 1, name_end)
                size = _append_field(data, name_start, copy_end, _TAB, output, size)
            weight_start = end
            while weight_start >= json_start and not (
                _starts_with(data, weight_start, end, _WEIGHT_KEY)
                or _starts_with(data, weight_start, end, _QUOTED_WEIGHT_KEY)
            ):
                weight_start -= 1
            value_start = weight_start + len(_WEIGHT_KEY) if weight_start >= json_start else end
            size = _append_field(data, value_start, end, _NEWLINE, output, size)
    return size, line_count, row_count, _DUMP_FIELD_COUNT
