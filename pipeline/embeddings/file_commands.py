"""The three trainers on users' own files. `protected_paths` are further files that no output may replace."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...base.errors import KgebertError
from ...base.parallel import resolve_job_count
from ...base.temporary_directories import create_temporary_directory
from ..graph.formats.dispatch import read_edges, read_triples
from ..io.in_memory_tables import is_rows
from .checkpoint_directory import open_checkpoint_directory
from .settings import DeepWalkSettings, GloVeSettings, TransESettings
from .vector_writer import check_output_path, get_labelled_path, sanitize_names, write_vectors

_MAX_VALIDATION_TRIPLES = 2000  # each costs a scan of all concepts, at every validation


def embed_transe(
    triples: Any,
    output_path: Path | str,
    valid: Any = None,
    test: Any = None,
    settings: TransESettings | None = None,
    jobs: int = 0,
    protected_paths: Sequence[Path] = (),
    columns: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Write the concept vectors to `output_path`, and the relation vectors to a companion file.

    `valid` enables early stopping, and `test` gives filtered `mrr` and `hits_at_k`. A concept that occurs only in those
    keeps its random initial vector and is ranked like any other, as in published results. Their triples that are also
    in `triples` are excluded from the metrics, unless all of them are.
    """
    from . import transe
    from .link_prediction import FilteredRanker

    output_path = Path(output_path)
    settings = settings or TransESettings()
    jobs = resolve_job_count(jobs)
    optional_sources = {"valid": valid, "test": test}
    sources = {"train": triples}
    sources |= {split: source for split, source in optional_sources.items() if is_rows(source) or source}
    check_output_path(output_path, [*_get_file_paths(*sources.values()), *protected_paths], labels=["relations"])

    tables = {split: read_triples(source, columns) for split, source in sources.items()}
    table = pl.concat(tables.values())
    concept_names, concept_ids = _encode_columns(table, ["head", "tail"])
    relation_names, relation_ids = _encode_columns(table, ["relation"])
    concept_names = sanitize_names(output_path, concept_names)
    relation_names = sanitize_names(output_path, relation_names)
    all_triples = np.column_stack([concept_ids[:, 0], relation_ids[:, 0], concept_ids[:, 1]])
    split_ends = np.cumsum([len(rows) for rows in tables.values()])
    splits = dict(zip(tables, np.split(all_triples, split_ends), strict=False))
    stats: dict[str, Any] = {"concepts": len(concept_names), "relations": len(relation_names)}

    validator = None
    if "valid" in tables:
        splits["valid"], stats["valid_seen_in_training"] = _exclude_training_triples(splits["valid"], splits["train"])
        sample = np.random.default_rng(0).permutation(splits["valid"])[:_MAX_VALIDATION_TRIPLES]
        # The test triples must not affect which epoch is selected, not even as a filter.
        validator = FilteredRanker(sample, np.concatenate([splits["train"], splits["valid"]]), len(concept_names))
    model = transe.initialize_model(len(concept_names), len(relation_names), settings)
    outputs = {
        output_path: (concept_names, model.concepts[:, : settings.dim]),
        get_labelled_path(output_path, "relations"): (relation_names, model.relations[:, : settings.dim]),
    }
    split_sizes = np.array([len(splits.get(split, ())) for split in ("train", "valid")])
    with open_checkpoint_directory(output_path, settings, all_triples, split_sizes) as checkpoint_directory:
        stats |= transe.train_model(model, splits["train"], settings, jobs, validator, checkpoint_directory)
        write_vectors(outputs)
    if "test" not in tables:
        return stats

    test_triples, seen_count = _exclude_training_triples(splits["test"], splits["train"])
    has_unseen_concept = ~np.isin(test_triples[:, ::2], splits["train"][:, ::2]).all(axis=1)
    stats |= {
        "test_triples": len(test_triples),
        "test_unseen": int(has_unseen_concept.sum()),
        "seen_in_training": seen_count,
        "training_score": seen_count == len(splits["test"]),
    }
    ranker = FilteredRanker(test_triples, all_triples, len(concept_names))
    return stats | ranker.compute_metrics(*model, settings.norm == "l1", jobs)


def _exclude_training_triples(triples: np.ndarray, training_triples: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the `triples` to score, and how many are also in training. If all of them are, all are scored."""
    columns = ["head", "relation", "tail"]
    evaluated = pl.from_numpy(triples, columns, orient="row").with_row_index()
    training = pl.from_numpy(training_triples, columns, orient="row")
    unseen_rows = evaluated.join(training, on=columns, how="anti")["index"].sort().to_numpy()
    seen_count = len(triples) - len(unseen_rows)
    return (triples[unseen_rows] if len(unseen_rows) else triples), seen_count


def embed_deepwalk(
    edges: Any,
    output_path: Path | str,
    settings: DeepWalkSettings | None = None,
    jobs: int = 0,
    protected_paths: Sequence[Path] = (),
    columns: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Write a vector for each node of an undirected edge list."""
    from . import deepwalk

    output_path = Path(output_path)
    settings = settings or DeepWalkSettings()
    jobs = resolve_job_count(jobs)
    check_output_path(output_path, [*_get_file_paths(edges), *protected_paths])
    names, edge_nodes = _encode_columns(read_edges(edges, columns), ["head", "tail"])
    names = sanitize_names(output_path, names)
    with open_checkpoint_directory(output_path, settings, edge_nodes) as checkpoint_directory:
        vectors, stats = deepwalk.train_vectors(edge_nodes, len(names), settings, jobs, checkpoint_directory)
        write_vectors({output_path: (names, vectors)})
    return {"nodes": len(names), "edges": len(edge_nodes)} | stats


def embed_glove(
    corpus: Path | str,
    output_path: Path | str,
    settings: GloVeSettings | None = None,
    jobs: int = 0,
    protected_paths: Sequence[Path] = (),
) -> dict[str, Any]:
    """Write a vector for each frequent word of a text, most frequent first. No window crosses a line break."""
    from . import glove
    from .cooccurrence import count_pairs
    from .corpus import TokenStream

    output_path = Path(output_path)
    settings = settings or GloVeSettings()
    jobs = resolve_job_count(jobs)
    check_output_path(output_path, [Path(corpus), *protected_paths])
    with create_temporary_directory() as temporary_directory:
        tokens = TokenStream(temporary_directory / "tokens")
        tokens.add_text(Path(corpus), settings.split)
        words, word_ids = tokens.build_vocabulary(settings.min_count)
        pairs = count_pairs(tokens, word_ids, settings.window, settings.seed, temporary_directory)
        if not len(pairs):
            cause = f"no line holds two words that occur {settings.min_count} times or more (glove.min_count)"
            raise KgebertError(f"{corpus}: {cause}")
        with open_checkpoint_directory(output_path, settings, pairs, np.array(len(words))) as checkpoint_directory:
            vectors, stats = glove.train_vectors(pairs, len(words), settings, jobs, checkpoint_directory)
            write_vectors({output_path: (words, vectors)})
    return {"words": len(words), "tokens": int(tokens.counts[word_ids].sum())} | stats


def _get_file_paths(*sources: Any) -> list[Path]:
    """Return the `sources` that are paths and not in-memory tables."""
    return [Path(source) for source in sources if isinstance(source, str | PathLike)]


def _encode_columns(table: pl.DataFrame, columns: list[str]) -> tuple[pl.Series, np.ndarray]:
    """Return the distinct names in `columns`, and the cells as (row_count, column_count) indices into those names."""
    cells = pl.concat([table[column] for column in columns])
    names = cells.unique(maintain_order=True)
    ids = cells.cast(pl.Enum(names)).to_physical().to_numpy()
    return names, np.ascontiguousarray(ids.reshape(len(columns), -1).T, np.int32)
