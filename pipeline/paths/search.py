"""Exact search for the shortest, highest-scoring simple paths from source concepts to target concepts.

Path lengths are searched in increasing order, so a longer length is skipped once the limits are reached. The forward
frontier (path prefixes of one or two hops) is built once for a source and reused for every target. The search then
expands backwards from the target to meet it, or, for two-hop paths, looks the last hop up in the backward frontier.
Hops are sorted by descending score and score at most 1, so a scan stops as soon as its upper bound is below the worst
path kept. Both bounds and results multiply scores as (first * second) * (third * fourth), so rounding never prunes a
path that belongs in the result.
"""

from typing import Any, NamedTuple

import numpy as np

from ...base.jit import CACHE_LINE, get_row_range, inlined, kernel, prefetch
from .edge_scores import ScoredEdges
from .frontier import LAST_HOP, PREVIOUS_FOR_TARGET, BackwardFrontier, index_targets, intersect_frontier
from .top_k_heap import (
    CONCEPT_COLUMN,
    HOP_COLUMN,
    LENGTH_COLUMN,
    ROW_WIDTH,
    PathHeap,
    get_pruning_threshold,
    push_path,
    sort_heap,
    unpack_score,
    unpack_slot,
)

PRUNING_COUNTERS = ("pairs_at_top", "questions_at_budget", "branches_cut_at_hubs", "branches_cut_by_score")
_AT_TOP, _AT_BUDGET, _AT_HUBS, _BY_SCORE = range(len(PRUNING_COUNTERS))
_UNREACHED = np.float32(-1)
_MIN_TARGETS_FOR_PREFIXES = 6  # for fewer, searching from each target is cheaper than building the prefixes
_PREFETCH_DISTANCE = 3  # neighbours

# The entries of ForwardFrontier.state: the source, the number of prefixes (-1 until they are built), and the number of
# three-hop searches from this source that ran without prefixes.
_SOURCE, _PREFIX_COUNT, _DIRECT_SEARCH_COUNT = range(3)
# The columns of ForwardFrontier.prefixes. _PREVIOUS_PREFIX links the prefixes that have the same endpoint.
_FIRST_HOP, _SECOND_HOP, _ENDPOINT, _PREVIOUS_PREFIX = range(4)
# The entries of ForwardFrontier.score_range: the best score of any prefix, and the score below which none was stored.
_MAX_SCORE, _MIN_SCORE = range(2)


class SearchLimits(NamedTuple):
    max_hops: int
    max_pair_paths: int
    max_group_paths: int
    min_score: np.float32
    max_degree: int


class QueryGroups(NamedTuple):
    """Group g connects sources[ranges[g, 0] : ranges[g, 1]] with targets[ranges[g, 2] : ranges[g, 3]]."""

    sources: np.ndarray
    targets: np.ndarray
    ranges: np.ndarray  # (groups, 4)


class PathBatch(NamedTuple):
    groups: np.ndarray  # (paths,) int32
    rows: np.ndarray  # (paths, ROW_WIDTH) int32
    scores: np.ndarray  # (paths,) float32


class ForwardFrontier(NamedTuple):
    """The concepts one and two hops from the current source. A prefix is a two-hop path from that source."""

    state: np.ndarray  # (3,)
    first_hops: np.ndarray  # (concepts,) the hop from the source, or -1
    best_scores: np.ndarray  # (concepts,) the best score of a prefix that ends here, or _UNREACHED
    list_heads: np.ndarray  # (concepts,) the last prefix that ends here; valid where `best_scores` is set
    prefixes: np.ndarray  # (hops, 4)
    prefix_scores: np.ndarray  # (hops,)
    score_range: np.ndarray  # (2,)

    @classmethod
    def allocate(cls, graph: ScoredEdges) -> "ForwardFrontier":
        concept_count = len(graph.indptr) - 1
        hop_count = len(graph.neighbours)
        return cls(
            np.full(3, -1),
            np.full(concept_count, -1, np.int32),
            np.full(concept_count, _UNREACHED),
            np.empty(concept_count, np.int32),
            np.empty((hop_count, 4), np.int32),
            np.empty(hop_count, np.float32),
            np.zeros(2, np.float32),
        )


class SearchBuffers(NamedTuple):
    forward: ForwardFrontier
    backward: BackwardFrontier
    pair_heap: PathHeap
    group_heap: PathHeap
    path: np.ndarray  # (1, ROW_WIDTH) the path under construction
    pair_path_counts: np.ndarray  # (pairs,) the number of paths found for each pair of the group
    target_list_heads: np.ndarray  # (pairs,) for each target of the group, the head of its list in `backward`
    counters: np.ndarray  # in the order of PRUNING_COUNTERS

    @classmethod
    def allocate(
        cls, forward: ForwardFrontier, backward: BackwardFrontier, limits: SearchLimits, max_pair_count: int
    ) -> "SearchBuffers":
        pair_heap = PathHeap.allocate(limits.max_pair_paths)
        group_heap = PathHeap.allocate(limits.max_group_paths)
        path = np.zeros((1, ROW_WIDTH), np.int32)
        pair_path_counts, target_list_heads = np.zeros((2, max_pair_count), np.int32)
        counters = np.zeros(len(PRUNING_COUNTERS), int)
        return cls(forward, backward, pair_heap, group_heap, path, pair_path_counts, target_list_heads, counters)


@kernel
def search_groups(
    graph: ScoredEdges, groups: QueryGroups, start: int, limits: SearchLimits, buffers: SearchBuffers, output: PathBatch
) -> tuple[int, int]:
    """Search the groups from `start` until `output` may overflow. Return the next group and the number of paths."""
    _clear_source(graph, buffers.forward)  # an earlier call may have had other limits
    index_targets(graph, groups.targets, 0, 0, buffers.backward)  # and other targets
    path_count = 0
    for group in range(start, len(groups.ranges)):
        if path_count + limits.max_group_paths > len(output.scores):
            return group, path_count
        source_start, source_end, target_start, target_end = groups.ranges[group]
        sources = groups.sources[source_start:source_end]
        targets = groups.targets[target_start:target_end]
        buffers.pair_path_counts[: len(sources) * len(targets)] = 0
        capacity = limits.max_group_paths
        for length in range(1, limits.max_hops + 1):
            if length == 2:
                index_targets(graph, groups.targets, target_start, target_end, buffers.backward)
            heap, size = _rank_group(graph, sources, targets, length, capacity, limits, buffers)
            sort_heap(heap, size)
            for key in heap.keys[:size]:
                output.groups[path_count] = group
                output.scores[path_count] = unpack_score(key)
                for column in range(ROW_WIDTH):
                    output.rows[path_count, column] = heap.rows[unpack_slot(key), column]
                path_count += 1
            capacity -= size
            if capacity == 0:
                buffers.counters[_AT_BUDGET] += 1
                break
    return len(groups.ranges), path_count


@inlined
def _rank_group(
    graph: ScoredEdges,
    sources: np.ndarray,
    targets: np.ndarray,
    length: int,
    capacity: int,
    limits: SearchLimits,
    buffers: SearchBuffers,
) -> tuple[PathHeap, int]:
    """Return a heap with the best `capacity` paths of `length` hops over all pairs of a group, and its size."""
    size = 0
    last_hop_bound = _bound_hop_score(graph, targets)
    for source_index, source in enumerate(sources):
        if length == 2:
            intersect_frontier(graph, source, buffers.backward, buffers.target_list_heads)
        for target_index, target in enumerate(targets):
            pair_index = source_index * len(targets) + target_index
            pair_capacity = min(capacity, limits.max_pair_paths - buffers.pair_path_counts[pair_index])
            if source == target or pair_capacity == 0:
                continue
            if source != buffers.forward.state[_SOURCE]:
                _set_source(graph, source, buffers.forward)
            threshold = get_pruning_threshold(buffers.group_heap, size, capacity, limits.min_score)
            buffers.path[0, LENGTH_COLUMN] = length
            buffers.path[0, CONCEPT_COLUMN] = source
            buffers.path[0, CONCEPT_COLUMN + length] = target
            if length == 1:
                path_count = _search_one_hop(graph, target, threshold, limits, buffers)
            elif length == 2:
                path_count = _search_two_hops(
                    graph, buffers.target_list_heads[target_index], pair_capacity, threshold, limits, buffers
                )
            elif (
                limits.max_hops == 3
                and max(len(targets), buffers.forward.state[_DIRECT_SEARCH_COUNT]) < _MIN_TARGETS_FOR_PREFIXES
            ):
                buffers.forward.state[_DIRECT_SEARCH_COUNT] += 1
                path_count = _search_three_hops(graph, target, pair_capacity, threshold, limits, buffers)
            else:
                # The threshold of a single target does not hold for the next group, which often has the same source.
                min_prefix_score = threshold / last_hop_bound if len(targets) > 1 else limits.min_score
                _build_prefixes(graph, min_prefix_score, limits, buffers)
                path_count = _search_with_prefixes(graph, target, length, pair_capacity, threshold, limits, buffers)
            buffers.pair_path_counts[pair_index] += path_count
            buffers.counters[_AT_TOP] += buffers.pair_path_counts[pair_index] == limits.max_pair_paths
            if len(sources) * len(targets) == 1:
                return buffers.pair_heap, path_count
            for key in buffers.pair_heap.keys[:path_count]:
                size = push_path(
                    buffers.group_heap, size, capacity, unpack_score(key), buffers.pair_heap.rows, unpack_slot(key)
                )
    return buffers.group_heap, size


@inlined
def _bound_hop_score(graph: ScoredEdges, concepts: np.ndarray) -> np.float32:
    """Return the best hop score of `concepts`, raised slightly so that rounding cannot invalidate a derived bound."""
    max_score = np.float32(1e-6)
    for concept in concepts:
        if graph.indptr[concept] < graph.indptr[concept + 1]:
            max_score = max(max_score, graph.scores[graph.indptr[concept]])
    return max_score * np.float32(1.00001)


@inlined
def _is_hub(graph: ScoredEdges, concept: int, limits: SearchLimits, counters: np.ndarray) -> bool:
    is_hub = graph.indptr[concept + 1] - graph.indptr[concept] > limits.max_degree
    counters[_AT_HUBS] += is_hub
    return is_hub


@inlined
def _prefetch_rows(graph: ScoredEdges, hop: int) -> None:
    """Prefetch the rows of the neighbours after `hop`. They are scattered, so each would otherwise miss the cache."""
    index: Any = np.int64(hop)  # `hop` is unsigned
    max_index = len(graph.neighbours) - 1
    prefetch(graph.indptr, graph.neighbours[min(index + 2 * _PREFETCH_DISTANCE, max_index)])
    start = graph.indptr[graph.neighbours[min(index + _PREFETCH_DISTANCE, max_index)]]
    for offset in (start, start + CACHE_LINE):
        prefetch(graph.neighbours, offset)
        prefetch(graph.scores, offset)


@inlined
def _should_prune(upper_bound: float, threshold: float, limits: SearchLimits, counters: np.ndarray) -> bool:
    """Whether `upper_bound` is below `threshold`. The branch is counted if it is below `min_score` too."""
    if upper_bound >= threshold:
        return False
    counters[_BY_SCORE] += upper_bound < limits.min_score
    return True


@inlined
def _clear_source(graph: ScoredEdges, forward: ForwardFrontier) -> None:
    if forward.state[_SOURCE] >= 0:
        for hop in get_row_range(graph.indptr, forward.state[_SOURCE]):
            forward.first_hops[graph.neighbours[hop]] = -1
    _clear_prefixes(forward)
    forward.state[_SOURCE] = -1


@inlined
def _clear_prefixes(forward: ForwardFrontier) -> None:
    for prefix in range(forward.state[_PREFIX_COUNT]):
        forward.best_scores[forward.prefixes[prefix, _ENDPOINT]] = _UNREACHED
    forward.state[_PREFIX_COUNT] = -1


@inlined
def _set_source(graph: ScoredEdges, source: int, forward: ForwardFrontier) -> None:
    _clear_source(graph, forward)
    for hop in get_row_range(graph.indptr, source):
        forward.first_hops[graph.neighbours[hop]] = hop
    forward.state[_SOURCE], forward.state[_DIRECT_SEARCH_COUNT] = source, 0


@inlined
def _build_prefixes(
    graph: ScoredEdges, min_prefix_score: np.float32, limits: SearchLimits, buffers: SearchBuffers
) -> None:
    """Store the source's prefixes that score at least `min_prefix_score`, unless they are already stored."""
    _, neighbours, scores, _ = graph
    forward, counters = buffers.forward, buffers.counters
    source = forward.state[_SOURCE]
    prefix_count = 0
    max_prefix_score = np.float32(0)
    if forward.state[_PREFIX_COUNT] >= 0 and forward.score_range[_MIN_SCORE] <= min_prefix_score:
        return
    _clear_prefixes(forward)
    for first_hop in get_row_range(graph.indptr, source):
        middle = neighbours[first_hop]
        _prefetch_rows(graph, first_hop)
        if _is_hub(graph, middle, limits, counters):
            continue
        for second_hop in get_row_range(graph.indptr, middle):
            endpoint = neighbours[second_hop]
            score = scores[first_hop] * scores[second_hop]
            if _should_prune(score, min_prefix_score, limits, counters):
                break
            if endpoint == source:
                continue
            prefix = forward.prefixes[prefix_count]
            prefix[_FIRST_HOP], prefix[_SECOND_HOP], prefix[_ENDPOINT] = first_hop, second_hop, endpoint
            # Branchless: -1 if this is the first prefix with this endpoint.
            prefix[_PREVIOUS_PREFIX] = forward.list_heads[endpoint] | -np.int32(forward.best_scores[endpoint] < 0)
            forward.prefix_scores[prefix_count] = score
            forward.list_heads[endpoint] = prefix_count
            forward.best_scores[endpoint] = max(forward.best_scores[endpoint], score)
            max_prefix_score = max(max_prefix_score, score)
            prefix_count += 1
    forward.state[_PREFIX_COUNT] = prefix_count
    forward.score_range[_MAX_SCORE], forward.score_range[_MIN_SCORE] = max_prefix_score, min_prefix_score


@inlined
def _search_one_hop(
    graph: ScoredEdges, target: int, threshold: np.float32, limits: SearchLimits, buffers: SearchBuffers
) -> int:
    hop = buffers.forward.first_hops[target]
    if hop < 0 or _should_prune(graph.scores[hop], threshold, limits, buffers.counters):
        return 0
    buffers.path[0, HOP_COLUMN] = hop
    return push_path(buffers.pair_heap, 0, 1, graph.scores[hop], buffers.path, 0)


@inlined
def _search_two_hops(
    graph: ScoredEdges, row: int, capacity: int, threshold: np.float32, limits: SearchLimits, buffers: SearchBuffers
) -> int:
    """Fill the pair heap and return its size. `row` is the head of the target's list in the backward frontier."""
    _, neighbours, scores, _ = graph
    rows, path, counters = buffers.backward.rows, buffers.path, buffers.counters
    size = 0
    while row >= 0:
        last_hop = rows[row, LAST_HOP]
        row = rows[row, PREVIOUS_FOR_TARGET]
        middle = neighbours[last_hop]
        first_hop = buffers.forward.first_hops[middle]
        score = scores[first_hop] * scores[last_hop]
        if _should_prune(score, threshold, limits, counters) or _is_hub(graph, middle, limits, counters):
            continue
        path[0, CONCEPT_COLUMN + 1] = middle
        path[0, HOP_COLUMN], path[0, HOP_COLUMN + 1] = first_hop, ~last_hop
        size = push_path(buffers.pair_heap, size, capacity, score, path, 0)
        threshold = get_pruning_threshold(buffers.pair_heap, size, capacity, threshold)
    return size


@inlined
def _search_three_hops(
    graph: ScoredEdges, target: int, capacity: int, threshold: np.float32, limits: SearchLimits, buffers: SearchBuffers
) -> int:
    """Expand two hops from `target`. For the few concepts of an answer choice, that is cheaper than prefixes."""
    indptr, neighbours, scores, _ = graph
    first_hops, path, counters = buffers.forward.first_hops, buffers.path, buffers.counters
    size = 0
    source = buffers.forward.state[_SOURCE]
    if indptr[source] == indptr[source + 1]:
        return 0
    max_prefix_score = scores[indptr[source]]
    for last_hop in get_row_range(graph.indptr, target):
        penultimate = neighbours[last_hop]
        if _should_prune(max_prefix_score * scores[last_hop], threshold, limits, counters):
            break
        _prefetch_rows(graph, last_hop)
        if penultimate == source or _is_hub(graph, penultimate, limits, counters):
            continue
        for second_hop in get_row_range(graph.indptr, penultimate):
            if _should_prune(max_prefix_score * scores[second_hop] * scores[last_hop], threshold, limits, counters):
                break
            neighbour = neighbours[second_hop]
            if first_hops[neighbour] < 0 or neighbour == target:
                continue
            score = scores[first_hops[neighbour]] * scores[second_hop] * scores[last_hop]
            if _should_prune(score, threshold, limits, counters) or _is_hub(graph, neighbour, limits, counters):
                continue
            path[0, CONCEPT_COLUMN + 1], path[0, CONCEPT_COLUMN + 2] = neighbour, penultimate
            path[0, HOP_COLUMN] = first_hops[neighbour]
            path[0, HOP_COLUMN + 1], path[0, HOP_COLUMN + 2] = ~second_hop, ~last_hop
            size = push_path(buffers.pair_heap, size, capacity, score, path, 0)
            threshold = get_pruning_threshold(buffers.pair_heap, size, capacity, threshold)
    return size


@inlined
def _search_with_prefixes(
    graph: ScoredEdges,
    target: int,
    length: int,
    capacity: int,
    threshold: np.float32,
    limits: SearchLimits,
    buffers: SearchBuffers,
) -> int:
    """Find paths of `length` 3 or 4 by joining the prefixes with suffixes that end at `target`."""
    _, neighbours, scores, _ = graph
    forward, path, counters = buffers.forward, buffers.path, buffers.counters
    size = 0
    if forward.state[_PREFIX_COUNT] == 0:
        return 0
    max_prefix_score = forward.score_range[_MAX_SCORE]
    for last_hop in get_row_range(graph.indptr, target):
        penultimate = neighbours[last_hop]
        if _should_prune(max_prefix_score * scores[last_hop], threshold, limits, counters):
            break
        path[0, CONCEPT_COLUMN + length - 1], path[0, HOP_COLUMN + length - 1] = penultimate, ~last_hop
        if length == 3:
            if forward.best_scores[penultimate] >= 0:
                last_score = scores[last_hop]
                size, threshold = _join_prefixes(
                    graph, penultimate, penultimate, target, last_score, size, capacity, threshold, limits, buffers
                )
        elif penultimate != forward.state[_SOURCE] and not _is_hub(graph, penultimate, limits, counters):
            _prefetch_rows(graph, last_hop)
            for third_hop in get_row_range(graph.indptr, penultimate):
                middle = neighbours[third_hop]
                suffix_score = scores[third_hop] * scores[last_hop]
                if _should_prune(max_prefix_score * suffix_score, threshold, limits, counters):
                    break
                # One test, rarely true, keeps this loop free of mispredicted branches.
                if (
                    forward.best_scores[middle] * suffix_score >= threshold
                    and forward.best_scores[middle] >= 0
                    and middle != target
                ):
                    path[0, HOP_COLUMN + 2] = ~third_hop
                    size, threshold = _join_prefixes(
                        graph, middle, penultimate, target, suffix_score, size, capacity, threshold, limits, buffers
                    )
    return size


@inlined
def _join_prefixes(
    graph: ScoredEdges,
    middle: int,
    penultimate: int,
    target: int,
    suffix_score: float,
    size: int,
    capacity: int,
    threshold: np.float32,
    limits: SearchLimits,
    buffers: SearchBuffers,
) -> tuple[int, np.float32]:
    """Push each prefix that ends at `middle`, followed by the suffix that ends with `penultimate` and `target`."""
    forward, path = buffers.forward, buffers.path
    if _should_prune(forward.best_scores[middle] * suffix_score, threshold, limits, buffers.counters):
        return size, threshold
    if _is_hub(graph, middle, limits, buffers.counters):
        return size, threshold
    prefix = forward.list_heads[middle]
    while prefix >= 0:
        score = forward.prefix_scores[prefix] * suffix_score
        first_hop, second_hop, _, prefix = forward.prefixes[prefix]
        if _should_prune(score, threshold, limits, buffers.counters):
            continue
        neighbour = graph.neighbours[first_hop]
        if neighbour != target and neighbour != penultimate:
            path[0, CONCEPT_COLUMN + 1], path[0, CONCEPT_COLUMN + 2] = neighbour, middle
            path[0, HOP_COLUMN], path[0, HOP_COLUMN + 1] = first_hop, second_hop
            size = push_path(buffers.pair_heap, size, capacity, score, path, 0)
            threshold = get_pruning_threshold(buffers.pair_heap, size, capacity, threshold)
    return size, threshold
