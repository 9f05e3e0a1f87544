"""Chooses the score above which a model should answer rather than abstain."""

import numpy as np


def find_best_threshold(margins: np.ndarray, gains: np.ndarray) -> float:
    """Return the threshold that maximizes the total gain of the questions whose margin exceeds it.

    `margins` and `gains` are (questions,). A gain is the score for answering minus the score for abstaining.
    """
    is_finite = np.isfinite(margins)
    unique_margins, margin_indices = np.unique(margins[is_finite], return_inverse=True)
    if not len(unique_margins):
        return 0.0
    forgone_gains = np.concatenate([[0], np.cumsum(np.bincount(margin_indices, gains[is_finite]))])
    thresholds = np.concatenate(
        [unique_margins[:1] - 1, (unique_margins[:-1] + unique_margins[1:]) / 2, unique_margins[-1:] + 1]
    )
    return float(thresholds[forgone_gains.argmin()])
