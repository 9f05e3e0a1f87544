"""Windows with their features: computed from a shard or mapped from the cache, and gathered into unpadded batches."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import torch

from ....base.ragged import (
    build_padded_indices,
    compute_offsets,
    compute_segment_ids,
    concatenate_ranges,
    find_run_offsets,
    split_by_budget,
)
from ....bundle.bundle import Bundle
from ....bundle.shard import Shard
from ...array_cache import load_cached_arrays
from ...device import copy_to_device
from ...input_spec import InputSpec
from ..batch import Batch
from ..features.base import FeatureGroup
from ..features.registry import get_feature_arrays
from ..tasks.base import ReaderTask
from ..tasks.registry import get_reader_task
from ..token_sides import PARAGRAPH
from .split_arrays import compute_shard_arrays, compute_split_arrays
from .windows import TOKEN_DTYPE, WINDOW_DTYPE, Windower


@dataclass(frozen=True)
class Examples:
    """An example is a window, or all the windows of a multiple-choice question."""

    windows: np.ndarray  # WINDOW_DTYPE rows; `question` numbers the distinct questions across all shards
    tokens: np.ndarray  # TOKEN_DTYPE rows of all windows, concatenated
    inputs: dict[str, np.ndarray]  # feature arrays, with a row for each token or for each window
    input_spec: InputSpec
    # The last windows can be augmented copies: the source window of each, and their indices into `tokens`.
    copy_sources: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    copy_token_indices: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def from_shard(cls, shard: Shard, windower: Windower) -> "Examples":
        arrays = compute_shard_arrays(shard, windower, get_feature_arrays(windower.input_spec))
        return cls(arrays.pop("windows"), arrays.pop("pieces"), arrays, windower.input_spec)

    @classmethod
    def from_split(cls, bundle: Bundle, split: str, windower: Windower) -> "Examples":
        """Memory-map a split's arrays, after writing those that the cache lacks, a shard at a time."""
        dtypes = {"windows": WINDOW_DTYPE, "pieces": TOKEN_DTYPE}
        dtypes |= {name: group.dtype for name, (_, group) in get_feature_arrays(windower.input_spec).items()}
        cache_key = (bundle.hash_content(), bundle.relations, split, windower.compute_fingerprint())
        arrays = load_cached_arrays(cache_key, dtypes, partial(compute_split_arrays, bundle, split, windower))
        return cls(arrays.pop("windows"), arrays.pop("pieces"), arrays, windower.input_spec)

    def append_copies(self, sources: np.ndarray, token_indices: list[np.ndarray]) -> "Examples":
        """Return these examples plus, for each of `sources`, a window of its `token_indices` that has no answer."""
        copies = self.windows[sources]
        copies["length"] = [len(indices) for indices in token_indices]
        copies["start"] = copies["end"] = 0
        return replace(
            self,
            windows=np.concatenate([self.windows, copies]),
            copy_sources=sources,
            copy_token_indices=np.concatenate([self.copy_token_indices, *token_indices]),
        )

    @cached_property
    def task(self) -> ReaderTask:
        return get_reader_task(self.input_spec.task)

    @cached_property
    def window_offsets(self) -> np.ndarray:
        """(examples + 1,) offsets of each example's windows."""
        return self.task.group_windows(self.windows)[0]

    @cached_property
    def token_offsets(self) -> np.ndarray:
        """(windows + 1,) offsets of each window's tokens."""
        return compute_offsets(self.windows["length"])

    @cached_property
    def questions(self) -> np.ndarray:
        """(examples,) question indices."""
        return self.windows["question"][self.window_offsets[:-1]]

    @cached_property
    def sizes(self) -> np.ndarray:
        """(examples,) token counts."""
        return np.diff(self.token_offsets[self.window_offsets])

    @cached_property
    def trainable(self) -> np.ndarray:
        """An (examples,) mask of those with a usable label."""
        return self.task.group_windows(self.windows)[1]

    @cached_property
    def answerable(self) -> np.ndarray:
        """For each question on a paragraph: 1 with an answer, 0 without, and UNTRAINABLE without a usable label."""
        return np.sign(np.maximum.reduceat(self.windows["start"], find_run_offsets(self.windows["question"])[:-1]))

    @cached_property
    def _feature_arrays(self) -> dict[str, tuple[str, FeatureGroup]]:
        return get_feature_arrays(self.input_spec)

    @cached_property
    def _shuffled_windows(self) -> np.ndarray:
        """For the `shuffled` control: the window whose graph features replace those of each window."""
        return np.random.default_rng(0).permutation(len(self.windows) - len(self.copy_sources))

    def subsample_negatives(self, indices: np.ndarray, max_negatives: int, rng: np.random.Generator) -> np.ndarray:
        """Keep at most `max_negatives` of each question's examples that do not contain its answer; 0 keeps all."""
        negatives = rng.permutation(indices[self.windows["start"][self.window_offsets[indices]] == 0])
        negatives = negatives[np.argsort(self.questions[negatives], kind="stable")]
        ranks = concatenate_ranges(0, np.diff(find_run_offsets(self.questions[negatives])))
        return np.setdiff1d(indices, negatives[ranks >= max_negatives]) if max_negatives else indices

    def split_by_length(self, indices: np.ndarray, max_tokens: int) -> list[np.ndarray]:
        """Split examples into micro-batches of at most `max_tokens` tokens, with similar lengths together."""
        indices = indices[np.argsort(-self.sizes[indices], kind="stable")]
        return [indices[chunk] for chunk in split_by_budget(self.sizes[indices], max_tokens)]

    def build_batch(self, indices: np.ndarray, device: torch.device) -> Batch:
        def to_tensor(array: np.ndarray, dtype: type | None = None) -> torch.Tensor:
            return copy_to_device(array, device, dtype)

        window_counts = self.window_offsets[indices + 1] - self.window_offsets[indices]
        window_indices = concatenate_ranges(self.window_offsets[indices], window_counts)
        windows = self.windows.take(window_indices)
        lengths = windows["length"]
        window_ids = compute_segment_ids(lengths)
        positions = concatenate_ranges(0, lengths)
        token_indices = self.token_offsets[window_indices][window_ids] + positions
        if len(self.copy_sources):
            self._resolve_copies(window_indices, token_indices)
        tokens = self.tokens.take(token_indices)
        in_paragraph = tokens["side"] == PARAGRAPH
        options, allowed, targets = self.task.build_options(windows, window_counts, in_paragraph | (positions == 0))

        shuffled_names = self.input_spec.scrambled
        shuffled_windows = self._shuffled_windows[window_indices] if shuffled_names else window_indices
        wrapped_positions = positions % self.windows["length"][shuffled_windows][window_ids]
        shuffled_tokens = self.token_offsets[shuffled_windows][window_ids] + wrapped_positions
        inputs = {}
        for array_name, (feature_name, group) in self._feature_arrays.items():
            if group.level == "word":
                rows = shuffled_tokens if feature_name in shuffled_names else token_indices
            else:
                rows = shuffled_windows if feature_name in shuffled_names else window_indices
            inputs[array_name] = to_tensor(self.inputs[array_name].take(rows, axis=0))

        padded_indices, attention_mask = build_padded_indices(lengths)
        return Batch(
            lengths=lengths.tolist(),
            ids=to_tensor(tokens["id"], np.int64),
            types=to_tensor(tokens["type"], np.int64),
            positions=to_tensor(positions, np.int64),
            windows=to_tensor(window_ids, np.int64),
            in_paragraph=to_tensor(in_paragraph),
            padded_indices=to_tensor(padded_indices),
            attention_mask=to_tensor(attention_mask),
            options=to_tensor(options),
            allowed=to_tensor(allowed),
            targets=to_tensor(targets, np.int64),
            inputs=inputs,
        )

    def _resolve_copies(self, window_indices: np.ndarray, token_indices: np.ndarray) -> None:
        """Replace, in place, the indices of copies with those of their source windows and tokens."""
        first_copy = len(self.windows) - len(self.copy_sources)
        is_copied_window = window_indices >= first_copy
        window_indices[is_copied_window] = self.copy_sources[window_indices[is_copied_window] - first_copy]
        is_copied_token = token_indices >= len(self.tokens)
        token_indices[is_copied_token] = self.copy_token_indices[token_indices[is_copied_token] - len(self.tokens)]
