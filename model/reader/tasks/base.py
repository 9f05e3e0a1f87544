"""What a task must define for the reader to train on it and answer it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from ....base.ragged import compute_segment_ids, concatenate_ranges
from ...settings import ModelSettings
from ...tasks.base import Prediction, Row, Task

if TYPE_CHECKING:
    from torch import Tensor

    from ..batch import Batch

UNTRAINABLE = -1
# A decoded answer. `start` and `end` are token indices in a window, and character offsets after `convert_offsets`; for
# multiple choice, `start` is the choice's index. `score` is -inf for an empty paragraph. `null` scores "no answer".
CANDIDATE_DTYPE = np.dtype(
    [("question", "i8"), ("start", "i8"), ("end", "i8")]
    + [(name, "f8") for name in ("score", "null", "confidence", "null_confidence")]
)


class TokenCounts(NamedTuple):
    """Token counts for each row of `questions`. The passage is a suffix of the question's text."""

    question: np.ndarray
    passage: np.ndarray
    paragraph: np.ndarray


class WindowPlan(NamedTuple):
    """The tokens that each window takes from each text. Arrays have the shape (windows,)."""

    row: np.ndarray  # of `questions`
    question_length: np.ndarray
    passage: tuple[np.ndarray, np.ndarray]  # (start, length)
    paragraph: tuple[np.ndarray, np.ndarray]  # (start, length)


class ReaderTask(Task):
    """A task, with how the reader windows, batches, scores and decodes its questions."""

    feature_levels: ClassVar[tuple[str, ...]] = ("word", "question")  # of the feature groups that it reads

    def plan_windows(self, token_counts: TokenCounts, capacity: int, settings: ModelSettings) -> WindowPlan:
        """Plan windows of at most `capacity` tokens, in the order of the rows, and at least one for each row."""
        raise NotImplementedError

    def locate_answer(self, answers: list[Row], tokens: np.ndarray) -> tuple[int, int] | None:
        """Return the first and the last of a paragraph's `tokens` that an answer covers, or None if untrainable."""
        raise NotImplementedError

    def compute_targets(self, answer_spans: np.ndarray, plan: WindowPlan, paragraph_offsets: np.ndarray) -> np.ndarray:
        """Return (windows, 2) targets. `answer_spans` come from `locate_answer`, with -1 for no answer.

        `paragraph_offsets` is the index of the paragraph's first token in each window.
        """
        raise NotImplementedError

    def group_windows(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (examples + 1,) offsets of each example's windows, and the (examples,) mask of trainable ones."""
        raise NotImplementedError

    def build_options(
        self, windows: np.ndarray, window_counts: np.ndarray, is_selectable: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return a Batch's `options`, `allowed` and `targets`. `is_selectable` marks [CLS] and paragraph tokens."""
        raise NotImplementedError

    def score_options(self, by_token: Tensor, by_window: Tensor | int, batch: Batch) -> Tensor:
        """Return (examples, options, targets) scores from the span head's (tokens, 2)."""
        raise NotImplementedError

    def decode_scores(self, scores: Tensor, settings: ModelSettings) -> Tensor:
        """Return (examples, 6): the last six fields of CANDIDATE_DTYPE."""
        raise NotImplementedError

    def convert_offsets(self, candidates: np.ndarray, tokens: np.ndarray, window_starts: np.ndarray) -> None:
        """Make `candidates` independent of their windows, in place. `window_starts` are indices into `tokens`."""

    def merge_candidates(self, candidates: np.ndarray, settings: ModelSettings) -> np.ndarray:
        """Return one candidate for each question."""
        return candidates

    def build_prediction(self, rows: Sequence[Row], candidate: tuple, threshold: float | None) -> Prediction:
        """Convert a merged candidate. With a `threshold` of None, it never abstains."""
        raise NotImplementedError

    def get_default_threshold(self, answerable: np.ndarray) -> float | None:
        """Return the threshold before tuning, given `Examples.answerable` of the training questions."""
        return None

    def has_tunable_threshold(self, settings: ModelSettings) -> bool:
        """Whether the threshold is tuned on the validation questions."""
        return False


def slide_windows(
    token_counts: np.ndarray, capacities: np.ndarray, overlap: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cover each text with windows that share `overlap` tokens. Return each window's text index, start and length."""
    steps = np.maximum(capacities - overlap, 1)
    window_counts = 1 + np.maximum(0, -((capacities - token_counts) // steps))
    text_indices = compute_segment_ids(window_counts)
    starts = concatenate_ranges(0, window_counts) * steps[text_indices]
    lengths = np.minimum(capacities[text_indices], token_counts[text_indices] - starts)
    return text_indices, starts, lengths
