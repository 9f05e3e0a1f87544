"""The arrays that the search reads: a question's scores, its proposed steps, and constraints on its queries.

A symbol is an operator, a relation, a class or a mention. Position 0 stands for no word, and the words follow it. Every
score is a penalty of at most 0, so a query that explains every word perfectly scores 0.
"""

from typing import NamedTuple

import numpy as np

NO_SYMBOL = -1
FORBIDDEN = -1  # in SearchConstraints.step_bits
DISTANCE_BUCKET_COUNT = 4
NEGATIVE_INFINITY = -1e30  # finite, so that sums and differences of scores are never NaN


class ScoreTables(NamedTuple):
    """The scores for one question. `collect_terms` takes the same tables filled with flat indices."""

    unary: np.ndarray  # (symbols, positions, heads) anchoring in each role, then attaching a further word
    skip: np.ndarray  # (positions,) leaving a word unexplained
    arcs: np.ndarray  # (2 * roles, positions, positions) from the set's head word, then from within the step
    directions: np.ndarray  # (symbols, positions, 2) following a relation from a word before its anchor, or after
    transitions: np.ndarray  # (kinds + 1, kinds + 1)
    levels: np.ndarray  # (levels,)
    distances: np.ndarray  # (DISTANCE_BUCKET_COUNT,) between an attached word and its symbol's anchor


class StepTable(NamedTuple):
    kinds: np.ndarray  # (steps,)
    symbols: np.ndarray  # (steps, slots), NO_SYMBOL in an unused slot
    roles: np.ndarray  # (steps, slots)
    input_symbols: np.ndarray  # (steps,) must be compatible with the set's type; NO_SYMBOL for any type
    output_symbols: np.ndarray  # (steps,) the set's new type; NO_SYMBOL keeps it
    argument_levels: np.ndarray  # (steps,) the Level of the mention with the relation
    is_commutative: np.ndarray  # (steps,) such steps are searched in one order only
    compatibility: np.ndarray  # (symbols, symbols) the Level of a symbol after a type
    mention_masks: np.ndarray  # (symbols,) the bits of a mention's positions, and 0 for any other symbol
    mention_anchors: np.ndarray  # (symbols,)
    is_nullable: np.ndarray  # (symbols,) whether it may be aligned with no word


class SearchConstraints(NamedTuple):
    step_bits: np.ndarray  # (steps,) FORBIDDEN, or the bits of `required_bits` that the step supplies
    required_bits: int
    is_final_type: np.ndarray  # (symbols,) whether a query may end in a set of this type
