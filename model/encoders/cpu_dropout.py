"""Dropout for a CPU, where torch's own random numbers are slow."""

from functools import lru_cache

import numpy as np
import torch
from torch import nn

_MIN_SIZE_BITS = 19  # all smaller tensors share one mask pool


def set_dropout(model: nn.Module, rate: float, eager_cpu: bool) -> None:
    """Set every dropout layer to `rate`. With `eager_cpu`, also replace torch's layers with `_CpuDropout`."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Dropout):
                child.p = rate
                if eager_cpu and type(child) is nn.Dropout:
                    setattr(parent, name, _CpuDropout(rate))


class _CpuDropout(nn.Dropout):
    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return apply_dropout(values, self.p * self.training)


def apply_dropout(values: torch.Tensor, rate: float) -> torch.Tensor:
    """The mask is a slice, at a random offset, of a precomputed pool that is over twice the size of `values`."""
    if not rate:
        return values
    mask_pool = _get_mask_pool(rate, 2 << max(values.numel().bit_length(), _MIN_SIZE_BITS))
    start = int(torch.randint(len(mask_pool) - values.numel(), ()))
    return values * mask_pool[start : start + values.numel()].view(values.shape)


@lru_cache(maxsize=8)
def _get_mask_pool(rate: float, size: int) -> torch.Tensor:
    return torch.from_numpy(np.random.default_rng(size).random(size, np.float32) >= rate) / (1 - rate)
