"""TransE's kernels. A query vector is head + relation, whose answer is the tail, or tail - relation, for the head."""

from typing import Literal

import numpy as np

from ...base.jit import inlined, kernel, prefetch, vectorised
from .aligned_matrices import SIMD_LANES, prefetch_row
from .jit_random import sample_integer, sample_uniform
from .sigmoid import exp, sigmoid
from .triple_queries import ANSWER, ANSWERS_END, ANSWERS_START, DIRECTION, RELATION, SOURCE

# None for L1. None has a type of its own, so numba compiles a kernel for each norm, with no branch on the norm inside.
L2Flag = Literal[True] | None
RUN_LENGTH = 16  # consecutive triples that share a relation
PREFETCH_DISTANCE = 4  # triples

_QUERY, _GRADIENT, _LOCAL_RELATION, _INITIAL_RELATION = range(4)  # rows of a thread's `workspace`
_DISTANCES, _WEIGHTS = range(2)  # rows of `scores`, which has a column (slot) for each negative
_SOURCE_NEGATIVE_PROBABILITY = 0.03
# A smaller weight is rounded stochastically to this or to 0: the same expected gradient, for far fewer updates.
_MIN_NEGATIVE_WEIGHT = np.float32(0.1)
_MIN_POSITIVE_WEIGHT = np.float32(0.04)


@vectorised
def _add_scaled(result: np.ndarray, base: np.ndarray, scale: float, offset: np.ndarray) -> None:
    for i in range(len(result)):
        result[i] = base[i] + np.float32(scale) * offset[i]


@vectorised
def _compute_norm_term(difference: np.float32, l2: L2Flag) -> np.float32:
    return abs(difference) if l2 is None else difference * difference


@vectorised
def _compute_distance(query: np.ndarray, concept: np.ndarray, l2: L2Flag) -> np.float32:
    total = np.float32(0)
    for i in range(len(query)):
        total += _compute_norm_term(query[i] - concept[i], l2)
    return total if l2 is None else np.sqrt(total)


@vectorised
def _compute_tile_distances(
    query: np.ndarray, concepts: np.ndarray, ids: np.ndarray, l2: L2Flag, result: np.ndarray
) -> None:
    """`_compute_distance` for the first eight `ids`, unrolled so that the sums stay in registers."""
    row0, row1, row2, row3 = concepts[ids[0]], concepts[ids[1]], concepts[ids[2]], concepts[ids[3]]
    row4, row5, row6, row7 = concepts[ids[4]], concepts[ids[5]], concepts[ids[6]], concepts[ids[7]]
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = np.float32(0)
    for i in range(len(query)):
        value = query[i]
        sum0 += _compute_norm_term(value - row0[i], l2)
        sum1 += _compute_norm_term(value - row1[i], l2)
        sum2 += _compute_norm_term(value - row2[i], l2)
        sum3 += _compute_norm_term(value - row3[i], l2)
        sum4 += _compute_norm_term(value - row4[i], l2)
        sum5 += _compute_norm_term(value - row5[i], l2)
        sum6 += _compute_norm_term(value - row6[i], l2)
        sum7 += _compute_norm_term(value - row7[i], l2)
    for slot, total in enumerate((sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7)):
        result[slot] = total if l2 is None else np.sqrt(total)


@vectorised
def _update_concept(
    workspace: np.ndarray,
    concepts: np.ndarray,
    accumulators: np.ndarray,
    row: int,
    weight: float,
    distance: float,
    learning_rate: float,
    l2: L2Flag,
) -> None:
    """Move a concept towards the query vector, or away for a negative `weight`, and add to the query's gradient.

    `accumulators` are those of row-wise AdaGrad. A gradient's norm follows from `weight`, so it is never computed.
    """
    accumulators[row] += weight * weight
    step_size = learning_rate / np.sqrt(accumulators[row])
    scale = np.float32(weight if l2 is None else weight / (distance + np.float32(1e-9)))
    query = workspace[_QUERY]
    gradient = workspace[_GRADIENT]
    concept = concepts[row]
    for i in range(len(query)):
        difference = query[i] - concept[i]
        # In the padding columns the difference is 0, and the derivative must be 0 too.
        derivative = (
            (scale if difference > 0 else -scale if difference < 0 else np.float32(0))
            if l2 is None
            else difference * scale
        )
        gradient[i] += derivative
        concept[i] += derivative * step_size


@kernel
def train_triples(
    concepts: np.ndarray,
    relations: np.ndarray,
    accumulators: np.ndarray,
    queries: np.ndarray,
    answers: np.ndarray,
    ring: np.ndarray,
    negative_count: int,
    l2: L2Flag,
    margin: float,
    adversarial: float,
    learning_rate: float,
    scores: np.ndarray,
    workspace: np.ndarray,
    random_state: np.ndarray,
) -> float:
    """Take one step for each triple, which predicts its head or its tail at random. Returns the summed loss.

    Queries refer to a concept by its position in `ring`, a shuffled list of rows. A triple's negatives are a sliding
    window of `ring` that advances by one position per step, so they are cached after their first use, and one binary
    search finds the true answers among them. `accumulators` has an element for each concept, then for each relation.
    """
    concept_count = len(concepts)
    tiled_count = negative_count // SIMD_LANES * SIMD_LANES
    window_start = sample_integer(random_state, concept_count)
    loss = 0.0
    step_count = 0
    query_vector = workspace[_QUERY]
    local_relation = workspace[_LOCAL_RELATION]
    initial_relation = workspace[_INITIAL_RELATION]
    while step_count < len(queries):
        # Threads would contend for a relation's row at every step, so each updates a copy for the length of a run.
        relation = queries[step_count, 0, RELATION]
        for i in range(len(local_relation)):
            local_relation[i] = initial_relation[i] = relations[relation, i]
        relation_accumulator = accumulators[concept_count + relation]
        for index in range(step_count, min(step_count + RUN_LENGTH, len(queries))):
            if queries[index, 0, RELATION] != relation:
                break
            step_count += 1
            window_start = window_start + 1 if window_start + 1 < concept_count else 0
            upcoming = queries[min(index + PREFETCH_DISTANCE, len(queries) - 1)]
            for row in (
                ring[upcoming[0, SOURCE]],
                ring[upcoming[1, SOURCE]],
                ring[window_start + negative_count + PREFETCH_DISTANCE],
            ):
                prefetch_row(concepts, row)
                prefetch(accumulators, row)
            prefetch(answers, upcoming[0, ANSWERS_START])
            prefetch(answers, upcoming[1, ANSWERS_START])

            # Score the negatives and the answer.
            query = queries[index, sample_integer(random_state, 2)]
            negative_rows = ring[window_start:]
            source = ring[query[SOURCE]]
            answer = ring[query[ANSWER]]
            direction = np.float32(query[DIRECTION])
            _add_scaled(query_vector, concepts[source], direction, local_relation)
            for offset in range(0, tiled_count, SIMD_LANES):
                _compute_tile_distances(query_vector, concepts, negative_rows[offset:], l2, scores[_DISTANCES, offset:])
            for slot in range(tiled_count, negative_count):
                scores[_DISTANCES, slot] = _compute_distance(query_vector, concepts[negative_rows[slot]], l2)
            # Without this weight, a query with thousands of answers would dominate those that have one.
            query_weight = np.float32(1) / np.sqrt(np.sqrt(np.float32(query[ANSWERS_END] - query[ANSWERS_START])))
            distance = _compute_distance(query_vector, concepts[answer], l2)
            positive_weight = _round_stochastically(
                sigmoid(distance - margin) * query_weight, sample_uniform(random_state)
            )

            # Update the negatives and the answer.
            negative_weight = np.float32(0)
            threshold = sample_uniform(random_state) * _MIN_NEGATIVE_WEIGHT
            # The nearest negative's error bounds the sum of the weights, which often shows that none is sampled.
            if sigmoid(margin - _find_min_distance(scores[_DISTANCES])) * query_weight > threshold:
                true_answers = answers[query[ANSWERS_START] : query[ANSWERS_END]]
                _mask_true_answers(scores, true_answers, window_start, negative_count, concept_count)
                min_distance = _find_min_distance(scores[_DISTANCES])
                weight_scale = _compute_negative_weights(scores, min_distance, margin, adversarial) * query_weight
                negative_weight = _update_negatives(
                    workspace,
                    concepts,
                    accumulators,
                    negative_rows,
                    scores,
                    negative_count,
                    weight_scale,
                    threshold,
                    learning_rate,
                    l2,
                )
            if positive_weight:
                _update_concept(workspace, concepts, accumulators, answer, positive_weight, distance, learning_rate, l2)
            loss += positive_weight + negative_weight
            if sample_uniform(random_state) < _SOURCE_NEGATIVE_PROBABILITY and source != answer:
                # The source is the hardest negative for a short relation vector, but the window seldom contains it.
                distance = _compute_distance(query_vector, concepts[source], l2)
                source_weight = sigmoid(margin - distance) * query_weight
                _update_concept(workspace, concepts, accumulators, source, -source_weight, distance, learning_rate, l2)
                negative_weight += source_weight

            # Update the source and the relation.
            if positive_weight or negative_weight:
                squared_gradient = positive_weight * positive_weight + negative_weight * negative_weight
                accumulators[source] += squared_gradient
                relation_accumulator += squared_gradient
                source_step = learning_rate / np.sqrt(accumulators[source])
                relation_step = direction * learning_rate / np.sqrt(relation_accumulator)
                _update_query(workspace, concepts, source, source_step, relation_step)
        accumulators[concept_count + relation] = relation_accumulator
        for i in range(len(local_relation)):
            relations[relation, i] += local_relation[i] - initial_relation[i]
    return loss


@inlined
def _round_stochastically(weight: np.float32, uniform_sample: np.float32) -> np.float32:
    if weight < _MIN_POSITIVE_WEIGHT:
        return _MIN_POSITIVE_WEIGHT if uniform_sample * _MIN_POSITIVE_WEIGHT < weight else np.float32(0)
    return weight


@inlined
def _update_negatives(
    workspace: np.ndarray,
    concepts: np.ndarray,
    accumulators: np.ndarray,
    negative_rows: np.ndarray,
    scores: np.ndarray,
    negative_count: int,
    weight_scale: np.float32,
    threshold: np.float32,
    learning_rate: float,
    l2: L2Flag,
) -> np.float32:
    """Move the negatives away from the query vector, and return their summed weight.

    Weights below `_MIN_NEGATIVE_WEIGHT` undergo systematic sampling, with `threshold` as the random offset.
    """
    total_weight = np.float32(0)
    for slot in range(negative_count):
        weight = scores[_WEIGHTS, slot] * weight_scale
        if weight < _MIN_NEGATIVE_WEIGHT:
            threshold -= weight
            if threshold >= 0:
                continue
            threshold += _MIN_NEGATIVE_WEIGHT
            weight = _MIN_NEGATIVE_WEIGHT
        _update_concept(
            workspace, concepts, accumulators, negative_rows[slot], -weight, scores[_DISTANCES, slot], learning_rate, l2
        )
        total_weight += weight
    return total_weight


@vectorised
def _update_query(
    workspace: np.ndarray, concepts: np.ndarray, source: int, source_step: float, relation_step: float
) -> None:
    """Apply the query's gradient to its source concept and its relation, and reset the gradient to zero."""
    gradient = workspace[_GRADIENT]
    concept = concepts[source]
    relation = workspace[_LOCAL_RELATION]
    for i in range(len(gradient)):
        concept[i] -= np.float32(source_step) * gradient[i]
        relation[i] -= np.float32(relation_step) * gradient[i]
        gradient[i] = 0


@inlined
def _mask_true_answers(
    scores: np.ndarray, answers: np.ndarray, window_start: int, negative_count: int, concept_count: int
) -> None:
    """Set the distance of each negative that is among the sorted `answers` to infinity."""
    # Branchless binary search for the first answer at or after `window_start`.
    low = 0
    size = len(answers)
    while size > 1:
        low += size // 2 * (answers[low + size // 2] < window_start)
        size -= size // 2
    low += answers[low] < window_start
    for index in range(low, low + len(answers)):
        slot = (
            answers[index] - window_start
            if index < len(answers)
            else answers[index - len(answers)] + concept_count - window_start
        )
        if slot >= negative_count:
            break
        scores[_DISTANCES, slot] = np.inf


@inlined
def _find_min_distance(distances: np.ndarray) -> np.float32:
    min0 = min1 = min2 = min3 = np.float32(np.inf)
    for slot in range(0, len(distances), 4):
        min0 = min(min0, distances[slot])
        min1 = min(min1, distances[slot + 1])
        min2 = min(min2, distances[slot + 2])
        min3 = min(min3, distances[slot + 3])
    return min(min(min0, min1), min(min2, min3))


@vectorised
def _compute_negative_weights(
    scores: np.ndarray, min_distance: np.float32, margin: float, adversarial: float
) -> np.float32:
    """Write each negative's self-adversarial weight times its error. Returns the factor that normalizes the weights."""
    distances = scores[_DISTANCES]
    weighted_errors = scores[_WEIGHTS]
    total = np.float32(0)
    for slot in range(len(distances)):
        weight = exp((min_distance - distances[slot]) * np.float32(adversarial))
        weight = weight if distances[slot] < np.inf else np.float32(0)
        total += weight
        weighted_errors[slot] = weight * sigmoid(margin - distances[slot])
    return np.float32(1) / max(total, np.float32(1))
