"""Filtered ranks of held-out triples among all concepts."""

import numpy as np

from ...base.jit import inlined, kernel
from ...base.parallel import map_in_threads
from .aligned_matrices import SIMD_LANES, allocate_aligned
from .training_loop import split_into_chunks
from .triple_queries import ANSWER, ANSWERS_END, ANSWERS_START, DIRECTION, RELATION, SOURCE, TripleQueries

_QUERIES_PER_CHUNK = 256
_BLOCK_SIZE = 64  # candidates, which stay in cache while all queries of a chunk are scored


class FilteredRanker:
    """Ranks the tail and the head of each triple. Other true answers, from `known_triples`, are filtered out."""

    def __init__(self, triples: np.ndarray, known_triples: np.ndarray, concept_count: int) -> None:
        rows, self.answers = TripleQueries.from_triples(np.concatenate([triples, known_triples]), concept_count)
        self.queries = rows[: len(triples)].reshape(2 * len(triples), -1).copy()

    def compute_ranks(self, concepts: np.ndarray, relations: np.ndarray, use_l1: bool, jobs: int) -> np.ndarray:
        """Return (2 * triple_count,) ranks, with ties averaged. Both matrices must come from `allocate_aligned`."""

        def rank_chunk(chunk: slice) -> np.ndarray:
            queries = self.queries[chunk]
            directions = queries[:, [DIRECTION]].astype(np.float32)
            query_vectors = concepts[queries[:, SOURCE]] + directions * relations[queries[:, RELATION]]
            block = allocate_aligned(concepts.shape[1], _BLOCK_SIZE)
            distances = allocate_aligned(1, _BLOCK_SIZE)[0]
            answer_distances = np.empty(len(queries), np.float32)
            ranks = np.ones(len(queries))
            _accumulate_ranks(
                concepts, query_vectors, queries.copy(), self.answers, use_l1, block, distances, answer_distances, ranks
            )
            return ranks

        chunks = split_into_chunks(len(self.queries), _QUERIES_PER_CHUNK)
        return np.concatenate(list(map_in_threads(rank_chunk, chunks, jobs)))

    def compute_metrics(self, concepts: np.ndarray, relations: np.ndarray, use_l1: bool, jobs: int) -> dict[str, float]:
        ranks = self.compute_ranks(concepts, relations, use_l1, jobs)
        return {"mrr": float(np.mean(1 / ranks))} | {f"hits_at_{k}": float(np.mean(ranks <= k)) for k in (1, 3, 10)}


@kernel
def _accumulate_ranks(
    concepts: np.ndarray,
    query_vectors: np.ndarray,
    queries: np.ndarray,
    answers: np.ndarray,
    use_l1: bool,
    block: np.ndarray,
    distances: np.ndarray,
    answer_distances: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Add 1 to `ranks` for each concept that is nearer than the answer, and 0.5 for each tie.

    Modifies `queries`: ANSWERS_START is the cursor into a query's sorted true answers.
    """
    for index in range(len(queries)):
        _transpose_rows(concepts[queries[index, ANSWER] :][:1], block)
        _compute_block_distances(query_vectors[index], block, use_l1, distances[:1])
        answer_distances[index] = distances[0]
    for block_start in range(0, len(concepts), _BLOCK_SIZE):
        block_distances = distances[: len(concepts) - block_start]
        _transpose_rows(concepts[block_start : block_start + _BLOCK_SIZE], block)
        for index in range(len(queries)):
            query = queries[index]
            threshold = answer_distances[index]
            half_ranks = np.int32(0)
            _compute_block_distances(query_vectors[index], block, use_l1, block_distances)
            while (
                query[ANSWERS_START] < query[ANSWERS_END] and answers[query[ANSWERS_START]] < block_start + _BLOCK_SIZE
            ):
                block_distances[answers[query[ANSWERS_START]] - block_start] = np.nan
                query[ANSWERS_START] += 1
            for slot in range(len(block_distances)):
                distance = block_distances[slot]
                half_ranks = np.int32(half_ranks + np.int32(distance < threshold) + np.int32(distance <= threshold))
            ranks[index] += half_ranks / 2


@inlined
def _transpose_rows(rows: np.ndarray, block: np.ndarray) -> None:
    for slot in range(len(rows)):
        for column in range(rows.shape[1]):
            block[column, slot] = rows[slot, column]


@inlined
def _compute_block_distances(query_vector: np.ndarray, block: np.ndarray, use_l1: bool, distances: np.ndarray) -> None:
    """Write the distance to each column of (padded_dim, _BLOCK_SIZE) `block`, squared for L2.

    Every column is summed in the same order, so ties are exact.
    """
    distances[:] = 0
    for offset in range(0, len(query_vector), SIMD_LANES):
        part = query_vector[offset : offset + SIMD_LANES]
        rows = block[offset : offset + SIMD_LANES]
        values = (part[0], part[1], part[2], part[3], part[4], part[5], part[6], part[7])
        for slot in range(len(distances)):
            total = distances[slot]
            for row in range(SIMD_LANES):
                difference = values[row] - rows[row, slot]
                total += abs(difference) if use_l1 else difference * difference
            distances[slot] = total
