"""tests/stored/N holds a model-written sample of format version N, which later releases must open. Never rewrite it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook

import kgebert
from kgebert.bundle.bundle import Bundle
from kgebert.bundle.schema import SCHEMAS
from kgebert.model.ablation.results_io import read_ablation
from kgebert.model.evaluation import evaluate
from kgebert.model.metadata import read_metadata
from kgebert.model.reader.trainer import train
from kgebert.model.settings import ModelSettings, TrainSettings
from kgebert.pipeline.embeddings.word_table import WordVectors

TABLES = {name: schema for name, schema in SCHEMAS.items() if name != "question_answers"}
PARSE_FEATURES = ("syntax", "nearness", "roles", "paths")  # the unfinished runs lack these features, which are large
SAMPLES = Path(__file__).parent / "stored"


@pytest.fixture
def sample():
    return SAMPLES / "1"


def test_stored_bundle_has_every_table_and_trains(sample, tiny_encoder, tmp_path):
    (shard,) = Bundle.open(sample / "bundle").iter_shards("train", *TABLES)
    assert all(shard[name].schema.equals(schema) and len(shard[name]) for name, schema in TABLES.items())
    assert shard["questions"]["answers"][0].as_py() == [{"text": "mouse", "start": 16}]
    settings = {"model.encoder": tiny_encoder, "train.epochs": 1}
    assert kgebert.train(sample / "bundle", tmp_path, settings=settings, jobs=1)["total"] == 12


def test_stored_model_and_graph_reproduce_their_answers(sample, tmp_path):
    reader = kgebert.Reader(sample / "model", workdir=tmp_path, jobs=1)
    for case in json.loads((sample / "answers.json").read_text()):
        answer = reader.ask(case["question"], case["context"])
        expected = case["expected"]
        assert answer.pop("confidence") == pytest.approx(expected.pop("confidence"), abs=1e-3)
        assert answer == expected


def test_stored_checkpoint_resumes_with_matching_optimizer_state(sample, tmp_path, monkeypatch):
    output_directory = shutil.copytree(sample / "unfinished", tmp_path / "run")
    steps = []
    monkeypatch.chdir(sample)

    def check_optimizer_state(optimizer, *_):
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        assert [optimizer.state[weight]["exp_avg"].shape for weight in weights] == [weight.shape for weight in weights]
        steps.append(int(optimizer.state[weights[0]]["step"]))

    model_settings = ModelSettings(encoder="model", window=64, stride=8, without=PARSE_FEATURES)
    with register_optimizer_step_pre_hook(check_optimizer_state):
        stats = train(sample / "bundle", output_directory, model_settings, TrainSettings(freeze_embeddings=True), 1)
    assert stats["updates"] == 2
    assert steps == [1]


def test_stored_ablation_loads(sample):
    result = read_ablation(sample / "ablation")
    rows = result["variants"]
    assert (result["graph_helped"], result["parse_helped"]) == (None, None) and "cannot say" in result["verdict"]
    assert [(row["variant"], len(row["runs"])) for row in rows] == [("match", 2), ("full", 2)]


def test_stored_embeddings_match_the_bundle(sample):
    concepts = Bundle.open(sample / "bundle").concepts
    for space in ("glove", "transe", "deepwalk"):
        (directory,) = (sample / "model/graph" / space).iterdir()
        assert np.array_equal(np.load(directory / "concepts.npy")[concepts.ids], getattr(concepts, space))
    word_vectors = WordVectors.open(next((sample / "model/graph/glove").iterdir()))
    assert word_vectors.pool_texts(["owl"])[0] == pytest.approx(concepts.glove[0])


@pytest.mark.parametrize("task", ["choice", "graph"])
def test_format_2_models_reproduce_their_answers_and_metrics(task, tmp_path):
    sample = SAMPLES / "2" / task
    reader = kgebert.Reader(sample / "model", workdir=tmp_path, jobs=1)
    for case in json.loads((sample / "answers.json").read_text()):
        assert _round_floats(reader.ask(**case["asked"])) == _round_floats(case["expected"])
    metrics = evaluate(sample / "model", sample / "bundle", tmp_path, 1)
    for scores in (metrics, metrics.get("most_common", {})):
        scores.pop("exact_match", None)  # the stored metrics predate it
    assert metrics == read_metadata(sample / "model").dev
    assert len(kgebert.Dataset(sample / "bundle", "dev")) == metrics["total"]


def test_a_format_2_graph_bundle_trains_the_current_model(sentence_encoder, tmp_path):
    sample = SAMPLES / "2" / "graph"
    settings = {"train.generated_questions": 32, "train.epochs": 1, "train.held_out": 0}
    assert kgebert.train(sample / "bundle", tmp_path / "model", "graph-qa", settings, jobs=1)["exact_match"] == 100
    reader = kgebert.Reader(tmp_path / "model", workdir=sample / "model/graph", jobs=1)
    assert reader.ask("What does the otter hunt?").items() >= {"answer": "fish", "status": "answered"}.items()


def test_format_2_checkpoint_resumes_and_ablation_loads(tmp_path, monkeypatch, capsys):
    sample = SAMPLES / "2" / "choice"
    output_directory = shutil.copytree(sample / "unfinished", tmp_path / "run")
    monkeypatch.chdir(sample)
    settings = {
        "model.encoder": "encoder",
        "model.window": 64,
        "model.stride": 8,
        "model.without": list(PARSE_FEATURES),
    }
    assert kgebert.train("bundle", output_directory, settings=settings, jobs=1)["updates"] == 2
    assert "resuming at update 1 of 2" in capsys.readouterr().err
    result = read_ablation(sample / "ablation")
    assert [row["variant"] for row in result["variants"]] == ["parse", "full"] and result["parse_helped"] is None


def test_format_3_graph_model_reproduces_its_queries_and_answers(tmp_path):
    sample = SAMPLES / "3" / "graph"
    reader = kgebert.Reader(sample / "model", workdir=tmp_path, jobs=1)
    for case in json.loads((sample / "answers.json").read_text()):
        assert reader.ask(case["question"]).items() >= case["expected"].items()
    metrics = evaluate(sample / "model", sample / "bundle", tmp_path, 1)
    assert metrics["exact_match"] == 100


def test_format_3_span_bundle_has_its_paths_and_trains(tiny_encoder, tmp_path):
    bundle_directory = SAMPLES / "3" / "span" / "bundle"
    (shard,) = Bundle.open(bundle_directory).iter_shards("train", "questions", "paths")
    assert shard["questions"]["answers"][0].as_py() == [{"text": "mouse", "start": 16}]
    assert len(shard["paths"]) > 0
    settings = {"model.encoder": tiny_encoder, "train.epochs": 1}
    assert kgebert.train(bundle_directory, tmp_path, settings=settings, jobs=1)["total"] == 2


def _round_floats(answer):
    return json.loads(json.dumps(answer), parse_float=lambda text: round(float(text), 2))
