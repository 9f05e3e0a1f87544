"""Paths between concepts that a user names: one pair, or a file of them."""

import dataclasses
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...base.errors import KgebertError
from ...base.file_io import atomic_write
from ...base.output_validation import check_output_file
from ...base.parallel import map_in_threads
from ...base.progress import console, show_progress
from ...base.ragged import compute_offsets, compute_segment_ids, concatenate_ranges
from ..io.in_memory_tables import IN_MEMORY_TABLE_NAME
from ..settings import MAX_PATHS, PathSettings
from .path_finder import PathSearch
from .search import QueryGroups

_PATHS_PER_CHUNK = 100_000
_UNLIMITED_PAIRS_PER_CHUNK = 100  # with paths.top = 0 and at most 3 hops
_MAX_RETURNED_PATHS = 1_000_000  # converted to Python objects
_NAME_TYPE = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    [
        ("pair", pa.int32()),
        ("concepts", pa.list_(_NAME_TYPE)),
        ("relations", pa.list_(pa.list_(_NAME_TYPE))),
        ("score", pa.float32()),
    ]
)
_PARQUET_OPTIONS = {
    "store_schema": False,  # so that readers see plain strings
    "use_dictionary": ["pair", "concepts.list.element", "relations.list.element.list.element"],
    "write_statistics": ["pair"],
    "write_batch_size": 1 << 14,
}


class PairFinder(PathSearch):
    def find_paths(self, source: str, target: str, settings: PathSettings) -> list[dict[str, Any]]:
        """Return the paths between two names. An ambiguous name expands to all of its concepts.

        If a limit in `settings` pruned every path, print which one.
        """
        concepts, offsets = self.graph.lexicon.find_concepts([source, target])
        for name, concept_count in zip((source, target), np.diff(offsets), strict=True):
            if not concept_count:
                raise KgebertError(f"{name!r} is not a concept in this graph; `kgebert ground` finds those in a text")
        _, pairs = _expand_pairs(concepts, offsets)
        paths = pa.concat_tables(self.search_pairs(pairs, settings, Counter()))
        if len(pairs) > 1:
            order = np.lexsort([-paths["score"].to_numpy(), pc.list_value_length(paths["concepts"]).to_numpy()])
            paths = paths.take(order[: settings.top or None])
        if len(paths) > _MAX_RETURNED_PATHS:
            raise KgebertError(
                f"{len(paths):,} paths are above the limit of {_MAX_RETURNED_PATHS:,}; use --top, or --pairs"
            )
        if not len(paths) and (note := self._describe_pruning(pairs, settings)):
            console.print(note)
        return self.graph.decode_paths(paths)

    def _describe_pruning(self, pairs: np.ndarray, settings: PathSettings) -> str:
        """Return a message that names the limits that pruned every path, or "".

        The search is repeated without each limit, because its counters include branches that reach no target.
        """
        active_limits = [name for name in ("max_degree", "min_score") if getattr(settings, name)]
        limit_subsets = [[name] for name in active_limits]
        if len(active_limits) > 1:
            limit_subsets.append(active_limits)
        for disabled_limits in limit_subsets:
            relaxed_settings = settings.with_overrides(dict.fromkeys(disabled_limits, 0) | {"top": 1})
            if any(map(len, self.search_pairs(pairs, relaxed_settings, Counter()))):
                values = " and ".join(f"paths.{name} = {getattr(settings, name)}" for name in disabled_limits)
                options = " ".join(f"--set paths.{name}=0" for name in disabled_limits)
                return f"{values} cut every path; to see them, add {options}"
        return ""

    def write_paths(
        self, pairs: Any, output_path: Path, settings: PathSettings, jobs: int, columns: Mapping[str, str] | None = None
    ) -> dict[str, int]:
        """Write the paths for a file or table of `pairs` to Parquet, and return counts.

        The `pair` column is the zero-based input row. Pairs with the same source are searched and written together.
        """
        from ..graph.formats.dispatch import read_edges

        check_output_file(output_path, [pairs] if isinstance(pairs, Path) else [])
        name_pairs = read_edges(pairs, columns, keep_skipped=True)
        name_rows = name_pairs.select("head", "tail").iter_rows()
        names = pa.array([name for row in name_rows for name in row]).dictionary_encode()
        concepts, offsets = self.graph.lexicon.find_concepts(names.dictionary.to_pylist())
        concept_counts = np.diff(offsets)[names.indices]
        input_rows, concept_pairs = _expand_pairs(
            concepts[concatenate_ranges(offsets[names.indices], concept_counts)], compute_offsets(concept_counts)
        )
        if not len(input_rows):
            source = pairs if isinstance(pairs, Path) else IN_MEMORY_TABLE_NAME
            raise KgebertError(f"{source}: no row has two concepts of this graph; the first is {name_pairs.row(0)[:2]}")
        source_order = np.argsort(concept_pairs[:, 0], kind="stable")
        chunk_size = _choose_chunk_size(settings)

        def search_chunk(start: int) -> tuple[list[pa.Table], Counter[str]]:
            pair_indices = source_order[start : start + chunk_size]
            chunk_stats = Counter[str]()
            tables = self.search_pairs(concept_pairs[pair_indices], settings, chunk_stats)
            return [self._decode_table(table, input_rows[pair_indices]) for table in tables], chunk_stats

        stats = Counter(pairs_with_unknown_concepts=len(name_pairs) - len(np.unique(input_rows)))
        with (
            atomic_write(output_path) as temporary_path,
            pq.ParquetWriter(temporary_path, SCHEMA, **_PARQUET_OPTIONS) as writer,
            show_progress("paths", len(source_order)) as advance_progress,
        ):
            for tables, chunk_stats in map_in_threads(search_chunk, range(0, len(source_order), chunk_size), jobs):
                for table in filter(len, tables):
                    writer.write_table(table)
                stats.update(chunk_stats)
                advance_progress(chunk_stats["pairs"])
        del stats["questions_at_budget"]
        return dict(stats)

    def search_pairs(self, pairs: np.ndarray, settings: PathSettings, stats: Counter[str]) -> list[pa.Table]:
        """Search (pairs, 2) source and target concepts. The tables' `group` column is the row of `pairs`."""
        ranges = np.arange(len(pairs))[:, None] + np.array([0, 1, 0, 1])
        groups = QueryGroups(pairs[:, 0].copy(), pairs[:, 1].copy(), ranges)
        return list(self.iter_batches(groups, dataclasses.replace(settings, budget=0), stats))

    def _decode_table(self, table: pa.Table, input_rows: np.ndarray) -> pa.Table:
        """Convert a table of paths to SCHEMA. `input_rows` gives the `pair` value of each group."""
        concepts, hops = table["concepts"].chunk(0), table["relations"].chunk(0)
        encoded = concepts.values.dictionary_encode()
        names = pa.DictionaryArray.from_arrays(encoded.indices, self.graph.display.take(encoded.dictionary), safe=False)
        labels = pa.DictionaryArray.from_arrays(hops.values.values.cast(pa.int32()), self.graph.relation_labels)
        columns = [
            input_rows[table["group"].to_numpy()],
            pa.ListArray.from_arrays(concepts.offsets, names),
            pa.ListArray.from_arrays(hops.offsets, pa.ListArray.from_arrays(hops.values.offsets, labels)),
            table["score"],
        ]
        return pa.table(columns, schema=SCHEMA)


def _choose_chunk_size(settings: PathSettings) -> int:
    """Return the number of pairs in a chunk."""
    if settings.top:
        return max(1, _PATHS_PER_CHUNK // settings.top)
    return 1 if settings.hops > 3 else _UNLIMITED_PAIRS_PER_CHUNK


def _expand_pairs(concepts: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Cartesian product of each row's sources and targets, as (pairs,) rows and (pairs, 2) concepts.

    `offsets` is (2 * rows + 1,), and delimits in `concepts` the sources and then the targets of each row.
    """
    source_counts, target_counts = np.diff(offsets).reshape(-1, 2).T
    pair_count = int(source_counts @ target_counts)
    if pair_count > len(source_counts) + MAX_PATHS:
        raise KgebertError(f"these names stand for {pair_count:,} pairs of concepts; give the concepts' ids")
    rows = compute_segment_ids(source_counts * target_counts)
    indices_in_row = concatenate_ranges(0, source_counts * target_counts)
    local_indices = np.column_stack(np.divmod(indices_in_row, target_counts[rows]))
    return rows.astype(np.int32), concepts[offsets[:-1].reshape(-1, 2)[rows] + local_indices]
