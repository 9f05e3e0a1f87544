"""Infers the column whose values identify a table's rows."""

from collections.abc import Sequence

from ....base.errors import KgebertError
from .column_words import CODE_WORDS, ID_SUFFIXES, KEY_SUFFIXES, ROLE_WORDS, strip_key_suffix
from .loading import drop_rows
from .table import Table


def infer_key(table: Table, tables: Sequence[Table], requested: str | None) -> str | None:
    """Return the key column, or None. `requested` is the entry of data.table_keys. Drops duplicate keyed rows."""
    setting = f"data.table_keys.{table.name}"
    if requested is not None:
        return _validate_key(table, table.find_column(requested, setting), setting) if requested else None
    if not table.column_words:
        return None

    def rank_column(column: str) -> int:
        words = table.column_words[column]
        return KEY_SUFFIXES.index(words[-1]) if words[-1] in KEY_SUFFIXES else 0

    own_columns = sorted(
        (column for column in table.column_words if _names_own_key(table, column, tables)), key=rank_column
    )
    for column in own_columns:
        if table.is_key_candidate(column):
            return column
        if table.has_id_name(column) and table.column_words[column] != ("key",):
            return _validate_key(table, column, setting)

    # The first column is a key by convention, unless it refers to another table or holds measurements.
    column = next(iter(table.column_words))
    words = table.column_words[column]
    stem = strip_key_suffix(words)
    names_other_table = any(_ends_with_class(stem, other) for other in tables if other is not table)
    if names_other_table or ROLE_WORDS.intersection(words) or not table.is_key_candidate(column):
        return None
    return column if stem != words or CODE_WORDS.intersection(words) or table.has_text(column) else None


def _ends_with_class(words: Sequence[str], table: Table) -> bool:
    suffixes = [tuple(words[start:]) for start in range(len(words))]
    return any(map(table.is_named_by, suffixes)) or (
        len(table.class_words) == 1 and table.is_abbreviated_by(tuple(words))
    )


def _names_own_key(table: Table, column: str, tables: Sequence[Table]) -> bool:
    """Return whether `column` is named like `id`, `order_id` in orders, or `dept_no` in departments."""
    words = table.column_words[column]
    stem = strip_key_suffix(words)
    if not stem:
        return words[0] in (*ID_SUFFIXES, "code") and words[0] != "fk"
    if stem == words:
        return False
    if table.is_named_by(stem):
        return True
    if not (table.is_abbreviated_by(stem) and table.is_key_candidate(column)):
        return False
    # `result_id` is the key of `sprint_results`, but `actor_id` is not that of `film_actor`.
    other_tables = [other for other in tables if other is not table]
    qualifier = table.class_words[:-1] or stem
    is_link_name = any(_ends_with_class(qualifier, other) for other in other_tables)
    return not (is_link_name and any(_ends_with_class(stem, other) for other in other_tables))


def _validate_key(table: Table, column: str, setting: str) -> str:
    if not len(table.rows) or table.is_key_candidate(column):
        return column
    drop_rows(table, ~table.rows.to_struct().is_first_distinct(), "duplicate_row")
    keys = table.rows[column]
    if keys.has_nulls():
        problem = f"is empty in {keys.null_count():,} rows"
    elif len(duplicates := keys.filter(keys.is_duplicated())):
        problem = f"has {duplicates[0]!r:.40} in rows that differ"
    else:
        return column
    raise KgebertError(
        f'{table.source_name}: the key column {column!r} {problem}; set {setting} to another column, or to "" for none'
    )
