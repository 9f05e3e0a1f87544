"""Questions about the knowledge graph: no context and no choices, and an answer is a set of names or a value."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any

from .base import Outcome, Row, Task, check_predictions

_WORD_PATTERN = r"[^\W_]+"
_SIGNIFICANT_DIGITS = 9  # of a fractional number; a sum or an average has rounding errors after them

AnswerKey = str | tuple[float, ...]


class GraphTask(Task):
    """The controls are `text`, which sees only the question, and `shuffled`, which uses shuffled edges."""

    description = "questions about a graph"
    metric = "hits_at_1"
    metric_label = "Hits@1"
    logged_metrics = ("hits_at_1", "f1")
    variants = ("text", "full", "shuffled")
    control_variant = "text"

    def score_example(self, gold: Sequence[str], answer: Sequence[str]) -> float:
        return float(normalize_answer(answer[0]) in _normalize_answers(gold) if answer else not gold)

    def compute_metrics(
        self, gold: Mapping[str, Sequence[str]], predictions: Mapping[str, Sequence[str]]
    ) -> dict[str, float]:
        """Return Hits@1, and the F1 and the exact match of the answer sets, as `normalize_answer` compares them."""
        check_predictions(gold, predictions, list, "a list of names, best first ([] for no answer)")
        predicted = {id: list(map(str, predictions[id])) for id in gold}
        f1_scores = [_compute_f1(gold[id], predicted[id]) for id in gold]
        return {
            "hits_at_1": 100 * fmean(self.score_example(gold[id], predicted[id]) for id in gold),
            "f1": 100 * fmean(f1_scores),
            "exact_match": 100 * fmean(f1 == 1 for f1 in f1_scores),
            "total": len(gold),
        }

    def compute_baseline_metrics(self, labelled: Sequence[Outcome]) -> dict[str, Any]:
        gold = {outcome.answer.id: outcome.gold for outcome in labelled}
        most_common_names = [
            name for name, _ in Counter(name for names in gold.values() for name in names).most_common(1)
        ]
        return {"most_common": self.compute_metrics(gold, dict.fromkeys(gold, most_common_names))}

    def score_generated_text(self, rows: Sequence[Row], gold: Sequence[str], generated_text: str) -> float:
        """The text is correct if it contains a gold answer as whole words."""
        words = _join_words(generated_text)
        names = [*gold, *(answer["text"] for answer in rows[0]["answers"])]
        return float(any(_join_words(name) in words for name in names))

    def build_record(self, outcome: Outcome) -> dict[str, Any]:
        gold_keys = _normalize_answers(outcome.gold or ())
        answers = [
            answer | {"right": None if outcome.gold is None else normalize_answer(answer["name"]) in gold_keys}
            for answer in outcome.answer.details["answers"]
        ]
        record = super().build_record(outcome) | {"text": "".join(outcome.answer.text[:1]), "answers": answers}
        if outcome.gold is not None:
            record["hits_at_1"] = self.score_example(outcome.gold, outcome.answer.text)
            record["f1"] = _compute_f1(outcome.gold, outcome.answer.text)
            record["forced_f1"] = _compute_f1(outcome.gold, outcome.forced.text)
        return record


TASK = GraphTask()


@lru_cache(maxsize=1 << 17)
def normalize_answer(text: str) -> AnswerKey:
    """Return a key that is equal for equal answers.

    Numbers, dates and times compare by value, `true` and `false` equal `yes` and `no`, and names compare without case,
    underscores and extra whitespace.
    """
    from ...bundle.literals import NodeKind, parse_interval  # lazy, so that the other tasks do not import Arrow

    literal = parse_interval(text)
    if literal is None:
        return " ".join(text.replace("_", " ").casefold().split())
    kind, value, _ = literal
    if kind == NodeKind.BOOLEAN:
        return "yes" if value else "no"
    if kind == NodeKind.NUMBER:
        return kind, value if value.is_integer() else float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
    return literal


def resolve_gold_name(answer: str, names: Sequence[str], predicted: Collection[str]) -> str:
    """Return the display name of the concept that the gold `answer` links to, or `answer` if `names` is empty.

    Of several `names`, one that is in `predicted` is preferred. A count such as 3 may also be an alias of a concept,
    so an `answer` that is itself predicted stays as it is.
    """
    predicted_names = (name for name in (answer, *names) if name in predicted)
    return next(predicted_names, names[0]) if names else answer


def _normalize_answers(texts: Iterable[str]) -> set[AnswerKey]:
    return set(map(normalize_answer, texts))


def _compute_f1(gold: Sequence[str], predicted: Sequence[str]) -> float:
    """Return the F1 of two answer sets, from 0 to 1. Two empty sets score 1."""
    gold_keys = _normalize_answers(gold)
    predicted_keys = _normalize_answers(predicted)
    key_count = len(gold_keys) + len(predicted_keys)
    return 2 * len(gold_keys & predicted_keys) / key_count if key_count else 1.0


def _join_words(text: str) -> str:
    """Put a space around every word, so that a substring matches only at word boundaries."""
    return f" {' '.join(re.findall(_WORD_PATTERN, text.casefold()))} "
