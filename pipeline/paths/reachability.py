"""Decides which target concepts lie within a number of hops of a set of source concepts."""

import numpy as np

from ...base.jit import inlined, kernel

_NOT_REACHED, _REACHED, _OVER_BUDGET = range(3)


class ReachabilitySearch:
    """Bidirectional breadth-first search on a CSR graph that has every edge in both directions. Not thread-safe."""

    def __init__(self, indptr: np.ndarray, tails: np.ndarray, max_hops: int) -> None:
        self.indptr, self.tails, self.max_hops = indptr, tails, max_hops
        concept_count = len(indptr) - 1
        # Row 0 belongs to the search from the sources, and row 1 to the search from a target.
        self.visited = np.zeros((2, concept_count), bool)
        self.queues = np.empty((2, concept_count), np.int32)

    def find_reachable(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return a mask over `targets`. `sources` must be distinct."""
        is_reached = np.zeros(len(targets), bool)
        _search(self.indptr, self.tails, sources, targets, self.max_hops, self.visited, self.queues, is_reached)
        return is_reached


@kernel
def _search(
    indptr: np.ndarray,
    tails: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    max_hops: int,
    visited: np.ndarray,
    queues: np.ndarray,
    is_reached: np.ndarray,
) -> None:
    """Search from each target in turn. Once that has cost as many edges as the sources' next level, expand that."""
    forward_visited, forward_queue = visited[0], queues[0]
    for index in range(len(sources)):
        forward_queue[index] = sources[index]
        forward_visited[sources[index]] = True
    level_start, queue_size, next_target = 0, len(sources), 0
    for depth in range(max_hops + 1):
        level_end, edge_budget = queue_size, 0
        for concept in forward_queue[level_start:level_end]:
            edge_budget += indptr[concept + 1] - indptr[concept]
        while next_target < len(targets):
            status, edge_budget = _search_from_target(
                indptr,
                tails,
                targets[next_target],
                max_hops - depth,
                edge_budget,
                forward_visited,
                visited[1],
                queues[1],
            )
            if status == _OVER_BUDGET:
                break
            is_reached[next_target] = status == _REACHED
            next_target += 1
        if next_target == len(targets):
            break
        for concept in forward_queue[level_start:level_end]:
            for neighbour in tails[indptr[concept] : indptr[concept + 1]]:
                queue_size = _enqueue(neighbour, forward_visited, forward_queue, queue_size)
        level_start = level_end
    for concept in forward_queue[:queue_size]:
        forward_visited[concept] = False


@inlined
def _search_from_target(
    indptr: np.ndarray,
    tails: np.ndarray,
    target: int,
    max_hops: int,
    edge_budget: int,
    forward_visited: np.ndarray,
    visited: np.ndarray,
    queue: np.ndarray,
) -> tuple[int, int]:
    """Look for a concept of `forward_visited` within `max_hops` of `target`. Return the status and the budget left."""
    status = _REACHED if forward_visited[target] else _NOT_REACHED
    queue_size = _enqueue(target, visited, queue, 0)
    queue_index = 0
    for _ in range(max_hops):
        level_end = queue_size
        while status == _NOT_REACHED and queue_index < level_end:
            concept = queue[queue_index]
            queue_index += 1
            for neighbour in tails[indptr[concept] : indptr[concept + 1]]:
                edge_budget -= 1
                if forward_visited[neighbour] or edge_budget < 0:
                    status = _REACHED if forward_visited[neighbour] else _OVER_BUDGET
                    break
                queue_size = _enqueue(neighbour, visited, queue, queue_size)
    for concept in queue[:queue_size]:
        visited[concept] = False
    return status, edge_budget


@inlined
def _enqueue(concept: int, visited: np.ndarray, queue: np.ndarray, queue_size: int) -> int:
    """Append `concept` unless it was visited, and return the size of the queue."""
    if visited[concept]:
        return queue_size
    visited[concept] = True
    queue[queue_size] = concept
    return queue_size + 1
