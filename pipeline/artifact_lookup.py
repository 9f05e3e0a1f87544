"""Records which graph stages and parser produced a bundle's features, and finds them again for a trained model."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import KgebertError
from ..bundle.quantization import QuantizedMatrix
from ..bundle.shard import Concepts
from .engine.store import StageManifest, read_content_hash
from .graph.index import Graph
from .graph.stored_arrays import map_arrays
from .io.download import load_manifest
from .io.input_paths import get_identities, resolve_spacy_model
from .settings import DataSettings, EntitySettings, PathSettings

PACKED_DIRECTORY = "graph"  # inside a packed model; it has the layout of a work directory
PACKED_PARSER_DIRECTORY = "spacy_model"
# Version 2 grounds text with ConceptNet's normalization, and reads concept vectors in int8.
FEATURES_VERSION = 2

GraphDirectories = Mapping[str, Path]  # keyed by stage name


def get_features_version(description: Mapping[str, Any]) -> int:
    """Return the FEATURES_VERSION in `description`. A model computes its features as its training bundle did."""
    return description.get("features_version", 1)


def map_concept_vectors(directories: GraphDirectories, quantized: bool = False) -> Concepts:
    """Memory-map the vectors of all concepts. With `quantized`, rows have exactly the values that a bundle holds."""
    graph = Graph.open(directories["index"])
    transe, relations = map_arrays(directories["transe"], ["concepts", "relations"])
    (deepwalk,) = map_arrays(directories["deepwalk"], ["concepts"])
    (glove,) = map_arrays(directories["glove"], ["concepts"])
    transe_rows, deepwalk_rows, glove_rows = (
        QuantizedMatrix(matrix) if quantized else matrix for matrix in (transe, deepwalk, glove)
    )
    ids = np.arange(len(graph), dtype=np.int32)
    return Concepts(ids, graph.degree, transe_rows, deepwalk_rows, glove_rows, relations, graph.display)


def describe_features(
    directories: GraphDirectories, data: DataSettings, entities: EntitySettings, paths: PathSettings
) -> dict[str, Any]:
    """Return the description of the feature computation that a bundle and its models store."""
    content_hashes = {stage_name: read_content_hash(directory) for stage_name, directory in directories.items()}
    common_fields = {"stages": content_hashes, "features_version": FEATURES_VERSION}
    if data.has_graph_answers:
        return {**common_fields, "paths": {"hops": paths.hops}}
    (entry,) = data.get_entries("spacy_model")
    (identity,) = get_identities(data, "spacy_model")
    return {
        **common_fields,
        "spacy_model": {"name": Path(entry).name, "identity": identity},
        "entities": entities.get_fingerprint_fields(),
        "paths": paths.get_fingerprint_fields(),
    }


def find_graph(model: Path, description: dict[str, Any], workdir: Path) -> GraphDirectories:
    """Find the stages in `description` by content hash: packed in `model`, in `workdir`, or in the model's own."""
    search_roots = [model / PACKED_DIRECTORY, workdir, model.resolve().parent.parent]
    directories = {}
    for stage_name, content_hash in description["stages"].items():
        directory = _find_stage(search_roots, stage_name, content_hash)
        if directory is None:
            raise KgebertError(
                f"{model}: was trained with another graph (its {stage_name} stage is not in {workdir}); "
                "give the --workdir that built its bundle, or use a copy made by `kgebert pack`"
            )
        directories[stage_name] = directory
    return directories


def _find_stage(search_roots: Iterable[Path], stage_name: str, content_hash: str) -> Path | None:
    """Return the first intact directory of `stage_name` under `search_roots` that has `content_hash`."""
    for root in search_roots:
        for directory in sorted(root.glob(f"{stage_name}/*")):
            manifest = StageManifest.read(directory)
            if manifest and manifest.content == content_hash and manifest.is_intact(directory):
                return directory
    return None


def find_parser(model: Path, description: dict[str, Any], data: DataSettings) -> Path:
    """Return the directory of the spaCy model in `description`: packed in `model`, downloaded, or named by `data`."""
    if (packed_parser := model / PACKED_DIRECTORY / PACKED_PARSER_DIRECTORY).is_dir():
        return packed_parser
    expected = description["spacy_model"]
    sources = load_manifest()
    if expected["name"] in sources and sources[expected["name"]].identity == expected["identity"]:
        data = dataclasses.replace(data, spacy_model=expected["name"])
    if get_identities(data, "spacy_model") != [expected["identity"]]:
        raise KgebertError(f"{model}: was trained with the spaCy model {expected['name']}; set data.spacy_model to it")
    return resolve_spacy_model(data)
