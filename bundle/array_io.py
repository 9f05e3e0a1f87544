"""Reads stored arrays and tables, and names the one that is damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..base.errors import KgebertError


@contextmanager
def convert_load_errors(path: Path) -> Iterator[Path]:
    """Yield `path`, and convert the errors of loading it to a KgebertError that names it."""
    try:
        yield path
    except (OSError, ValueError, EOFError, KeyError) as error:
        raise KgebertError(f"{path}: missing or damaged ({str(error).splitlines()[0]})") from None


def map_array(path: Path) -> np.ndarray:
    """Memory-map the .npy file at `path`, read-only."""
    with convert_load_errors(path):
        return np.asarray(np.load(path, mmap_mode="r"))
