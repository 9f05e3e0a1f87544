"""Normalizes tokens as conceptnet5 normalizes the text that becomes a concept's name.

It folds case, splits at punctuation and removes "a", "an" and "the", so "read a book" is `read_book` and "St. Louis" is
`st_louis`. It also removes a leading "to", which needs no rule here, because a mention may start at any token. It would
join words across a comma or a sentence's end too; running text is not, since such words are not one phrase.
"""

import re
from collections.abc import Sequence

import numpy as np

from ...base.ragged import compute_offsets, compute_segment_ids
from ..graph.alias_index import FLAG_CONCEPTNET, AliasTable
from .alias_matcher import SEPARATOR, SURFACE_FORM, Tokens, match_aliases

_DROPPED_TOKENS = frozenset({"a", "an", "the", "&"})
_JOINING_MARKS = frozenset({"/", "–"})  # they join two words only where no space precedes them
_INNER_MARK = re.compile(r"(?<=\w)[&/–](?=\w)")
_ABBREVIATION_PERIOD = re.compile(r"^([^\W\d]+)\.$")


def add_normalized_mentions(
    table: AliasTable, tokens: Tokens, forms: Sequence[str], lenient: bool, mentions: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add the ConceptNet matches of the normalized tokens to `mentions` and `offsets`, from `match_aliases`."""
    normalized_forms = [_normalize_form(form) for form in forms]
    normalized_tokens = _mark_separators(tokens, normalized_forms)
    new_mentions, new_offsets = match_aliases(
        table, normalized_tokens, normalized_forms, lenient, required_flags=FLAG_CONCEPTNET
    )

    rows = np.concatenate([mentions, new_mentions])
    text_indices = np.concatenate([compute_segment_ids(np.diff(offsets)), compute_segment_ids(np.diff(new_offsets))])
    text_and_start = text_indices << 32 | rows[:, 0]
    end_and_concept = rows[:, 1].astype(np.int64) << 32 | rows[:, 2]
    order = np.lexsort((end_and_concept, text_and_start))
    is_first_copy = (np.diff(text_and_start[order], prepend=-1) | np.diff(end_and_concept[order], prepend=-1)) != 0
    distinct = order[is_first_copy]
    mention_counts = np.bincount(text_indices[distinct], minlength=len(offsets) - 1)
    return rows[distinct], compute_offsets(mention_counts).astype(np.int32)


def _normalize_form(form: str) -> str:
    folded = form.casefold()
    if folded.isalnum():
        return folded
    return _ABBREVIATION_PERIOD.sub(r"\1", _INNER_MARK.sub("_", folded))


def _mark_separators(tokens: Tokens, normalized_forms: Sequence[str]) -> Tokens:
    surfaces = tokens.form_ids[:, SURFACE_FORM]
    is_dropped = np.array([form in _DROPPED_TOKENS for form in normalized_forms], bool)[surfaces]
    is_mark = np.array([form in _JOINING_MARKS for form in normalized_forms], bool)[surfaces]
    # Whitespace tokens are separators already, and do not count as the word before a mark.
    follows_word = (np.roll(tokens.ends, 1) == tokens.starts) & (np.roll(tokens.categories, 1) != SEPARATOR)
    categories = tokens.categories.copy()
    categories[is_dropped | (is_mark & follows_word)] = SEPARATOR
    return tokens._replace(categories=categories)
