"""Derives class names from file names, and concatenates the files that are parts of one table."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ....base.errors import KgebertError
from ....base.inflection import singularize_noun
from .column_words import Words, split_words
from .table import Table

_PREFIXES = ("dim", "fact", "fct", "tbl", "tb", "dbo", "public", "stg", "raw")
_PART_SUFFIX = re.compile(r"(?i)([-_. ]+(part|\d+|\(\d+\)))+$")  # a year, a timestamp or a part's number
_MIN_TABLES_FOR_SHARED_AFFIX = 3


def name_classes(tables: Sequence[Table]) -> list[Table]:
    """Return the tables with their `name_words`, `class_words` and `column_words` set."""
    tables = _concatenate_parts(tables)
    nouns = {singularize_noun(word) for table in tables for word in split_words(table.name)}
    names = [split_words(table.name, nouns - {singularize_noun(table.name.lower())}) for table in tables]
    for table, words in zip(tables, _strip_shared_affixes(names), strict=True):
        table.name_words = words[1:] if words[0] in _PREFIXES and len(words) > 1 else words
        table.class_words = (*table.name_words[:-1], singularize_noun(table.name_words[-1]))
    nouns = {word for table in tables for word in table.class_words}
    tables_by_class: dict[str, Table] = {}
    for table in tables:
        text_columns = [column.name for column in table.rows if column.dtype == pl.String]
        table.column_words = {column: split_words(column, nouns) for column in text_columns}
        if (other := tables_by_class.setdefault(table.class_name, table)) is not table:
            raise KgebertError(
                f"{other.source_name} and {table.source_name} both hold the class {table.class_name!r}; "
                "rename one, or list the files to read in data.tables"
            )
    return tables


def _concatenate_parts(tables: Sequence[Table]) -> list[Table]:
    """Concatenate the tables that have the same columns, and names that differ only in a final number."""
    groups: dict[str, list[Table]] = {}
    for table in tables:
        groups.setdefault(_PART_SUFFIX.sub("", table.name) or table.name, []).append(table)
    results = []
    for name, parts in groups.items():
        has_distinct_names = len({part.name for part in parts}) == len(parts)
        if not has_distinct_names or any(part.rows.schema != parts[0].rows.schema for part in parts):
            results += parts
            continue
        table = replace(
            parts[0],
            name=name,
            source_name=", ".join(part.source_name for part in parts),
            rows=pl.concat(part.rows for part in parts),
            rows_read=sum(part.rows_read for part in parts),
        )
        for part in parts[1:]:
            table.dropped += part.dropped
        results.append(table)
    return results


def _strip_shared_affixes(names: list[Words]) -> list[Words]:
    """Remove the first and last words that all `names` share, such as a database's name."""
    while len(names) >= _MIN_TABLES_FOR_SHARED_AFFIX and all(len(words) > 1 for words in names):
        if len({words[0] for words in names}) == 1:
            names = [words[1:] for words in names]
        elif len({words[-1] for words in names}) == 1:
            names = [words[:-1] for words in names]
        else:
            break
    return names
