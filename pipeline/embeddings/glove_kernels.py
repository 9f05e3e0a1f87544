"""The GloVe model: word and context vectors whose dot products fit the logarithms of the co-occurrence counts."""

from pathlib import Path
from typing import Any

import numpy as np

from ...base.jit import kernel, prefetch, vectorised
from ...base.parallel import map_in_threads
from .aligned_matrices import allocate_aligned, prefetch_row
from .jit_random import create_random_state, fill_uniform
from .settings import GloVeSettings
from .training_loop import run_epochs, split_into_chunks

_PAIRS_PER_CHUNK = 65_536
_PREFETCH_DISTANCE = 3  # pairs
# Columns of `row_state`. The accumulators are AdaGrad's sums of squared gradients.
_BIAS, _BIAS_ACCUMULATOR, _VECTOR_ACCUMULATOR, _TRAINABLE = range(4)


class GloVeModel:
    """Row 2i of `rows` and `row_state` belongs to word i, and row 2i + 1 to its context."""

    def __init__(self, word_count: int, dim: int, seed: int) -> None:
        self.dim = dim
        self.rows = allocate_aligned(2 * word_count, dim)
        fill_uniform(self.rows, dim, 0.5 / dim, create_random_state(np.random.default_rng(seed)))
        self.row_state = np.ones((2 * word_count, 4), np.float32)
        self.row_state[:, _BIAS] = 0

    @property
    def word_vectors(self) -> np.ndarray:
        """A writable (word_count, dim) view."""
        return self.rows[0::2, : self.dim]

    @property
    def context_vectors(self) -> np.ndarray:
        """A writable (word_count, dim) view."""
        return self.rows[1::2, : self.dim]

    def freeze_words(self, word_indices: np.ndarray) -> None:
        self.row_state[2 * word_indices, _TRAINABLE] = 0

    def compute_loss(self, pairs: np.ndarray, x_max: float) -> float:
        return _train_pairs(self.rows, self.row_state, pairs, x_max, 0.0) / len(pairs)

    def fit_pairs(
        self, pairs: np.ndarray, settings: GloVeSettings, jobs: int, checkpoint_directory: Path | None
    ) -> dict[str, Any]:
        """Train in place on co-occurrence records, and return the training stats."""
        if not len(pairs):
            return {"pairs": 0, "loss": None}
        chunks = split_into_chunks(len(pairs), _PAIRS_PER_CHUNK)

        def train_chunk(chunk_index: int) -> float:
            return _train_pairs(self.rows, self.row_state, pairs[chunks[chunk_index]], settings.x_max, settings.rate)

        def train_epoch(epoch: int) -> float:
            chunk_order = np.random.default_rng([settings.seed, epoch, 2]).permutation(len(chunks))
            return sum(map_in_threads(train_chunk, chunk_order, jobs)) / len(pairs)

        _, loss = run_epochs("glove", settings.epochs, train_epoch, [self.rows, self.row_state], checkpoint_directory)
        return {"pairs": len(pairs), "loss": loss}


@kernel
def _train_pairs(
    rows: np.ndarray, row_state: np.ndarray, pairs: np.ndarray, x_max: float, learning_rate: float
) -> float:
    """Update each pair in both directions, unless `learning_rate` is 0. Returns the summed weighted squared error."""
    loss = 0.0
    for index in range(len(pairs)):
        upcoming_pair = pairs[min(index + _PREFETCH_DISTANCE, len(pairs) - 1)]
        pair = pairs[index]
        for row in (2 * upcoming_pair.word, 2 * upcoming_pair.other):
            if row != 2 * pair.other:
                prefetch_row(rows, row)
                prefetch_row(rows, row + 1)
                prefetch(row_state, row * row_state.shape[1])
        # GloVe's weight, min(count / x_max, 1) ** 0.75, from two square roots.
        ratio_root = np.sqrt(min(pair.count / np.float32(x_max), np.float32(1)))
        weight = ratio_root * np.sqrt(ratio_root)
        target = np.log(pair.count)
        for word_row, context_row in ((2 * pair.word, 2 * pair.other + 1), (2 * pair.other, 2 * pair.word + 1)):
            loss += _update_pair(rows, row_state, word_row, context_row, weight, target, np.float32(learning_rate)) / 2
    return loss


@vectorised
def _update_pair(
    rows: np.ndarray,
    row_state: np.ndarray,
    word_row: int,
    context_row: int,
    weight: float,
    target: float,
    learning_rate: float,
) -> float:
    """One step of row-wise AdaGrad, which touches half the memory of one accumulator per value. Returns the loss."""
    word = rows[word_row]
    context = rows[context_row]
    dot = word_squared_norm = context_squared_norm = np.float32(0)
    for i in range(len(word)):
        dot += word[i] * context[i]
        word_squared_norm += word[i] * word[i]
        context_squared_norm += context[i] * context[i]
    error = dot + row_state[word_row, _BIAS] + row_state[context_row, _BIAS] - target
    if learning_rate:
        gradient = weight * error
        padded_dim = np.float32(len(word))
        word_step = _update_row_state(row_state, word_row, gradient, context_squared_norm / padded_dim, learning_rate)
        context_step = _update_row_state(
            row_state, context_row, gradient, word_squared_norm / padded_dim, learning_rate
        )
        for i in range(len(word)):
            word[i], context[i] = word[i] - word_step * context[i], context[i] - context_step * word[i]
    return weight * error * error


@vectorised
def _update_row_state(
    row_state: np.ndarray, row: int, gradient: float, other_mean_square: float, learning_rate: float
) -> float:
    """Update the row's bias and accumulators, and return the step size for its vector."""
    row_state[row, _BIAS_ACCUMULATOR] += gradient * gradient
    row_state[row, _BIAS] -= learning_rate * gradient / np.sqrt(row_state[row, _BIAS_ACCUMULATOR])
    row_state[row, _VECTOR_ACCUMULATOR] += gradient * gradient * other_mean_square
    return row_state[row, _TRAINABLE] * learning_rate * gradient / np.sqrt(row_state[row, _VECTOR_ACCUMULATOR])
