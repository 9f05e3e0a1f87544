"""Runs a network over examples in micro-batches, at inference precision."""

from collections.abc import Callable

import numpy as np
import torch

from ...base.progress import ProgressCallback, no_op_progress
from ..device import convert_out_of_memory_errors, get_micro_batch_tokens, is_out_of_memory, open_parallel_map
from ..precision import autocast, select_inference_precision
from ..settings import ModelSettings
from .data.examples import Examples
from .network import Network
from .tasks.base import CANDIDATE_DTYPE

# Small micro-batches keep int8's conversions in the CPU cache. In bf16 a result varies with the size of its
# micro-batch, so each example runs alone.
_CPU_MICRO_BATCH_TOKENS = {"int8": 512, "bf16": 1}


class InferenceRunner:
    def __init__(self, network: Network, precision: str) -> None:
        self.device = next(network.parameters()).device
        config = network.encoder.config
        self.precision = select_inference_precision(precision, self.device, config)
        self.network = (network.copy_as_int8() if self.precision == "int8" else network).eval()
        self.max_tokens = get_micro_batch_tokens(self.device)
        if self.device.type == "cpu":
            self.max_tokens = _CPU_MICRO_BATCH_TOKENS.get(self.precision, self.max_tokens)

    def decode_examples(
        self,
        examples: Examples,
        example_indices: np.ndarray,
        settings: ModelSettings,
        advance: ProgressCallback = no_op_progress,
    ) -> np.ndarray:
        """Return a CANDIDATE_DTYPE row for each of the sorted `example_indices`. `advance` gets fractions of 1."""
        candidates = np.zeros(len(example_indices), CANDIDATE_DTYPE)
        if len(example_indices):
            task = examples.task
            candidates["question"] = examples.questions[example_indices]
            decoded = self.map_scores(
                examples, example_indices, lambda scores: task.decode_scores(scores, settings), advance
            )
            for field, column in zip(list(CANDIDATE_DTYPE.fields or ())[1:], decoded.T, strict=True):
                candidates[field] = column
            window_starts = examples.token_offsets[examples.window_offsets[example_indices]]
            task.convert_offsets(candidates, examples.tokens, window_starts)
        return candidates

    def map_scores(
        self,
        examples: Examples,
        example_indices: np.ndarray,
        reduce_scores: Callable[[torch.Tensor], torch.Tensor],
        advance: ProgressCallback = no_op_progress,
    ) -> np.ndarray:
        """Apply `reduce_scores` to each example's scores. A micro-batch that runs out of memory is split in two."""

        def run_micro_batch(indices: np.ndarray) -> torch.Tensor:
            try:
                with torch.inference_mode():
                    with autocast(self.device, self.precision):
                        scores = self.network(examples.build_batch(indices, self.device))
                    return reduce_scores(scores)
            except RuntimeError as error:
                if len(indices) == 1 or not is_out_of_memory(error):
                    raise
            return torch.cat([run_micro_batch(half) for half in np.array_split(indices, 2)])

        micro_batches = examples.split_by_length(example_indices, self.max_tokens)
        results = []
        with (
            convert_out_of_memory_errors("free it, or use a smaller model.window"),
            open_parallel_map(len(micro_batches) if self.device.type == "cpu" else 1) as parallel_map,
        ):
            for result in parallel_map(run_micro_batch, micro_batches):
                results.append(result)
                advance(1 / len(micro_batches))
        return torch.cat(results).cpu().numpy()[np.argsort(np.concatenate(micro_batches))]
