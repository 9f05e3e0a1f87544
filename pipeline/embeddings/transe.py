"""TransE, and the stage that trains it on the graph's triples."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...base.parallel import map_in_threads
from ..graph.index import Graph
from ..graph.stored_arrays import check_ids, map_arrays
from .aligned_matrices import allocate_aligned
from .jit_random import create_random_state, fill_uniform
from .link_prediction import FilteredRanker
from .settings import TransESettings
from .training_loop import open_scratch_directory, run_epochs, split_into_chunks
from .transe_kernels import PREFETCH_DISTANCE, RUN_LENGTH, train_triples
from .triple_queries import TripleQueries
from .validation_split import split_edges

_SCORES_PER_CHUNK = 400_000
_STEP_OVERHEAD = 16  # the fixed cost of a step, counted in scores
_TARGET_STEPS_PER_EPOCH = 20_000  # a smaller graph is repeated in each epoch: it needs more passes, and they are cheap
_MAX_VALIDATIONS = 20
_BEST_MRR, _BEST_EPOCH, _STALLED_VALIDATIONS = range(3)  # elements of `early_stopping`
_MAX_PCA_SAMPLE_SIZE = 20_000
_ROWS_PER_PROJECTION = 16_384
_RANDOM_INITIALIZATION_WEIGHT = 0.1


class TransEModel(NamedTuple):
    """Matrices from `allocate_aligned`. The field names are also the names of the stage's files."""

    concepts: np.ndarray  # (concept_count, padded_dim)
    relations: np.ndarray  # (relation_count, padded_dim)


def build_embeddings(
    output_directory: Path, index_directory: Path, glove_directory: Path, settings: TransESettings, jobs: int
) -> dict[str, Any]:
    """Write concepts.npy and relations.npy."""
    graph = Graph.open(index_directory)
    triples = graph.triples
    check_ids(index_directory, triples[:, ::2], len(graph))
    check_ids(index_directory, triples[:, 1], len(graph.relation_names))
    train_mask, test_indices = split_edges(triples[:, 0], triples[:, 2], len(graph), settings.seed)
    model = initialize_model(len(graph), len(graph.relation_names), settings)
    _initialize_from_glove(model.concepts[:, : settings.dim], *map_arrays(glove_directory, ["concepts"]))
    with open_scratch_directory(output_directory) as scratch_directory:
        stats = train_model(model, triples[train_mask], settings, jobs, checkpoint_directory=scratch_directory)
        stats["held_out"] = len(test_indices)
        if len(test_indices):
            ranker = FilteredRanker(triples[test_indices], triples, len(graph))
            stats |= ranker.compute_metrics(*model, settings.norm == "l1", jobs)
        for name, matrix in model._asdict().items():
            np.save(output_directory / f"{name}.npy", np.ascontiguousarray(matrix[:, : settings.dim]))
    return stats


def initialize_model(concept_count: int, relation_count: int, settings: TransESettings) -> TransEModel:
    """Return uniform random vectors. The expected distance between two rows is about `settings.margin` / 6."""
    model = TransEModel(allocate_aligned(concept_count, settings.dim), allocate_aligned(relation_count, settings.dim))
    bound = 0.25 * settings.margin / (settings.dim if settings.norm == "l1" else 1.2 * settings.dim**0.5)
    random_state = create_random_state(np.random.default_rng(settings.seed))
    for matrix in model:
        fill_uniform(matrix, settings.dim, bound, random_state)
    return model


def train_model(
    model: TransEModel,
    triples: np.ndarray,
    settings: TransESettings,
    jobs: int,
    validator: FilteredRanker | None = None,
    checkpoint_directory: Path | None = None,
) -> dict[str, Any]:
    """Train `model` in place on (triple_count, 3) `triples`, and return the training stats.

    With `validator`, stop when its MRR stops improving, and restore the vectors of the best epoch.
    """
    if not len(triples):
        return {"triples": 0, "epochs": 0, "loss": None}
    use_l1 = settings.norm == "l1"
    concept_count = len(model.concepts)
    negative_count = min(settings.negatives, concept_count)
    rng = np.random.default_rng([settings.seed, 1])

    # Queries refer to a concept by its position in `ring`, a shuffled list of rows that wraps around.
    ring_positions = rng.permutation(concept_count).astype(np.int32)
    ring = np.resize(np.argsort(ring_positions).astype(np.int32), concept_count + negative_count + PREFETCH_DISTANCE)
    triples = triples.take(_shuffle_in_runs(triples[:, 1], rng), axis=0)
    triples[:, ::2] = ring_positions[triples[:, ::2]]
    queries, answers = TripleQueries.from_triples(triples, concept_count)
    repeat_count = max(_TARGET_STEPS_PER_EPOCH // len(queries), 1)
    queries = np.tile(queries, (repeat_count, 1, 1))
    chunks = split_into_chunks(len(queries), _SCORES_PER_CHUNK // (negative_count + _STEP_OVERHEAD))

    accumulators = np.ones(len(model.concepts) + len(model.relations), np.float32)
    best_matrices = [matrix.copy() for matrix in model] if validator else []
    early_stopping = np.zeros(3)  # an array, so that it is part of the checkpoint
    validation_interval = -(-settings.epochs // _MAX_VALIDATIONS)

    def train_chunk(epoch: int, chunk: slice) -> float:
        completed_fraction = (epoch + (chunk.start + chunk.stop) / 2 / len(queries)) / settings.epochs
        learning_rate = settings.rate * (1 - completed_fraction) / (settings.dim if use_l1 else 1)
        scores = allocate_aligned(2, negative_count)
        scores[:] = np.inf
        workspace = allocate_aligned(4, settings.dim)
        random_state = create_random_state(np.random.default_rng([settings.seed, epoch, 2, chunk.start]))
        return train_triples(
            model.concepts,
            model.relations,
            accumulators,
            queries[chunk],
            answers,
            ring,
            negative_count,
            None if use_l1 else True,
            np.float32(settings.margin),
            settings.adversarial,
            np.float32(learning_rate),
            scores,
            workspace,
            random_state,
        )

    def train_epoch(epoch: int) -> float | None:
        if early_stopping[_STALLED_VALIDATIONS] >= settings.patience:
            return None
        if epoch:
            model.concepts[:] *= np.float32(1 - settings.decay * (1 - epoch / settings.epochs))
        loss = sum(map_in_threads(partial(train_chunk, epoch), chunks, jobs)) / len(queries)
        if validator and (settings.epochs - epoch - 1) % validation_interval == 0:
            mrr = validator.compute_metrics(*model, use_l1, jobs)["mrr"]
            early_stopping[_STALLED_VALIDATIONS] += 1
            if mrr > early_stopping[_BEST_MRR]:
                early_stopping[:] = mrr, epoch + 1, 0
                best_matrices[0][:], best_matrices[1][:] = model
        return loss

    state = [*model, accumulators, *best_matrices, early_stopping]
    epoch_count, loss = run_epochs("transe", settings.epochs, train_epoch, state, checkpoint_directory)
    stats = {"triples": len(triples), "epochs": epoch_count, "loss": loss}
    if validator:
        model.concepts[:], model.relations[:] = best_matrices
        stats |= {"best_epoch": int(early_stopping[_BEST_EPOCH]), "valid_mrr": float(early_stopping[_BEST_MRR])}
    return stats


def _shuffle_in_runs(relation_ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random order of the triples in which runs of up to `RUN_LENGTH` share a relation."""
    order = rng.permutation(len(relation_ids))
    order = order[np.argsort(relation_ids[order].astype(np.uint16), kind="stable")]
    run_count = -(-len(order) // RUN_LENGTH)
    indices = (rng.permutation(run_count)[:, None] * RUN_LENGTH + np.arange(RUN_LENGTH)).ravel()
    return order[indices[indices < len(order)]]


def _initialize_from_glove(concepts: np.ndarray, glove_vectors: np.ndarray) -> None:
    """Project `glove_vectors` into the space of `concepts` by PCA, and add them to its scaled-down random values."""
    dim = concepts.shape[1]
    sample = glove_vectors[:: len(glove_vectors) // _MAX_PCA_SAMPLE_SIZE + 1].astype(np.float64)
    mean_vector = sample.mean(axis=0)
    _, eigenvectors = np.linalg.eigh((sample - mean_vector).T @ (sample - mean_vector))
    principal_axes = eigenvectors[:, ::-1][:, :dim]
    # The principal axes differ widely in variance, to which L1 is sensitive, so a random rotation mixes them.
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(dim, principal_axes.shape[1])))
    projection = (principal_axes @ rotation.T).astype(np.float32)
    for chunk in split_into_chunks(len(concepts), _ROWS_PER_PROJECTION):
        projected = (glove_vectors[chunk] - mean_vector.astype(np.float32)) @ projection
        scales = np.linalg.norm(concepts[chunk], axis=1) / np.maximum(np.linalg.norm(projected, axis=1), 1e-9)
        concepts[chunk] = _RANDOM_INITIALIZATION_WEIGHT * concepts[chunk] + projected * scales[:, None]
