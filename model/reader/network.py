"""The network: an encoder with a span head, and the small modules that add the features to it.

Each added module ends in a zero-initialized layer, so a fine-tuned checkpoint answers as before until it is trained.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from ...base.ragged import compute_offsets
from ..encoders.loading import get_span_head, run_probe, silence_transformers
from ..encoders.packed_attention import PackedLayout
from ..encoders.quantization import quantize_to_int8
from ..input_spec import InputSpec
from ..precision import BF16_EXTENSIONS, has_cpu_extension, run_in_fp32
from ..safetensors_io import load_weights
from ..settings import ModelSettings
from .batch import Batch
from .encoder_forward import encode_batch
from .features.base import FeatureGroup
from .features.registry import get_feature_arrays
from .features.token_alignment import QUANTIZATION_SCALE
from .tasks.registry import get_reader_task

ADDED_WEIGHTS_FILE = "inputs.safetensors"
_FEATURE_HIDDEN_SIZE = 64
_SHIFT_SCALE = 0.1  # word embeddings are far smaller than the feature module's activations


class Network(nn.Module):
    def __init__(
        self, encoder: Any, settings: ModelSettings, input_spec: InputSpec, uses_global_attention: bool = True
    ) -> None:
        """`uses_global_attention` affects only Longformer."""
        super().__init__()
        self.encoder = encoder
        self.task = get_reader_task(input_spec.task)
        self.uses_global_attention = uses_global_attention
        self.is_quantized = False
        self.compiled: Callable | None = None  # the base model's `forward`, for training
        self.added = nn.ModuleDict()  # its keys are part of the stored weight names
        word_groups, question_groups, choice_groups = (
            {name: group for name, (_, group) in get_feature_arrays(input_spec).items() if group.level == level}
            for level in ("word", "question", "choice")
        )
        if word_groups:
            self.added["pieces"] = TokenFeatureEncoder(word_groups, encoder.get_input_embeddings().embedding_dim)
        if question_groups:
            self.added["entities"] = EntityFusion(question_groups, get_span_head(encoder).in_features, settings.fusion)
        if choice_groups:
            self.added["choices"] = ChoiceFeatureScorer(choice_groups)

    def forward(self, batch: Batch) -> torch.Tensor:
        """Return the scores: (examples, options, 2) for start and end, or (examples, options, 1) for choices."""
        embeddings = self.encoder.get_input_embeddings()(batch.ids)
        feature_scores: Any = 0
        if "pieces" in self.added:
            shift, feature_scores = self.added["pieces"](batch)
            embeddings = embeddings + shift
        run_base_model = self.compiled if self.compiled and self.training else self.encoder.base_model
        in_bf16 = self.is_quantized and has_cpu_extension(*BF16_EXTENSIONS)
        layout = PackedLayout(batch.lengths, embeddings.device, in_bf16=in_bf16)
        hidden = encode_batch(self.encoder, run_base_model, embeddings, batch, layout, self.uses_global_attention)
        return self._compute_scores(hidden.float(), feature_scores, batch)

    @run_in_fp32
    def _compute_scores(self, hidden: torch.Tensor, feature_scores: Any, batch: Batch) -> torch.Tensor:
        token_scores = feature_scores + get_span_head(self.encoder)(hidden)
        if "entities" in self.added:
            token_scores = token_scores + self.added["entities"](hidden, batch)
        window_scores = self.added["choices"](batch) if "choices" in self.added else 0
        scores = self.task.score_options(token_scores, window_scores, batch)
        return scores.masked_fill(~batch.allowed[..., None], -torch.inf)

    def compile_encoder(self) -> None:
        self.compiled = torch.compile(self.encoder.base_model.forward, dynamic=True)

    def copy_as_int8(self) -> "Network":
        """Return a quantized copy for CPU inference. It shares the weights that are not quantized."""
        shared_objects = {id(shared): shared for shared in (*self.parameters(), self.compiled)}
        quantized = copy.deepcopy(self, shared_objects)
        quantize_to_int8(quantized.eval().encoder.base_model, lambda: run_probe(quantized.encoder))
        if "pieces" in self.added:  # in fp32 its last bits would vary with the batch, and could change a rounding
            quantized.added["pieces"] = copy.deepcopy(self.added["pieces"]).double()
        quantized.is_quantized = True
        return quantized

    @silence_transformers()
    def save_weights(self, directory: Path) -> None:
        self.encoder.save_pretrained(directory)
        if self.added:
            save_file(self.added.state_dict(), directory / ADDED_WEIGHTS_FILE)

    def load_added_weights(self, directory: Path) -> None:
        if self.added:
            load_weights(self.added, directory / ADDED_WEIGHTS_FILE)


def compute_summed_loss(scores: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Return the cross-entropy, summed over the examples and averaged over each example's targets."""
    return functional.cross_entropy(scores, batch.targets, reduction="sum") / scores.shape[2]


class TokenFeatureEncoder(nn.Module):
    """Maps each token's categorical and numeric features to a shift of its word embedding, and to span scores."""

    def __init__(self, groups: dict[str, FeatureGroup], embedding_dim: int) -> None:
        super().__init__()
        self.categorical_counts = {name: len(group.categorical) for name, group in groups.items()}
        category_counts = [count for group in groups.values() for count in group.categorical.values()]
        offsets = torch.from_numpy(compute_offsets(np.array(category_counts)))
        # All categorical columns share one embedding table, each from its own offset.
        self.category_offsets = nn.Buffer(offsets[:-1], persistent=False)
        self.embed = nn.Embedding(int(offsets[-1]), _FEATURE_HIDDEN_SIZE) if len(self.category_offsets) else None
        if self.embed:
            nn.init.normal_(self.embed.weight, std=0.1)
        numeric_width = sum(group.numeric_width for group in groups.values())
        self.project = nn.Linear(numeric_width, _FEATURE_HIDDEN_SIZE) if numeric_width else None
        self.shift = _build_zero_linear(_FEATURE_HIDDEN_SIZE, embedding_dim)
        self.scores = _build_zero_linear(_FEATURE_HIDDEN_SIZE, 2)

    @run_in_fp32
    def forward(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the (tokens, embedding_dim) shift and the (tokens, 2) scores."""
        counts = self.categorical_counts.items()
        categories = torch.cat([batch.inputs[name][:, :count] for name, count in counts], dim=1)
        values = torch.cat([batch.inputs[name][:, count:] for name, count in counts], dim=1)
        hidden: Any = _EmbeddingBagSum.apply(self.embed.weight, categories + self.category_offsets) if self.embed else 0
        values = values.to(self.shift.weight.dtype) * (2 / QUANTIZATION_SCALE)
        hidden = functional.relu(hidden + self.project(values) if self.project else hidden)
        return self.shift(hidden * _SHIFT_SCALE).float(), self.scores(hidden).float()


class _EmbeddingBagSum(torch.autograd.Function):
    """`embedding_bag`, whose gradient is an `embedding_bag` too: three times as fast as torch's own on a CPU."""

    @staticmethod
    def forward(context: Any, table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """Sum (tokens, columns) `rows` of a (row_count, dim) `table` into (tokens, dim)."""
        context.rows = rows
        context.row_count = len(table)
        return functional.embedding_bag(rows, table.detach(), mode="sum")

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        rows, order = context.rows.flatten().int().sort(stable=True)
        offsets = torch.searchsorted(rows, torch.arange(context.row_count, dtype=rows.dtype, device=rows.device))
        token_indices = order.int() // context.rows.shape[1]
        return functional.embedding_bag(token_indices, gradient.contiguous(), offsets.int(), mode="sum"), None


class EntityFusion(nn.Module):
    """KGE-BERT: projects the top entities' DeepWalk vectors to `hidden_size`, and multiplies them with each token's.

    A linear layer on the concatenation of the hidden state and this product equals the span head plus a linear layer
    on the product.
    """

    def __init__(self, groups: dict[str, FeatureGroup], hidden_size: int, fusion: str) -> None:
        super().__init__()
        self.array_names = list(groups)
        self.uses_dot_product = fusion == "dot"
        self.project = nn.Linear(sum(group.numeric_width for group in groups.values()), hidden_size)
        self.scores = _build_zero_linear(1 if self.uses_dot_product else hidden_size, 2)

    def forward(self, hidden: torch.Tensor, batch: Batch) -> torch.Tensor:
        """Map (tokens, hidden_size) to (tokens, 2) scores."""
        projected = self.project(_concatenate_features(batch, self.array_names))  # (windows, hidden_size)
        product = hidden * projected.index_select(0, batch.windows)
        return self.scores(product.sum(1, keepdim=True) if self.uses_dot_product else product * hidden.shape[1] ** -0.5)


class ChoiceFeatureScorer(nn.Module):
    """Scores a choice from its choice-level features, such as its counts of relation paths."""

    def __init__(self, groups: dict[str, FeatureGroup]) -> None:
        super().__init__()
        self.array_names = list(groups)
        input_size = sum(group.numeric_width for group in groups.values())
        self.layers = nn.Sequential(
            nn.Linear(input_size, _FEATURE_HIDDEN_SIZE), nn.GELU(), _build_zero_linear(_FEATURE_HIDDEN_SIZE, 1)
        )

    def forward(self, batch: Batch) -> torch.Tensor:
        """Return (windows, 1) scores."""
        return self.layers(_concatenate_features(batch, self.array_names))


def _concatenate_features(batch: Batch, array_names: list[str]) -> torch.Tensor:
    return torch.cat([batch.inputs[name] for name in array_names], dim=1).float()


def _build_zero_linear(input_size: int, output_size: int) -> nn.Linear:
    layer = nn.Linear(input_size, output_size, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
