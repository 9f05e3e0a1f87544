"""Checks a model's answers to the user's examples, and says why an answer is wrong."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

from ...base.progress import ProgressCallback
from ...bundle.typed_graph import TypedGraph
from .answer import Answer
from .answerer import Answerer
from .example_pool import ExamplePool
from .examples import Example
from .executor import LimitExceededError
from .interpretation import describe_query
from .parser import compute_probabilities
from .supervision import AnswerTarget

_BATCH_SIZE = 256
_MAX_LISTED_ANSWERS = 20


class ValidationRecord(NamedTuple):
    example: Example
    answer: Answer
    probability: float  # of the best guess, before calibration
    is_guess_correct: bool  # whether or not the model refused
    has_correct_query: bool  # whether any search found one

    @property
    def is_correct(self) -> bool:
        return not self.example.answers if self.answer.is_refusal else self.is_guess_correct


def validate_examples(
    answerer: Answerer, pool: ExamplePool, indices: Sequence[int], advance: ProgressCallback
) -> Iterator[ValidationRecord]:
    for batch in batched(indices, _BATCH_SIZE):
        questions = pool.get_questions(batch)
        rankings = answerer.rank([question.question for question in questions if question])
        for index, question in zip(batch, questions, strict=True):
            example = pool.examples[index]
            if question is None:
                yield ValidationRecord(example, answerer.answer([example.text])[0], 0.0, False, False)
                continue
            ranking, target = next(rankings), AnswerTarget(answerer.graph, example)
            answer = answerer.build_answer(question.question, ranking)
            results = [one.result for one in ranking.candidates if not isinstance(one.result, LimitExceededError)]
            yield ValidationRecord(
                example,
                answer,
                compute_probabilities(ranking)[1],
                answer.result is not None and target.matches(answer.result),
                question.best_correct is not None or any(map(target.matches, results)),
            )
        advance(len(batch))


def describe_error(graph: TypedGraph, record: ValidationRecord) -> dict[str, Any]:
    """Return the line of training_errors.jsonl for an example that the model gets wrong."""
    example, answer = record.example, record.answer
    return {
        "id": example.id,
        "question": example.text,
        "answers": list(example.answers or ())[:_MAX_LISTED_ANSWERS],
        "predicted": [] if answer.is_refusal else answer.texts[:_MAX_LISTED_ANSWERS],
        "status": answer.status,
        "interpretation": describe_query(graph, answer.query) if answer.query else None,
        "cause": _find_cause(graph, record),
    }


def _find_cause(graph: TypedGraph, record: ValidationRecord) -> str:
    example, answer = record.example, record.answer
    if not AnswerTarget(graph, example).is_in_graph:
        missing_answer = next(
            text for text, nodes in zip(example.answers or (), example.answer_nodes, strict=True) if not nodes
        )
        return f"the graph has no node named {missing_answer!r}"
    if answer.status == "limit_exceeded":
        return answer.reason
    if not example.answers:
        return "the model finds an answer; other training questions may contradict this one"
    if not record.has_correct_query:
        return "the search found no query that gives exactly these answers"
    if answer.is_refusal:
        return answer.reason
    return "a query gives these answers, but the model prefers another; add similar questions, or check for conflicts"
