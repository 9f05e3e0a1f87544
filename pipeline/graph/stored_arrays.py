"""Memory-maps the arrays that stages store, and validates them, because compiled kernels do not check bounds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...base.errors import KgebertError
from ...bundle.array_io import map_array


def map_arrays(directory: Path, names: Sequence[str]) -> list[np.ndarray]:
    """Memory-map `directory/NAME.npy` for each of `names`, read-only."""
    return [map_array(directory / f"{name}.npy") for name in names]


def check_ids(directory: Path, ids: np.ndarray, id_count: int) -> None:
    """Raise KgebertError unless all `ids` are in range(id_count)."""
    if ids.size and (ids.min() < 0 or ids.max() >= id_count):
        raise KgebertError(f"{directory}: holds an id out of range; rebuild it with --force")


def check_csr(directory: Path, indptr: np.ndarray, tails: np.ndarray) -> None:
    """Raise KgebertError unless `tails` index the rows of `indptr`, and `indptr` holds offsets into `tails`."""
    check_ids(directory, tails, len(indptr) - 1)
    check_ids(directory, indptr, len(tails) + 1)
