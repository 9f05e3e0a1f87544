"""Trains the scorer by maximum marginal likelihood: the correct queries together should outscore all the others."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from ..training.lr_schedule import compute_lr_factor
from . import query as q
from .executor import Executor, LimitExceededError, Result
from .grammar import ResultClass, StepKind
from .parser import Hypothesis, ScoredBatch, StepIds, classify_result
from .question_builder import Question, QuestionBuilder
from .scorer import Scorer
from .search_tables import FORBIDDEN, NO_SYMBOL, SearchConstraints
from .supervision import AnswerTarget, QueryTarget, RejectionTarget, Target, combine_symbol_bits
from .symbols import FIRST_ITEM
from .word_alignment import WordLabels

BATCH_SIZE = 16
WORD_LOSS_WEIGHT = 0.5
_MAX_TRAINING_EDGES = 300_000  # a larger query is left out of the loss
_NEGATIVE_MARGIN = 8.0  # a wrong query that trails the best by more has almost no gradient
_GUIDED_MARGIN = 2.0  # a guided search runs if every correct query trails the best by more
_GUIDED_BEAM_WIDTH, _GUIDED_COUNT = 24, 12
_WIDE_BEAM_WIDTH, _WIDE_COUNT = 128, 160
_MAX_WIDE_SEARCHES = 2  # for one question
_MAX_GUIDED_POSITIVES = 12
_CORRUPTION_PROBABILITY = 0.15
_WARMUP_FRACTION = 0.05
_WEIGHT_DECAY = 0.05
_MAX_GRADIENT_NORM = 2.0


class Outcome(NamedTuple):
    result_class: ResultClass
    is_correct: bool


@dataclass(eq=False)
class TrainingQuestion:
    question: Question
    target: Target
    outcomes: dict[StepIds, Outcome | None] = field(default_factory=dict)  # None if it exceeds the limit
    wide_search_count: int = 0
    best_correct: Hypothesis | None = None
    word_labels: WordLabels | None = None

    def agrees_with_labels(self, hypothesis: Hypothesis) -> bool:
        if self.word_labels is None:
            return True
        symbols = self.question.steps.symbols[list(hypothesis.step_ids)]
        return bool(self.word_labels.anchor_mask[symbols, hypothesis.anchors[: len(symbols)]].all())

    def reset(self) -> None:
        """Forget what an earlier model's searches found, but not the outcomes, which depend on no model."""
        self.wide_search_count, self.best_correct, self.word_labels = 0, None, None


class Learner:
    def __init__(
        self,
        scorer: Scorer,
        learning_rate: float,
        update_count: int,
        seed: int,
        word_loss_weight: float = WORD_LOSS_WEIGHT,
    ) -> None:
        self.scorer = scorer
        self.word_loss_weight = word_loss_weight
        self.random = random.Random(seed)
        parameters = [parameter for parameter in scorer.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.AdamW(parameters, learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(
            self.optimizer, lambda step: max(compute_lr_factor(step, update_count, _WARMUP_FRACTION), 0)
        )
        self._executors: dict[QuestionBuilder, Executor] = {}
        # The corrupted copies of a batch's questions join the graph's next batch, which saves a forward pass.
        self._pending_copies: dict[QuestionBuilder, list[TrainingQuestion]] = {}

    def update(
        self, batches: Sequence[tuple[QuestionBuilder, Sequence[TrainingQuestion]]], skips_search: bool = False
    ) -> float:
        """Take one optimizer step on `batches`, each from one graph, and return the mean loss of their queries.

        With `skips_search`, only the word labels are trained on, and their loss is returned.
        """
        self.scorer.train()
        query_loss = word_loss = torch.zeros(())
        for builder, original_questions in batches:
            questions = [*original_questions, *self._pending_copies.pop(builder, ())]
            batch = ScoredBatch(self.scorer, builder, [question.question for question in questions])
            word_loss = word_loss + _compute_word_loss(batch, questions)
            if not skips_search:
                query_loss = query_loss + self._compute_query_loss(builder, batch, questions)
        question_count = sum(len(questions) for _, questions in batches)
        self.optimizer.zero_grad()
        ((query_loss + self.word_loss_weight * word_loss) / question_count).backward()
        torch.nn.utils.clip_grad_norm_(self.scorer.parameters(), _MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.scheduler.step()
        return (word_loss if skips_search else query_loss).item() / question_count

    def _compute_query_loss(
        self, builder: QuestionBuilder, batch: ScoredBatch, questions: Sequence[TrainingQuestion]
    ) -> torch.Tensor:
        """Return the summed loss of `questions`, and make corrupted copies of some."""
        if builder not in self._executors:
            self._executors[builder] = Executor(builder.schema.graph, _MAX_TRAINING_EDGES)
        loss, solved = _compute_marginal_nll(batch, questions, self._executors[builder])
        loss = loss + _compute_direction_loss(batch, questions, solved)
        if builder.schema.is_large:
            loss = loss + _compute_prior_loss(batch, questions, solved)
        self._pending_copies[builder] = [
            copy
            for question in solved
            if self.random.random() < _CORRUPTION_PROBABILITY and (copy := self._corrupt(builder, question))
        ]
        return loss

    def _corrupt(self, builder: QuestionBuilder, original: TrainingQuestion) -> TrainingQuestion | None:
        """Return the question as it would be if the graph lacked one relation or name that its query needs."""
        question, hypothesis = original.question, original.best_correct
        if hypothesis is None or original.target.accepts_rejection:
            return None
        symbols = question.symbols
        is_needed = question.steps.kinds[list(hypothesis.step_ids)] != StepKind.START_TAILS
        used_symbols = question.steps.symbols[list(hypothesis.step_ids)][is_needed].ravel().tolist()
        relations = [symbol for symbol in used_symbols if FIRST_ITEM <= symbol < symbols.first_argument]
        relations = [symbol for symbol in relations if not question.schema.is_class(symbols.get_item(symbol))]
        names = [symbol for symbol in used_symbols if symbol >= symbols.first_argument]
        names = [symbol for symbol in names if symbols.get_argument(symbol).nodes]
        if not relations:
            return None
        symbol = self.random.choice(relations + names)
        if symbol in relations:
            copy = builder.build_question(question.encoded, question.mentions, [symbols.get_item(symbol)])
        else:
            nodes = set(symbols.get_argument(symbol).nodes)
            mentions = [mention for mention in question.mentions if nodes.isdisjoint(mention.nodes)]
            copy = builder.build_question(question.encoded, mentions)
        result = self._executors[builder].execute(question.build_query(hypothesis.step_ids))
        return TrainingQuestion(copy, RejectionTarget(result))


def _compute_word_loss(batch: ScoredBatch, questions: Sequence[TrainingQuestion]) -> torch.Tensor:
    """Return the summed binary cross-entropy of every word with every symbol, and with being skipped."""
    logits = torch.cat([batch.skip_logits[:, None], batch.symbol_logits], 1)
    labels, weights = np.zeros((2, *logits.shape), np.float32)
    for index, question in enumerate(questions):
        if question.word_labels:
            rows = np.vstack([question.word_labels.skip, question.word_labels.symbols])
            labels[index, : len(rows), : rows.shape[1]] = rows
            weights[index, : len(rows), : rows.shape[1]] = question.word_labels.is_labelled
    return functional.binary_cross_entropy_with_logits(
        logits, torch.from_numpy(labels), torch.from_numpy(weights), reduction="sum"
    )


def _compute_direction_loss(
    batch: ScoredBatch, questions: Sequence[TrainingQuestion], solved: Sequence[TrainingQuestion]
) -> torch.Tensor:
    """Return the summed cross-entropy of the directions of the relations in the generated queries.

    Types usually rule out the other direction, so the queries' loss would teach this only for relations within a type.
    """
    rows, term_pairs = [], [np.zeros((0, 2), np.int64)]
    for index, question in enumerate(questions):
        if question in solved and question.best_correct and isinstance(question.target, QueryTarget):
            term_pairs.append(batch.list_direction_terms(index, question.best_correct))
            rows += [index] * len(term_pairs[-1])
    scores = batch.flat_scores[torch.tensor(rows, dtype=torch.long)[:, None], torch.from_numpy(np.vstack(term_pairs))]
    return -scores.log_softmax(1)[:, 0].sum()


def _compute_prior_loss(
    batch: ScoredBatch, questions: Sequence[TrainingQuestion], solved: Sequence[TrainingQuestion]
) -> torch.Tensor:
    """Return the summed binary cross-entropy of whether each item occurs in the best correct query.

    In a large schema, the few queries of a beam would each correct the scores of only one or two relations.
    """
    labels, weights = np.zeros((2, *batch.prior_logits.shape), np.float32)
    for index, question in enumerate(questions):
        if question in solved and question.best_correct:
            rows = question.question.steps.symbols[list(question.best_correct.step_ids)].ravel() - FIRST_ITEM
            labels[index, rows[rows >= 0]] = 1
            weights[index, : len(question.question.symbols.items)] = 1
    return functional.binary_cross_entropy_with_logits(
        batch.prior_logits, torch.from_numpy(labels), torch.from_numpy(weights), reduction="sum"
    )


def _compute_marginal_nll(
    batch: ScoredBatch, questions: Sequence[TrainingQuestion], executor: Executor
) -> tuple[torch.Tensor, list[TrainingQuestion]]:
    """Return the summed loss of the questions for which some outcome is correct, and those with a correct query."""
    rows = [_collect_candidates(batch, index, question, executor) for index, question in enumerate(questions)]
    terms = {index: batch.collect_terms(index, row)[0] for index, row in enumerate(rows) if row}
    shape = (len(rows), max(1, *map(len, rows)))
    term_count = max((row_terms.shape[1] for row_terms in terms.values()), default=1)
    term_indices = np.full((*shape, term_count), batch.padding_index)
    result_classes = np.zeros(shape, np.int64)
    # The last column stands for rejection.
    is_present, is_correct = np.zeros((2, shape[0], shape[1] + 1), bool)
    is_present[:, -1] = True
    is_correct[:, -1] = [question.target.accepts_rejection for question in questions]
    for index, row_terms in terms.items():
        count = len(row_terms)
        term_indices[index, :count, : row_terms.shape[1]] = row_terms
        outcomes = [questions[index].outcomes[hypothesis.step_ids] for hypothesis in rows[index]]
        result_classes[index, :count], is_correct[index, :count] = np.array(outcomes).T
        is_present[index, :count] = True

    scores = batch.flat_scores.gather(1, torch.from_numpy(term_indices).flatten(1)).view(*shape, -1).sum(-1)
    scores = scores + batch.result_scores.gather(1, torch.from_numpy(result_classes))
    has_target = is_correct.any(1)
    scores = torch.cat([scores, batch.rejection_scores[:, None]], 1)[torch.from_numpy(has_target)]
    total, correct = (
        scores.masked_fill(torch.from_numpy(~mask[has_target]), -torch.inf).logsumexp(1)
        for mask in (is_present, is_correct)
    )
    return (total - correct).sum(), [questions[index] for index in np.flatnonzero(is_correct[:, :-1].any(1)).tolist()]


def _collect_candidates(
    batch: ScoredBatch, index: int, question: TrainingQuestion, executor: Executor
) -> list[Hypothesis]:
    """Return the best queries, and the best correct ones if those are not among them. All get their outcomes."""
    cache: dict[q.Query, Result] = {}

    def get_outcome(hypothesis: Hypothesis) -> Outcome | None:
        step_ids = hypothesis.step_ids
        if step_ids not in question.outcomes:
            query = question.question.build_query(step_ids)
            try:
                result = executor.execute(query, cache)
                is_correct = question.target.is_correct(question.question, step_ids, result)
                question.outcomes[step_ids] = Outcome(classify_result(query, result), is_correct)
            except LimitExceededError:
                question.outcomes[step_ids] = None
        return question.outcomes[step_ids]

    def select_correct(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
        correct: list[Hypothesis] = []
        for hypothesis in hypotheses:
            if correct and (
                len(correct) == _MAX_GUIDED_POSITIVES or hypothesis.score < correct[0].score - _NEGATIVE_MARGIN
            ):
                break
            if question.agrees_with_labels(hypothesis) and (outcome := get_outcome(hypothesis)) and outcome.is_correct:
                correct.append(hypothesis)
        return correct

    hypotheses = batch.search(index)
    best_score = hypotheses[0].score if hypotheses else 0
    hypotheses = [one for one in hypotheses if one.score > best_score - _NEGATIVE_MARGIN and get_outcome(one)]
    correct = select_correct(hypotheses)
    if not correct or correct[0].score < best_score - _GUIDED_MARGIN:
        correct += select_correct(_run_guided_search(batch, index, question))
    if correct:
        question.best_correct = max(correct, key=lambda hypothesis: hypothesis.score)
    # A correct query whose anchors contradict the word labels is neither rewarded nor penalized.
    incorrect = [one for one in hypotheses if not (outcome := get_outcome(one)) or not outcome.is_correct]
    return [*{hypothesis.step_ids: hypothesis for hypothesis in correct}.values(), *incorrect]


def _run_guided_search(batch: ScoredBatch, index: int, question: TrainingQuestion) -> list[Hypothesis]:
    """With answers alone, search widely at first, and later among the symbols of the best correct query so far."""
    if not isinstance(question.target, AnswerTarget):
        constraints = question.target.build_constraints(question.question)
        anchor_mask = question.word_labels.anchor_mask if question.word_labels else None
        return batch.search(index, constraints, _GUIDED_BEAM_WIDTH, _GUIDED_COUNT, anchor_mask) if constraints else []
    if question.wide_search_count < _MAX_WIDE_SEARCHES:
        question.wide_search_count += 1
        constraints = question.target.build_constraints(question.question)
        return batch.search(index, constraints, _WIDE_BEAM_WIDTH, _WIDE_COUNT) if constraints else []
    if question.best_correct is None:
        return []
    steps = question.question.steps
    symbol_bits = np.full(len(steps.is_nullable), FORBIDDEN, np.int64)
    used_symbols = steps.symbols[list(question.best_correct.step_ids)]
    symbol_bits[used_symbols[used_symbols != NO_SYMBOL]] = 0
    constraints = SearchConstraints(
        combine_symbol_bits(question.question, symbol_bits), 0, np.ones_like(steps.is_nullable)
    )
    return batch.search(index, constraints, _GUIDED_BEAM_WIDTH, 2 * _GUIDED_COUNT)
