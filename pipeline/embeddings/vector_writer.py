"""Files of named vectors, in word2vec's text format or in numpy's formats."""

import gzip
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from ...base.errors import KgebertError
from ...base.file_io import atomic_write_many
from ...base.output_validation import CompanionFile, check_output_file
from .training_loop import split_into_chunks

_SUFFIXES = (".txt", ".vec", ".txt.gz", ".vec.gz", ".npy", ".npz")
_NAMES_SUFFIX = ".names.txt"  # the companion of a .npy file
_VALUES_PER_CHUNK = 4_000_000
_BYTES_PER_CHARACTER = 4  # in a numpy string array
# The names of a .npz file are rejected if they exceed all three limits.
_MAX_NAME_LENGTH = 1000
_MAX_PADDED_BYTES = 1 << 26
_MAX_PADDING_RATIO = 10


def check_output_path(path: Path, protected_paths: Collection[Path], labels: Collection[str] = ()) -> None:
    """Raise before any training if `path`, or `get_labelled_path` for one of `labels`, cannot be written."""
    if not path.name.lower().endswith(_SUFFIXES):
        raise KgebertError(f"{path}: the output's name must end in one of {', '.join(_SUFFIXES)}")
    check_output_file(path, protected_paths)
    output_paths = [path, *(get_labelled_path(path, label) for label in labels)]
    for companion in _get_companions(output_paths):
        companion.check_replaceable(protected_paths)


def get_labelled_path(path: Path, label: str) -> Path:
    """`out.txt` -> `out.label.txt`."""
    suffix_length = next(len(suffix) for suffix in _SUFFIXES if path.name.lower().endswith(suffix))
    return path.with_name(f"{path.name[:-suffix_length]}.{label}{path.name[-suffix_length:]}")


def sanitize_names(path: Path, names: pl.Series) -> pl.Series:
    """Return `names` as the format of `path` can store them. word2vec's format allows no whitespace in a name."""
    if path.suffix.lower() == ".npz":
        _check_name_padding(path, names)
        return names
    if path.suffix.lower() == ".npy":
        if len(multiline_names := names.filter(names.str.contains(r"[\r\n]"))):
            raise KgebertError(f"{path}: the name {multiline_names[0]!r:.80} has a line break; write .npz instead")
        return names
    sanitized_names = names.str.replace_all(r"\s", "_")
    collisions = names.filter(sanitized_names.is_duplicated())
    if len(collisions):
        raise KgebertError(
            f"{path}: {collisions[0]!r} and another name differ only in spaces and _; write .npz instead"
        )
    return sanitized_names


def write_vectors(outputs: Mapping[Path, tuple[pl.Series, np.ndarray]]) -> None:
    """Atomically write to each path its names, from `sanitize_names`, and its (name_count, dim) vectors.

    The first path is the one that the user specified, and every other file is its companion.
    """
    files = [file for path in outputs for file in _list_output_files(path)]
    with atomic_write_many(files) as temporary_files:
        temporary_paths = dict(zip(files, temporary_files, strict=True))
        for path, (names, vectors) in outputs.items():
            _write_vector_file(temporary_paths[path], names, vectors)
            for names_path in _list_output_files(path)[1:]:
                temporary_paths[names_path].write_text("\n".join(names) + "\n", encoding="utf-8")
        for companion in _get_companions(outputs):
            companion.record_digest(temporary_paths[companion.path])


def _get_companions(output_paths: Collection[Path]) -> list[CompanionFile]:
    files = [file for path in output_paths for file in _list_output_files(path)]
    return [CompanionFile(file) for file in files[1:]]


def _list_output_files(path: Path) -> list[Path]:
    return [path, path.with_suffix(_NAMES_SUFFIX)] if path.suffix.lower() == ".npy" else [path]


def _check_name_padding(path: Path, names: pl.Series) -> None:
    """numpy pads every name to the length of the longest, both in the file and in memory after loading."""
    lengths = names.str.len_chars().to_numpy().astype(np.int64)
    padded_bytes = _BYTES_PER_CHARACTER * len(names) * lengths.max()
    max_bytes = max(_MAX_PADDED_BYTES, _MAX_PADDING_RATIO * _BYTES_PER_CHARACTER * lengths.sum())
    if lengths.max() > _MAX_NAME_LENGTH and padded_bytes > max_bytes:
        raise KgebertError(
            f"{path}: the name {names[int(lengths.argmax())][:40]!r}... has {lengths.max():,} characters, and .npz "
            f"pads every name to that length ({padded_bytes / 1e6:,.0f} MB); write .npy or .txt instead"
        )


def _write_vector_file(path: Path, names: pl.Series, vectors: np.ndarray) -> None:
    suffix = path.suffix.lower()
    open_file: Any = gzip.open if suffix == ".gz" else open
    with open_file(path, "wb") as file:
        if suffix == ".npz":
            _write_archive(file, names, vectors)
        elif suffix == ".npy":
            np.save(file, np.ascontiguousarray(vectors))
        else:
            file.write(f"{len(names)} {vectors.shape[1]}\n".encode())
            for chunk in split_into_chunks(len(names), _VALUES_PER_CHUNK // vectors.shape[1]):
                table = pl.from_numpy(vectors[chunk], orient="row").insert_column(0, names[chunk].rename("name"))
                file.write(table.write_csv(include_header=False, separator=" ", quote_style="never").encode())


def _write_archive(file: BinaryIO, names: pl.Series, vectors: np.ndarray) -> None:
    """Only the names are compressed: they are mostly padding, whereas vectors compress slowly and poorly."""
    with zipfile.ZipFile(file, "w") as archive:
        arrays = {"names": (np.array(names.to_list()), zipfile.ZIP_DEFLATED), "vectors": (vectors, zipfile.ZIP_STORED)}
        for name, (array, compression) in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.compress_type = compression
            with archive.open(entry, "w", force_zip64=True) as member:
                np.save(member, array)
