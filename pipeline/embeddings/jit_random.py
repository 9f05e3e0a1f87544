"""SplitMix64 for kernels. The state is an explicit array, so a result depends on the seed and not on the thread."""

import numpy as np

from ...base.jit import inlined, kernel

_STATE_PADDING = 16  # uint64 values on each side


def create_random_state(rng: np.random.Generator) -> np.ndarray:
    """Return a (1,) uint64 state. Its padding prevents false sharing between the states of two threads."""
    padded_state = rng.integers(2**64, size=2 * _STATE_PADDING + 1, dtype=np.uint64)
    return padded_state[_STATE_PADDING : _STATE_PADDING + 1]


@inlined
def mix_bits(value: np.uint64) -> np.uint64:
    """SplitMix64's output function, which also serves as a hash."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def _sample_bits(random_state: np.ndarray) -> np.uint64:
    random_state[0] += np.uint64(0x9E3779B97F4A7C15)
    return mix_bits(random_state[0])


@inlined
def sample_integer(random_state: np.ndarray, limit: int) -> int:
    """Return a uniform integer in [0, limit). `limit` must be less than 2**32."""
    high_bits = _sample_bits(random_state) >> np.uint64(32)
    return np.int64((high_bits * np.uint64(limit)) >> np.uint64(32))  # type: ignore[return-value]


@inlined
def sample_uniform(random_state: np.ndarray) -> np.float32:
    """Return a uniform float in [0, 1)."""
    return np.float32(np.int64(_sample_bits(random_state) >> np.uint64(40))) * np.float32(2.0**-24)


def build_sampling_table(weights: np.ndarray, size: int) -> np.ndarray:
    """Return about `size` ids, each repeated in proportion to its weight: a uniform sample of it is a weighted one."""
    end_offsets = np.rint(np.cumsum(weights) * (size / weights.sum())).astype(np.int64)
    return np.repeat(np.arange(len(weights), dtype=np.int32), np.diff(end_offsets, prepend=0))


@kernel
def fill_uniform(matrix: np.ndarray, dim: int, bound: float, random_state: np.ndarray) -> None:
    """Fill the first `dim` columns with values in [-bound, bound), in place to avoid a copy of a large matrix."""
    for row in range(matrix.shape[0]):
        for column in range(dim):
            matrix[row, column] = (2 * sample_uniform(random_state) - 1) * bound
