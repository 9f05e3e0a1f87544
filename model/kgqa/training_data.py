"""Builds training questions from those that the generator writes, and labels the words of training questions."""

from collections.abc import Mapping, Sequence

from .executor import Executor, LimitExceededError
from .generation.generator import generate_questions
from .learner import TrainingQuestion
from .linking.words import is_function_word
from .query import ExcludeStart, Query
from .question_builder import QuestionBuilder
from .supervision import QueryTarget, RejectionTarget, list_query_symbols
from .word_alignment import align_words


def build_generated_questions(
    builder: QuestionBuilder,
    count: int,
    seed: int,
    vocabulary: Mapping[str, Sequence[str]],
    near_miss_factor: float = 1,
) -> list[TrainingQuestion]:
    executor = Executor(builder.schema.graph)
    generated = generate_questions(builder.schema.graph, count, seed, vocabulary, near_miss_factor)
    training_questions = []
    for (_, query), question in zip(generated, builder.build_questions([text for text, _ in generated]), strict=True):
        if question is None:
            continue
        try:
            target = QueryTarget(question, query, executor.execute(query)) if query else RejectionTarget()
        except LimitExceededError:
            continue
        training_questions.append(TrainingQuestion(question, target))
    return training_questions


def excludes_start(question: TrainingQuestion) -> bool:
    """Whether `question` was generated from a query that leaves out the nodes at which it starts."""
    return isinstance(question.target, QueryTarget) and ExcludeStart() in question.target.query


def add_word_labels(questions: Sequence[TrainingQuestion]) -> None:
    """Set the `word_labels` of the `questions` that were generated from a query, or for which a search found one."""
    symbols_by_question = {
        question: symbols
        for question in questions
        if (query := _get_known_query(question)) and (symbols := list_query_symbols(question.question, query))
    }
    pairs = [(question.question, symbols) for question, symbols in symbols_by_question.items()]
    for question, labels in zip(symbols_by_question, align_words(pairs), strict=True):
        if not isinstance(question.target, QueryTarget):
            labels.anchor_mask[:] = True  # a better query may still be found
            # A few similar examples would tie "did" to their relation, at the cost of yes/no questions.
            labels.is_labelled[1:] = [not is_function_word(word) for word in question.question.encoded.words]
        question.word_labels = labels


def _get_known_query(question: TrainingQuestion) -> Query | None:
    """Of a query that a search found, a step is left out if it has only an operator, and that is implicit."""
    if isinstance(question.target, QueryTarget):
        return question.target.query
    if question.best_correct is None or question.target.accepts_rejection:
        return None
    query = question.question.build_query(question.best_correct.step_ids)
    steps = zip(query, question.best_correct.anchors, strict=False)
    return tuple(step for step, anchors in steps if anchors.any() or not isinstance(step, ExcludeStart))
