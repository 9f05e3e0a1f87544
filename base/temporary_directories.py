"""Temporary directories. Each is locked while in use, so that the next command can remove those of a killed one."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_PREFIX = ".kgebert-scratch-"


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield an empty directory under `parent` (default: the system's temporary directory), and remove it on exit."""
    remove_stale_directories(parent)
    directory, lock = _create_locked_directory(parent)
    try:
        (directory / "files").mkdir()
        yield directory / "files"
    finally:
        lock.close()
        shutil.rmtree(directory, ignore_errors=True)


def remove_stale_directories(parent: Path | None = None) -> None:
    """Remove kgebert's temporary directories under `parent` that no running process has locked."""
    for directory in (parent or Path(tempfile.gettempdir())).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if not directory.is_symlink():
                with (directory / "lock").open("ab") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(directory)


def _create_locked_directory(parent: Path | None) -> tuple[Path, BinaryIO]:
    while True:  # another process may remove the directory as stale before it is locked
        directory = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        with suppress(FileNotFoundError):
            lock = (directory / "lock").open("ab")
            with suppress(OSError):  # on a file system without locks, nothing is removed as stale either
                fcntl.flock(lock, fcntl.LOCK_EX)
            if (directory / "lock").exists():
                return directory, lock
            lock.close()
