"""SHA-256 digests of values, files and directories."""

import functools
import hashlib
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import KgebertError
from .file_io import atomic_write, convert_read_errors, get_cache_directory

_SHORT_DIGEST_LENGTH = 16  # hexadecimal digits
_MIN_CACHED_BYTES = 1 << 20  # a smaller file is hashed on every call
_TIMESTAMP_RESOLUTION_SECONDS = 2  # the coarsest that file systems use


def hash_value(value: Any) -> str:
    """Return a short digest of a JSON-serialisable `value`, independent of the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_SHORT_DIGEST_LENGTH]


def list_files(directory: Path) -> list[str]:
    """Return the sorted relative paths of the files under `directory`, without hidden files and `__pycache__`."""
    names = []
    for parent, subdirectories, file_names in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__pycache__"))]
        prefix = Path(parent).relative_to(directory)
        names += [(prefix / name).as_posix() for name in file_names if not name.startswith(".")]
    return sorted(names)


def hash_files(directory: Path, names: Iterable[str]) -> str:
    """Return one digest of the `names` and contents of files in `directory`."""
    return hash_value({name: hash_file(directory / name) for name in names})


def hash_input(path: Path) -> str:
    """Return the digest of an input file or directory. A large file's digest is cached until its `stat` changes."""
    if path.is_dir():
        return hash_value({name: hash_input(path / name) for name in list_files(path)})
    with convert_read_errors(path):
        status = path.stat()
        if not path.is_file():
            raise KgebertError(f"{path}: not a regular file; an input is read more than once, so save it first")
        # No program can set ctime back, but a second edit within the timestamp resolution would leave it unchanged.
        if status.st_size < _MIN_CACHED_BYTES or time.time() - status.st_ctime < _TIMESTAMP_RESOLUTION_SECONDS:
            return hash_file(path)
        return _hash_file_cached(path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache
def _hash_file_cached(path: Path, *stat_fields: int) -> str:
    """Return `hash_file(path)`, cached in memory and on disk under `path` and `stat_fields`."""
    cache_path = get_cache_directory() / "digests" / hash_value([str(path), *stat_fields])
    with suppress(OSError):
        if cached_digest := cache_path.read_text():
            return cached_digest
    digest = hash_file(path)
    with suppress(OSError), atomic_write(cache_path) as temporary_path:
        temporary_path.write_text(digest)
    return digest


def hash_file(path: Path) -> str:
    """Return the full SHA-256 digest of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
