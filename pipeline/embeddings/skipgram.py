"""Skip-gram with negative sampling, arranged so that each step of a walk fetches only one node's rows from memory.

A node is scored once against all its contexts and a few negatives, each weighted by the number of pairs it represents.
The negatives are nodes of the preceding walks, whose rows are still in the cache. Walks visit a node in proportion to
its degree, so an importance weight of degree ** -0.25 gives word2vec's noise distribution. Row-wise AdaGrad lets rare
nodes converge in few walks without destabilizing the hubs.
"""

from typing import NamedTuple

import numpy as np

from ...base.jit import inlined, kernel, prefetch, vectorised
from .aligned_matrices import allocate_aligned, prefetch_row
from .jit_random import sample_integer
from .settings import DeepWalkSettings
from .sigmoid import sigmoid

NEGATIVE_SOURCE_WALKS = 8  # preceding walks that supply the negatives

_TILE_SIZE = 6  # context rows in one loop: with the other operands, they fill AVX2's sixteen registers
_MAX_SIMD_LANES = 16  # floats in the widest register
_PREFETCH_DISTANCE = 3  # steps
_SLOT_TABLE_SIZE = 4096  # a power of two
# A row's first step size is 30 / sqrt(100) = 3 times the learning rate.
_INITIAL_ACCUMULATOR, _LEARNING_RATE_SCALE = 100, 30
_ACCUMULATOR, _NOISE_WEIGHT = range(2)  # columns of `row_state`
# Rows of `workspace`, which has a column (slot) for each context row of a step.
_POSITIVE_WEIGHTS, _NEGATIVE_WEIGHTS, _ERRORS, _ACCUMULATORS, _STEP_SIZES = range(5)


class SkipGramModel(NamedTuple):
    """Row 2i belongs to node i, and row 2i + 1 to its context. The last rows pad incomplete tiles, and stay zero."""

    rows: np.ndarray  # (2 * node_count + 2 * _TILE_SIZE, padded_dim)
    row_state: np.ndarray  # (len(rows), 2)

    @classmethod
    def allocate_zeros(cls, degree: np.ndarray, dim: int) -> "SkipGramModel":
        rows = allocate_aligned(2 * len(degree) + 2 * _TILE_SIZE, dim)
        row_state = np.full((len(rows), 2), _INITIAL_ACCUMULATOR, np.float32)
        weights = np.maximum(degree, 1) ** -0.25
        row_state[1 : 2 * len(degree) : 2, _NOISE_WEIGHT] = weights / np.average(weights, weights=degree)
        return cls(rows, row_state)

    def train_walks(
        self, walks: np.ndarray, settings: DeepWalkSettings, remaining_fraction: float, random_state: np.ndarray
    ) -> float:
        """Train on (walk_count, length) `walks`, and return the mean loss per pair.

        `remaining_fraction` of the training run scales the learning rate, which therefore decays linearly.
        """
        max_slots = 2 * settings.window + settings.negatives + _TILE_SIZE
        capacity = max_slots // _MAX_SIMD_LANES * _MAX_SIMD_LANES + _MAX_SIMD_LANES
        workspace = allocate_aligned(5, capacity)
        workspace[_ACCUMULATORS] = 1
        context_rows = np.zeros(capacity, np.int64)
        slot_table = np.zeros(_SLOT_TABLE_SIZE, np.int32)
        gradient = allocate_aligned(1, self.rows.shape[1])[0]
        return _train_walks(
            self.rows,
            self.row_state,
            walks.ravel(),
            walks.shape[1],
            settings.window,
            settings.negatives,
            _LEARNING_RATE_SCALE * settings.rate * remaining_fraction,
            context_rows,
            slot_table,
            workspace,
            gradient,
            random_state,
        )


@kernel
def _train_walks(
    rows: np.ndarray,
    row_state: np.ndarray,
    nodes: np.ndarray,
    walk_length: int,
    window: int,
    negative_count: int,
    learning_rate: float,
    context_rows: np.ndarray,
    slot_table: np.ndarray,
    workspace: np.ndarray,
    gradient: np.ndarray,
    random_state: np.ndarray,
) -> float:
    """`nodes` holds the concatenated walks. `context_rows` is the buffer for one step's distinct context rows."""
    loss = 0.0
    pair_count = 0
    last_position = len(nodes) - 1
    for walk_start in range(0, len(nodes), walk_length):
        for position in range(walk_start, walk_start + walk_length):
            upcoming_row = 2 * nodes[min(position + window + _PREFETCH_DISTANCE, last_position)] + 1
            prefetch_row(rows, upcoming_row)
            prefetch(row_state, 2 * upcoming_row)
            for slot in range(workspace.shape[1]):
                workspace[_POSITIVE_WEIGHTS, slot] = workspace[_NEGATIVE_WEIGHTS, slot] = 0

            # Collect the positive contexts.
            radius = 1 + sample_integer(random_state, window)
            slot_count = 0
            window_start = max(position - radius, walk_start)
            window_end = min(position + radius + 1, walk_start + walk_length)
            for context_position in range(window_start, window_end):
                if context_position != position:
                    slot, slot_count = _assign_slot(
                        2 * nodes[context_position] + 1, slot_count, context_rows, slot_table
                    )
                    workspace[_POSITIVE_WEIGHTS, slot] += 1

            # Collect negatives up to a whole number of tiles. Draws beyond `required_draws` only pad, with weight 0.
            padded_count = (slot_count + negative_count + _TILE_SIZE - 1) // _TILE_SIZE * _TILE_SIZE
            required_draws = padded_count - slot_count
            draw_count = 0
            while slot_count < padded_count and draw_count < 2 * padded_count:
                source = position + draw_count - walk_length * (1 + (position + draw_count) % NEGATIVE_SOURCE_WALKS)
                row = 2 * nodes[source if 0 <= source <= last_position else source % len(nodes)] + 1
                slot, slot_count = _assign_slot(row, slot_count, context_rows, slot_table)
                workspace[_NEGATIVE_WEIGHTS, slot] += row_state[row, _NOISE_WEIGHT] * (draw_count < required_draws)
                draw_count += 1
            for slot in range(slot_count, padded_count):
                context_rows[slot] = len(rows) - 1 - slot % _TILE_SIZE

            # Score and update the contexts, and then update the node.
            node_row = 2 * nodes[position]
            negative_scale = np.float32((window_end - window_start - 1) * negative_count / required_draws)
            for slot in range(padded_count):
                workspace[_ACCUMULATORS, slot] = row_state[context_rows[slot], _ACCUMULATOR]
            for slot in range(0, padded_count, _TILE_SIZE):
                _score_tile(rows[node_row], rows, context_rows[slot:], workspace[_ERRORS, slot:])
            prefetch_row(rows, 2 * nodes[min(position + _PREFETCH_DISTANCE, last_position)])
            loss += _compute_step_sizes(
                workspace, padded_count, negative_scale, _compute_squared_norm(rows[node_row]), learning_rate
            )
            for slot in range(padded_count):
                row_state[context_rows[slot], _ACCUMULATOR] = workspace[_ACCUMULATORS, slot]
            for slot in range(0, padded_count, _TILE_SIZE):
                _update_tile(
                    rows[node_row],
                    rows,
                    context_rows[slot:],
                    workspace[_ERRORS, slot:],
                    workspace[_STEP_SIZES, slot:],
                    gradient,
                )
            row_state[node_row, _ACCUMULATOR] += _compute_squared_norm(gradient)
            _update_node(rows[node_row], gradient, learning_rate / np.sqrt(row_state[node_row, _ACCUMULATOR]))
            pair_count += window_end - window_start - 1
    return loss / pair_count


@inlined
def _assign_slot(row: int, slot_count: int, context_rows: np.ndarray, slot_table: np.ndarray) -> tuple[int, int]:
    """Find or append `row` in `context_rows[:slot_count]`. Returns its slot and the new `slot_count`.

    `slot_table` is a hash table that is never cleared, so each entry is verified against `context_rows`.
    """
    slot = slot_table[row & (len(slot_table) - 1)]
    is_new = (slot >= slot_count) | (context_rows[slot] != row)
    slot = slot_count if is_new else slot
    slot_table[row & (len(slot_table) - 1)] = slot
    context_rows[slot] = row
    return slot, slot_count + is_new


@vectorised
def _compute_squared_norm(vector: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(vector)):
        total += vector[i] * vector[i]
    return total


@vectorised
def _score_tile(vector: np.ndarray, rows: np.ndarray, context_rows: np.ndarray, scores: np.ndarray) -> None:
    """Write the dot products of `vector` with the first six `context_rows`. Unrolled, so the sums stay in registers."""
    row0, row1, row2 = rows[context_rows[0]], rows[context_rows[1]], rows[context_rows[2]]
    row3, row4, row5 = rows[context_rows[3]], rows[context_rows[4]], rows[context_rows[5]]
    dot0 = dot1 = dot2 = dot3 = dot4 = dot5 = np.float32(0)
    for i in range(len(vector)):
        value = vector[i]
        dot0 += value * row0[i]
        dot1 += value * row1[i]
        dot2 += value * row2[i]
        dot3 += value * row3[i]
        dot4 += value * row4[i]
        dot5 += value * row5[i]
    scores[0], scores[1], scores[2], scores[3], scores[4], scores[5] = dot0, dot1, dot2, dot3, dot4, dot5


@vectorised
def _compute_step_sizes(
    workspace: np.ndarray, slot_count: int, negative_scale: np.float32, squared_norm: np.float32, learning_rate: float
) -> np.float32:
    """Replace the scores in `workspace` with errors, and write each context row's AdaGrad step size.

    Returns the summed squared errors.
    """
    positive_weights = workspace[_POSITIVE_WEIGHTS]
    negative_weights = workspace[_NEGATIVE_WEIGHTS]
    errors = workspace[_ERRORS]
    accumulators = workspace[_ACCUMULATORS]
    step_sizes = workspace[_STEP_SIZES]
    loss = np.float32(0)
    for slot in range((slot_count + _MAX_SIMD_LANES - 1) // _MAX_SIMD_LANES * _MAX_SIMD_LANES):
        probability = sigmoid(errors[slot])
        positive_error = positive_weights[slot] * (np.float32(1) - probability)
        negative_error = negative_scale * negative_weights[slot] * probability
        loss += positive_error * (np.float32(1) - probability) + negative_error * probability
        errors[slot] = error = positive_error - negative_error
        accumulators[slot] += error * error * squared_norm
        step_sizes[slot] = error * np.float32(learning_rate) / np.sqrt(accumulators[slot])
    return loss


@vectorised
def _update_tile(
    vector: np.ndarray,
    rows: np.ndarray,
    context_rows: np.ndarray,
    errors: np.ndarray,
    step_sizes: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Update the first six `context_rows`, and add their terms to the node's `gradient`."""
    row0, row1, row2 = rows[context_rows[0]], rows[context_rows[1]], rows[context_rows[2]]
    row3, row4, row5 = rows[context_rows[3]], rows[context_rows[4]], rows[context_rows[5]]
    error0, error1, error2, error3, error4, error5 = errors[0], errors[1], errors[2], errors[3], errors[4], errors[5]
    steps = step_sizes[0], step_sizes[1], step_sizes[2], step_sizes[3], step_sizes[4], step_sizes[5]
    for i in range(len(vector)):
        value = vector[i]
        old = (row0[i], row1[i], row2[i], row3[i], row4[i], row5[i])
        row0[i], row1[i], row2[i] = old[0] + steps[0] * value, old[1] + steps[1] * value, old[2] + steps[2] * value
        row3[i], row4[i], row5[i] = old[3] + steps[3] * value, old[4] + steps[4] * value, old[5] + steps[5] * value
        gradient[i] += (
            error0 * old[0] + error1 * old[1] + error2 * old[2] + error3 * old[3] + error4 * old[4] + error5 * old[5]
        )


@vectorised
def _update_node(vector: np.ndarray, gradient: np.ndarray, step_size: float) -> None:
    """Apply `gradient` to `vector`, and reset it to zero."""
    for i in range(len(vector)):
        vector[i] += np.float32(step_size) * gradient[i]
        gradient[i] = 0
