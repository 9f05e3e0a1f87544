"""Platt scaling of the scorer's probabilities."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

_EPSILON = 1e-4
_MIN_SLOPE = 0.05


class Calibration(NamedTuple):
    """The defaults suit a model that has seen no question by a person."""

    slope: float = 0.5
    offset: float = 0.0

    def apply(self, probability: float) -> float:
        return float(expit(self.slope * compute_log_odds(probability) + self.offset))


def compute_log_odds(probability: float) -> float:
    return math.log(probability + _EPSILON) - math.log(max(1 - probability, 0) + _EPSILON)


def fit_calibration(probabilities: list[float], is_correct: list[bool]) -> Calibration:
    """A Gaussian prior holds the result near the defaults where there are few questions."""
    log_odds = np.array([compute_log_odds(probability) for probability in probabilities])
    signs = 2.0 * np.array(is_correct) - 1
    prior = np.array(Calibration())

    def compute_loss(parameters: np.ndarray) -> float:
        return (
            np.square(parameters - prior) @ (4, 0.5)
            - log_expit(signs * (parameters[0] * log_odds + parameters[1])).sum()
        )

    return Calibration(*minimize(compute_loss, prior, bounds=[(_MIN_SLOPE, None), (None, None)]).x.tolist())
