"""Infers the schema of a set of tables: keys, names, foreign keys and link tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....base.errors import KgebertError
from .column_words import split_words
from .foreign_keys import ForeignKeyFinder, Reference
from .keys import infer_key
from .name_columns import NameColumns, infer_name_columns
from .table import Table

# Columns that record when a row was last written. They do not make a link table's rows nodes.
_AUDIT_HEADERS = ("lastupdate", "lastupdated", "lastmodified", "modifieddate", "modifiedat", "updatedat", "rowguid")
_RELATION_HEADERS = ("relation", "relationship", "predicate", "relationtype", "relationshiptype", "edgetype")
_EDGE_CLASSES = ("edge", "link", "relation", "relationship")  # whose column `label` or `type` is the relation too
_TRIPLE_HEADERS = ({"head", "relation", "tail"}, {"subject", "predicate", "object"}, {"source", "relation", "target"})


@dataclass(frozen=True)
class TableSchema:
    table: Table
    key: str | None
    names: NameColumns
    references: dict[str, Reference]  # keyed by column, in column order
    is_link: bool  # each row is an edge between its two references, and not a node
    relation_column: str | None  # of a link table whose rows name their relations


def infer_schema(tables: Sequence[Table], overrides: Mapping[str, Mapping[str, str]]) -> list[TableSchema]:
    """`overrides` is `DataSettings.table_schema`."""
    requested_keys = _resolve_table_entries(tables, overrides, "table_keys")
    requested_names = _resolve_table_entries(tables, overrides, "table_names")
    keys = {table: infer_key(table, tables, requested_keys.get(table)) for table in tables}
    references = _resolve_requested_references(keys, overrides.get("foreign_keys", {}))

    finder = ForeignKeyFinder(keys)
    for table in tables:
        for column in table.column_words:
            if column not in references[table] and (reference := finder.find_named_reference(table, column)):
                references[table][column] = reference
    names = {
        table: infer_name_columns(
            table,
            keys[table],
            tables,
            [column for column, target in references[table].items() if target],
            requested_names.get(table),
        )
        for table in tables
    }
    for table in tables:
        # Beside `customer_id`, a column that repeats the customer's name is a copy and not a second reference.
        linked_tables = {target.table for target in references[table].values() if target}
        name_columns = {other: () if other in linked_tables else names[other].display for other in tables}
        for column in table.column_words:
            if column not in (*references[table], keys[table], *names[table].display):
                references[table][column] = finder.find_unnamed_reference(table, column, name_columns)

    referenced_tables = {target.table for targets in references.values() for target in targets.values() if target}
    schemas = []
    for table in tables:
        targets = {column: target for column in table.column_words if (target := references[table].get(column))}
        relation_column = _find_relation_column(table)
        is_link = table not in referenced_tables and _is_link_table(table, keys[table], targets, relation_column)
        if not is_link and len(targets) < 2 and {column.lower() for column in table.column_words} in _TRIPLE_HEADERS:
            raise KgebertError(
                f"{table.source_name}: holds triples and not nodes; give the file itself as data.triples"
            )
        schemas.append(
            TableSchema(table, keys[table], names[table], targets, is_link, relation_column if is_link else None)
        )
    return schemas


def _find_relation_column(table: Table) -> str | None:
    headers = _RELATION_HEADERS + (("label", "type") if table.class_words[-1] in _EDGE_CLASSES else ())
    columns = {"".join(words): column for column, words in table.column_words.items()}
    for column in (columns[header] for header in headers if header in columns):
        is_direction = table.get_sample(column).is_in(["Directed", "Undirected"]).all()  # as Gephi writes it
        if not is_direction and not table.rows[column].has_nulls():
            return column
    return None


def _is_link_table(
    table: Table, key: str | None, references: Mapping[str, Reference], relation_column: str | None
) -> bool:
    if len(references) != 2:
        return False
    own_columns = {
        column
        for column in table.rows.columns
        if column not in (*references, relation_column)
        and "".join(split_words(column)) not in _AUDIT_HEADERS
        and table.rows[column].null_count() < len(table.rows)
    }
    if own_columns != {key}:
        return not own_columns
    # With a key of its own, `film_actor` is still a link table, but `orders` is not.
    class_words = {word for reference in references.values() for word in reference.table.class_words}
    return relation_column is not None or (len(table.class_words) > 1 and class_words.issuperset(table.class_words))


def _find_table(tables: Sequence[Table], name: str) -> Table | None:
    matches = [table for table in tables if name == table.name]
    words = split_words(name)
    matches += [table for table in tables if words == split_words(table.name) or table.is_named_by(words)]
    return matches[0] if matches else None


def _make_unknown_table_error(setting: str, tables: Sequence[Table]) -> KgebertError:
    return KgebertError(f"{setting}: names no table; the tables are {', '.join(table.name for table in tables)}")


def _resolve_table_entries(
    tables: Sequence[Table], overrides: Mapping[str, Mapping[str, str]], setting_name: str
) -> dict[Table, str]:
    entries = {}
    for name, value in overrides.get(setting_name, {}).items():
        if not (table := _find_table(tables, name)):
            raise _make_unknown_table_error(f"data.{setting_name}.{name}", tables)
        entries[table] = value
    return entries


def _split_qualified_name(tables: Sequence[Table], name: str, setting: str) -> tuple[Table, str]:
    """Split `table.column` or `table`, where both may contain dots. The column is "" if it is absent."""
    parts = name.split(".")
    for length in range(1, len(parts) + 1):
        if table := _find_table(tables, ".".join(parts[:length])):
            return table, ".".join(parts[length:])
    raise _make_unknown_table_error(setting, tables)


def _resolve_requested_references(
    keys: Mapping[Table, str | None], entries: Mapping[str, str]
) -> dict[Table, dict[str, Reference | None]]:
    """Return table -> column -> its target in data.foreign_keys, or None where that says it is a plain value."""
    tables = list(keys)
    references: dict[Table, dict[str, Reference | None]] = {table: {} for table in tables}
    for name, target_name in entries.items():
        setting = f"data.foreign_keys.{name}"
        table, column = _split_qualified_name(tables, name, setting)
        column = table.find_column(column, setting)
        references[table][column] = None
        if not target_name:
            continue
        target, requested_column = _split_qualified_name(tables, target_name, f"{setting} = {target_name!r}")
        target_column = target.find_column(requested_column, setting) if requested_column else keys[target]
        if target_column is None or not target.is_unique(target_column):
            raise KgebertError(f"{setting}: {target_name!r} has no unique values; give a key as {target.name}.COLUMN")
        references[table][column] = Reference(target, target_column)
    return references
