"""The reader on multiple-choice questions. Each choice is encoded as a paragraph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ....base.ragged import build_padded_indices, compute_segment_ids, find_run_offsets
from ...settings import ModelSettings
from ...tasks.base import Prediction, Row
from ...tasks.choice import ChoiceTask
from .base import ReaderTask, TokenCounts, WindowPlan, slide_windows

if TYPE_CHECKING:
    from torch import Tensor

    from ..batch import Batch


class ChoiceReaderTask(ChoiceTask, ReaderTask):
    """An example is all the windows of a question. A choice's score is the maximum over its windows."""

    feature_levels = (*ReaderTask.feature_levels, "choice")

    def plan_windows(self, token_counts: TokenCounts, capacity: int, settings: ModelSettings) -> WindowPlan:
        """Every window has the question and the choice, and a passage slides through the remaining capacity."""
        has_passage = token_counts.passage > 0
        question_lengths = np.minimum(token_counts.question, capacity - settings.quarter_window * (1 + has_passage))
        choice_capacities = np.where(has_passage, settings.quarter_window, capacity - question_lengths)
        choice_lengths = np.minimum(token_counts.paragraph, choice_capacities)
        passage_capacities = capacity - question_lengths - choice_lengths
        overlaps = np.minimum(settings.stride, passage_capacities // 2)
        rows, starts, lengths = slide_windows(token_counts.passage, passage_capacities, overlaps)
        return WindowPlan(rows, question_lengths[rows], (starts, lengths), (np.zeros_like(rows), choice_lengths[rows]))

    def locate_answer(self, answers: list[Row], tokens: np.ndarray) -> tuple[int, int]:
        return 0, 0

    def compute_targets(self, answer_spans: np.ndarray, plan: WindowPlan, paragraph_offsets: np.ndarray) -> np.ndarray:
        return answer_spans >= 0

    def group_windows(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = find_run_offsets(windows["question"])
        return offsets, np.maximum.reduceat(windows["start"], offsets[:-1]) > 0

    def build_options(
        self, windows: np.ndarray, window_counts: np.ndarray, is_selectable: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        choice_offsets = find_run_offsets(compute_segment_ids(window_counts) << 32 | windows["choice"])
        choice_counts = windows["choice"][window_counts.cumsum() - 1] + 1
        choice_indices, allowed = build_padded_indices(choice_counts)
        options = build_padded_indices(np.diff(choice_offsets))[0][choice_indices]  # (examples, choices, windows)
        targets = windows["start"][options[..., 0]].argmax(axis=1)[:, None]
        return options, allowed, targets

    def score_options(self, by_token: Tensor, by_window: Tensor | int, batch: Batch) -> Tensor:
        """Reuse the span head's two outputs: the first at [CLS], and the second averaged over the choice's tokens."""
        in_choice = batch.in_paragraph[batch.padded_indices] & batch.attention_mask
        mean_scores = (by_token[batch.padded_indices, 1] * in_choice).sum(1) / in_choice.sum(1).clamp(min=1)
        cls_scores = by_token[batch.padded_indices[:, 0], 0]
        window_scores = (cls_scores + mean_scores)[:, None] + by_window
        return window_scores[batch.options].amax(2)

    def decode_scores(self, scores: Tensor, settings: ModelSettings) -> Tensor:
        confidence, choice = scores[..., 0].softmax(1).max(1)
        decoded = scores.new_zeros(len(scores), 6)
        decoded[:, 4] = confidence
        decoded[:, 0] = choice
        return decoded

    def build_prediction(self, rows: Sequence[Row], candidate: tuple, threshold: float | None) -> Prediction:
        _, choice, _, _, _, confidence, _ = candidate
        return Prediction(rows[0]["id"], rows[choice]["choice"], None, None, confidence)
