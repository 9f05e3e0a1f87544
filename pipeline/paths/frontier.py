"""The backward frontier: the last hops into a group's targets, indexed by the neighbour that they start from.

A paragraph's concepts have tens of thousands of neighbours, and are the targets of every concept of every question
about it. With this index, a source finds its two-hop paths to all of them by scanning only its own neighbours.
"""

from typing import NamedTuple

import numpy as np

from ...base.jit import get_row_range, inlined
from .edge_scores import ScoredEdges

# The columns of a row: the hop from the target to its neighbour, the target's index in the group, and the previous
# row in each of two linked lists.
LAST_HOP, TARGET_INDEX, PREVIOUS_FOR_NEIGHBOUR, PREVIOUS_FOR_TARGET = range(4)
# The entries of `state`: the indexed range of the targets array, and the number of rows in use.
_TARGET_START, _TARGET_END, _ROW_COUNT = range(3)


class BackwardFrontier(NamedTuple):
    state: np.ndarray  # (3,)
    list_heads: np.ndarray  # (concepts,) the last row whose hop leads to this concept, or -1
    rows: np.ndarray  # (hops, 4)

    @classmethod
    def allocate(cls, graph: ScoredEdges) -> "BackwardFrontier":
        concept_count = len(graph.indptr) - 1
        rows = np.empty((len(graph.neighbours), 4), np.int32)
        return cls(np.zeros(3, np.int64), np.full(concept_count, -1, np.int32), rows)


@inlined
def index_targets(graph: ScoredEdges, targets: np.ndarray, start: int, end: int, frontier: BackwardFrontier) -> None:
    """Index the hops of targets[start:end], which must be distinct, unless that range is already indexed."""
    state, list_heads, rows = frontier
    if state[_TARGET_START] == start and state[_TARGET_END] == end:
        return
    for row in range(state[_ROW_COUNT]):
        list_heads[graph.neighbours[rows[row, LAST_HOP]]] = -1
    row_count = 0
    for target_index in range(end - start):
        for last_hop in get_row_range(graph.indptr, targets[start + target_index]):
            neighbour = graph.neighbours[last_hop]
            previous_row = list_heads[neighbour]
            rows[row_count, LAST_HOP] = last_hop
            rows[row_count, TARGET_INDEX] = target_index
            rows[row_count, PREVIOUS_FOR_NEIGHBOUR] = previous_row
            list_heads[neighbour] = row_count
            row_count += 1
    state[_TARGET_START], state[_TARGET_END], state[_ROW_COUNT] = start, end, row_count


@inlined
def intersect_frontier(
    graph: ScoredEdges, source: int, frontier: BackwardFrontier, target_list_heads: np.ndarray
) -> None:
    """Link the rows that share a neighbour with `source` into one list for each target.

    `target_list_heads` receives the last row of each target's list, or -1.
    """
    state, list_heads, rows = frontier
    target_list_heads[: state[_TARGET_END] - state[_TARGET_START]] = -1
    for first_hop in get_row_range(graph.indptr, source):
        row = list_heads[graph.neighbours[first_hop]]
        while row >= 0:
            target_index = rows[row, TARGET_INDEX]
            rows[row, PREVIOUS_FOR_TARGET] = target_list_heads[target_index]
            target_list_heads[target_index] = row
            row = rows[row, PREVIOUS_FOR_NEIGHBOUR]
