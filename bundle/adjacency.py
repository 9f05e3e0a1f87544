"""The adjacency index of the knowledge graph: each concept's neighbours by relation, with the names of both."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..base.errors import KgebertError
from ..base.file_io import read_json, write_json
from ..base.ragged import compute_segment_ids, concatenate_ranges, find_run_offsets
from .array_io import convert_load_errors, map_array

_ARRAY_FILES = {"group_offsets": "firsts.npy", "keys": "keys.npy", "tail_offsets": "bounds.npy", "tails": "tails.npy"}
_RELATION_BITS = 16
_RELATION_MASK = (1 << _RELATION_BITS) - 1


@dataclass(frozen=True, eq=False)
class AdjacencyIndex:
    """A two-level CSR index. An edge group holds the tails of one (head, relation) pair.

    Every edge is stored in both directions. The inverse of forward relation r has the id r + `relation_count`.
    """

    names: pa.Array  # (concepts,) display names
    relations: dict[str, list[str]]  # `names`, `labels` and `phrases` of the forward relations
    group_offsets: np.ndarray  # (concepts + 1,) offsets into `keys`
    keys: np.ndarray  # (groups + 1,) head << _RELATION_BITS | relation, ascending; the last is a sentinel
    tail_offsets: np.ndarray  # (groups + 2,) offsets into `tails`; the sentinel's group is empty
    tails: np.ndarray  # (edges,)

    @classmethod
    def from_edges(
        cls,
        names: pa.Array,
        relations: dict[str, list[str]],
        heads: np.ndarray,
        relation_ids: np.ndarray,
        tails: np.ndarray,
    ) -> "AdjacencyIndex":
        """Index the (edges,) arrays `heads`, `relation_ids` and `tails`, which must include the inverse edges."""
        keys = heads.astype(np.int64) << _RELATION_BITS | relation_ids
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        run_offsets = find_run_offsets(keys)
        sentinel = len(names) << _RELATION_BITS
        keys = np.append(keys[run_offsets[:-1]], sentinel)
        group_offsets = np.searchsorted(keys, np.arange(len(names) + 1) << _RELATION_BITS)
        return cls(names, relations, group_offsets, keys, np.append(run_offsets, len(tails)), tails[order])

    @classmethod
    def read(cls, directory: Path) -> "AdjacencyIndex":
        with convert_load_errors(directory / "names.arrow") as path:
            names = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)["name"]
        relations = read_json(directory / "relations.json")
        arrays = {field_name: map_array(directory / file_name) for field_name, file_name in _ARRAY_FILES.items()}
        index = cls(names, relations, **arrays)
        actual_lengths = (len(index.group_offsets), len(index.tail_offsets), index.tail_offsets[-1])
        expected_lengths = (len(names) + 1, len(index.keys) + 1, len(index.tails))
        if actual_lengths != expected_lengths:
            raise KgebertError(f"{directory}: its arrays differ in length; build it again")
        return index

    def write(self, directory: Path) -> None:
        batch = pa.record_batch([self.names], ["name"])
        with pa.ipc.new_file(directory / "names.arrow", batch.schema) as file:
            file.write_batch(batch)
        write_json(directory / "relations.json", self.relations)
        for field_name, file_name in _ARRAY_FILES.items():
            np.save(directory / file_name, getattr(self, field_name))

    @cached_property
    def relation_count(self) -> int:
        """The number of forward relations."""
        return len(self.relations["names"])

    @cached_property
    def labels(self) -> list[str]:
        """The label of each relation id, inverses included."""
        return self.relations["labels"] + [f"*{label}" for label in self.relations["labels"]]

    @cached_property
    def used_relation_ids(self) -> np.ndarray:
        """The ids of the forward relations that have at least one edge."""
        group_counts = np.bincount(self._group_relations, minlength=self.relation_count)
        return np.flatnonzero(group_counts[: self.relation_count])

    @cached_property
    def _group_relations(self) -> np.ndarray:
        return self.keys[:-1].astype(np.uint16)  # the cast keeps the low _RELATION_BITS

    def invert_relation(self, relation: int) -> int:
        return (relation + self.relation_count) % (2 * self.relation_count)

    def find_heads(self, relation: int) -> np.ndarray:
        """Return the ascending ids of the concepts that have an edge of `relation`."""
        return (self.keys[np.flatnonzero(self._group_relations == relation)] >> _RELATION_BITS).astype(np.int32)

    def list_group_keys(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (groups,) heads and relation ids of all edge groups."""
        return self.keys[:-1] >> _RELATION_BITS, self.keys[:-1] & _RELATION_MASK

    def get_degrees(self, concepts: np.ndarray) -> np.ndarray:
        return self.tail_offsets[self.group_offsets[concepts + 1]] - self.tail_offsets[self.group_offsets[concepts]]

    def find_edge_groups(self, heads: np.ndarray, relation: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Return the start in `tails` and the size of each (head, relation) group. An absent group has size 0."""
        keys = heads.astype(np.int64) << _RELATION_BITS | relation
        group_ids = self.keys.searchsorted(keys)
        starts = self.tail_offsets[group_ids]
        sizes = (self.tail_offsets[group_ids + 1] - starts) * (self.keys[group_ids] == keys)
        return starts, sizes

    def list_edge_groups(self, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return, for every group of `heads`: its index into `heads`, relation id, start in `tails` and size."""
        first_group_ids = self.group_offsets[heads]
        group_counts = self.group_offsets[heads + 1] - first_group_ids
        group_ids = concatenate_ranges(first_group_ids, group_counts)
        starts = self.tail_offsets[group_ids]
        sizes = self.tail_offsets[group_ids + 1] - starts
        return compute_segment_ids(group_counts), self.keys[group_ids] & _RELATION_MASK, starts, sizes

    def gather_tails(self, starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for every edge of the groups at `starts` with `sizes`: its index into `starts`, and its tail."""
        return compute_segment_ids(sizes), self.tails[concatenate_ranges(starts, sizes)]

    def shuffle_edges(self, seed: int) -> "AdjacencyIndex":
        """Return a degree-preserving control graph: within each relation, heads and tails are paired at random."""
        group_sizes = np.diff(self.tail_offsets)[:-1]
        heads, relation_ids = (np.repeat(column, group_sizes) for column in self.list_group_keys())

        is_forward = relation_ids < self.relation_count
        heads, relation_ids, tails = heads[is_forward], relation_ids[is_forward], self.tails[is_forward]

        # Both orders sort by relation. Within a relation, one is stable and the other is random.
        stable_order = np.argsort(relation_ids, kind="stable")
        random_order = np.lexsort((np.random.default_rng(seed).random(len(relation_ids)), relation_ids))
        heads, relation_ids, tails = heads[stable_order], relation_ids[stable_order], tails[random_order]
        return AdjacencyIndex.from_edges(
            self.names,
            self.relations,
            np.r_[heads, tails],
            np.r_[relation_ids, relation_ids + self.relation_count],
            np.r_[tails, heads].astype(np.int32),
        )
