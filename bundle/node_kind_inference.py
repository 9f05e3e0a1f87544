"""Infers the kinds and values of a graph's nodes, and its class relations, from plain triples."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .literals import parse_literals
from .node_kind import NodeKind

_SAMPLE_SIZE = 50_000
_MIN_SAMPLES_PER_RELATION = 30
_CLASS_RELATION = re.compile(r"(?i)(?:rdf:|.*22-rdf-syntax-ns#)?type>?|instance[ _-]?of")


def is_class_relation_name(name: str) -> bool:
    return _CLASS_RELATION.fullmatch(name) is not None


def parse_relation_tails(texts: pa.Array, relation_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `parse_literals`, for the distinct tails of each relation. Values count only where at least half have one."""
    kinds, values = parse_literals(texts, relation_ids)
    value_counts = np.bincount(relation_ids, kinds != NodeKind.STRING)
    is_textual = (2 * value_counts < np.bincount(relation_ids))[relation_ids]
    kinds[is_textual] = NodeKind.STRING
    values[is_textual] = np.nan
    return kinds, values


def infer_node_types(
    texts: pa.Array,
    tails: np.ndarray,
    relation_ids: np.ndarray,
    is_head: np.ndarray,
    has_name: np.ndarray,
    class_relations: Sequence[int],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (nodes,) kinds and values.

    `texts` has each node's display name. `tails` and `relation_ids` list the distinct (tail, relation) pairs.
    `is_head` and `has_name` mark the nodes with a forward edge, and with a name apart from their id. Such a node is
    never a literal, but has a value if it is the tail of a relation of values: the film 1984 is also a year.
    """
    kinds = np.full(len(texts), NodeKind.ENTITY, np.uint8)
    values = np.full(len(texts), np.nan)
    is_class_pair = np.isin(relation_ids, class_relations)
    class_nodes = tails[is_class_pair]
    is_parsed = ~is_class_pair & ~np.isin(relation_ids, _find_textual_relations(texts, tails, relation_ids))
    tails, relation_ids = tails[is_parsed], relation_ids[is_parsed]

    tail_kinds, tail_values = parse_relation_tails(texts.take(tails), relation_ids)
    has_value = tail_kinds != NodeKind.STRING
    if has_value.any() and _are_mostly_integers(texts.filter(is_head)):
        # The nodes are numbered, so a relation whose tails are mostly heads too has ids as its tails.
        head_counts = np.bincount(relation_ids, is_head[tails])
        has_value &= (2 * head_counts <= np.bincount(relation_ids))[relation_ids]
    values[tails[has_value]] = tail_values[has_value]
    is_literal = has_value & ~(is_head | has_name)[tails]
    kinds[tails[is_literal]] = tail_kinds[is_literal]
    kinds[class_nodes] = NodeKind.CLASS
    values[class_nodes] = np.nan
    return kinds, values


def _find_textual_relations(texts: pa.Array, tails: np.ndarray, relation_ids: np.ndarray) -> np.ndarray:
    """Return the relations that have no value in a large sample, which saves parsing most of a large graph."""
    stride = 1 + len(tails) // _SAMPLE_SIZE
    sampled_relations = relation_ids[::stride]
    kinds, _ = parse_literals(texts.take(tails[::stride]), sampled_relations)
    value_counts = np.bincount(sampled_relations, kinds != NodeKind.STRING)
    return np.flatnonzero((value_counts == 0) & (np.bincount(sampled_relations) >= _MIN_SAMPLES_PER_RELATION))


def _are_mostly_integers(texts: pa.Array) -> bool:
    return 2 * pc.sum(pc.ascii_is_decimal(texts), min_count=0).as_py() > len(texts)
