"""Pretrained word vectors: word2vec's text and binary formats, GloVe's, and Numberbatch's ConceptNet keys.

gensim, the usual reader of these, is only an optional extra, because PyPI has no build of it for Python 3.14.
"""

import gzip
import re
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...base.errors import KgebertError
from ...base.file_io import convert_read_errors
from ...base.parallel import map_in_threads
from ..io.line_reader import MAX_LINE, read_lines, reject_invalid_lines
from .settings import MAX_DIM

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_MAX_GZIP_RATIO = 200
_MAX_HEADER_BYTES = 100
_NON_ENGLISH_KEY = r"^/c/([^e/][^/]*|e[^n/][^/]*|en[^/]+)/"


def read_vectors(path: Path, jobs: int = 1) -> tuple[pl.Series, np.ndarray]:
    """Return the words and their (word_count, dim) vectors.

    The ConceptNet key `/c/en/owl` becomes `owl`, and keys in other languages are dropped.
    """
    words, vectors = _read_binary(path) if _is_binary(path) else _read_text(path, jobs)
    if not len(words):
        raise KgebertError(f"{path}: holds no English words")
    return words.str.replace("^/c/en/(.)", "$1"), vectors


def _open_binary(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _is_binary(path: Path) -> bool:
    """Both formats have a header line and may have any file name, but only in text does line 2 end with a number."""
    with convert_read_errors(path), _open_binary(path) as file:
        header = file.readline(_MAX_HEADER_BYTES)
        body = file.read(MAX_LINE)
    if header.startswith(_FASTTEXT_MAGIC):
        raise KgebertError(f"{path}: is a fastText model; give the .vec file that comes with it")
    header_match = re.fullmatch(rb"(\d{1,18}) (\d{1,18})\s*", header)
    if not header_match or re.match(rb"\s*[^\n]*[ \t][-+]?[\d.][!-~]*[ \t\r]*(\n|$)", body):
        return False
    if not re.search(rb"[\0-\x08\x80-\xff]", body):
        return False
    vector_count, dim = map(int, header_match.groups())
    _check_dim(path, 1, dim)
    max_bytes = path.stat().st_size * (_MAX_GZIP_RATIO if isinstance(file, gzip.GzipFile) else 1)
    if 4 * vector_count * dim > max_bytes:
        raise KgebertError(f"{path}: is too short for the {vector_count:,} vectors that it promises")
    return True


def _read_binary(path: Path) -> tuple[pl.Series, np.ndarray]:
    """After the header line, each record is a word, a space, `dim` float32 values and an optional line break."""
    names = []
    with convert_read_errors(path), _open_binary(path) as file:
        vectors = np.empty([int(size) for size in file.readline().split()], "<f4")
        for row in vectors:
            name = bytearray()
            while (byte := file.read(1)) not in b" ":  # also stops at the end of the file
                name += byte
            if file.readinto(row) < row.nbytes:
                raise KgebertError(f"{path}: is too short for the vectors that it promises")
            # word2vec truncates long words, even within a multibyte character.
            names.append(name.lstrip(b"\n").decode(errors="replace"))
    words = pl.Series(names, dtype=pl.String)
    invalid_rows = np.flatnonzero(~np.isfinite(vectors).all(axis=1))
    if len(invalid_rows):
        word = words[int(invalid_rows[0])]
        raise KgebertError(f"{path}: the vector of {word!r:.60} holds a value that is no finite number")
    is_non_english = words.str.contains(_NON_ENGLISH_KEY)
    if is_non_english.any():
        return words.filter(~is_non_english), vectors[~is_non_english.to_numpy()]
    return words, vectors


def _read_text(path: Path, jobs: int) -> tuple[pl.Series, np.ndarray]:
    blocks = read_lines(path)
    if (first_block := next(blocks, None)) is None:
        raise KgebertError(f"{path}: holds 0 vectors")
    expected_count, dim, has_header = _parse_header(first_block["text"].head(2).to_list())
    _check_dim(path, first_block["line"][0], dim)
    data_blocks = chain([first_block.slice(has_header)], blocks)
    parsed_blocks = map_in_threads(partial(_parse_block, path, dim), data_blocks, jobs)
    line_counts, word_blocks, vector_blocks = zip(*parsed_blocks, strict=True)
    vector_count = sum(line_counts)
    if not vector_count or expected_count not in (None, vector_count):
        detail = f", but promises {expected_count:,}" if expected_count else ""
        raise KgebertError(f"{path}: holds {vector_count:,} vectors{detail}")
    return pl.concat(word_blocks), np.concatenate(vector_blocks)


def _parse_block(path: Path, dim: int, lines: pl.DataFrame) -> tuple[int, pl.Series, np.ndarray]:
    """Return the number of `lines`, and their words and vectors without the non-English keys."""
    text = pl.col("text").str.strip_chars_end().str.replace_all("\t", " ", literal=True)
    fields = pl.col("fields")
    rows = lines.filter(~pl.col("text").str.contains(_NON_ENGLISH_KEY)).with_columns(fields=text.str.split(" "))
    # A few published words contain spaces, but none of those ends in a number.
    word_ends_in_number = fields.list.get(-dim - 1, null_on_oob=True).cast(pl.Float32, strict=False).is_not_null()
    is_malformed = (fields.list.len() <= dim) | ((fields.list.len() > dim + 1) & word_ends_in_number)
    reject_invalid_lines(path, rows, is_malformed, f"expected a word and {dim} numbers")
    vectors = rows["fields"].list.tail(dim).explode().cast(pl.Float32, strict=False).to_numpy().reshape(-1, dim)
    is_non_finite = pl.lit(pl.Series(~np.isfinite(vectors).all(axis=1)))
    reject_invalid_lines(path, rows, is_non_finite, "holds a value that is no finite number")
    words = rows.select(fields.list.head(fields.list.len() - dim).list.join(" ")).to_series()
    return len(lines), words, vectors


def _parse_header(first_lines: list[str]) -> tuple[int | None, int, bool]:
    """Return the declared vector count (or None), `dim`, and whether the first line is a header and not a vector."""
    fields = first_lines[0].split()
    if len(fields) == 2 and all(field.isdecimal() and len(field) < 19 for field in fields):
        return int(fields[0]), int(fields[1]), True
    dim = len(first_lines[-1].split()) - 1
    # pandas writes the column names 0, 1, 2, ..., after the name of the index if it has one.
    if dim > 1 and fields[-dim:] == list(map(str, range(dim))) and "." in first_lines[-1]:
        return None, dim, True
    return None, len(fields) - 1, False


def _check_dim(path: Path, line_number: int, dim: int) -> None:
    if not 1 <= dim <= MAX_DIM:
        raise KgebertError(
            f"{path}, line {line_number}: expected a word and 1 to {MAX_DIM:,} numbers, separated by spaces"
        )
