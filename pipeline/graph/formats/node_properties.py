"""Sorts the properties of a property graph's nodes into names, classes and literals."""

import re
from typing import NamedTuple

import polars as pl

from ...io import column_names
from .graph_file import split_names
from .name_tables import holds_types

# One row for each value of a property. `kind` is a NodeKind, or UNTYPED_LITERAL.
PROPERTY_SCHEMA = {"id": pl.String, "key": pl.String, "value": pl.String, "kind": pl.UInt8}
LABEL_SCHEMA = {"id": pl.String, "label": pl.String}

_CLASS_KEY_PATTERNS = ("labelv|labels", "(entity|node|vertex)?(type|class|kind)|classes", "category")  # the best first
_FIRST_NAME_PATTERN = "(first|given)name|forename"
_LAST_NAME_PATTERN = "(last|family|sur)name"
# A node's name is the property with the lowest rank that it has. The others remain literals.
_SETTING_RANK, _NAME_RANK, _CLASS_NAME_RANK, _FULL_NAME_RANK, _LABEL_RANK, _TITLE_RANK, _ID_RANK, _CODE_RANK = range(8)
_RANK_BY_PATTERN = {
    f"{column_names.NAME_PATTERN}|sharedname": _NAME_RANK,
    "label|caption": _LABEL_RANK,
    "title": _TITLE_RANK,
    "id": _ID_RANK,
    "code|symbol|username": _CODE_RANK,  # remains a literal too, as questions ask for it
}
_MIN_NODES_PER_LABEL_BESIDE_NAME = 1.5


class NodeFacts(NamedTuple):
    names: pl.DataFrame  # id, name
    labels: pl.DataFrame  # LABEL_SCHEMA
    literals: pl.DataFrame  # PROPERTY_SCHEMA


def classify_properties(properties: pl.DataFrame, labels: pl.DataFrame, name_key: str | None) -> NodeFacts:
    """`labels` are those that the format declares, and `name_key` is the setting that overrides the usual names."""
    keys = properties["key"].unique(maintain_order=True).to_list()
    class_key = _find_class_key(properties, [key for key in keys if key != name_key]) if labels.is_empty() else None
    if class_key is not None:
        labels = split_labels(properties.filter(key=class_key).select("id", label="value"))
        properties = properties.filter(pl.col("key") != class_key)
        keys.remove(class_key)

    properties = properties.with_columns(rank=_rank_name_candidates(properties, keys, labels, name_key))
    properties = pl.concat([properties, _join_full_names(properties, keys)])
    is_name = (pl.col("rank") == pl.col("rank").min().over("id")).fill_null(False)
    is_alias = pl.col("key").is_in(_find_keys(keys, column_names.ALIAS_PATTERN))
    properties = properties.with_columns(is_name=is_name)
    aliases = split_names(properties.filter(is_alias).select("id", name="value"), "|;")
    names = pl.concat([properties.filter("is_name").select("id", name="value"), aliases])
    is_only_name = pl.col("is_name") & (pl.col("rank") != _CODE_RANK)
    literals = properties.filter(~is_only_name, ~is_alias, pl.col("key").is_not_null())
    return NodeFacts(names, labels, literals.select(list(PROPERTY_SCHEMA)))


def split_labels(labels: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each label in cells such as `Actor;Person` or `:Actor:Person`. `biolink:Gene` is one label."""
    cell = pl.col("label").str.replace_all("::|[|]", ";")
    cell = pl.when(cell.str.starts_with(":")).then(cell.str.replace_all(":", ";")).otherwise(cell)
    labels = labels.with_columns(cell.str.split(";")).explode("label")
    return labels.with_columns(pl.col("label").str.strip_chars()).filter(pl.col("label") != "")


def _find_class_key(properties: pl.DataFrame, keys: list[str]) -> str | None:
    """Return the property that holds the classes. `label` holds names in some files, so its values must repeat."""

    def get_values(key: str) -> pl.Series:
        return properties.filter(key=key)["value"]

    has_name_key = bool(_find_keys(keys, f"{column_names.NAME_PATTERN}|title"))
    type_label_keys = []
    for key in _find_keys(keys, "label"):
        values = get_values(key)
        repeats_beside_name = has_name_key and len(values) >= _MIN_NODES_PER_LABEL_BESIDE_NAME * values.n_unique()
        if repeats_beside_name or holds_types(values, len(values)):
            type_label_keys.append(key)
    explicit_keys, *other_key_groups = (_find_keys(keys, pattern) for pattern in _CLASS_KEY_PATTERNS)
    candidates = [*explicit_keys, *type_label_keys, *(key for group in other_key_groups for key in group)]
    return next((key for key in candidates if get_values(key).str.contains(r"\p{L}").all()), None)


def _rank_name_candidates(
    properties: pl.DataFrame, keys: list[str], labels: pl.DataFrame, name_key: str | None
) -> pl.Expr:
    """Return the rank of each row of `properties` as a name, which is null if it cannot be one."""
    ranks = {key: rank for pattern, rank in _RANK_BY_PATTERN.items() for key in _find_keys(keys, pattern)}
    for key, rank in list(ranks.items()):
        values = properties.filter(key=key)["value"]
        is_type = rank >= _LABEL_RANK and holds_types(values, len(values))
        is_numeric_id = rank == _ID_RANK and values.str.contains(r"^\d+$").all()
        if is_type or is_numeric_id:
            del ranks[key]
    if name_key:
        ranks[name_key] = _SETTING_RANK
    rank_column = pl.col("key").replace_strict(ranks, default=None, return_dtype=pl.UInt8)
    for label in labels["label"].unique():  # `productName` names a Product
        if class_name_keys := _find_keys(keys, re.escape(column_names.normalize_column_name(label)) + "name"):
            is_instance = pl.col("id").is_in(labels.filter(label=label)["id"].implode())
            class_name_rank = pl.when(is_instance & pl.col("key").is_in(class_name_keys)).then(_CLASS_NAME_RANK)
            rank_column = pl.coalesce(rank_column, class_name_rank.cast(pl.UInt8))
    return rank_column


def _join_full_names(properties: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return a name candidate without a key for each node that has a first and a last name."""
    first_names = properties.filter(pl.col("key").is_in(_find_keys(keys, _FIRST_NAME_PATTERN)))
    last_names = properties.filter(pl.col("key").is_in(_find_keys(keys, _LAST_NAME_PATTERN)))
    rows = first_names.join(last_names.select("id", last_name="value"), "id", maintain_order="left")
    return rows.select(
        "id",
        key=pl.lit(None, pl.String),
        value=pl.concat_str("value", "last_name", separator=" "),
        kind="kind",
        rank=pl.lit(_FULL_NAME_RANK, pl.UInt8),
    )


def _find_keys(keys: list[str], pattern: str) -> list[str]:
    return [keys[index] for index in column_names.find_columns(keys, pattern)]
