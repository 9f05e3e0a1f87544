"""Converts the explicit literals of graph files to nodes: one for each distinct text, kind and value."""

import numpy as np
import polars as pl

from ...bundle.literals import parse_literals
from ...bundle.node_kind import NodeKind
from ...bundle.node_kind_inference import parse_relation_tails
from .concepts import normalize_whitespace
from .dictionary_encoding import dictionary_encode
from .formats.graph_file import TAIL_KIND, UNTYPED_LITERAL

_SCHEMA = {"text": pl.String, "kind": pl.UInt8, "value": pl.Float64}
_KIND_NAMES = {kind.value: kind.name.lower() for kind in NodeKind}


class LiteralCollector:
    """Gives literals provisional indices file by file, which `build_nodes` maps to distinct nodes."""

    def __init__(self) -> None:
        self._tables = [pl.DataFrame(schema=_SCHEMA)]
        self._literal_count = 0

    def add_literals(self, edges: pl.DataFrame) -> np.ndarray:
        """Return the provisional index of the tail of each of `edges`, which have `relation`, `tail` and TAIL_KIND."""
        texts, text_codes = dictionary_encode(edges["tail"])
        relation_runs = edges["relation"].rle_id().to_numpy()
        run_relations = edges["relation"].filter(np.diff(relation_runs, prepend=-1) > 0)
        relation_codes = dictionary_encode(run_relations)[1][relation_runs].astype(np.int64)
        # Each distinct (relation, declared kind, text) is parsed once.
        edge_keys = relation_codes << 40 | edges[TAIL_KIND].to_numpy().astype(np.int64) << 32 | text_codes
        distinct_keys, indices = dictionary_encode(pl.Series(edge_keys))
        keys = distinct_keys.to_numpy()
        texts = normalize_whitespace(texts).gather(keys.astype(np.uint32))
        kinds, values = _parse_declared_literals(texts, (keys >> 32).astype(np.uint8), keys >> 40)
        self._tables.append(pl.DataFrame({"text": texts, "kind": kinds, "value": values}))
        indices += self._literal_count
        self._literal_count += len(keys)
        return indices

    def build_nodes(self) -> tuple[pl.DataFrame, np.ndarray]:
        """Return the distinct literals (id, text, kind, value), and the row of each provisional index."""
        distinct_literals, rows = dictionary_encode(pl.concat(self._tables).to_struct())
        kind_name = pl.col("kind").replace_strict(_KIND_NAMES, return_dtype=pl.String)
        return distinct_literals.struct.unnest().with_columns(id=pl.format('"{}"^^{}', "text", kind_name)), rows


def _parse_declared_literals(
    texts: pl.Series, declared_kinds: np.ndarray, relation_codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    kinds = np.full(len(texts), NodeKind.STRING, np.uint8)
    values = np.full(len(texts), np.nan)
    is_untyped = declared_kinds == UNTYPED_LITERAL
    kinds[is_untyped], values[is_untyped] = parse_relation_tails(
        texts.filter(is_untyped).to_arrow(), relation_codes[is_untyped]
    )

    rows = np.flatnonzero(~is_untyped & (declared_kinds != NodeKind.STRING))
    texts, declared_kinds = texts.gather(rows), declared_kinds[rows]
    parsed_kinds, parsed_values = parse_literals(texts.to_arrow(), relation_codes[rows])
    # The declared type admits spellings that are otherwise codes or numbers: 007, the year 0800, and 1 for true.
    numbers = texts.cast(pl.Float64, strict=False).to_numpy()
    is_numeric = np.select(
        [declared_kinds == NodeKind.NUMBER, declared_kinds == NodeKind.DATE, declared_kinds == NodeKind.BOOLEAN],
        [np.isfinite(numbers), texts.str.contains(r"^[+-]?[0-9]{1,4}$").to_numpy(), np.isin(numbers, (0, 1))],
        False,
    )
    is_valid = is_numeric | (parsed_kinds == declared_kinds)
    kinds[rows[is_valid]] = declared_kinds[is_valid]
    values[rows[is_valid]] = np.where(is_numeric, numbers, parsed_values)[is_valid]
    return kinds, values
