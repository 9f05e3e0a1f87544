"""Exact match and token F1, as the official SQuAD evaluation script computes them."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_PUNCTUATION_REMOVAL_TABLE = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def score_answer(answers: Sequence[str], prediction: str) -> tuple[float, float]:
    """Return the exact match and F1 of `prediction`, from 0 to 1, each as the maximum over the gold `answers`."""
    predicted_tokens = _tokenize_answer(prediction)
    gold_token_lists = [tokens for tokens in map(_tokenize_answer, answers) if tokens] or [[]]
    exact_match = float(predicted_tokens in gold_token_lists)
    return exact_match, max(_compute_f1(gold_tokens, predicted_tokens) for gold_tokens in gold_token_lists)


def _tokenize_answer(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_PUNCTUATION_REMOVAL_TABLE)).split()


def _compute_f1(gold_tokens: list[str], predicted_tokens: list[str]) -> float:
    if not gold_tokens or not predicted_tokens:
        return float(gold_tokens == predicted_tokens)
    overlap_count = (Counter(gold_tokens) & Counter(predicted_tokens)).total()
    return 2 * overlap_count / (len(gold_tokens) + len(predicted_tokens))
