"""Decides whether a numeric id in a name table is a node or a relation. Many data sets number both from 0."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from .graph_file import RELATION_ID_PREFIX, GraphFile

_RELATION_FILE_NAME = re.compile(r"(?<![a-z])(rel(ation(ship)?)?s?|pred(icate)?s?)(ids?|names?|dict)?(?![a-z])")


def mark_relation_ids(files: Sequence[GraphFile], name_tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Return `name_tables`, with RELATION_ID_PREFIX before each numeric id that denotes a relation of `files`."""
    if not files or not name_tables:
        return dict(name_tables)
    relations = pl.concat(file.triples["relation"].unique() for file in files).unique()
    relation_ids = relations.filter(relations.str.contains(r"^\d+$"))
    if relation_ids.is_empty():
        return dict(name_tables)
    node_ids = pl.concat(file.triples[role].unique() for file in files for role in ("head", "tail")).unique()
    prefixed_id = RELATION_ID_PREFIX + pl.col("id")
    has_shared_ids = relation_ids.is_in(node_ids.implode()).any()
    marked_tables = {}
    for source_name, table in name_tables.items():
        other_tables = [other for other_name, other in name_tables.items() if other_name != source_name]
        if not has_shared_ids:
            is_relation = pl.col("id").is_in(relation_ids.implode())
            table = table.with_columns(id=pl.when(is_relation).then(prefixed_id).otherwise("id"))
        elif _is_relation_table(source_name, table, other_tables, relation_ids, node_ids):
            table = table.with_columns(id=prefixed_id)
        marked_tables[source_name] = table
    return marked_tables


def _is_relation_table(
    source_name: str,
    table: pl.DataFrame,
    other_tables: list[pl.DataFrame],
    relation_ids: pl.Series,
    node_ids: pl.Series,
) -> bool:
    """A relation table names every relation. Its file name says so, or another table, unlike it, names every node."""
    if not _contains_all(table["id"], relation_ids):
        return False
    if _RELATION_FILE_NAME.search(Path(source_name).name.lower()):
        return True
    if _contains_all(table["id"], node_ids):
        return False
    # A dictionary may also number relations that have no edge in these files.
    numbers = table["id"].cast(pl.Int64, strict=False).unique().sort()
    is_consecutive = not numbers.has_nulls() and bool((numbers.diff().drop_nulls() == 1).all())
    is_dictionary = is_consecutive or _contains_all(relation_ids, table["id"])
    return is_dictionary and any(_contains_all(other["id"], node_ids) for other in other_tables)


def _contains_all(values: pl.Series, expected_values: pl.Series) -> bool:
    return bool(expected_values.is_in(values.implode()).all())
