"""Multiple choice, with or without a passage."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from ...base.squad_metrics import score_answer
from .base import Outcome, Row, Task, check_predictions

_LABEL_MATCH_SCORE = 2  # above any F1


class ChoiceTask(Task):
    description = "multiple-choice questions"
    metric = "accuracy"
    metric_label = "accuracy"
    logged_metrics = ("accuracy",)
    hint = "; for yes/no questions without answers, set data.columns.choices=yes/no"

    def get_gold(self, rows: Sequence[Row]) -> str | None:
        return next((row["choice"] for row in rows if row["answers"]), None)

    def score_example(self, gold: str, answer: str) -> float:
        return float(answer == gold)

    def compute_metrics(self, gold: Mapping[str, str], predictions: Mapping[str, str]) -> dict[str, float]:
        check_predictions(gold, predictions, str, "a choice's label")
        return {"accuracy": 100 * fmean(predictions[id] == label for id, label in gold.items()), "total": len(gold)}

    def compute_baseline_metrics(self, labelled: Sequence[Outcome]) -> dict[str, Any]:
        return {"chance": {"accuracy": 100 * fmean(1 / outcome.row_count for outcome in labelled)}}

    def build_prompt(self, rows: Sequence[Row]) -> str:
        text = rows[0]["text"]
        passage_start = rows[0]["passage"]
        if passage_start is None:
            question = f"Question: {text}"
        else:
            question = f"Passage: {text[passage_start:]}\nQuestion: {text[:passage_start].strip()}"
        return f"{question}\nChoices: " + " ".join(f"({row['choice']}) {row['paragraph']}" for row in rows)

    def score_generated_text(self, rows: Sequence[Row], gold: str, generated_text: str) -> float:
        """The predicted choice is the one whose label starts the text, or else the one with the highest word F1."""
        label_match = re.match(r"\s*\(?(\w+)(?:[).:]|\s*$)", generated_text)
        match_scores = {row["choice"]: score_answer([row["paragraph"]], generated_text)[1] for row in rows}
        match_scores |= {
            label: _LABEL_MATCH_SCORE
            for label in match_scores
            if label_match and label_match[1].casefold() == label.casefold()
        }
        return float(match_scores[gold] > 0 and max(match_scores, key=match_scores.__getitem__) == gold)


TASK = ChoiceTask()
