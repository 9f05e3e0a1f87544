"""Converts tables to the triples and names of graph files, one for each table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from ....base.errors import KgebertError
from ....base.inflection import singularize_noun
from ....bundle.node_kind import NodeKind
from ...io.graph_sources import list_table_files
from ..concepts import normalize_whitespace
from ..formats.graph_file import CLASS_RELATION, RELATION_ID_PREFIX, TAIL_KIND, UNTYPED_LITERAL, GraphFile
from .class_names import name_classes
from .column_words import CODE_WORDS, MEASURE_WORDS, split_words, strip_key_suffix
from .loading import load_table
from .schema import TableSchema, infer_schema
from .table import Table

_FLAG_PREFIXES = ("is", "has", "can", "was", "should")
_FLAG_SUFFIXES = ("ed", "able", "ive", "flag")
# Concept ids do not distinguish whitespace from underscores, but keys do.
_KEY_ESCAPES = {"%": "%25", " ": "%20", "\t": "%09", "\n": "%0A", "\u00a0": "%C2%A0"}


def read_tables(paths: Sequence[Path], overrides: Mapping[str, Mapping[str, str]]) -> list[GraphFile]:
    """`paths` are table files and directories of them. `overrides` is `DataSettings.table_schema`."""
    if not paths:
        return []
    file_paths = dict.fromkeys(file for path in paths for file in list_table_files(path))
    schemas = infer_schema(name_classes([load_table(path) for path in file_paths]), overrides)
    row_keys = {schema.table: _build_row_keys(schema) for schema in schemas if not schema.is_link}
    node_ids = {table: _build_node_ids(table, keys) for table, keys in row_keys.items()}
    files = [
        _convert_link_table(schema, node_ids)
        if schema.is_link
        else _convert_node_table(schema, row_keys[schema.table], node_ids)
        for schema in schemas
    ]
    if all(file.triples.is_empty() for file in files):
        raise KgebertError(f"{', '.join(map(str, paths))}: no table has a row below its header")
    _separate_shared_relations(schemas, files)
    return files


def _separate_shared_relations(schemas: Sequence[TableSchema], files: Sequence[GraphFile]) -> None:
    """Give foreign keys of one name a relation for each table, so that a customer's orders are not its payments.

    The relations have ids such as `order.customer`, and keep the display name `customer`.
    """
    is_edge = pl.col(TAIL_KIND) == NodeKind.ENTITY.value
    relation_sets = [set(file.triples.filter(is_edge)["relation"].unique()) for file in files]
    table_counts = Counter(relation for relations in relation_sets for relation in relations)
    for schema, file, relations in zip(schemas, files, relation_sets, strict=True):
        prefix = "_".join(schema.table.class_words)
        ids = {relation: f"{prefix}.{relation}" for relation in sorted(relations) if table_counts[relation] > 1}
        if ids:
            file.triples = file.triples.with_columns(pl.col("relation").replace(ids))
            names = pl.DataFrame({"id": [RELATION_ID_PREFIX + id for id in ids.values()], "name": list(ids)})
            file.names = pl.concat([file.names, names])


def _build_row_keys(schema: TableSchema) -> pl.Series:
    """Return the key; or else the first two foreign keys, or the date, if they are unique; or else the row numbers."""
    rows = schema.table.rows
    if schema.key:
        return rows[schema.key]
    if (
        columns := list(schema.references)[:2]
        or [column for column in schema.table.column_words if column.lower() in ("year", "date")][:1]
    ):
        keys = rows.select(pl.concat_str([rows[column] for column in columns], separator="-")).to_series()
        if not keys.has_nulls() and keys.n_unique() == len(keys):
            return keys
    return pl.int_range(1, len(rows) + 1, eager=True).cast(pl.String)


def _build_node_ids(table: Table, row_keys: pl.Series) -> pl.Series:
    return "_".join(table.class_words) + "/" + row_keys.str.replace_many(_KEY_ESCAPES)


def _create_graph_file(schema: TableSchema, description: str) -> GraphFile:
    table = schema.table
    file = GraphFile(
        table.source_name,
        f"table {description} ({table.format})",
        has_internal_ids=True,
        is_column_major=not schema.is_link,
        rows_read=table.rows_read,
        dropped=table.dropped,
        notes=table.notes,
        columns=dict.fromkeys(table.rows.columns, "ignored"),
    )
    file.columns |= {column: f"ignored ({reason})" for column, reason in table.ignored_columns.items()}
    return file


def _build_triples(heads: pl.Series, relation: str | pl.Series, tails: str | pl.Series, tail_kind: int) -> pl.DataFrame:
    """Return the triples whose head and tail are not null."""
    triples = heads.to_frame("head").with_columns(
        pl.lit(relation, pl.String).alias("relation"),
        pl.lit(tails, pl.String).alias("tail"),
        pl.lit(int(tail_kind), pl.UInt8).alias(TAIL_KIND),
    )
    return triples.drop_nulls()


def _resolve_references(
    schema: TableSchema, column: str, node_ids: Mapping[Table, pl.Series], file: GraphFile
) -> pl.Series:
    """Return the node id that each cell of `column` refers to, or null. Unknown keys are reported in `file`."""
    target, target_column = schema.references[column]
    values = schema.table.rows[column]
    targets = pl.DataFrame({"key": target.rows[target_column], "id": node_ids[target]})
    ids = values.to_frame("key").join(targets, on="key", how="left", maintain_order="left")["id"]
    file.columns[column] = f"foreign key to {target.name}.{target_column}"
    if len(unknown_keys := values.filter(ids.is_null()).drop_nulls()):
        outcome = "are read as text" if _keeps_unknown_keys(schema, column) else "give no edge"
        file.notes.append(
            f"{file.source_name}: {len(unknown_keys):,} values of {column!r}, such as {unknown_keys[0]!r:.40}, "
            f"are not in {target.name}.{target_column}, and {outcome}"
        )
    return ids


def _keeps_unknown_keys(schema: TableSchema, column: str) -> bool:
    """Return whether a key without a row is still informative, as a country's name is and a number is not."""
    return not schema.is_link and not schema.table.has_id_name(column) and schema.table.has_text(column)


def _build_reference_relation(schema: TableSchema, column: str) -> str:
    """Return `supplier` for `supplier_id`, unless another column has that name."""
    all_words = schema.table.column_words
    words = all_words[column]
    target = schema.references[column].table
    stem = strip_key_suffix(words) or target.class_words
    if len(target.class_words) == 1 and target.is_abbreviated_by(stem):
        stem = target.class_words
    return " ".join(words if stem in all_words.values() else stem)


def _convert_link_table(schema: TableSchema, node_ids: Mapping[Table, pl.Series]) -> GraphFile:
    table = schema.table
    head_column, tail_column = schema.references
    name_words = tuple(map(singularize_noun, table.name_words))

    def count_leading_words(column: str) -> int:
        class_words = schema.references[column].table.class_words
        return len(class_words) if name_words[: len(class_words)] == class_words else 0

    if count_leading_words(tail_column) > count_leading_words(head_column):
        head_column, tail_column = tail_column, head_column
    # `film_actor` gives the relation `actor`, `user_follows` gives `follows`, and `acted_in` gives `acted in`.
    prefix_length = count_leading_words(head_column)
    tail_table = schema.references[tail_column].table
    remainder = name_words[prefix_length:]
    is_named_after_ends = tail_table.is_named_by(remainder) or all(
        any(reference.table.is_abbreviated_by((word,)) for reference in schema.references.values())
        for word in name_words
    )
    relation = " ".join(table.name_words[prefix_length:])
    if is_named_after_ends or not relation:
        relation = _build_reference_relation(schema, tail_column)

    head_class = schema.references[head_column].table.class_name
    shown_relation = f"column {schema.relation_column!r}" if schema.relation_column else relation
    file = _create_graph_file(schema, f"of edges: {head_class} -[{shown_relation}]-> {tail_table.class_name}")
    heads = _resolve_references(schema, head_column, node_ids, file)
    tails = _resolve_references(schema, tail_column, node_ids, file)
    relations = table.rows[schema.relation_column] if schema.relation_column else relation
    if schema.relation_column:
        file.columns[schema.relation_column] = "relation"
    file.triples = _build_triples(heads, relations, tails, NodeKind.ENTITY)
    has_empty_key = table.rows[head_column].is_null() | table.rows[tail_column].is_null()
    file.count_dropped("empty_key", int(has_empty_key.sum()))
    file.count_dropped("unknown_key", int(((heads.is_null() | tails.is_null()) & ~has_empty_key).sum()))
    return file


def _convert_node_table(schema: TableSchema, row_keys: pl.Series, node_ids: Mapping[Table, pl.Series]) -> GraphFile:
    table = schema.table
    file = _create_graph_file(schema, f"of nodes: class {table.class_name!r}")
    ids = node_ids[table]
    class_id = ":" + "_".join(table.class_words)
    parts = [_build_triples(ids, CLASS_RELATION, class_id, NodeKind.CLASS)]
    for values in table.rows:
        column = values.name
        roles = ["key"] * (column == schema.key) + ["name"] * (column in schema.names.display)
        relation = " ".join(table.column_words.get(column) or split_words(column))
        if column in schema.references:
            relation = _build_reference_relation(schema, column)
            tails = _resolve_references(schema, column, node_ids, file)
            parts.append(_build_triples(ids, relation, tails, NodeKind.ENTITY))
            if _keeps_unknown_keys(schema, column):
                is_unknown = tails.is_null()
                parts.append(
                    _build_triples(ids.filter(is_unknown), relation, values.filter(is_unknown), NodeKind.STRING)
                )
            roles.append(f"{file.columns[column]}, as {relation!r}")
        elif values.dtype != pl.String:
            items = pl.DataFrame({"id": ids, "item": values}).explode("item").filter(pl.col("item").str.contains(r"\S"))
            parts.append(_build_triples(items["id"], relation, items["item"], UNTYPED_LITERAL))
            roles.append(f"list property {relation!r}")
        elif schema.names.display != (column,) and not (column == schema.key and _is_surrogate_key(table, column)):
            values, kind = _convert_property(table, column)
            parts.append(_build_triples(ids, relation, values, kind))
            roles.append(f"{'flag' if kind == NodeKind.BOOLEAN else 'property'} {relation!r}")
        file.columns[column] = ", ".join(roles)
    file.triples = pl.concat(parts)
    class_name = pl.DataFrame({"id": [class_id], "name": [table.class_name]})
    file.names = pl.concat([class_name, _build_names(schema, row_keys, ids)])
    file.rows_used = len(parts[0])
    return file


def _is_surrogate_key(table: Table, column: str) -> bool:
    return table.has_id_name(column) and table.has_integers(column)


def _convert_property(table: Table, column: str) -> tuple[pl.Series, int]:
    """Return the texts of a column's literals, and their TAIL_KIND."""
    values = table.rows[column]
    words = table.column_words[column]
    if table.has_id_name(column) or CODE_WORDS.intersection(words) or words[-1] == "code":
        return values, NodeKind.STRING
    sample = table.get_sample(column)
    if len(sample) and sample.is_in(["0", "1"]).all() and values.is_in(["0", "1"]).all():
        has_flag_name = words[0] in _FLAG_PREFIXES or words[-1].endswith(_FLAG_SUFFIXES)
        is_measure = bool(MEASURE_WORDS.intersection(words)) or singularize_noun(words[-1]) != words[-1]
        if words[0] in _FLAG_PREFIXES or (not is_measure and (has_flag_name or len(sample) == 2)):
            return values.replace({"0": "false", "1": "true"}), NodeKind.BOOLEAN
    return values, UNTYPED_LITERAL


def _build_names(schema: TableSchema, row_keys: pl.Series, ids: pl.Series) -> pl.DataFrame:
    """Return rows of (id, name): the display names, then the aliases."""
    table = schema.table
    generated_names = table.class_name + " " + row_keys
    name_lists = [generated_names]
    if schema.names.display:
        parts = [table.rows[column] for column in schema.names.display]
        names = pl.select(pl.concat_str(parts, separator=" ", ignore_nulls=True).replace("", None)).to_series()
        # People also refer to a named row by its key, as in "customer 17".
        is_name_enough = schema.key is None or schema.key in schema.names.display
        name_lists = [names.fill_null(generated_names)] if is_name_enough else [names, generated_names]
    if schema.key and schema.key not in schema.names.display and table.has_text(schema.key):
        name_lists.append(row_keys)
    name_lists += [table.rows[column] for column in schema.names.aliases]
    return pl.concat(
        pl.DataFrame({"id": ids, "name": normalize_whitespace(names)}).drop_nulls() for names in name_lists
    )
