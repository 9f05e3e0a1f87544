"""Fine-tunes a reader on a bundle. An interrupted run resumes, and on a CPU then ends with identical weights."""

import dataclasses
import gc
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...base.errors import KgebertError
from ...base.progress import console, show_progress
from ...bundle.bundle import Bundle
from ..device import describe_device, scoped_torch_state, seed_torch
from ..encoders.loading import get_span_head
from ..input_spec import InputSpec
from ..metadata import ModelMetadata, read_metadata
from ..settings import ModelSettings, TrainSettings
from ..training.checkpoint import Checkpoint
from ..training.distributed import DistributedContext
from ..training.fingerprint import get_decoding_settings, reset_decoding_settings
from ..training.metrics_logger import MetricsLogger
from .abstention_distillation import AbstentionDistillation
from .features.registry import build_input_spec, get_required_tables
from .train_step import TrainStep, get_encoder_learning_rate
from .validator import Validator

_STEPS_PER_LOG = 10  # reading the loss synchronizes the device


def train(
    bundle_directory: Path,
    output_directory: Path,
    model_settings: ModelSettings,
    train_settings: TrainSettings,
    jobs: int,
    score_dev: bool = True,
) -> dict[str, Any]:
    """Train into `output_directory`. Return the training metrics, with those of the dev split if it is scored.

    An existing model is not retrained for another decoder or other dev questions.
    """
    if train_settings.unanswerable and model_settings.decoder != "best":
        raise KgebertError("train.unanswerable needs the `best` decoder; leave it unset")
    distributed = DistributedContext()
    checkpoint = Checkpoint(output_directory, Bundle.open(bundle_directory), model_settings, train_settings)
    with (
        scoped_torch_state(jobs, distributed.device),
        checkpoint.lock_directory() if distributed.is_main_process else nullcontext(),
    ):
        stored = checkpoint.read_finished_metadata()
        distributed.barrier()
        metadata = checkpoint.refresh_metadata(stored) if stored else _Trainer(checkpoint, distributed).run_training()
        if distributed.is_main_process:
            checkpoint.remove()
        metadata = _update_threshold_and_dev_metrics(metadata, checkpoint, distributed, score_dev)
    return {**(metadata.dev or {}), **metadata.figures}


def _update_threshold_and_dev_metrics(
    metadata: ModelMetadata, checkpoint: Checkpoint, distributed: DistributedContext, score_dev: bool
) -> ModelMetadata:
    """Give a finished model the threshold of the requested decoder, and its metrics on the bundle's dev split."""
    decoding_settings = get_decoding_settings(checkpoint.model_settings)
    needs_tuning = get_decoding_settings(metadata.settings) != decoding_settings
    needs_scoring = score_dev and checkpoint.bundle.count_questions("dev") and (needs_tuning or metadata.dev is None)
    if not (needs_tuning or needs_scoring):
        return metadata
    metadata = dataclasses.replace(metadata, settings=metadata.settings.with_overrides(decoding_settings))
    if distributed.device.type != "cpu":
        gc.collect()  # reference cycles keep a finished run's weights on the device
    directory = checkpoint.output_directory
    validator = Validator(checkpoint, distributed, directory, metadata.settings, metadata.input_spec)
    validator.load_added_weights(directory)
    validator.initial_threshold = metadata.figures.get("start", {}).get("threshold")
    if needs_tuning:
        result = validator.run_validation()
        metrics = metadata.figures | {"held_out": result["held_out"]}
        metadata = dataclasses.replace(metadata, threshold=result["threshold"], figures=metrics, dev=None)
    if needs_scoring:
        metadata = dataclasses.replace(metadata, dev=validator.evaluate_dev(metadata.threshold))
    if distributed.is_main_process and not (directory / "stage.json").exists():  # a committed stage is immutable
        metadata.write(directory)
    distributed.barrier()
    return metadata


@dataclasses.dataclass
class _TrainerState:
    """The progress of a run. The field names are stored in checkpoints."""

    step: int = 0
    judged: int = -1  # the last epoch that was validated
    examples: int = 0  # the number trained on
    seconds: float = 0.0  # spent on optimizer steps
    curve_bytes: int = 0  # the size of the metrics file
    start: float | None = None  # the validation metric of a fine-tuned initial checkpoint


class _Trainer:
    def __init__(self, checkpoint: Checkpoint, distributed: DistributedContext) -> None:
        self.checkpoint = checkpoint
        self.distributed = distributed
        self.is_main_process = distributed.is_main_process
        self.settings = settings = checkpoint.train_settings
        bundle = checkpoint.bundle
        model_settings = reset_decoding_settings(checkpoint.model_settings)
        if not bundle.count_questions("train"):
            raise KgebertError(f"{bundle.directory}: has no training questions; set data.train and build it again")

        seed_torch(settings.seed, distributed.device)
        self.input_spec = checkpoint.read_input_spec() or build_input_spec(model_settings, bundle)
        self.validator = Validator(checkpoint, distributed, model_settings.encoder, model_settings, self.input_spec)
        self.options = self.validator.options
        self.is_fine_tuned = self.options.allows_warm_start and self._try_warm_start()
        self.network = self.validator.network
        self.examples = self.validator.examples
        self.training_indices = np.flatnonzero(self.examples.trainable & ~self.validator.validation_mask)
        if not len(self.training_indices):
            raise KgebertError(f"{bundle.directory}: none of its training questions has a usable label")
        self.validator.check_unanswerable_setting()
        self.distillation: AbstentionDistillation | None = None
        if self.validator.needs_distillation:
            self.distillation = AbstentionDistillation(self.examples, self.training_indices, settings.seed)

        self.examples_per_epoch = len(self._sample_epoch_order(1))
        self.steps_per_epoch = math.ceil(self.examples_per_epoch / settings.batch_size)
        hidden_size = get_span_head(self.network.encoder).in_features
        learning_rate = get_encoder_learning_rate(settings, hidden_size, self.is_fine_tuned)
        step_settings = settings.with_overrides({"learning_rate": learning_rate, "precision": self.options.precision})
        total_steps = settings.epochs * self.steps_per_epoch
        self.train_step = TrainStep(self.network, step_settings, total_steps, distributed, self.distillation)
        self.state = _TrainerState(**checkpoint.load("latest", self.network, self.train_step.optimizer) or {})
        self.logger: MetricsLogger | None = None

    def _try_warm_start(self) -> bool:
        """Return whether the encoder is fine-tuned for this task. If so, inherit its threshold and added weights."""
        model_settings, bundle = self.validator.model_settings, self.checkpoint.bundle
        metadata = read_metadata(model_settings.encoder)
        if not self.validator.has_span_head or (metadata.input_spec if metadata else InputSpec()).task != bundle.task:
            return False
        self.validator.initial_threshold = metadata.threshold if metadata else 0.0
        if metadata and metadata.input_spec.inputs:
            is_graph_compatible = metadata.graph == bundle.graph or (
                get_required_tables(metadata.input_spec.inputs) == get_required_tables(())
            )
            has_same_modules = (
                metadata.input_spec == self.input_spec and metadata.settings.fusion == model_settings.fusion
            )
            if is_graph_compatible and has_same_modules:
                self.validator.load_added_weights(Path(model_settings.encoder))
            else:
                self._print_status(
                    f"{model_settings.encoder} had other inputs or another graph, so only its encoder carries over"
                )
        return True

    def run_training(self) -> ModelMetadata:
        output_directory = self.checkpoint.output_directory
        self._print_status(f"training on {describe_device(self.distributed.device)} in {self.train_step.precision}")
        if self.state.step:
            self._print_status(f"resuming at update {self.state.step:,} of {self.train_step.total_steps:,}")
        self.distributed.barrier()
        with ExitStack() as stack:
            if self.is_main_process:
                self.checkpoint.start_run(self.input_spec)
                logger = MetricsLogger(output_directory, self.state.step, self.state.curve_bytes)
                self.logger = stack.enter_context(closing(logger))
            self.distributed.barrier()
            if not self.checkpoint.directory.is_dir():
                raise KgebertError(f"{output_directory}: every machine of a launch must see this same directory")
            if self.distillation and self.settings.epochs:
                self._load_teacher_margins(self.distillation)
            first_epoch = 0 if self.is_fine_tuned else 1  # a fine-tuned initial checkpoint is validated as epoch 0
            for epoch in range(first_epoch, self.settings.epochs + 1) or [0]:
                if epoch > self.state.judged:
                    self._train_epoch(epoch)
                    self._validate_epoch(epoch)
        self.distributed.barrier()
        return self._save_model(self.checkpoint.load("best", self.network) or {})

    def _load_teacher_margins(self, distillation: AbstentionDistillation) -> None:
        """Read the margins from the checkpoint, or compute and store them at the start of a run."""
        stored = self.checkpoint.load("start")
        self.distributed.barrier()
        indices = distillation.distilled_indices
        if stored:
            margins = stored["margins"]
        else:
            margins = self.validator.compute_teacher_margins(distillation.examples, indices).tolist()
        distillation.teacher_margins[indices] = margins
        if self.is_main_process and not stored:
            self.checkpoint.save("start", {"margins": margins})

    def _sample_epoch_order(self, epoch: int) -> np.ndarray:
        seed = self.settings.seed
        rng = np.random.default_rng([seed, epoch, 1])
        indices = self.examples.subsample_negatives(self.training_indices, self.options.empty_windows, rng)
        if self.distillation:
            indices = np.concatenate([indices, self.distillation.copy_indices])
        return np.random.default_rng([seed, epoch]).permutation(indices)

    def _train_epoch(self, epoch: int) -> None:
        state, batch_size = self.state, self.settings.batch_size
        end_step = epoch * self.steps_per_epoch
        order = self._sample_epoch_order(epoch)
        examples = self.distillation.examples if self.distillation else self.examples
        with ExitStack() as stack:
            signals = stack.enter_context(_defer_signals())
            advance = None
            if self.is_main_process:
                advance = stack.enter_context(show_progress("train", self.train_step.total_steps, state.step))
            last_save_time = time.monotonic()
            while state.step < end_step:
                start_time = time.monotonic()
                losses = []
                example_count = 0
                for step in range(state.step, min(end_step, state.step + _STEPS_PER_LOG)):
                    batch_start = step % self.steps_per_epoch * batch_size
                    indices = order[batch_start : batch_start + batch_size]
                    losses.append(self.train_step(examples, indices, step))
                    state.step = step + 1
                    example_count += len(indices)
                    if signals and self.train_step.is_single_process:  # several processes agree on it below
                        break
                local_values = torch.stack([torch.stack(losses).mean(), losses[0].new_tensor(len(signals))])
                loss, signal_count = self.distributed.all_reduce_sum(local_values).tolist()
                if not math.isfinite(loss):
                    raise KgebertError(f"the loss is {loss} at update {state.step:,}; lower train.learning_rate")

                seconds = time.monotonic() - start_time
                state.examples += example_count
                state.seconds += seconds
                throughput = example_count / seconds
                if advance:
                    advance(len(losses), f"loss {loss:.3f}, {throughput:,.1f} examples/s")
                learning_rate = self.train_step.optimizer.param_groups[0]["lr"]
                self._log_metrics(loss=loss, learning_rate=learning_rate, examples_per_second=throughput)
                if signal_count or time.monotonic() - last_save_time >= self.settings.checkpoint_seconds:
                    self._save_state()
                    last_save_time = time.monotonic()
                if signal_count:
                    self.distributed.barrier()
                    console.print(f"stopped at update {state.step:,}; the same command resumes")
                    break
        if signals or state.step < end_step:
            signal.raise_signal(signals[0] if signals else signal.SIGTERM)
            raise KeyboardInterrupt

    def _validate_epoch(self, epoch: int) -> None:
        """Score the validation questions, and save these weights as `best` unless an earlier epoch scored higher."""
        task = self.examples.task
        result = self.validator.run_validation()
        metrics = result["held_out"]
        self.state.judged = epoch
        if not epoch and self.is_fine_tuned:
            self.state.start = metrics.get(task.metric)
        if metrics:
            self._log_metrics(**{f"held_out_{name}": metrics[name] for name in task.logged_metrics})
        if self.is_main_process:
            best_result = self.checkpoint.load("best") or {"merit": 0}
            if result["merit"] >= best_result["merit"]:
                self.checkpoint.save("best", result | {"epoch": epoch}, self.network)
            self._save_state()

    def _print_status(self, message: str) -> None:
        if self.is_main_process:
            console.print(message)

    def _log_metrics(self, **metrics: float) -> None:
        if self.logger:
            self.logger.log_metrics(self.state.step, self.state.step / self.steps_per_epoch, **metrics)
            self.state.curve_bytes = self.logger.file_size

    def _save_state(self) -> None:
        if self.is_main_process:
            self.checkpoint.save("latest", dataclasses.asdict(self.state), self.network, self.train_step.optimizer)

    def _save_model(self, best_result: dict[str, Any]) -> ModelMetadata:
        state, best_epoch = self.state, best_result["epoch"]
        metrics = {
            "examples": self.examples_per_epoch,
            "updates": state.step,
            "examples_per_second": state.examples / state.seconds if state.seconds else 0.0,
            "device": str(self.distributed.device),
            "precision": self.train_step.precision,
            "processes": self.distributed.world_size,
            "best_epoch": best_epoch,
            "held_out": best_result["held_out"],
        }
        if self.is_fine_tuned:
            task = self.examples.task
            before, after = state.start, best_result["held_out"].get(task.metric)
            metrics["start"] = {"threshold": self.validator.initial_threshold, "before": before, "after": after}
            if before is not None:
                summary = f"{after:.1f} after epoch {best_epoch}" if best_epoch else "which stays, as none beat it"
                self._print_status(f"held-out {task.metric_label}: {before:.1f} at the start, {summary}")
        metadata = self.checkpoint.build_metadata(self.input_spec, best_result["threshold"], metrics)
        metadata = dataclasses.replace(metadata, settings=self.validator.model_settings)
        if self.is_main_process:
            with self.checkpoint.stage_model_files() as staging_directory:
                self.validator.save_model(staging_directory)
            metadata.write(self.checkpoint.output_directory)
        self.distributed.barrier()
        return metadata


@contextmanager
def _defer_signals() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM, so that the current step can finish and be saved. A second SIGINT raises at once."""
    received: list[int] = []

    def record_signal(signal_number: int, _: object) -> None:
        if signal_number == signal.SIGINT and signal_number in received:
            raise KeyboardInterrupt
        received.append(signal_number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                previous_handler = signal.signal(signal_number, record_signal)
                stack.callback(signal.signal, signal_number, previous_handler)
        yield received
