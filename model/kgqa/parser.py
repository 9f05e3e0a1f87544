"""Ranks a question's queries: scores its symbols, searches, executes the best queries and scores their results."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch

from . import query as q
from .beam_search import search_queries
from .executor import Executor, LimitExceededError, Result
from .grammar import MAX_STEPS, ROLE_COUNT, Level, ResultClass, StepKind
from .linking.words import AUXILIARY_VERBS
from .question_builder import Question, QuestionBuilder
from .score_terms import DIRECTION_COLUMNS, collect_terms
from .scorer import Scorer, collate_questions, flatten_tables
from .search_tables import ScoreTables, SearchConstraints

BEAM_WIDTH = 40
CANDIDATE_COUNT = 24
_SCORING_BATCH_SIZE = 32
_EXECUTION_MARGIN = 7.0  # a query that trails the best by more has too little probability to be worth executing
_MAX_RIVAL_EDGES = 100_000  # for a query that cannot become the best, and so only affects the confidence
_MASKED_ANCHOR_SCORE = -100.0
_DOUBTFUL_ANCHOR_SCORE = -2.0
_OPEN_QUESTION_WORDS = frozenset(("what", "which", "who", "where", "when", "how", "or", "you", "there", "any"))

StepIds = tuple[int, ...]


class Hypothesis(NamedTuple):
    step_ids: StepIds
    anchors: np.ndarray  # (MAX_STEPS, SLOT_COUNT)
    score: float


class Candidate(NamedTuple):
    hypothesis: Hypothesis
    query: q.Query
    result: Result | LimitExceededError
    score: float  # including that of the result


class Ranking(NamedTuple):
    candidates: list[Candidate]  # best first
    rejection_score: float
    word_scores: np.ndarray  # (positions,) in the best query, or for skipping each word if there is no query
    doubtful_anchors: list[int]  # the positions at which the best query anchors a symbol with a low score


class ScoredBatch:
    """The scorer's output for some questions: tensors for the loss, and views of them for the search."""

    def __init__(self, scorer: Scorer, builder: QuestionBuilder, questions: Sequence[Question]) -> None:
        self.questions = questions
        batch = collate_questions(questions, builder.items.name_vectors, builder.items.is_inverse)
        tables, self.result_scores, self.rejection_scores, *logits = scorer(batch)
        self.symbol_logits, self.skip_logits, self.prior_logits = logits
        self.flat_scores, self._indices = flatten_tables(tables)
        self.padding_index = self._indices.levels[Level.NEUTRAL]  # its score is 0
        self._tables = [
            self._view_tables(row, len(question.word_features))
            for row, question in zip(self.flat_scores.detach().numpy(), questions, strict=True)
        ]

    def search(
        self,
        index: int,
        constraints: SearchConstraints | None = None,
        beam_width: int = BEAM_WIDTH,
        count: int = CANDIDATE_COUNT,
        anchor_mask: np.ndarray | None = None,
    ) -> list[Hypothesis]:
        """`anchor_mask` has the (symbols, positions) that may be aligned."""
        steps, tables = self.questions[index].steps, self._tables[index]
        if anchor_mask is not None:
            tables = tables._replace(unary=tables.unary.copy())
            tables.unary[(*np.nonzero(~anchor_mask), slice(ROLE_COUNT))] = _MASKED_ANCHOR_SCORE
        if constraints is None:
            constraints = SearchConstraints(np.zeros(len(steps.kinds), np.int64), 0, np.ones_like(steps.is_nullable))
        step_ids, anchors, scores = search_queries(tables, steps, constraints, beam_width, count)
        return [
            Hypothesis(tuple(step_id for step_id in row if step_id >= 0), row_anchors, score)
            for row, row_anchors, score in zip(step_ids.tolist(), anchors, scores.tolist(), strict=True)
        ]

    def collect_terms(self, index: int, hypotheses: Sequence[Hypothesis]) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices into `flat_scores[index]` of each hypothesis's terms, and its words' scores."""
        step_ids = np.array([ids + (-1,) * (MAX_STEPS - len(ids)) for ids, _, _ in hypotheses], np.int32)
        anchors = np.stack([hypothesis.anchors for hypothesis in hypotheses])
        return collect_terms(self._tables[index], self._indices, self.questions[index].steps, step_ids, anchors)

    def list_direction_terms(self, index: int, hypothesis: Hypothesis) -> np.ndarray:
        """Return (relations, 2) indices into `flat_scores[index]`: of each direction's term, and of its opposite."""
        terms = self.collect_terms(index, [hypothesis])[0][0, DIRECTION_COLUMNS]
        terms = terms[terms != self.padding_index]
        first_index = self._indices.directions.flat[0]
        return np.column_stack([terms, first_index + ((terms - first_index) ^ 1)])

    def rank(self, index: int, executor: Executor) -> Ranking:
        question, result_scores = self.questions[index], self.result_scores[index].tolist()
        candidates: list[Candidate] = []
        cache: dict[q.Query, Result] = {}
        best_score = -np.inf
        rival_executor = executor.with_max_edges(_MAX_RIVAL_EDGES)
        for hypothesis in self.search(index, _require_yes_or_no(question)):
            if hypothesis.score < best_score - _EXECUTION_MARGIN:
                break
            query = question.build_query(hypothesis.step_ids)
            result: Result | LimitExceededError
            try:
                result = (executor if hypothesis.score > best_score else rival_executor).execute(query, cache)
                result_class = classify_result(query, result)
            except LimitExceededError as error:
                result, result_class = error, ResultClass.MANY
            candidates.append(Candidate(hypothesis, query, result, hypothesis.score + result_scores[result_class]))
            best_score = max(best_score, candidates[-1].score)
        candidates.sort(key=lambda candidate: -candidate.score)
        rejection_score = self.rejection_scores[index].item()
        if not candidates:
            return Ranking([], rejection_score, self._tables[index].skip, [])
        best = candidates[0].hypothesis
        word_scores = self.collect_terms(index, [best])[1][0]
        return Ranking(candidates, rejection_score, word_scores, self._find_doubtful_anchors(index, best))

    def _find_doubtful_anchors(self, index: int, hypothesis: Hypothesis) -> list[int]:
        steps, step_ids = self.questions[index].steps, list(hypothesis.step_ids)
        anchors = hypothesis.anchors[: len(step_ids)]
        scores = self._tables[index].unary[steps.symbols[step_ids], anchors, steps.roles[step_ids]]
        return anchors[(anchors > 0) & (scores < _DOUBTFUL_ANCHOR_SCORE)].tolist()

    def _view_tables(self, row: np.ndarray, position_count: int) -> ScoreTables:
        tables = ScoreTables(*(row[table.flat[0] :][: table.size].reshape(table.shape) for table in self._indices))
        return tables._replace(skip=tables.skip[:position_count])


def rank_queries(
    scorer: Scorer, builder: QuestionBuilder, executor: Executor, questions: Sequence[Question]
) -> Iterator[Ranking]:
    """Score `questions` in batches, but execute each one's queries only when its ranking is requested."""
    scorer.eval()
    for question_batch in batched(questions, _SCORING_BATCH_SIZE):
        with torch.no_grad():
            batch = ScoredBatch(scorer, builder, question_batch)
        for index in range(len(question_batch)):
            yield batch.rank(index, executor)


def _require_yes_or_no(question: Question) -> SearchConstraints | None:
    """Return constraints for a question that starts with an auxiliary verb and cannot be a request or a choice."""
    first_word, *other_words = (word.text.lower() for word in question.encoded.words)
    if first_word not in AUXILIARY_VERBS or not _OPEN_QUESTION_WORDS.isdisjoint(other_words):
        return None
    steps = question.steps
    return SearchConstraints((steps.kinds == StepKind.EXISTS).astype(np.int64), 1, np.ones_like(steps.is_nullable))


def classify_result(query: q.Query, result: Result) -> ResultClass:
    if not isinstance(result, np.ndarray):
        return ResultClass.VALUE if result else ResultClass.ZERO
    start = query[0]
    is_start = isinstance(start, q.StartAtNodes) and len(result) == len(start.nodes) and start.nodes == tuple(result)
    is_self_loop = is_start and sum(isinstance(step, q.Follow) for step in query) == 1
    if is_start and not is_self_loop:
        return ResultClass.START
    return ResultClass(min(len(result), ResultClass.MANY))


def get_result_key(result: Result | LimitExceededError) -> object:
    """Return a hashable value that is equal for equal results. An unknown result equals no other."""
    if isinstance(result, LimitExceededError):
        return result
    return result.astype(np.int32).tobytes() if isinstance(result, np.ndarray) else (type(result), str(result))


def compute_probabilities(ranking: Ranking) -> tuple[Candidate | None, float, float]:
    """Return the best query of the most probable result, that result's probability, and that of rejection."""
    scores = np.array([*(candidate.score for candidate in ranking.candidates), ranking.rejection_score])
    probabilities = np.exp(scores - np.logaddexp.reduce(scores)).tolist()
    totals: dict[object, float] = {}
    best_candidates: dict[object, Candidate] = {}
    for candidate, probability in zip(ranking.candidates, probabilities, strict=False):
        key = get_result_key(candidate.result)
        totals[key] = totals.get(key, 0) + probability
        best_candidates.setdefault(key, candidate)
    if not totals:
        return None, 0.0, 1.0
    best_key = max(totals, key=totals.__getitem__)
    return best_candidates[best_key], totals[best_key], probabilities[-1]
