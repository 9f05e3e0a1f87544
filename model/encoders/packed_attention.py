"""Attention over packed windows: they are concatenated without padding, and each attends only to itself."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ...base.ragged import compute_offsets
from ..device import copy_to_device
from .cpu_dropout import apply_dropout

_WIDTH_STEP = 64


class Groups(NamedTuple):
    """Windows padded to a few widths, because an accelerator prefers a few kernels to a launch for each window."""

    token_indices: list[torch.Tensor]  # each (windows, width), with a window's last token repeated as padding
    attention_masks: list[torch.Tensor]  # false for that padding
    output_indices: torch.Tensor  # (tokens,) each token's index in the concatenation of the flattened groups

    @classmethod
    def from_lengths(cls, window_lengths: list[int], device: torch.device) -> "Groups":
        lengths = np.array(window_lengths)
        starts = compute_offsets(lengths)[:-1, None]
        widths = -(-lengths // _WIDTH_STEP) * _WIDTH_STEP
        token_indices, attention_masks = [], []
        for width in np.unique(widths):
            in_group = widths == width
            positions = np.arange(width)
            token_indices.append(starts[in_group] + np.minimum(positions, lengths[in_group, None] - 1))
            attention_masks.append(positions < lengths[in_group, None])
        flat_indices = np.concatenate(token_indices, axis=None)
        is_token = np.concatenate(attention_masks, axis=None)
        output_indices = np.flatnonzero(is_token)[np.argsort(flat_indices[is_token])]
        return cls(
            [copy_to_device(indices, device) for indices in token_indices],
            [copy_to_device(mask, device) for mask in attention_masks],
            copy_to_device(output_indices, device),
        )


class PackedLayout:
    """The window boundaries. It is a plain class, so `torch.compile` does not guard on it."""

    def __init__(self, lengths: list[int], device: torch.device, in_bf16: bool = False) -> None:
        self.cpu_dtype = torch.bfloat16 if in_bf16 else torch.float32
        self.lengths = lengths
        self.groups = None if attends_per_window(device) else Groups.from_lengths(lengths, device)


def attends_per_window(device: torch.device) -> bool:
    return device.type == "cpu"


def attend(
    module: nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: None,
    *,
    layout: PackedLayout,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Map (1, heads, tokens, head_dim) inputs to a (1, tokens, heads, head_dim) output.

    With `sliding_window`, as in ModernBERT's local layers, a token attends only to those at a smaller distance.
    """
    query, key, value = (tensor.squeeze(0).transpose(0, 1) for tensor in (query, key, value))
    implementation = _attend_in_groups if layout.groups else _attend_per_window
    scale = scaling or query.shape[-1] ** -0.5
    return implementation(query, key, value, layout, dropout, scale, sliding_window)[None], None


def _attend_in_groups(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    layout: PackedLayout,
    dropout: float,
    scale: float,
    sliding_window: int | None,
) -> torch.Tensor:
    assert layout.groups
    outputs = []
    for indices, attention_mask in zip(layout.groups.token_indices, layout.groups.attention_masks, strict=True):
        mask = attention_mask[:, None, None]
        if sliding_window:  # padding may attend anywhere, so that no row of the mask is empty
            band_mask = _build_band_mask(indices.shape[1], sliding_window, indices.device)
            mask = mask & (band_mask | ~attention_mask[:, None, :, None])
        queries, keys, values = (tensor[indices].transpose(1, 2) for tensor in (query, key, value))
        output = functional.scaled_dot_product_attention(queries, keys, values, mask, dropout, scale=scale)
        outputs.append(output.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs)[layout.groups.output_indices]


def _attend_per_window(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    layout: PackedLayout,
    dropout: float,
    scale: float,
    sliding_window: int | None,
) -> torch.Tensor:
    """A window's weights fit in the CPU cache, so plain products beat the fused kernel, which has no CPU dropout."""
    windows = [tensor.to(layout.cpu_dtype).split(layout.lengths) for tensor in (query * scale, key, value)]
    outputs = []
    with torch.autocast("cpu", enabled=False):
        for queries, keys, values in zip(*windows, strict=True):
            scores = torch.bmm(queries.transpose(0, 1), keys.permute(1, 2, 0))
            if sliding_window:
                scores = scores.masked_fill(~_build_band_mask(len(keys), sliding_window, keys.device), -torch.inf)
            weights = apply_dropout(scores.softmax(2), dropout)
            outputs.append(torch.bmm(weights, values.transpose(0, 1)).transpose(0, 1))
    return torch.cat(outputs).to(query.dtype)


def _build_band_mask(length: int, sliding_window: int, device: torch.device) -> torch.Tensor:
    positions = torch.arange(length, device=device)
    return (positions[:, None] - positions).abs() < sliding_window
