"""The statistics of an ablation: gains with confidence intervals, and the conclusions on the graph and the parse."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

_GRAPH_CONTROLS = ("text", "match", "parse", "shuffled")
_PARSE_CONTROLS = ("text", "match")
_NO_WORD_VECTORS = "this older bundle holds no word vectors for the `parse` control, so build it again."
# Degrees of freedom -> the 97.5th percentile of Student's t.
_T_QUANTILES = {math.inf: 1.96, 20: 2.086, 10: 2.228, 6: 2.447, 4: 2.776, 3: 3.182, 2: 4.303, 1.5: 6.017, 1: 12.706}


def compute_paired_gain(scores: np.ndarray, control_scores: np.ndarray, group_ids: np.ndarray) -> dict[str, Any]:
    """Return the gain of one (seeds, questions) array over another, with a 95% interval for new seeds and questions.

    The variance is that of each side's runs, plus that of the gain between groups, since questions on one paragraph
    are correlated. A few seeds estimate their variance poorly, so Student's t takes Welch's degrees of freedom.
    """
    differences = scores - control_scores
    seed_count = len(scores)
    gain = float(differences.mean())
    group_indices = np.unique(group_ids, return_inverse=True)[1]
    group_sums = np.array([np.bincount(group_indices, row - row.mean()) for row in differences]) / len(group_indices)
    group_count = group_sums.shape[1]

    # The covariance between two seeds is due to the questions. The rest is in the runs' variance already.
    covariances = group_sums @ group_sums.T  # (seeds, seeds)
    question_variance = max(0, covariances[np.triu_indices(seed_count, k=min(seed_count - 1, 1))].mean())
    components = []  # (variance, degrees of freedom)
    if group_count > 1:
        components.append((question_variance * group_count / (group_count - 1), group_count - 1))
    if seed_count > 1:
        for side in (scores, control_scores):
            components.append((side.mean(axis=1).var(ddof=1) / seed_count, seed_count - 1))
    total_variance = sum(variance for variance, _ in components)

    # A few groups can all agree by chance, so the interval allows for two that do not.
    half_width = _interpolate_t_quantile(max(group_count - 1, 1)) * math.sqrt(2) * abs(gain) / group_count
    if total_variance and differences.any():
        welch_degrees = total_variance**2 / sum(variance**2 / degrees for variance, degrees in components)
        half_width = max(half_width, _interpolate_t_quantile(welch_degrees) * math.sqrt(total_variance))
    return {"gain": gain, "interval": [gain - half_width, gain + half_width], "seeds": seed_count}


def derive_conclusions(result: Mapping[str, Any]) -> dict[str, Any]:
    """Return `graph_helped`, `parse_helped`, and `verdict`, which states both as text."""
    graph_helped, graph_sentence = _assess_component(result, "graph", "full", _GRAPH_CONTROLS, result["control"])
    if graph_helped and not result["complete_control"]:
        graph_helped = None
        graph_sentence = "This run cannot say whether the graph helped: " + _NO_WORD_VECTORS
    parse_helped = None
    sentences = [graph_sentence]
    if result["control"] == "parse":
        parse_helped, parse_sentence = _assess_component(result, "parse", "parse", _PARSE_CONTROLS, "match")
        sentences.insert(0, parse_sentence)
    if result["seen_in_training"] and not result["training_score"]:
        sentences.append(f"{result['seen_in_training']:,} dev questions are also in training, and were left out.")
    return {"graph_helped": graph_helped, "parse_helped": parse_helped, "verdict": " ".join(sentences)}


def format_gain(gain: Mapping[str, Any]) -> str:
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(gain["gain"], *gain["interval"])


def _assess_component(
    result: Mapping[str, Any], component: str, variant: str, controls: tuple[str, ...], required_control: str
) -> tuple[bool | None, str]:
    """Return whether `component` helped, or None if that is unknown, and a sentence that says so.

    It helped if `variant` beats all `controls` that were run. `required_control` lacks `component` and nothing else.
    """
    gains = {name: slices["all"] for name, slices in result.get(f"{variant}_over", {}).items() if name in controls}
    inconclusive = f"This run cannot say whether the {component} helped"
    if required_control not in gains:
        return None, f"{inconclusive}: that takes `{variant}` beside `{required_control}`."
    if result["training_score"]:
        return None, f"{inconclusive}: every dev question is also in training, so these are training scores."
    # A language model is not trained and decodes greedily, so one run of it is enough.
    if gains[required_control]["seeds"] < 2 and not result.get("language_model"):
        return None, f"{inconclusive}: one seed cannot show the noise of training."
    helped = all(gain["interval"][0] > 0 for gain in gains.values())
    harmed = gains[required_control]["interval"][1] < 0
    gain_list = ", ".join(f"{format_gain(gain)} over `{name}`" for name, gain in gains.items())
    effect = "helped" if helped else "did harm" if harmed else "did not help measurably"
    sentence = f"The {component} {effect}: the {result['metric']} of `{variant}` is {gain_list}, with 95% intervals."
    return helped, sentence


def _interpolate_t_quantile(degrees_of_freedom: float) -> float:
    """Between the points of _T_QUANTILES, the quantile is almost linear in 1 / `degrees_of_freedom`."""
    reciprocals = [1 / degrees for degrees in _T_QUANTILES]
    return float(np.interp(1 / degrees_of_freedom, reciprocals, list(_T_QUANTILES.values())))
