"""The checkpoint directory of `embed`: OUT.partial-KEY, next to the output file, until the vectors are written."""

import glob
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from ...base.digests import hash_value
from ...base.errors import KgebertError
from ...base.file_io import is_stream
from ...base.settings import Section
from .training_loop import CHECKPOINT_FILES, CHECKPOINT_NAME

_LOCK_NAME = "lock"
_KEY_LENGTH = 16  # hexadecimal digits that `hash_value` returns
_MAX_PREFIX_LENGTH = 200  # characters of the output's name; file systems limit a name to 255 bytes


@contextmanager
def open_checkpoint_directory(
    output_path: Path, settings: Section, *training_data: np.ndarray
) -> Iterator[Path | None]:
    """Yield a locked directory whose name is keyed by `settings` and `training_data`, or None if the output is a pipe.

    The checkpoint directories of other runs for the same `output_path` are removed.
    """
    if is_stream(output_path):
        yield None
        return
    data_hashes = [hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for array in training_data]
    output_path = Path(os.path.realpath(output_path))
    key = hash_value([settings.name, settings.get_fingerprint_fields(), data_hashes])
    prefix = f"{output_path.name[:_MAX_PREFIX_LENGTH]}.partial-"
    directory = output_path.with_name(prefix + key)
    try:
        for other_directory in output_path.parent.glob(glob.escape(prefix) + "[0-9a-f]" * _KEY_LENGTH):
            if other_directory != directory and other_directory.is_dir():
                with FileLock(other_directory / _LOCK_NAME, blocking=False):
                    _remove_directory(other_directory)
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / _LOCK_NAME).acquire(blocking=False)
    except Timeout:
        raise KgebertError(f"{output_path}: another `kgebert embed` is writing it") from None
    with lock:
        try:
            yield directory
        except BaseException as error:
            # A rerun would diverge again, but it can resume after Ctrl-C or a full disk.
            if isinstance(error, KgebertError) or not (directory / CHECKPOINT_NAME).exists():
                _remove_directory(directory)
            raise
        _remove_directory(directory)


def _remove_directory(directory: Path) -> None:
    for name in (*CHECKPOINT_FILES, _LOCK_NAME):
        (directory / name).unlink(missing_ok=True)
    with suppress(OSError):  # the directory contains an unmanaged file
        directory.rmdir()
