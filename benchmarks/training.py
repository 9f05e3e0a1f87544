"""Training speed beside transformers' Trainer, with the same encoder, batch size, dropout and windows.

python benchmarks/training.py BUNDLE --set model.encoder=google/bert_uncased_L-2_H-128_A-2
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from measure import print_table
from transformers import AutoModelForQuestionAnswering, AutoTokenizer, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_callback import PrinterCallback

from kgebert.bundle.bundle import Bundle
from kgebert.model.device import describe_device, scoped_torch_state, select_device
from kgebert.model.encoders.cpu_dropout import set_dropout
from kgebert.model.encoders.loading import load_encoder
from kgebert.model.precision import select_training_precision
from kgebert.model.reader.data.examples import Examples
from kgebert.model.reader.data.windows import Windower
from kgebert.model.reader.features.registry import build_input_spec
from kgebert.model.reader.network import Network
from kgebert.model.reader.train_step import TrainStep, get_encoder_learning_rate
from kgebert.model.training.distributed import DistributedContext
from kgebert.model.training.validation_split import compute_validation_mask
from kgebert.settings import load_settings, parse_overrides

# The Trainer sorts 50 batches at a time by length, so only a multiple of 50 steps sees a fair mix of lengths.
TRAINER_GROUP_STEPS = 50
# Tensor cores are fastest on such widths, and kernels that are tuned for each shape then see fewer shapes.
GPU_WIDTH_MULTIPLE = 8
# Each timing draws new batches, because oneDNN caches a kernel for each size that it has seen.
RNG = np.random.default_rng(0)


def read_synchronized_clock():
    if select_device().type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


class StepTimer(TrainerCallback):
    """Measures the Trainer's steps after the first `warmup_steps`."""

    def __init__(self, warmup_steps):
        self.warmup_steps = warmup_steps

    def on_step_begin(self, args, state, control, **_):
        if state.global_step == self.warmup_steps:
            self.start_time = read_synchronized_clock()

    def on_train_end(self, args, state, control, **_):
        example_count = (state.global_step - self.warmup_steps) * args.per_device_train_batch_size
        self.examples_per_second = example_count / (read_synchronized_clock() - self.start_time)


def load_training_windows(bundle, model_settings, train_settings):
    """Return the training split's examples, and the indices of those that are not held out."""
    tokenizer = AutoTokenizer.from_pretrained(model_settings.encoder)
    examples = Examples.from_split(
        bundle, "train", Windower(tokenizer, model_settings, build_input_spec(model_settings, bundle))
    )
    validation_mask = compute_validation_mask(bundle, train_settings.held_out, examples.answerable)[examples.questions]
    return examples, np.flatnonzero(examples.trainable & ~validation_mask)


def collate_windows(rows, fixed_width):
    width = fixed_width or max(len(row["input_ids"]) for row in rows)
    if select_device().type != "cpu":
        width += -width % GPU_WIDTH_MULTIPLE
    input_ids, token_type_ids, attention_mask = np.zeros((3, len(rows), width), np.int64)
    for index, row in enumerate(rows):
        length = len(row["input_ids"])
        input_ids[index, :length] = row["input_ids"]
        token_type_ids[index, :length] = row["token_type_ids"]
        attention_mask[index, :length] = 1
    arrays = {"input_ids": input_ids, "token_type_ids": token_type_ids, "attention_mask": attention_mask}
    arrays |= {f"{side}_positions": [int(row["window"][side]) for row in rows] for side in ("start", "end")}
    return {name: torch.as_tensor(array) for name, array in arrays.items()}


def run_trainer(bundle, model_settings, train_settings, grouped=True, warmup_steps=0, max_steps=-1):
    """Train on windows that are already tokenised and in memory. Return the model and its examples per second."""
    examples, indices = load_training_windows(
        bundle, model_settings.with_overrides({"variant": "text"}), train_settings
    )
    rows = []
    for index in indices:
        tokens = examples.tokens[examples.token_offsets[index] : examples.token_offsets[index + 1]]
        rows.append(
            {"input_ids": tokens["id"].copy(), "token_type_ids": tokens["type"], "window": examples.windows[index]}
        )
    torch.manual_seed(train_settings.seed)
    model = AutoModelForQuestionAnswering.from_pretrained(model_settings.encoder, dtype=torch.float32)
    set_dropout(model, train_settings.dropout, eager_cpu=False)
    model.get_input_embeddings().requires_grad_(not train_settings.freeze_embeddings)
    timer = StepTimer(warmup_steps)
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = TrainingArguments(
            output_directory,
            per_device_train_batch_size=train_settings.batch_size,
            num_train_epochs=train_settings.epochs,
            max_steps=max_steps,
            learning_rate=get_encoder_learning_rate(train_settings, model.config.hidden_size),
            warmup_steps=train_settings.warmup,
            weight_decay=train_settings.weight_decay,
            max_grad_norm=train_settings.clip,
            seed=train_settings.seed,
            bf16=select_training_precision(train_settings.precision, select_device(), model.config) == "bf16",
            use_cpu=select_device().type == "cpu",
            train_sampling_strategy="group_by_length" if grouped else "random",
            remove_unused_columns=False,
            save_strategy="no",
            logging_strategy="no",
            logging_nan_inf_filter=False,  # it would wait for the GPU after every step
            disable_tqdm=True,
        )
        collate = partial(collate_windows, fixed_width=None if grouped else model_settings.window)
        trainer = Trainer(model, arguments, collate, rows, callbacks=[timer])
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return model, timer.examples_per_second


def time_trainer(bundle, model_settings, train_settings, warmup_steps, timed_steps, grouped):
    if not grouped:  # padded batches all cost the same
        warmup_steps, timed_steps = max(warmup_steps // 5, 1), max(timed_steps // 5, 1)
    return run_trainer(bundle, model_settings, train_settings, grouped, warmup_steps, warmup_steps + timed_steps)[1]


def time_kgebert(bundle, model_settings, train_settings, warmup_steps, timed_steps):
    examples, indices = load_training_windows(bundle, model_settings, train_settings)
    network = Network(
        load_encoder(model_settings.encoder, model_settings.window)[0], model_settings, examples.input_spec
    )
    # The step count of a whole run decides whether `train.compile=auto` compiles.
    total_steps = max(train_settings.epochs * len(indices) // train_settings.batch_size, warmup_steps + timed_steps)
    updater = TrainStep(network, train_settings, total_steps, DistributedContext())
    batches = np.resize(RNG.permutation(indices), (warmup_steps + timed_steps, train_settings.batch_size))
    for step, batch in enumerate(batches):
        if step == warmup_steps:
            start_time = read_synchronized_clock()
        updater(examples, batch, step)
    return timed_steps * train_settings.batch_size / (read_synchronized_clock() - start_time)


def compare_speeds(bundle, model_settings, train_settings, timed_steps, round_count):
    """Return a row for each system, with its examples per second after a warm-up."""
    on_cpu = select_device().type == "cpu"
    # A GPU must first see each shape, to tune its kernels.
    steps = {"warmup_steps": min(timed_steps, TRAINER_GROUP_STEPS) if on_cpu else timed_steps}
    steps["timed_steps"] = timed_steps
    text, full = (model_settings.with_overrides({"variant": variant}) for variant in ("text", "full"))
    baseline = "Trainer, grouped by length"
    systems = {
        f"Trainer, padded to {text.window}": partial(time_trainer, bundle, text, train_settings, grouped=False),
        baseline: partial(time_trainer, bundle, text, train_settings, grouped=True),
        "kgebert, text": partial(time_kgebert, bundle, text, train_settings),
        "kgebert, full": partial(time_kgebert, bundle, full, train_settings),
    }
    rounds = [{name: measure(**steps) for name, measure in systems.items()} for _ in range(round_count)]
    return [
        {
            "system": name,
            "examples/s": median(speeds[name] for speeds in rounds),
            "ratio to the grouped Trainer": median(speeds[name] / speeds[baseline] for speeds in rounds),
            "rounds": [round(speeds[name]) for speeds in rounds],
        }
        for name in systems
    ]


def build_bundle_parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--config", default="full")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--jobs", type=int, default=torch.get_num_threads())
    parser.add_argument(
        "--timed-steps", type=int, default=TRAINER_GROUP_STEPS * (1 if select_device().type == "cpu" else 4)
    )
    return parser


def main():
    parser = build_bundle_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    settings, bundle = load_settings(options.config, parse_overrides(options.set)), Bundle.open(options.bundle)
    with scoped_torch_state(options.jobs, select_device()):
        rows = compare_speeds(bundle, settings.model, settings.train, options.timed_steps, options.rounds)
        print_table(describe_device(select_device()), rows)


if __name__ == "__main__":
    main()
