"""The paths stage: paths from each question's concepts to its paragraph's concepts, as Arrow tables."""

import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...base.errors import KgebertError
from ...base.jit import kernel, prefetch
from ...base.ragged import compute_offsets, compute_segment_ids
from ...bundle.schema import SCHEMAS
from ...bundle.shard import Shard
from ..graph.index import Graph
from ..graph.stored_arrays import check_ids
from ..settings import MAX_PATHS, PathSettings
from .edge_scores import ScoredEdges
from .frontier import BackwardFrontier
from .search import (
    PRUNING_COUNTERS,
    ForwardFrontier,
    PathBatch,
    QueryGroups,
    SearchBuffers,
    SearchLimits,
    search_groups,
)
from .top_k_heap import CONCEPT_COLUMN, HOP_COLUMN, LENGTH_COLUMN, ROW_WIDTH

_PATHS_PER_BATCH = 1 << 17
_PREFETCH_DISTANCE = 32  # hops


class PathSearch:
    """The path search on one graph. Thread-safe."""

    def __init__(self, index_directory: Path, transe_directory: Path) -> None:
        self.index_directory = index_directory
        self.graph = Graph.open(index_directory)
        self.scored_edges = ScoredEdges.open(transe_directory, self.graph)
        self._thread_state = threading.local()

    def iter_batches(self, groups: QueryGroups, settings: PathSettings, stats: Counter[str]) -> Iterator[pa.Table]:
        """Yield at least one table of (group, concepts, relations, score), in group order. Add counts to `stats`."""
        check_ids(self.index_directory, np.r_[groups.sources, groups.targets], len(self.graph))
        pair_counts = (groups.ranges[:, 1] - groups.ranges[:, 0]) * (groups.ranges[:, 3] - groups.ranges[:, 2])
        max_pair_count = int(pair_counts.max(initial=1))
        # A setting of 0 means no limit. One path more than MAX_PATHS is enough to detect an excess.
        max_pair_paths = settings.top or MAX_PATHS + 1
        max_group_paths = min(settings.budget or MAX_PATHS + 1, max_pair_paths * max_pair_count)
        max_degree = settings.max_degree or len(self.graph)
        min_score = np.float32(settings.min_score)
        limits = SearchLimits(settings.hops, max_pair_paths, max_group_paths, min_score, max_degree)
        thread_state = self._thread_state
        if not hasattr(thread_state, "forward"):  # the frontiers are as large as the graph, so they are reused
            thread_state.forward, thread_state.backward = (
                ForwardFrontier.allocate(self.scored_edges),
                BackwardFrontier.allocate(self.scored_edges),
            )
        buffers = SearchBuffers.allocate(thread_state.forward, thread_state.backward, limits, max_pair_count)
        capacity = max_group_paths + _PATHS_PER_BATCH
        next_group = 0
        while True:
            batch = PathBatch(
                np.empty(capacity, np.int32), np.empty((capacity, ROW_WIDTH), np.int32), np.empty(capacity, np.float32)
            )
            next_group, path_count = search_groups(self.scored_edges, groups, next_group, limits, buffers, batch)
            if path_count > MAX_PATHS and np.bincount(batch.groups[:path_count]).max() > MAX_PATHS:
                raise KgebertError(f"more than {MAX_PATHS:,} paths for one search; lower paths.hops or set paths.top")
            stats["paths"] += path_count
            yield self._build_table(PathBatch(*(array[:path_count] for array in batch)))
            if next_group == len(groups.ranges):
                break
        stats.update(dict(zip(PRUNING_COUNTERS, buffers.counters.tolist(), strict=True)), pairs=int(pair_counts.sum()))
        if max_group_paths != settings.budget:
            stats["questions_at_budget"] = 0

    def _build_table(self, batch: PathBatch) -> pa.Table:
        hop_offsets, concepts, relation_offsets, relations = _flatten_paths(
            batch.rows, self.scored_edges.edges, self.graph.relations, len(self.graph.relation_names)
        )
        concept_offsets = hop_offsets + np.arange(len(hop_offsets), dtype=np.int32)
        columns = {
            "group": batch.groups,
            "concepts": pa.ListArray.from_arrays(concept_offsets, concepts),
            "relations": pa.ListArray.from_arrays(hop_offsets, pa.ListArray.from_arrays(relation_offsets, relations)),
            "score": batch.scores,
        }
        return pa.table(columns)


class PathFinder(PathSearch):
    input_tables = ("questions", "paragraph_parses", "question_parses")

    def __init__(self, index_directory: Path, transe_directory: Path, settings: PathSettings) -> None:
        super().__init__(index_directory, transe_directory)
        self.settings = settings

    def __call__(self, shard: Shard) -> tuple[Shard, Counter[str]]:
        sources, source_ranges = get_distinct_concepts(shard["question_parses"])
        # Low-degree sources come first: they are fast to search, and their paths raise the pruning threshold.
        source_groups = compute_segment_ids(np.diff(source_ranges)[:, 0])
        sources = sources[np.lexsort([self.graph.degree[sources], source_groups])]
        targets, target_ranges = get_distinct_concepts(shard["paragraph_parses"])
        ranges = np.hstack([source_ranges, target_ranges[shard["questions"]["paragraph"].to_numpy()]])
        stats = Counter({"questions": len(ranges)})
        table = pa.concat_tables(self.iter_batches(QueryGroups(sources, targets, ranges), self.settings, stats))
        question_rows = table["group"].combine_chunks()
        stats["questions_with_paths"] = len(question_rows.unique())
        question_ids = shard["questions"]["id"].combine_chunks().dictionary_encode().take(question_rows)
        return Shard({"paths": pa.table([question_ids, *table.columns], schema=SCHEMAS["paths"])}), stats


def get_distinct_concepts(parses: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated distinct concepts of each row, and each row's (start, end) in them, as (rows, 2)."""
    mentions = parses["mentions"].combine_chunks()
    rows = mentions.value_parent_indices().to_numpy()
    keys = np.unique(rows << 32 | mentions.flatten().field("concept").to_numpy())
    offsets = np.searchsorted(keys >> 32, np.arange(len(parses) + 1))
    return keys.astype(np.int32), np.column_stack([offsets[:-1], offsets[1:]])


def _flatten_paths(
    rows: np.ndarray, edge_ranges: np.ndarray, edge_relations: np.ndarray, relation_count: int
) -> tuple[np.ndarray, ...]:
    """Return the (paths + 1,) hop offsets, the concepts, the (hops + 1,) relation offsets, and the relations."""
    hop_offsets = compute_offsets(rows[:, LENGTH_COLUMN]).astype(np.int32)
    hop_count = hop_offsets[-1]
    concepts = np.empty(hop_count + len(rows), np.int32)
    hops = np.empty(hop_count, np.int32)
    relation_offsets = np.zeros(hop_count + 1, np.int32)
    _unpack_rows(rows, concepts, hops)
    _resolve_first_edges(hops, edge_ranges, relation_offsets)
    relations = np.empty(relation_offsets[-1], np.int16)
    _gather_relations(hops, relation_offsets, edge_relations, relation_count, relations)
    return hop_offsets, concepts, relation_offsets, relations


@kernel
def _unpack_rows(rows: np.ndarray, concepts: np.ndarray, hops: np.ndarray) -> None:
    hop_index = 0
    for path in range(len(rows)):
        concepts[hop_index + path] = rows[path, CONCEPT_COLUMN]
        for step in range(rows[path, LENGTH_COLUMN]):
            concepts[hop_index + path + 1] = rows[path, CONCEPT_COLUMN + step + 1]
            hops[hop_index] = rows[path, HOP_COLUMN + step]
            hop_index += 1


@kernel
def _resolve_first_edges(hops: np.ndarray, edge_ranges: np.ndarray, offsets: np.ndarray) -> None:
    """Replace each hop by its first edge, still complemented for a backward hop, and fill the relation `offsets`."""
    for index in range(len(hops)):
        upcoming = hops[min(index + _PREFETCH_DISTANCE, len(hops) - 1)]
        prefetch(edge_ranges, 2 * max(upcoming, ~upcoming))
        hop = max(hops[index], ~hops[index])
        sign_mask = hops[index] >> 31
        edge_start, edge_end = edge_ranges[hop, 0], edge_ranges[hop, 1]
        hops[index] = edge_start ^ sign_mask
        offsets[index + 1] = offsets[index] + max(0, edge_end - edge_start)


@kernel
def _gather_relations(
    first_edges: np.ndarray, offsets: np.ndarray, edge_relations: np.ndarray, relation_count: int, relations: np.ndarray
) -> None:
    """Fill `relations` with each hop's relations in the direction of the path, in ascending order."""
    for index in range(len(first_edges)):
        upcoming = first_edges[min(index + _PREFETCH_DISTANCE, len(first_edges) - 1)]
        prefetch(edge_relations, max(upcoming, ~upcoming))
        first_edge = max(first_edges[index], ~first_edges[index])
        inverse_shift = relation_count * (first_edges[index] < 0)
        start = offsets[index]
        for position in range(start, offsets[index + 1]):  # an insertion sort
            relation = edge_relations[first_edge + position - start] + inverse_shift
            relation -= 2 * relation_count * (relation >= 2 * relation_count)
            while position > start and relations[position - 1] > relation:
                relations[position] = relations[position - 1]
                position -= 1
            relations[position] = relation
