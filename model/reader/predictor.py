"""Answers questions with a trained model, or with any Hugging Face question-answering checkpoint."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ...base.errors import KgebertError
from ...base.progress import ProgressCallback, no_op_progress, show_progress
from ...bundle.bundle import Bundle
from ...bundle.shard import Shard, compute_question_offsets, group_question_rows, split_shard
from ..device import scoped_torch_state, select_device
from ..encoders.bert_inference import load_bert
from ..encoders.loading import load_encoder
from ..input_spec import InputSpec
from ..metadata import read_metadata
from ..migrations.reader_v1 import ReaderOptions, migrate_reader_options
from ..settings import ModelSettings, TrainSettings
from ..tasks.base import Outcome, Prediction
from .batch_inference import InferenceRunner
from .data.examples import Examples
from .data.windows import Windower
from .features.registry import get_required_tables
from .network import Network
from .tasks.base import ReaderTask
from .tasks.registry import get_reader_task


class Predictor:
    def __init__(self, model: str | Path, settings: ModelSettings, jobs: int, precision: str = "auto") -> None:
        """`settings` gives the windows and the decoder of a plain checkpoint; a kgebert model has its own.

        A `precision` other than `auto` overrides the one that the model was trained with.
        """
        self.model = model
        self.metadata = metadata = read_metadata(model)
        self.jobs = jobs
        self.device = select_device()
        plain_overrides = {"variant": "text", "encoder": str(model)}
        self.settings = metadata.settings if metadata else settings.with_overrides(plain_overrides)
        self.input_spec = metadata.input_spec if metadata else InputSpec()
        self.threshold = metadata.threshold if metadata else 0.0
        options = ReaderOptions.from_settings(TrainSettings())
        if metadata:
            options = migrate_reader_options(metadata.training, metadata.run, self.device)
        if precision == "auto":
            precision = options.precision
        with scoped_torch_state(jobs, self.device):
            loaded = (metadata and load_bert(Path(model))) or load_encoder(model, self.settings.window)
            encoder, tokenizer, has_span_head = loaded
            if not has_span_head:
                raise KgebertError(
                    f"{model}: an encoder without a trained span head; fine-tune it with `kgebert train`"
                )
            self.windower = Windower(tokenizer, self.settings, self.input_spec)
            network = Network(encoder, self.settings, self.input_spec, options.uses_global_attention)
            network.load_added_weights(Path(model))
            if self.windower.path_scorer:
                self.windower.path_scorer.load(Path(model))
            self.runner = InferenceRunner(network.to(self.device), precision)

    def predict(
        self, shard: Shard, always_answer: bool = False, advance: ProgressCallback = no_op_progress
    ) -> list[Prediction]:
        outcomes = []
        with scoped_torch_state(self.jobs, self.device):
            for chunk in split_shard(shard):
                question_count = len(compute_question_offsets(chunk)) - 1
                candidates = self._decode_questions(
                    Examples.from_shard(chunk, self.windower),
                    lambda fraction, count=question_count: advance(fraction * count),
                )
                outcomes += build_shard_outcomes(self.windower.task, chunk, candidates, self.threshold)
        return [outcome.forced if always_answer else outcome.answer for outcome in outcomes]

    def predict_split(self, bundle: Bundle, split: str) -> list[Outcome]:
        with scoped_torch_state(self.jobs, self.device):
            examples = Examples.from_split(bundle, split, self.windower)
            with show_progress("evaluate", 1) as advance:
                candidates = self._decode_questions(examples, advance)
        outcomes = build_split_outcomes(bundle, split, candidates, self.threshold)
        if self.reports_facts:
            answers = (outcome.answer for outcome in outcomes)
            shards = bundle.iter_shards(split, *get_required_tables(self.input_spec.inputs))
            with_facts = [answer for shard in shards for answer in self.attach_facts(shard, answers)]
            outcomes = [outcome._replace(answer=answer) for outcome, answer in zip(outcomes, with_facts, strict=True)]
        return outcomes

    @property
    def reports_facts(self) -> bool:
        """False for the `shuffled` control, which reads other questions' facts."""
        return bool(self.windower.path_scorer) and not self.input_spec.scrambled

    def attach_facts(self, shard: Shard, answers: Iterable[Prediction]) -> Iterator[Prediction]:
        """Take one of `answers` for each question of `shard`, and add the facts that were appended to its choice."""
        assert self.windower.path_scorer
        facts = self.windower.path_scorer.get_choice_facts(shard)
        labels = shard["questions"]["choice"].to_pylist()
        for first_row, answer in zip(compute_question_offsets(shard)[:-1].tolist(), answers, strict=False):
            yield answer._replace(details={"facts": facts[labels.index(answer.text, first_row)]})

    def _decode_questions(self, examples: Examples, advance: ProgressCallback) -> np.ndarray:
        candidates = self.runner.decode_examples(examples, np.arange(len(examples.sizes)), self.settings, advance)
        return examples.task.merge_candidates(candidates, self.settings)


def build_shard_outcomes(
    task: ReaderTask, shard: Shard, candidates: np.ndarray, threshold: float | None, first_question: int = 0
) -> list[Outcome]:
    """Convert merged `candidates`, for a shard whose first question has the index `first_question` in its split."""
    questions = group_question_rows(shard)
    outcomes = []
    for candidate in candidates.tolist():
        rows = questions[candidate[0] - first_question]
        answer = task.build_prediction(rows, candidate, threshold)
        forced_answer = task.build_prediction(rows, candidate, None)
        outcomes.append(Outcome(answer, forced_answer, task.get_gold(rows), len(rows)))
    return outcomes


def build_split_outcomes(bundle: Bundle, split: str, candidates: np.ndarray, threshold: float | None) -> list[Outcome]:
    outcomes = []
    first_question = 0
    for shard in bundle.iter_shards(split, "paragraphs", "questions"):
        question_count = len(compute_question_offsets(shard)) - 1
        start, end = np.searchsorted(candidates["question"], [first_question, first_question + question_count])
        if start < end:
            task = get_reader_task(bundle.task)
            outcomes += build_shard_outcomes(task, shard, candidates[start:end], threshold, first_question)
        first_question += question_count
    return outcomes
