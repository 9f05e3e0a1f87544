"""Looks up the names of nodes, and the nodes of a name."""

import re
from bisect import bisect_left, bisect_right
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....bundle.typed_graph import NodeKind, TypedGraph
from ..linking.namesakes import group_namesakes
from ..query import Nodes

_MAX_NAME_WORDS = 8
_MAX_NAMESAKES = 32
_CACHE_SIZE = 1 << 16
_IDENTIFIER_PATTERN = re.compile(r"\S*[:/|]\S*|[a-z]+\.\S*\d\S*|\W*")


class NodeNames:
    def __init__(self, graph: TypedGraph) -> None:
        self._graph = graph
        self._names = graph.aliases["name"].combine_chunks()
        self._row_nodes = graph.aliases["concept"].to_numpy()
        self._keys = pc.utf8_lower(pc.replace_substring(self._names, "_", " "))
        self._sorted_rows = pc.sort_indices(self._keys).to_numpy()
        self.class_nodes: list[int] = np.flatnonzero(graph.kinds == NodeKind.CLASS).tolist()
        self.list_all = lru_cache(_CACHE_SIZE)(self._read_names)
        self.list_namesakes = lru_cache(_CACHE_SIZE)(self._find_namesakes)

    def list_typable(self, node: int) -> list[str]:
        """Return the names of `node` that a person could type: no identifier, and no long text."""
        names = [name.replace("_", " ") for name in self.list_all(node) if not _IDENTIFIER_PATTERN.fullmatch(name)]
        return [name for name in names if 0 < len(name.split()) <= _MAX_NAME_WORDS]

    def find_nodes(self, name: str) -> list[int]:
        """Return the distinct nodes that have `name`, in any case."""
        start = bisect_left(self._sorted_rows, name.lower(), key=self._get_key)
        limit = min(start + _MAX_NAMESAKES, len(self._sorted_rows))
        end = bisect_right(self._sorted_rows, name.lower(), start, limit, key=self._get_key)
        return sorted(set(self._row_nodes[self._sorted_rows[start:end]].tolist()))

    def is_unique_last_word(self, word: str) -> bool:
        """Whether at most one name ends with `word`, so that it can stand for that name."""
        indices = range(len(self._last_words))
        index = bisect_left(indices, word.lower(), key=lambda index: self._last_words[index].as_py())
        return self._last_words[index : index + 2].to_pylist().count(word.lower()) < 2

    @cached_property
    def _last_words(self) -> pa.Array:
        return pc.replace_substring_regex(self._keys, "^.* ", "").sort()

    def _get_key(self, row: int) -> str:
        return self._keys[row].as_py()

    def _read_names(self, node: int) -> list[str]:
        start, end = self._row_nodes.searchsorted(np.array([node, node + 1], self._row_nodes.dtype))
        return self._names[start:end].to_pylist()

    def _find_namesakes(self, node: int, name: str) -> Nodes:
        """Return the nodes that the entity linker gives as one mention of `name`, `node` among them."""
        groups = group_namesakes(self._graph, sorted({node, *self.find_nodes(name)}))
        return next(group for group in groups if node in group)
