"""The memory-mapped graph that the index stage writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ...base.errors import KgebertError
from ...base.file_io import read_json
from .names import ConceptNames
from .pagerank import compute_pagerank
from .relations import build_phrase, get_relation
from .stored_arrays import check_csr, check_ids, map_arrays

if TYPE_CHECKING:
    import igraph

    from .alias_index import AliasIndex

RELATION_TEXTS = "relation_texts.json"  # the original spelling and the display name of each of the user's relations
NAME_TABLE = "kgebert-names.parquet"  # id, name: every row of data.names, which a newer graph inherits
# (3, edges) int32 heads, relations and tails of the edges that only questions about the graph use: the user's
# self-loops, and those to inferred classes. Absent for ConceptNet alone.
QUESTION_EDGES = "question_edges.npy"
ARRAY_NAMES = ("indptr", "tails", "relations", "triples", "degree", "component")


@dataclass(frozen=True)
class Graph:
    """The searched graph in CSR form: both directions of each edge, sorted by head, tail and relation."""

    directory: Path
    names: pa.StringArray  # each concept's id
    display: pa.StringArray
    aliases: pa.Table  # name, concept: the original names, sorted by concept, the display name first
    relation_names: list[str]  # forward types; the inverse of type r is r + len(relation_names)
    indptr: np.ndarray  # (concepts + 1,) int64
    tails: np.ndarray  # (edges,) int32
    relations: np.ndarray  # (edges,) int16
    triples: np.ndarray  # (triples, 3) int32 head, relation, tail: every distinct forward edge, skipped or not
    degree: np.ndarray  # (concepts,) the number of distinct neighbours
    component: np.ndarray  # (concepts,) the id of the connected component

    @classmethod
    def open(cls, directory: Path) -> "Graph":
        names = ConceptNames.open(directory)
        relation_names = read_json(directory / "relations.json")
        aliases = pa.table(names.aliases).select(["name", "concept"])
        graph = cls(directory, names.ids, names.display, aliases, relation_names, *map_arrays(directory, ARRAY_NAMES))
        # Compiled kernels do not check bounds.
        if len(graph.indptr) != len(graph) + 1 or len(graph.relations) != len(graph.tails):
            raise KgebertError(f"{directory}: its arrays differ in length; rebuild it with --force")
        check_csr(directory, graph.indptr, graph.tails)
        check_ids(directory, graph.relations, 2 * len(graph.relation_names))
        return graph

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def pagerank(self) -> np.ndarray:
        """(concepts,) float32, computed at its first use."""
        from scipy.sparse import csr_array

        is_first_edge = self.compute_first_edge_mask()
        edge_ends = self.compute_heads()[is_first_edge], self.tails[is_first_edge]
        adjacency = csr_array((np.ones(len(edge_ends[0]), np.float32), edge_ends), shape=(len(self), len(self)))
        return compute_pagerank(adjacency, self.degree)

    @cached_property
    def lexicon(self) -> "AliasIndex":
        """The index that finds concepts by any of their aliases."""
        from .alias_index import AliasIndex

        return AliasIndex.open(self.directory)

    @cached_property
    def _relation_texts(self) -> dict[str, dict[str, str]]:
        path = self.directory / RELATION_TEXTS  # absent from version 1 of the index
        return read_json(path) if path.exists() else {"written": {}, "named": {}}

    @property
    def relation_phrases(self) -> list[str]:
        """The natural-language phrase of each forward relation."""
        texts = self._relation_texts["written"] | self._relation_texts["named"]
        labels = self._relation_texts.get("labels", {})
        phrases = []
        for name in self.relation_names:
            text = texts.get(name, name)
            # A user's `hasProperty` shares its type's name with ConceptNet's, but must not get its phrase "is".
            user_phrase = build_phrase(text) if name in labels and text != name else ""
            phrases.append(user_phrase or get_relation(name, text).phrase)
        return phrases

    @property
    def symmetric(self) -> np.ndarray:
        """A mask over the forward relations."""
        return np.array([get_relation(name).symmetric for name in self.relation_names])

    @cached_property
    def relation_labels(self) -> list[str]:
        """A name for every relation id. An inverse is marked with a leading *."""
        texts = self._relation_texts.get("labels", {}) | self._relation_texts["named"]
        labels = [texts.get(name, name) for name in self.relation_names]
        return labels + [f"*{label}" for label in labels]

    def compute_heads(self) -> np.ndarray:
        """Return the (edges,) int32 heads, aligned with `tails`."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.indptr))

    def compute_first_edge_mask(self) -> np.ndarray:
        """Return an (edges,) mask of the first edge of each (head, tail) pair."""
        return (np.diff(self.compute_heads(), prepend=-1) | np.diff(self.tails, prepend=-1)) != 0

    def decode_paths(self, paths: pa.Table) -> list[dict[str, Any]]:
        return [self.decode_path(path) for path in paths.select(["concepts", "relations", "score"]).to_pylist()]

    def decode_path(self, path: Mapping[str, Any]) -> dict[str, Any]:
        """Replace the concept and relation ids in a row of a path table by display names and labels."""
        labels = self.relation_labels
        return {
            "concepts": [self.display[concept].as_py() for concept in path["concepts"]],
            "relations": [[labels[relation] for relation in hop] for hop in path["relations"]],
            "score": path["score"],
        }

    def to_igraph(self) -> "igraph.Graph":
        """Return a directed multigraph, inverses included, with attributes `name` (the id), `label` and `relation`."""
        import igraph

        graph = igraph.Graph(len(self), np.column_stack([self.compute_heads(), self.tails]), directed=True)
        graph.vs["name"], graph.vs["label"] = self.names.to_pylist(), self.display.to_pylist()
        graph.es["relation"] = np.array(self.relation_labels, dtype=object)[self.relations].tolist()
        return graph
