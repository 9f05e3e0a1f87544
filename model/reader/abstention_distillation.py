"""Preserves a checkpoint's ability to abstain while it is fine-tuned on questions that nearly all have an answer.

The margin between the best span and "no answer" is distilled from the initial checkpoint (the teacher): on the windows
with an answer, and on augmented copies of them, which substitute for unanswerable questions. In a copy, the answer is
deleted or a few question tokens are replaced from another question. A copy may still be answerable, which is harmless,
since the teacher labels it.
"""

import numpy as np
import torch
from torch.nn import functional

from ..device import copy_to_device
from .batch import Batch
from .data.examples import Examples
from .token_sides import PARAGRAPH, QUESTION

_MIN_UNANSWERABLE_FRACTION = 0.05
_WINDOWS_PER_COPY = 2
_DELETION_PROBABILITY = 1 / 3
_DELETION_RADIUS = 12  # tokens on each side of an answer: about its sentence
_MAX_REPLACED_TOKENS = 3
# Equal to the largest gradient of a label, so that labels move a margin by about 1 at most. With a lower weight, the
# reader learns to answer questions that it had abstained on, and so also answers those that it should abstain on.
_DISTILLATION_WEIGHT = 0.5


def has_few_unanswerable(examples: Examples) -> bool:
    unanswerable_count = (examples.answerable == 0).sum()
    labelled_count = (examples.answerable >= 0).sum()
    return bool(unanswerable_count < _MIN_UNANSWERABLE_FRACTION * labelled_count)


def compute_margins(scores: torch.Tensor) -> torch.Tensor:
    """Reduce (windows, tokens, 2) `scores` to (windows,): the best start and end scores minus the null scores."""
    return (scores[:, 1:].amax(1) - scores[:, 0]).sum(1)


class AbstentionDistillation:
    def __init__(self, examples: Examples, training_indices: np.ndarray, seed: int) -> None:
        rng = np.random.default_rng([seed, 0, 0])
        positive_indices = training_indices[examples.windows["start"][training_indices] > 0]
        sampled = np.sort(rng.permutation(len(positive_indices))[: len(positive_indices) // _WINDOWS_PER_COPY])
        sources = positive_indices[sampled]
        neighbours = positive_indices[sampled - 1]
        token_indices = [
            _delete_answer(examples, source)
            if rng.random() < _DELETION_PROBABILITY
            else _replace_question_tokens(examples, source, neighbour, rng)
            for source, neighbour in zip(sources, neighbours, strict=True)
        ]
        self.examples = examples.append_copies(sources, token_indices)
        self.copy_indices = len(examples.windows) + np.arange(len(token_indices))
        self.distilled_indices = np.concatenate([positive_indices, self.copy_indices])
        # The trainer fills this at `distilled_indices`.
        self.teacher_margins = np.full(len(self.examples.windows), np.nan, np.float32)

    def compute_loss(self, scores: torch.Tensor, batch: Batch, example_indices: np.ndarray) -> torch.Tensor:
        """Return the loss summed over the examples. A copy has no label, and so only the distillation term."""
        margins = self.teacher_margins[example_indices]
        has_label = copy_to_device(~np.isin(example_indices, self.copy_indices), scores.device)
        is_distilled = copy_to_device(np.isfinite(margins), scores.device)
        teacher_margins = copy_to_device(np.nan_to_num(margins), scores.device)
        label_loss = functional.cross_entropy(scores, batch.targets, reduction="none").mean(1)
        student_margins = compute_margins(scores).where(is_distilled, teacher_margins)
        distillation_loss = functional.smooth_l1_loss(student_margins, teacher_margins, reduction="none")
        return (label_loss * has_label + _DISTILLATION_WEIGHT * distillation_loss).sum()


def _get_window_tokens(examples: Examples, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the window's indices into `examples.tokens`, and the `side` of each."""
    token_indices = np.arange(*examples.token_offsets[window : window + 2])
    return token_indices, examples.tokens["side"][token_indices]


def _delete_answer(examples: Examples, window: int) -> np.ndarray:
    token_indices, sides = _get_window_tokens(examples, window)
    start, end = examples.windows[["start", "end"]][window]
    positions = np.arange(len(token_indices))
    for radius in (_DELETION_RADIUS, 0):  # a short paragraph loses only the answer
        is_deleted = (sides == PARAGRAPH) & (positions >= start - radius) & (positions <= end + radius)
        if (sides[~is_deleted] == PARAGRAPH).any():
            return token_indices[~is_deleted]
    return token_indices


def _replace_question_tokens(examples: Examples, window: int, neighbour: int, rng: np.random.Generator) -> np.ndarray:
    """Copy a few question tokens from `neighbour`, the previous window, which is often on the same paragraph."""
    token_indices, sides = _get_window_tokens(examples, window)
    neighbour_indices, neighbour_sides = _get_window_tokens(examples, neighbour)
    positions = np.flatnonzero(sides == QUESTION)
    replacements = neighbour_indices[neighbour_sides == QUESTION]
    count = min(int(rng.integers(1, _MAX_REPLACED_TOKENS + 1)), len(positions), len(replacements))
    target_start = rng.integers(len(positions) - count + 1)
    source_start = rng.integers(len(replacements) - count + 1)
    token_indices[positions[target_start : target_start + count]] = replacements[source_start : source_start + count]
    return token_indices
