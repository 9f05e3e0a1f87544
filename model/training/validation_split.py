"""Holds out training questions to select the epoch and the threshold, so that dev is not used for selection."""

import math
import zlib

import numpy as np

from ...bundle.bundle import Bundle
from ...bundle.shard import compute_question_offsets
from ..tasks.registry import get_task

_MIN_VALIDATION_QUESTIONS = 30  # selecting on fewer is worse than not selecting


def compute_validation_mask(bundle: Bundle, fraction: float, answerable: np.ndarray | None = None) -> np.ndarray:
    """Return a mask of about `fraction` of the training questions, the same for every seed and variant.

    It takes whole articles, since questions on one article share its facts, or paragraphs if no article fits.
    Given `answerable`, questions with an answer (1) and without (0) are both held out, if there are both.
    """
    article_keys, paragraph_keys = [], []
    for shard in bundle.iter_shards("train", "paragraphs", "questions"):
        coarse_keys, fine_keys = get_task(bundle.task).get_group_keys(shard, compute_question_offsets(shard)[:-1])
        article_keys.append(_hash_texts(coarse_keys))
        paragraph_keys.append(_hash_texts(fine_keys))
    key_levels = [np.concatenate(article_keys), np.concatenate(paragraph_keys)]
    question_count = len(key_levels[0])
    validation_mask = _select_groups(
        key_levels, np.ones(question_count, bool), round(fraction * question_count), _MIN_VALIDATION_QUESTIONS
    )
    if answerable is None or not validation_mask.any():
        return validation_mask
    for class_mask in (answerable == 0, answerable == 1):
        # Whole articles can almost omit a class. It is then filled up to `fraction` from smaller groups.
        target_count = math.ceil(fraction * class_mask.sum())
        selected_count = int((class_mask & validation_mask).sum())
        if selected_count < target_count / 2:
            finer_levels = [key_levels[1], np.arange(question_count)]
            validation_mask |= _select_groups(
                finer_levels, class_mask & ~validation_mask, target_count - selected_count, 1
            )
    return validation_mask


def _select_groups(
    key_levels: list[np.ndarray], eligible_mask: np.ndarray, target_count: int, min_count: int
) -> np.ndarray:
    """Return a mask of whole groups with up to `target_count` of the questions in `eligible_mask`.

    The groups come from the first of `key_levels` that yields at least `min_count`, and half of `target_count`.
    """
    for keys in key_levels:
        unique_keys, group_ids = np.unique(keys, return_inverse=True)
        is_selected = np.zeros(len(unique_keys), bool)
        remaining_count = target_count
        is_small = np.bincount(group_ids) <= len(keys) / 2
        group_sizes = np.bincount(group_ids[eligible_mask], minlength=len(unique_keys)) * is_small
        for group_id, size in enumerate(group_sizes.tolist()):
            if 0 < size <= remaining_count:
                is_selected[group_id] = True
                remaining_count -= size
        if target_count - remaining_count >= max(min_count, target_count / 2):
            return is_selected[group_ids]
    return np.zeros(len(eligible_mask), bool)


def _hash_texts(texts: list[str]) -> np.ndarray:
    return np.array([zlib.crc32(text.encode()) for text in texts], np.uint32)
