"""Answers questions from a graph, or says why it does not."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, groupby
from pathlib import Path

from ...base.errors import KgebertError
from ...bundle.literals import format_number
from ...bundle.typed_graph import TypedGraph
from ..settings import DEFAULT_TEXT_ENCODER
from .ambiguity import describe_namesake, find_namesakes
from .answer import Answer
from .executor import Executor, LimitExceededError, Result
from .grammar import MAX_WORDS
from .linking.words import FUNCTION_WORDS, split_words
from .parser import Ranking, compute_probabilities, rank_queries
from .question_builder import Question
from .storage import Model, create_model, has_pretrained_weights, load_model
from .vetoes import find_vetoed_positions

_ENCODING_BATCH_SIZE = 512
_MAX_REJECTION_PROBABILITY = 0.6
_MIN_CONFIDENCE = 0.2
_UNUSED_WORD_SCORE = -1.5
_SUGGESTION_COUNT = 5


class Answerer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.graph = model.builder.schema.graph
        self.linker = model.builder.linker
        self.executor = Executor(self.graph)

    @classmethod
    def load(cls, model_directory: Path, graph: TypedGraph) -> "Answerer":
        return cls(load_model(model_directory, graph))

    @classmethod
    def load_pretrained(
        cls, graph: TypedGraph, encoder: str, synonyms: Mapping[str, Sequence[str]] | None = None
    ) -> "Answerer":
        """Return an answerer with the shipped weights, and no training on `graph`."""
        if not has_pretrained_weights(encoder):
            raise KgebertError(f"only {DEFAULT_TEXT_ENCODER} answers without training, not {encoder}; train a model")
        return cls(create_model(graph, encoder, synonyms or {}))

    def answer(self, questions: Sequence[str], always_answer: bool = False) -> list[Answer]:
        """With `always_answer`, the status is not_understood only if there is no query at all."""
        return list(self.iter_answers(questions, always_answer))

    def iter_answers(self, questions: Sequence[str], always_answer: bool = False) -> Iterator[Answer]:
        for texts in batched(questions, _ENCODING_BATCH_SIZE):
            built_questions = self.model.builder.build_questions(texts)
            rankings = self.rank(list(filter(None, built_questions)))
            for text, question in zip(texts, built_questions, strict=True):
                yield (
                    self.build_answer(question, next(rankings), always_answer) if question else _refuse_by_length(text)
                )

    def rank(self, questions: Sequence[Question]) -> Iterator[Ranking]:
        return rank_queries(self.model.scorer, self.model.builder, self.executor, questions)

    def build_answer(self, question: Question, ranking: Ranking, always_answer: bool = False) -> Answer:
        best, probability, rejection_probability = compute_probabilities(ranking)
        confidence = self.model.calibration.apply(probability)
        is_doubtful = rejection_probability > _MAX_REJECTION_PROBABILITY or confidence < _MIN_CONFIDENCE
        vetoed_positions = (
            find_vetoed_positions(question, best, ranking.doubtful_anchors, self.model.missing_verbs) if best else []
        )
        if vetoed_positions:
            confidence = min(confidence, _MIN_CONFIDENCE)
        is_refused = best is None or ((is_doubtful or bool(vetoed_positions)) and not always_answer)
        phrases = _group_words(question, vetoed_positions + _find_unused_positions(question, ranking, is_refused))
        unused_words = [word for phrase in phrases for word in phrase]
        if best is None:
            suggestions, reason = self._explain_refusal(phrases)
            return Answer("not_understood", 0.0, unused_words=unused_words, suggestions=suggestions, reason=reason)
        if isinstance(best.result, LimitExceededError):
            return Answer("limit_exceeded", 0.0, best.query, reason=str(best.result))

        guess = (confidence, best.query, best.result, format_result(self.graph, best.result), unused_words)
        if is_refused:
            return Answer("not_understood", *guess, *self._explain_refusal(phrases))
        if namesakes := find_namesakes(self.executor, question, ranking, best):
            descriptions = [describe_namesake(self.graph, node) for node in namesakes]
            return Answer("ambiguous", *guess, descriptions, f"a name in the question fits {len(namesakes)} nodes")
        if not guess[3]:
            return Answer("empty", *guess, reason="the graph has no such fact")
        return Answer("answered", *guess)

    def _explain_refusal(self, phrases: Sequence[Sequence[str]]) -> tuple[list[str], str]:
        """Return the suggested names and the reason, for the `phrases` that the best query does not explain."""
        suggestions, known_names, unknown_phrases = [], [], []
        for text in map(" ".join, phrases):
            names = self.linker.suggest_names(text, _SUGGESTION_COUNT)
            if text.casefold() in map(str.casefold, names):
                known_names.append(f'"{text}"')
            else:
                unknown_phrases.append(f'"{text}"')
                suggestions += names
        if unknown_phrases:
            reason = "these words were not understood: " + ", ".join(unknown_phrases)
        elif known_names:
            reason = f"the graph has {', '.join(known_names)}, but no related fact that fits the question"
        else:
            reason = "no query on this graph fits the question"
        return list(dict.fromkeys(suggestions))[:_SUGGESTION_COUNT], reason


def format_result(graph: TypedGraph, result: Result) -> list[str]:
    if isinstance(result, bool):
        return ["yes" if result else "no"]
    if isinstance(result, float):
        return [format_number(result)]
    return list(dict.fromkeys(graph.adjacency.names.take(result).to_pylist()))


def _refuse_by_length(text: str) -> Answer:
    if word_count := len(split_words(text)):
        reason = f"the question has {word_count:,} words, above the limit of {MAX_WORDS}"
        return Answer("limit_exceeded", 0.0, reason=reason)
    return Answer("not_understood", 0.0, reason="the question has no words")


def _find_unused_positions(question: Question, ranking: Ranking, is_refused: bool) -> list[int]:
    """Return the positions of the content words that the best query does not explain."""
    threshold = _UNUSED_WORD_SCORE / 2 if is_refused else _UNUSED_WORD_SCORE
    # After a refusal, these include a word that was taken for a relation which it does not name.
    doubtful_anchors = ranking.doubtful_anchors if is_refused else []
    return [
        position
        for position, word in enumerate(question.encoded.words, 1)
        if (ranking.word_scores[position] < threshold or position in doubtful_anchors)
        and word.text.lower() not in FUNCTION_WORDS
    ]


def _group_words(question: Question, positions: Sequence[int]) -> list[list[str]]:
    """Return the words at `positions`, in runs of adjacent ones."""
    runs = groupby(enumerate(question.encoded.words, 1), lambda item: item[0] in positions)
    return [[word.text for _, word in run] for is_selected, run in runs if is_selected]
