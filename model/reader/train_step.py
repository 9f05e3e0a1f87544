"""One optimizer step: a batch is split among processes and into micro-batches, whose gradients are accumulated."""

from contextlib import nullcontext
from itertools import groupby, product
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import nn

from ...base.errors import KgebertError
from ...base.progress import console
from ..device import convert_out_of_memory_errors, get_micro_batch_tokens, is_out_of_memory, seed_torch, summarize_error
from ..encoders.cpu_dropout import set_dropout
from ..encoders.loading import get_span_head, is_packed
from ..precision import autocast, select_training_precision
from ..settings import TrainSettings
from ..training.distributed import DistributedContext
from ..training.lr_schedule import compute_lr_factor
from .abstention_distillation import AbstentionDistillation
from .data.examples import Examples
from .network import Network, compute_summed_loss

_MIN_STEPS_TO_COMPILE = 5000
# The encoder's default learning rates at _BASE_HIDDEN_SIZE. They scale inversely with the hidden size.
_PRETRAINED_LEARNING_RATE = 5e-5
_FINE_TUNED_LEARNING_RATE = 2e-5
_BASE_HIDDEN_SIZE = 768
_MAX_DEFAULT_LEARNING_RATE = 1e-3
# Adam changes every weight by a similar amount, so a layer's output changes in proportion to its number of inputs,
# and the entity projection has 1,500.
_ENTITY_LEARNING_RATE_DIVISOR = 30
# A larger encoder tolerates less change to its word embeddings, so their shift learns more slowly beyond this size.
_SHIFT_BASE_HIDDEN_SIZE = 128


def get_encoder_learning_rate(settings: TrainSettings, hidden_size: int, is_fine_tuned: bool = False) -> float:
    base_rate = _FINE_TUNED_LEARNING_RATE if is_fine_tuned else _PRETRAINED_LEARNING_RATE
    return settings.learning_rate or min(base_rate * _BASE_HIDDEN_SIZE / hidden_size, _MAX_DEFAULT_LEARNING_RATE)


def _get_added_learning_rate(settings: TrainSettings, hidden_size: int, parameter_name: str) -> float:
    """Return the learning rate of a parameter of `Network.added`."""
    if parameter_name.startswith("entities."):
        return settings.input_learning_rate / _ENTITY_LEARNING_RATE_DIVISOR
    if parameter_name.startswith("pieces.shift."):
        return settings.input_learning_rate / max(hidden_size / _SHIFT_BASE_HIDDEN_SIZE, 1) ** 2
    return settings.input_learning_rate


def _build_parameter_groups(network: Network, settings: TrainSettings) -> list[dict[str, Any]]:
    """Group the parameters by peak learning rate and weight decay. Checkpoints number them in this order."""
    hidden_size = get_span_head(network.encoder).in_features
    encoder_rate = get_encoder_learning_rate(settings, hidden_size)
    encoder_parameters = [(parameter, encoder_rate) for parameter in network.encoder.parameters()]
    added_parameters = [
        (parameter, _get_added_learning_rate(settings, hidden_size, name))
        for name, parameter in network.added.named_parameters()
    ]
    groups = []
    for parameters, has_decay in product((encoder_parameters, added_parameters), (True, False)):
        selected = [
            (parameter, rate)
            for parameter, rate in parameters
            if parameter.requires_grad and (parameter.ndim > 1) == has_decay
        ]
        for peak_rate, members in groupby(selected, itemgetter(1)):
            params = [parameter for parameter, _ in members]
            groups.append({"params": params, "peak": peak_rate, "weight_decay": settings.weight_decay * has_decay})
    return groups


class TrainStep:
    def __init__(
        self,
        network: Network,
        settings: TrainSettings,
        total_steps: int,
        distributed: DistributedContext,
        distillation: AbstentionDistillation | None = None,
    ) -> None:
        self.network = network
        self.settings = settings
        self.total_steps = total_steps
        self.distributed = distributed
        self.distillation = distillation
        self.device = distributed.device
        self.is_single_process = distributed.is_single_process
        self.max_tokens = settings.micro_batch_pieces or get_micro_batch_tokens(self.device)

        is_cpu = self.device.type == "cpu"
        is_long_run = self.device.type == "cuda" and self.is_single_process and total_steps >= _MIN_STEPS_TO_COMPILE
        should_compile = settings.compile == "on" or (settings.compile == "auto" and is_long_run)
        # Dropout is 0 during distillation, because the teacher's margins were computed without it.
        set_dropout(network.encoder, 0 if distillation else settings.dropout, is_cpu and not should_compile)
        config = network.encoder.config
        self.precision = select_training_precision(settings.precision, self.device, config)
        embeddings = network.encoder.get_input_embeddings()
        embeddings.requires_grad_(not settings.freeze_embeddings)
        network.to(self.device)
        # Each micro-batch then adds its few rows to one persistent gradient, instead of zero-filling a whole table.
        self.has_sparse_embeddings = is_cpu and self.is_single_process and not settings.freeze_embeddings
        if self.has_sparse_embeddings:
            embeddings.sparse = True
            embeddings.weight.grad = torch.zeros_like(embeddings.weight)
        self.embedding_weight = embeddings.weight

        groups = _build_parameter_groups(network, settings)
        self.parameters = [parameter for group in groups for parameter in group["params"]]
        self.optimizer = torch.optim.AdamW(groups, fused=True)
        if should_compile:
            network.compile_encoder()
        self.wrapped_network = distributed.wrap_network(network, find_unused_parameters=not is_packed(network.encoder))

    def __call__(self, examples: Examples, indices: np.ndarray, step: int) -> torch.Tensor:
        """Run optimizer step `step`. Return this process's part of the mean loss, without synchronizing the device."""
        self.wrapped_network.train()
        with convert_out_of_memory_errors(
            "set train.micro_batch_pieces lower, or use a smaller model.window or encoder"
        ):
            while True:
                try:
                    return self._run_step(examples, indices, step)
                except _MicroBatchTooLargeError:
                    self.max_tokens = min(self.max_tokens, int(examples.sizes[indices].sum())) // 2
                    console.print(f"out of device memory: going on with {self.max_tokens:,} tokens to a pass")
                except _CompilationError as error:
                    self.network.compiled = None
                    console.print(f"going on without torch.compile, which failed: {error}")

    def _run_step(self, examples: Examples, indices: np.ndarray, step: int) -> torch.Tensor:
        rank, world_size = self.distributed.rank, self.distributed.world_size
        seed = int(np.random.SeedSequence([self.settings.seed, step, rank]).generate_state(1)[0])
        seed_torch(seed, self.device)
        for parameter in self.parameters:
            is_persistent = self.has_sparse_embeddings and parameter is self.embedding_weight
            parameter.grad = parameter.grad.zero_() if is_persistent else None
        # Round-robin assignment in order of length gives each process about as many tokens.
        local_indices = indices[np.argsort(examples.sizes[indices], kind="stable")][rank::world_size]
        if len(local_indices):
            micro_batches = examples.split_by_length(local_indices, self.max_tokens)
            loss_scale = 1 / len(indices)
        else:  # a process without examples must still take part in the gradient all-reduce
            micro_batches = [indices[:1]]
            loss_scale = 0.0

        total_loss = torch.zeros((), device=self.device)
        try:
            for batch_index, micro_batch in enumerate(micro_batches):
                is_last = batch_index == len(micro_batches) - 1
                with nullcontext() if is_last else self.distributed.skip_gradient_sync(self.wrapped_network):
                    loss = loss_scale * self._compute_loss(examples, micro_batch)
                    (loss * world_size).backward()
                total_loss += loss.detach()
        except Exception as error:  # a compiler can raise any exception
            # Only a single process retries, since several could not agree on it.
            if is_out_of_memory(error) and self.is_single_process and len(micro_batches) < len(indices):
                raise _MicroBatchTooLargeError from None
            if self.network.compiled and not is_out_of_memory(error):
                summary = summarize_error(error)
                if self.is_single_process:
                    raise _CompilationError(summary) from None
                raise KgebertError(f"torch.compile failed ({summary}); set train.compile=off") from None
            raise
        self._apply_gradients(step)
        return total_loss

    def _compute_loss(self, examples: Examples, indices: np.ndarray) -> torch.Tensor:
        """Return the summed loss of one micro-batch."""
        batch = examples.build_batch(indices, self.device)
        with autocast(self.device, self.precision):
            scores = self.wrapped_network(batch)
        if self.distillation:
            return self.distillation.compute_loss(scores, batch, indices)
        return compute_summed_loss(scores, batch)

    def _apply_gradients(self, step: int) -> None:
        """Clip the gradients and step the optimizer, with linear warmup and linear decay of the learning rate."""
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.parameters, self.settings.clip, foreach=self.device.type != "mps")
        lr_factor = compute_lr_factor(step, self.total_steps, self.settings.warmup)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * lr_factor
        self.optimizer.step()


class _MicroBatchTooLargeError(Exception):
    """The device ran out of memory before any weight changed, and smaller micro-batches might fit."""


class _CompilationError(Exception):
    """The compiled encoder failed before any weight changed."""
