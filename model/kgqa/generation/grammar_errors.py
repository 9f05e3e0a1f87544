"""Adds the errors of non-native speakers and machine translation, none of which changes a question's meaning."""

from random import Random

from ..linking.words import AUXILIARY_VERBS

_ARTICLES = ("the", "a", "an")
_REPEATABLE_WORDS = (*_ARTICLES, "is", "are", "of", "in", "that", "which", "what", "with")
_SUBSTITUTES = {
    "in": ("at", "on"), "at": ("in", "on"), "on": ("in", "at"), "of": ("for",),
    "is": ("are",), "are": ("is",), "was": ("were", "is"), "were": ("was", "are"), "has": ("have",), "have": ("has",),
    "does": ("do",), "do": ("does",), "a": ("the",), "an": ("a",), "many": ("much",),
}  # fmt: skip
_QUANTIFIERS = ("least", "most")  # "at least" and "the least" differ only in the preceding word


def add_grammar_error(rng: Random, text: str, protected_words: set[str]) -> str:
    """Drop, replace or repeat one function word of `text` that is not among the lower-case `protected_words`."""
    words = text.split()
    edits: list[tuple[int, list[str]]] = []
    for index, (word, next_word) in enumerate(zip(words, words[1:], strict=False)):
        if word in protected_words or next_word in _QUANTIFIERS:
            continue
        if word in _ARTICLES or (index and word in AUXILIARY_VERBS):  # a leading auxiliary marks a yes/no question
            edits += [(index, [])] * 3
        if word in _SUBSTITUTES:
            edits += [(index, [rng.choice(_SUBSTITUTES[word])])] * 2
        if word in _REPEATABLE_WORDS:
            edits.append((index, [word, word]))
    if not edits:
        return text
    index, replacement = rng.choice(edits)
    return " ".join([*words[:index], *replacement, *words[index + 1 :]])
