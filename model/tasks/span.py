"""Questions on a paragraph: the answer is a span of it, or there is none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from ...base.squad_metrics import score_answer
from .base import Outcome, Row, Task, check_predictions

if TYPE_CHECKING:
    from ...bundle.shard import Shard


class SpanTask(Task):
    description = "questions on a paragraph"
    metric = "f1"
    metric_label = "F1"
    logged_metrics = ("f1", "exact", "AvNA")

    def score_example(self, gold: Sequence[str], answer: str) -> float:
        return score_answer(gold, answer)[1]

    def compute_metrics(self, gold: Mapping[str, Sequence[str]], predictions: Mapping[str, str]) -> dict[str, float]:
        """Return the official SQuAD 2.0 metrics, and AvNA: the accuracy of the answer / no-answer decision.

        As in the official script, the HasAns and NoAns keys are present only if there are such questions.
        """
        check_predictions(gold, predictions, str, 'a string ("" for no answer)')
        scores = {id: score_answer(answers, predictions[id]) for id, answers in gold.items()}
        groups = {
            "": list(gold),
            "HasAns_": [id for id in gold if gold[id]],
            "NoAns_": [id for id in gold if not gold[id]],
        }
        metrics: dict[str, float] = {}
        for prefix, ids in groups.items():
            if ids:
                metrics[f"{prefix}exact"] = 100 * fmean(scores[id][0] for id in ids)
                metrics[f"{prefix}f1"] = 100 * fmean(scores[id][1] for id in ids)
                metrics[f"{prefix}total"] = len(ids)
        metrics["AvNA"] = 100 * fmean(bool(gold[id]) == bool(predictions[id].strip()) for id in gold)
        return metrics

    def compute_baseline_metrics(self, labelled: Sequence[Outcome]) -> dict[str, Any]:
        gold = {outcome.answer.id: outcome.gold for outcome in labelled}
        return {"always_abstain": self.compute_metrics(gold, dict.fromkeys(gold, ""))}

    def build_prompt(self, rows: Sequence[Row]) -> str:
        question = f"{super().build_prompt(rows)} (If the paragraph does not say, write unanswerable.)"
        return f"Paragraph: {rows[0]['paragraph']}\n{question}"

    def score_generated_text(self, rows: Sequence[Row], gold: Sequence[str], generated_text: str) -> float:
        return self.score_example(gold, "" if "unanswerable" in generated_text.lower() else generated_text)

    def get_group_keys(self, shard: Shard, first_rows: np.ndarray) -> tuple[list[str], list[str]]:
        paragraphs = shard["paragraphs"].take(shard["questions"]["paragraph"])
        return paragraphs["title"].fill_null("").to_pylist(), paragraphs["text"].to_pylist()

    def compute_slices(self, answers: Mapping[str, np.ndarray]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        is_answerable = answers["answerable"]
        f1 = answers["f1"]
        is_decision_correct = (answers["text"] != "") == is_answerable
        return {
            "HasAns": (is_answerable, f1),
            "NoAns": (~is_answerable, f1),
            "forced": (is_answerable, answers["forced_f1"]),
            "AvNA": (np.ones_like(is_answerable), is_decision_correct),
        }


TASK = SpanTask()
