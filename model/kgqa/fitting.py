"""Fits a model to one graph: first on generated questions, and then on the user's, with generated ones mixed in."""

import copy
import json
import math
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import torch

from ...base.inflection import conjugate_verb
from ...base.progress import ProgressCallback, no_op_progress, show_progress
from ...bundle.typed_graph import TypedGraph
from ..settings import ModelSettings, TrainSettings
from .answerer import Answerer
from .calibration import fit_calibration
from .example_pool import ExamplePool
from .examples import Example
from .generation.generator import list_missing_verbs
from .learner import BATCH_SIZE, WORD_LOSS_WEIGHT, Learner, TrainingQuestion
from .linking.words import split_words
from .storage import Model, create_model, has_pretrained_weights, save_model
from .threshold_induction import induce_terms
from .training_data import add_word_labels, build_generated_questions, excludes_start
from .validation import ValidationRecord, describe_error, validate_examples

ERRORS_FILE = "training_errors.jsonl"
_DEFAULT_LEARNING_RATE = 3e-3
_GENERATED_RATE_FACTOR = 0.5
_CONTINUATION_RATE_FACTOR = 0.3  # for the held-out examples, after calibration
_MIN_CONTINUATION_PASSES = 2
_GENERATED_QUESTIONS = 1200
_PRETRAINED_WEIGHT_FRACTION = 0.4  # in the interpolation after training on generated questions
_NEAR_MISS_FACTOR = 3
_COLD_START_PASSES = 6  # over the generated questions, for an encoder without pretrained weights
_EXAMPLES_PER_BATCH = 12  # the rest are generated questions
_MIN_EPOCH_SIZE = 4000  # fewer examples are repeated within an epoch,
_MAX_REPEATS = 6  # but only this often
_MAX_EPOCH_SIZE = 20_000
_MAX_CROSS_VALIDATED = 400
_FOLD_COUNT = 3
_HELD_OUT_RANGE = (150, 2000)
_MAX_INDUCTION_EXAMPLES = 2000
_GENERATION_CHUNK = 400
_LOG_INTERVAL = 10

MetricsCallback = Callable[[dict[str, float]], None]


def fit_model(
    graph: TypedGraph,
    examples: Sequence[Example],
    model_settings: ModelSettings,
    train_settings: TrainSettings,
    output_directory: Path,
    log_metrics: MetricsCallback = lambda metrics: None,
) -> dict[str, Any]:
    """Write the model and its ERRORS_FILE into `output_directory`, and return the training figures."""
    torch.manual_seed(train_settings.seed)
    model = create_model(graph, model_settings.encoder, model_settings.synonyms)
    model = model._replace(missing_verbs=_find_missing_verbs(graph, examples, model_settings))
    pool = ExamplePool(model.builder, [example for example in examples if example.answers is not None])
    fitter = Fitter(model, pool, train_settings, log_metrics)
    held_out: list[ValidationRecord] = []
    if train_settings.epochs:
        fitter.train_on_generated(model_settings)
        held_out = fitter.train_on_examples()
    if held_out:
        probabilities, are_correct = (
            [record.probability for record in held_out],
            [record.is_guess_correct for record in held_out],
        )
        model = model._replace(calibration=fit_calibration(probabilities, are_correct))
    save_model(model, model_settings.synonyms, output_directory)

    with show_progress("train: check", len(pool)) as advance:
        records = validate_examples(Answerer(model), pool, range(len(pool)), advance)
        errors = [describe_error(graph, record) for record in records if not record.is_correct]
    lines = [json.dumps(error, ensure_ascii=False) + "\n" for error in errors]
    (output_directory / ERRORS_FILE).write_text("".join(lines), encoding="utf-8")
    held_out_figures = {}
    if held_out:
        exact_match = 100 * sum(record.is_correct for record in held_out) / len(held_out)
        held_out_figures = {"exact_match": exact_match, "total": len(held_out)}
    return {
        "examples": len(pool),
        "generated_examples": len(fitter.generated),
        "updates": fitter.update_count,
        "training_errors": len(errors),
        "held_out": held_out_figures,
    }


def _find_missing_verbs(graph: TypedGraph, examples: Sequence[Example], settings: ModelSettings) -> frozenset[str]:
    """A verb that the user's answerable questions have in any form is not missing."""
    words = {word.text.lower() for example in examples if example.answers for word in split_words(example.text)}
    verbs = list_missing_verbs(graph, settings.synonyms)
    return frozenset(verb for verb in verbs if words.isdisjoint(conjugate_verb(verb)))


class Fitter:
    def __init__(self, model: Model, pool: ExamplePool, settings: TrainSettings, log_metrics: MetricsCallback) -> None:
        self.model = model
        self.pool = pool
        self.settings = settings
        self.log_metrics = log_metrics
        self.random = random.Random(settings.seed)
        self.generated: list[TrainingQuestion] = []
        self.update_count = 0

    def train_on_generated(self, model_settings: ModelSettings) -> None:
        count = self.settings.generated_questions or _GENERATED_QUESTIONS
        with show_progress("train: generate questions", count) as advance:
            for start in range(0, count, _GENERATION_CHUNK):
                chunk_size, seed = min(_GENERATION_CHUNK, count - start), self.random.getrandbits(32)
                self.generated += build_generated_questions(
                    self.model.builder, chunk_size, seed, model_settings.synonyms, _NEAR_MISS_FACTOR
                )
                advance(chunk_size)
        add_word_labels(self.generated)
        is_pretrained = has_pretrained_weights(model_settings.encoder)
        initial_weights = copy.deepcopy(self.model.scorer.state_dict())
        batches = list(batched(self._shuffle(self.generated, 1 if is_pretrained else _COLD_START_PASSES), BATCH_SIZE))
        with show_progress("train: generated questions", len(batches)) as advance:
            self._train(self.model, iter(batches), len(batches), advance, _GENERATED_RATE_FACTOR)
        if is_pretrained:  # one graph's generated English is narrow, and would make people's words seem unexplained
            for name, weight in self.model.scorer.state_dict().items():
                weight.lerp_(initial_weights[name], _PRETRAINED_WEIGHT_FRACTION)

    def train_on_examples(self) -> list[ValidationRecord]:
        """Train on every example, and return the records of those that a model answered before it had seen them."""
        indices = self._shuffle(range(len(self.pool)))
        if not indices:
            return []
        self._induce_terms(indices[:_MAX_INDUCTION_EXAMPLES])
        pass_count = self._count_passes()
        is_cross_validated = len(indices) < _MAX_CROSS_VALIDATED
        if not self.settings.held_out or len(indices) < _FOLD_COUNT:
            folds = []
        elif is_cross_validated:
            folds = [indices[fold::_FOLD_COUNT] for fold in range(_FOLD_COUNT)]
        else:
            held_out_count = round(self.settings.held_out * len(indices))
            folds = [indices[: min(max(held_out_count, _HELD_OUT_RANGE[0]), _HELD_OUT_RANGE[1])]]

        fold_schedules = [self._shuffle(sorted(set(indices).difference(fold)), pass_count) for fold in folds]
        if is_cross_validated or not folds:
            final_schedule = self._shuffle(indices, pass_count)
        else:  # the model goes on to the held-out examples, mixed with as many others
            repeats = folds[0] * max(pass_count // 2, _MIN_CONTINUATION_PASSES)
            final_schedule = self._shuffle(repeats + fold_schedules[0][: len(repeats)])
        total = sum(math.ceil(len(schedule) / _EXAMPLES_PER_BATCH) for schedule in (*fold_schedules, final_schedule))
        records: list[ValidationRecord] = []
        with show_progress("train: your questions", total) as advance:
            for fold, schedule in zip(folds, fold_schedules, strict=True):
                model = (
                    self.model._replace(scorer=copy.deepcopy(self.model.scorer)) if is_cross_validated else self.model
                )
                self._train_on_schedule(model, schedule, advance)
                records += validate_examples(Answerer(model), self.pool, fold, no_op_progress)
            is_continued = bool(folds) and not is_cross_validated
            self._train_on_schedule(
                self.model, final_schedule, advance, _CONTINUATION_RATE_FACTOR if is_continued else 1
            )
        return records

    def _count_passes(self) -> int:
        """An epoch repeats a few examples, and is a part of very many. Every example is used at least once."""
        example_count = len(self.pool)
        passes_per_epoch = min(
            math.ceil(_MIN_EPOCH_SIZE / example_count), _MAX_REPEATS, _MAX_EPOCH_SIZE / example_count
        )
        return max(1, round(self.settings.epochs * passes_per_epoch))

    def _induce_terms(self, indices: Sequence[int]) -> None:
        questions: list[Any] = list(filter(None, self.pool.get_questions(indices)))
        answerer = Answerer(self.model)
        rankings = answerer.rank([question.question for question in questions])
        solutions = [(one.question, one.target, ranking) for one, ranking in zip(questions, rankings, strict=True)]
        self.model.builder.terms = induce_terms(self.model.builder.schema, answerer.executor, solutions)
        self.pool.discard_questions({term.word for term in self.model.builder.terms})

    def _train_on_schedule(
        self, model: Model, schedule: Sequence[int], advance: ProgressCallback, rate_factor: float = 1
    ) -> None:
        for question in self.pool.list_cached_questions():
            question.reset()
        batch_count = math.ceil(len(schedule) / _EXAMPLES_PER_BATCH)
        self._train(model, self._iter_mixed_batches(schedule), batch_count, advance, rate_factor)

    def _iter_mixed_batches(self, schedule: Sequence[int]) -> Iterator[list[TrainingQuestion]]:
        """After each pass, the queries that were found give the examples word labels."""
        batches_per_pass = math.ceil(len(set(schedule)) / _EXAMPLES_PER_BATCH)
        # Whether "the same author as X" includes X is a convention, in which the examples must not be outvoted.
        generated = [question for question in self.generated if not excludes_start(question)]
        generated_count = min(BATCH_SIZE - _EXAMPLES_PER_BATCH, len(generated))
        for index, questions in enumerate(batched(self.pool.iter_questions(schedule), _EXAMPLES_PER_BATCH)):
            if index and index % batches_per_pass == 0 and not self.model.builder.schema.is_large:
                add_word_labels(self.generated + self.pool.list_cached_questions())
            yield [*filter(None, questions), *self.random.sample(generated, generated_count)]

    def _train(
        self,
        model: Model,
        batches: Iterator[Sequence[TrainingQuestion]],
        batch_count: int,
        advance: ProgressCallback,
        rate_factor: float = 1,
    ) -> None:
        learning_rate = rate_factor * (self.settings.learning_rate or _DEFAULT_LEARNING_RATE)
        # Over hundreds of items, the word loss would outweigh the loss of the queries.
        word_loss_weight = 0 if model.builder.schema.is_large else WORD_LOSS_WEIGHT
        learner = Learner(model.scorer, learning_rate, batch_count, self.random.getrandbits(32), word_loss_weight)
        for index, batch in enumerate(filter(None, batches)):
            loss = learner.update([(model.builder, batch)])
            self.update_count += 1
            advance(1, f"loss {loss:.2f}")
            if index % _LOG_INTERVAL == 0:
                self.log_metrics({"step": self.update_count, "epoch": index / batch_count, "loss": loss})

    def _shuffle[Item](self, items: Sequence[Item], pass_count: int = 1) -> list[Item]:
        return [item for _ in range(pass_count) for item in self.random.sample(items, len(items))]
