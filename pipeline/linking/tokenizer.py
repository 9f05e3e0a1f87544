"""A rule-based tokenizer, for questions that need only their mentions and no parse."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count

import numpy as np

from ...base.function_words import ALIAS_FUNCTION_WORDS
from ...base.ragged import compute_offsets
from ..graph.names import normalize_text, split_camel_case
from .alias_matcher import CONTENT, FUNCTION_WORD, SEPARATOR, Tokens

# Scripts without spaces are split after each character. Combining marks and Indic vowel signs belong to their word.
_WORD = r"(?:[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+"
_TOKEN = re.compile(rf"\s+|{_WORD}(?:['’](?![sS](?![^\W_])){_WORD})*|['’][sS](?![^\W_])|\S")
_JOINERS = ("-", "_")


def tokenize_texts(texts: Sequence[str]) -> tuple[Tokens, list[str]]:
    """Split `texts` into words, possessive endings, single punctuation marks and runs of whitespace.

    Returns the tokens, and the list of forms that their `form_ids` refer to.
    """
    token_lists = [_TOKEN.findall(text) for text in texts]
    form_ids: dict[str, int] = defaultdict(count().__next__)
    surface_ids = np.fromiter(map(form_ids.__getitem__, chain.from_iterable(token_lists)), np.int32)
    # For each distinct token: its length, its category and the ids of its three forms.
    rows = [
        (len(token), _classify_token(token), *(form_ids[form] for form in _generate_forms(token)))
        for token in list(form_ids)
    ]
    features = np.array(rows, np.int32).reshape(-1, 5)[surface_ids]  # (tokens, 5)
    lengths = features[:, 0]
    token_counts = np.fromiter(map(len, token_lists), np.int64)
    offsets = compute_offsets(token_counts)
    character_offsets = compute_offsets(lengths)
    starts = (character_offsets[:-1] - np.repeat(character_offsets[offsets[:-1]], token_counts)).astype(np.int32)
    tokens = Tokens(
        offsets=offsets.astype(np.int32),
        starts=starts,
        ends=starts + lengths,
        categories=features[:, 1].astype(np.int8),
        form_ids=features[:, 2:].copy(),
    )
    return tokens, list(form_ids)


def _classify_token(token: str) -> int:
    token = normalize_text(token)
    if token.isspace() or token in _JOINERS:
        return SEPARATOR
    is_function_word = token in ALIAS_FUNCTION_WORDS or token == "'s" or token in """.,:;!?'"()[]"""
    return FUNCTION_WORD if is_function_word else CONTENT


def _generate_forms(word: str) -> tuple[str, str, str]:
    """Return the surface form, a guessed lemma and a loose form. The last two undo a regular plural or camel case.

    Both "movies" and "comedies" get both possible singulars, and the alias index decides which exists.
    """
    if len(word) < 4 or word[-1] != "s" or word[-2] == "s":
        return word, word, split_camel_case(word)
    if word.endswith("ies"):
        return word, word[:-1], word[:-3] + "y"
    if word.endswith(("ses", "xes", "zes", "hes", "oes")):
        return word, word[:-1], word[:-2]
    return word, word[:-1], split_camel_case(word)
