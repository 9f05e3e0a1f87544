"""Embedding matrices in int8 with a scale for each row, which takes a quarter of the space of float32."""

from dataclasses import dataclass

import numpy as np

_MAX_LEVEL = 127


def quantize_rows(rows: np.ndarray) -> np.ndarray:
    """Convert (count, dim) floats to (count,) records of `scale` and `values`, whose product approximates each row."""
    records = np.empty(len(rows), [("scale", "<f4"), ("values", "i1", (rows.shape[1],))])
    scales = np.abs(rows).max(axis=1, initial=0) / np.float32(_MAX_LEVEL)
    records["scale"] = scales
    records["values"] = np.rint(rows / np.where(scales > 0, scales, 1)[:, None])
    return records


@dataclass(frozen=True)
class QuantizedMatrix:
    """Indexing gives float32 rows. `source` holds quantized records, or float rows to quantize on each read."""

    source: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.source), self[:0].shape[1]

    def __getitem__(self, indices: np.ndarray | slice) -> np.ndarray:
        rows = self.source[indices]
        records = rows if rows.dtype.names else quantize_rows(rows)
        return records["values"] * records["scale"][:, None]


Matrix = np.ndarray | QuantizedMatrix
