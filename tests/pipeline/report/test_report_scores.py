"""The scores that the report shows for each graph question average to those of its summary."""

from statistics import fmean
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from kgebert.model.ablation.run import _load_dev_answers
from kgebert.model.evaluation import evaluate
from kgebert.model.metadata import METADATA_FILE
from kgebert.model.tasks.base import Outcome, Prediction

GOLD = ["Ada", "Bo"]
PREDICTIONS = {
    "many": [*GOLD, *(f"name {index}" for index in range(569))],
    "second": ["Cy", "Ada"],
    "exact": GOLD,
    "none": [],
    "trained": GOLD,
}


@pytest.fixture
def evaluation(tmp_path, monkeypatch):
    """Evaluate a model that answers with PREDICTIONS, the last of which is for a training question."""
    outcomes = []
    for id, names in PREDICTIONS.items():
        details = {"answers": [{"name": name, "score": 0.5} for name in names]}
        if not names:
            details["reason"] = "it names no concept"
        prediction = Prediction(id, names, None, None, 0.5, details)
        outcomes.append(Outcome(prediction, prediction, GOLD))
    bundle = SimpleNamespace(
        task="graph", directory=tmp_path, count_questions=lambda _: len(outcomes), hash_content=lambda: "digest"
    )
    metadata = SimpleNamespace(input_spec=SimpleNamespace(task="graph", inputs=()))
    predictor = SimpleNamespace(predict_split=lambda *_: outcomes)
    question_keys = {"train": ["trained"], "dev": list(PREDICTIONS)}
    monkeypatch.setattr("kgebert.model.evaluation.Bundle", SimpleNamespace(open=lambda _: bundle))
    monkeypatch.setattr("kgebert.model.evaluation.read_metadata", lambda _: metadata)
    monkeypatch.setattr("kgebert.model.dev_metrics._hash_questions", lambda _, split: question_keys[split])
    monkeypatch.setattr(
        "kgebert.model.evaluation.get_model_spec", lambda _: SimpleNamespace(load_predictor=lambda *_: predictor)
    )
    metrics = evaluate(tmp_path, tmp_path, tmp_path / "dev", 1)
    return SimpleNamespace(bundle=bundle, metrics=metrics, path=tmp_path / "dev" / "answers.parquet")


def test_the_scores_shown_average_to_the_summary(evaluation, build_report, run_in_browser):
    questions = [{"id": id, "question": f"Who is {id}?", "answers": GOLD} for id in PREDICTIONS]
    page = build_report(questions, pq.read_table(evaluation.path).to_pylist(), evaluation.metrics)
    script = """
        const readScores = (row) => {
          row.click();
          const entries = all(".said .facts > span").map((span) => [span.firstChild.data, span.lastChild.textContent]);
          return { ...Object.fromEntries(entries), verdict: row.className };
        };
        return [all(".list > div").map(readScores), texts(".example > .note")[0], texts(".tiles b")];"""
    examples, last_note, summary = run_in_browser(page, script)
    assert [example.get("F1 ") for example in examples] == ["0.698", "50", "100", "0", None]
    assert [example.get("Hits@1 ") for example in examples] == ["100", "0", "100", "0", None]
    assert [example["verdict"] for example in examples] == ["partly", "partly", "right", "wrong", "right"]
    assert "also in training" in last_note
    means = [fmean(float(example[name]) for example in examples[:-1]) for name in ("Hits@1 ", "F1 ")]
    assert summary == [f"{mean:.1f}" for mean in means] + ["25.0"] == ["50.0", "37.7", "25.0"]


def test_the_reason_for_no_answer_is_stored(evaluation):
    assert pq.read_table(evaluation.path)["reason"].to_pylist() == [None, None, None, "it names no concept", None]


def test_an_ablation_compares_hits_at_1_from_new_and_stored_answers(evaluation, tmp_path):
    (tmp_path / METADATA_FILE).write_text("{}")
    expected = [1, 0, 1, 0, 1]
    assert _load_dev_answers(tmp_path, evaluation.bundle, 1)["f1"].to_pylist() == expected

    # Earlier releases stored Hits@1 as `f1`.
    table = pq.read_table(evaluation.path, columns=["text", "forced_f1"])
    pq.write_table(table.append_column("f1", [expected]), evaluation.path)
    assert _load_dev_answers(tmp_path, evaluation.bundle, 1)["f1"].to_pylist() == expected
