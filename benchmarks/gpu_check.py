"""Checks the GPU's training paths against the CPU and against each other. It needs no network and no data.

python benchmarks/gpu_check.py [--compile on]
python benchmarks/gpu_check.py --small    # the same steps with toy encoders, for a CPU

Gradients must agree with the CPU's, and a resumed run with an uninterrupted one.
"""

import argparse
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import torch
from measure import print_table
from random_bundle import write_random_bundle, write_random_encoder
from safetensors.torch import load_file
from torch.nn.utils import parameters_to_vector
from training import load_training_windows

from kgebert.model.device import describe_device, select_device, select_training_device
from kgebert.model.encoders.cpu_dropout import set_dropout
from kgebert.model.encoders.loading import load_encoder
from kgebert.model.precision import autocast
from kgebert.model.reader.network import Network, compute_summed_loss
from kgebert.model.reader.train_step import TrainStep
from kgebert.model.reader.trainer import train
from kgebert.model.settings import ModelSettings, TrainSettings

BATCH_SIZE = 24
INTERRUPTED_STEP = 4
# Relative errors. bf16 keeps 8 bits of each activation.
TOLERANCES = {"fp32": 0.01, "bf16": 0.1}
# The default of 0.02 makes attention nearly uniform, which would hide a wrong mask.
SMALL_ENCODER = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.1}
OTHER_FAMILIES = ("roberta", "distilbert", "electra", "modernbert")


def build_network(model_settings, examples):
    torch.manual_seed(0)
    return Network(load_encoder(model_settings.encoder, model_settings.window)[0], model_settings, examples.input_spec)


def compute_gradient(bundle, model_settings, device, precision, compiled):
    """Return the flattened gradient of one batch, without dropout."""
    examples, indices = load_training_windows(bundle, model_settings, TrainSettings())
    batch = examples.build_batch(indices[:BATCH_SIZE], device)
    network = build_network(model_settings, examples).to(device).train()
    set_dropout(network, 0, eager_cpu=False)
    if compiled:
        network.compile_encoder()
    with autocast(device, precision):
        loss = compute_summed_loss(network(batch), batch)
    return torch.cat([gradient.ravel() for gradient in torch.autograd.grad(loss, list(network.parameters()))]).cpu()


def compute_relative_error(actual, expected, origin=0):
    return float((actual - expected).norm() / (expected - origin).norm())


def measure_resume_error(bundle, model_settings, train_settings, directory):
    """Compare an interrupted run with an uninterrupted one, relative to how far the weights moved."""
    run_step = TrainStep.__call__

    def run_step_and_interrupt(updater, examples, indices, step):
        if step == INTERRUPTED_STEP:
            signal.raise_signal(signal.SIGINT)
        loss = run_step(updater, examples, indices, step)
        if train_settings.compile == "on" and not updater.network.compiled:
            raise SystemExit("torch.compile failed")
        return loss

    def train_weights(name, epochs):
        settings = train_settings.with_overrides({"epochs": epochs, "learning_rate": 1e-5})
        train(bundle.directory, directory / name, model_settings, settings, torch.get_num_threads())
        return parameters_to_vector(load_file(directory / name / "model.safetensors").values())

    with patch.object(TrainStep, "__call__", run_step_and_interrupt), suppress(KeyboardInterrupt):
        train_weights("resumed", 1)
    return compute_relative_error(train_weights("resumed", 1), train_weights("whole", 1), train_weights("initial", 0))


def run_checks(directory, small, compile_setting):
    """Yield each check's name, its precision and its relative error."""
    bundles = {
        task: write_random_bundle(directory / task, count, task) for task, count in (("span", 100), ("choice", 480))
    }
    bert = ModelSettings(encoder=write_random_encoder(directory / "bert", **SMALL_ENCODER if small else {}))
    cases = [("bert", "span", bert), ("bert", "choice", bert)]
    if compile_setting == "off":
        for family in OTHER_FAMILIES:
            encoder = write_random_encoder(directory / family, family, **SMALL_ENCODER)
            cases.append((family, "span", ModelSettings(encoder=encoder)))
    train_settings = TrainSettings(precision="bf16", held_out=0, compile=compile_setting)
    for family, task, model_settings in cases:
        expected = compute_gradient(bundles[task], model_settings, torch.device("cpu"), "fp32", False)
        for precision in TOLERANCES:
            actual = compute_gradient(
                bundles[task], model_settings, select_device(), precision, compile_setting == "on"
            )
            yield f"{family}, {task}: gradient", precision, compute_relative_error(actual, expected)
    for precision in TOLERANCES:
        settings = train_settings.with_overrides({"precision": precision})
        yield (
            "bert, span: resumed",
            precision,
            measure_resume_error(bundles["span"], bert, settings, directory / precision),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--compile", choices=["on", "off"], default="off")
    options = parser.parse_args()
    if select_training_device().type == "cpu" and not options.small:
        raise SystemExit("no GPU was found; --small runs the same steps on a CPU")
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        os.environ["KGEBERT_CACHE"] = directory
        for name, precision, error in run_checks(Path(directory), options.small, options.compile):
            rows.append({"check": name, "precision": precision, "error": error, "tolerance": TOLERANCES[precision]})
            print(rows[-1], flush=True)
    print_table(f"Checks on {describe_device(select_device())}", rows)
    if not all(row["error"] <= row["tolerance"] for row in rows):
        raise SystemExit("a check failed")


if __name__ == "__main__":
    main()
