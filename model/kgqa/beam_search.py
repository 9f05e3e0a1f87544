"""Beam search over sequences of aligned steps. No word anchors two steps."""

from typing import NamedTuple

import numpy as np

from ...base.jit import inlined, kernel
from .grammar import ATTACH_HEAD, BOUNDARY_KIND, MAX_STEPS, SLOT_COUNT, Level, Role, StepKind
from .search_tables import NEGATIVE_INFINITY, NO_SYMBOL, ScoreTables, SearchConstraints, StepTable
from .step_alignment import Alignments, align_steps, find_minimum_index

_MIN_VALID_SCORE = NEGATIVE_INFINITY / 2
_EXPLANATION_REWARD = 3.0


class _Hypotheses(NamedTuple):
    """Row 0 is the empty query. The beam of each depth follows, in rows of its own."""

    step_ids: np.ndarray  # (rows, MAX_STEPS) padded with -1
    anchors: np.ndarray  # (rows, MAX_STEPS, SLOT_COUNT)
    word_scores: np.ndarray  # (rows, positions)
    totals: np.ndarray  # with the estimated scores of the unexplained words
    final_scores: np.ndarray  # of ending the query here
    masks: np.ndarray  # the bits of the anchored positions
    supplied_bits: np.ndarray
    types: np.ndarray
    head_positions: np.ndarray
    expansions: np.ndarray  # (rows, 3) parent row, step and alignment


def search_queries(
    tables: ScoreTables, steps: StepTable, constraints: SearchConstraints, beam_width: int, result_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the best queries first: (queries, MAX_STEPS) step ids padded with -1, their anchors, and scores."""
    true_skip = tables.skip
    tables = tables._replace(skip=_estimate_word_scores(tables, steps))
    alignments = align_steps(tables, steps, constraints.step_bits)
    step_order = np.argsort(-alignments.max_gains, kind="stable")[: np.count_nonzero(alignments.counts)]
    row_count = 1 + MAX_STEPS * beam_width
    hypotheses = _Hypotheses(
        np.full((row_count, MAX_STEPS), -1, np.int32),
        np.zeros((row_count, MAX_STEPS, SLOT_COUNT), np.int32),
        np.empty((row_count, len(tables.skip)), np.float32),
        totals=np.full(row_count, NEGATIVE_INFINITY),
        final_scores=np.full(row_count, NEGATIVE_INFINITY),
        masks=np.zeros(row_count, np.int64),
        supplied_bits=np.zeros(row_count, np.int64),
        types=np.zeros(row_count, np.int64),
        head_positions=np.zeros(row_count, np.int64),
        expansions=np.empty((row_count, 3), np.int64),
    )
    hypotheses.word_scores[0] = true_skip
    hypotheses.totals[0] = tables.skip.sum()
    _run_search(tables, steps, constraints, alignments, step_order, hypotheses, beam_width)
    best = np.argsort(-hypotheses.final_scores, kind="stable")[:result_count]
    best = best[hypotheses.final_scores[best] > _MIN_VALID_SCORE]
    return hypotheses.step_ids[best], hypotheses.anchors[best], hypotheses.final_scores[best]


def _estimate_word_scores(tables: ScoreTables, steps: StepTable) -> np.ndarray:
    """Return the score that each unexplained word has while a query is incomplete.

    A later step may still explain it. If it had its full penalty, an early step would gain from taking any word.
    """
    best_anchor_scores = tables.unary[: len(steps.is_nullable), : len(tables.skip), :ATTACH_HEAD].max((0, 2))
    return np.maximum(tables.skip, best_anchor_scores - _EXPLANATION_REWARD)


@kernel
def _run_search(
    tables: ScoreTables,
    steps: StepTable,
    constraints: SearchConstraints,
    alignments: Alignments,
    step_order: np.ndarray,
    hypotheses: _Hypotheses,
    beam_width: int,
) -> None:
    for depth in range(MAX_STEPS):
        beam_start = 1 + depth * beam_width
        for parent in range(max(beam_start - beam_width, 0), beam_start):
            if hypotheses.totals[parent] > _MIN_VALID_SCORE:
                beam = (depth, beam_start, beam_width)
                _expand_hypothesis(tables, steps, alignments, step_order, hypotheses, parent, beam)
        for row in range(beam_start, beam_start + beam_width):
            if hypotheses.totals[row] > _MIN_VALID_SCORE:
                _fill_hypothesis(tables, steps, constraints, alignments, hypotheses, row, depth)


@inlined
def _expand_hypothesis(
    tables: ScoreTables,
    steps: StepTable,
    alignments: Alignments,
    step_order: np.ndarray,
    hypotheses: _Hypotheses,
    parent: int,
    beam: tuple[int, int, int],
) -> None:
    """Put each extension of `parent` that beats the worst one into `beam`: its depth, first row and width."""
    depth, beam_start, beam_width = beam
    beam_totals = hypotheses.totals[beam_start : beam_start + beam_width]
    worst = find_minimum_index(beam_totals)
    previous_step = hypotheses.step_ids[parent, depth - 1] if depth else -1
    previous_kind = steps.kinds[previous_step] if depth else BOUNDARY_KIND
    mask, head_position = hypotheses.masks[parent], hypotheses.head_positions[parent]
    for step in step_order:
        total = hypotheses.totals[parent]
        if total + alignments.max_gains[step] <= beam_totals[worst]:
            break
        if step <= previous_step and steps.is_commutative[step] and steps.is_commutative[previous_step]:
            continue
        if depth and steps.kinds[step] == StepKind.EXCLUDE_START.value:
            start_type = steps.output_symbols[hypotheses.step_ids[parent, 0]]
            if steps.compatibility[hypotheses.types[parent], start_type] == Level.INCOMPATIBLE.value:
                continue
        total += tables.transitions[previous_kind, steps.kinds[step]]
        if depth and steps.input_symbols[step] != NO_SYMBOL:
            total += tables.levels[steps.compatibility[hypotheses.types[parent], steps.input_symbols[step]]]
        if total + alignments.max_gains[step] <= beam_totals[worst]:
            continue
        word_scores = hypotheses.word_scores[parent]
        gain, alignment = _select_alignment(tables, steps, alignments, step, mask, head_position, word_scores)
        if total + gain > beam_totals[worst]:
            beam_totals[worst] = total + gain
            expansion = hypotheses.expansions[beam_start + worst]
            expansion[0], expansion[1], expansion[2] = parent, step, alignment
            worst = find_minimum_index(beam_totals)


@inlined
def _fill_hypothesis(
    tables: ScoreTables,
    steps: StepTable,
    constraints: SearchConstraints,
    alignments: Alignments,
    hypotheses: _Hypotheses,
    row: int,
    depth: int,
) -> None:
    """Compute the state of `row` from its expansion. The copies are loops, since slice assignment compiles slowly."""
    expansion = hypotheses.expansions[row]
    parent, step, alignment = expansion[0], expansion[1], expansion[2]
    for index in range(depth):
        hypotheses.step_ids[row, index] = hypotheses.step_ids[parent, index]
        for slot in range(SLOT_COUNT):
            hypotheses.anchors[row, index, slot] = hypotheses.anchors[parent, index, slot]
    hypotheses.step_ids[row, depth] = step
    for slot in range(SLOT_COUNT):
        hypotheses.anchors[row, depth, slot] = alignments.anchors[step, alignment, slot]
    for position in range(len(tables.skip)):
        step_score = alignments.word_scores[step, alignment, position]
        hypotheses.word_scores[row, position] = max(hypotheses.word_scores[parent, position], step_score)
    hypotheses.masks[row] = hypotheses.masks[parent] | alignments.masks[step, alignment]
    hypotheses.supplied_bits[row] = hypotheses.supplied_bits[parent] | constraints.step_bits[step]
    set_type, hypotheses.head_positions[row] = advance_type(
        steps, step, hypotheses.anchors[row, depth], hypotheses.types[parent], hypotheses.head_positions[parent]
    )
    hypotheses.types[row] = set_type
    if hypotheses.supplied_bits[row] == constraints.required_bits and constraints.is_final_type[set_type]:
        ending = tables.transitions[steps.kinds[step], BOUNDARY_KIND] + tables.unary[set_type, 0, ATTACH_HEAD]
        ending_role = find_ending_role(steps, hypotheses.step_ids[row], hypotheses.anchors[row])
        ending += tables.arcs[ending_role, hypotheses.head_positions[row], 0]
        for position in range(1, len(tables.skip)):
            ending += min(hypotheses.word_scores[row, position] - tables.skip[position], 0.0)
        hypotheses.final_scores[row] = hypotheses.totals[row] + ending


@inlined
def advance_type(
    steps: StepTable, step: int, anchors: np.ndarray, set_type: int, head_position: int
) -> tuple[int, int]:
    """Return the set's type and the position of its head word after `step`."""
    if steps.output_symbols[step] == NO_SYMBOL:
        return set_type, head_position
    anchor = max(anchors[0], anchors[SLOT_COUNT - 1])  # such a step has one symbol: an item or a mention
    return int(steps.output_symbols[step]), anchor if anchor else head_position


@inlined
def find_source_side(steps: StepTable, step: int, anchors: np.ndarray, head_position: int) -> int:
    """Return 0 if the word for the source of the step's relation precedes that relation's anchor, and 1 if it follows.

    Word order alone tells "who manages Ann" from "whom Ann manages". The result is -1 if either word is missing.
    """
    role, source_position = steps.roles[step, 0], 0
    if role == Role.FOLLOW.value:
        source_position = head_position
    elif role == Role.LINK.value or role == Role.COUNTED.value:  # the mention, or else an operator such as "most"
        source_position = anchors[SLOT_COUNT - 1] if anchors[SLOT_COUNT - 1] else anchors[SLOT_COUNT - 2]
    return int(source_position > anchors[0]) if source_position and anchors[0] else -1


@inlined
def find_ending_role(steps: StepTable, step_ids: np.ndarray, anchors: np.ndarray) -> int:
    """Return the type of the arc from the head word to position 0, which scores that word as the one asked for.

    It is another type if the last change of the set's type has no word, so that the head word is not the result's.
    """
    is_anchored = False
    for depth in range(MAX_STEPS):
        if step_ids[depth] >= 0 and steps.output_symbols[step_ids[depth]] != NO_SYMBOL:
            is_anchored = max(anchors[depth, 0], anchors[depth, SLOT_COUNT - 1]) > 0
    return Role.START.value if is_anchored else Role.FOLLOW.value


@inlined
def _select_alignment(
    tables: ScoreTables,
    steps: StepTable,
    alignments: Alignments,
    step: int,
    mask: int,
    head_position: int,
    word_scores: np.ndarray,
) -> tuple[float, int]:
    """Return the gain and the index of the best alignment of `step` that anchors no position of `mask`."""
    best_gain, best_alignment = NEGATIVE_INFINITY, 0
    for alignment in range(alignments.counts[step]):
        if mask & alignments.masks[step, alignment]:
            continue
        gain = alignments.scores[step, alignment]
        for slot in range(SLOT_COUNT):
            anchor = alignments.anchors[step, alignment, slot]
            if anchor:
                gain += tables.arcs[steps.roles[step, slot], head_position, anchor]
                break
        anchors = alignments.anchors[step, alignment]
        side = find_source_side(steps, step, anchors, head_position)
        if side >= 0:
            gain += tables.directions[steps.symbols[step, 0], anchors[0], side]
        for position in range(1, len(word_scores)):
            current_score = max(word_scores[position], tables.skip[position])
            gain += max(alignments.word_scores[step, alignment, position] - current_score, 0.0)
        if gain > best_gain:
            best_gain, best_alignment = gain, alignment
    return best_gain, best_alignment
