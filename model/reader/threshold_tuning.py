"""Tunes the margin over "no answer" that a span needs."""

from collections import Counter

import numpy as np

from ...base.squad_metrics import score_answer
from ...bundle.bundle import Bundle
from ..tasks.base import Outcome
from ..training.threshold import find_best_threshold
from .predictor import build_split_outcomes

_MIN_STANDARD_ERRORS = 2


def tune_threshold(
    bundle: Bundle,
    candidates: np.ndarray,
    fallback: float | None,
    unanswerable_fraction: float,
    require_significance: bool = False,
) -> float | None:
    """Return the best threshold for these training questions, or `fallback` unless both classes are among them.

    Unless `unanswerable_fraction` is 0, the unanswerable questions are weighted to make up that fraction. With
    `require_significance`, `fallback` is known to be good, and stays unless another beats it by two standard errors.
    """
    outcomes = build_split_outcomes(bundle, "train", candidates, None)
    class_counts = Counter(bool(outcome.gold) for outcome in outcomes if outcome.gold is not None)
    if len(class_counts) < 2:
        return fallback
    odds = unanswerable_fraction / (1 - unanswerable_fraction)
    unanswerable_weight = odds * class_counts[True] / class_counts[False] or 1
    gains = np.array([_compute_answering_gain(outcome, unanswerable_weight) for outcome in outcomes])
    margins = candidates["score"] - candidates["null"]
    threshold = find_best_threshold(margins, gains)
    if require_significance:
        differences = gains * ((margins > threshold).astype(int) - (margins > fallback))
        return threshold if differences.sum() > _MIN_STANDARD_ERRORS * np.linalg.norm(differences) else fallback
    return threshold


def _compute_answering_gain(outcome: Outcome, unanswerable_weight: float) -> float:
    """Return the weighted F1 of the forced answer minus that of abstaining, or 0 without a label."""
    gold = outcome.gold
    if gold is None:
        return 0
    return (score_answer(gold, outcome.forced.text)[1] - (not gold)) * (1 if gold else unanswerable_weight)
