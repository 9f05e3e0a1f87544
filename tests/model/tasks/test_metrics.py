import pytest

from kgebert.base.errors import KgebertError
from kgebert.model.tasks.registry import get_task

score_spans = get_task("span").compute_metrics
score_choices = get_task("choice").compute_metrics


def test_metrics_match_precomputed_values():
    gold = {
        "exact": ["The Eiffel Tower!"],
        "part": ["in 1889", "March of 1889"],
        "missed": ["x"],
        "none": [],
        "false_positive": [],
    }
    predictions = {"exact": "eiffel  tower", "part": "March 1889", "missed": "", "none": "", "false_positive": "Paris"}
    expected = {"exact": 40, "f1": 56, "total": 5, "AvNA": 60}
    expected |= {"HasAns_exact": 100 / 3, "HasAns_f1": 60, "HasAns_total": 3}
    expected |= {"NoAns_exact": 50, "NoAns_f1": 50, "NoAns_total": 2}
    assert score_spans(gold, predictions) == pytest.approx(expected)
    assert score_choices({"a": "A", "b": "2"}, {"a": "A", "b": "1", "extra": "B"}) == {"accuracy": 50, "total": 2}


@pytest.mark.parametrize(
    ("gold", "predictions", "message"),
    [({}, {}, "no labelled"), ({"a": []}, {}, "no prediction"), ({"a": []}, {"a": None}, "must be a string")],
)
def test_invalid_predictions_are_rejected(gold, predictions, message):
    with pytest.raises(KgebertError, match=message):
        score_spans(gold, predictions)
