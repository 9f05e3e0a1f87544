"""Rewrites a question with a suggested name, for the page's "did you mean"."""

import re
from collections.abc import Sequence

from rapidfuzz import fuzz

_WORD = re.compile(r"\w+")
_MAX_EXTRA_WORDS = 1  # a misspelling may split a word of the name in two


def build_corrections(question: str, unused_words: Sequence[str], names: Sequence[str]) -> list[dict[str, str]]:
    """Return {name, question} for each of `names`.

    The name replaces the most similar span of `question` that contains one of `unused_words`.
    """
    words = list(_WORD.finditer(question))
    unused_tokens = set(_WORD.findall(" ".join(unused_words)))
    unused_indices = [index for index, word in enumerate(words) if word[0] in unused_tokens]
    if not unused_indices:
        return []
    corrections = []
    for name in names:
        max_length = len(_WORD.findall(name)) + _MAX_EXTRA_WORDS
        spans = [
            (words[first].start(), words[last].end())
            for index in unused_indices
            for first in range(max(0, index - max_length + 1), index + 1)
            for last in range(index, min(len(words), first + max_length))
        ]
        similarities = [fuzz.ratio(question[start:end].lower(), name.lower()) for start, end in spans]
        start, end = spans[similarities.index(max(similarities))]
        corrections.append({"name": name, "question": question[:start] + name + question[end:]})
    return corrections
