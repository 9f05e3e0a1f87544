"""A finished model is reused exactly when its weights would come out the same, and training has no side effects."""

import json
import os
import random
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from kgebert.base.errors import KgebertError
from kgebert.bundle.bundle import Bundle
from kgebert.model.ablation.run import run_ablation
from kgebert.model.evaluation import evaluate
from kgebert.model.metadata import read_metadata
from kgebert.model.reader.data.examples import Examples
from kgebert.model.reader.predictor import Predictor
from kgebert.model.reader.train_step import TrainStep
from kgebert.model.reader.trainer import train
from kgebert.model.training.validation_split import compute_validation_mask


@pytest.fixture(scope="module")
def short_training(quick):
    return quick.with_overrides({"epochs": 1, "batch_size": 64})


@pytest.fixture(scope="module")
def trained_model(bundles, model, short_training, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("first")
    train(bundles["text"], output_directory, model, short_training, 1)
    return output_directory


@pytest.fixture
def finished_model(trained_model, tmp_path, monkeypatch):
    """A copy of the model, where an ablation would look for it. Any further training fails the test."""
    monkeypatch.setattr(TrainStep, "__call__", lambda *_: pytest.fail("trained again"))
    return shutil.copytree(trained_model, tmp_path / "ablation/full/seed-0")


@pytest.fixture
def bundle(bundles, tmp_path):
    return shutil.copytree(bundles["text"], tmp_path / "bundle")


def _replace_texts(path, text):
    table = pq.read_table(path)
    pq.write_table(table.set_column(table.column_names.index("text"), "text", pa.array([text] * len(table))), path)


def test_an_encoder_is_identified_by_its_files(finished_model, bundle, model, short_training, tmp_path):
    moved = model.with_overrides({"encoder": str(shutil.copytree(model.encoder, tmp_path / "moved"))})
    (tmp_path / "moved/README.md").write_text("notes")
    assert train(bundle, finished_model, moved, short_training, 1)["f1"] == read_metadata(finished_model).dev["f1"]
    weights = tmp_path / "moved/model.safetensors"
    save_file({name: 2 * weight for name, weight in load_file(weights).items()}, weights)
    with pytest.raises(KgebertError, match="an encoder other than"):
        train(bundle, finished_model, moved, short_training, 1)
    with pytest.raises(KgebertError, match="an encoder other than"):
        run_ablation(bundle, tmp_path / "ablation", ["full"], 1, moved, short_training, 1)


@pytest.mark.parametrize("edited", ["train/00001/questions.parquet", "transe.npy"])
def test_a_bundle_is_identified_by_its_files(edited, finished_model, bundle, model, short_training):
    path = bundle / edited
    np.save(path, -np.load(path)) if path.suffix == ".npy" else _replace_texts(path, "who w1")
    with pytest.raises(KgebertError, match="another bundle"):
        train(bundle, finished_model, model, short_training, 1)


def test_edited_shards_get_new_windows(finished_model, bundle, model):
    windower = Predictor(finished_model, model, 1).windower
    before = Examples.from_split(Bundle.open(bundle), "dev", windower)
    _replace_texts(bundle / "dev/00000/questions.parquet", "who w1")
    after = Examples.from_split(Bundle.open(bundle), "dev", windower)
    assert [windower.tokenizer.id_to_token(examples.tokens["id"][1]) for examples in (before, after)] == ["what", "who"]


def test_other_dev_questions_are_only_scored(finished_model, model, short_training, planted, write_bundle, tmp_path):
    shards = [planted("text", 200, seed) for seed in (1, 2)]
    other = write_bundle(tmp_path / "other", train=shards, dev=[planted("text", 7, 9)])
    assert "total" not in train(other, finished_model, model, short_training, 1, score_dev=False)
    assert (
        train(other, finished_model, model, short_training, 1)["total"]
        == read_metadata(finished_model).dev["total"]
        == 7
    )


@pytest.mark.parametrize("change", [{"decoder": "greedy"}, {"longest_answer": 1}])
def test_another_decoder_tunes_only_the_threshold(
    change, finished_model, trained_model, bundle, model, short_training, tmp_path, monkeypatch
):
    other = model.with_overrides(change)
    run_ablation(bundle, tmp_path / "ablation", ["full"], 1, other, short_training, 1)
    metrics, metadata = train(bundle, finished_model, other, short_training, 1), read_metadata(finished_model)
    assert (
        metadata.settings == other and evaluate(finished_model, bundle, tmp_path / "dev", 1).items() <= metrics.items()
    )
    train(bundle, finished_model, model, short_training, 1)
    assert read_metadata(finished_model) == read_metadata(trained_model)

    monkeypatch.undo()
    train(bundle, tmp_path / "fresh", other, short_training, 1)
    assert (read_metadata(tmp_path / "fresh").threshold, read_metadata(tmp_path / "fresh").dev) == (
        metadata.threshold,
        metadata.dev,
    )
    assert metadata.threshold == 0 or "decoder" not in change


@pytest.mark.parametrize("name", ["metrics.jsonl", "tokenizer.json", "checkpoint/.notes", "tensorboard/mine"])
def test_an_unmanaged_file_with_an_output_name_is_rejected(name, bundles, model, short_training, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(KgebertError, match="not as kgebert wrote it"):
        train(bundles["text"], tmp_path, model, short_training, 1)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_files_that_a_user_adds_during_training_survive(bundles, model, short_training, tmp_path, monkeypatch):
    run_step, user_files = TrainStep.__call__, [tmp_path / "checkpoint/.notes", tmp_path / "tokenizer.json"]

    def write_files_and_run_step(*arguments):
        for path in user_files:
            path.write_text("mine")
        return run_step(*arguments)

    monkeypatch.setattr(TrainStep, "__call__", write_files_and_run_step)
    with pytest.raises(KgebertError, match="tokenizer.json: exists"):
        train(bundles["text"], tmp_path, model, short_training, 1)
    assert user_files[1].read_text() == "mine"
    user_files[1].unlink()
    train(bundles["text"], tmp_path, model, short_training, 1)
    assert list((tmp_path / "checkpoint").iterdir()) == user_files[:1] and json.loads(user_files[1].read_text())


def test_both_classes_are_held_out_whenever_training_has_both(bundles):
    bundle = Bundle.open(bundles["text"])
    default_mask, rng = compute_validation_mask(bundle, 0.15), np.random.default_rng(0)
    for count in (1, 2, 7, 68):
        for rare_class in (0, 1):
            answerable = np.full(400, 1 - rare_class)
            answerable[rng.choice(np.flatnonzero(~default_mask), count, replace=False)] = rare_class
            validation_mask = compute_validation_mask(bundle, 0.15, answerable)
            assert (
                answerable[validation_mask] == rare_class
            ).sum() >= 0.15 * count / 2 and validation_mask.sum() <= 60 + 11
            assert count == 1 or rare_class in answerable[~validation_mask]


def test_global_process_state_is_restored(bundles, model, short_training, tmp_path):
    def capture_state():
        logging = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
        seeds = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        flags = torch.get_num_threads(), torch.is_grad_enabled(), torch.distributed.is_initialized()
        return logging, seeds, flags, {key: value for key, value in os.environ.items() if "INDUCTOR" not in key}

    before = capture_state()
    train(bundles["text"], tmp_path / "model", model, short_training, torch.get_num_threads() + 1)
    evaluate(tmp_path / "model", bundles["text"], tmp_path / "dev", torch.get_num_threads() + 1)
    assert capture_state() == before
