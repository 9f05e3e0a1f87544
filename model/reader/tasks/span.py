"""The reader on span questions."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ....base.ragged import build_padded_indices, find_run_offsets
from ...settings import ModelSettings
from ...tasks.base import Prediction, Row
from ...tasks.span import SpanTask
from .base import UNTRAINABLE, ReaderTask, TokenCounts, WindowPlan, slide_windows

if TYPE_CHECKING:
    from torch import Tensor

    from ..batch import Batch


class SpanReaderTask(SpanTask, ReaderTask):
    """An example is one window, and selects a start and an end among its tokens. Token 0 is "no answer"."""

    def plan_windows(self, token_counts: TokenCounts, capacity: int, settings: ModelSettings) -> WindowPlan:
        question_lengths = np.minimum(token_counts.question, capacity - settings.quarter_window)
        paragraph_capacities = capacity - question_lengths
        # Windows would hardly advance if a long question left a capacity of little more than the stride.
        is_long = question_lengths > settings.quarter_window
        overlaps = np.where(is_long, np.minimum(settings.stride, paragraph_capacities // 2), settings.stride)
        rows, starts, lengths = slide_windows(token_counts.paragraph, paragraph_capacities, overlaps)
        zeros = np.zeros_like(rows)
        return WindowPlan(rows, question_lengths[rows], (zeros, zeros), (starts, lengths))

    def locate_answer(self, answers: list[Row], tokens: np.ndarray) -> tuple[int, int] | None:
        if aligned := next((answer for answer in answers if answer["start"] is not None), None):
            answer_end = aligned["start"] + len(aligned["text"])
            is_covered = (tokens["end"] > aligned["start"]) & (tokens["start"] < answer_end)
            return tuple(np.flatnonzero(is_covered)[[0, -1]]) if is_covered.any() else None
        return None

    def compute_targets(self, answer_spans: np.ndarray, plan: WindowPlan, paragraph_offsets: np.ndarray) -> np.ndarray:
        starts, lengths = plan.paragraph
        in_window = (answer_spans[:, 0] >= starts) & (answer_spans[:, 1] < starts + lengths)
        return (answer_spans + (paragraph_offsets - starts)[:, None]) * in_window[:, None]

    def group_windows(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(windows) + 1), windows["start"] > UNTRAINABLE

    def build_options(
        self, windows: np.ndarray, window_counts: np.ndarray, is_selectable: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        token_indices, attention_mask = build_padded_indices(windows["length"])
        allowed = attention_mask & is_selectable[token_indices]
        return token_indices, allowed, np.column_stack([windows["start"], windows["end"]])

    def score_options(self, by_token: Tensor, by_window: Tensor | int, batch: Batch) -> Tensor:
        return by_token[batch.options]

    def decode_scores(self, scores: Tensor, settings: ModelSettings) -> Tensor:
        import torch

        scores = scores.transpose(1, 2).contiguous()  # (examples, 2, tokens)
        start_scores = scores[:, 0].clone()
        start_scores[:, 0] = -torch.inf
        end_scores = scores[:, 1]
        if settings.decoder == "greedy":
            score, start = start_scores.max(1)
            is_before_start = torch.arange(end_scores.shape[1], device=end_scores.device) < start[:, None]
            end = end_scores.masked_fill(is_before_start, -torch.inf).argmax(1)
            null_score = scores[:, 0, 0]
        else:
            max_length = min(settings.longest_answer, end_scores.shape[1])
            padded_scores = torch.nn.functional.pad(end_scores, (0, max_length - 1), value=-torch.inf)
            ends_by_start = padded_scores.unfold(1, max_length, 1)  # (examples, tokens, max_length)
            score, start = (start_scores + ends_by_start.amax(2)).max(1)
            end = start + ends_by_start[torch.arange(len(start), device=start.device), start].argmax(1)
            null_score = scores[:, :, 0].sum(1)
        probabilities = scores.softmax(2)
        confidence = probabilities.gather(2, torch.stack([start, end], dim=1)[..., None]).prod(1)[:, 0]
        null_confidence = probabilities[:, :, 0].prod(1)
        return torch.stack([start, end, score, null_score, confidence, null_confidence], dim=1)

    def convert_offsets(self, candidates: np.ndarray, tokens: np.ndarray, window_starts: np.ndarray) -> None:
        for field in ("start", "end"):
            candidates[field] = tokens[window_starts + candidates[field]][field]

    def merge_candidates(self, candidates: np.ndarray, settings: ModelSettings) -> np.ndarray:
        """Keep each question's best span. Its null score is the minimum over the question's windows."""
        question_starts = find_run_offsets(candidates["question"])[:-1]

        def select_minimum(sort_keys: np.ndarray) -> np.ndarray:
            return candidates[np.lexsort((sort_keys, candidates["question"]))[question_starts]]

        if settings.decoder == "greedy":  # a window answers if its best start score exceeds its own null score
            return select_minimum(candidates["null"] - candidates["score"])
        best = select_minimum(-candidates["score"])
        lowest_null = select_minimum(candidates["null"])
        best["null"] = lowest_null["null"]
        best["null_confidence"] = lowest_null["null_confidence"]
        return best

    def build_prediction(self, rows: Sequence[Row], candidate: tuple, threshold: float | None) -> Prediction:
        _, start, end, score, null_score, confidence, null_confidence = candidate
        paragraph = rows[0]["paragraph"]
        start, end = _adjust_span(paragraph, start, end)
        if start < end and score - null_score > (-np.inf if threshold is None else threshold):
            return Prediction(rows[0]["id"], paragraph[start:end], start, end, confidence)
        return Prediction(rows[0]["id"], "", None, None, null_confidence)

    def get_default_threshold(self, answerable: np.ndarray) -> float | None:
        """A reader that was trained without unanswerable questions never abstains."""
        return 0.0 if 0 in answerable else None

    def has_tunable_threshold(self, settings: ModelSettings) -> bool:
        return settings.decoder == "best"


def _adjust_span(paragraph: str, start: int, end: int) -> tuple[int, int]:
    """Strip whitespace and include trailing combining marks.

    Some tokenizers count a space as part of a token, and some omit the accents that they strip from its offsets.
    """
    text = paragraph[start:end]
    start, end = end - len(text.lstrip()), start + len(text.rstrip())
    while start < end < len(paragraph) and unicodedata.category(paragraph[end]).startswith("M"):
        end += 1
    return start, end
