"""The tensors of one forward pass."""

from typing import NamedTuple

import torch


class Batch(NamedTuple):
    """The concatenated tokens of the windows of some examples."""

    lengths: list[int]  # (windows,)
    ids: torch.Tensor  # (tokens,)
    types: torch.Tensor  # (tokens,)
    positions: torch.Tensor  # (tokens,) within the window
    windows: torch.Tensor  # (tokens,) the index of the token's window
    in_paragraph: torch.Tensor  # (tokens,)
    padded_indices: torch.Tensor  # (windows, max_length) each window's tokens, with the last repeated as padding
    attention_mask: torch.Tensor  # (windows, max_length) false for that padding
    options: torch.Tensor  # (examples, options) what an example selects from: tokens, or each choice's windows
    allowed: torch.Tensor  # (examples, options)
    targets: torch.Tensor  # (examples, 2) start and end, or (examples, 1) the gold choice
    inputs: dict[str, torch.Tensor]  # feature arrays, with a row for each token or for each window
