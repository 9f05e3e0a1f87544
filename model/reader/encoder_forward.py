"""Runs an encoder on a batch: on packed windows where it supports them, and otherwise on padded ones."""

from collections.abc import Callable
from typing import Any

import torch

from ..encoders.loading import get_first_position, is_packed
from ..encoders.packed_attention import PackedLayout
from .batch import Batch


def encode_batch(
    model: Any,
    run_base_model: Callable,
    embeddings: torch.Tensor,
    batch: Batch,
    layout: PackedLayout,
    uses_global_attention: bool,
) -> torch.Tensor:
    """Map (tokens, embedding_dim) word `embeddings` to the span head's (tokens, hidden_size) inputs."""
    has_token_types = getattr(model.config, "type_vocab_size", 0) > 1
    arguments = {}
    if not is_packed(model):
        indices = batch.padded_indices
        if has_token_types:
            arguments["token_type_ids"] = batch.types[indices]
        if model.config.model_type == "longformer" and uses_global_attention:  # every token attends to the question
            is_before_paragraph = batch.in_paragraph[indices].cumsum(1) == 0
            is_global = is_before_paragraph & (batch.ids != model.config.sep_token_id)[indices]
            arguments["global_attention_mask"] = is_global.long()
        outputs = run_base_model(
            inputs_embeds=embeddings[indices], attention_mask=batch.attention_mask.long(), **arguments
        )
        return outputs[0][batch.windows, batch.positions]
    if hasattr(model.config, "type_vocab_size"):
        arguments["token_type_ids"] = batch.types[None] * has_token_types
    positions = batch.positions[None] + get_first_position(model)
    outputs = run_base_model(inputs_embeds=embeddings[None], position_ids=positions, layout=layout, **arguments)
    hidden = outputs[0].squeeze(0)
    return model.drop(model.head(hidden)) if model.config.model_type == "modernbert" else hidden
