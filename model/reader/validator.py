"""Scores a reader on the validation split of the training questions, which sets its threshold, and on dev."""

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import KgebertError
from ...base.progress import ProgressCallback, no_op_progress, show_progress
from ..dev_metrics import compute_metrics, get_dev_metrics
from ..encoders.loading import load_encoder
from ..input_spec import InputSpec
from ..migrations.reader_v1 import migrate_reader_options
from ..settings import ModelSettings
from ..training.checkpoint import Checkpoint
from ..training.distributed import DistributedContext
from ..training.validation_split import compute_validation_mask
from .abstention_distillation import compute_margins, has_few_unanswerable
from .batch_inference import InferenceRunner
from .data.examples import Examples
from .data.windows import Windower
from .network import Network
from .predictor import build_split_outcomes
from .threshold_tuning import tune_threshold


class Validator:
    def __init__(
        self,
        checkpoint: Checkpoint,
        distributed: DistributedContext,
        encoder_source: str | Path,
        model_settings: ModelSettings,
        input_spec: InputSpec,
    ) -> None:
        self.bundle = checkpoint.bundle
        self.train_settings = checkpoint.train_settings
        self.model_settings = model_settings
        self.distributed = distributed
        self.options = migrate_reader_options(self.train_settings, checkpoint.run_fingerprint, distributed.device)
        encoder, self.tokenizer, self.has_span_head = load_encoder(encoder_source, model_settings.window)
        self.network = Network(encoder, model_settings, input_spec, self.options.uses_global_attention)
        self.network.to(distributed.device)
        self.windower = Windower(self.tokenizer, model_settings, input_spec)
        self.task = self.windower.task
        self.initial_threshold: float | None = None  # of an initial checkpoint that could already abstain

    def load_added_weights(self, directory: Path) -> None:
        self.network.load_added_weights(directory)
        if self.windower.path_scorer:
            self.windower.path_scorer.load(directory)

    def save_model(self, directory: Path) -> None:
        self.network.save_weights(directory)
        self.tokenizer.save_pretrained(directory)
        if self.windower.path_scorer:
            self.windower.path_scorer.save(directory)

    @cached_property
    def examples(self) -> Examples:
        """The examples of the `train` split, including those held out for validation."""
        if (path_scorer := self.windower.path_scorer) and not path_scorer.is_trained:
            path_scorer.fit(self.bundle, compute_validation_mask(self.bundle, self.train_settings.held_out))
        return self._load_examples("train")

    @cached_property
    def validation_mask(self) -> np.ndarray:
        """An (examples,) mask of those that are held out."""
        answerable = self.examples.answerable if self.options.stratifies_validation else None
        return compute_validation_mask(self.bundle, self.train_settings.held_out, answerable)[self.examples.questions]

    @property
    def needs_distillation(self) -> bool:
        """Whether too few training questions are unanswerable to override the initial checkpoint's abstention."""
        return self.initial_threshold is not None and has_few_unanswerable(self.examples)

    def check_unanswerable_setting(self) -> None:
        classes = set(self.examples.answerable[self.examples.questions[self.validation_mask]].tolist())
        is_tunable = self.task.has_tunable_threshold(self.model_settings) and classes >= {0, 1}
        if self.train_settings.unanswerable and not is_tunable:
            raise KgebertError(
                "train.unanswerable needs held-out questions on a paragraph, both with and without an answer; "
                "raise train.held_out, or leave it unset"
            )

    def run_validation(self) -> dict[str, Any]:
        """Return the `threshold`, the `held_out` metrics with it, and `merit`, the metric that selects the epoch.

        The keys are stored in checkpoints.
        """
        unanswerable_fraction = self.train_settings.unanswerable
        is_tunable = self.task.has_tunable_threshold(self.model_settings)
        inherits_threshold = self.initial_threshold is not None
        threshold = self.task.get_default_threshold(self.examples.answerable)
        if inherits_threshold:
            threshold = self.initial_threshold if is_tunable else 0.0
        metrics: dict[str, Any] = {}
        if self.validation_mask.any():
            indices = np.flatnonzero(self.validation_mask)
            candidates = self._decode_questions(self.examples, indices, "held-out questions")
            if is_tunable and (unanswerable_fraction or not self.needs_distillation):
                threshold = tune_threshold(
                    self.bundle, candidates, threshold, unanswerable_fraction, require_significance=inherits_threshold
                )
            metrics = compute_metrics(self.task, build_split_outcomes(self.bundle, "train", candidates, threshold))
        selection_metric = metrics.get(self.task.metric, 0)
        if unanswerable_fraction:
            answerable_term = (1 - unanswerable_fraction) * metrics["HasAns_f1"]
            selection_metric = answerable_term + unanswerable_fraction * metrics["NoAns_f1"]
        return {"merit": selection_metric, "threshold": threshold, "held_out": metrics}

    def evaluate_dev(self, threshold: float | None) -> dict[str, Any]:
        examples = self._load_examples("dev")
        candidates = self._decode_questions(examples, np.arange(len(examples.sizes)), "dev")
        return get_dev_metrics(self.bundle, build_split_outcomes(self.bundle, "dev", candidates, threshold))

    def compute_teacher_margins(self, examples: Examples, indices: np.ndarray) -> np.ndarray:
        local_indices = self._get_local_indices(indices)
        with self._show_progress("the start's margins") as advance:
            runner = InferenceRunner(self.network, self.options.precision)
            margins: np.ndarray | list[float] = []
            if len(local_indices):
                margins = runner.map_scores(examples, local_indices, compute_margins, advance)
            return np.concatenate(self.distributed.all_gather(margins))

    def _show_progress(self, label: str) -> AbstractContextManager[ProgressCallback]:
        return show_progress(label, 1) if self.distributed.is_main_process else nullcontext(no_op_progress)

    def _load_examples(self, split: str) -> Examples:
        with self.distributed.run_local_main_first():
            return Examples.from_split(self.bundle, split, self.windower)

    def _get_local_indices(self, indices: np.ndarray) -> np.ndarray:
        """Return this process's partition of `indices`."""
        return np.array_split(indices, self.distributed.world_size)[self.distributed.rank]

    def _decode_questions(self, examples: Examples, indices: np.ndarray, label: str) -> np.ndarray:
        """Return one merged candidate for each question. The examples are partitioned among the processes."""
        local_indices = self._get_local_indices(indices)
        with self._show_progress(label) as advance:
            runner = InferenceRunner(self.network, self.options.precision)
            candidates = runner.decode_examples(examples, local_indices, self.model_settings, advance)
        return self.task.merge_candidates(np.concatenate(self.distributed.all_gather(candidates)), self.model_settings)
