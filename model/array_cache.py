"""The window cache: arrays that are written chunk by chunk, and then memory-mapped."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from ..base.file_io import atomic_write, get_cache_directory, read_json, write_json

VERSION = 3  # increment it with any change to windows or features
RETENTION_DAYS = 14  # since an entry's last use; SQuAD takes 3 GB for each bundle and tokenizer
_OWNER_ONLY_MODE = 0o700  # token ids reveal the text of the questions and paragraphs
_SECONDS_PER_DAY = 86_400
_DIGEST_LENGTH = 20
Arrays = dict[str, np.ndarray]


def load_cached_arrays(
    key: tuple, dtypes: Mapping[str, np.dtype], compute_chunks: Callable[[list[str]], Iterable[Arrays]]
) -> Arrays:
    """Return an array for each name in `dtypes`. `compute_chunks(names)` yields those that are not cached."""
    digest = hashlib.sha256(repr((VERSION, *key)).encode()).hexdigest()[:_DIGEST_LENGTH]
    directory = get_cache_directory() / "windows" / digest
    with suppress(OSError):  # a read-only cache is still usable
        directory.mkdir(_OWNER_ONLY_MODE, parents=True, exist_ok=True)
        directory.touch()
    if missing_names := [name for name, dtype in dtypes.items() if not _is_complete(directory, name, dtype)]:
        _remove_expired(directory.parent)
        _write_arrays(directory, missing_names, compute_chunks(missing_names))
    return {name: _map_array(directory / f"{name}.bin", dtype) for name, dtype in dtypes.items()}


def _remove_expired(cache_root: Path) -> None:
    """Delete entries unused for RETENTION_DAYS. A process that has mapped their files can still read them."""
    for directory in cache_root.glob("[0-9a-f]" * _DIGEST_LENGTH):
        with suppress(OSError):  # another run may be removing it too
            if time.time() - directory.stat().st_mtime > RETENTION_DAYS * _SECONDS_PER_DAY:
                shutil.rmtree(directory)


def _write_arrays(directory: Path, names: list[str], chunks: Iterable[Arrays]) -> None:
    row_counts = dict.fromkeys(names, 0)
    with ExitStack() as stack:
        paths = {name: stack.enter_context(atomic_write(directory / f"{name}.bin")) for name in names}
        files = {name: stack.enter_context(path.open("wb")) for name, path in paths.items()}
        for arrays in chunks:
            for name, file in files.items():
                file.write(np.ascontiguousarray(arrays[name]))
                row_counts[name] += len(arrays[name])
    for name, row_count in row_counts.items():
        write_json(directory / f"{name}.json", {"rows": row_count})


def _is_complete(directory: Path, name: str, dtype: np.dtype) -> bool:
    array_path = directory / f"{name}.bin"
    header_path = directory / f"{name}.json"
    if not (array_path.is_file() and header_path.is_file()):
        return False
    return array_path.stat().st_size == read_json(header_path)["rows"] * dtype.itemsize


def _map_array(path: Path, dtype: np.dtype) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.zeros(0, dtype)
