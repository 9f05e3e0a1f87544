"""The bundle stage: copies the shards and the embedding rows that they use into one relocatable directory."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..base.digests import hash_value
from ..base.errors import KgebertError
from ..base.progress import show_progress
from ..bundle.bundle import ADJACENCY_DIRECTORY, Bundle
from ..bundle.quantization import QuantizedMatrix, quantize_rows
from ..bundle.schema import SPACES
from ..bundle.shard import Concepts, Shard
from .artifact_lookup import GraphDirectories, map_concept_vectors
from .embeddings.word_table import WordVectors
from .engine.shards import list_shard_names
from .engine.store import MANIFEST_NAME, StageManifest, read_content_hash
from .graph.index import Graph
from .vocabulary import build_vocabulary, extract_lemmas

_QUANTIZATION_CHUNK_ROWS = 1024  # their temporaries fit in the CPU cache
_BYTES_PER_MEGABYTE = 1e6


def build_bundle(
    output_directory: Path,
    graph_directories: GraphDirectories,
    split_directories: Mapping[str, Sequence[Path]],
    description: dict[str, Any],
    question_settings: dict[str, Any],
) -> dict[str, Any]:
    """Write a bundle and return its stats. `split_directories` has each split's sharded stages, questions first.

    A bundle without splits holds only the graph, for a model that trains on generated questions.
    """
    question_manifests = [StageManifest.read(directories[0]) for directories in split_directories.values()]
    tasks = {manifest.stats["task"] for manifest in question_manifests if manifest} or {"graph"}
    if len(tasks) != 1:
        raise KgebertError("data.train and data.dev must both be multiple choice, or both have paragraphs")
    split_counts = {
        split: _copy_shards(output_directory / split, directories) for split, directories in split_directories.items()
    }

    graph = Graph.open(graph_directories["index"])
    if "links" in graph_directories:
        adjacency_directory = output_directory / ADJACENCY_DIRECTORY
        shutil.copytree(graph_directories["links"], adjacency_directory, ignore=shutil.ignore_patterns(MANIFEST_NAME))
        concept_count = len(graph)
        entity_count = entity_dim = 0
    else:
        concepts = _write_vectors(output_directory, graph, graph_directories)
        concept_count = len(concepts.ids)
        entity_count = description["entities"]["count"]
        entity_dim = concepts.deepwalk.shape[1]

    split_hashes = {
        split: [read_content_hash(directory) for directory in directories]
        for split, directories in split_directories.items()
    }
    Bundle(
        directory=output_directory,
        fingerprint=hash_value([description, split_hashes]),
        task=tasks.pop(),
        splits=split_counts,
        entity_count=entity_count,
        entity_dim=entity_dim,
        relations=graph.relation_labels,
        graph=description,
        made_with=question_settings,
        phrases=graph.relation_phrases,
    ).write_header()

    total_bytes = sum(path.stat().st_size for path in output_directory.rglob("*"))
    question_counts = {f"{split}_questions": counts["questions"] for split, counts in split_counts.items()}
    return question_counts | {"concepts": concept_count, "megabytes": round(total_bytes / _BYTES_PER_MEGABYTE, 1)}


def _copy_shards(split_directory: Path, stage_directories: Sequence[Path]) -> dict[str, int]:
    """Merge the shards of `stage_directories` into `split_directory`, and return the split's counts."""
    shard_names = list_shard_names(stage_directories[0])
    counts = {"shards": len(shard_names), "paragraphs": 0, "questions": 0, "labelled": 0}
    ignore_json = shutil.ignore_patterns("*.json")
    with show_progress(f"bundle:{split_directory.name}", len(shard_names)) as advance:
        for shard_name in shard_names:
            shard_directory = split_directory / shard_name
            for stage_directory in stage_directories:
                shutil.copytree(stage_directory / shard_name, shard_directory, ignore=ignore_json, dirs_exist_ok=True)
            questions = Shard.read(shard_directory, "questions")["questions"]
            counts["paragraphs"] += pq.read_metadata(shard_directory / "paragraphs.parquet").num_rows
            counts["questions"] += len(questions["id"].unique())
            counts["labelled"] += len(questions["id"].filter(pc.is_valid(questions["answers"])).unique())
            advance()
    return counts


def _write_vectors(bundle_directory: Path, graph: Graph, graph_directories: GraphDirectories) -> Concepts:
    """Write the vectors of the words and concepts in the bundle's shards, including the concepts inside paths."""
    is_mentioned = np.zeros(len(graph), bool)
    lemmas = []
    for path in bundle_directory.glob("*/*/*_parses.parquet"):
        parses = pq.ParquetFile(path).read(["mentions", "tokens.list.element.lemma"], use_threads=False)
        is_mentioned[parses["mentions"].combine_chunks().flatten().field("concept").to_numpy()] = True
        lemmas.append(extract_lemmas(parses))
    build_vocabulary(WordVectors.open(graph_directories["glove"]), lemmas).write(bundle_directory)

    is_used = is_mentioned.copy()
    for path in bundle_directory.glob("*/*/paths.parquet"):
        path_concepts = pq.ParquetFile(path).read(["concepts"], use_threads=False)["concepts"]
        is_used[pc.list_flatten(path_concepts).to_numpy()] = True
    ids = np.flatnonzero(is_used).astype(np.int32)

    # Each matrix is mapped separately, so that the pages of only one at a time count as this process's memory.
    matrices = {
        space: _select_and_quantize(getattr(map_concept_vectors(graph_directories), space), ids) for space in SPACES
    }
    relations = map_concept_vectors(graph_directories).relations
    concepts = Concepts(ids, graph.degree[ids], **matrices, relations=relations, path_only_ids=ids[~is_mentioned[ids]])
    concepts.write(bundle_directory, graph.display.take(ids))
    return concepts


def _select_and_quantize(matrix: np.ndarray, ids: np.ndarray) -> QuantizedMatrix:
    chunks = np.array_split(ids, len(ids) // _QUANTIZATION_CHUNK_ROWS + 1)
    return QuantizedMatrix(np.concatenate([quantize_rows(matrix[chunk]) for chunk in chunks]))
