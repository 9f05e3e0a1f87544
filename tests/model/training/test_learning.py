"""Readers learn a planted signal from the feature that contains it, and from no other."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.torch import load_file

from kgebert.base.errors import KgebertError
from kgebert.bundle.bundle import Bundle
from kgebert.model.evaluation import evaluate
from kgebert.model.reader.features.registry import FEATURES, get_required_tables
from kgebert.model.reader.predictor import Predictor
from kgebert.model.reader.trainer import train


@pytest.mark.parametrize(
    ("signal_name", "metric", "chance_level"), [("path", "f1", 30), ("parse", "f1", 30), ("choice", "accuracy", 55)]
)
def test_only_the_variants_that_receive_the_signal_learn(
    signal_name, metric, chance_level, bundles, model, quick, tmp_path
):
    settings, results = quick.with_overrides({"epochs": 1}), {}
    for variant in ("match", "parse", "shuffled", "full"):
        variant_settings = model.with_overrides({"variant": variant})
        results[variant] = train(bundles[signal_name], tmp_path / variant, variant_settings, settings, 1)[metric]
    informed_variants = {"full", "parse", "shuffled"} if signal_name == "parse" else {"full"}
    assert all(
        score > 95 if variant in informed_variants else score < chance_level for variant, score in results.items()
    ), results


@pytest.mark.parametrize("feature_name", ["syntax", "embeddings"])
def test_a_single_feature_can_be_trained(feature_name, bundles, model, quick, tmp_path):
    settings = model.with_overrides({"without": [name for name in FEATURES if name != feature_name]})
    train(bundles["path"], tmp_path, settings, quick.with_overrides({"epochs": 1, "batch_size": 200}), 1)
    assert load_file(tmp_path / "inputs.safetensors")["pieces.shift.weight"].any()


def test_a_disabled_feature_carries_no_signal(bundles, model, quick, tmp_path):
    settings = quick.with_overrides({"epochs": 1})
    assert train(bundles["path"], tmp_path, model.with_overrides({"without": ["paths"]}), settings, 1)["f1"] < 30


@pytest.mark.parametrize(
    "changes", [{"variant": "text"}, {"variant": "kge-bert", "fusion": "product", "decoder": "greedy"}]
)
def test_a_reader_learns_to_abstain(changes, bundles, model, quick, tmp_path):
    metrics = train(bundles["text"], tmp_path, model.with_overrides(changes), quick.with_overrides({"epochs": 3}), 1)
    assert min(metrics["HasAns_f1"], metrics["NoAns_f1"], metrics["AvNA"]) > 90
    assert metrics["always_abstain"]["f1"] == pytest.approx(100 * 34 / 101)


def test_the_threshold_matches_the_expected_fraction_of_unanswerable_questions(bundles, model, quick, tmp_path):
    model, quick = model.with_overrides({"variant": "text"}), quick.with_overrides({"epochs": 1, "learning_rate": 1e-4})
    results = {
        fraction: train(
            bundles["text"], tmp_path / str(fraction), model, quick.with_overrides({"unanswerable": fraction}), 1, False
        )
        for fraction in (0.001, 0, 0.9)
    }
    # The weights are the same, so each threshold must be the best of the three for its own mix.
    scores = {
        fraction: np.array([result["held_out"]["HasAns_f1"], result["held_out"]["NoAns_f1"]])
        for fraction, result in results.items()
    }
    for fraction in (0.001, 0.9):
        assert scores[fraction] @ [1 - fraction, fraction] == max(
            other @ [1 - fraction, fraction] for other in scores.values()
        )
    assert scores[0.001][1] < scores[0.9][1]
    with pytest.raises(KgebertError, match="with and without an answer"):
        train(bundles["path"], tmp_path / "all answerable", model, quick.with_overrides({"unanswerable": 0.5}), 1)


@pytest.mark.parametrize("signal_name", ["text", "choice"])
def test_a_moved_model_answers_as_it_did_in_training(signal_name, bundles, model, quick, tmp_path):
    settings = quick.with_overrides({"epochs": 1, "batch_size": 64})
    metrics = train(bundles[signal_name], tmp_path / "first", model, settings, 1)
    moved = shutil.move(tmp_path / "first", tmp_path / "é moved")
    scores = evaluate(moved, bundles[signal_name], tmp_path / "scores", 1)
    assert scores["total"] == 101 and scores.items() <= metrics.items()

    predictor = Predictor(moved, model, 1)
    shards = list(
        Bundle.open(bundles[signal_name]).iter_shards("dev", *get_required_tables(predictor.input_spec.inputs))
    )
    answers = [answer for shard in shards for answer in predictor.predict(shard)]
    assert {answer.id: answer.text for answer in answers} == json.loads(
        (tmp_path / "scores/predictions.json").read_text()
    )
    confidences = pq.read_table(tmp_path / "scores/answers.parquet")["confidence"].to_pylist()
    assert [answer.confidence for answer in answers] == pytest.approx(confidences, abs=1e-4)

    other = "choice" if signal_name == "text" else "text"
    with pytest.raises(KgebertError, match="multiple-choice"):
        evaluate(moved, bundles[other], tmp_path / "scores", 1)
