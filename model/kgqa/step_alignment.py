"""Aligns the symbols of each proposed step with words of the question, before the search combines the steps."""

from typing import NamedTuple

import numpy as np

from ...base.jit import inlined, kernel
from .grammar import ATTACH_HEAD, ROLE_COUNT, SLOT_COUNT, Role
from .search_tables import DISTANCE_BUCKET_COUNT, FORBIDDEN, NEGATIVE_INFINITY, NO_SYMBOL, ScoreTables, StepTable

_ANCHORS_PER_SLOT = 3
_ALIGNMENTS_PER_STEP = 6


class Alignments(NamedTuple):
    counts: np.ndarray  # (steps,)
    anchors: np.ndarray  # (steps, alignments, slots)
    masks: np.ndarray  # (steps, alignments) the bits of the anchored positions
    scores: np.ndarray  # (steps, alignments)
    word_scores: np.ndarray  # (steps, alignments, positions) 0 for an anchored word, else its best attachment
    max_gains: np.ndarray  # (steps,) an upper bound on what the step can add to a hypothesis


def align_steps(tables: ScoreTables, steps: StepTable, step_bits: np.ndarray) -> Alignments:
    """Return the best few alignments of each step that `step_bits` does not forbid."""
    step_count = len(steps.kinds)
    shape = (step_count, _ALIGNMENTS_PER_STEP)
    alignments = Alignments(
        np.zeros(step_count, np.int64),
        np.empty((*shape, SLOT_COUNT), np.int32),
        np.empty(shape, np.int64),
        np.empty(shape, np.float32),
        np.empty((*shape, len(tables.skip)), np.float32),
        np.full(step_count, NEGATIVE_INFINITY),
    )
    options = np.empty((SLOT_COUNT, _ANCHORS_PER_SLOT + 1), np.int32)
    option_counts, anchors = np.empty((2, SLOT_COUNT), np.int32)
    _fill_alignments(tables, steps, step_bits, alignments, options, option_counts, anchors, np.empty(shape[1]))
    return alignments


@kernel
def _fill_alignments(
    tables: ScoreTables,
    steps: StepTable,
    step_bits: np.ndarray,
    alignments: Alignments,
    options: np.ndarray,
    option_counts: np.ndarray,
    anchors: np.ndarray,
    gains: np.ndarray,
) -> None:
    """The last four arrays are scratch space."""
    for step in range(len(step_bits)):
        if step_bits[step] == FORBIDDEN:
            continue
        mention = steps.symbols[step, SLOT_COUNT - 1]
        mention_mask = 0 if mention == NO_SYMBOL else steps.mention_masks[mention]
        combination_count = 1
        for slot in range(SLOT_COUNT):
            option_counts[slot] = _list_anchors(tables, steps, step, slot, mention_mask, options[slot])
            combination_count *= option_counts[slot]
        for alignment in range(_ALIGNMENTS_PER_STEP):
            gains[alignment] = NEGATIVE_INFINITY
        worst = 0
        for combination in range(combination_count):
            stride = 1
            for slot in range(SLOT_COUNT):
                anchors[slot] = options[slot, combination // stride % option_counts[slot]]
                stride *= option_counts[slot]
            score, mask, gain = _score_alignment(tables, steps, step, anchors, mention_mask)
            if gain > gains[worst]:
                alignments.counts[step] = max(alignments.counts[step], worst + 1)
                gains[worst], alignments.scores[step, worst], alignments.masks[step, worst] = gain, score, mask
                for slot in range(SLOT_COUNT):
                    alignments.anchors[step, worst, slot] = anchors[slot]
                worst = find_minimum_index(gains)
        for alignment in range(alignments.counts[step]):
            gain = _attach_words(tables, steps, alignments, step, alignment)
            alignments.max_gains[step] = max(alignments.max_gains[step], gain)


@inlined
def find_minimum_index(values: np.ndarray) -> int:
    """As `argmin`, which takes numba seconds to compile."""
    minimum_index = 0
    for index in range(1, len(values)):
        if values[index] < values[minimum_index]:
            minimum_index = index
    return minimum_index


@inlined
def _list_anchors(
    tables: ScoreTables, steps: StepTable, step: int, slot: int, excluded_mask: int, anchors: np.ndarray
) -> int:
    """Write the most promising anchors of the symbol in `slot` to `anchors`, and return their number."""
    symbol, role = steps.symbols[step, slot], steps.roles[step, slot]
    if symbol == NO_SYMBOL or steps.mention_masks[symbol]:
        anchors[0] = 0 if symbol == NO_SYMBOL else steps.mention_anchors[symbol]
        return 1
    count = 0
    for _ in range(_ANCHORS_PER_SLOT):
        best_gain, best_position = NEGATIVE_INFINITY, 0
        for position in range(1, len(tables.skip)):
            gain = tables.unary[symbol, position, role] - tables.skip[position]
            if gain > best_gain and not excluded_mask >> position & 1:
                best_gain, best_position = gain, position
        if best_position:
            anchors[count] = best_position
            excluded_mask |= 1 << best_position
            count += 1
    if steps.is_nullable[symbol] and role != Role.CLASS_FILTER.value:
        anchors[count] = 0
        count += 1
    return count


@inlined
def _score_alignment(
    tables: ScoreTables, steps: StepTable, step: int, anchors: np.ndarray, mention_mask: int
) -> tuple[float, int, float]:
    """Return the score of `step` at `anchors`, the mask of its positions, and its gain over skipping those words."""
    score, skip_score = tables.levels[steps.argument_levels[step]], 0.0
    mask, previous_anchor = 0, 0
    for slot in range(SLOT_COUNT):
        symbol, role, anchor = steps.symbols[step, slot], steps.roles[step, slot], anchors[slot]
        if symbol == NO_SYMBOL:
            continue
        score += tables.unary[symbol, anchor, role]
        if not anchor:
            continue
        if not mask >> anchor & 1:
            skip_score += tables.skip[anchor]
        elif (
            role != Role.EXTREME.value and role != Role.COMPARISON.value
        ):  # "cheapest" is both an operator and a relation
            return NEGATIVE_INFINITY, 0, NEGATIVE_INFINITY
        if previous_anchor:
            score += tables.arcs[ROLE_COUNT + role, previous_anchor, anchor]
        mask |= 1 << anchor
        previous_anchor = anchor
    return score, mask | mention_mask, score - skip_score


@inlined
def _attach_words(tables: ScoreTables, steps: StepTable, alignments: Alignments, step: int, alignment: int) -> float:
    """Fill the alignment's `word_scores`, and return its gain over skipping every word."""
    gain = alignments.scores[step, alignment]
    alignments.word_scores[step, alignment, 0] = NEGATIVE_INFINITY
    for position in range(1, len(tables.skip)):
        score = 0.0 if alignments.masks[step, alignment] >> position & 1 else NEGATIVE_INFINITY
        for slot in range(SLOT_COUNT):
            anchor = alignments.anchors[step, alignment, slot]
            if anchor and score < 0:
                attachment = tables.unary[steps.symbols[step, slot], position, ATTACH_HEAD]
                score = max(score, attachment + tables.distances[get_distance_bucket(position, anchor)])
        alignments.word_scores[step, alignment, position] = score
        gain += max(score - tables.skip[position], 0.0)
    return gain


@inlined
def get_distance_bucket(position: int, anchor: int) -> int:
    return min(abs(position - anchor), DISTANCE_BUCKET_COUNT) - 1
