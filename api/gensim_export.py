"""Concept embeddings as gensim's `KeyedVectors`. gensim is an optional extra."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..base.errors import KgebertError
from ..bundle.schema import SPACES
from ..pipeline.graph.index import Graph
from ..pipeline.graph.stored_arrays import map_arrays

if TYPE_CHECKING:
    from gensim.models import KeyedVectors


def validate_gensim_request(space: str) -> None:
    if space not in SPACES:
        raise KgebertError(f"space must be one of {', '.join(SPACES)}, not {space!r}")
    if not find_spec("gensim"):
        raise KgebertError(
            "to_gensim needs gensim, which has no wheel for Python 3.14; install conda-forge's build, "
            "as ./run does if micromamba is on PATH"
        )


def build_keyed_vectors(graph: Graph, embedding_directory: Path) -> "KeyedVectors":
    from gensim.models import KeyedVectors

    (vectors,) = map_arrays(embedding_directory, ["concepts"])
    # A row of zeros marks a concept without a vector, and would make gensim's similarities NaN.
    concept_ids = np.flatnonzero(vectors.any(axis=1))
    keyed_vectors = KeyedVectors(vectors.shape[1])
    keyed_vectors.add_vectors(graph.names.take(concept_ids).to_pylist(), vectors[concept_ids])
    return keyed_vectors
