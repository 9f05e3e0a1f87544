"""Executes a question's candidate routes, and ranks the answers of the most probable one."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ....bundle.adjacency import AdjacencyIndex
from .beam_search import Candidate
from .route_executor import Execution, execute_route

_SCORE_MARGIN = 4.0  # the maximum difference between an executed route's log-probability and the best non-empty one
_MAX_EDGES_PER_HOP = 5_000_000
_MIN_PROBABILITY = 1e-12


class RankedAnswers(NamedTuple):
    execution: Execution | None  # of the most probable route with a non-empty result
    order: np.ndarray  # indices into its answer set, best first
    probabilities: np.ndarray  # for each of `order`, the total probability of the routes that reach it
    null_log_odds: float  # of the most probable route with an empty result, against the best other one
    empty_candidate: Candidate | None  # that route


NO_ANSWERS = RankedAnswers(None, np.zeros(0, np.int64), np.zeros(0), math.inf, None)


def rank_answers(adjacency: AdjacencyIndex, candidates: list[Candidate]) -> RankedAnswers:
    """`candidates` are sorted, best first."""
    executions: list[tuple[float, Execution]] = []
    best_score = best_empty_score = -math.inf
    empty_candidate = None
    for candidate in candidates:
        if candidate.score < best_score - _SCORE_MARGIN:
            break
        for score, execution in _execute_candidate(adjacency, candidate, best_score - _SCORE_MARGIN):
            if execution and len(execution.answer_set):
                executions.append((score, execution))
                best_score = max(best_score, score)
            elif score > best_empty_score:
                best_empty_score, empty_candidate = score, candidate
    if not executions:
        return NO_ANSWERS._replace(empty_candidate=empty_candidate)

    set_probabilities: dict[bytes, float] = defaultdict(float)
    for score, execution in executions:
        set_probabilities[execution.answer_set.tobytes()] += math.exp(score)
    _, best = max(executions, key=lambda item: (set_probabilities[item[1].answer_set.tobytes()], item[0]))
    probabilities = np.zeros(len(best.answer_set))
    for score, execution in executions:
        probabilities += math.exp(score) * (execution is best or np.isin(best.answer_set, execution.answer_set))
    order = np.lexsort((-best.frontiers[-1].path_counts, -probabilities.round(2)))
    sorted_probabilities = np.minimum.accumulate(probabilities[order])
    return RankedAnswers(best, order, sorted_probabilities, best_empty_score - best_score, empty_candidate)


def _execute_candidate(
    adjacency: AdjacencyIndex, candidate: Candidate, min_score: float
) -> list[tuple[float, Execution | None]]:
    """Return (score, execution) for the more probable value of `allows_revisit`, and for the other if it matters."""
    if candidate.route is None:
        return [(candidate.score, None)]
    allows_revisit = candidate.revisit_probability > 0.5
    execution = execute_route(adjacency, candidate.route._replace(allows_revisit=allows_revisit), _MAX_EDGES_PER_HOP)
    if not (execution and execution.has_revisit):
        return [(candidate.score, execution)]
    probability = max(candidate.revisit_probability, 1 - candidate.revisit_probability)
    score = candidate.score + math.log(probability)
    alternative_score = candidate.score + math.log(max(1 - probability, _MIN_PROBABILITY))
    if len(execution.answer_set) and alternative_score <= max(min_score, score - _SCORE_MARGIN):
        return [(score, execution)]
    alternative_route = candidate.route._replace(allows_revisit=not allows_revisit)
    return [(score, execution), (alternative_score, execute_route(adjacency, alternative_route, _MAX_EDGES_PER_HOP))]
