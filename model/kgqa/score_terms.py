"""Lists the table entries whose sum is a query's score, so that the loss can add them up with gradients."""

import numpy as np

from ...base.jit import inlined, kernel
from .beam_search import advance_type, find_ending_role, find_source_side
from .grammar import ATTACH_HEAD, BOUNDARY_KIND, MAX_STEPS, ROLE_COUNT, SLOT_COUNT, Level
from .search_tables import NO_SYMBOL, ScoreTables, StepTable
from .step_alignment import get_distance_bucket

_TERMS_PER_STEP = 4 + 2 * SLOT_COUNT
_ENDING_COLUMN = MAX_STEPS * _TERMS_PER_STEP
DIRECTION_COLUMNS = slice(_TERMS_PER_STEP - 1, _ENDING_COLUMN, _TERMS_PER_STEP)  # the last term of each step
_FIRST_WORD_COLUMN = _ENDING_COLUMN + 1  # position 0 is no word, so its two columns hold terms of the ending too


def collect_terms(
    tables: ScoreTables, indices: ScoreTables, steps: StepTable, step_ids: np.ndarray, anchors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat `indices` of each query's terms, and its (queries, positions) scores for unanchored words.

    The first array is (queries, terms). An unused column has the index of Level.NEUTRAL, whose score is 0.
    """
    position_count = len(tables.skip)
    terms = np.full((len(step_ids), _FIRST_WORD_COLUMN + 2 * position_count), indices.levels[Level.NEUTRAL])
    word_scores = np.zeros((len(step_ids), position_count), np.float32)
    _fill_terms(tables, indices, steps, step_ids, anchors, terms, word_scores)
    return terms, word_scores


@kernel
def _fill_terms(
    tables: ScoreTables,
    indices: ScoreTables,
    steps: StepTable,
    step_ids: np.ndarray,
    anchors: np.ndarray,
    terms: np.ndarray,
    word_scores: np.ndarray,
) -> None:
    for query in range(len(step_ids)):
        mask = _fill_step_terms(indices, steps, step_ids[query], anchors[query], terms[query])
        for position in range(1, len(tables.skip)):
            if mask >> position & 1:
                continue
            score, symbol, bucket = _find_attachment(tables, steps, step_ids[query], anchors[query], position)
            word_scores[query, position] = score
            column = _FIRST_WORD_COLUMN + 2 * position
            if symbol == NO_SYMBOL:
                terms[query, column] = indices.skip[position]
            else:
                terms[query, column] = indices.unary[symbol, position, ATTACH_HEAD]
                terms[query, column + 1] = indices.distances[bucket]


@inlined
def _fill_step_terms(
    indices: ScoreTables, steps: StepTable, step_ids: np.ndarray, anchors: np.ndarray, terms: np.ndarray
) -> int:
    """Return the mask of the anchored positions."""
    set_type, head_position, kind, mask = 0, 0, BOUNDARY_KIND, 0
    for depth in range(MAX_STEPS):
        step, column = step_ids[depth], depth * _TERMS_PER_STEP
        if step < 0:
            break
        terms[column] = indices.transitions[kind, steps.kinds[step]]
        terms[column + 1] = indices.levels[steps.argument_levels[step]]
        if steps.input_symbols[step] != NO_SYMBOL:
            terms[column + 2] = indices.levels[steps.compatibility[set_type, steps.input_symbols[step]]]
        previous_anchor = 0
        for slot in range(SLOT_COUNT):
            symbol, role, anchor = steps.symbols[step, slot], steps.roles[step, slot], anchors[depth, slot]
            if symbol != NO_SYMBOL:
                terms[column + 3 + slot] = indices.unary[symbol, anchor, role]
            if anchor:
                arc_type = ROLE_COUNT + role if previous_anchor else role
                arc_start = previous_anchor if previous_anchor else head_position
                terms[column + 3 + SLOT_COUNT + slot] = indices.arcs[arc_type, arc_start, anchor]
                mask |= steps.mention_masks[symbol] | 1 << anchor
                previous_anchor = anchor
        side = find_source_side(steps, step, anchors[depth], head_position)
        if side >= 0:
            terms[column + _TERMS_PER_STEP - 1] = indices.directions[steps.symbols[step, 0], anchors[depth, 0], side]
        kind = steps.kinds[step]
        set_type, head_position = advance_type(steps, step, anchors[depth], set_type, head_position)
    terms[_ENDING_COLUMN] = indices.arcs[find_ending_role(steps, step_ids, anchors), head_position, 0]
    terms[_FIRST_WORD_COLUMN] = indices.transitions[kind, BOUNDARY_KIND]
    terms[_FIRST_WORD_COLUMN + 1] = indices.unary[set_type, 0, ATTACH_HEAD]
    return mask


@inlined
def _find_attachment(
    tables: ScoreTables, steps: StepTable, step_ids: np.ndarray, anchors: np.ndarray, position: int
) -> tuple[float, int, int]:
    """Return the best score of a word, the symbol that it attaches to or NO_SYMBOL, and the distance bucket."""
    best_score, best_symbol, best_bucket = tables.skip[position], NO_SYMBOL, 0
    for depth in range(MAX_STEPS):
        for slot in range(SLOT_COUNT):
            if anchors[depth, slot]:
                symbol = steps.symbols[step_ids[depth], slot]
                bucket = get_distance_bucket(position, anchors[depth, slot])
                score = tables.unary[symbol, position, ATTACH_HEAD] + tables.distances[bucket]
                if score > best_score:
                    best_score, best_symbol, best_bucket = score, symbol, bucket
    return best_score, best_symbol, best_bucket
