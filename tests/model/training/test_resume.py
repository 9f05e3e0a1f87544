"""An interrupted, distributed or memory-limited run gives the same result."""

import json
import signal
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file
from transformers import BertConfig, BertForQuestionAnswering

from kgebert.base.errors import KgebertError
from kgebert.bundle.bundle import Bundle
from kgebert.model.reader.network import Network
from kgebert.model.reader.predictor import Predictor
from kgebert.model.reader.train_step import TrainStep
from kgebert.model.reader.trainer import train
from kgebert.model.training.checkpoint import Checkpoint
from kgebert.model.training.distributed import DistributedContext

pytestmark = pytest.mark.usefixtures("on_the_cpu")  # only there do two runs agree to the last bit


def _build_train_command(bundle, output_directory, model, settings):
    values = {f"{section.name}.{key}": value for section in (model, settings) for key, value in vars(section).items()}
    options = [f"--set={key}={json.dumps(value)}" for key, value in values.items()]
    return ["-m", "kgebert", "train", str(bundle), "--out", str(output_directory), "--jobs=1", "--json", *options]


def _read_curve(output_directory, name):
    return [
        row[name]
        for row in map(json.loads, (output_directory / "metrics.jsonl").read_text().splitlines())
        if name in row
    ]


def _assert_same_weights(directory, other_directory):
    for name in ("model.safetensors", "inputs.safetensors"):
        torch.testing.assert_close(load_file(directory / name), load_file(other_directory / name), rtol=0, atol=0)


@pytest.fixture(scope="module")
def reference_run(on_the_cpu, bundles, model, quick, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("reference")
    return output_directory, train(bundles["text"], output_directory, model, quick, 1)


def test_a_killed_run_resumes_to_the_same_weights(reference_run, bundles, model, quick, tmp_path):
    command = _build_train_command(bundles["text"], tmp_path, model, quick.with_overrides({"checkpoint_seconds": 0}))
    with subprocess.Popen([sys.executable, *command]) as process:
        while process.poll() is None and not (tmp_path / "checkpoint/latest.safetensors").exists():
            time.sleep(0.005)
        process.kill()
    with pytest.raises(KgebertError, match="has not finished"):
        Predictor(tmp_path, model, 1)
    with pytest.raises(KgebertError, match="unfinished run with train.seed = 0, not 1"):
        train(bundles["text"], tmp_path, model, quick.with_overrides({"seed": 1}), 1)
    assert train(bundles["text"], tmp_path, model, quick, 1)["f1"] == reference_run[1]["f1"]
    _assert_same_weights(tmp_path, reference_run[0])
    assert _read_curve(tmp_path, "loss") == _read_curve(reference_run[0], "loss")
    assert not (tmp_path / "checkpoint").exists() and list(tmp_path.glob("tensorboard/events.*"))


def test_ctrl_c_and_sigterm_lose_no_step(reference_run, bundles, model, quick, tmp_path, monkeypatch):
    run_step, steps = TrainStep.__call__, []

    def run_step_and_signal(self, examples, indices, step):
        steps.append(step)
        if number := {3: signal.SIGINT, 21: signal.SIGTERM, 30: signal.SIGINT}.get(step):
            signal.raise_signal(number)
        return run_step(self, examples, indices, step)

    monkeypatch.setattr(TrainStep, "__call__", run_step_and_signal)
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                train(bundles["text"], tmp_path, model, quick, 1)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    assert steps == list(range(31))
    assert list(range(train(bundles["text"], tmp_path, model, quick, 1)["updates"])) == steps
    _assert_same_weights(tmp_path, reference_run[0])


def test_two_cores_give_the_losses_and_scores_of_one(reference_run, bundles, model, quick, tmp_path):
    assert train(bundles["text"], tmp_path, model, quick, 2)["f1"] == reference_run[1]["f1"]
    assert _read_curve(tmp_path, "loss") == pytest.approx(_read_curve(reference_run[0], "loss"), rel=1e-4)


def test_a_model_is_never_overwritten(reference_run, bundles, model, quick, tiny_encoder, tmp_path):
    output_directory, metrics = reference_run
    assert (
        train(bundles["text"], output_directory, model, quick.with_overrides({"checkpoint_seconds": 9}), 1) == metrics
    )
    with pytest.raises(KgebertError, match="finished model with model.variant = full, not text"):
        train(bundles["text"], output_directory, model.with_overrides({"variant": "text"}), quick, 1)
    with pytest.raises(KgebertError, match="another bundle"):
        train(bundles["path"], output_directory, model, quick, 1)
    with pytest.raises(KgebertError, match="kgebert did not train"):
        train(bundles["text"], tiny_encoder, model, quick, 1)
    other = Checkpoint(tmp_path, Bundle.open(bundles["text"]), model, quick)
    with other.lock_directory(), pytest.raises(KgebertError, match="another run"):
        train(bundles["text"], tmp_path, model, quick, 1)


def test_two_processes_match_one(bundles, model, quick, tmp_path):
    # 340 examples leave one for the last batch of an epoch, and so none for the second process.
    settings = quick.with_overrides({"dropout": 0, "batch_size": 113, "epochs": 3})
    single_process = train(bundles["text"], tmp_path / "one", model, settings, 1)
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = _build_train_command(bundles["text"], tmp_path / "two", model, settings)
    two_processes = json.loads(subprocess.run([*launch, *command], stdout=subprocess.PIPE, check=True).stdout)
    assert (single_process["examples"], two_processes["processes"], two_processes["total"]) == (340, 2, 101)
    assert _read_curve(tmp_path / "two", "loss") == pytest.approx(_read_curve(tmp_path / "one", "loss"), rel=1e-4)
    assert two_processes["f1"] == pytest.approx(single_process["f1"])


def test_more_processes_than_gpus_are_rejected(monkeypatch):
    monkeypatch.setattr("kgebert.model.training.distributed.select_training_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    for name, value in {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(KgebertError, match="2 processes need a GPU each, and this machine has 1"):
        DistributedContext()


def test_an_incomplete_launch_environment_is_rejected(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    with pytest.raises(KgebertError, match="WORLD_SIZE is 2, but RANK or LOCAL_RANK is not set"):
        DistributedContext()


def test_out_of_memory_shrinks_micro_batches_or_raises(bundles, model, quick, tmp_path, monkeypatch):
    settings, forward = quick.with_overrides({"dropout": 0, "epochs": 1, "held_out": 0.5}), Network.forward
    train(bundles["text"], tmp_path / "unlimited", model, settings, 1)

    def forward_with_token_limit(self, batch):
        if self.training and len(batch.ids) > max_tokens:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, batch)

    monkeypatch.setattr(Network, "forward", forward_with_token_limit)
    max_tokens = 5
    with pytest.raises(KgebertError, match="ran out of memory"):
        train(bundles["text"], tmp_path / "limited", model, settings, 1)
    max_tokens = 90
    train(bundles["text"], tmp_path / "limited", model, settings, 1)
    assert _read_curve(tmp_path / "limited", "loss") == pytest.approx(
        _read_curve(tmp_path / "unlimited", "loss"), rel=1e-4
    )


def test_the_shift_of_a_wide_encoders_embeddings_learns_slowly(model, quick, every_input):
    config = BertConfig(vocab_size=9, hidden_size=384, num_hidden_layers=1, intermediate_size=8)
    network = Network(BertForQuestionAnswering(config), model, every_input)
    settings = quick.with_overrides({"learning_rate": 0, "input_learning_rate": 9e-3})
    groups = TrainStep(network, settings, 1, DistributedContext()).optimizer.param_groups
    peaks = {weight: group["peak"] for group in groups for weight in group["params"]}
    actual = {name: peaks[weight] for name, weight in network.named_parameters()}
    expected = {
        "encoder.qa_outputs.weight": 1e-4,
        "added.pieces.embed.weight": 9e-3,
        "added.pieces.shift.weight": 1e-3,
        "added.entities.project.weight": 3e-4,
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected)
