"""Metrics of predictions. Dev questions that are also in training are excluded from them."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from ..bundle.bundle import Bundle
from ..bundle.shard import group_question_rows
from .tasks.base import Outcome, Task
from .tasks.registry import get_task


def compute_metrics(task: Task, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    if not (labelled := [outcome for outcome in outcomes if outcome.gold is not None]):
        return {}
    gold = {outcome.answer.id: outcome.gold for outcome in labelled}
    predictions = {outcome.answer.id: outcome.answer.text for outcome in labelled}
    return task.compute_metrics(gold, predictions) | task.compute_baseline_metrics(labelled)


def get_dev_metrics(bundle: Bundle, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    _, metrics = compute_dev_metrics(bundle, outcomes)
    return metrics


def compute_dev_metrics(bundle: Bundle, outcomes: Sequence[Outcome]) -> tuple[list[bool], dict[str, Any]]:
    """Return whether each outcome is counted, and the metrics of those that are."""
    counted_mask, overlap_metrics = compute_counted_mask(
        bundle, np.array([outcome.gold is not None for outcome in outcomes])
    )
    metrics = compute_metrics(get_task(bundle.task), list(compress(outcomes, counted_mask)))
    return counted_mask.tolist(), metrics and metrics | overlap_metrics


def compute_counted_mask(
    bundle: Bundle, labelled: np.ndarray, is_trained: bool = True
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the mask of the `labelled` dev questions that are not in training, and the overlap metrics.

    If all of them are in training, all are counted, and `training_score` is true.
    """
    train_hashes = set(_hash_questions(bundle, "train") if is_trained else ())
    seen_mask = labelled & [question_hash in train_hashes for question_hash in _hash_questions(bundle, "dev")]
    is_all_seen = bool(np.array_equal(seen_mask, labelled))
    counted_mask = labelled if is_all_seen else labelled & ~seen_mask
    return counted_mask, {"seen_in_training": int(seen_mask.sum()), "training_score": is_all_seen}


def _hash_questions(bundle: Bundle, split: str) -> list[int]:
    """Hash each question with its paragraph or choices, ignoring id, case, whitespace and choice order."""
    hashes = []
    for shard in bundle.iter_shards(split, "paragraphs", "questions") if bundle.count_questions(split) else ():
        text_hashes = {
            text: hash("".join(text.casefold().split()))
            for name in shard.tables
            for text in shard[name]["text"].to_pylist()
        }
        hashes += [
            hash((text_hashes[rows[0]["text"]], *sorted(text_hashes[row["paragraph"]] for row in rows)))
            for rows in group_question_rows(shard)
        ]
    return hashes
