"""Predictions with their evidence, in the format that example.js renders.

A page holds every dev question, so each paragraph, name and hop is interned in `texts`, and examples hold its index.
A path is [score, concept, hop, concept, ...], and a hop is its relations joined by newlines.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import polars as pl

from ..questions.question import Question

MAX_DISPLAYED_PATHS = 7


def select_displayed_paths(paths: pl.DataFrame) -> pl.DataFrame:
    """Return up to MAX_DISPLAYED_PATHS rows of `paths` for each `question`, including the best of each length.

    Lengths are selected round-robin, since a score is a product and favours short paths. Within a length, each pair of
    endpoints gets one path before any gets a second.
    """
    concepts = pl.col("concepts")
    rank = pl.int_range(pl.len())
    keys = paths.with_row_index().select(
        "index", "question", "score", length=concepts.list.len(), first=concepts.list.first(), last=concepts.list.last()
    )
    selected = (
        keys.sort("score", descending=True, maintain_order=True)
        .sort(~pl.struct("question", "length", "first", "last").is_first_distinct(), maintain_order=True)
        .sort(rank.over("question", "length"), maintain_order=True)
        .filter(rank.over("question") < MAX_DISPLAYED_PATHS)
        .sort("question", "length", -pl.col("score"), maintain_order=True)
    )
    return paths[selected["index"]]


class ReportExamples:
    def __init__(self) -> None:
        self.items: list[dict[str, Any]] = []
        self._text_indices: dict[str, int] = {}

    def to_dict(self) -> dict[str, Any]:
        return {"examples": self.items, "texts": list(self._text_indices)}

    def add_example(self, question: Question, prediction: Mapping[str, Any]) -> None:
        """`prediction` has the keys that `ask` returns, and may have the columns of answers.parquet.

        Its `found` is the number of paths from which its `paths` were selected.
        """
        example: dict[str, Any] = {
            "id": question.id,
            "question": question.text,
            "title": self._intern_text(question.title) if question.title else None,
            "paragraph": self._intern_text(question.context) if question.context else None,
            "answer": prediction.get("answer"),
            "confidence": _round_score(prediction.get("confidence")),
            "f1": _round_f1(prediction.get("f1")),
            "hitsAt1": prediction.get("hits_at_1"),
            "inTraining": (prediction.get("counted") is False and prediction.get("f1") is not None) or None,
            "gold": None if question.answers is None else list(dict.fromkeys(text for text, _ in question.answers)),
            "facts": self._intern_texts(fact["text"] for fact in prediction.get("facts") or ()) or None,
            "entities": self._intern_texts(prediction.get("entities") or ()) or None,
            "paths": [self._encode_path(path) for path in prediction.get("paths") or ()] or None,
            "found": prediction.get("found") or None,
        }
        if choices := question.choices:
            example |= {
                "choices": list(zip(choices, self._intern_texts(choices.values()), strict=True)),
                "answer": choices[prediction["label"]],
                "label": prediction["label"],
                "gold": None if question.gold_label is None else [choices[question.gold_label]],
                "key": question.gold_label,
            }
        elif question.context:
            span = (prediction["start"], prediction["end"]) if prediction["answer"] else None
            gold_spans = [(start, start + len(text)) for text, start in question.answers or () if start is not None]
            example |= {"span": span, "goldSpan": span if span in gold_spans else next(iter(gold_spans), None)}
        else:
            example |= self._encode_graph_prediction(prediction)
            example["gold"] = example["gold"] and self._intern_texts(example["gold"])
        self.items.append({key: value for key, value in example.items() if value is not None})

    def _encode_graph_prediction(self, prediction: Mapping[str, Any]) -> dict[str, Any]:
        """`paths` and `conditions` have an item for each of the first `members`, or else of the first `answers`."""
        answers = prediction["answers"]
        members = prediction.get("members")
        # The `text` control has no evidence, and of a very long list only the first items have it.
        evidence = list(takewhile(lambda item: item.get("path"), answers if members is None else members))
        conditions = [
            [self._encode_path({**path, "score": None}) for path in [item["also"], *(item.get("further") or ())]]
            if item.get("also")
            else []
            for item in evidence
        ]
        interpretation = prediction.get("interpretation")
        return {
            "answer": answers[0]["name"] if answers else "",
            "answers": self._intern_texts(answer["name"] for answer in answers),
            "members": None if members is None else self._intern_texts(member["name"] for member in members),
            "wrong": [rank for rank, answer in enumerate(answers) if answer.get("right") is False] or None,
            "marked": any(answer.get("right") is not None for answer in answers) or None,
            "paths": [self._encode_path({**item["path"], "score": item["score"]}) for item in evidence],
            "conditions": conditions if any(conditions) else None,
            "status": prediction.get("status"),
            "interpretation": interpretation and self._intern_text(interpretation),
            "reason": prediction.get("reason"),
            "suggestions": prediction.get("suggestions") or None,
        }

    def _intern_text(self, text: str) -> int:
        return self._text_indices.setdefault(text, len(self._text_indices))

    def _intern_texts(self, texts: Iterable[str]) -> list[int]:
        return [self._intern_text(text) for text in texts]

    def _encode_path(self, path: Mapping[str, Any]) -> Sequence[float | None]:
        texts = [path["concepts"][0]]
        for hop, concept in zip(path["relations"], path["concepts"][1:], strict=True):
            texts += ["\n".join(hop), concept]
        return [_round_score(path["score"]), *self._intern_texts(texts)]


def _round_f1(f1: float | None) -> float | None:
    """Round to three significant digits, so that a small F1 does not become 0, which marks a wrong answer."""
    if f1 is not None and 0 < f1 < 0.1:
        return float(f"{f1:.3g}")
    return _round_score(f1)


def _round_score(score: float | None) -> float | None:
    """Round to three decimals, but never up to 1, which marks a correct answer. A non-finite `score` becomes None."""
    if score is None or not math.isfinite(score):
        return None
    return round(score, 3) if not 0.999 < score < 1 else 0.999
