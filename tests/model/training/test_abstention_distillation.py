"""Fine-tuning preserves a checkpoint's ability to abstain."""

import dataclasses
import json
import signal

import numpy as np
import pyarrow as pa
import pytest
import torch
from safetensors.torch import load_file

from kgebert.model.metadata import read_metadata
from kgebert.model.reader import validator
from kgebert.model.reader.abstention_distillation import AbstentionDistillation
from kgebert.model.reader.data.examples import Examples
from kgebert.model.reader.predictor import Predictor
from kgebert.model.reader.train_step import TrainStep
from kgebert.model.reader.trainer import train


@pytest.fixture(scope="module")
def start_model(bundles, model, quick, tmp_path_factory):
    """A reader that answers w0, and abstains without it."""
    output_directory = tmp_path_factory.mktemp("start")
    metrics = train(bundles["text"], output_directory, model, quick.with_overrides({"epochs": 3}), 1)
    assert metrics["AvNA"] > 95
    return model.with_overrides({"encoder": str(output_directory)})


@pytest.fixture(scope="module")
def answerable_bundle(planted, write_bundle, tmp_path_factory):
    """Every paragraph has w0, which is the answer unless a path leads to another word. Dev has no paths."""
    text, paths = planted("text", 750, 5), []
    rows, paragraphs = text["questions"].to_pylist(), text["paragraph_parses"]["mentions"].to_pylist()
    for number, row in enumerate(rows):
        row["answers"] = row["answers"] or None
        if number % 3 == 1:
            word = next(mention for mention in paragraphs[number] if mention["concept"])
            row["answers"] = [{"text": f"w{word['concept']}", "start": word["start"]}]
            ends = [int(row["text"][6:]), word["concept"]]
            paths.append({"question": number, "concepts": ends, "relations": [[5]], "score": 0.8})
    changed = {
        name: pa.Table.from_pylist(table_rows, text[name].schema)
        for name, table_rows in (("questions", rows), ("paths", paths))
    }
    shards = {"train": [dataclasses.replace(text, tables=text.tables | changed)], "dev": [planted("text", 90, 7)]}
    return write_bundle(tmp_path_factory.mktemp("answerable"), **shards)


def test_training_on_answerable_questions_preserves_abstention(
    start_model, answerable_bundle, quick, tmp_path, monkeypatch
):
    metrics = train(answerable_bundle, tmp_path / "kept", start_model, quick, 1)
    assert metrics["NoAns_f1"] > 90 and metrics["HasAns_f1"] > 90
    assert metrics["start"]["before"] + 20 < metrics["start"]["after"] == metrics["held_out"]["f1"]
    assert read_metadata(tmp_path / "kept").threshold == read_metadata(start_model.encoder).threshold
    monkeypatch.setattr(validator.Validator, "needs_distillation", False)
    assert train(answerable_bundle, tmp_path / "plain", start_model, quick, 1)["NoAns_f1"] < 50


def test_the_starting_checkpoint_is_kept_if_no_epoch_beats_it(start_model, bundles, quick, tmp_path, capsys):
    metrics = train(
        bundles["text"], tmp_path, start_model, quick.with_overrides({"learning_rate": 0.5, "epochs": 1}), 1
    )
    assert metrics["best_epoch"] == 0 and read_metadata(tmp_path).dev == read_metadata(start_model.encoder).dev
    assert "at the start, which stays" in capsys.readouterr().err
    for name in ("model.safetensors", "inputs.safetensors"):
        torch.testing.assert_close(
            load_file(tmp_path / name), load_file(f"{start_model.encoder}/{name}"), rtol=0, atol=0
        )


def test_a_resumed_run_reuses_the_teacher_margins(start_model, answerable_bundle, quick, tmp_path, monkeypatch):
    settings, run_step = quick.with_overrides({"epochs": 1, "batch_size": 64}), TrainStep.__call__
    train(answerable_bundle, tmp_path / "whole", start_model, settings, 1, score_dev=False)

    def run_step_and_interrupt(self, examples, indices, step):
        if step == 3:
            signal.raise_signal(signal.SIGINT)
        return run_step(self, examples, indices, step)

    monkeypatch.setattr(TrainStep, "__call__", run_step_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(answerable_bundle, tmp_path / "resumed", start_model, settings, 1, score_dev=False)
    train(answerable_bundle, tmp_path / "resumed", start_model, settings, 1, score_dev=False)
    whole, resumed = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "resumed"))
    torch.testing.assert_close(whole, resumed, rtol=0, atol=0)
    run_metrics = [
        json.loads((tmp_path / name / "kgebert.json").read_text())["figures"] for name in ("whole", "resumed")
    ]
    assert run_metrics[0]["start"] == run_metrics[1]["start"] and run_metrics[0]["best_epoch"] == 1


def test_an_augmented_negative_lacks_the_answer_or_has_another_question(start_model, texts):
    words = [f"w{number}" for number in range(10, 70)]
    answers = [{"text": "w40", "start": 120}]
    shard = texts(*((" ".join([f"w{row}"] * 5), " ".join(words), answers) for row in range(40)))
    windower = Predictor(start_model.encoder, start_model, 1).windower
    windower.settings, windower.input_spec = start_model.with_overrides({"window": 128}), type(windower.input_spec)()
    distillation = AbstentionDistillation(Examples.from_shard(shard, windower), np.arange(40), 0)
    augmentation_types = set()
    for copy, source in zip(distillation.copy_indices, distillation.examples.copy_sources, strict=True):
        decoded = windower.tokenizer.decode(
            distillation.examples.build_batch(np.array([copy]), torch.device("cpu")).ids.tolist()
        )
        question, paragraph = decoded.split()[:5], decoded.split()[5:]
        augmentation_types.add(is_answer_removed := paragraph == words[:18] + words[43:])
        assert is_answer_removed or paragraph == words
        assert question.count(f"w{source}") in ([5] if is_answer_removed else [2, 3, 4])
    assert len(distillation.copy_indices) == 20 and augmentation_types == {False, True}


def test_a_long_text_trains_on_its_answer_and_a_few_other_windows(start_model, texts):
    paragraph = " ".join(f"w{number % 100}" for number in range(300))
    windower = Predictor(start_model.encoder, start_model, 1).windower
    windower.input_spec = type(windower.input_spec)()
    examples = Examples.from_shard(texts(*[("what", paragraph, [{"text": "w1", "start": 3}])] * 3), windower)
    all_indices = np.arange(len(examples.sizes))
    first, second = (examples.subsample_negatives(all_indices, 2, np.random.default_rng(seed)) for seed in (1, 2))
    assert np.bincount(examples.questions[first]).tolist() == [3, 3, 3] and set(first) != set(second)
    assert (examples.windows["start"][first] > 0).sum() == 3
    assert len(examples.subsample_negatives(all_indices, 0, np.random.default_rng(0))) == len(all_indices) > 30
