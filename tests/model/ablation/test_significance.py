import numpy as np
import pytest
from scipy import stats

from kgebert.model.ablation.significance import compute_paired_gain, derive_conclusions

CONTROLS = ("text", "match", "parse", "shuffled")


def _build_result(full_over, parse_over=()):
    common_fields = {
        "metric": "F1",
        "control": "parse",
        "complete_control": True,
        "seen_in_training": 0,
        "training_score": False,
    }
    return common_fields | {
        f"{variant}_over": {name: {"all": gain} for name, gain in dict(gains).items()}
        for variant, gains in (("full", full_over), ("parse", parse_over))
    }


def _simulate_conclusions(gain, seeds, controls, trials=400):
    """Yield `graph_helped` per trial, with a standard deviation of 1 per run and 20 per answer (2,000 answers)."""
    rng = np.random.default_rng(0)
    groups = np.arange(2000) // 5
    for _ in range(trials):
        run_noise = rng.normal(size=(len(controls) + 1, seeds, 1))
        answer_noise = 20 * rng.normal(size=(len(controls) + 1, seeds, 2000))
        full_scores, *control_scores = run_noise + answer_noise
        gains = {
            name: compute_paired_gain(full_scores + gain, other, groups)
            for name, other in zip(controls, control_scores, strict=True)
        }
        yield derive_conclusions(_build_result(gains))["graph_helped"]


def test_the_verdict_has_a_low_false_positive_rate_and_high_power():
    assert np.mean([*_simulate_conclusions(0, 2, ["parse"])]) <= 0.05
    assert np.mean([*_simulate_conclusions(0, 3, ["parse"])]) <= 0.05
    assert np.mean([*_simulate_conclusions(4, 3, ["parse"])]) >= 0.8
    assert set(_simulate_conclusions(9, 1, CONTROLS, trials=10)) == {None}


def test_the_interval_is_welchs_when_only_the_seeds_differ():
    for runs in np.random.default_rng(0).normal(size=(20, 2, 4)):
        actual = compute_paired_gain(*np.repeat(runs[..., None], 6, axis=2), np.arange(6))["interval"]
        expected = stats.ttest_ind(*runs, equal_var=False).confidence_interval()
        assert np.ptp(actual) == pytest.approx(np.ptp(expected), rel=0.01)


@pytest.mark.parametrize("seeds", [1, 3])
def test_the_interval_counts_paragraphs_rather_than_questions(seeds):
    by_paragraph = np.random.default_rng(0).normal(size=400)
    scores = np.tile(np.repeat(by_paragraph, 9), (seeds, 1))
    actual = compute_paired_gain(scores, 0 * scores, np.repeat(np.arange(400), 9))["interval"]
    assert actual == pytest.approx(stats.ttest_1samp(by_paragraph, 0).confidence_interval(), abs=1e-3)


@pytest.mark.parametrize(
    ("interval", "helped", "effect"),
    [([1, 3], True, "helped"), ([-1, 3], False, "did not"), ([-3, -1], False, "did harm")],
)
def test_each_conclusion_uses_its_own_control(interval, helped, effect):
    significant_gain = {"gain": 9, "interval": [8, 10], "seeds": 3}
    tested_gain = {"gain": 1, "interval": interval, "seeds": 3}
    actual = derive_conclusions(
        _build_result({"match": significant_gain, "parse": tested_gain}, {"match": significant_gain})
    )
    assert (actual["graph_helped"], actual["parse_helped"]) == (helped, True)
    assert f"The graph {effect}" in actual["verdict"]
    actual = derive_conclusions(
        _build_result(
            {"match": significant_gain, "shuffled": significant_gain}, {"text": significant_gain, "match": tested_gain}
        )
    )
    assert (actual["graph_helped"], actual["parse_helped"]) == (None, helped)
    assert f"The parse {effect}" in actual["verdict"]


@pytest.mark.parametrize(("groups", "helped"), [(1, False), (2, False), (4, False), (6, True)])
def test_a_few_unanimous_paragraphs_are_not_significant(groups, helped):
    """By a sign test, four wins of four come about one time in sixteen, and six of six one in sixty-four."""
    gain = compute_paired_gain(np.full((3, 12), 100.0), np.zeros((3, 12)), np.arange(12) % groups)
    assert derive_conclusions(_build_result({"parse": gain}))["graph_helped"] is helped
