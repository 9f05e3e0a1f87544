"""The nearest neighbours of a few frequent concepts, as a qualitative check of an embedding."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...base.cosines import normalize_rows
from ..graph.index import Graph
from ..graph.stored_arrays import map_arrays

_MAX_CANDIDATES = 50_000  # rare concepts would dominate the lists, and reading their rows takes most of a gigabyte
_PROBE_COUNT = 6
_NEIGHBOUR_COUNT = 5


def select_candidates(graph: Graph) -> np.ndarray:
    """Return the sorted ids of the concepts with the highest degree."""
    return np.sort(np.argsort(-graph.degree, kind="stable")[:_MAX_CANDIDATES])


def select_probes(graph: Graph, mentioned_ids: np.ndarray) -> np.ndarray:
    """Return concept ids that are evenly spaced over the top tenth of `mentioned_ids` by degree."""
    ranked = mentioned_ids[np.argsort(-graph.degree[mentioned_ids], kind="stable")]
    ranked = ranked[: max(_PROBE_COUNT, len(ranked) // 10)]
    return ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), _PROBE_COUNT)).astype(int)]


def find_nearest_neighbours(
    graph: Graph, embedding_directory: Path, probes: np.ndarray, candidates: np.ndarray
) -> dict[str, Sequence[object]]:
    """Map each probe's name to the (name, cosine similarity) of its nearest `candidates`."""
    (vectors,) = map_arrays(embedding_directory, ["concepts"])
    similarities = normalize_rows(vectors[probes]) @ normalize_rows(vectors[candidates]).T  # (probes, candidates)
    neighbours: dict[str, Sequence[object]] = {}
    for probe, cosines in zip(probes, similarities, strict=True):
        top_rows = np.argsort(-cosines, kind="stable")[: _NEIGHBOUR_COUNT + 1]
        neighbour_rows = [row for row in top_rows if candidates[row] != probe][:_NEIGHBOUR_COUNT]
        neighbours[graph.display[probe].as_py()] = [
            (graph.display[candidates[row]].as_py(), round(float(cosines[row]), 2)) for row in neighbour_rows
        ]
    return neighbours
